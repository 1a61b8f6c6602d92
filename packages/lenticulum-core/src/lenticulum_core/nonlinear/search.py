"""All the modes of a residual's density times a Gaussian, by Gauss–Newton from many starts."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from lenticulum_core.arrays import Array, Integers, Mask, matvec

_MOST_STEPS = 200
_SETTLED, _SAME = 1e-9, 1e-5  # as shares of a point's scale
_TURN = 2 * np.pi


class Landscape(NamedTuple):
    """Flat batches of −½ (z − centre)ᵀ·precision·(z − centre) + log N(residual(z); 0, variances).

    Both functions take points (n, d) and the element of the batch that each belongs to.
    """

    residual: Callable[[Array, Integers], Array]
    jacobian: Callable[[Array, Integers], Array]
    variances: Array
    centre: Array
    precision: Array
    spread: Array  # of the starts about the centre; infinite where nothing is known
    size: Array  # the magnitude of the numbers that were given


class Modes(NamedTuple):
    """(k, batch, d), of which ``found`` (k, batch) are real, and where runs stalled at a fold."""

    points: Array
    found: Mask
    stalled: Mask


def start_pattern(count: int, dimension: int) -> Array:
    """The same well-spread points in (−1, 1) every time, in opposite pairs: (count, dimension)."""
    ratio = 2.0
    for _ in range(30):  # the generalised golden ratio, whose multiples avoid each other best
        ratio = (1 + ratio) ** (1 / (dimension + 1))
    half = (
        2
        * (
            (0.37 + np.outer(np.arange(1, count // 2 + 2), ratio ** -np.arange(1.0, dimension + 1)))
            % 1
        )
        - 1
    )
    return np.stack([half, -half], axis=1).reshape(-1, dimension)[:count]


def find_modes(landscape: Landscape, count: int) -> Modes:
    """A coordinate in which the residual repeats every 2π is an angle, searched once round."""
    batch, dimension = landscape.centre.shape
    # A prior that spans several turns tells them apart.
    wraps = _periodic(landscape) & ~((landscape.spread > 2) & (landscape.spread < np.inf))
    unit = np.minimum(landscape.size, 1.0)[:, None]
    # Half of the starts are near, and the others reach further and further.
    reach = np.maximum(2 * (np.arange(count) // 2) / max(count // 2 - 1, 1) - 1, 0.0)[:, None, None]
    flat = 3 * unit * (20 * np.maximum(landscape.size, 1.0)[:, None] / unit) ** reach
    radius = np.where(landscape.spread < np.inf, 3 * landscape.spread * (1 + reach), flat)
    starts = landscape.centre + start_pattern(count, dimension)[:, None] * np.where(
        wraps, np.pi, radius
    )
    scale = np.minimum(landscape.spread, unit)

    def descended(starts: Array) -> tuple[Array, Mask, Mask]:
        points, settled, stalled = _descend(landscape, starts.reshape(-1, dimension), scale)
        offsets = points.reshape(starts.shape) - landscape.centre
        points = landscape.centre + np.where(wraps, (offsets + np.pi) % _TURN - np.pi, offsets)
        return (
            points,
            settled.reshape(count, batch),
            np.asarray(stalled.reshape(count, batch).any(axis=0)),
        )

    points, settled, stalled = descended(starts)
    points, found = _distinct(points, settled, scale, wraps)
    if not wraps.all():  # from afar, the outer ones of a cluster of solutions hide the others
        around = points[np.arange(count) // 2 % len(points)]
        lengths = np.abs(around - landscape.centre) + scale
        steps = (
            np.geomspace(2.0, 1e-3, count)[:, None, None]
            * np.sign(start_pattern(count, dimension))[:, None]
        )
        more, settled, _ = descended(around + steps * lengths)
        points, found = _distinct(
            np.vstack([points, more]), np.vstack([found, settled]), scale, wraps
        )
    return Modes(points, found, stalled)


def _periodic(landscape: Landscape) -> Mask:
    """A whole turn must change nothing beside what a part of one does, however large the values."""
    dimension = landscape.centre.shape[1]
    shifts = np.multiply.outer([0.0, _TURN, 2.0], np.eye(dimension))[:, :, None]
    probes = (landscape.centre[0] + start_pattern(3, dimension) + shifts).reshape(-1, dimension)
    values = landscape.residual(probes, np.zeros(len(probes), dtype=int))
    plain, whole, part = values.reshape(3, dimension, -1)
    return np.asarray(np.abs(whole - plain).max(axis=1) < 1e-7 * np.abs(part - plain).max(axis=1))


def _descend(landscape: Landscape, points: Array, scale: Array) -> tuple[Array, Mask, Mask]:
    """Each run takes a share of its step, which shrinks if that turns or outruns the tangent."""
    total, batch = len(points), len(scale)
    last: Array
    settled, stalled = np.zeros((2, total), dtype=bool)
    live, z, shares, last = np.arange(total), points.copy(), np.ones(total), np.zeros(points.shape)
    residual = landscape.residual(z, live % batch)
    for _ in range(_MOST_STEPS):
        at = live % batch
        jacobian, lengths = landscape.jacobian(z, at), scale[at]
        step, reachable = _newton_step(landscape, z, at, residual, jacobian)
        done = _total(np.abs(step) > _SETTLED * lengths + 1e-13 * np.abs(z)) == 0
        shares = np.where(
            _total(step * last / lengths**2) < 0, shares / 2, np.minimum(2 * shares, 1.0)
        )
        last, step = step, step * shares[:, None]
        ahead = landscape.residual(z + step, at)
        error = _total(np.abs(ahead - residual - matvec(jacobian, step)))
        trusted = done | (
            error
            <= 0.7 * _total(matvec(np.abs(jacobian), np.abs(step)))
            + 1e-14 * _total(np.abs(residual))
        )
        z, residual = (
            np.where(trusted[:, None], z + step, z),
            np.where(trusted[:, None], ahead, residual),
        )
        shares = np.where(trusted, shares, shares / 16)
        finite = np.isfinite(_total(step) + _total(residual))
        stuck = finite & ((shares < 1e-12) | (done & ~reachable))
        points[live], settled[live], stalled[live] = z, done & reachable & finite, stuck
        going = finite & ~done & ~stuck
        if not going.any():
            break
        live, z, shares, last, residual = (a[going] for a in (live, z, shares, last, residual))
    else:
        stalled[live] = True
    return points, settled, stalled


def _newton_step(
    landscape: Landscape, z: Array, at: Integers, residual: Array, jacobian: Array
) -> tuple[Array, Mask]:
    """Solve with multipliers, so that a variance may be 0; and say if exact rows can then hold."""
    (count, height, width), variances = jacobian.shape, landscape.variances[at]
    precision, jacobian = landscape.precision[at], np.nan_to_num(jacobian, posinf=0.0, neginf=0.0)
    if height == width and not landscape.precision.any():
        system, right = jacobian.copy(), -residual
    else:
        system = np.empty((count, width + height, width + height))
        system[:, :width, :width], system[:, :width, width:] = precision, jacobian.mT
        system[:, width:, :width] = jacobian
        exact = 1e-20 * _total(jacobian**2) * (variances == 0)
        system[:, width:, width:] = -(variances + exact)[:, :, None] * np.eye(height)
        right = np.concatenate([matvec(precision, landscape.centre[at] - z), -residual], axis=1)
    try:
        solution = np.linalg.solve(system, right[..., None])
    except np.linalg.LinAlgError:
        singular = np.linalg.slogdet(system)[0] == 0
        system[singular] = np.eye(system.shape[1])
        solution = np.linalg.solve(system, right[..., None])
        solution[singular] = np.where(_total(np.abs(right[singular])) == 0, 0.0, np.nan)[
            :, None, None
        ]
    step = solution[:, :width, 0]
    slack = 1e-7 * matvec(
        np.abs(jacobian), np.abs(z) + np.minimum(landscape.size[at], 1.0)[:, None]
    )
    return step, _total((variances == 0) & (np.abs(residual) > slack)) == 0


def _distinct(points: Array, waiting: Mask, scale: Array, wraps: Mask) -> tuple[Array, Mask]:
    """One of each cluster, in ascending order, and padded with copies of the first."""
    each, found = np.arange(points.shape[1]), []
    kept: list[Array] = []
    while not kept or waiting.any():
        first = waiting.argmax(axis=0)
        found.append(waiting[first, each])
        kept.append(np.where(found[-1][:, None], points[first, each], kept[0] if kept else 0.5))
        gaps = np.abs(points - kept[-1])
        gaps = np.where(wraps, np.minimum(gaps, np.abs(_TURN - gaps)), gaps)
        waiting = waiting & (_total(gaps > _SAME * scale + 1e-10 * np.abs(points)) > 0)
    order = np.argsort(
        np.where(found, _total(np.array(kept) / scale), np.inf), axis=0, kind="stable"
    )
    return np.array(kept)[order, each], np.array(found)[order, each]


def _total(values: np.ndarray) -> Array:
    """The sum over a short last axis, along which numpy's own is slow."""
    total = values[..., 0].astype(float)
    for index in range(1, values.shape[-1]):
        total += values[..., index]
    return total
