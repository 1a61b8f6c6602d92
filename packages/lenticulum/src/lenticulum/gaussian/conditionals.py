"""What either kind of elimination leaves: a conditional for each coordinate, given later ones."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from lenticulum.compiled.lanes import LANES
from lenticulum.gaussian.kernels.records import Tree
from lenticulum.gaussian.kernels.rotations import VARIANCE
from lenticulum.gaussian.kernels.substitution import substitute
from lenticulum.gaussian.problem import Problem
from lenticulum_core import GaussianSite
from lenticulum_core.arrays import Array, Integers, Mask

NOTHING = np.zeros(0)
LINE = 8  # numbers in a cache line


class Moments(NamedTuple):
    """Pools of results for the unknowns, with free directions held still."""

    means: Array
    covs: Array
    joints: Array
    doubts: Integers  # for each coordinate, the reasons to doubt it
    any_doubt: int
    drifts: Array = NOTHING  # where a variance is doubted, its error is about epsilon · drift²
    fixed: Mask | None = None  # coordinates whose variance is 0, whatever ``covs`` says


class Layout(Protocol):
    """A problem's fronts, and how many numbers their conditionals and the widest of them have."""

    problem: Problem
    tree: Tree
    stored: int
    widest: int
    max_memory: float


class Conditionals:
    """The store that an elimination fills, and the questions that it answers afterwards."""

    sites: Sequence[GaussianSite]
    free_count = 0
    leftovers = NOTHING  # what the repeated hard rows missed by
    in_range = True

    def __init__(self, layout: Layout) -> None:
        self.layout, self.problem, self.unknowns = layout, layout.problem, layout.problem.unknowns
        self._stored = np.empty(layout.stored)

    def root_rows(self, node: int) -> GaussianSite | None:
        """A node's marginal, measured from the origin, if nothing is eliminated after it."""
        tree, size = self.layout.tree, int(self.unknowns.sizes[node])
        roots = tree.fronts[tree.fronts["parent"] == len(tree.fronts) - 1]
        for front in roots[tree.members[roots["members_at"] + roots["member_count"] - 1] == node]:
            width = int(front["width"])
            stride = -(-width // LANES) * LANES + 2
            rows = self._stored[front["stored_at"] :][: width * stride].reshape(width, stride)[
                -size:
            ]
            unit = np.triu(rows[:, width - size : width], 1) + np.eye(size)
            return GaussianSite(unit, rows[:, -2].copy(), rows[:, -1].copy())
        return None

    def substitute(self, values: Array, rounding: float = 0.0) -> Array:
        """Turn a disturbance of each conditional, (coordinates, n), into its effect, in place."""
        self._substitute(values, rounding)
        return values

    def conditional_variances(self) -> Array:
        """Each coordinate's, given the later ones: 0 if it is bound, infinite if it is free."""
        return self._sides()[VARIANCE]  # type: ignore[no-any-return]

    def _sides(self) -> Array:
        return self._substitute(np.zeros((self.unknowns.coordinate_count, 0)), 0.0)

    def _substitute(self, values: Array, rounding: float) -> Array:
        sides = np.zeros((2, len(values)))
        scratch = np.empty(self.layout.widest, dtype=np.int64), np.empty(values.shape[1])
        problem = self.problem.terms, self.layout.tree, self.unknowns.span_records, self._stored
        substitute(*problem, values, rounding, sides, *scratch)
        return sides


def far_from_origin(constant: float, log_partition: float) -> bool:
    """Whether quadratics measured from far away left the evidence a difference of large numbers."""
    return abs(constant) > 1e4 * (1 + abs(log_partition))


def aligned_zeros(count: int) -> Array:
    """Zeros that start on a cache line."""
    memory = np.zeros(count + LINE)
    return memory[-memory.ctypes.data // 8 % LINE :][:count]
