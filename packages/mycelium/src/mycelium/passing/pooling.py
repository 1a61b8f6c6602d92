"""The variable's side of message passing: products of the messages that meet at each node."""

from __future__ import annotations

from collections.abc import Callable, Iterator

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
from lenticulum_core.arrays import Array, Integers, Mask
from lenticulum_core.mixtures.algebra import log_mixture_product
from mycelium.passing.blame import first_failure
from mycelium.passing.storage import BeliefTable, Growth
from mycelium.passing.wiring import Wiring


class Pools:
    """A binary heap of partial products at every node, so that no cavity needs a division.

    The messages into a node of degree k are the leaves k ... 2k−1 of its heap. ``inside(cell)``
    is the slot for the product of the leaves below a cell, and ``outside(cell)`` for that of all
    the others and of the data: at a leaf, the cavity. Either costs log k products to refresh,
    and is refreshed only when it is needed and out of date. So taking a hub's leaves in turn costs
    a few products for each.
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
        self._stale = np.zeros(self.cells, dtype=bool)  # of the products inside
        # The messages written below each cell; and those written elsewhere at its node, by the time
        # that the product outside it was made.
        self._writes, self._heard = np.zeros(self.cells, dtype=int), np.full(self.cells, -1)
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
        """Take note of new messages. Their products wait until they are needed."""
        self._writes[leaves] += 1
        for cells in self._paths(leaves):
            parents = self._parent(cells)
            left, right = self._children(parents)
            self._writes[parents] = self._writes[left] + self._writes[right]
            self._stale[parents] = True

    def refresh_outside(self, leaves: Integers) -> None:
        """Bring the cavities at some leaves up to date."""
        for cells in reversed(list(self._paths(leaves, self._behind))):
            sibling = cells + 1 - 2 * (self._rank[cells] % 2)
            self._settle(sibling)
            self._heard[cells] = self._elsewhere(cells)
            self._multiply(self.outside(cells), self.outside(self._parent(cells)), sibling, cells)

    def refresh_marginals(self) -> None:
        """Multiply all the messages and the data at every node."""
        self._settle(self.root)
        self._marginals = self._marginals[::-1]
        self._multiply(self.marginals, self.root, self.outside(self.root), self.root)

    def log_corrections(self) -> Array:
        """What each node adds to the log-partitions of its factors, to count itself once.

        The heap is a tree of three-way equalities: their integrals, less those of their links.
        """
        self._settle(self.root)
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

    def _elsewhere(self, cells: Integers) -> Integers:
        counts: Integers = self._writes[cells - self._rank[cells] + 1] - self._writes[cells]
        return counts

    def _behind(self, cells: Integers) -> Mask:
        behind: Mask = self._heard[cells] != self._elsewhere(cells)
        return behind

    def _paths(
        self, cells: Integers, wanted: Callable[[Integers], Mask] | None = None
    ) -> Iterator[Integers]:
        """The cells and their ancestors, roots aside, one depth at a time from the bottom.

        A path ends below the first cell that is not ``wanted``.
        """
        depths, level = self._depth[cells], cells[:0]
        for depth in range(depths.max(initial=0), 0, -1):
            level = _distinct(np.concatenate([self._parent(level), cells[depths == depth]]))
            level = level if wanted is None else level[wanted(level)]
            if len(level):
                yield level

    def _settle(self, cells: Integers) -> None:
        """Bring the products inside some cells up to date."""
        if len(stale := cells[self._stale[cells]]):
            children = self._children(stale)
            self._settle(np.concatenate(children))
            self._multiply(stale, *children, stale)
            self._stale[stale] = False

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


def _distinct(cells: Integers) -> Integers:
    return np.unique(cells) if len(cells) > 1 else cells
