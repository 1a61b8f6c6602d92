"""The factor graph that users build."""

from __future__ import annotations

import math
import operator
import os
from collections.abc import Hashable, Iterator, Mapping, Sequence
from copy import deepcopy
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from lenticulum_core import Factor, Real, Space
from lenticulum_core.arrays import Array, Mask, Shape, all_of
from mycelium.branches.cases import part_of
from mycelium.graphs.export import to_networkx
from mycelium.graphs.model import Model, Past, Plate
from mycelium.graphs.networks import Rule, declare_exported, exported_plates, fill_from_plain
from mycelium.graphs.outline import graph_html
from mycelium.graphs.piles import CHUNK, Pile
from mycelium.graphs.registers import Names, Numbering, Register, handle_for, not_a_variable
from mycelium.graphs.registers import resolve as resolve
from mycelium.graphs.variables import Declaration, Variable, as_index, common_shape

if TYPE_CHECKING:
    import networkx

    from mycelium.fusing.fusion import Fuser

MOST_ELEMENTS = 2**31 - 1


class FactorGraph:
    """Variables, the factors that relate them, and what has been observed.

    A call that raises leaves the graph as it was.
    """

    fusers: ClassVar[Sequence[Fuser]] = ()  # they find the sites of what is forgotten, if need be

    def __init__(self) -> None:
        self.identity = _new_identity()  # handles and results hold this, and not the graph
        self.past = Past()
        self.start: dict[str, ArrayLike] = {}  # by name: where a search over poses begins
        self._variables = Names()
        self._registers: dict[Space, Register] = {}
        self._plates: list[Plate] = []
        self._piles: dict[Hashable, Pile] = {}
        self._remainders: list[Plate] = []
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
        register = self._registers.get(space) or Register()
        ids = range(register.issued, register.issued + math.prod(shape))
        if register.size + len(ids) > MOST_ELEMENTS:
            raise ValueError(f"{name} would take {space} past {MOST_ELEMENTS:,} elements")
        declaration = Declaration(name, space, shape, ids)
        register.declare(declaration)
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
        if self._variables.numberings:
            variables = tuple([self._resolve(variable, names=False) for variable in variables])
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
            _refuse_conflicts(handle_for(variable, self.identity, self._variables), values)
        register = self._registers[handle.space]
        if len(register.spent):
            register.refuse_spent(handle, values)
        register.writable(values.shape[1])[as_index(ids)] = values
        register.watch(handle)

    def unobserve(self, variable: Variable | str) -> None:
        """Clear the data of a variable, or of some of its elements."""
        handle = self._resolve(variable)
        register = self._registers[handle.space]
        if len(register.spent):
            register.refuse_spent(handle, np.nan)
        if register.values is not None:
            register.writable(register.values.shape[1])[as_index(handle.ids())] = np.nan
        if isinstance(variable, str) or variable is self._variables.get(handle.name):
            register.watched.pop(handle.name, None)

    def forget(self, *variables: Variable | str) -> None:
        """Marginalise elements into factors on their neighbours, and free what they held.

        The other variables keep their posterior and their handles, and the graph its evidence.
        That is exact for Gaussian, table and conjugate sites. Any other factor is replaced by its
        site at the present posterior, and later results are not ``exact``.
        """
        from mycelium.forgetting.remainder import remainder_of  # it needs inference, which needs us

        handles = [self._resolve(variable) for variable in variables]
        doomed = {h.space: np.zeros(self._registers[h.space].size, bool) for h in handles if h.size}
        for handle in handles:
            if handle.size:
                doomed[handle.space][as_index(handle.ids())] = True
        if doomed:
            self._remainders, self.past, spent = remainder_of(self, self.freeze(), doomed)
            for space, used in spent.items():
                self._registers[space].spend(used)
            self.start = {k: v for k, v in self.start.items() if self[k].space not in doomed}
            self._remove_factors(doomed)
            self._remove_elements(doomed)

    def to_networkx(self, *, complete: bool = False) -> networkx.MultiGraph[Any]:
        """The bipartite graph, with a node for every element and an edge for every channel.

        A variable's node is ``(name, *index)`` and a factor's ``(number, *index)``. Nodes have
        ``kind``, ``label`` and ``bipartite``; variables also ``observed``. Edges have ``channel``.
        ``complete`` adds the factors and data that :meth:`from_networkx` needs, as Python objects.
        """
        network = to_networkx(self.freeze(), complete=complete)
        if complete:
            variables = {name: (own.space, own.shape) for name, own in self._variables.items()}
            network.graph.update(variables=variables, past=self.past, start=deepcopy(self.start))
        return network

    @classmethod
    def from_networkx(
        cls,
        network: networkx.Graph[Any],
        space: Space | None = None,
        *,
        edges: Rule = None,
        nodes: Rule = None,
        observed: str | None = None,
        name: str = "x",
    ) -> Self:
        """A graph with one array ``name``, which has an element in ``space`` for each node.

        ``edges`` and ``nodes`` give their factors: one for all, the name of an attribute that holds
        each one's, or a function that makes a batch from the attributes that its parameters name.
        ``observed`` names the nodes' attribute for data. With none of these, and no ``space``,
        ``network`` comes from ``to_networkx(complete=True)``.
        """
        if not (hasattr(network, "nodes") and hasattr(network, "edges")):
            raise TypeError(f"expected a networkx graph, not {type(network).__name__}")
        graph = cls()
        if any(given is not None for given in (space, edges, nodes, observed)):
            x = graph.variable(name, space, len(network))
            fill_from_plain(graph, network, x, edges, nodes, observed)
            return graph
        graph._remove_elements(declare_exported(graph, network))
        graph._plates = exported_plates(graph, network)
        graph._calls, graph.past = len(graph._plates), network.graph["past"]
        graph.start = {k: deepcopy(v) for k, v in network.graph["start"].items() if k in graph}
        return graph

    def freeze(self) -> Model:
        """The graph as it stands, with factors that were added one by one gathered into batches."""
        populations = {s: own.freeze() for s, own in self._registers.items() if own.declarations}
        plates = [
            *self._remainders,
            *self._plates,
            *(pile.plate() for pile in self._piles.values()),
        ]
        return Model(populations, [plate for plate in plates if plate.size], self.past)

    def handles(self) -> Names:
        """Every variable, by name."""
        names = Names(self._variables)
        names.numberings = self._variables.numberings
        return names

    def __getitem__(self, name: str) -> Variable:
        return handle_for(name, self.identity, self._variables)

    def __contains__(self, name: object) -> bool:
        return name in self._variables

    def __iter__(self) -> Iterator[str]:
        return iter(self._variables)

    def __repr__(self) -> str:
        elements = sum(register.size for register in self._registers.values())
        factors = sum(p.size for p in self._remainders + self._plates) + sum(
            len(p.calls) for p in self._piles.values()
        )
        return f"<FactorGraph of {elements:,} variables and {factors:,} factors>"

    def _repr_html_(self) -> str:
        return graph_html(repr(self)[1:-1], self.freeze(), self._variables)

    def __setstate__(self, state: dict[str, Any]) -> None:
        # A copy shares the variables so far with its original, but not those declared from now on.
        vars(self).update(state, identity=_new_identity())

    def _resolve(self, variable: object, names: bool = True) -> Variable:
        if not names and isinstance(variable, str):
            raise not_a_variable(variable)
        return resolve(variable, self.identity, self._variables)

    def _remove_factors(self, doomed: Mapping[Space, Mask]) -> None:
        positions = {space: np.cumsum(~mask) - 1 for space, mask in doomed.items()}

        def rest(plate: Plate) -> Plate | None:
            hit = plate.meets(doomed)
            return (
                None if all_of(hit) else part_of(plate, np.flatnonzero(~hit)).renumbered(positions)
            )

        self._remainders = [plate.renumbered(positions) for plate in self._remainders]
        self._plates = [plate for plate in map(rest, self._plates) if plate is not None]
        for key, pile in list(self._piles.items()):
            if (plate := rest(pile.plate())) is None:
                del self._piles[key]
            else:
                pile.reset(plate)

    def _remove_elements(self, doomed: Mapping[Space, Mask]) -> None:
        numberings = dict(self._variables.numberings)  # results hold the old ones
        for space, mask in doomed.items():
            register = self._registers[space]
            names = {own.name for own in register.declarations}
            numberings[space] = register.keep(~mask, numberings.get(space, Numbering()))
            for name in names - {own.name for own in register.declarations}:
                del self._variables[name]
        self._variables.numberings = numberings


def _new_identity() -> bytes:
    """Unlike that of any other graph in any process, and equal to its own copy."""
    return os.urandom(16)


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


def _refuse_conflicts(handle: Variable, values: Array) -> None:
    ids = handle.ids()
    order = np.argsort(ids, kind="stable")
    elements, ordered = np.asarray(ids)[order], np.nan_to_num(values[order], nan=np.inf)
    clash = (np.diff(elements) == 0) & (ordered[1:] != ordered[:-1]).any(axis=1)
    if clash.any():
        raise ValueError(
            f"{handle.declaration.label(elements[clash.argmax()])} is given two different values. "
            "Give each reading its own variable, joined to this one by a factor."
        )
