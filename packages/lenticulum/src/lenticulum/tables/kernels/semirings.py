"""The three arithmetics that every kernel runs in. Each is a type, so its tests compile away."""

from __future__ import annotations

import math
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from lenticulum.compiled.compiling import step, summing_step
from lenticulum.compiled.lanes import Pointer, is_type


class Sum(NamedTuple):
    """Sum-product on probabilities: fast, and used only where nothing can underflow."""


class LogSum(NamedTuple):
    """Sum-product on logarithms."""


class Max(NamedTuple):
    """Max-product on logarithms."""


Semiring: TypeAlias = Any


@step
def linear(ring: Semiring) -> bool:
    """Whether the numbers are probabilities rather than logarithms."""
    return is_type(ring, Sum)  # type: ignore[no-any-return]


@step
def zero(ring: Semiring) -> float:
    """Impossible."""
    return 0.0 if linear(ring) else -np.inf


@step
def one(ring: Semiring) -> float:
    """The unit of ``product``."""
    return 1.0 if linear(ring) else 0.0


@step
def product(ring: Semiring, a: float, b: float) -> float:
    """a and b."""
    return a * b if linear(ring) else a + b


@summing_step
def either(ring: Semiring, a: float, b: float) -> float:
    """a or b."""
    if linear(ring):
        return a + b
    if is_type(ring, Max):
        return a if a > b else b
    high, low = max(a, b), min(a, b)
    if not low > high - 40:
        return high
    return high + math.log1p(math.exp(low - high))


@step
def inverse(ring: Semiring, a: float) -> float:
    """1/a, but zero for zero: whatever it would divide is zero too."""
    flipped = 1 / a if linear(ring) else -a
    return a if a == zero(ring) else flipped


@step
def logarithm(ring: Semiring, a: float) -> float:
    """log a."""
    return math.log(a) if linear(ring) else a


@step
def probability(ring: Semiring, a: float) -> float:
    """a, as a plain number."""
    return a if linear(ring) else math.exp(a)


@step
def change(ring: Semiring, a: float, b: float) -> float:
    """How far a probability has moved. For maxima, that of its logarithm, up to 1."""
    if is_type(ring, Max):
        return min(abs(a - b), 1.0) if a != b else 0.0
    return abs(probability(ring, a) - probability(ring, b))


@step
def normalise(ring: Semiring, values: Pointer, count: int) -> float:
    """Divide by the total, and return it."""
    total = values[0]
    for index in range(1, count):
        total = either(ring, total, values[index])
    scale = inverse(ring, total)
    for index in range(count):
        values[index] = product(ring, values[index], scale)
    return total  # type: ignore[no-any-return]


@step
def rescale(ring: Semiring, values: Pointer, count: int) -> tuple[float, float]:
    """Divide by the largest. Returns its logarithm, and the smallest value left that is not 0."""
    top, floor = zero(ring), np.inf
    for index in range(count):
        top = max(top, values[index])
        floor = min(floor, values[index] if values[index] > zero(ring) else np.inf)
    for index in range(count if top > zero(ring) else 0):
        values[index] = values[index] / top if linear(ring) else values[index] - top
    return logarithm(ring, top), min(floor / top, 1.0) if linear(ring) else 1.0
