"""A point mass."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from lenticulum_core.arrays import ROUNDING, Array, Integers, Mask, finite_array, subscript
from lenticulum_core.beliefs.base import Belief
from lenticulum_core.beliefs.categorical import tabled
from lenticulum_core.discrete import Discrete
from lenticulum_core.display import are_few, rounded
from lenticulum_core.errors import ContradictionError
from lenticulum_core.manifolds.spaces import Motions
from lenticulum_core.sites.base import Site
from lenticulum_core.sites.gaussian import GaussianSite
from lenticulum_core.sites.table import TableSite
from lenticulum_core.spaces import Real, Space


class DiracBelief(Belief):
    """All the mass at ``value``.

    The last axis is the vector, and a bare number has dimension 1. With ``space=Real()`` every
    axis is a batch axis.
    """

    event_ndims: ClassVar[Mapping[str, int]] = {"point": 1}
    is_exact = True

    def __init__(self, value: ArrayLike, *, space: Space | None = None) -> None:
        self.point, self.space = located(as_numbers(value, space, "the value"), space)

    @classmethod
    def at(cls, point: Array, space: Space) -> DiracBelief:
        """From trusted coordinates (..., d), which are not copied."""
        belief = object.__new__(cls)
        belief.point, belief.space = point, space
        return belief

    @property
    def value(self) -> Any:
        """(*batch, *event)."""
        return self.space.decode(self._full(self.point, 1))

    @property
    def atomic(self) -> bool:
        return True

    def on(self, space: Space) -> Self:
        point = space.adopt(self.point, self.space)
        return super().on(space) if point is None else self.replace(point=point, space=space)

    def log_table(self) -> Array:
        if not isinstance(self.space, Discrete):
            return super().log_table()
        return np.where(self.point == np.arange(self.space.size), 0.0, -np.inf)

    def __repr__(self) -> str:
        if self.batch_shape or not are_few(self.point):
            return super().__repr__()
        plain = isinstance(self.space, Real)
        return f"DiracBelief({rounded(self.value)!r}{'' if plain else f', space={self.space}'})"

    def _shown(self) -> Mapping[str, object]:
        return {"value": np.asarray(self.value)} if are_few(self.point) else {}

    def site(self) -> Site | None:
        if isinstance(self.space, Discrete):
            return TableSite(self.log_table(), self.space.shape, logarithmic=True)
        if not isinstance(self.space, Real):
            return None
        size = self.space.dimension
        return GaussianSite(np.eye(size), self.point, np.zeros(size))

    def moments(self) -> tuple[Array, Array]:
        if isinstance(self.space, Discrete):
            return tabled(self).moments()
        return self.point, np.zeros((self.space.dimension,) * 2)

    def entropy(self) -> Array:
        """Zero: a clamped variable adds nothing to the free energy."""
        return np.zeros(self.batch_shape)

    def expected_log(self, site: Site) -> Array:
        if isinstance(site, TableSite):  # a joint's states are numbered as one
            site = site.replace(shape=(site.values.shape[-1],))
        return site.log_value(self.point)

    def draw(self, rng: np.random.Generator, count: int) -> Array:
        return np.repeat(self.point[None], count, axis=0)

    def marginalize(self, keep: Integers, space: Space) -> Belief:
        return self.replace(point=self.point[..., keep], space=space)

    def condition(self, given: Integers, values: Array, rest: Integers, space: Space) -> Belief:
        agree = require_same(self.point[..., given], values)
        return self.marginalize(rest, space).broadcast_to(agree.shape)

    def temper(self, exponent: float) -> Belief:
        if exponent <= 0:
            raise self._no_rule("power that is not positive", "Combine the other beliefs instead.")
        return self

    def transform(self, function: Callable[[Array], ArrayLike]) -> Belief:
        point, space = image(function, self.point, self.space)
        return self.replace(point=point, space=space)


def as_numbers(values: ArrayLike, space: Space | None, name: str) -> Array:
    """A checked copy of users' values; on a discrete space, their codes."""
    if isinstance(space, Motions):
        return np.asarray(space.unpack(space.checked(values, name)))
    return finite_array(space.codes(values, name) if isinstance(space, Discrete) else values, name)


def located(values: Array, space: Space | None) -> tuple[Array, Space]:
    """Users' values as (..., coordinates), with the space that they imply if none is given."""
    if space is None:
        values = np.atleast_1d(values)
        return values, Real(values.shape[-1])
    if space.event_shape and values.shape[-len(space.event_shape) :] != space.event_shape:
        raise ValueError(f"values of shape {values.shape} do not lie in {space}")
    return space.pack(values), space


def image(function: Callable[[Array], ArrayLike], points: Array, on: Space) -> tuple[Array, Space]:
    """A vectorised function's values at ``points``, and the space that they lie in."""
    batch = points.shape[:-1]
    values = finite_array(function(on.decode(points)), "the function's value")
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
