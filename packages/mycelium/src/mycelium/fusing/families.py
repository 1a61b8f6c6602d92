"""The solver for spaces with a conjugate family. Their sites are unary, so it only adds."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from lenticulum_core import (
    Belief,
    DiracBelief,
    FamilySpace,
    ImproperBeliefError,
    NaturalSite,
    NoRuleError,
    Site,
    Space,
)
from lenticulum_core.arrays import Array, all_of, any_of
from mycelium.graphs.model import Group, Model
from mycelium.graphs.variables import Ids, as_array, rows_at
from mycelium.passing.running import Engine
from mycelium.passing.wiring import Wiring
from mycelium.results.posterior import Answers


class FamilyFuser:
    """Always at hand, so that a package can add such a space and needs no solver."""

    may_approximate = False

    def handles(self, space: Space) -> bool:
        return isinstance(space, FamilySpace)

    def engine(self, wiring: Wiring, sites: Sequence[Site], *, tree: bool) -> Engine | None:
        return None

    def shortcut(self, model: Model, solve: Callable[[Model], Answers]) -> Answers | None:
        return None

    def fuse(self, model: Model, groups: Sequence[Group], sites: Sequence[Site]) -> _Fused:
        return _Fused(model, groups)


class _Fused:
    def __init__(self, model: Model, groups: Sequence[Group]) -> None:
        self.model, self.groups = model, groups
        self.ids = [as_array(group.ids[0]) for group in groups]

    def solve(self, sites: Sequence[Site]) -> _Solution:
        return _Solution(self, sites)


class _Solution:
    def __init__(self, fused: _Fused, sites: Sequence[Site]) -> None:
        self._fused, self._populations, self._log_scale = fused, fused.model.populations, 0.0
        self._totals = {
            s: np.zeros((p.size, s.statistic_count))
            for s, p in self._populations.items()
            if isinstance(s, FamilySpace)
        }
        for group, ids, site in zip(fused.groups, fused.ids, sites, strict=True):
            if not (isinstance(site, NaturalSite) and (site.space,) == group.spaces):
                raise ValueError(
                    f"{group.plate and group.plate.factor.name} must give "
                    f"a NaturalSite on {group.spaces}"
                )
            totals = self._totals[site.space]
            for column, values in zip(
                totals.T, site.broadcast_to(ids.shape).natural.T, strict=True
            ):
                column += np.bincount(ids, values, len(totals))
            self._log_scale += float(np.broadcast_to(site.log_scale, ids.shape).sum())

    def marginal(self, space: Space, ids: Ids) -> Belief:
        assert isinstance(space, FamilySpace)
        values = self._populations[space].values
        known = None if values is None else rows_at(values, ids)
        if known is not None and not any_of(np.isnan(known)):
            return DiracBelief.at(known, space)
        unknown = known is None or all_of(np.isnan(known))
        return space.belief(rows_at(self._totals[space], ids), None if unknown else known)

    def group_belief(self, index: int) -> Belief:
        """One parameter that the whole batch shares is given once."""
        ids, space = self._fused.ids[index], self._fused.groups[index].spaces[0]
        return (
            self.marginal(space, ids[:1]).reshape(())
            if all_of(ids == ids[0])
            else self.marginal(space, ids)
        )

    def joint(self, group: Group) -> Belief:
        if len(group.ids) > 1:
            raise NoRuleError(f"no type of belief holds a joint over {group.spaces}")
        return self.marginal(group.spaces[0], group.ids[0])

    def draw(self, rng: np.random.Generator, count: int) -> Mapping[Space, Array]:
        return {
            s: self.marginal(s, range(len(own))).draw(rng, count) for s, own in self._totals.items()
        }

    def mode(self) -> Mapping[Space, Array]:
        raise NoRuleError(
            f"most_probable does not cover {next(iter(self._totals))}. Use infer(graph)."
        )

    def log_partition(self) -> float:
        total = self._log_scale
        for space, natural in self._totals.items():
            population, logs = self._populations[space], space.log_normaliser(natural)
            if population.values is not None:
                known = population.known()
                logs[known] = NaturalSite(natural[known], space).log_value(population.values[known])
            if any_of(improper := logs == np.inf):
                name = self._fused.model.label(space, int(improper.argmax()))
                raise ImproperBeliefError(f"the evidence is undefined: {name} needs a prior")
            total += float(logs.sum())
        return total
