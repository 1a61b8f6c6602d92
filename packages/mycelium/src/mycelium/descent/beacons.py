"""Each point that only ranges or bearings locate, on its own, with the rest held still.

Arrays have an axis of candidates first, and then one of points or of readings.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from lenticulum_core import LinearisedFactor, Real, Space
from lenticulum_core.arrays import LOG_TWO_PI, Array, Integers, Mask, any_of, matvec, outer
from lenticulum_core.manifolds.product import product_of
from lenticulum_core.nonlinear.losses import misfits, reweighted
from mycelium.branches.cases import part_of
from mycelium.descent.terrain import Points, Term, terms_of
from mycelium.graphs.model import Model, meetings
from mycelium.graphs.variables import Ids, as_array
from mycelium.results.posterior import Answers

_STARTS, _STEPS = 12, 30
_WORTH_A_TRY = -30.0  # log-odds


class Modes(NamedTuple):
    """Gaussians with their log-masses. ``loose`` marks the points that none of them describes."""

    points: Array
    covs: Array
    logs: Array
    loose: Mask

    def rivals(self, here: Array) -> Mask:
        """The distinct modes, other than the nearest to ``here``, that could matter."""
        distinct = self.logs > self.logs.max(axis=0) + _WORTH_A_TRY
        size = 1e-4 * (1e-9 + np.ptp(self.points, axis=0).max(axis=-1))
        gaps = np.abs(self.points[:, None] - self.points).max(axis=-1)
        distinct &= ~((gaps <= size) & np.tri(len(gaps), k=-1, dtype=bool)[..., None]).any(axis=1)
        nearest = self.points[
            np.abs(self.points - here).max(axis=-1).argmin(axis=0), range(len(here))
        ]
        spread = np.sqrt(np.trace(self.covs, axis1=-2, axis2=-1))
        return np.asarray(distinct & (np.abs(self.points - nearest).max(axis=-1) > 0.1 * spread))


class _Readings(NamedTuple):
    term: Term
    channel: int
    owner: Integers  # the point that each is about


class Beacons:
    """``ids`` are the points, in ``space``. ``surrounded`` marks those whose places are a ring."""

    def __init__(self, space: Space, ids: Integers, readings: list[_Readings]) -> None:
        self.space, self.ids, self._readings = space, ids, readings
        self._counts = np.bincount(np.concatenate([own.owner for own in readings]))
        self.surrounded = np.zeros(len(ids), dtype=bool)
        for own in readings:
            self.surrounded[own.owner] |= getattr(own.term.options[0], "surrounds", False)

    def partners(self) -> Iterator[tuple[Space, Ids]]:
        """What the readings are taken from."""
        for own in self._readings:
            pairs = zip(own.term.plate.factor.spaces, own.term.plate.ids, strict=True)
            yield from (pair for channel, pair in enumerate(pairs) if channel != own.channel)

    def modes(self, points: Points, rest: Answers | None = None) -> Modes:
        """By damped Gauss–Newton from places all round, likeliest first.

        With ``rest``, the masses allow for the spread of what the readings are taken from.
        """
        places = self._places(points)
        z = places[:: max(len(places) // _STARTS, 1)]
        radius, damping = _radius(places), np.full(z.shape[:2], 1e-3)
        cost, pull, bend = self._survey(points, z)
        identity = np.eye(self.space.dimension)
        for _ in range(_STEPS):
            floor = (damping * np.trace(bend, axis1=-2, axis2=-1))[..., None, None] * identity
            trial = z + np.linalg.solve(bend + floor + 1e-300 * identity, pull[..., None])[..., 0]
            new = self._survey(points, trial)
            better = new[0] <= cost
            for old, fresh in zip((z := z.copy(), cost, pull, bend), (trial, *new), strict=True):
                old[better] = fresh[better]
            damping = np.clip(np.where(better, damping / 10, damping * 10), 1e-12, 1e6)
        strengths = np.maximum(np.linalg.eigvalsh(bend), radius[:, None] ** -2.0)
        # A Gaussian fails where the ring bends away by more than the deviation across it.
        bent = 1 / strengths[..., 0] / radius > 1 / np.sqrt(strengths[..., -1] / self._counts)
        bent |= strengths[..., 0] * radius**2 < 16
        cost = cost if rest is None else self._survey(points, z, rest)[0]
        logs = -cost - np.log(strengths).sum(axis=-1) / 2
        order = np.argsort(-logs, axis=0), np.arange(len(self.ids))
        covs = np.linalg.pinv(bend, hermitian=True)
        loose = (bent & (logs > logs.max(axis=0) - 5)).any(axis=0)
        return Modes(z[order], covs[order], logs[order], loose)

    def arcs(self, rest: Answers, points: Points, which: Mask) -> Modes:
        """Cut the ring into overlapping windows, which sum to a constant, and solve in each."""
        places, size = self._places(points), self.space.dimension
        radius, outward = _radius(places), places - places.mean(axis=0)
        outward /= np.linalg.norm(outward, axis=-1, keepdims=True)
        cell = (2 * np.pi * (size - 1) * radius ** (size - 1)) / len(places)
        var = 0.4 * cell ** (2 / (size - 1))
        window = (np.eye(size) - outer(outward, outward)) / var[:, None, None]
        cost, pull, bend = self._survey(points, places, rest, var**2 / radius**2 / 2)
        covs = np.linalg.inv(bend + window)
        steps = matvec(covs, pull)
        logs = np.log(cell) - (size - 1) * np.log(var) / 2 + LOG_TWO_PI / 2 - cost
        logs = logs + ((steps * pull).sum(axis=-1) + np.linalg.slogdet(covs)[1]) / 2
        return Modes((places + steps)[:, which], covs[:, which], logs[:, which], which)

    def _places(self, points: Points) -> Array:
        """Those that one reading of each point allows: a ring if there is one, and the smallest."""
        found, sizes = None, np.full(len(self.ids), np.inf)
        for own in self._readings:
            factor = own.term.options[0]
            if isinstance(factor, LinearisedFactor) and len(factor.spaces) > 1:
                places = factor.places(own.channel, own.term.values(points))
                assert places is not None
                size = _radius(places) + (0.0 if factor.surrounds else 1e100)
                order = np.argsort(-size, kind="stable")
                order = order[size[order] < sizes[own.owner[order]]]
                found = (
                    np.zeros((len(places), len(self.ids), places.shape[-1]))
                    if found is None
                    else found
                )
                found[:, own.owner[order]], sizes[own.owner[order]] = places[:, order], size[order]
        assert found is not None
        return found

    def _survey(
        self, points: Points, z: Array, rest: Answers | None = None, blur: Array | None = None
    ) -> tuple[Array, Array, Array]:
        """−log of each point's factors at the candidates, and its gradient and curvature."""
        totals = np.zeros(z.shape[:2]), np.zeros(z.shape), np.zeros((*z.shape, z.shape[-1]))
        for own in self._readings:
            term, factor = own.term, own.term.options[0]
            values = term.values(points)
            values[own.channel] = z[:, own.owner]
            (site,) = term.tangents_at(values)
            steps = product_of(factor.spaces).steps
            rows, extra = site.rows[..., steps[own.channel]], np.zeros(site.targets.shape)
            for channel, pair in enumerate(zip(factor.spaces, term.plate.ids, strict=True)):
                if rest is not None and channel != own.channel:
                    # Readings of one point share their error, so each gets that of them all.
                    other, cov = site.rows[..., steps[channel]], rest.marginal(*pair).moments()[1]
                    extra += ((other @ cov) * other).sum(axis=-1) * self._counts[own.owner, None]
            if blur is not None:
                extra += blur[own.owner, None] * (rows**2).sum(axis=-1)
            site = site.replace(variances=np.maximum(site.variances + extra, 1e-300))
            if (loss := getattr(factor, "loss", None)) is not None:
                site = reweighted(site, misfits(site), loss)
            weighted = rows / site.variances[..., None]
            parts = (
                -site.log_value(np.zeros(site.dimension)),
                matvec(weighted.mT, site.targets),
                weighted.mT @ rows,
            )
            for total, part in zip(totals, parts, strict=True):
                np.add.at(
                    total.swapaxes(0, 1),
                    own.owner,
                    np.broadcast_to(part, (len(z), len(own.owner), *total.shape[2:])).swapaxes(
                        0, 1
                    ),
                )
        return totals


