"""Iterating the sites that depend on beliefs, all at once, until they agree with the solvers."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

import numpy as np

from lenticulum_core import (
    Belief,
    GaussianBelief,
    ImproperBeliefError,
    Real,
    Site,
    belief_distance,
)
from lenticulum_core.arrays import Array, all_of, diagonal
from mycelium.acceleration import accelerate
from mycelium.convergence import Progress
from mycelium.fusing.fusion import Fusion, State
from mycelium.fusing.relinearising import LinearisedPlate, step_length
from mycelium.fusing.vectors import Atlas, blend

_SHORTEST_STEP = 2.0**-10
_SHARE_BEFORE_POWER, _LEAST_SHARE = 1 / 4, 1 / 16
_PATIENCE = 8  # sweeps without a smaller step before the updates are damped
_FIRST_ACCELERATION = 5
_RAMP = 1.2
# Factors by which a variance may change: in a whole step, under one set of units, and at all.
_MOST_WIDENING, _MOST_ON_A_CHART, _RUNAWAY = 10.0, 1e4, 1e60


def settle(
    fusion: Fusion, progress: Progress, patience: float = np.inf, share: float = 1.0
) -> None:
    """Sweep until ``progress`` is satisfied: damped if it circles, accelerated if it is slow.

    It gives up if the steps are unlikely to be small after ``patience`` sweeps. A ``share``
    below 1 is that of the first step, and grows from there.
    """
    if not fusion.adaptive:
        progress.record(0.0)
    linearised = [plate for plate in fusion.adaptive if isinstance(plate, LinearisedPlate)]
    sweeps, due = _PlainSweeps(fusion), _FIRST_ACCELERATION * (4 if linearised else 1)
    while progress.running and not _hopeless(progress.steps, patience):
        ramping, share = share < 1, min(share * _RAMP, 1.0)
        sweeps.share = share if ramping else sweeps.share
        sweeps.run_one(progress)
        stuck = any(plate.stuck for plate in fusion.adaptive)
        if progress.slow and not (stuck or ramping) and len(progress.steps) >= due:
            near = not linearised or progress.steps[-1] < 0.1  # far away, the line search is needed
            if near and (atlas := Atlas.around(fusion.state.beliefs, fusion.state.sites)):
                for plate in linearised:
                    plate.forget()
                accelerate(_SiteIteration(fusion, atlas, sweeps.share), progress)
            due = 2 * len(progress.steps)


def _hopeless(steps: list[float], patience: float) -> bool:
    """Gauss–Newton in the right valley takes at least two thirds off each step."""
    left = max(patience - len(steps), 0)
    return len(steps) > 3 and left < 20 and steps[-1] > 0.2 * 3**left


class _PlainSweeps:
    """Each moves the sites by ``share`` of the way to those that the factors propose."""

    def __init__(self, fusion: Fusion) -> None:
        self.share, self._fusion = 1.0, fusion
        self._linearised = {
            at.start: own for own, at in fusion.parts() if isinstance(own, LinearisedPlate)
        }
        self._first_variances: list[Array] | None = None
        self._best, self._anchor, self._path, self._count = np.inf, fusion.state.beliefs, 0.0, 0

    def run_one(self, progress: Progress) -> None:
        fusion, before = self._fusion, self._fusion.state.beliefs
        reach = self._choose_reach()
        taken = self._step_towards(fusion.proposals())
        if taken is None:
            progress.record(np.inf)
            progress.failure = "no step, however short, leaves the total precision definite"
            return
        moved = _distance(before, fusion.state.beliefs)
        stuck = next((plate for plate in fusion.adaptive if plate.stuck), None)
        progress.record(moved / min(taken, reach), left=np.inf if stuck else None)
        if stuck and (stuck.hopeless or not progress.running):
            progress.failure = f"the cavity of {stuck.stuck} stays improper"
        elif cause := self._runaway():
            progress.failure = cause
        elif self._circling(moved) and progress.running and not self._soften(before, moved):
            self.share = max(self.share / 2, _LEAST_SHARE)

    def _choose_reach(self) -> float:
        """Linearised factors are damped by where they are linearised, and not by blending sites."""
        state, plates = self._fusion.state, self._linearised
        lines = [plate.line(state.beliefs[at], state.sites[at]) for at, plate in plates.items()]
        reach = min(step_length(lines), self.share) if plates else 1.0
        for plate in plates.values():
            plate.reach = reach
        return reach

    def _step_towards(self, proposals: list[Site]) -> float | None:
        """Take the share, or less if need be; return what was taken.

        A whole step that throws away most of some precision has overshot into a tail, as Newton's
        can, from where the next one would go further still.
        """
        old, share = self._fusion.state, self.share
        while share >= _SHORTEST_STEP:
            sites = [
                site
                if share == 1 or at in self._linearised
                else blend(site, old.sites[at], share, old.beliefs[at])
                for at, site in enumerate(proposals)
            ]
            floor = _floor(self._fusion) if share > _SHORTEST_STEP else None
            new = _solved(self._fusion, sites, floor)
            if new and (
                share < 1
                or self._linearised
                or _within(_variances(new), _variances(old), _MOST_WIDENING)
            ):
                self._fusion.state = new
                return share
            share /= 2
        return None

    def _circling(self, moved: float) -> bool:
        """Whether the steps have long stopped shrinking, and lead nowhere."""
        self._path, self._count = self._path + moved, self._count + 1
        shrinking, now = moved < 0.9 * self._best, self._fusion.state.beliefs
        if not shrinking and self._count < _PATIENCE:
            return False
        circling = not shrinking and _distance(self._anchor, now) < self._path / 3
        self._best = np.inf if circling else min(self._best, moved)
        self._anchor, self._path, self._count = now, 0.0, 0
        return circling

    def _soften(self, before: list[Belief], moved: float) -> bool:
        """Once damping has not helped, lower the power of the most restless factors."""
        fusion, moves = self._fusion, list(map(belief_distance, before, self._fusion.state.beliefs))
        softened = [
            plate.soften(reduce(np.maximum, moves[part]) > moved / 10)
            for plate, part in fusion.parts()
            if plate.live and not plate.factor.log_concave and self.share <= _SHARE_BEFORE_POWER
        ]
        return any(softened)

    def _runaway(self) -> str | None:
        now = _variances(self._fusion.state)
        first = self._first_variances = self._first_variances or now
        if not _within(now, first, _RUNAWAY):
            return (
                "a variance grows without bound, as when a variable lacks the prior that it needs"
            )
        if not _within(first, now, _RUNAWAY):
            return "a variance shrinks without end, as when constraints exclude each other"
        return None


class _SiteIteration:
    """The sites as a vector, for :func:`accelerate`."""

    def __init__(self, fusion: Fusion, atlas: Atlas, share: float) -> None:
        self._fusion, self._atlas, self._share = fusion, atlas, share
        self._units = _variances(fusion.state)
        self._image: Array | None = None
        self._floor: float | None = None
        self.one_fixed_point = all(plate.factor.log_concave for plate in fusion.adaptive)

    def point(self) -> Array:
        return self._atlas.encode(self._fusion.state.sites)

    def image(self) -> Array | None:
        fusion, now = self._fusion, _variances(self._fusion.state)
        if not all(
            _within(*pair, _MOST_ON_A_CHART) for pair in ((now, self._units), (self._units, now))
        ):
            return None
        proposals = fusion.proposals()
        if any(plate.stuck for plate in fusion.adaptive):
            return None
        self._image, self._floor = self._atlas.encode(proposals), _floor(fusion)
        if self._share < 1:
            self._image += (1 - self._share) * (self.point() - self._image)
        return self._image

    def move(self, point: Array, *, probing: bool = False) -> float | None:
        fusion, before = self._fusion, self._fusion.state.beliefs
        fusion.state.solutions.clear()  # they are large, and a refused move is always followed up
        sites = self._atlas.decode(point, None if probing else self._image)
        if (state := _solved(fusion, sites, None if probing else self._floor)) is None:
            return None
        fusion.state = state
        return _distance(before, state.beliefs)

    def save(self) -> list[Site]:
        return self._fusion.state.sites

    def restore(self, saved: list[Site]) -> None:
        self._fusion.state = self._fusion.solve(saved)


def _floor(fusion: Fusion) -> float | None:
    """The log-partition that a variational step must reach: the present one, to rounding."""
    bound = fusion.bound(fusion.state) if fusion.variational else None
    return None if bound is None else bound - 1e-11 * (1 + abs(bound))


def _solved(fusion: Fusion, sites: list[Site], floor: float | None) -> State | None:
    """None if the product of the sites is unbounded, or their bound falls short of ``floor``."""
    try:
        state = fusion.solve(sites)
    except ImproperBeliefError:
        return None
    bound = None if floor is None else fusion.bound(state)
    return state if floor is None or bound is None or bound >= floor else None


def _distance(first: Sequence[Belief], second: Sequence[Belief]) -> float:
    return max((float(np.max(move)) for move in map(_move, first, second)), default=0.0)


def _move(first: Belief, second: Belief) -> Array:
    """Each coordinate of a wide group is compared alone, which spares passes over covariances."""
    if (
        isinstance(first.space, Real)
        and first.space.dimension > 3
        and all_of(first.proper() & second.proper())
    ):
        first, second = (
            GaussianBelief.from_moments(
                mean.reshape(-1, 1), diagonal(cov).reshape(-1, 1, 1), Real()
            )
            for mean, cov in (first.moments(), second.moments())
        )
    return belief_distance(first, second)


def _variances(state: State) -> list[Array] | None:
    """Of every continuous belief, once all of them have one."""
    beliefs = [belief for belief in state.beliefs if isinstance(belief.space, Real)]
    if not all(all_of(belief.proper()) for belief in beliefs):
        return None
    return [diagonal(belief.moments()[1]) for belief in beliefs]


def _within(first: list[Array] | None, second: list[Array] | None, factor: float) -> bool:
    return all(all_of(a <= factor * b) for a, b in zip(first or (), second or (), strict=False))
