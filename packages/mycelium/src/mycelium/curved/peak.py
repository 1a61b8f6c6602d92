"""The Gaussian at the bottom of a descent."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from lenticulum_core import Belief, NoRuleError, Space
from lenticulum_core.arrays import Array
from lenticulum_core.batching import lazy
from mycelium.curved.chart import Carried, is_continuous
from mycelium.curved.descent import Descent
from mycelium.curved.terrain import Survey
from mycelium.fusion import Fuser, Fusion
from mycelium.model import Group, Model
from mycelium.posterior import Answers
from mycelium.variables import Ids


class Peak(Carried):
    """Laplace's approximation, for a model whose continuous factors are all in the descent.

    The covariances wait until they are asked for, which ``most_probable`` never does.
    """

    def __init__(
        self, model: Model, descent: Descent, bottom: Survey, fusers: Sequence[Fuser]
    ) -> None:
        super().__init__(model, bottom.points)
        self.cost, self._fused, self._sites = bottom.cost, descent.fused, bottom.sites
        rest = discrete_part(model)
        self._others = Fusion(rest, fusers) if rest.populations else None

    @lazy
    def steps(self) -> Answers:  # type: ignore[override]
        return _Both(self._fused.solve(self._sites, iterated=True), self._others)

    def mode(self) -> Mapping[Space, Array]:
        return {**self.origins, **(self._others.mode() if self._others else {})}


def discrete_part(model: Model) -> Model:
    """The variables that are not continuous, and the factors that meet no others."""
    populations = {s: own for s, own in model.populations.items() if not is_continuous(s)}
    plates = [p for p in model.plates if all(s in populations for s in p.factor.spaces)]
    return Model(populations, plates)


class _Both:
    """The answers of two parts that no factor joins."""

    def __init__(self, continuous: Answers, others: Answers | None) -> None:
        self._parts = [continuous] if others is None else [continuous, others]

    def marginal(self, space: Space, ids: Ids) -> Belief:
        return self._parts[not is_continuous(space)].marginal(space, ids)

    def joint(self, group: Group) -> Belief:
        if len(set(map(is_continuous, group.spaces))) > 1:
            raise NoRuleError(f"no type of belief holds a joint over {group.spaces}")
        return self._parts[not is_continuous(group.spaces[0])].joint(group)

    def draw(self, rng: np.random.Generator, count: int) -> Mapping[Space, Array]:
        return {s: own for part in self._parts for s, own in part.draw(rng, count).items()}

    def mode(self) -> Mapping[Space, Array]:
        return {s: own for part in self._parts for s, own in part.mode().items()}

    def log_partition(self) -> float:
        return sum(part.log_partition() for part in self._parts)
