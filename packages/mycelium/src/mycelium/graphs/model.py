"""A graph frozen for inference: flat batches of factors over numbered elements."""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from lenticulum_core import Factor, ImproperBeliefError, Space
from lenticulum_core.arrays import Array, Integers, Mask, Shape
from mycelium.graphs.variables import Declaration, Ids, as_array, as_ids, as_index, rows_at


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
        return declaration_of(self.declarations, element)


def declaration_of(declarations: Sequence[Declaration], element: int) -> Declaration:
    """The one that holds an element, among all those of a space."""
    return declarations[bisect_right(declarations, element, key=lambda d: d.ids.start) - 1]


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

    def meets(self, marked: Mapping[Space, Mask]) -> Mask:
        """Which factors meet a marked element."""
        hit = np.zeros(self.size, dtype=bool)
        for space, ids in zip(self.factor.spaces, self.ids, strict=True):
            if space in marked:
                hit |= marked[space][as_index(ids)]
        return hit

    def renumbered(self, positions: Mapping[Space, Integers]) -> Plate:
        """The same factors, after the elements of some spaces have moved to new positions."""
        pairs = zip(self.factor.spaces, self.ids, strict=True)
        ids = [as_ids(positions[s][as_index(own)]) if s in positions else own for s, own in pairs]
        return Plate(self.factor, tuple(ids), self.shape, self.calls)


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


class Past(NamedTuple):
    """The constant factor that forgetting has left, and whether all of that was exact."""

    log_scale: float = 0.0
    exact: bool = True

    def log_evidence(self) -> float:
        """Its share of the evidence. Raises where that is undefined."""
        if not math.isfinite(self.log_scale):
            raise ImproperBeliefError(
                "the evidence is undefined: a forgotten variable had a free direction, or an exact "
                "constraint that repeated others. The marginals are unaffected."
            )
        return self.log_scale


class Model(NamedTuple):
    """Everything that inference needs. Later changes to the graph do not reach it."""

    populations: dict[Space, Population]
    plates: list[Plate]
    past: Past = Past()

    def log_value(self, values: Mapping[Space, Array]) -> float:
        """The logarithm of the product of the factors, at a value of every element."""
        total = self.past.log_evidence()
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
