"""A start for Gauss–Newton that follows the graph outwards from its priors, as a filter would.

It takes one Python step for each link of the longest chain, so it runs only after a start from the
linear factors alone has gone wrong, which :func:`fits` can tell.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import numpy as np

from lenticulum_core import Choice, Factor, GaussianSite, LinearisedFactor, Reads, Real, Space
from lenticulum_core.arrays import Array, Integers, diagonal, join, matvec
from lenticulum_core.mixtures.messages import columns_of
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
    spaces: list[Space] = [space for space in model.populations if isinstance(space, Real)]
    means: dict[Space, Array] = {}
    covs: dict[Space, Array] = {}
    for space in spaces:
        population = model.populations[space]
        data = (
            np.full((population.size, space.dimension), np.nan)
            if population.values is None
            else population.values
        )
        means[space], covs[space] = (
            np.where(np.isnan(data), 0.6, data),
            _UNSEEN * np.isnan(data)[..., None] * np.eye(space.dimension),
        )
    for factor, ids in _in_turn(model):
        parts = _parts(factor.spaces)
        size, places = parts[-1].stop, list(zip(factor.spaces, ids, parts, strict=True))
        mean: Array = np.empty((len(ids[0]), size))
        cov: Array = np.zeros((len(ids[0]), size, size))
        for space, own, part in places:
            mean[:, part], cov[:, part, part] = means[space][own], covs[space][own]
        try:
            mean, cov = _updated(factor, mean, cov)
        except (ValueError, np.linalg.LinAlgError):
            continue  # later factors may yet bring these variables into the function's domain
        for space, own, part in places:
            means[space][own], covs[space][own] = mean[:, part], cov[:, part, part]
    return [Guess(space, np.arange(len(means[space])), means[space], None) for space in spaces]


@lru_cache
def _parts(spaces: tuple[Space, ...]) -> list[slice]:
    return [slice(int(columns[0]), int(columns[-1]) + 1) for columns in columns_of(spaces)]


def _updated(factor: Factor, mean: Array, cov: Array) -> tuple[Array, Array]:
    """Kalman's update, in Joseph's form. A relation that has no output needs it iterated."""
    point = mean
    for _ in range(_IMPLICIT_STEPS if getattr(factor, "multivalued", False) else 1):
        site = (
            factor.tangent(point, np.sqrt(np.abs(diagonal(cov))))
            if isinstance(factor, LinearisedFactor)
            else _fixed_site(factor)
        )
        noise = np.minimum(site.variances, 1e100)[..., None] * np.eye(site.rows.shape[-2])
        cross = site.rows @ cov
        gain = np.linalg.solve(cross @ site.rows.mT + noise, cross).mT
        point = mean + matvec(gain, site.targets - matvec(site.rows, mean))
    kept = np.eye(mean.shape[-1]) - gain @ site.rows
    return point, kept @ cov @ kept.mT + gain @ noise @ gain.mT


def _fixed_site(factor: Factor) -> Any:
    return (factor.sites() or (None,))[0]


def _gaussian(model: Model) -> Iterator[tuple[Plate, Factor]]:
    """The plates of rows or of nonlinear factors. A choice counts as its first option."""
    for plate in model.plates:
        factor = plate.factor
        if isinstance(factor, Choice):
            plate, factor = plate._replace(ids=plate.ids[factor.labelled :]), factor.options[0]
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
    """Links from the nearest variable that one linear factor determines, or else from the first."""
    from scipy.sparse import coo_array, csgraph

    nodes, seeds = len(wiring.known), []
    for index, plate in enumerate(plates):
        known = np.array([~np.isnan(values).any(axis=1) for values in data_of(wiring.model, plate)])
        for channel, space in enumerate(
            plate.factor.spaces if plate.factor.reads is Reads.NOTHING else ()
        ):
            if _fixed_site(plate.factor).rows.shape[-2] >= space.dimension:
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
