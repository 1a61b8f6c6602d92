"""``mix``, and the rules that multiply and compare mixtures."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from lenticulum_core.arrays import Array, all_of, log_sum_exp
from lenticulum_core.batching import rearranged
from lenticulum_core.beliefs.base import Belief
from lenticulum_core.beliefs.categorical import CategoricalBelief
from lenticulum_core.beliefs.derived import Blend
from lenticulum_core.beliefs.dirac import DiracBelief, same
from lenticulum_core.beliefs.gaussian import GaussianBelief
from lenticulum_core.beliefs.mixture import (
    MixtureBelief,
    mixing_logs,
    normalised_logs,
    shared_space,
    weighed_components,
)
from lenticulum_core.beliefs.pointwise import PointwiseBelief
from lenticulum_core.beliefs.sample import SampleBelief
from lenticulum_core.beliefs.trivial import TrivialBelief
from lenticulum_core.discrete import Discrete
from lenticulum_core.distance import belief_distance
from lenticulum_core.products import combine, joint_batch, log_overlap, log_product
from lenticulum_core.spaces import common_space

_NEGLIGIBLE = 1e-12


def mix(
    beliefs: Sequence[Belief], weights: ArrayLike | None = None, *, log: ArrayLike | None = None
) -> Belief:
    """The belief that is ``beliefs[k]`` with probability ``weights[k]``; by default, equally.

    Tables mix to a table, and sample sets to their weighted union. Points mix to a weighted set of
    points, and Gaussians to a mixture; both of these are a ``MixtureBelief``.
    Densities of different types mix to a density.
    """
    if isinstance(beliefs, Belief):
        return MixtureBelief(beliefs, weights, log=log)
    sized = [b for b in beliefs if isinstance(b, Belief) and not isinstance(b, TrivialBelief)]
    space = shared_space(sized) if sized else None
    if isinstance(space, Discrete):
        return _mixed_tables(beliefs, mixing_logs(weights, log, len(beliefs)), space)
    if space is not None and len(sized) == len(beliefs):
        beliefs = [belief.as_mixture() or belief for belief in beliefs]
        if _need_blending(beliefs):
            return Blend(beliefs, mixing_logs(weights, log, len(beliefs)), space)
    mixture = MixtureBelief(beliefs, weights, log=log)
    sets = [belief for belief in beliefs if isinstance(belief, SampleBelief)]
    if sets and isinstance(points := mixture.components, DiracBelief):
        return sets[0].replace(
            points=points.point, log_weights=mixture.log_weights, space=mixture.space
        )
    return mixture


def _mixed_tables(beliefs: Sequence[Belief], shares: Array, space: Discrete) -> Belief:
    uniform = np.full(space.size, -np.log(space.size))
    tables = (uniform if isinstance(b, TrivialBelief) else b.on(space).log_table() for b in beliefs)
    logs = np.stack(np.broadcast_arrays(*tables), axis=-1)
    return CategoricalBelief.proportional(log_sum_exp(logs + shares[..., None, :]), space)


def _need_blending(beliefs: Sequence[Belief]) -> bool:
    """Whether they are distributions with densities, which no one batch of components can hold."""
    kinds = [b.components if isinstance(b, MixtureBelief) else b for b in beliefs]
    return (
        any(isinstance(kind, PointwiseBelief) for kind in kinds)
        and any(kind.layout != kinds[0].layout or not kind.arrays() for kind in kinds)
        and all(all_of(belief.proper()) and not belief.atomic for belief in beliefs)
    )


def log_mixture_product(beliefs: Sequence[Belief]) -> Array:
    """:func:`log_product` where there are mixtures, which keeps the scale of improper factors."""
    informative = [belief for belief in beliefs if not isinstance(belief, TrivialBelief)]
    if len(informative) < 2 or not any(isinstance(b, MixtureBelief) for b in informative):
        return log_product(beliefs)
    if any(isinstance(belief, SampleBelief) for belief in informative):
        return log_product(beliefs)
    product, *middle, last = informative
    total = np.zeros(())
    for other in middle:
        components, logs = _multiplied(product, other)
        product, total = MixtureBelief.weighted(components, logs), total + log_sum_exp(logs)
        # What is light here may be heavy once ``last`` is counted, so every pair of 32s is kept.
        largest = max(MixtureBelief.of(b).size for b in informative)
        product = product.heaviest(max(32**2, 4 * largest + 256))
    return total + _overlap(product, last)


def _pairs(a: Belief, b: Belief) -> tuple[Belief, Belief, Array]:
    """Every component of one beside every component of the other, and their log-weights."""
    a, b = a.beside(b), b.beside(a)
    batch, space = joint_batch(a, b), common_space(a.space, b.space)
    first, second = MixtureBelief.of(a.on(space)), MixtureBelief.of(b.on(space))
    i, j = np.divmod(np.arange(first.size * second.size), second.size)
    logs = np.broadcast_to(first.log_weights[..., i] + second.log_weights[..., j], (*batch, len(i)))
    left = rearranged(first.components, lambda at: at[..., i])
    return left, rearranged(second.components, lambda at: at[..., j]), logs


def _plus(logs: Array, overlaps: Array) -> Array:
    """A weight of 0 stays 0, whatever it meets."""
    return logs + np.where(logs > -np.inf, overlaps, 0.0)


def _multiplied(a: Belief, b: Belief) -> tuple[Belief, Array]:
    left, right, logs = _pairs(a, b)
    if isinstance(left, GaussianBelief) and isinstance(right, GaussianBelief):
        components, overlaps = weighed_components(left.site().multiply(right.site()), left.space)
        return components, _plus(logs, overlaps)
    if isinstance(left, DiracBelief) and isinstance(right, DiracBelief):
        return left, np.where(same(left.point, right.point), logs, -np.inf)
    point = next((belief for belief in (left, right) if isinstance(belief, DiracBelief)), None)
    return point or combine(left, right), _plus(logs, log_overlap(left, right))


@combine.register(MixtureBelief, Belief)
@combine.register(MixtureBelief, MixtureBelief)
def _product(a: MixtureBelief, b: Belief) -> Belief:
    return MixtureBelief.weighted(*_multiplied(a, b))


@combine.register(MixtureBelief, DiracBelief)
def _clamp(a: MixtureBelief, point: DiracBelief) -> Belief:
    a, point = a.beside(point), point.beside(a)
    normalised_logs(np.minimum(_multiplied(a, point)[1], 0.0))  # raises if no component allows it
    return point.broadcast_to(joint_batch(a, point))


@log_overlap.register(MixtureBelief, Belief)
@log_overlap.register(MixtureBelief, DiracBelief)
@log_overlap.register(MixtureBelief, MixtureBelief)
def _overlap(a: Belief, b: Belief) -> Array:
    left, right, logs = _pairs(a, b)
    return log_sum_exp(_plus(logs, log_overlap(left, right)))


@log_overlap.register(MixtureBelief, TrivialBelief)
def _mass(a: MixtureBelief, trivial: TrivialBelief) -> Array:
    return log_sum_exp(_plus(a.log_weights, log_overlap(a.components, trivial)))


@combine.register(MixtureBelief, TrivialBelief)
def _unit(a: MixtureBelief, trivial: TrivialBelief) -> Belief:
    return a


@belief_distance.register(MixtureBelief, MixtureBelief)
def _between_mixtures(a: MixtureBelief, b: MixtureBelief) -> Array:
    """The largest change of a weight or of a component, taken in order."""
    if a.size != b.size or not a.space.suits(b.space):
        return np.full(np.broadcast_shapes(a.batch_shape, b.batch_shape), np.inf)[()]
    moves = belief_distance(a.components, b.components)
    if all_of(a.proper()):
        moves = np.where(np.maximum(a.weights, b.weights) > _NEGLIGIBLE, moves, 0.0)
    largest: Array = np.maximum(moves, np.abs(a.weights - b.weights)).max(axis=-1)
    return largest
