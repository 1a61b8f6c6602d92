"""Sites as the tables that the Gaussian kernels take, and their results as beliefs."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from lenticulum.gaussian.kernels import rotations
from lenticulum.streaming.kernels.front import REDUNDANT, TALLY
from lenticulum.streaming.kernels.triangles import solve
from lenticulum_core import GaussianBelief, GaussianSite, NoRuleError, Space, TooLargeError
from lenticulum_core.arrays import LOG_TWO_PI, Array, Integers, Mask, all_of, any_of, join
from mycelium.terms import without_columns


def table_of(site: GaussianSite, kept: Integers) -> tuple[Array, Array]:
    """The table and log scale of a site on the columns ``kept``, the others integrated out."""
    if len(kept) < site.dimension:
        site = without_columns(site, np.setdiff1d(np.arange(site.dimension), kept))
    if site.quadratic is not None:
        site = _as_rows(site)
    rows = site.rows[..., np.argsort(np.argsort(kept))]
    table = join([rows, site.targets[..., None], site.variances[..., None]], 2)
    return np.ascontiguousarray(table, dtype=float), site.log_scale


def _as_rows(site: GaussianSite) -> GaussianSite:
    conditionals, _ = site.eliminate(np.arange(site.dimension))
    if any_of(conditionals.divergent):
        raise NoRuleError(
            "a filter cannot take a Gaussian that grows without bound, as one of negative "
            "precision does. Use infer() on a graph."
        )
    rows, peak = GaussianSite(*conditionals.rows), conditionals.moments()[0]
    return rows.scaled(site.log_value(peak) - rows.log_value(peak))


def empty_tally() -> Array:
    """The tally of no rows."""
    tally = np.zeros(TALLY)
    tally[rotations.PRODUCT] = 1.0
    return tally


def log_evidence_of(tally: Array) -> float:
    """It is not finite where a direction was free, or an exact row was repeated."""
    if tally[rotations.FREE] or tally[REDUNDANT]:
        return math.nan
    exponent = math.log(tally[rotations.PRODUCT]) + tally[rotations.LOGS] + tally[rotations.SQUARES]
    return -float(exponent + tally[rotations.RESIDUALS] * LOG_TWO_PI) / 2


def belief_of(triangles: Array, space: Space) -> GaussianBelief:
    """From unit triangles (..., size, size + 2). They become moments if all of them have any."""
    size, batch = space.dimension, triangles.shape[:-2]
    means, covs = np.empty((*batch, size)), np.empty((*batch, size, size))
    if solve(triangles.ravel(), means.ravel(), covs.ravel(), np.empty(size * size), size):
        belief = GaussianBelief.from_moments(means, covs, space)
        belief.batch_shape = batch
        return belief
    if all_of(triangles[..., -1] != np.inf):
        raise TooLargeError(
            "the filter overflows floating point. Look for a step that grows or shrinks without "
            "noise over a long chain, or rescale the variables."
        )
    return _PartlyFlat.of(triangles, space)


class _PartlyFlat(GaussianBelief):
    """Beliefs of which some are improper. A slice without those gets its moments quickly."""

    event_ndims: ClassVar[Mapping[str, int]] = {**GaussianBelief.event_ndims, "_triangles": 2}
    _triangles: Array | None = None  # None in a belief that was computed from one of these

    @classmethod
    def of(cls, triangles: Array, space: Space) -> GaussianBelief:
        site = GaussianSite(triangles[..., :-2], triangles[..., -2], triangles[..., -1])
        belief = cls.from_site(site, space).replace(_triangles=triangles)
        return belief.explained(
            "the readings so far leave a direction of the state free, so it has no mean. "
            "Give the start a prior, or ask about later steps; isproper() tells which."
        )

    def proper(self) -> Mask:
        if self._triangles is None:
            return super().proper()
        return np.asarray((self._triangles[..., -1] < np.inf).all(axis=-1))

    def __getitem__(self, index: Any) -> Any:
        part = super().__getitem__(index)
        return part if part._triangles is None else belief_of(part._triangles, self.space)
