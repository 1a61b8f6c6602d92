"""The variable's side of message passing: products of the messages that meet at each node."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from lenticulum_core import (
    CategoricalBelief,
    ContradictionError,
    DiracBelief,
    Discrete,
    GaussianBelief,
    GaussianSite,
    NoRuleError,
    combine,
)
from lenticulum_core.arrays import Array, Integers
from lenticulum_core.mixtures.algebra import log_mixture_product
from mycelium.blame import first_failure
from mycelium.table import BeliefTable, Growth
from mycelium.wiring import Wiring


class Pools:
    """A binary heap of partial products at every node, so that no cavity needs a division.

    The messages into a node of degree k are the leaves k ... 2k−1 of its heap. ``inside(cell)``
    is the slot for the product of the leaves below a cell, and ``outside(cell)`` for that of all
    the others and of the data: at a leaf, the cavity. Either costs log k products to refresh.
    """

    def __init__(self, wiring: Wiring, growth: Growth) -> None:
        self._wiring = wiring
        nodes = wiring.node[wiring.live]
        self.degree = np.bincount(nodes, minlength=len(wiring.known))
        sizes = np.maximum(2 * self.degree - 1, 1)
        self.root = np.cumsum(sizes) - sizes
        self.cells = int(sizes.sum())
        self._node = np.repeat(np.arange(len(sizes)), sizes)
        self._rank = np.arange(self.cells) - self.root[self._node] + 1
        self._depth = np.frexp(self._rank)[1] - 1

        self.leaf = self.root[wiring.node]  # an edge to a known node sees only its data
        order = np.argsort(nodes, kind="stable")
        turn = np.arange(len(nodes)) - (np.cumsum(self.degree) - self.degree)[nodes[order]]
        self.leaf[wiring.live[order]] += self.degree[nodes[order]] - 1 + turn

        self.table = BeliefTable(2 * self.cells + 2 * len(sizes), growth)
        self._marginals = 2 * self.cells + np.arange(2 * len(sizes)).reshape(2, -1)
        self._log_flat = np.zeros(len(sizes))
        self._clamp()

    @property
    def marginals(self) -> Integers:
        """The slot of each node's belief."""
        return np.asarray(self._marginals[0])

    @property
    def earlier_marginals(self) -> Integers:
        """The slot of each node's belief before the last :meth:`refresh_marginals`."""
        return np.asarray(self._marginals[1])

    def inside(self, cells: Integers) -> Integers:
        """The slots for the products of the messages below some cells."""
        return cells

    def outside(self, cells: Integers) -> Integers:
        """The slots for the products of everything else."""
        return self.cells + cells

    def refresh_inside(self, leaves: Integers) -> None:
        """Carry new messages up. The roots wait for :meth:`refresh_marginals`."""
        for cells in reversed(list(self._paths(self._parent(leaves[self._depth[leaves] > 1])))):
            self._multiply(cells, *self._children(cells), cells)

    def refresh_outside(self, leaves: Integers) -> None:
        """Bring the cavities at some leaves up to date."""
        for cells in self._paths(leaves):
            sibling = cells + 1 - 2 * (self._rank[cells] % 2)
            self._multiply(self.outside(cells), self.outside(self._parent(cells)), sibling, cells)

    def refresh_marginals(self) -> None:
        """Multiply all the messages and the data at every node."""
        forks = self.root[self.degree > 1]
        self._multiply(forks, *self._children(forks), forks)
        self._marginals = self._marginals[::-1]
        self._multiply(self.marginals, self.root, self.outside(self.root), self.root)

    def log_corrections(self) -> Array:
        """What each node adds to the log-partitions of its factors, to count itself once.

        The heap is a tree of three-way equalities: their integrals, less those of their links.
        """
        cells = np.arange(self.cells)
        forks = cells[self._rank < self.degree[self._node]]
        links = cells[self._rank > 1]
        lone = self.root[(self.degree == 0) & ~self._wiring.known]
        logs = np.zeros(self.cells)
        logs[forks] = self._integrals(*self._children(forks), self.outside(forks))
        logs[links] -= self._integrals(links, self.outside(links))
        logs[lone] = self._integrals(self.outside(lone))
        logs[self.root] += self._log_flat
        return np.bincount(self._node, logs, minlength=len(self.degree)).astype(float)

    def _integrals(self, *slots: Integers) -> Array:
        return self.table.evaluate(lambda *beliefs: log_mixture_product(beliefs), *slots)

    def _parent(self, cells: Integers) -> Integers:
        parents: Integers = cells - (self._rank[cells] + 1) // 2
        return parents

    def _children(self, cells: Integers) -> tuple[Integers, Integers]:
        return cells + self._rank[cells], cells + self._rank[cells] + 1

    def _paths(self, cells: Integers) -> Iterator[Integers]:
        """The cells and their ancestors, roots aside, one depth at a time from the top."""
        rank, depth = self._rank[cells], self._depth[cells]
        for level in range(1, depth.max(initial=0) + 1):
            deep = depth >= level
            yield np.unique((cells - rank)[deep] + (rank[deep] >> (depth[deep] - level)))

    def _multiply(self, into: Integers, first: Integers, second: Integers, at: Integers) -> None:
        for part, (a, b) in self.table.batches(first, second):
            try:
                product = combine(a, b)
            except (ContradictionError, NoRuleError):
                position, error = first_failure(
                    lambda some, a=a, b=b: combine(a.take(some), b.take(some)),  # type: ignore[misc]
                    len(part),
                )
                node = int(self._node[at[part[position]]])
                name = self._wiring.model.label(*self._wiring.locate(node))
                raise type(error)(f"at {name}, {error}") from None
            self.table.put(into[part], product)

    def _clamp(self) -> None:
        for space, population in self._wiring.model.populations.items():
            nodes = self._wiring.first_node[space] + np.arange(population.size)
            slots = self.outside(self.root[nodes])
            if isinstance(space, Discrete):
                # Here flat is the uniform distribution, times the number of states.
                self.table.put(slots, CategoricalBelief.proportional(np.zeros(space.size), space))
                self._log_flat[nodes[~population.known()]] = np.log(space.size)
            if population.values is None:
                continue
            values, known = population.values, population.known()
            partial = ~known & ~np.isnan(values).all(axis=1)
            self.table.put(slots[known], DiracBelief.at(values[known], space))
            if partial.any():
                site = GaussianSite.point(values[partial])
                self.table.put(slots[partial], GaussianBelief.from_site(site, space))
