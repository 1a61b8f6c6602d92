"""The way up in information form: each front sums its terms' precisions, and is factorised."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lenticulum.compiled.compiling import kernel, step, wide
from lenticulum.compiled.interrupts import allow_interrupt
from lenticulum.compiled.lanes import LANES, Pointer, at, load, plus, short_loops, store
from lenticulum.compiled.products import TILE_ROWS, Matrix, subtract_strip
from lenticulum.gaussian.kernels.panels import factorise_block, fill_zeros
from lenticulum.gaussian.kernels.records import (
    Record,
    Terms,
    Tree,
    find_in_parent,
    node_of,
    padded,
    term_columns,
)
from lenticulum.gaussian.kernels.residuals import Slopes
from lenticulum_core.arrays import Array, Integers


class Shift(NamedTuple):
    """One thread's share of the fronts, and its memory."""

    owners: NDArray[np.uint8]  # for each front
    owner: int
    blocks: Array
    spare: Array
    columns: Integers
    column_of: NDArray[np.int32]  # for each node of the present front


@step
def map_to_parent(terms: Terms, tree: Tree, front: Record, columns: Pointer) -> tuple[int, int]:
    """Find the parent's column for each later one, and sort them by how they can be moved.

    columns[width:] lists those that start a whole lane of neighbours, and columns[2 · width:]
    those that no such lane covers. Returns the lengths of the two lists.
    """
    short_loops()
    members, outer = front.members_at, tree.fronts[front.parent].members_at
    sizes, width = at(terms.sizes, 0), wide(front.width)
    find_in_parent(front, at(tree.members, members), at(tree.members, outer), sizes, columns)
    column, whole, single = wide(front.pivots), 0, 0
    while column < width:
        if column + LANES <= width and columns[column + LANES - 1] - columns[column] < LANES:
            columns[width + whole] = column
            column, whole = column + LANES, whole + 1
        else:
            columns[2 * width + single] = column
            column, single = column + 1, single + 1
    return whole, single


@step
def _clear(block: Pointer, width: int) -> None:
    short_loops()
    side = padded(width)
    for row in range(width):
        fill_zeros(at(block, row * (side + LANES)), row & -LANES, side)


@step
def _add_rows(
    rows: Pointer,
    weights: Pointer,
    batch: Record,
    places: Pointer,
    count: int,
    block: Pointer,
    stride: int,
    spare: Pointer,
) -> None:
    """Add JᵀWJ for ``count`` unknowns, each with its column in the block and in J, and its size."""
    short_loops()
    height, width, one = batch.height, batch.width, wide(1)
    for second in range(0, 3 * count, 3):
        column, offset, size = places[second], places[second + 1], places[second + 2]
        side = padded(size)
        for line in range(height):
            # The padding is zero, so whole lanes can be added to the block.
            store(spare, (line + 1) * side - LANES, 0.0)
            for j in range(size):
                spare[line * side + j] = -weights[line] * rows[line * width + offset + j]
        for first in range(0, 3 * count, 3):
            row, start, extent = places[first], places[first + 1], places[first + 2]
            for i in range(0, extent if row <= column else 0, TILE_ROWS):
                out = Matrix(at(block, (row + i) * stride + column), stride, one)
                a = Matrix(at(rows, start + i), one, width)
                subtract_strip(out, a, Matrix(spare, side, one), extent - i, size, height)


@step
def _add_term(
    terms: Terms, pool: Array, slopes: Slopes, term: int, block: Pointer, stride: int, shift: Shift
) -> None:
    short_loops()
    number = terms.batch_of[term]
    batch, places = terms.batches[number], at(shift.columns, 0)
    element, count, offset = term - batch.first_term, 0, 0
    for index in range(batch.first_channel, batch.first_channel + batch.arity):
        node, size = node_of(terms, terms.channels[index], element), terms.channels[index].width
        if terms.sizes[node]:
            place, count = at(places, 3 * count), count + 1
            place[0], place[1], place[2] = shift.column_of[node], offset, size
        offset += size
    rows = at(pool, batch.rows_at + element * batch.rows_step)
    weights = at(slopes.weights, slopes.weights_at[number] + element * batch.height)
    _add_rows(rows, weights, batch, places, wide(count), block, stride, at(shift.spare, 0))


