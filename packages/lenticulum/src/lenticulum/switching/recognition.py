"""Finding a switching chain in a model, and packing it for the kernel."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from lenticulum.switching.kernels.passes import Chain
from lenticulum_core import Choice, Discrete, GaussianBelief, GaussianSite, Reads, Space, TableSite
from lenticulum_core.arrays import Array, Integers, all_of, any_of, join, log_sum_exp, matvec
from lenticulum_core.mixtures.messages import columns_of
from mycelium.cases import data_of
from mycelium.model import Model, Plate
from mycelium.variables import as_array


class NotAChain(Exception):
    """The model has something that the kernel cannot take."""


class SwitchingChain:
    """x[t] follows x[t − 1] under regime s[t], which is a Markov chain; the rest are readings.

    ``first`` is the element of x[0] and ``first_regime`` that of s[0], which may not exist. One
    more regime may follow the last. Raises NotAChain for any other model.
    """

    def __init__(self, model: Model) -> None:
        self._model = model
        links = [plate for plate in model.plates if _is_link(model, plate)]
        _require(len(links) == 1 and sum(isinstance(s, Discrete) for s in model.populations) == 1)
        link, (self.regimes, self.space, _) = links[0], links[0].factor.spaces
        ids = np.array([as_array(own) for own in link.ids])
        self.steps, self.first, self.first_regime = (
            link.size + 1,
            int(ids[1, 0]),
            int(ids[0, 0]) - 1,
        )
        _require(
            all_of(ids - np.arange(link.size) == [[ids[0, 0]], [self.first], [self.first + 1]])
        )
        assert isinstance(self.regimes, Discrete)
        self._count, population = self.regimes.size, model.populations[self.regimes]
        _require(self.first_regime <= 0 and population.size - self.first_regime <= self.steps + 1)
        self._tables = np.zeros((self.steps + 1, self._count, self._count))
        for step in {0, self.steps}:  # a regime that does not exist has one state
            if self.first_regime + step not in range(population.size):
                self._tables[step, :, 1:] = -np.inf
        if population.values is not None:
            self._add_unary(np.arange(population.size), self.regimes.log_allowed(population.values))
        self._readings: list[_Reading] = []
        self._met: dict[Space, Integers] = {}
        for plate in model.plates:
            if plate is not link:
                self._take(plate)
        self.afterwards = self._tables[-1]
        self._tables[-2] += log_sum_exp(self.afterwards)
        self.packed, self.log_scale = self._pack(link)

    def _add_unary(self, ids: Integers, logs: Array) -> None:
        np.add.at(self._tables, ids - self.first_regime, logs[..., None, :])

    def _take(self, plate: Plate) -> None:
        factor, ids = plate.factor, [as_array(own) for own in plate.ids]
        if isinstance(factor, Choice) and factor.labelled and (branches := factor.branches()):
            for regime, site in enumerate(branches):
                self._take_readings(plate, site, regime)
            _require(all_of(self._readings[-1].steps == ids[0] - self.first_regime))
            return
        sites = (
            factor.sites() if factor.reads is Reads.NOTHING and len(factor.groups) == 1 else None
        )
        site = sites[0] if sites else None  # type: ignore[assignment]
        if isinstance(site, GaussianSite):
            self._take_readings(plate, site, -1)
        elif isinstance(site, TableSite) and len(ids) == 1:
            self._add_unary(ids[0], site.logs)
        elif isinstance(site, TableSite) and len(ids) == 2 and all_of(ids[1] == ids[0] + 1):
            np.add.at(
                self._tables,
                ids[1] - self.first_regime,
                site.logs.reshape(*site.batch_shape, *site.shape),
            )
        else:
            raise NotAChain

    def _take_readings(self, plate: Plate, site: GaussianSite, regime: int) -> None:
        """One channel is on the chain. The others are data, or gaps that nothing else meets."""
        skip = int(regime >= 0)
        spaces, ids, data = (
            plate.factor.spaces[skip:],
            [as_array(own) for own in plate.ids[skip:]],
            data_of(self._model, plate)[skip:],
        )
        inside = [
            (own - self.first >= 0) & (own - self.first < self.steps) & (space == self.space)
            for space, own in zip(spaces, ids, strict=True)
        ]
        on_chain = [channel for channel, mask in enumerate(inside) if any_of(mask)]
        _require(len(on_chain) == 1 and all_of(inside[on_chain[0]]) and site.quadratic is None)
        (channel,), columns = on_chain, columns_of(spaces)
        for other in set(range(len(spaces))) - {channel} if regime <= 0 else ():
            gaps = ids[other][np.isnan(data[other]).any(axis=1)]
            met = self._met[spaces[other]] = np.append(self._met.get(spaces[other], gaps[:0]), gaps)
            _require(len(np.unique(met)) == len(met))
        values, others = join(data, 1), np.setdiff1d(np.arange(site.dimension), columns[channel])
        if any_of(np.isnan(values[:, others])):
            site = site.multiply(
                GaussianSite.point(values[:, others]).place(others, site.dimension)
            ).marginal(columns[channel])
        elif len(others):
            site = site.fix(others, values[:, others])
        self._readings.append(
            _Reading(ids[channel] - self.first, regime, site.broadcast_to((plate.size,)))
        )

    def _pack(self, link: Plate) -> tuple[Chain, float]:
        size, log_scale = self.space.dimension, 0.0
        for steps, regime, site in self._readings:
            if regime < 0:
                log_scale += float(site.log_scale.sum())
            else:
                np.add.at(self._tables[:, :, regime], steps, site.log_scale[:, None])
        maps, noises = (
            np.zeros((self.steps, self._count, size, size)),
            np.zeros((self.steps, self._count, size + 1, size)),
        )
        maps[0] = np.eye(size)
        for regime, site in enumerate(link.factor.branches()):  # type: ignore[attr-defined]
            _require(
                site.rows.shape[-2] == size
                and site.quadratic is None
                and all_of(site.variances < np.inf)
            )
            sign, log_det = np.linalg.slogdet(site.rows[..., size:])
            _require(all_of(sign))
            inverse = np.linalg.inv(site.rows[..., size:])
            maps[1:, regime] = -inverse @ site.rows[..., :size]
            noises[1:, regime, :size] = inverse * site.variances[..., None, :] @ inverse.mT
            noises[1:, regime, size] = matvec(inverse, site.targets)
            self._tables[1:-1, :, regime] += np.expand_dims(site.log_scale - log_det, -1)
        table = np.concatenate([np.zeros((0, size + 4)), *self._rows()])
        table = table[np.argsort(table[:, 0], kind="stable")]
        opening = (table[:, 0] == 0) & (table[:, 1] < 0)
        start = GaussianSite(table[opening, 4:], table[opening, 2], table[opening, 3])
        prior, table = GaussianBelief.from_site(start, self.space), table[~opening]
        _require(all_of(prior.proper()) and all_of(table[:, 3]) and np.isfinite(log_scale))
        rows_at = np.searchsorted(table[:, 0], np.arange(self.steps + 1))
        chain = Chain(
            np.vstack(prior.moments()[::-1]),
            maps,
            noises,
            self._tables[:-1],
            table[:, 1:].copy(),
            rows_at,
        )
        return chain, log_scale + float(start.log_integral())

    def _rows(self) -> Iterator[Array]:
        """Each is (step, regime, target, variance, *coefficients)."""
        values = self._model.populations[self.space].values
        _require(values is None or all_of(np.isnan(values[self.first : self.first + self.steps])))
        for steps, regime, site in self._readings:
            heads = np.stack(
                np.broadcast_arrays(steps[:, None], regime, site.targets, site.variances), axis=-1
            )
            yield np.concatenate([heads, site.rows], axis=-1)[site.variances < np.inf]


class _Reading(NamedTuple):
    steps: Integers
    regime: int  # −1 for all
    site: GaussianSite


def _is_link(model: Model, plate: Plate) -> bool:
    factor = plate.factor
    if not (isinstance(factor, Choice) and factor.labelled and factor.branches()):
        return False
    unobserved = all(all_of(np.isnan(values)) for values in data_of(model, plate)[1:])
    return len(factor.spaces) == 3 and factor.spaces[1] == factor.spaces[2] and unobserved


def _require(condition: object) -> None:
    if not condition:
        raise NotAChain
