"""The messages of plain message passing as one vector, for acceleration."""

from __future__ import annotations

import numpy as np

from lenticulum_core import (
    Belief,
    CategoricalBelief,
    Discrete,
    GaussianBelief,
    GaussianSite,
    NoRuleError,
    Site,
    Space,
    TableSite,
)
from lenticulum_core.arrays import Array, Integers
from mycelium.fusing.vectors import Atlas
from mycelium.passing.pooling import Pools
from mycelium.passing.wiring import Wiring


class PooledVector:
    """The message on every live edge, in the units of the belief at its node."""

    def __init__(self, pools: Pools, leaves: dict[Space, Integers], atlas: Atlas) -> None:
        self._pools, self._leaves, self._atlas = pools, leaves, atlas

    @classmethod
    def of(cls, wiring: Wiring, pools: Pools) -> PooledVector | None:
        """None unless all the messages are tables or soft Gaussians, and all the beliefs proper."""
        if not pools.table.closed:
            return None
        leaves, beliefs, nodes = {}, [], wiring.node[wiring.live]
        for space, first in wiring.first_node.items():
            own = (nodes >= first) & (nodes < first + wiring.model.populations[space].size)
            if own.any():
                leaves[space] = pools.leaf[wiring.live[own]]
                beliefs.append(pools.table.gather(pools.marginals[nodes[own]], space))
        atlas = Atlas.around(beliefs, _sites(pools, leaves))
        return cls(pools, leaves, atlas) if atlas else None

    def read(self) -> Array:
        try:
            return self._atlas.encode(_sites(self._pools, self._leaves))
        except NoRuleError:  # a message has become certain
            return np.full(1, np.nan)

    def write(self, vector: Array) -> None:
        for (space, leaves), site in zip(
            self._leaves.items(), self._atlas.decode(vector), strict=True
        ):
            self._pools.table.put(leaves, _as_belief(site, space))
            self._pools.refresh_inside(leaves)


def _sites(pools: Pools, leaves: dict[Space, Integers]) -> list[Site]:
    messages = [pools.table.gather(own, space) for space, own in leaves.items()]
    sites = [m.unscaled_site() if isinstance(m, GaussianBelief) else m.site() for m in messages]
    return [site for site in sites if site is not None]


def _as_belief(site: Site, space: Space) -> Belief:
    if isinstance(site, TableSite) and isinstance(space, Discrete):
        return CategoricalBelief.proportional(site.logs, space)
    assert isinstance(site, GaussianSite)
    return GaussianBelief.from_site(site, space)
