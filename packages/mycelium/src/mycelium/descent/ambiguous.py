"""A solution in which some points have several places."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from lenticulum_core import (
    Belief,
    GaussianBelief,
    MixtureBelief,
    NoRuleError,
    Space,
)
from lenticulum_core.arrays import Array, Integers, log_sum_exp, outer
from lenticulum_core.beliefs.tangent import gaussian_at
from lenticulum_core.spaces import is_continuous
from mycelium.descent.beacons import Modes
from mycelium.descent.chart import Carried
from mycelium.graphs.model import Group
from mycelium.graphs.variables import Ids, as_array


class Flip(NamedTuple):
    """The solution with one point in another of its modes."""

    element: int
    answers: Carried
    log_odds: float


class Ambiguous:
    """The best solution, in which each doubtful point is a mixture, independent of the others."""

    def __init__(
        self, best: Carried, space: Space, flips: list[Flip], loose: Integers, arcs: Modes | None
    ) -> None:
        self.model, self._best, self._space, self._flips = best.model, best, space, flips
        self._mixtures: dict[int, tuple[Array, Array, Array]] = {}
        for element in {flip.element for flip in flips}:
            own = [Flip(element, best, 0.0), *(f for f in flips if f.element == element)]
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
        if not (self._flips and is_continuous(space)):
            return belief
        mean, cov = belief.moments()
        for flip in self._flips:
            away = space.local(mean, flip.answers.marginal(space, ids).moments()[0])
            share = np.exp(flip.log_odds - log_sum_exp(self._mixtures[flip.element][0]))
            cov = cov + share * outer(away, away)
        return gaussian_at(mean, cov, space)
