"""Importance sampling of a density on vectors, with a proposal that moves to where the mass is."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

from lenticulum_core.arrays import Array, Mask, Shape, all_of, diagonal, log_sum_exp, matvec
from lenticulum_core.beliefs.base import Belief
from lenticulum_core.beliefs.gaussian import GaussianBelief
from lenticulum_core.beliefs.sample import SampleBelief

_DRAWS = 2**14
_GOOD, _USABLE = 0.3, 0.02  # effective shares of the draws: to stop at, and to fit a proposal to
_MOST_ROUNDS = 100
_DOF = 8


def weighted_draws(
    log_density: Callable[[Array], Array], sources: Sequence[Belief], batch: Shape
) -> tuple[SampleBelief, Array]:
    """Samples of an unnormalised density, and its log-mass. The noise is the same every time.

    The first draws are of the first of ``sources`` that serves. While few of them count, a
    Student-t is fitted to them under tempered weights, and gives the next.
    """
    size = sources[0].space.dimension
    normal, heavy, log_heavy = (
        a.reshape(_DRAWS, *[1] * len(batch), *a.shape[1:]) for a in _noise(size)
    )
    points, logs, share = np.zeros(size), np.array(-np.inf), np.array(-1.0)
    for source in sources:
        drawn: Array = (
            source.moments()[0] + matvec(source.root(), normal)
            if isinstance(source, GaussianBelief)
            else source.draw(np.random.default_rng(0), _DRAWS)
        )
        drawn = drawn.reshape(_DRAWS, *[1] * (len(batch) + 2 - drawn.ndim), *drawn.shape[1:])
        own = log_density(drawn) - source.log_density(drawn)
        better = (share <= _GOOD) & (_share(own) > share)
        points, logs = np.where(better[..., None], drawn, points), np.where(better, own, logs)
        if all_of((share := _share(logs)) > _GOOD):
            break
    settled = logs.max(axis=0) == -np.inf
    for _ in range(_MOST_ROUNDS):
        settled = settled | (_share(logs) > _GOOD)
        if all_of(settled):
            break
        weights, whole = _tempered(np.where(settled, 0.0, logs))
        mean = (weights[..., None] * points).sum(axis=0)
        cov = np.einsum("n...,n...i,n...j->...ij", weights, points - mean, points - mean)
        root = np.linalg.cholesky(cov + 1e-9 * points.var(axis=0)[..., None] * np.eye(size))
        points = np.where(settled[..., None], points, mean + matvec(root, heavy))
        proposal = log_heavy - np.log(diagonal(root)).sum(axis=-1)
        logs = np.where(settled, logs, log_density(points) - proposal)
        settled = settled | (whole & (_share(logs) > _USABLE))
    samples = SampleBelief(np.moveaxis(points, 0, -2), space=sources[0].space).reweight(logs)
    return samples, log_sum_exp(np.moveaxis(logs, 0, -1)) - math.log(_DRAWS)


def _weights(logs: Array) -> Array:
    with np.errstate(invalid="ignore"):
        weights = np.exp(logs - logs.max(axis=0))
    return np.asarray(weights / weights.sum(axis=0))


def _share(logs: Array) -> Array:
    return np.asarray(np.nan_to_num(1 / (_weights(logs) ** 2).sum(axis=0) / _DRAWS))


def _tempered(logs: Array) -> tuple[Array, Mask]:
    """The weights to the highest power that leaves enough of them, and where that power is 1."""
    power, floor = np.ones(logs.shape[1:]), np.minimum(_USABLE, (logs > -np.inf).mean(axis=0) / 2)
    while not all_of(enough := _share(power * logs) >= floor):
        power = np.where(enough, power, power / 3)
    return _weights(power * logs), power == 1


@cache
def _noise(size: int) -> tuple[Array, Array, Array]:
    """Normal draws with exactly their mean and covariance; Student-t ones; their log-density."""
    rng = np.random.default_rng(0)
    half = rng.standard_normal((_DRAWS // 2, size))
    half = half @ np.linalg.inv(np.linalg.cholesky(2 * half.T @ half / _DRAWS)).T
    heavy = half * np.sqrt(_DOF / rng.chisquare(_DOF, (len(half), 1)))
    normal, heavy = np.vstack([half, -half]), np.vstack([heavy, -heavy])
    constant = (
        math.lgamma((_DOF + size) / 2) - math.lgamma(_DOF / 2) - size * math.log(_DOF * math.pi) / 2
    )
    return normal, heavy, constant - (_DOF + size) / 2 * np.log1p((heavy**2).sum(axis=1) / _DOF)
