"""Angles, rotations and poses. A step δ from x leads to x·Exp(δ), so it is in x's own frame."""

from __future__ import annotations

from collections.abc import Callable
from types import ModuleType
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from lenticulum_core.arrays import Array, Mask, Shape, any_of, finite_array, real_array, subscript
from lenticulum_core.manifolds.groups import circle, planar, rotations, spatial
from lenticulum_core.manifolds.groups.series import Tuple, wrapped
from lenticulum_core.spaces import Curved, Real, Space, interned

QUATERNION_SLACK = 1e-2  # how far from 1 the length of a rounded quaternion may be


class Motions(Curved):
    """A group of rigid motions. Its methods broadcast over leading axes.

    A value is ``shifts`` coordinates of translation and then a rotation, and so is a step.
    """

    base_measure = "Haar"
    group: ModuleType
    shifts: int
    axes: int  # of the space that it turns
    _layout: str

    def __new__(cls) -> Self:
        return _only(cls)  # type: ignore[no-any-return]

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), ()

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"

    def compose(self, a: ArrayLike, b: ArrayLike) -> Array:
        """a·b: the motion b, made in the frame of a."""
        return self.unpack(_apply(self.group.compose, self._raw(a), self._raw(b)))

    def inverse(self, a: ArrayLike) -> Array:
        """The motion that undoes a."""
        return self.unpack(_apply(self.group.inverse, self._raw(a)))

    def between(self, a: ArrayLike, b: ArrayLike) -> Array:
        """a⁻¹·b: b as it is seen from a."""
        return self.compose(self.inverse(a), b)

    def exp(self, step: ArrayLike) -> Array:
        """Where a step leads from the identity."""
        return self.unpack(_apply(self.group.exp, self.pack(np.asarray(step, dtype=float))))

    def log(self, a: ArrayLike) -> Array:
        """The shortest step from the identity to a."""
        return self.unpack(_apply(self.group.log, self.normalised(self._raw(a))))

    def act(self, a: ArrayLike, points: ArrayLike) -> Array:
        """Points (..., 2 or 3) in the frame of a, as the world sees them."""
        values, points = self._raw(a), np.asarray(points, dtype=float)
        if self.axes == 2:
            turned = _apply(lambda g, p: planar.turn(g[-1], *p), values, points)
        else:
            turned = _apply(rotations.adjoint, values[..., -4:], points)
        return turned + values[..., : self.shifts] if self.shifts else turned

    def matrices(self, points: Array) -> Array:
        """The rotations of some values (..., coordinates) as matrices."""
        turned = points.copy()
        turned[..., : self.shifts] = 0.0
        return self.act(self.unpack(turned[..., None, :]), np.eye(self.axes)).mT

    def from_matrices(self, matrices: Array) -> Array:
        """The values with no translation whose rotations are nearest to some matrices."""
        if self.axes == 2:
            (a, b), (c, d) = np.moveaxis(matrices, (-2, -1), (0, 1))
            turn = np.arctan2(c - b, a + d)[..., None]
        else:
            turn = _nearest_quaternions(matrices)
        return np.concatenate([np.zeros((*turn.shape[:-1], self.shifts)), turn], axis=-1)

    def identity(self) -> Array:
        return _apply(self.group.exp, np.zeros(self.dimension))

    def retract(self, origin: Array, offset: Array) -> Array:
        group = self.group
        return _apply(lambda x, v: group.compose(x, group.exp(v)), origin, offset)

    def local(self, origin: Array, value: Array) -> Array:
        group = self.group
        return _apply(lambda x, y: group.log(group.compose(group.inverse(x), y)), origin, value)

    def log_slope(self, offset: Array) -> Array:
        group, each = self.group, np.eye(self.dimension)
        return _apply(
            lambda x, v: group.log_slope(x, group.bends(x), v), offset[..., None, :], each
        ).mT

    def within_chart(self, offset: Array) -> Mask:
        return np.asarray((offset[..., self.shifts :] ** 2).sum(axis=-1) <= np.pi**2 * (1 + 1e-9))

    def normalised(self, points: Array) -> Array:
        """The same values, with an angle in (−π, π] or a quaternion of length 1."""
        points = np.array(points)
        turn = points[..., self.shifts :]
        turn[...] = wrapped(turn) if self.axes == 2 else turn / _lengths(turn)
        return points

    def checked(self, values: ArrayLike, name: str) -> Array:
        """A copy of users' values as (..., coordinates), which must have no gaps."""
        return self._valid(finite_array(from_scipy(values), name), name)

    def encode(self, data: ArrayLike, batch_shape: Shape, name: str) -> Array:
        values = real_array(from_scipy(data), name)
        if any_of(np.isinf(values)):
            raise ValueError(f"{name}{subscript(np.isinf(values))} is infinite")
        if values.ndim == 0 and np.isnan(values):
            return np.full((*batch_shape, self.width), np.nan)
        points = self._valid(values, name)
        if any_of(partial := np.isnan(points).any(axis=-1) != np.isnan(points).all(axis=-1)):
            raise ValueError(
                f"{name}{subscript(partial)} is missing in part, but a value in {self} is known "
                "whole or not at all. Read a part of it through a Function."
            )
        if points.shape[:-1] not in ((), batch_shape):
            needed = batch_shape + self.event_shape
            raise ValueError(f"{name} has shape {values.shape}, but {needed} is needed")
        return np.broadcast_to(points, (*batch_shape, self.width)).copy()

    def adopt(self, points: Array, space: Space) -> Array | None:
        plain = isinstance(space, Real) and space.dimension == self.width
        return self._valid(self.unpack(points), "the value") if plain else None

    def _raw(self, values: Any) -> Array:
        return self._shaped(np.asarray(from_scipy(values), dtype=float), "the value")

    def _shaped(self, values: Array, name: str) -> Array:
        if self.event_shape and values.shape[-1:] != self.event_shape:
            raise ValueError(f"{name} has shape {values.shape}, but {self} holds {self._layout}")
        return self.pack(values)

    def _valid(self, values: Array, name: str) -> Array:
        points = self._shaped(np.asarray(values), name)
        if self.axes == 3 and any_of(
            bad := np.abs(_lengths(points[..., -4:])[..., 0] - 1) > QUATERNION_SLACK
        ):
            raise ValueError(f"the quaternion of {name}{subscript(bad)} does not have length 1")
        return self.normalised(points)


