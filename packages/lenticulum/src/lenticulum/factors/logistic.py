"""y is true with odds exp(x)."""

from __future__ import annotations

from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from lenticulum_core import Discrete, ScalarFactor, Space
from lenticulum_core.arrays import Array, Integers, finite_array


class Logistic(ScalarFactor):
    """P(y is true | x) = 1 / (1 + exp(−(x + offset)))."""

    channels = ("x", "y")
    log_concave = True

    def __init__(self, *, offset: ArrayLike = 0.0) -> None:
        self.offset = finite_array(offset, "offset")

    def bind(self, spaces: tuple[Space, ...], batch_ndim: int) -> Self:
        if isinstance(spaces[1], Discrete):
            spaces[1].require_false_then_true()
        return super().bind(spaces, batch_ndim)

    def guess(self) -> tuple[float, float]:
        return 0.0, 4.0

    def log_likelihood(self, u: Array, label: Integers | None) -> Array:
        signed = np.where(np.asarray(label), 1.0, -1.0) * u
        logs: Array = np.minimum(signed, 0.0) - np.log1p(np.exp(-np.abs(u)))
        return logs
