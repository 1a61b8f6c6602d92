"""What the graph machinery needs from a site of any family."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Self

from lenticulum_core.arrays import Array, Mask
from lenticulum_core.batching import Batched


class Site(Batched, ABC):
    """A batch of non-negative functions of a group of channels, with their scale."""

    @abstractmethod
    def multiply(self, other: Self) -> Self:
        """The pointwise product."""

    @abstractmethod
    def power(self, exponent: float) -> Self:
        """The function raised to a power."""

    @abstractmethod
    def only(self, where: Mask) -> Self:
        """The same function in the marked elements of the batch, and 1 in the others."""

    @abstractmethod
    def compress(self) -> Self:
        """The same function, in storage that does not grow with the products that made it."""

    @abstractmethod
    def log_value(self, points: Array) -> Array:
        """The logarithm of the function at ``points``, shaped (..., coordinates)."""

    @abstractmethod
    def log_integral(self) -> Array:
        """The logarithm of the integral over all channels; infinite where that diverges."""
