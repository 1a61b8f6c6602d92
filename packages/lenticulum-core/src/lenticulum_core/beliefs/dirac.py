"""A point mass."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from lenticulum_core.arrays import ROUNDING, Array, Integers, Mask, finite_array, subscript
from lenticulum_core.beliefs.base import Belief
from lenticulum_core.errors import ContradictionError
from lenticulum_core.sites.base import Site
from lenticulum_core.sites.gaussian import GaussianSite
from lenticulum_core.spaces import Real, Space


class DiracBelief(Belief):
    """All the mass at ``value``.

    The last axis is the vector, and a bare number has dimension 1. With ``space=Real()`` every
    axis is a batch axis.
    """

    event_ndims: ClassVar[Mapping[str, int]] = {"point": 1}
    is_exact = True

    def __init__(self, value: ArrayLike, *, space: Space | None = None) -> None:
        self.point, self.space = located(finite_array(value, "the value"), space)

    @property
    def value(self) -> Array:
        """(*batch, *event)."""
        return self.space.unpack(self.point)

    def __repr__(self) -> str:
        return super().__repr__() if self.batch_shape else f"DiracBelief({self.value.tolist()})"

    def site(self) -> Site | None:
        if not isinstance(self.space, Real):
            return None
        size = self.space.dimension
        return GaussianSite(np.eye(size), self.point, np.zeros(size))

    def moments(self) -> tuple[Array, Array]:
        return self.point, np.zeros((self.space.dimension,) * 2)

    def entropy(self) -> Array:
        """Zero: a clamped variable adds nothing to the free energy."""
        return np.zeros(self.batch_shape)

    def draw(self, rng: np.random.Generator, count: int) -> Array:
        return np.repeat(self.point[None], count, axis=0)

    def marginalize(self, keep: Integers, space: Space) -> Belief:
        return self.replace(point=self.point[..., keep], space=space)

    def condition(self, given: Integers, values: Array, rest: Integers, space: Space) -> Belief:
        agree = require_same(self.point[..., given], values)
        return self.marginalize(rest, space).broadcast_to(agree.shape)

    def temper(self, exponent: float) -> Belief:
        if exponent <= 0:
            raise self._no_rule("power that is not positive")
        return self

    def transform(self, function: Callable[[Array], ArrayLike]) -> Belief:
        point, space = image(function, self.point, self.space)
        return self.replace(point=point, space=space)


def located(values: Array, space: Space | None) -> tuple[Array, Space]:
    """Users' values as (..., coordinates), with the space that they imply if none is given."""
    if space is None:
        values = np.atleast_1d(values)
        return values, Real(values.shape[-1])
    if space.event_shape and values.shape[-1:] != space.event_shape:
        raise ValueError(f"values of shape {values.shape} do not lie in {space}")
    return space.pack(values), space


def image(function: Callable[[Array], ArrayLike], points: Array, on: Space) -> tuple[Array, Space]:
    """A vectorised function's values at ``points``, and the space that they lie in."""
    batch = points.shape[:-1]
    values = finite_array(function(on.unpack(points)), "the function's value")
    if values.shape == batch:
        return values[..., None], Real()
    if values.shape[:-1] != batch:
        raise ValueError(
            f"the function returned shape {values.shape} for points of batch shape {batch}; "
            "it must act on the last axis and keep the others"
        )
    return values, Real(values.shape[-1])


def same(first: Array, second: Array) -> Mask:
    """Which points agree to rounding."""
    size = np.maximum(np.abs(first), np.abs(second))
    return np.asarray((np.abs(first - second) <= ROUNDING * size).all(axis=-1))


def require_same(first: Array, second: Array) -> Mask:
    """:func:`same`, raising unless it holds throughout."""
    agree = same(first, second)
    if not agree.all():
        a, b = (points[~agree][0].tolist() for points in np.broadcast_arrays(first, second))
        raise ContradictionError(
            f"the value{subscript(~agree)} cannot be exactly both {a} and {b}. "
            "Correct one of them, or give it a variance."
        )
    return agree
