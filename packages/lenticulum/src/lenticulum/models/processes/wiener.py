"""Brownian motion and its integral."""

from __future__ import annotations

import math
from typing import Any, ClassVar

import numpy as np

from lenticulum.models.processes.cascade import Cascade
from lenticulum.models.processes.covariance import Kernel, number, positive
from lenticulum.models.times import Times
from lenticulum_core.arrays import Array, any_of


class _FromRest(Kernel):
    """White noise, integrated from rest at the time ``start``."""

    integrations: ClassVar[int]

    def __init__(self, variance: float = 1.0, *, start: Any = 0.0) -> None:
        self.variance, self.start = positive(variance, "variance"), start
        self._start = Times.of(start)
        self._origin = number(self._start.values, "start")
        self.cascades = (Cascade(self.integrations, math.sqrt(self.variance), 1.0, self._origin),)

    def check(self, times: Times) -> None:
        if times.values.size and times.dated != self._start.dated:
            kind = "date" if times.dated else "number"
            raise ValueError(f"the times are {kind}s, so {self!r} needs a {kind} as its start=")
        if any_of(times.values < self._origin):
            raise ValueError(
                f"the time {times.decode(times.values.min())} is before the start of {self!r}. "
                "Give it an earlier start=."
            )

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.variance:g}, start={self.start!r})"


class Wiener(_FromRest):
    """A random walk that is 0 at ``start`` and gains ``variance`` in each unit of time, or day."""

    integrations = 1

    def between(self, first: Array, second: Array) -> Array:
        return np.asarray(self.variance * (np.minimum(first, second) - self._origin))


class IntegratedWiener(_FromRest):
    """A curve that is 0 at ``start``, and whose slope is ``Wiener(variance, start=start)``."""

    integrations = 2

    def between(self, first: Array, second: Array) -> Array:
        shared = np.minimum(first, second) - self._origin
        return np.asarray(self.variance * shared**2 * (shared / 3 + np.abs(first - second) / 2))
