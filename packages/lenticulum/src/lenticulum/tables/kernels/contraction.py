"""Multiplying tables over a clique and summing the product into others, without ever storing it.

The clique is walked in blocks over its last axes. Within a block each operand is a list of
offsets, each the start of a run over which that operand is contiguous or constant.
"""

from __future__ import annotations

from typing import NamedTuple

from lenticulum.compiled.compiling import step, subroutine
from lenticulum.compiled.interrupts import MISS, allow_interrupt
from lenticulum.compiled.lanes import (
    LANES,
    Pointer,
    at,
    gather,
    lanes,
    load,
    plus,
    short_loops,
    store,
    total,
)
from lenticulum.tables.kernels.buckets import (
    BASE,
    BLOCK,
    CONTIGUOUS,
    HERE,
    IS_TABLE,
    RUN,
    STRIDES,
    Domains,
)
from lenticulum.tables.kernels.net import Net
from lenticulum.tables.kernels.semirings import (
    Semiring,
    either,
    linear,
    one,
    product,
    products,
    zero,
)
from lenticulum_core.arrays import Array, Integers

MOST_AXES = 48


class Desk(NamedTuple):
    """Scratch for one clique."""

    members: Integers  # the node on each axis
    axis_of: Integers
    digits: Integers
    operands: Integers
    offsets: Integers
    block: Array


@step
def _operand(desk: Desk, index: int, axes: int) -> Pointer:
    return at(desk.operands, index * (STRIDES + axes))


@subroutine
def describe(
    net: Net,
    domains: Domains,
    desk: Desk,
    axes: int,
    index: int,
    base: int,
    nodes: Pointer,
    arity: int,
    is_table: bool,
) -> None:
    """Make operand ``index`` the array at ``base`` over ``nodes``.

    A table has all their states, and a message only those that are still possible.
    """
    operand, stride = _operand(desk, index, axes), 1
    for axis in range(axes):
        operand[STRIDES + axis] = 0
    for channel in range(arity - 1, -1, -1):
        node = nodes[channel]
        if domains.counts[node] > 1:
            operand[STRIDES + desk.axis_of[node]] += stride
        else:
            base += domains.states[net.state_at[node]] * stride
        stride *= net.sizes[node] if is_table else domains.counts[node]
    operand[BASE], operand[IS_TABLE] = base, int(is_table)


@step
def _offset(net: Net, domains: Domains, operand: Pointer, node: int, axis: int, digit: int) -> int:
    state = domains.states[net.state_at[node] + digit] if operand[IS_TABLE] else digit
    return state * operand[STRIDES + axis]  # type: ignore[no-any-return]


@step
def _lay_out(
    net: Net,
    domains: Domains,
    desk: Desk,
    operand: Pointer,
    offsets: Pointer,
    outer: int,
    axes: int,
) -> None:
    """Find an operand's run, and the offset of each run within a block."""
    contiguous, run, inner = operand[STRIDES + axes - 1] != 0, 1, axes
    while inner > outer:
        node, stride = desk.members[inner - 1], operand[STRIDES + inner - 1]
        gapless = not operand[IS_TABLE] or domains.counts[node] == net.sizes[node]
        if not ((stride == run and gapless) if contiguous else stride == 0):
            break
        run, inner = run * domains.counts[node], inner - 1
    if run < LANES:
        run, inner = 1, axes
    operand[RUN], operand[CONTIGUOUS], offsets[0], filled = run, int(contiguous), 0, 1
    for axis in range(inner - 1, outer - 1, -1):
        node = desk.members[axis]
        for digit in range(domains.counts[node] - 1, -1, -1):
            shift = _offset(net, domains, operand, node, axis, digit)
            for index in range(filled):
                offsets[digit * filled + index] = offsets[index] + shift
        filled *= domains.counts[node]


