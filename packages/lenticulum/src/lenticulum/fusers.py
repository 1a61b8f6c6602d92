"""The exact solvers as mycelium sees them. Each loads numba only when a graph needs it."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field

from lenticulum_core import Discrete, Real, Site, Space
from lenticulum_core.arrays import Integers
from mycelium import Fused
from mycelium.graphs.model import Group, Model, groups_of
from mycelium.passing.running import Engine
from mycelium.passing.wiring import Wiring
from mycelium.results.posterior import Answers


@dataclass(eq=False)
class GaussianFuser:
    """Sparse elimination for Real spaces. The mean that it finds is also the mode.

    Unless ``last_order`` is None, a model with the same links as the last one reuses its order.
    """

    max_memory: float | None = None
    last_order: dict[Hashable, Integers] | None = field(default_factory=dict, repr=False)
    may_approximate = False  # loopy variances can be far off

    def handles(self, space: Space) -> bool:
        return isinstance(space, Real)

    def engine(self, wiring: Wiring, sites: Sequence[Site], *, tree: bool) -> Engine | None:
        return None

    def shortcut(self, model: Model, solve: Callable[[Model], Answers]) -> Answers | None:
        from lenticulum.switching.recognition import NotAChain, SwitchingChain
        from lenticulum.switching.solution import SwitchingSolution

        try:
            return SwitchingSolution(model, SwitchingChain(model), solve)
        except NotAChain:
            return None

    def fuse(self, model: Model, groups: Sequence[Group], sites: Sequence[Site]) -> Fused:
        from lenticulum.gaussian.fused import FusedGaussians

        return FusedGaussians(model, groups, sites, self.max_memory, last_order=self.last_order)


@dataclass(frozen=True)
class TableFuser:
    """Bucket elimination and compiled messages for Discrete spaces, summing or maximising."""

    max_memory: float | None = None
    maximise: bool = False
    may_approximate = True

    def handles(self, space: Space) -> bool:
        return isinstance(space, Discrete)

    def engine(self, wiring: Wiring, sites: Sequence[Site], *, tree: bool) -> Engine | None:
        from lenticulum.tables.fused import check_sites
        from lenticulum.tables.loopy import TableMessages

        check_sites([groups_of(plate)[0] for plate in wiring.model.plates], sites)
        return TableMessages(wiring, sites, tree=tree, maximise=self.maximise)

    def shortcut(self, model: Model, solve: Callable[[Model], Answers]) -> Answers | None:
        return None

    def fuse(self, model: Model, groups: Sequence[Group], sites: Sequence[Site]) -> Fused:
        from lenticulum.tables.fused import FusedTables

        return FusedTables(model, groups, self.max_memory, self.maximise)
