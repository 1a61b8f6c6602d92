"""A weighted sum of beliefs."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import reduce
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from lenticulum_core.arrays import (
    Array,
    Integers,
    Mask,
    all_of,
    any_of,
    log,
    log_sum_exp,
    subscript,
)
from lenticulum_core.batching import lazy, rearranged, side_by_side
from lenticulum_core.beliefs.base import Belief
from lenticulum_core.beliefs.categorical import checked_weights, tabled
from lenticulum_core.beliefs.dirac import DiracBelief
from lenticulum_core.beliefs.gaussian import GaussianBelief
from lenticulum_core.beliefs.sample import SampleBelief
from lenticulum_core.beliefs.tangent import TangentGaussian, gaussian_at
from lenticulum_core.beliefs.trivial import TrivialBelief
from lenticulum_core.discrete import Discrete
from lenticulum_core.errors import ContradictionError, NoRuleError
from lenticulum_core.mixtures.reduction import merged
from lenticulum_core.sites.gaussian import GaussianSite, aligned
from lenticulum_core.spaces import Curved, Real, Space, common_space

_ZERO = np.zeros(())


class MixtureBelief(Belief):
    """Σ weights[k] · components[k]. The weights (..., k) are normalised for you.

    ``components`` is a list of beliefs, or one batch whose last axis runs over them. An improper
    component counts with the scale that it has. ``discarded`` is the weight that :meth:`reduce`
    pruned to make this belief.
    """

    event_ndims: ClassVar[Mapping[str, int]] = {"log_weights": 1}
    components: Belief
    log_weights: Array
    discarded: Array = _ZERO

    def __init__(
        self,
        components: Belief | Sequence[Belief],
        weights: ArrayLike | None = None,
        *,
        log: ArrayLike | None = None,
    ) -> None:
        if isinstance(components, Belief):
            if not components.batch_shape or isinstance(components, MixtureBelief):
                raise ValueError(
                    f"components must be a list or a batch of plain beliefs, not {components!r}"
                )
            batch, logs = components, mixing_logs(weights, log, components.batch_shape[-1])
        else:
            batch, logs = _joined(list(components), mixing_logs(weights, log, len(components)))
        self.__dict__.update(self.weighted(batch, logs).__dict__)

    @classmethod
    def weighted(cls, components: Belief, logs: Array) -> MixtureBelief:
        """From trusted log-weights. An infinite one, as of a point mass that is hit, takes all."""
        shape = np.broadcast_shapes(components.batch_shape, logs.shape)
        logs = normalised_logs(np.broadcast_to(logs, shape))
        belief = object.__new__(cls)
        belief.components, belief.log_weights = components.broadcast_to(shape), logs
        belief.space = components.space
        return belief

    @classmethod
    def of(cls, belief: Belief) -> MixtureBelief:
        """Any belief as a mixture: of its samples, or of itself alone."""
        if isinstance(belief, MixtureBelief):
            return belief
        if isinstance(belief, SampleBelief):
            return cls.weighted(DiracBelief.at(belief.points, belief.space), belief.log_weights)
        return cls.weighted(belief.reshape((*belief.batch_shape, 1)), np.zeros(1))

    @classmethod
    def from_sites(cls, sites: GaussianSite, space: Space) -> MixtureBelief:
        """The belief proportional to the sum of sites over their last batch axis."""
        return cls.weighted(*weighed_components(sites, space))

    @property
    def weights(self) -> Array:
        """(..., k), summing to 1."""
        return np.exp(self.log_weights)

    @property
    def size(self) -> int:
        """The number of components."""
        return int(self.log_weights.shape[-1])

    @property
    def atomic(self) -> bool:
        return self.components.atomic

    def _shown(self) -> Mapping[str, object]:
        if self.batch_shape or self.size > 4:
            return {"size": self.size}
        return {
            "weights": self.weights,
            "components": [self.components[k] for k in range(self.size)],
        }

    def reduce(self, max_components: int | None = None, *, prune: float = 0.0) -> MixtureBelief:
        """Drop the components lighter than ``prune``, then merge down to ``max_components``.

        Merging is by Runnalls' criterion, gives Gaussians, and keeps the mean and covariance.
        """
        limit = self.size if max_components is None else operator.index(max_components)
        if limit < 1 or not 0 <= prune < 1:
            raise ValueError("max_components must be at least 1, and prune from 0 to below 1")
        kept = self.heaviest(self.size, prune)
        if kept.size <= limit:
            return kept
        weights, means, covs = merged(kept.weights, *kept.component_moments(), limit, self.space)
        reduced = self.weighted(gaussian_at(means, covs, self.space), log(weights))
        return reduced.replace(discarded=kept.discarded)

    def heaviest(self, count: int, prune: float = 0.0) -> MixtureBelief:
        """At most ``count`` components, none of weight 0 or below ``prune``, and at least one."""
        weights = self.weights
        order = np.argsort(-weights, axis=-1, kind="stable")
        kept = (np.argsort(order, axis=-1) < count) & (weights > 0)
        kept &= weights >= np.minimum(prune, weights.max(axis=-1, keepdims=True))
        index = np.sort(order[..., : kept.sum(axis=-1).max(initial=1)], axis=-1)
        logs = np.take_along_axis(np.where(kept, self.log_weights, -np.inf), index, axis=-1)
        components = rearranged(self.components, lambda at: np.take_along_axis(at, index, axis=-1))
        return self.weighted(components, logs).replace(discarded=(weights * ~kept).sum(axis=-1))

    def component_moments(self) -> tuple[Array, Array]:
        """The means (..., k, d) and covariances (..., k, d, d)."""
        means, covs = self._living().moments()
        return self.components._full(means, 1), self.components._full(covs, 2)

    def arrays(self) -> list[tuple[Array, int]]:
        return [(self.log_weights, 1), *((a, ndim + 1) for a, ndim in self.components.arrays())]

    def with_arrays(self, arrays: Iterator[Array]) -> Self:
        logs = next(arrays)
        components = self.components.with_arrays(arrays)
        return self.replace(log_weights=logs, components=components, discarded=_ZERO)

    @lazy
    def layout(self) -> Any:
        return type(self), self.size, self.components.layout

    def on(self, space: Space) -> Self:
        return self.replace(components=self.components.on(space), space=space)

    def proper(self) -> Mask:
        return np.asarray(self._living().proper().all(axis=-1))

    def moments(self) -> tuple[Array, Array]:
        if isinstance(self.space, Discrete):
            return tabled(self).moments()
        return self.space.pooled(self.weights, *self.component_moments())

    def log_table(self) -> Array:
        return log_sum_exp((self.components.log_table() + self.log_weights[..., None]).mT)

    def log_density(self, points: Array) -> Array:
        return log_sum_exp(self.log_weights + self._living().log_density(points[..., None, :]))

    def log_weight(self, points: Array) -> Array:
        if isinstance(self.components, DiracBelief):
            return super().log_weight(points)
        return log_sum_exp(self.log_weights + self.components.log_weight(points[..., None, :]))

    def draw(self, rng: np.random.Generator, count: int) -> Array:
        total, flat = math.prod(self.batch_shape), self._living()
        labels = np.broadcast_to(np.arange(self.size), self.log_weights.shape)[..., None]
        picker = SampleBelief(labels, self.weights)
        chosen = picker.draw(rng, count)[..., 0].astype(int)
        firsts = self.size * np.arange(total).reshape(self.batch_shape)
        return np.asarray(flat.reshape((total * self.size,)).take(firsts + chosen).draw(rng, 1)[0])

    def marginalize(self, keep: Integers, space: Space) -> Belief:
        if all_of(self.proper()):
            return self.weighted(self._living().marginalize(keep, space), self.log_weights)
        return self.from_sites(self.sites().marginal(keep, strict=False), space)

    def condition(self, given: Integers, values: Array, rest: Integers, space: Space) -> Belief:
        clamp = GaussianSite.point(values[..., None, :]).place(given, self.space.dimension)
        return self.from_sites(self.sites().multiply(clamp).marginal(rest, strict=False), space)

    def transform(self, function: Callable[[Array], ArrayLike]) -> Belief:
        if isinstance(self.space, Discrete):
            return tabled(self).transform(function)
        return self.weighted(self.components.transform(function), self.log_weights)

    def sites(self) -> GaussianSite:
        """The weighted components, along the last batch axis."""
        site = self.components.site()
        if not isinstance(site, GaussianSite):
            raise self._no_rule(
                "rule for this unless its components are Gaussians or points on Real",
                "Use project(SampleBelief(belief.sample(rng, n))).",
            )
        return site.scaled(self.log_weights)

    def _living(self) -> Belief:
        """The components, with the heaviest in place of any of weight 0, which may be anything."""
        if not any_of(dead := self.log_weights == -np.inf):
            return self.components
        index = np.where(
            dead, self.log_weights.argmax(axis=-1, keepdims=True), np.arange(self.size)
        )
        return rearranged(self.components, lambda at: np.take_along_axis(at, index, axis=-1))


def weighed_components(sites: GaussianSite, space: Space) -> tuple[Belief, Array]:
    """Sites as beliefs, and the logarithms of the factors by which they exceed those."""
    sites = sites.compress(strict=False)
    components = GaussianBelief.from_site(sites, space)
    logs = sites.log_scale + (sites.quadratic.level if sites.quadratic else 0.0)
    if sites.quadratic is not None:  # rows alone are normalised already, once compressed
        logs = logs + np.where(components.proper(), components.unscaled_site().log_integral(), 0.0)
    return components, logs


def normalised_logs(logs: Array) -> Array:
    """Log-weights that sum to 1 over the last axis."""
    infinite = logs == np.inf
    if any_of(infinite):
        if any_of(infinite.sum(axis=-1) > 1):
            raise NoRuleError(
                "several branches have infinite weight, so they cannot be compared. Give every "
                "variable a prior, and exact relations a variance."
            )
        logs = np.where(infinite.any(axis=-1, keepdims=True), log(infinite * 1.0), logs)
    top = logs.max(axis=-1, keepdims=True)
    if any_of(empty := top[..., 0] == -np.inf):
        raise ContradictionError(
            f"no branch{subscript(empty)} is possible. Correct the data, or allow for noise.", empty
        )
    shifted: Array = logs - top
    return shifted - log_sum_exp(shifted)[..., None]


def mixing_logs(weights: ArrayLike | None, logs: ArrayLike | None, count: int) -> Array:
    """Users' weights for this many components, checked, as logarithms; by default equal."""
    if count == 0:
        raise ValueError("a mixture needs at least one component")
    if weights is None and logs is None:
        return np.zeros(count)
    values, logarithmic = checked_weights(weights, logs, "weights")
    values = values if logarithmic else log(values)
    if values.shape[-1:] != (count,):
        raise ValueError(f"there are {count} components, but the weights have shape {values.shape}")
    if any_of(values.max(axis=-1) == -np.inf):
        raise ValueError("the weights are all zero")
    return values


