"""Elimination: each front takes in its terms, keeps its pivot rows and passes on the rest."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from lenticulum.compiled.compiling import kernel, step, wide
from lenticulum.compiled.interrupts import allow_interrupt
from lenticulum.compiled.lanes import (
    LANES,
    Pointer,
    at,
    load,
    minus_product,
    no_memset,
    short_loops,
    store,
    times_plus,
)
from lenticulum.gaussian.kernels.curvature import absorb, add_term, clear_curvature, pass_curvature
from lenticulum.gaussian.kernels.records import (
    Record,
    Terms,
    Tree,
    column_of,
    find_in_parent,
    node_of,
    padded,
    term_columns,
)
from lenticulum.gaussian.kernels.rotations import (
    FREE,
    HARD,
    TARGET,
    UNDERFLOW,
    VARIANCE,
    clear,
    merge_row,
)
from lenticulum_core.arrays import Array, Integers

SMALLEST_VARIANCE = 1e-280


class Numbers(NamedTuple):
    """The values of the sites, and the point that they are measured from."""

    pool: Array
    origin: Array  # for each coordinate: its datum, NaN in a gap, or a guess at an unknown
    shifted: bool  # whether there are such guesses


class Bench(NamedTuple):
    """One thread's memory."""

    blocks: Array
    spare: Array
    columns: Integers
    tally: Array


@step
def _zero(row: Pointer, first: int, stop: int) -> None:
    lane = first & -LANES
    while lane < stop:
        store(row, lane, 0.0)
        lane += LANES
        no_memset()


@step
def _add_into(row: Pointer, entries: Pointer, count: int) -> None:
    short_loops()
    done = 0
    while done + LANES <= count:
        store(row, done, times_plus(1.0, load(entries, done), load(row, done)))
        done += LANES
    for offset in range(count & (LANES - 1)):
        row[done + offset] += entries[done + offset]


@step
def _take_term(
    terms: Terms,
    numbers: Numbers,
    term: int,
    members: Pointer,
    block: Pointer,
    width: int,
    bench: Bench,
) -> None:
    """Spread each row of a term over the front's columns, and merge it."""
    short_loops()
    batch = terms.batches[terms.batch_of[term]]
    element, sizes = term - batch.first_term, at(terms.sizes, 0)
    row, starts = at(bench.spare, 0), at(bench.columns, 0)
    first = width
    for index in range(batch.arity):
        node = node_of(terms, terms.channels[batch.first_channel + index], element)
        starts[2 * index], starts[2 * index + 1] = -1, node
        if sizes[node]:
            starts[2 * index] = column_of(members, sizes, node)
            first = min(first, starts[2 * index])
    entries = at(numbers.pool, batch.rows_at + element * batch.rows_step)
    targets = at(numbers.pool, batch.targets_at + element * batch.targets_step)
    variances = at(numbers.pool, batch.variances_at + element * batch.variances_step)
    for line in range(batch.height):
        allow_interrupt(width * width)
        _zero(row, first, width)
        target, low, variance = targets[line], 0.0, variances[line]
        for index in range(batch.arity):
            channel = terms.channels[batch.first_channel + index]
            column, size = starts[2 * index], channel.width
            if column >= 0:
                _add_into(at(row, column), entries, size)
            if column < 0 or numbers.shifted:
                origin = at(numbers.origin, channel.coordinate_base + starts[2 * index + 1] * size)
                for offset in range(size):
                    if entries[offset] != 0 and numbers.shifted:
                        # A second solve repairs the first only if its residuals are exact.
                        target, low = minus_product(target, low, entries[offset], origin[offset])
                    elif entries[offset] != 0:
                        target -= entries[offset] * origin[offset]
            entries = at(entries, size)
        if target == target and variance < np.inf:  # a row that reads a gap says nothing
            merge_row(block, width, row, first, target + low, variance or HARD, at(bench.tally, 0))


@step
def _keep_pivots(block: Pointer, front: Record, stored: Pointer, tally: Pointer) -> None:
    """Store each pivot row with zeros up to its diagonal, followed by its target and variance."""
    short_loops()
    side = padded(wide(front.width))
    for column in range(front.pivots):
        pivot, kept = at(block, column * (side + LANES)), at(stored, column * (side + 2))
        variance = pivot[side + VARIANCE]
        start = side if variance == np.inf else (column + 1) & -LANES
        for lane in range(0, side, LANES):
            store(kept, lane, 0.0)
            if lane >= start:
                store(kept, lane, load(pivot, lane))
        kept[column] = 0.0
        kept[side + TARGET] = 0.0 if variance == np.inf else pivot[side + TARGET]
        kept[side + VARIANCE] = max(variance, 0.0)
        if variance == np.inf:
            tally[FREE] += 1
        elif 0 <= variance < SMALLEST_VARIANCE:
            tally[UNDERFLOW] += 1


