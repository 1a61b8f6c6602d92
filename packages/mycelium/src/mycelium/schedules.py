"""Schedules: the order in which factors send their messages."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from lenticulum_core.arrays import Integers
from mycelium.wiring import Wiring


@dataclass(frozen=True)
class Schedule(ABC):
    """An order of messages. ``damping`` is the share of the old message that each one keeps."""

    damping: float = 0.0
    one_sweep: ClassVar[bool] = False  # whether one undamped sweep of exact messages is enough

    def __post_init__(self) -> None:
        if not 0 <= self.damping < 1:
            raise ValueError(f"damping is {self.damping}; it must be at least 0 and below 1")

    @abstractmethod
    def steps(self, wiring: Wiring) -> list[Integers]:
        """One sweep. The edges of a step are sent together, from the messages before that step."""


class FloodingSchedule(Schedule):
    """Every factor sends on every channel at once."""

    def steps(self, wiring: Wiring) -> list[Integers]:
        return [wiring.live]


class TreeSchedule(Schedule):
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


class SequentialSchedule(Schedule):
    """One factor after another, in the order in which they were added."""

    def steps(self, wiring: Wiring) -> list[Integers]:
        if not len(wiring.live):
            return []
        plates = wiring.model.plates
        calls = np.concatenate([np.broadcast_to(plate.calls, plate.size) for plate in plates])
        factors = wiring.factor[wiring.live]
        edges = wiring.live[np.lexsort((factors, calls[factors]))]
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
