"""Sites as plain vectors, in the units of a belief, so that they can be mixed."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from lenticulum_core import (
    Belief,
    CategoricalBelief,
    GaussianBelief,
    GaussianSite,
    NaturalSite,
    Site,
    TableSite,
)
from lenticulum_core.arrays import Array, all_of, diagonal, outer
from lenticulum_core.sites.quadratic import Quadratic


class _GaussianChart:
    """A site's slope at the belief's mean, then its precision, both in standard deviations."""

    def __init__(self, belief: Belief) -> None:
        mean, cov = belief.moments()
        self._mean = mean
        self._std = np.sqrt(np.where(diagonal(cov) > 0, diagonal(cov), 1.0))
        self._area = outer(self._std, self._std)
        self.size = mean.size + cov.size

    def encode(self, site: GaussianSite, out: Array) -> None:
        gradient, precision = site.derivatives(self._mean)
        slopes, bends = self._split(out)
        np.multiply(gradient, self._std, out=slopes)
        np.multiply(precision, self._area, out=bends)

    def decode(self, vector: Array, plain: Array | None) -> Site:
        slopes, bends = self._split(vector)
        size = slopes.shape[-1]
        if plain is not None and size == 1:
            # Mixing must not be what turns a precision negative: that endangers other cavities.
            plain_slopes, plain_bends = self._split(plain)
            faded = np.flatnonzero((bends <= 0.1 * plain_bends) & (plain_bends >= 0))
            slopes[faded], bends[faded] = plain_slopes[faded], plain_bends[faded]
        gradient, precision = slopes / self._std, bends / self._area
        if size == 1:
            return GaussianSite.scalar(self._mean[..., 0], gradient[..., 0], precision[..., 0, 0])
        quadratic = Quadratic(self._mean, np.zeros(()), gradient, precision)
        return GaussianSite.flat(size).replace(quadratic=quadratic)

    def _split(self, vector: Array) -> tuple[Array, Array]:
        cut = self._mean.size
        return vector[:cut].reshape(self._mean.shape), vector[cut:].reshape(self._area.shape)


class _TableChart:
    """The logarithms, each weighed by how much its state matters. Zeros stay zero."""

    def __init__(self, belief: Belief, site: TableSite) -> None:
        self._weights = np.sqrt(np.exp(belief.log_table()) + 1e-6)
        self._possible, self._shape = site.logs > -np.inf, site.shape
        self.size = self._weights.size

    def encode(self, site: TableSite, out: Array) -> None:
        out[:] = (np.where(self._possible, site.logs, 0.0) * self._weights).ravel()

    def decode(self, vector: Array, plain: Array | None) -> Site:
        logs = np.where(
            self._possible, vector.reshape(self._weights.shape) / self._weights, -np.inf
        )
        return TableSite(logs, self._shape, logarithmic=True)


class _NaturalChart:
    """Each natural parameter, relative to its typical size in the batch."""

    def __init__(self, site: NaturalSite) -> None:
        self._space, self._shape, self.size = site.space, site.natural.shape, site.natural.size
        typical = np.abs(site.natural).reshape(-1, self._shape[-1]).mean(axis=0)
        self._units = np.maximum(typical, 1e-3 * typical.max()) + 1e-300

    def encode(self, site: NaturalSite, out: Array) -> None:
        out[:] = (site.natural / self._units).ravel()

    def decode(self, vector: Array, plain: Array | None) -> Site:
        return NaturalSite(vector.reshape(self._shape) * self._units, self._space)


_Chart = _GaussianChart | _TableChart | _NaturalChart


class Atlas:
    """Several flat batches of sites as one vector."""

    def __init__(self, charts: Sequence[_Chart]) -> None:
        self._charts = charts
        ends = np.cumsum([0, *(chart.size for chart in charts)]).tolist()
        self._parts, self._size = list(map(slice, ends, ends[1:])), ends[-1]

    @classmethod
    def around(cls, beliefs: Sequence[Belief], sites: Sequence[Site]) -> Atlas | None:
        """None unless every belief is proper, and every site a table or a soft Gaussian."""
        charts: list[_Chart] = []
        for belief, site in zip(beliefs, sites, strict=True):
            if isinstance(belief, CategoricalBelief) and isinstance(site, TableSite):
                charts.append(_TableChart(belief, site))
            elif isinstance(belief, GaussianBelief) and _soft(site) and all_of(belief.proper()):
                charts.append(_GaussianChart(belief))
            elif isinstance(site, NaturalSite):
                charts.append(_NaturalChart(site))
            else:
                return None
        return cls(charts)

    def encode(self, sites: Sequence[Site]) -> Array:
        """The vector for these sites."""
        vector = np.empty(self._size)
        for chart, part, site in zip(self._charts, self._parts, sites, strict=True):
            chart.encode(site, vector[part])  # type: ignore[arg-type]
        return vector

    def decode(self, vector: Array, plain: Array | None = None) -> list[Site]:
        """The sites. Entries that are unsafe beside those of ``plain`` are replaced, in place."""
        pairs = zip(self._charts, self._parts, strict=True)
        return [c.decode(vector[part], None if plain is None else plain[part]) for c, part in pairs]


def blend(new: Site, old: Site, share: float, belief: Belief) -> Site:
    """new ** share · old ** (1 − share)."""
    scalar = isinstance(new, GaussianSite) and new.dimension == 1 and _soft(new)
    if scalar and (atlas := Atlas.around([belief], [old])):
        return atlas.decode(share * atlas.encode([new]) + (1 - share) * atlas.encode([old]))[0]
    return new.power(share).multiply(old.power(1 - share)).compress()


def _soft(site: Site) -> bool:
    return isinstance(site, GaussianSite) and all_of(site.variances)
