"""Many small symmetric matrices at once, with the batch last, where numpy's loops are long."""

from __future__ import annotations

import numpy as np

from lenticulum_core.arrays import ROUNDING, Array, Mask


def batch_last(matrices: Array, count: int) -> Array:
    """(count, d, d), or one shared (d, d), as (d, d, count)."""
    full = np.broadcast_to(matrices, (count, *matrices.shape[-2:]))
    return (
        np.moveaxis(full, 0, -1)
        if matrices.ndim == 2
        else np.ascontiguousarray(np.moveaxis(full, 0, -1))
    )


def invert(matrices: Array) -> tuple[Array, Array, Mask]:
    """The inverses of (d, d, n), their log-determinants, and which are clearly positive definite.

    It is Gauss–Jordan elimination in place. The results for the others mean nothing.
    """
    work, count = np.array(matrices, order="C"), matrices.shape[-1]
    log_det, definite = np.zeros(count), np.ones(count, dtype=bool)
    for index in range(len(work)):
        definite &= work[index, index] > ROUNDING * np.abs(matrices[index, index])
        pivot = np.where(definite, work[index, index], 1.0)
        log_det += np.log(pivot)
        work[index, index] = 1.0
        work[index] *= definite / pivot
        for other, row in enumerate(work):
            if other != index:
                gain = row[index].copy()
                row[index] = 0.0
                row -= gain * work[index]
    return (work + work.swapaxes(0, 1)) / 2, log_det, definite
