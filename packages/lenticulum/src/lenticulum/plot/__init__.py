"""Pictures. Drawing needs matplotlib, which comes with ``lenticulum[plot]``."""

from lenticulum.plot.maps import draw_map

__all__ = ["draw_map"]
