"""Readings from one of several Gaussians, whose means and precisions are unknown."""

from __future__ import annotations

import operator
from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np
from scipy.cluster.vq import kmeans2

from lenticulum_core import (
    Belief,
    CategoricalBelief,
    Discrete,
    GaussianBelief,
    GaussianSite,
    MixtureBelief,
    NaturalSite,
    NoRuleError,
    Real,
    Site,
    Space,
    TableSite,
)
from lenticulum_core.arrays import Array, log, matvec, outer
from lenticulum_core.sites.noise import decorrelate
from lenticulum_distributions.factors.conjugate import Conjugate
from lenticulum_distributions.factors.precision import (
    check_precision,
    error_site,
    noise_site,
    predicted_error_site,
)
from lenticulum_distributions.families.exponential import Support, expected_statistics

_SEEDINGS = 5
_FAINTEST = 1e-100


class GaussianMixture(Conjugate):
    """y ~ N(mean_k, precision_k⁻¹) where ``switch`` is in state k.

    Its channels come in the order of ``add(factor, switch, *means, *precisions, y)``.
    """

    output = "y"

    def __init__(self, components: int) -> None:
        if operator.index(components) < 1:
            raise ValueError("a mixture needs at least one component")
        self.count, numbers = components, range(1, components + 1)
        self.channels = (
            "switch",
            *(f"mean{k}" for k in numbers),
            *(f"precision{k}" for k in numbers),
            "y",
        )

    @property
    def groups(self) -> tuple[tuple[str, ...], ...]:
        return tuple((name,) for name in self.channels)

    def bind(self, spaces: tuple[Space, ...], batch_ndim: int) -> Self:
        switch, output = spaces[0], spaces[-1]
        if not (isinstance(switch, Discrete) and switch.size == self.count):
            raise ValueError(f"the switch comes first and needs {self.count} states, not {switch}")
        if not all(isinstance(s, Real) and output.suits(s) for s in spaces[1 : 1 + self.count]):
            raise ValueError(
                f"the means must be Real, and of the dimension of y, which is in {output}"
            )
        for space in spaces[1 + self.count : -1]:
            check_precision(space, output.dimension)
        return super().bind(spaces, batch_ndim)

    def site(self, group: int, beliefs: Sequence[Belief]) -> Site:
        if group == 0:
            logs = [
                self._noise(k, beliefs, 1.0).at_statistics(
                    expected_statistics(beliefs[1 + self.count + k], self._support(k))
                )
                for k in range(self.count)
            ]
            return TableSite(
                np.stack(np.broadcast_arrays(*logs), axis=-1), (self.count,), logarithmic=True
            )
        shares, k = np.maximum(beliefs[0].probs, _FAINTEST), (group - 1) % self.count
        if group <= self.count:
            return self._pull(k, beliefs, beliefs[-1], shares[..., k])
        if group <= 2 * self.count:
            return self._noise(k, beliefs, shares[..., k])
        site = GaussianSite.flat(self.spaces[-1].dimension)
        for k in range(self.count):
            site = site.multiply(self._pull(k, beliefs, beliefs[1 + k], shares[..., k]))
        return site

    def flat_sites(self) -> Sequence[Site]:
        size = self.spaces[-1].dimension
        flat = GaussianSite.flat(size)
        supports = map(self._support, range(self.count))
        table = TableSite(np.zeros(self.count), (self.count,), logarithmic=True)
        return [
            table,
            *[flat] * self.count,
            *(NaturalSite(np.zeros(s.statistic_count), s) for s in supports),
            GaussianSite(np.eye(size), np.zeros(size), np.ones(size)) if self.predicting else flat,
        ]

    def prediction(self, beliefs: Sequence[Belief]) -> Sequence[Site]:
        """The Gaussian with the mean and covariance of the mixture."""
        space, parts = self.spaces[-1], []
        for k, precision in enumerate(beliefs[1 + self.count : -1]):
            site = predicted_error_site(precision, self._support(k), space.dimension)
            mean, spread = beliefs[1 + k].moments()
            noise = GaussianBelief.from_site(site, space).moments()[1]
            parts.append(GaussianBelief.from_moments(mean, spread + noise, space))
        centre, cov = MixtureBelief(parts, log=beliefs[0].log_table()).moments()
        mixing, variances = decorrelate(cov)
        return [*self.flat_sites()[:-1], GaussianSite(mixing, matvec(mixing, centre), variances)]

    def given(self, data: Mapping[str, Array]) -> None:
        return None

    def opening(self, beliefs: Sequence[Belief], rng: np.random.Generator) -> Mapping[int, Belief]:
        """Unless the priors tell the components apart, they begin as the clusters of k-means."""
        if self.predicting:
            return {}
        means = np.array([belief.moments()[0] for belief in beliefs[1 : 1 + self.count]])
        points = beliefs[-1].moments()[0]
        distinct = len(np.unique(means.reshape(self.count, -1), axis=0)) == self.count
        if distinct or len(np.unique(points, axis=0)) < self.count or beliefs[0].is_exact:
            return {}
        scaled = points / np.where(points.std(axis=0) > 0, points.std(axis=0), 1.0)
        tries = [
            kmeans2(scaled, self.count, minit="++", missing="warn", rng=rng)
            for _ in range(_SEEDINGS)
        ]
        _, labels = min(tries, key=lambda fit: float(((scaled - fit[0][fit[1]]) ** 2).sum()))
        return {0: CategoricalBelief(log=log(np.eye(self.count)[labels])).on(self.spaces[0])}

    def send(self, target: int, cavities: Sequence[Belief], rng: np.random.Generator) -> Belief:
        raise NoRuleError("GaussianMixture works in a graph, and without a schedule")

    def _support(self, k: int) -> Support:
        space = self.spaces[1 + self.count + k]
        assert isinstance(space, Support)
        return space

    def _noise(self, k: int, beliefs: Sequence[Belief], weight: Array | float) -> NaturalSite:
        (mean, spread), (y, cov) = beliefs[1 + k].moments(), beliefs[-1].moments()
        return noise_site(outer(y - mean, y - mean) + spread + cov, self._support(k), weight)

    def _pull(
        self, k: int, beliefs: Sequence[Belief], towards: Belief, share: Array
    ) -> GaussianSite:
        site = error_site(beliefs[1 + self.count + k], self._support(k), self.spaces[-1].dimension)
        return GaussianSite(
            site.rows, matvec(site.rows, towards.moments()[0]), site.variances / share[..., None]
        )
