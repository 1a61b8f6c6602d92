"""The part of a front that has no square root: negative precisions and bare linear terms.

It is a symmetric matrix G over z = (x, −1), standing for exp(−½ zᵀGz), in a second workspace laid
out like the first. Its last row is number ``width``, and only the upper triangle is kept. After
each row comes the size of all that went into its diagonal, to tell rounding from curvature.
"""

from __future__ import annotations

import math

import numpy as np

from lenticulum.compiled.compiling import step
from lenticulum.compiled.lanes import LANES, Pointer, at
from lenticulum.gaussian.kernels.records import padded
from lenticulum.gaussian.kernels.rotations import (
    INDEFINITE,
    RESIDUALS,
    TARGET,
    VARIANCE,
    scale_evidence,
)
from lenticulum_core.arrays import ROUNDING


@step
def clear_curvature(matrix: Pointer, width: int) -> None:
    """Set it to zero."""
    for index in range((width + 1) * (padded(width) + LANES)):
        matrix[index] = 0.0


@step
def add_term(matrix: Pointer, width: int, term: Pointer, size: int, columns: Pointer) -> None:
    """Add a term's (size + 1)² matrix at ``columns``, where −1 marks a known coordinate."""
    stride = padded(width) + LANES
    columns[size] = width
    for i in range(size + 1):
        if columns[i] < 0:
            continue
        line = at(matrix, columns[i] * stride)
        for j in range(size + 1):
            if columns[j] >= columns[i]:
                line[columns[j]] += term[i * (size + 1) + j]
        line[width + 1] += abs(term[i * (size + 2)])


@step
def pass_curvature(
    matrix: Pointer, width: int, first: int, outer: Pointer, outer_width: int, columns: Pointer
) -> None:
    """Add the rows from ``first`` on to the parent's matrix, at ``columns``."""
    columns[width], columns[width + 1] = outer_width, outer_width + 1
    for i in range(first, width + 1):
        line = at(matrix, i * (padded(width) + LANES))
        outer_line = at(outer, columns[i] * (padded(outer_width) + LANES))
        for j in range(i, width + 2):
            outer_line[columns[j]] += line[j]


@step
def absorb(
    block: Pointer, matrix: Pointer, width: int, column: int, spare: Pointer, tally: Pointer
) -> None:
    """Fold row ``column`` of G into the pivot row u, and leave the Schur complement in G.

    With t = u·z in place of x[column], the integrand is N(t; 0, variance) times
    exp(−½ bend·t² − t·cross·z); completing the square in t gives the new row and variance.
    """
    side = padded(width)
    pivot, line = at(block, column * (side + LANES)), at(matrix, column * (side + LANES))
    held, bend, size = pivot[side + VARIANCE], line[column], line[width + 1]
    flat = held == np.inf
    if flat:
        for k in range(side + TARGET + 1):
            pivot[k] = 0.0
        tally[RESIDUALS] -= 1
    u, cross, tilted = spare, at(spare, width + 1), False
    for k in range(column + 1, width + 1):
        u[k] = pivot[k if k < width else side + TARGET]
        cross[k] = line[k] - bend * u[k]
        other = matrix[k * (side + LANES) + width + 1]
        tilted |= abs(cross[k]) > math.sqrt(ROUNDING * size * other) if k < width else False
    prior, spread = (0.0, 1.0) if flat else (1.0, max(held, 0.0))
    gain, noise = prior + spread * bend, ROUNDING * (prior + spread * size)
    if gain <= noise:
        slope = cross[width] ** 2 * spread > ROUNDING * gain + 1e-20 * (prior + spread * size)
        if gain < -noise or tilted or slope:
            tally[INDEFINITE] += 1
        variance, gain = 0.0, 1.0
        pivot[side + VARIANCE] = np.inf
    else:
        variance = spread / gain
        pivot[side + VARIANCE] = held if held < 0 else variance
    for k in range(column + 1, width + 1):
        other_line, moved = at(matrix, k * (side + LANES)), u[k] + variance * cross[k]
        for m in range(k, width + 1):
            other_line[m] -= (cross[k] + bend * u[k]) * u[m] + moved * cross[m]
        # A stable chain's gains can exceed 1 at every step, so an inherited size must not grow.
        reach = max(u[k] ** 2, moved**2)
        passed = size * reach if flat else max(size * min(reach, 1.0), abs(bend) * reach)
        other_line[width + 1] = max(other_line[width + 1], passed)
        pivot[k if k < width else side + TARGET] = moved
    scale_evidence(tally, gain)
