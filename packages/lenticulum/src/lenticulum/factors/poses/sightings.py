"""A point as it is seen from a pose: its range, its bearing, both, or its position."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cache
from typing import ClassVar, Self, TypeVar

import numpy as np

from lenticulum.factors.poses.measurement import Measurement
from lenticulum_core import (
    SE2,
    SE3,
    Angle,
    Belief,
    DiracBelief,
    GaussianBelief,
    MixtureBelief,
    Real,
    Space,
    TangentGaussian,
    project,
)
from lenticulum_core.arrays import Array, Integers, any_of, join, matvec, outer, subscript
from lenticulum_core.manifolds.groups.series import wrapped
from lenticulum_core.manifolds.spaces import Motions

Bound = TypeVar("Bound", bound=Measurement)
_PLACES = {2: 96, 3: 600}


class Sighting(Measurement):
    """A function of the point in the pose's frame. A bare position may stand for a pose."""

    channels = ("pose", "point")
    planar: ClassVar[bool] = False

    def predict(self, seen: Array) -> tuple[Array, Array]:
        """The residual, and its derivatives by ``seen``."""
        raise NotImplementedError

    def in_view(self) -> Array:
        """Places (n, ..., coordinates) in the pose's frame that suit the measurement."""
        raise NotImplementedError

    def reading_space(self, axes: int) -> Space:
        return Real()

    def infer_spaces(self, known: Mapping[str, Space]) -> tuple[Space, ...]:
        point = known.get("point")
        pose = known.get("pose", SE3() if point == Real(3) else SE2())
        return pose, point or Real(getattr(pose, "axes", pose.dimension))

    def bind(self, spaces: tuple[Space, ...], batch_ndim: int) -> Self:
        pairs: list[tuple[Space, Space]] = [(SE2(), Real(2)), (Real(2), Real(2))]
        pairs += [] if self.planar else [(SE3(), Real(3)), (Real(3), Real(3))]
        if spaces not in pairs:
            raise ValueError(f"the pose and the point must be in one of {pairs}, not {spaces}")
        return self.measuring(spaces, self.reading_space(spaces[1].dimension), batch_ndim)

    def residual(self, points: Array) -> Array:
        return self.predict(self._seen(points)[0])[0]

    def jacobian(self, points: Array, scales: Array, columns: Integers) -> Array:
        seen, turn = self._seen(points)
        slopes = self.predict(seen)[1]
        if not self.spaces[0].curved:
            return join([-slopes, slopes], 2)[..., columns]
        if seen.shape[-1] == 2:
            by_turn = matvec(slopes, seen[..., ::-1] * [1, -1])[..., None]
        else:
            by_turn = np.cross(slopes, seen[..., None, :])
        return join([-slopes, by_turn, slopes @ turn.mT], 2)[..., columns]

    def places(self, target: int, points: Sequence[Array]) -> Array | None:
        space, view = self.spaces[0], self.in_view()
        view = view.reshape(
            len(view), *[1] * (points[1 - target].ndim + 1 - view.ndim), *view.shape[1:]
        )
        if isinstance(space, Motions):
            return space.act(points[0], view) if target else None
        return points[0] + view if target else points[1] - view

    def _seen(self, points: Array) -> tuple[Array, Array]:
        (pose, point), space = self.domain.split(points), self.spaces[0]
        turn = space.matrices(pose) if isinstance(space, Motions) else np.eye(space.dimension)
        return matvec(turn.mT, point - pose[..., : point.shape[-1]]), turn


class RelativePosition(Sighting):
    """``measured`` is the point in the frame of the pose."""

    def reading_space(self, axes: int) -> Space:
        return Real(axes)

    def predict(self, seen: Array) -> tuple[Array, Array]:
        return seen - self.measured, np.eye(seen.shape[-1])

    def in_view(self) -> Array:
        return self.measured[None]


