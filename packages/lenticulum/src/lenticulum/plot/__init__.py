"""Pictures. Drawing needs matplotlib, which comes with ``lenticulum[plot]``."""

from lenticulum.plot.bands import draw_band
from lenticulum.plot.beliefs import draw_belief, draw_density, draw_table
from lenticulum.plot.convergence import draw_convergence
from lenticulum.plot.graphs import draw_graph
from lenticulum.plot.maps import draw_map
from lenticulum.plot.plane import draw_ellipses, draw_particles

__all__ = [
    "draw_band",
    "draw_belief",
    "draw_convergence",
    "draw_density",
    "draw_ellipses",
    "draw_graph",
    "draw_map",
    "draw_particles",
    "draw_table",
]
