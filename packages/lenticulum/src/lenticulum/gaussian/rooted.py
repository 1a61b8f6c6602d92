"""Moments for variables that are tiny differences of a few very uncertain ones.

With covariates far from zero, the weights are such a few. Passing their covariance down the tree
squares the cancellation. Here the roots are held still for that pass, and their share is added
afterwards from its square root:  cov(x) = cov(x | roots) + Σₖ effectₖ · effectₖᵀ.
"""

from __future__ import annotations

import numpy as np

from lenticulum.compiled.lanes import LANES
from lenticulum.gaussian.analysis import Analysis
from lenticulum.gaussian.conditionals import Moments
from lenticulum.gaussian.factorization import Factorization
from lenticulum.gaussian.kernels.backward import LOOSE_MEAN, LOOSE_VARIANCE
from lenticulum.gaussian.kernels.records import Records
from lenticulum.gaussian.kernels.rotations import VARIANCE
from lenticulum_core.arrays import EPSILON, Array, Integers

_ACCURACY, _LOOSEST = 1e-9, 1e-4
_RESCALINGS = (3**0.5, 5**0.5)  # each changes all the rounding of a substitution, and nothing else
_MOST_PIVOTS = 200


class RootedFactorization(Factorization):
    """The same factors, whose moments take a few more substitutions."""

    @staticmethod
    def suits(analysis: Analysis) -> bool:
        """Whether the effects of the roots fit in memory."""
        count = int(_roots(analysis)["pivots"].max(initial=0))
        needed = 32 * count * analysis.problem.unknowns.coordinate_count
        return 0 < count <= _MOST_PIVOTS and needed <= analysis.max_memory

    def moments(self) -> Moments:
        places, coordinates, columns = self._root_pivots()
        variances = self._stored[places]
        self._stored[places] = 0.0
        moments = super().moments()
        self._stored[places] = variances
        shocks = np.zeros((self.unknowns.coordinate_count, columns.max(initial=0) + 1))
        shocks[coordinates, columns] = np.sqrt(np.where(variances < np.inf, variances, 0.0))
        effects = self.substitute(shocks.copy())
        self._add_effects(moments, effects)
        return self._judged(moments, shocks, effects)

    def _judged(self, moments: Moments, shocks: Array, effects: Array) -> Moments:
        """The doubts of the pass down the tree, revised now that the variances are whole."""
        marginals, doubts = self.unknowns.variances(moments.covs), moments.doubts
        deviations = np.sqrt(np.abs(marginals))
        accuracy = self._attainable(deviations)
        if self.origin is not None:  # which is an earlier solve's mean
            agreed = np.abs(moments.means - self.origin) <= accuracy * deviations
            doubts[agreed] &= ~np.uint8(LOOSE_MEAN)
        for scale in _RESCALINGS:
            again = self.substitute(scale * shocks) / scale
            loose = ~(np.abs(again**2 - effects**2).sum(axis=1) <= accuracy * marginals)
            doubts[loose] |= LOOSE_VARIANCE
            moments.drifts[loose] = np.inf
        return moments._replace(any_doubt=moments.any_doubt | int(doubts.max()))

    def _attainable(self, deviations: Array) -> float:
        """The relative accuracy that is left to any route, once the rows themselves are rounded.

        That depends on how far the terms of a row dwarf its noise or, if it is hard, each other.
        """
        worst = 1.0
        for group, site in zip(self.problem.groups, self.sites, strict=True):
            terms = np.abs(site.rows) * self.unknowns.gather(group, deviations)[:, None]
            least = np.where(terms > 0, terms, np.inf).min(axis=-1)
            noise = np.where(site.variances > 0, np.sqrt(site.variances), least)
            worst = (terms.max(axis=-1) / noise).max(initial=worst)
        return float(np.clip(30 * EPSILON * worst, _ACCURACY, _LOOSEST))

    def _root_pivots(self) -> tuple[Integers, Integers, Integers]:
        """For each: where its variance is stored, its coordinate, and its number in its front."""
        roots, unknowns = _roots(self.analysis), self.unknowns
        counts = roots["pivots"]
        columns = _runs(np.zeros_like(counts), counts)
        side = np.repeat(-(-roots["width"] // LANES) * LANES, counts)
        places = np.repeat(roots["stored_at"], counts) + columns * (side + 2) + side + VARIANCE
        nodes = self.analysis.tree.members[_runs(roots["members_at"], roots["pivot_nodes"])]
        firsts = np.searchsorted(unknowns.node_of, nodes)
        return places, _runs(firsts, unknowns.sizes[nodes].astype(int)), columns

    def _add_effects(self, moments: Moments, effects: Array) -> None:
        for space, span in self.unknowns.spans.items():
            own = self.unknowns.of(space, effects)
            moments.covs[span.covs] += (own @ own.mT).ravel()
        for index, where in self.problem.joints.items():
            own = self.unknowns.gather(self.problem.groups[index], effects)
            moments.joints[where] += (own @ own.mT).ravel()


def _roots(analysis: Analysis) -> Records:
    """The last front of each connected part."""
    fronts = analysis.tree.fronts
    roots: Records = fronts[fronts["parent"] == len(fronts) - 1]
    return roots


def _runs(firsts: Integers, counts: Integers) -> Integers:
    """range(first, first + count) for each pair, end to end."""
    runs: Integers = np.repeat(firsts - (counts.cumsum() - counts), counts) + np.arange(
        counts.sum()
    )
    return runs
