"""Operations on two beliefs, and their rules for the basic types."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

import numpy as np

from lenticulum_core.arrays import ROUNDING, Array, Shape, log_sum_exp, subscript
from lenticulum_core.beliefs.base import Belief
from lenticulum_core.beliefs.categorical import CategoricalBelief, tabled
from lenticulum_core.beliefs.dirac import DiracBelief, require_same, same
from lenticulum_core.beliefs.gaussian import GaussianBelief
from lenticulum_core.beliefs.sample import SampleBelief
from lenticulum_core.beliefs.trivial import TrivialBelief
from lenticulum_core.discrete import Discrete
from lenticulum_core.errors import ContradictionError, NoRuleError
from lenticulum_core.rules import PairOperation
from lenticulum_core.spaces import common_space

combine: PairOperation[Belief] = PairOperation(
    "combine",
    "The product of two beliefs about one variable, normalised if it can be.",
    symmetric=True,
)
divide: PairOperation[Belief] = PairOperation(
    "divide", "The belief that gives the first when combined with the second.", symmetric=False
)
log_overlap: PairOperation[Array] = PairOperation(
    "log_overlap",
    "log ∫ a(x)·b(x) dx: the constant that combine() drops. It is −inf where the two contradict "
    "each other, and +inf where the integral diverges.",
    symmetric=True,
)


def joint_batch(a: Belief, b: Belief) -> Shape:
    """The batch shape of a result computed from two beliefs, which must share a space."""
    common_space(a.space, b.space)
    if a.batch_shape == b.batch_shape:
        return a.batch_shape
    try:
        return np.broadcast_shapes(a.batch_shape, b.batch_shape)
    except ValueError:
        raise ValueError(
            f"the batch shapes {a.batch_shape} and {b.batch_shape} do not broadcast"
        ) from None


def log_product(beliefs: Sequence[Belief]) -> Array:
    """log ∫ Π beliefs. It can be finite where the overlaps of some of them are not."""
    informative = [belief for belief in beliefs if not isinstance(belief, TrivialBelief)]
    sites = [site for belief in informative if (site := belief.site()) is not None]
    if len(informative) > 1 and len(sites) == len(informative):
        return reduce(lambda a, b: a.multiply(b), sites).log_integral()
    product, *others = (
        sorted(informative, key=lambda b: (not isinstance(b, SampleBelief), not b.proper().all()))
        or beliefs[:1]
    )
    total = log_overlap(product, TrivialBelief())
    for other in others:
        total, product = total + log_overlap(product, other), combine(product, other)
    return total


@combine.register(Belief, TrivialBelief)
@divide.register(Belief, TrivialBelief)
def _unit(belief: Belief, trivial: TrivialBelief) -> Belief:
    return belief


@combine.register(GaussianBelief, GaussianBelief)
def _pool_gaussians(a: GaussianBelief, b: GaussianBelief) -> Belief:
    joint_batch(a, b)
    space = common_space(a.space, b.space)
    if a.plain is not None and b.plain is not None:
        return GaussianBelief.from_natural(a.plain[0] + b.plain[0], a.plain[1] + b.plain[1], space)
    product = a.unscaled_site().multiply(b.unscaled_site())
    return GaussianBelief.from_site(product.compress(), space)


@combine.register(DiracBelief, Belief)
@combine.register(DiracBelief, SampleBelief)
def _clamp(point: DiracBelief, other: Belief) -> Belief:
    point, other = point.beside(other), other.beside(point)
    batch = joint_batch(point, other)
    if isinstance(other, DiracBelief):
        require_same(point.point, _nearest_form(point, other))
    elif not other.approximate and (excluded := other.log_weight(point.point) == -np.inf).any():
        raise ContradictionError(
            f"the point mass{subscript(excluded)} lies where the {type(other).__name__} is "
            "exactly zero. Correct one of them, or give it a variance."
        )
    return point if batch == point.batch_shape else point.broadcast_to(batch)


def _nearest_form(point: DiracBelief, other: DiracBelief) -> Array:
    """One rotation has several forms, such as q and −q."""
    if not point.space.curved:
        return other.point
    apart = np.abs(point.space.local(point.point, other.point)).max(axis=-1, keepdims=True)
    size = 1 + np.abs(point.point).max(axis=-1, keepdims=True)
    return np.where(apart <= ROUNDING * size, point.point, other.point)


@combine.register(SampleBelief, Belief)
def _reweight(samples: SampleBelief, other: Belief) -> Belief:
    samples = samples.beside(other)
    points, _ = samples.particles(len(joint_batch(samples, other)))
    return samples.reweight(other.log_weight(points))


@combine.register(SampleBelief, SampleBelief)
def _pool_samples(a: SampleBelief, b: SampleBelief) -> Belief:
    return combine(a, _weighable(b.beside(a)))


@log_overlap.register(SampleBelief, SampleBelief)
@log_overlap.register(SampleBelief, DiracBelief)
def _overlap_of_points(a: SampleBelief, b: Belief) -> Array:
    return log_overlap(a, _weighable(b.beside(a)))


def _weighable(b: Belief) -> Belief:
    """Points can be weighed against each other only where they are states."""
    if isinstance(b.space, Discrete):
        return tabled(b)
    raise NoRuleError(
        f"a SampleBelief cannot be weighed against a {type(b).__name__}: neither has a density. "
        "Give one a density, for instance with project(samples), to reweight the other."
    )


@divide.register(Belief, GaussianBelief)
def _divide_by_gaussian(a: Belief, b: GaussianBelief) -> Belief:
    if not isinstance(a, GaussianBelief):
        return times_reciprocal(a, b)
    joint_batch(a, b)
    return a.without(b.unscaled_site()).on(common_space(a.space, b.space))


@divide.register(Belief, Belief)
def _no_quotient(a: Belief, b: Belief) -> Belief:
    if isinstance(b.space, Discrete):
        return divide(a, tabled(b))
    raise NoRuleError(
        f"cannot divide by a {type(b).__name__}: where it is zero or nearly so, what it multiplied "
        "is lost. Combine the other beliefs instead, or divide by project() of it."
    )


@log_overlap.register(Belief, TrivialBelief)
def _mass(belief: Belief, trivial: TrivialBelief) -> Array:
    proper = belief.proper()
    site = None if proper.all() else belief.site()
    return np.where(proper, 0.0, np.inf if site is None else site.log_integral())[()]


@log_overlap.register(GaussianBelief, GaussianBelief)
def _gaussian_overlap(a: GaussianBelief, b: GaussianBelief) -> Array:
    joint_batch(a, b)
    return a.site().multiply(b.site()).log_integral()[()]


@log_overlap.register(DiracBelief, Belief)
def _point_overlap(point: DiracBelief, other: Belief) -> Array:
    point, other = point.beside(other), other.beside(point)
    joint_batch(point, other)
    if isinstance(other, DiracBelief):
        height = 0.0 if isinstance(point.space, Discrete) else np.inf
        return np.where(same(point.point, _nearest_form(point, other)), height, -np.inf)[()]
    return other.log_density(point.point)


@log_overlap.register(DiracBelief, GaussianBelief)
def _point_gaussian_overlap(point: DiracBelief, other: GaussianBelief) -> Array:
    joint_batch(point, other)
    logs, singular = other.log_weight(point.point), (other.site().variances == 0).any(axis=-1)
    return np.where(singular & (logs > -np.inf), np.inf, logs)[()]


@log_overlap.register(SampleBelief, Belief)
def _sample_overlap(samples: SampleBelief, other: Belief) -> Array:
    samples = samples.beside(other)
    points, log_weights = samples.particles(len(joint_batch(samples, other)))
    return log_sum_exp(np.moveaxis(log_weights + other.log_density(points), 0, -1))


@combine.register(CategoricalBelief, CategoricalBelief)
def _pool_tables(a: CategoricalBelief, b: CategoricalBelief) -> Belief:
    joint_batch(a, b)
    return CategoricalBelief.proportional(a.log_table() + b.log_table(), a.space).on(
        common_space(a.space, b.space)
    )


@divide.register(Belief, CategoricalBelief)
def times_reciprocal(a: Belief, b: Belief) -> Belief:
    """The quotient, for a divisor that has a power of −1."""
    return combine(a, b.temper(-1))


@log_overlap.register(CategoricalBelief, CategoricalBelief)
def _table_overlap(a: Belief, b: Belief) -> Array:
    joint_batch(a, b)
    return log_sum_exp(a.log_table() + b.log_table())
