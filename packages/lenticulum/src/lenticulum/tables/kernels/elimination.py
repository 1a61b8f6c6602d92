"""Bucket elimination: messages up the tree and down again, and joint choices from those going up.

All arrays lie in one ``memory``: the tables, each node's marginal, then the messages of each way.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from lenticulum.compiled.compiling import flag, kernel, step, subroutine, wide
from lenticulum.compiled.interrupts import MISS, allow_interrupt
from lenticulum.compiled.lanes import Pointer, at
from lenticulum.tables.kernels.buckets import Buckets, Domains
from lenticulum.tables.kernels.contraction import Desk, contract, describe
from lenticulum.tables.kernels.net import QUERY, Net
from lenticulum.tables.kernels.semirings import (
    Semiring,
    inverse,
    linear,
    logarithm,
    normalise,
    one,
    probability,
    product,
    rescale,
    zero,
)
from lenticulum_core.arrays import Array, Integers, Mask

_SMALLEST_PRODUCT = 1e-290


class Memory(NamedTuple):
    """The numbers, where each part of them starts, and bounds on how small they are."""

    values: Array
    marginals_at: int
    up_at: int
    down_at: int
    table_floors: Array
    message_floors: Array


@subroutine
def _clear(ring: Semiring, values: Pointer, count: int) -> None:
    for index in range(count):
        values[index] = zero(ring)


@step
def _length(tree: Buckets, i: int) -> int:
    return tree.message_at[i + 1] - tree.message_at[i]  # type: ignore[no-any-return]


@subroutine
def _set_axes(tree: Buckets, desk: Desk, i: int, with_pivot: bool) -> int:
    """Put a bucket's separator, with or without its own node, on the desk."""
    separator, count = (
        at(tree.separators, tree.separator_at[i]),
        tree.separator_at[i + 1] - tree.separator_at[i],
    )
    turn = 0 if with_pivot else count
    while turn < count and tree.ranks[separator[turn]] < tree.ranks[tree.order[i]]:
        turn += 1
    for axis in range(count + with_pivot):
        node = tree.order[i] if axis == turn else separator[axis - (axis > turn)]
        desk.members[axis], desk.axis_of[node] = node, axis
    return count + with_pivot  # type: ignore[no-any-return]


@subroutine
def _add_message(
    net: Net, domains: Domains, tree: Buckets, desk: Desk, axes: int, slot: int, start: int, i: int
) -> int:
    nodes, arity = (
        at(tree.separators, tree.separator_at[i]),
        tree.separator_at[i + 1] - tree.separator_at[i],
    )
    describe(net, domains, desk, axes, slot, start + tree.message_at[i], nodes, arity, flag(False))
    return slot + 1


@subroutine
def _add_terms(
    net: Net,
    domains: Domains,
    tree: Buckets,
    desk: Desk,
    axes: int,
    slot: int,
    i: int,
    queries: bool,
) -> int:
    term = tree.first_term[i]
    while term >= 0:
        if (net.kinds[term] == QUERY) == queries:
            nodes, arity = (
                at(net.scope, net.scope_at[term]),
                net.scope_at[term + 1] - net.scope_at[term],
            )
            describe(
                net,
                domains,
                desk,
                axes,
                slot,
                net.table_at[net.table_of[term]],
                nodes,
                arity,
                flag(True),
            )
            slot += 1
        term = tree.next_term[term]
    return slot


@subroutine
def _set_inputs(
    net: Net, domains: Domains, tree: Buckets, desk: Desk, memory: Memory, i: int
) -> tuple[int, int, float]:
    """Lay out a bucket's terms and children: (axes, operands, a bound on their products)."""
    axes = _set_axes(tree, desk, i, flag(True))
    slot, floor = _add_terms(net, domains, tree, desk, axes, wide(0), i, flag(False)), 1.0
    term, child = tree.first_term[i], tree.first_child[i]
    while term >= 0:
        floor, term = floor * memory.table_floors[net.table_of[term]], tree.next_term[term]
    while child >= 0:
        slot = _add_message(net, domains, tree, desk, axes, slot, memory.up_at, child)
        floor, child = floor * memory.message_floors[child], tree.next_child[child]
        allow_interrupt(MISS)
    return axes, slot, floor


@step
def _entry(net: Net, term: int, states: Pointer) -> int:
    """Where a term's value lies when each node is in its state."""
    index = 0
    for node in net.scope[net.scope_at[term] : net.scope_at[term + 1]]:
        index = index * net.sizes[node] + states[node]
    return net.table_at[net.table_of[term]] + index  # type: ignore[no-any-return]


