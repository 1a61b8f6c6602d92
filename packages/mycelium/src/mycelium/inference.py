"""``infer`` and its relatives: checking a request, and reporting honestly on the outcome."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from numbers import Real
from typing import Any

from lenticulum_core import (
    Choice,
    ConvergenceError,
    ImproperBeliefError,
    NoRuleError,
    Prior,
    Reads,
)
from lenticulum_core.arrays import Seed
from lenticulum_core.mixtures.projected import ProjectedChoice
from lenticulum_core.spaces import is_continuous
from mycelium.branches.cases import given_data
from mycelium.branches.climbing import Values, climb, likeliest
from mycelium.convergence import Progress, Sweep
from mycelium.descent.points import Given, points_of
from mycelium.descent.terrain import survey, terms_of
from mycelium.fusing.fusion import Fuser, Fusion
from mycelium.graphs.graph import FactorGraph
from mycelium.graphs.model import Model, Plate
from mycelium.graphs.variables import Variable, as_array
from mycelium.passing.schedules import Schedule
from mycelium.results.assignment import Assignment
from mycelium.results.posterior import Posterior
from mycelium.routes.by_descent import needs_descent
from mycelium.routes.by_fusion import fuse
from mycelium.routes.by_schedule import pass_messages
from mycelium.routes.choosing import by_best_route
from mycelium.routes.request import Request
from mycelium.starting import Guess, checked_guesses

Start = Posterior | Mapping[Variable | str, Any] | None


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
    if not (isinstance(power, Real) and 0 < power <= 1):
        raise ValueError(f"power is {power!r}; it must be above 0 and at most 1")
    if power != 1 and schedule is not None:
        raise ValueError("power EP runs beside elimination: give either power or a schedule")
    request = Request(graph, model, judge, schedule, exact, rng, fusers, power)
    return _solve(_with_options(request, start, max_components))


def most_probable(
    graph: FactorGraph,
    *,
    schedule: Schedule | None = None,
    exact: bool = False,
    tol: float = 1e-6,
    max_sweeps: int | None = None,
    start: Start = None,
    max_components: int | None = None,
    fusers: Sequence[Fuser] = (),
    summing: Sequence[Fuser] = (),
) -> Assignment:
    """One jointly best assignment, by the routes of :func:`infer` with ``fusers`` that maximise.

    Many switches or mixtures need marginals to start from, and so also fusers that are ``summing``.
    """
    model = _frozen(graph)
    for plate in model.plates:
        choice = plate.factor.as_choice()
        options = choice.options if choice else [plate.factor]
        if any(f.reads is Reads.CAVITIES for f in options) or _projected_prior(model, plate):
            raise NoRuleError(
                f"{model.describe(plate, 0)} matches means, and cannot find a mode. "
                "Use infer(graph)."
            )
    request = Request(
        graph, model, Progress(tol, max_sweeps), schedule, exact, 0, fusers, summing=summing
    )
    request = _with_options(request, start, max_components)
    try:
        best = _assignment(request, _solve(request))
    except ConvergenceError as error:
        if isinstance(error.posterior, Posterior):
            error.posterior = _assignment(request, error.posterior)
        raise
    if not (best.converged or request.progress.capped):
        raise ConvergenceError(
            f"the climb to a mode was still rising after {request.progress.limit} rounds. "
            "Set max_sweeps to go on for longer, or to accept what there is.",
            best,
        )
    return best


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
    request = Request(graph, _frozen(graph), Progress(tol, max_sweeps), schedule, rng=rng)
    with closing(request.progress):
        return pass_messages(request)


def misfit(graph: FactorGraph, values: Given = None) -> float:
    """Half the sum of the squared, whitened residuals of the continuous factors, or their losses.

    It is taken at a result's means, at values by variable, or by default at ``graph.start``.
    Variables without a value are placed by following the factors.
    """
    terms = terms_of(given_data(_frozen(graph))).values()
    return survey(list(terms), points_of(graph, values, complete=True)).cost


def _solve(request: Request) -> Posterior:
    for plate in request.model.plates if request.exact else ():
        if not plate.factor.exact:
            raise NoRuleError(
                f"exact=True, but {request.model.describe(plate, 0)} only approximates"
            )
    with closing(request.progress) as progress:
        posterior = None
        if request.start is not None:  # a start may be too far from the data to recover from
            with suppress(ConvergenceError, ImproperBeliefError):
                posterior = by_best_route(request)
        if posterior is None or not (
            posterior.converged or (progress.capped and not progress.failure)
        ):
            progress.reset()
            posterior = by_best_route(request._replace(start=None))
    if not posterior.converged and not progress.capped:
        advice = "Leave the schedule out, change its damping, or set" if request.schedule else "Set"
        raise ConvergenceError(
            f"{progress.explain()}. {advice} max_sweeps to accept what there is.", posterior
        )
    if request.exact and not posterior.exact:
        raise NoRuleError("exact=True, but this graph has only an approximate answer")
    return posterior


def _assignment(request: Request, posterior: Posterior) -> Assignment:
    """The best case of a switch is the mode. That of a mixture is only near it."""
    model, answers = given_data(request.model), posterior.answers
    choices = [plate.factor for plate in model.plates if isinstance(plate.factor, Choice)]
    exact = posterior.exact and all(_comparable(choice) for choice in choices)
    if request.exact and not exact:
        raise NoRuleError("exact=True, but the mode of a mixture is found by climbing")

    def best(part: Model, near: Values) -> Values:
        guesses = [Guess.everywhere(space, near[space]) for space in part.populations]
        return fuse(
            request._replace(model=part, progress=Progress(1e-8, None), start=None, guesses=guesses)
        ).mode()

    summed = (
        choices
        and isinstance(answers, Fusion)
        and any(isinstance(p.factor, ProjectedChoice) for p in answers.model.plates)
    )
    values = likeliest(model, answers) if summed else answers.mode()
    arrived = True
    if choices and not exact and not needs_descent(model):
        values, arrived = climb(model, values, best, request.progress.limit)
    assignment = Assignment(request.graph, request.model, posterior, values, exact=exact)
    assignment.converged &= arrived
    return assignment


def _comparable(choice: Choice) -> bool:
    """Whether its cases have modes of their own, and densities in the same units."""
    hard = {int((site.variances == 0).sum()) for site in choice.branches() or ()}
    return choice.count == 1 or (choice.labelled and len(hard) < 2)


def _with_options(request: Request, start: Start, max_components: int | None) -> Request:
    if max_components is not None and operator.index(max_components) < 1:
        raise ValueError(f"max_components is {max_components}; it must be at least 1")
    request = request._replace(max_components=max_components)
    if start is None and request.graph.start and request.schedule is None:
        start = dict(request.graph.start.items())
    if isinstance(start, Mapping):
        if request.schedule is not None:
            raise ValueError("a schedule starts from messages, so start must be an earlier result")
        return request._replace(guesses=checked_guesses(request.graph, start))
    if not (start is None or isinstance(start, Posterior)):
        raise TypeError(
            f"start must be an earlier result of infer or a dict, not {type(start).__name__}"
        )
    # This graph's own result may have variables that have been forgotten since.
    for name in () if start is None or start._owner is request.graph.identity else start:
        if name not in request.graph:
            raise ValueError(f"start is the result of another model, which has a variable {name!r}")
    return request._replace(start=start)


def _projected_prior(model: Model, plate: Plate) -> bool:
    """Whether it is a prior on an unknown, which the solvers would take as a Gaussian."""
    factor, space = plate.factor, plate.factor.spaces[0]
    if not isinstance(factor, Prior) or not is_continuous(space) or space.curved:
        return False
    if factor.as_choice() is not None or factor.sites() is not None:
        return False
    return not model.populations[space].known()[as_array(plate.ids[0])].all()


def _frozen(graph: FactorGraph) -> Model:
    if not isinstance(graph, FactorGraph):
        raise TypeError(f"expected a FactorGraph, not {type(graph).__name__}")
    return graph.freeze()
