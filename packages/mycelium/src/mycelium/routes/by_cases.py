"""The route that solves every case of the switches and branches, and weighs them."""

from __future__ import annotations

from contextlib import suppress

import numpy as np

from lenticulum_core import (
    Choice,
    ContradictionError,
    ImproperBeliefError,
)
from mycelium.branches.enumeration import Cases, WeightedCases
from mycelium.convergence import Progress
from mycelium.fusing.fusion import Fusion
from mycelium.fusing.relinearising import LinearisedPlate
from mycelium.graphs.model import Model
from mycelium.results.posterior import Posterior
from mycelium.routes.by_fusion import fuse
from mycelium.routes.request import Request

MOST_CASES = 1024


def by_cases(request: Request) -> Posterior | None:
    cases, limit = Cases(request.model), request.max_components or MOST_CASES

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
        return request.finished(fusion, "elimination")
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
    return request.finished(answers, "enumeration")


def _refuse_folds(fusions: list[Fusion]) -> None:
    for fusion in fusions:
        for plate, at in fusion.parts():
            if isinstance(plate, LinearisedPlate):
                plate.refuse_fold(fusion.state.beliefs[at.start], fusion.state.sites[at.start])
