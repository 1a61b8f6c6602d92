"""Spaces that have one conjugate family, and the sites of such a family."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from lenticulum_core.arrays import Array, Mask
from lenticulum_core.sites.base import Site
from lenticulum_core.spaces import Space

if TYPE_CHECKING:
    from lenticulum_core.beliefs.base import Belief

_ZERO = np.zeros(())


class FamilySpace(Space):
    """Its beliefs are exp(natural · statistics(x)). Inference needs no more than this of them."""

    statistic_count: int

    @abstractmethod
    def statistics(self, points: Array) -> Array:
        """(..., coordinates) to (..., statistics)."""

    @abstractmethod
    def log_normaliser(self, natural: Array) -> Array:
        """log ∫ exp(natural · statistics); infinite where that diverges."""

    @abstractmethod
    def belief(self, natural: Array, known: Array | None = None) -> Belief:
        """The family's member; but a point wherever ``known`` (..., coordinates) is not NaN."""


class NaturalSite(Site):
    """exp(log_scale + natural · statistics(x)), on one channel."""

    event_ndims: ClassVar[Mapping[str, int]] = {"natural": 1, "log_scale": 0}

    def __init__(self, natural: Array, space: FamilySpace, log_scale: Array = _ZERO) -> None:
        self.natural, self.space, self.log_scale = natural, space, log_scale

    def multiply(self, other: NaturalSite) -> NaturalSite:
        return NaturalSite(
            self.natural + other.natural, self.space, self.log_scale + other.log_scale
        )

    def power(self, exponent: float) -> NaturalSite:
        return NaturalSite(exponent * self.natural, self.space, exponent * self.log_scale)

    def only(self, where: Mask) -> NaturalSite:
        return NaturalSite(self.natural * where[..., None], self.space, self.log_scale * where)

    def compress(self) -> NaturalSite:
        return self

    def log_value(self, points: Array) -> Array:
        return self.at_statistics(self.space.statistics(points))

    def at_statistics(self, statistics: Array) -> Array:
        """The logarithm there. A parameter of 0 ignores its statistic, even an infinite one."""
        terms = self.natural * np.where(self.natural == 0, 0.0, statistics)
        return np.asarray(self.log_scale + terms.sum(axis=-1))

    def log_integral(self) -> Array:
        return self.log_scale + self.space.log_normaliser(self.natural)
