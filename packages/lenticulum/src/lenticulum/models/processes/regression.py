"""Gaussian process regression in one call."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lenticulum.inference import infer
from lenticulum.models.processes.belief import FunctionBelief
from lenticulum.models.processes.covariance import Kernel, number
from lenticulum.models.processes.layout import Layout
from lenticulum.models.processes.variable import ProcessVariable
from lenticulum_core import Factor, Real
from lenticulum_core.arrays import Array, Mask, all_of, any_of, real_array
from lenticulum_core.sites.noise import checked_variances
from mycelium import FactorGraph, Variable

_MOST_MAGNIFIED = 1e10  # times that a reading's rounding may grow: six digits are left


class GaussianProcess:
    """A prior over functions of time: a kernel, around a constant mean."""

    def __init__(self, kernel: Kernel, mean: float = 0.0) -> None:
        if not isinstance(kernel, Kernel):
            raise TypeError(f"expected a kernel such as Matern(1.5, length=2), not {kernel!r}")
        self.kernel, self.mean = kernel, number(mean, "mean")

    def condition(
        self,
        times: Any,
        y: Any = None,
        *,
        var: ArrayLike | None = None,
        likelihood: Factor | None = None,
        **options: Any,
    ) -> FunctionBelief:
        """The belief about the function, given a reading at each time. NaN is a gap.

        Args:
            var: the variance of Gaussian noise: one number or one for each reading. It may be 0.
            likelihood: instead of ``var``, a factor on the values. Either it holds its data, as
                ``Poisson(counts)`` does, or ``y`` is its second channel, as for ``Probit()``.
            options: passed to ``infer``.
        """
        if (var is None) == (likelihood is None):
            raise TypeError("give either var or likelihood; var=0 makes the readings exact")
        graph, layout = FactorGraph(), Layout(self.kernel, times, self.mean)
        if likelihood is not None:
            values = ProcessVariable.declare(layout, graph, "f")
            _add_likelihood(graph, likelihood, values, y)
            return values.belief(infer(graph, **options))
        if y is None or var is None:
            raise TypeError("var is the noise of the readings y, which are missing")
        count, noise = layout.times.values.size, checked_variances(var, "var")
        data = _one_for_each(real_array(y, "y"), count, "y")
        noise = _one_for_each(noise, count, "var") if noise.ndim else noise
        if layout.chain.width and not all_of(noise):
            _refuse_crowding(layout, (noise == 0) & ~np.isnan(data))
        hidden, readings = layout.add_to(graph, "f", "y", noise[..., None])
        graph.observe(readings, data)
        return FunctionBelief(layout, hidden, graph, infer(graph, **options))

    def __repr__(self) -> str:
        return f"GaussianProcess({self.kernel!r}, mean={self.mean:g})"


def _one_for_each(values: Array, count: int, name: str) -> Array:
    if values.shape != (count,):
        raise ValueError(f"{name} has shape {values.shape}, but there are {count:,} times")
    return values


def _refuse_crowding(layout: Layout, exact: Mask) -> None:
    """Exact readings fix each derivative by a divided difference, which magnifies their rounding.

    The error then grows until the next exact reading, or until the process forgets it.
    """
    times, roughest = np.unique(layout.times.values[exact]), layout.chain.cascades[0]
    gaps = np.diff(times, prepend=-np.inf, append=np.inf)
    memory = (
        1 / roughest.rate
        if roughest.leaks
        else times.max(initial=roughest.origin) - roughest.origin
    )
    for order in range(1, min(roughest.size, len(times))):
        reach = np.minimum(memory, np.maximum(gaps[: -order - 1], gaps[order + 1 :]))
        nearest = np.minimum(gaps[1:-order], gaps[order:-1])
        spans = times[order:] - times[:-order]
        crowded = (nearest / reach) * (spans / reach) ** (order - 1) < 1 / _MOST_MAGNIFIED
        if any_of(crowded):
            raise ValueError(
                f"the exact readings near {layout.times.decode(times[crowded.argmax()])} are so "
                f"close in time that rounding would decide the slope or bend of {layout.kernel!r}. "
                "Give them a small var, or keep one of them."
            )


def _add_likelihood(graph: FactorGraph, likelihood: Factor, values: Variable, y: Any) -> None:
    if not isinstance(likelihood, Factor):
        raise TypeError(f"likelihood must be a factor such as Poisson(counts), not {likelihood!r}")
    if len(likelihood.channels) != (1 if y is None else 2):
        raise TypeError(
            f"{likelihood!r} does not suit this call: a likelihood has either one channel and its "
            "own data, or two channels and the data y"
        )
    if y is None:
        graph.add(likelihood, values)
        return
    space = likelihood.infer_spaces({likelihood.channels[0]: Real()})[1]
    readings = graph.variable("y", space, shape=values.shape)
    graph.add(likelihood, values, readings)
    graph.observe(readings, y)
