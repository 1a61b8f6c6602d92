"""Running a schedule until the messages settle, whoever computes them."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Protocol, runtime_checkable

import numpy as np

from lenticulum_core import ImproperBeliefError
from lenticulum_core.arrays import Array, Integers, all_of
from mycelium.acceleration import accelerate
from mycelium.convergence import Progress
from mycelium.passing.schedules import Moves, RunSweep, Schedule, Send, SequentialSchedule
from mycelium.passing.wiring import Wiring
from mycelium.results.posterior import Answers

_PATIENCE = 25  # sweeps without a smaller step before the default route grows more careful
_MOST_CAUTION = 8
_FIRST_ACCELERATION = 15
_MIXED_DAMPING = 0.2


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

    def resume(self, earlier: Answers) -> None:
        """Take over the messages of an earlier result, wherever it had the same factors."""

    def as_vector(self) -> MessageVector | None:
        """The messages as a vector that can be mixed, if they are of a kind that can."""


@runtime_checkable
class Sequencer(Protocol):
    """An engine that can take a whole sequential sweep as one step."""

    def send_in_turn(self, factors: Integers, damping: float) -> None:
        """Let each factor send along all its edges, having heard from those before it."""


class MessageVector(Protocol):
    """An engine's messages, in coordinates that were fixed when this was made."""

    def read(self) -> Array:
        """The present messages."""

    def write(self, vector: Array) -> None:
        """Replace them."""


class _Flooding:
    """Damped flooding as a map of vectors. A schedule that chooses its edges is not one map."""

    one_fixed_point = False

    def __init__(self, engine: Engine, messages: MessageVector) -> None:
        self._engine, self._messages = engine, messages
        self._point = messages.read()

    def point(self) -> Array:
        return self._point

    def image(self) -> Array | None:
        self._engine.begin_sweep()
        self._engine.send(self._engine.wiring.live, _MIXED_DAMPING)
        image = None if self._engine.stuck else self._messages.read()
        if image is None or not all_of(np.isfinite(image)):
            return None
        self.restore(self._point)  # so that the next move is measured from here
        return image

    def move(self, point: Array, *, probing: bool = False) -> float | None:
        self._messages.write(point)
        self._point = point
        return float(self._engine.moves().max())

    def save(self) -> Array:
        return self._point

    def restore(self, saved: Array) -> None:
        self.move(saved)


def run(
    engine: Engine, schedule: Schedule, progress: Progress, *, final: bool, adapt: bool
) -> None:
    """Sweep until ``progress`` is satisfied, or once if that is ``final``.

    With ``adapt``, steps that shrink slowly are accelerated. Whenever they have stopped shrinking
    it goes on more carefully: by descent if the engine offers that, else with more damping.
    """
    sweep, send = _prepared(engine, schedule)
    damping, caution, best, since_best = schedule.damping, 0.0, np.inf, 0
    due = _FIRST_ACCELERATION
    while progress.running:
        engine.begin_sweep()
        if caution and engine.descend(caution):
            step = float(engine.moves().max())
        else:
            with np.errstate(over="ignore", invalid="ignore"):
                step = sweep(partial(send, damping=damping), engine.moves)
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
        if adapt and len(progress.steps) >= due and progress.slow and _creeping(progress.steps):
            if not engine.stuck and (messages := engine.as_vector()):
                accelerate(_Flooding(engine, messages), progress)
            due = 4 * len(progress.steps)
    if progress.failure is None and (name := engine.collapsed()):
        progress.failure = f"the weight of the samples of {name} has collapsed onto a few of them"


def _prepared(engine: Engine, schedule: Schedule) -> tuple[RunSweep, Callable[..., None]]:
    """The sweep, and the engine's method that it drives."""
    if not (type(schedule) is SequentialSchedule and isinstance(engine, Sequencer)):
        return schedule.prepare(engine.wiring), engine.send
    factors = schedule.order(engine.wiring)

    def sweep(send: Send, moves: Moves) -> float:
        send(factors)
        return float(moves().max(initial=0.0))

    return sweep, engine.send_in_turn


def _creeping(steps: list[float]) -> bool:
    """Whether the steps are small and shrink steadily, but by less than a fifth in each sweep."""
    return 0.8**10 * steps[-11] < steps[-1] < min(steps[-6], steps[-11], 0.1)
