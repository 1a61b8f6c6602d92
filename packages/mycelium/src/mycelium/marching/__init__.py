"""A start for Gauss–Newton that follows the graph outwards from its priors, as a filter would.

It takes Python steps, so it runs only after a start from the linear factors alone has gone wrong,
which :func:`fits` can tell.
"""

from mycelium.marching.fit import fits
from mycelium.marching.stretches import march

__all__ = ["fits", "march"]
