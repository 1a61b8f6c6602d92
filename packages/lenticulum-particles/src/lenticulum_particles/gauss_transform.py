"""log Σᵢ wᵢ · exp(−|query − sourceᵢ|² / 2), to a relative error below 1e-3, without every pair."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from lenticulum_core.arrays import Array, Integers, log
from lenticulum_core.threads import in_pieces

_FEW_PAIRS = 10**6
_SPACING, _WINDOW = 0.7, 9  # the grid's step, and the nodes that a point reaches along each axis
_MOST_CELLS, _MOST_GRID_AXES = 4e7, 4
_TRUSTED = 0.1  # of the highest node in reach
_LEAF = 128
_PIECE = 2**21


def log_sums(sources: Array, log_weights: Array, queries: Array) -> Array:
    """For points (n, d) and (m, d). Far queries, and those in many dimensions, go by a tree."""
    logs = np.full(len(queries), np.nan)
    cells = np.prod(np.ptp(sources, axis=0) / _SPACING + 2 * _WINDOW)
    reach = _WINDOW ** sources.shape[1]
    cheaper = (
        3 * reach * (len(sources) + len(queries)) + cells < len(sources) * len(queries) > _FEW_PAIRS
    )
    if cheaper and sources.shape[1] <= _MOST_GRID_AXES and cells <= _MOST_CELLS:
        logs = _by_grid(sources, np.exp(log_weights), queries)
    if len(rest := np.flatnonzero(np.isnan(logs))):
        logs[rest] = _by_leaves(sources, log_weights, queries[rest])
    return logs


def _by_grid(sources: Array, weights: Array, queries: Array) -> Array:
    """The kernel is the convolution of two of half its variance, which a coarse grid integrates.

    It is NaN where the sum is small beside its surroundings, and so may have been cut short.
    """
    low, size = sources.min(axis=0) - _WINDOW * _SPACING, sources.shape[1]
    shape = tuple(((sources.max(axis=0) - low) / _SPACING).astype(int) + _WINDOW + 1)
    offsets: Any = np.ravel_multi_index(
        tuple(np.indices((_WINDOW,) * size).reshape(size, -1)), shape
    )
    grid, step = np.zeros(math.prod(shape)), max(_PIECE // len(offsets), 1)
    for first in range(0, len(sources), step):
        corners, kernels = _windows(sources[first : first + step] - low, shape)
        block = weights[first : first + step, None]
        for kernel in kernels:
            block = (block[:, :, None] * kernel[:, None]).reshape(len(block), -1)
        np.add.at(grid, (corners[:, None] + offsets).ravel(), block.ravel())
    margin = _WINDOW * _SPACING / 2
    inside = np.flatnonzero(
        ((queries > low + margin) & (queries < sources.max(axis=0) + margin - _SPACING)).all(axis=1)
    )
    logs = np.full(len(queries), np.nan)

    def read(part: slice) -> None:
        corners, kernels = _windows(queries[inside[part]] - low, shape)
        block = grid.take(corners[:, None] + offsets)
        highest = block.max(axis=1, initial=0.0)
        for kernel in reversed(kernels):
            block = np.einsum(
                "nij,nj->ni", block.reshape(len(block), block.shape[1] // _WINDOW, _WINDOW), kernel
            )
        sums = block[:, 0] * (_SPACING * math.sqrt(2 / math.pi)) ** size
        logs[inside[part]] = np.where(sums > _TRUSTED * highest, log(sums), np.nan)

    in_pieces(read, len(inside), len(offsets) // 4 + 1)
    return logs


def _windows(points: Array, shape: tuple[int, ...]) -> tuple[Integers, list[Array]]:
    """The first cell that each point reaches, and along each axis its weights on the nodes."""
    first = np.rint(points / _SPACING).astype(np.intp) - _WINDOW // 2
    gaps = (first * _SPACING - points).T[..., None] + _SPACING * np.arange(_WINDOW)
    return np.asarray(np.ravel_multi_index(tuple(first.T), shape)), list(np.exp(-gaps * gaps))


def _by_leaves(sources: Array, log_weights: Array, queries: Array) -> Array:
    """Each leaf of queries meets only the leaves of sources that can matter to one of them."""
    leaves, logs = _leaves(sources), np.empty(len(queries))
    lows, highs = (
        np.array([end(sources[leaf], axis=0) for leaf in leaves]) for end in (np.min, np.max)
    )
    masses = np.array([np.logaddexp.reduce(log_weights[leaf]) for leaf in leaves])
    for own in _leaves(queries, _LEAF // 4):
        points = queries[own]
        gaps = np.maximum(np.maximum(lows - points[:, None], points[:, None] - highs), 0.0)
        bounds = masses - np.einsum("qld,qld->ql", gaps, gaps) / 2
        done = np.zeros(len(leaves), dtype=bool)
        done[bounds.argmax(axis=1)] = True
        near = _directly(
            sources, log_weights, np.concatenate([leaves[i] for i in np.flatnonzero(done)]), points
        )
        shares = np.where(done, 0.0, np.exp(np.minimum(bounds - near[:, None], 0.0)).max(axis=0))
        order = np.argsort(shares)
        needed = order[np.cumsum(shares[order]) > 5e-4]
        far = (
            _directly(sources, log_weights, np.concatenate([leaves[i] for i in needed]), points)
            if len(needed)
            else -np.inf
        )
        logs[own] = np.logaddexp(near, far)
    return logs


def _directly(sources: Array, log_weights: Array, chosen: Integers, points: Array) -> Array:
    centre = points.mean(axis=0)
    near, points = sources[chosen] - centre, points - centre
    logs = points @ near.T
    logs += log_weights[chosen] - np.einsum("nd,nd->n", near, near) / 2
    top = logs.max(axis=1)
    logs -= top[:, None]
    sums = (
        np.exp(logs.astype(np.float32)).sum(axis=1, dtype=float)
        if logs.size > 10**5
        else np.exp(logs).sum(axis=1)
    )
    return np.asarray(top + np.log(sums) - np.einsum("nd,nd->n", points, points) / 2)


def _leaves(points: Array, size: int = _LEAF) -> list[Integers]:
    from scipy.spatial import cKDTree

    waiting, leaves = [cKDTree(points, leafsize=size).tree], list[Integers]()
    while waiting:
        node = waiting.pop()
        if node.lesser is None:
            leaves.append(node.indices)
        else:
            waiting += [node.lesser, node.greater]  # type: ignore[list-item]
    return leaves
