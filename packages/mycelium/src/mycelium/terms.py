"""Fixed sites as plain functions of their channels, to be clamped, multiplied and integrated."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lenticulum_core import (
    Discrete,
    Factor,
    GateSite,
    GaussianSite,
    ImproperBeliefError,
    Reads,
    Site,
    Space,
    TableSite,
)
from lenticulum_core.arrays import Array, Integers, Shape, all_of, any_of, log_sum_exp
from lenticulum_core.mixtures.messages import columns_of

Spaces = tuple[Space, ...]


class Term(NamedTuple):
    """A batch of sites, or one that is shared, and the spaces of its channels."""

    site: Site
    spaces: Spaces

    def take(self, positions: Integers) -> Term:
        """Some of the batch."""
        return (
            self if self.site.batch_shape in ((), (1,)) else self._with(self.site.take(positions))
        )

    def columns(self, channels: Sequence[int]) -> Integers:
        """The coordinates of some channels."""
        each = columns_of(self.spaces)
        return np.concatenate([np.zeros(0, dtype=int), *(each[c] for c in channels)])

    def table(self) -> Array:
        """On discrete channels, the logarithms with an axis for each: (batch or 1, *sizes)."""
        sizes = sizes_of(self.spaces)
        if isinstance(self.site, TableSite):
            return self.site.logs.reshape(-1, *sizes)
        return self.site.log_value(np.moveaxis(np.indices(sizes), 0, -1) * 1.0)[None]

    def clamped(self, channels: Sequence[int], values: Array) -> Term:
        """The function of the other channels, where these take ``values`` (batch, coordinates)."""
        if not channels:
            return self
        rest = self._without(channels)
        if isinstance(self.site, GaussianSite):
            return Term(self.site.fix(self.columns(channels), values), rest)
        if not rest:
            return of_table(self.site.log_value(values), ())
        table = np.moveaxis(self.table(), np.add(channels, 1), range(1, len(channels) + 1))
        each = np.arange(len(values)) % len(table)
        return of_table(table[(each, *values.T.astype(np.intp))], rest)

    def integrated(self, channels: Sequence[int]) -> Term:
        """The function of the other channels that is left by integrating over these."""
        if not channels:
            return self
        rest = self._without(channels)
        if isinstance(self.site, GaussianSite):
            return Term(without_columns(self.site, self.columns(channels), derived=True), rest)
        if not isinstance(self.site, TableSite | GateSite):
            return of_table(self.site.log_integral(), rest)
        table = np.moveaxis(self.table(), np.add(channels, 1), range(-len(channels), 0))
        return of_table(log_sum_exp(table.reshape(*table.shape[: 1 + len(rest)], -1)), rest)

    def _with(self, site: Site) -> Term:
        return Term(site, self.spaces)

    def _without(self, channels: Sequence[int]) -> Spaces:
        return tuple(space for c, space in enumerate(self.spaces) if c not in channels)


def fixed_sites(factor: Factor) -> Sequence[Site] | None:
    """A factor's sites, if no belief can change them."""
    return factor.sites() if factor.reads is Reads.NOTHING else None


def sizes_of(spaces: Spaces) -> Shape:
    """The number of states of each of some discrete spaces."""
    return tuple(space.size for space in spaces if isinstance(space, Discrete))


def of_table(logs: Array, spaces: Spaces) -> Term:
    """The inverse of :meth:`Term.table`. With no spaces, it is a batch of constants."""
    sizes = sizes_of(spaces)
    return Term(TableSite(logs.reshape(-1, math.prod(sizes)), sizes, logarithmic=True), spaces)


def without_columns(
    site: GaussianSite, columns: Integers, *, derived: bool = False
) -> GaussianSite:
    """Integrate over some coordinates. A flat direction makes only the scale infinite."""
    conditionals, rest = site.eliminate(columns, derived=derived)
    if any_of(conditionals.divergent):
        raise ImproperBeliefError(
            "the factors grow without bound in a direction that is integrated out. Give it a prior."
        )
    return rest


def product(pieces: Sequence[tuple[Term, Sequence[int]]], spaces: Spaces) -> Term:
    """The product over ``spaces`` of terms that each meet some of them, perhaps repeatedly."""
    whole = Term(pieces[0][0].site, spaces)
    if isinstance(whole.site, TableSite | GateSite):
        states: Any = np.indices(sizes_of(spaces), sparse=True)
        tables = [term.table()[(slice(None), *(states[s] for s in own))] for term, own in pieces]
        return of_table(reduce(np.add, tables), spaces)
    width = sum(space.dimension for space in spaces)
    sites = [
        term.site.place(whole.columns(own), width)
        if isinstance(term.site, GaussianSite) and list(own) != list(range(len(spaces)))
        else term.site
        for term, own in pieces
    ]
    return Term(reduce(lambda first, second: first.multiply(second), sites), spaces)


def alike(keys: NDArray[Any]) -> Iterator[Integers]:
    """The positions of each distinct row of ``keys``."""
    if all_of(keys == keys[:1]):
        yield from [np.arange(len(keys))][: len(keys)]
        return
    order = np.lexsort(keys.T)
    ordered = keys[order]
    yield from np.split(order, 1 + np.flatnonzero((ordered[1:] != ordered[:-1]).any(axis=1)))
