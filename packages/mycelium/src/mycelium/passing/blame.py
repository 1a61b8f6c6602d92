"""Finding the element of a batch that made an operation fail, so that an error can name it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from lenticulum_core import LenticulumError


def first_failure(attempt: Callable[[Any], object], size: int) -> tuple[int, LenticulumError]:
    """Bisect a batch that fails as a whole. ``attempt`` takes a slice of it, or one position."""
    low, high = 0, size
    while high - low > 1:
        middle = (low + high) // 2
        try:
            attempt(slice(low, middle))
        except LenticulumError:
            high = middle
        else:
            low = middle
    try:
        attempt(low)
    except LenticulumError as error:
        return low, error
    return low, LenticulumError("the batch fails as a whole, though this element does not alone")