@kernel
def eliminate(
    ring: Semiring,
    net: Net,
    domains: Domains,
    tree: Buckets,
    desk: Desk,
    memory: Memory,
    wanted: Mask,
) -> float:
    """Find the marginals of the ``wanted`` nodes and of the queries, not yet normalised.

    Returns the log-partition of the scaled tables, or NaN if a product might have underflowed.
    """
    size, values, total = len(tree.order), memory.values, 0.0
    for node in range(len(net.sizes)):
        desk.axis_of[node] = domains.states[net.state_at[node]]
    term = tree.first_term[size]
    while term >= 0:
        entry = _entry(net, term, at(desk.axis_of, 0))
        if net.kinds[term] == QUERY:
            values[entry] = one(ring)
        elif linear(ring) and memory.table_floors[net.table_of[term]] < _SMALLEST_PRODUCT:
            return np.nan
        total, term = total + logarithm(ring, values[entry]), tree.next_term[term]

    for turn in range(2 * size):
        down = turn >= size
        i = 2 * size - 1 - turn if down else turn
        node, count = tree.order[i], _length(tree, i)
        if down and not wanted[node]:
            continue
        axes, slot, floor = _set_inputs(net, domains, tree, desk, memory, i)
        allow_interrupt((count * domains.counts[node] + 3 * MISS) * slot)
        up = at(values, memory.up_at + tree.message_at[i])
        if down and axes > 1:
            # The parent left its belief about the separator, in which this message is counted.
            belief = at(values, memory.down_at + tree.message_at[i])
            for k in range(count):
                belief[k] = product(ring, belief[k], inverse(ring, up[k]))
            floor *= rescale(ring, belief, count)[1]
            slot = _add_message(net, domains, tree, desk, axes, slot, memory.down_at, i)
        if linear(ring) and not floor > _SMALLEST_PRODUCT:
            return np.nan
        inputs = slot
        if down:
            slot = _add_terms(net, domains, tree, desk, axes, slot, i, flag(True))
            child, smallest = tree.first_child[i], -1
            while child >= 0:
                if wanted[tree.order[child]]:
                    _clear(
                        ring,
                        at(values, memory.down_at + tree.message_at[child]),
                        _length(tree, child),
                    )
                    slot = _add_message(net, domains, tree, desk, axes, slot, memory.down_at, child)
                    if smallest < 0 or _length(tree, child) < _length(tree, smallest):
                        smallest = child
                child = tree.next_child[child]
            if smallest >= 0:  # its separator holds this node too, and is quicker to sum
                contract(ring, net, domains, desk, values, axes, inputs, slot)
                axes = _set_axes(tree, desk, smallest, flag(False))
                inputs = slot = _add_message(
                    net, domains, tree, desk, axes, wide(0), memory.down_at, smallest
                )
            start = memory.marginals_at + net.state_at[node]
            _clear(ring, at(values, start), net.sizes[node])
            describe(net, domains, desk, axes, slot, start, at(tree.order, i), wide(1), flag(True))
            slot += 1
        else:
            _clear(ring, up, count)
            slot = _add_message(net, domains, tree, desk, axes, slot, memory.up_at, i)
        contract(ring, net, domains, desk, values, axes, inputs, slot)
        if not down:
            scale, memory.message_floors[i] = rescale(ring, up, count)
            total += scale
            if total == -np.inf:
                return total
            if wanted[node] and axes > 1:
                wanted[tree.order[tree.parents[i]]] = True
    return total


@step
def _pick(ring: Semiring, scores: Pointer, count: int, level: float) -> int:
    """The state at a quantile; for a negative level, the best."""
    best = 0
    for state in range(count):
        best = state if scores[state] > scores[best] else best
    if level >= 0:
        normalise(ring, scores, count)
        for state in range(count):
            level -= probability(ring, scores[state])
            if level < 0:
                return state
    return best


@kernel
def choose(
    ring: Semiring,
    net: Net,
    domains: Domains,
    tree: Buckets,
    desk: Desk,
    memory: Memory,
    barren: Integers,
    levels: Array,
    chosen: Integers,
) -> None:
    """Fill each row of ``chosen`` with a state for every node, each given those chosen before."""
    ranks, scores, size = desk.axis_of, at(desk.block, 0), len(tree.order)
    for draw in range(len(chosen)):
        states = at(chosen, draw * chosen.shape[1])
        for node in range(len(net.sizes)):
            states[node] = domains.states[net.state_at[node]]
        for i in range(size - 1, -1 - len(barren), -1):
            first = tree.first_term[i] if i >= 0 else barren[i]
            node = tree.order[i] if i >= 0 else net.scope[net.scope_at[first + 1] - 1]
            for rank in range(domains.counts[node]):
                allow_interrupt(MISS)
                ranks[node], states[node] = rank, domains.states[net.state_at[node] + rank]
                score, term, child = one(ring), first, tree.first_child[i] if i >= 0 else -1
                while term >= 0:
                    score = product(ring, score, memory.values[_entry(net, term, states)])
                    term = tree.next_term[term]
                while child >= 0:
                    index = 0
                    for k in range(tree.separator_at[child], tree.separator_at[child + 1]):
                        index = (
                            index * domains.counts[tree.separators[k]] + ranks[tree.separators[k]]
                        )
                    index += memory.up_at + tree.message_at[child]
                    score, child = (
                        product(ring, score, memory.values[index]),
                        tree.next_child[child],
                    )
                scores[rank] = score
            ranks[node] = _pick(ring, scores, domains.counts[node], levels[draw, node])
            states[node] = domains.states[net.state_at[node] + ranks[node]]
