"""Turning weights into copies. Every scheme gives each particle its weight's share, on average."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from lenticulum_core import SampleBelief
from lenticulum_core.arrays import Array, Integers, Seed, log_array
from lenticulum_core.beliefs.base import checked_count

Scheme = Callable[[Array, int, np.random.Generator], Integers]


def systematic(weights: Array, count: int, rng: np.random.Generator) -> Integers:
    """Evenly spaced points with one random offset, so the copies follow from rounding."""
    edges = np.cumsum(weights)
    ends = (edges * (count / edges[-1]) + rng.random()).astype(np.intp)
    # Particle i begins where the one before it ends, and owns every place until the next begins.
    return np.cumsum(np.bincount(ends, minlength=count + 1)[:count])


def stratified(weights: Array, count: int, rng: np.random.Generator) -> Integers:
    """One random point in each of ``count`` equal strata."""
    edges = np.cumsum(weights)
    chosen: Integers = np.searchsorted(
        edges, (np.arange(count) + rng.random(count)) * (edges[-1] / count), "right"
    )
    return np.minimum(chosen, len(edges) - 1)


def residual(weights: Array, count: int, rng: np.random.Generator) -> Integers:
    """The whole copies that each deserves, and the rest at random."""
    shares = weights * (count / weights.sum())
    copies = np.floor(shares + 1e-9).astype(np.intp)
    if left := count - int(copies.sum()):
        rest = np.maximum(shares - copies, 0.0)
        copies += rng.multinomial(left, rest / rest.sum())
    return np.repeat(np.arange(len(weights)), copies)


_SCHEMES = {scheme.__name__: scheme for scheme in (systematic, stratified, residual)}


def scheme_named(name: str) -> Scheme:
    """Raises ValueError for a name that is none."""
    if name not in _SCHEMES:
        raise ValueError(f"resampling is {name!r}; it must be one of {list(_SCHEMES)}")
    return _SCHEMES[name]


def resample(
    belief: SampleBelief, n: int | None = None, *, method: str = "systematic", rng: Seed = None
) -> SampleBelief:
    """``n`` equally weighted samples, by default as many as there were."""
    if not isinstance(belief, SampleBelief):
        raise TypeError(f"resample takes a SampleBelief, not {type(belief).__name__}")
    count, scheme, generator = (
        belief.points.shape[-2] if n is None else checked_count(n),
        scheme_named(method),
        np.random.default_rng(rng),
    )
    if not count:
        raise ValueError("n must be at least 1")
    full = belief.broadcast_to(belief.batch_shape)
    rows = [
        scheme(weights, count, generator)
        for weights in full.weights.reshape(-1, full.points.shape[-2])
    ]
    chosen = np.reshape(rows, (*belief.batch_shape, count, 1))
    return belief.replace(
        points=np.take_along_axis(full.points, chosen, axis=-2),
        log_weights=np.full(count, -np.log(count)),
    )


def effective_sample_size(belief: SampleBelief | ArrayLike) -> Array:
    """(Σw)² / Σw², of a sample set or of log-weights along the last axis."""
    logs = (
        belief.log_weights
        if isinstance(belief, SampleBelief)
        else log_array(belief, "the log-weights")
    )
    weights = np.exp(logs - logs.max(axis=-1, keepdims=True))
    return np.asarray(weights.sum(axis=-1) ** 2 / (weights**2).sum(axis=-1))[()]
