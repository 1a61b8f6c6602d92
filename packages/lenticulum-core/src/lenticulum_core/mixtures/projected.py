"""Expectation propagation for a choice: its branches collapse into one Gaussian site."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any, ClassVar, Self

import numpy as np

from lenticulum_core.arrays import Array, Mask, all_of, any_of, diagonal, log_sum_exp, matvec, outer
from lenticulum_core.batching import lazy
from lenticulum_core.beliefs.base import Belief
from lenticulum_core.beliefs.gaussian import GaussianBelief
from lenticulum_core.dense import batch_last, invert
from lenticulum_core.errors import ImproperBeliefError, NoRuleError
from lenticulum_core.factor import Factor
from lenticulum_core.mixtures.choice import Choice
from lenticulum_core.nonlinear.linearised import LinearisedFactor
from lenticulum_core.reads import Reads
from lenticulum_core.site_factor import SiteFactor
from lenticulum_core.sites.base import Site
from lenticulum_core.sites.gaussian import GaussianSite
from lenticulum_core.sites.quadratic import Quadratic
from lenticulum_core.sites.table import TableSite
from lenticulum_core.spaces import Real

_NEARLY_EXACT = 1e-8  # a variance, as a share of the widest branch's
_WEAK_START = 1e-2
_FLOOR = 0.5


class ProjectedChoice(Factor):
    """A bound choice with a joint site on its continuous channels, and a table on its label.

    Linear branches depend on their channels only through a few combinations u = basis · z, and the
    site is about those. Exact rows that all branches share are kept apart, and stay exact.
    """

    reads = Reads.CAVITIES
    event_ndims: ClassVar[Mapping[str, int]] = {"choice": 0, "basis": 2, "shared": 0, "power": 0}
    basis: Array | None = None
    shared: GaussianSite | None = None
    power: Array = np.ones(())

    def __init__(self, choice: Choice) -> None:
        self.choice, self.channels, self.spaces = choice, choice.channels, choice.spaces
        branches = choice.branches()
        if branches is None:
            for option in choice.options:
                if not (
                    isinstance(option, LinearisedFactor)
                    or (option.reads is Reads.NOTHING and isinstance(self.spaces[-1], Real))
                ):
                    raise NoRuleError(
                        f"there are too many cases of {choice!r} to try each, and "
                        f"{option!r} cannot be projected within it. Raise max_components."
                    )
            return
        self.shared, branches = _split_shared(branches)
        if not any(site.quadratic for site in branches):
            self.basis = _row_basis(branches)
            inverse = np.linalg.pinv(self.basis)
            branches = [site.replace(rows=site.rows @ inverse) for site in branches]
        self.choice = self._with_branches(branches)

    @property
    def name(self) -> str:
        return self.choice.name

    @property
    def groups(self) -> tuple[tuple[str, ...], ...]:
        return (self.channels[1:], self.channels[:1]) if self.choice.labelled else (self.channels,)

    def raised(self, power: Array) -> Self:
        return self.replace(power=power)

    def around(self, posteriors: Sequence[Belief]) -> Self:
        if self.choice.branches() is not None:
            return self
        sites = [(o.sites(posteriors[:1]) or ())[0] for o in self.choice.options]
        return self.replace(choice=self._with_branches(sites))

    def view(self, group: int, belief: Belief) -> Belief:
        if group or self.basis is None:
            return belief
        size = self.basis.shape[-2]
        if not all_of(belief.proper()):
            assert isinstance(belief, GaussianBelief)
            return GaussianBelief.from_site(belief.unscaled_site().image(self.basis), Real(size))
        mean, cov = belief.moments()
        spread = self.basis @ cov @ self.basis.mT
        return GaussianBelief.from_moments(matvec(self.basis, mean), spread, Real(size))

    def lift(self, group: int, site: Site) -> Site:
        if not isinstance(site, GaussianSite):
            return site
        lifted = site if self.basis is None else site.along(self.basis)
        return lifted if self.shared is None else lifted.multiply(self.shared)

    def sites(self, beliefs: Sequence[Belief] | None = None) -> Sequence[Site]:
        count = self.choice.count
        site: Site
        logs: Array
        if beliefs is None:
            starts: list[Any] = self._branches or [
                (o.sites() or ())[0] for o in self.choice.options
            ]
            site = reduce(lambda a, b: a.multiply(b), starts).power(_WEAK_START / count)
            logs = np.zeros(count)
        else:
            site, logs = self._matched(beliefs)
        return [site, TableSite(logs, (count,), logarithmic=True)][: len(self.groups)]

    def free_energy(self, beliefs: Sequence[Belief]) -> Array:
        cavity = beliefs[0].site()
        assert isinstance(cavity, GaussianSite)
        logs = [cavity.multiply(site.raised(self.power)).log_integral() for site in self._branches]
        return -log_sum_exp(np.stack(logs, axis=-1) + self._label_logs(beliefs))

    @lazy
    def _branches(self) -> list[GaussianSite]:
        """A site cannot be exact for one branch only, so such rows get a tiny variance."""
        branches = self.choice.branches() or []
        spreads = [
            np.where(np.isfinite(s.variances), s.variances, 0.0)
            / np.maximum((s.rows**2).sum(axis=-1), 1e-300)
            for s in branches
        ]
        widest = max((float(spread.max(initial=0.0)) for spread in spreads), default=0.0) or 1.0
        return [site.softened(_NEARLY_EXACT * widest) for site in branches]

    def _with_branches(self, sites: Sequence[Site]) -> Choice:
        spaces = self.spaces[self.choice.labelled :]
        return self.choice.with_options([SiteFactor(site, spaces, self.name) for site in sites])

    def _label_logs(self, beliefs: Sequence[Belief]) -> Array:
        return beliefs[1].log_table() if self.choice.labelled else np.zeros(self.choice.count)

    def _matched(self, beliefs: Sequence[Belief]) -> tuple[Site, Array]:
        """In natural parameters about the cavity's origin, where a flat cavity is no trouble."""
        cavity = self._natural_cavity(beliefs[0])
        shape, power = cavity.gradient.shape, self.power
        gradient, precision = cavity.gradient.T, batch_last(cavity.precision, shape[0])
        logs, means, covs, improper = [], [], [], np.zeros(shape[0], dtype=bool)
        for site in self._branches:
            own = site.canonical(cavity.origin).quadratic
            assert own is not None
            pull = gradient + power * own.gradient.T
            cov, log_det, definite = invert(precision + power * batch_last(own.precision, shape[0]))
            mean = np.einsum("ijn,jn->in", cov, pull)
            logs.append(
                power * (site.log_scale + own.level)
                + (np.einsum("in,in->n", mean, pull) - log_det) / 2
            )
            means.append(mean)
            covs.append(cov)
            improper |= ~definite
        if any_of(improper):
            raise ImproperBeliefError("a branch leaves a direction free; give it a prior", improper)
        masses = np.array(logs)
        masses -= masses.max(axis=0)
        weights = masses + np.atleast_2d(self._label_logs(beliefs)).T
        weights = np.exp(weights - weights.max(axis=0))
        weights /= weights.sum(axis=0)
        mean = np.einsum("kn,kin->in", weights, means)
        spread = sum(
            w * (cov + (m - mean)[:, None] * (m - mean))
            for w, m, cov in zip(weights, means, covs, strict=True)
        )
        bend = self._floored((invert(np.asarray(spread))[0] - precision) / power)
        slope = (np.einsum("ijn,jn->in", precision, mean) - gradient) / power
        quadratic = Quadratic(
            cavity.origin + mean.T, np.zeros(()), slope.T, np.moveaxis(bend, -1, 0)
        )
        return GaussianSite.flat(shape[1]).replace(quadratic=quadratic), (masses / power).T

    def _floored(self, bend: Array) -> Array:
        """Raise any precision that is below a share of the weakest branch's, in any direction.

        Negative ones leave neighbours with improper cavities, on which chains do not settle.
        """
        floor = batch_last(self._floor, bend.shape[-1])
        low = np.flatnonzero(~invert(bend - floor)[2])
        excess = np.moveaxis((bend - floor)[..., low], -1, 0)
        units = np.sqrt(
            diagonal(np.broadcast_to(self._units, (bend.shape[-1], *bend.shape[:2]))[low])
        )
        values, vectors = np.linalg.eigh(excess / outer(units, units))
        excess = (vectors * np.maximum(values, 0.0)[:, None]) @ vectors.mT * outer(units, units)
        bend[..., low] = floor[..., low] + np.moveaxis(excess, 0, -1)
        return (bend + bend.swapaxes(0, 1)) / 2

    @lazy
    def _units(self) -> Array:
        """The sum of the branches' precisions, with none of its diagonal at 0."""
        total = np.asarray(sum(self._precisions))
        return np.asarray(total + (diagonal(total) <= 0)[..., None] * np.eye(total.shape[-1]))

    @lazy
    def _precisions(self) -> list[Array]:
        return [site.derivatives(np.zeros(site.dimension))[1] for site in self._branches]

    @lazy
    def _floor(self) -> Array:
        """A share of the branches' parallel sum, which none of them falls below."""
        parallel = reduce(
            lambda a, b: a @ np.linalg.pinv(a + b, 1e-11, hermitian=True) @ b, self._precisions
        )
        return np.asarray(_FLOOR * (parallel + parallel.mT) / 2)

    def _natural_cavity(self, cavity: Belief) -> Quadratic:
        assert isinstance(cavity, GaussianBelief)
        site = cavity.unscaled_site()
        if site.quadratic is not None and not site.rows.size:
            return site.quadratic.broadcast_to(cavity.batch_shape)
        sharpest = max(
            float((s.rows**2 / s.variances[..., None]).max(initial=1e-300)) for s in self._branches
        )
        origin = site.quadratic.origin if site.quadratic else site.centre()
        quadratic = site.softened(_NEARLY_EXACT / sharpest).canonical(origin).quadratic
        assert quadratic is not None
        return quadratic.broadcast_to(cavity.batch_shape)


