"""Densities and tables, and the choice of a picture for any belief."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from lenticulum.models import Track
from lenticulum.plot.bands import draw_band, quantiles
from lenticulum.plot.canvas import axes_for, checked_belief, next_colour, part_of, plain
from lenticulum.plot.plane import draw_ellipses, draw_particles
from lenticulum_core import Belief, Discrete, MixtureBelief, SampleBelief, belief_logdensity
from lenticulum_core.arrays import Array, Mask, all_of, any_of
from lenticulum_core.beliefs.dirac import DiracBelief
from lenticulum_core.beliefs.gaussian import GaussianBelief
from mycelium.results.display import clipped

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_GRID, _MOST_TICKS, _MOST_COMPONENTS = 400, 30, 32
_LEVELS, _FENCE = np.array([0.0005, 0.25, 0.75, 0.9995]), 8.0  # in interquartile ranges


def draw_belief(belief: Belief | Track, *, ax: Axes | None = None, **options: Any) -> Axes:
    """Draw the picture that suits a belief's type and shape. It gets the ``options``."""
    if isinstance(belief, Track):
        return draw_band(belief, ax=ax, **options)
    space = checked_belief(belief).space
    if isinstance(space, Discrete):
        return draw_table(belief, ax=ax, **options)
    scalar = space.dimension == 1 or "coordinate" in options
    if scalar and belief.batch_shape == (1,) and "times" not in options:
        belief = belief[0]
    if scalar and belief.batch_shape:
        return draw_band(belief, ax=ax, **options)
    if isinstance(belief, SampleBelief) and "coordinate" not in options:
        return draw_particles(belief, ax=ax, **options)
    return (draw_density if scalar else draw_ellipses)(belief, ax=ax, **options)


