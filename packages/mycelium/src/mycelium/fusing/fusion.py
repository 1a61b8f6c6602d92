"""The fusing hook: sites of one closed family become a single factor, solved exactly.

Factors whose sites depend on beliefs then exchange messages with the fused ones until they settle.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Protocol, cast

import numpy as np

from lenticulum_core import (
    Belief,
    DiracBelief,
    Discrete,
    FamilySpace,
    GaussianSite,
    ImproperBeliefError,
    LinearisedFactor,
    NoRuleError,
    Reads,
    Site,
    Space,
    TrivialBelief,
)
from lenticulum_core.arrays import Array, Seed, all_of
from mycelium.fusing.adaptive import AdaptivePlate
from mycelium.fusing.labels import with_labels_redrawn
from mycelium.fusing.relinearising import LinearisedPlate
from mycelium.fusing.resuming import continued, forgotten_since
from mycelium.graphs.model import Group, Model, groups_of
from mycelium.graphs.variables import Ids, as_index
from mycelium.passing.running import Engine
from mycelium.passing.wiring import Wiring
from mycelium.results.posterior import Answers
from mycelium.starting import Guesses, guessed


class Solution(Answers, Protocol):
    """The exact answers for one value of the sites."""

    def group_belief(self, index: int) -> Belief:
        """The joint belief about a group whose factor reads beliefs."""


class Fused(Protocol):
    """Groups whose symbolic analysis is done, so that their sites can change cheaply."""

    def solve(self, sites: Sequence[Site]) -> Solution:
        """Raises ImproperBeliefError if the product of the sites grows without bound."""


class Stepper(Protocol):
    """Fused Gaussian sites in steps from a point that keeps moving."""

    def step(
        self, sites: Sequence[Site], *, refactor: bool = True
    ) -> tuple[Mapping[Space, Array], float]:
        """The peak x, unchecked, and xᵀΛx. Without ``refactor``, an earlier Λ may serve."""

    def solve(self, sites: Sequence[Site], *, iterated: bool = False) -> Solution:
        """The checked answers."""


class Fuser(Protocol):
    """An exact solver for one family of sites. It answers for all the spaces that it handles."""

    @property
    def may_approximate(self) -> bool:
        """Whether passing messages is a fair substitute when elimination would be too large."""

    def handles(self, space: Space) -> bool:
        """Whether variables in this space are this solver's."""

    def engine(self, wiring: Wiring, sites: Sequence[Site], *, tree: bool) -> Engine | None:
        """A faster way to pass messages between fixed sites, one to a plate, if it has one."""

    def shortcut(self, model: Model, solve: Callable[[Model], Answers]) -> Answers | None:
        """Approximate answers for a model with choices, if it has a shape that this solver knows.

        ``solve`` answers for a model without choices.
        """

    def fuse(self, model: Model, groups: Sequence[Group], sites: Sequence[Site]) -> Fused:
        """Analyse the groups. The sites of factors that read nothing will stay as given."""


def stepper(fuser: Fuser, model: Model, groups: Sequence[Group], sites: Sequence[Site]) -> Stepper:
    """What the fuser of Real spaces makes of groups that have no plates."""
    return cast(Stepper, fuser.fuse(model, groups, sites))


@dataclass
class State:
    """The adaptive sites, one for each live group, and what follows from them."""

    sites: list[Site]
    beliefs: list[Belief]
    solutions: dict[int, Solution] = field(repr=False)
    log_partition: float | None = None