def _split_shared(branches: list[GaussianSite]) -> tuple[GaussianSite | None, list[GaussianSite]]:
    """The exact rows that all the branches have in the same places, and the branches without."""
    first = branches[0]
    if any(site.variances.shape[-1] != first.variances.shape[-1] for site in branches):
        return None, branches
    shared = np.ones(first.variances.shape[-1], dtype=bool)
    for site in branches:
        same = np.isclose(site.rows, first.rows, 1e-10, 0).all(axis=-1) & np.isclose(
            site.targets, first.targets, 1e-10, 0
        )
        same = same & (site.variances == 0)
        shared &= same.all(axis=tuple(range(same.ndim - 1)))
    if not any_of(shared):
        return None, branches

    def rows_of(site: GaussianSite, kept: Mask) -> tuple[Array, Array, Array]:
        return site.rows[..., kept, :], site.targets[..., kept], site.variances[..., kept]

    rest = [GaussianSite(*rows_of(s, ~shared), s.quadratic, s.log_scale) for s in branches]
    return GaussianSite(*rows_of(first, shared)), rest


def _row_basis(branches: list[GaussianSite]) -> Array:
    """As few of the branches' own rows as span them all, so that u keeps the user's units."""
    from scipy.linalg import qr

    rows = reduce(lambda a, b: a.multiply(b), branches).rows
    sample = rows.reshape(-1, *rows.shape[-2:])
    everything = np.eye(rows.shape[-1])
    if not sample.size:
        return everything
    unit = sample[0] / np.maximum(np.linalg.norm(sample[0], axis=-1, keepdims=True), 1e-300)
    _, triangle, order = qr(unit.T, mode="economic", pivoting=True)
    basis: Array = rows[
        ..., np.sort(order[: max(np.count_nonzero(np.abs(np.diag(triangle)) > 1e-9), 1)]), :
    ]
    # In a batch, the rows that serve the first element must serve all.
    left = rows - rows @ np.linalg.pinv(basis) @ basis
    spans = all_of(np.abs(left) <= 1e-9 * np.abs(rows).max(axis=-1, keepdims=True))
    independent = all_of(np.linalg.matrix_rank(basis) == basis.shape[-2])
    return basis if spans and independent and basis.shape[-2] < len(everything) else everything
