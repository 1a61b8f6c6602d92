"""The symbolic work for the information form: merged fronts, and their split over two threads."""

from __future__ import annotations

import heapq

import numpy as np

from lenticulum.compiled.lanes import LANES
from lenticulum.gaussian.analysis import CORES, Analysis
from lenticulum.gaussian.kernels.amalgamation import amalgamate, survey
from lenticulum.gaussian.kernels.records import Records, Tree
from lenticulum.gaussian.kernels.symbolic import place_fronts
from lenticulum_core.arrays import Array, Integers

FIRST, SECOND, TOP = range(3)  # the owners of fronts: two threads at once, and then one alone
_WORTH_A_THREAD = 1e7  # multiply-adds saved
_MOST_SPLITS = 40
_MOST_SUBTREES = 32


class Supernodes:
    """An analysis with its fronts merged, where that is cheaper for dense products."""

    def __init__(self, analysis: Analysis) -> None:
        self.problem, self.max_memory = analysis.problem, analysis.max_memory
        unknowns, self.tree = self.problem.unknowns, _merged(analysis.tree)
        fronts = self.tree.fronts
        runs, costs = np.zeros(len(fronts), dtype=np.int32), np.zeros(len(fronts))
        self.workspace, self.stored, self.widest, _ = place_fronts(fronts, runs.copy())
        self.coordinates = np.empty(fronts["width"].sum(), dtype=np.int64)
        survey(self.tree, unknowns.sizes, unknowns.span_records, self.coordinates, costs, runs)
        self.owners = np.full(len(fronts), TOP, dtype=np.uint8)
        worthwhile = CORES > 1 and costs[-1] > 2 * _WORTH_A_THREAD
        self.subtrees = _split(fronts, costs, runs) if worthwhile else {}
        if self.subtrees:
            self._share_out(runs)
        results = unknowns.cov_count + self.problem.joint_count + 4 * unknowns.coordinate_count
        self.fits = 8 * (self.stored + self.workspace + results) <= self.max_memory

    def _share_out(self, runs: Integers) -> None:
        """Give the second thread a workspace, and each subtree's root a block that outlasts it."""
        fronts, single = self.tree.fronts, self.workspace // LANES
        places, used = fronts["place"], 2 * single
        for root, owner in self.subtrees.items():
            run, width = slice(root + 1 - runs[root], root + 1), int(fronts["width"][root])
            self.owners[run] = owner
            places[run] += single * (owner == SECOND)
            places[root], used = used, used + (width + 1) * (width // LANES + 2)
        self.workspace = used * LANES


def _merged(tree: Tree) -> Tree:
    members = np.empty(tree.fronts["member_count"].sum(), dtype=np.int32)
    first_term = np.full_like(tree.first_term, -1)
    merged = Tree(tree.fronts.copy(), members, first_term, tree.next_term)
    count = amalgamate(tree, merged, *np.zeros((2, len(tree.fronts)), dtype=np.int32))
    return merged._replace(fronts=merged.fronts[:count].copy())


def _split(fronts: Records, costs: Array, runs: Integers) -> dict[int, int]:
    """The roots of some subtrees, and a thread for each. What is left over waits for both.

    The costliest subtree gives way to its children again and again, and the best stage is kept.
    """
    parents, root = fronts["parent"], len(fronts) - 1
    subtrees: list[tuple[float, int]] = []
    best: dict[int, int] = {}
    most_saved = _WORTH_A_THREAD
    for _ in range(_MOST_SPLITS):
        first = root + 1 - runs[root]
        children = first + np.flatnonzero(parents[first:root] == root)
        subtrees += zip(costs[children].tolist(), children.tolist(), strict=True)
        subtrees = heapq.nlargest(_MOST_SUBTREES, subtrees)
        loads, owners = [0.0, 0.0], {}
        for cost, subtree in subtrees:
            owners[subtree] = FIRST if loads[FIRST] <= loads[SECOND] else SECOND
            loads[owners[subtree]] += cost
        if min(loads) > most_saved:
            best, most_saved = owners, min(loads)
        if sum(loads) <= 2.05 * most_saved:
            break
        root = subtrees.pop(0)[1]
    return best
