"""y = Σ xᵢ + noise, without the correlations that it would cause."""

from __future__ import annotations

import operator
from collections.abc import Mapping
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from lenticulum_core import ScalarFactor, Tilted
from lenticulum_core.arrays import LOG_TWO_PI, Array, Integers, all_of, finite_array
from lenticulum_core.sites.noise import checked_variances


class FactorisedSum(ScalarFactor):
    """y = x1 + ... + xn + offset + N(0, var) between scalars, with a site for each channel.

    It passes messages where ``LinearGaussian`` would join the variables in one elimination, and so
    cuts a graph that is too tangled for that. On loops, the variances become approximate.
    """

    event_ndims: ClassVar[Mapping[str, int]] = {**ScalarFactor.event_ndims, "noise": 0}
    joint = False
    log_concave = True

    def __init__(self, count: int, *, var: ArrayLike, offset: ArrayLike = 0.0) -> None:
        self.noise, self.offset = checked_variances(var, "var"), finite_array(offset, "offset")
        if operator.index(count) < 1 or not all_of(self.noise):
            raise ValueError("FactorisedSum needs at least one term, and a positive var")
        self.weights = (1.0,) * count + (-1.0,)
        self.channels = (*(f"x{number + 1}" for number in range(count)), "y")

    def log_likelihood(self, u: Array, label: Integers | None) -> Array:
        logs: Array = -(LOG_TWO_PI + np.log(self.noise) + u * u / self.noise) / 2
        return logs

    def guess(self) -> tuple[Array | float, Array | float]:
        return 0.0, 1e4 * self.noise

    def tilt(self, mean: Array, var: Array, label: Integers | None) -> Tilted:
        noise = self.noise / self.power
        total = var + noise
        height = self.power * self.log_likelihood(np.zeros(()), None)
        log_mass = height + (np.log(noise / total) - mean * mean / total) / 2
        return Tilted(*np.broadcast_arrays(log_mass, -mean * np.sqrt(var) / total, noise / total))
