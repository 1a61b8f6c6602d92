"""A count whose rate is the exponential of x."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from lenticulum.factors.likelihood import Likelihood
from lenticulum_core.arrays import Array, count_array, positive_array, real_array


class Poisson(Likelihood):
    """counts ~ Poisson(exposure · exp(x)). A count of NaN is missing."""

    log_concave = True

    def __init__(self, counts: ArrayLike, *, exposure: ArrayLike = 1.0) -> None:
        from scipy.special import gammaln, xlogy

        k = count_array(counts, "counts")
        # Measured from the peak, the large terms of a large count cancel before they are rounded.
        span = real_array(exposure, "exposure")
        silent = np.isnan(k) | ((k == 0) & (span == 0))
        k = np.where(silent, np.nan, k)
        peak = np.maximum(k, 1.0)
        stirling = -np.log(2 * np.pi * peak) / 2 - 1 / (12 * peak)
        height = np.where(k > 1e4, stirling, xlogy(k, peak) - peak - gammaln(k + 1))
        centre = np.log(peak / positive_array(np.where(silent, 1.0, span), "exposure"))
        super().__init__(_log_density, centre, k, peak, height)

    def _shown(self) -> Mapping[str, object]:
        return {"counts": self.data[..., 1]}

    def landmarks(self) -> Sequence[Array]:
        return ()

    def guess(self) -> tuple[Array | float, Array | float]:
        return np.nan_to_num(self.data[..., 0]), 10.0


def _log_density(x: Array, centre: Array, count: Array, peak: Array, height: Array) -> Array:
    step = x - centre
    logs: Array = height + count * step - peak * np.expm1(step)
    return logs
