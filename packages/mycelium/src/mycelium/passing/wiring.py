"""A model's edges as flat arrays, for message passing on the graph as written."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from lenticulum_core import Space
from lenticulum_core.arrays import Integers
from mycelium.graphs.model import Model, Plate
from mycelium.graphs.variables import as_array


class Wiring:
    """Numbers for the nodes (elements of variables), the factors and the edges between them.

    Edges are numbered plate by plate, and within a plate channel by channel. An edge to a fully
    observed node is not ``live``: no message passes along it, so it closes no loop.
    """

    def __init__(self, model: Model) -> None:
        self.model = model
        populations, plates = model.populations, model.plates
        sizes = [population.size for population in populations.values()]
        self.first_node = dict(zip(populations, _starts(sizes).tolist(), strict=False))
        self.known = _joined([population.known() for population in populations.values()]) > 0
        self.first_factor = _starts([plate.size for plate in plates])
        self.first_edge = _starts([plate.size * len(plate.ids) for plate in plates])
        self.node = _joined(
            [
                self.first_node[space] + as_array(ids)
                for plate in plates
                for space, ids in zip(plate.factor.spaces, plate.ids, strict=True)
            ]
        )
        self.factor = _joined(
            [
                np.tile(first + np.arange(plate.size), len(plate.ids))
                for first, plate in zip(self.first_factor, plates, strict=False)
            ]
        )
        self.live = np.flatnonzero(~self.known[self.node])

    def by_channel(self, edges: Integers) -> Iterator[tuple[int, int, Integers]]:
        """Split edges into (plate, channel, positions within the plate)."""
        edges = np.sort(edges)
        while len(edges):
            plate = int(np.searchsorted(self.first_edge, edges[0], side="right")) - 1
            size = self.model.plates[plate].size
            channel = int(edges[0] - self.first_edge[plate]) // size
            first = self.first_edge[plate] + channel * size
            count = np.searchsorted(edges, first + size)
            yield plate, channel, edges[:count] - first
            edges = edges[count:]

    def edges(self, plate: int, positions: Integers) -> Integers:
        """The edges of some of a plate's factors: (channels, positions)."""
        own: Plate = self.model.plates[plate]
        firsts: Integers = self.first_edge[plate] + own.size * np.arange(len(own.ids))
        return firsts[:, None] + positions

    def shared_plates(self, earlier: Wiring) -> Iterator[tuple[int, int, int]]:
        """(plate here, plate there, how many factors) for the plates that an earlier graph had."""
        plates = {plate.key: index for index, plate in enumerate(earlier.model.plates)}
        for index, plate in enumerate(self.model.plates):
            if (old := plates.get(plate.key)) is not None:
                yield index, old, min(plate.size, earlier.model.plates[old].size)

    def locate(self, node: int) -> tuple[Space, int]:
        """A node's space, and its number within that space."""
        space = [s for s, first in self.first_node.items() if first <= node][-1]
        return space, node - self.first_node[space]

    def peel(self, most: float = np.inf) -> tuple[list[Integers], list[Integers]] | None:
        """Strip leaves in rounds. None if a loop is left, or past the ``most``; else their edges.

        The first list has the edges by which factors hung, the second those by which nodes did.
        """
        ends = (self.factor, self.node)
        counts = (int(self.first_factor[-1]), len(self.known))
        if len(self.live) > sum(counts):  # more edges than any forest has
            return None
        degrees = [
            np.bincount(e[self.live], minlength=n) for e, n in zip(ends, counts, strict=True)
        ]
        # Once a single edge is left, the sum of the edges' numbers is its number.
        sums = [np.zeros(count, dtype=int) for count in counts]
        for side in (0, 1):
            np.add.at(sums[side], ends[side][self.live], self.live)
        leaves = [np.flatnonzero(degree == 1) for degree in degrees]
        rounds: tuple[list[Integers], list[Integers]] = ([], [])
        while (len(leaves[0]) or len(leaves[1])) and len(rounds[0]) < most:
            for side, other in ((0, 1), (1, 0)):
                hanging = leaves[side][degrees[side][leaves[side]] == 1]
                edges = sums[side][hanging]
                parents = ends[other][edges]
                degrees[side][hanging] = 0
                np.subtract.at(degrees[other], parents, 1)
                np.subtract.at(sums[other], parents, edges)
                leaves[side] = hanging[:0]
                leaves[other] = np.union1d(leaves[other], parents[degrees[other][parents] == 1])
                rounds[side].append(edges)
        return None if degrees[0].any() else rounds


def _starts(sizes: list[int]) -> Integers:
    return np.cumsum([0, *sizes])


def _joined(parts: list[np.ndarray]) -> Integers:
    return np.concatenate([np.zeros(0, dtype=int), *parts])
