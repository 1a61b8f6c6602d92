"""The factor graph that users build."""

from __future__ import annotations

import math
import operator
from collections.abc import Hashable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from lenticulum_core import Factor, Real, Space
from lenticulum_core.arrays import Array, Shape
from mycelium.export import to_networkx
from mycelium.model import Model, Plate, Population
from mycelium.piles import CHUNK, Pile
from mycelium.variables import Declaration, Ids, Variable, as_index, common_shape

if TYPE_CHECKING:
    import networkx

MOST_ELEMENTS = 2**31 - 1


class FactorGraph:
    """Variables, the factors that relate them, and what has been observed.

    A call that raises leaves the graph as it was.
    """

    def __init__(self) -> None:
        self.identity = _Identity()  # handles and results hold this, and not the graph
        self._variables: dict[str, Variable] = {}
        self._registers: dict[Space, _Register] = {}
        self._plates: list[Plate] = []
        self._piles: dict[Hashable, Pile] = {}
        self._calls = 0

    def variable(
        self, name: str, space: Space | None = None, shape: int | Sequence[int] = ()
    ) -> Variable:
        """Declare an array of unknowns, each a value in ``space`` (by default ``Real()``)."""
        space = Real() if space is None else space
        if not isinstance(name, str):
            raise TypeError(f"a variable's name must be a string, not {type(name).__name__}")
        if not isinstance(space, Space):
            raise TypeError(f"{name} needs a space such as Real(2), not {space!r}")
        if name in self._variables:
            raise ValueError(f"the graph already has a variable named {name!r}")
        shape = _checked_shape(name, shape)
        register = self._registers.get(space) or _Register()
        ids = range(register.size, register.size + math.prod(shape))
        if ids.stop > MOST_ELEMENTS:
            raise ValueError(f"{name} would take {space} past {MOST_ELEMENTS:,} elements")
        declaration = Declaration(name, space, shape, ids)
        register.declarations.append(declaration)
        register.size = ids.stop
        self._registers[space] = register
        handle = Variable(self.identity, declaration, shape, ids if shape else ids.start)
        self._variables[name] = handle
        return handle

    def add(self, factor: Factor, /, *variables: Variable, **named: Variable) -> int:
        """Relate variables, given by position or by channel name. Returns the factor's number.

        Arrays of variables, and batch axes on the factor, add one factor for each element.
        """
        if not isinstance(factor, Factor):
            hint = "; a belief becomes one as Prior(belief)" if hasattr(factor, "space") else ""
            raise TypeError(f"add() takes a factor first, not {type(factor).__name__}{hint}")
        if named or len(variables) != len(factor.channels):
            factor = factor.with_arity(len(variables) + len(named))
            variables = _by_channel(factor, variables, named)
        spaces, elements, single = [], [], True
        for variable in variables:
            if type(variable) is not Variable or variable.owner is not self.identity:
                self._resolve(variable, names=False)
            if variable.shape:
                single = False
            spaces.append(variable.space)
            elements.append(variable.elements)
        # A layout that has been checked once is only filed, which keeps plain loops fast.
        key, number = (factor.layout, *spaces), self._calls
        pile = self._piles.get(key) if single and not factor.batch_shape else None
        if pile is None:
            bound, shape = _bind(factor, variables, tuple(spaces))
            if shape:
                ids = tuple([variable.ids(shape) for variable in variables])
                self._plates.append(Plate(bound.flatten(shape), ids, shape, number))
            else:
                pile = self._piles[key] = Pile(factor, bound)
        if pile is not None:
            pile.factors.append(factor)
            pile.elements += elements
            pile.calls.append(number)
            if len(pile.factors) == CHUNK:
                pile.compact()
        self._calls = number + 1
        return number

    def observe(self, variable: Variable | str, data: ArrayLike) -> None:
        """Clamp a variable to data, replacing earlier data. NaN marks a missing coordinate."""
        handle = self._resolve(variable)
        values = handle.space.encode(data, handle.shape, f"the data for {handle.name}")
        values = values.reshape(-1, values.shape[-1])
        ids = handle.ids()
        if not isinstance(ids, range):
            _refuse_conflicts(handle, ids, values)
        register = self._registers[handle.space]
        register.writable(values.shape[1])[as_index(ids)] = values
        register.watched[handle.name] = handle.declaration.ids

    def unobserve(self, variable: Variable | str) -> None:
        """Forget the data of a variable, or of some of its elements."""
        handle = self._resolve(variable)
        register = self._registers[handle.space]
        if register.values is not None:
            register.writable(register.values.shape[1])[as_index(handle.ids())] = np.nan
        if handle is self._variables[handle.name]:
            register.watched.pop(handle.name, None)

    def to_networkx(self) -> networkx.MultiGraph[Any]:
        """The bipartite graph, with a node for every element and an edge for every channel.

        A variable's node is ``(name, *index)`` and a factor's ``(number, *index)``. Nodes have
        ``kind``, ``label`` and ``bipartite``; variables also ``observed``. Edges have ``channel``.
        """
        return to_networkx(self.freeze())

    def freeze(self) -> Model:
        """The graph as it stands, with factors that were added one by one gathered into batches."""
        populations = {space: register.freeze() for space, register in self._registers.items()}
        plates = [*self._plates, *(pile.plate() for pile in self._piles.values())]
        return Model(populations, [plate for plate in plates if plate.size])

    def handles(self) -> dict[str, Variable]:
        """Every variable, by name."""
        return dict(self._variables)

    def __getitem__(self, name: str) -> Variable:
        return self._resolve(name)

    def __contains__(self, name: object) -> bool:
        return name in self._variables

    def __iter__(self) -> Iterator[str]:
        return iter(self._variables)

    def __repr__(self) -> str:
        elements = sum(register.size for register in self._registers.values())
        factors = sum(p.size for p in self._plates) + sum(
            len(p.calls) for p in self._piles.values()
        )
        return f"<FactorGraph of {elements:,} variables and {factors:,} factors>"

    def _resolve(self, variable: object, names: bool = True) -> Variable:
        return resolve(variable, self.identity, self._variables if names else None)


