"""Iterating the sites that depend on beliefs, all at once, until they agree with the solvers."""

from __future__ import annotations

import numpy as np

from lenticulum_core import ImproperBeliefError, Site, belief_distance
from lenticulum_core.arrays import Array, all_of, diagonal
from mycelium.acceleration import accelerate
from mycelium.charts import Atlas, blend
from mycelium.convergence import Progress
from mycelium.fusion import Fusion, State

_SHORTEST_STEP = 2.0**-10
_LEAST_SHARE = 1 / 16
_PATIENCE = 8  # sweeps without a smaller step before the updates are damped
_FIRST_ACCELERATION = 5
_RUNAWAY = 1e80  # a variance's change by this factor, either way


def settle(fusion: Fusion, progress: Progress) -> None:
    """Sweep until ``progress`` is satisfied: damped if it circles, accelerated if it is slow."""
    if not fusion.adaptive:
        progress.record(0.0)
    damping, due, scales = _Damping(fusion.state), _FIRST_ACCELERATION, None
    while progress.running:
        before = fusion.state
        taken = _step_towards(fusion, fusion.proposals(), damping.share)
        if taken is None:
            progress.record(np.inf)
            progress.failure = "no step, however short, leaves the total precision definite"
            return
        moved = _distance(before, fusion.state)
        stuck = next((plate for plate in fusion.adaptive if plate.stuck), None)
        progress.record(moved / taken, left=np.inf if stuck else None)
        damping.note(fusion.state, moved)
        scales = scales or _variances(fusion.state)
        if stuck and (stuck.hopeless or not progress.running):
            progress.failure = f"the cavity of {stuck.stuck} stays improper"
        elif cause := _runaway(fusion, scales):
            progress.failure = cause
        elif progress.slow and not stuck and len(progress.steps) >= due:
            if atlas := Atlas.around(fusion.state.beliefs, fusion.state.sites):
                accelerate(_SiteIteration(fusion, atlas, damping.share), progress)
            due = 2 * len(progress.steps)


class _Damping:
    """Halves the steps when they stop shrinking and lead nowhere; a steady drift is left alone."""

    def __init__(self, state: State) -> None:
        self.share = 1.0
        self._best, self._anchor, self._path, self._count = np.inf, state, 0.0, 0

    def note(self, state: State, moved: float) -> None:
        self._path, self._count = self._path + moved, self._count + 1
        if moved < 0.9 * self._best:
            self._best = moved
        elif self._count < _PATIENCE:
            return
        elif _distance(self._anchor, state) < self._path / 4 and self.share > _LEAST_SHARE:
            self.share, self._best = self.share / 2, np.inf
        self._anchor, self._path, self._count = state, 0.0, 0


class _SiteIteration:
    """The sites as a vector, for :func:`accelerate`."""

    def __init__(self, fusion: Fusion, atlas: Atlas, share: float) -> None:
        self._fusion, self._atlas, self._share = fusion, atlas, share
        self._image: Array | None = None
        self.one_fixed_point = all(plate.factor.log_concave for plate in fusion.adaptive)

    def point(self) -> Array:
        return self._atlas.encode(self._fusion.state.sites)

    def image(self) -> Array | None:
        proposals = self._fusion.proposals()
        if any(plate.stuck for plate in self._fusion.adaptive):
            return None
        image = self._atlas.encode(proposals)
        self._image = (
            image if self._share == 1 else self._share * image + (1 - self._share) * self.point()
        )
        return self._image if all_of(np.isfinite(image)) else None

    def move(self, point: Array, *, probing: bool = False) -> float | None:
        before, sites = (
            self._fusion.state,
            self._atlas.decode(point, None if probing else self._image),
        )
        if not _try(self._fusion, sites, uphill=probing):
            return None
        return _distance(before, self._fusion.state)

    def save(self) -> State:
        return self._fusion.state

    def restore(self, saved: State) -> None:
        self._fusion.state = saved


def _step_towards(fusion: Fusion, proposals: list[Site], share: float) -> float | None:
    """Move the sites by ``share`` of the way, or less if need be; return how far they went."""
    old = fusion.state
    while share >= _SHORTEST_STEP:
        triples = zip(proposals, old.sites, old.beliefs, strict=True)
        sites = (
            proposals if share == 1 else [blend(a, b, share, belief) for a, b, belief in triples]
        )
        if _try(fusion, sites, uphill=share < 2 * _SHORTEST_STEP):
            return share
        share /= 2
    return None


def _try(fusion: Fusion, sites: list[Site], *, uphill: bool) -> bool:
    """Adopt the sites, unless their product is unbounded or a variational bound would get worse."""
    try:
        state = fusion.solve(sites)
    except ImproperBeliefError:
        return False
    if fusion.variational and not uphill:
        old, new = fusion.bound(fusion.state), fusion.bound(state)
        if old is not None and new is not None and not new >= old - 1e-11 * (1 + abs(old)):
            return False
    fusion.state = state
    return True


def _distance(first: State, second: State) -> float:
    moves = map(belief_distance, first.beliefs, second.beliefs)
    return max((float(np.max(move)) for move in moves), default=0.0)


def _variances(state: State) -> list[Array] | None:
    """Of every continuous belief, once all of them have one."""
    beliefs = [belief for belief in state.beliefs if belief.space.base_measure != "counting"]
    if not all(all_of(belief.proper()) for belief in beliefs):
        return None
    return [diagonal(belief.moments()[1]) for belief in beliefs]


def _runaway(fusion: Fusion, scales: list[Array] | None) -> str | None:
    for now, first in zip(_variances(fusion.state) or (), scales or (), strict=False):
        if not all_of(now <= _RUNAWAY * first):
            return "a variance grows without bound, as when a variable lacks the prior it needs"
        if not all_of(now * _RUNAWAY >= first):
            return "a variance shrinks without end, as when constraints exclude each other"
    return None
