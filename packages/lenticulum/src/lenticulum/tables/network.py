"""A model's discrete part, packed for the kernels."""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate

import numpy as np

from lenticulum.tables.kernels.loopy import NO_OUTPUT_BIT, RESULT_BIT, UNIT_BIT
from lenticulum.tables.kernels.net import NORMALISED, PLAIN, QUERY, Net, convert
from lenticulum.tables.kernels.semirings import Semiring
from lenticulum_core import ContradictionError, Discrete, GateSite, Site, Space, TableSite
from lenticulum_core.arrays import Array, Integers, Mask
from mycelium.graphs.model import Group, Model, listing
from mycelium.graphs.variables import as_array

_NO_INTEGERS = np.zeros(0, dtype=np.int64)


class Network:
    """Nodes are numbered space by space. A site of None asks for its group's joint marginal.

    With ``unfold``, each gate becomes a chain of small tables over extra nodes.
    """

    def __init__(
        self, model: Model, groups: Sequence[Group], sites: Sequence[Site | None], *, unfold: bool
    ) -> None:
        self.model, self.groups = model, groups
        self.spaces = [space for space in model.populations if isinstance(space, Discrete)]
        counts = [model.populations[space].size for space in self.spaces]
        firsts = list(accumulate(counts, initial=0))
        self.first_node: dict[Space, int] = dict(zip(self.spaces, firsts, strict=False))
        self._node_count = firsts[-1]
        self._group_ends: list[int] = []
        scopes: list[Integers] = [_NO_INTEGERS]
        values: list[Array] = [np.zeros(0)]
        tables, pieces, terms, used = [], [], 0, 0
        for group, site in zip(groups, sites, strict=True):
            for nodes, part in self._pieces(group, site, unfold):
                count, arity = nodes.shape
                scopes.append(nodes.reshape(-1))
                if isinstance(part, GateSite):
                    pieces.append((count, arity, PLAIN, _gate_code(part), 0))
                elif isinstance(part, TableSite):
                    shared = part.values.ndim == 1 or len(part.values) != count
                    kind = QUERY if site is None else NORMALISED if part.normalised else PLAIN
                    pieces.append((count, arity, kind, used, not shared))
                    tables.append((1 if shared else count, part.values.shape[-1], part.logarithmic))
                    values.append(part.values.reshape(-1))
                    used += tables[-1][0]
                terms += count
            self._group_ends.append(terms)
        repeats, *columns = np.array(pieces, dtype=np.int64).reshape(-1, 5).T
        arity, kinds, first_table, stride = np.repeat(columns, repeats, axis=1)
        within = np.arange(terms) - np.repeat(np.cumsum(repeats) - repeats, repeats)
        repeats, *columns = np.array(tables, dtype=np.int64).reshape(-1, 3).T
        lengths, logarithmic = np.repeat(columns, repeats, axis=1)
        sizes = np.repeat(
            [*(s.size for s in self.spaces), 2], [*counts, self._node_count - firsts[-1]]
        )
        self.given, self.logarithmic = np.concatenate(values), logarithmic > 0
        self.net = Net(
            sizes,
            starts(sizes),
            np.concatenate(scopes),
            starts(arity),
            np.ascontiguousarray(kinds),
            first_table + stride * within,
            starts(lengths),
        )
        self.given.setflags(write=False)  # always the same type, or numba would compile again
        self.codes = np.full(self._node_count, np.nan)
        for space, first in self.first_node.items():
            if (data := model.populations[space].values) is not None:
                self.codes[first : first + len(data)] = data[:, 0]
        self.observed = self.codes == self.codes

    def allowed(self) -> Mask:
        """Which states the data allow."""
        net = self.net
        allowed = np.repeat(~self.observed, net.sizes)
        allowed[net.state_at[:-1][self.observed] + self.codes[self.observed].astype(int)] = True
        return allowed

    def tables(self, ring: Semiring, out: Array) -> tuple[Array, Array]:
        """Write the scaled tables into ``out``; return each one's log scale and its floor."""
        scales, floors = np.empty((2, len(self.logarithmic)))
        convert(ring, self.given, self.logarithmic, self.net.table_at, out, scales, floors)
        return scales, floors

    def by_state(self, values: Array) -> dict[Space, Array]:
        """An array over all states as one (elements, states) for each space."""
        parts: dict[Space, Array] = {}
        start = 0
        for space in self.spaces:
            stop = start + self.model.populations[space].size * space.size
            parts[space], start = values[start:stop].reshape(-1, space.size), stop
        return parts

    def by_node(self, values: Integers) -> dict[Space, Array]:
        """Codes (..., nodes) as one (..., elements, 1) for each space."""
        return {
            space: values[..., first : first + self.model.populations[space].size, None].astype(
                float
            )
            for space, first in self.first_node.items()
        }

    def contradiction(self, term: int = -1) -> ContradictionError:
        """The error for evidence of probability zero, found at ``term`` if that is known."""
        nodes, where = np.flatnonzero(self.observed), ""
        if term >= 0:
            index = bisect_right(self._group_ends, term)
            group = self.groups[index]
            scope = self.net.scope[self.net.scope_at[term] : self.net.scope_at[term + 1]]
            nodes = nodes[np.argsort(~np.isin(nodes, scope), kind="stable")]
            if group.plate is not None:
                position = (term - [0, *self._group_ends][index]) % group.size
                where = f" at {self.model.describe(group.plate, position)}"
        if not len(nodes):
            return ContradictionError(
                f"the factors rule out every assignment{where}. Check their zeros."
            )
        data = listing(map(self._datum, map(int, nodes)), len(nodes))
        return ContradictionError(
            f"the evidence {data} has probability zero: no state is left{where}. "
            "Correct it, or replace a zero by a small probability."
        )

    def _datum(self, node: int) -> str:
        space = [space for space in self.spaces if self.first_node[space] <= node][-1]
        name = self.model.label(space, node - self.first_node[space])
        return f"{name}={space.labels[int(self.codes[node])]}"

    def _pieces(
        self, group: Group, site: Site | None, unfold: bool
    ) -> Iterator[tuple[Integers, Site]]:
        nodes = np.empty((group.size, len(group.ids)), dtype=np.int64)
        for channel, (space, ids) in enumerate(zip(group.spaces, group.ids, strict=True)):
            np.add(as_array(ids), self.first_node[space], out=nodes[:, channel])
        if site is None:
            shape = shape_of(group)
            yield (
                nodes,
                TableSite(np.ones((group.size, math.prod(shape))), shape, logarithmic=False),
            )
        elif unfold and isinstance(site, GateSite):
            yield from self._unfolded(nodes.T, site)
        else:
            yield nodes, site

    def _unfolded(self, nodes: Integers, gate: GateSite) -> Iterator[tuple[Integers, Site]]:
        """The running result after each input is a node; the last of them is the output."""
        inputs, count = nodes[: gate.inputs], nodes.shape[1]
        extra = max(gate.inputs - 1 - (gate.result is None), 0)
        fresh = self._node_count + np.arange(extra * count).reshape(extra, count)
        self._node_count += fresh.size
        results = np.concatenate([inputs[:1], fresh, nodes[gate.inputs :]])
        if gate.inputs > 1:
            steps = np.stack([results[:-1], inputs[1:], results[1:]], axis=-1)
            yield steps.reshape(-1, 3), _certain(np.array(gate.operation))
        elif gate.result is None:
            yield results.T, _certain(np.arange(2))
        if gate.result is not None:
            yield results[-1:].T, _certain(np.array(gate.result))


def shape_of(group: Group) -> tuple[int, ...]:
    """The number of states of each channel."""
    return tuple([space.size for space in group.spaces if isinstance(space, Discrete)])


def starts(lengths: Integers) -> Integers:
    """Where each of some consecutive runs starts, and where the last one ends."""
    offsets = np.zeros(len(lengths) + 1, dtype=np.int64)
    lengths.cumsum(out=offsets[1:])
    return offsets


def _certain(outputs: Integers) -> TableSite:
    table = np.eye(2)[outputs]
    return TableSite(table.ravel(), table.shape, logarithmic=False, normalised=True)


def _gate_code(gate: GateSite) -> int:
    truth = sum(gate.operation[a][b] << 2 * a + b for a in (0, 1) for b in (0, 1))
    fixed = 0 if gate.result is None else NO_OUTPUT_BIT + RESULT_BIT * gate.result
    return -1 - (truth + UNIT_BIT * gate.unit + fixed)
