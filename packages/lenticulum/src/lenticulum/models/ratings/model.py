"""The factor graph of a history: a random walk for each player, and a factor for each result."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from lenticulum.factors.factorised_sum import FactorisedSum
from lenticulum.factors.linear_gaussian import LinearGaussian
from lenticulum.factors.outcome import Outcome
from lenticulum.learning.constraints import Constraint, Free, Positive, Probabilities
from lenticulum.models.ratings.games import Games
from lenticulum_core import Belief, Discrete, Normal, Prior
from lenticulum_core.arrays import Array, Integers, any_of
from mycelium import FactorGraph, Variable
from mycelium.graphs.connectivity import connected_parts

JOINT_BUDGET = 1e8
_OVERHEAD = 500  # what a result costs however few are playing, in the budget's units
_RESULT = Discrete(3)


@dataclass(frozen=True)
class Parameters:
    """The arguments of ``rate`` that define the model."""

    mu: float
    sigma: float
    beta: float
    gamma: float
    draw_probability: float | None
    home_advantage: float
    priors: Mapping[Hashable, Belief]

    def __post_init__(self) -> None:
        for name in ("mu", "sigma", "beta", "gamma", "home_advantage"):
            value = getattr(self, name)
            if not (isinstance(value, Real) and math.isfinite(value)):
                raise ValueError(f"{name} is {value!r}; it must be one finite number")
        if min(self.sigma, self.beta) <= 0 or self.gamma < 0:
            raise ValueError("sigma and beta must be positive, and gamma at least 0")
        if not (self.draw_probability is None or 0 <= self.draw_probability < 1):
            raise ValueError(
                f"draw_probability is {self.draw_probability}; it must be at least 0 and below 1"
            )
        for player, prior in self.priors.items():
            if not isinstance(prior, Belief) or np.size(prior.mean) != 1:
                raise TypeError(
                    f"the prior for {player!r} must be one belief, such as Normal(0, var=1)"
                )

    def prior_moments(self, players: list[Hashable]) -> tuple[Array, Array]:
        """Each player's mean and variance at their first game."""
        means, variances = np.full((2, len(players)), [[self.mu], [self.sigma**2]], dtype=float)
        for number, player in enumerate(players if self.priors else ()):
            if (prior := self.priors.get(player)) is not None:
                means[number], variances[number] = prior.mean.item(), prior.var.item()
        return means, variances

    def margin(self, members: int | Integers) -> Array:
        """The margin that gives equal sides, of this many members in all, their share of draws."""
        quantile = NormalDist().inv_cdf((1 + (self.draw_probability or 0.0)) / 2)
        return quantile * self.beta * np.sqrt(members)


def learnable(parameters: Parameters, names: Sequence[str]) -> dict[str, Constraint]:
    """Results fix only differences of skill over beta, so mu and beta cannot be learned."""
    kinds: dict[str, Callable[[float], Constraint]] = {
        "sigma": Positive,
        "gamma": Positive,
        "home_advantage": Free,
        "draw_probability": Probabilities,
    }
    for name in names:
        if not isinstance(name, str) or name not in kinds:
            raise ValueError(f"{name!r} cannot be learned, only {', '.join(kinds)}")
        if not (name == "home_advantage" or getattr(parameters, name)):
            raise ValueError(f"{name} is 0; rate with a positive first guess to learn it")
    return {name: kinds[name](getattr(parameters, name)) for name in names}


class Appearances(NamedTuple):
    """The distinct pairs of a player and a time, sorted, and the skill variable of each."""

    players: Integers
    times: Array
    nodes: Integers
    of_members: Integers
    starts: Integers  # where each player's run begins, and last where all end

    @classmethod
    def of(cls, games: Games, *, drift: bool) -> Appearances:
        """Without ``drift``, each player has one skill."""
        times = np.zeros(len(games.game_sizes)) if games.times is None else games.times.values
        calendar, dates = np.unique(times, return_inverse=True)
        keys = games.members * len(calendar) + dates[games.game_of_members()]
        keys, of_members = np.unique(keys, return_inverse=True)
        players, dates = np.divmod(keys, len(calendar))
        starts = np.searchsorted(players, np.arange(len(games.players) + 1))
        return cls(
            players, calendar[dates], np.arange(len(keys)) if drift else players, of_members, starts
        )


