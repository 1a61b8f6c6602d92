"""y = x · measured · Exp(noise)."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np

from lenticulum.factors.poses.measurement import Measurement, motions
from lenticulum_core import GaussianSite, Space
from lenticulum_core.arrays import Array, Integers, identity
from lenticulum_core.threads import in_pieces


class RelativePose(Measurement):
    """``measured`` is y as it is seen from x, both being angles, rotations or poses.

    The residual is Log(measured⁻¹·x⁻¹·y), with the translation first.
    """

    channels = ("x", "y")

    def infer_spaces(self, known: Mapping[str, Space]) -> tuple[Space, ...]:
        return (self.usual_space(known),) * 2

    def bind(self, spaces: tuple[Space, ...], batch_ndim: int) -> Self:
        return self.measuring(spaces, motions(spaces), batch_ndim)

    def motion(self) -> Array:
        return self.measured

    def places(self, target: int, points: Sequence[Array]) -> Array:
        space = motions(self.spaces)
        motion = space.unpack(self.measured)
        moved = space.compose(
            space.unpack(points[1 - target]), motion if target else space.inverse(motion)
        )
        return space.pack(np.asarray(moved))[None]

    def residual(self, points: Array) -> Array:
        return -self._linearised(self.domain.split(points), identity(self.spaces[0].dimension))[1]

    def jacobian(self, points: Array, scales: Array, columns: Integers) -> Array:
        plain = identity(self.spaces[0].dimension)
        return self._linearised(self.domain.split(points), plain)[0][..., columns]

    def offset_site(self, points: Sequence[Array], scales: Array | None = None) -> GaussianSite:
        rows, targets = self._linearised(points, self.noise.rows)
        return self.noise.replace(rows=rows, targets=targets)

    def _linearised(self, points: Sequence[Array], mixing: Array) -> tuple[Array, Array]:
        """mixing · Jacobian, and −mixing · residual."""
        from lenticulum.factors.poses.kernels.between import kernel_for

        space = motions(self.spaces)
        given = [(points[0], 1), (points[1], 1), (self.measured, 1), (mixing, 2)]
        batch = np.broadcast_shapes(*(a.shape[: a.ndim - ndim] for a, ndim in given))
        size = space.dimension
        rows, targets = np.empty((*batch, size, 2 * size)), np.empty((*batch, size))
        flat = [_flat(array, ndim, batch) for array, ndim in given]
        outputs = rows.reshape(-1, size, 2 * size), targets.reshape(-1, size)

        def fill(part: slice) -> None:
            inputs = (array if len(array) == 1 else array[part] for array in flat)
            kernel_for(space)(*inputs, *(array[part] for array in outputs))

        in_pieces(fill, len(outputs[1]), 3 * size**2)
        return rows, targets


def _flat(array: Array, event_ndim: int, batch: tuple[int, ...]) -> Array:
    """With one batch axis, of length 1 if it is shared, in the one form that the kernel takes."""
    event = array.shape[array.ndim - event_ndim :]
    if array.ndim > event_ndim and array.shape != batch + event:
        array = np.broadcast_to(array, batch + event)
    flat = np.ascontiguousarray(array).reshape(-1, *event)
    flat.setflags(write=False)
    return flat
