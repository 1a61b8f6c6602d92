"""The log evidence as a function of unconstrained coordinates, with its gradient."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

import mycelium
from lenticulum.fusers import TableFuser
from lenticulum.learning.constraints import Constraint
from lenticulum.learning.reuse import ReusingFuser
from lenticulum.learning.score import Score, Unknown
from lenticulum_core import LenticulumError
from lenticulum_core.arrays import Array
from mycelium import FactorGraph, Posterior
from mycelium.branches.cases import given_data
from mycelium.fusing.fusion import Fusion

_SITE_STEP = 1e-6  # sites are smooth and nearly exact, so a short step on one side does
_EVIDENCE_STEP = 3e-4  # in units of a coordinate's scale
_OUTSIDE = (ValueError, ArithmeticError, LenticulumError)


class Evidence:
    """Where the model refuses its parameters, or has no evidence, the value is −inf."""

    def __init__(
        self,
        build: Callable[..., FactorGraph],
        constraints: Mapping[str, Constraint],
        options: Mapping[str, Any],
    ) -> None:
        self._build, self.constraints, self._options = build, constraints, dict(options)
        max_memory = self._options.pop("max_memory", None)
        self._fusers = ReusingFuser(max_memory), TableFuser(max_memory)
        self.last = self._options.pop("start", None)
        sizes = [constraint.size for constraint in constraints.values()]
        self._parts = dict(zip(constraints, np.split(np.arange(sum(sizes)), np.cumsum(sizes))))  # noqa: B905
        self.names = np.repeat(list(constraints), sizes)
        self.logarithmic = np.repeat([c.logarithmic for c in constraints.values()], sizes)
        self.evaluations = 0
        self._hasty = True
        self._latest: tuple[bytes, Posterior] | None = None

    def params(self, point: Array) -> dict[str, Any]:
        """The keyword arguments of ``build``."""
        values = {name: self.constraints[name].at(point[at]) for name, at in self._parts.items()}
        return {
            name: float(value) if len(self._parts[name]) and not value.ndim else value
            for name, value in values.items()
        }

    def graph(self, point: Array) -> FactorGraph:
        graph = self._build(**self.params(point))
        if not isinstance(graph, FactorGraph):
            raise TypeError(f"build must return a FactorGraph, not {type(graph).__name__}")
        return graph

    def begin(self) -> float:
        """The value at the start, raising whatever the model does.

        Later values skip the marginals, which vouch for them, if that makes no difference here.
        """
        origin = np.zeros(len(self.names))
        first = self.solve(origin).log_evidence
        self._hasty = self.last is not None or abs(self.value(origin) - first) <= 1e-9
        return first

    def solve(self, point: Array, *, hasty: bool = False) -> Posterior:
        """Raises whatever the model does. An iteration resumes from the one before."""
        if not hasty and self._latest and self._latest[0] == point.tobytes():
            return self._latest[1]
        self.evaluations, self._latest = self.evaluations + 1, self._latest if hasty else None
        self._fusers[0].hasty = hasty
        options = {"progress": False, **self._options}
        posterior = mycelium.infer(
            self.graph(point), fusers=self._fusers, start=self.last, **options
        )
        self.last = None if posterior.exact else posterior
        self._latest = self._latest if hasty else (point.tobytes(), posterior)
        return posterior

    def value(self, point: Array) -> float:
        with suppress(*_OUTSIDE), np.errstate(all="ignore"):
            return _finite(self.solve(point, hasty=self._hasty).log_evidence)
        return -np.inf

    def with_gradient(self, point: Array, scales: Array) -> tuple[float, Array]:
        """``scales`` are steps over which the value changes moderately."""
        with suppress(*_OUTSIDE), np.errstate(all="ignore"):
            posterior = self.solve(point)
            if (value := _finite(posterior.log_evidence)) > -np.inf:
                score = Score(posterior.answers) if isinstance(posterior.answers, Fusion) else None
                slopes = [self._slope(point, value, score, i, s) for i, s in enumerate(scales)]
                return value, np.array(slopes)
        return -np.inf, np.zeros(len(point))

    def _slope(
        self, point: Array, value: float, score: Score | None, index: int, scale: float
    ) -> float:
        axis = np.arange(len(point)) == index
        if score is not None:
            step = _SITE_STEP * (1.0 if self.logarithmic[index] else scale)
            step = max(step, 1e-9 * abs(point[index]))
            with suppress(Unknown, *_OUTSIDE):
                return score.gain(given_data(self.graph(point + step * axis).freeze())) / step
        step = _EVIDENCE_STEP * (max(scale, 0.1) if self.logarithmic[index] else scale)
        sides = [(self.value(point + s * axis) - value) / s for s in (step, -step)]
        finite = [slope for slope in sides if np.isfinite(slope)]
        return sum(finite) / max(len(finite), 1)


def _finite(value: float) -> float:
    return value if np.isfinite(value) else -np.inf
