"""p(x) ∝ exp(natural · statistics(x)): the algebra of every family, written once."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from lenticulum_core import (
    Belief,
    ContradictionError,
    DiracBelief,
    FamilySpace,
    ImproperBeliefError,
    MixtureBelief,
    NaturalSite,
    Real,
    SampleBelief,
    Space,
    TrivialBelief,
    belief_distance,
    combine,
    divide,
    log_overlap,
)
from lenticulum_core.arrays import Array, Mask, Shape, all_of, any_of, real_array, subscript
from lenticulum_core.batching import lazy
from lenticulum_core.display import are_few
from lenticulum_core.products import joint_batch


class OutsideSupportError(ContradictionError, ValueError):
    """A value that its space does not hold."""


class Support(FamilySpace):
    """A subset of arrays of real numbers. Spaces of one type and shape are equal."""

    base_measure = "Lebesgue"
    family: ClassVar[type[ExponentialBelief]]

    def __init__(self, event_shape: Shape, statistic_count: int) -> None:
        self.event_shape, self.statistic_count = event_shape, statistic_count
        self.dimension = math.prod(event_shape)

    @abstractmethod
    def contains(self, points: Array) -> Mask:
        """Which points (..., coordinates) are in the space."""

    @abstractmethod
    def integrable(self, natural: Array) -> Mask:
        """Which natural parameters make a distribution."""

    @abstractmethod
    def log_mass(self, natural: Array) -> Array:
        """The log-normaliser, where that is finite."""

    @abstractmethod
    def expected(self, natural: Array) -> Array:
        """The expected statistics, which are the gradient of :meth:`log_mass`."""

    def log_normaliser(self, natural: Array) -> Array:
        with np.errstate(all="ignore"):
            return np.where(self.integrable(natural), self.log_mass(natural), np.inf)

    def belief(self, natural: Array, known: Array | None = None) -> ExponentialBelief:
        belief = object.__new__(self.family)
        belief.natural, belief.known, belief.space = natural, known, self
        return belief

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Support) and (type(self), self.event_shape) == (
            type(other),
            other.event_shape,
        )

    def __hash__(self) -> int:
        return hash((type(self), self.event_shape))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.event_shape[-1] if self.event_shape else ''})"

    def retract(self, origin: Array, offset: Array) -> Array:
        return origin + offset

    def local(self, origin: Array, value: Array) -> Array:
        return value - origin

    def pack(self, values: Array) -> Array:
        return values.reshape(*values.shape[: values.ndim - len(self.event_shape)], self.dimension)

    def unpack(self, vectors: Array) -> Array:
        return vectors.reshape(vectors.shape[:-1] + self.event_shape)[()]

    def encode(self, data: ArrayLike, batch_shape: Shape, name: str) -> Array:
        values = real_array(data, name)
        if values.shape not in (self.event_shape, batch_shape + self.event_shape):
            raise ValueError(
                f"{name} has shape {values.shape}, but {batch_shape + self.event_shape} is needed"
            )
        points = self.pack(np.broadcast_to(values, batch_shape + self.event_shape).copy())
        given = ~np.isnan(points).all(axis=-1)
        if any_of(outside := given & ~self.contains(np.nan_to_num(points, nan=-1.0, posinf=-1.0))):
            raise OutsideSupportError(f"{name}{subscript(outside)} does not lie in {self}")
        return points

    def adopt(self, points: Array, space: Space) -> Array | None:
        return points if isinstance(space, Real) and space.dimension == self.dimension else None


class ExponentialBelief(Belief):
    """A member of its space's family; a likelihood, if its parameters make no distribution.

    In the posterior of an array that is partly observed, ``known`` holds the data.
    """

    event_ndims: ClassVar[Mapping[str, int]] = {"natural": 1, "known": 1}
    parameter_names: ClassVar[tuple[str, ...]] = ()
    natural: Array
    known: Array | None = None
    space: Support

    def family_moments(self) -> tuple[Array, Array]:
        """The mean and covariance, by the family's formulas."""
        raise NotImplementedError

    def family_draws(self, rng: np.random.Generator, shape: Shape) -> Array:
        """Draws (*shape, coordinates), by the family's sampler."""
        raise NotImplementedError

    @classmethod
    def matching(cls, mean: Array, var: Array, space: Support) -> Array:
        """Natural parameters that give about these moments of the coordinates."""
        raise NotImplementedError

    @classmethod
    def space_for(cls, dimension: int) -> Support:
        """The family's space for points of this many coordinates."""
        raise NotImplementedError

    @lazy
    def statistics(self) -> Array:
        """Their expectations."""
        self._require_proper()
        with np.errstate(all="ignore"):
            expected = self.space.expected(self.natural)
        return (
            expected
            if self.known is None
            else self._or_known(expected, self.space.statistics(np.nan_to_num(self.known, nan=0.5)))
        )

    def proper(self) -> Mask:
        proper = self.space.integrable(self.natural)
        return proper if self.known is None else proper | ~np.isnan(self.known[..., 0])

    def site(self) -> NaturalSite:
        if self.known is not None:
            raise self._no_rule("density while some of its elements are data", "Index the others.")
        logs = self.space.log_normaliser(self.natural)
        return NaturalSite(self.natural, self.space, np.where(logs < np.inf, -logs, 0.0))

    def moments(self) -> tuple[Array, Array]:
        self._require_proper()
        with np.errstate(all="ignore"):
            mean, cov = self.family_moments()
        if self.known is None:
            return mean, cov
        return self._or_known(mean, self.known), np.where(np.isnan(self.known[..., None]), cov, 0.0)

    def log_density(self, points: Array) -> Array:
        with np.errstate(all="ignore"):
            return np.where(self.space.contains(points), self.site().log_value(points), -np.inf)

    def entropy(self) -> Array:
        return -self.expected_log(self.site())

    def expected_log(self, site: NaturalSite) -> Array:
        return site.at_statistics(self.statistics)

    def draw(self, rng: np.random.Generator, count: int) -> Array:
        self._require_proper()
        draws = self.family_draws(rng, (count, *self.batch_shape))
        return draws if self.known is None else self._or_known(draws, self.known)

    def temper(self, exponent: float) -> Self:
        return self.replace(natural=exponent * self.site().natural)

    def _shown(self) -> Mapping[str, object]:
        if not are_few(self.natural):
            return {}
        return {name: getattr(self, name) for name in self.parameter_names}

    def _or_known(self, own: Array, data: Array) -> Array:
        assert self.known is not None
        return np.where(np.isnan(self.known[..., :1]), own, data)

    def _require_proper(self) -> None:
        if not all_of(proper := np.asarray(self.proper())):
            raise ImproperBeliefError(
                f"the {type(self).__name__}{subscript(~proper)} is improper. "
                "Combine it with a prior first.",
                ~proper,
            )

    def _parameter(self, values: Array, event_ndim: int = 0) -> Any:
        return self._full(np.asarray(values), event_ndim)[()]


