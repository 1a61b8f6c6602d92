"""A quadratic exponent about a stored origin, of any sign."""

from __future__ import annotations

from collections.abc import Mapping
from typing import ClassVar

import numpy as np

from lenticulum_core.arrays import Array, diagonal, drop_rounding, matvec
from lenticulum_core.batching import Batched


class Quadratic(Batched):
    """q(x) = level + gradient·δ − ½ δᵀ·precision·δ, where δ = x − origin.

    An origin near the mass keeps the three terms from cancelling on data far from zero.
    """

    event_ndims: ClassVar[Mapping[str, int]] = {
        "origin": 1,
        "level": 0,
        "gradient": 1,
        "precision": 2,
    }

    def __init__(self, origin: Array, level: Array, gradient: Array, precision: Array) -> None:
        self.origin = origin
        self.level = level
        self.gradient = gradient
        self.precision = precision

    def about(self, origin: Array) -> Quadratic:
        """The same function, expanded about another point."""
        step = origin - self.origin
        bend = matvec(self.precision, step)
        level = self.level + (step * (self.gradient - bend / 2)).sum(axis=-1)
        return Quadratic(origin, level, self.gradient - bend, self.precision)

    def plus(self, other: Quadratic) -> Quadratic:
        """The sum, about the origin of whichever is sharper in each coordinate."""
        sharper = np.abs(diagonal(self.precision)) >= np.abs(diagonal(other.precision))
        origin = np.where(sharper, self.origin, other.origin)
        a, b = self.about(origin), other.about(origin)
        return Quadratic(
            origin,
            a.level + b.level,
            drop_rounding(a.gradient + b.gradient, np.abs(a.gradient)),
            drop_rounding(a.precision + b.precision, np.abs(a.precision)),
        )

    def times(self, weight: float | Array) -> Quadratic:
        """The exponent multiplied by a number, or by one for each element of the batch."""
        weight = np.asarray(weight)
        return Quadratic(
            self.origin,
            weight * self.level,
            weight[..., None] * self.gradient,
            weight[..., None, None] * self.precision,
        )

    def through(self, selection: Array) -> Quadratic:
        """z ↦ q(selection · z), for a 0/1 matrix that picks or places coordinates."""
        return Quadratic(
            self.origin @ selection,
            self.level,
            self.gradient @ selection,
            selection.T @ self.precision @ selection,
        )

    def homogeneous(self) -> Array:
        """G such that q = level − ½ zᵀGz for z = (δ, −1)."""
        size = self.gradient.shape[-1]
        matrix = np.zeros((*self.batch_shape, size + 1, size + 1))
        matrix[..., :size, :size] = self.precision
        matrix[..., :size, size] = matrix[..., size, :size] = self.gradient
        return matrix
