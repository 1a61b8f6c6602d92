"""The base of factors that say residual(channels) = Gaussian noise."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import ClassVar

import numpy as np

from lenticulum_core.arrays import (
    Array,
    Integers,
    Mask,
    all_of,
    any_of,
    diagonal,
    identity,
    join,
    matvec,
    subscript,
)
from lenticulum_core.beliefs.base import Belief
from lenticulum_core.beliefs.dirac import DiracBelief
from lenticulum_core.beliefs.gaussian import GaussianBelief
from lenticulum_core.beliefs.trivial import TrivialBelief
from lenticulum_core.errors import ContradictionError, ImproperBeliefError
from lenticulum_core.factor import Factor
from lenticulum_core.manifolds.product import Product, product_of
from lenticulum_core.mixtures.messages import Combinations, unwrapped, without_cavity
from lenticulum_core.nonlinear.differences import differentiate, differentiate_on
from lenticulum_core.nonlinear.losses import Loss, misfits, reweighted
from lenticulum_core.nonlinear.search import Landscape, find_modes, start_pattern
from lenticulum_core.reads import Reads
from lenticulum_core.sites.gaussian import GaussianSite

_NO_IDEA = 1e10  # the variance of a first guess
_ONE = np.ones(1)
_CHUNK = 512  # elements whose runs stay in cache


class LinearisedFactor(Factor):
    """noise(residual(z)), for z the coordinates of all the channels, laid end to end.

    A subclass defines :meth:`residual`, and sets ``noise`` to a site with targets of 0. In a graph
    the factor is linearised at the posterior, again and again. Alone, it looks for its branches
    from ``starts`` points, and answers with a Laplace Gaussian for each.
    """

    reads = Reads.POSTERIORS
    variational = False
    event_ndims: ClassVar[Mapping[str, int]] = {"noise": 0, "anchor": 1}
    noise: GaussianSite
    anchor: Array | None = None  # where to linearise first
    loss: Loss | None = None
    starts = 32
    tangential = True  # whether :meth:`linearise` gives the tangent at the mean
    ambiguous = False  # whether it leaves a point many :meth:`places`
    surrounds = False  # whether those go all round a ring or a sphere, evenly spaced
    multivalued = True  # whether messages that keep every branch are worth their time in a graph

    def residual(self, points: Array) -> Array:
        """(..., coordinates) to (..., residuals). The batch is the last of the leading axes."""
        raise NotImplementedError(f"{self!r} must define residual()")

    @property
    def domain(self) -> Product:
        """The channels' spaces as one."""
        return product_of(self.spaces)

    def jacobian(self, points: Array, scales: Array, columns: Integers) -> Array:
        """The derivatives by some coordinates of a step: (..., residuals, columns)."""
        if not self.domain.curved:
            return differentiate(self.residual, points, scales, columns)
        return differentiate_on(self.domain, self.residual, points, columns)

    def __init_subclass__(cls) -> None:
        if "linearise" in vars(cls) and "tangential" not in vars(cls):
            cls.tangential = False

    def as_linearised(self) -> LinearisedFactor:
        return self

    def places(self, target: int, points: Sequence[Array]) -> Array | None:
        """Values (n, ..., coordinates) of one channel that suit the others', if known."""
        return None

    def motion(self) -> Array | None:
        """The measured z, if the factor says that y = x·z; or with one channel, that x = z."""
        return None

    def offset_site(self, points: Sequence[Array], scales: Array = _ONE) -> GaussianSite:
        """The tangent at a value of each channel, in steps from there, before any loss."""
        z, noise = join(list(points), 1), self.noise
        with np.errstate(all="ignore"):
            residual = self.residual(z)
            rows = self.jacobian(z, scales, np.arange(self.domain.dimension))
        return noise.replace(rows=noise.rows @ rows, targets=-matvec(noise.rows, residual))

    def linearise(self, mean: Array, cov: Array) -> GaussianSite:
        """The linear site that stands for the factor where z ~ N(mean, cov)."""
        return self.tangent(mean, np.sqrt(np.abs(diagonal(cov))))

    def tangent(self, points: Array, scales: Array) -> GaussianSite:
        """The site of the residual's tangent at some points."""
        with np.errstate(all="ignore"):
            residual = self.residual(points)
            rows = self.jacobian(points, scales, np.arange(points.shape[-1]))
        return self.linear_site(self.noise, rows, residual, points)

    def linear_site(
        self, noise: GaussianSite, rows: Array, residual: Array, points: Array
    ) -> GaussianSite:
        """noise(residual + rows · (z − points))."""
        targets = matvec(rows, points) - residual
        if not all_of(finite := np.isfinite(targets)):
            bad = ~finite.all(axis=-1)
            where = np.broadcast_to(points, (*bad.shape, points.shape[-1]))[bad][0]
            error = ValueError(
                f"the function or its slope is not finite at {where}. "
                "Give a prior, or start=, within its domain."
            )
            error.where = bad  # type: ignore[attr-defined]
            raise error
        if self.loss is not None:
            squares = misfits(noise.replace(targets=matvec(noise.rows, residual)))
            return reweighted(
                self.replace(loss=None).linear_site(noise, rows, residual, points),
                squares,
                self.loss,
            )
        if noise.rows.ndim == 2 and all_of(noise.rows == identity(len(noise.rows))):
            return noise.replace(rows=rows, targets=targets)
        return noise.replace(rows=noise.rows @ rows, targets=matvec(noise.rows, targets))

    def first_guess(self) -> GaussianSite:
        """A very weak site, which gives a value to whatever the linear factors leave free."""
        size = sum(space.dimension for space in self.spaces)
        return GaussianSite(
            np.eye(size), 0.6 + 0.3 * start_pattern(1, size)[0], np.full(size, _NO_IDEA)
        )

    def sites(self, beliefs: Sequence[Belief] | None = None) -> Sequence[GaussianSite]:
        if beliefs is not None:
            return [self.linearise(*beliefs[0].moments())]
        return [
            self.first_guess() if self.anchor is None else self.tangent(self.anchor, np.zeros(1))
        ]

    def log_value(self, points: Sequence[Array]) -> Array:
        z = join(list(points), 1)
        with np.errstate(all="ignore"):
            residual = self.residual(z)
        if self.loss is not None:
            site = self.noise.replace(targets=matvec(self.noise.rows, residual))
            return reweighted(site, misfits(site), self.loss).log_value(np.zeros(site.dimension))
        if not all_of(self.noise.variances):  # exact rows hold only as well as an iteration settles
            slack = 1e-6 * (1 + np.abs(z).max(axis=-1, keepdims=True))
            mixed = matvec(self.noise.rows, residual)
            mixed = np.where((self.noise.variances == 0) & (np.abs(mixed) <= slack), 0.0, mixed)
            return np.fmax(
                self.noise.replace(rows=np.eye(mixed.shape[-1])).log_value(mixed), -np.inf
            )
        return np.fmax(self.noise.log_value(residual), -np.inf)

    def send(self, target: int, cavities: Sequence[Belief], rng: np.random.Generator) -> Belief:
        if self.domain.curved:
            from lenticulum_core.manifolds.charted import (
                send_on_chart,
            )  # which builds on this class

            return send_on_chart(self, target, cavities, rng)
        batch = np.broadcast_shapes(self.batch_shape, cavities[target].batch_shape)
        picks = Combinations(without_cavity(cavities, target), self.spaces, batch)
        sites = self.local_sites(picks, target, cavities[target])
        self.require_branches(sites)
        message = picks.message(sites, picks.columns[target], self.spaces[target])
        return message if self.multivalued else unwrapped(message)

    def integrate(self, cavities: Sequence[Belief], rng: np.random.Generator) -> Array:
        if self.domain.curved:
            from lenticulum_core.manifolds.charted import integrate_on_chart

            return integrate_on_chart(self, cavities)
        picks = Combinations(cavities, self.spaces, self.batch_shape)
        return picks.log_mass(self.local_sites(picks, 0, TrivialBelief()))

    def require_branches(self, sites: GaussianSite) -> None:
        """Raise ContradictionError for any element that has none."""
        if any_of(
            none := np.asarray(
                (np.broadcast_to(sites.log_scale, sites.batch_shape) == -np.inf).all(axis=(0, 1))
            )
        ):
            raise ContradictionError(
                f"{self!r} has no solution for the given values{subscript(none)}, from "
                f"{self.starts} starts. If there is one, give a belief to search around.",
                none,
            )

    def local_sites(self, picks: Combinations, target: int, cavity: Belief) -> GaussianSite:
        """The tangent at each branch, (branches, combinations, *batch); 0 where there is none.

        The ``cavity`` of the ``target`` guides the search, but weighs only if the others leave a
        continuum of solutions.
        """
        points, found, scales = self.modes(picks, target, cavity)
        if not any_of(found):
            return GaussianSite.flat(picks.dimension).scaled(np.full(found.shape, -np.inf))
        with np.errstate(all="ignore"):
            rows = self.jacobian(points, scales, np.arange(picks.dimension))
            residual = self.residual(points)
        rows, residual = (
            np.where(found[..., None, None], rows, 1.0),
            np.where(found[..., None], residual, 0.0),
        )
        known = [
            columns
            for columns, c in zip(picks.columns, picks.cavities, strict=True)
            if isinstance(c, DiracBelief)
        ]
        for columns in known:  # their slopes do not matter, and may not exist
            rows[..., columns] = 0.0
        rows = self._unfolded(rows, points, scales, found, picks)
        return self.linear_site(self.noise, rows, residual, points).scaled(
            np.where(found, 0.0, -np.inf)
        )

    def modes(self, picks: Combinations, target: int, cavity: Belief) -> tuple[Array, Mask, Array]:
        """Points (branches, combinations, *batch, coordinates), which of them count, and scales."""
        shape, height = (picks.count, *picks.batch), self.noise.variances.shape[-1]
        parts = [
            _outline(c, s.dimension, shape)
            for c, s in zip(picks.cavities, self.spaces, strict=True)
        ]
        free = [
            own
            for own, c in zip(picks.columns, picks.cavities, strict=True)
            if not isinstance(c, DiracBelief)
        ]
        if cavity.arrays() and isinstance(picks.cavities[target], TrivialBelief):
            hint = _outline(cavity, self.spaces[target].dimension, shape)
            parts[target] = hint if _flat_count(parts) > height else (*hint[:2], parts[target][2])
        if _flat_count(parts) > height:
            raise ImproperBeliefError(
                f"{self!r} has a continuum of solutions. Give beliefs about more channels, "
                "or about the one that is asked for."
            )
        centre, spread = (np.concatenate([part[i] for part in parts], axis=-1) for i in (0, 1))
        precision = np.zeros((len(centre), picks.dimension, picks.dimension))
        for own, part in zip(picks.columns, parts, strict=True):
            precision[:, own[:, None], own] = part[2]
        size = np.abs(centre).max(axis=-1, initial=0.0)
        size = np.where(size > 0, size, 1.0)
        scales = np.minimum(spread, np.minimum(size, 1.0)[:, None])
        points, found = centre[None], np.ones((1, len(centre)), dtype=bool)
        if free:
            points, found = self.flatten(shape)._search(
                centre, precision, spread, size, scales, np.concatenate(free)
            )
        return (
            points.reshape(-1, *shape, picks.dimension),
            found.reshape(-1, *shape),
            scales.reshape(*shape, -1),
        )

    def _search(
        self,
        centre: Array,
        precision: Array,
        spread: Array,
        size: Array,
        scales: Array,
        free: Integers,
    ) -> tuple[Array, Mask]:
        points, found = (
            np.repeat(centre[None], 2 * self.starts, 0),
            np.zeros((2 * self.starts, len(centre)), dtype=bool),
        )
        variances = np.broadcast_to(
            self.noise.variances, (len(centre), self.noise.variances.shape[-1])
        )
        for first in range(0, len(centre), _CHUNK):
            part = slice(first, first + _CHUNK)

            def placed(
                z: Array, at: Integers, first: int = first
            ) -> tuple[LinearisedFactor, Array]:
                full = centre[first + at]
                full[:, free] = z
                return self.take(first + at), full

            def residual(z: Array, at: Integers) -> Array:
                factor, full = placed(z, at)
                return matvec(factor.noise.rows, factor.residual(full))

            def jacobian(z: Array, at: Integers, first: int = first) -> Array:
                factor, full = placed(z, at)
                return factor.noise.rows @ factor.jacobian(full, scales[first + at], free)

            given = (
                centre[part, free],
                precision[part, free[:, None], free],
                spread[part, free],
                size[part],
            )
            with np.errstate(all="ignore"):
                modes = find_modes(
                    Landscape(residual, jacobian, variances[part], *given), self.starts
                )
            if any_of(
                modes.stalled & ~modes.found.any(axis=0) & (variances[part] > 0).all(axis=-1)
            ):
                raise self._at_a_fold()
            points[: len(modes.points), part, free], found[: len(modes.found), part] = (
                modes.points,
                modes.found,
            )
        count = max(int(found.sum(axis=0).max(initial=0)), 1)
        return np.where(found[:count, :, None], points[:count], points[0]), found[:count]

    def _unfolded(
        self, rows: Array, points: Array, scales: Array, found: Mask, picks: Combinations
    ) -> Array:
        """At a fold the slope vanishes. An exact answer is still a point; no other is Gaussian."""
        flat = [
            own
            for own, c in zip(picks.columns, picks.cavities, strict=True)
            if isinstance(c, TrivialBelief)
        ]
        if sum(map(len, flat)) != rows.shape[-2]:
            return rows
        columns = np.concatenate(flat)
        nearby = points + 1e-5 * scales * start_pattern(1, points.shape[-1])[0] * np.isin(
            np.arange(points.shape[-1]), columns
        )
        with np.errstate(all="ignore"):
            beside = self.jacobian(nearby, scales, columns)
            here = np.linalg.det(rows[..., columns])
            fold = found & (np.abs(np.linalg.det(beside) - here) >= 10 * np.abs(here))
        exact = not any_of(self.noise.variances) and not any(
            isinstance(c, GaussianBelief) for c in picks.cavities
        )
        if any_of(fold) and not exact:
            raise self._at_a_fold()
        rows[..., columns] = np.where(
            fold[..., None, None], 1e-100 * np.eye(len(columns)), rows[..., columns]
        )
        return rows

    def _at_a_fold(self) -> ImproperBeliefError:
        return ImproperBeliefError(
            f"{self!r} is at or beyond a tangent point, where its slope vanishes and no Gaussian "
            "describes the answer. Give that channel a prior in a graph, or use samples."
        )


