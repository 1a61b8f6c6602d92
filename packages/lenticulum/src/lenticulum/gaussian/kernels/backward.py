"""Means and covariances, from the root down, with a running estimate of their rounding errors.

A front's pivots are x = gains · (noise, later coordinates) + constant. Its block holds the joint
covariance, and beside each row the side values below.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lenticulum.compiled.compiling import kernel, step, wide
from lenticulum.compiled.interrupts import allow_interrupt
from lenticulum.compiled.lanes import (
    LANES,
    Pointer,
    at,
    lanes,
    load,
    magnitude,
    no_memset,
    short_loops,
    store,
    times,
    times_plus,
    total,
)
from lenticulum.gaussian.kernels.forward import SMALLEST_VARIANCE, Bench
from lenticulum.gaussian.kernels.records import (
    Record,
    Records,
    Terms,
    Tree,
    find_in_parent,
    padded,
    span_of,
    term_columns,
)
from lenticulum.gaussian.kernels.rotations import TARGET, VARIANCE
from lenticulum_core.arrays import Array

# Rounding is imitated by errors of random sign, carried down like the mean. In units of the machine
# epsilon, MEAN_DRIFT estimates the error of the mean and SPREAD_DRIFT² that of the variance.
MEAN, SPREAD_DRIFT, MEAN_DRIFT, DEVIATION = range(LANES)

# Reasons to doubt a coordinate, as bits.
LOOSE_VARIANCE, LOOSE_MEAN, NEARLY_FREE = 1, 2, 4
FAR = 8  # of the whole run: some mean is many deviations from the origin
_FAR_RATIO = 100
_NEARLY_FREE_RATIO = 1e18  # marginal over conditional variance


class Results(NamedTuple):
    """Where the answers go. ``means`` and ``doubts`` have an entry for each coordinate."""

    spans: Records
    means: Array
    shifted: bool  # whether ``means`` starts as the origin that offsets are added to
    covs: Array
    doubts: NDArray[np.uint8]
    drifts: Array  # a bound on SPREAD_DRIFT, where there is a doubt
    most_drift: float  # the ratio of SPREAD_DRIFT² to the variance that is still trusted
    most_mean_drift: float  # likewise of MEAN_DRIFT to |mean| + deviation


@step
def _mix_rows(
    out: Pointer, weights: Pointer, count: int, rows: Pointer, stride: int, start: int, stop: int
) -> None:
    """out[start:stop] = Σ weights[i] · rows[i, start:stop], in whole lanes."""
    short_loops()
    lane = start
    while lane + 3 * LANES <= stop:
        a = b = c = lanes(0.0)
        for index in range(count):
            weight, row = weights[index], at(rows, index * stride + lane)
            a = times_plus(weight, load(row, 0), a)
            b = times_plus(weight, load(row, LANES), b)
            c = times_plus(weight, load(row, 2 * LANES), c)
        store(out, lane, a)
        store(out, lane + LANES, b)
        store(out, lane + 2 * LANES, c)
        lane += 3 * LANES
    while lane < stop:
        a = lanes(0.0)
        for index in range(count):
            a = times_plus(weights[index], load(rows, index * stride + lane), a)
        store(out, lane, a)
        lane += LANES


@step
def _weigh(row: Pointer, sizes: Pointer, start: int, stop: int) -> float:
    """Σ |row| · sizes."""
    short_loops()
    weight = lanes(0.0)
    for lane in range(start & -LANES, stop, LANES):
        weight = times_plus(magnitude(load(row, lane)), load(sizes, lane), weight)
    return total(weight)  # type: ignore[no-any-return]


@step
def _inherit(
    block: Pointer, front: Record, outer: Pointer, outer_side: int, columns: Pointer
) -> None:
    """Copy the later coordinates' covariance and side values from the parent."""
    short_loops()
    side = padded(wide(front.width))
    for i in range(front.pivots, front.width):
        row, source = at(block, i * (side + LANES)), at(outer, columns[i] * (outer_side + LANES))
        for j in range(front.pivots, front.width):
            row[j] = source[columns[j]]
        store(row, side, load(source, outer_side))


