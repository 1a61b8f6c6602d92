"""Users' records of games, checked and laid out as flat arrays."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from lenticulum.models.times import Times
from lenticulum_core.arrays import Array, Integers, Mask, any_of, real_array
from lenticulum_core.discrete import is_missing

TEAM = (list, tuple, set, frozenset, np.ndarray)


class Games(NamedTuple):
    """A game is a run of sides, and a side is a run of members, each of whom is some player."""

    players: list[Hashable]
    members: Integers  # the number of each one's player
    side_sizes: Integers
    game_sizes: Integers
    results: Array  # for each side: +1, 0 or −1 against the next one, NaN for a game's last
    at_home: Mask  # for each game: whether its first side is
    times: Times | None

    def followed_by(self, other: Games) -> Games:
        """Both lots of games."""
        if (self.times is None) != (other.times is None):
            raise ValueError("give a time either for every game, old and new, or for none")
        players, numbers = _numbered([*self.players, *other.players])
        other = other._replace(members=numbers[len(self.players) :][other.members])
        times = self.times
        if times is not None and other.times is not None:
            times = times._replace(values=np.concatenate([times.values, other.times.like(times)]))
        columns: list[Any] = [np.concatenate(p) for p in zip(self[1:-1], other[1:-1], strict=True)]
        return Games._make([players, *columns, times])

    def game_of_sides(self) -> Integers:
        """The game that each side plays in."""
        return np.repeat(np.arange(len(self.game_sizes)), self.game_sizes)

    def game_of_members(self) -> Integers:
        """The game that each member plays in."""
        return np.repeat(self.game_of_sides(), self.side_sizes)

    def rosters(
        self, sides: Integers, span: int
    ) -> Iterator[tuple[tuple[int, ...], Integers, Integers]]:
        """Group runs of ``span`` sides by their sizes: (sizes, first sides, members in columns)."""
        starts = np.cumsum(self.side_sizes) - self.side_sizes
        sizes = self.side_sizes[sides + np.arange(span)[:, None]]
        kinds = np.ravel_multi_index(
            tuple(sizes), (int(self.side_sizes.max(initial=0)) + 1,) * span
        )
        for first in np.sort(np.unique(kinds, return_index=True)[1]):
            own, shape = sides[kinds == kinds[first]], tuple(sizes[:, first].tolist())
            yield shape, own, starts[own] + np.arange(sum(shape))[:, None]


def two_sided(first: Any, second: Any, outcome: Any, time: Any, neutral: Any) -> Games:
    """One game for each row of the columns."""
    left, right = _column(first, "first"), _column(second, "second")
    count = len(left)
    if len(right) != count:
        raise ValueError(f"first has {count} rows, but second has {len(right)}")
    sides = left + right
    sides[::2], sides[1::2] = left, right
    results = np.full(2 * count, np.nan)
    results[::2] = _outcomes(1 if outcome is None else outcome, count)
    return _games(sides, np.full(count, 2), results, ~_flags(neutral, count), time)


def ranked(games: Any, ranks: Any, time: Any) -> Games:
    """Each game lists its sides from best to worst, or has ``ranks`` of which the lowest wins."""
    rows = [_column(game, f"row {row}") for row, game in enumerate(_column(games, "games"))]
    places = [range(len(row)) for row in rows] if ranks is None else _column(ranks, "ranks")
    if len(places) != len(rows):
        raise ValueError(f"games has {len(rows)} rows, but ranks has {len(places)}")
    sizes, counts = np.array(list(map(len, rows)), dtype=int), [np.size(own) for own in places]
    if any_of(bad := (sizes < 2) | (sizes != counts)):
        row = int(bad.argmax())
        raise ValueError(
            f"row {row} has {sizes[row]} sides and {counts[row]} ranks; "
            "it needs two or more sides, and a rank for each"
        )
    game = np.repeat(np.arange(len(rows)), sizes)
    flat = real_array(list(chain.from_iterable(places)), "ranks")
    if any_of(bad := np.isnan(flat)):
        raise ValueError(f"row {game[bad.argmax()]} has a missing rank")
    order, sides = np.lexsort((flat, game)), list(chain.from_iterable(rows))
    results = np.append(flat[order][1:] > flat[order][:-1], False)[: len(flat)].astype(float)
    results[np.cumsum(sizes) - 1] = np.nan
    return _games(
        [sides[i] for i in order.tolist()], sizes, results, np.zeros(len(rows), bool), time
    )


def _games(
    sides: list[Any], game_sizes: Integers, results: Array, at_home: Mask, time: Any
) -> Games:
    count, sizes = len(game_sizes), np.ones(len(sides), dtype=int)
    if any(issubclass(kind, TEAM) for kind in set(map(type, sides))):
        teams = [_team(side) for side in sides]
        sides, sizes = list(chain.from_iterable(teams)), np.array(list(map(len, teams)))
    times = None if time is None else Times.of(time)
    if times is not None:
        times = times._replace(values=_per_game(times.values, count, "time"))
    games = Games(*_numbered(sides), sizes, game_sizes, results, at_home, times)
    _check_names(games)
    return games


def _team(side: Any) -> list[Any]:
    if isinstance(side, set | frozenset):
        return sorted(side, key=repr)  # the same order in every run
    return _column(side, "a team") if isinstance(side, TEAM) else [side]


def _numbered(names: Sequence[Any]) -> tuple[list[Hashable], Integers]:
    try:
        numbers = {name: number for number, name in enumerate(dict.fromkeys(names))}
    except TypeError as error:
        raise TypeError(f"a side must be a name or a flat list of names: {error}") from None
    return list(numbers), np.fromiter(map(numbers.__getitem__, names), np.intp, len(names))


def _check_names(games: Games) -> None:
    if any_of(empty := games.side_sizes == 0):
        raise ValueError(f"row {games.game_of_sides()[empty.argmax()]} has a team with no players")
    game = games.game_of_members()
    blank = np.array(
        [
            is_missing(name) or (isinstance(name, str) and not name.strip())
            for name in games.players
        ],
        dtype=bool,
    )
    if any_of(blank):
        raise ValueError(f"row {game[blank[games.members].argmax()]} has a missing name")
    seats = np.sort(game * len(games.players) + games.members, kind="stable")
    if any_of(twice := seats[1:] == seats[:-1]):
        row, player = divmod(int(seats[twice.argmax()]), len(games.players))
        raise ValueError(
            f"row {row} lists {games.players[player]!r} twice: "
            "a player cannot play with or against itself"
        )


def _column(given: Any, name: str) -> list[Any]:
    if isinstance(given, str | bytes | set | frozenset | dict) or not np.iterable(given):
        raise TypeError(f"{name} must be a list or a column, not {given!r}")
    if hasattr(given, "columns"):  # a data frame, in which each row is a team
        given = np.asarray(given)
    convert = getattr(given, "tolist", None) or getattr(given, "to_list", None)
    return convert() if convert else list(given)


def _per_game(values: Any, count: int, name: str) -> Any:
    if values.shape not in ((), (count,)):
        raise ValueError(f"there are {count} games, but {name} has shape {values.shape}")
    return np.broadcast_to(values, count)


def _outcomes(given: Any, count: int) -> Array:
    if np.asarray(given).dtype == bool:
        raise TypeError(
            "outcome must be +1, 0 or -1; False would count as a draw. Use 2 * won - 1."
        )
    outcomes: Array = _per_game(real_array(given, "outcome (+1, 0 or -1)"), count, "outcome")
    if any_of(bad := (outcomes != 0) & (np.abs(outcomes) != 1)):
        raise ValueError(
            f"the outcome of row {bad.argmax()} is {outcomes[bad][0]:g}; it must be +1, 0 or -1. "
            "For scores, give np.sign(first_score - second_score)."
        )
    return outcomes


def _flags(given: Any, count: int) -> Mask:
    flags = _per_game(real_array(False if given is None else given, "neutral"), count, "neutral")
    if any_of(bad := (flags != 0) & (flags != 1)):
        raise ValueError(
            f"neutral is {flags[bad][0]} in row {bad.argmax()}; it must be true or false"
        )
    return flags > 0  # type: ignore[no-any-return]
