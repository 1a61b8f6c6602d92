"""Constraints: a number lies in an interval, has a sign, or exceeds another."""

from __future__ import annotations

from collections.abc import Mapping
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from lenticulum.factors.threshold import Threshold
from lenticulum_core.arrays import (
    Array,
    Integers,
    any_of,
    finite_array,
    frozen,
    real_array,
    subscript,
)
from lenticulum_core.sites.noise import checked_variances


class Interval(Threshold):
    """lower < x < upper; with ``var``, it is x plus that much noise that lies there.

    So it also states a censored or a rounded reading. An end may be infinite.
    """

    channels: tuple[str, ...] = ("x",)
    event_ndims: ClassVar[Mapping[str, int]] = {**Threshold.event_ndims, "lower": 0, "upper": 0}

    def __init__(
        self, lower: ArrayLike = -np.inf, upper: ArrayLike = np.inf, *, var: ArrayLike = 0.0
    ) -> None:
        self.lower, self.upper = (
            frozen(real_array(lower, "lower")),
            frozen(real_array(upper, "upper")),
        )
        self.noise = checked_variances(var, "var")
        low, high = np.broadcast_arrays(self.lower, self.upper)
        if any_of(empty := ~(low < high)):
            raise ValueError(
                f"the interval{subscript(empty)} runs from {low[empty][0]} to {high[empty][0]}; "
                "lower must be below upper. An open end is infinite; an exact value is observed."
            )

    def bounds(self, label: Integers | None) -> tuple[Array, Array]:
        return self.lower, self.upper

    def guess(self) -> tuple[Array | float, Array | float]:
        low = np.where(
            np.isfinite(self.lower), self.lower, np.where(np.isfinite(self.upper), self.upper, 0.0)
        )
        high = np.where(np.isfinite(self.upper), self.upper, low)
        return (low + high) / 2, np.where(
            high > low, 10 * ((high - low) ** 2 + self.noise), super().guess()[1]
        )


class Sign(Interval):
    """x is positive where ``sign`` is +1, and negative where it is −1."""

    def __init__(self, sign: ArrayLike = 1, *, var: ArrayLike = 0.0) -> None:
        signs = finite_array(sign, "sign")
        if any_of(bad := np.abs(signs) != 1):
            raise ValueError(f"sign{subscript(bad)} is {signs[bad][0]}; it must be +1 or -1")
        super().__init__(
            np.where(signs > 0, 0.0, -np.inf), np.where(signs > 0, np.inf, 0.0), var=var
        )


class Greater(Interval):
    """x > y + margin."""

    channels = ("x", "y")
    weights = (1.0, -1.0)

    def __init__(self, margin: ArrayLike = 0.0, *, var: ArrayLike = 0.0) -> None:
        super().__init__(finite_array(margin, "margin"), var=var)
