"""Elimination along a chain, which needs no tree. Two threads start at its ends and cross."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from lenticulum.compiled.compiling import kernel, step
from lenticulum.compiled.interrupts import allow_interrupt
from lenticulum.compiled.lanes import (
    LANES,
    Pointer,
    at,
    lanes,
    least_positive,
    load,
    plus,
    short_loops,
    store,
    times,
    total,
)
from lenticulum.tables.kernels.semirings import Semiring, fold, linear, products, zero
from lenticulum_core.arrays import Array, Integers

# A source gives a row of weights to the steps start ... stop − 1. Step i's row is
# first_row + stride · (i − start), plus codes[codes_at + i − start] if codes_at is not −1.
START, STOP, FIRST_ROW, STRIDE, CODES_AT, GAP_CODE = range(6)
_FADED = 1e-20  # a message is rescaled once its total leaves this range


class Chain(NamedTuple):
    """The weights on the steps of a chain."""

    states: int
    sources: Integers
    rows: Array  # (rows · states), and a spare vector
    row_scales: Array
    codes: Array  # NaN stands for a source's GAP_CODE


@step
def _transfer(
    ring: Semiring, out: Pointer, message: Pointer, links: Pointer, states: int, side: int
) -> None:
    """out = message · links, several vectors at a time so that their sums overlap."""
    short_loops()
    lane = 0
    while lane + 4 * LANES <= side:
        a = b = c = d = lanes(zero(ring))
        for state in range(states):
            weight, row = message[state], at(links, state * side + lane)
            a, b = fold(ring, a, weight, load(row, 0)), fold(ring, b, weight, load(row, LANES))
            c = fold(ring, c, weight, load(row, 2 * LANES))
            d = fold(ring, d, weight, load(row, 3 * LANES))
        for index, value in enumerate((a, b, c, d)):
            store(out, lane + index * LANES, value)
        lane += 4 * LANES
    while lane < side:
        a = lanes(zero(ring))
        for state in range(states):
            a = fold(ring, a, message[state], load(links, state * side + lane))
        store(out, lane, a)
        lane += LANES


@step
def _weigh(ring: Semiring, chain: Chain, position: int, message: Pointer, side: int) -> float:
    """Multiply by the step's weights, and return the logarithm of their scale."""
    short_loops()
    scale = 0.0
    for index in range(len(chain.sources)):
        source = at(chain.sources, index * chain.sources.shape[1])
        if source[START] <= position < source[STOP]:
            row = source[FIRST_ROW] + source[STRIDE] * (position - source[START])
            if source[CODES_AT] >= 0:
                code = at(chain.codes, source[CODES_AT])[position - source[START]]
                row += int(code) if code == code else source[GAP_CODE]
            weights = at(chain.rows, row * chain.states)
            scale += at(chain.row_scales, row)[0]
            for lane in range(0, side, LANES):  # what spills over meets the message's zero padding
                store(message, lane, products(ring, load(message, lane), load(weights, lane)))
    return scale


@step
def _total(values: Pointer, side: int) -> float:
    summed = load(values, 0)
    for lane in range(LANES, side, LANES):
        summed = plus(summed, load(values, lane))
    return total(summed)  # type: ignore[no-any-return]


@kernel
def walk(
    ring: Semiring,
    chain: Chain,
    links: Array,
    start: int,
    stop: int,
    direction: int,
    carried: Array,
    beliefs: Array,
    second_half: bool,
) -> float:
    """Carry the message ``carried[0]`` over the steps range(start, stop, direction).

    ``links`` is (1 or steps − 1, from, to), padded like the other arrays. In the first half each
    step's message times its weights is left in ``beliefs``; in the second, what the other thread
    left there becomes the marginal. Returns the log of what was scaled out; ``carried[2]`` gets
    the smallest probabilities that were carried.
    """
    short_loops()
    steps, side = beliefs.shape
    message, weighted, lowest, scale = at(carried, 0), at(carried, side), lanes(1.0), 0.0
    for position in range(start, stop, direction):
        belief = at(beliefs, position * side)
        allow_interrupt(side * side)
        if linear(ring):
            mass = _total(message, side)
            if mass > 0 and not _FADED < mass < 1 / _FADED:
                scale += math.log(mass)
                for lane in range(0, side, LANES):
                    store(message, lane, times(1 / mass, load(message, lane)))
        if second_half:
            for lane in range(0, side, LANES):
                store(belief, lane, times(load(belief, lane), load(message, lane)))
            share = 1 / _total(belief, side)
            for lane in range(0, side, LANES):
                store(belief, lane, times(share, load(belief, lane)))
        scale += _weigh(ring, chain, position, message, side)
        kept = weighted if second_half else belief
        for lane in range(0, side, LANES):
            store(kept, lane, load(message, lane))
            if linear(ring):
                lowest = least_positive(lowest, load(message, lane))
        link = position - (direction < 0)
        if 0 <= link < steps - 1:
            table = at(links, link * chain.states * side if len(links) > 1 else 0)
            _transfer(ring, message, kept, table, chain.states, side)
    store(at(carried, 2 * side), 0, lowest)
    return scale


@kernel
def trace(links: Array, beliefs: Array, start: int, stop: int, direction: int, path: Array) -> None:
    """From the state chosen just before ``start``, follow the best ones outwards."""
    short_loops()
    (states, side), state = links.shape[1:], int(path[start - direction])
    for position in range(start, stop, direction):
        link = position - (direction > 0) if len(links) > 1 else 0
        row, belief = at(links, (link * states + state) * side), at(beliefs, position * side)
        best, state = -np.inf, 0
        for candidate in range(states):
            score = row[candidate] + belief[candidate]
            best, state = max(best, score), candidate if score > best else state
        path[position] = state
