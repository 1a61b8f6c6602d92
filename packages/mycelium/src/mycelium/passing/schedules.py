"""Schedules: the order in which factors send their messages."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, TypeAlias

import numpy as np

from lenticulum_core.arrays import Array, Integers
from mycelium.passing.wiring import Wiring

Send: TypeAlias = Callable[[Integers], None]
Moves: TypeAlias = Callable[[], Array]  # how far each node's belief moved since the last call
RunSweep: TypeAlias = Callable[[Send, Moves], float]  # returns the size of the step that it took

_ROUNDS = 16


@dataclass(frozen=True)
class Schedule(ABC):
    """An order of messages. ``damping`` is the share of the old message that each one keeps."""

    damping: float = 0.0
    one_sweep: ClassVar[bool] = False  # whether one undamped sweep of exact messages is enough

    def __post_init__(self) -> None:
        if not 0 <= self.damping < 1:
            raise ValueError(f"damping is {self.damping}; it must be at least 0 and below 1")

    @abstractmethod
    def prepare(self, wiring: Wiring) -> RunSweep:
        """The function that runs one sweep on this graph."""


class _Fixed(Schedule):
    """The same steps in every sweep."""

    @abstractmethod
    def steps(self, wiring: Wiring) -> list[Integers]:
        """The edges of a step are sent together, from the messages before that step."""

    def prepare(self, wiring: Wiring) -> RunSweep:
        steps = self.steps(wiring)

        def sweep(send: Send, moves: Moves) -> float:
            for edges in steps:
                send(edges)
            return float(moves().max(initial=0.0))

        return sweep


class FloodingSchedule(_Fixed):
    """Every factor sends on every channel at once."""

    def steps(self, wiring: Wiring) -> list[Integers]:
        return [wiring.live]


class TreeSchedule(_Fixed):
    """From the leaves to the centre and back. No loop may join unobserved variables."""

    one_sweep = True

    def steps(self, wiring: Wiring) -> list[Integers]:
        rounds = wiring.peel()
        if rounds is None:
            raise ValueError(
                "TreeSchedule needs a graph without loops. Leave the schedule out for an exact "
                "answer, or use FloodingSchedule."
            )
        inward, outward = rounds
        return [edges for edges in (*inward, *reversed(outward)) if len(edges)]


class SequentialSchedule(_Fixed):
    """One factor after another, in the order in which they were added."""

    def order(self, wiring: Wiring) -> Integers:
        """All the factors, in turn."""
        calls = [np.broadcast_to(plate.calls, plate.size) for plate in wiring.model.plates]
        return np.argsort(np.concatenate([np.zeros(0, dtype=int), *calls]), kind="stable")

    def steps(self, wiring: Wiring) -> list[Integers]:
        if not len(wiring.live):
            return []
        ranks = np.argsort(self.order(wiring))
        edges = wiring.live[np.argsort(ranks[wiring.factor[wiring.live]], kind="stable")]
        # Factors that share no variable cannot tell who went first, so they go in one step.
        ready = [0] * len(wiring.known)
        turns: list[int] = []
        nodes = wiring.node[edges].tolist()
        ends = [*(np.flatnonzero(np.diff(wiring.factor[edges])) + 1).tolist(), len(edges)]
        for end in ends:
            own = nodes[len(turns) : end]
            turn = max(ready[node] for node in own)
            turns += [turn] * len(own)
            for node in own:
                ready[node] = turn + 1
        ordered = edges[np.argsort(turns, kind="stable")]
        return np.split(ordered, np.cumsum(np.bincount(turns))[:-1])


class ResidualSchedule(Schedule):
    """The factors whose variables have moved most since they last sent go first.

    A sweep is 16 rounds, each of the most urgent sixteenth of the factors. Its step counts the news
    that some factor has still not passed on, so a graph cannot seem settled while it is not.
    """

    def prepare(self, wiring: Wiring) -> RunSweep:
        factors, nodes = wiring.factor[wiring.live], wiring.node[wiring.live]
        count = int(wiring.first_factor[-1])
        degrees = np.bincount(factors, minlength=count)
        urgency = np.where(degrees > 0, np.inf, 0.0)
        batch = -(-np.count_nonzero(degrees > 1) // _ROUNDS) or 1
        # A factor on one unknown has no news to pass on, unless it adapts to its cavity.
        plates = wiring.model.plates
        adapts = np.repeat([not p.factor.exact for p in plates], [p.size for p in plates])
        listens = (degrees > 1) | (adapts > 0) | (self.damping > 0)

        def sweep(send: Send, moves: Moves) -> float:
            travelled = np.zeros(len(wiring.known))
            for _ in range(_ROUNDS):
                chosen = urgency == np.inf
                if not chosen.any() and urgency.any():
                    chosen[np.argpartition(urgency, -batch)[-batch:]] = True
                elif not chosen.any():
                    break
                send(wiring.live[chosen[factors]])
                moved = moves()
                travelled += moved
                urgency[chosen] = 0.0
                urgency[listens] += np.bincount(factors, moved[nodes], count)[listens]
            return float(max(travelled.max(initial=0.0), urgency.max(initial=0.0)))

        return sweep
