"""Carrying a triangle of rows along a Gaussian chain, and solving it for moments."""

from __future__ import annotations

import numpy as np

from lenticulum.compiled.compiling import kernel, step, wide
from lenticulum.compiled.lanes import Pointer, at, short_loops
from lenticulum.gaussian.kernels.rotations import (
    LOGS,
)
from lenticulum.streaming.chains import LINK, PHASES, READING, START
from lenticulum.streaming.kernels.front import BROKEN, TALLY, begin, carry, count_free, merge, read
from lenticulum_core.arrays import ROUNDING, Array, Integers

# A batch of tables. A step is 0 where the batch shares one table.
TABLE_AT, TABLE_STEP, HEIGHT, DATA_AT, DATA_COUNT = range(5)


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
    rows = at(link, 0)
    begin(front, size, rows, link.shape)
    merge(front, size, wide(0), rows, link.shape, at(offset, 0), len(offset), 2 * size, tally)
    carry(front, size, at(before, 0), 0 if len(link) else size, tally)
    if len(link):
        count_free(front, size, 0, tally)
    merge(front, size, size, at(reading, 0), reading.shape, at(data, 0), len(data), size, tally)
    read(front, size, at(after, 0))
    return not tally[BROKEN]


@step
def _turn(order: Integers, term: int) -> int:
    return wide(order[0, term]) if term < order.shape[1] else -1


@step
def _term(
    order: Integers, batches: Integers, pool: Array, term: int, width: int
) -> tuple[Pointer, tuple[int, int], Pointer, int]:
    """A term's table and its shape, then its data and their count."""
    batch, place = at(batches, order[1, term] * batches.shape[1]), order[2, term]
    table, count = at(pool, batch[TABLE_AT] + place * batch[TABLE_STEP]), batch[DATA_COUNT]
    return (
        table,
        (batch[HEIGHT], width + count + 2),
        at(pool, batch[DATA_AT] + place * count),
        count,
    )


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
    front, sums, term = at(work, 0), at(tally, 0), wide(0)
    length = size * (size + 2)
    for position in range(count):
        for phase in range(PHASES):
            turn, first = PHASES * position + phase, 0 if phase == LINK else size
            if phase == LINK:
                link, shape = at(pool, 0), (wide(0), wide(0))
                if _turn(order, term) == turn:
                    link, shape, _, _ = _term(order, batches, pool, term, 2 * size)
                begin(front, size, link, shape)
            if phase == START and position % steps:
                carry(front, size, at(filtered, (position - 1) * length), wide(0), sums)
            if phase == READING:
                read(front, size, at(predicted, position * length))
            while _turn(order, term) == turn:
                table, shape, data, known = _term(order, batches, pool, term, 2 * size - first)
                merge(front, size, first, table, shape, data, known, 2 * size - first, sums)
                term += 1
        if sums[BROKEN]:
            return position
        if position % steps:
            count_free(front, size, 0, sums)
        if position % steps == steps - 1:
            count_free(front, size, size, sums)
        read(front, size, at(filtered, position * length))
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
