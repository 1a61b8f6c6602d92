"""The route for angles, rotations and poses: descend to the mode, and linearise there."""

from __future__ import annotations

import numpy as np

from lenticulum_core import Choice, ContradictionError, Real
from lenticulum_core.spaces import is_continuous
from mycelium.branches.enumeration import Cases, WeightedCases
from mycelium.convergence import Progress
from mycelium.descent.beacons import beacons_of
from mycelium.descent.chart import Carried, Lifted, charted
from mycelium.descent.judging import Logs, as_switches, judge
from mycelium.descent.peak import Peak, discrete_part
from mycelium.descent.points import given_points
from mycelium.descent.rings import Rings
from mycelium.descent.starts import first_starts, has_other_ties, other_starts
from mycelium.descent.stepping import Descent
from mycelium.descent.terrain import Points, Survey, survey, terms_of
from mycelium.fusing.fusion import Fusion
from mycelium.graphs.model import Model
from mycelium.graphs.variables import as_array
from mycelium.marching import fits
from mycelium.results.posterior import Answers, Posterior
from mycelium.routes.by_cases import MOST_CASES
from mycelium.routes.by_fusion import fuse
from mycelium.routes.request import Request
from mycelium.starting import Guess

_ROUGH_STEPS = 30
_NO_LOGS: Logs = {}


def needs_descent(model: Model) -> bool:
    """Whether it has curved variables, or factors whose solutions are whole rings."""
    return any(space.curved for space in model.populations) or any(
        getattr(plate.factor, "surrounds", False) for plate in model.plates
    )


def by_descent(request: Request) -> Posterior:
    """Every case of the switches and mixtures, if there are few; otherwise one descent."""
    cases = Cases(request.model)
    choices = any(isinstance(plate.factor, Choice) for plate in request.model.plates)
    answers: Answers
    if choices and cases.fit(request.max_components or MOST_CASES):
        solved, runs = [], []
        for case in cases:
            progress = Progress(request.progress.tol, request.progress.limit)
            own = request._replace(model=case.model, progress=progress)
            try:
                solved.append((case.key, _with_rings(own)))
                solved[-1][1].log_partition()
            except ContradictionError:
                solved = [pair for pair in solved if pair[0] != case.key]
                continue
            runs.append(progress)
        if not solved:
            raise ContradictionError("every case of the switches and mixtures is impossible")
        answers = WeightedCases(solved)  # type: ignore[arg-type]
        matter = [run for run, log in zip(runs, answers.log_weights, strict=True) if log > -28]
        request.progress.adopt(max(matter, key=lambda run: (not run.converged, len(run.steps))))
    else:
        answers = _with_rings(request)
    return request.finished(answers, "descent")


def _with_rings(request: Request) -> Answers:
    points: Points = given_points(request.model, request.guesses)
    if request.start is not None:
        points = resumed(request, points)

    def solve(model: Model, start: Points, *, settled: bool = True, final: bool = False) -> Carried:
        progress = request.progress if final else Progress(max(request.progress.tol, 1e-3), 100)
        progress.restart()
        return _one_valley(request._replace(model=model, progress=progress), start, settled)

    if (beacons := beacons_of(request.model)) is not None:
        return Rings(request.model, beacons, solve).solved(points)
    return solve(request.model, points, settled=False, final=True)


def _one_valley(request: Request, given: Points, settled: bool) -> Carried:
    """``settled`` says that the given points are where to descend from, whatever they look like."""
    model, fuser = request.model, next(f for f in request.fusers if f.handles(Real()))
    choices = {at: p.factor for at, p in enumerate(model.plates) if isinstance(p.factor, Choice)}
    priors = _believed(request, {at: np.zeros(choice.count) for at, choice in choices.items()})
    terms, progress = terms_of(model, priors), request.progress
    own = list(terms.values())
    starts = first_starts(model, own, given, fuser, settled)
    descent, logs = Descent(model, own, fuser, starts[0]), _NO_LOGS
    if any(term.doubtful for term in own):
        descent, starts, logs = _judged(request, descent, starts, list(terms), settled)
    if not (settled or progress.capped) and has_other_ties(own):
        starts = [_explored(model, descent, starts), *starts[1:]]
    bottom = _lowest(descent, starts, progress)
    rest = [plate for at, plate in enumerate(model.plates) if at not in terms]
    if not any(is_continuous(space) for plate in rest for space in plate.factor.spaces):
        return Peak(model, descent, bottom, discrete_part(model, logs), request.fusers)
    # What is not Gaussian even locally is left to the flat routes, starting from here.
    guesses = [
        Guess.everywhere(
            space.tangent, 0 * points[:, : space.dimension] if space.curved else points
        )
        for space, points in bottom.points.items()
    ]
    progress.restart()
    flat = request._replace(model=charted(model, bottom.points), guesses=guesses, start=None)
    return Lifted(
        model, bottom.points, fuse(flat._replace(fusers=request.summing or request.fusers))
    )


