"""The parts of a structural model. Each is a block of the state, and their readings add."""

from __future__ import annotations

import math
import operator
from collections.abc import Mapping
from numbers import Real
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from lenticulum.learning.constraints import Constraint, Positive, Stationary
from lenticulum_core import Belief, Gaussian
from lenticulum_core.arrays import Array, finite_array
from lenticulum_core.sites.noise import checked_variances

MOST_STATES = 2_000


class Block(NamedTuple):
    """x' = transition·x + drive + N(0, cov), read as loading·x. Any of them may vary in time."""

    transition: Array
    cov: Array
    loading: Array
    start: Belief | None = None  # None is flat
    drive: Array | None = None


class Component:
    """``params`` holds numbers, or for what ``fit`` should learn, None or a constraint."""

    name: str
    params: dict[str, Any]
    takes_inputs = False
    height = 1  # readings at a time

    def block(self, inputs: Array | None) -> Block:
        """The matrices for one step."""
        raise NotImplementedError

    def flow(self, spans: Array, size: int) -> tuple[Array, Array]:
        """The transition and covariance over any lengths of time, shaped (spans, d, d)."""
        raise ValueError(
            f"{self.name} moves in whole steps, but the times are not whole steps apart"
        )

    def guess(self, param: str, roughness: float, rows: int) -> Constraint:
        """Where to start learning, if the readings' differences have variance ``roughness``.

        What changes slowly starts so as to add that much over all the ``rows``.
        """
        return Positive(roughness / 4)

    def parts(self) -> list[Component]:
        """The terms of a sum."""
        return [self]

    def with_params(self, params: Mapping[str, Any]) -> Self:
        """A copy with some of them replaced."""
        other = object.__new__(type(self))
        vars(other).update(vars(self), params={**self.params, **params})
        return other

    def __add__(self, other: Component) -> Component:
        return Sum(self.parts() + other.parts()) if isinstance(other, Component) else NotImplemented

    def __repr__(self) -> str:
        shown = (f"{k}={v:.4g}" if isinstance(v, float) else k for k, v in self.params.items())
        return f"{type(self).__name__}({', '.join(shown)})"


class Sum(Component):
    """What ``+`` makes."""

    def __init__(self, terms: list[Component]) -> None:
        self._terms = terms

    def parts(self) -> list[Component]:
        return list(self._terms)


class Level(Component):
    """A random walk, whose variance grows by ``var`` in a step."""

    def __init__(self, var: Any = None, *, name: str = "level") -> None:
        self.name, self.params = name, {"var": variance(var, "var")}

    def block(self, inputs: Array | None) -> Block:
        return Block(np.ones((1, 1)), np.full((1, 1), self.params["var"]), np.ones((1, 1)))

    def flow(self, spans: Array, size: int) -> tuple[Array, Array]:
        return np.ones((len(spans), 1, 1)), self.params["var"] * spans[:, None, None]


class Trend(Component):
    """A level and its slope, which are both random walks. ``level_var=0`` makes it smooth."""

    def __init__(
        self, level_var: Any = None, slope_var: Any = None, *, name: str = "trend"
    ) -> None:
        self.name = name
        self.params = {
            "level_var": variance(level_var, "level_var"),
            "slope_var": variance(slope_var, "slope_var"),
        }

    def block(self, inputs: Array | None) -> Block:
        return Block(np.triu(np.ones((2, 2))), np.diag(list(self.params.values())), np.eye(1, 2))

    def flow(self, spans: Array, size: int) -> tuple[Array, Array]:
        t = spans[:, None, None]
        cov = self.params["slope_var"] * t ** np.array([[3, 2], [2, 1]]) / [[3, 2], [2, 1]]
        return np.eye(2) + t * np.eye(2, k=1), cov + self.params["level_var"] * t * np.diag([1, 0])

    def guess(self, param: str, roughness: float, rows: int) -> Constraint:
        return Positive(roughness / (4 if param == "level_var" else 4 * rows))


