"""Spaces: what values a variable takes, and how to step between them."""

from __future__ import annotations

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cache, wraps
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from lenticulum_core.arrays import Array, Mask, Shape, any_of, real_array, subscript
from lenticulum_core.errors import NoRuleError

_CANDIDATES, _MOST_STEPS = 4, 100

Key = TypeVar("Key")
Made = TypeVar("Made")


class SpaceError(NoRuleError, ValueError):
    """A belief on a space that an operation cannot take. The message tells how to convert it."""

    @classmethod
    def between(cls, fault: str, *spaces: Space) -> SpaceError:
        """The ``fault``, and the remedies that suit these spaces."""
        remedies = ["DiracBelief and SampleBelief take their space as space="]
        if any(space.curved for space in spaces):
            remedies.insert(0, "Gaussian(mean, cov, space=) makes a belief about angles or poses")
        elif not all(isinstance(space, Real) for space in spaces):
            remedies.insert(0, "pushforward(1, belief) restates a belief about numbers on Real")
        if any(space.base_measure == "counting" for space in spaces):
            remedies.insert(0, "Probit and Switch join numbers to states")
        return cls(f"{fault.rstrip('.')}. {'; '.join(remedies)}")


def interned(make: Callable[[Key], Made]) -> Callable[[Key], Made]:
    """One object for each key. ``cache`` alone gives two threads that come first one each."""
    made: dict[Key, Made] = {}

    @wraps(make)
    def first(key: Key) -> Made:
        return made.setdefault(key, make(key))

    return cache(first)


class Space(ABC):
    """A set of values. Equal spaces must compare and hash equal.

    Users see values with ``event_shape`` as their trailing axes. Beliefs and solvers keep them
    with exactly one trailing axis, and work in offsets of ``dimension`` coordinates.
    """

    event_shape: Shape
    dimension: int
    base_measure: str  # what "flat" means here, and what densities are relative to
    curved = False

    @property
    def width(self) -> int:
        """The coordinates of a value, of which a quaternion has more than its steps do."""
        return self.dimension

    @property
    def tangent(self) -> Space:
        """The flat space of the steps."""
        return self

    def identity(self) -> Array:
        """The value that steps are taken from when nothing better is known."""
        return np.zeros(self.width)

    def pooled(
        self, weights: Array, points: Array, covs: Array | None = None
    ) -> tuple[Array, Array]:
        """The mean and covariance of weighted points (..., n, width) that have ``covs``."""
        mean = np.einsum("...k,...ki->...i", weights, points)
        centred = (points - mean[..., None, :]) * np.sqrt(weights)[..., None]
        within = 0.0 if covs is None else np.einsum("...k,...kij->...ij", weights, covs)
        return mean, centred.mT @ centred + within

    @abstractmethod
    def retract(self, origin: Array, offset: Array) -> Array:
        """The value reached from ``origin`` by a step in its tangent space."""

    @abstractmethod
    def local(self, origin: Array, value: Array) -> Array:
        """The step from ``origin`` to ``value``: the inverse of :meth:`retract`."""

    @abstractmethod
    def encode(self, data: ArrayLike, batch_shape: Shape, name: str) -> Array:
        """A checked copy of users' data, shaped (*batch_shape, coordinates), NaN where missing."""

    def suits(self, other: Space) -> bool:
        """Whether a belief on ``other`` can stand for one on this space."""
        return self == other

    def adopt(self, points: Array, space: Space) -> Array | None:
        """Points of another space as this one's, if they can be: a point has no base measure."""
        return None

    def pack(self, values: Array) -> Array:
        """Values in users' shape as (..., coordinates)."""
        return values if self.event_shape else values[..., None]

    def unpack(self, vectors: Array) -> Array:
        """(..., coordinates) in users' shape."""
        return vectors if self.event_shape else vectors[..., 0][()]

    def decode(self, points: Array) -> Any:
        """Values as users wrote them: the inverse of :meth:`encode`."""
        return self.unpack(points)


