"""Choosing a route to the posterior, and reporting honestly on it."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from lenticulum_core import ConvergenceError, ImproperBeliefError, NoRuleError, Site
from lenticulum_core.arrays import Seed
from mycelium.convergence import Progress
from mycelium.fusion import Fuser, Fusion
from mycelium.graph import FactorGraph
from mycelium.messages import Messages
from mycelium.model import Model
from mycelium.posterior import Posterior
from mycelium.projection import ProjectedMessages
from mycelium.schedules import FloodingSchedule, Schedule, TreeSchedule
from mycelium.wiring import Wiring


def infer(
    graph: FactorGraph,
    *,
    schedule: Schedule | None = None,
    exact: bool = False,
    tol: float = 1e-6,
    max_sweeps: int | None = None,
    rng: Seed = 0,
    fusers: Sequence[Fuser] = (),
) -> Posterior:
    """The posterior of every variable: exact wherever it can be, and saying so where it is not.

    Sites that ``fusers`` handle are solved by elimination. Naming a ``schedule`` asks for plain
    message passing instead. ``exact=True`` refuses to approximate. An iteration runs until the
    fixed point is within ``tol`` standard deviations or raises ConvergenceError; if you set
    ``max_sweeps`` it returns either way, and ``converged`` tells which.
    """
    model, progress = _frozen(graph), Progress(tol, max_sweeps)
    if exact:
        _require_exact_factors(model)
    fusable = schedule is None and all(
        any(fuser.handles(space) for fuser in fusers) for space in model.populations
    )
    starts = [plate.factor.sites() for plate in model.plates] if fusable else []
    if fusable and (None not in starts or Wiring(model).peel() is None):
        posterior = _fuse(graph, model, starts, fusers, progress, rng)
    else:
        posterior = _pass_messages(graph, model, schedule, progress, rng, exact)
    if not posterior.converged and max_sweeps is None:
        advice = (
            "Leave the schedule out, or give it damping" if schedule else "Add informative priors"
        )
        raise ConvergenceError(
            f"{progress.explain()}. {advice}; or set max_sweeps to accept what there is.", posterior
        )
    if exact and not posterior.exact:
        raise NoRuleError("exact=True, but this graph has only an approximate answer")
    return posterior


def propagate(
    graph: FactorGraph,
    schedule: Schedule | None = None,
    *,
    tol: float = 1e-6,
    max_sweeps: int | None = None,
    rng: Seed = 0,
) -> Posterior:
    """Pass messages on the graph as written, and return what comes of it, converged or not.

    Without a schedule, a tree gets TreeSchedule and any other graph damped flooding.
    """
    return _pass_messages(graph, _frozen(graph), schedule, Progress(tol, max_sweeps), rng, False)


def _frozen(graph: FactorGraph) -> Model:
    if not isinstance(graph, FactorGraph):
        raise TypeError(f"expected a FactorGraph, not {type(graph).__name__}")
    return graph.freeze()


def _require_exact_factors(model: Model) -> None:
    for plate in model.plates:
        if not plate.factor.exact:
            raise NoRuleError(f"exact=True, but {model.describe(plate, 0)} only approximates")


def _seed(rng: Seed) -> int:
    return int(np.random.default_rng(rng).integers(2**63))


def _fuse(
    graph: FactorGraph,
    model: Model,
    starts: list[Sequence[Site] | None],
    fusers: Sequence[Fuser],
    progress: Progress,
    rng: Seed,
) -> Posterior:
    plates = [
        plate if sites else plate._replace(factor=ProjectedMessages(plate.factor, _seed(rng)))
        for plate, sites in zip(model.plates, starts, strict=True)
    ]
    sites = [own or plate.factor.sites() or () for plate, own in zip(plates, starts, strict=True)]
    fusion = Fusion(model._replace(plates=plates), fusers, sites)
    fusion.settle(progress)
    return Posterior(
        graph,
        fusion,
        method="elimination",
        exact=all(plate.factor.exact for plate in plates),
        converged=progress.converged,
        sweeps=len(progress.steps),
    )


def _pass_messages(
    graph: FactorGraph,
    model: Model,
    schedule: Schedule | None,
    progress: Progress,
    rng: Seed,
    exact: bool,
) -> Posterior:
    if not (schedule is None or isinstance(schedule, Schedule)):
        raise TypeError(f"schedule must be one such as FloodingSchedule(), not {schedule!r}")
    wiring = Wiring(model)
    tree = wiring.peel() is not None
    if exact and not tree:
        raise NoRuleError(
            "exact=True, but plain message passing is not exact on a graph with loops"
        )
    schedule = schedule or (TreeSchedule() if tree else FloodingSchedule(damping=0.5))
    exact_rules = tree and schedule.damping == 0 and all(p.factor.exact for p in model.plates)
    steps = schedule.steps(wiring)
    messages = Messages(wiring, _seed(rng))
    # On a tree, undamped messages come to a dead stop, so nothing short of that counts as exact.
    while progress.running:
        with np.errstate(over="ignore", invalid="ignore"):
            messages.sweep(steps, schedule.damping)
            final = exact_rules and schedule.one_sweep
            progress.record(0.0 if final else messages.last_step())
        if messages.stuck and final:
            raise ImproperBeliefError(
                f"the total precision is indefinite around {messages.stuck}. Add a prior there."
            )
        if messages.stuck and not progress.running:
            progress.failure = f"the message from {messages.stuck} has no finite integral"
    return Posterior(
        graph,
        messages,
        method=type(schedule).__name__,
        exact=exact_rules and progress.steps[-1] < 1e-12 and not messages.pools.table.approximate,
        converged=progress.converged,
        sweeps=len(progress.steps),
    )
