"""The choice between the information form and the rotations."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from lenticulum.gaussian import safeguards
from lenticulum.gaussian.analysis import Analysis
from lenticulum.gaussian.cholesky import Cholesky
from lenticulum.gaussian.factorization import Factorization
from lenticulum.gaussian.supernodes import Supernodes
from lenticulum_core import GaussianSite
from lenticulum_core.arrays import Array, all_of
from lenticulum_core.batching import lazy

# Work is Σ pivots · width². Below these amounts the rotations are as fast.
_LEAST_WORK = 150_000
_LEAST_WORK_PER_PIVOT = 200
_STEP_ADVANTAGE = 8  # steps share one analysis, and some need no factorisation
_PATIENCE = 2  # refusals in a row, after which an iteration keeps to the rotations


class Router:
    """Tries the information form where loops make fronts wide, and falls back on the rotations."""

    def __init__(self, analysis: Analysis) -> None:
        self.analysis = analysis
        self._kept: Cholesky | None = None
        self._refusals = 0

    def solve(self, sites: Sequence[GaussianSite], origin: Array | None) -> safeguards.Outcome:
        """A checked solution, with the unknowns measured from ``origin``."""
        if self._refusals < _PATIENCE and (factors := self._cholesky(sites, 1)):
            self._kept = None  # the outcome will draw its samples from this memory
            with np.errstate(all="ignore"):
                solved = factors.solve(sites, origin)
            self._refusals = 0 if solved else self._refusals + 1
            if solved:
                return safeguards.Outcome(factors, *solved, np.zeros(0, dtype=int))
            del factors
        return safeguards.solve(self.analysis, sites, origin)

    def step(self, sites: Sequence[GaussianSite], refactor: bool) -> tuple[Array, float]:
        """The unchecked mean x of every coordinate, and xᵀΛx."""
        self._kept = self._cholesky(sites, _STEP_ADVANTAGE)
        found = self._kept.step(sites, refactor) if self._kept else None
        return found or Factorization(self.analysis, sites).step()

    def _cholesky(self, sites: Sequence[GaussianSite], advantage: float) -> Cholesky | None:
        pays = self._kept or (self.analysis.order.searched and self._pays(advantage))
        if not (pays and all(all_of(site.variances) for site in sites)):
            return None
        return self._kept or (Cholesky(self._supernodes) if self._supernodes.fits else None)

    def _pays(self, advantage: float) -> bool:
        work, pivots = self._work
        return advantage * work >= max(_LEAST_WORK, _LEAST_WORK_PER_PIVOT * pivots)

    @lazy
    def _work(self) -> tuple[float, int]:
        fronts = self.analysis.tree.fronts
        work = (fronts["pivots"] * np.square(fronts["width"], dtype=float)).sum()
        return float(work), int(fronts["pivots"].sum())

    @lazy
    def _supernodes(self) -> Supernodes:
        return Supernodes(self.analysis)
