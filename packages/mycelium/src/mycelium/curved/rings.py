"""Points that only ranges or bearings locate, and that may therefore be in several places.

One whose readings leave a long arc open says nothing of the rest, and becomes a chain of small
Gaussians along it. One with a few sharp modes is tried in each, and those are weighed by evidence.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from lenticulum_core import (
    Belief,
    GaussianBelief,
    ImproperBeliefError,
    MixtureBelief,
    NoRuleError,
    Real,
    Space,
)
from lenticulum_core.arrays import Array, Integers, Mask, all_of, any_of, log_sum_exp, outer
from lenticulum_core.beliefs.tangent import gaussian_at
from mycelium.cases import part_of
from mycelium.curved.beacons import Modes, beacons_of
from mycelium.curved.chart import Carried
from mycelium.curved.terrain import Points
from mycelium.model import Group, Model
from mycelium.variables import Ids, as_array

Solve = Callable[[Model, Points, bool], Carried]
_NEGLIGIBLE = -20.0  # a log-weight
_ROUNDS = 4


class Rings:
    """False if the model has no such points."""

    def __init__(self, model: Model) -> None:
        self._model, self._beacons = model, beacons_of(model)

    def __bool__(self) -> bool:
        return self._beacons is not None

    def solve(self, solve: Solve, given: Points) -> Carried | Ambiguous:
        beacons = self._beacons
        assert beacons is not None
        space, everyone = beacons.space, np.ones(len(beacons.ids), dtype=bool)
        rest = solve(self._without(everyone), given, False)
        if not all(all_of(rest.marginal(s, ids).proper()) for s, ids in beacons.partners()):
            return solve(self._model, given, False)  # they hold the rest in place
        points = rest.points
        modes = beacons.modes(points)
        loose = modes.loose & beacons.surrounded
        model, best = self._without(loose), rest
        flips: list[_Flip] = []
        if not all_of(loose):
            best = solve(model, _with(points, space, beacons.ids, modes.points[0]), True)
            for _ in range(_ROUNDS):
                flips = self._flips(solve, model, best, loose)
                better = max(flips, key=lambda flip: flip.log_odds, default=None)
                if better is None or better.log_odds < 3:
                    break
                best, flips = better.answers, []
        flips = [flip for flip in flips if flip.log_odds > _NEGLIGIBLE]
        if not flips and not any_of(loose):
            return best
        arcs = beacons.arcs(best, best.points, loose) if any_of(loose) else None
        return Ambiguous(best, space, flips, beacons.ids[loose], arcs)

    def _flips(self, solve: Solve, model: Model, best: Carried, loose: Mask) -> list[_Flip]:
        beacons, points = self._beacons, best.points
        flips: list[_Flip] = []
        assert beacons is not None
        space, here = beacons.space, points[beacons.space][beacons.ids]
        modes = beacons.modes(points, best)
        for rank, at in zip(*np.nonzero(modes.rivals(here) & ~loose), strict=True):
            element = beacons.ids[at : at + 1]
            with suppress(ImproperBeliefError):
                other = solve(model, _with(points, space, element, modes.points[rank, at]), True)
                taken = [f.answers for f in flips if f.element == element[0]]
                if all(_apart(other, known, space, element) for known in (best, *taken)):
                    odds = other.log_partition() - best.log_partition()
                    flips.append(_Flip(int(element[0]), other, odds))
        return flips

    def _without(self, which: Mask) -> Model:
        """The model with some of the points held at 0, and their factors left out."""
        assert self._beacons is not None
        space, population = self._beacons.space, self._model.populations[self._beacons.space]
        marked = np.zeros(population.size, dtype=bool)
        marked[self._beacons.ids[which]] = True
        values = population.values if population.values is not None else np.nan
        held = population._replace(values=np.where(marked[:, None], np.zeros(space.width), values))
        plates = [part_of(p, np.flatnonzero(~p.meets({space: marked}))) for p in self._model.plates]
        populations = {**self._model.populations, space: held}
        return Model(populations, [plate for plate in plates if plate.size], self._model.past)


class _Flip(NamedTuple):
    """The solution with one point in another of its modes."""

    element: int
    answers: Carried
    log_odds: float


class Ambiguous:
    """The best solution, in which each doubtful point is a mixture, independent of the others."""

    def __init__(
        self, best: Carried, space: Space, flips: list[_Flip], loose: Integers, arcs: Modes | None
    ) -> None:
        self.model, self._best, self._space, self._flips = best.model, best, space, flips
        self._mixtures: dict[int, tuple[Array, Array, Array]] = {}
        for element in {flip.element for flip in flips}:
            own = [_Flip(element, best, 0.0), *(f for f in flips if f.element == element)]
            moments = [f.answers.marginal(space, np.array([element])).moments() for f in own]
            means, covs = (np.concatenate(part) for part in zip(*moments, strict=True))
            self._mixtures[element] = np.array([f.log_odds for f in own]), means, covs
        for at, element in enumerate(loose.tolist() if arcs else ()):
            assert arcs is not None
            self._mixtures[element] = arcs.logs[:, at], arcs.points[:, at], arcs.covs[:, at]

    def marginal(self, space: Space, ids: Ids) -> Belief:
        belief, elements = self._widened(space, ids), as_array(ids).tolist()
        own = {at: self._mixtures[e] for at, e in enumerate(elements) if e in self._mixtures}
        if space != self._space or not own:
            return belief
        count, (mean, cov) = max(len(logs) for logs, _, _ in own.values()), belief.moments()
        logs = np.full((len(elements), count), -np.inf)
        means, covs = (np.repeat(part[:, None], count, axis=1) for part in (mean, cov))
        logs[:, 0] = 0.0
        for at, parts in own.items():
            for whole, part in zip((logs, means, covs), parts, strict=True):
                whole[at, : len(part)] = part
        mixture = MixtureBelief.weighted(GaussianBelief.from_moments(means, covs, space), logs)
        return mixture.heaviest(count, 1e-12)

    def joint(self, group: Group) -> Belief:
        if len(group.ids) == 1:
            return self.marginal(group.spaces[0], group.ids[0])
        for space, ids in zip(group.spaces, group.ids, strict=True):
            if space == self._space and (
                own := self._mixtures.keys() & set(as_array(ids).tolist())
            ):
                name = self.model.label(space, min(own))
                raise NoRuleError(f"{name} has several modes, so ask for its marginal, or samples")
        return self._best.joint(group)

    def draw(self, rng: np.random.Generator, count: int) -> Mapping[Space, Array]:
        draws = {space: np.array(own) for space, own in self._best.draw(rng, count).items()}
        ids = np.array(sorted(self._mixtures))
        draws[self._space][:, ids] = self.marginal(self._space, ids).draw(rng, count)
        return draws

    def mode(self) -> Mapping[Space, Array]:
        values = {space: np.array(own) for space, own in self._best.mode().items()}
        for element, (logs, means, _) in self._mixtures.items():
            values[self._space][element] = means[logs.argmax()]
        return values

    def log_partition(self) -> float:
        masses = (float(log_sum_exp(logs)) for logs, _, _ in self._mixtures.values())
        return self._best.log_partition() + sum(masses)

    def _widened(self, space: Space, ids: Ids) -> Belief:
        """With the spread that the other modes cause in these elements."""
        belief = self._best.marginal(space, ids)
        if not (self._flips and (space.curved or isinstance(space, Real))):
            return belief
        mean, cov = belief.moments()
        for flip in self._flips:
            away = space.local(mean, flip.answers.marginal(space, ids).moments()[0])
            share = np.exp(flip.log_odds - log_sum_exp(self._mixtures[flip.element][0]))
            cov = cov + share * outer(away, away)
        return gaussian_at(mean, cov, space)


def _with(points: Points, space: Space, ids: Integers, values: Array) -> Points:
    own = np.array(points[space])
    own[ids] = values
    return {**points, space: own}


def _apart(first: Carried, second: Carried, space: Space, element: Integers) -> bool:
    (mean, cov), other = first.marginal(space, element).moments(), second.marginal(space, element)
    away = (mean - other.moments()[0])[0]
    return bool(away @ np.linalg.solve(cov[0], away) > 0.01)