class Season(Component):
    """A pattern that repeats every ``period`` steps, sums to zero, and drifts by ``var``.

    It is a sum of that many ``harmonics``; without them, one effect for each step of the period.
    """

    period: float
    harmonics: int | None

    def __init__(
        self, period: float, harmonics: int | None = None, var: Any = None, *, name: str = "season"
    ) -> None:
        if not (isinstance(period, Real) and 2 <= period < math.inf):
            raise ValueError(f"the period is {period!r}; it must be a number of steps, at least 2")
        if harmonics is None and (period % 1 or period > MOST_STATES):
            raise ValueError(f"a period of {period} steps needs harmonics=, such as 3")
        if harmonics is not None and not 1 <= operator.index(harmonics) <= period / 2:
            raise ValueError(f"harmonics is {harmonics}; it must be from 1 to half the period")
        self.period, self.harmonics = period, harmonics
        self.name, self.params = name, {"var": variance(var, "var")}

    def block(self, inputs: Array | None) -> Block:
        if self.harmonics is None:
            return _lagged(-np.ones(int(self.period) - 1), self.params["var"])
        turn, size = self._turns(np.ones(1))[0], 2 * self.harmonics
        kept = size - (size == self.period)  # whole steps never see the last sine
        loading = (np.arange(kept) % 2 == 0).astype(float)[None]
        return Block(turn[:kept, :kept], self.params["var"] * np.eye(kept), loading)

    def flow(self, spans: Array, size: int) -> tuple[Array, Array]:
        if self.harmonics is None or 2 * self.harmonics == self.period:
            raise ValueError(
                f"uneven times need {self.name} to have harmonics below half its period"
            )
        return self._turns(spans), self.params["var"] * spans[:, None, None] * np.eye(size)

    def guess(self, param: str, roughness: float, rows: int) -> Constraint:
        return Positive(roughness / (20 if self.harmonics is None else 4 * rows))

    def _turns(self, spans: Array) -> Array:
        first = 2 * np.arange(self.harmonics or 0)
        angles = np.pi * (first + 2) * spans[:, None] / self.period
        turns = np.zeros((len(spans), 2 * len(first), 2 * len(first)))
        turns[:, first, first] = turns[:, first + 1, first + 1] = np.cos(angles)
        turns[:, first, first + 1], turns[:, first + 1, first] = np.sin(angles), -np.sin(angles)
        return turns


class AutoRegression(Component):
    """x[t] = Σ coefficients[i]·x[t−1−i] + N(0, var), started from its stationary distribution.

    Give the ``order`` to learn the coefficients, or give them.
    """

    def __init__(
        self,
        order: int | None = None,
        var: Any = None,
        *,
        coefficients: ArrayLike | None = None,
        name: str = "autoregression",
    ) -> None:
        given = None if coefficients is None else Stationary(coefficients).initial
        self.order = operator.index(order or (1 if given is None else len(given)))
        if not 1 <= self.order <= MOST_STATES or (given is not None and len(given) != self.order):
            raise ValueError(f"the order is {order}; it must be the number of coefficients")
        self.name, self.params = name, {"coefficients": given, "var": variance(var, "var")}

    def block(self, inputs: Array | None) -> Block:
        from scipy.linalg import solve_discrete_lyapunov

        block = _lagged(self.params["coefficients"], self.params["var"])
        cov = solve_discrete_lyapunov(block.transition, block.cov)
        return block._replace(start=Gaussian(np.zeros(self.order), (cov + cov.T) / 2))

    def guess(self, param: str, roughness: float, rows: int) -> Constraint:
        first = 0.5 * np.eye(self.order)[0]
        return Stationary(first) if param == "coefficients" else Positive(roughness / 2)