def resolve(variable: object, owner: object, names: dict[str, Variable] | None) -> Variable:
    """The handle that a user means, which must belong to ``owner``."""
    if isinstance(variable, str) and names is not None:
        if variable not in names:
            raise KeyError(f"there is no variable named {variable!r}")
        return names[variable]
    if not isinstance(variable, Variable):
        raise TypeError(
            f"expected a variable from FactorGraph.variable(), not {type(variable).__name__}"
        )
    if variable.owner is not owner:
        raise ValueError(f"{variable.name} is a variable of another graph")
    return variable


class _Identity:
    """Stands for one graph."""


class _Register:
    """The elements of one space and their data."""

    def __init__(self) -> None:
        self.size = 0
        self.declarations: list[Declaration] = []
        self.watched: dict[str, range] = {}
        self.values: Array | None = None
        self._lent = False  # a result holds ``values``, so it must be copied before it is changed

    def writable(self, width: int) -> Array:
        old = np.empty((0, width)) if self.values is None else self.values
        if self._lent or len(old) < self.size:
            rows = len(old) if len(old) >= self.size else max(self.size, 2 * len(old))
            self.values, self._lent = np.full((rows, width), np.nan), False
            self.values[: len(old)] = old
        return old if self.values is None else self.values

    def freeze(self) -> Population:
        if self.values is not None and len(self.values) < self.size:
            self.writable(self.values.shape[1])
        self._lent = self.values is not None
        values = None if self.values is None or not self.watched else self.values[: self.size]
        return Population(self.size, self.declarations[:], values, list(self.watched.values()))


def _checked_shape(name: str, shape: Any) -> Shape:
    try:
        sizes = tuple(map(operator.index, shape if hasattr(shape, "__len__") else (shape,)))
    except TypeError:
        raise TypeError(f"the shape of {name} must be whole numbers, not {shape!r}") from None
    if any(size < 0 for size in sizes):
        raise ValueError(f"the shape of {name} is {shape!r}; it cannot be negative")
    return sizes


def _by_channel(
    factor: Factor, positional: tuple[Variable, ...], named: dict[str, Variable]
) -> tuple[Variable, ...]:
    rest = factor.channels[len(positional) :]
    if len(positional) > len(factor.channels) or set(named) != set(rest):
        given = ", ".join([f"{len(positional)} by position", *named])
        raise TypeError(f"{factor!r} needs one variable for each channel, but got {given}")
    return (*positional, *(named[channel] for channel in rest))


def _bind(
    factor: Factor, variables: Sequence[Variable], spaces: tuple[Space, ...]
) -> tuple[Factor, Shape]:
    def call() -> str:
        return f"{factor.name}({', '.join(variable.name for variable in variables)})"

    shapes = [variable.shape for variable in variables]
    try:
        bound = factor.bind(spaces, max(map(len, shapes)))
        shape = common_shape([*shapes, bound.batch_shape])
    except ValueError as error:
        raise ValueError(f"{call()}: {error}") from None
    if shape is None:
        raise ValueError(
            f"{call()}: the variables have shapes {shapes} and the factor has batch shape "
            f"{bound.batch_shape}. They must broadcast, with equally many axes or none."
        )
    return bound, shape


def _refuse_conflicts(handle: Variable, ids: Ids, values: Array) -> None:
    order = np.argsort(ids, kind="stable")
    elements, ordered = np.asarray(ids)[order], np.nan_to_num(values[order], nan=np.inf)
    clash = (np.diff(elements) == 0) & (ordered[1:] != ordered[:-1]).any(axis=1)
    if clash.any():
        raise ValueError(
            f"{handle.declaration.label(elements[clash.argmax()])} is given two different values. "
            "Give each reading its own variable, joined to this one by a factor."
        )
