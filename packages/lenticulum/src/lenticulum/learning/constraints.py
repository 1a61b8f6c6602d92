"""The sets that parameters live in, each as a map from unconstrained coordinates."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lenticulum_core.arrays import Array, all_of, any_of, finite_array, positive_array
from lenticulum_core.sites.noise import checked_symmetric


class Constraint:
    """A parameter's first value, and how :meth:`at` moves it within its set.

    It has ``size`` coordinates, which are all 0 at the first value. Those marked ``logarithmic``
    multiply something, so that a step of 1 is moderate whatever the units.
    """

    initial: Any
    size: int
    logarithmic: bool = True

    def at(self, coordinates: Array) -> Any:
        """The value at some coordinates."""
        raise NotImplementedError

    def __repr__(self) -> str:
        return f"{type(self).__name__}({np.asarray(self.initial).tolist()})"


class Fixed(Constraint):
    """Any object, handed to ``build`` as it is."""

    size = 0

    def __init__(self, value: Any) -> None:
        self.initial = value

    def at(self, coordinates: Array) -> Any:
        return self.initial


class Free(Constraint):
    """Real numbers."""

    logarithmic = False

    def __init__(self, initial: ArrayLike) -> None:
        self.initial = finite_array(initial, "the initial value")
        self.size = self.initial.size

    def at(self, coordinates: Array) -> Array:
        return np.asarray(self.initial + coordinates.reshape(self.initial.shape))


class Positive(Constraint):
    """Numbers above zero, such as variances."""

    def __init__(self, initial: ArrayLike) -> None:
        self.initial = positive_array(initial, "the initial value")
        self.size = self.initial.size

    def at(self, coordinates: Array) -> Array:
        return np.asarray(self.initial * np.exp(coordinates.reshape(self.initial.shape)))


class Covariance(Constraint):
    """Symmetric, positive definite matrices."""

    def __init__(self, initial: ArrayLike) -> None:
        self.initial = checked_symmetric(initial, "the initial covariance")
        try:
            self._root = np.linalg.cholesky(self.initial)
        except np.linalg.LinAlgError:
            raise ValueError("the initial covariance must be positive definite") from None
        self._lower = np.broadcast_to(np.tri(self._root.shape[-1], dtype=bool), self._root.shape)
        self.size = int(self._lower.sum())

    def at(self, coordinates: Array) -> Array:
        change, each = np.zeros(self._root.shape), np.arange(self._root.shape[-1])
        change[self._lower] = coordinates
        scales, change[..., each, each] = np.exp(change[..., each, each] / 2), 1.0
        root = self._root @ (scales[..., None] * change)
        return np.asarray(root @ root.mT)


class Probabilities(Constraint):
    """One probability, or rows of them that sum to 1. An initial zero in a row stays zero."""

    def __init__(self, initial: ArrayLike) -> None:
        self.initial = given = finite_array(initial, "the initial probabilities")
        if not (given.ndim or 0 < given < 1):
            raise ValueError(f"the initial probability is {given}; it must be between 0 and 1")
        self._rows = given if given.ndim else np.array([given, 1 - given])
        if any_of(self._rows < 0) or any_of(np.abs(self._rows.sum(axis=-1) - 1) > 1e-6):
            raise ValueError("the initial probabilities must be at least 0, and sum to 1 in rows")
        # The largest of each row is the one that the others are measured against.
        self._moving = self._rows > 0
        np.put_along_axis(self._moving, self._rows.argmax(axis=-1)[..., None], False, axis=-1)
        self.size = int(self._moving.sum())

    def at(self, coordinates: Array) -> Array:
        weights = self._rows.copy()
        weights[self._moving] *= np.exp(coordinates)
        weights /= weights.sum(axis=-1, keepdims=True)
        return np.asarray(weights if self.initial.ndim else weights[0])


class Stationary(Constraint):
    """Coefficients of a stationary autoregression: its partial correlations are within ±1."""

    def __init__(self, initial: ArrayLike) -> None:
        self.initial = rest = np.atleast_1d(finite_array(initial, "coefficients"))
        partial = []
        while len(rest):
            if rest.ndim > 1 or any_of(np.abs(last := rest[-1]) >= 1):
                raise ValueError(
                    f"the coefficients {self.initial} are not stationary. Use Level for a walk."
                )
            partial.append(last)
            rest = (rest[:-1] + last * rest[-2::-1][: len(rest) - 1]) / (1 - last**2)
        self._origin, self.size = np.arctanh(partial[::-1]), len(partial)

    def at(self, coordinates: Array) -> Array:
        coefficients = np.zeros(0)
        for partial in np.tanh(self._origin + coordinates / 2):
            coefficients = np.append(coefficients - partial * coefficients[::-1], partial)
        return coefficients


def constraint_of(value: ArrayLike, accepts: Callable[[Any], bool]) -> Constraint:
    """The set for a bare value: the narrowest whose outside the model does not accept."""
    free = Free(value)
    given = free.initial
    if accepts(-given):
        return free
    with suppress(ValueError):
        if (probabilities := Probabilities(given)) and not accepts(given + 1.5 * (given > 0)):
            return probabilities
    with suppress(ValueError):
        if (covariance := Covariance(given)) and not accepts(_skewed(given)):
            return covariance
    return Positive(given) if all_of(given > 0) else free


def _skewed(matrix: Array) -> Array:
    return np.asarray(matrix + np.triu(np.full(matrix.shape, matrix.max()), 1))
