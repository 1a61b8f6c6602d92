"""A nonlinear factor with data in place of some of its channels."""

from __future__ import annotations

from collections.abc import Mapping
from typing import ClassVar

import numpy as np

from lenticulum_core.arrays import Array, Integers
from lenticulum_core.nonlinear.linearised import LinearisedFactor
from lenticulum_core.sites.gaussian import GaussianSite
from lenticulum_core.spaces import Space


class Given(LinearisedFactor):
    """The bound ``factor`` where the coordinates ``columns`` take ``values``."""

    event_ndims: ClassVar[Mapping[str, int]] = {
        **LinearisedFactor.event_ndims,
        "factor": 0,
        "values": 1,
    }

    def __init__(
        self, factor: LinearisedFactor, columns: Integers, values: Array, spaces: tuple[Space, ...]
    ) -> None:
        self.factor, self.values, self.spaces, self.noise = factor, values, spaces, factor.noise
        self.channels, self.multivalued = tuple(map(str, range(len(spaces)))), factor.multivalued
        self.loss = factor.loss
        self._size = sum(space.dimension for space in factor.spaces)
        self._known, self._free = columns, np.setdiff1d(np.arange(self._size), columns)

    @property
    def name(self) -> str:
        return self.factor.name

    def residual(self, points: Array) -> Array:
        return self.factor.residual(self._whole(points, self.values))

    def jacobian(self, points: Array, scales: Array, columns: Integers) -> Array:
        scales = self._whole(np.broadcast_to(scales, points.shape), np.zeros(1))
        return self.factor.jacobian(self._whole(points, self.values), scales, self._free[columns])

    def linearise(self, mean: Array, cov: Array) -> GaussianSite:
        spread = np.zeros((*cov.shape[:-2], self._size, self._size))
        spread[..., self._free[:, None], self._free] = cov
        return self.factor.linearise(self._whole(mean, self.values), spread).fix(
            self._known, self.values
        )

    def _whole(self, free: Array, known: Array) -> Array:
        whole = np.empty((*np.broadcast_shapes(free.shape[:-1], known.shape[:-1]), self._size))
        whole[..., self._free], whole[..., self._known] = free, known
        return whole
