"""y is true when x + Gaussian noise is positive."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from lenticulum.factors.threshold import Threshold
from lenticulum_core.arrays import Array, Integers, finite_array
from lenticulum_core.sites.noise import checked_variances

_EDGES = np.array([-np.inf, 0.0, np.inf])


class Probit(Threshold):
    """P(y is true | x) = Φ((x + offset) / √var). With ``var=0``, y tells the sign of x."""

    channels = ("x", "y")
    truth_channels = ("y",)

    def __init__(self, *, var: ArrayLike = 1.0, offset: ArrayLike = 0.0) -> None:
        self.noise, self.offset = checked_variances(var, "var"), finite_array(offset, "offset")

    def bounds(self, label: Integers | None) -> tuple[Array, Array]:
        return _EDGES[:-1][label], _EDGES[1:][label]
