"""y is true with odds exp(x)."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from lenticulum_core import ScalarFactor
from lenticulum_core.arrays import Array, Integers, finite_array


class Logistic(ScalarFactor):
    """P(y is true | x) = 1 / (1 + exp(−(x + offset)))."""

    channels = ("x", "y")
    truth_channels = ("y",)
    log_concave = True

    def __init__(self, *, offset: ArrayLike = 0.0) -> None:
        self.offset = finite_array(offset, "offset")

    def guess(self) -> tuple[float, float]:
        return 0.0, 4.0

    def log_likelihood(self, u: Array, label: Integers | None) -> Array:
        signed = np.where(np.asarray(label), 1.0, -1.0) * u
        logs: Array = np.minimum(signed, 0.0) - np.log1p(np.exp(-np.abs(u)))
        return logs
