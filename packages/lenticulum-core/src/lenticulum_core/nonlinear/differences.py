"""Jacobians by central differences."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from lenticulum_core.arrays import EPSILON, Array, Integers
from lenticulum_core.spaces import Space


def differentiate(
    function: Callable[[Array], Array],
    points: Array,
    scales: Array,
    columns: Integers | None = None,
) -> Array:
    """The derivatives (..., outputs, columns) of a function of points (..., coordinates).

    ``scales`` are the lengths over which the function matters, such as standard deviations. The
    steps balance its curvature over those against the rounding of points that are far from zero.
    """
    scales = np.where(
        scales > 1e-9 * np.abs(points), scales, np.where(points != 0, 1e-3 * np.abs(points), 1.0)
    )
    scales = np.minimum(scales, 1 + np.abs(points))  # a vague belief says nothing of the function
    columns = np.arange(points.shape[-1]) if columns is None else columns
    remoteness = np.abs(points / scales) @ np.ones((points.shape[-1], 1))
    steps = 4 * np.cbrt(EPSILON * (1 + remoteness)) * scales[..., columns]
    steps = (points[..., columns] + steps) - points[..., columns]  # what rounding leaves of them
    # Each coordinate is one block of memory, which suits functions that take them apart.
    leading = tuple(range(points.ndim - 1))
    probes = np.empty((points.shape[-1], 2, len(columns), *points.shape[:-1]))
    probes[...] = points.transpose(-1, *leading)[:, None, None]
    moves, each = steps.transpose(-1, *leading), np.arange(len(columns))
    probes[columns, 0, each] += moves
    probes[columns, 1, each] -= moves
    ahead, behind = function(probes.transpose(*range(1, probes.ndim), 0))
    ahead = ahead - behind
    return np.asarray(ahead.transpose(*range(1, ahead.ndim), 0) / (2 * steps[..., None, :]))


def differentiate_on(
    space: Space, function: Callable[[Array], Array], points: Array, columns: Integers
) -> Array:
    """The same by some coordinates of a step on a curved space, where a radian sets the scale."""
    step = np.cbrt(EPSILON * (1 + np.abs(points).max(axis=-1, keepdims=True)))
    axes = np.eye(space.dimension)[columns].reshape(len(columns), *[1] * (points.ndim - 1), -1)
    ahead, behind = function(space.retract(points, np.stack([axes * step, -axes * step])))
    return np.asarray(np.moveaxis((ahead - behind) / (2 * step), 0, -1))
