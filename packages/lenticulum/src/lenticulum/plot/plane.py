"""Beliefs in the plane: ellipses, mixtures of them, particles and poses."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from lenticulum.plot.canvas import (
    axes_for,
    checked_belief,
    checked_probability,
    next_colour,
    part_of,
    plain,
)
from lenticulum.plot.figures import matplotlib_module
from lenticulum_core import SE2, SE3, Belief, Discrete, MixtureBelief, SampleBelief
from lenticulum_core.arrays import Array, all_of
from lenticulum_core.beliefs.dirac import DiracBelief

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_CORNERS, _BINS = 64, 50


def draw_ellipses(
    belief: Belief,
    *,
    probability: float = 0.95,
    coordinates: Sequence[int] = (0, 1),
    label: str | None = None,
    color: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw each element's mean, and the ellipse that holds ``probability`` of its Gaussian.

    A mixture gets an ellipse for each component, shaded by its weight. A pose gets one for its
    position, and an arrow along its own x axis. Elements that have no mean are left out.
    """
    radius = math.sqrt(-2 * math.log1p(-checked_probability(probability)))
    parts, weights = _components(checked_belief(belief))
    flat = part_of(_positions_of_points(parts), _checked_pair(belief, coordinates))
    count = len(weights)
    means, covs = np.reshape(flat.mean, (count, 2)), np.reshape(flat.cov, (count, 2, 2))
    ax = axes_for(ax)
    color = next_colour(ax, color)
    faces = np.tile(matplotlib_module("colors").to_rgba(color), (count, 1))
    edges = faces.copy()
    shade = 0.3 / math.sqrt(max(weights.sum(), 1))  # many overlap, and should not turn solid
    faces[:, 3], edges[:, 3] = shade * weights, 0.2 + 0.8 * weights
    shapes = matplotlib_module("collections").PolyCollection
    ax.add_collection(
        shapes(_outlines(means, covs, radius), facecolors=faces, edgecolors=edges, linewidths=0.8)
    )
    ax.plot(*means.T, ".", color=color, markersize=4, label=plain(label))
    if isinstance(parts.space, SE2 | SE3):
        _draw_headings(ax, parts.space, parts.mean, coordinates, color)
    ax.autoscale_view()
    return ax


def draw_particles(
    belief: SampleBelief,
    *,
    coordinates: Sequence[int] = (0, 1),
    label: str | None = None,
    color: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw vectors or poses as dots whose areas follow their weights; scalars as a histogram."""
    if not isinstance(belief, SampleBelief):
        raise TypeError(
            f"expected a SampleBelief, not {type(belief).__name__}; "
            "SampleBelief(belief.sample(rng, n)) makes one"
        )
    if isinstance(belief.space, Discrete):
        raise ValueError(f"states in {belief.space} have no places; use draw_table")
    points, logs = belief.particles(len(belief.batch_shape))
    weights, scalar = np.exp(logs).ravel(), belief.space.dimension == 1
    if scalar and belief.batch_shape:
        raise ValueError("a histogram shows one belief; index the batch, or use draw_band")
    pair = [0] if scalar else _checked_pair(belief, coordinates)
    ax = axes_for(ax)
    style = {"color": next_colour(ax, color), "label": plain(label), "alpha": 0.5}
    if scalar:
        ax.hist(points.ravel(), _BINS, weights=weights, density=True, **style)
        ax.set_ylabel("density")
    else:
        areas = np.minimum(8 * len(points) * weights, 200 * weights / weights.max())
        x, y = points[..., pair].reshape(-1, 2).T
        ax.scatter(x, y, s=areas, linewidths=0, **style)
    return ax


def _checked_pair(belief: Belief, coordinates: Sequence[int]) -> list[int]:
    space, pair = belief.space, list(coordinates)
    size = getattr(space, "shifts", space.dimension)  # of a pose, only the position
    if len(set(pair)) != 2 or len(pair) != 2 or not all(0 <= own < size for own in pair):
        raise ValueError(f"coordinates {tuple(pair)} are not two axes of a position in {space}")
    return pair


def _components(belief: Belief) -> tuple[Belief, Array]:
    """A flat batch of what has a mean, with each one's weight relative to the heaviest."""
    weights = np.ones(belief.batch_shape)
    if isinstance(belief, MixtureBelief):
        weights = belief.weights / belief.weights.max(axis=-1, keepdims=True)
        belief = belief.components
    belief, weights = belief.reshape((weights.size,)), weights.ravel()
    shown = belief.proper() & (weights > 0)
    return (belief, weights) if all_of(shown) else (belief[shown], weights[shown])


def _positions_of_points(belief: Belief) -> Belief:
    """A point mass on poses has no marginals, but one on their coordinates does."""
    curved = isinstance(belief, DiracBelief) and belief.space.curved
    return DiracBelief(belief.mean) if curved else belief


def _outlines(means: Array, covs: Array, radius: float) -> Array:
    """(ellipses, corners, 2). A covariance may be singular, so it has no Cholesky factor."""
    variances, directions = np.linalg.eigh(covs)
    angles = np.linspace(0, 2 * np.pi, _CORNERS, endpoint=False)
    circle = radius * np.column_stack([np.cos(angles), np.sin(angles)])
    stretched = circle * np.sqrt(np.maximum(variances, 0))[:, None]
    return np.asarray(means[:, None] + stretched @ directions.mT)


def _draw_headings(
    ax: Axes, space: SE2 | SE3, poses: Array, coordinates: Sequence[int], color: Any
) -> None:
    pair = list(coordinates)
    (x, y), (u, v) = poses[:, pair].T, space.matrices(poses)[:, pair, 0].T
    ax.quiver(x, y, u, v, color=color, angles="xy", scale_units="inches", scale=4, width=0.004)
    ax.set_aspect("equal", adjustable="datalim")
