"""How far apart two beliefs are: the test of convergence, so infinite when it cannot tell."""

from __future__ import annotations

import numpy as np

from lenticulum_core.arrays import EPSILON, ROUNDING, Array, all_of, diagonal, outer
from lenticulum_core.beliefs.base import Belief
from lenticulum_core.beliefs.categorical import CategoricalBelief
from lenticulum_core.beliefs.dirac import DiracBelief
from lenticulum_core.beliefs.gaussian import GaussianBelief
from lenticulum_core.beliefs.normal import uninformative
from lenticulum_core.beliefs.sample import SampleBelief
from lenticulum_core.beliefs.trivial import TrivialBelief
from lenticulum_core.products import joint_batch
from lenticulum_core.rules import PairOperation
from lenticulum_core.sites.gaussian import GaussianSite

belief_distance: PairOperation[Array] = PairOperation(
    "belief_distance",
    "The largest change of a mean or covariance, in standard deviations, for each element of the "
    "batch. It is infinite when the two cannot be compared.",
    symmetric=True,
)


@belief_distance.register(Belief, Belief)
def _unknown(a: Belief, b: Belief) -> Array:
    return np.full(np.broadcast_shapes(a.batch_shape, b.batch_shape), np.inf)[()]


@belief_distance.register(TrivialBelief, TrivialBelief)
def _none(a: TrivialBelief, b: TrivialBelief) -> Array:
    return np.zeros(())[()]


@belief_distance.register(GaussianBelief, TrivialBelief)
def _from_flat(a: GaussianBelief, b: TrivialBelief) -> Array:
    return _between_gaussians(a, uninformative(a.space.dimension))


@belief_distance.register(DiracBelief, DiracBelief)
def _between_points(a: DiracBelief, b: DiracBelief) -> Array:
    """Points have no deviation to measure in, so this one is in their own units."""
    if not a.space.suits(b.space):
        return _unknown(a, b)
    joint_batch(a, b)
    gap: Array = np.abs(a.space.local(a.point, b.point)).max(axis=-1)
    return gap


@belief_distance.register(SampleBelief, SampleBelief)
def _between_samples(a: SampleBelief, b: SampleBelief) -> Array:
    """Total variation, if only the weights differ."""
    if a.points.shape[-2:] != b.points.shape[-2:]:
        return _unknown(a, b)
    moved = (a.points != b.points).any(axis=(-1, -2))
    return np.where(moved, np.inf, np.abs(a.weights - b.weights).sum(axis=-1) / 2)[()]


@belief_distance.register(CategoricalBelief, Belief)
def _between_tables(a: CategoricalBelief, b: Belief) -> Array:
    """Total variation."""
    if not isinstance(b, TrivialBelief) and not a.space.suits(b.space):
        return _unknown(a, b)
    other = 1 / a.space.size if isinstance(b, TrivialBelief) else np.exp(b.log_table())
    variation: Array = np.abs(np.exp(a.log_table()) - other).sum(axis=-1) / 2
    return variation


@belief_distance.register(GaussianBelief, GaussianBelief)
def _between_gaussians(a: GaussianBelief, b: GaussianBelief) -> Array:
    if not a.space.suits(b.space):
        return _unknown(a, b)
    batch = joint_batch(a, b)
    proper = a.proper() & b.proper()
    if proper.all():
        return np.broadcast_to(_shift(a, b), batch)[()]
    first, second = a.unscaled_site(), b.unscaled_site()
    window = _window(first, second).only(~proper)
    seen = (GaussianBelief.from_site(site.multiply(window), a.space) for site in (first, second))
    return np.where(_flat_count(first) == _flat_count(second), _shift(*seen), np.inf)[()]


def _shift(a: GaussianBelief, b: GaussianBelief) -> Array:
    (mean_a, cov_a), (mean_b, cov_b) = a.moments(), b.moments()
    if mean_a.shape[-1] == 1 and all_of(cov_a):  # the same figure in fewer passes
        var = np.maximum(cov_a, cov_b)[..., 0]
        gap = (np.abs(mean_a - mean_b) - 4 * EPSILON * np.abs(mean_a)) / np.sqrt(var)
        return np.maximum(gap, np.abs(cov_a - cov_b)[..., 0] / var)[..., 0]
    std = np.sqrt(np.maximum(diagonal(cov_a), diagonal(cov_b)))
    size = np.maximum(np.abs(mean_a), np.abs(mean_b))
    moved = np.abs(mean_a - mean_b) - np.where(std > 0, 4 * EPSILON, ROUNDING) * size
    unit = np.where(std > 0, std, 1.0)
    shifts = np.where(moved > 0, np.where(std > 0, moved / unit, np.inf), 0.0)
    stretches = np.abs(cov_a - cov_b) / outer(unit, unit)
    largest: Array = np.maximum(shifts.max(axis=-1), stretches.max(axis=(-1, -2)))
    return largest


def _window(first: GaussianSite, second: GaussianSite) -> GaussianSite:
    """A prior about as wide as two likelihoods, under which both have moments to compare."""
    centre = (first.centre() + second.centre()) / 2
    bends = [site.canonical(centre).quadratic for site in (first, second)]
    size = sum(np.abs(bend.precision) for bend in bends if bend is not None)
    scale = np.sqrt(np.where(diagonal(np.asarray(size)) > 0, diagonal(np.asarray(size)), 1.0))
    precision = scale**2 * (1 + (size / outer(scale, scale)).sum(axis=-1))
    return GaussianSite(np.eye(first.dimension), centre, 1 / precision)


def _flat_count(site: GaussianSite) -> Array:
    conditionals, _ = site.eliminate(np.arange(site.dimension))
    flat = (conditionals.rows.variances == np.inf).sum(axis=-1)
    return np.where(conditionals.divergent, -1, flat)
