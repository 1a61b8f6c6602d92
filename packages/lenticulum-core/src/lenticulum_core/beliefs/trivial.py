"""No information."""

from __future__ import annotations

from collections.abc import Callable
from typing import NoReturn, Self

import numpy as np
from numpy.typing import ArrayLike

from lenticulum_core.arrays import Array, Integers, Mask
from lenticulum_core.beliefs.base import Belief
from lenticulum_core.errors import ImproperBeliefError
from lenticulum_core.spaces import Real, Space


class TrivialBelief(Belief):
    """The unit of ``combine``: the constant 1, which suits every space and every batch."""

    is_exact = True
    space = Real()

    def __repr__(self) -> str:
        return "TrivialBelief()"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, TrivialBelief)

    def __hash__(self) -> int:
        return hash(TrivialBelief)

    def on(self, space: Space) -> Self:
        return self

    def proper(self) -> Mask:
        return np.zeros((), dtype=bool)

    def moments(self) -> tuple[Array, Array]:
        _refuse("mean or covariance")

    def entropy(self) -> Array:
        _refuse("entropy")

    def draw(self, rng: np.random.Generator, count: int) -> Array:
        _refuse("samples")

    def log_density(self, points: Array) -> Array:
        return np.zeros(points.shape[:-1])

    def marginalize(self, keep: Integers, space: Space) -> Belief:
        return self

    def temper(self, exponent: float) -> Belief:
        return self

    def transform(self, function: Callable[[Array], ArrayLike]) -> Belief:
        return self


def _refuse(what: str) -> NoReturn:
    raise ImproperBeliefError(f"a TrivialBelief has no {what}. Combine it with a prior first.")