class Fusion:
    """A model as one fused factor for each family, and the factors that adapt their sites."""

    def __init__(
        self,
        model: Model,
        fusers: Sequence[Fuser],
        power: float = 1.0,
        earlier: Fusion | None = None,
        guesses: Guesses = (),
        rng: Seed = 0,
    ) -> None:
        self.model, self._fusers = model, fusers
        self._family = {
            space: next(index for index, fuser in enumerate(fusers) if fuser.handles(space))
            for space in model.populations
        }
        groups: dict[int, list[Group]] = {family: [] for family in self._family.values()}
        self._starts: dict[int, list[Site]] = {family: [] for family in groups}
        self.adaptive: list[AdaptivePlate] = []
        # For each live group: its plate, its number there, its fuser, and its number there.
        self._places: list[tuple[AdaptivePlate, int, int, int]] = []
        self._numbers: dict[int, tuple[int, int]] = {}  # of each plate's last group
        first: list[Site] = []
        for position, plate in enumerate(model.plates):
            sites = plate.factor.sites() or ()
            kind = LinearisedPlate if isinstance(plate.factor, LinearisedFactor) else AdaptivePlate
            own = None if plate.factor.reads is Reads.NOTHING else kind(model, plate, power)
            self.adaptive += [own] if own else []
            for number, (group, site) in enumerate(zip(groups_of(plate), sites, strict=True)):
                family = self._family[group.spaces[0]]
                if own and number in own.live:
                    self._places.append((own, number, family, len(groups[family])))
                    first.append(site)
                if not own or number in own.live:
                    self._numbers[position] = family, len(groups[family])
                    groups[family].append(group)
                    self._starts[family].append(plate.factor.lift(number, site))
        self._fused = {
            f: fusers[f].fuse(model, groups[f], self._starts[f]) for f in groups if groups[f]
        }
        self.variational = all(
            own.factor.reads is Reads.POSTERIORS and own.factor.variational for own in self.adaptive
        )
        # Mean-field updates take turns by family: states, then their parameters, then the labels.
        turns = {
            f: isinstance(s, FamilySpace) + 2 * isinstance(s, Discrete)
            for s, f in self._family.items()
        }
        self._turns = sorted({family for _, _, family, _ in self._places}, key=turns.__getitem__)
        self._last: dict[int, tuple[list[Site], Solution]] = {}
        self._still = {
            family: fused.solve(self._starts[family])
            for family, fused in self._fused.items()
            if family not in self._turns
        }
        resumed = earlier and self._resume(earlier, first)
        self.state = resumed or self.solve(first)
        if self.adaptive and not resumed:
            self._open(guesses, np.random.default_rng(rng))

    def solve(self, sites: list[Site]) -> State:
        """Raises ImproperBeliefError if the product of the sites grows without bound."""
        solutions = {family: self._solve_family(family, sites) for family in self._turns}
        beliefs = [
            own.factor.view(number, solutions[family].group_belief(index))
            for own, number, family, index in self._places
        ]
        return State(sites, beliefs, solutions)

    def proposals(self, override: Callable[[State], list[Belief]] | None = None) -> list[Site]:
        """The sites that the adaptive factors want now, given the beliefs or an ``override``."""
        state, sites = self.state, self.state.sites
        for turn in self._turns if self._in_turns else [None]:
            if turn not in (None, self._turns[0]):
                state = self.solve(sites)
            beliefs = state.beliefs if override is None else override(state)
            wanted = [
                site
                for own, at in self.parts()
                for site in (
                    own.first_sites(beliefs[at])
                    if override
                    else own.propose(beliefs[at], state.sites[at])
                )
            ]
            triples = zip(wanted, state.sites, self._places, strict=True)
            sites = [new if turn in (None, place[2]) else old for new, old, place in triples]
        return sites

    @property
    def _in_turns(self) -> bool:
        return (
            any(
                own.factor.reads is Reads.POSTERIORS and len(own.groups) > 1
                for own in self.adaptive
            )
            and len(self._turns) > 1
        )

    def _solve_family(self, family: int, sites: list[Site]) -> Solution:
        mine = [
            (place, site)
            for place, site in zip(self._places, sites, strict=True)
            if place[2] == family
        ]
        last = self._last.get(family)
        if last and all(old is site for old, (_, site) in zip(last[0], mine, strict=True)):
            return last[1]
        given = list(self._starts[family])
        for (own, number, _, index), site in mine:
            given[index] = own.factor.lift(number, site)
        solution = self._fused[family].solve(given)
        if self._in_turns:
            self._last[family] = [site for _, site in mine], solution
        return solution

    def parts(self) -> Iterator[tuple[AdaptivePlate, slice]]:
        """Each adaptive plate, and where its live groups are in the lists of a state."""
        first = 0
        for own in self.adaptive:
            yield own, slice(first, first := first + len(own.live))

    def bound(self, state: State) -> float | None:
        """The log-partition in some state, or None where that is undefined."""
        with suppress(ImproperBeliefError):
            return self._log_partition(state)
        return None

    def marginal(self, space: Space, ids: Ids) -> Belief:
        return self._solution(self._family[space]).marginal(space, ids)

    def solution_of(self, position: int) -> tuple[Solution, int]:
        """The solution that holds a plate of one group, and that group's number in it."""
        family, index = self._numbers[position]
        return self._solution(family), index

    def cavity(self, space: Space, ids: Ids) -> Belief:
        """:meth:`marginal`, but a point mass where it is observed and trivial where it is flat."""
        population, belief = self.model.populations[space], self.marginal(space, ids)
        if population.values is not None and all_of(population.known()[as_index(ids)]):
            return DiracBelief.at(population.values[as_index(ids)], space)
        site = None if all_of(belief.proper()) else belief.site()
        return TrivialBelief() if isinstance(site, GaussianSite) and site.is_flat() else belief

    def joint(self, group: Group) -> Belief:
        families = {self._family[space] for space in group.spaces}
        if len(families) > 1:
            raise NoRuleError(f"no type of belief holds a joint over {group.spaces}")
        return self._solution(families.pop()).joint(group)

    def draw(self, rng: np.random.Generator, count: int) -> Mapping[Space, Array]:
        parts = [self._solution(family).draw(rng, count) for family in self._starts]
        draws = {space: values for part in parts for space, values in part.items()}
        return with_labels_redrawn(self, draws, rng)

    def mode(self) -> Mapping[Space, Array]:
        parts = [self._solution(family).mode() for family in self._starts]
        return {space: values for part in parts for space, values in part.items()}

    def log_partition(self) -> float:
        total = self._log_partition(self.state)
        if not np.isfinite(total):
            raise ImproperBeliefError("the evidence is undefined: a cavity has no finite integral")
        return total

    def _log_partition(self, state: State) -> float:
        """That of the sites, with each adaptive factor's own term in place of its sites'."""
        if state.log_partition is None:
            populations = self.model.populations
            loose = {
                f
                for s, f in self._family.items()
                if f in self._fused or not all_of(populations[s].known())
            }
            solutions = [state.solutions.get(family) or self._solution(family) for family in loose]
            total = sum(solution.log_partition() for solution in solutions)
            terms = (own.log_term(state.beliefs[at], state.sites[at]) for own, at in self.parts())
            state.log_partition = float(total + sum(terms))
        return state.log_partition

    def _solution(self, family: int) -> Solution:
        """A family without factors, such as observed labels, is solved only when asked about."""
        if family not in self._fused and family not in self._still:
            self._still[family] = self._fusers[family].fuse(self.model, [], []).solve([])
        return self.state.solutions.get(family) or self._still[family]

    def _open(self, guesses: Guesses, rng: np.random.Generator) -> None:
        """Begin as if the guesses were the beliefs; without any, as the factors advise."""
        openings: dict[int, Belief] = {}
        for own, at in self.parts() if not guesses else ():
            chosen = own.opening(self.state.beliefs[at], rng)
            openings.update({at.start + position: belief for position, belief in chosen.items()})

        def override(state: State) -> list[Belief]:
            if not guesses:
                return [openings.get(at, belief) for at, belief in enumerate(state.beliefs)]
            return [
                own.factor.view(
                    number,
                    guessed(
                        guesses, own.groups[number], state.solutions[family].group_belief(index)
                    ),
                )
                for own, number, family, index in self._places
            ]

        # Families that take turns need two rounds before all of them have heard.
        for _ in range(1 + self._in_turns if guesses or openings else 0):
            self.state = self.solve(self.proposals(override))

    def _resume(self, earlier: Fusion, first: list[Site]) -> State | None:
        """Start from an earlier result's sites, wherever it had the same factors."""
        old, gone = {}, forgotten_since(earlier.model, self.model)
        for (own, number, _, _), site in zip(earlier._places, earlier.state.sites, strict=True):
            if len(kept := np.flatnonzero(~own.plate.meets(gone))):
                old[own.plate.key, number] = site.take(kept), len(kept)
        sites = [
            continued(*old[own.plate.key, number], site, own.plate.size)
            if (own.plate.key, number) in old
            else site
            for (own, number, _, _), site in zip(self._places, first, strict=True)
        ]
        with suppress(ImproperBeliefError):
            return self.solve(sites)
        return None
