"""The result of maximising instead of summing."""

from __future__ import annotations

from typing import Any

import numpy as np

from lenticulum_core import NoRuleError
from lenticulum_core.arrays import join
from lenticulum_core.batching import lazy
from mycelium.graph import FactorGraph
from mycelium.model import Model, groups_of
from mycelium.posterior import ByVariable, Posterior
from mycelium.variables import Variable, as_index


class Assignment(ByVariable):
    """One jointly most probable value for every variable: ``best[x]`` has numbers or labels."""

    def __init__(self, graph: FactorGraph, model: Model, posterior: Posterior) -> None:
        super().__init__(graph.identity, graph.handles())
        self._model = model
        self._values = posterior.answers.mode()
        self.method = posterior.method
        self.exact = posterior.exact
        self.converged = posterior.converged
        self.sweeps = posterior.sweeps

    def __getitem__(self, variable: Variable | str) -> Any:
        handle = self._resolve(variable)
        values = self._values[handle.space][as_index(handle.ids())]
        return handle.space.decode(values.reshape(*handle.shape, values.shape[-1]))

    @lazy
    def log_density(self) -> float:
        """The logarithm of the product of the factors there: the joint with the data.

        An exact linear relation counts as 1.
        """
        total = 0.0
        for plate in self._model.plates:
            sites = plate.factor.sites() if plate.factor.exact else None
            if sites is None:
                raise NoRuleError(f"{self._model.describe(plate, 0)} has no exact density")
            for group, site in zip(groups_of(plate), sites, strict=True):
                pairs = zip(group.spaces, group.ids, strict=True)
                points = join([self._values[space][as_index(ids)] for space, ids in pairs], 1)
                total += float(np.sum(site.log_value(points)))
        return total

    def __repr__(self) -> str:
        return f"<Assignment by {self.method}: {'exact' if self.exact else 'approximate'}>"
