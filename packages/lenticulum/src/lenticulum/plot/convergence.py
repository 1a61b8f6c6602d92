"""How an iteration approached its fixed point."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from lenticulum.plot.canvas import axes_for, next_colour, plain
from lenticulum.plot.figures import matplotlib_module
from mycelium import Assignment, Posterior, Sweep

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def draw_convergence(
    result: Posterior | Assignment | Sequence[Sweep],
    *,
    label: str | None = None,
    color: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw how far each sweep moved the beliefs and, dashed, the estimated distance that was left.

    ``result`` may also be the sweeps that a callback collected. The scale is logarithmic, so a
    step that is 0 or unknown leaves a gap.
    """
    history = result.history if isinstance(result, Posterior | Assignment) else result
    if not (isinstance(history, Sequence) and all(isinstance(own, Sweep) for own in history)):
        raise TypeError(f"expected a result of infer or its sweeps, not {type(result).__name__}")
    sizes = np.array([(own.step, own.distance) for own in history]).reshape(-1, 2)
    sizes[~((sizes > 0) & (sizes < np.inf))] = np.nan
    numbers, prefix = np.arange(1, len(sizes) + 1), "" if label is None else f"{plain(label)}: "
    ax = axes_for(ax)
    color = next_colour(ax, color)
    ax.plot(numbers, sizes[:, 0], ".-", color=color, markersize=4, label=f"{prefix}step")
    ax.plot(numbers, sizes[:, 1], "--", color=color, linewidth=1, label=f"{prefix}distance left")
    if np.isnan(sizes).all():
        ax.text(0.5, 0.5, "no steps to show", ha="center", transform=ax.transAxes)
    else:
        ax.set_yscale("log")
    ax.set(xlabel="sweep", ylabel="change in the beliefs")
    ax.xaxis.set_major_locator(matplotlib_module("ticker").MaxNLocator(integer=True))
    ax.legend(fontsize="small")
    return ax
