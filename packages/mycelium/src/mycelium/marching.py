"""A start for Gauss–Newton that follows the graph outwards from its priors, as a filter would.

It takes one Python step for each link of the longest chain, so it runs only after a start from the
linear factors alone has gone wrong, which :func:`fits` can tell.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from lenticulum_core import Choice, Factor, GaussianSite, LinearisedFactor, Reads, Real, Space
from lenticulum_core.arrays import Array, Integers, all_of, any_of, diagonal, join, matvec
from lenticulum_core.manifolds.product import product_of
from mycelium.cases import data_of
from mycelium.model import Model, Plate
from mycelium.posterior import Answers
from mycelium.starting import Guess
from mycelium.variables import as_array, rows_at
from mycelium.wiring import Wiring

_UNSEEN = 1e8  # the variance of a coordinate that no factor has reached
_IMPLICIT_STEPS = 6
_SURPRISE = 18.0  # −log of the chance of a misfit that is taken for a wrong mode


def fits(model: Model, answers: Answers) -> bool:
    """Whether no run of factors has residuals, at the mean, that chance would hardly give."""
    means: dict[Space, Array] = {
        s: answers.marginal(s, range(p.size)).moments()[0]
        for s, p in model.populations.items()
        if isinstance(s, Real)
    }
    for plate, factor in _gaussian(model):
        if isinstance(plate.factor, Choice):
            continue
        points = join(
            [rows_at(means[s], ids) for s, ids in zip(factor.spaces, plate.ids, strict=True)], 1
        )
        if isinstance(factor, LinearisedFactor):
            site, residuals = factor.noise, matvec(factor.noise.rows, factor.residual(points))
        else:
            site = _fixed_site(factor)
            residuals = matvec(site.rows, points) - site.targets
        squares = residuals**2 / np.where(site.variances > 0, site.variances, np.inf)
        totals = np.append(0.0, np.cumsum(squares.sum(axis=-1)))
        for run in {min(4**power, plate.size) for power in range(8)}:
            freedom = run * squares.shape[-1]  # the bound is Laurent and Massart's, for χ²
            if (totals[run:] - totals[:-run]).max() > freedom + 2 * np.sqrt(
                freedom * _SURPRISE
            ) + 2 * _SURPRISE:
                return False
    return True


def march(model: Model) -> list[Guess]:
    """Update each variable's own mean and covariance by one factor after another."""
    spaces = [space for space in model.populations if isinstance(space, Real) or space.curved]
    means: dict[Space, Array] = {}
    covs: dict[Space, Array] = {}
    for space in spaces:
        population, size = model.populations[space], space.dimension
        unseen = np.full((population.size, space.width), np.nan)
        data = unseen if population.values is None else population.values
        means[space] = np.where(np.isnan(data), space.identity() if space.curved else 0.6, data)
        covs[space] = _UNSEEN * np.isnan(data[:, :size, None]) * np.eye(size)
    for factor, ids in _in_turn(model):
        domain = product_of(factor.spaces)
        places = list(zip(factor.spaces, ids, domain.values, domain.steps, strict=True))
        mean: Array = np.empty((len(ids[0]), domain.width))
        cov: Array = np.zeros((len(ids[0]), domain.dimension, domain.dimension))
        for space, own, value, step in places:
            mean[:, value], cov[:, step, step] = means[space][own], covs[space][own]
        try:
            mean, cov = _updated(factor, _placed(factor, mean, cov), cov)
        except (ValueError, np.linalg.LinAlgError):
            continue  # later factors may yet bring these variables into the function's domain
        for space, own, value, step in places:
            means[space][own], covs[space][own] = mean[:, value], cov[:, step, step]
    return [Guess(space, np.arange(len(means[space])), means[space], None) for space in spaces]


