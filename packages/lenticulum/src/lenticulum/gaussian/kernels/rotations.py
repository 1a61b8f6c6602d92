"""Adding one row to a triangle of rows, by Givens rotations that need no square root.

Row j of the triangle says  x[j] + Σ row[k]·x[k] ~ N(target, variance)  over the columns k > j.
An infinite variance means that nothing is known yet. A negative one marks a hard row; its size
only says how good a pivot that row is.
"""

from __future__ import annotations

import math

import numpy as np

from lenticulum.compiled.compiling import step
from lenticulum.compiled.lanes import (
    LANES,
    Pointer,
    at,
    load,
    short_loops,
    store,
    times,
    times_plus,
    unless_cancelled,
)
from lenticulum.gaussian.kernels.records import padded
from lenticulum_core.arrays import HARD_ROUNDING, ROUNDING

TARGET, VARIANCE = 0, 1  # side values, after the padded coefficients
HARD = -1.0
_FADED = 1e-150  # a precision; the coupling between the ends of a long loop decays past it

# The tally: −2 log evidence = log(PRODUCT) + LOGS + SQUARES + RESIDUALS · log 2π.
PRODUCT, LOGS, SQUARES, RESIDUALS, FREE, INDEFINITE, UNDERFLOW, REPEATS, LEFTOVERS = range(9)


@step
def clear(block: Pointer, width: int) -> None:
    """Forget everything."""
    short_loops()
    side = padded(width)
    for column in range(width):
        block[column * (side + LANES) + side + VARIANCE] = np.inf


@step
def scale_evidence(tally: Pointer, factor: float) -> None:
    """Multiply 1/evidence² by ``factor``, taking a logarithm only when the product needs it."""
    product = tally[PRODUCT] * factor
    if 1e-200 < product < 1e200:
        tally[PRODUCT] = product
    else:
        tally[LOGS] += math.log(tally[PRODUCT]) + math.log(factor)
        tally[PRODUCT] = 1.0


@step
def _rescaled(variance: float, factor: float) -> float:
    """variance · factor, keeping the mark of a hard row clear of zero and infinity."""
    return variance * factor if variance > 0 else min(max(variance * factor, -1e100), -1e-100)


@step
def _rotate(
    pivot: Pointer,
    row: Pointer,
    start: int,
    stop: int,
    lead: float,
    keep: float,
    gain: float,
    noise: float,
) -> None:
    lane = start
    while lane < stop:
        ours, theirs = load(row, lane), load(pivot, lane)
        kept = times(keep, theirs)
        store(row, lane, unless_cancelled(times_plus(-lead, theirs, ours), ours, noise))
        store(pivot, lane, unless_cancelled(times_plus(gain, ours, kept), kept, noise))
        lane += LANES


@step
def merge_row(
    block: Pointer,
    width: int,
    row: Pointer,
    first: int,
    target: float,
    variance: float,
    tally: Pointer,
) -> None:
    """Multiply the triangle by N(target; row·x, variance), where ``row`` is 0 before ``first``.

    At each column, (pivot, row) becomes (keep·pivot + gain·row, row − lead·pivot): two rows that
    are again independent, by a map of determinant ±1. The row ends by filling an empty pivot or,
    with no coefficient left, as a residual.
    """
    short_loops()
    side = padded(width)
    for column in range(first, width):
        lead = row[column]
        if lead == 0:
            continue
        pivot = at(block, column * (side + LANES))
        held, start = pivot[side + VARIANCE], (column + 1) & -LANES
        if held == np.inf:
            if lead * lead < _FADED * variance:
                continue
            gain = 1 / lead
            for lane in range(start, side, LANES):
                store(pivot, lane, times(gain, load(row, lane)))
            pivot[side + TARGET] = gain * target
            pivot[side + VARIANCE] = _rescaled(variance, gain * gain)
            scale_evidence(tally, lead * lead)
            return
        if variance > 0 and held > 0:
            pull = lead * held
            combined = variance + lead * pull
            share = 1 / combined
            keep, gain = variance * share, pull * share
            held, variance = held * keep, combined
            _rotate(pivot, row, start, side, lead, keep, gain, ROUNDING)
        else:
            keep, gain = 1.0, 0.0
            if variance < 0 and (held > 0 or lead * lead * held < 4 * variance):
                keep, gain = 0.0, 1 / lead  # the two change places
                held, variance = _rescaled(variance, gain * gain), _rescaled(held, lead * lead)
            _rotate(pivot, row, start, side, lead, keep, gain, HARD_ROUNDING)
        theirs = pivot[side + TARGET]
        pivot[side + TARGET], pivot[side + VARIANCE] = keep * theirs + gain * target, held
        target -= lead * theirs
    if variance < 0:
        tally[LEFTOVERS + int(tally[REPEATS])] = target
        tally[REPEATS] += 1
    else:
        tally[SQUARES] += target * target / variance
        tally[RESIDUALS] += 1
        scale_evidence(tally, variance)
