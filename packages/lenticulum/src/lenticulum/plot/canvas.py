"""What every picture starts from: axes, a colour, and text that stays as it was written."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from lenticulum.plot.figures import matplotlib_module
from lenticulum_core import Belief, marginalize

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# For text that we place ourselves.
VERBATIM: dict[str, Any] = {"parse_math": False, "usetex": False}


def axes_for(ax: Axes | None, size: tuple[float, float] | None = None) -> Axes:
    """The axes that were given, or those of a new figure of pyplot's."""
    if ax is None:
        ax = matplotlib_module("pyplot").subplots(figsize=size, layout="constrained")[1]
    return ax


def next_colour(ax: Axes, given: Any) -> Any:
    """The colour that was given, or the next in the cycle of the axes' lines."""
    if given is not None:
        return given
    (line,) = ax.plot([], [])
    line.remove()
    return line.get_color()


def plain(text: object) -> str:
    """For text that matplotlib places later, as in a legend or on a tick.

    It reads dollar signs as formulas, and leaves labels that start with "_" out of legends.
    """
    if text is None:
        return ""
    written = str(text).replace("$", r"\$")
    return "\N{ZERO WIDTH SPACE}" + written if written.startswith("_") else written


def checked_belief(belief: object) -> Belief:
    """The belief itself, if it is one."""
    if not isinstance(belief, Belief):
        raise TypeError(f"expected a belief, such as post[x], not {type(belief).__name__}")
    return belief


def checked_probability(probability: float) -> float:
    """The share of a belief that a band or an ellipse is to hold."""
    if not 0 < probability < 1:
        raise ValueError(f"probability is {probability}; it must be between 0 and 1")
    return probability


def part_of(belief: Belief, coordinates: list[int]) -> Belief:
    """The belief about some coordinates; for a pose, those of its position in the world."""
    size = belief.space.dimension
    if not all(0 <= coordinate < size for coordinate in coordinates):
        raise ValueError(f"a belief on {belief.space} has no coordinates {coordinates}")
    return belief if coordinates == list(range(size)) else marginalize(belief, coordinates)
