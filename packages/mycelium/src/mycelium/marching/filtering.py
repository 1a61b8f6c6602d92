"""Each variable's own mean and covariance, updated by one batch of factors after another."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lenticulum_core import Factor, LinearisedFactor, Space
from lenticulum_core.arrays import Array, Integers, all_of, any_of, diagonal, matvec
from lenticulum_core.manifolds.product import product_of
from lenticulum_core.spaces import is_continuous
from mycelium.graphs.model import Model, Plate
from mycelium.graphs.variables import as_array
from mycelium.marching.turns import fixed_site

_UNSEEN = 1e8  # the variance of a coordinate that no factor has reached
_IMPLICIT_STEPS = 6


class Move(NamedTuple):
    """Some of a plate's factors, the turn of each, and the copy of the variables that it meets."""

    plate: Plate
    positions: Integers
    turns: Integers
    lanes: Integers


class Marcher:
    """``means`` and ``covs`` are (lanes, elements, ...): each lane is a copy of the variables.

    ``surprises`` sums the squared, standardised innovations of the factors that met each element.
    """

    def __init__(self, model: Model, lanes: int) -> None:
        self.surprises = {s: np.zeros((lanes, own.size)) for s, own in model.populations.items()}
        self.means: dict[Space, Array] = {}
        self.covs: dict[Space, Array] = {}
        for space, population in model.populations.items():
            if is_continuous(space):
                size, unseen = space.dimension, np.full((population.size, space.width), np.nan)
                data = unseen if population.values is None else population.values
                mean = np.where(np.isnan(data), space.identity() if space.curved else 0.6, data)
                cov = _UNSEEN * np.isnan(data[:, :size, None]) * np.eye(size)
                self.means[space], self.covs[space] = (
                    np.stack([mean] * lanes),
                    np.stack([cov] * lanes),
                )

    def run(self, moves: Sequence[Move]) -> None:
        """Factors of one plate and one turn go as a batch."""
        keys = np.concatenate([move.turns * len(moves) + at for at, move in enumerate(moves)])
        firsts = np.cumsum([0, *(len(move.turns) for move in moves)])
        listed = [[as_array(ids) for ids in move.plate.ids] for move in moves]
        order = np.argsort(keys, kind="stable")
        for batch in (
            np.split(order, np.flatnonzero(np.diff(keys[order])) + 1) if len(order) else ()
        ):
            at = int(keys[batch[0]]) % len(moves)
            move, own = moves[at], batch - firsts[at]
            positions = move.positions[own]
            where = [(move.lanes[own], ids[positions]) for ids in listed[at]]
            self._update(move.plate.factor.take(positions), where)

    def _update(self, factor: Factor, where: list[tuple[Integers, Integers]]) -> None:
        domain, count = product_of(factor.spaces), len(where[0][0])
        places = list(zip(factor.spaces, where, domain.values, domain.steps, strict=True))
        mean: Array = np.empty((count, domain.width))
        cov: Array = np.zeros((count, domain.dimension, domain.dimension))
        for space, own, value, step in places:
            mean[:, value], cov[:, step, step] = self.means[space][own], self.covs[space][own]
        try:
            mean, cov, surprise = _updated(factor, _placed(factor, mean, cov), cov)
        except (ValueError, np.linalg.LinAlgError):
            return  # later factors may yet bring these variables into the function's domain
        for space, own, value, step in places:
            self.means[space][own], self.covs[space][own] = mean[:, value], cov[:, step, step]
            self.surprises[space][own] += surprise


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


def _updated(factor: Factor, mean: Array, cov: Array) -> tuple[Array, Array, Array]:
    """Kalman's update, in Joseph's form. A relation that has no output needs it iterated."""
    domain, point = product_of(factor.spaces), mean
    for _ in range(_IMPLICIT_STEPS if getattr(factor, "multivalued", False) else 1):
        if not isinstance(factor, LinearisedFactor):
            site, behind = fixed_site(factor), mean
        elif domain.curved:
            site, behind = factor.offset_site(domain.split(point)), domain.local(point, mean)
        else:
            site, behind = factor.tangent(point, np.sqrt(np.abs(diagonal(cov)))), mean
        noise = np.minimum(site.variances, 1e100)[..., None] * np.eye(site.rows.shape[-2])
        cross = site.rows @ cov
        weights = np.linalg.inv(cross @ site.rows.mT + noise)
        gain, miss = cross.mT @ weights, site.targets - matvec(site.rows, behind)
        step = behind + matvec(gain, miss)
        point = domain.retract(point, step) if domain.curved else step
    if not all_of(np.isfinite(point)):
        raise ValueError("outside the function's domain")
    kept = np.eye(domain.dimension) - gain @ site.rows
    surprise = np.einsum("...i,...ij,...j", miss, weights, miss)
    return point, kept @ cov @ kept.mT + gain @ noise @ gain.mT, surprise