@step
def _find_gains(gains: Pointer, kept: Pointer, pivots: int, side: int, signs: Pointer) -> None:
    """Solve the triangle for the pivots. ``signs`` is 0 on their columns and −1 on the others."""
    short_loops()
    stride = side + LANES
    for i in range(pivots - 1, -1, -1):
        allow_interrupt(side * (pivots - i))
        row, gain = at(kept, i * (side + 2)), at(gains, i * stride)
        for lane in range(0, side, LANES):
            value = times(load(signs, lane), load(row, lane))
            if lane + LANES > i + 1:
                for k in range(i + 1, pivots):
                    value = times_plus(-row[k], load(gains, k * stride + lane), value)
            store(gain, lane, value)
        gain[i], constant = 1.0, row[side + TARGET]
        for k in range(i + 1, pivots):
            constant -= row[k] * gains[k * stride + side]
        gain[side] = constant


@step
def _spread(
    block: Pointer, gains: Pointer, kept: Pointer, front: Record, products: Pointer
) -> None:
    """Fill the pivots' rows and columns of the block, all but the errors of this step."""
    short_loops()
    width, pivots = wide(front.width), wide(front.pivots)
    side = padded(width)
    stride = side + LANES
    later = at(block, pivots * stride)
    for i in range(pivots):
        row, gain = at(block, i * stride), at(gains, i * stride)
        allow_interrupt(width * width)
        _mix_rows(row, at(gain, pivots), width - pivots, later, stride, pivots & -LANES, stride)
    # The pivots' columns become cov((noise, later), pivots), which the gains map to their own.
    for i in range(pivots):
        row, noise = at(block, i * stride), kept[i * (side + 2) + side + VARIANCE]
        noise = noise if noise < np.inf else 0.0  # a free direction is held still
        for j in range(i + 1):
            row[j] = noise * gains[j * stride + i]
        for j in range(pivots, width):
            block[j * stride + i] = row[j]
    for i in range(pivots):
        gain, rows = at(gains, i * stride + i), at(block, i * stride)
        allow_interrupt(width * width)
        _mix_rows(at(products, i * side), gain, width - i, rows, stride, wide(0), i + 1)
    for i in range(pivots):
        for j in range(i + 1):
            block[i * stride + j] = block[j * stride + i] = products[i * side + j]


@step
def _judge(
    sides: Pointer,
    mean: float,
    variance: float,
    spread: float,
    size: float,
    jolt: float,
    results: Results,
) -> int:
    """Add this step's rounding to a coordinate's drifts, and say whether they are too large."""
    doubt = 0
    if (
        not (abs(sides[SPREAD_DRIFT]) + spread) ** 2
        <= results.most_drift * variance + SMALLEST_VARIANCE
    ):
        doubt |= LOOSE_VARIANCE
    scale = abs(mean) + sides[DEVIATION] + 1e-140  # what has decayed that far is zero
    if not abs(sides[MEAN_DRIFT]) + size <= results.most_mean_drift * scale:
        doubt |= LOOSE_MEAN
    sides[SPREAD_DRIFT] += jolt * spread
    sides[MEAN_DRIFT] += jolt * size
    return doubt


@step
def report_joints(
    terms: Terms, tree: Tree, front: Record, block: Pointer, columns: Pointer, joints: Array
) -> None:
    """Copy out the covariance of each term that asks for it."""
    stride = padded(wide(front.width)) + LANES
    for position in range(front.position, front.position + front.pivot_nodes):
        term = wide(tree.first_term[position])
        while term >= 0:
            batch = terms.batches[terms.batch_of[term]]
            if batch.joint_at >= 0:
                term_columns(terms, term, at(tree.members, front.members_at), columns)
                width = batch.width
                out = at(joints, batch.joint_at + (term - batch.first_term) * width * width)
                for i in range(width):
                    for j in range(width):
                        if columns[i] >= 0 and columns[j] >= 0:
                            out[i * width + j] = block[columns[i] * stride + columns[j]]
            term = wide(tree.next_term[term])


