"""A weighted set of particles."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from lenticulum_core.arrays import Array, Integers, Mask, finite_array, log, log_sum_exp, subscript
from lenticulum_core.beliefs.base import Belief
from lenticulum_core.beliefs.categorical import tabled
from lenticulum_core.beliefs.dirac import as_numbers, image, located, same
from lenticulum_core.discrete import Discrete
from lenticulum_core.errors import ContradictionError, NoRuleError
from lenticulum_core.spaces import Real, Space


def fewest_trusted(count: int) -> float:
    """The effective number, out of ``count`` samples, below which the weights have collapsed."""
    return max(min(100, count / 10), 1.01) if count > 1 else 0.0


class SampleBelief(Belief):
    """Draws shaped (..., n, d) with weights (..., n), which need not sum to 1.

    A flat list is n draws of a scalar. With ``space=Real()``, (..., n) is a batch of such lists.
    """

    event_ndims: ClassVar[Mapping[str, int]] = {"points": 2, "log_weights": 1}
    approximate = True

    def __init__(
        self, samples: ArrayLike, weights: ArrayLike | None = None, *, space: Space | None = None
    ) -> None:
        values = as_numbers(samples, space, "samples")
        self.points, self.space = located(values, space or (Real() if values.ndim < 2 else None))
        if self.points.ndim < 2 or self.points.shape[-2] == 0:
            raise ValueError(f"samples of shape {values.shape} hold no axis of draws")
        count = self.points.shape[-2]
        mass = np.ones(count) if weights is None else finite_array(weights, "weights")
        if mass.shape[-1:] != (count,):
            raise ValueError(f"there are {count} samples, but weights has shape {mass.shape}")
        if (mass < 0).any() or not mass.any(axis=-1).all():
            raise ValueError("weights must be >= 0 and not all zero")
        logs = log(mass)
        self.log_weights = logs - log_sum_exp(logs)[..., None]
        self.batch_shape  # noqa: B018  (raises here if the batch axes disagree)

    @property
    def samples(self) -> Any:
        """(..., n, *event)."""
        return self.space.decode(self._full(self.points, 2))

    @property
    def weights(self) -> Array:
        """(..., n), summing to 1."""
        weights = np.exp(self.log_weights)
        total: Array = weights.sum(axis=-1, keepdims=True)
        return weights / total

    @property
    def atomic(self) -> bool:
        return True

    def _shown(self) -> Mapping[str, object]:
        shown: dict[str, object] = {"n": self.points.shape[-2]}
        if isinstance(self.space, Real) and not self.batch_shape and self.space.dimension <= 4:
            shown |= {"mean": self.mean, "std": self.std}
        return shown

    def on(self, space: Space) -> Self:
        points = space.adopt(self.points, self.space)
        return super().on(space) if points is None else self.replace(points=points, space=space)

    def collapsed(self) -> Mask:
        """Where the effective number is about 1, or below both 100 and a tenth of the samples."""
        effective = 1 / (self.weights**2).sum(axis=-1)
        return np.broadcast_to(effective < fewest_trusted(self.points.shape[-2]), self.batch_shape)

    def particles(self, batch_ndim: int) -> tuple[Array, Array]:
        """Points and log-weights with the draws first, to broadcast against another batch."""
        pad = (None,) * (batch_ndim - len(self.batch_shape))
        points, logs = self._full(self.points, 2)[pad], self._full(self.log_weights, 1)[pad]
        return np.moveaxis(points, -2, 0), np.moveaxis(logs, -1, 0)

    def reweight(self, log_factors: Array) -> SampleBelief:
        """Multiply the weights by factors shaped (n, ...), and normalise them."""
        logs = self.log_weights + np.moveaxis(log_factors, 0, -1)
        best = logs.max(axis=-1, keepdims=True)
        if (best == -np.inf).any():
            raise ContradictionError(
                f"every sample{subscript(best[..., 0] == -np.inf)} has probability zero. Samples "
                "cannot meet an exact constraint: give it a variance."
            )
        logs = logs - best
        return self.replace(log_weights=logs - log_sum_exp(logs)[..., None])

    def log_table(self) -> Array:
        if not isinstance(self.space, Discrete):
            return super().log_table()
        return log((self.weights[..., None] * (self.points == np.arange(self.space.size))).sum(-2))

    def moments(self) -> tuple[Array, Array]:
        if isinstance(self.space, Discrete):
            return tabled(self).moments()
        return self.space.pooled(self.weights, self.points)

    def draw(self, rng: np.random.Generator, count: int) -> Array:
        return self._quantiles(rng.random((*self.batch_shape, count)))

    def spread(self, rng: np.random.Generator, count: int) -> Array:
        """Like :meth:`draw`, but each particle comes up as often as its weight says, ±1."""
        return self._quantiles(
            (rng.permutation(count) + rng.random((*self.batch_shape, 1))) / count
        )

    def _quantiles(self, levels: Array) -> Array:
        edges = np.cumsum(self._full(self.weights, 1), axis=-1)
        chosen = np.zeros(levels.shape, dtype=int)
        for at in np.ndindex(self.batch_shape):
            chosen[at] = np.searchsorted(edges[at], levels[at] * edges[at][-1], side="right")
        points = np.take_along_axis(self._full(self.points, 2), chosen[..., None], axis=-2)
        return np.moveaxis(points, -2, 0)

    def marginalize(self, keep: Integers, space: Space) -> SampleBelief:
        return self.replace(points=self.points[..., keep], space=space)

    def condition(self, given: Integers, values: Array, rest: Integers, space: Space) -> Belief:
        points, _ = self.particles(values.ndim - 1)
        matches = same(points[..., given], values)
        if not matches.any(axis=0).all():
            raise NoRuleError(
                "no sample has exactly that value. Condition on a belief with some spread, "
                "such as Gaussian(value, variance), to reweight the samples."
            )
        return self.reweight(np.where(matches, 0.0, -np.inf)).marginalize(rest, space)

    def transform(self, function: Callable[[Array], ArrayLike]) -> Belief:
        points, space = image(function, self.points, self.space)
        return self.replace(points=points, space=space)
