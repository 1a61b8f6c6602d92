"""One run of the kernels: the factorisation of some sites, and the moments that follow from it."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from lenticulum.compiled.lanes import LANES
from lenticulum.gaussian.analysis import Analysis
from lenticulum.gaussian.conditionals import (
    LINE,
    NOTHING,
    Conditionals,
    Moments,
    aligned_zeros,
    far_from_origin,
)
from lenticulum.gaussian.kernels import rotations as tally
from lenticulum.gaussian.kernels.backward import Results, find_moments
from lenticulum.gaussian.kernels.forward import Bench, Numbers, eliminate
from lenticulum_core import GaussianSite
from lenticulum_core.arrays import EPSILON, LOG_TWO_PI, Array, all_of
from lenticulum_core.threads import together

_MEAN_ACCURACY = 1e-9
_ITERATED_DRIFT = 2e9  # a variance good to 4e-7 suffices where sites settle to 1e-6


class Factorization(Conditionals):
    """The product of the sites as a scale times a chain of conditionals, one for each coordinate.

    The unknowns are measured from ``origin``, or from zero without one.
    """

    def __init__(
        self, analysis: Analysis, sites: Sequence[GaussianSite], origin: Array | None = None
    ) -> None:
        super().__init__(analysis)
        self.analysis, self.sites, self.origin = analysis, sites, origin
        self._terms, pool, log_scale = self.problem.pack(sites, origin)
        curved = any(site.quadratic for site in sites)
        curvature = np.zeros(analysis.workspace) if curved else None
        numbers = Numbers(
            pool, self.unknowns.data if origin is None else origin, origin is not None
        )
        tallies = [row.tolist() for row in self._eliminate(numbers, curvature)]

        def summed(field: int) -> float:
            return float(sum(own[field] for own in tallies))

        self.free_count = int(summed(tally.FREE))
        self.indefinite = summed(tally.INDEFINITE) > 0
        self.leftovers = np.array([value for own in tallies for value in own[tally.LEFTOVERS :]])
        constant = 0.0 if curvature is None else float(curvature[0])
        exponent = summed(tally.LOGS) + summed(tally.SQUARES) + constant
        exponent += sum(math.log(own[tally.PRODUCT]) for own in tallies)
        self.log_partition = log_scale - (exponent + summed(tally.RESIDUALS) * LOG_TWO_PI) / 2
        self.in_range = math.isfinite(self.log_partition) and not summed(tally.UNDERFLOW)
        self.far_from_origin = far_from_origin(constant, self.log_partition)

    def moments(self) -> Moments:
        """Every unknown's mean and covariance, and the joint covariances that were asked for."""
        analysis, unknowns = self.analysis, self.unknowns
        count = len(analysis.tree.fronts)
        results = Results(
            unknowns.span_records,
            np.zeros(unknowns.coordinate_count) if self.origin is None else self.origin.copy(),
            self.origin is not None,
            np.zeros(unknowns.cov_count),
            np.zeros(unknowns.coordinate_count, dtype=np.uint8),
            np.empty(unknowns.coordinate_count),
            # Rounding adds up along a long chain without any one step being at fault.
            max(min(1e6 + 1e4 * count, 1e10), _ITERATED_DRIFT * self.problem.iterated),
            _MEAN_ACCURACY / EPSILON,
        )
        joints = np.zeros(self.problem.joint_count) if self.problem.joints else None

        def run(start: int, stop: int, bench: Bench) -> int:
            arguments = (self._terms, analysis.tree, self._stored, start, stop, bench)
            return find_moments(*arguments, results, joints)

        main, *others = self._benches
        any_doubt = run(analysis.meeting, count, main)
        if analysis.cut:
            others[0].blocks[:] = main.blocks
            first, second = together(
                lambda: run(0, analysis.cut, main),
                lambda: run(analysis.cut, analysis.meeting, others[0]),
            )
            any_doubt |= first | second
        joints = NOTHING if joints is None else joints
        return Moments(
            results.means, results.covs, joints, results.doubts, any_doubt, results.drifts
        )

    def step(self) -> tuple[Array, float]:
        """The unchecked mean x of every coordinate, from an origin of zero, and xᵀΛx."""
        targets, variances = self._sides()
        length = float((targets**2 / np.where(variances > 0, variances, np.inf)).sum())
        means = self.substitute(targets[:, None].copy())[:, 0]
        return np.where(self.unknowns.unknown, means, self.unknowns.data), length

    def _eliminate(self, numbers: Numbers, curvature: Array | None) -> list[Array]:
        analysis, fronts = self.analysis, self.analysis.tree.fronts
        pairs = zip(self.problem.groups, self.sites, strict=True)
        rows = sum(g.size * site.rows.shape[-2] for g, site in pairs if not all_of(site.variances))
        benches = self._benches = self._make_benches(rows)

        def run(start: int, stop: int, bench: Bench, other: Array = NOTHING) -> None:
            arguments = (self._terms, analysis.tree, numbers, self._stored, start, stop, bench)
            eliminate(*arguments, curvature, other)

        if analysis.cut and curvature is None:
            benches[1].blocks[LANES * int(fronts["place"][analysis.meeting]) :] = np.inf
            together(
                lambda: run(0, analysis.cut, benches[0]),
                lambda: run(analysis.cut, analysis.meeting, benches[1]),
            )
            run(analysis.meeting, len(fronts), benches[0], benches[1].blocks)
        else:
            run(0, len(fronts), benches[0])
        return [b.tally[: tally.LEFTOVERS + int(b.tally[tally.REPEATS])] for b in benches]

    def _make_benches(self, leftovers: int) -> list[Bench]:
        """One for each thread. Each part starts on a cache line, and has some of them to itself."""
        analysis, count = self.analysis, 2 if self.analysis.cut else 1
        spare_at = analysis.workspace + -analysis.workspace % LINE
        tally_at = spare_at + analysis.scratch
        length = (tally_at + tally.LEFTOVERS + leftovers) // LINE * LINE + 3 * LINE
        memory = aligned_zeros(count * length).reshape(count, length)
        memory[:, tally_at + tally.PRODUCT] = 1.0
        width = analysis.widest + 2 * max(self.problem.widths, default=0) + 4 * LINE
        return [
            Bench(own[:spare_at], own[spare_at:tally_at], np.empty(width, np.int64), own[tally_at:])
            for own in memory
        ]