def _placed(factor: Factor, mean: Array, cov: Array) -> Array:
    """The means, with any that nothing has reached yet moved to where the factor would have it."""
    if not isinstance(factor, LinearisedFactor) or type(factor).places is LinearisedFactor.places:
        return mean
    domain = factor.domain
    for channel in reversed(range(len(factor.spaces))):
        unseen = diagonal(cov)[:, domain.steps[channel]].min(axis=1) == _UNSEEN
        if any_of(unseen) and (places := factor.places(channel, domain.split(mean))) is not None:
            mean[unseen, domain.values[channel]] = places[len(places) // 3, unseen]
    return mean


def _updated(factor: Factor, mean: Array, cov: Array) -> tuple[Array, Array]:
    """Kalman's update, in Joseph's form. A relation that has no output needs it iterated."""
    domain, point = product_of(factor.spaces), mean
    for _ in range(_IMPLICIT_STEPS if getattr(factor, "multivalued", False) else 1):
        if not isinstance(factor, LinearisedFactor):
            site, behind = _fixed_site(factor), mean
        elif domain.curved:
            site, behind = factor.offset_site(domain.split(point)), domain.local(point, mean)
        else:
            site, behind = factor.tangent(point, np.sqrt(np.abs(diagonal(cov)))), mean
        noise = np.minimum(site.variances, 1e100)[..., None] * np.eye(site.rows.shape[-2])
        cross = site.rows @ cov
        gain = np.linalg.solve(cross @ site.rows.mT + noise, cross).mT
        step = behind + matvec(gain, site.targets - matvec(site.rows, behind))
        point = domain.retract(point, step) if domain.curved else step
    if not all_of(np.isfinite(point)):
        raise ValueError("outside the function's domain")
    kept = np.eye(domain.dimension) - gain @ site.rows
    return point, kept @ cov @ kept.mT + gain @ noise @ gain.mT


def _fixed_site(factor: Factor) -> Any:
    return (factor.sites() or (None,))[0]


def _gaussian(model: Model) -> Iterator[tuple[Plate, Factor]]:
    """The plates of rows or of nonlinear factors. A choice counts as its first option."""
    for plate in model.plates:
        factor = plate.factor
        if isinstance(factor, Choice):
            plate, factor = plate._replace(ids=plate.ids[factor.labelled :]), factor.options[0]
        factor = factor.as_linearised() or factor
        fixed = factor.reads is Reads.NOTHING and len(factor.groups) == 1
        if isinstance(factor, LinearisedFactor) or (
            fixed and isinstance(_fixed_site(factor), GaussianSite)
        ):
            yield plate, factor


def _in_turn(model: Model) -> Iterator[tuple[Factor, list[Integers]]]:
    """Batches by distance from the priors. A link to a new variable goes before its readings."""
    pairs = list(_gaussian(model))
    plates = [plate._replace(factor=factor) for plate, factor in pairs]
    wiring = Wiring(model._replace(plates=plates))
    leaves = np.bincount(wiring.node, minlength=len(wiring.known)) == 1
    read = np.concatenate(
        [
            np.zeros(p.size, bool) if p.values is None else ~np.isnan(p.values).all(axis=1)
            for p in model.populations.values()
        ]
    )
    depths = np.where(wiring.known | (leaves & read), np.nan, _depths(wiring, plates))
    turns, listed = [], [[as_array(ids) for ids in plate.ids] for plate in plates]
    for index, plate in enumerate(plates):
        own = depths[wiring.node[wiring.edges(index, np.arange(plate.size))]]
        far, near = np.fmax.reduce(own), np.fmin.reduce(own)
        turns.append(
            np.nan_to_num(
                3 * far + (near == far) * (1 + (plate.factor.reads is not Reads.NOTHING)), nan=-1
            )
        )
    keys = np.concatenate([own * len(plates) + index for index, own in enumerate(turns)]).astype(
        int
    )
    order = np.argsort(keys, kind="stable")
    order = order[keys[order] >= 0]
    for batch in np.split(order, np.flatnonzero(np.diff(keys[order])) + 1) if len(order) else ():
        index = int(keys[batch[0]]) % len(plates)
        positions = batch - wiring.first_factor[index]
        yield plates[index].factor.take(positions), [ids[positions] for ids in listed[index]]


def _depths(wiring: Wiring, plates: list[Plate]) -> Array:
    """Links from the nearest variable that one plain factor determines, or else from the first."""
    from scipy.sparse import coo_array, csgraph

    nodes, seeds = len(wiring.known), []
    for index, plate in enumerate(plates):
        known = np.array([~np.isnan(values).any(axis=1) for values in data_of(wiring.model, plate)])
        factor = plate.factor
        site = _fixed_site(factor) if factor.reads is Reads.NOTHING else None
        if isinstance(factor, LinearisedFactor) and factor.domain.curved:
            site = factor.noise
        for channel, space in enumerate(factor.spaces if site else ()):
            if site and site.rows.shape[-2] >= space.dimension:
                alone = np.flatnonzero((~known).sum(axis=0) == ~known[channel])
                seeds.append(wiring.node[wiring.edges(index, alone)[channel]])
    size = nodes + int(wiring.first_factor[-1])
    ends = (
        wiring.node[wiring.live].astype(np.int32),
        (nodes + wiring.factor[wiring.live]).astype(np.int32),
    )
    links = coo_array((np.ones(len(wiring.live)), ends), (size, size)).tocsr()
    part = csgraph.connected_components(links, directed=False)[1]
    seeded = np.concatenate([np.zeros(0, dtype=int), *seeds])
    firsts = np.unique(part, return_index=True)[1]
    sources = np.union1d(seeded, firsts[~np.isin(part[firsts], part[seeded])])
    return np.asarray(
        csgraph.dijkstra(links, directed=False, indices=sources, min_only=True)[:nodes] / 2
    )
