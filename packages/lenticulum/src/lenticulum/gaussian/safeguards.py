"""Solving, and then not trusting the answer until its own error estimates allow it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from lenticulum.gaussian import rank
from lenticulum.gaussian.analysis import Analysis
from lenticulum.gaussian.conditionals import Conditionals, Moments
from lenticulum.gaussian.factorization import Factorization
from lenticulum.gaussian.kernels.backward import FAR, LOOSE_MEAN, LOOSE_VARIANCE, NEARLY_FREE
from lenticulum.gaussian.ordering import LastOrder, Order, find_order
from lenticulum.gaussian.pivoted import Clusters
from lenticulum.gaussian.problem import Problem
from lenticulum.gaussian.rooted import RootedFactorization
from lenticulum_core import GaussianSite, ImproperBeliefError, TooLargeError
from lenticulum_core.arrays import EPSILON, Array, Integers, all_of, any_of
from mycelium.graphs.model import Group

_LOOSE = LOOSE_MEAN | LOOSE_VARIANCE
_MOST_DELAYED = 300  # coordinates, which all end up in one dense front
_PINNING_ROUNDS = 8
_DECAYED = 1e-11
_DWARFING, _DWARFING_IF_HARD = 1e8, 3e4


class Outcome(NamedTuple):
    """A checked solution. The ``pinned`` coordinates are free, though the factors hold them."""

    factors: Conditionals
    moments: Moments
    log_partition: float
    pinned: Integers


def analyse(
    problem: Problem, sites: Sequence[GaussianSite], max_memory: float, last_order: LastOrder | None
) -> Analysis:
    """The symbolic work, under the order that is likeliest to be both fast and accurate."""
    pairs = zip(problem.live_channels, sites, strict=True)
    noiseless = any(len(live) > 1 and not all_of(site.variances) for live, site in pairs)
    order = find_order(problem, max_memory, outputs_first=noiseless, last_order=last_order)
    return Analysis(problem, order, max_memory)


def solve(analysis: Analysis, sites: Sequence[GaussianSite], origin: Array | None) -> Outcome:
    """Eliminate once. If that raises doubts, try other orders, and last the careful route."""
    factors, pinned = Factorization(analysis, sites, origin), np.zeros(0, dtype=int)
    if factors.indefinite:
        raise _indefinite(factors)
    moments = _moments(factors)
    routine = not (moments.any_doubt & ~FAR or factors.far_from_origin or len(factors.leftovers))
    if routine and _trusted(factors, pinned):
        return Outcome(factors, moments, factors.log_partition, pinned)
    with np.errstate(all="ignore"):
        for _ in range(_PINNING_ROUNDS):
            found = rank.spurious_pivots(factors) if moments.any_doubt & NEARLY_FREE else pinned[:0]
            if not len(found):
                break
            factors, pinned = _pin(factors, found), np.concatenate([pinned, found])
            moments = factors.moments()
        doubted: list[Integers] = []
        first = factors
        for attempt in _attempts(factors, doubted):
            moments = moments if attempt is factors else _moments(attempt)
            attempt, moments = _polish(attempt, moments)
            first = first if doubted else attempt
            doubted.append(_doubted(attempt, moments))
            # Polishing from a mean that has run away spoils the evidence, so either may vouch.
            vouched = _same_evidence(attempt, first) or _same_evidence(attempt, factors)
            if _trusted(attempt, doubted[-1]) and vouched:
                rank.require_consistent(attempt, moments.means)
                return Outcome(attempt, moments, attempt.log_partition, pinned)
        moments, log_partition = Clusters(factors, doubted[0]).solve()
        if not all_of(np.isfinite(moments.means)) or not all_of(np.isfinite(moments.covs)):
            raise TooLargeError(
                "the posterior overflows floating point. Look for a noiseless step that grows "
                "over a long chain, or rescale the variables."
            )
        rank.require_consistent(factors, moments.means)
        return Outcome(factors, moments, log_partition, pinned)


def _moments(factors: Factorization) -> Moments:
    moments = factors.moments()
    if moments.any_doubt & NEARLY_FREE and rank.all_anchored(factors):
        moments = moments._replace(any_doubt=moments.any_doubt & ~NEARLY_FREE)
    if moments.any_doubt & FAR and _rows_cancel(factors, moments):
        return moments._replace(any_doubt=moments.any_doubt | LOOSE_MEAN)
    return moments


def _rows_cancel(factors: Factorization, moments: Moments) -> bool:
    """Whether the terms of some row, at the mean, dwarf its noise, so that their rounding shows."""
    unknowns = factors.unknowns
    offsets = moments.means if factors.origin is None else moments.means - factors.origin
    largest = {
        space: [
            np.fmax.reduce(np.abs(column), initial=0.0) for column in unknowns.of(space, offsets).T
        ]
        for space in unknowns.spans
    }
    for group, live, site in zip(
        factors.problem.groups, factors.problem.live_channels, factors.sites, strict=True
    ):
        if len(live) < 2:
            continue
        sizes = np.abs(site.rows) @ np.concatenate([largest[space] for space in group.spaces])
        limits = _DWARFING * np.sqrt(site.variances)
        if not all_of(site.variances):
            finest = _finest_terms(factors, moments, group, site)
            limits = np.where(site.variances > 0, limits, _DWARFING_IF_HARD * finest)
        if any_of(sizes > limits):
            return True
    return False


def _finest_terms(
    factors: Factorization, moments: Moments, group: Group, site: GaussianSite
) -> Array:
    """The least deviation among each row's terms, which stands in for a hard row's noise."""
    unknowns = factors.unknowns
    variances = np.where(unknowns.unknown, unknowns.variances(moments.covs), np.inf)
    least = [column.min(initial=np.inf) for column in unknowns.gather(group, variances).T]
    with np.errstate(invalid="ignore"):
        terms = np.abs(site.rows) * np.sqrt(np.maximum(least, 0.0))
    finest: Array = np.where(site.rows != 0, np.nan_to_num(terms, posinf=np.inf), np.inf).min(-1)
    return finest


def _trusted(factors: Factorization, doubted: Integers) -> bool:
    return factors.in_range and not len(doubted)


def _same_evidence(attempt: Factorization, first: Factorization) -> bool:
    """Doubts are about the way down. Only another order can vouch for the way up."""
    comparable = first.in_range and not (first.free_count or len(first.leftovers))
    gap = abs(attempt.log_partition - first.log_partition)
    return not comparable or gap <= 1e-6 * (1 + abs(first.log_partition))


def _attempts(first: Factorization, doubted: list[Integers]) -> Iterator[Factorization]:
    """The same sites under other orders. The caller adds each attempt's doubts to ``doubted``."""
    yield first
    problem, max_memory = first.problem, first.analysis.max_memory
    for order in _other_orders(problem, max_memory, doubted[0]):
        yield Factorization(Analysis(problem, order, max_memory), first.sites)
    if RootedFactorization.suits(first.analysis):
        yield RootedFactorization(first.analysis, first.sites)


