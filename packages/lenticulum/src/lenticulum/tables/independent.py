"""Discrete variables that no table joins, such as labels: each is the product of its own tables."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from lenticulum_core import Belief, CategoricalBelief, Discrete, Site, Space, TableSite
from lenticulum_core.arrays import Array, any_of, log_sum_exp
from lenticulum_core.batching import lazy
from mycelium import Solution
from mycelium.graphs.model import Group, Model
from mycelium.graphs.variables import Ids, as_array, rows_at


class IndependentSolution:
    """The marginals and the evidence. ``general`` answers all the rest."""

    def __init__(
        self, logs: dict[Space, Array], groups: Sequence[Group], general: Callable[[], Solution]
    ) -> None:
        self._logs, self._groups, self._make_general = logs, groups, general

    def marginal(self, space: Space, ids: Ids) -> Belief:
        assert isinstance(space, Discrete)
        return CategoricalBelief.proportional(rows_at(self._logs[space], ids), space)

    def group_belief(self, index: int) -> Belief:
        return self.marginal(self._groups[index].spaces[0], self._groups[index].ids[0])

    def joint(self, group: Group) -> Belief:
        return self._general.joint(group)

    def draw(self, rng: np.random.Generator, count: int) -> Mapping[Space, Array]:
        return self._general.draw(rng, count)

    def mode(self) -> Mapping[Space, Array]:
        return self._general.mode()

    def log_partition(self) -> float:
        return float(sum(log_sum_exp(logs).sum() for logs in self._logs.values()))

    @lazy
    def _general(self) -> Solution:
        return self._make_general()


def solve_independent(
    model: Model, groups: Sequence[Group], sites: Sequence[Site], general: Callable[[], Solution]
) -> Solution | None:
    """None if a table joins two variables, or if there is a contradiction to be named."""
    if not all(
        len(g.ids) == 1 and isinstance(s, TableSite) for g, s in zip(groups, sites, strict=True)
    ):
        return None
    logs: dict[Space, Array] = {}
    for space, population in model.populations.items():
        if isinstance(space, Discrete):
            logs[space] = np.zeros((population.size, space.size))
            if population.values is not None:
                logs[space] += space.log_allowed(population.values)
    for group, site in zip(groups, sites, strict=True):
        np.add.at(logs[group.spaces[0]], as_array(group.ids[0]), site.logs)  # type: ignore[attr-defined]
    if any(any_of(own.max(axis=-1) == -np.inf) for own in logs.values()):
        return None
    return IndependentSolution(logs, groups, general)
