"""A model in steps from some points, which is flat; and its answers, carried back."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from lenticulum_core import Belief, Factor, NoRuleError, Space
from lenticulum_core.arrays import Array, join
from lenticulum_core.manifolds.charted import Charted, from_chart
from lenticulum_core.manifolds.product import product_of
from lenticulum_core.spaces import is_continuous
from mycelium.descent.terrain import Points
from mycelium.graphs.model import Group, Model, Plate, Population
from mycelium.graphs.variables import Ids, rows_at
from mycelium.results.posterior import Answers


def in_steps(model: Model, *, everywhere: bool) -> dict[Space, Population]:
    """The populations with steps in place of curved values or, ``everywhere``, of flat ones too."""
    populations = {}
    for space, own in model.populations.items():
        if own.values is not None and (space.curved or (everywhere and is_continuous(space))):
            own = own._replace(values=0.0 * own.values[:, : space.dimension])
        populations[space.tangent] = own
    return populations


def charted(model: Model, points: Points) -> Model:
    """The model with its curved variables replaced by the steps from ``points``."""

    def flat(factor: Factor, plate: Plate, skip: int) -> Factor:
        if (linearised := factor.as_linearised()) is None:
            raise NoRuleError(
                f"{model.describe(plate, 0)} is on a curved space, but is not noise on a residual. "
                "Use project() on its belief, or write it as a Relation."
            )
        pairs = zip(plate.factor.spaces[skip:], plate.ids[skip:], strict=True)
        origins = [rows_at(points[s], ids) if s.curved else s.identity() for s, ids in pairs]
        return Charted(linearised, join(origins, 1))

    def converted(plate: Plate) -> Plate:
        if not any(space.curved for space in plate.factor.spaces):
            return plate
        if (choice := plate.factor.as_choice()) is None:
            return plate._replace(factor=flat(plate.factor, plate, 0))
        options = [flat(option, plate, choice.labelled) for option in choice.options]
        spaces = tuple(space.tangent for space in choice.spaces)
        return plate._replace(factor=choice.with_options(options).replace(spaces=spaces))

    return Model(in_steps(model, everywhere=False), list(map(converted, model.plates)), model.past)


class Carried:
    """Answers about steps, as answers about where they lead. Other spaces pass through."""

    def __init__(self, model: Model, origins: Points) -> None:
        self.model, self.origins = model, origins
        self.points = origins  # where the descent ended

    @property
    def steps(self) -> Answers:
        raise NotImplementedError

    def marginal(self, space: Space, ids: Ids) -> Belief:
        belief = self.steps.marginal(space.tangent, ids)
        if space not in self.origins:
            return belief
        return from_chart(belief, rows_at(self.origins[space], ids), space)

    def joint(self, group: Group) -> Belief:
        belief = self.steps.joint(group._replace(spaces=tuple(s.tangent for s in group.spaces)))
        if not any(space in self.origins for space in group.spaces):
            return belief
        origins = [
            rows_at(self.origins[space], ids) if space in self.origins else space.identity()
            for space, ids in zip(group.spaces, group.ids, strict=True)
        ]
        whole = product_of(group.spaces) if len(group.spaces) > 1 else group.spaces[0]
        return from_chart(belief, join(origins, 1), whole if whole.curved else belief.space)

    def draw(self, rng: np.random.Generator, count: int) -> Mapping[Space, Array]:
        return self._moved(self.steps.draw(rng, count))

    def mode(self) -> Mapping[Space, Array]:
        return self._moved(self.steps.mode())

    def log_partition(self) -> float:
        return self.steps.log_partition()

    def _moved(self, steps: Mapping[Space, Array]) -> Mapping[Space, Array]:
        return {
            s: s.retract(self.origins[s], steps[s.tangent]) if s in self.origins else steps[s]
            for s in self.model.populations
        }


class Lifted(Carried):
    """The answers of a :func:`charted` model."""

    def __init__(self, model: Model, points: Points, answers: Answers) -> None:
        super().__init__(model, {space: own for space, own in points.items() if space.curved})
        self._answers, self.points = answers, points

    @property
    def steps(self) -> Answers:
        return self._answers
