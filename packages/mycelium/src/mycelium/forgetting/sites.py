"""The sites of the factors that are forgotten: their own, or those at the present posterior."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import closing
from typing import NamedTuple

from lenticulum_core import ConvergenceError, NoRuleError, Site
from mycelium.branches.cases import given_data
from mycelium.convergence import Progress
from mycelium.fusing.families import FamilyFuser
from mycelium.fusing.fusion import Fusion
from mycelium.graphs.graph import FactorGraph
from mycelium.graphs.model import Group, Model, Plate, groups_of
from mycelium.routes.by_fusion import fuse
from mycelium.routes.request import Request
from mycelium.terms import fixed_sites

_LEAVING, _STAYING = -1, 0
_TOLERANCE = 1e-6


class Sites(NamedTuple):
    """Sites that stand for some factors, once they are scaled by exp(log_scale)."""

    sites: list[tuple[Group, Site]]
    log_scale: float = 0.0
    exact: bool = True


def sites_of(graph: FactorGraph, model: Model, leaving: list[Plate], staying: list[Plate]) -> Sites:
    """Inference runs only if some factor that is ``leaving`` has no fixed site."""
    if (fixed := _fixed(leaving)) is not None:
        return fixed
    # Rewriting splits plates but keeps their calls, which so can tell the two kinds apart.
    marked = [plate._replace(calls=_LEAVING) for plate in leaving]
    marked += [plate._replace(calls=_STAYING) for plate in staying]
    rewritten = given_data(model._replace(plates=marked))
    if (fixed := _fixed([p for p in rewritten.plates if p.calls == _LEAVING])) is not None:
        return fixed
    fusers = [*graph.fusers, FamilyFuser()]
    if not all(any(fuser.handles(space) for fuser in fusers) for space in model.populations):
        plate = next(plate for plate in leaving if fixed_sites(plate.factor) is None)
        raise NoRuleError(
            f"cannot forget {model.describe(plate, 0)}: it has no fixed site, and no exact solver "
            "covers this graph to find one. Keep its variables."
        )
    with closing(Progress(_TOLERANCE, None)) as progress:
        fusion = fuse(Request(graph, rewritten, progress, fusers=fusers))
    if not progress.converged:
        raise ConvergenceError(f"cannot forget yet: {progress.explain()}")
    return _settled(fusion)


def _fixed(plates: Sequence[Plate]) -> Sites | None:
    pairs: list[tuple[Group, Site]] = []
    for plate in plates:
        if (sites := fixed_sites(plate.factor)) is None:
            return None
        pairs += zip(groups_of(plate), sites, strict=True)
    return Sites(pairs, exact=all(plate.factor.exact for plate in plates))


def _settled(fusion: Fusion) -> Sites:
    leaving = [plate for plate in fusion.model.plates if plate.calls == _LEAVING]
    pairs = [pair for plate in leaving if (fixed := _fixed([plate])) for pair in fixed.sites]
    log_scale, state = 0.0, fusion.state
    for own, at in fusion.parts():
        if own.plate.calls == _LEAVING:
            log_scale += own.log_term(state.beliefs[at], state.sites[at])
            for number, site in zip(own.live, state.sites[at], strict=True):
                pairs.append((own.groups[number], own.factor.lift(number, site)))
    return Sites(pairs, log_scale, exact=False)
