"""``infer``, with this package's exact solvers plugged in."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import mycelium
from lenticulum_core import Real, Site, Space
from lenticulum_core.arrays import Seed
from mycelium import FactorGraph, Fused, Posterior, Schedule
from mycelium.model import Group, Model


@dataclass(frozen=True)
class GaussianFuser:
    """Compiled square-root elimination, for all the variables in Real spaces."""

    max_memory: float | None = None

    def handles(self, space: Space) -> bool:
        return isinstance(space, Real)

    def fuse(self, model: Model, groups: Sequence[Group], sites: Sequence[Site]) -> Fused:
        from lenticulum.gaussian.fused import FusedGaussians  # numba takes long to import

        return FusedGaussians(model, groups, sites, self.max_memory)


def infer(
    graph: FactorGraph,
    *,
    schedule: Schedule | None = None,
    exact: bool = False,
    tol: float = 1e-6,
    max_sweeps: int | None = None,
    rng: Seed = 0,
    max_memory: float | None = None,
) -> Posterior:
    """The posterior of every variable: exact wherever it can be, and saying so where it is not.

    Args:
        schedule: asks for plain message passing on the graph as written, instead of elimination.
        exact: raise NoRuleError rather than approximate.
        tol: how close an iteration must come to its fixed point, in standard deviations.
        max_sweeps: stop there and return, with ``converged`` telling the truth. Without it, an
            iteration that does not converge raises ConvergenceError.
        rng: the seed or generator for messages that are sampled.
        max_memory: in bytes, by default half of the machine's. An elimination that needs more
            raises TooLargeError before it allocates.
    """
    if max_memory is not None and not max_memory > 0:
        raise ValueError(f"max_memory is {max_memory}; it must be a positive number of bytes")
    return mycelium.infer(
        graph,
        schedule=schedule,
        exact=exact,
        tol=tol,
        max_sweeps=max_sweeps,
        rng=rng,
        fusers=[GaussianFuser(max_memory)],
    )
