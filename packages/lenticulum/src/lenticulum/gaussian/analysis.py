"""The symbolic work: the tree of fronts, what it will cost, and how two threads share it."""

from __future__ import annotations

import os

import numpy as np

from lenticulum.gaussian.budget import front_bytes, too_large, widest_front
from lenticulum.gaussian.kernels.records import FRONT, Records, Tree
from lenticulum.gaussian.kernels.symbolic import (
    OUT_OF_ROOM,
    find_fronts,
    place_fronts,
    rank_in_postorder,
)
from lenticulum.gaussian.ordering import Order
from lenticulum.gaussian.problem import Problem
from lenticulum_core import TooLargeError

_WORTH_A_THREAD = 25_000  # stored numbers
CORES = os.cpu_count() or 1


class Analysis:
    """A problem's tree under one order. Raises TooLargeError before anything large is allocated."""

    def __init__(self, problem: Problem, order: Order, max_memory: float) -> None:
        self.problem = problem
        self.order = order
        self.max_memory = max_memory
        self.tree = self._find_tree(order)
        fronts = self.tree.fronts
        self.workspace, self.stored, self.widest, cut = place_fronts(
            fronts, np.empty(len(fronts), dtype=np.int32)
        )
        self.scratch = 2 * (self.widest + 8) ** 2
        results = problem.unknowns.cov_count + problem.joint_count
        needed = 8 * (self.stored + 2 * (self.workspace + self.scratch) + results)
        if needed > max_memory:
            raise self._too_large(f"about {needed / 2**30:.3g} GiB")
        # One thread takes the fronts before ``cut``, another those from there to ``meeting``.
        self.cut = self.meeting = 0
        if cut and self.stored >= _WORTH_A_THREAD and CORES > 1:
            self.cut, self.meeting = cut, int(fronts["parent"][cut - 1])

    def _find_tree(self, order: Order) -> Tree:
        terms, count = self.problem.terms, len(order.nodes)
        positions = np.full(len(terms.sizes), count, dtype=np.int32)
        positions[order.nodes] = np.arange(count, dtype=np.int32)
        fronts = np.empty(count + 1, dtype=FRONT)
        widest = widest_front(self.max_memory)
        room = (3 if order.nested else 16) * count + 16  # untouched pages cost nothing
        while True:
            tree = Tree(
                fronts,
                np.empty(room, dtype=np.int32),
                np.full(count + 1, -1, dtype=np.int32),
                np.empty(len(terms.batch_of), dtype=np.int32),
            )
            scratch = np.full(2 * count + 2, -1, dtype=np.int32)
            found = find_fronts(terms, tree, order.nodes, positions, scratch, widest)
            if found > 0:
                break
            if found != OUT_OF_ROOM:
                size = front_bytes(-found) / 2**30
                raise self._too_large(f"over {size:.3g} GiB, for {-found:,} coordinates at once")
            if 8 * room > self.max_memory or 4 * room >= 2**31:
                raise self._too_large(f"over {8 * room / 2**30:.3g} GiB")
            room *= 4
        if order.nested:
            return tree._replace(fronts=fronts[:found])
        used = fronts["members_at"][found - 1] + fronts["member_count"][found - 1]
        return tree._replace(fronts=_nested(fronts[:found]), members=tree.members[:used].copy())

    def _too_large(self, need: str) -> TooLargeError:
        return too_large(need, self.max_memory)


def _nested(fronts: Records) -> Records:
    ranks = np.empty(len(fronts), dtype=np.int32)
    rank_in_postorder(fronts, np.ones(len(fronts), dtype=np.int32), ranks)
    renumbered = np.append(ranks, np.int32(-1))
    for link in ("parent", "first_child"):
        fronts[link] = renumbered[fronts[link]]
    source = np.empty_like(ranks)
    source[ranks] = np.arange(len(ranks), dtype=np.int32)
    return fronts.take(source)
