"""The Matérn kernels of half-integer smoothness."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from lenticulum.models.processes.cascade import Cascade
from lenticulum.models.processes.covariance import Kernel, number, positive
from lenticulum.models.times import in_days
from lenticulum_core.arrays import Array

_POLYNOMIALS = {0.5: [1.0], 1.5: [1.0, 1.0], 2.5: [1 / 3, 1.0, 1.0]}


class Matern(Kernel):
    """A stationary process with ``nu`` − ½ derivatives, for ``nu`` of 0.5, 1.5 or 2.5.

    With r = √(2·nu) · |s − t| / length, the covariance is variance · exp(−r) times 1, 1 + r or
    1 + r + r²/3. With dates, ``length`` is a timedelta or a number of days.
    """

    def __init__(self, nu: float, length: Any = 1.0, variance: float = 1.0) -> None:
        self.nu = number(nu, "nu")
        if self.nu not in _POLYNOMIALS:
            raise ValueError(f"nu is {nu}; it must be 0.5, 1.5 or 2.5, which have exact chains")
        self.length = positive(in_days(length), "length")
        self.variance = positive(variance, "variance")
        self._rate = math.sqrt(2 * self.nu) / self.length
        if self._rate == math.inf:
            raise ValueError(f"length is {length}, whose reciprocal overflows; rescale the times")
        order = int(self.nu)
        stationary = math.comb(2 * order, order) / 2 ** (2 * order + 1)  # of the bare cascade
        self.cascades = (Cascade(order + 1, math.sqrt(self.variance / stationary), self._rate),)

    def between(self, first: Array, second: Array) -> Array:
        r = np.minimum(self._rate * np.abs(first - second), 1e3)  # or r² could overflow
        return np.asarray(self.variance * np.polyval(_POLYNOMIALS[self.nu], r) * np.exp(-r))

    def __repr__(self) -> str:
        return f"Matern({self.nu}, length={self.length:g}, variance={self.variance:g})"
