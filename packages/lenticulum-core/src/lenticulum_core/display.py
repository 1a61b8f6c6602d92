"""Short text for the reprs of beliefs and factors."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

_MOST_NUMBERS = 16


def rounded(values: Any) -> Any:
    """Numbers as nested lists, to six digits; a large one keeps two decimals."""
    array = np.asarray(values)
    if array.ndim:
        return [rounded(row) for row in array]
    value = array.item()
    if not isinstance(value, float) or not math.isfinite(value):
        return value
    return (round(value, 2) if abs(value) >= 1e4 else float(f"{value:.6g}")) + 0.0


def are_few(*arrays: Any) -> bool:
    """Whether each is small enough to print."""
    return all(np.size(array) <= _MOST_NUMBERS for array in arrays)


def listed(values: Mapping[str, object]) -> list[str]:
    """``name=value`` for each entry; an array of many numbers gives its shape."""
    return [f"{name}={_brief(value)}" for name, value in values.items()]


def _brief(value: object) -> str:
    if isinstance(value, np.ndarray | np.generic | float):
        return (
            repr(rounded(value)) if are_few(value) else f"<{'×'.join(map(str, np.shape(value)))}>"
        )
    return str(value)
