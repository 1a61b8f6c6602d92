"""A generator for models whose time goes mostly into drawing Gaussian noise."""

from __future__ import annotations

from typing import Any

import numpy as np

from lenticulum_core.arrays import Seed
from lenticulum_core.threads import together

_WORTH_A_THREAD = 30_000


class TwinGenerator(np.random.Generator):
    """Fills each half of a large Gaussian draw from a stream of its own, on two threads."""

    def __init__(self, rng: Seed) -> None:
        first, second = np.random.default_rng(rng).integers(2**63, size=(2, 4))
        super().__init__(np.random.SFC64(first))
        self._twin = np.random.Generator(np.random.SFC64(second))

    def __reduce__(self) -> tuple[Any, ...]:
        return TwinGenerator, (0,), (self.bit_generator.state, self._twin)

    def __setstate__(self, state: Any) -> None:
        self.bit_generator.state, self._twin = state

    def standard_normal(self, size: Any = None, dtype: Any = np.float64, out: Any = None) -> Any:
        draw = super().standard_normal
        if (
            size is None
            or out is not None
            or (values := np.empty(size, dtype)).size < _WORTH_A_THREAD
        ):
            return draw(size, dtype, out)
        first, second = np.array_split(values.reshape(-1), 2)
        together(
            lambda: draw(None, dtype, first),
            lambda: self._twin.standard_normal(None, dtype, second),
        )
        return values

    def normal(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
        if np.any(np.less(scale, 0)):
            raise ValueError("scale < 0")
        shape = np.broadcast(loc, scale).shape if size is None else size
        return loc + scale * self.standard_normal(None if shape == () else shape)
