"""The posterior of the skills at any time, not only at those of the games."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from lenticulum.models.ratings.model import Appearances
from lenticulum_core.arrays import Array, Integers, any_of
from lenticulum_core.batching import lazy
from mycelium import Posterior, Variable


class _Bridge(NamedTuple):
    """skill = (1 − share) · skill[before] + share · skill[after] + N(0, noise)."""

    before: Integers
    after: Integers
    share: Array
    noise: Array


class Skills:
    """Between two of a player's games the walk is a Brownian bridge; beyond them it runs free."""

    def __init__(
        self, posterior: Posterior, skill: Variable, seen: Appearances, gamma: float
    ) -> None:
        self._posterior, self._skill, self._seen, self._gamma = posterior, skill, seen, gamma
        self._mean, self._var = posterior[skill].mean, posterior[skill].var

    def moments(self, players: Integers, times: Array) -> tuple[Array, Array]:
        """The mean and variance of each player's skill at the matching time."""
        before, after, share, noise = self._bridge(players, times)
        mean = self._mean[before] + share * (self._mean[after] - self._mean[before])
        var = (1 - share) ** 2 * self._var[before] + share**2 * self._var[after] + noise
        return mean, var + 2 * share * (1 - share) * self._with_next[before] if any_of(
            share
        ) else var

    def covariances(self, players: Integers, times: Array) -> Array:
        """Between different players (k, n) at the times (n,): (n, k, k), with a diagonal of 0."""
        before, after, share, _ = self._bridge(players, times)
        nodes, weights = np.vstack([before, after]), np.vstack([1 - share, share]).T
        cov = self._posterior.joint(*(self._skill[row] for row in nodes)).cov
        count = len(players)
        weighted = (weights[:, :, None] * cov * weights[:, None, :]).reshape(-1, 2, count, 2, count)
        return weighted.sum(axis=(1, 3)) * (1 - np.eye(count))  # type: ignore[no-any-return]

    @lazy
    def _with_next(self) -> Array:
        """The covariance of each skill with the same player's next one."""
        steps, covariances = (
            np.flatnonzero(np.diff(self._seen.players) == 0),
            np.zeros(len(self._var)),
        )
        covariances[steps] = self._posterior.joint(self._skill[steps], self._skill[steps + 1]).cov[
            :, 0, 1
        ]
        return covariances

    @lazy
    def _keys(self) -> np.ndarray:
        return self._seen.players + 1j * self._seen.times  # complex numbers sort as pairs

    def _bridge(self, players: Integers, times: Array) -> _Bridge:
        seen = self._seen
        after = np.searchsorted(self._keys, players + 1j * times, side="right")
        first, last = seen.starts[players], seen.starts[players + 1] - 1
        before, after = (after - 1).clip(first, last), after.clip(first, last)
        elapsed, gap = times - seen.times[before], seen.times[after] - seen.times[before]
        share = elapsed / np.where((gap > 0) & (self._gamma > 0), gap, np.inf)
        noise = self._gamma**2 * np.abs(elapsed) * (1 - share)
        return _Bridge(seen.nodes[before], seen.nodes[after], share, noise)
