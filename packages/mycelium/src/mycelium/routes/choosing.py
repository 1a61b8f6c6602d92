"""Choosing a route to the posterior: the most exact one that is affordable."""

from __future__ import annotations

from contextlib import suppress

from lenticulum_core import (
    Choice,
    ConvergenceError,
    Discrete,
    Factor,
    ImproperBeliefError,
    LinearisedFactor,
    NoRuleError,
    Reads,
    TooLargeError,
)
from mycelium.branches.cases import given_data
from mycelium.descent.points import with_the_rest
from mycelium.fusing.families import FamilyFuser
from mycelium.fusing.projection import ProjectedMessages
from mycelium.graphs.model import Model
from mycelium.passing.wiring import Wiring
from mycelium.results.posterior import Posterior
from mycelium.routes.by_cases import by_cases
from mycelium.routes.by_descent import by_descent, needs_descent
from mycelium.routes.by_flat_descent import by_flat_descent
from mycelium.routes.by_fusion import fuse
from mycelium.routes.by_merging import by_merging
from mycelium.routes.by_schedule import pass_messages
from mycelium.routes.request import Request

_DEEPEST_TREE = 500


def by_best_route(request: Request) -> Posterior:
    """Every case, if there are few; else mixtures on a small tree; else one fused Gaussian."""
    if request.fusers:
        request = request._replace(fusers=[*request.fusers, FamilyFuser()])
    model, fusers = request.model, request.fusers
    if fusers and request.schedule is None and needs_descent(model):
        return by_descent(request._replace(model=given_data(model)))
    owners = {next((f for f in fusers if f.handles(space)), None) for space in model.populations}
    if request.schedule is None and None not in owners:
        try:
            return _with_fusers(request._replace(model=given_data(model)), model)
        except TooLargeError:
            if request.exact:
                raise
            if not all(owner and owner.may_approximate for owner in owners):
                if posterior := _with_loopy_tables(request):
                    return posterior
                raise
    engines = [owner for owner in owners if owner and len(owners) == 1]
    return pass_messages(request._replace(fusers=engines))


def _with_fusers(request: Request, as_written: Model) -> Posterior:
    request = request._replace(guesses=with_the_rest(request.model, request.guesses))
    factors = [plate.factor for plate in request.model.plates]
    choices = [factor for factor in factors if isinstance(factor, Choice)]
    nonlinear = [f for f in factors if isinstance(f, LinearisedFactor) and not request.guesses]
    siteless = any(
        f.reads is Reads.NOTHING and not isinstance(f, Choice) and f.sites() is None
        for f in factors
    )
    if (choices or nonlinear) and not siteless and (posterior := by_cases(request)):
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
    if choices and request.power == 1 and (posterior := by_merging(request, as_written)):
        return posterior
    if choices and request.summing:  # the marginals are where the climb to a mode begins
        request = request._replace(fusers=request.summing)
    return request.finished(by_flat_descent(request) or fuse(request), "elimination")


def _with_loopy_tables(request: Request) -> Posterior | None:
    """Tables that tie too much together pass messages, beside what can still be eliminated.

    Those of two channels are spared if that is enough, so that Markov chains stay whole.
    """
    model = given_data(request.model)
    for most in () if request.summing else (2, 1):
        plates = [
            plate._replace(factor=ProjectedMessages(plate.factor, request.seed()))
            if plate.ids[most:] and _is_table(plate.factor)
            else plate
            for plate in model.plates
        ]
        if any(new is not old for new, old in zip(plates, model.plates, strict=True)):
            request.progress.reset()
            with suppress(TooLargeError):
                loopy = request._replace(model=model._replace(plates=plates))
                return request.finished(fuse(loopy), "elimination")
    return None


def _is_table(factor: Factor) -> bool:
    return factor.exact and all(isinstance(space, Discrete) for space in factor.spaces)


def _by_tree(request: Request, *, merging: bool) -> Posterior | None:
    """Plain messages keep beliefs in their own types."""
    if Wiring(request.model).peel(_DEEPEST_TREE) is None:
        return None
    try:
        posterior = pass_messages(
            request._replace(exact=False, fusers=()), merging=merging and not request.exact
        )
    except (NoRuleError, ConvergenceError, ImproperBeliefError):
        return None
    return posterior if posterior.converged or request.progress.failure is None else None
