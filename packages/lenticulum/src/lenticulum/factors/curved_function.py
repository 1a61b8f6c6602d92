"""What ``Function`` becomes where an input or the output is an angle, a rotation or a pose."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from lenticulum.factors.user_function import UserFunction
from lenticulum_core.arrays import Array, join
from lenticulum_core.manifolds.spaces import Motions


class CurvedFunction(UserFunction):
    """y = f(x₁, ..., xₙ)·Exp(noise)."""

    multivalued = False

    @property
    def name(self) -> str:
        return "Function"

    def residual(self, points: Array) -> Array:
        *inputs, output = self.domain.split(points)
        return self.spaces[-1].local(self._values(inputs), output)

    def places(self, target: int, points: Sequence[Array]) -> Array | None:
        if target < len(points) - 1:
            return None
        batch = np.broadcast_shapes(self.batch_shape, *(own.shape[:-1] for own in points))
        return self._values([np.broadcast_to(x, (*batch, x.shape[-1])) for x in points[:-1]])[None]

    def _values(self, inputs: Sequence[Array]) -> Array:
        values, output = self.call(join(list(inputs), 1), self.spaces[:-1]), self.spaces[-1]
        return output.normalised(values) if isinstance(output, Motions) else values
