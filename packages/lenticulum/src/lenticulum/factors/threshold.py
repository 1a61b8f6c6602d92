"""The base of the factors that say in which interval a noisy number fell."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import ClassVar

import numpy as np

from lenticulum_core import ScalarFactor, Tilted
from lenticulum_core.arrays import Array, Integers, all_of


class Threshold(ScalarFactor):
    """The probability that u + N(0, noise) lies within :meth:`bounds`."""

    event_ndims: ClassVar[Mapping[str, int]] = {**ScalarFactor.event_ndims, "noise": 0}
    log_concave = True
    noise: Array

    def _shown(self) -> Mapping[str, object]:
        return {"var" if name == "noise" else name: v for name, v in super()._shown().items()}

    def bounds(self, label: Integers | None) -> tuple[Array, Array]:
        """The lower and the upper end for each label; either may be infinite."""
        raise NotImplementedError

    def log_likelihood(self, u: Array, label: Integers | None) -> Array:
        return self._truncated(u, np.zeros(()), label).log_mass

    def tilt(self, mean: Array, var: Array, label: Integers | None) -> Tilted:
        # A power changes nothing that is either 0 or 1.
        if all_of((self.power == 1) | (self.noise == 0)):
            return self._truncated(mean, var, label)
        return super().tilt(mean, var, label)

    def landmarks(self) -> Sequence[Array]:
        labels = range(self.spaces[-1].size) if len(self.channels) > len(self.weights) else [0]  # type: ignore[attr-defined]
        ends = [end for label in labels for end in self.bounds(np.array(label))]
        return [np.where(np.isfinite(end), end, np.nan) for end in ends if np.isfinite(end).any()]

    def guess(self) -> tuple[Array | float, Array | float]:
        return 0.0, np.where(self.noise > 0, 10 * self.noise, 1.0)

    def _truncated(self, mean: Array, var: Array, label: Integers | None) -> Tilted:
        from lenticulum.compiled.truncation import truncate

        tilted = truncate(mean, var, self.noise, *self.bounds(label))
        if not self.batch_shape:
            return tilted
        return Tilted(*np.broadcast_arrays(*tilted, np.empty(self.batch_shape))[:3])
