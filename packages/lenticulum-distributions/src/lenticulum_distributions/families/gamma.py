"""The Gamma family, on the positive numbers."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import digamma, gammaln

from lenticulum_core.arrays import Array, Mask, Shape, positive_array
from lenticulum_core.display import rounded
from lenticulum_distributions.families.exponential import ExponentialBelief, Support


class Gamma(ExponentialBelief):
    """p(x) ∝ x^(shape − 1) · exp(−rate · x). Every axis is a batch axis."""

    parameter_names = ("shape", "rate")

    def __init__(self, *, shape: ArrayLike, rate: ArrayLike) -> None:
        parts = positive_array(shape, "shape") - 1, -positive_array(rate, "rate")
        self.natural, self.space = np.stack(np.broadcast_arrays(*parts), axis=-1), Positive()

    @property
    def shape(self) -> Array:
        """(*batch)."""
        return self._parameter(self.natural[..., 0] + 1)  # type: ignore[no-any-return]

    @property
    def rate(self) -> Array:
        """(*batch)."""
        return self._parameter(-self.natural[..., 1])  # type: ignore[no-any-return]

    def __repr__(self) -> str:
        return (
            super().__repr__()
            if self.batch_shape
            else f"Gamma(shape={rounded(self.shape)}, rate={rounded(self.rate)})"
        )

    def family_moments(self) -> tuple[Array, Array]:
        mean = np.asarray(self.shape / self.rate)
        return mean[..., None], np.asarray(mean / self.rate)[..., None, None]

    def family_draws(self, rng: np.random.Generator, shape: Shape) -> Array:
        return (rng.standard_gamma(np.abs(self.shape), shape) / np.maximum(self.rate, 1e-300))[
            ..., None
        ]

    @classmethod
    def matching(cls, mean: Array, var: Array, space: Support) -> Array:
        return np.concatenate([mean**2 / var - 1, -mean / var], axis=-1)

    @classmethod
    def space_for(cls, dimension: int) -> Support:
        return Positive()


class Positive(Support):
    """Numbers above 0. The statistics are log x and x."""

    family = Gamma
    base_measure = "Lebesgue on the positive numbers"

    def __init__(self) -> None:
        super().__init__((), 2)

    def contains(self, points: Array) -> Mask:
        return points[..., 0] > 0

    def statistics(self, points: Array) -> Array:
        return np.concatenate([np.log(points), points], axis=-1)

    def integrable(self, natural: Array) -> Mask:
        return (natural[..., 0] > -1) & (natural[..., 1] < 0)

    def log_mass(self, natural: Array) -> Array:
        shape = natural[..., 0] + 1
        return np.asarray(gammaln(shape) - shape * np.log(-natural[..., 1]))

    def expected(self, natural: Array) -> Array:
        shape, rate = natural[..., 0] + 1, -natural[..., 1]
        return np.stack([digamma(shape) - np.log(rate), shape / rate], axis=-1)
