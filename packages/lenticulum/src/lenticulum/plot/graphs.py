"""A factor graph, with its arrays drawn as plates."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from lenticulum.plot.canvas import VERBATIM, axes_for
from lenticulum.plot.diagram import Diagram, Edge, Node, diagram_of
from lenticulum.plot.figures import matplotlib_module
from lenticulum.plot.layout import PADDING, places_of, plates_of
from lenticulum_core.arrays import Array
from mycelium import FactorGraph, Variable

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# In points and inches, before the picture is scaled to its axes.
_FONT, _SMALL_FONT, _SQUARE, _RADIUS, _MARGIN = 11.0, 8.5, 0.055, 0.17, 0.25
_LARGEST_FIGURE = 18


def draw_graph(
    graph: FactorGraph,
    *,
    around: Variable | str | Iterable[Variable | str] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw variables as rounded nodes, shaded where observed, and factors as squares.

    An array is one node, on a plate that gives its shape. An edge says which elements it meets,
    and has an arrow if the factor is a distribution over them. ``around`` keeps only the factors
    of some variables.
    """
    if not isinstance(graph, FactorGraph):
        raise TypeError(f"expected a FactorGraph, not {type(graph).__name__}")
    chosen = [around] if isinstance(around, Variable | str) else around
    names = None if chosen is None else {graph[own].name for own in chosen}  # type: ignore[index]
    diagram = diagram_of(graph.freeze(), names)
    bodies = np.array([_body(node) for node in diagram.nodes]).reshape(-1, 2)
    halves = np.array(list(map(_room, diagram.nodes, bodies))).reshape(-1, 2)
    places = places_of(diagram, halves)
    ax, scale = _fitted(ax, places, halves)
    for text, corners in plates_of(diagram, places, halves):
        _draw_plate(ax, text, corners, scale)
    _draw_edges(ax, diagram, places, bodies, scale)
    for node, place, body in zip(diagram.nodes, places, bodies, strict=True):
        _draw_node(ax, node, place, body, scale)
    if diagram.unnamed:
        note = f"unnamed factors: {diagram.unnamed}"
        ax.text(0, 0, note, transform=ax.transAxes, size=_FONT * scale, color="0.4", **VERBATIM)
    return ax


def _half_width(text: str, points: float) -> float:
    font = matplotlib_module("font_manager").FontProperties(size=points)
    measure = matplotlib_module("textpath").text_to_path.get_text_width_height_descent
    return float(measure(text, font, ismath=False)[0]) / 144 if text else 0.0


def _body(node: Node) -> tuple[float, float]:
    """Half the width and height of its shape."""
    if node.is_factor:
        return _SQUARE, _SQUARE
    return max(_RADIUS, _half_width(node.text, _FONT) + 0.1), _RADIUS


def _room(node: Node, body: Array) -> Array:
    """The same with a factor's name, and with a plate."""
    if node.is_factor and node.text:
        body = np.array([_half_width(node.text, _SMALL_FONT), 0.2])
    if not node.plate:
        return body
    return np.array([max(body[0] + PADDING, _half_width(node.plate, _FONT)), body[1] + PADDING])


def _fitted(ax: Axes | None, places: Array, halves: Array) -> tuple[Axes, float]:
    """Axes that hold the picture, and the inches on them of one of its own."""
    low = (places - halves).min(axis=0, initial=0) - _MARGIN
    high = (places + halves).max(axis=0, initial=0) + _MARGIN
    size = high - low
    ax = axes_for(ax, tuple(size * min(1, _LARGEST_FIGURE / size.max()) + 0.3))
    available = ax.get_position(original=True).transformed(ax.figure.transSubfigure)
    ax.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]), aspect="equal")
    ax.set_axis_off()
    return ax, float((np.array(available.size) / ax.figure.dpi / size).min())


def _draw_plate(ax: Axes, text: str, corners: Array, scale: float) -> None:
    (left, bottom), (right, top) = corners
    plate = matplotlib_module("patches").Rectangle((left, bottom), right - left, top - bottom)
    plate.set(facecolor="#f2f6fa", edgecolor="#7f9ab5", linewidth=0.8, zorder=0)
    ax.add_patch(plate)
    style = {"size": _SMALL_FONT * scale, "color": "#3d6185", **VERBATIM}
    ax.text(right - 0.04, bottom + 0.02, text, ha="right", va="bottom", **style)


def _draw_edges(ax: Axes, diagram: Diagram, places: Array, bodies: Array, scale: float) -> None:
    parallel: dict[tuple[int, int], list[Edge]] = {}
    for edge in diagram.edges:
        parallel.setdefault((edge.factor, edge.variable), []).append(edge)
    for (factor, variable), edges in parallel.items():
        for number, edge in enumerate(edges):
            bend = 0.5 * (number - (len(edges) - 1) / 2)
            _draw_edge(ax, edge, places[[factor, variable]], bodies[variable], bend, scale)


def _draw_edge(ax: Axes, edge: Edge, ends: Array, body: Array, bend: float, scale: float) -> None:
    """A parabola from the factor to the rim of the variable."""
    start, centre = ends
    control = (start + centre) / 2 + bend * (centre - start)[::-1] * [1, -1]
    t = np.linspace(0, 1, 200)[:, None]
    curve = (1 - t) ** 2 * start + 2 * t * (1 - t) * control + t**2 * centre
    beyond_core = np.maximum(np.abs(curve - centre) - (body - _RADIUS), 0)
    curve = curve[: max(2, np.count_nonzero(np.hypot(*beyond_core.T) > _RADIUS))]
    ax.plot(*curve.T, color="0.35", linewidth=0.9 * min(scale, 1), zorder=1)
    if edge.is_output:
        ahead = (curve[-1] - curve[-2]) / np.linalg.norm(curve[-1] - curve[-2])
        base, side = curve[-1] - 0.11 * ahead, 0.04 * ahead[::-1] * [1, -1]
        ax.fill(*np.array([curve[-1], base + side, base - side]).T, color="0.35", linewidth=0)
    if edge.text:
        box = {"facecolor": "white", "edgecolor": "none", "pad": 0.5}
        style = {"size": _SMALL_FONT * scale, "color": "0.3", "bbox": box, **VERBATIM}
        x, y = curve[len(curve) * 3 // 5]
        ax.text(x, y, edge.text, ha="center", va="center", **style)


def _draw_node(ax: Axes, node: Node, place: Array, body: Array, scale: float) -> None:
    shade = "0.75" if node.observed == 1 else "0.89" if node.observed else "white"
    outline = "square,pad=0" if node.is_factor else f"round,pad=0,rounding_size={_RADIUS}"
    shape = matplotlib_module("patches").FancyBboxPatch(place - body, *(2 * body), outline)
    shape.set(facecolor="0.15" if node.is_factor else shade, edgecolor="0.15", zorder=2)
    ax.add_patch(shape)
    style: dict[str, Any] = {"ha": "center", "va": "center", "color": "black", **VERBATIM}
    x, y = place
    if not node.is_factor:
        ax.text(x, y, node.text, size=_FONT * scale, **style)
    elif node.text:
        halo = matplotlib_module("patheffects").withStroke(linewidth=2, foreground="white")
        ax.text(x, y + 0.15, node.text, size=_SMALL_FONT * scale, path_effects=[halo], **style)
