"""Likelihoods that can only be evaluated, which is all that samples and points need."""

from __future__ import annotations

from collections.abc import Mapping
from typing import ClassVar

import numpy as np

from lenticulum_core.arrays import Array, Mask
from lenticulum_core.beliefs.base import Belief
from lenticulum_core.beliefs.gaussian import GaussianBelief
from lenticulum_core.products import combine, joint_batch


class PointwiseBelief(Belief):
    """A subclass defines ``log_density``. Its products are not worked out, but kept as they are."""

    def proper(self) -> Mask:
        return np.zeros(self.batch_shape, dtype=bool)


class _Product(PointwiseBelief):
    event_ndims: ClassVar[Mapping[str, int]] = {"first": 0, "second": 0}

    def __init__(self, first: Belief, second: Belief) -> None:
        joint_batch(first, second)
        self.first, self.second, self.space = first, second, first.space

    def log_density(self, points: Array) -> Array:
        return self.first.log_density(points) + self.second.log_density(points)


combine.register(PointwiseBelief, PointwiseBelief)(_Product)
combine.register(PointwiseBelief, GaussianBelief)(_Product)
