"""How a process at some times is laid out in a graph."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from lenticulum.factors.linear_gaussian import LinearGaussian
from lenticulum.models.processes.cascade import Chain
from lenticulum.models.times import Times
from lenticulum_core import Gaussian, Prior, Real
from lenticulum_core.arrays import Array, Integers, all_of
from mycelium import FactorGraph, Variable

if TYPE_CHECKING:
    from lenticulum.models.processes.covariance import Kernel


class Hidden(NamedTuple):
    """The variables behind a process: a state for each distinct time, and constant weights."""

    state: Variable | None
    weights: Variable | None


class Layout:
    """A kernel and a mean at checked times. ``knot_of`` finds each time among the chain's knots."""

    def __init__(self, kernel: Kernel, times: Any, mean: float) -> None:
        self.kernel, self.mean, self.times = kernel, mean, Times.of(times)
        values = self.times.values
        if values.ndim != 1 or not values.size:
            raise ValueError(f"times has shape {values.shape}; it must be a list of one or more")
        kernel.check(self.times)
        knots, self.knot_of = _distinct(values)
        self.chain = Chain(kernel.cascades, knots)

    def add_to(
        self, graph: FactorGraph, name: str, reading: str, var: ArrayLike
    ) -> tuple[Hidden, Variable]:
        """Declare the process ``name``, and its ``reading`` at each time with noise ``var``."""
        _check_names(graph, name, reading)
        features = self.kernel.features(self.times.values)
        state = weights = None
        inputs, maps = [], []
        if self.chain.width:
            state = self.chain.add_to(graph, f"{name}.state")
            inputs.append(state[self.knot_of])
            maps.append(self.chain.readout[None, :])
            if not isinstance(self.knot_of, slice) and not np.any(var):
                # Exact links are eliminated from the latest leaf to the earliest. With this one
                # first, the chain goes backwards in time, as negative precisions need it to.
                first = graph.variable(f"{name}.first")
                graph.add(LinearGaussian(maps[0], var=0), state[0], first)
        if count := features.shape[1]:
            weights = graph.variable(f"{name}.weights", Real(count))
            graph.add(Prior(Gaussian(np.zeros(count), 1.0)), weights)
            inputs.append(weights)
            maps.append(features[:, None, :])
        values = graph.variable(reading, shape=len(features))
        graph.add(LinearGaussian(*maps, offset=self.mean, var=var), *inputs, values)
        return Hidden(state, weights), values

    def checked(self, times: Any) -> Array:
        """Other times as numbers, in their own shape."""
        given = Times.of(times)
        values = given.like(self.times)
        self.kernel.check(given)
        return values


def _distinct(times: Array) -> tuple[Array, slice | Integers]:
    """Sorted times keep a slice, which spares the solver a search for the chain."""
    if all_of(times[1:] > times[:-1]):
        return times, slice(None)
    return np.unique(times, return_inverse=True)


def _check_names(graph: FactorGraph, name: str, reading: str) -> None:
    """Refuse now what would otherwise fail with half of the process declared."""
    if not isinstance(graph, FactorGraph):
        raise TypeError(f"a process is added to a FactorGraph, not to {type(graph).__name__}")
    if not isinstance(name, str):
        raise TypeError(f"a process's name must be a string, not {type(name).__name__}")
    for taken in (reading, f"{name}.state", f"{name}.first", f"{name}.weights"):
        if taken in graph:
            raise ValueError(f"the graph already has a variable named {taken!r}")
