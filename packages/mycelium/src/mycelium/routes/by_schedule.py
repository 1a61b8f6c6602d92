"""The route that runs a schedule on the graph as written."""

from __future__ import annotations

from collections.abc import Sequence

from lenticulum_core import (
    NoRuleError,
)
from mycelium.fusing.fusion import Fuser
from mycelium.passing.messages import Messages
from mycelium.passing.running import Engine, run
from mycelium.passing.schedules import ResidualSchedule, Schedule, TreeSchedule
from mycelium.passing.storage import Growth
from mycelium.passing.wiring import Wiring
from mycelium.results.posterior import Posterior
from mycelium.routes.request import Request

_MOST_COMPONENTS = 32


def pass_messages(request: Request, *, merging: bool = True) -> Posterior:
    """Run a schedule on the graph as written."""
    schedule, progress = request.schedule, request.progress
    if not (schedule is None or isinstance(schedule, Schedule)):
        raise TypeError(f"schedule must be one such as FloodingSchedule(), not {schedule!r}")
    wiring = Wiring(request.model)
    tree = wiring.peel() is not None
    if request.exact and not tree:
        raise NoRuleError(
            "exact=True, but plain message passing is not exact on a graph with loops"
        )
    chosen = schedule or (TreeSchedule() if tree else ResidualSchedule())
    exact_factors = all(plate.factor.exact for plate in request.model.plates)
    exact_rules = tree and chosen.damping == 0 and exact_factors
    growth = Growth(request.max_components or _MOST_COMPONENTS, merging)
    engine = _fast_engine(wiring, request.fusers, tree) if exact_factors else None
    engine = engine or Messages(wiring, request.seed(), growth, tree=tree)
    if request.start is not None and not exact_rules:
        engine.resume(request.start.answers)
    run(engine, chosen, progress, final=exact_rules and chosen.one_sweep, adapt=schedule is None)
    return Posterior(
        request.graph,
        engine,
        method=type(chosen).__name__,
        # On a tree, undamped messages come to a dead stop, and nothing short of that is exact.
        exact=exact_rules
        and progress.steps[-1] < 1e-12
        and not (engine.approximate or growth.reduced),
        converged=progress.converged,
        sweeps=len(progress.steps),
        history=progress.history,
        discarded=growth.discarded,
    )


def _fast_engine(wiring: Wiring, fusers: Sequence[Fuser], tree: bool) -> Engine | None:
    starts = [plate.factor.sites() or () for plate in wiring.model.plates] if fusers else [()]
    if any(len(sites) != 1 for sites in starts):
        return None
    return fusers[0].engine(wiring, [sites[0] for sites in starts], tree=tree)
