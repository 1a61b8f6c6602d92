"""Dense elimination of a batch of small Gaussian functions, with complete pivoting.

Rows are reduced by Householder reflections in a form that needs no finite weights: each row keeps
its variance, and a hard row is the limit in which it outweighs all the others.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from lenticulum_core.arrays import (
    EPSILON,
    HARD_ROUNDING,
    LOG_TWO_PI,
    ROUNDING,
    Array,
    Integers,
    Mask,
    Shape,
    drop_rounding,
    matvec,
    outer,
)
from lenticulum_core.errors import ContradictionError
from lenticulum_core.sites.quadratic import Quadratic

_FADED = 1e-75  # its square can still be divided by


class Rows(NamedTuple):
    """coefficients[i]·x ~ N(targets[i], variances[i]), independently."""

    coefficients: Array
    targets: Array
    variances: Array


class Conditionals(NamedTuple):
    """Row i gives coordinate ``order[i]``, with coefficient 1, from those eliminated after it.

    Its variance is infinite where that coordinate is flat. ``divergent`` marks the elements of
    the batch that grow without bound, whose rows mean nothing.
    """

    rows: Rows
    order: Integers
    divergent: Mask

    def proper(self) -> Mask:
        """Which elements of the batch have a finite integral."""
        return np.asarray(~self.divergent & (self.rows.variances < np.inf).all(axis=-1))

    def moments(self) -> tuple[Array, Array]:
        """``(mean, root)`` with x = mean + root·noise, once every coordinate is eliminated.

        Flat coordinates are held still.
        """
        coefficients, targets, variances = self.rows
        size = targets.shape[-1]
        ordered = np.take_along_axis(coefficients, self.order[..., None, :], axis=-1)
        deviations = np.sqrt(np.where(variances < np.inf, variances, 0.0))
        solution = np.concatenate([deviations[..., None] * np.eye(size), targets[..., None]], -1)
        for row in reversed(range(size - 1)):
            weights, later = ordered[..., row, None, row + 1 :], solution[..., row + 1 :, :]
            solution[..., row, :] -= (weights @ later)[..., 0, :]
            cancelled = (np.abs(weights) @ np.abs(later[..., :size]))[..., 0, :]
            solution[..., row, :size] = drop_rounding(solution[..., row, :size], cancelled)
        solution = np.take_along_axis(solution, np.argsort(self.order)[..., None], axis=-2)
        return solution[..., size], solution[..., :size]


def eliminate(
    rows: Rows,
    quadratic: Quadratic | None,
    columns: Integers,
    batch: Shape,
    *,
    strict: bool = True,
    derived: bool = False,
) -> tuple[Conditionals, Rows, Quadratic | None, Array]:
    """Split off the conditional of ``columns``: what is left is rows, a quadratic and a log scale.

    A hard row that repeats others makes the scale infinite. One that contradicts them raises or,
    unless ``strict``, makes it zero. ``derived`` rows come from many earlier eliminations.
    """
    size, count = rows.coefficients.shape[-1], len(columns)
    origin = quadratic.origin if quadratic else np.zeros(size)
    table = _Table(rows, origin, columns, batch)
    if derived:
        table.allow_for_history()
    pivots = np.zeros((len(table.each), count, size + 1))
    variances = np.zeros((len(table.each), count))
    order = np.zeros((len(table.each), count), dtype=int)
    for step in range(count):
        order[:, step], pivots[:, step], variances[:, step] = table.reflect()
    log_scale = table.settle(strict)

    others = np.ones(size, dtype=bool)
    others[columns] = False
    divergent = np.zeros(len(table.each), dtype=bool)
    if quadratic is not None:
        matrix = np.broadcast_to(quadratic.homogeneous(), (*batch, size + 1, size + 1))
        curvature = _Curvature(matrix.reshape(-1, size + 1, size + 1))
        for step in range(count):
            divergent |= curvature.absorb(order[:, step], pivots[:, step], variances[:, step])
        left = curvature.matrix.reshape(matrix.shape)
        level = curvature.log_scale.reshape(batch) - left[..., size, size] / 2
        log_scale = log_scale + (quadratic.level + level).reshape(-1)
        quadratic = Quadratic(origin, np.zeros(()), left[..., size, :size], left[..., :size, :size])
        quadratic = quadratic.through(np.eye(size)[:, others])

    def restore(augmented: Array, variances: Array) -> Rows:
        augmented = augmented.reshape(*batch, *augmented.shape[1:])
        targets = augmented[..., size] + matvec(augmented[..., :size], origin)
        return Rows(augmented[..., :size], targets, variances.reshape(targets.shape))

    conditionals = Conditionals(
        restore(pivots, variances), order.reshape(*batch, count), divergent.reshape(batch)
    )
    rest = restore(table.entries, table.variances)
    rest = rest._replace(coefficients=rest.coefficients[..., others])
    return conditionals, rest, quadratic, log_scale.reshape(batch)


class _Table:
    """Rows [coefficients | target] under elimination, and the size of all that each entry held."""

    def __init__(self, rows: Rows, origin: Array, columns: Integers, batch: Shape) -> None:
        height, width = rows.coefficients.shape[-2:]
        entries = np.zeros((*batch, height + 1, width + 1))  # the spare row is every flat pivot
        entries[..., :height, :width] = rows.coefficients
        entries[..., :height, width] = rows.targets - matvec(rows.coefficients, origin)
        variances = np.full((*batch, height + 1), np.inf)
        variances[..., :height] = rows.variances
        entries[variances == np.inf] = 0.0
        sizes = np.abs(entries)
        sizes[..., width] += matvec(sizes[..., :width], np.abs(origin))

        self.each = np.arange(math.prod(batch))
        self.entries = entries.reshape(-1, height + 1, width + 1)
        self.sizes = sizes.reshape(self.entries.shape)
        self.variances = variances.reshape(-1, height + 1)
        self.hard = self.variances == 0
        self.weights = 1 / np.sqrt(np.where(self.hard, 1.0, self.variances))
        self.log_scale = np.zeros(len(self.each))
        self.tolerance = np.where(
            self.hard[:, :, None],
            np.append(np.full(width, HARD_ROUNDING), 4 * EPSILON),
            np.append(np.full(width, ROUNDING), 0.0),
        )
        # Columns compete in units of their typical entry, so the user's units do not matter.
        weighted = self.sizes[..., :width] * self.weights[..., None]
        logs = np.log(np.where(weighted > 0, weighted, 1.0)).sum(axis=1)
        self.units = np.zeros(logs.shape)
        self.units[:, columns] = np.exp(-logs / np.maximum((weighted > 0).sum(axis=1), 1))[
            :, columns
        ]

    def allow_for_history(self) -> None:
        """Take a small entry for a coupling that has decayed, and not for a choice of units."""
        self.units = np.sign(self.units)
        coefficients = self.entries[..., :-1]
        coefficients[np.abs(coefficients) * self.weights[..., None] < _FADED] = 0.0

    def reflect(self) -> tuple[Integers, Array, Array]:
        """Clear one column; return its index, its pivot row and that row's variance."""
        each, entries = self.each, self.entries
        row, column, found = self._choose_pivot()
        cleared = entries[each, :, column]
        lead = np.where(found, cleared[each, row], 1.0)
        soft = found & ~self.hard[each, row]
        variance = self.variances[each, row]
        # Each row's pull on the pivot row, relative to that of the chosen row itself.
        pull = cleared / lead[:, None] * np.where(soft, variance, 0.0)[:, None] * self.weights**2
        pull[each, row] = 1.0
        total = np.maximum((pull * cleared).sum(axis=1) / lead, 1.0)
        pull /= (lead * total)[:, None]
        pivot_size = (np.abs(pull)[:, None] @ self.sizes)[:, 0]
        pivot = drop_rounding((pull[:, None] @ entries)[:, 0], pivot_size, self.tolerance[:, -1])
        pivot[each, column] = 1.0

        share = 1 / np.sqrt(total)[:, None]
        mirror = (pivot + share * entries[each, row] / lead[:, None]) / (1 + share)
        inherited = outer(self.sizes[each, :, column] * (cleared != 0), np.abs(mirror))
        np.maximum(self.sizes, inherited, out=self.sizes)
        np.maximum(self.sizes, outer(np.abs(cleared), pivot_size / 2), out=self.sizes)
        entries -= outer(cleared, mirror)
        entries[np.abs(entries) <= self.tolerance * self.sizes] = 0.0
        entries[each, :, column] = entries[each, row] = self.sizes[each, row] = 0.0
        self.variances[each, row] = np.inf
        self.units[each, column] = 0.0
        self.log_scale -= np.log(np.abs(lead) / share[:, 0])
        return column, pivot, variance / lead / lead / total

    def _choose_pivot(self) -> tuple[Integers, Integers, Mask]:
        height, width = self.variances.shape[1], self.units.shape[1]
        score = np.abs(self.entries[..., :width]) * outer(self.weights, self.units)
        among_hard = score * self.hard[..., None]
        score = np.where(among_hard.any(axis=(1, 2), keepdims=True), among_hard, score)
        row, column = np.divmod(score.reshape(-1, height * width).argmax(axis=1), width)
        found = score[self.each, row, column] > 0
        first_open = (self.units > 0).argmax(axis=1)
        return np.where(found, row, height - 1), np.where(found, column, first_open), found

    def settle(self, strict: bool) -> Array:
        """Remove the rows that have no coefficient left; return the log scale."""
        targets = self.entries[..., -1]
        spent = ~self.entries[..., :-1].any(axis=-1) & (self.variances < np.inf)
        broken = spent & self.hard & (np.abs(targets) > ROUNDING * self.sizes[..., -1])
        if strict and broken.any():
            raise ContradictionError(
                f"exact constraints disagree by {np.abs(targets[broken]).max():.3g}. "
                "Correct one of them, or give it a variance."
            )
        soft = spent & ~self.hard
        variances = np.where(soft, self.variances, 1.0)
        logs = np.where(soft, LOG_TWO_PI + np.log(variances) + targets**2 / variances, 0.0)
        self.variances[spent] = np.inf
        redundant = (spent & self.hard).any(axis=1)
        log_scale = np.where(redundant, np.inf, self.log_scale - logs.sum(axis=1) / 2)
        return np.where(broken.any(axis=1), -np.inf, log_scale)


