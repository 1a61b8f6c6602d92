"""All the discrete sites of a model as one factor."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial

from lenticulum.tables.chain import solve_chain
from lenticulum.tables.independent import solve_independent
from lenticulum.tables.junction import JunctionSolution
from lenticulum.tables.network import shape_of
from lenticulum.tables.planning import DEFAULT_MEMORY
from lenticulum_core import GateSite, Site, TableSite
from mycelium import Solution
from mycelium.graphs.model import Group, Model


class FusedTables:
    """Plans anew for each value of the sites, since their zeros decide what must be summed."""

    def __init__(
        self, model: Model, groups: Sequence[Group], max_memory: float | None, maximise: bool
    ) -> None:
        self._model, self._groups, self._maximise = model, groups, maximise
        self._max_memory = DEFAULT_MEMORY if max_memory is None else max_memory

    def solve(self, sites: Sequence[Site]) -> Solution:
        """The exact answers under these sites. Raises TooLargeError before allocating."""
        check_sites(self._groups, sites)
        problem = (self._model, self._groups, list(sites))
        general = partial(JunctionSolution, *problem, self._max_memory, self._maximise)
        if not self._maximise and (solution := solve_independent(*problem, general)):
            return solution
        return solve_chain(*problem, self._maximise, general) or general()


def check_sites(groups: Sequence[Group], sites: Sequence[Site]) -> None:
    """Kernels trust their arguments, and anyone's factor may have made these."""
    for group, site in zip(groups, sites, strict=True):
        shape = shape_of(group)
        if isinstance(site, TableSite):
            size = math.prod(shape)
            right = site.shape == shape and site.values.shape in (
                (size,),
                (1, size),
                (group.size, size),
            )
        else:
            right = isinstance(site, GateSite) and shape == (2,) * site.arity
        if not right or len(shape) != len(group.spaces):
            name = group.plate.factor.name if group.plate else "a factor"
            raise ValueError(
                f"{name} must give a TableSite of shape {shape}, with batch shape () or "
                f"({group.size},), for its channels in {group.spaces}"
            )
