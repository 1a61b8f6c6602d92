"""A graph frozen for inference: flat batches of factors over numbered elements."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from lenticulum_core import Factor, Space
from lenticulum_core.arrays import Array, Integers, Mask, Shape
from mycelium.variables import Declaration, Ids, as_array, rows_at


class Population(NamedTuple):
    """All the elements of one space."""

    size: int
    declarations: Sequence[Declaration]
    values: Array | None  # (size, coordinates), NaN where unobserved; None if nothing is observed
    watched: Sequence[range]  # the variables that have been given data

    def known(self) -> Mask:
        """Which elements are observed in every coordinate."""
        if self.values is None:
            return np.zeros(self.size, dtype=bool)
        first, *others = (self.values == self.values).T  # numpy is slow along a short axis
        known: Mask = reduce(np.logical_and, others, first)
        return known

    def declaration(self, element: int) -> Declaration:
        """The variable that an element belongs to."""
        return self.declarations[
            bisect_right(self.declarations, element, key=lambda d: d.ids.start) - 1
        ]


class Plate(NamedTuple):
    """A bound factor with one batch axis, and the element that each channel meets."""

    factor: Factor
    ids: tuple[Ids, ...]
    shape: Shape  # the batch as the user gave it
    calls: int | Integers  # which add() made it, or made each element of a gathered one

    @property
    def size(self) -> int:
        """The number of factors."""
        return len(self.ids[0])

    @property
    def key(self) -> Hashable:
        """The same for this plate after its graph has grown, or in a graph built the same way."""
        factor = self.factor
        return int(np.ravel(self.calls)[0]), factor.name, factor.groups, factor.spaces


class Group(NamedTuple):
    """The channels of a plate that share a site."""

    spaces: tuple[Space, ...]
    ids: tuple[Ids, ...]
    plate: Plate | None = None  # None for a group that only asks a question

    @property
    def size(self) -> int:
        """The length of the batch."""
        return len(self.ids[0])


def meetings(plates: Iterable[Plate], space: Space, size: int) -> Integers:
    """How many channels of these plates meet each of a space's ``size`` elements."""
    counts = np.zeros(size, dtype=np.intp)
    for plate in plates:
        for own, ids in zip(plate.factor.spaces, plate.ids, strict=True):
            if own == space:
                np.add.at(counts, as_array(ids), 1)
    return counts


class Model(NamedTuple):
    """Everything that inference needs. Later changes to the graph do not reach it."""

    populations: dict[Space, Population]
    plates: list[Plate]

    def log_value(self, values: Mapping[Space, Array]) -> float:
        """The logarithm of the product of the factors, at a value of every element."""
        total = 0.0
        for plate in self.plates:
            pairs = zip(plate.factor.spaces, plate.ids, strict=True)
            logs = plate.factor.log_value([rows_at(values[space], ids) for space, ids in pairs])
            total += float(np.broadcast_to(logs, plate.size).sum())
        return total

    def label(self, space: Space, element: int) -> str:
        """An element's name, for messages."""
        return self.populations[space].declaration(element).label(element)

    def describe(self, plate: Plate, position: int) -> str:
        """One factor with its variables, such as ``Add(a, b[2], c)``."""
        pairs = zip(plate.factor.spaces, plate.ids, strict=True)
        names = listing((self.label(s, int(ids[position])) for s, ids in pairs), len(plate.ids))
        return f"{plate.factor.name}({names})"


def listing(names: Iterable[str], count: int, most: int = 6) -> str:
    """The first few of ``count`` names."""
    shown = [name for name, _ in zip(names, range(most), strict=False)]
    return ", ".join(shown) + (f" and {count - most:,} more" if count > most else "")


def groups_of(plate: Plate) -> list[Group]:
    """One group for each of a plate's sites."""
    factor = plate.factor
    if factor.groups == (factor.channels,):
        return [Group(factor.spaces, plate.ids, plate)]
    members = [[factor.channels.index(name) for name in group] for group in factor.groups]
    return [
        Group(tuple(factor.spaces[c] for c in group), tuple(plate.ids[c] for c in group), plate)
        for group in members
    ]
