"""Array types, checked copies of users' numbers, and the rounding bounds that all layers share."""

from __future__ import annotations

from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array: TypeAlias = NDArray[np.floating[Any]]
Mask: TypeAlias = NDArray[np.bool_]
Integers: TypeAlias = NDArray[np.integer[Any]]
Shape: TypeAlias = tuple[int, ...]
Seed: TypeAlias = "np.random.Generator | int | None"

EPSILON = 2.0**-52
# A difference is rounding, not information, below this share of the terms that cancelled.
ROUNDING = 2.0**-44
# Hard rows get a wider margin: noise mistaken for a constraint would be enforced exactly.
HARD_ROUNDING = 2.0**-37
LOG_TWO_PI = float(np.log(2 * np.pi))


def any_of(mask: Any) -> bool:
    """``mask.any()``, without the overhead that dominates on small arrays."""
    return bool(np.count_nonzero(mask))


def all_of(mask: Any) -> bool:
    """``mask.all()``, likewise."""
    return bool(np.count_nonzero(mask) == mask.size)


@lru_cache(maxsize=16)
def identity(size: int) -> Array:
    """A shared, read-only identity matrix."""
    return frozen(np.eye(size))


def real_array(value: ArrayLike, name: str) -> Array:
    """A private float copy of ``value``, in which masked entries are NaN."""
    if type(value) is not np.ndarray and hasattr(value, "mask") and hasattr(value, "filled"):
        value = np.ma.filled(np.ma.asarray(value).astype(float), np.nan)
    if hasattr(value, "columns") and hasattr(value, "isna"):  # a data frame, which may hold NA
        value = value.astype("Float64").to_numpy(float, na_value=np.nan)  # type: ignore[union-attr]
    try:
        given = np.asarray(value)
        if given.dtype.kind in "biufO":
            return np.array(given, dtype=float, order="C")
    except (TypeError, ValueError) as error:
        raise TypeError(f"{name} must be a regular array of real numbers: {error}") from None
    raise TypeError(f"{name} must hold real numbers, not {given.dtype.name}")


def finite_array(value: ArrayLike, name: str) -> Array:
    """A read-only private copy of ``value``, which must hold no NaN or infinity."""
    plain = type(value) is np.ndarray and value.dtype == float
    array = np.array(value, order="C") if plain else real_array(value, name)
    if not all_of(np.isfinite(array)):
        bad = ~np.isfinite(array)
        raise ValueError(f"{name}{subscript(bad)} is {array[bad][0]}; it must be finite")
    return frozen(array)


def positive_array(value: ArrayLike, name: str) -> Array:
    """Like :func:`finite_array`, and every entry must be above zero."""
    array = finite_array(value, name)
    if any_of(bad := array <= 0):
        raise ValueError(f"{name}{subscript(bad)} is {array[bad][0]}; it must be positive")
    return array


def count_array(value: ArrayLike, name: str) -> Array:
    """A copy of ``value``, which must hold whole numbers from 0 up, or NaN for a gap."""
    counts = real_array(value, name)
    if any_of(bad := (counts < 0) | (counts > np.floor(counts)) | np.isinf(counts)):
        raise ValueError(
            f"{name}{subscript(bad)} is {counts[bad][0]}; it must be a whole number >= 0"
        )
    return counts


def log_array(value: ArrayLike, name: str) -> Array:
    """Like :func:`finite_array`, but −inf is allowed, as the logarithm of zero."""
    array = real_array(value, name)
    if array.size and not array.max() < np.inf:
        bad = ~(array < np.inf)
        raise ValueError(f"{name}{subscript(bad)} is {array[bad][0]}; it must be finite or -inf")
    return frozen(array)


def log(values: Array) -> Array:
    """The logarithm, with −inf at zero and no warning."""
    with np.errstate(divide="ignore"):
        return np.log(values)


def frozen(array: Array) -> Array:
    """The same array, made read-only."""
    array = np.asarray(array)
    array.setflags(write=False)
    return array


def subscript(where: Mask) -> str:
    """The first marked position as text such as ``[2, 0]``, or nothing for a single value."""
    if np.ndim(where) == 0:
        return ""
    return f"[{', '.join(map(str, np.unravel_index(np.argmax(where), where.shape)))}]"


def drop_rounding(difference: Array, size: Array, share: float | Array = ROUNDING) -> Array:
    """``difference`` with zeros where it is only the rounding of terms as large as ``size``."""
    return np.where(np.abs(difference) <= share * size, 0.0, difference)


def clean_product(left: Array, right: Array, share: float = ROUNDING) -> Array:
    """left @ right, with exact zeros where the terms cancel to rounding."""
    product: Array = left @ right
    if product.size > 1000:
        largest = max(left.max(), -left.min()) * max(right.max(), -right.min()) * left.shape[-1]
        if not any_of((product <= share * largest) & (product >= -share * largest)):
            return product
    product[np.abs(product) <= np.abs(left * share) @ np.abs(right)] = 0.0
    return product


def matvec(matrix: Array, vector: Array) -> Array:
    """Batched product of (..., m, n) and (..., n)."""
    product: Array = (
        vector @ matrix.T if matrix.ndim == 2 else np.einsum("...ij,...j->...i", matrix, vector)
    )
    return product


def outer(left: Array, right: Array) -> Array:
    """Batched outer product of (..., m) and (..., n)."""
    return left[..., :, None] * right[..., None, :]


def diagonal(matrix: Array) -> Array:
    """The diagonals of a batch of matrices."""
    return matrix.diagonal(axis1=-2, axis2=-1)


def join(parts: list[Array], event_ndim: int, axis: int = -1) -> Array:
    """Concatenate along an event axis, broadcasting only the batch axes that differ."""
    batches = [part.shape[: part.ndim - event_ndim] for part in parts]
    if len(set(batches)) > 1:
        batch = np.broadcast_shapes(*batches)
        parts = [np.broadcast_to(p, batch + p.shape[p.ndim - event_ndim :]) for p in parts]
    return np.concatenate(parts, axis=axis)


def log_sum_exp(logs: Array) -> Array:
    """log Σ exp over the last axis. scipy's would triple the time that importing takes."""
    total: Array = np.logaddexp.reduce(logs, axis=-1)
    return total