def expected_statistics(belief: Belief, space: Support) -> Array:
    """Under a member of the family, a point, samples, or a mixture of those."""
    if isinstance(belief, ExponentialBelief):
        return belief.on(space).statistics
    if isinstance(belief, SampleBelief | MixtureBelief):
        mixture = MixtureBelief.of(belief).heaviest(MixtureBelief.of(belief).size)
        return np.asarray(
            np.einsum(
                "...k,...ks->...s", mixture.weights, expected_statistics(mixture.components, space)
            )
        )
    if isinstance(belief, TrivialBelief):
        raise ImproperBeliefError(f"a belief about the value in {space} is needed")
    if not isinstance(belief, DiracBelief):
        raise belief._no_rule(f"expectation on {space}", "Use SampleBelief(belief.sample(rng, n)).")
    point = belief.on(space).point
    if not all_of(inside := np.asarray(space.contains(point))):
        raise OutsideSupportError(f"the value{subscript(~inside)} does not lie in {space}")
    with np.errstate(divide="ignore"):
        return space.statistics(point)


@combine.register(ExponentialBelief, ExponentialBelief)
def _product(a: ExponentialBelief, b: ExponentialBelief) -> Belief:
    joint_batch(a, b)
    return a.replace(natural=a.site().natural + b.site().natural)


@divide.register(ExponentialBelief, ExponentialBelief)
def _quotient(a: ExponentialBelief, b: ExponentialBelief) -> Belief:
    return _product(a, b.temper(-1))


@log_overlap.register(ExponentialBelief, ExponentialBelief)
def _overlap(a: ExponentialBelief, b: ExponentialBelief) -> Array:
    joint_batch(a, b)
    return a.site().multiply(b.site()).log_integral()[()]


@belief_distance.register(ExponentialBelief, ExponentialBelief)
def _distance(a: ExponentialBelief, b: ExponentialBelief) -> Array:
    """The root of the symmetric divergence, which for a small change is in standard deviations."""
    if a.space != b.space or not all_of(a.proper() & b.proper()):
        same = a.space == b.space and all_of(a.natural == b.natural)
        return np.full(np.broadcast_shapes(a.batch_shape, b.batch_shape), 0.0 if same else np.inf)[
            ()
        ]
    return np.asarray(
        np.sqrt(np.abs(((a.natural - b.natural) * (a.statistics - b.statistics)).sum(axis=-1)))
    )[()]


@divide.register(TrivialBelief, ExponentialBelief)
@divide.register(DiracBelief, ExponentialBelief)
@divide.register(SampleBelief, ExponentialBelief)
def _reweighted(a: Belief, b: ExponentialBelief) -> Belief:
    return combine(a, b.temper(-1))


@combine.register(DiracBelief, ExponentialBelief)
def _clamp(point: DiracBelief, other: ExponentialBelief) -> Belief:
    point = point.on(other.space)
    if any_of(outside := np.asarray(other.log_density(point.point) == -np.inf)):
        raise OutsideSupportError(
            f"the point mass{subscript(outside)} lies where the "
            f"{type(other).__name__} is exactly zero"
        )
    return point.broadcast_to(joint_batch(point, other))


@combine.register(SampleBelief, ExponentialBelief)
def _reweight(samples: SampleBelief, other: ExponentialBelief) -> Belief:
    """Samples have no density, so those on Real suit any measure, and can stay there."""
    points, _ = samples.particles(len(joint_batch(samples.on(other.space), other)))
    return samples.reweight(other.log_density(points))