@kernel
def find_moments(
    terms: Terms,
    tree: Tree,
    stored: Array,
    start: int,
    stop: int,
    bench: Bench,
    results: Results,
    joints: Array | None,
) -> int:
    """Visit the fronts stop − 1 ... start, and return all the doubts raised, or-ed together."""
    short_loops()
    sizes, columns, doubts = at(terms.sizes, 0), at(bench.columns, 0), 0
    for index in range(stop - 1, start - 1, -1):
        front = tree.fronts[index]
        width, pivots = wide(front.width), wide(front.pivots)
        side = padded(width)
        allow_interrupt(pivots * width * width)
        stride = side + LANES
        block, members = at(bench.blocks, front.place * LANES), at(tree.members, front.members_at)
        if pivots < width:
            parent = tree.fronts[front.parent]
            find_in_parent(front, members, at(tree.members, parent.members_at), sizes, columns)
            outer = at(bench.blocks, parent.place * LANES)
            _inherit(block, front, outer, padded(wide(parent.width)), columns)

        kept, signs = at(stored, front.stored_at), at(bench.spare, 0)
        deviations, extents, gains = at(signs, side), at(signs, 2 * side), at(signs, 3 * side)
        for lane in range(0, 3 * side, LANES):
            store(signs, lane, 0.0)
            no_memset()
        for j in range(pivots, width):
            sides = at(block, j * stride + side)
            signs[j], deviations[j] = -1.0, sides[DEVIATION]
            extents[j] = abs(sides[MEAN]) + sides[DEVIATION]
        _find_gains(gains, kept, pivots, side, signs)
        _spread(block, gains, kept, front, at(gains, pivots * stride))
        for i in range(pivots):
            sides = at(block, i * stride + side)
            sides[MEAN] += gains[i * stride + side]
            sides[DEVIATION] = math.sqrt(max(block[i * stride + i], 0.0))
            extents[i] = abs(sides[MEAN]) + sides[DEVIATION]

        first = 0
        for member in range(front.pivot_nodes):
            node = wide(members[member])
            span, size = span_of(results.spans, node), wide(sizes[node])
            where = span.coordinate_base + node * size - first
            cov = at(results.covs, span.cov_base + node * size * size)
            for i in range(first, first + size):
                row, pivot = at(block, i * stride), at(kept, i * (side + 2))
                spread = _weigh(at(gains, i * stride), deviations, pivots, side)
                weight = abs(pivot[side + TARGET]) + _weigh(pivot, extents, i, side)
                jolt = 1.0 if ((where + i) * 2654435761) ** 2 & 1 << 40 else -1.0
                mean = row[side + MEAN]
                if results.shifted:
                    mean += results.means[where + i]
                doubt = _judge(at(row, side), mean, row[i], spread, weight, jolt, results)
                if 0 < _NEARLY_FREE_RATIO * pivot[side + VARIANCE] < row[i]:
                    doubt |= NEARLY_FREE
                if doubt:
                    results.doubts[where + i] = doubt
                    results.drifts[where + i] = abs(row[side + SPREAD_DRIFT]) + 2 * spread
                    doubts |= doubt
                if abs(row[side + MEAN]) > _FAR_RATIO * row[side + DEVIATION] > 0:
                    doubts |= FAR
                results.means[where + i] = mean
                for j in range(size):
                    cov[(i - first) * size + j] = row[first + j]
            first += size
        if joints is not None:
            report_joints(terms, tree, front, block, columns, joints)
    return doubts
