"""Running a schedule until the messages settle, whoever computes them."""

from __future__ import annotations

from functools import partial
from typing import Protocol

import numpy as np

from lenticulum_core import ImproperBeliefError
from lenticulum_core.arrays import Array, Integers
from mycelium.convergence import Progress
from mycelium.posterior import Answers
from mycelium.schedules import Schedule
from mycelium.wiring import Wiring

_PATIENCE = 25  # sweeps without a smaller step before the default route grows more careful
_MOST_CAUTION = 8


class Engine(Answers, Protocol):
    """The messages on a graph as written."""

    wiring: Wiring
    stuck: str | None  # a factor whose message had no finite integral in this sweep

    @property
    def approximate(self) -> bool:
        """Whether any message was only an estimate."""

    def collapsed(self) -> str | None:
        """A variable whose samples have been weighed down to a few, if there is one."""

    def begin_sweep(self) -> None:
        """Called before the first step of each sweep."""

    def send(self, edges: Integers, damping: float) -> None:
        """Send along these edges at once. Their factors may send along their other edges too."""

    def descend(self, caution: float) -> bool:
        """Lower the free energy instead of sweeping, if it can; more ``caution`` is slower."""

    def moves(self) -> Array:
        """How far each node's belief has moved since the last call."""


def run(
    engine: Engine, schedule: Schedule, progress: Progress, *, final: bool, adapt: bool
) -> None:
    """Sweep until ``progress`` is satisfied, or once if that is ``final``.

    With ``adapt``, whenever the steps have stopped shrinking it goes on more carefully: by descent
    if the engine offers that, and otherwise with more damping.
    """
    sweep = schedule.prepare(engine.wiring)
    damping, caution, best, since_best = schedule.damping, 0.0, np.inf, 0
    while progress.running:
        engine.begin_sweep()
        if caution and engine.descend(caution):
            step = float(engine.moves().max())
        else:
            with np.errstate(over="ignore", invalid="ignore"):
                step = sweep(partial(engine.send, damping=damping), engine.moves)
        progress.record(0.0 if final else step)
        if engine.stuck and final:
            raise ImproperBeliefError(
                f"the total precision is indefinite around {engine.stuck}. Add a prior there."
            )
        if engine.stuck and not progress.running:
            progress.failure = f"the message from {engine.stuck} has no finite integral"
        best, since_best = (step, 0) if step < 0.9 * best else (best, since_best + 1)
        # Descent may take long over a shoulder, and only large steps show that it is circling.
        if (
            adapt
            and since_best >= _PATIENCE
            and caution < _MOST_CAUTION
            and (not caution or step > 0.1)
        ):
            caution = max(2 * caution, 1.0)
            damping, best, since_best = 1 - 0.5 / caution, np.inf, 0
    if progress.failure is None and (name := engine.collapsed()):
        progress.failure = f"the weight of the samples of {name} has collapsed onto a few of them"
