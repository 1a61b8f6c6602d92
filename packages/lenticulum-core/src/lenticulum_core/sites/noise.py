"""Covariances, singular ones included, as independent rows with a variance each."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from lenticulum_core.arrays import (
    ROUNDING,
    Array,
    all_of,
    any_of,
    diagonal,
    drop_rounding,
    finite_array,
    frozen,
    identity,
    matvec,
    outer,
    subscript,
)
from lenticulum_core.threads import in_pieces

# Inverting or accumulating a covariance leaves asymmetry and negative pivots well above rounding.
SLACK = 1e-8


def checked_variances(value: ArrayLike, name: str) -> Array:
    """A copy of ``value``, which must be finite and not negative."""
    variances = finite_array(value, name)
    if any_of(variances < 0):
        bad = variances < 0
        raise ValueError(f"{name}{subscript(bad)} is {variances[bad][0]}; a variance must be >= 0")
    return variances


def checked_symmetric(value: ArrayLike, name: str) -> Array:
    """A copy of a batch of matrices, which must be finite, square and symmetric."""
    matrix = finite_array(value, name)
    if matrix.ndim < 2 or matrix.shape[-1] != matrix.shape[-2]:
        raise ValueError(f"{name} has shape {matrix.shape}; its last two axes must be a square")
    if all_of(matrix == matrix.mT):
        return matrix
    scale = np.sqrt(np.abs(diagonal(matrix)))
    bad = np.abs(matrix - matrix.mT) > SLACK * np.maximum(outer(scale, scale), np.abs(matrix))
    if bad.any():
        raise ValueError(f"{name} is not symmetric at {subscript(bad)}")
    return frozen((matrix + matrix.mT) / 2)


def checked_covariance(value: ArrayLike, name: str) -> tuple[Array, tuple[Array, Array]]:
    """A copy of symmetric, positive semidefinite matrices, and :func:`decorrelate` of them."""
    cov = checked_symmetric(value, name)
    return cov, decorrelate(cov, name)


def mixed(mixing: Array, vector: Array, variances: Array) -> Array:
    """mixing · vector, as the targets of rows: a hard row that should equal 0 then does."""
    targets = matvec(mixing, vector)
    if all_of(variances):
        return targets
    return drop_rounding(targets, matvec(np.abs(mixing), np.abs(vector)) * (variances == 0))


def decorrelate(cov: Array, name: str | None = None) -> tuple[Array, Array]:
    """``(mixing, variances)`` with mixing · cov · mixingᵀ = diag(variances) and |det mixing| = 1.

    A variance that cancels to rounding is exactly 0. Given a ``name``, a matrix that is not
    positive semidefinite is refused; without one, ``cov`` is trusted to be so up to rounding.
    """
    size = cov.shape[-1]
    variances = diagonal(cov)
    full = size > 1 and cov.size and cov.flat[1]  # spares a large batch the count
    if not full and np.count_nonzero(cov) == np.count_nonzero(variances) and all_of(variances >= 0):
        return identity(size), variances
    return _clearly_definite(cov) or _pivoted(cov, name)


def _clearly_definite(cov: Array) -> tuple[Array, Array] | None:
    """LDLᵀ in the given order, unless a pivot is small enough to call the rank into question."""
    size = cov.shape[-1]
    matrices = cov.reshape(-1, size, size)
    mixing, variances = np.empty(matrices.shape), np.empty(matrices.shape[:2])

    def factorise(piece: slice) -> None:
        mixing[piece], variances[piece] = _bordered(matrices[piece])

    in_pieces(factorise, len(matrices), size * size)
    if not all_of(variances > 1e-4 * np.abs(diagonal(matrices))):
        return None
    return mixing.reshape(cov.shape), variances.reshape(cov.shape[:-1])


def _bordered(matrices: Array) -> tuple[Array, Array]:
    """Regress each coordinate on the ones before. The batch goes last, where numpy is quick."""
    cov = np.ascontiguousarray(matrices.transpose(1, 2, 0))
    mixing, variances = np.zeros(cov.shape), np.empty(cov.shape[1:])
    with np.errstate(all="ignore"):
        for row in range(len(cov)):
            earlier = mixing[:row, :row]
            shared = np.einsum("ijn,jn->in", earlier, cov[row, :row])
            gains = shared / variances[:row]
            variances[row] = cov[row, row] - np.einsum("in,in->n", gains, shared)
            np.einsum("in,ijn->jn", -gains, earlier, out=mixing[row, :row])
            mixing[row, row] = 1.0
    return mixing.transpose(2, 0, 1), variances.T


def _pivoted(cov: Array, name: str | None) -> tuple[Array, Array]:
    """LDLᵀ that always takes the coordinate with the largest share of its variance left."""
    size = cov.shape[-1]
    rest: Array = cov.reshape(-1, size, size).copy()
    each = np.arange(len(rest))
    original = np.abs(diagonal(rest))
    scale = np.sqrt(original)
    mixing: Array = np.broadcast_to(np.eye(size), rest.shape).copy()
    variances = np.zeros(original.shape)
    waiting = np.ones(original.shape, dtype=bool)
    for _ in range(size):
        share = np.where(waiting, diagonal(rest) / np.where(original > 0, original, 1), -np.inf)
        pivot = share.argmax(axis=1)
        usable = share[each, pivot] > ROUNDING
        waiting[each, pivot] &= ~usable
        variance = np.where(usable, rest[each, pivot, pivot], 0.0)
        variances[each, pivot] += variance
        column = rest[each, pivot] * (waiting & usable[:, None])
        gain = column / np.where(usable, variance, 1)[:, None]
        mixing = drop_rounding(mixing - outer(gain, mixing[each, pivot]), np.abs(mixing))
        rest = drop_rounding(rest - outer(gain, column), outer(scale, scale))
    if name is not None:
        excess = np.abs(rest) > SLACK * outer(scale, scale)
        bad = (excess & waiting[:, :, None] & waiting[:, None, :]).any(axis=(1, 2))
        if bad.any():
            raise ValueError(
                f"{name}{subscript(np.reshape(bad, cov.shape[:-2]))} is not positive semidefinite, "
                "so it is not a covariance"
            )
    return mixing.reshape(cov.shape), variances.reshape(cov.shape[:-1])
