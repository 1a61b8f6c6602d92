"""Choosing a route to the posterior, and reporting honestly on it."""

from __future__ import annotations

import copy
from collections.abc import Sequence

import numpy as np

from lenticulum_core import ConvergenceError, NoRuleError, Site, TooLargeError
from lenticulum_core.arrays import Seed
from mycelium.assignment import Assignment
from mycelium.convergence import Progress
from mycelium.fusion import Fuser, Fusion
from mycelium.graph import FactorGraph
from mycelium.messages import Messages
from mycelium.model import Model
from mycelium.passing import Engine, run
from mycelium.posterior import Posterior
from mycelium.projection import ProjectedMessages
from mycelium.schedules import ResidualSchedule, Schedule, TreeSchedule
from mycelium.wiring import Wiring

_DEEPEST_TREE = 500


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
    return _solve(graph, _frozen(graph), schedule, exact, Progress(tol, max_sweeps), rng, fusers)


def most_probable(
    graph: FactorGraph,
    *,
    schedule: Schedule | None = None,
    exact: bool = False,
    tol: float = 1e-6,
    max_sweeps: int | None = None,
    fusers: Sequence[Fuser] = (),
) -> Assignment:
    """One jointly best assignment, by the routes of :func:`infer` with ``fusers`` that maximise."""
    model = _frozen(graph)
    try:
        posterior = _solve(graph, model, schedule, exact, Progress(tol, max_sweeps), 0, fusers)
    except ConvergenceError as error:
        if error.posterior is not None:
            error.posterior = Assignment(graph, model, error.posterior)
        raise
    return Assignment(graph, model, posterior)


def propagate(
    graph: FactorGraph,
    schedule: Schedule | None = None,
    *,
    tol: float = 1e-6,
    max_sweeps: int | None = None,
    rng: Seed = 0,
) -> Posterior:
    """Pass messages on the graph as written, and return what comes of it, converged or not.

    Without a schedule, a tree gets TreeSchedule and any other graph ResidualSchedule.
    """
    return _pass_messages(
        graph, _frozen(graph), schedule, Progress(tol, max_sweeps), rng, False, ()
    )


def _solve(
    graph: FactorGraph,
    model: Model,
    schedule: Schedule | None,
    exact: bool,
    progress: Progress,
    rng: Seed,
    fusers: Sequence[Fuser],
) -> Posterior:
    if exact:
        _require_exact_factors(model)
    owners = {next((f for f in fusers if f.handles(space)), None) for space in model.populations}
    posterior = None
    if schedule is None and None not in owners:
        starts = [plate.factor.sites() for plate in model.plates]
        if None in starts and (tree := _by_tree_messages(graph, model, progress, rng)):
            posterior, progress = tree
        try:
            posterior = posterior or _fuse(graph, model, starts, fusers, progress, rng)
        except TooLargeError:
            if exact or not all(owner and owner.may_approximate for owner in owners):
                raise
    if posterior is None:
        engines = [owner for owner in owners if owner and len(owners) == 1]
        posterior = _pass_messages(graph, model, schedule, progress, rng, exact, engines)
    if not posterior.converged and not progress.capped:
        advice = "Leave the schedule out, change its damping, or set" if schedule else "Set"
        raise ConvergenceError(
            f"{progress.explain()}. {advice} max_sweeps to accept what there is.", posterior
        )
    if exact and not posterior.exact:
        raise NoRuleError("exact=True, but this graph has only an approximate answer")
    return posterior


def _by_tree_messages(
    graph: FactorGraph, model: Model, progress: Progress, rng: Seed
) -> tuple[Posterior, Progress] | None:
    """Plain messages keep beliefs in their own types, so a small tree tries them first."""
    wiring, progress = Wiring(model), copy.deepcopy(progress)
    rounds = wiring.peel()
    if rounds is None or len(rounds[0]) > _DEEPEST_TREE:
        return None
    try:
        posterior = _pass_messages(graph, model, None, progress, rng, False, ())
    except NoRuleError:
        return None
    return (posterior, progress) if posterior.converged or progress.failure is None else None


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
    fusers: Sequence[Fuser],
) -> Posterior:
    if not (schedule is None or isinstance(schedule, Schedule)):
        raise TypeError(f"schedule must be one such as FloodingSchedule(), not {schedule!r}")
    wiring = Wiring(model)
    tree = wiring.peel() is not None
    if exact and not tree:
        raise NoRuleError(
            "exact=True, but plain message passing is not exact on a graph with loops"
        )
    chosen = schedule or (TreeSchedule() if tree else ResidualSchedule())
    exact_factors = all(plate.factor.exact for plate in model.plates)
    exact_rules = tree and chosen.damping == 0 and exact_factors
    engine = _fast_engine(wiring, fusers, tree) if exact_factors else None
    engine = engine or Messages(wiring, _seed(rng), tree=tree)
    run(engine, chosen, progress, final=exact_rules and chosen.one_sweep, adapt=schedule is None)
    return Posterior(
        graph,
        engine,
        method=type(chosen).__name__,
        # On a tree, undamped messages come to a dead stop, and nothing short of that is exact.
        exact=exact_rules and progress.steps[-1] < 1e-12 and not engine.approximate,
        converged=progress.converged,
        sweeps=len(progress.steps),
    )


def _fast_engine(wiring: Wiring, fusers: Sequence[Fuser], tree: bool) -> Engine | None:
    starts = [plate.factor.sites() or () for plate in wiring.model.plates] if fusers else [()]
    if any(len(sites) != 1 for sites in starts):
        return None
    return fusers[0].engine(wiring, [sites[0] for sites in starts], tree=tree)
