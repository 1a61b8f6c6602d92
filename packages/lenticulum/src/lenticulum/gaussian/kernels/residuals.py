"""One pass over the sites as they lie in memory: their value and their gradient at a point."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from lenticulum.compiled.compiling import kernel, step
from lenticulum.compiled.lanes import Pointer, at, minus_product, short_loops
from lenticulum.gaussian.kernels.records import Record, Terms, node_of
from lenticulum.gaussian.kernels.rotations import RESIDUALS, SQUARES, scale_evidence
from lenticulum_core.arrays import Array, Integers


class Point(NamedTuple):
    """Where the sites are evaluated. Both arrays hold the data, and NaN in a gap."""

    values: Array
    origin: Array  # which the quadratics are expanded about
    shifted: bool  # whether any unknown is away from 0


class Slopes(NamedTuple):
    """What a pass adds up. Entries for known coordinates mean nothing."""

    gradient: Array  # of the log-density
    diagonal: Array  # the magnitude of all that goes into the precision's diagonal
    weights: Array  # each row's precision, or 0 if it is absent
    weights_at: Integers  # for each batch
    tally: Array


@step
def _locate(terms: Terms, batch: Record, element: int, shifted: bool, places: Pointer) -> bool:
    """List a term's coordinates, and say whether any of them may be away from 0."""
    short_loops()
    column = 0
    for index in range(batch.first_channel, batch.first_channel + batch.arity):
        channel = terms.channels[index]
        node = node_of(terms, channel, element)
        shifted |= terms.sizes[node] == 0
        for offset in range(channel.width):
            places[column + offset] = channel.coordinate_base + node * channel.width + offset
        column += channel.width
    return shifted


@step
def _residual(target: float, row: Pointer, width: int, values: Pointer, places: Pointer) -> float:
    """target − row · values, in twice the precision, or else refinement would gain nothing."""
    short_loops()
    low = 0.0
    for column in range(width):
        if row[column] != 0:
            target, low = minus_product(target, low, row[column], values[places[column]])
    return target + low


@step
def _add_quadratic(
    matrix: Pointer, width: int, point: Point, places: Pointer, slopes: Slopes
) -> None:
    """The share of exp(−½ zᵀGz), for z = (values − origin, −1)."""
    short_loops()
    for i in range(width):
        row, place = at(matrix, i * (width + 1)), places[i]
        slope = row[width]
        for j in range(width):
            slope -= row[j] * (point.values[places[j]] - point.origin[places[j]])
        slopes.gradient[place] += slope
        slopes.diagonal[place] += abs(row[i])
        slopes.tally[SQUARES] -= (point.values[place] - point.origin[place]) * (slope + row[width])


@kernel
def find_slopes(
    terms: Terms, pool: Array, point: Point, slopes: Slopes, scratch: Integers, pulls: Array
) -> None:
    """Add up Jᵀ·W·r, the diagonal of Jᵀ·W·J and the tally. ``pulls`` is scratch for W·r."""
    short_loops()
    places, pull, tally = at(scratch, 0), at(pulls, 0), at(slopes.tally, 0)
    gradient, diagonal, values = at(slopes.gradient, 0), at(slopes.diagonal, 0), at(point.values, 0)
    for number in range(len(terms.batches)):
        batch = terms.batches[number]
        height, width = batch.height, batch.width
        for element in range(batch.count):
            moved = _locate(terms, batch, element, point.shifted, places)
            rows = at(pool, batch.rows_at + element * batch.rows_step)
            targets = at(pool, batch.targets_at + element * batch.targets_step)
            variances = at(pool, batch.variances_at + element * batch.variances_step)
            weights = at(slopes.weights, slopes.weights_at[number] + element * height)
            squares = 0.0
            for line in range(height):
                miss, weights[line], pull[line] = targets[line], 0.0, 0.0
                if moved:
                    miss = _residual(miss, at(rows, line * width), width, values, places)
                if miss == miss and variances[line] < np.inf:  # a row that reads a gap is absent
                    weights[line] = 1 / variances[line]
                    pull[line] = miss * weights[line]
                    squares += miss * pull[line]
                    tally[RESIDUALS] += 1
                    scale_evidence(tally, variances[line])
            tally[SQUARES] += squares
            for column in range(width):
                slope = strength = 0.0
                for line in range(height):
                    entry = rows[line * width + column]
                    slope += entry * pull[line]
                    strength += entry * weights[line] * entry
                gradient[places[column]] += slope
                diagonal[places[column]] += strength
            if batch.curvature_at >= 0:
                matrix = at(pool, batch.curvature_at + element * (width + 1) ** 2)
                _add_quadratic(matrix, width, point, places, slopes)
