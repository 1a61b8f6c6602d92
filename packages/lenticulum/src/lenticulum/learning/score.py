"""How the evidence changes with the factors, from one posterior and no further solve.

Fisher's identity: d log evidence = Σ E[d log factor], with the posterior held still. The same
holds for the estimates of EP and of variational messages, which are stationary in their sites.
"""

from __future__ import annotations

import numpy as np

from lenticulum.gaussian.solution import GaussianSolution
from lenticulum.learning.reuse import same_data, same_gaps, same_ids
from lenticulum_core import Belief, GaussianSite, LinearisedFactor, Reads, Site, TableSite
from lenticulum_core.arrays import EPSILON, Array, all_of, any_of, diagonal, matvec
from lenticulum_core.batching import lazy
from mycelium.fusing.fusion import Fusion
from mycelium.graphs.model import Model, Plate, groups_of

_MOST_ROUNDING = 1e-5  # in the slope by the logarithm of a variance


class Unknown(Exception):
    """The identity does not cover this change, or rounding would spoil it."""


class Score:
    """Built on a solved model, whose Gaussian solver kept every joint."""

    def __init__(self, fusion: Fusion) -> None:
        self._fusion, self._model = fusion, fusion.model
        self._slopes: dict[int, _GaussianSlopes | _TableSlopes] = {}
        self._adaptive = {id(own.plate): (own, at) for own, at in fusion.parts()}
        self._terms: dict[int, float] = {}

    def gain(self, nearby: Model) -> float:
        """The log evidence of a model that differs a little, less this one's, to first order."""
        if len(nearby.plates) != len(self._model.plates) or not same_data(nearby, self._model):
            raise Unknown
        forgotten = nearby.past.log_scale - self._model.past.log_scale
        return forgotten + sum(self._gain_of(at, plate) for at, plate in enumerate(nearby.plates))

    def _gain_of(self, position: int, plate: Plate) -> float:
        old = self._model.plates[position]
        if type(plate.factor) is not type(old.factor) or not same_ids(plate.ids, old.ids):
            raise Unknown
        if old.factor.reads is not Reads.NOTHING:
            return self._adaptive_gain(position, plate)
        before, after = old.factor.sites() or (), plate.factor.sites() or ()
        if len(before) != 1 or len(after) != 1 or type(before[0]) is not type(after[0]):
            raise Unknown
        if _equal(before[0], after[0]):
            return 0.0
        if position not in self._slopes:
            self._slopes[position] = self._slopes_of(position, before[0])
        return self._slopes[position].gain(after[0])  # type: ignore[arg-type]

    def _slopes_of(self, position: int, site: Site) -> _GaussianSlopes | _TableSlopes:
        plate = self._model.plates[position]
        if isinstance(site, GaussianSite) and not site.quadratic:
            width = plate.factor.spaces[-1].dimension
            solution, index = self._fusion.solution_of(position)
            assert isinstance(solution, GaussianSolution)
            return _GaussianSlopes(site, *solution.group_moments(index), width)
        if isinstance(site, TableSite):
            return _TableSlopes(site, self._fusion.joint(groups_of(plate)[0]))
        raise Unknown

    def _adaptive_gain(self, position: int, plate: Plate) -> float:
        factor, state = plate.factor, self._fusion.state
        stationary = factor.reads is Reads.CAVITIES or factor.variational
        if isinstance(factor, LinearisedFactor) or not stationary:
            raise Unknown
        own, at = self._adaptive[id(self._model.plates[position])]
        beliefs, sites = state.beliefs[at], state.sites[at]
        if position not in self._terms:
            self._terms[position] = own.replaced(own.plate.factor, beliefs).log_term(beliefs, sites)
        return own.replaced(factor, beliefs).log_term(beliefs, sites) - self._terms[position]


class _TableSlopes:
    def __init__(self, site: TableSite, joint: Belief) -> None:
        self._site = site
        self._counts = _summed_to(np.exp(joint.log_table()), site.values.shape)

    def gain(self, new: TableSite) -> float:
        old, possible = self._site.logs, self._site.logs > -np.inf
        if new.logs.shape != old.shape or any_of((new.logs > -np.inf) != possible):
            raise Unknown
        return float(self._counts[possible] @ (new.logs[possible] - old[possible]))


