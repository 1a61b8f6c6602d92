"""What need not be summed over: impossible states, and descendants that nobody has seen."""

from __future__ import annotations

import numpy as np

from lenticulum.compiled.compiling import allocating_kernel, step
from lenticulum.compiled.interrupts import allow_interrupt
from lenticulum.compiled.lanes import Pointer, at
from lenticulum.tables.kernels.net import NORMALISED, QUERY, Net
from lenticulum_core.arrays import Array, Integers, Mask

_MOST_PASSES = 12


@step
def _find_support(
    net: Net, term: int, table: Pointer, zero: float, alive: Mask, seen: Pointer, digits: Pointer
) -> None:
    """Mark, channel after channel in ``seen``, the states that some possible entry uses."""
    scope, arity = at(net.scope, net.scope_at[term]), net.scope_at[term + 1] - net.scope_at[term]
    states, wanted, rows = 0, 0, 1
    for channel in range(arity):
        node, digits[channel] = scope[channel], 0
        rows *= net.sizes[node]
        for state in range(net.sizes[node]):
            seen[states + state] = 0
            wanted += alive[net.state_at[node] + state]
        states += net.sizes[node]
    width, last = net.sizes[scope[arity - 1]], net.state_at[scope[arity - 1]]
    for row in range(rows // width):
        possible, used = True, False
        for channel in range(arity - 1):
            possible &= alive[net.state_at[scope[channel]] + digits[channel]]
        for state in range(width if possible else 0):
            if table[row * width + state] > zero and alive[last + state]:
                wanted -= not seen[states - width + state]
                seen[states - width + state], used = 1, True
        offset = 0
        for channel in range(arity - 1 if used else 0):
            wanted -= not seen[offset + digits[channel]]
            seen[offset + digits[channel]] = 1
            offset += net.sizes[scope[channel]]
        if wanted == 0:
            return
        for channel in range(arity - 2, -1, -1):
            digits[channel] += 1
            if digits[channel] < net.sizes[scope[channel]]:
                break
            digits[channel] = 0


@allocating_kernel
def strike_impossible(net: Net, given: Array, logarithmic: Mask, alive: Mask) -> int:
    """Clear the states that some table rules out, whatever else holds.

    Returns a term that leaves a node with no state, or −1.
    """
    count, clock = len(net.kinds), 1
    changed_at, checked_at = np.ones(len(net.sizes), np.int64), np.zeros(count, np.int64)
    seen, digits = np.zeros(64 * net.sizes.max(), np.uint8), np.zeros(64, np.int64)
    for turn in range(_MOST_PASSES):
        before = clock
        for index in range(count):
            term = count - 1 - index if turn % 2 else index
            scope, stale = net.scope[net.scope_at[term] : net.scope_at[term + 1]], False
            for node in scope:
                stale |= changed_at[node] > checked_at[term]
            if not stale or net.kinds[term] == QUERY:
                continue
            table = net.table_of[term]
            allow_interrupt(net.table_at[table + 1] - net.table_at[table])
            values, zero = at(given, net.table_at[table]), -np.inf if logarithmic[table] else 0.0
            _find_support(net, term, values, zero, alive, at(seen, 0), at(digits, 0))
            offset = 0
            for node in scope:
                left = 0
                for state in range(net.sizes[node]):
                    if alive[net.state_at[node] + state] and not seen[offset + state]:
                        clock += 1
                        alive[net.state_at[node] + state], changed_at[node] = False, clock
                    left += alive[net.state_at[node] + state]
                if left == 0:
                    return term
                offset += net.sizes[node]
            checked_at[term] = clock
        if clock == before:
            break
    return -1


@allocating_kernel
def find_barren(net: Net, kept: Mask) -> Integers:
    """The terms that sum to 1 over a child that is not ``kept`` and that nothing else needs.

    Children come before their parents.
    """
    degree, which = np.zeros(len(kept), np.int64), np.zeros(len(kept), np.int64)
    for term in range(len(net.kinds)):
        for node in net.scope[net.scope_at[term] : net.scope_at[term + 1]]:
            degree[node] += 1
            which[node] ^= term  # once one term is left, this is its number
    waiting = [node for node in range(len(kept)) if degree[node] == 1]
    barren, count = np.empty(len(net.kinds), np.int64), 0
    while waiting:
        child = waiting.pop()
        term = which[child]
        if degree[child] != 1 or kept[child] or net.kinds[term] != NORMALISED:
            continue
        if net.scope[net.scope_at[term + 1] - 1] == child:
            barren[count], count = term, count + 1
            for node in net.scope[net.scope_at[term] : net.scope_at[term + 1]]:
                degree[node] -= 1
                which[node] ^= term
                if degree[node] == 1:
                    waiting.append(node)
    return barren[:count]