def draw_density(
    belief: Belief,
    limits: tuple[float, float] | None = None,
    *,
    coordinate: int | None = None,
    label: str | None = None,
    color: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the density of one number, with a mixture's components dashed beneath it.

    ``limits`` is the range to cover, which a likelihood needs. Point masses are lines.
    """
    belief = _one_number(checked_belief(belief), coordinate)
    if isinstance(belief, SampleBelief):
        return draw_particles(belief, label=label, color=color, ax=ax)
    mixture, share = MixtureBelief.of(belief), 1.0
    points = _points_of(mixture)
    if all_of(points):
        ax = axes_for(ax)
        return _draw_points(mixture, points, label, next_colour(ax, color), ax)
    if any_of(points):
        share = float(mixture.weights[~points].sum())
        belief = mixture.weighted(mixture.components[~points], mixture.log_weights[~points])
    parts = _heaviest(belief) if isinstance(belief, MixtureBelief) else []
    grid = _grid(belief, [part for _, part in parts], limits)
    grid, density = _off_poles(grid, share * _density(belief, grid))
    ax = axes_for(ax)
    color = next_colour(ax, color)
    if belief.space.base_measure == "counting":
        ax.bar(grid, density, color=color, label=plain(label))
        ax.set_ylabel("probability")
        return ax
    if any_of(points):
        _draw_points(mixture, points, None, color, ax)
    ax.plot(grid, density, color=color, label=plain(label))
    ax.fill_between(grid, density, color=color, alpha=0.15, linewidth=0)
    for weight, part in parts:
        ax.plot(grid, share * weight * _density(part, grid), "--", color=color, linewidth=0.7)
    ax.set_ylabel("density")
    return ax


def draw_table(
    belief: Belief, *, label: str | None = None, color: Any = None, ax: Axes | None = None
) -> Axes:
    """Draw the probabilities of states: bars for one belief, an image for a series or a joint."""
    space = checked_belief(belief).space
    if not isinstance(space, Discrete):
        raise ValueError(f"a belief on {space} has no table; use draw_belief")
    shape = (*belief.batch_shape, *space.shape)
    if len(shape) > 2:
        raise ValueError(f"a table of shape {shape} has more than two axes; index the belief")
    table, spaces = belief.probs.reshape(shape), space.axes or (space,)
    ax = axes_for(ax)
    if table.ndim == 1:
        ax.bar(range(space.size), table, color=next_colour(ax, color), label=plain(label))
        ax.set_ylabel("probability")
        _name_ticks(ax.xaxis, space)
        return ax
    image = ax.imshow(table.T, cmap="Blues", vmin=0, vmax=1, aspect="auto", origin="lower")
    image.set_interpolation("nearest" if len(table) < 1000 else "antialiased")
    ax.figure.colorbar(image, ax=ax, label=plain(label) or "probability")
    for axis, own in zip((ax.yaxis, ax.xaxis), spaces[::-1], strict=False):
        _name_ticks(axis, own)
    return ax


def _one_number(belief: Belief, coordinate: int | None) -> Belief:
    if isinstance(belief.space, Discrete):
        raise ValueError(f"states in {belief.space} have no density; use draw_table")
    if belief.batch_shape:
        raise ValueError(f"a density shows one belief, not a batch {belief.batch_shape}; index it")
    if coordinate is None and belief.space.dimension > 1:
        raise ValueError(f"a density shows one number of {belief.space}; choose a coordinate=")
    return part_of(belief, [coordinate or 0])


def _points_of(mixture: MixtureBelief) -> Mask:
    """Which components are point masses, or have no weight."""
    parts = mixture.components
    if isinstance(parts, DiracBelief | GaussianBelief) and all_of(parts.proper()):
        return np.asarray((np.ravel(parts.var) == 0) | (mixture.weights == 0))
    return np.zeros(mixture.size, dtype=bool)


def _draw_points(
    mixture: MixtureBelief, which: Mask, label: str | None, color: Any, ax: Axes
) -> Axes:
    """They have no density, so a line's share of the axes' height is its probability."""
    which = which & (mixture.weights > 0)
    places, heights = np.ravel(mixture.components.mean)[which], ax.get_xaxis_transform()
    ax.vlines(places, 0, mixture.weights[which], color=color, label=plain(label), transform=heights)
    return ax


def _heaviest(mixture: MixtureBelief) -> list[tuple[float, Belief]]:
    weights = mixture.weights
    order = np.argsort(-weights)[:_MOST_COMPONENTS]
    return [(weights[k], mixture.components[k]) for k in order if weights[k] > 0]


def _grid(belief: Belief, parts: Sequence[Belief], limits: tuple[float, float] | None) -> Array:
    """Each component gets points of its own, or a narrow one could fall between the others'."""
    spans = [
        _span(own, fenced=bool(at or not parts))
        for at, own in enumerate((belief, *parts))
        if own.proper()
    ]
    if limits is None and not belief.proper():
        raise ValueError("a likelihood has no range of its own; give limits=(low, high)")
    low, high = spans[0] if limits is None else limits
    if not -np.inf < low < high < np.inf:
        raise ValueError(f"the limits {(low, high)} must be finite, and in order")
    starts, stops = np.array([(low, high), *spans]).T
    grid: Array = np.unique(np.linspace(starts, stops, _GRID))
    grid = np.unique(np.round(grid)) if belief.space.base_measure == "counting" else grid
    return grid[(low <= grid) & (grid <= high)]


def _span(belief: Belief, *, fenced: bool) -> Array:
    """Nearly all of its mass or, ``fenced``, no more than keeps the body of a long tail in view."""
    low, first, third, high = quantiles(belief.reshape((1,)), _LEVELS)[:, 0]
    reach = _FENCE * (third - first) if fenced and third > first else np.inf
    return np.array([max(low, first - reach), min(high, third + reach)])


def _off_poles(grid: Array, density: Array) -> tuple[Array, Array]:
    """Without an end at which the density shoots up, as that would flatten all the rest."""
    if len(grid) < _GRID // 2:
        return grid, density
    kept = slice(int(density[0] > 2 * density[1]), len(grid) - int(density[-1] > 2 * density[-2]))
    return grid[kept], density[kept]


def _density(belief: Belief, grid: Array) -> Array:
    return np.exp(belief_logdensity(belief, belief.space.unpack(grid[:, None])))


def _name_ticks(axis: Any, space: Discrete) -> None:
    positions = range(0, space.size, -(-space.size // _MOST_TICKS))
    names = [plain(clipped(space.labels[position], 20)) for position in positions]
    crowded = axis.axis_name == "x" and len(names) * max(map(len, names)) > 50
    axis.set_ticks(positions, names, rotation=90 if crowded else 0)
