"""Message passing on tables and gates as they are written. No step divides by a message."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from lenticulum.compiled.compiling import kernel, step
from lenticulum.compiled.interrupts import allow_interrupt
from lenticulum.compiled.lanes import LANES, Pointer, at, lane, lanes, load, short_loops, store
from lenticulum.tables.kernels.net import Net
from lenticulum.tables.kernels.semirings import (
    Semiring,
    change,
    either,
    fold,
    has_lanes,
    linear,
    normalise,
    one,
    product,
    zero,
)
from lenticulum_core.arrays import Array, Integers

# Under hard constraints certainty grows without bound. It stops here, so that nothing underflows
# to a zero that no table holds.
FLOOR = 1e-90
# A gate is −1 − (its truth table in bits 0 to 3, and these).
UNIT_BIT, NO_OUTPUT_BIT, RESULT_BIT = 16, 32, 64


class Loops(NamedTuple):
    """An *edge* is an entry of ``Net.scope``; its message and its cavity start at its ``slot``."""

    tables: Array
    slots: Integers
    incoming: Integers  # the slots of each node's edges
    incoming_at: Integers
    priors: Array  # each node's data times its tables of one channel
    messages: Array
    cavities: Array
    beliefs: Array
    moves: Array
    least: float  # changes below this probability do not count
    hard: bool  # whether there are gates or zeros


@step
def _floored(ring: Semiring, value: float, hard: bool) -> float:
    return max(value, FLOOR) if linear(ring) and hard and value > 0 else value


@step
def _through_pair(
    ring: Semiring, table: Pointer, cavities: Pointer, out: Pointer, rows: int, columns: int
) -> None:
    short_loops()
    other, back = at(cavities, rows), at(out, rows)
    whole = columns & -LANES if has_lanes(ring) else 0
    for j in range(columns):
        back[j] = zero(ring)
    for i in range(rows):
        total, weight, row = zero(ring), cavities[i], at(table, i * columns)
        if whole:
            totals = lanes(total)
            for j in range(0, whole, LANES):
                totals = fold(ring, totals, load(row, j), load(other, j))
                store(back, j, fold(ring, load(back, j), load(row, j), weight))
            low = either(ring, lane(totals, 0), lane(totals, 2))
            total = either(ring, low, either(ring, lane(totals, 1), lane(totals, 3)))
        for j in range(whole, columns):
            total = either(ring, total, product(ring, row[j], other[j]))
            back[j] = either(ring, back[j], product(ring, row[j], weight))
        out[i] = total


@step
def _through_table(
    ring: Semiring, net: Net, term: int, table: Pointer, cavities: Pointer, out: Pointer, hard: bool
) -> None:
    """Each entry goes to every channel, weighed by the cavities before and after that one."""
    scope, arity = at(net.scope, net.scope_at[term]), net.scope_at[term + 1] - net.scope_at[term]
    length = net.table_at[net.table_of[term] + 1] - net.table_at[net.table_of[term]]
    width = 0
    for channel in range(arity):
        normalise(ring, at(cavities, width), net.sizes[scope[channel]])
        width += net.sizes[scope[channel]]
    for index in range(width):
        out[index] = zero(ring)
    before, digits = at(out, width), at(out, width + arity)
    for channel in range(arity):
        digits[channel] = 0.0
    for entry in range(length):
        if table[entry] > zero(ring):
            weight, offset = table[entry], 0
            for channel in range(arity):
                before[channel] = weight
                weight = product(ring, weight, cavities[offset + int(digits[channel])])
                weight, offset = _floored(ring, weight, hard), offset + net.sizes[scope[channel]]
            after = one(ring)
            for channel in range(arity - 1, -1, -1):
                offset -= net.sizes[scope[channel]]
                index = offset + int(digits[channel])
                out[index] = either(ring, out[index], product(ring, before[channel], after))
                after = _floored(ring, product(ring, after, cavities[index]), hard)
        for channel in range(arity - 1, -1, -1):
            digits[channel] += 1
            if digits[channel] < net.sizes[scope[channel]]:
                break
            digits[channel] = 0.0


@step
def _through_gate(ring: Semiring, code: int, arity: int, cavities: Pointer, out: Pointer) -> None:
    """Forward and backward over the running result, named by whether it is still the unit.

    A unit input changes nothing. Any other sets the result, or under exclusive or flips it.
    """
    unit, inputs = int(code & UNIT_BIT != 0), arity - (code & NO_OUTPUT_BIT == 0)
    flips = (code >> 3 * (1 - unit) & 1) == unit
    same, changed = one(ring), zero(ring)
    for channel in range(inputs):
        normalise(ring, at(cavities, 2 * channel), 2)
        out[2 * channel], out[2 * channel + 1] = same, changed
        idle, acts = cavities[2 * channel + unit], cavities[2 * channel + 1 - unit]
        back = product(ring, changed, acts)
        changed = either(ring, product(ring, changed, idle), product(ring, same, acts))
        same = product(ring, same, idle)
        if flips:
            same = either(ring, same, back)
        else:
            same, changed = _floored(ring, same, True), either(ring, changed, back)
    if inputs < arity:
        out[2 * inputs + unit], out[2 * inputs + 1 - unit] = same, changed
        if_same, if_changed = cavities[2 * inputs + unit], cavities[2 * inputs + 1 - unit]
    elif int(code & RESULT_BIT != 0) == unit:
        if_same, if_changed = one(ring), zero(ring)
    else:
        if_same, if_changed = zero(ring), one(ring)
    for channel in range(inputs - 1, -1, -1):
        same, changed = out[2 * channel], out[2 * channel + 1]
        idle, acts = cavities[2 * channel + unit], cavities[2 * channel + 1 - unit]
        if_again = if_same if flips else if_changed
        out[2 * channel + unit] = _dot(ring, same, if_same, changed, if_changed)
        out[2 * channel + 1 - unit] = _dot(ring, same, if_changed, changed, if_again)
        if_same = _floored(ring, _dot(ring, idle, if_same, acts, if_changed), not flips)
        if_changed = _dot(ring, idle, if_changed, acts, if_again)


@step
def _dot(ring: Semiring, a: float, b: float, c: float, d: float) -> float:
    return either(ring, product(ring, a, b), product(ring, c, d))


@step
def _deliver(
    ring: Semiring, fresh: Pointer, message: Pointer, count: int, damping: float, hard: bool
) -> None:
    normalise(ring, fresh, count)
    for state in range(count):
        value = _floored(ring, fresh[state], hard)
        if damping > 0 and value > zero(ring):
            value += damping * (message[state] - value)
        message[state] = value


@kernel
def send(
    ring: Semiring, net: Net, loops: Loops, terms: Integers, damping: float, spare: Array, raw: bool
) -> None:
    """Renew all the messages of some terms; if ``raw``, without scaling or damping them."""
    out, hard = at(spare, 0), loops.hard
    sizes, scope, scope_at = at(net.sizes, 0), at(net.scope, 0), at(net.scope_at, 0)
    for term in terms:
        first, arity = scope_at[term], scope_at[term + 1] - scope_at[term]
        slot, table = at(loops.slots, first)[0], at(net.table_of, term)[0]
        cavities, messages = at(loops.cavities, slot), at(loops.messages, slot)
        values, binary = at(loops.tables, net.table_at[max(table, 0)]), table < 0
        if table < 0:
            _through_gate(ring, -1 - table, arity, cavities, out)
        elif arity != 2:
            _through_table(ring, net, term, values, cavities, out, hard)
            allow_interrupt(10 * arity * (net.table_at[table + 1] - net.table_at[table]))
        elif sizes[scope[first]] == sizes[scope[first + 1]] == 2:
            binary = True  # the commonest case, where loops would cost more than the sums
            for state in (0, 1):
                row, back = at(values, 2 * state), at(values, state)
                out[state] = _dot(ring, row[0], cavities[2], row[1], cavities[3])
                out[2 + state] = _dot(ring, back[0], cavities[0], back[2], cavities[1])
        else:
            _through_pair(ring, values, cavities, out, sizes[scope[first]], sizes[scope[first + 1]])
            allow_interrupt(sizes[scope[first]] * sizes[scope[first + 1]])
        offset = 0
        for channel in range(arity):
            count = 2 if binary else sizes[scope[first + channel]]
            if raw:
                for state in range(offset, offset + count):
                    messages[state] = out[state]
            elif binary:
                _deliver(ring, at(out, offset), at(messages, offset), 2, damping, hard)
            else:
                _deliver(ring, at(out, offset), at(messages, offset), count, damping, hard)
            offset += count


@step
def times_into(
    ring: Semiring, out: Pointer, a: Pointer, b: Pointer, count: int, hard: bool
) -> None:
    """out = a · b, up to a scale that keeps it from underflowing."""
    for state in range(count):
        out[state] = product(ring, a[state], b[state])
    if linear(ring) and hard:
        top = 0.0
        for state in range(count):
            top = max(top, out[state])
        scale = 1 / top if 0 < top < 1e-10 else 1.0
        for state in range(count):
            out[state] = _floored(ring, out[state] * scale, True)


@step
def _pool(
    ring: Semiring, loops: Loops, node: int, start: int, count: int, running: Pointer
) -> None:
    """Each cavity is the product of the messages before it and of those after it."""
    short_loops()
    first, stop = at(loops.incoming_at, node)[0], at(loops.incoming_at, node)[1]
    slots, prior, belief = at(loops.incoming, 0), at(loops.priors, start), at(loops.beliefs, start)
    for state in range(count):
        running[state] = prior[state]
    for edge in range(first, stop):
        cavity = at(loops.cavities, slots[edge])
        for state in range(count):
            cavity[state] = running[state]
        times_into(ring, running, running, at(loops.messages, slots[edge]), count, loops.hard)
    possible, move = normalise(ring, running, count) > zero(ring), 0.0
    for state in range(count):
        move += change(ring, running[state], belief[state], loops.least)
        belief[state], running[state] = running[state], one(ring)
    at(loops.moves, node)[0] += move if possible else np.nan
    for edge in range(stop - 1, first, -1):
        times_into(ring, running, running, at(loops.messages, slots[edge]), count, loops.hard)
        cavity = at(loops.cavities, slots[edge - 1])
        times_into(ring, cavity, cavity, running, count, loops.hard)


@kernel
def pool(ring: Semiring, net: Net, loops: Loops, nodes: Integers, spare: Array) -> None:
    """Renew the beliefs and cavities of some nodes. One with no state left moves by NaN."""
    for node in nodes:
        start, count = at(net.state_at, node)[0], at(net.sizes, node)[0]
        if count == 2:
            _pool(ring, loops, node, start, 2, at(spare, 0))
        else:
            _pool(ring, loops, node, start, count, at(spare, 0))
