"""Reading a graph as chains in one variable: which factor comes at which step."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from lenticulum_core import Choice, ContradictionError, Discrete, NoRuleError, Space
from lenticulum_core.arrays import Array, Integers, all_of, any_of, join
from mycelium import Variable
from mycelium.branches.cases import data_of, given_data, part_of
from mycelium.graphs.model import Model, Plate, meetings
from mycelium.graphs.variables import as_array, rows_at
from mycelium.terms import Term, alike, fixed_sites

# The phases of a step. A term's *turn* is PHASES · position + phase.
LINK, START, READING, PHASES = range(4)


class Piece(NamedTuple):
    """Factors that play one part in the chain, and whose data have the same gaps."""

    factor: Term | Choice
    states: list[int]  # the channels on the chain, earliest first: none, one or two
    others: list[int]
    data: Array  # (factors, the coordinates of the others), NaN where those are to be integrated
    turns: Integers


class Chains:
    """The elements of ``x`` in C order, in runs of ``steps``.

    Any other element must be observed, or else meet a single factor, which then integrates it out.
    """

    def __init__(self, model: Model, x: Variable) -> None:
        self.model, self.x, self.steps = model, x, x.shape[-1]
        self._ids = as_array(x.ids())
        self._positions = np.full(model.populations[x.space].size, -1)
        self._positions[self._ids] = np.arange(x.size)
        if np.count_nonzero(self._positions >= 0) < x.size:
            raise ValueError(f"{x!r} holds an element twice, and so is not a chain")
        self._met = {
            space: meetings(model.plates, space, population.size)
            for space, population in model.populations.items()
        }
        self._require_no_strays()

    def observed(self) -> tuple[Integers, Array]:
        """The turns and the data of the states that have any."""
        values = self.model.populations[self.x.space].values
        own = (
            np.zeros((0, self.x.space.dimension)) if values is None else rows_at(values, self._ids)
        )
        positions = np.flatnonzero(~np.isnan(own).all(axis=1))
        return PHASES * positions + READING, own[positions]

    def pieces(self) -> Iterator[Piece]:
        """Every factor of the graph, once."""
        starts = [call for plate in self.model.plates for call in self._starting_calls(plate)]
        for plate in given_data(self.model).plates:
            if isinstance(plate.factor, Choice) and self._is_emission(plate.factor):
                yield from self._split(plate, plate.factor, starts)
                continue
            sites = fixed_sites(plate.factor)
            if sites is None:
                raise NoRuleError(
                    f"{self.model.describe(plate, 0)} is neither linear-Gaussian nor a table, so "
                    "it has no exact filter. Grow a graph step by step, and forget() its past."
                )
            if plate.factor.groups != (plate.factor.channels,):
                raise self._refusal(f"{self.model.describe(plate, 0)} has several sites")
            yield from self._split(plate, Term(sites[0], plate.factor.spaces), starts)

    def contradiction(self, position: int) -> ContradictionError:
        """The error for a step whose readings cannot be."""
        name = self.model.label(self.x.space, int(self._ids[position]))
        return ContradictionError(
            f"the data up to {name} have probability zero. Correct them, or allow for noise."
        )

    def _is_emission(self, choice: Choice) -> bool:
        return isinstance(self.x.space, Discrete) and choice.labelled and bool(choice.branches())

    def _at(self, plate: Plate) -> Integers:
        """(factors, channels): the position on the chain, or −1."""
        columns = [
            self._positions[as_array(ids)] if space == self.x.space else np.full(plate.size, -1)
            for space, ids in zip(plate.factor.spaces, plate.ids, strict=True)
        ]
        return np.stack(columns).T

    def _starting_calls(self, plate: Plate) -> list[int]:
        """Calls of add() that speak of first states alone.

        Where such factors were added one by one at later steps too, only the earliest is a start.
        """
        if plate.factor.spaces != (self.x.space,):
            return []
        at = self._at(plate)[:, 0]
        first, calls = (at >= 0) & (at % self.steps == 0), np.broadcast_to(plate.calls, plate.size)
        if all_of(first):
            return list(np.unique(calls))
        if isinstance(plate.calls, int):
            return []
        return list(calls[first][np.unique(at[first], return_index=True)[1]])

    def _split(self, plate: Plate, factor: Term | Choice, starts: list[int]) -> Iterator[Piece]:
        at, data = self._at(plate), data_of(self.model, plate)
        last = np.maximum.reduce(list(at.T))
        behind = np.where(at < 0, -1, last[:, None] - at)
        gaps = [np.isnan(values) & (at[:, c, None] < 0) for c, values in enumerate(data)]
        for positions in alike(join([np.minimum(behind, 2).astype(np.int8), *gaps], 1)):
            lags, part = behind[positions[0]].tolist(), part_of(plate, positions)
            states = sorted((c for c, lag in enumerate(lags) if lag >= 0), key=lambda c: -lags[c])
            others = [c for c, lag in enumerate(lags) if lag < 0]
            self._require_neighbours(part, [lags[c] for c in states], last[positions])
            for channel in others:
                if any_of(gaps[channel][positions[0]]):
                    self._require_leaves(part, channel)
            phases = np.where(np.isin(part.calls, starts), START, READING)
            turns = PHASES * last[positions] + (LINK if len(states) == 2 else phases)
            values = [np.zeros((part.size, 0)), *(rows_at(data[c], positions) for c in others)]
            yield Piece(factor.take(positions), states, others, join(values, 1), turns)

    def _require_neighbours(self, plate: Plate, lags: list[int], last: Integers) -> None:
        astray = last % self.steps == 0 if lags == [1, 0] else np.array([lags not in ([], [0])])
        if any_of(astray):
            factor = self.model.describe(plate, int(astray.argmax()))
            raise self._refusal(f"{factor} does not join one step to the next along the last axis")

    def _require_leaves(self, plate: Plate, channel: int) -> None:
        space, ids = plate.factor.spaces[channel], as_array(plate.ids[channel])
        if any_of(shared := self._met[space][ids] > 1):
            raise self._unknown(space, ids[shared.argmax()], "meets several factors")

    def _require_no_strays(self) -> None:
        for space, population in self.model.populations.items():
            stray = (self._met[space] == 0) & ~population.known()
            if any_of(stray := stray & (self._positions < 0) if space == self.x.space else stray):
                raise self._unknown(space, stray.argmax(), "meets no factor")

    def _unknown(self, space: Space, element: np.integer, fault: str) -> ValueError:
        return self._refusal(f"{self.model.label(space, int(element))} is unobserved and {fault}")

    def _refusal(self, reason: str) -> ValueError:
        return ValueError(
            f"the graph is not a chain in {self.x.name}: {reason}. "
            "Put all that the steps share into the state, or use infer()."
        )


def in_turn(turns: list[Integers], *columns: list[Integers]) -> Integers:
    """The terms of several batches in the order of their turns: (1 + columns, terms)."""
    joined = np.array([np.concatenate(parts) for parts in (turns, *columns)], dtype=np.int64)
    return joined.take(np.argsort(joined[0], kind="stable"), axis=1)
