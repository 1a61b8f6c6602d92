"""Beliefs that can only be evaluated. Their products are integrated when that is asked for."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import ClassVar, cast

import numpy as np

from lenticulum_core.arrays import (
    Array,
    Integers,
    Mask,
    all_of,
    any_of,
)
from lenticulum_core.batching import lazy
from lenticulum_core.beliefs.base import Belief
from lenticulum_core.beliefs.gaussian import GaussianBelief
from lenticulum_core.beliefs.mixture import MixtureBelief
from lenticulum_core.beliefs.sample import SampleBelief
from lenticulum_core.distance import belief_distance
from lenticulum_core.errors import (
    ContradictionError,
    ConvergenceError,
    ImproperBeliefError,
    NoRuleError,
)
from lenticulum_core.importance import weighted_draws
from lenticulum_core.products import combine, divide, joint_batch, log_overlap
from lenticulum_core.spaces import Real, common_space
from lenticulum_core.tilting import integrate_tilted


class PointwiseBelief(Belief):
    """A subclass defines ``log_density``; and ``proper`` and ``draw``, if it is a distribution."""

    def proper(self) -> Mask:
        return np.zeros(self.batch_shape, dtype=bool)

    def landmarks(self) -> Sequence[Array]:
        """For a scalar, values that tell quadrature where the mass is, or where it ends."""
        return ()

    def moments(self) -> tuple[Array, Array]:
        return self._integrals[1:]

    def collapsed(self) -> Mask:
        if self.space.dimension == 1 or not all_of(self.proper()):
            return super().collapsed()
        return self._weighted[0].collapsed()

    def _parts(self) -> list[Belief]:
        return [self]

    def _unscaled(self, points: Array) -> Array:
        return self.log_density(points)

    @lazy
    def _integrals(self) -> tuple[Array, Array, Array]:
        """The log-mass, mean and covariance: by quadrature for a scalar, and else by sampling."""
        if not isinstance(self.space, Real):
            raise self._no_rule(
                f"integral on {self.space}",
                "Combine it with SampleBelief(belief.sample(rng, n)) instead.",
            )
        if not all_of(self.proper()):
            raise ImproperBeliefError("a likelihood has no mean. Combine it with a prior first.")
        if self.space.dimension > 1:
            if any_of(self._weighted[0].collapsed()):
                raise ConvergenceError(
                    "the product of the densities is too narrow or too scattered to be integrated"
                )
            return self._weighted[1], *self._weighted[0].moments()
        shape, count = self.batch_shape, math.prod(self.batch_shape)
        marks = np.array([np.broadcast_to(mark, shape).ravel() for mark in self._marks()])
        centre, var = np.median(marks, axis=0), np.ptp(marks, axis=0) ** 2 / 16 + 1e-300
        flat = self.flatten(shape)

        def logs(x: Array, at: Integers) -> Array:
            return flat.take(at)._unscaled(x[..., None])

        tilted = integrate_tilted(logs, centre, var, marks.reshape(-1, count), alone=True)
        mean, spread = centre + np.sqrt(var) * tilted.shift, var * tilted.ratio
        runaway = (np.sqrt(spread) + np.abs(mean - centre) > 2 * np.ptp(marks, axis=0)).reshape(
            shape
        )
        self._require_bounded(runaway)
        return tilted.log_mass.reshape(shape), mean.reshape(*shape, 1), spread.reshape(*shape, 1, 1)

    def _require_bounded(self, runaway: Mask) -> None:
        """Beside a growing factor, mass far from every landmark is only where floats give out."""
        for part in self._parts() if any_of(runaway) else ():
            if isinstance(part, GaussianBelief) and any_of(where := runaway & part.grows()):
                raise ImproperBeliefError(
                    "the Gaussian factor grows faster than the density falls, so their product "
                    "has no mean. Combine it with a prior first.",
                    where,
                )

    def _marks(self) -> list[Array]:
        marks = [mark for part in self._parts() for mark in landmarks_of(part)]
        return marks or [np.array(-1.0), np.array(1.0)]

    @lazy
    def _weighted(self) -> tuple[SampleBelief, Array]:
        """Draws that begin from the parts that have them, weighed by the whole."""
        sources = sorted(
            (part for part in self._parts() if all_of(part.proper())),
            key=lambda part: (
                float(np.sum(part.var)) if isinstance(part, GaussianBelief) else np.inf
            ),
        )
        return weighted_draws(self._unscaled, sources, self.batch_shape)


def landmarks_of(belief: Belief) -> list[Array]:
    """Where a scalar belief of any type has its mass."""
    if isinstance(belief, PointwiseBelief):
        return list(belief.landmarks())
    if not all_of(belief.proper()):
        return []
    if isinstance(belief, MixtureBelief):
        parts = belief.heaviest(belief.size).components
        marks = [np.broadcast_to(mark, parts.batch_shape) for mark in landmarks_of(parts)]
        return [mark for own in marks for mark in np.moveaxis(own, -1, 0)]
    mean, cov = belief.moments()
    return [mean[..., 0] + k * np.sqrt(cov[..., 0, 0]) for k in (-6, 0, 6)]


class _Product(PointwiseBelief):
    event_ndims: ClassVar[Mapping[str, int]] = {"first": 0, "second": 0}
    approximate = True

    def __init__(self, first: Belief, second: Belief) -> None:
        joint_batch(first, second)
        self.first, self.second = first, second
        self.space = common_space(first.space, second.space)

    def proper(self) -> Mask:
        return np.broadcast_to(self.first.proper() | self.second.proper(), self.batch_shape)

    def log_density(self, points: Array) -> Array:
        logs = self._unscaled(points)
        return logs - self.log_mass() if all_of(self.proper()) else logs

    def log_weight(self, points: Array) -> Array:
        return self.first.log_weight(points) + self.second.log_weight(points)

    def log_mass(self) -> Array:
        return self._integrals[0] if all_of(self.proper()) else np.full(self.batch_shape, np.inf)

    def moments(self) -> tuple[Array, Array]:
        if any_of(self._integrals[0] == -np.inf):
            raise ContradictionError("the beliefs have no value in common")
        return super().moments()

    def landmarks(self) -> Sequence[Array]:
        return self._marks()

    def _shown(self) -> Mapping[str, object]:
        return {"of": self._parts()} if len(self._parts()) <= 3 else {"parts": len(self._parts())}

    def _parts(self) -> list[Belief]:
        pair = self.first, self.second
        return [part for b in pair for part in (b._parts() if isinstance(b, _Product) else [b])]

    def _unscaled(self, points: Array) -> Array:
        return self.first.log_density(points) + self.second.log_density(points)


class _Likelihood(_Product):
    """A product whose integral diverges, although one of its parts is a distribution."""

    def proper(self) -> Mask:
        return np.zeros(self.batch_shape, dtype=bool)


@log_overlap.register(PointwiseBelief, PointwiseBelief)
@log_overlap.register(PointwiseBelief, GaussianBelief)
def _overlap(a: Belief, b: Belief) -> Array:
    return _Product(a, b).log_mass()[()]


@belief_distance.register(PointwiseBelief, PointwiseBelief)
def _unchanged(a: Belief, b: Belief) -> Array:
    """All that can be told cheaply is whether the two were made of the same numbers."""
    pairs = zip(a.arrays(), b.arrays(), strict=False)
    same = a.layout == b.layout and all(
        np.array_equal(x, y, equal_nan=True) for (x, _), (y, _) in pairs
    )
    return np.full(np.broadcast_shapes(a.batch_shape, b.batch_shape), 0.0 if same else np.inf)[()]


combine.register(PointwiseBelief, PointwiseBelief)(_Product)
combine.register(PointwiseBelief, GaussianBelief)(_Product)


@divide.register(PointwiseBelief, GaussianBelief)
def _quotient(a: PointwiseBelief, b: GaussianBelief) -> Belief:
    if isinstance(a, _Product) and isinstance(a.second, GaussianBelief):
        quotient: Belief = _Product(a.first, divide(a.second, b))
    else:
        quotient = combine(a, b.temper(-1))
    if not (isinstance(quotient, _Product) and all_of(quotient.proper())):
        return quotient
    if a.space.dimension > 1 and any_of(cast(GaussianBelief, quotient.second).grows()):
        raise NoRuleError(
            "sampling cannot tell whether this quotient has a finite integral. "
            "Use project() on the density first."
        )
    try:
        quotient.log_mass()
    except ImproperBeliefError:
        return _Likelihood(quotient.first, quotient.second)
    return quotient
