"""A graph's elements of one space, their data, and where handles find them after forgetting.

A handle holds *serial numbers*, which are never reused. A model holds *positions* among the
elements that remain. The two are the same until something is forgotten.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from lenticulum_core import Space
from lenticulum_core.arrays import Array, Integers, Mask, all_of, any_of
from mycelium.graphs.model import Population, declaration_of, listing
from mycelium.graphs.variables import Declaration, Variable, as_array, as_ids
from mycelium.results.display import clipped


class Numbering(NamedTuple):
    """The serial numbers ``kept``, in order, and then all from ``fresh`` on."""

    kept: Integers = np.zeros(0, dtype=np.int64)
    fresh: int = 0

    def placed(self, handle: Variable) -> Variable:
        """The handle with positions for serial numbers. Raises if an element was forgotten."""
        elements, shift = handle.elements, len(self.kept) - self.fresh
        if isinstance(elements, int) and elements >= self.fresh:
            return Variable(handle.owner, handle.declaration, (), elements + shift)
        serials = as_array(handle.ids())
        found, fresh = np.searchsorted(self.kept, serials), serials >= self.fresh
        lost = ~fresh & (self.kept.take(found, mode="clip") != serials if len(self.kept) else True)
        if any_of(lost):
            raise ValueError(
                f"{handle.declaration.label(serials[lost.argmax()])} has been forgotten. "
                "Use the elements that remain, or a result from before forget()."
            )
        positions = np.where(fresh, serials + shift, found)
        own = as_ids(positions) if handle.shape else int(positions[0])
        return Variable(handle.owner, handle.declaration, handle.shape, own)


class Names(dict[str, Variable]):
    """The variables that a graph had at one moment, and the numbering of each space then."""

    numberings: Mapping[Space, Numbering] = {}

    def placed(self, handle: Variable) -> Variable:
        """The handle as the graph's model numbers it."""
        numbering = self.numberings.get(handle.space)
        return handle if numbering is None else numbering.placed(handle)

    def remaining(self, name: str) -> Variable:
        """A variable, or a flat array of its elements that have not been forgotten."""
        whole = self[name]
        ids, numbering = whole.declaration.ids, self.numberings.get(whole.space)
        if numbering is None or ids.start >= numbering.fresh:
            return whole
        first, last = np.searchsorted(numbering.kept, [ids.start, ids.stop])
        kept = numbering.kept[first:last]
        if len(kept) == len(ids):
            return whole
        return Variable(whole.owner, whole.declaration, kept.shape, kept)

    def knows(self, handle: Variable) -> bool:
        """Whether one of these variables is the handle's, though either may be a copy."""
        own = self.get(handle.name)
        return own is not None and (own.owner, own.declaration) == (
            handle.owner,
            handle.declaration,
        )

    def listed(self) -> str:
        """The first few, for a repr."""
        return listing((clipped(name, 20) for name in self), len(self), most=4) or "nothing"


def resolve(variable: object, owner: object, names: Names) -> Variable:
    """The handle that a user means, which must belong to ``owner``, as its model numbers it."""
    return names.placed(handle_for(variable, owner, names))


def handle_for(variable: object, owner: object, names: Names) -> Variable:
    """The handle for a name; or a handle itself, if it is of this graph or came with a copy."""
    if isinstance(variable, str):
        if variable not in names:
            raise KeyError(f"there is no variable named {variable!r}")
        return names[variable]
    if not isinstance(variable, Variable):
        raise not_a_variable(variable)
    if variable.owner is not owner and not names.knows(variable):
        name = variable.name
        if name in names:
            hint = f". Use its name, {name!r}, for this graph's own"
        else:
            hint = ", or has been forgotten" if names.numberings else ""
        raise ValueError(f"{name} is a variable of another graph{hint}")
    return variable


def not_a_variable(given: object) -> TypeError:
    """The error for something else in a handle's place."""
    return TypeError(f"expected a variable from FactorGraph.variable(), not {type(given).__name__}")


class Register:
    """The elements of one space and their data, by position."""

    def __init__(self) -> None:
        self.size = 0
        self.issued = 0  # serial numbers
        self.declarations: list[Declaration] = []
        self.watched: dict[str, range] = {}
        self.values: Array | None = None
        self.spent: Mask = np.zeros(0, dtype=bool)  # data that went into a forgotten factor
        self._lent = False  # a result holds ``values``, so it must be copied before it is changed

    def declare(self, declaration: Declaration) -> None:
        """Append the elements that have the next serial numbers."""
        count = len(declaration.ids)
        if self.size != self.issued:
            declaration = declaration._replace(ids=range(self.size, self.size + count))
        self.declarations.append(declaration)
        self.size += count
        self.issued += count

    def watch(self, handle: Variable) -> None:
        """Note that the variable of a placed handle has been given data."""
        if self.size == self.issued:
            self.watched[handle.name] = handle.declaration.ids
        elif handle.size:
            self.watched[handle.name] = declaration_of(self.declarations, handle.ids()[0]).ids

    def writable(self, width: int) -> Array:
        """The data, with a row for every element."""
        old = np.empty((0, width)) if self.values is None else self.values
        if self._lent or len(old) < self.size:
            rows = len(old) if len(old) >= self.size else max(self.size, 2 * len(old))
            self.values, self._lent = np.full((rows, width), np.nan), False
            self.values[: len(old)] = old
        return old if self.values is None else self.values

    def freeze(self) -> Population:
        """The elements as they stand."""
        if self.values is not None and len(self.values) < self.size:
            self.writable(self.values.shape[1])
        self._lent = self.values is not None
        values = None if self.values is None or not self.watched else self.values[: self.size]
        return Population(self.size, self.declarations[:], values, list(self.watched.values()))

    def spend(self, used: Mask) -> None:
        """Mark data that can no longer be changed."""
        used[: len(self.spent)] |= self.spent
        self.spent = used

    def keep(self, alive: Mask, numbering: Numbering) -> Numbering:
        """Close the gaps that the other elements leave."""
        before = np.concatenate([[0], np.cumsum(alive)]).tolist()
        survivors = []
        for own in self.declarations:
            ids = range(before[own.ids.start], before[own.ids.stop])
            if ids or not own.ids:
                part = own.part if len(ids) == len(own.ids) else _surviving(own, alive)
                survivors.append(Declaration(own.name, own.space, own.shape, ids, part))
        self.declarations, self.size = survivors, before[-1]
        self.watched = {own.name: own.ids for own in survivors if own.name in self.watched}
        if self.values is not None:
            self.values, self._lent = self.values[: len(alive)][alive[: len(self.values)]], False
        self.spent = self.spent[alive[: len(self.spent)]]
        serials = np.concatenate([numbering.kept, np.arange(numbering.fresh, self.issued)])
        return Numbering(serials[alive], self.issued)

    def refuse_spent(self, handle: Variable, values: Array | float) -> None:
        """Raise if ``values`` would change data that a forgotten factor has used."""
        ids = as_array(handle.ids())
        spent = self.spent.take(ids, mode="clip") & (ids < len(self.spent))
        if self.values is None or not any_of(spent):
            return
        old = self.values[ids[spent]]
        if not all_of(old == (values[spent] if isinstance(values, np.ndarray) else values)):
            raise ValueError(
                f"the data for {handle.name} were used when a neighbour was forgotten, and can no "
                "longer change. Forget a variable only after its readings are final."
            )


def _surviving(declaration: Declaration, alive: Mask) -> Integers:
    own = np.flatnonzero(alive[declaration.ids.start : declaration.ids.stop])
    return own if declaration.part is None else declaration.part[own]
