"""y is true when x + Gaussian noise is positive."""

from __future__ import annotations

from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from lenticulum.factors.threshold import Threshold
from lenticulum_core import Discrete, Space
from lenticulum_core.arrays import Array, Integers, finite_array
from lenticulum_core.sites.noise import checked_variances

_EDGES = np.array([-np.inf, 0.0, np.inf])


class Probit(Threshold):
    """P(y is true | x) = Φ((x + offset) / √var). With ``var=0``, y tells the sign of x."""

    channels = ("x", "y")

    def __init__(self, *, var: ArrayLike = 1.0, offset: ArrayLike = 0.0) -> None:
        self.noise, self.offset = checked_variances(var, "var"), finite_array(offset, "offset")

    def bind(self, spaces: tuple[Space, ...], batch_ndim: int) -> Self:
        if isinstance(spaces[1], Discrete):
            spaces[1].require_false_then_true()
        return super().bind(spaces, batch_ndim)

    def bounds(self, label: Integers | None) -> tuple[Array, Array]:
        return _EDGES[:-1][label], _EDGES[1:][label]
