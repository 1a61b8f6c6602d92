"""The periodic kernel, as a Fourier series that is cut at a stated tolerance."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from lenticulum.models.processes.covariance import Kernel, positive
from lenticulum.models.times import in_days
from lenticulum_core.arrays import Array

_MOST_HARMONICS = 500


class Periodic(Kernel):
    """The covariance variance · exp(−2 sin²(π·(s − t) / period) / length²).

    ``length`` has no unit: it is measured in radians of the cycle. The process keeps the fewest
    ``harmonics`` that put every covariance within tol · variance of that formula.
    """

    exact = False

    def __init__(
        self, period: Any, length: float = 1.0, variance: float = 1.0, *, tol: float = 1e-12
    ) -> None:
        self.period = positive(in_days(period), "period")
        self.length, self.variance = positive(length, "length"), positive(variance, "variance")
        self.tol = positive(tol, "tol")
        self._amplitudes = np.sqrt(self.variance * _spectrum(self.length, self.tol))
        self.harmonics = len(self._amplitudes) - 1

    def between(self, first: Array, second: Array) -> Array:
        sines = np.sin((self._phase(first) - self._phase(second)) / 2)
        return np.asarray(self.variance * np.exp(-2 * (sines / self.length) ** 2))

    def features(self, times: Array) -> Array:
        angles = self._phase(times)[:, None] * np.arange(self.harmonics + 1)
        cosines, sines = self._amplitudes * np.cos(angles), self._amplitudes * np.sin(angles)
        return np.hstack([cosines, sines[:, 1:]])

    def _phase(self, times: Array) -> Array:
        """The remainder is exact, so a time far from zero loses no digits."""
        return np.fmod(times, self.period) * (2 * math.pi / self.period)

    def __repr__(self) -> str:
        return f"Periodic({self.period:g}, length={self.length:g}, variance={self.variance:g})"


def _spectrum(length: float, tol: float) -> Array:
    """Each harmonic's share of the variance, from exp(z·cos θ) = I₀(z) + 2 Σ Iⱼ(z) cos jθ."""
    from scipy.special import ive

    # Past 40 / length harmonics, or a few dozen for a long length, the shares are below 1e-50.
    if length * _MOST_HARMONICS >= 1:
        shares: Array = ive(np.arange(40 + int(40 / length)), length**-2)
        shares[1:] *= 2
        count = max(int(np.count_nonzero(np.cumsum(shares[::-1]) > tol)), 1)
        if count <= _MOST_HARMONICS + 1:
            return shares[:count]
    raise ValueError(
        f"length={length:g} and tol={tol:g} need over {_MOST_HARMONICS} harmonics. Raise either; "
        "length is in radians of the cycle, not in units of time."
    )
