"""Covariances, singular ones included, as independent rows with a variance each."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from lenticulum_core.arrays import (
    ROUNDING,
    Array,
    diagonal,
    drop_rounding,
    finite_array,
    frozen,
    matvec,
    outer,
    subscript,
)

# Inverting or accumulating a covariance leaves asymmetry and negative pivots well above rounding.
SLACK = 1e-8


def checked_variances(value: ArrayLike, name: str) -> Array:
    """A copy of ``value``, which must be finite and not negative."""
    variances = finite_array(value, name)
    if (variances < 0).any():
        bad = variances < 0
        raise ValueError(f"{name}{subscript(bad)} is {variances[bad][0]}; a variance must be >= 0")
    return variances


def checked_symmetric(value: ArrayLike, name: str) -> Array:
    """A copy of a batch of matrices, which must be finite, square and symmetric."""
    matrix = finite_array(value, name)
    if matrix.ndim < 2 or matrix.shape[-1] != matrix.shape[-2]:
        raise ValueError(f"{name} has shape {matrix.shape}; its last two axes must be a square")
    if (matrix == matrix.mT).all():
        return matrix
    scale = np.sqrt(np.abs(diagonal(matrix)))
    bad = np.abs(matrix - matrix.mT) > SLACK * np.maximum(outer(scale, scale), np.abs(matrix))
    if bad.any():
        raise ValueError(f"{name} is not symmetric at {subscript(bad)}")
    return frozen((matrix + matrix.mT) / 2)


def checked_covariance(value: ArrayLike, name: str) -> Array:
    """A copy of a batch of matrices, which must be symmetric and positive semidefinite."""
    cov = checked_symmetric(value, name)
    decorrelate(cov, name)
    return cov


def mixed(mixing: Array, vector: Array, variances: Array) -> Array:
    """mixing · vector, as the targets of rows: a hard row that should equal 0 then does."""
    targets = matvec(mixing, vector)
    if variances.all():
        return targets
    return drop_rounding(targets, matvec(np.abs(mixing), np.abs(vector)) * (variances == 0))


def decorrelate(cov: Array, name: str | None = None) -> tuple[Array, Array]:
    """``(mixing, variances)`` with mixing · cov · mixingᵀ = diag(variances) and |det mixing| = 1.

    A variance that cancels to rounding is exactly 0. Given a ``name``, a matrix that is not
    positive semidefinite is refused; without one, ``cov`` is trusted to be so up to rounding.
    """
    size = cov.shape[-1]
    variances = diagonal(cov)
    if np.count_nonzero(cov) == np.count_nonzero(variances) and (variances >= 0).all():
        return np.eye(size), variances
    return _clearly_definite(cov) or _pivoted(cov, name)


def _clearly_definite(cov: Array) -> tuple[Array, Array] | None:
    """Cholesky's answer, unless a pivot is small enough to call the rank into question."""
    try:
        lower = np.linalg.cholesky(cov)
    except np.linalg.LinAlgError:
        return None
    deviations = diagonal(lower)
    variances = deviations**2
    if (variances <= 1e-4 * diagonal(cov)).any():
        return None
    lower = lower / deviations[..., None, :]
    if cov.ndim == 2:
        return np.tril(np.linalg.inv(lower)), variances
    mixing = np.zeros_like(lower)
    for row in range(cov.shape[-1]):
        mixing[..., row, :row] = -np.einsum(
            "...k,...kj->...j", lower[..., row, :row], mixing[..., :row, :row]
        )
        mixing[..., row, row] = 1.0
    return mixing, variances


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