def beacons_of(model: Model, excluded: Integers | None = None) -> Beacons | None:
    """The unknown points whose factors all leave them several places, their priors aside."""
    if not any(getattr(plate.factor, "ambiguous", False) for plate in model.plates):
        return None
    terms = [term for term in terms_of(model).values() if len(term.options) == 1]
    vague = [t for t in terms if getattr(t.options[0], "ambiguous", False)]
    space = vague[0].plate.factor.spaces[-1]
    population = model.populations[space]
    priors = [
        t
        for t in terms
        if t.plate.factor.spaces == (space,) and not t.tangents_at([space.identity()])[0].quadratic
    ]
    counts = [meetings([t.plate for t in some], space, population.size) for some in (vague, priors)]
    chosen = (counts[0] > 0) & (sum(counts) == meetings(model.plates, space, population.size))
    if excluded is not None:
        chosen[excluded] = False
    if population.values is not None:
        chosen &= np.isnan(population.values).all(axis=1)
    for term in vague:  # two such points that read each other are left to the descent
        if len(ends := [ids for _, ids in _ends(term, space)]) > 1:
            both = chosen[ends[0]] & chosen[ends[1]]
            chosen[ends[0][both]] = chosen[ends[1][both]] = False
    if not (isinstance(space, Real) and any_of(chosen)):
        return None
    return Beacons(space, np.flatnonzero(chosen), list(_readings(vague + priors, space, chosen)))


def _ends(term: Term, space: Space) -> list[tuple[int, Integers]]:
    """The channels that are in a space, with their elements."""
    pairs = enumerate(zip(term.plate.factor.spaces, term.plate.ids, strict=True))
    return [(channel, as_array(ids)) for channel, (own, ids) in pairs if own == space]


def _readings(terms: list[Term], space: Space, chosen: Mask) -> Iterator[_Readings]:
    numbers = np.cumsum(chosen) - 1
    for term in terms:
        for channel, ids in _ends(term, space):
            if len(at := np.flatnonzero(chosen[ids])):
                plate = part_of(term.plate, at)
                yield _Readings(Term(plate, [plate.factor]), channel, numbers[ids[at]])


def _radius(places: Array) -> Array:
    distances = np.linalg.norm(places - places.mean(axis=0), axis=-1)
    return np.asarray(np.maximum(distances.mean(axis=0), 1e-100))
