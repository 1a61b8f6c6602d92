"""Merging the components of Gaussian mixtures by Runnalls' criterion.

Merging two costs ½ [w log det P − wᵢ log det Pᵢ − wⱼ log det Pⱼ], a bound on the divergence caused.
Each round makes the cheapest third of the merges that remain, so the last ones are single.
"""

from __future__ import annotations

import numpy as np

from lenticulum_core.arrays import Array, Integers, diagonal, outer
from lenticulum_core.spaces import Curved, Space

_BLOCK = 8192  # pairs whose arrays stay in cache
# Shares of the whole variance that are added for the cost alone. Without the larger, anything
# would rather join a broad component than its neighbouring point.
_FLOOR, _POINT = 1e-14, 1e-2


def merged(
    weights: Array, means: Array, covs: Array, limit: int, space: Space
) -> tuple[Array, Array, Array]:
    """``limit`` components for each element of the batch, with the same mean and covariance.

    On a curved space they merge in the chart at the heaviest.
    """
    if not isinstance(space, Curved):
        return _merged_flat(weights, means, covs, limit)
    origin = np.take_along_axis(means, weights.argmax(axis=-1)[..., None, None], axis=-2)
    offsets = space.local(origin, means)
    carry = space.log_slope(offsets)
    weights, offsets, covs = _merged_flat(weights, offsets, carry @ covs @ carry.mT, limit)
    carry = np.linalg.inv(space.log_slope(offsets))
    return weights, space.retract(origin, offsets), carry @ covs @ carry.mT


def _merged_flat(
    weights: Array, means: Array, covs: Array, limit: int
) -> tuple[Array, Array, Array]:
    batch, size = weights.shape[:-1], means.shape[-1]
    parts = (
        weights.reshape(-1, weights.shape[-1]),
        means.reshape(-1, *means.shape[-2:]),
        covs.reshape(-1, *covs.shape[-3:]),
    )
    whole = _pooled(*parts, np.zeros(parts[0].shape, dtype=int), 1)[2]
    units = np.sqrt(np.where(diagonal(whole) > 0, diagonal(whole), 1.0))
    pointlike = (np.linalg.det(parts[2] / outer(units, units)) <= 0) & (parts[0] > 0)
    floor = np.where(pointlike.any(axis=1), _POINT, _FLOOR)[:, None, None, None]
    while (count := parts[0].shape[1]) > limit:
        merges = min(max((count - limit) // 3, 1), count // 2)
        order = np.arange(len(units))[:, None], np.argsort(-parts[0], axis=1, kind="stable")
        parts = parts[0][order], parts[1][order], parts[2][order]
        scaled = parts[1] / units, parts[2] / outer(units, units) + floor * np.eye(size)
        parts = _pooled(*parts, _groups(*_partners(parts[0], *scaled), merges), count - merges)
    return tuple(part.reshape(*batch, *part.shape[1:]) for part in parts)  # type: ignore[return-value]


def _partners(weights: Array, means: Array, covs: Array) -> tuple[Integers, Array]:
    """Each component's cheapest partner among the heavier ones before it, and that cost.

    If a heavy one could choose, two far apart might be joined through one of no weight.
    """
    (batch, count), weights = weights.shape, np.maximum(weights, 1e-300)
    means = np.ascontiguousarray(np.moveaxis(means, -1, 0))
    covs = np.ascontiguousarray(np.moveaxis(covs, (-2, -1), (0, 1)))
    own = weights * _log_det([[covs[a, b] + 0 for b in range(a + 1)] for a in range(len(means))])
    partners, costs = np.zeros((batch, count), dtype=int), np.full((batch, count), np.inf)
    height = max(2 * _BLOCK // max(batch * count, 1), 1)
    for first in range(1, count, height):
        rows, stop = slice(first, first + height), min(first + height, count)
        i, j = (slice(None), rows, None), (slice(None), None, slice(stop - 1))
        total = weights[i] + weights[j]
        left, right = weights[i] / total, weights[j] / total
        spread = np.sqrt(left * right)
        gaps = [(mean[i] - mean[j]) * spread for mean in means]
        entries = [
            [left * covs[a, b][i] + right * covs[a, b][j] + gap * gaps[b] for b in range(a + 1)]
            for a, gap in enumerate(gaps)
        ]
        block = total * _log_det(entries) - own[i] - own[j]
        block[:, np.arange(first, stop)[:, None] <= np.arange(stop - 1)] = np.inf
        partners[:, rows], costs[:, rows] = block.argmin(axis=-1), block.min(axis=-1)
    return partners, costs


def _log_det(lower: list[list[Array]]) -> Array:
    """From the rows of the lower triangle, each entry an array. They are overwritten."""
    total = np.zeros(())
    for column, row in enumerate(lower):
        pivot = np.maximum(row[column], _FLOOR)
        total = total + np.log(pivot)
        for a in range(column + 1, len(lower)):
            gain = lower[a][column] / pivot
            for b in range(column + 1, a + 1):
                lower[a][b] -= gain * lower[b][column]
    return total


def _groups(partners: Integers, costs: Array, merges: int) -> Integers:
    """Number the groups that the cheapest links make."""
    own = np.broadcast_to(np.arange(partners.shape[1]), partners.shape)
    ranks = np.argsort(np.argsort(costs, axis=1, kind="stable"), axis=1)
    roots = np.where(ranks < merges, partners, own)
    for _ in range(merges.bit_length()):
        roots = np.take_along_axis(roots, roots, axis=1)
    return np.take_along_axis(np.cumsum(ranks >= merges, axis=1) - 1, roots, axis=1)


def _pooled(
    weights: Array, means: Array, covs: Array, groups: Integers, count: int
) -> tuple[Array, Array, Array]:
    """The weight, mean and covariance of each group."""
    at = np.arange(len(weights))[:, None], groups

    def summed(values: Array) -> Array:
        totals = np.zeros((len(weights), count, *values.shape[2:]))
        np.add.at(totals, at, values)
        return totals

    shares = np.maximum(weights, 1e-300)
    shares = shares / summed(shares)[at]
    mean = summed(shares[..., None] * means)
    offsets = means - mean[at]
    return summed(weights), mean, summed(shares[..., None, None] * (covs + outer(offsets, offsets)))
