"""The Gaussian site that stands for a weighted sum of Gaussian branches, against a cavity."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from lenticulum_core.arrays import Array, any_of, diagonal, join, matvec, outer
from lenticulum_core.batching import lazy
from lenticulum_core.beliefs.base import Belief
from lenticulum_core.beliefs.gaussian import GaussianBelief
from lenticulum_core.dense import batch_last, invert
from lenticulum_core.errors import ImproperBeliefError
from lenticulum_core.sites.gaussian import GaussianSite
from lenticulum_core.sites.quadratic import Quadratic

_NEARLY_EXACT = 1e-8  # a variance, as a share of the widest branch's
_SHARPEST = 1e-6
_FLOOR = 0.5


class Collapsed(NamedTuple):
    """The site, and cavity · branch for each branch, with the branches first and the batch last."""

    site: GaussianSite
    log_masses: Array
    weights: Array
    origin: Array  # (batch, coordinates), from which the means are measured
    means: list[Array]
    covs: list[Array]

    def moments(self, branch: int) -> tuple[Array, Array]:
        """The mean and covariance within one branch, with the batch first."""
        return self.origin + self.means[branch].T, np.moveaxis(self.covs[branch], -1, 0)


class Branches:
    """Gaussian sites on the same coordinates, one of which holds. Unless they are ``definite``,
    some may have negative precisions.
    """

    def __init__(self, sites: Sequence[GaussianSite], *, definite: bool = True) -> None:
        # A site cannot be exact for one branch only, so such rows get a tiny variance.
        variance = _NEARLY_EXACT * (widest(sites) or 1.0)
        self.sites = [site.softened(variance) for site in sites]
        self._definite = definite

    def collapse(
        self, belief: Belief, log_priors: Array, power: Array, *, floored: bool
    ) -> Collapsed:
        """In natural parameters about the cavity's origin, where a flat cavity is no trouble."""
        cavity = self._natural(belief)
        count, size = cavity.gradient.shape
        gradient, precision = cavity.gradient.T, batch_last(cavity.precision, count)
        logs, means, covs, improper = [], [], [], np.zeros(count, dtype=bool)
        for site in self.sites:
            own = site.canonical(cavity.origin).quadratic
            assert own is not None
            pull = gradient + power * own.gradient.T
            total = precision + power * batch_last(own.precision, count)
            cov, log_det, definite = invert(total)
            mean = _times(cov, pull)
            mean += _times(cov, pull - _times(total, mean))  # or it misses a sharp row
            # The height at the peak, since completing the square cancels badly for a sharp branch.
            slope = gradient - _times(precision, mean) / 2
            height = power * site.log_value(cavity.origin + mean.T) + (slope * mean).sum(axis=0)
            logs.append(height - log_det / 2)
            means.append(mean)
            covs.append(cov)
            improper |= ~definite
        if any_of(improper):
            raise ImproperBeliefError("a branch leaves a direction free; give it a prior", improper)
        masses = np.array(logs)
        masses -= masses.max(axis=0)
        weights = masses + np.atleast_2d(log_priors).T
        weights = np.exp(weights - weights.max(axis=0))
        weights /= weights.sum(axis=0)
        mean = np.einsum("kn,kin->in", weights, means)
        spread = sum(
            w * (cov + (m - mean)[:, None] * (m - mean))
            for w, m, cov in zip(weights, means, covs, strict=True)
        )
        bend: Array = (invert(np.asarray(spread))[0] - precision) / power
        bend = self._floored(bend) if floored else bend
        slope = (_times(precision, mean) - gradient) / power
        quadratic = Quadratic(
            cavity.origin + mean.T, np.zeros(()), slope.T, np.moveaxis(bend, -1, 0)
        )
        site = GaussianSite.flat(size).replace(quadratic=quadratic)
        return Collapsed(site, masses, weights, cavity.origin, means, covs)

    def _floored(self, bend: Array) -> Array:
        """Raise any precision that is below a share of the weakest branch's, in any direction.

        Negative ones leave neighbours with improper cavities, on which chains do not settle.
        """
        floor = batch_last(self._floor, bend.shape[-1])
        low = np.flatnonzero(~invert(bend - floor)[2])
        excess = np.moveaxis((bend - floor)[..., low], -1, 0)
        units = np.broadcast_to(self._units, (bend.shape[-1], len(bend)))[low]
        values, vectors = np.linalg.eigh(excess / outer(units, units))
        excess = (vectors * np.maximum(values, 0.0)[:, None]) @ vectors.mT * outer(units, units)
        bend[..., low] = floor[..., low] + np.moveaxis(excess, 0, -1)
        return (bend + bend.swapaxes(0, 1)) / 2

    @lazy
    def _units(self) -> Array:
        """The roots of the branches' total precision in each coordinate, or 1 where that is 0."""
        total = np.asarray(sum(np.abs(diagonal(precision)) for precision in self._precisions))
        return np.sqrt(np.where(total > 0, total, 1.0))

    @lazy
    def _precisions(self) -> list[Array]:
        return [site.derivatives(np.zeros(site.dimension))[1] for site in self.sites]

    @lazy
    def _floor(self) -> Array:
        """A share of the branches' parallel sum, which none of them falls below."""
        if not self._definite:
            return np.zeros(self._precisions[0].shape[-2:])
        parallel = reduce(
            lambda a, b: a @ np.linalg.pinv(a + b, 1e-11, hermitian=True) @ b, self._precisions
        )
        return np.asarray(_FLOOR * (parallel + parallel.mT) / 2)

    def _natural(self, cavity: Belief) -> Quadratic:
        assert isinstance(cavity, GaussianBelief)
        site = cavity.unscaled_site()
        if site.quadratic is not None and not site.rows.size:
            return site.quadratic.broadcast_to(cavity.batch_shape)
        sharpest = max(
            float((s.rows**2 / s.variances[..., None]).max(initial=0.0)) for s in self.sites
        )
        origin = site.quadratic.origin if site.quadratic else site.centre()
        quadratic = site.softened(_NEARLY_EXACT / (sharpest or 1.0)).canonical(origin).quadratic
        assert quadratic is not None
        return quadratic.broadcast_to(cavity.batch_shape)