class _Curvature:
    """exp(−½ zᵀ·matrix·z) for z = (x, −1), folded into the pivot rows one after another."""

    def __init__(self, matrix: Array) -> None:
        self.matrix = matrix.copy()
        self.sizes = np.abs(matrix)
        self.log_scale = np.zeros(len(matrix))

    def absorb(self, column: Integers, pivot: Array, variance: Array) -> Mask:
        """Update ``pivot`` and ``variance`` in place; return where the integral diverges.

        With t = pivot·z in place of x[column], the integrand is
        N(t; 0, variance) · exp(−½ bend·t² − t·cross·z), and completing the square does the rest.
        """
        each = np.arange(len(column))
        line, line_size = self.matrix[each, column], self.sizes[each, column]
        bend, bend_size = line[each, column], line_size[each, column]
        cross_size = line_size + bend_size[:, None] * np.abs(pivot)
        cross = drop_rounding(line - bend[:, None] * pivot, cross_size)

        flat = variance == np.inf
        spread = np.where(flat, 1.0, variance)
        gain = drop_rounding(~flat + spread * bend, ~flat + spread * bend_size)
        bounded = gain > 0
        divergent: Mask = (gain < 0) | (~bounded & cross.any(axis=1))
        gain = np.where(bounded, gain, 1.0)
        step = np.where(bounded, spread / gain, 0.0)[:, None] * cross

        moved = outer(cross + bend[:, None] * pivot / 2, pivot) + outer(step, cross) / 2
        self.matrix -= moved + moved.mT
        pivot += step
        size = outer(np.maximum(line_size, bend_size[:, None] * np.abs(pivot)), np.abs(pivot))
        self.sizes = np.maximum(self.sizes, np.maximum(size, size.mT))
        self.matrix[:, :-1] = drop_rounding(self.matrix[:, :-1], self.sizes[:, :-1])
        self.matrix[:, -1, :-1] = self.matrix[:, :-1, -1]
        self.matrix[each, column] = self.matrix[each, :, column] = 0.0
        self.log_scale += (flat * LOG_TWO_PI - np.log(gain)) / 2
        variance[:] = np.where(bounded, spread / gain, np.inf)
        return divergent
