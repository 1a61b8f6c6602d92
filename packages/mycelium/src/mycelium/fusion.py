"""The fusing hook: sites of one closed family become a single factor, solved exactly.

Factors whose sites depend on beliefs then exchange messages with the fused ones until they settle.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from lenticulum_core import (
    Belief,
    ImproperBeliefError,
    NoRuleError,
    Reads,
    Site,
    Space,
    belief_distance,
)
from lenticulum_core.arrays import Array
from mycelium.convergence import Progress
from mycelium.model import Group, Model, Plate, groups_of
from mycelium.passing import Engine
from mycelium.posterior import Answers
from mycelium.variables import Ids
from mycelium.wiring import Wiring

_SHORTEST_STEP = 2.0**-10
_PATIENCE = 8  # sweeps without a smaller step before the updates are damped


class Solution(Answers, Protocol):
    """The exact answers for one value of the sites."""

    def group_belief(self, index: int) -> Belief:
        """The joint belief about a group whose factor reads beliefs."""


class Fused(Protocol):
    """Groups whose symbolic analysis is done, so that their sites can change cheaply."""

    def solve(self, sites: Sequence[Site]) -> Solution:
        """Raises ImproperBeliefError if the product of the sites grows without bound."""


class Fuser(Protocol):
    """An exact solver for one family of sites. It answers for all the spaces that it handles."""

    @property
    def may_approximate(self) -> bool:
        """Whether passing messages is a fair substitute when elimination would be too large."""

    def handles(self, space: Space) -> bool:
        """Whether variables in this space are this solver's."""

    def engine(self, wiring: Wiring, sites: Sequence[Site], *, tree: bool) -> Engine | None:
        """A faster way to pass messages between fixed sites, one to a plate, if it has one."""

    def fuse(self, model: Model, groups: Sequence[Group], sites: Sequence[Site]) -> Fused:
        """Analyse the groups. The sites of factors that read nothing will stay as given."""


class _Member(NamedTuple):
    """A plate, and where each of its groups went: (which fuser, which of its groups)."""

    plate: Plate
    places: list[tuple[int, int]]


class Fusion:
    """A model as one fused factor for each family, and the factors that adapt their sites."""

    def __init__(self, model: Model, fusers: Sequence[Fuser], starts: Sequence[Sequence[Site]]):
        self._model = model
        self._family = {
            space: next(index for index, fuser in enumerate(fusers) if fuser.handles(space))
            for space in model.populations
        }
        groups: dict[int, list[Group]] = {family: [] for family in self._family.values()}
        self._sites: dict[int, list[Site]] = {family: [] for family in groups}
        self._adaptive: list[_Member] = []
        for plate, sites in zip(model.plates, starts, strict=True):
            places = []
            for group, site in zip(groups_of(plate), sites, strict=True):
                family = self._family[group.spaces[0]]
                places.append((family, len(groups[family])))
                groups[family].append(group)
                self._sites[family].append(site)
            if plate.factor.reads is not Reads.NOTHING:
                self._adaptive.append(_Member(plate, places))
        self._fused = {f: fusers[f].fuse(model, groups[f], self._sites[f]) for f in groups}
        self._solutions = self._solve(self._sites)

    def settle(self, progress: Progress) -> None:
        """Update all adaptive sites at once, again and again, until ``progress`` is satisfied."""
        if not self._adaptive:
            progress.record(0.0)
        share, since_best, best = 1.0, 0, np.inf
        while progress.running:
            before = self._group_beliefs()
            taken = self._step_towards(self._proposals(), share)
            if taken is None:
                progress.record(np.inf)
                progress.failure = "every step makes the total precision indefinite"
                return
            moves = map(belief_distance, before, self._group_beliefs())
            step = max(float(np.max(move)) for move in moves) / taken
            progress.record(step)
            since_best, best = (0, step) if step < best else (since_best + 1, best)
            if since_best == _PATIENCE and share > 1 / 16:
                share, since_best = share / 2, 0

    def marginal(self, space: Space, ids: Ids) -> Belief:
        return self._solutions[self._family[space]].marginal(space, ids)

    def joint(self, group: Group) -> Belief:
        families = {self._family[space] for space in group.spaces}
        if len(families) > 1:
            raise NoRuleError(f"no type of belief holds a joint over {group.spaces}")
        return self._solutions[families.pop()].joint(group)

    def draw(self, rng: np.random.Generator, count: int) -> Mapping[Space, Array]:
        parts = [solution.draw(rng, count) for solution in self._solutions.values()]
        return {space: values for part in parts for space, values in part.items()}

    def mode(self) -> Mapping[Space, Array]:
        parts = [solution.mode() for solution in self._solutions.values()]
        return {space: values for part in parts for space, values in part.items()}

    def log_partition(self) -> float:
        """That of the sites, with each adaptive factor's own term in place of its sites'."""
        total = sum(solution.log_partition() for solution in self._solutions.values())
        for member in self._adaptive:
            factor, beliefs = member.plate.factor, self._read(member)
            terms = -factor.free_energy(beliefs)
            for belief, (family, index) in zip(beliefs, member.places, strict=True):
                site, cavity = self._sites[family][index], belief.site()
                if factor.reads is Reads.CAVITIES and cavity is not None:
                    terms = terms - cavity.multiply(site).log_integral()
                else:
                    terms = terms - belief.expected_log(site)
            total += float(np.broadcast_to(terms, member.plate.size).sum())
        if not np.isfinite(total):
            raise ImproperBeliefError("the evidence is undefined: a cavity has no finite integral")
        return float(total)

    def _solve(self, sites: dict[int, list[Site]]) -> dict[int, Solution]:
        return {family: fused.solve(sites[family]) for family, fused in self._fused.items()}

    def _group_beliefs(self) -> list[Belief]:
        places = (place for member in self._adaptive for place in member.places)
        return [self._solutions[family].group_belief(index) for family, index in places]

    def _read(self, member: _Member) -> list[Belief]:
        beliefs = [self._solutions[family].group_belief(index) for family, index in member.places]
        if member.plate.factor.reads is Reads.POSTERIORS:
            return beliefs
        sites = (self._sites[family][index] for family, index in member.places)
        return [belief.without(site) for belief, site in zip(beliefs, sites, strict=True)]

    def _proposals(self) -> dict[tuple[int, int], Site]:
        proposals: dict[tuple[int, int], Site] = {}
        for member in self._adaptive:
            try:
                sites = member.plate.factor.sites(self._read(member))
            except (ImproperBeliefError, ValueError) as error:
                position = int(np.argmax(np.asarray(getattr(error, "where", None), dtype=bool)))
                name = self._model.describe(member.plate, position)
                kind = ImproperBeliefError if isinstance(error, ImproperBeliefError) else ValueError
                raise kind(f"{name} cannot compute its site: {error}") from error
            proposals.update(zip(member.places, sites or (), strict=True))
        return proposals

    def _step_towards(self, proposals: dict[tuple[int, int], Site], share: float) -> float | None:
        """Move the sites by ``share`` of the way, or less if need be; return how far they went."""
        while share >= _SHORTEST_STEP:
            sites = {family: list(current) for family, current in self._sites.items()}
            for (family, index), site in proposals.items():
                if share < 1:
                    old = sites[family][index]
                    site = site.power(share).multiply(old.power(1 - share)).compress()
                sites[family][index] = site
            try:
                self._solutions, self._sites = self._solve(sites), sites
            except ImproperBeliefError:
                share /= 2
            else:
                return share
        return None
