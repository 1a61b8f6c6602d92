"""Carrying a triangle of rows along a Gaussian chain, and solving it for moments."""

from __future__ import annotations

import numpy as np

from lenticulum.compiled.compiling import kernel, step, wide
from lenticulum.compiled.interrupts import allow_interrupt
from lenticulum.compiled.lanes import Pointer, at, short_loops
from lenticulum.gaussian.kernels.rotations import (
    LOGS,
)
from lenticulum.streaming.chains import LINK, PHASES, READING, START
from lenticulum.streaming.kernels.front import (
    BROKEN,
    TALLY,
    arrange,
    begin,
    carry,
    claim,
    count_free,
    merge,
    read,
)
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
    begin(front, size)
    claim(front, size, 0, rows, link.shape)
    claim(front, size, size, at(reading, 0), reading.shape)
    claim(front, size, 0 if len(link) else size, at(before, 0), (size, size + 2))
    arrange(front, size)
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


@step
def _claim_for_step(
    front: Pointer,
    size: int,
    order: Integers,
    batches: Integers,
    pool: Array,
    term: int,
    position: int,
) -> None:
    """Claim columns for the terms of one step, which begin at ``term``."""
    while _turn(order, term) // PHASES == position:
        first = 0 if _turn(order, term) % PHASES == LINK else size
        table, shape, _, _ = _term(order, batches, pool, term, 2 * size - first)
        claim(front, size, first, table, shape)
        term += 1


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
        allow_interrupt(20 * size**3)
        last = at(filtered, (position - 1) * length)
        begin(front, size)
        _claim_for_step(front, size, order, batches, pool, term, position)
        if position % steps:
            claim(front, size, 0, last, (size, size + 2))
        arrange(front, size)
        for phase in range(PHASES):
            turn, first = PHASES * position + phase, 0 if phase == LINK else size
            if phase == START and position % steps:
                carry(front, size, last, wide(0), sums)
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
def _solve(belief: Pointer, size: int, mean: Pointer, root: Pointer) -> None:
    """mean = U⁻¹·targets and root = U⁻¹, which has a row for each coordinate.

    From the last line up, each holds just one coordinate that has no mean yet: its own.
    """
    short_loops()
    for coordinate in range(size):
        mean[coordinate] = np.nan
    for line in range(size - 1, -1, -1):
        source, own, value = at(belief, line * (size + 2)), 0, belief[line * (size + 2) + size]
        for other in range(size):
            if source[other] and np.isnan(mean[other]):
                own = other
            elif source[other]:
                value -= source[other] * mean[other]
        for column in range(size):
            entry, magnitude = 1.0 * (column == line), 0.0
            for other in range(size if column > line else 0):
                if source[other] and other != own:
                    entry -= source[other] * root[other * size + column]
                    magnitude += abs(source[other] * root[other * size + column])
            root[own * size + column] = 0.0 if abs(entry) < ROUNDING * magnitude else entry
        mean[own] = value


@step
def _square(belief: Pointer, size: int, root: Pointer, cov: Pointer) -> None:
    """cov = root·diag(variances)·rootᵀ, whose diagonal is a sum of squares."""
    short_loops()
    for one in range(size):
        for other in range(one + 1):
            entry = 0.0
            for line in range(size):
                variance = belief[line * (size + 2) + size + 1]
                entry += root[one * size + line] * variance * root[other * size + line]
            cov[one * size + other] = cov[other * size + one] = entry


@kernel
def solve(beliefs: Array, means: Array, covs: Array, work: Array, size: int) -> bool:
    """The moments of beliefs that lie end to end. False unless all of them are finite."""
    for index in range(means.size // size):
        allow_interrupt(10 * size**3)
        mean, cov = at(means, index * size), at(covs, index * size * size)
        belief = at(beliefs, index * size * (size + 2))
        _solve(belief, size, mean, at(work, 0))
        _square(belief, size, at(work, 0), cov)
        for line in range(size):
            if not np.isfinite(mean[line] + cov[line * size + line]):
                return False
    return True
