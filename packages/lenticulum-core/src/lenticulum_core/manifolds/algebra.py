"""Products, quotients and distances of Gaussians whose tangent spaces differ."""

from __future__ import annotations

import numpy as np

from lenticulum_core.arrays import Array, all_of, diagonal
from lenticulum_core.beliefs.base import Belief
from lenticulum_core.beliefs.gaussian import GaussianBelief
from lenticulum_core.beliefs.tangent import TangentGaussian
from lenticulum_core.distance import belief_distance
from lenticulum_core.products import combine, divide, joint_batch, log_overlap, times_reciprocal
from lenticulum_core.sites.gaussian import GaussianSite

_MOST_STEPS = 100


def _product(a: TangentGaussian, b: TangentGaussian) -> tuple[Array, GaussianSite]:
    """The peak of a·b, by Gauss–Newton from the sharper one, and the product in steps from it."""
    joint_batch(a, b)
    point = a.origin
    if all_of(a.proper()) and all_of(b.proper()):
        widths = [diagonal(own.moments()[1]).sum(axis=-1, keepdims=True) for own in (a, b)]
        point = np.where(widths[0] <= widths[1], a.origin, b.origin)
    for count in range(_MOST_STEPS):
        site = a.about(point).multiply(b.about(point))
        step = site.eliminate(np.arange(site.dimension), strict=False)[0].moments()[0]
        if all_of(np.abs(step) <= 1e-13 * (1 + np.abs(point).max())):
            break
        point = a.space.retract(point, step if count < 20 else step / 2)
    return point, site


@combine.register(TangentGaussian, TangentGaussian)
def _pool(a: TangentGaussian, b: TangentGaussian) -> Belief:
    point, site = _product(a, b)
    return TangentGaussian(
        point, GaussianBelief.from_site(site.compress(), a.offset.space), a.space
    )


@log_overlap.register(TangentGaussian, TangentGaussian)
def _overlap(a: TangentGaussian, b: TangentGaussian) -> Array:
    return _product(a, b)[1].log_integral()[()]


@divide.register(TangentGaussian, TangentGaussian)
def _quotient(a: TangentGaussian, b: TangentGaussian) -> Belief:
    joint_batch(a, b)
    return TangentGaussian(a.origin, a.offset.without(b.about(a.origin)), a.space)


divide.register(Belief, TangentGaussian)(times_reciprocal)


@belief_distance.register(TangentGaussian, TangentGaussian)
def _distance(a: TangentGaussian, b: TangentGaussian) -> Array:
    if a.space != b.space:
        return np.full(np.broadcast_shapes(a.batch_shape, b.batch_shape), np.inf)[()]
    return belief_distance(a.offset, GaussianBelief.from_site(b.about(a.origin), a.offset.space))
