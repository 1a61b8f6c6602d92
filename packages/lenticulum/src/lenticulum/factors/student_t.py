"""A reading with heavy-tailed noise."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from lenticulum.factors.likelihood import Likelihood
from lenticulum_core.arrays import Array, positive_array


class StudentT(Likelihood):
    """y = x + scale · (Student's t with ``dof`` degrees of freedom). A y of NaN is missing."""

    def __init__(self, y: ArrayLike, *, dof: ArrayLike, scale: ArrayLike = 1.0) -> None:
        from scipy.special import betaln

        freedom = positive_array(dof, "dof")
        width = positive_array(scale, "scale") * np.sqrt(freedom)
        height = -betaln(freedom / 2, 0.5) - np.log(width)
        super().__init__(_log_density, y, width, (freedom + 1) / 2, height)

    def landmarks(self) -> Sequence[Array]:
        return [self.data[..., 0]]

    def guess(self) -> tuple[Array | float, Array | float]:
        return np.nan_to_num(self.data[..., 0]), self.data[..., 1] ** 2


def _log_density(x: Array, y: Array, width: Array, exponent: Array, height: Array) -> Array:
    logs: Array = height - exponent * np.log1p(((x - y) / width) ** 2)
    return logs
