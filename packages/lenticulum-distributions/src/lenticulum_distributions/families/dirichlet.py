"""The Dirichlet family, on probabilities that sum to 1, and Beta as its case of two."""

from __future__ import annotations

import operator
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import digamma, gammaln, softmax

from lenticulum_core import Belief, Space
from lenticulum_core.arrays import Array, Integers, Mask, Shape, log, outer, positive_array
from lenticulum_core.beliefs.derived import LinearImage
from lenticulum_core.display import rounded
from lenticulum_distributions.families.exponential import ExponentialBelief, Support


class Dirichlet(ExponentialBelief):
    """p(x) ∝ Π xᵢ^(alphaᵢ − 1) over the last axis.

    On ``Simplex(k, rows=r)``, the last batch axis of ``alpha`` becomes the rows of a table.
    """

    parameter_names: ClassVar[tuple[str, ...]] = ("alpha",)
    space: Simplex

    def __init__(self, alpha: ArrayLike) -> None:
        values = positive_array(alpha, "alpha")
        if values.ndim == 0:
            raise ValueError("alpha needs an axis with an entry for each state")
        self.natural, self.space = values - 1, Simplex(values.shape[-1])

    @property
    def alpha(self) -> Array:
        """(*batch, *event)."""
        return self.space.unpack(self._full(self.natural + 1, 1))

    def on(self, space: Space) -> Self:
        if isinstance(space, Simplex) and space.event_shape[1:] == self.space.event_shape == (
            space.states,
        ):
            table = np.broadcast_to(self.natural, (*self.batch_shape[:-1], *space.event_shape))
            return self.replace(natural=space.pack(table), space=space)
        return super().on(space)

    def probabilities(self) -> Array:
        """The mean probability of each state, by rows: (..., statistics)."""
        alpha = self.space.by_rows(self.natural + 1)
        return (alpha / alpha.sum(axis=-1, keepdims=True)).reshape(self.natural.shape)  # type: ignore[no-any-return]

    def marginalize(self, keep: Integers, space: Space) -> Belief:
        """One probability has a Beta distribution."""
        if len(keep) > 1 or space.event_shape or self.known is not None:
            return LinearImage.of(
                self, np.eye(self.space.dimension)[keep], np.zeros(len(keep)), space
            )
        alpha = self.natural + 1
        total = self.space.by_rows(alpha).sum(axis=-1)[..., keep[0] // self.space.states]
        return Beta(alpha[..., keep[0]], total - alpha[..., keep[0]])

    def family_moments(self) -> tuple[Array, Array]:
        mean, space = self.probabilities(), self.space
        totals = np.repeat(space.by_rows(self.natural + 1).sum(axis=-1), space.states, axis=-1)
        row = np.arange(space.statistic_count) // space.states
        cov = (mean[..., None] * np.eye(len(row)) - outer(mean, mean) * (row[:, None] == row)) / (
            totals[..., None] + 1
        )
        return mean[..., -space.dimension :], cov[..., -space.dimension :, -space.dimension :]

    def family_draws(self, rng: np.random.Generator, shape: Shape) -> Array:
        # In logarithms, since a small alpha gives Gamma draws that underflow.
        alpha = np.broadcast_to(np.abs(self.natural + 1), (*shape, self.space.statistic_count))
        logs = np.log(rng.standard_gamma(alpha + 1)) - rng.standard_exponential(alpha.shape) / alpha
        return np.asarray(softmax(self.space.by_rows(logs), axis=-1)).reshape(alpha.shape)[
            ..., -self.space.dimension :
        ]

    @classmethod
    def matching(cls, mean: Array, var: Array, space: Support) -> Array:
        total = (mean * (1 - mean)).sum(axis=-1) / var.sum(axis=-1) - 1
        total = np.where(total > 1e-12, total, 1e-2)  # no member is so wide: a fit starts here
        return np.asarray(np.exp(space.statistics(mean)) * total[..., None] - 1)

    @classmethod
    def space_for(cls, dimension: int) -> Support:
        return Simplex(dimension)


class Beta(Dirichlet):
    """p(x) ∝ x^(a − 1) · (1 − x)^(b − 1). Every axis is a batch axis."""

    parameter_names = ("a", "b")

    def __init__(self, a: ArrayLike, b: ArrayLike) -> None:
        parts = np.broadcast_arrays(positive_array(b, "b"), positive_array(a, "a"))
        self.natural, self.space = np.stack(parts, axis=-1) - 1, UnitInterval()

    @property
    def a(self) -> Array:
        """(*batch)."""
        return self._parameter(self.natural[..., 1] + 1)  # type: ignore[no-any-return]

    @property
    def b(self) -> Array:
        """(*batch)."""
        return self._parameter(self.natural[..., 0] + 1)  # type: ignore[no-any-return]

    alpha = a

    def __repr__(self) -> str:
        return (
            super().__repr__()
            if self.batch_shape
            else f"Beta({rounded(self.a)}, {rounded(self.b)})"
        )

    @classmethod
    def space_for(cls, dimension: int) -> Support:
        return UnitInterval()


class Simplex(Support):
    """The probabilities of some ``states``, or ``rows`` of them. The statistics are log x."""

    family: ClassVar[type[ExponentialBelief]] = Dirichlet
    base_measure = "Lebesgue on all but the last probability of each row"

    def __init__(self, states: int, rows: int | None = None) -> None:
        if operator.index(states) < 2 or operator.index(1 if rows is None else rows) < 1:
            raise ValueError("a Simplex needs at least two states and one row")
        self.states = states
        super().__init__((states,) if rows is None else (rows, states), states * (rows or 1))

    def __repr__(self) -> str:
        return (
            f"Simplex({self.states}, rows={self.event_shape[0]})"
            if self.event_shape[1:]
            else super().__repr__()
        )

    def by_rows(self, flat: Array) -> Array:
        """(..., statistics) as (..., rows, states)."""
        return flat.reshape(*flat.shape[:-1], self.statistic_count // self.states, self.states)

    def contains(self, points: Array) -> Mask:
        sums = self.by_rows(points).sum(axis=-1)
        return np.asarray((points >= 0).all(axis=-1) & (np.abs(sums - 1) <= 1e-6).all(axis=-1))

    def statistics(self, points: Array) -> Array:
        return log(points)

    def integrable(self, natural: Array) -> Mask:
        return np.asarray((natural > -1).all(axis=-1))

    def log_mass(self, natural: Array) -> Array:
        totals = self.by_rows(natural + 1).sum(axis=-1)
        return np.asarray(gammaln(natural + 1).sum(axis=-1) - gammaln(totals).sum(axis=-1))

    def expected(self, natural: Array) -> Array:
        alpha = self.by_rows(natural + 1)
        return np.asarray(digamma(alpha) - digamma(alpha.sum(axis=-1, keepdims=True))).reshape(
            natural.shape
        )


class UnitInterval(Simplex):
    """One probability. The statistics are log(1 − x) and log x."""

    family = Beta
    base_measure = "Lebesgue on the unit interval"

    def __init__(self) -> None:
        self.states = 2
        Support.__init__(self, (), 2)

    def contains(self, points: Array) -> Mask:
        return (points[..., 0] >= 0) & (points[..., 0] <= 1)

    def statistics(self, points: Array) -> Array:
        return log(np.concatenate([1 - points, points], axis=-1))
