"""The result of maximising instead of summing."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from lenticulum_core import Space
from lenticulum_core.arrays import Array
from lenticulum_core.batching import lazy
from mycelium.graphs.graph import FactorGraph
from mycelium.graphs.model import Model
from mycelium.graphs.variables import Variable, as_index
from mycelium.results.base import ByVariable
from mycelium.results.frames import Columns, value_columns
from mycelium.results.posterior import Posterior, describe


class Assignment(ByVariable):
    """One jointly most probable value for every variable: ``best[x]`` has numbers or labels."""

    _heading = "value"

    def __init__(
        self,
        graph: FactorGraph,
        model: Model,
        posterior: Posterior,
        values: Mapping[Space, Array],
        *,
        exact: bool,
    ) -> None:
        super().__init__(graph.identity, graph.handles())
        self._model = model
        self._values = values
        self.method = posterior.method
        self.exact = exact
        self.converged = posterior.converged
        self.sweeps = posterior.sweeps
        self.history = posterior.history

    def __getitem__(self, variable: Variable | str) -> Any:
        handle = self._resolve(variable)
        values = self._values[handle.space][as_index(handle.ids())]
        return handle.space.decode(values.reshape(*handle.shape, values.shape[-1]))

    @lazy
    def log_density(self) -> float:
        """The logarithm of the product of the factors there: the joint with the data.

        An exact linear relation counts as 1.
        """
        return self._model.log_value(self._values)

    def __repr__(self) -> str:
        return describe(self, self._names)

    def _columns(self, handle: Variable) -> Columns:
        points = self._values[handle.space][as_index(self._resolve(handle).ids())]
        return value_columns(handle.space, points)