def _other_orders(problem: Problem, max_memory: float, doubted: Integers) -> Iterator[Order]:
    yield (backwards := find_order(problem, max_memory, outputs_first=True))
    if len(doubted) <= _MOST_DELAYED:
        last = np.unique(problem.unknowns.node_of[doubted]).tolist()
        yield find_order(problem, max_memory, outputs_first=True, last=last)
    if backwards.nested:
        # Exact readings can make a chain decay into the past, as a non-invertible average does.
        yield Order(backwards.nodes[::-1].copy(), nested=True)


def _pin(factors: Factorization, coordinates: Integers) -> Factorization:
    problem, sites = factors.problem, list(factors.sites)
    for group, site in rank.pins(factors, coordinates):
        problem = problem.plus(group)
        sites.append(site)
    return Factorization(
        Analysis(problem, factors.analysis.order, factors.analysis.max_memory), sites
    )


def _polish(factors: Factorization, moments: Moments) -> tuple[Factorization, Moments]:
    """Solve again from the mean, where nothing large cancels; and excuse true zero variances."""
    unknowns = factors.unknowns
    loose = moments.any_doubt & LOOSE_MEAN or factors.far_from_origin
    if loose and np.isfinite(moments.means[unknowns.unknown]).all():
        origin = np.where(unknowns.unknown, moments.means, unknowns.data)
        factors = type(factors)(factors.analysis, factors.sites, origin)
        moments = factors.moments()
    if moments.any_doubt & _LOOSE and not all(site.variances.all() for site in factors.sites):
        moments = moments._replace(fixed=rank.fixed_coordinates(factors))
        moments = _excuse_decayed(factors, moments)
    return factors, moments


def _excuse_decayed(factors: Factorization, moments: Moments) -> Moments:
    """Accept errors that are nothing beside the same coordinate's variance elsewhere in its array.

    Exact readings make a moving average's variances decay without end, and no one needs ten
    digits of 1e-40.
    """
    assert moments.fixed is not None
    unknowns, variances = factors.unknowns, factors.unknowns.variances(moments.covs)
    errors = np.where(moments.doubts > 0, EPSILON * moments.drifts**2, 0.0)
    typical = np.where(moments.doubts > 0, 0.0, variances)
    for space in unknowns.spans:
        own = unknowns.of(space, typical)
        for declaration in unknowns.model.populations[space].declarations:
            part = own[declaration.ids.start : declaration.ids.stop]
            part[:] = np.quantile(part, 0.999, axis=0) if len(part) else 0.0
    excused = (moments.doubts & _LOOSE == LOOSE_VARIANCE) & (errors <= _DECAYED * typical)
    doubts = np.where(excused, 0, moments.doubts)
    return moments._replace(doubts=doubts, fixed=moments.fixed | (excused & (variances <= errors)))


def _doubted(factors: Factorization, moments: Moments) -> Integers:
    loose = (moments.doubts & _LOOSE) > 0
    if moments.fixed is not None:
        loose &= ~moments.fixed | ~np.isfinite(moments.means)
    return np.flatnonzero(loose if factors.in_range else factors.unknowns.unknown)


def _indefinite(factors: Factorization) -> ImproperBeliefError:
    coordinate = np.argmax(factors.conditional_variances() == np.inf)
    return ImproperBeliefError(
        "the total precision is indefinite: the product of the factors grows without bound along "
        f"{factors.unknowns.label(factors.unknowns.node_of[coordinate])}. Give it a stronger prior."
    )