class Real(Space):
    """Vectors of ``dimension`` real numbers. ``Real()`` is a scalar, with no trailing axis."""

    base_measure = "Lebesgue"

    def __new__(cls, dimension: int | None = None) -> Real:
        # One object per dimension, so that comparing and hashing cost nothing in a loop.
        if dimension is None:
            return _real(())
        if operator.index(dimension) < 1:
            raise ValueError(f"Real({dimension}): the dimension must be at least 1")
        return _real((int(dimension),))

    def __reduce__(self) -> tuple[Any, ...]:
        return Real, self.event_shape

    def __repr__(self) -> str:
        return f"Real({self.dimension if self.event_shape else ''})"

    def retract(self, origin: Array, offset: Array) -> Array:
        return origin + offset

    def local(self, origin: Array, value: Array) -> Array:
        return value - origin

    def suits(self, other: Space) -> bool:
        return isinstance(other, Real) and other.dimension == self.dimension

    def encode(self, data: ArrayLike, batch_shape: Shape, name: str) -> Array:
        values = real_array(data, name)
        if any_of(np.isinf(values)):
            raise ValueError(
                f"{name}{subscript(np.isinf(values))} is infinite; use NaN for a missing value"
            )
        full = (*batch_shape, self.dimension)
        if values.shape == full or (self.dimension == 1 and values.shape == batch_shape):
            return values.reshape(full)
        if values.shape == (self.dimension,) or (self.dimension == 1 and values.ndim == 0):
            return np.broadcast_to(values, full).copy()
        if values.ndim == 0 and np.isnan(values):
            return np.full(full, np.nan)
        raise ValueError(
            f"{name} has shape {values.shape}, but {batch_shape + self.event_shape} is needed"
        )


@interned
def _real(event_shape: Shape) -> Real:
    space = object.__new__(Real)
    space.event_shape = event_shape
    space.dimension = event_shape[0] if event_shape else 1
    return space


class Curved(Space):
    """A manifold. Gaussians on it, and the solvers, work in the steps from some point."""

    curved = True
    width: int = 0

    @property
    def tangent(self) -> Space:
        return _tangent(self)

    @abstractmethod
    def log_slope(self, offset: Array) -> Array:
        """The derivative of local(x, retract(y, δ)) by δ at 0, where offset = local(x, y)."""

    @abstractmethod
    def within_chart(self, offset: Array) -> Mask:
        """Which steps are the shortest to where they lead."""

    def pooled(
        self, weights: Array, points: Array, covs: Array | None = None
    ) -> tuple[Array, Array]:
        """The mean is where the steps to the points average to zero."""
        batch = np.broadcast_shapes(weights.shape, points.shape[:-1])
        weights, points = (
            np.broadcast_to(weights, batch),
            np.broadcast_to(points, (*batch, self.width)),
        )
        few = np.argsort(-weights, axis=-1, kind="stable")[..., :_CANDIDATES, None]
        starts = np.take_along_axis(points, few, axis=-2)
        squares = (self.local(starts[..., None, :], points[..., None, :, :]) ** 2).sum(axis=-1)
        best = np.einsum("...ck,...k->...c", squares, weights).argmin(axis=-1)
        mean = np.take_along_axis(starts, best[..., None, None], axis=-2)[..., 0, :]
        for _ in range(_MOST_STEPS):
            offsets = self.local(mean[..., None, :], points)
            step = np.einsum("...k,...ki->...i", weights, offsets)
            if not any_of(np.abs(step) > 1e-13 * (1 + np.abs(mean).max(initial=0.0))):
                break
            mean = self.retract(mean, step)
        if covs is not None:
            carry = self.log_slope(offsets)
            covs = carry @ covs @ carry.mT
        return mean, super().pooled(weights, offsets, covs)[1]


class Tangent(Real):
    """The steps in one curved space. It is not ``Real(d)``, as a model may have both."""

    of: Space

    def __reduce__(self) -> tuple[Any, ...]:
        return _tangent, (self.of,)

    def __repr__(self) -> str:
        return repr(self.of)


@interned
def _tangent(space: Space) -> Tangent:
    steps = object.__new__(Tangent)
    steps.of, steps.dimension, steps.event_shape = space, space.dimension, (space.dimension,)
    return steps


def is_continuous(space: Space) -> bool:
    """Whether Gaussians live on it, or on its steps."""
    return space.curved or isinstance(space, Real)


def common_space(first: Space, second: Space) -> Space:
    """The space of a result computed from beliefs on two spaces."""
    if not first.suits(second):
        fault = f"the beliefs live on different spaces: {first} and {second}"
        raise SpaceError.between(fault, first, second)
    # The one that says more: a scalar rather than a vector of one, labels rather than numbers.
    return second if first.event_shape or getattr(first, "numbered", False) else first
