"""A pose graph as a map."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from lenticulum.formats.g2o.tags import POSES
from lenticulum.plot.figures import matplotlib_module
from lenticulum_core import Real, Space
from lenticulum_core.arrays import Array
from mycelium import FactorGraph
from mycelium.descent.points import Given, points_of
from mycelium.graphs.model import Model
from mycelium.graphs.variables import as_array

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_LINES: dict[str, dict[str, Any]] = {
    "sightings": {"colors": "0.75", "linewidths": 0.3},
    "loop closures": {"colors": "tab:orange", "linewidths": 0.5},
    "odometry": {"colors": "tab:blue", "linewidths": 0.7},
}
_MARKS: dict[str, dict[str, Any]] = {
    "poses": {"color": "tab:blue", "marker": ".", "markersize": 1.5},
    "landmarks": {"color": "tab:green", "marker": "*", "markersize": 6},
    "held": {"color": "black", "marker": "s", "markersize": 5},
}


def draw_map(graph: FactorGraph, values: Given = None, ax: Axes | Figure | None = None) -> Axes:
    """Draw the poses, the landmarks and the edges between them, and return the axes.

    Args:
        values: a result, or values by variable; by default ``graph.start``. What has no value is
            placed by following the factors.
        ax: axes, or a figure to add them to; by default a new one of pyplot's. Flat axes show a
            3-D map from above.
    """
    model = graph.freeze()
    size = next((size for size, space in POSES.items() if space in model.populations), None)
    if size is None:
        raise ValueError("a map needs poses, but the graph has no variable in SE2() or SE3()")
    points = points_of(graph, values, complete=True)
    axes = _axes(ax, size)
    shown = 3 if axes.name == "3d" else 2
    places: dict[Space, Array] = {
        space: np.pad(points[space][:, :size], ((0, 0), (0, 1)))[:, :shown]
        for space in (POSES[size], Real(size))
        if space in points
    }
    for label, segments in _segments(model, places).items():
        _draw_lines(axes, segments, label)
    for label, marked in _marks(model, places).items():
        if len(marked):
            axes.plot(*marked.T, linestyle="", label=label, **_MARKS[label])
    axes.set(**{f"{name}label": name for name in "xyz"[:shown]})
    axes.set_aspect("equal", adjustable="datalim")
    axes.legend(loc="upper right", fontsize="small")
    return axes


def _axes(given: Any, size: int) -> Axes:
    target = matplotlib_module("pyplot").figure() if given is None else given
    if hasattr(target, "add_subplot"):
        target = target.add_subplot(projection="3d" if size == 3 else None)
        if size == 3:
            target.set_box_aspect(None, zoom=0.9)  # or the z label falls off the page
    return target  # type: ignore[no-any-return]


def _segments(model: Model, places: dict[Space, Array]) -> dict[str, Array]:
    """The ends (edges, 2, coordinates) by kind. Odometry joins poses that follow each other."""
    found: dict[str, list[Array]] = {label: [] for label in _LINES}
    for plate in model.plates:
        channels = zip(plate.factor.spaces, plate.ids, strict=True)
        ends = [(space, as_array(ids)) for space, ids in channels if space in places]
        if len(ends) != 2:
            continue
        segments = np.stack([places[space][ids] for space, ids in ends], axis=1)
        if all(space.curved for space, _ in ends):
            following = np.abs(ends[0][1] - ends[1][1]) == 1
            found["odometry"].append(segments[following])
            found["loop closures"].append(segments[~following])
        else:
            found["sightings"].append(segments)
    return {label: np.concatenate(own) for label, own in found.items() if any(map(len, own))}


def _marks(model: Model, places: dict[Space, Array]) -> dict[str, Array]:
    marks = {"poses" if space.curved else "landmarks": own for space, own in places.items()}
    held = [own[model.populations[space].known()] for space, own in places.items()]
    return {**marks, "held": np.concatenate(held)}


def _draw_lines(axes: Any, segments: Array, label: str) -> None:
    if segments.shape[-1] == 3:
        from mpl_toolkits.mplot3d.art3d import Line3DCollection

        axes.add_collection3d(Line3DCollection(segments, label=label, **_LINES[label]))
    else:
        lines = matplotlib_module("collections").LineCollection
        axes.add_collection(lines(segments, label=label, **_LINES[label]))
