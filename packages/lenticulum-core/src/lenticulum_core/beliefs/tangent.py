"""A Gaussian on a curved space."""

from __future__ import annotations

from collections.abc import Mapping
from typing import ClassVar

import numpy as np

from lenticulum_core.arrays import Array, Integers, Mask, all_of, any_of, diagonal
from lenticulum_core.beliefs.base import Belief
from lenticulum_core.beliefs.gaussian import GaussianBelief
from lenticulum_core.display import are_few, rounded
from lenticulum_core.errors import NoRuleError
from lenticulum_core.manifolds.spaces import SE2, Angle, Motions
from lenticulum_core.sites.gaussian import GaussianSite
from lenticulum_core.spaces import Curved, Real, Space


class TangentGaussian(Belief):
    """x = retract(origin, δ), for a Gaussian ``offset`` δ. ``cov`` is that of δ, about the mean.

    Its density is that of the shortest δ, so it suits beliefs that span well under a whole turn.
    """

    event_ndims: ClassVar[Mapping[str, int]] = {"origin": 1, "offset": 0}
    space: Curved

    def __init__(self, origin: Array, offset: GaussianBelief, space: Curved) -> None:
        """From trusted parts. A proper belief moves its origin to its mean."""
        flat = Real(space.dimension)
        if all_of(offset.proper()):
            mean, cov = offset.moments()
            if any_of(mean):
                origin, carry = space.retract(origin, mean), np.linalg.inv(space.log_slope(mean))
                cov = carry @ cov @ carry.mT
            offset = GaussianBelief.from_moments(np.zeros(space.dimension), cov, flat)
        self.origin, self.offset, self.space = origin, offset.on(flat), space

    def __repr__(self) -> str:
        if self.batch_shape or self.space.dimension > 4 or not self.proper():
            return super().__repr__()
        return f"Gaussian({rounded(self.mean)}, {rounded(self.cov)}, space={self.space})"

    def _shown(self) -> Mapping[str, object]:
        if not (are_few(self.origin) and all_of(self.proper())):
            return {}
        return {"mean": self.mean, "var": diagonal(self.moments()[1])}

    def about(self, points: Array) -> GaussianSite:
        """The belief as a function of small steps from some other points."""
        away = self.space.local(self.origin, points)
        return self.offset.site().shift(away).along(self.space.log_slope(away))

    def proper(self) -> Mask:
        return np.broadcast_to(self.offset.proper(), self.batch_shape)

    def moments(self) -> tuple[Array, Array]:
        mean, cov = self.offset.moments()
        if any_of(mean):  # a part of a batch that was not all proper
            return TangentGaussian(self.origin, self.offset, self.space).moments()
        return self.origin, cov

    def log_density(self, points: Array) -> Array:
        return self.offset.log_density(self.space.local(self.origin, points))

    def log_weight(self, points: Array) -> Array:
        return self.offset.log_weight(self.space.local(self.origin, points))

    def entropy(self) -> Array:
        return self._full(self.offset.entropy(), 0)

    def draw(self, rng: np.random.Generator, count: int) -> Array:
        offsets = self.offset.broadcast_to(self.batch_shape).draw(rng, count)
        return self.space.retract(self.origin, offsets)

    def temper(self, exponent: float) -> Belief:
        return self.replace(offset=self.offset.temper(exponent))

    def marginalize(self, keep: Integers, space: Space) -> Belief:
        """Coordinates of the position, along the world's axes; or a planar pose's heading."""
        (mean, cov), own = self.moments(), self.space
        if isinstance(own, SE2) and keep.tolist() == [2]:
            heading = GaussianBelief.from_moments(np.zeros(1), cov[..., 2:, 2:], Real(1))
            return TangentGaussian(mean[..., 2:], heading, Angle())
        if not (isinstance(own, Motions) and keep.max() < own.shifts):
            raise NoRuleError(
                f"only the position, or the heading of SE2(), can be taken from a belief on {own}. "
                "For anything else, use SampleBelief(belief.sample(rng, n))."
            )
        turn = own.matrices(mean)[..., keep, :]
        spread = turn @ cov[..., : own.shifts, : own.shifts] @ turn.mT
        return GaussianBelief.from_moments(mean[..., keep], spread, space)


def gaussian_at(mean: Array, cov: Array, space: Space) -> Belief:
    """The Gaussian with trusted moments, on a flat or a curved space."""
    if not isinstance(space, Curved):
        return GaussianBelief.from_moments(mean, cov, space)
    offset = GaussianBelief.from_moments(np.zeros(space.dimension), cov, Real(space.dimension))
    return TangentGaussian(mean, offset, space)