class Range(Sighting):
    """``measured`` is the distance from the pose to the point."""

    ambiguous = surrounds = multivalued = True

    def bind(self, spaces: tuple[Space, ...], batch_ndim: int) -> Self:
        return _checked_ranges(super().bind(spaces, batch_ndim))

    def send(self, target: int, cavities: Sequence[Belief], rng: np.random.Generator) -> Belief:
        """To a point that nothing else is known of, a chain of Gaussians round the ring."""
        if not (target and cavities[0].arrays()) or cavities[1].arrays():
            return super().send(target, cavities, rng)
        outward = _directions(size := self.spaces[1].dimension)
        radius, across = self.measured[..., None, :], outer(outward, outward)
        cell = 2 * np.pi * (size - 1) / len(outward)
        along = 0.4 * cell ** (2 / (size - 1)) * radius[..., None] ** 2
        noise = np.linalg.inv(self.information)[..., None, :, :]
        arcs = RelativePosition(
            radius * outward, cov=noise * across + along * (np.eye(size) - across)
        )
        pose = cavities[0].reshape((*cavities[0].batch_shape, 1))
        if not isinstance(pose, TangentGaussian | GaussianBelief | DiracBelief):
            pose = project(pose)
        return MixtureBelief(arcs.message("point", pose=pose))

    def predict(self, seen: Array) -> tuple[Array, Array]:
        distance, outward = _polar(seen)
        return distance - self.measured, outward[..., None, :]

    def in_view(self) -> Array:
        directions = _directions(self.spaces[1].dimension)
        return (
            directions.reshape(len(directions), *[1] * (self.measured.ndim - 1), -1) * self.measured
        )


class Bearing(Sighting):
    """``measured`` is the angle, in the plane, from the pose's heading to the point."""

    ambiguous = planar = True

    def reading_space(self, axes: int) -> Space:
        return Angle()

    def predict(self, seen: Array) -> tuple[Array, Array]:
        return _bearing(seen, self.measured)

    def in_view(self) -> Array:
        distances = np.geomspace(1e-2, 1e5, _PLACES[2]).reshape(-1, *[1] * self.measured.ndim)
        return distances * _heading(self.measured)


class RangeBearing(Sighting):
    """``measured`` is (range, bearing), in the plane."""

    planar = True

    def reading_space(self, axes: int) -> Space:
        return Real(2)

    def bind(self, spaces: tuple[Space, ...], batch_ndim: int) -> Self:
        return _checked_ranges(super().bind(spaces, batch_ndim))

    def predict(self, seen: Array) -> tuple[Array, Array]:
        (distance, outward), (angle, slope) = _polar(seen), _bearing(seen, self.measured[..., 1:])
        residual = join([distance - self.measured[..., :1], angle], 1)
        return residual, join([outward[..., None, :], slope], 2, axis=-2)

    def in_view(self) -> Array:
        return (self.measured[..., :1] * _heading(self.measured[..., 1:]))[None]


def _checked_ranges(factor: Bound) -> Bound:
    if any_of(bad := factor.measured[..., 0] < 0):
        raise ValueError(f"the range{subscript(bad)} is negative")
    return factor


def _polar(seen: Array) -> tuple[Array, Array]:
    """The length (..., 1) and the direction, which at the pose itself is straight ahead."""
    distance = np.linalg.norm(seen, axis=-1, keepdims=True)
    ahead = np.eye(seen.shape[-1])[0]
    return distance, np.where(distance > 0, seen / np.where(distance > 0, distance, 1.0), ahead)


def _bearing(seen: Array, measured: Array) -> tuple[Array, Array]:
    distance, outward = _polar(seen)
    slope = outward[..., ::-1] * [-1, 1] / np.where(distance > 0, distance, np.inf)
    return wrapped(np.arctan2(seen[..., 1:], seen[..., :1]) - measured), slope[..., None, :]


def _heading(angles: Array) -> Array:
    return np.concatenate([np.cos(angles), np.sin(angles)], axis=-1)


@cache
def _directions(axes: int) -> Array:
    """Unit vectors, evenly spread: round a circle, or along Fibonacci's spiral."""
    each = np.arange(_PLACES[axes])[:, None] + 0.5
    if axes == 2:
        return _heading(2 * np.pi * each / len(each))
    height = 1 - 2 * each / len(each)
    return np.hstack([np.sqrt(1 - height**2) * _heading(np.pi * (1 + 5**0.5) * each), height])
