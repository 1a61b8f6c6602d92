"""Elimination: each front takes in its terms, keeps its pivot rows and passes on the rest."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from lenticulum.gaussian.kernels.compiling import kernel, step
from lenticulum.gaussian.kernels.curvature import absorb, add_term, clear_curvature, pass_curvature
from lenticulum.gaussian.kernels.lanes import LANES, Pointer, at, load, store
from lenticulum.gaussian.kernels.records import (
    Record,
    Terms,
    Tree,
    column_of,
    find_in_parent,
    node_of,
    padded,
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

_SMALLEST_VARIANCE = 1e-280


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
    batch = terms.batches[terms.batch_of[term]]
    element, sizes = term - batch.first_term, at(terms.sizes, 0)
    row, columns = at(bench.spare, 0), at(bench.columns, 0)
    sources = at(columns, batch.width + 1)
    first, offset = width, 0
    for index in range(batch.first_channel, batch.first_channel + batch.arity):
        channel = terms.channels[index]
        node = node_of(terms, channel, element)
        column = -channel.width
        if sizes[node]:
            column = column_of(members, sizes, node)
            first = min(first, column)
        for coordinate in range(channel.width):
            columns[offset] = column + coordinate
            sources[offset] = channel.coordinate_base + node * channel.width + coordinate
            offset += 1
    entries = at(numbers.pool, batch.rows_at + element * batch.rows_step)
    targets = at(numbers.pool, batch.targets_at + element * batch.targets_step)
    variances = at(numbers.pool, batch.variances_at + element * batch.variances_step)
    origin = at(numbers.origin, 0)
    for index in range(batch.height):
        for lane in range(first & -LANES, width, LANES):
            store(row, lane, 0.0)
        target, variance = targets[index], variances[index]
        for offset in range(batch.width):
            entry = entries[index * batch.width + offset]
            if entry != 0:
                if columns[offset] >= 0:
                    row[columns[offset]] += entry
                if columns[offset] < 0 or numbers.shifted:
                    target -= entry * origin[sources[offset]]
        if target == target and variance < np.inf:  # a row that reads a gap says nothing
            merge_row(block, width, row, first, target, variance or HARD, at(bench.tally, 0))


@step
def _keep_pivots(block: Pointer, front: Record, stored: Pointer, tally: Pointer) -> None:
    """Store each pivot row with zeros up to its diagonal, followed by its target and variance."""
    side = padded(np.int64(front.width))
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
        elif 0 <= variance < _SMALLEST_VARIANCE:
            tally[UNDERFLOW] += 1


@step
def _pass_rows(
    block: Pointer, width: int, first: int, outer: Pointer, outer_width: int, bench: Bench
) -> None:
    """Give the rows from ``first`` on to another triangle, at ``bench.columns``."""
    side, outer_side, columns = padded(width), padded(outer_width), at(bench.columns, 0)
    for column in range(first, width):
        source = at(block, column * (side + LANES))
        target, variance = source[side + TARGET], source[side + VARIANCE]
        if variance == np.inf:
            continue
        pivot = at(outer, columns[column] * (outer_side + LANES))
        vacant = pivot[outer_side + VARIANCE] == np.inf
        row = pivot if vacant else at(bench.spare, 0)
        for lane in range(columns[column] & -LANES, outer_side, LANES):
            store(row, lane, 0.0)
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
    sizes, columns, tally = at(terms.sizes, 0), at(bench.columns, 0), at(bench.tally, 0)
    for index in range(start, stop):
        front = tree.fronts[index]
        width, place = np.int64(front.width), front.place * LANES
        block, members = at(bench.blocks, place), at(tree.members, front.members_at)
        if front.first_child < 0:
            clear(block, width)
            if curvature is not None:
                clear_curvature(at(curvature, place), width)
        if index == start and len(other):
            for column in range(width):
                columns[column] = column
            _pass_rows(at(other, place), width, np.int64(0), block, width, bench)
        for position in range(front.position, front.position + max(front.pivot_nodes, 1)):
            term = np.int64(tree.first_term[position])
            while term >= 0:
                _take_term(terms, numbers, term, members, block, width, bench)
                if curvature is not None:
                    batch = terms.batches[terms.batch_of[term]]
                    if batch.curvature_at >= 0:
                        skip = (term - batch.first_term) * (batch.width + 1) ** 2
                        matrix = at(numbers.pool, batch.curvature_at + skip)
                        add_term(at(curvature, place), width, matrix, batch.width, columns)
                term = np.int64(tree.next_term[term])
        if curvature is not None:
            for column in range(front.pivots):
                absorb(block, at(curvature, place), width, column, at(bench.spare, 0), tally)
        _keep_pivots(block, front, at(stored, front.stored_at), tally)
        if front.parent < 0:
            continue
        parent = tree.fronts[front.parent]
        outer_width, outer_place = np.int64(parent.width), parent.place * LANES
        if parent.first_child == index:
            clear(at(bench.blocks, outer_place), outer_width)
        find_in_parent(front, members, at(tree.members, parent.members_at), sizes, columns)
        pivots = np.int64(front.pivots)
        _pass_rows(block, width, pivots, at(bench.blocks, outer_place), outer_width, bench)
        if curvature is not None:
            outer = at(curvature, outer_place)
            if parent.first_child == index:
                clear_curvature(outer, outer_width)
            pass_curvature(at(curvature, place), width, pivots, outer, outer_width, columns)
