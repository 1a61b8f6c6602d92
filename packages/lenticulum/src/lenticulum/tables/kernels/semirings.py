"""The three arithmetics that every kernel runs in. Each is a type, so its tests compile away."""

from __future__ import annotations

import math
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from lenticulum.compiled.compiling import step, subroutine, summing_step
from lenticulum.compiled.lanes import (
    LANES,
    Pointer,
    is_type,
    lane,
    lanes,
    larger,
    least_positive,
    load,
    plus,
    short_loops,
    store,
    times,
    times_plus,
)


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


@step
def products(ring: Semiring, a: Any, b: Any) -> Any:
    """``product`` in every lane."""
    return times(a, b) if linear(ring) else plus(a, b)


@step
def fold(ring: Semiring, so_far: Any, a: Any, b: Any) -> Any:
    """so_far or (a and b), in every lane. Not for LogSum, whose sums are not that simple."""
    return times_plus(a, b, so_far) if linear(ring) else larger(so_far, plus(a, b))


@step
def has_lanes(ring: Semiring) -> bool:
    """Whether :func:`fold` applies."""
    return not is_type(ring, LogSum)


@summing_step
def either(ring: Semiring, a: float, b: float) -> float:
    """a or b."""
    if linear(ring):
        return a + b
    if is_type(ring, Max):  # spelled as a vector, so that it is never a branch
        return lane(larger(a, b), 0)  # type: ignore[no-any-return]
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
def change(ring: Semiring, a: float, b: float, least: float) -> float:
    """The relative change of a probability, up to 1, where all below ``least`` count as equal.

    An absolute change would miss news that travels through a state while it is still unlikely.
    """
    a, b = a if a > least else least, b if b > least else least
    gap = abs(a - b)
    return gap / (a if a > b else b) if linear(ring) else gap if gap < 1 else 1.0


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


@subroutine
def rescale(ring: Semiring, values: Pointer, count: int) -> tuple[float, float]:
    """Divide by the largest. Returns its logarithm, and the smallest value left that is not 0."""
    short_loops()
    whole, tops, floors = count & -LANES, lanes(zero(ring)), lanes(np.inf)
    for index in range(0, whole, LANES):
        tops, floors = (
            larger(tops, load(values, index)),
            least_positive(floors, load(values, index)),
        )
    top, floor = zero(ring), np.inf
    for index in range(LANES):
        top, floor = max(top, lane(tops, index)), min(floor, lane(floors, index))
    for index in range(whole, count):
        top, floor = (
            max(top, values[index]),
            min(floor, values[index] if values[index] > 0 else floor),
        )
    if linear(ring) and 0 < top < 1e-300:  # it has no reciprocal
        return 0.0, 0.0
    scale = inverse(ring, top)
    for index in range(0, whole, LANES):
        store(values, index, products(ring, load(values, index), scale))
    for index in range(whole, count):
        values[index] = product(ring, values[index], scale)
    return logarithm(ring, top), min(floor / top, 1.0) if linear(ring) else 1.0