def _outline(cavity: Belief, size: int, shape: tuple[int, ...]) -> tuple[Array, Array, Array]:
    """A cavity's centre, standard deviations and precision, as flat batches."""
    centre: Array
    spread: Array
    precision: Array
    if isinstance(cavity, TrivialBelief):
        centre, spread, precision = np.zeros(size), np.full(size, np.inf), np.zeros((size, size))
    elif isinstance(cavity, DiracBelief):
        centre, spread, precision = cavity.point, np.zeros(size), np.eye(size)
    else:
        if all_of(cavity.proper()):
            cavity = GaussianBelief.from_moments(*cavity.moments(), cavity.space)
        site = (
            cavity.unscaled_site()
            if isinstance(cavity, GaussianBelief)
            else GaussianSite.flat(size)
        )
        centre = site.centre()
        precision = site.softened(1e-16).derivatives(centre)[1]
        spread = np.full(size, np.inf)
        if all_of(cavity.proper()):
            spread = np.sqrt(diagonal(cavity.moments()[1])) + 1e-9 * np.abs(centre) + 1e-150
    count = math.prod(shape)
    return (
        np.broadcast_to(centre, (*shape, size)).reshape(count, size),
        np.broadcast_to(spread, (*shape, size)).reshape(count, size),
        np.broadcast_to(precision, (*shape, size, size)).reshape(count, size, size),
    )


def _flat_count(parts: Sequence[tuple[Array, Array, Array]]) -> int:
    """The most directions that the cavities leave free in any element."""
    count = 0
    for _, spread, precision in parts:
        if not all_of(spread < np.inf) or not any_of(precision):
            ranks = (
                np.linalg.matrix_rank(precision).min(initial=len(spread.T))
                if any_of(precision)
                else 0
            )
            count += spread.shape[-1] - int(ranks)
    return count
