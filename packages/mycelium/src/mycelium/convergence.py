"""When an iteration may stop."""

from __future__ import annotations

import math
import operator

DEFAULT_SWEEPS = 1000
_WINDOW = 10
_RUNAWAY = 1e30


class Progress:
    """Judges a sequence of steps by the distance that is left, not by the last of them.

    Steps that shrink by a rate r leave step · r / (1 − r) still to go, which for a slow iteration
    is many times the step itself.
    """

    def __init__(self, tol: float, max_sweeps: int | None) -> None:
        if not tol >= 0:
            raise ValueError(f"tol is {tol}; it must be >= 0")
        if max_sweeps is not None and operator.index(max_sweeps) < 1:
            raise ValueError(f"max_sweeps is {max_sweeps}; it must be at least 1")
        self.tol = tol
        self.capped = max_sweeps is not None
        self.limit = DEFAULT_SWEEPS if max_sweeps is None else max_sweeps
        self.steps: list[float] = []
        self.failure: str | None = None

    @property
    def converged(self) -> bool:
        """Whether the fixed point is estimated to lie within ``tol``."""
        return self.failure is None and self.distance() <= self.tol

    @property
    def running(self) -> bool:
        """Whether another sweep is called for."""
        return self.failure is None and len(self.steps) < self.limit and not self.converged

    def record(self, step: float) -> None:
        """Note how far one sweep moved the beliefs; infinite if that cannot be told."""
        self.steps.append(step)
        if math.isnan(step) or _RUNAWAY < step < math.inf:
            self.failure = "the beliefs grow without bound"

    def distance(self) -> float:
        """An estimate of how far the fixed point is."""
        steps = self.steps[-_WINDOW - 1 :]
        if not steps or steps[-1] == 0:
            return 0.0 if steps else math.inf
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

    def explain(self) -> str:
        """Why the iteration has not converged."""
        cause = self.failure or f"the last one still moved the beliefs by {self.steps[-1]:.3g}"
        return f"no convergence after {len(self.steps)} sweeps: {cause}"