def draw_probability(games: Games, given: float | None) -> float:
    """The given one, checked against the results; by default, the share of draws among them."""
    drawn = games.results == 0
    if given is None:
        given = np.count_nonzero(drawn) / np.count_nonzero(~np.isnan(games.results))
    if given == 1:
        raise ValueError("every game is a draw, so their share cannot serve: give draw_probability")
    if given == 0 and any_of(drawn):
        raise ValueError(
            f"row {games.game_of_sides()[drawn.argmax()]} is a draw, but draw_probability is 0"
        )
    return float(given)


def joint_cost(games: Games, seen: Appearances, *, drift: bool) -> float:
    """The sum over results of (the players of that league whose careers are under way)² + 500.

    Eliminating in order of time needs a front of that many, and the solver's own order is similar.
    """
    count, game = len(games.players), games.game_of_members()
    together = np.flatnonzero(game[1:] == game[:-1])
    league = connected_parts(count, [(games.members[together], games.members[together + 1])])
    dates = np.unique(seen.times, return_inverse=True)[1] * drift
    keys = league[seen.players].astype(np.int64) * len(dates) + dates
    debuts, farewells = np.sort(keys[seen.starts[:-1]]), np.sort(keys[seen.starts[1:] - 1])
    active = np.searchsorted(debuts, keys, side="right") - np.searchsorted(farewells, keys)
    return float((active[seen.of_members[together]].astype(float) ** 2 + _OVERHEAD).sum())


def build(games: Games, seen: Appearances, parameters: Parameters, *, joint: bool) -> FactorGraph:
    """The graph, whose variable "skill" has an element for each of ``seen.nodes``."""
    graph = FactorGraph()
    skill = graph.variable("skill", shape=int(seen.nodes[-1]) + 1)
    graph.add(
        Prior(Normal(*parameters.prior_moments(games.players))), skill[seen.nodes[seen.starts[:-1]]]
    )
    steps = np.flatnonzero((np.diff(seen.players) == 0) & (np.diff(seen.nodes) > 0))
    drift = parameters.gamma**2 * np.diff(seen.times)[steps]
    graph.add(LinearGaussian(1.0, var=drift), skill[steps], skill[steps + 1])
    result = graph.variable("result", _RESULT, shape=len(games.results))
    graph.observe(result, np.nan_to_num(games.results) + 1)
    nodes = seen.nodes[seen.of_members]
    _add_matches(graph, games, nodes, parameters, joint)
    if any_of(games.game_sizes > 2):
        _add_rankings(graph, games, nodes, parameters, joint)
    return graph


def _add_matches(
    graph: FactorGraph, games: Games, nodes: Integers, parameters: Parameters, joint: bool
) -> None:
    firsts = (np.cumsum(games.game_sizes) - games.game_sizes)[games.game_sizes == 2]
    at_home = games.at_home[games.game_of_sides()]
    for (left, right), sides, members in games.rosters(firsts, 2):
        outcome = Outcome(
            parameters.margin(left + right),
            var=(left + right) * parameters.beta**2,
            advantage=parameters.home_advantage and parameters.home_advantage * at_home[sides],
            sizes=(left, right),
            joint=joint,
        )
        graph.add(outcome, *_skills(graph, nodes[members]), graph["result"][sides])


def _add_rankings(
    graph: FactorGraph, games: Games, nodes: Integers, parameters: Parameters, joint: bool
) -> None:
    """Each side performs once, and that one performance is compared with both its neighbours."""
    sides = np.flatnonzero(np.repeat(games.game_sizes > 2, games.game_sizes))
    performance = graph.variable("performance", shape=len(sides))
    above = np.flatnonzero(~np.isnan(games.results[sides]))
    margin = parameters.margin(games.side_sizes[sides[above]] + games.side_sizes[sides[above] + 1])
    graph.add(
        Outcome(margin, var=0.0),
        performance[above],
        performance[above + 1],
        graph["result"][sides[above]],
    )
    for (size,), own, members in games.rosters(sides, 1):
        noise = size * parameters.beta**2
        total = (
            LinearGaussian(*[1.0] * size, var=noise) if joint else FactorisedSum(size, var=noise)
        )
        graph.add(total, *_skills(graph, nodes[members]), performance[np.searchsorted(sides, own)])


def _skills(graph: FactorGraph, columns: Integers) -> list[Variable]:
    return [graph["skill"][column] for column in columns]