def _explored(model: Model, descent: Descent, starts: list[Survey]) -> Survey:
    """The end of a rough descent or, while that does not fit, the best of some from elsewhere."""

    def rough(start: Survey) -> Survey:
        return descent.run(start, Progress(0.1, _ROUGH_STEPS)) if start.cost < np.inf else start

    best = rough(starts[0])
    for points in other_starts(model, descent.terms, starts[0].points, best.points):
        if fits(model, best.points):
            break
        best = min(best, rough(survey(descent.terms, points)), key=lambda own: own.cost)
    return best


def _judged(
    request: Request, descent: Descent, starts: list[Survey], positions: list[int], settled: bool
) -> tuple[Descent, list[Survey], Logs]:
    """The descent with each switch decided, where to start it, and the evidence for each option."""
    switches = [at for at, term in enumerate(descent.terms) if len(term.options) > 1]

    def believe(logs: Logs) -> Logs:
        beliefs = _believed(request, {positions[at]: logs[at] for at in switches})
        return {**logs, **{at: beliefs[positions[at]] for at in switches}}

    either, first = descent.of(as_switches(descent.terms, starts[0].points)), starts[0]
    annealed = first if settled else descent.anneal(first)
    verdicts = [judge(either, annealed.points, believe, sceptical=False)]
    if not settled:
        verdicts.append(judge(either, first.points, believe, sceptical=True))
    best = max(verdicts, key=lambda verdict: verdict.score)
    terms = [best.terms[at] if at in switches else own for at, own in enumerate(descent.terms)]
    places = [best.bottom] if switches else [best.bottom, annealed, *starts]
    ranked = sorted((survey(terms, own.points) for own in places), key=lambda own: own.cost)
    return descent.of(terms), ranked[:2], {positions[at]: best.logs[at] for at in switches}


def _lowest(descent: Descent, starts: list[Survey], progress: Progress) -> Survey:
    runs: list[tuple[Survey, Progress]] = []
    for start in starts:
        if not runs or len(progress.steps) < progress.limit:
            progress.restart()
            runs.append((descent.run(start, progress), progress.snapshot()))
    bottom, run = min(runs, key=lambda pair: pair[0].cost - 1e-6 * pair[1].converged)
    progress.adopt(run)
    return min([bottom, *starts], key=lambda own: own.cost) if len(runs) < len(starts) else bottom


def _believed(request: Request, logs: Logs) -> Logs:
    """The log-probabilities of some choices' options, given that evidence for them."""
    plates, beliefs = request.model.plates, dict(logs)
    switches = [at for at in logs if getattr(plates[at].factor, "labelled", False)]
    if switches:
        labels = Fusion(discrete_part(request.model, logs), request.summing or request.fusers)
        for at in switches:
            beliefs[at] = labels.marginal(
                plates[at].factor.spaces[0], plates[at].ids[0]
            ).log_table()
    return beliefs


def resumed(request: Request, points: Points) -> Points:
    """With an earlier result's means, for the variables that it shares."""
    earlier = request.start
    assert earlier is not None
    names = request.graph.handles()
    for name in earlier:
        if name not in names:
            continue
        handle = names.remaining(name)
        whole = handle.shape == names[name].shape
        if handle.space not in points or not (whole or earlier._owner == handle.owner):
            continue
        if (belief := earlier[name if whole else handle]).proper().all():
            own = points[handle.space]
            ids = as_array(names.placed(handle).ids())
            if belief.batch_shape == handle.shape:
                means = np.broadcast_to(belief.moments()[0], (*handle.shape, own.shape[-1]))
                known = request.model.populations[handle.space].known()[ids, None]
                own[ids] = np.where(known, own[ids], means.reshape(len(ids), -1))
    return points
