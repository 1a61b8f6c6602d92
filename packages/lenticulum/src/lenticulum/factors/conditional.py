"""P(child | parents) as a table."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from lenticulum.factors.table import Table, table_site
from lenticulum_core.arrays import any_of, subscript
from lenticulum_core.beliefs.categorical import checked_weights

ROW_TOLERANCE = 1e-6


class Conditional(Table):
    """A table whose last axis is the child. Each row must sum to 1 within 1e-6.

    The rows are rescaled to sum to 1 exactly, so an unobserved child says nothing of its parents.
    """

    def __init__(self, probs: ArrayLike, *, batch_dims: int = 0) -> None:
        values, _ = checked_weights(probs, None, "probs")
        site = table_site(values, batch_dims, logarithmic=False)
        totals = values.sum(axis=-1, keepdims=True)
        if any_of(bad := np.abs(totals[..., 0] - 1) > ROW_TOLERANCE * 1.001):
            raise ValueError(
                f"probs{subscript(bad)} sums to {totals[..., 0][bad][0]:.9g}, not 1. The child is "
                "the last axis; Table takes weights that are not normalised."
            )
        site.values, site.normalised = (values / totals).reshape(site.values.shape), True
        self._hold(site)
