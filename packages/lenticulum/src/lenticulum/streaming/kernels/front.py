"""One step of a Gaussian chain: a front over (last state, new state).

A *table* has a line for each row: the coefficients of the unknowns, those of any data, the target
and the variance. A belief is the table of a unit triangle, with its columns in some order. A step
merges its link, the last belief and its readings, and reads off the lower triangle.
"""

from __future__ import annotations

import numpy as np

from lenticulum.compiled.compiling import step, subroutine, wide
from lenticulum.compiled.lanes import LANES, Pointer, at, short_loops, store
from lenticulum.gaussian.kernels.forward import SMALLEST_VARIANCE
from lenticulum.gaussian.kernels.records import padded
from lenticulum.gaussian.kernels.rotations import (
    FREE,
    HARD,
    LEFTOVERS,
    REPEATS,
    TARGET,
    VARIANCE,
    clear,
    merge_row,
)
from lenticulum_core.arrays import EPSILON, HARD_ROUNDING, Array

# The tally has room for one leftover, which is judged at once and counted as one of these.
REDUNDANT, BROKEN, TALLY = LEFTOVERS + 1, LEFTOVERS + 2, LEFTOVERS + 3


def workspace(size: int) -> Array:
    """A front for states of this size, a spare row, and the column of each coordinate."""
    return np.zeros((2 * size + 2) * (2 * size + 2 * LANES))


@step
def _pivot(front: Pointer, size: int, column: int) -> Pointer:
    return at(front, column * (padded(2 * size) + LANES))


@step
def _columns(front: Pointer, size: int) -> Pointer:
    """The front's column for each coordinate."""
    return _pivot(front, size, 2 * size + 1)


@step
def begin(front: Pointer, size: int) -> None:
    """Clear the front. Exact rows may then claim columns, before :func:`arrange` gives the rest."""
    short_loops()
    clear(front, 2 * size)
    for coordinate in range(2 * size):
        _columns(front, size)[coordinate] = -1


@step
def claim(front: Pointer, size: int, first: int, table: Pointer, shape: tuple[int, int]) -> None:
    """Let each exact row lead with its largest coefficient, since a tiny pivot would cancel."""
    short_loops()
    columns = at(_columns(front, size), first)
    for line in range(shape[0]):
        source, best, largest, taken = at(table, line * shape[1]), 0, 0.0, first
        for coordinate in range(size if source[shape[1] - 1] == 0 else 0):
            taken += columns[coordinate] >= 0
            if columns[coordinate] < 0 and abs(source[coordinate]) > largest:
                best, largest = coordinate, abs(source[coordinate])
        if largest:
            columns[best] = taken


@step
def arrange(front: Pointer, size: int) -> None:
    """Give the unclaimed coordinates of each state its last columns, in order."""
    short_loops()
    columns, column = _columns(front, size), 0
    for coordinate in range(2 * size - 1, -1, -1):
        column = coordinate if coordinate in (size - 1, 2 * size - 1) else column
        if columns[coordinate] < 0:
            columns[coordinate], column = column, column - 1


@step
def _harden(belief: Pointer, size: int, line: int, guess: Pointer) -> None:
    """Substitute a row whose spread is 0, below the last digit of its target, or near underflow.

    Its coordinate leaves the earlier rows, whose coefficient for it would grow without end. That
    may be huge already, so they keep their share of its noise e.
    ``guess`` is the row that estimates e from those below, and ``left`` the variance of its error.
    """
    source = at(belief, line * (size + 2))
    left, source[size + 1] = source[size + 1], 0.0
    for column in range(size + 1):
        guess[column] = 0.0
    for earlier in range(line - 1, -1, -1):
        row = at(belief, earlier * (size + 2))
        share, own = row[line], row[size + 1]
        if share:
            row[size + 1] = own + share * left * share
            for column in range(size + 1):
                row[column] += share * (guess[column] - source[column])
            if row[size + 1]:
                for column in range(size + 1):
                    guess[column] -= share * left / row[size + 1] * row[column]
                left *= own / row[size + 1]


@step
def read(front: Pointer, size: int, belief: Pointer) -> None:
    """The belief about the new state."""
    short_loops()
    side, spare = padded(2 * size), _pivot(front, size, 2 * size)
    for line in range(size):
        pivot, out = _pivot(front, size, size + line), at(belief, line * (size + 2))
        variance = pivot[side + VARIANCE]
        for column in range(size):
            out[column] = pivot[size + column] if column > line and variance < np.inf else 0.0
        out[line] = 1.0
        out[size] = pivot[side + TARGET] if variance < np.inf else 0.0
        out[size + 1] = max(variance, 0.0)
        if variance < max(SMALLEST_VARIANCE, (EPSILON * out[size]) ** 2):
            _harden(belief, size, line, spare)
    columns = at(_columns(front, size), size)
    for line in range(size):
        out = at(belief, line * (size + 2))
        for column in range(size):
            spare[column] = out[column]
        for coordinate in range(size):
            out[coordinate] = spare[int(columns[coordinate]) - size]


@step
def count_free(front: Pointer, size: int, first: int, tally: Pointer) -> None:
    """Tally the flat directions of the state whose columns begin at ``first``."""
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
def merge(
    front: Pointer,
    size: int,
    first: int,
    table: Pointer,
    shape: tuple[int, int],
    data: Pointer,
    count: int,
    width: int,
    tally: Pointer,
) -> None:
    """Multiply the front by a table on ``width`` coordinates from ``first`` on, and some data.

    Exact rows go first, so that the best pivot among them is found before any is substituted.
    """
    short_loops()
    (height, length), row = shape, _pivot(front, size, 2 * size)
    columns = at(_columns(front, size), first)
    for turn in range(2 * height):
        source = at(table, (turn if turn < height else turn - height) * length)
        target, variance = source[length - 2], source[length - 1]
        if variance == np.inf or (variance == 0) != (turn < height):
            continue
        for lane in range(0, padded(2 * size), LANES):
            store(row, lane, 0.0)
        for column in range(width):
            row[int(columns[column])] = source[column]
        magnitude = abs(target)
        for index in range(count):
            target -= source[width + index] * data[index]
            magnitude += abs(source[width + index] * data[index])
        merge_row(front, 2 * size, row, first, target, variance or HARD, tally)
        if tally[REPEATS]:
            _judge_leftover(front, size, magnitude, tally)


@step
def carry(front: Pointer, size: int, belief: Pointer, first: int, tally: Pointer) -> None:
    """Multiply the front by a belief about the last state (``first`` is 0) or the new one."""
    merge(front, size, first, belief, (size, size + 2), belief, wide(0), size, tally)
