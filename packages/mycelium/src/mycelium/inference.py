"""Choosing a route to the posterior, and reporting honestly on it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import closing
from typing import NamedTuple

import numpy as np

from lenticulum_core import ConvergenceError, NoRuleError, Site, TooLargeError
from lenticulum_core.arrays import Seed
from mycelium.assignment import Assignment
from mycelium.convergence import Progress, Sweep
from mycelium.fusion import Fuser, Fusion
from mycelium.graph import FactorGraph
from mycelium.messages import Messages
from mycelium.model import Model
from mycelium.passing import Engine, run
from mycelium.posterior import Posterior
from mycelium.projection import ProjectedMessages
from mycelium.schedules import ResidualSchedule, Schedule, TreeSchedule
from mycelium.settling import settle
from mycelium.wiring import Wiring

_DEEPEST_TREE = 500


class _Request(NamedTuple):
    """A graph, frozen, and how the caller wants it solved."""

    graph: FactorGraph
    model: Model
    progress: Progress
    schedule: Schedule | None = None
    exact: bool = False
    rng: Seed = 0
    fusers: Sequence[Fuser] = ()
    power: float = 1.0
    start: Posterior | None = None


def infer(
    graph: FactorGraph,
    *,
    schedule: Schedule | None = None,
    exact: bool = False,
    tol: float = 1e-6,
    max_sweeps: int | None = None,
    rng: Seed = 0,
    start: Posterior | None = None,
    power: float = 1.0,
    callback: Callable[[Sweep], object] | None = None,
    progress: bool | None = None,
    fusers: Sequence[Fuser] = (),
) -> Posterior:
    """The posterior of every variable: exact wherever it can be, and saying so where it is not.

    Sites that ``fusers`` handle are solved by elimination. Naming a ``schedule`` asks for plain
    message passing instead. ``exact=True`` refuses to approximate. An iteration runs until the
    fixed point is within ``tol`` standard deviations or raises ConvergenceError; if you set
    ``max_sweeps`` it returns either way, and ``converged`` tells which. It resumes from ``start``,
    and reports each sweep to ``callback``. A ``power`` below 1 asks for power EP.
    """
    model, judge = _frozen(graph), Progress(tol, max_sweeps, callback, progress)
    if not 0 < power <= 1:
        raise ValueError(f"power is {power}; it must be above 0 and at most 1")
    if power != 1 and schedule is not None:
        raise ValueError("power EP runs beside elimination: give either power or a schedule")
    if start is not None:
        _check_start(graph, start)
    return _solve(_Request(graph, model, judge, schedule, exact, rng, fusers, power, start))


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
        posterior = _solve(
            _Request(graph, model, Progress(tol, max_sweeps), schedule, exact, 0, fusers)
        )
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
    request = _Request(graph, _frozen(graph), Progress(tol, max_sweeps), schedule, rng=rng)
    with closing(request.progress):
        return _pass_messages(request)


def _solve(request: _Request) -> Posterior:
    if request.exact:
        _require_exact_factors(request.model)
    with closing(request.progress) as progress:
        posterior = _by_best_route(request)
    if not posterior.converged and not progress.capped:
        advice = "Leave the schedule out, change its damping, or set" if request.schedule else "Set"
        raise ConvergenceError(
            f"{progress.explain()}. {advice} max_sweeps to accept what there is.", posterior
        )
    if request.exact and not posterior.exact:
        raise NoRuleError("exact=True, but this graph has only an approximate answer")
    return posterior


def _by_best_route(request: _Request) -> Posterior:
    model, fusers = request.model, request.fusers
    owners = {next((f for f in fusers if f.handles(space)), None) for space in model.populations}
    if request.schedule is None and None not in owners:
        starts = [plate.factor.sites() for plate in model.plates]
        if None in starts and request.power == 1 and (posterior := _by_tree_messages(request)):
            return posterior
        try:
            request.progress.reset()
            return _fuse(request, starts)
        except TooLargeError:
            if request.exact or not all(owner and owner.may_approximate for owner in owners):
                raise
    engines = [owner for owner in owners if owner and len(owners) == 1]
    return _pass_messages(request._replace(fusers=engines))


def _by_tree_messages(request: _Request) -> Posterior | None:
    """Plain messages keep beliefs in their own types, so a small tree tries them first."""
    rounds = Wiring(request.model).peel()
    if rounds is None or len(rounds[0]) > _DEEPEST_TREE:
        return None
    try:
        posterior = _pass_messages(request._replace(exact=False, fusers=()))
    except NoRuleError:
        return None
    return posterior if posterior.converged or request.progress.failure is None else None


def _check_start(graph: FactorGraph, start: Posterior) -> None:
    if not isinstance(start, Posterior):
        raise TypeError(f"start must be an earlier result of infer, not {type(start).__name__}")
    for name in start:
        if name not in graph:
            raise ValueError(f"start is the result of another model, which has a variable {name!r}")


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


def _fuse(request: _Request, starts: list[Sequence[Site] | None]) -> Posterior:
    model, progress = request.model, request.progress
    plates = [
        plate
        if sites
        else plate._replace(factor=ProjectedMessages(plate.factor, _seed(request.rng)))
        for plate, sites in zip(model.plates, starts, strict=True)
    ]
    sites = [own or plate.factor.sites() or () for plate, own in zip(plates, starts, strict=True)]
    earlier = request.start and request.start.answers
    fusion = Fusion(
        model._replace(plates=plates),
        request.fusers,
        sites,
        request.power,
        earlier if isinstance(earlier, Fusion) else None,
    )
    settle(fusion, progress)
    return Posterior(
        request.graph,
        fusion,
        method="elimination",
        exact=all(plate.factor.exact for plate in plates),
        converged=progress.converged,
        sweeps=len(progress.steps),
    )


def _pass_messages(request: _Request) -> Posterior:
    schedule, progress = request.schedule, request.progress
    if not (schedule is None or isinstance(schedule, Schedule)):
        raise TypeError(f"schedule must be one such as FloodingSchedule(), not {schedule!r}")
    wiring = Wiring(request.model)
    tree = wiring.peel() is not None
    if request.exact and not tree:
        raise NoRuleError(
            "exact=True, but plain message passing is not exact on a graph with loops"
        )
    chosen = schedule or (TreeSchedule() if tree else ResidualSchedule())
    exact_factors = all(plate.factor.exact for plate in request.model.plates)
    exact_rules = tree and chosen.damping == 0 and exact_factors
    engine = _fast_engine(wiring, request.fusers, tree) if exact_factors else None
    engine = engine or Messages(wiring, _seed(request.rng), tree=tree)
    if request.start is not None and not exact_rules:
        engine.resume(request.start.answers)
    run(engine, chosen, progress, final=exact_rules and chosen.one_sweep, adapt=schedule is None)
    return Posterior(
        request.graph,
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
