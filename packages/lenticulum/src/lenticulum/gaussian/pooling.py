"""Scattered sites on single scalars, multiplied into one site for each scalar before elimination.

The kernels would fetch each from a random place in several arrays, and wait for memory every time.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from lenticulum_core import GaussianSite, Reads, Real
from lenticulum_core.arrays import Array, Integers, all_of, identity
from lenticulum_core.sites.quadratic import Quadratic
from mycelium.graphs.model import Group, Model
from mycelium.graphs.variables import Ids, as_index

_SCALAR = Real()


class Pool:
    """``groups`` are the given ones, with those that are pooled left empty, and then the pool."""

    def __init__(self, model: Model, groups: Sequence[Group]) -> None:
        self.given, self.groups = list(groups), list(groups)
        self._ids: dict[int, Integers] = {
            index: np.ascontiguousarray(group.ids[0])
            for index, group in enumerate(groups)
            if group.plate is not None
            and group.plate.factor.reads is Reads.CAVITIES  # whose sites are never hard
            and group.spaces == (_SCALAR,)
            and not isinstance(group.ids[0], range)
        }
        if not self._ids:
            return
        self._count = model.populations[_SCALAR].size
        met = np.zeros(self._count, dtype=bool)
        for index, ids in self._ids.items():
            met[ids], self.groups[index] = True, groups[index]._replace(ids=(range(0),))
        nodes = np.flatnonzero(met)
        whole = nodes[-1] - nodes[0] == len(nodes) - 1
        self._nodes: Ids = range(nodes[0], nodes[-1] + 1) if whole else nodes
        self.groups.append(Group((_SCALAR,), (self._nodes,)))

    def sites(self, sites: Sequence[GaussianSite], near: Array | None) -> list[GaussianSite]:
        """A site for each of ``groups``, up to a scale. ``near`` (scalars, 1) is a recent mean."""
        if not self._ids:
            return list(sites)
        rooted = not any(sites[index].quadratic for index in self._ids)
        origin = np.zeros((1, 1)) if rooted or near is None else near
        totals = np.zeros((2, self._count))
        for index, ids in self._ids.items():
            derivatives = sites[index].derivatives(origin if len(origin) == 1 else origin[ids])
            for total, values in zip(totals, derivatives, strict=True):
                np.add.at(total, ids, values.reshape(-1))
        gradient, precision = totals[:, as_index(self._nodes), None]
        if rooted:
            with np.errstate(divide="ignore"):
                variances = 1 / precision
            pooled = GaussianSite(identity(1), gradient * _finite(variances), variances)
        else:
            origin = origin if len(origin) == 1 else origin[as_index(self._nodes)]
            quadratic = Quadratic(origin, np.zeros(()), gradient, precision[..., None])
            pooled = GaussianSite.flat(1).replace(quadratic=quadratic).flatten((len(gradient),))
        flat = GaussianSite.flat(1)
        return [*(flat if i in self._ids else site for i, site in enumerate(sites)), pooled]

    def log_scale(
        self, sites: Sequence[GaussianSite], pooled: Sequence[GaussianSite], mean: Array
    ) -> float:
        """What :meth:`sites` left out. Any point gives it, but the mean with the least rounding."""
        logs = [sites[index].log_value(mean[ids]).sum() for index, ids in self._ids.items()]
        return float(sum(logs) - pooled[len(sites)].log_value(mean[as_index(self._nodes)]).sum())

    def __bool__(self) -> bool:
        return bool(self._ids)


def _finite(values: Array) -> Array:
    return values if all_of(finite := values < np.inf) else np.where(finite, values, 0.0)
