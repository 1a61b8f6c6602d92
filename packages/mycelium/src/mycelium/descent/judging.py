"""Which option of each switch holds, where there are too many cases to try each.

A bendable map can absorb a false loop closure, so its residual proves little. Each is judged
instead by how well the rest of the graph predicts it, and the clearest verdicts go first: short
loops stiffen the map before long ones are trusted.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from lenticulum_core import GaussianSite, LinearisedFactor
from lenticulum_core.arrays import Array, Integers, any_of, join, matvec
from mycelium.convergence import Progress
from mycelium.descent.stepping import Descent
from mycelium.descent.terrain import Points, Survey, Term, peaks_of, survey
from mycelium.fusing.fusion import Solution

Logs = Mapping[int, Array]  # for each term with options, (factors, options)
_MOST_ROUNDS = 200
_CLEAREST = 0.8  # the share of the greatest gain that a change needs, to be made in this round
_IGNORED = 100.0  # the variance of an outlier, over the mean square of the residuals at the start


class Verdict(NamedTuple):
    """``logs`` are each option's evidence over that of the option picked, given the other picks."""

    terms: list[Term]
    bottom: Survey
    logs: Logs
    score: float  # the log-density of the picks, with the continuous variables integrated out


def judge(
    descent: Descent, points: Points, believe: Callable[[Logs], Logs], *, sceptical: bool
) -> Verdict:
    """``believe`` turns evidence into log-probabilities, by way of the switches' priors.

    A ``sceptical`` search starts from the vaguest options, and another from those that fit.
    """
    terms = [_first_picks(term, points, sceptical) for term in descent.terms]
    seen: set[bytes] = set()
    for _ in range(_MOST_ROUNDS):
        own = descent.of(terms)
        here = own.run(survey(terms, points), Progress(0.1, 10))
        points, solution = here.points, own.fused.solve(here.sites, iterated=True)
        doubted = [at for at, term in enumerate(terms) if term.picks is not None]
        logs = {at: _evidence(terms[at], points, solution, at) for at in doubted}
        key = b"".join(np.asarray(terms[at].picks).tobytes() for at in doubted)
        changed = _repicked(terms, believe(logs), one=key in seen)
        if changed is None or (key + b"again") in seen:
            break
        seen.add(key + b"again" if key in seen else key)
        terms = changed
    priors = (_at_picks(np.asarray(terms[at].log_priors), terms[at]).sum() for at in doubted)
    return Verdict(terms, here, logs, solution.log_partition() + float(sum(priors)))


def as_switches(terms: Sequence[Term], points: Points) -> list[Term]:
    """With each loss that ignores outliers as a choice between an inlier and an outlier."""
    switched = []
    for term in terms:
        factor = term.options[0]
        if term.doubtful and len(term.options) == 1 and isinstance(factor, LinearisedFactor):
            plain, noise = factor.replace(loss=None), factor.noise
            squares = factor.residual(join(term.values(points), 1)) ** 2
            spread = _IGNORED * (
                squares.mean(axis=0) + np.median(np.minimum(noise.variances, 1e100))
            )
            vague = plain.replace(noise=GaussianSite(np.eye(len(spread)), 0 * spread, spread))
            term = term._replace(options=[vague, plain])
        switched.append(term)
    return switched


def _first_picks(term: Term, points: Points, sceptical: bool) -> Term:
    if len(term.options) == 1:
        return term
    sites = term.tangents(points)
    peaks = peaks_of(sites)
    fits = np.stack([site.log_value(np.zeros(site.dimension)) for site in sites], axis=-1)
    vague = peaks <= peaks.min(axis=-1, keepdims=True) + 1
    fits = np.where(vague | (not sceptical), fits + term.log_priors, -np.inf)
    return term._replace(picks=fits.argmax(axis=-1))


def _evidence(term: Term, points: Points, solution: Solution, index: int) -> Array:
    """log E[option / picked option] under the posterior, in the space of all their rows."""
    sites = [site.broadcast_to((term.plate.size,)) for site in term.tangents(points)]
    mean, cov = solution.group_belief(index).moments()
    whole = reduce(GaussianSite.multiply, sites)
    spread, misses = whole.rows @ cov @ whole.rows.mT, whole.targets - matvec(whole.rows, mean)
    owner = np.repeat(np.arange(len(sites)), [site.rows.shape[-2] for site in sites])
    precisions = 1 / np.maximum(whole.variances, 1e-300)
    picked, peaks, logs = owner == np.asarray(term.picks)[:, None], peaks_of(sites), []
    for option in range(len(sites)):
        change = precisions * ((owner == option) * 1.0 - picked)
        system = np.eye(len(owner)) + change[..., None] * spread
        sign, log_det = np.linalg.slogdet(system)
        system[sign <= 0] = np.eye(len(owner))  # rounding, where nothing else holds the two ends
        pull = np.linalg.solve(system, (change * misses)[..., None])[..., 0]
        logs.append(np.where(sign > 0, -(log_det + (misses * pull).sum(axis=-1)) / 2, 0.0))
    return np.asarray(np.stack(logs, axis=-1) + peaks - _at_picks(peaks, term)[:, None])


def _repicked(terms: list[Term], beliefs: Logs, *, one: bool) -> list[Term] | None:
    """With the clearest changes made, or just ``one``; None if every pick is its likeliest."""
    gains = {at: logs.max(axis=-1) - _at_picks(logs, terms[at]) for at, logs in beliefs.items()}
    best = max(float(own.max()) for own in gains.values())
    if not best > 1e-3:
        return None
    everything = np.concatenate(list(gains.values()))
    bar = best if one else min(_CLEAREST * best, np.quantile(everything[everything > 1e-3], 0.8))
    changed = list(terms)
    for at, own in gains.items():
        if any_of(clear := own >= bar):
            picks: Integers = np.where(
                clear, beliefs[at].argmax(axis=-1), np.asarray(terms[at].picks)
            )
            changed[at] = terms[at]._replace(picks=picks)
    return changed


def _at_picks(values: Array, term: Term) -> Array:
    values = np.broadcast_to(values, (term.plate.size, len(term.options)))
    return np.take_along_axis(values, np.asarray(term.picks)[:, None], axis=-1)[:, 0]
