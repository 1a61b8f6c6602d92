"""Choosing a route to the posterior: the most exact one that is affordable."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np

from lenticulum_core import (
    Choice,
    ContradictionError,
    ImproperBeliefError,
    LinearisedFactor,
    NoRuleError,
    Reads,
    Real,
    TooLargeError,
)
from lenticulum_core.arrays import Seed
from lenticulum_core.mixtures.projected import ProjectedChoice
from mycelium.cases import given_data
from mycelium.convergence import Progress
from mycelium.enumeration import Cases, WeightedCases
from mycelium.families import FamilyFuser
from mycelium.fusion import Fuser, Fusion
from mycelium.graph import FactorGraph
from mycelium.marching import fits, march
from mycelium.messages import Messages
from mycelium.model import Model, Plate
from mycelium.passing import Engine, run
from mycelium.posterior import Answers, Posterior
from mycelium.projection import ProjectedMessages
from mycelium.relinearising import LinearisedPlate
from mycelium.schedules import ResidualSchedule, Schedule, TreeSchedule
from mycelium.settling import settle
from mycelium.starting import Guesses
from mycelium.table import Growth
from mycelium.variables import as_array
from mycelium.wiring import Wiring

_DEEPEST_TREE = 500
_CROWD = 3
_PATIENCE = 12  # sweeps of Gauss–Newton from a rough start
_MOST_CASES, _MOST_COMPONENTS = 1024, 32


class Request(NamedTuple):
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
    guesses: Guesses = ()
    max_components: int | None = None
    summing: Sequence[Fuser] = ()  # given only if ``fusers`` maximise


def by_best_route(request: Request) -> Posterior:
    """Every case, if there are few; else mixtures on a small tree; else one fused Gaussian."""
    if request.fusers:
        request = request._replace(fusers=[*request.fusers, FamilyFuser()])
    model, fusers = request.model, request.fusers
    owners = {next((f for f in fusers if f.handles(space)), None) for space in model.populations}
    if request.schedule is None and None not in owners:
        try:
            return _with_fusers(request._replace(model=given_data(model)), model)
        except TooLargeError:
            if request.exact or not all(owner and owner.may_approximate for owner in owners):
                raise
    engines = [owner for owner in owners if owner and len(owners) == 1]
    return pass_messages(request._replace(fusers=engines))


def _with_fusers(request: Request, as_written: Model) -> Posterior:
    factors = [plate.factor for plate in request.model.plates]
    choices = [factor for factor in factors if isinstance(factor, Choice)]
    nonlinear = [f for f in factors if isinstance(f, LinearisedFactor) and not request.guesses]
    siteless = any(
        f.reads is Reads.NOTHING and not isinstance(f, Choice) and f.sites() is None
        for f in factors
    )
    if (choices or nonlinear) and not siteless and (posterior := _by_cases(request)):
        return posterior
    # A switch collapses well. The modes of a mixture or of a relation do not.
    modal = (
        siteless or any(not c.labelled for c in choices) or any(f.multivalued for f in nonlinear)
    )
    worth_trying = modal or (choices and all(factor.exact for factor in factors))
    if (
        worth_trying
        and request.power == 1
        and not request.summing
        and (posterior := _by_tree(request, merging=modal))
    ):
        return posterior
    if request.exact and choices:
        raise TooLargeError(
            "exact=True, but the switches and mixtures have too many cases. Raise max_components."
        )
    request.progress.reset()
    for fuser in request.fusers if choices and request.power == 1 else ():
        if answers := fuser.shortcut(as_written, partial(_solve_plain, request.fusers)):
            return Posterior(
                request.graph, answers, method="merging", exact=False, converged=True, sweeps=1
            )
    if choices and request.summing:  # the marginals are where the climb to a mode begins
        request = request._replace(fusers=request.summing)
    return _finished(request, fuse(request), "elimination")


def _solve_plain(fusers: Sequence[Fuser], model: Model) -> Answers:
    return Fusion(model, fusers)


def fuse(request: Request) -> Fusion:
    """Solve by elimination, iterating whatever has no fixed site."""
    plates = []
    for plate in request.model.plates:
        factor = plate.factor
        if isinstance(factor, Choice):
            factor = ProjectedChoice(factor)
        elif factor.reads is Reads.NOTHING and factor.sites() is None:
            factor = ProjectedMessages(factor, _seed(request.rng))
        plates.append(plate if factor is plate.factor else plate._replace(factor=factor))
    model, progress = request.model._replace(plates=plates), request.progress
    earlier = request.start.answers if request.start else None

    def settled(guesses: Guesses, patience: float = np.inf, share: float = 1.0) -> Fusion:
        warm = earlier if isinstance(earlier, Fusion) else None
        fusion = Fusion(model, request.fusers, request.power, warm, guesses, request.rng)
        settle(fusion, progress, patience, share)
        return fusion

    crowd = max(
        (_crowd(plate) for plate in plates if isinstance(plate.factor, ProjectedChoice)), default=1
    )
    if crowd > _CROWD and not (request.guesses or earlier):
        # Many choices on one variable can stampede to a wrong mode, unless they come in gently.
        return _likelier(progress, settled((), share=1 / crowd), lambda: settled(()))
    factors = [o for p in request.model.plates for o in getattr(p.factor, "options", [p.factor])]
    if request.guesses or not any(
        isinstance(f, LinearisedFactor) and f.anchor is None for f in factors
    ):
        return settled(request.guesses)
    return _from_better_start(request.model, progress, settled)


def _from_better_start(model: Model, progress: Progress, settled: Callable[..., Fusion]) -> Fusion:
    """Start from what the linear factors say. If that goes wrong, follow the graph step by step."""
    first = None
    with suppress(ValueError, ImproperBeliefError):
        first = settled((), _PATIENCE)
        if fits(model, first) if progress.converged else len(progress.steps) >= progress.limit:
            return first
    return _likelier(progress, first, lambda: settled(march(model)))


def _likelier(progress: Progress, first: Fusion | None, again: Callable[[], Fusion]) -> Fusion:
    """The better of a finished run and a new one, which goes on with the count of sweeps."""
    before = progress.snapshot()
    if first is not None and len(progress.steps) >= progress.limit:
        return first
    progress.restart()
    second = again()
    if first is None or not before.converged:
        return second
    if progress.converged and (second.bound(second.state) or 0.0) >= (
        first.bound(first.state) or 0.0
    ):
        return second
    progress.adopt(before)
    return first


def _crowd(plate: Plate) -> int:
    """The most factors of a plate that meet one continuous variable."""
    pairs = zip(plate.factor.spaces, plate.ids, strict=True)
    return max(int(np.bincount(as_array(ids)).max()) for s, ids in pairs if isinstance(s, Real))


def _by_cases(request: Request) -> Posterior | None:
    cases, limit = Cases(request.model), request.max_components or _MOST_CASES

    def solved(model: Model, progress: Progress) -> Fusion:
        return fuse(request._replace(model=model, progress=progress, start=None))

    if not cases.fit(limit):
        return None
    searched = not request.guesses and cases.search(lambda model: solved(model, Progress(0, 1)))
    if not cases.fit(limit) or (
        not searched and not any(isinstance(p.factor, Choice) for p in request.model.plates)
    ):
        return None
    if len(cases) == 1:
        fusion = fuse(request._replace(model=next(iter(cases)).model))
        _refuse_folds([fusion])
        return _finished(request, fusion, "elimination")
    outcomes, errors = [], []
    for case in cases:
        progress = Progress(request.progress.tol, request.progress.limit)
        try:
            outcomes.append((case.key, solved(case.model, progress), progress))
        except (ContradictionError, ImproperBeliefError, ValueError) as error:
            errors.append((case.key, error))
    # A start that went nowhere is no loss, if another start of its case arrived.
    arrived = {key for key, _, progress in outcomes if progress.converged}
    outcomes = [
        outcome for outcome in outcomes if outcome[2].converged or outcome[0] not in arrived
    ]
    for key, failure in errors:
        if not outcomes or not (isinstance(failure, ContradictionError) or key in arrived):
            raise type(failure)(f"in one case of the switches and branches, {failure}")
    results, runs = [outcome[:2] for outcome in outcomes], [outcome[2] for outcome in outcomes]
    answers = None
    with suppress(ImproperBeliefError):  # without evidence, the cases cannot be weighed
        answers = WeightedCases(results)
    if answers is None:
        return None
    weights = dict(zip(map(id, answers.cases), np.exp(answers.log_weights), strict=True))
    matter = [
        (f, run) for (_, f), run in zip(results, runs, strict=True) if weights.get(id(f), 0) > 1e-12
    ]
    _refuse_folds([fusion for fusion, _ in matter if weights[id(fusion)] > 0.01])
    request.progress.adopt(
        max((run for _, run in matter), key=lambda r: (not r.converged, len(r.steps)))
    )
    return _finished(request, answers, "enumeration")


def _refuse_folds(fusions: list[Fusion]) -> None:
    for fusion in fusions:
        for plate, at in fusion.parts():
            if isinstance(plate, LinearisedPlate):
                plate.refuse_fold(fusion.state.beliefs[at.start], fusion.state.sites[at.start])


def _by_tree(request: Request, *, merging: bool) -> Posterior | None:
    """Plain messages keep beliefs in their own types."""
    if Wiring(request.model).peel(_DEEPEST_TREE) is None:
        return None
    try:
        posterior = pass_messages(
            request._replace(exact=False, fusers=()), merging=merging and not request.exact
        )
    except (NoRuleError, ImproperBeliefError):
        return None
    return posterior if posterior.converged or request.progress.failure is None else None


def _finished(request: Request, answers: Answers, method: str) -> Posterior:
    factors = [
        plate.factor
        for plate in (answers.model if isinstance(answers, Fusion) else request.model).plates
    ]
    return Posterior(
        request.graph,
        answers,
        method=method,
        exact=all(factor.exact for factor in factors),
        converged=request.progress.converged,
        sweeps=len(request.progress.steps),
    )


def pass_messages(request: Request, *, merging: bool = True) -> Posterior:
    """Run a schedule on the graph as written."""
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
    growth = Growth(request.max_components or _MOST_COMPONENTS, merging)
    engine = _fast_engine(wiring, request.fusers, tree) if exact_factors else None
    engine = engine or Messages(wiring, _seed(request.rng), growth, tree=tree)
    if request.start is not None and not exact_rules:
        engine.resume(request.start.answers)
    run(engine, chosen, progress, final=exact_rules and chosen.one_sweep, adapt=schedule is None)
    return Posterior(
        request.graph,
        engine,
        method=type(chosen).__name__,
        # On a tree, undamped messages come to a dead stop, and nothing short of that is exact.
        exact=exact_rules
        and progress.steps[-1] < 1e-12
        and not (engine.approximate or growth.reduced),
        converged=progress.converged,
        sweeps=len(progress.steps),
        discarded=growth.discarded,
    )


def _fast_engine(wiring: Wiring, fusers: Sequence[Fuser], tree: bool) -> Engine | None:
    starts = [plate.factor.sites() or () for plate in wiring.model.plates] if fusers else [()]
    if any(len(sites) != 1 for sites in starts):
        return None
    return fusers[0].engine(wiring, [sites[0] for sites in starts], tree=tree)


def _seed(rng: Seed) -> int:
    return int(np.random.default_rng(rng).integers(2**63))
