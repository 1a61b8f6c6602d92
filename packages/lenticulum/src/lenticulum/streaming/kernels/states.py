"""The forward pass along a discrete chain, in logarithms so that no state is lost to underflow."""

from __future__ import annotations

import math

import numpy as np

from lenticulum.compiled.compiling import kernel, step
from lenticulum.compiled.interrupts import allow_interrupt
from lenticulum.compiled.lanes import Pointer, at
from lenticulum.streaming.chains import LINK, PHASES, READING
from lenticulum.tables.kernels.semirings import LogSum, either, normalise
from lenticulum_core.arrays import Array, Integers


@step
def _transfer(before: Pointer, link: Pointer, after: Pointer, states: int) -> None:
    for new in range(states):
        total = -np.inf
        for old in range(states):
            total = either(LogSum(), total, before[old] + link[old * states + new])
        after[new] = total


@step
def _add(total: Pointer, logs: Pointer, count: int) -> None:
    for index in range(count):
        total[index] += logs[index]


@kernel
def forward(
    turns: Integers,
    places: Integers,
    pool: Array,
    steps: int,
    predicted: Array,
    filtered: Array,
    link: Array,
) -> tuple[float, int]:
    """The log evidence of chains that lie end to end, and where one is contradicted, or −1.

    Each term has a turn, and its logarithms begin at its place in the pool. The results start at 0.
    """
    (count, states), term, evidence = filtered.shape, 0, 0.0
    for position in range(count):
        allow_interrupt(50 * states * states)
        ahead, now = at(predicted, position * states), at(filtered, position * states)
        for index in range(states * states):
            link[index] = 0.0
        for phase in range(PHASES):
            while term < len(turns) and turns[term] == PHASES * position + phase:
                total = at(link, 0) if phase == LINK else now if phase == READING else ahead
                _add(total, at(pool, places[term]), states * states if phase == LINK else states)
                term += 1
        if position % steps:
            _transfer(at(filtered, (position - 1) * states), at(link, 0), ahead, states)
        evidence += normalise(LogSum(), ahead, states)
        _add(now, ahead, states)
        evidence += normalise(LogSum(), now, states)
        if not math.isfinite(evidence):
            return evidence, position
    return evidence, -1