def widest(sites: Sequence[GaussianSite]) -> float:
    """The largest variance of any row, along a unit vector."""
    spreads = (np.where(s.variances < np.inf, s.variances, 0.0) / _lengths(s) for s in sites)
    return max(float(spread.max(initial=0.0)) for spread in spreads)


def blunted(sites: Sequence[GaussianSite], posterior: Belief) -> list[GaussianSite] | None:
    """The branches, with no row too sharp for the sweeps to settle; None if none is.

    A row is measured against the variances that cancel in it. Where all rows are exact, the only
    scale that there is, in any units, is how far the posterior misses them.
    """
    mean, cov = posterior.moments()
    least = [_SHARPEST * matvec(site.rows**2, diagonal(cov)) for site in sites]
    if not widest(sites):
        misses = join([(s.targets - matvec(s.rows, mean)) ** 2 / _lengths(s) for s in sites], 1)
        scale = (misses.max(axis=-1) + diagonal(cov).sum(axis=-1))[..., None]
        scale = np.maximum(scale, _SHARPEST * scale.max() or 1.0)
        least = [_SHARPEST * scale * _lengths(site) for site in sites]
    else:
        sites = Branches(sites).sites
    pairs = list(zip(sites, least, strict=True))
    if not any(any_of(site.variances < own) for site, own in pairs):
        return None
    return [site.replace(variances=np.maximum(site.variances, own)) for site, own in pairs]


def _lengths(site: GaussianSite) -> Array:
    """The squared length of each row; 1 for a row of zeros."""
    lengths = (site.rows**2).sum(axis=-1)
    return np.where(lengths > 0, lengths, 1.0)


def _times(matrices: Array, vectors: Array) -> Array:
    return np.asarray(np.einsum("ijn,jn->in", matrices, vectors))
