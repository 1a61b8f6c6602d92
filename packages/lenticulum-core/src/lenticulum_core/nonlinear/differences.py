"""Jacobians by central differences."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from lenticulum_core.arrays import EPSILON, Array, Integers


def differentiate(
    function: Callable[[Array], Array], points: Array, scales: Array, columns: Integers
) -> Array:
    """The derivatives (..., outputs, columns) of a function of points (..., coordinates).

    ``scales`` are the lengths over which the function matters, such as standard deviations. The
    steps balance its curvature over those against the rounding of points that are far from zero.
    """
    scales = np.where(
        scales > 1e-9 * np.abs(points), scales, np.where(points != 0, 1e-3 * np.abs(points), 1.0)
    )
    scales = np.minimum(scales, 1 + np.abs(points))  # a vague belief says nothing of the function
    remoteness = np.abs(points / scales) @ np.ones((points.shape[-1], 1))
    steps = 4 * np.cbrt(EPSILON * (1 + remoteness)) * scales[..., columns]
    probes = np.empty((2, len(columns), *points.shape))
    probes[...] = points
    for index, column in enumerate(columns):
        probes[0, index, ..., column] += steps[..., index]
        probes[1, index, ..., column] -= steps[..., index]
        steps[..., index] = probes[0, index, ..., column] - probes[1, index, ..., column]
    ahead, behind = function(probes)
    return np.moveaxis(ahead - behind, 0, -1) / steps[..., None, :]
