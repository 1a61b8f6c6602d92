"""Elimination in information form, which is fast on wide fronts but squares the conditioning."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from lenticulum.compiled.lanes import LANES
from lenticulum.gaussian.conditionals import (
    NOTHING,
    Conditionals,
    Moments,
    aligned_zeros,
    far_from_origin,
)
from lenticulum.gaussian.kernels import rotations as tally
from lenticulum.gaussian.kernels.information import Shift, factorise
from lenticulum.gaussian.kernels.inversion import invert, judge_pivots, solve_in_place
from lenticulum.gaussian.kernels.residuals import Point, Slopes, find_slopes
from lenticulum.gaussian.supernodes import FIRST, SECOND, TOP, Supernodes
from lenticulum_core import GaussianSite
from lenticulum_core.arrays import EPSILON, LOG_TWO_PI, Array
from lenticulum_core.threads import together

_CANCELLED = 1e12  # a diagonal entry over its pivot
_ACCURACY = 1e-9  # of a variance, relative; and of a mean, in deviations
_ITERATED_ACCURACY = 4e-7
_MOST_REFINEMENTS = 3


class Cholesky(Conditionals):
    """Λ = UᵀDU for sites without hard rows. Its memory serves one factorisation after another."""

    def __init__(self, supernodes: Supernodes) -> None:
        super().__init__(supernodes)
        self._supernodes = supernodes
        self._triangle = supernodes.tree.fronts, supernodes.coordinates, self._stored
        self._blocks = aligned_zeros(supernodes.workspace + 2 * LANES)
        self._widest_term = max(self.problem.widths)
        self._spare = np.empty(supernodes.widest + LANES)
        self._pool: Array = NOTHING
        self._factorised = False

    def step(self, sites: Sequence[GaussianSite], refactor: bool) -> tuple[Array, float] | None:
        """The minimiser x and xᵀΛx, or None if a pivot fails."""
        self._load(sites, None)
        slopes = self._slopes(self._origin, shifted=False)
        if (refactor or not self._factorised) and not self._factorise(slopes):
            return None
        return self._descend(self._origin, slopes)

    def solve(
        self, sites: Sequence[GaussianSite], origin: Array | None
    ) -> tuple[Moments, float] | None:
        """The moments and the log-partition, or None if rounding may have spoilt them.

        Only the conditionals are kept, so this is the last factorisation.
        """
        self._load(sites, origin)
        slopes = self._slopes(self._origin, shifted=origin is not None)
        if not self._factorise(slopes):
            return None
        covs, joints = np.zeros(self.unknowns.cov_count), np.zeros(self.problem.joint_count)
        arguments = self._terms, self._supernodes.tree, self.unknowns.span_records, self._stored
        self._in_shifts(partial(invert, *arguments, covs, joints), upward=False)
        error = self._error(slopes.diagonal, covs)
        if not error <= (_ITERATED_ACCURACY if self.problem.iterated else _ACCURACY):
            return None
        if (refined := self._refine(self._descend(self._origin, slopes)[0], error)) is None:
            return None
        del self._blocks, self._pool
        means = np.where(self.unknowns.unknown, refined[0], 0.0)
        return Moments(means, covs, joints, np.zeros(len(means), dtype=np.uint8), 0), refined[1]

    def _error(self, diagonal: Array, covs: Array) -> float:
        """The relative error of any variance, if each Λₖₖ is off by its last digit.

        Those errors add up at worst. Iterated sites are content with their likely sum.
        """
        inflations = EPSILON * diagonal * np.abs(self.unknowns.variances(covs))
        return math.sqrt(np.square(inflations).sum()) if self.problem.iterated else inflations.sum()

    def _refine(self, point: Array, error: float) -> tuple[Array, float] | None:
        """The mean and the log-partition. Each step leaves ``error`` of its own length undone."""
        for _ in range(_MOST_REFINEMENTS):
            slopes = self._slopes(point, shifted=True)
            point, length = self._descend(point, slopes)
            if error * max(length, math.sqrt(length)) <= _ACCURACY:
                break
        else:
            return None
        sums = slopes.tally.tolist()
        surplus = sums[tally.RESIDUALS] - np.count_nonzero(self.unknowns.unknown)
        exponent = sums[tally.SQUARES] - length + sums[tally.LOGS] + math.log(sums[tally.PRODUCT])
        total = self._log_scale - (exponent - self._log_volume + surplus * LOG_TWO_PI) / 2
        sound = math.isfinite(total) and not far_from_origin(min(sums[tally.SQUARES], 0), total)
        return (point, float(total)) if sound else None

    def _load(self, sites: Sequence[GaussianSite], origin: Array | None) -> None:
        self.sites, self._origin = sites, self.problem.origin_or_zero(origin)
        self._terms, self._pool, self._log_scale = self.problem.pack(sites, origin, self._pool)
        self._tallest = max(site.rows.shape[-2] for site in sites)

    def _slopes(self, values: Array, *, shifted: bool) -> Slopes:
        batches = self._terms.batches
        counts = batches["count"] * batches["height"]
        ends, sums = counts.cumsum(), np.zeros(tally.LEFTOVERS)
        sums[tally.PRODUCT] = 1.0
        gradient, diagonal = np.zeros((2, len(values)))
        slopes = Slopes(gradient, diagonal, np.empty(ends[-1]), ends - counts, sums)
        scratch = np.empty(self._widest_term, dtype=np.int64), np.empty(self._tallest)
        find_slopes(self._terms, self._pool, Point(values, self._origin, shifted), slopes, *scratch)
        return slopes

    def _factorise(self, slopes: Slopes) -> bool:
        arguments = self._terms, self._supernodes.tree, self._pool, slopes, self._stored
        self._in_shifts(partial(factorise, *arguments), upward=True)
        shrinkage, self._log_volume = judge_pivots(*self._triangle, slopes.diagonal)
        self._factorised = shrinkage < _CANCELLED
        return self._factorised

    def _descend(self, point: Array, slopes: Slopes) -> tuple[Array, float]:
        """Newton's step from a point: where it ends, and its squared length."""
        length = solve_in_place(*self._triangle, slopes.gradient, self._spare)
        return np.where(self.unknowns.unknown, point + slopes.gradient, point), length

    def _in_shifts(self, run: Callable[[Shift], None], *, upward: bool) -> None:
        if not upward:
            run(self._shift(TOP))
        if self._supernodes.subtrees:
            together(partial(run, self._shift(FIRST)), partial(run, self._shift(SECOND)))
        if upward:
            run(self._shift(TOP))

    def _shift(self, owner: int) -> Shift:
        supernodes, width = self._supernodes, self._widest_term + LANES
        return Shift(
            supernodes.owners,
            owner,
            self._blocks,
            np.empty((self._tallest + LANES) * width),
            np.empty(3 * (supernodes.widest + width), dtype=np.int64),
            np.empty(len(self.unknowns.sizes), dtype=np.int32),
        )