@step
def _pass_rows(
    block: Pointer, width: int, first: int, outer: Pointer, outer_width: int, bench: Bench
) -> None:
    """Give the rows from ``first`` on to another triangle, at ``bench.columns``."""
    short_loops()
    side, outer_side, columns = padded(width), padded(outer_width), at(bench.columns, 0)
    for column in range(first, width):
        allow_interrupt(outer_width * outer_width)
        source = at(block, column * (side + LANES))
        target, variance = source[side + TARGET], source[side + VARIANCE]
        if variance == np.inf:
            continue
        if 0 <= variance < SMALLEST_VARIANCE:
            bench.tally[UNDERFLOW] += 1
        pivot = at(outer, columns[column] * (outer_side + LANES))
        vacant = pivot[outer_side + VARIANCE] == np.inf
        row = pivot if vacant else at(bench.spare, 0)
        _zero(row, columns[column], outer_side)
        row[columns[column]] = 1.0
        for later in range(column + 1, width):
            row[columns[later]] = source[later]
        if vacant:
            pivot[outer_side + TARGET], pivot[outer_side + VARIANCE] = target, variance
        else:
            tally = at(bench.tally, 0)
            merge_row(outer, outer_width, row, columns[column], target, variance, tally)


@kernel
def eliminate(
    terms: Terms,
    tree: Tree,
    numbers: Numbers,
    stored: Array,
    start: int,
    stop: int,
    bench: Bench,
    curvature: Array | None,
    other: Array,
) -> None:
    """Eliminate the fronts start ... stop − 1.

    If ``other`` is not empty, it is the workspace of a thread that did some of the children of
    front ``start``. Curvature is compiled in only if there is a workspace for it.
    """
    short_loops()
    sizes, columns, tally = at(terms.sizes, 0), at(bench.columns, 0), at(bench.tally, 0)
    for index in range(start, stop):
        front = tree.fronts[index]
        width, place = wide(front.width), front.place * LANES
        block, members = at(bench.blocks, place), at(tree.members, front.members_at)
        if front.first_child < 0:
            clear(block, width)
            if curvature is not None:
                clear_curvature(at(curvature, place), width)
        if index == start and len(other):
            for column in range(width):
                columns[column] = column
            _pass_rows(at(other, place), width, wide(0), block, width, bench)
        for position in range(front.position, front.position + max(front.pivot_nodes, 1)):
            term = wide(tree.first_term[position])
            while term >= 0:
                _take_term(terms, numbers, term, members, block, width, bench)
                allow_interrupt(width * width * terms.batches[terms.batch_of[term]].height)
                if curvature is not None:
                    batch = terms.batches[terms.batch_of[term]]
                    if batch.curvature_at >= 0:
                        skip = (term - batch.first_term) * (batch.width + 1) ** 2
                        matrix = at(numbers.pool, batch.curvature_at + skip)
                        term_columns(terms, term, members, columns)
                        add_term(at(curvature, place), width, matrix, batch.width, columns)
                term = wide(tree.next_term[term])
        if curvature is not None:
            for column in range(front.pivots):
                allow_interrupt(width * width)
                absorb(block, at(curvature, place), width, column, at(bench.spare, 0), tally)
        _keep_pivots(block, front, at(stored, front.stored_at), tally)
        if front.parent < 0:
            continue
        parent = tree.fronts[front.parent]
        outer_width, outer_place = wide(parent.width), parent.place * LANES
        allow_interrupt(width * outer_width * outer_width)
        if parent.first_child == index:
            clear(at(bench.blocks, outer_place), outer_width)
        find_in_parent(front, members, at(tree.members, parent.members_at), sizes, columns)
        pivots = wide(front.pivots)
        _pass_rows(block, width, pivots, at(bench.blocks, outer_place), outer_width, bench)
        if curvature is not None:
            outer = at(curvature, outer_place)
            if parent.first_child == index:
                clear_curvature(outer, outer_width)
            pass_curvature(at(curvature, place), width, pivots, outer, outer_width, columns)
