"""What follows from Λ = UᵀDU: solutions of Λx = g, and the entries of Λ⁻¹ within each front."""

from __future__ import annotations

import numpy as np

from lenticulum.compiled.compiling import kernel, step, wide
from lenticulum.compiled.interrupts import allow_interrupt
from lenticulum.compiled.lanes import (
    LANES,
    Pointer,
    at,
    lanes,
    load,
    short_loops,
    store,
    times_plus,
    total,
)
from lenticulum.gaussian.kernels.backward import report_joints
from lenticulum.gaussian.kernels.information import Shift, map_to_parent
from lenticulum.gaussian.kernels.panels import add_multiple, invert_block
from lenticulum.gaussian.kernels.records import Record, Records, Terms, Tree, padded, span_of
from lenticulum.gaussian.kernels.rotations import VARIANCE
from lenticulum_core.arrays import Array, Integers


@step
def _fetch(local: Pointer, values: Pointer, places: Pointer, width: int) -> None:
    short_loops()
    store(local, padded(width) - LANES, 0.0)
    for j in range(width):
        local[j] = values[places[j]]


@step
def _dot(row: Pointer, other: Pointer, start: int, stop: int) -> float:
    """Over whole lanes, and from the far end, since the near one has only just been written."""
    short_loops()
    even = odd = lanes(0.0)
    while stop > start:
        stop -= LANES
        even, odd = odd, times_plus(load(row, stop), load(other, stop), even)
    return total(even) + total(odd)  # type: ignore[no-any-return]


@kernel
def solve_in_place(
    fronts: Records, coordinates: Integers, stored: Array, vector: Array, spare: Array
) -> float:
    """Turn g into Λ⁻¹g, and return gᵀΛ⁻¹g."""
    short_loops()
    places, values, local, length = at(coordinates, 0), at(vector, 0), at(spare, 0), 0.0
    for index in range(len(fronts) - 1):
        front = fronts[index]
        width, side = wide(front.width), padded(wide(front.width))
        _fetch(local, values, places, width)
        for i in range(front.pivots):
            unit, value = at(stored, front.stored_at + i * (side + 2)), local[i]
            add_multiple(local, -value, unit, (i + 1) & -LANES, side)
            values[places[i]] = value * unit[side + VARIANCE]
            length += value * values[places[i]]
        for j in range(front.pivots, width):
            values[places[j]] = local[j]
        places = at(places, width)
    for index in range(len(fronts) - 2, -1, -1):
        front = fronts[index]
        width, side = wide(front.width), padded(wide(front.width))
        places = at(places, -width)
        _fetch(local, values, places, width)
        for i in range(front.pivots - 1, -1, -1):
            unit, lane_end = at(stored, front.stored_at + i * (side + 2)), (i & -LANES) + LANES
            value = local[i] - _dot(unit, local, lane_end, side)
            for j in range(i + 1, lane_end):
                value -= unit[j] * local[j]
            values[places[i]] = local[i] = value
    return length


@kernel
def judge_pivots(
    fronts: Records, coordinates: Integers, stored: Array, diagonal: Array
) -> tuple[float, float]:
    """The most that a pivot shrank from its diagonal, infinite if one failed; and log det Λ⁻¹."""
    short_loops()
    places, worst, product, logs = at(coordinates, 0), 0.0, 1.0, 0.0
    for index in range(len(fronts) - 1):
        front = fronts[index]
        side = padded(wide(front.width))
        for i in range(front.pivots):
            variance = stored[front.stored_at + i * (side + 2) + side + VARIANCE]
            if not 1e-150 < variance < 1e150:
                return np.inf, 0.0
            worst, product = max(worst, variance * diagonal[places[i]]), product * variance
            if not 1e-150 < product < 1e150:
                product, logs = 1.0, logs + np.log(product)
        places = at(places, front.width)
    return worst, logs + np.log(product)


@step
def _inherit(terms: Terms, tree: Tree, front: Record, shift: Shift) -> None:
    """Copy the later coordinates' covariance from the parent."""
    short_loops()
    parent, columns, width = tree.fronts[front.parent], at(shift.columns, 0), wide(front.width)
    whole, single = map_to_parent(terms, tree, front, columns)
    outer_stride = padded(wide(parent.width)) + LANES
    for i in range(front.pivots, width):
        row = at(shift.blocks, front.place * LANES + i * (padded(width) + LANES))
        source = at(shift.blocks, parent.place * LANES + columns[i] * outer_stride)
        for index in range(width, width + whole):
            store(row, columns[index], load(source, columns[columns[index]]))
        for index in range(2 * width, 2 * width + single):
            row[columns[index]] = source[columns[columns[index]]]


@step
def _report_covs(
    terms: Terms, tree: Tree, front: Record, block: Pointer, spans: Records, covs: Array
) -> None:
    short_loops()
    stride = padded(wide(front.width)) + LANES
    for member in range(front.members_at, front.members_at + front.pivot_nodes):
        node = wide(tree.members[member])
        size = wide(terms.sizes[node])
        cov = at(covs, span_of(spans, node).cov_base + node * size * size)
        for i in range(size):
            for j in range(size):
                cov[i * size + j] = block[i * stride + j]
        block = at(block, size * (stride + 1))


@kernel
def invert(
    terms: Terms,
    tree: Tree,
    spans: Records,
    stored: Array,
    covs: Array,
    joints: Array,
    shift: Shift,
) -> None:
    """Find the covariances in one owner's fronts, and hand them down to those fronts' children."""
    short_loops()
    for index in range(len(tree.fronts) - 2, -1, -1):
        front = tree.fronts[index]
        if shift.owners[front.parent] == shift.owner:
            _inherit(terms, tree, front, shift)
        if shift.owners[index] == shift.owner:
            block, kept = at(shift.blocks, front.place * LANES), at(stored, front.stored_at)
            allow_interrupt(wide(front.pivots) * front.width * front.width)
            invert_block(block, kept, wide(front.pivots), wide(front.width), at(shift.spare, 0))
            _report_covs(terms, tree, front, block, spans, covs)
            if len(joints):
                report_joints(terms, tree, front, block, at(shift.columns, 0), joints)
