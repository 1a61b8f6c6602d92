"""Expectation propagation for any likelihood of one number."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from lenticulum_core.arrays import Array, Integers, Mask, Shape, all_of, any_of, log_sum_exp
from lenticulum_core.beliefs.base import Belief
from lenticulum_core.beliefs.categorical import CategoricalBelief
from lenticulum_core.beliefs.dirac import DiracBelief
from lenticulum_core.beliefs.gaussian import GaussianBelief
from lenticulum_core.beliefs.pointwise import PointwiseBelief
from lenticulum_core.beliefs.sample import SampleBelief
from lenticulum_core.beliefs.trivial import TrivialBelief
from lenticulum_core.discrete import Discrete
from lenticulum_core.errors import ContradictionError, ImproperBeliefError
from lenticulum_core.factor import Factor
from lenticulum_core.products import log_overlap
from lenticulum_core.reads import Reads
from lenticulum_core.sites.base import Site
from lenticulum_core.sites.gaussian import GaussianSite
from lenticulum_core.sites.table import TableSite
from lenticulum_core.spaces import Real, Space
from lenticulum_core.tilting import Tilted, integrate_tilted
from lenticulum_core.verbs import pushforward

_ONE = np.ones(1)
_AS_GOOD_AS_FLAT = 1e12  # times the variance of the guess


class _Term(NamedTuple):
    """weight · x is a term of u, and x has this cavity, which is a stand-in where it is flat."""

    weight: float
    mean: Array
    var: Array
    flat: Any = np.False_


class ScalarFactor(Factor):
    """A likelihood of u = Σ weights[i] · xᵢ + offset, whose messages stay Gaussian.

    The xᵢ are the first channels, all scalars. One more channel, if there is one, is a discrete
    *label* that the likelihood also depends on. A subclass defines :meth:`log_likelihood`, and
    :meth:`tilt` too if it knows the moments in closed form.

    If ``joint``, the xᵢ share one site and stay correlated; otherwise each gets its own.
    """

    reads = Reads.CAVITIES
    event_ndims: ClassVar[Mapping[str, int]] = {"offset": 0, "power": 0}
    weights: tuple[float, ...] = (1.0,)
    joint = True
    offset: Array = np.zeros(())
    power: Array = np.ones(())

    def log_likelihood(self, u: Array, label: Integers | None) -> Array:
        """Its value at points whose last axes are the batch, given the code of the label."""
        raise NotImplementedError(f"{self!r} must define log_likelihood()")

    def landmarks(self) -> Sequence[Array]:
        """Values of u at which the likelihood may peak or break."""
        return ()

    def guess(self) -> tuple[Array | float, Array | float]:
        """A mean and a generous variance for u, to start from where nothing else is known."""
        return 0.0, 100.0

    def tilt(self, mean: Array, var: Array, label: Integers | None) -> Tilted:
        """The moments of N(u; mean, var) · likelihood ** power, by quadrature."""
        shape = np.broadcast_shapes(
            mean.shape, var.shape, getattr(label, "shape", ()), self.batch_shape
        )
        mean, var, *marks = (_flat(a, shape) for a in (mean, var, *self.landmarks()))
        factor, codes = self.flatten(shape), None if label is None else _flat(label, shape)

        def logs(u: Array, elements: Integers) -> Array:
            some = factor.take(elements)
            return some.power * some.log_likelihood(u, None if codes is None else codes[elements])

        known = var == 0
        tilted = np.array([np.zeros(len(var)), np.zeros(len(var)), np.ones(len(var))])
        if any_of(known):
            with np.errstate(all="ignore"):
                values = logs(mean[None, known], np.flatnonzero(known))[0]
            tilted[0, known] = np.fmax(values, -np.inf)
        rest = np.flatnonzero(~known)
        marked = np.reshape(marks, (len(marks), len(var)))[:, rest]
        tilted[:, rest] = integrate_tilted(
            lambda u, at: logs(u, rest[at]), mean[rest], var[rest], marked
        )
        return Tilted(*tilted.reshape(3, *shape))

    @property
    def groups(self) -> tuple[tuple[str, ...], ...]:
        count = len(self.weights) if self.joint else 1
        return (self.channels[:count], *((name,) for name in self.channels[count:]))

    def infer_spaces(self, known: Mapping[str, Space]) -> tuple[Space, ...]:
        count = len(self.weights)
        labels = [known.get(name) for name in self.channels[count:]]  # a bare Dirac is on Real
        return (
            *(known.get(name, Real()) for name in self.channels[:count]),
            *(space if isinstance(space, Discrete) else Discrete(2) for space in labels),
        )

    def bind(self, spaces: tuple[Space, ...], batch_ndim: int) -> Self:
        for position, (name, space) in enumerate(zip(self.channels, spaces, strict=True)):
            if position < len(self.weights) and not Real().suits(space):
                raise ValueError(f"{name} must be a scalar, not in {space}; Dot makes one")
            if position == len(self.weights) and not isinstance(space, Discrete):
                raise ValueError(f"{name} must be in a Discrete space, not in {space}")
        return super().bind(spaces, batch_ndim)

    def raised(self, power: Array) -> Self:
        return self.replace(power=power)

    def view(self, group: int, belief: Belief) -> Belief:
        """A joint belief matters only through Σ weights[i] · xᵢ."""
        if not self._summed(group):
            return belief
        weights = np.array(self.weights)
        if not all_of(belief.proper()):
            return pushforward(weights, belief)
        mean, cov = belief.moments()
        var = np.maximum(cov.reshape(*cov.shape[:-2], -1) @ np.outer(weights, weights).ravel(), 0.0)
        return GaussianBelief.from_moments(
            (mean @ weights)[..., None], var[..., None, None], Real()
        )

    def lift(self, group: int, site: Site) -> Site:
        if not (self._summed(group) and isinstance(site, GaussianSite)):
            return site
        return site.along(np.array([self.weights]))

    def sites(self, beliefs: Sequence[Belief] | None = None) -> Sequence[Site]:
        label = self._label_space()
        if beliefs is None:
            inputs = len(self.groups) - (label is not None)
            table = (
                [TableSite(np.zeros(label.size), label.shape, logarithmic=True)] if label else []
            )
            return [*[GaussianSite.flat(1)] * inputs, *table]
        terms = self._terms(beliefs, self._group_weights())
        return self._update(terms, beliefs[-1] if label else None)[1]

    def log_value(self, points: Sequence[Array]) -> Array:
        u = sum((w * x[..., 0] for w, x in zip(self.weights, points, strict=False)), self.offset)
        return self.log_likelihood(
            u, points[-1][..., 0].astype(np.intp) if self._label_space() else None
        )

    def free_energy(self, beliefs: Sequence[Belief]) -> Array:
        return -self._log_mass(beliefs, self._group_weights())

    def integrate(self, cavities: Sequence[Belief], rng: np.random.Generator) -> Array:
        for target, cavity in enumerate(cavities[: len(self.weights)]):
            if _is_points(cavity):
                return log_overlap(cavity, self.send(target, cavities, rng))
        return self._log_mass(cavities, self.weights)

    def send(self, target: int, cavities: Sequence[Belief], rng: np.random.Generator) -> Belief:
        if target < len(self.weights) and _is_points(cavities[target]):
            return _Pointwise(self, target, cavities)
        if isinstance(states := self.spaces[target], Discrete) and any(
            map(_is_points, cavities[:-1])
        ):
            labels = [
                DiracBelief.at(np.array([code], float), states) for code in range(states.size)
            ]
            logs = [self.integrate([*cavities[:-1], label], rng) for label in labels]
            return CategoricalBelief.proportional(np.stack(logs, axis=-1), states)
        terms = self._terms(cavities, self.weights, _AS_GOOD_AS_FLAT)
        space, label = self.spaces[target], cavities[-1] if self._label_space() else None
        others_flat: Any = reduce(
            np.logical_or, (t.flat for i, t in enumerate(terms) if i != target), np.False_
        )
        if isinstance(space, Discrete):
            self._require_cavity(others_flat)
            return CategoricalBelief.proportional(self._by_label(terms).log_mass, space)
        tilted, sites = self._update(terms, label)
        # Without a cavity, only a likelihood that has moments of its own can be projected.
        informative = (tilted.ratio > 1e-6) & (np.abs(tilted.ratio - 1) > 1e-9)
        self._require_cavity(terms[target].flat & ~others_flat & informative)
        site = sites[target]
        assert isinstance(site, GaussianSite)
        return GaussianBelief.from_site(
            site.only(~others_flat) if any_of(others_flat) else site, space
        )

    def _summed(self, group: int) -> bool:
        return group == 0 and self.joint and len(self.weights) > 1

    def _group_weights(self) -> tuple[float, ...]:
        return (1.0,) if self._summed(0) else self.weights

    def _label_space(self) -> Discrete | None:
        return self.spaces[-1] if isinstance(self.spaces[-1], Discrete) else None

    def _require_cavity(self, missing: Any) -> None:
        if any_of(missing):
            raise ImproperBeliefError(
                f"{self!r} has no Gaussian message while its input is flat. Give a belief about "
                "that channel too, or a prior in the graph.",
                np.asarray(missing),
            )

    def _terms(
        self, cavities: Sequence[Belief], weights: Sequence[float], widen: float = 1.0
    ) -> list[_Term]:
        terms = []
        for weight, cavity in zip(weights, cavities, strict=False):
            if all_of(cavity.proper()):
                mean, cov = cavity.moments()
                terms.append(_Term(weight, mean[..., 0], cov[..., 0, 0]))
                continue
            centre, spread = self.guess()
            centre = (centre - self.offset) / weight if len(weights) == 1 else 0.0
            terms.append(_Term(weight, *_with_stand_in(cavity, centre, widen * spread)))
        return terms

    def _totals(self, terms: Sequence[_Term]) -> tuple[Array, Array]:
        mean = sum((term.weight * term.mean for term in terms), self.offset)
        return np.asarray(mean), np.asarray(reduce(np.add, (t.weight**2 * t.var for t in terms)))

    def _by_label(self, terms: Sequence[_Term]) -> Tilted:
        """The moments under each label, along a last axis."""
        space, totals = self._label_space(), self._totals(terms)
        assert space is not None
        each = [self.tilt(*totals, np.array(code)) for code in range(space.size)]
        return Tilted(*(np.stack(parts, axis=-1) for parts in zip(*each, strict=True)))

    def _tilted(self, terms: Sequence[_Term], label: Belief | None) -> tuple[Tilted, Array | None]:
        """The moments of u, and the log-mass under each label unless that is known."""
        if label is None:
            return self.tilt(*self._totals(terms), None), None
        if isinstance(label, DiracBelief):
            return self.tilt(*self._totals(terms), label.point[..., 0].astype(np.intp)), None
        each = self._by_label(terms)
        logs = each.log_mass + (0.0 if isinstance(label, TrivialBelief) else label.log_table())
        log_mass = log_sum_exp(logs)
        weights = np.exp(logs - np.where(log_mass > -np.inf, log_mass, 0.0)[..., None])
        shift = (weights * each.shift).sum(axis=-1)
        ratio = (weights * (each.ratio + (each.shift - shift[..., None]) ** 2)).sum(axis=-1)
        # Labels of equal weight, whose probabilities sum to 1, say exactly nothing.
        silent = np.abs(shift) + np.abs(ratio - 1) < 1e-13
        return Tilted(log_mass, shift * ~silent, np.where(silent, 1.0, ratio)), each.log_mass

    def _update(self, terms: Sequence[_Term], label: Belief | None) -> tuple[Tilted, list[Site]]:
        tilted, by_label = self._tilted(terms, label)
        if any_of(impossible := tilted.log_mass == -np.inf):
            raise ContradictionError(
                f"{self!r} is zero wherever its input can be. Correct the data, or allow noise.",
                np.asarray(impossible),
            )
        sites: list[Site] = list(_matching_sites(terms, tilted, self.power))
        if space := self._label_space():
            logs = np.zeros(space.size) if by_label is None else by_label / self.power[..., None]
            sites.append(TableSite(logs, space.shape, logarithmic=True))
        return tilted, sites

    def _log_mass(self, cavities: Sequence[Belief], weights: Sequence[float]) -> Array:
        terms = self._terms(cavities, weights, _AS_GOOD_AS_FLAT)
        tilted, _ = self._tilted(terms, cavities[-1] if self._label_space() else None)
        logs = tilted.log_mass
        for term in terms:
            if any_of(term.flat):  # a wide Gaussian is the flat measure times its own height
                height = np.log(2 * np.pi * np.where(term.flat, term.var, 1.0)) / 2
                logs = np.where(
                    term.flat, np.where(tilted.ratio < 1e-6, logs + height, np.inf), logs
                )
        return logs


class _Pointwise(PointwiseBelief):
    """The exact message to one channel, for a cavity of samples. The others count as Gaussians."""

    event_ndims: ClassVar[Mapping[str, int]] = {"factor": 0, "centre": 0, "spread": 0, "label": 0}

    def __init__(self, factor: ScalarFactor, target: int, cavities: Sequence[Belief]) -> None:
        terms = factor._terms(cavities, factor.weights)
        others = [term for index, term in enumerate(terms) if index != target]
        factor._require_cavity(reduce(np.logical_or, (term.flat for term in others), np.False_))
        self.factor, self.weight, self.space = factor, terms[target].weight, factor.spaces[target]
        self.centre, self.spread = (
            np.asarray(sum(t.weight * t.mean for t in others)),
            np.asarray(sum(t.weight**2 * t.var for t in others)),
        )
        self.label = cavities[-1] if factor._label_space() else None

    def log_density(self, points: Array) -> Array:
        term = _Term(1.0, self.centre + self.weight * points[..., 0], self.spread * 1.0)
        return self.factor._tilted([term], self.label)[0].log_mass


def _is_points(cavity: Belief) -> bool:
    return isinstance(cavity, SampleBelief) or isinstance(
        getattr(cavity, "components", None), DiracBelief
    )


def _flat(array: Any, shape: Shape) -> Any:
    return np.broadcast_to(array, shape).reshape(-1)


def _with_stand_in(
    cavity: Belief, mean: Array | float, var: Array | float
) -> tuple[Array, Array, Mask]:
    """A scalar cavity's mean and variance, the given ones where it is flat; and where that is."""
    flat = ~cavity.proper()
    if not isinstance(cavity, GaussianBelief):
        return np.asarray(mean), np.asarray(var), flat
    site = cavity.unscaled_site()
    soft = site.replace(variances=np.where(site.variances == 0, np.inf, site.variances))
    gradient, precision = soft.derivatives(np.zeros(1))
    if any_of(growing := flat & ((precision[..., 0, 0] != 0) | (gradient[..., 0] != 0))):
        raise ImproperBeliefError("its cavity grows without bound", np.asarray(growing))
    centre, spread = np.broadcast_arrays(mean, var, flat)[:2]
    stand_in = GaussianSite(_ONE[None], centre[..., None], spread[..., None]).only(flat)
    means, covs = cavity.from_site(site.multiply(stand_in), cavity.space).moments()
    return means[..., 0], covs[..., 0, 0], flat


def _matching_sites(terms: Sequence[_Term], tilted: Tilted, power: Array) -> list[GaussianSite]:
    """For each xᵢ, the site that gives its cavity the mean and variance of the tilted belief.

    About the new mean, the site's slope is the one that cancels the cavity's.
    """
    parts = [term.weight**2 * term.var for term in terms]
    total = reduce(np.add, parts)
    if not all_of(total):  # u is known, and nothing can be learned
        parts = [np.where(total > 0, part, 1.0) for part in parts]
        total = reduce(np.add, parts)
    slope = tilted.shift * (np.abs(tilted.shift) > 1e-15) / np.sqrt(total)
    shrinkage, sites = (1 - tilted.ratio) / power, []
    for index, term in enumerate(terms):
        # Summing the others, rather than subtracting this one, keeps a wide cavity's digits.
        left = reduce(np.add, parts[:index] + parts[index + 1 :], tilted.ratio * parts[index])
        gradient = term.weight * slope
        centre = term.mean + term.var * gradient
        sites.append(
            GaussianSite.scalar(centre, gradient / power, term.weight**2 * shrinkage / left)
        )
    return sites
