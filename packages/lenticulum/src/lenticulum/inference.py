"""``infer`` and ``most_probable``, with this package's exact solvers plugged in."""

from __future__ import annotations

from collections.abc import Callable
from numbers import Real

import mycelium
from lenticulum.fusers import GaussianFuser, TableFuser
from lenticulum_core.arrays import Seed
from mycelium import Assignment, FactorGraph, Fuser, Posterior, Schedule, Sweep
from mycelium.inference import Start


def infer(
    graph: FactorGraph,
    *,
    schedule: Schedule | None = None,
    exact: bool = False,
    tol: float = 1e-6,
    max_sweeps: int | None = None,
    rng: Seed = 0,
    start: Start = None,
    power: float = 1.0,
    max_components: int | None = None,
    callback: Callable[[Sweep], object] | None = None,
    progress: bool | None = None,
    max_memory: float | None = None,
) -> Posterior:
    """The posterior of every variable: exact wherever it can be, and saying so where it is not.

    Args:
        schedule: asks for plain message passing on the graph as written, instead of elimination.
        exact: raise rather than approximate.
        tol: how close an iteration must come to its fixed point, in standard deviations or
            relative to each probability.
        max_sweeps: stop there and return, with ``converged`` telling the truth. Without it, an
            iteration that does not converge raises ConvergenceError.
        rng: the seed or generator for messages that are sampled.
        start: an earlier result to resume from, of this graph before it grew or of one built the
            same way; or a dict of beliefs or values to begin with, by variable.
        max_components: the most cases of switches and mixtures that are tried one by one, by
            default 1,024, and the most components in a message, by default 32.
        power: the share of each site that expectation propagation takes out at a time.
        callback: called with a Sweep after each one. Raising StopIteration acts as ``max_sweeps``.
        progress: whether to show a line on stderr; by default, on a terminal after two seconds.
        max_memory: the bytes that an elimination may need: by default half of the machine's for
            Gaussians and 4 GiB for tables. Past that, Gaussians raise TooLargeError and tables
            pass messages instead. Either is decided before allocating.
    """
    fusers = _fusers(max_memory, maximise=False)
    return mycelium.infer(
        graph,
        schedule=schedule,
        exact=exact,
        tol=tol,
        max_sweeps=max_sweeps,
        rng=rng,
        start=start,
        power=power,
        max_components=max_components,
        callback=callback,
        progress=progress,
        fusers=fusers,
    )


def most_probable(
    graph: FactorGraph,
    *,
    schedule: Schedule | None = None,
    exact: bool = False,
    tol: float = 1e-6,
    max_sweeps: int | None = None,
    start: Start = None,
    max_components: int | None = None,
    max_memory: float | None = None,
) -> Assignment:
    """One jointly best value for all the variables, by max-product. The options are ``infer``'s."""
    fusers = _fusers(max_memory, maximise=True)
    return mycelium.most_probable(
        graph,
        schedule=schedule,
        exact=exact,
        tol=tol,
        max_sweeps=max_sweeps,
        start=start,
        max_components=max_components,
        fusers=fusers,
        summing=_fusers(max_memory, maximise=False),
    )


def _fusers(max_memory: float | None, *, maximise: bool) -> list[Fuser]:
    if max_memory is not None and not (isinstance(max_memory, Real) and max_memory > 0):
        raise ValueError(f"max_memory is {max_memory!r}; it must be a positive number of bytes")
    return [GaussianFuser(max_memory), TableFuser(max_memory, maximise)]
