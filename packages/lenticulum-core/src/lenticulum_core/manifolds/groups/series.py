"""Functions of an angle whose closed forms cancel near zero."""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np

Number: TypeAlias = Any
Tuple: TypeAlias = tuple[Any, ...]

_TURN = 2 * np.pi


def wrapped(angle: Number) -> Number:
    """The same direction, in (−π, π]."""
    return angle - _TURN * np.ceil(angle / _TURN - 0.5)


def sinc(angle: Number) -> Number:
    """sin θ / θ."""
    zero = angle == 0
    return np.sin(angle) / (angle + zero) + zero


def cotangent_terms(square: Number) -> Tuple:
    """G = (1 − (θ/2)·cot(θ/2)) / θ², and its derivative by θ², given θ²."""
    near = square < 0.05
    t, far = square + near, 1.0 - near
    half = np.sqrt(t) / 2
    cot = half / np.tan(half)
    value = (1 - cot) / t
    slope = ((cot * cot - cot) / (2 * t) + 0.125 - value) / t
    t = square * near
    series = 1 / 12 + t * (1 / 720 + t * (1 / 30240 + t * (1 / 1209600 + t / 47900160)))
    derived = 1 / 720 + t * (1 / 15120 + t * (1 / 403200 + t / 11975040))
    return near * series + far * value, near * derived + far * slope
