"""Finding a switching chain in a model, and packing it for the kernel."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from lenticulum.switching.kernels.passes import Chain
from lenticulum.switching.regimes import NotAChain as NotAChain
from lenticulum.switching.regimes import Regimes, require
from lenticulum_core import Choice, GaussianSite, Reads, Space, TableSite
from lenticulum_core.arrays import Array, Integers, Mask, all_of, any_of, join, log_sum_exp, matvec
from lenticulum_core.mixtures.messages import columns_of
from mycelium.branches.cases import data_of, part_of
from mycelium.graphs.model import Model, Plate
from mycelium.graphs.variables import as_array


class SwitchingChain:
    """x[t] follows x[t − 1] under the regime of step t, a Markov chain; the rest are readings.

    ``first`` is the element of x[0], and ``opening`` what is known of it under every regime. One
    more regime may follow the last. Raises NotAChain for any other model.
    """

    def __init__(self, model: Model) -> None:
        self._model = model
        links: list[Plate] = []
        others: list[Plate] = []
        for plate in model.plates:  # a loop gathers steps and readings that look alike in one plate
            linking = _is_link(model, plate)
            for kind, where in ((links, linking), (others, ~linking)):
                kind += [part_of(plate, np.flatnonzero(where))] if any_of(where) else []
        require(len(links) == 1)
        link, self.space = links[0], links[0].factor.spaces[1]
        ids = np.array([as_array(own) for own in link.ids[1:]])
        self.steps, self.first = link.size + 1, int(ids[0, 0])
        require(all_of(ids - np.arange(link.size) == [[self.first], [self.first + 1]]))
        switches = [(link.factor.spaces[0], as_array(link.ids[0]), ids[1] - self.first)] + [
            (p.factor.spaces[0], as_array(p.ids[0]), self._on_chain(p, 1)[1])
            for p in others
            if _is_linear_switch(p)
        ]
        self.regimes = Regimes(model, self.steps, switches)
        self._count = self.regimes.count
        self._tables = np.repeat(self.regimes.log_allowed()[:, None], self._count, axis=1)
        self._add_observed_regimes()
        self._readings: list[_Reading] = []
        self._met: dict[Space, Integers] = {}
        for plate in others:
            self._take(plate)
        self.afterwards = self._tables[-1]
        self._tables[-2] += log_sum_exp(self.afterwards)
        self.packed, self.log_scale = self._pack(link)

    def _add_observed_regimes(self) -> None:
        for space, steps in self.regimes.step.items():
            if (values := self._model.populations[space].values) is not None:
                states = self.regimes.states(space, np.arange(len(steps)))
                logs = np.where(np.isnan(values) | (values == states), 0.0, -np.inf)
                np.add.at(self._tables, steps, logs[:, None])

    def _take(self, plate: Plate) -> None:
        factor = plate.factor
        if _is_linear_switch(plate):
            for branch, regimes in self._branches(plate):
                self._take_readings(plate, branch, regimes.tolist())
            return
        fixed = factor.reads is Reads.NOTHING and len(factor.groups) == 1
        site = next(iter(factor.sites() or ()), None) if fixed else None
        if isinstance(site, GaussianSite):
            self._take_readings(plate, site, [-1])
        elif isinstance(site, TableSite):
            self._take_table(plate, site)
        else:
            raise NotAChain

    def _branches(self, plate: Plate) -> Iterator[tuple[GaussianSite, Integers]]:
        """Each site of a switch, and the regimes under which it holds."""
        states = self.regimes.common_states(plate.factor.spaces[0], as_array(plate.ids[0]))
        for state, site in enumerate(plate.factor.branches()):  # type: ignore[attr-defined]
            yield site, np.flatnonzero(states == state)

    def _take_table(self, plate: Plate, site: TableSite) -> None:
        """Each channel is at the table's last step, or at the one before."""
        channels = list(zip(plate.factor.spaces, map(as_array, plate.ids), strict=True))
        steps = np.array([self.regimes.step[space][ids] for space, ids in channels])
        lags = steps.max(axis=0) - steps
        require(all_of((lags == lags[:, :1]) & (lags < 2)))
        states = [
            np.expand_dims(self.regimes.common_states(*channel), lag)
            for channel, lag in zip(channels, lags[:, 0].tolist(), strict=True)
        ]
        logs = site.logs[..., np.ravel_multi_index(np.broadcast_arrays(*states), site.shape)]
        np.add.at(self._tables, steps.max(axis=0), logs)

    def _on_chain(self, plate: Plate, skip: int) -> tuple[int, Integers]:
        """The one channel that is on the chain, not counting the first ``skip``, and its steps."""
        steps = [as_array(own) - self.first for own in plate.ids[skip:]]
        inside = [
            (own >= 0) & (own < self.steps) & (space == self.space)
            for space, own in zip(plate.factor.spaces[skip:], steps, strict=True)
        ]
        channels = [channel for channel, mask in enumerate(inside) if any_of(mask)]
        require(len(channels) == 1 and all_of(inside[channels[0]]))
        return channels[0], steps[channels[0]]

    def _take_readings(self, plate: Plate, site: GaussianSite, regimes: list[int]) -> None:
        """One channel is on the chain. The others are data, or gaps that nothing else meets."""
        skip = int(regimes[0] >= 0)
        spaces, ids, data = (
            plate.factor.spaces[skip:],
            [as_array(own) for own in plate.ids[skip:]],
            data_of(self._model, plate)[skip:],
        )
        (channel, steps), columns = self._on_chain(plate, skip), columns_of(spaces)
        require(site.quadratic is None)
        for other in set(range(len(spaces))) - {channel} if regimes[0] <= 0 else ():
            gaps = ids[other][np.isnan(data[other]).any(axis=1)]
            met = self._met[spaces[other]] = np.append(self._met.get(spaces[other], gaps[:0]), gaps)
            require(len(np.unique(met)) == len(met))
        values, others = join(data, 1), np.setdiff1d(np.arange(site.dimension), columns[channel])
        if any_of(np.isnan(values[:, others])):
            site = site.multiply(
                GaussianSite.point(values[:, others]).place(others, site.dimension)
            ).marginal(columns[channel])
        elif len(others):
            site = site.fix(others, values[:, others])
        site = site.broadcast_to((plate.size,))
        self._readings += [_Reading(steps, regime, site) for regime in regimes]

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
        for regime, site in ((r, site) for site, own in self._branches(link) for r in own):
            require(
                site.rows.shape[-2] == size
                and site.quadratic is None
                and all_of(site.variances < np.inf)
            )
            sign, log_det = np.linalg.slogdet(site.rows[..., size:])
            require(all_of(sign))
            inverse = np.linalg.inv(site.rows[..., size:])
            maps[1:, regime] = -inverse @ site.rows[..., :size]
            noises[1:, regime, :size] = inverse * site.variances[..., None, :] @ inverse.mT
            noises[1:, regime, size] = matvec(inverse, site.targets)
            self._tables[1:-1, :, regime] += np.expand_dims(site.log_scale - log_det, -1)
        table = np.concatenate([np.zeros((0, size + 4)), *self._rows()])
        table = table[np.argsort(table[:, 0], kind="stable")]
        opening = (table[:, 0] == 0) & (table[:, 1] < 0)
        self.opening = GaussianSite(table[opening, 4:], table[opening, 2], table[opening, 3])
        table = table[~opening]
        require(all_of(table[:, 3]) and np.isfinite(log_scale))
        rows_at = np.searchsorted(table[:, 0], np.arange(self.steps + 1))
        chain = Chain(
            np.empty((size + 1, size)),  # the prior, which the solution fills in
            maps,
            noises,
            self._tables[:-1],
            table[:, 1:].copy(),
            rows_at,
        )
        return chain, log_scale

    def _rows(self) -> Iterator[Array]:
        """Each is (step, regime, target, variance, *coefficients)."""
        values = self._model.populations[self.space].values
        require(values is None or all_of(np.isnan(values[self.first : self.first + self.steps])))
        for steps, regime, site in self._readings:
            heads = np.stack(
                np.broadcast_arrays(steps[:, None], regime, site.targets, site.variances), axis=-1
            )
            yield np.concatenate([heads, site.rows], axis=-1)[site.variances < np.inf]


class _Reading(NamedTuple):
    steps: Integers
    regime: int  # −1 for all
    site: GaussianSite


def _is_linear_switch(plate: Plate) -> bool:
    factor = plate.factor
    return isinstance(factor, Choice) and factor.labelled and bool(factor.branches())


def _is_link(model: Model, plate: Plate) -> Mask:
    """Which factors are switches from one hidden element to the next."""
    spaces = plate.factor.spaces
    if not (_is_linear_switch(plate) and len(spaces) == 3 and spaces[1] == spaces[2]):
        return np.zeros(plate.size, dtype=bool)
    hidden = np.isnan(join(data_of(model, plate)[1:], 1)).all(axis=1)
    return np.asarray(hidden & (as_array(plate.ids[2]) == as_array(plate.ids[1]) + 1))
