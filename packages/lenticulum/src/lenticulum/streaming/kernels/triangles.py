"""Carrying a triangle of rows along a Gaussian chain.

A *table* has a line for each row: the coefficients of the unknowns, those of any data, the target
and the variance. A belief is the table of a unit triangle. Each step lays the last belief into a
front over (last state, new state), merges the step's rows, and reads off the lower triangle.
"""

from __future__ import annotations

import numpy as np

from lenticulum.compiled.compiling import kernel, step, subroutine, wide
from lenticulum.compiled.lanes import LANES, Pointer, at, short_loops
from lenticulum.gaussian.kernels.forward import SMALLEST_VARIANCE
from lenticulum.gaussian.kernels.records import padded
from lenticulum.gaussian.kernels.rotations import (
    FREE,
    HARD,
    LEFTOVERS,
    LOGS,
    REPEATS,
    TARGET,
    VARIANCE,
    clear,
    merge_row,
)
from lenticulum.streaming.chains import LINK, PHASES, READING
from lenticulum_core.arrays import HARD_ROUNDING, ROUNDING, Array, Integers

# The tally has room for one leftover, which is judged at once and counted as one of these.
REDUNDANT, BROKEN, TALLY = LEFTOVERS + 1, LEFTOVERS + 2, LEFTOVERS + 3
# A batch of tables. A step is 0 where the batch shares one table.
TABLE_AT, TABLE_STEP, HEIGHT, DATA_AT, DATA_COUNT = range(5)


def workspace(size: int) -> Array:
    """A front for states of this size, and a spare row."""
    return np.zeros((2 * size + 1) * (2 * size + 2 * LANES))


@step
def _pivot(front: Pointer, size: int, column: int) -> Pointer:
    return at(front, column * (padded(2 * size) + LANES))


@step
def _lay(front: Pointer, size: int, belief: Pointer, first: int) -> None:
    """Begin a front that holds only ``belief``, from column ``first`` on."""
    short_loops()
    side = padded(2 * size)
    clear(front, 2 * size)
    for line in range(size):
        pivot, source = _pivot(front, size, first + line), at(belief, line * (size + 2))
        for column in range(side):
            pivot[column] = source[column - first] if first <= column < first + size else 0.0
        pivot[side + TARGET] = source[size]
        pivot[side + VARIANCE] = source[size + 1] or HARD


@step
def _read(front: Pointer, size: int, belief: Pointer) -> None:
    """The belief about the new state."""
    short_loops()
    side = padded(2 * size)
    for line in range(size):
        pivot, out = _pivot(front, size, size + line), at(belief, line * (size + 2))
        variance = pivot[side + VARIANCE]
        for column in range(size):
            out[column] = pivot[size + column] if column > line and variance < np.inf else 0.0
        out[line] = 1.0
        out[size] = pivot[side + TARGET] if variance < np.inf else 0.0
        out[size + 1] = 0.0 if variance < SMALLEST_VARIANCE else variance


@step
def _count_free(front: Pointer, size: int, first: int, tally: Pointer) -> None:
    for column in range(first, first + size):
        tally[FREE] += _pivot(front, size, column)[padded(2 * size) + VARIANCE] == np.inf


@step
def _judge_leftover(front: Pointer, size: int, magnitude: float, tally: Pointer) -> None:
    """A hard row that others already imply must agree with them, up to rounding."""
    side = padded(2 * size)
    for column in range(2 * size):
        pivot = _pivot(front, size, column)
        if pivot[side + VARIANCE] < 0:
            magnitude += abs(pivot[side + TARGET])
    tally[BROKEN if abs(tally[LEFTOVERS]) > HARD_ROUNDING * magnitude else REDUNDANT] += 1
    tally[REPEATS] = 0


@subroutine
def _merge(
    front: Pointer,
    size: int,
    first: int,
    table: Pointer,
    shape: tuple[int, int],
    data: Pointer,
    count: int,
    tally: Pointer,
) -> None:
    """Multiply the front by a table on its columns from ``first`` on, given ``count`` data."""
    short_loops()
    (height, length), width, row = shape, 2 * size - first, _pivot(front, size, 2 * size)
    for line in range(height):
        source = at(table, line * length)
        target, variance = source[length - 2], source[length - 1]
        if variance == np.inf:
            continue
        for column in range(padded(2 * size)):
            row[column] = source[column - first] if first <= column < 2 * size else 0.0
        magnitude = abs(target)
        for index in range(count):
            target -= source[width + index] * data[index]
            magnitude += abs(source[width + index] * data[index])
        merge_row(front, 2 * size, row, first, target, variance or HARD, tally)
        if tally[REPEATS]:
            _judge_leftover(front, size, magnitude, tally)


