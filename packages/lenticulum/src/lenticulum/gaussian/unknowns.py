"""Which elements the solver must find, and how they and their coordinates are numbered."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from lenticulum.gaussian.kernels.records import SPAN
from lenticulum_core import GaussianSite, Real, Space, TooLargeError
from lenticulum_core.arrays import Array, Integers, Mask, all_of, any_of, diagonal, identity, join
from lenticulum_core.batching import lazy
from mycelium.graphs.model import Group, Model
from mycelium.graphs.variables import Ids, as_array, as_index, rows_at

_WIDEST_SPACE = 2**16 - 1


class Span(NamedTuple):
    """Where the elements of one space lie among all nodes, coordinates and covariance entries."""

    nodes: slice
    coordinates: slice
    covs: slice


class Unknowns:
    """Every element of a Real space is a node, but not every node is an unknown.

    A fully observed element is substituted into its sites. So is, with ``drop_gaps``, a reading
    with gaps that only one site produces: integrating a gap out merely deletes a row. Any other
    partly observed element stays unknown, and gets a hard row for each datum.
    """

    def __init__(
        self, model: Model, groups: Sequence[Group], fixed: Sequence[GaussianSite | None]
    ) -> None:
        """``fixed`` has each group's site if it will never change and may lose rows to gaps."""
        self.model = model
        self.spans: dict[Space, Span] = {}
        nodes = coordinates = covs = 0
        records = []
        for space, population in model.populations.items():
            if not isinstance(space, Real):
                continue
            size, width = population.size, space.dimension
            if width > _WIDEST_SPACE:
                raise TooLargeError(f"{space} has over {_WIDEST_SPACE:,} coordinates; split it")
            span = self.spans[space] = Span(
                slice(nodes, nodes + size),
                slice(coordinates, coordinates + size * width),
                slice(covs, covs + size * width**2),
            )
            records.append((nodes + size, coordinates - nodes * width, covs - nodes * width**2))
            nodes, coordinates, covs = (part.stop for part in span)
        self.span_records = np.array(records, dtype=SPAN)
        self.coordinate_count, self.cov_count = coordinates, covs
        self.sizes = np.empty(nodes, dtype=np.uint16)
        self.dropped: dict[Space, Mask] = {}
        self.log_scale = 0.0  # of the integrals over the dropped gaps
        self.clamps: list[tuple[Group, GaussianSite]] = []
        self.data = self._pool_data()
        for space in self.spans:
            self._sort_out(space, groups, fixed)

    def of(self, space: Space, pool: Array) -> Array:
        """One space's part of an array over coordinates, as (elements, dimension, ...)."""
        part = pool[self.spans[space].coordinates]
        return part.reshape(len(part) // space.dimension, space.dimension, *pool.shape[1:])

    def gather(self, group: Group, pool: Array) -> Array:
        """Each member's coordinates from an array over all of them: (members, width, ...)."""
        pairs = zip(group.spaces, group.ids, strict=True)
        parts = [rows_at(self.of(space, pool), ids) for space, ids in pairs]
        return parts[0] if len(parts) == 1 else join(parts, pool.ndim, axis=1)

    def variances(self, covs: Array) -> Array:
        """Each coordinate's, from the pool of covariances."""
        parts = [
            diagonal(covs[span.covs].reshape(-1, space.dimension, space.dimension)).ravel()
            for space, span in self.spans.items()
        ]
        return np.concatenate(parts)

    def sizes_at(self, space: Space, ids: Ids) -> Integers:
        """The dimension of each of some elements, or 0 for one that is not an unknown."""
        return self.sizes[self.spans[space].nodes][as_index(ids)]

    def nodes(self, space: Space, ids: Ids) -> Integers:
        """The node of each of some elements."""
        nodes: Integers = self.spans[space].nodes.start + as_array(ids)
        return nodes

    @lazy
    def node_of(self) -> Integers:
        """The node of each coordinate."""
        parts = [
            np.repeat(np.arange(span.nodes.start, span.nodes.stop), space.dimension)
            for space, span in self.spans.items()
        ]
        return np.concatenate(parts)

    @lazy
    def unknown(self) -> Mask:
        """Which coordinates belong to unknowns."""
        return self.sizes[self.node_of] > 0

    def locate(self, node: int) -> tuple[Space, int]:
        """A node's space, and its number within that space."""
        space, span = next(item for item in self.spans.items() if node < item[1].nodes.stop)
        return space, int(node - span.nodes.start)

    def label(self, node: int) -> str:
        """A node's name, for messages."""
        return self.model.label(*self.locate(node))

    def _pool_data(self) -> Array:
        values = [self.model.populations[space].values for space in self.spans]
        if len(values) == 1 and values[0] is not None:
            return values[0].reshape(-1)
        data = np.zeros(self.coordinate_count)
        for span, own in zip(self.spans.values(), values, strict=True):
            if own is not None:
                data[span.coordinates] = own.reshape(-1)
        return data

    def _sort_out(
        self, space: Space, groups: Sequence[Group], fixed: Sequence[GaussianSite | None]
    ) -> None:
        population, sizes = self.model.populations[space], self.sizes[self.spans[space].nodes]
        if population.values is None:
            sizes[:] = space.dimension
            return
        unknown = ~population.known()
        gappy = np.zeros(population.size, dtype=bool)
        for ids in population.watched:
            gappy[ids.start : ids.stop] = unknown[ids.start : ids.stop]
        if any_of(gappy):
            dropped = self.dropped[space] = self._droppable(space, gappy, groups, fixed)
            unknown &= ~dropped
            gappy &= ~dropped
        np.multiply(unknown, np.uint16(space.dimension), out=sizes)
        if space.dimension > 1 and any_of(gappy):
            elements = np.flatnonzero(gappy)
            elements = elements[~np.isnan(population.values[elements]).all(axis=1)]
            if len(elements):
                site = GaussianSite.point(population.values[elements])
                self.clamps.append((Group((space,), (elements,)), site))

    def _droppable(
        self,
        space: Space,
        gappy: Mask,
        groups: Sequence[Group],
        fixed: Sequence[GaussianSite | None],
    ) -> Mask:
        leaves = gappy & _met_once(space, len(gappy), groups)
        dropped = np.zeros(len(gappy), dtype=bool)
        width, values = space.dimension, self.model.populations[space].values
        assert values is not None
        for group, site in zip(groups, fixed, strict=True):
            if site is None or site.quadratic or group.spaces[-1] != space:
                continue
            index = as_index(group.ids[-1])
            chosen = leaves[index]
            if (
                site.rows.shape[-2] != width
                or not any_of(chosen)
                or any_of(site.variances == np.inf)
            ):
                continue
            block = site.rows[..., -width:]
            if not all_of(block == identity(width)):
                # Correlated noise mixes the coordinates, so only whole readings can go.
                chosen = reduce(np.logical_and, np.isnan(values[index]).T, chosen)
                logs = np.linalg.slogdet(block if block.ndim == 2 else block[chosen])[1]
                if not all_of(np.isfinite(logs)):
                    continue
                self.log_scale -= float(
                    logs * np.count_nonzero(chosen) if block.ndim == 2 else logs.sum()
                )
            dropped[index] |= chosen
        return dropped


def _met_once(space: Space, size: int, groups: Sequence[Group]) -> Mask:
    """Which elements meet exactly one channel of one site."""
    once, again = np.zeros(size, dtype=bool), np.zeros(size, dtype=bool)
    for group in groups:
        for own, ids in zip(group.spaces, group.ids, strict=True):
            if own != space:
                continue
            index = as_index(ids)
            again[index] |= once[index]
            if not isinstance(ids, range) and not (ids[1:] > ids[:-1]).all():
                ordered = np.sort(ids)
                again[ordered[1:][ordered[1:] == ordered[:-1]]] = True
            once[index] = True
    return once & ~again