def shared_space(beliefs: Sequence[Belief]) -> Space:
    """The space of some beliefs, in which plain points follow the others."""
    leader = next((b for b in beliefs if not isinstance(b.space, Real)), beliefs[0])
    return reduce(common_space, (belief.beside(leader).space for belief in beliefs))


def _joined(beliefs: list[Belief], logs: Array) -> tuple[Belief, Array]:
    """All the components of some beliefs as one batch, and their log-weights."""
    for belief in beliefs:
        if not isinstance(belief, Belief):
            raise TypeError(f"a component must be a belief, not {type(belief).__name__}")
    sized = [belief for belief in beliefs if not isinstance(belief, TrivialBelief)] or beliefs
    space = shared_space(sized)
    if len(sized) < len(beliefs) and not isinstance(space, Real | Curved):
        raise NoRuleError(
            f"a mixture on {space} cannot hold a TrivialBelief. Combine it with a prior."
        )
    flat: Belief = GaussianBelief.from_site(GaussianSite.flat(space.dimension), space.tangent)
    if isinstance(space, Curved) and isinstance(flat, GaussianBelief):
        flat = TangentGaussian(space.identity(), flat, space)
    parts = [
        MixtureBelief.of(flat if isinstance(b, TrivialBelief) else b.on(space)) for b in beliefs
    ]
    batch = np.broadcast_shapes(logs.shape[:-1], *(part.batch_shape for part in parts))
    own = [
        np.broadcast_to(p.log_weights + logs[..., i, None], (*batch, p.size))
        for i, p in enumerate(parts)
    ]
    components = [part.components.broadcast_to((*batch, part.size)) for part in parts]
    return side_by_side(of_one_layout(components)), np.concatenate(own, axis=-1)


def of_one_layout(beliefs: list[Belief]) -> list[Belief]:
    """The same batches, converted as far as it takes to join them."""
    if all(belief.layout == beliefs[0].layout and belief.arrays() for belief in beliefs):
        return beliefs
    space = beliefs[0].space
    if not isinstance(space, Real | Curved) or not all(
        isinstance(belief, GaussianBelief | TangentGaussian | DiracBelief) for belief in beliefs
    ):
        kinds = sorted({type(belief).__name__ for belief in beliefs})
        raise NoRuleError(f"one mixture cannot hold all of {kinds}. Use project() on them.")
    if all(all_of(belief.proper()) for belief in beliefs):
        return [gaussian_at(*b.moments(), space).broadcast_to(b.batch_shape) for b in beliefs]
    if space.curved:
        raise NoRuleError(
            f"a mixture on {space} needs proper components. Combine each with a prior."
        )
    sites = aligned([belief.site() for belief in beliefs])  # type: ignore[misc]
    return [
        GaussianBelief.from_site(s, space).broadcast_to(b.batch_shape)
        for s, b in zip(sites, beliefs, strict=True)
    ]