@kernel
def advance(
    before: Array,
    after: Array,
    link: Array,
    offset: Array,
    reading: Array,
    data: Array,
    log_scale: float,
    work: Array,
    size: int,
) -> bool:
    """One step from ``before`` to ``after``, each a belief followed by its tally.

    With an empty ``link`` the state stays, and only takes the reading. False if contradicted.
    """
    front, tally = at(work, 0), at(after, size * (size + 2))
    for index in range(TALLY):
        tally[index] = before[size * (size + 2) + index]
    tally[LOGS] -= 2 * log_scale
    _lay(front, size, at(before, 0), 0 if len(link) else size)
    if len(link):
        _merge(front, size, wide(0), at(link, 0), link.shape, at(offset, 0), len(offset), tally)
        _count_free(front, size, 0, tally)
    _merge(front, size, size, at(reading, 0), reading.shape, at(data, 0), len(data), tally)
    _read(front, size, at(after, 0))
    return not tally[BROKEN]


@kernel
def sweep(
    order: Integers,
    batches: Integers,
    pool: Array,
    steps: int,
    predicted: Array,
    filtered: Array,
    tally: Array,
    work: Array,
) -> int:
    """Filter chains of ``steps`` states, end to end. Returns where one is contradicted, or −1.

    ``order`` has a column for each term: its turn, its batch and its place in that batch.
    """
    count, size = filtered.shape[:2]
    front, sums, term = at(work, 0), at(tally, 0), 0
    for position in range(count):
        if position % steps:
            _lay(front, size, at(filtered, (position - 1) * size * (size + 2)), 0)
        else:
            clear(front, 2 * size)
        for phase in range(PHASES):
            if phase == READING:
                _read(front, size, at(predicted, position * size * (size + 2)))
            first = 0 if phase == LINK else size
            while term < order.shape[1] and order[0, term] == PHASES * position + phase:
                batch, place = at(batches, order[1, term] * batches.shape[1]), order[2, term]
                table = at(pool, batch[TABLE_AT] + place * batch[TABLE_STEP])
                data = at(pool, batch[DATA_AT] + place * batch[DATA_COUNT])
                shape = batch[HEIGHT], 2 * size - first + batch[DATA_COUNT] + 2
                _merge(front, size, first, table, shape, data, batch[DATA_COUNT], sums)
                term += 1
        if sums[BROKEN]:
            return position
        if position % steps:
            _count_free(front, size, 0, sums)
        if position % steps == steps - 1:
            _count_free(front, size, size, sums)
        _read(front, size, at(filtered, position * size * (size + 2)))
    return -1


@step
def _solve(belief: Pointer, size: int, mean: Pointer, cov: Pointer, root: Pointer) -> None:
    """mean = U⁻¹·targets and cov = U⁻¹·diag(variances)·U⁻ᵀ, whose diagonal is a sum of squares."""
    short_loops()
    for line in range(size - 1, -1, -1):
        source, own = at(belief, line * (size + 2)), at(root, line * size)
        mean[line], own[line] = source[size], 1.0
        for column in range(line + 1, size):
            mean[line] -= source[column] * mean[column]
            entry, magnitude = 0.0, 0.0
            for later in range(line + 1, column + 1):
                entry -= source[later] * root[later * size + column]
                magnitude += abs(source[later] * root[later * size + column])
            own[column] = 0.0 if abs(entry) < ROUNDING * magnitude else entry
        for other in range(line, size):
            entry = 0.0
            for column in range(other, size):
                variance = belief[column * (size + 2) + size + 1]
                entry += own[column] * variance * root[other * size + column]
            cov[line * size + other] = cov[other * size + line] = entry


@kernel
def solve(beliefs: Array, means: Array, covs: Array, work: Array, size: int) -> bool:
    """The moments of beliefs that lie end to end. False unless all of them are finite."""
    for index in range(means.size // size):
        mean, cov = at(means, index * size), at(covs, index * size * size)
        _solve(at(beliefs, index * size * (size + 2)), size, mean, cov, at(work, 0))
        for line in range(size):
            if not np.isfinite(mean[line] + cov[line * size + line]):
                return False
    return True