class _GaussianSlopes:
    """The derivatives of Σ E[log N(target; row·x, variance)] by the three arrays of a site.

    Sums avoid BLAS, whose threads would go on spinning and take the solver's second core.
    """

    def __init__(self, site: GaussianSite, means: Array, covs: Array, width: int) -> None:
        self._site, self._covs, self._width = site, covs, width
        self._soft = (site.variances > 0) & (site.variances < np.inf)
        self._weights = 1 / np.where(self._soft, site.variances, np.inf)
        self._present: Array | None = None
        if any_of(gaps := np.isnan(means)):  # a row that reads a gap is not in the model
            self._present = (matvec(np.abs(site.rows), gaps.astype(float)) == 0).astype(float)
            means = np.where(gaps, 0.0, means)
        self._means = means
        self._residuals = site.targets - matvec(site.rows, means)
        if self._present is not None:
            self._residuals *= self._present
        self._shared = site.rows.ndim == 2 and site.variances.ndim == 1

    def gain(self, new: GaussianSite) -> float:
        old = self._site
        if not same_gaps(new, old, self._width) or new.variances.shape != old.variances.shape:
            raise Unknown
        rows, targets = new.rows - old.rows, new.targets - old.targets
        moved = (new.variances != old.variances) | rows.any(axis=-1)
        if any_of((moved | (targets != 0)) & ~self._soft) or any_of(moved & self._rough):
            raise Unknown
        total = float(np.broadcast_to(new.log_scale - old.log_scale, len(self._means)).sum())
        if any_of(targets):
            total -= float((self._weights * self._residuals * targets).sum())
        if any_of(rows):
            total += float((self._by_rows * rows).sum())
        changes = np.where(self._soft, new.variances, 0.0) * self._weights - self._soft
        return total + float((self._by_log_variances * changes).sum())

    @lazy
    def _totals(self) -> tuple[Array, Array]:
        """For each row: how often it is there, and the sum of the covariances where it is."""
        count, size = self._means.shape
        present = np.ones((count, 1)) if self._present is None else self._present
        if not self._shared:
            return present, self._covs[:, None]
        covs = self._covs.reshape(count, -1)
        sums = np.einsum("ni,nk->ik", present, covs)
        return np.einsum("ni->i", present), sums.reshape(-1, size, size)

    @lazy
    def _spread(self) -> Array:
        """row · covariance, summed like :attr:`_totals`."""
        counts, covs = self._totals
        if self._shared:
            return np.asarray(np.einsum("...i,...ij->...j", self._site.rows, covs))
        return np.asarray(self._site.rows @ self._covs * counts[..., None])

    @lazy
    def _by_log_variances(self) -> Array:
        residuals = self._residuals
        squares = np.einsum("ni,ni->i", residuals, residuals) if self._shared else residuals**2
        squares = squares + np.einsum("...i,...i", self._spread, self._site.rows)
        return np.asarray((squares * self._weights - self._totals[0]) / 2)

    @lazy
    def _by_rows(self) -> Array:
        residuals, means = self._residuals, self._means
        pulls = (
            np.einsum("ni,nj", residuals, means)
            if self._shared
            else residuals[..., None] * means[:, None]
        )
        return np.asarray((pulls - self._spread) * self._weights[..., None])

    @lazy
    def _rough(self) -> Array:
        """Rows whose variance is lost in the rounding of the covariances that they combine."""
        sizes = (self._site.rows**2 * diagonal(self._totals[1])).sum(axis=-1) * self._weights
        return np.asarray(EPSILON * (sizes if self._shared else sizes.sum(0)) > _MOST_ROUNDING)


def _summed_to(values: Array, shape: tuple[int, ...]) -> Array:
    return values.reshape(shape) if values.size == np.prod(shape) else values.sum(0).reshape(shape)


def _equal(first: Site, second: Site) -> bool:
    pairs = zip(first.arrays(), second.arrays(), strict=False)
    return first.layout == second.layout and all(
        a.shape == b.shape and all_of(a == b) for (a, _), (b, _) in pairs
    )
