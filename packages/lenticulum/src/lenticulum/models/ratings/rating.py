"""``rate``, and what its result can be asked."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from dataclasses import replace
from difflib import get_close_matches
from typing import Any, NamedTuple

import numpy as np

from lenticulum.factors.outcome import Outcome
from lenticulum.inference import infer
from lenticulum.learning.learn import Learned, learn
from lenticulum.models.ratings import model
from lenticulum.models.ratings.games import Games, ranked, two_sided
from lenticulum.models.ratings.model import Appearances, Parameters
from lenticulum.models.ratings.skills import Skills
from lenticulum.models.times import Times
from lenticulum_core import Belief, GaussianBelief, Normal
from lenticulum_core.arrays import Array, Integers, any_of
from mycelium import FactorGraph, Posterior, Sweep


class Chances(NamedTuple):
    """The probabilities of the outcomes, for the first side."""

    win: Array
    draw: Array
    loss: Array


class Standing(NamedTuple):
    """A row of the leaderboard."""

    player: Hashable
    mean: float
    std: float
    games: int
    last_played: Any


def rate(
    first: Any,
    second: Any,
    outcome: Any = None,
    *,
    time: Any = None,
    sigma: float = 6.0,
    beta: float = 1.0,
    gamma: float = 0.03,
    draw_probability: float | None = None,
    joint: bool | None = None,
    tol: float = 1e-6,
    mu: float = 0.0,
    priors: Mapping[Hashable, Belief] | None = None,
    home_advantage: float = 0.0,
    neutral: Any = None,
    max_sweeps: int | None = None,
    callback: Callable[[Sweep], object] | None = None,
    progress: bool | None = None,
) -> Ratings:
    """Every player's skill through time, from games between two sides.

    A skill starts as N(mu, sigma²) at the player's first game, and its variance grows by gamma² in
    each unit of time. A side performs the sum of its skills, with noise of variance beta² for each
    member, and the better performance wins unless they are within a margin.

    Args:
        first: a column with a side for each game: a name, or a list of names for a team.
        second: the other sides.
        outcome: +1, 0 or −1 for the first side; by default +1.
        time: numbers, or dates that are counted in days, in any order. Without it nothing drifts.
        draw_probability: that between equal sides; by default, the share of draws in the games.
        joint: whether the skills stay jointly Gaussian; by default, where that is cheap.
        priors: beliefs for some players, in place of N(mu, sigma²).
        home_advantage: added to the first side's performance, except where ``neutral``.

    ``tol``, ``max_sweeps``, ``callback`` and ``progress`` are those of ``infer``.
    """
    parameters = Parameters(
        mu, sigma, beta, gamma, draw_probability, home_advantage, dict(priors or {})
    )
    options = {"tol": tol, "max_sweeps": max_sweeps, "callback": callback, "progress": progress}
    return Ratings(two_sided(first, second, outcome, time, neutral), parameters, joint, options)


def rate_ranked(
    games: Any,
    ranks: Any = None,
    *,
    time: Any = None,
    sigma: float = 6.0,
    beta: float = 1.0,
    gamma: float = 0.03,
    draw_probability: float | None = None,
    joint: bool | None = None,
    mu: float = 0.0,
    priors: Mapping[Hashable, Belief] | None = None,
    **options: Any,
) -> Ratings:
    """:func:`rate` for games of any number of sides, each game listing them from best to worst.

    Or ``ranks`` has a rank for each side of each game: the lowest wins, and equal ranks draw.
    """
    parameters = Parameters(mu, sigma, beta, gamma, draw_probability, 0.0, dict(priors or {}))
    return Ratings(ranked(games, ranks, time), parameters, joint, options)


class Ratings:
    """Skills given all the games, later ones included. It never changes.

    ``joint`` tells whether the skills stayed jointly Gaussian or were factorised by player, and
    ``posterior`` is the result of ``infer``.
    """

    learned: Learned | None = None

    def __init__(
        self,
        games: Games,
        parameters: Parameters,
        joint: bool | None,
        options: Mapping[str, Any],
        start: Posterior | None = None,
    ) -> None:
        if not len(games.game_sizes):
            raise ValueError("there are no games to rate")
        self._games, self._arguments = games, (parameters, joint)
        self._tol = options.get("tol", 1e-6)
        self.draw_probability = model.draw_probability(games, parameters.draw_probability)
        self._parameters = replace(parameters, draw_probability=self.draw_probability)
        drift = parameters.gamma > 0
        self._seen = Appearances.of(games, drift=drift)
        if joint is None:
            joint = model.joint_cost(games, self._seen, drift=drift) <= model.JOINT_BUDGET
        self.joint = bool(joint)
        graph = model.build(games, self._seen, self._parameters, joint=self.joint)
        self.posterior = infer(graph, start=start, **options)
        self.converged, self.sweeps = self.posterior.converged, self.posterior.sweeps
        self.players = tuple(games.players)
        self._numbers = {player: number for number, player in enumerate(self.players)}
        self._skills = Skills(self.posterior, graph["skill"], self._seen, parameters.gamma)
        self._clock = games.times or Times(np.zeros(1), dated=False)

    def __repr__(self) -> str:
        quality = ("joint" if self.joint else "factorised") + (
            "" if self.converged else ", NOT converged"
        )
        games = len(self._games.game_sizes)
        return f"<Ratings of {len(self.players):,} players from {games:,} games: {quality}>"

    @property
    def log_evidence(self) -> float:
        """Expectation propagation's estimate of the log-probability of all the results."""
        return self.posterior.log_evidence

    def curve(self, player: Hashable) -> tuple[Any, GaussianBelief]:
        """The times at which a player played, in order, and the skill at each."""
        number = self._number(player)
        times = self._seen.times[self._seen.starts[number] : self._seen.starts[number + 1]].copy()
        return self._clock.decode(times), Normal(*self._skills.moments(np.array(number), times))

    def skill(self, player: Hashable, time: Any = None) -> GaussianBelief:
        """The skill at any time or times; by default, at the last game of the history."""
        return Normal(*self._skills.moments(np.array(self._number(player)), self._when(time)))

    def leaderboard(self, time: Any = None) -> list[Standing]:
        """The players who had played by then, best mean first; by default, at the last game."""
        seen, when = self._seen, self._when(time)
        if when.ndim:
            raise ValueError("a leaderboard is for one time")
        past = seen.times <= when
        games = np.bincount(seen.players[seen.of_members], past[seen.of_members]).astype(int)
        players = np.flatnonzero(games)
        mean, var = self._skills.moments(players, when)
        last = (
            seen.starts[players] + np.add.reduceat(past, seen.starts[:-1], dtype=int)[players] - 1
        )
        names = [self.players[player] for player in players]
        columns = mean, np.sqrt(var), games[players], self._clock.decode(seen.times[last])
        rows = map(Standing, names, *(column.tolist() for column in columns))
        return sorted(rows, key=lambda row: -row.mean)

    def predict(
        self,
        first: Any,
        second: Any,
        time: Any = None,
        *,
        neutral: Any = None,
        newcomers: bool = False,
    ) -> Chances:
        """The chances in one game between two names or tuples of names, or in columns of games.

        A name with no games is an error, unless it has a prior or ``newcomers`` allows it.
        """
        single = [
            isinstance(s, str | tuple | set | frozenset) or not np.iterable(s)
            for s in (first, second)
        ]
        when = self._when(time)
        count = next(
            (
                len(c)
                for c, one in zip((first, second, when), (*single, not when.ndim), strict=True)
                if not one
            ),
            None,
        )
        sides = (
            [side] * (1 if count is None else count) if one else side
            for side, one in zip((first, second), single, strict=True)
        )
        games = two_sided(*sides, None, when, neutral)  # type: ignore[call-arg]
        lead, spread = self._lead(games, newcomers)
        members = games.side_sizes.reshape(-1, 2).sum(axis=1)
        parameters = self._parameters
        outcome = Outcome(
            parameters.margin(members),
            var=members * parameters.beta**2,
            advantage=parameters.home_advantage * games.at_home,
        )
        loss, draw, win = outcome.message(
            "result", first=Normal(lead, spread), second=Normal(0, 0)
        ).probs.T
        return Chances(*(np.array(p) if count is not None else p[0] for p in (win, draw, loss)))

    def add(
        self,
        first: Any,
        second: Any,
        outcome: Any = None,
        *,
        time: Any = None,
        neutral: Any = None,
        **options: Any,
    ) -> Ratings:
        """The ratings with more games, later or earlier: as if all had been given at once.

        ``options`` go to ``infer``. Of the earlier ones, only ``tol`` carries over.
        """
        return self._with(two_sided(first, second, outcome, time, neutral), options)

    def add_ranked(
        self, games: Any, ranks: Any = None, *, time: Any = None, **options: Any
    ) -> Ratings:
        """The same, for games as :func:`rate_ranked` takes them."""
        return self._with(ranked(games, ranks, time), options)

    def fit(self, *names: str, **options: Any) -> Ratings:
        """The ratings with some parameters at the maximum of the evidence, from their values here.

        By default they are sigma and, if skills drift, gamma; home_advantage and draw_probability
        may be named too. The result's ``learned`` has them. ``options`` go to ``learn``.
        """
        now = self._parameters
        initial = model.learnable(now, names or ("sigma", "gamma")[: 1 + self._drifts()])

        def build(**params: Any) -> FactorGraph:
            return model.build(self._games, self._seen, replace(now, **params), joint=self.joint)

        learned = learn(build, initial, **{"start": self.posterior, "tol": self._tol, **options})
        parameters = replace(self._arguments[0], **learned.params)
        fitted = Ratings(self._games, parameters, self.joint, {"tol": self._tol}, learned.posterior)
        fitted.learned = learned
        return fitted

    def _drifts(self) -> bool:
        return self._parameters.gamma > 0 and self._games.times is not None

    def _with(self, more: Games, options: Mapping[str, Any]) -> Ratings:
        options = {"tol": self._tol, **options}
        return Ratings(self._games.followed_by(more), *self._arguments, options, self.posterior)

    def _number(self, player: Hashable) -> int:
        if player not in self._numbers:
            close = get_close_matches(str(player), map(str, self.players), 1)
            raise KeyError(
                f"{player!r} has played no games" + (f"; {close[0]!r} has" if close else "")
            )
        return self._numbers[player]

    def _when(self, time: Any) -> Array:
        if time is None:
            return np.asarray(self._clock.values.max())
        if self._games.times is None:
            raise ValueError("these games were rated without times")
        return Times.of(time).like(self._clock)

    def _lead(self, games: Games, newcomers: bool) -> tuple[Array, Array]:
        """The mean and variance of the first side's skills less the second's."""
        assert games.times is not None
        numbers = np.array(
            [
                self._numbers.get(name, -1)
                if newcomers or name in self._parameters.priors
                else self._number(name)
                for name in games.players
            ],
            dtype=int,
        )[games.members]
        game, times, known = games.game_of_members(), games.times.values, numbers >= 0
        signs = np.repeat(np.tile([1.0, -1.0], len(times)), games.side_sizes)
        mean, var = (
            prior[games.members] for prior in self._parameters.prior_moments(games.players)
        )
        mean[known], var[known] = self._skills.moments(numbers[known], times[game[known]])
        spread = np.bincount(game, var, len(times)).astype(float)
        firsts: Integers = 2 * np.arange(len(times))
        for _, sides, members in games.rosters(firsts, 2) if self.joint and any_of(known) else ():
            cov = self._skills.covariances(np.maximum(numbers[members], 0), times[sides // 2])
            weights = (signs * known)[members].T
            spread[sides // 2] += np.einsum("ni,nij,nj->n", weights, cov, weights)
        return np.bincount(game, signs * mean, len(times)).astype(float), np.maximum(spread, 0.0)