@step
def _multiply_in(
    ring: Semiring,
    block: Pointer,
    size: int,
    operand: Pointer,
    offsets: Pointer,
    values: Pointer,
    fresh: bool,
) -> None:
    """block *= operand. A ``fresh`` block counts as filled with its first entry."""
    short_loops()
    run, contiguous, first = operand[RUN], operand[CONTIGUOUS], block[0]
    if run == 1:
        for k in range(size // LANES):
            held = lanes(first) if fresh else load(block, k * LANES)
            store(block, k * LANES, products(ring, held, gather(values, at(offsets, k * LANES))))
        for k in range(size & -LANES, size):
            block[k] = product(ring, first if fresh else block[k], values[offsets[k]])
        return
    # A run's last vector is read first and overlaps the one before, which spares a loop of singles.
    last = run - LANES
    for index in range(size // run):
        out, source, k = at(block, index * run), at(values, offsets[index]), 0
        value = lanes(source[0])
        tail = products(
            ring,
            lanes(first) if fresh else load(out, last),
            load(source, last) if contiguous else value,
        )
        while k < last:
            held = lanes(first) if fresh else load(out, k)
            store(out, k, products(ring, held, load(source, k) if contiguous else value))
            k += LANES
        store(out, last, tail)


@step
def _sum_out(
    ring: Semiring, block: Pointer, size: int, operand: Pointer, offsets: Pointer, values: Pointer
) -> None:
    run = operand[RUN]
    if run == 1:
        for index in range(size):
            values[offsets[index]] = either(ring, values[offsets[index]], block[index])
        return
    for index in range(size // run):
        source, out = at(block, index * run), at(values, offsets[index])
        if operand[CONTIGUOUS]:
            _add_run(ring, out, source, run)
        elif run > 16 * LANES or not linear(ring):
            summed = out[0]
            for k in range(run):
                summed = either(ring, summed, source[k])
            out[0] = summed
        else:
            out[0] += _short_sum(source, run)


@step
def _add_run(ring: Semiring, out: Pointer, source: Pointer, run: int) -> None:
    short_loops()
    if not linear(ring):
        for k in range(run):
            out[k] = either(ring, out[k], source[k])
        return
    tail, k = plus(load(out, run - LANES), load(source, run - LANES)), 0
    while k < run - LANES:
        store(out, k, plus(load(out, k), load(source, k)))
        k += LANES
    store(out, run - LANES, tail)


@step
def _short_sum(source: Pointer, run: int) -> float:
    short_loops()
    summed, rest = load(source, 0), 0.0
    for k in range(1, run // LANES):
        summed = plus(summed, load(source, k * LANES))
    for k in range(run & -LANES, run):
        rest += source[k]
    return rest + total(summed)  # type: ignore[no-any-return]


@subroutine
def contract(
    ring: Semiring,
    net: Net,
    domains: Domains,
    desk: Desk,
    memory: Array,
    axes: int,
    inputs: int,
    operands: int,
) -> None:
    """Add the product of the first ``inputs`` operands, summed as each needs, into the others."""
    counts, members, digits, block = domains.counts, desk.members, desk.digits, at(desk.block, 0)
    outer, size, blocks = axes - 1, counts[members[axes - 1]], 1
    while outer > 0 and size * counts[members[outer - 1]] <= BLOCK:
        outer, size = outer - 1, size * counts[members[outer - 1]]
    for axis in range(outer):
        digits[axis], blocks = 0, blocks * counts[members[axis]]
    for index in range(operands):
        operand, offsets = _operand(desk, index, axes), at(desk.offsets, index * size)
        _lay_out(net, domains, desk, operand, offsets, outer, axes)
        allow_interrupt(MISS)
    for _ in range(blocks):
        allow_interrupt(size * operands)
        common = one(ring)  # of the inputs that are constant here; if it is 0, so is the block
        for index in range(operands):
            operand = _operand(desk, index, axes)
            operand[HERE] = operand[BASE]
            for axis in range(outer):
                operand[HERE] += _offset(net, domains, operand, members[axis], axis, digits[axis])
            if index < inputs and operand[RUN] == size and not operand[CONTIGUOUS]:
                common = product(ring, common, memory[operand[HERE]])
        if common != zero(ring):
            block[0], fresh = common, size > 0
            for index in range(operands):
                operand, offsets = _operand(desk, index, axes), at(desk.offsets, index * size)
                values = at(memory, operand[HERE])
                allow_interrupt(size + MISS)
                if index >= inputs:
                    for k in range(size if fresh else 0):
                        block[k] = common
                    _sum_out(ring, block, size, operand, offsets, values)
                elif operand[RUN] == size and not operand[CONTIGUOUS]:
                    continue
                else:
                    _multiply_in(ring, block, size, operand, offsets, values, fresh)
                fresh = False
        for axis in range(outer - 1, -1, -1):
            digits[axis] += 1
            if digits[axis] < counts[members[axis]]:
                break
            digits[axis] = 0