@step
def _add_curvature(
    matrix: Pointer, size: int, columns: Pointer, block: Pointer, stride: int
) -> None:
    short_loops()
    for i in range(size):
        for j in range(size):
            if 0 <= columns[i] <= columns[j]:
                block[columns[i] * stride + columns[j]] += matrix[i * (size + 1) + j]


@step
def _add_terms(
    terms: Terms, tree: Tree, pool: Array, slopes: Slopes, front: Record, shift: Shift
) -> None:
    short_loops()
    block, stride = at(shift.blocks, front.place * LANES), padded(wide(front.width)) + LANES
    members, columns, column = at(tree.members, front.members_at), at(shift.columns, 0), 0
    for member in range(front.member_count):
        shift.column_of[members[member]] = column
        column += terms.sizes[members[member]]
    for position in range(front.position, front.position + front.pivot_nodes):
        term = wide(tree.first_term[position])
        while term >= 0:
            _add_term(terms, pool, slopes, term, block, stride, shift)
            batch = terms.batches[terms.batch_of[term]]
            allow_interrupt(batch.height * batch.width * batch.width)
            if batch.curvature_at >= 0:
                skip = (term - batch.first_term) * (batch.width + 1) ** 2
                term_columns(terms, term, members, columns)
                matrix = at(pool, batch.curvature_at + skip)
                _add_curvature(matrix, batch.width, columns, block, stride)
            term = wide(tree.next_term[term])


@step
def _pass_on(terms: Terms, tree: Tree, front: Record, shift: Shift) -> None:
    """Add a front's Schur complement to its parent. What lands below the diagonal is ignored."""
    short_loops()
    parent, columns, width = tree.fronts[front.parent], at(shift.columns, 0), wide(front.width)
    block, outer = at(shift.blocks, front.place * LANES), at(shift.blocks, parent.place * LANES)
    stride, outer_stride = padded(width) + LANES, padded(wide(parent.width)) + LANES
    whole, single = map_to_parent(terms, tree, front, columns)
    wholes, singles = at(columns, width), at(columns, 2 * width)
    for i in range(width - 1, front.pivots - 1, -1):
        source, row = at(block, i * stride), at(outer, columns[i] * outer_stride)
        index = whole - 1
        while index >= 0 and wholes[index] + LANES > i:
            j, index = wholes[index], index - 1
            store(row, columns[j], plus(load(row, columns[j]), load(source, j)))
        index = single - 1
        while index >= 0 and singles[index] >= i:
            j, index = singles[index], index - 1
            row[columns[j]] += source[j]


@kernel
def factorise(
    terms: Terms, tree: Tree, pool: Array, slopes: Slopes, stored: Array, shift: Shift
) -> None:
    """Factorise one owner's fronts. A message is passed by whoever owns the front that takes it."""
    short_loops()
    for index in range(len(tree.fronts) - 1):
        front = tree.fronts[index]
        parent = tree.fronts[front.parent]
        if shift.owners[index] == shift.owner:
            block, width = at(shift.blocks, front.place * LANES), wide(front.width)
            if front.first_child < 0:
                _clear(block, width)
            _add_terms(terms, tree, pool, slopes, front, shift)
            allow_interrupt(front.pivots * width * width)
            factorise_block(block, at(stored, front.stored_at), wide(front.pivots), width)
        if shift.owners[front.parent] == shift.owner and parent.width:
            if parent.first_child == index:
                _clear(at(shift.blocks, parent.place * LANES), wide(parent.width))
            _pass_on(terms, tree, front, shift)
