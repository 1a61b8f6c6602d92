"""What every kernel can do, and sums of kernels."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from lenticulum.models.processes.cascade import Cascade
from lenticulum.models.processes.layout import Layout
from lenticulum.models.processes.variable import ProcessVariable
from lenticulum.models.times import Times
from lenticulum_core.arrays import Array, finite_array, positive_array
from mycelium import FactorGraph


class Kernel(ABC):
    """The covariance of a process in time. Kernels add with ``+``.

    The process is the sum of its ``cascades`` and of ``features(t) · w``, for w ~ N(0, I).
    ``exact`` says whether that sum has exactly this covariance.
    """

    cascades: tuple[Cascade, ...] = ()
    exact = True

    def covariance(self, times: Any, others: Any = None) -> Array:
        """The dense matrix, (*times.shape, *others.shape). ``others`` defaults to ``times``."""
        first = Times.of(times)
        second = first if others is None else Times.of(others)
        self.check(first)
        self.check(second)
        left = first.values.reshape(first.values.shape + (1,) * second.values.ndim)
        return self.between(left, second.like(first))

    def add_to(
        self, graph: FactorGraph, name: str, times: Any, *, mean: float = 0.0
    ) -> ProcessVariable:
        """Declare the values of the process at ``times``, in their order, as ``Real()`` variables.

        The graph also gains the variables behind them, such as ``name.state``.
        """
        layout = Layout(self, times, number(mean, "mean"))
        return ProcessVariable.declare(layout, graph, name)

    def __add__(self, other: Kernel) -> Kernel:
        return Sum(self, other) if isinstance(other, Kernel) else NotImplemented

    @abstractmethod
    def between(self, first: Array, second: Array) -> Array:
        """The covariance, elementwise, for checked times as numbers."""

    def features(self, times: Array) -> Array:
        """The functions that have constant weights: (times, functions)."""
        return np.zeros((len(times), 0))

    def check(self, times: Times) -> None:  # noqa: B027
        """Raise ValueError for times at which the process does not exist."""


class Sum(Kernel):
    """The sum of two independent processes."""

    def __init__(self, first: Kernel, second: Kernel) -> None:
        self.terms = first, second
        self.cascades = first.cascades + second.cascades
        self.exact = first.exact and second.exact

    def between(self, first: Array, second: Array) -> Array:
        return self.terms[0].between(first, second) + self.terms[1].between(first, second)

    def features(self, times: Array) -> Array:
        return np.hstack([term.features(times) for term in self.terms])

    def check(self, times: Times) -> None:
        for term in self.terms:
            term.check(times)

    def __repr__(self) -> str:
        return " + ".join(map(repr, self.terms))


def number(value: Any, name: str) -> float:
    """``value``, which must be one finite number."""
    array = finite_array(value, name)
    if array.ndim:
        raise ValueError(f"{name} has shape {array.shape}; it must be a single number")
    return float(array)


def positive(value: Any, name: str) -> float:
    """``value``, which must be one finite number above zero."""
    return number(positive_array(value, name), name)
