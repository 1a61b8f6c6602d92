"""The Gaussian at the bottom of a descent."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from lenticulum_core import Choice, Space
from lenticulum_core.arrays import Array, log_sum_exp
from lenticulum_core.batching import lazy
from lenticulum_core.spaces import is_continuous
from mycelium.descent.chart import Carried
from mycelium.descent.stepping import Descent
from mycelium.descent.terrain import Survey
from mycelium.fusing.fusion import Fuser, Fusion
from mycelium.graphs.model import Model, Past
from mycelium.results.independent import Independent
from mycelium.results.posterior import Answers


class Peak(Carried):
    """Laplace's approximation, for a model whose continuous factors are all in the descent.

    The covariances wait until they are asked for, which ``most_probable`` never does.
    """

    def __init__(
        self, model: Model, descent: Descent, bottom: Survey, rest: Model, fusers: Sequence[Fuser]
    ) -> None:
        """``rest`` is the model's discrete part, with what has been found about its switches."""
        super().__init__(model, bottom.points)
        self._fused, self._sites, self._unlabelled = (
            descent.fused,
            bottom.sites,
            rest.past.log_scale,
        )
        self._others = Fusion(rest, fusers) if rest.populations else None

    @lazy
    def steps(self) -> Answers:
        solution = self._fused.solve(self._sites, iterated=True)
        return solution if self._others is None else Independent(solution, self._others, _is_other)

    def log_partition(self) -> float:
        return self.steps.log_partition() + self._unlabelled

    def mode(self) -> Mapping[Space, Array]:
        return {**self.origins, **(self._others.mode() if self._others else {})}


def discrete_part(model: Model, logs: Mapping[int, Array]) -> Model:
    """The variables that are not continuous, the factors that meet no others, and some evidence.

    ``logs`` has that for each option of the choices at some positions.
    """
    populations = {s: own for s, own in model.populations.items() if not is_continuous(s)}
    plates = [p for p in model.plates if all(s in populations for s in p.factor.spaces)]
    constant = 0.0
    for position, own in logs.items():
        plate = model.plates[position]
        assert isinstance(plate.factor, Choice)
        if plate.factor.labelled:
            plates.append(plate._replace(factor=plate.factor.on_switch(own), ids=plate.ids[:1]))
        else:
            constant += float(log_sum_exp(own).sum())
    return Model(populations, plates, Past(constant))


def _is_other(space: Space) -> bool:
    return not is_continuous(space)
