"""A quantity through time: its mean, and a band around it."""

from __future__ import annotations

from statistics import NormalDist
from typing import TYPE_CHECKING, Any

import numpy as np

from lenticulum.models import Track
from lenticulum.plot.canvas import (
    axes_for,
    checked_belief,
    checked_probability,
    next_colour,
    part_of,
    plain,
)
from lenticulum_core import Belief, Discrete, MixtureBelief, NoRuleError, SampleBelief
from lenticulum_core.arrays import Array, all_of, any_of
from lenticulum_core.beliefs.dirac import DiracBelief
from lenticulum_core.beliefs.gaussian import GaussianBelief
from lenticulum_core.beliefs.tangent import TangentGaussian

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_DRAWS, _DRAWS_AT_ONCE, _HALVINGS = 4000, 4_000_000, 50


def draw_band(
    belief: Belief | Track,
    times: Any = None,
    *,
    probability: float = 0.95,
    coordinate: int | None = None,
    label: str | None = None,
    color: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the mean as a line, and shade the central interval. What has no mean leaves a gap.

    Args:
        belief: a batch with one axis, or a Track of a state-space model.
        times: where each element goes; by default a Track's index, or 0, 1, ...
        coordinate: which one of a vector, or which column of a Track with several.
    """
    tails = np.array([1 - checked_probability(probability), 1 + probability]) / 2
    if isinstance(belief, Track):
        times = belief.index if times is None else times
        mean, low, high = _track_band(belief, tails, coordinate)
    else:
        mean, low, high = _belief_band(checked_belief(belief), tails, coordinate)
    times = np.arange(len(mean)) if times is None else times
    times = getattr(times, "array", times)  # a pandas column's or index's, which may be periods
    times = times.to_timestamp() if hasattr(times, "to_timestamp") else times
    if np.shape(times) != mean.shape:
        raise ValueError(f"there are {len(mean)} beliefs, but times has shape {np.shape(times)}")
    ax, times = axes_for(ax), np.asarray(times)
    order = slice(None) if times.dtype.kind in "OU" else np.argsort(times, kind="stable")
    color = next_colour(ax, color)
    ax.plot(times[order], mean[order], color=color, linewidth=1, label=plain(label))
    ax.fill_between(times[order], low[order], high[order], color=color, alpha=0.25, linewidth=0)
    return ax


def quantiles(belief: Belief, levels: Array) -> Array:
    """(levels, elements), for a flat batch of proper scalars. Skew and several modes count."""
    count = belief.batch_shape[0]
    if isinstance(belief, GaussianBelief | TangentGaussian | DiracBelief):
        return _normal_quantiles(np.ravel(belief.mean), np.ravel(belief.std), levels)
    if isinstance(belief, MixtureBelief) and isinstance(belief.components, GaussianBelief):
        return _mixture_quantiles(belief, levels)
    if isinstance(belief, SampleBelief):
        points, logs = belief.particles(1)
        return _weighted_quantiles(points[..., 0], logs, levels)
    rng, step = np.random.default_rng(0), _DRAWS_AT_ONCE // _DRAWS
    pieces = (belief[at : at + step] for at in range(0, count, step))
    return np.hstack([_estimated_quantiles(piece, levels, rng) for piece in pieces])


def _estimated_quantiles(belief: Belief, levels: Array, rng: np.random.Generator) -> Array:
    try:
        return np.asarray(np.quantile(belief.draw(rng, _DRAWS)[..., 0], levels, axis=0))
    except NoRuleError:  # no sampler, as for a product of densities
        grid = np.ravel(belief.mean) + np.linspace(-12, 12, _DRAWS)[:, None] * np.ravel(belief.std)
        logs = belief.log_density(grid[..., None])
        return _weighted_quantiles(grid, logs - logs.max(axis=0), levels)


def _weighted_quantiles(points: Array, logs: Array, levels: Array) -> Array:
    options: dict[str, Any] = {"method": "inverted_cdf", "weights": np.exp(logs)}
    return np.asarray(np.quantile(points, levels, axis=0, **options))


def _normal_quantiles(mean: Array, std: Array, levels: Array) -> Array:
    return np.array([mean + NormalDist().inv_cdf(level) * std for level in levels])


def _mixture_quantiles(mixture: MixtureBelief, levels: Array) -> Array:
    """By bisection between the least and the greatest of the components' quantiles."""
    from scipy.special import ndtr

    means, covs = mixture.component_moments()
    means, stds = means[..., 0], np.sqrt(covs[..., 0, 0])
    each, weights = _normal_quantiles(means, stds, levels), mixture.weights
    low, high = each.min(axis=-1), each.max(axis=-1)
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        with np.errstate(divide="ignore", invalid="ignore"):  # a component may be a point
            below = np.nan_to_num(ndtr((middle[..., None] - means) / stds), nan=1.0)
        short = (weights * below).sum(axis=-1) < levels[:, None]
        low, high = np.where(short, middle, low), np.where(short, high, middle)
    return np.asarray(high)


def _belief_band(belief: Belief, tails: Array, coordinate: int | None) -> Array:
    space = belief.space
    if isinstance(space, Discrete):
        raise ValueError(f"states in {space} have no band; use draw_table")
    if len(belief.batch_shape) != 1:
        raise ValueError(f"a band needs one batch axis, not {belief.batch_shape}; index the belief")
    if coordinate is None and space.dimension > 1:
        raise ValueError(f"a band shows one number, so choose one of {space} with coordinate=")
    belief = part_of(belief, [coordinate or 0])
    proper = np.broadcast_to(belief.proper(), belief.batch_shape)
    band = np.full((3, len(proper)), np.nan)
    if any_of(proper):
        known = belief if all_of(proper) else belief[proper]
        band[0, proper], band[1:, proper] = np.ravel(known.mean), quantiles(known, tails)
        if belief.space.curved:  # an angle goes on past ±π, rather than jump
            band[:, proper] += np.unwrap(band[0, proper]) - band[0, proper]
    return band


def _track_band(track: Track, tails: Array, coordinate: int | None) -> Array:
    # The arrays (*series, rows, readings), before they are dressed as pandas' or polars' tables.
    mean, var = (np.moveaxis(own, -2, 0) for own in (track._mean, track._var))
    mean, std = mean.reshape(len(mean), -1), np.sqrt(var).reshape(len(mean), -1)
    if coordinate is None and mean.shape[1] > 1:
        raise ValueError(f"the track has {mean.shape[1]} columns; choose one with coordinate=")
    if not 0 <= (column := coordinate or 0) < mean.shape[1]:
        raise ValueError(f"coordinate is {coordinate}, but the track has {mean.shape[1]} columns")
    mean, std = mean[:, column], np.where(np.isinf(std), np.nan, std)[:, column]
    return np.vstack([mean, _normal_quantiles(mean, std, tails)])
