"""The route through one fused elimination, with a second start where the first may mislead."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress

import numpy as np

from lenticulum_core import (
    Choice,
    ImproperBeliefError,
    LinearisedFactor,
    Reads,
    Real,
    Space,
)
from lenticulum_core.arrays import Array
from lenticulum_core.mixtures.projected import ProjectedChoice
from mycelium.convergence import Progress, Sweep
from mycelium.fusing.fusion import Fusion
from mycelium.fusing.projection import ProjectedMessages
from mycelium.fusing.settling import settle
from mycelium.graphs.model import Model, Plate
from mycelium.graphs.variables import as_array
from mycelium.marching import fits, march
from mycelium.routes.request import Request
from mycelium.starting import Guesses

_CROWD = 3
_TRIAL, _MOST_UNFLOORED = 25, 120  # sweeps
_PATIENCE = 12  # sweeps of Gauss–Newton from a rough start


def fuse(request: Request) -> Fusion:
    """Solve by elimination, iterating whatever has no fixed site."""
    fusion = _fuse_safely(request)
    wanted = request.progress.converged and not request.summing
    return (_without_floors(request, fusion) if wanted else None) or fusion


def _without_floors(request: Request, first: Fusion) -> Fusion | None:
    """A floor under a choice's site lets it settle, but is overconfident where it binds.

    So the sweeps go on without, and give up at the first sign of trouble.
    """
    if not any(isinstance(plate.factor, ProjectedChoice) for plate in first.model.plates):
        return None
    plates = [
        p._replace(factor=p.factor.replace(floored=False))
        if isinstance(p.factor, ProjectedChoice)
        else p
        for p in first.model.plates
    ]

    def watch(sweep: Sweep) -> None:
        if any(plate.stuck for plate in fusion.adaptive) or (
            sweep.number > _TRIAL and sweep.step > 0.1
        ):
            raise StopIteration

    progress = Progress(request.progress.tol, _MOST_UNFLOORED, watch)
    with suppress(ImproperBeliefError):
        fusion = Fusion(first.model._replace(plates=plates), request.fusers, request.power, first)
        settle(fusion, progress)
        return fusion if progress.converged else None
    return None


def _fuse_safely(request: Request) -> Fusion:
    plates = []
    for plate in request.model.plates:
        factor = plate.factor
        if isinstance(factor, Choice):
            factor = ProjectedChoice(factor)
        elif factor.reads is Reads.NOTHING and factor.sites() is None:
            factor = ProjectedMessages(factor, request.seed())
        plates.append(plate if factor is plate.factor else plate._replace(factor=factor))
    model, progress = request.model._replace(plates=plates), request.progress
    earlier = request.start.answers if request.start else None

    def settled(guesses: Guesses, patience: float = np.inf, share: float = 1.0) -> Fusion:
        warm = earlier if isinstance(earlier, Fusion) else None
        fusion = Fusion(model, request.fusers, request.power, warm, guesses, request.rng)
        settle(fusion, progress, patience, share)
        return fusion

    crowd = max(
        (_crowd(plate) for plate in plates if isinstance(plate.factor, ProjectedChoice)), default=1
    )
    if crowd > _CROWD and not (request.guesses or earlier):
        # Many choices on one variable can stampede to a wrong mode, unless they come in gently.
        return _likelier(progress, settled((), share=1 / crowd), lambda: settled(()))
    factors = [o for p in request.model.plates for o in getattr(p.factor, "options", [p.factor])]
    if request.guesses or not any(
        isinstance(f, LinearisedFactor) and f.anchor is None for f in factors
    ):
        return settled(request.guesses)
    return _from_better_start(request.model, progress, settled)


def _from_better_start(model: Model, progress: Progress, settled: Callable[..., Fusion]) -> Fusion:
    """Start from what the linear factors say. If that goes wrong, follow the graph step by step."""
    first = None
    with suppress(ValueError, ImproperBeliefError):
        first = settled((), _PATIENCE)
        flat = [(s, range(own.size)) for s, own in model.populations.items() if isinstance(s, Real)]
        means: dict[Space, Array] = {
            space: first.marginal(space, ids).moments()[0] for space, ids in flat
        }
        if fits(model, means) if progress.converged else len(progress.steps) >= progress.limit:
            return first
    return _likelier(progress, first, lambda: settled(march(model)))


def _likelier(progress: Progress, first: Fusion | None, again: Callable[[], Fusion]) -> Fusion:
    """The better of a finished run and a new one, which goes on with the count of sweeps."""
    before = progress.snapshot()
    if first is not None and len(progress.steps) >= progress.limit:
        return first
    progress.restart()
    second = again()
    if first is None or not before.converged:
        return second
    if progress.converged and (second.bound(second.state) or 0.0) >= (
        first.bound(first.state) or 0.0
    ):
        return second
    progress.adopt(before)
    return first


def _crowd(plate: Plate) -> int:
    """The most factors of a plate that meet one continuous variable."""
    pairs = zip(plate.factor.spaces, plate.ids, strict=True)
    return max(int(np.bincount(as_array(ids)).max()) for s, ids in pairs if isinstance(s, Real))
