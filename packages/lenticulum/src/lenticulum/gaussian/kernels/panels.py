"""The dense algebra of one front in information form: Λ = UᵀDU, and then Σ = Λ⁻¹.

A block holds the upper triangle of Λ, or all of Σ. The rows of the unit triangle U are stored as
the rotations store theirs, each with its variance 1/D.
"""

from __future__ import annotations

from lenticulum.compiled.compiling import step, wide
from lenticulum.compiled.interrupts import allow_interrupt
from lenticulum.compiled.lanes import (
    LANES,
    Pointer,
    at,
    load,
    no_memset,
    short_loops,
    store,
    times,
    times_plus,
)
from lenticulum.compiled.products import TILE_ROWS, Matrix, corner, subtract_product
from lenticulum.gaussian.kernels.records import padded
from lenticulum.gaussian.kernels.rotations import TARGET, VARIANCE

_PANEL = 48  # rows that stay in cache while they meet the rest of the block
_BAND = 16  # likewise columns


@step
def fill_zeros(row: Pointer, start: int, stop: int) -> None:
    """row[start:stop] = 0, rounded up to whole lanes."""
    short_loops()
    while start < stop:
        store(row, start, 0.0)
        start += LANES
        no_memset()


@step
def add_multiple(row: Pointer, factor: float, other: Pointer, start: int, stop: int) -> None:
    """row[start:stop] += factor · other[start:stop], rounded up to whole lanes."""
    short_loops()
    while start < stop:
        store(row, start, times_plus(factor, load(other, start), load(row, start)))
        start += LANES


@step
def _take_pivots(block: Pointer, kept: Pointer, first: int, stop: int, width: int) -> None:
    """Store the pivots first ... stop − 1, and eliminate them from their own strip of rows."""
    short_loops()
    side = padded(width)
    for k in range(first, stop):
        row, unit = at(block, k * (side + LANES)), at(kept, k * (side + 2))
        variance = 1 / row[k]
        for column in range(first, side, LANES):
            store(unit, column, times(variance, load(row, column)))
        for i in range(k + 1, min(first + TILE_ROWS, width)):
            add_multiple(at(block, i * (side + LANES)), -row[i], unit, first, side)
        for column in range(first, k + 1):
            unit[column] = 0.0
            no_memset()
        unit[side + TARGET], unit[side + VARIANCE] = 0.0, variance


@step
def factorise_block(block: Pointer, kept: Pointer, pivots: int, width: int) -> None:
    """Store the pivots' rows of U, and leave the Schur complement in the rest of the block."""
    short_loops()
    side, one = padded(width), wide(1)
    whole, units = Matrix(block, side + LANES, one), Matrix(kept, side + 2, one)
    scaled = Matrix(block, one, side + LANES)  # (DU)ᵀ, which the pivots' rows are left holding
    for panel in range(0, pivots, _PANEL):
        stop = min(panel + _PANEL, pivots)
        allow_interrupt(_PANEL * width * width)
        for i in range(panel, width, TILE_ROWS):
            if i > panel:
                a, b = corner(scaled, i, panel), corner(units, panel, i)
                rows, depth = min(TILE_ROWS, width - i), min(i, stop) - panel
                subtract_product(corner(whole, i, i), a, b, rows, width - i, depth)
            if i < stop:
                _take_pivots(block, kept, i, min(i + TILE_ROWS, stop), width)


@step
def _finish_strip(
    covs: Matrix, units: Matrix, first: int, stop: int, width: int, spare: Pointer
) -> None:
    """Complete the rows first ... stop − 1 of Σ, which hold the later coordinates' share."""
    short_loops()
    block, stride, count = covs.start, covs.down, stop - first
    for i in range(stop - 1, first - 1, -1):
        row, unit = at(block, i * stride), at(units.start, i * units.down)
        for k in range(i + 1, stop):
            add_multiple(row, -unit[k], at(block, k * stride), stop, width)
    for j in range(stop, width):
        for i in range(first, stop):
            block[j * stride + i] = block[i * stride + j]
    fill_zeros(spare, wide(0), wide(TILE_ROWS * LANES))
    a, b = corner(units, first, stop), corner(covs, stop, first)
    subtract_product(Matrix(spare, wide(LANES), wide(1)), a, b, count, count, width - stop)
    for i in range(stop - 1, first - 1, -1):
        unit = at(units.start, i * units.down)
        for j in range(stop - 1, i - 1, -1):
            value = spare[(i - first) * LANES + j - first]
            for k in range(i + 1, stop):
                value -= unit[k] * block[k * stride + j]
            block[i * stride + j] = block[j * stride + i] = value
        block[i * stride + i] += unit[padded(width) + VARIANCE]


@step
def invert_block(block: Pointer, kept: Pointer, pivots: int, width: int, spare: Pointer) -> None:
    """Extend Σ from the later coordinates to the pivots, last row first: Σ = D⁻¹ + (I − U)·Σ."""
    short_loops()
    side = padded(width)
    covs, units = Matrix(block, side + LANES, wide(1)), Matrix(kept, side + 2, wide(1))
    for end in range(pivots, 0, -_PANEL):
        panel = max(end - _PANEL, 0)
        allow_interrupt(_PANEL * width * width)
        for i in range(panel, end):
            fill_zeros(at(block, i * covs.down), i, width)
        for j in range(end, width, _BAND):
            a, b, columns = corner(units, panel, end), corner(covs, end, j), min(_BAND, width - j)
            subtract_product(corner(covs, panel, j), a, b, end - panel, columns, width - end)
        for stop in range(end, panel, -TILE_ROWS):
            i = max(stop - TILE_ROWS, panel)
            if stop < end:
                a, rows, inner = corner(units, i, stop), stop - i, end - stop
                out, b = corner(covs, i, end), corner(covs, stop, end)
                subtract_product(out, a, b, rows, width - end, inner)
                out, b = corner(covs, i, stop), corner(covs, stop, stop)
                subtract_product(out, a, b, rows, inner, width - stop)
            _finish_strip(covs, units, i, stop, width, spare)