class Regression(Component):
    """A coefficient for each column of ``inputs``. They are constant unless ``var`` is not 0."""

    takes_inputs = True

    def __init__(self, var: Any = 0.0, *, name: str = "regression") -> None:
        self.name, self.params = name, {"var": variance(var, "var")}

    def block(self, inputs: Array | None) -> Block:
        assert inputs is not None
        same = np.eye(inputs.shape[-1])
        return Block(same, self.params["var"] * same, inputs[..., None, :])

    def flow(self, spans: Array, size: int) -> tuple[Array, Array]:
        each = np.broadcast_to(np.eye(size), (len(spans), size, size))
        return each, self.params["var"] * spans[:, None, None] * each

    def guess(self, param: str, roughness: float, rows: int) -> Constraint:
        return Positive(roughness / (4 * rows))


class Matrices(Component):
    """x[t] = transition·x[t−1] + control·inputs[t] + N(0, cov), read as loading·x[t].

    A matrix may have a leading axis of time, with an entry for each step or each reading. ``cov``
    may be a vector of variances. ``start`` is a belief about the first state; by default flat.
    """

    def __init__(
        self,
        transition: Any,
        cov: Any,
        loading: Any,
        *,
        start: Belief | None = None,
        control: Any = None,
        name: str = "state",
    ) -> None:
        if not (start is None or isinstance(start, Belief)):
            raise TypeError("start must be a belief, such as Gaussian(mean, cov)")
        if transition is None or loading is None:
            raise TypeError("to learn transition or loading, give a first guess as Free(matrix)")
        given = {"transition": transition, "cov": cov, "loading": loading}
        given |= {} if control is None else {"control": control}
        self.name, self.start, self.takes_inputs = name, start, control is not None
        self.params = {
            key: value
            if isinstance(value, Constraint) or (value is None and key == "cov")
            else finite_array(value, key)
            for key, value in given.items()
        }
        shapes = [np.shape(getattr(v, "initial", v)) for v in (transition, loading)]
        self.size = shapes[0][-1] if shapes[0] else shapes[1][-1] if shapes[1] else 1
        self.height = shapes[1][-2] if len(shapes[1]) > 1 else 1 if shapes[1] else self.size

    def block(self, inputs: Array | None) -> Block:
        transition, cov, loading = (self._matrix(key) for key in ("transition", "cov", "loading"))
        drive = None
        if inputs is not None:
            control = np.asarray(self.params["control"])
            control = control.reshape(-1, 1) if control.ndim < 2 else control
            if control.shape[-2:] != (self.size, inputs.shape[-1]):
                needed = self.size, inputs.shape[-1]
                raise ValueError(f"control has shape {control.shape}, but the inputs need {needed}")
            drive = np.einsum("...ij,...j->...i", control, inputs)
        return Block(transition, cov, loading, self.start, drive)

    def guess(self, param: str, roughness: float, rows: int) -> Constraint:
        return Positive(np.full(self.size, roughness / 4))

    def _matrix(self, key: str) -> Array:
        value = np.asarray(self.params[key])
        if not value.ndim or (key == "cov" and value.shape == (self.size,)):
            return np.asarray(value * np.eye(self.size))
        value = np.atleast_2d(value)
        if value.shape[-1] != self.size or (key != "loading" and value.shape[-2] != self.size):
            raise ValueError(
                f"{key} has shape {value.shape}, but the state has {self.size} entries"
            )
        return value


def variance(value: Any, name: str) -> Any:
    """One checked variance, or a mark that it is to be learned."""
    if value is None or isinstance(value, Constraint):
        return value
    if np.ndim(value):
        raise ValueError(f"{name} must be one number, or None to learn it")
    return float(checked_variances(value, name))


def _lagged(coefficients: Array, var: float) -> Block:
    """The state is the latest values of a series, of which only the newest has fresh noise."""
    size = len(coefficients)
    transition, first = np.eye(size, k=-1), np.eye(1, size)
    transition[0] = coefficients
    return Block(transition, var * first.T * first, first)
