"""The answers of two parts of a model that are taken as independent."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from lenticulum_core import Belief, NoRuleError, Space
from lenticulum_core.arrays import Array
from mycelium.graphs.model import Group
from mycelium.graphs.variables import Ids
from mycelium.results.posterior import Answers


class Independent(NamedTuple):
    """``in_second`` tells whose a space is. Both log-partitions include what is ``counted``."""

    first: Answers
    second: Answers
    in_second: Callable[[Space], bool]
    counted: float = 0.0

    def marginal(self, space: Space, ids: Ids) -> Belief:
        return self._part(space).marginal(space, ids)

    def joint(self, group: Group) -> Belief:
        if len(set(map(self.in_second, group.spaces))) > 1:
            raise NoRuleError(f"no type of belief holds a joint over {group.spaces}")
        return self._part(group.spaces[0]).joint(group)

    def draw(self, rng: np.random.Generator, count: int) -> Mapping[Space, Array]:
        return {**self.first.draw(rng, count), **self.second.draw(rng, count)}

    def mode(self) -> Mapping[Space, Array]:
        return {**self.second.mode(), **self.first.mode()}

    def log_partition(self) -> float:
        return self.first.log_partition() + self.second.log_partition() - self.counted

    def _part(self, space: Space) -> Answers:
        return self.second if self.in_second(space) else self.first
