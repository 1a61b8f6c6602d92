"""When an iteration may stop, and telling the caller how it is going."""

from __future__ import annotations

import copy
import math
import operator
import sys
import time
from collections.abc import Callable
from typing import NamedTuple

DEFAULT_SWEEPS = 1000
_WINDOW = 10
_RUNAWAY = 1e30
_QUIET_SECONDS, _REFRESH_SECONDS = 2.0, 0.25


class Sweep(NamedTuple):
    """What a callback is told: how far this sweep moved the beliefs, and how far is left."""

    number: int
    step: float
    distance: float
    seconds: float


class Progress:
    """Judges a sequence of steps by the distance that is left, not by the last of them.

    Steps that shrink by a rate r leave step · r / (1 − r) still to go, which for a slow iteration
    is many times the step itself.
    """

    def __init__(
        self,
        tol: float,
        max_sweeps: int | None,
        callback: Callable[[Sweep], object] | None = None,
        show: bool | None = None,
    ) -> None:
        if not tol >= 0:
            raise ValueError(f"tol is {tol}; it must be >= 0")
        if max_sweeps is not None and operator.index(max_sweeps) < 1:
            raise ValueError(f"max_sweeps is {max_sweeps}; it must be at least 1")
        if not (callback is None or callable(callback)):
            raise TypeError(f"callback must be a function of one Sweep, not {callback!r}")
        self.tol = tol
        self.capped = max_sweeps is not None
        self.limit = DEFAULT_SWEEPS if max_sweeps is None else max_sweeps
        self._callback, self._show = callback, show
        self._began, self._shown_at, self._line = time.perf_counter(), -math.inf, ""
        self.reset()

    def reset(self) -> None:
        """Forget everything, for another route."""
        self.steps: list[float] = []
        self.history: list[Sweep] = []
        self.restart()

    def restart(self) -> None:
        """Keep the count, but judge only the steps from here on."""
        self.failure: str | None = None
        self._first, self.distance = len(self.steps), math.inf

    @property
    def converged(self) -> bool:
        """Whether the fixed point is estimated to lie within ``tol``."""
        return self.failure is None and self.distance <= self.tol

    @property
    def running(self) -> bool:
        """Whether another sweep is called for."""
        return self.failure is None and len(self.steps) < self.limit and not self.converged

    @property
    def slow(self) -> bool:
        """Whether more sweeps are called for, and the last two did not cut the step to a fifth."""
        steps = self.steps[self._first :][-3:]
        return self.running and len(steps) == 3 and 0.2 * steps[0] < steps[2] < math.inf

    def record(self, step: float, left: float | None = None) -> None:
        """Note how far one sweep moved the beliefs; infinite if that cannot be told.

        ``left`` is the distance to the fixed point, if the caller knows better than the steps.
        """
        self.steps.append(step)
        if math.isnan(step) or _RUNAWAY < step < math.inf:
            self.failure = "the beliefs grow without bound"
        self.distance = self._estimate() if left is None else left
        seconds = time.perf_counter() - self._began
        self.history.append(Sweep(len(self.steps), float(step), float(self.distance), seconds))
        self._report(self.history[-1])

    def snapshot(self) -> Progress:
        """A copy that later sweeps leave alone."""
        other = copy.copy(self)
        other.steps, other.history = self.steps[:], self.history[:]
        return other

    def adopt(self, other: Progress) -> None:
        """Take the outcome of a run that was judged apart."""
        self.steps, self.failure, self.distance = other.steps, other.failure, other.distance
        self.history = other.history

    def explain(self) -> str:
        """Why the iteration has not converged."""
        cause = self.failure or f"the last one still moved the beliefs by {self.steps[-1]:.3g}"
        return f"no convergence after {len(self.steps)} sweeps: {cause}"

    def close(self) -> None:
        """Wipe the line from the terminal."""
        if self._line:
            print(f"\r{' ' * len(self._line)}\r", end="", file=sys.stderr, flush=True)

    def _estimate(self) -> float:
        steps = self.steps[max(self._first, len(self.steps) - _WINDOW - 1) :]
        if steps[-1] == 0:
            return 0.0
        if len(steps) < 3 or not all(0 < step < math.inf for step in steps[-3:]):
            return math.inf
        rate = max(
            (steps[-1] / steps[-1 - back]) ** (1 / back)
            for back in range(2, len(steps))
            if steps[-1 - back] > 0
        )
        if rate < 1:
            return float(max(steps[-2:]) * 2 / (1 - rate))
        # Steps that are tiny and no longer shrink are rounding.
        return 1e3 * max(steps) if len(steps) > _WINDOW else math.inf

    def _report(self, sweep: Sweep) -> None:
        if sweep.seconds >= self._shown_at + _REFRESH_SECONDS and self._visible(sweep.seconds):
            left = f"about {sweep.distance:.1e}" if sweep.distance < math.inf else "unknown"
            line = f"sweep {sweep.number}, {sweep.seconds:.0f} s: distance {left}, tol {self.tol:g}"
            self._line, self._shown_at = line.ljust(len(self._line)), sweep.seconds
            print(f"\r{self._line}", end="", file=sys.stderr, flush=True)
        if self._callback is not None:
            try:
                self._callback(sweep)
            except StopIteration:
                self.capped, self.limit = True, len(self.steps)

    def _visible(self, seconds: float) -> bool:
        if self._show is not None:
            return self._show
        waiting = seconds > _QUIET_SECONDS and len(self.steps) > 1
        return waiting and sys.stderr is not None and sys.stderr.isatty()
