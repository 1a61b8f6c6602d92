"""The Markov part of a process: independent cascades of integrators, stacked into one state."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lenticulum_core import GaussianSite, Real
from lenticulum_core.arrays import Array, Integers, all_of
from lenticulum_core.site_factor import SiteFactor
from lenticulum_core.threads import in_pieces
from mycelium import FactorGraph, Variable


class Cascade(NamedTuple):
    """``amplitude`` times unit white noise that is integrated ``size`` times, from 0 at ``origin``.

    Time runs ``rate`` times as fast as the user's. From an origin of −inf the integrators leak,
    which makes the process stationary.
    """

    size: int
    amplitude: float
    rate: float = 1.0
    origin: float = -math.inf

    @property
    def leaks(self) -> bool:
        """Whether the process forgets its past."""
        return self.origin == -math.inf

    @property
    def dynamics(self) -> tuple[tuple[float, ...], bool, float]:
        """The leading arguments of the compiled steps."""
        factorials = tuple(float(math.factorial(k)) for k in range(self.size))
        return factorials, self.leaks, self.rate


class Chain:
    """The states of some cascades at ``knots``, which must increase strictly."""

    def __init__(self, cascades: Sequence[Cascade], knots: Array) -> None:
        # An exact reading is solved for the first coordinate. Were that of a smooth cascade, its
        # derivatives would be found by dividing rounding errors by short steps.
        self.cascades, self.knots = sorted(cascades, key=_smoothness), knots
        *self._firsts, self.width = np.cumsum([0, *(c.size for c in self.cascades)]).tolist()
        self.readout = np.zeros(self.width)  # the process is readout · state
        self.readout[self._firsts] = [cascade.amplitude for cascade in self.cascades]

    def add_to(self, graph: FactorGraph, name: str) -> Variable:
        """Declare the states, and give them their prior."""
        rows, variances = self._transitions()
        space, zeros = Real(self.width), np.zeros(self.width)
        opening = GaussianSite(rows[:1, :, self.width :], zeros, variances[:1])
        steps = GaussianSite(rows[1:], zeros, variances[1:])
        state = graph.variable(name, space, shape=len(self.knots))
        graph.add(SiteFactor(opening, (space,), "ProcessStart"), state[:1])
        graph.add(SiteFactor(steps, (space, space), "ProcessStep"), state[:-1], state[1:])
        return state

    def pairs(self, numbers: Integers) -> tuple[Integers, Integers]:
        """The two knots of each numbered pair. A lone knot pairs with itself."""
        return numbers, np.minimum(numbers + 1, len(self.knots) - 1)

    @property
    def pair_count(self) -> int:
        """The number of pairs of adjacent knots."""
        return max(len(self.knots) - 1, 1)

    def bridges(self, times: Array) -> tuple[Integers, Array, Array]:
        """The process at each time, given all states: a pair, weights on it, and a variance."""
        from lenticulum.models.processes.kernels.steps import fill_bridges

        following = np.searchsorted(self.knots, times, side="right")
        weights, variances = np.empty((len(times), 2, self.width)), np.zeros(len(times))
        for first, cascade in zip(self._firsts, self.cascades, strict=True):
            own, spread = np.empty((len(times), 2, cascade.size)), np.empty(len(times))
            dynamics = cascade.dynamics
            fill_bridges(*dynamics, cascade.origin, self.knots, times, following, own, spread)
            np.multiply(own, cascade.amplitude, out=weights[..., first : first + cascade.size])
            variances += cascade.amplitude**2 * spread
        pairs = np.clip(following - 1, 0, self.pair_count - 1)
        return pairs, weights.reshape(len(times), 2 * self.width), variances

    def _transitions(self) -> tuple[Array, Array]:
        """Rows on (the state before, the state) for each knot, and their variances."""
        from lenticulum.models.processes.kernels.steps import fill_transitions

        knots, width = self.knots, self.width
        rows, variances = np.zeros((len(knots), width, 2 * width)), np.empty((len(knots), width))

        def fill(part: slice) -> None:
            for first, cascade in zip(self._firsts, self.cascades, strict=True):
                previous = knots[part.start - 1] if part.start else cascade.origin
                out = rows[part], variances[part]
                fill_transitions(*cascade.dynamics, previous, knots[part], first, *out)

        in_pieces(fill, len(knots), width)
        if not all_of(np.isfinite(variances)):
            raise ValueError("the times are so far apart that a variance overflows; rescale them")
        return rows, variances


def _smoothness(cascade: Cascade) -> tuple[int, float]:
    """Over a short step h, the noise has a deviation near amplitude · (rate·h)^(size − ½)."""
    return cascade.size, -math.log(cascade.amplitude) - (cascade.size - 0.5) * math.log(
        cascade.rate
    )
