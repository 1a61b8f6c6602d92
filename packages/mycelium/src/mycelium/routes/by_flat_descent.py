"""The descent that serves poses, for flat models of soft Gaussian factors and tangents alone."""

from __future__ import annotations

from contextlib import suppress

import numpy as np

from lenticulum_core import ImproperBeliefError, LinearisedFactor, Real
from lenticulum_core.arrays import any_of
from mycelium.descent.peak import Peak, discrete_part
from mycelium.descent.points import given_points
from mycelium.descent.stepping import Descent
from mycelium.descent.terrain import Points, Survey, Term, has_exact_rows, survey, terms_of
from mycelium.fusing.fusion import Fusion
from mycelium.marching import fits, march
from mycelium.routes.by_descent import resumed
from mycelium.routes.request import Request

_PATIENCE = 8  # steps from a rough start


def by_flat_descent(request: Request) -> Peak | None:
    """None if the model has other factors too, or the descent fails where sweeps may not."""
    model, progress = request.model, request.progress
    if not any(isinstance(plate.factor, LinearisedFactor) for plate in model.plates):
        return None
    terms = list(terms_of(model).values())
    flat = all(isinstance(space, Real) for space in model.populations)
    if not (flat and len(terms) == len(model.plates) and all(map(_is_plain, terms))):
        return None
    with suppress(ValueError, ImproperBeliefError):
        peak = _from_better_start(request, terms)
        if progress.converged or (progress.capped and not progress.failure):
            peak.steps  # noqa: B018  (raises here if there are no answers)
            return peak
    progress.reset()
    return None


def _is_plain(term: Term) -> bool:
    factor = term.plate.factor
    if isinstance(factor, LinearisedFactor):
        return factor.tangential and len(term.options) == 1 and not has_exact_rows([factor.noise])
    return len(term.options) == 1 and not has_exact_rows(factor.sites() or ())  # type: ignore[arg-type]


def _from_better_start(request: Request, terms: list[Term]) -> Peak:
    """From the guesses, or what the linear factors say. If that goes wrong, from a march."""
    model, progress = request.model, request.progress
    points = given_points(model, request.guesses)
    points = dict(points if request.start is None else resumed(request, points))
    if any(any_of(np.isnan(own)) for own in points.values()):
        linear = Fusion(model, request.fusers, guesses=request.guesses).mode()
        points = {s: np.where(np.isnan(own), linear[s], own) for s, own in points.items()}
    first = _surveyed(terms, points)
    descent = Descent(model, terms, next(f for f in request.fusers if f.handles(Real())), first)

    def peak(bottom: Survey) -> Peak:
        return Peak(model, descent, bottom, discrete_part(model, {}), request.fusers)

    if request.guesses:
        return peak(descent.run(first, progress))
    bottom = descent.run(first, progress, _PATIENCE) if first.cost < np.inf else first
    if fits(model, bottom.points) if progress.converged else len(progress.steps) >= progress.limit:
        return peak(bottom)
    before = progress.snapshot()
    progress.restart()
    marched = _surveyed(terms, {guess.space: guess.values for guess in march(model)})
    second = descent.run(marched, progress)
    if before.converged and not (progress.converged and second.cost <= bottom.cost):
        progress.adopt(before)
        return peak(bottom)
    return peak(second)


def _surveyed(terms: list[Term], points: Points) -> Survey:
    """Twice, as the first slopes tell how long the differences should be."""
    return survey(terms, points, near=survey(terms, points))
