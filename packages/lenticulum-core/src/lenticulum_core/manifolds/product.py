"""Several continuous spaces as one, with their coordinates laid end to end."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lenticulum_core.arrays import Array, Mask, Shape, join
from lenticulum_core.spaces import Curved, Real, Space


class Product(Curved):
    """``values`` and ``steps`` are each factor's columns in a value and in a step."""

    base_measure = "product"

    def __init__(self, spaces: tuple[Space, ...]) -> None:
        self.spaces = spaces
        self.values = _slices([space.width for space in spaces])
        self.steps = _slices([space.dimension for space in spaces])
        self.width, self.dimension = self.values[-1].stop, self.steps[-1].stop
        self.event_shape = (self.width,)
        self.curved = any(space.curved for space in spaces)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Product) and other.spaces == self.spaces

    def __hash__(self) -> int:
        return hash(self.spaces)

    def __reduce__(self) -> tuple[Any, ...]:
        return product_of, (self.spaces,)

    def __repr__(self) -> str:
        return " × ".join(map(repr, self.spaces))

    def split(self, points: Array) -> list[Array]:
        """Each space's part of some values."""
        return [points[..., own] for own in self.values]

    def identity(self) -> Array:
        return np.concatenate([space.identity() for space in self.spaces])

    def retract(self, origin: Array, offset: Array) -> Array:
        if not self.curved:
            return origin + offset
        return join([s.retract(origin[..., a], offset[..., b]) for s, a, b in self._parts()], 1)

    def local(self, origin: Array, value: Array) -> Array:
        return join([s.local(origin[..., a], value[..., a]) for s, a, _ in self._parts()], 1)

    def log_slope(self, offset: Array) -> Array:
        slope = np.zeros((*offset.shape, self.dimension)) + np.eye(self.dimension)
        for space, _, own in self._parts():
            if isinstance(space, Curved):
                slope[..., own, own] = space.log_slope(offset[..., own])
        return slope

    def within_chart(self, offset: Array) -> Mask:
        inside = np.ones(offset.shape[:-1], dtype=bool)
        for space, _, own in self._parts():
            if isinstance(space, Curved):
                inside &= space.within_chart(offset[..., own])
        return inside

    def encode(self, data: ArrayLike, batch_shape: Shape, name: str) -> Array:
        return Real(self.width).encode(data, batch_shape, name)

    def _parts(self) -> Iterator[tuple[Space, slice, slice]]:
        return zip(self.spaces, self.values, self.steps, strict=True)


@lru_cache(maxsize=256)
def product_of(spaces: tuple[Space, ...]) -> Product:
    """A shared one, as factors ask for theirs in every step."""
    return Product(spaces)


def _slices(sizes: Sequence[int]) -> list[slice]:
    stops = np.cumsum(sizes).tolist()
    return [slice(stop - size, stop) for size, stop in zip(sizes, stops, strict=True)]