class Angle(Motions):
    """A direction in the plane, in radians. Results lie in (−π, π]."""

    group, shifts, axes, _layout = circle, 0, 2, "one number"
    event_shape, width, dimension = (), 1, 1


class SE2(Motions):
    """A pose in the plane: (x, y, θ). A step is (forward, left, turn)."""

    group, shifts, axes, _layout = planar, 2, 2, "(x, y, θ)"
    event_shape, width, dimension = (3,), 3, 3


class SO3(Motions):
    """A unit quaternion (x, y, z, w), or scipy's Rotation. A step is a rotation vector."""

    group, shifts, axes, _layout = rotations, 0, 3, "quaternions (x, y, z, w)"
    event_shape, width, dimension = (4,), 4, 3


class SE3(Motions):
    """A pose in space: (x, y, z, qx, qy, qz, qw). A step has the translation first."""

    group, shifts, axes, _layout = spatial, 3, 3, "(x, y, z, qx, qy, qz, qw)"
    event_shape, width, dimension = (7,), 7, 6


@interned
def _only(kind: type) -> Any:
    return object.__new__(kind)


def _apply(formula: Callable[..., Tuple], *arrays: Array) -> Array:
    """A formula on tuples of coordinates, over the last axes of some arrays."""
    columns = formula(*(tuple(a.transpose(-1, *range(a.ndim - 1)).copy()) for a in arrays))
    result = np.empty((*np.broadcast_shapes(*(a.shape[:-1] for a in arrays)), len(columns)))
    for index, column in enumerate(columns):
        result[..., index] = column
    return result


def _lengths(vectors: Array) -> Array:
    return np.asarray(np.sqrt(np.einsum("...i,...i", vectors, vectors))[..., None])


def from_scipy(values: Any) -> Any:
    """scipy's rotations and rigid transforms as arrays; anything else as it is."""
    if hasattr(values, "as_components"):  # a RigidTransform
        position, rotation = values.as_components()
        return np.concatenate([position, rotation.as_quat()], axis=-1)
    return values.as_quat() if hasattr(values, "as_quat") else values


def _nearest_quaternions(matrices: Array) -> Array:
    """The top eigenvector of Davenport's matrix, by squaring, which is quicker than an SVD each."""
    m = np.moveaxis(matrices, (-2, -1), (0, 1))
    m = m / np.maximum(np.sqrt((m**2).sum(axis=(0, 1)) / 3), 1e-300)
    trace, form = np.trace(m), np.empty((4, 4, *m.shape[2:]))
    form[:3, :3] = m + m.swapaxes(0, 1)
    form[3, :3] = form[:3, 3] = m[2, 1] - m[1, 2], m[0, 2] - m[2, 0], m[1, 0] - m[0, 1]
    form[3, 3] = 2 * trace
    form[range(4), range(4)] += 1 - trace
    for _ in range(5):
        form = np.einsum("ij...,jk...->ik...", form, form)
    best = np.einsum("ii...->i...", form).argmax(axis=0)
    quaternions = np.moveaxis(np.take_along_axis(form, best[None, None], axis=0)[0], 0, -1)
    return np.asarray(quaternions / _lengths(quaternions))
