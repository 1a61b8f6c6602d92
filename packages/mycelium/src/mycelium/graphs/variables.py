"""Variables: named arrays of unknowns, and handles on their elements."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from lenticulum_core import Space
from lenticulum_core.arrays import Array, Integers, Shape, all_of
from mycelium.results.display import clipped

# The elements of one space are numbered in the order of their declaration. A slice stays a range.
Ids: TypeAlias = "range | Integers"


def as_index(ids: Ids) -> slice | Integers:
    """``ids`` as the cheapest numpy index that picks them."""
    if not isinstance(ids, range):
        return ids
    return slice(ids.start, ids.stop if ids.stop >= 0 else None, ids.step) if ids else slice(0)


def as_array(ids: Ids) -> Integers:
    """``ids`` spelled out."""
    return np.arange(ids.start, ids.stop, ids.step) if isinstance(ids, range) else ids


def as_ids(elements: Integers) -> Ids:
    """A range where the elements are consecutive, since solvers are faster on one."""
    first, count = int(elements[0]) if len(elements) else 0, len(elements)
    if count < 2 or (elements[-1] - first == count - 1 and all_of(np.diff(elements) == 1)):
        return range(first, first + count)
    return elements


def rows_at(array: Array, ids: Ids) -> Array:
    """``array[ids]``, as a view if that can be; ``take`` is twice as fast as an index array."""
    return array[as_index(ids)] if isinstance(ids, range) else array.take(ids, axis=0)


class Declaration(NamedTuple):
    """What one call of ``FactorGraph.variable`` made."""

    name: str
    space: Space
    shape: Shape
    ids: range
    part: Integers | None = None  # once some are forgotten, the flat indices of those that remain

    def place(self, element: int) -> tuple[int, ...]:
        """An element's place in the array."""
        flat = (
            element - self.ids.start if self.part is None else self.part[element - self.ids.start]
        )
        return tuple(map(int, np.unravel_index(flat, self.shape))) if self.shape else ()

    def label(self, element: int) -> str:
        """An element's name, such as ``x[2, 0]``."""
        index = self.place(element)
        return f"{self.name}[{', '.join(map(str, index))}]" if index else self.name


class Variable:
    """Some elements of a declared variable. It indexes like an array."""

    __slots__ = ("_grid", "declaration", "elements", "owner", "shape", "space")

    def __init__(
        self, owner: object, declaration: Declaration, shape: Shape, elements: int | Ids
    ) -> None:
        self.owner = owner
        self.declaration = declaration
        self.space = declaration.space
        self.shape = shape
        self.elements = elements  # an int for a single element, otherwise flat in C order
        self._grid: Integers | None = None

    @property
    def name(self) -> str:
        """The name under which the variable was declared."""
        return self.declaration.name

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self.shape)

    def ids(self, shape: Shape | None = None) -> Ids:
        """The elements' numbers in C order, broadcast to ``shape`` if one is given."""
        if shape is not None and shape != self.shape:
            return np.broadcast_to(self._as_grid(), shape).reshape(-1)
        elements = self.elements
        return range(elements, elements + 1) if isinstance(elements, int) else elements

    def places(self) -> tuple[Integers, ...]:
        """For each axis of the declared array, the index of each element along it."""
        whole = self.declaration
        flat = as_array(self.ids()) - whole.ids.start
        return tuple(np.unravel_index(flat, whole.shape)) if whole.shape else ()

    def __getitem__(self, index: Any) -> Variable:
        elements = self.elements
        try:
            if type(elements) is range and len(self.shape) == 1:
                if type(index) is int:
                    return Variable(self.owner, self.declaration, (), elements[index])
                if type(index) is slice:
                    part = elements[index]
                    return Variable(self.owner, self.declaration, (len(part),), part)
            chosen = self._as_grid()[self._checked(index)]
        except IndexError as error:
            raise IndexError(f"cannot index {self!r} with {index!r}: {error}") from None
        if chosen.ndim == 0:
            return Variable(self.owner, self.declaration, (), int(chosen))
        return Variable(self.owner, self.declaration, chosen.shape, chosen.reshape(-1))

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError(f"{self!r} is a single element and has no length")
        return self.shape[0]

    def __bool__(self) -> bool:
        return True

    def __iter__(self) -> Iterator[Variable]:
        return (self[position] for position in range(len(self)))

    def __repr__(self) -> str:
        space = clipped(self.space, 60)
        if isinstance(self.elements, int):
            return f"<{clipped(self.declaration.label(self.elements))} in {space}>"
        return f"<{clipped(self.name)} in {space}, shape {self.shape}>"

    def _as_grid(self) -> Integers:
        if self._grid is None:
            self._grid = as_array(self.ids()).reshape(self.shape)
        return self._grid

    def _checked(self, index: Any) -> Any:
        for part in index if isinstance(index, tuple) else (index,):
            if isinstance(part, int | slice | np.integer) or np.ndim(part) == 0:
                continue
            entries = np.asarray(part)
            if entries.dtype.kind == "i" and entries.size and entries.min() < 0:
                raise ValueError(
                    f"an index array for {self.name} holds {entries.min()}. A negative entry is "
                    "usually the code of a missing group: drop those rows first."
                )
        return index


def common_shape(shapes: list[Shape]) -> Shape | None:
    """The broadcast of batch shapes that have equally many axes or none; otherwise None."""
    batched = {shape for shape in shapes if shape}
    if len(batched) < 2:
        return batched.pop() if batched else ()
    if len({len(shape) for shape in batched}) > 1:
        return None
    try:
        return np.broadcast_shapes(*batched)
    except ValueError:
        return None
