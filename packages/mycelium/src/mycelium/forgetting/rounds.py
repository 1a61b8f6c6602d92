"""Eliminating nodes in rounds, each of which takes a batch that shares no factor.

Nodes number the elements of all spaces.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from lenticulum_core import ContradictionError, GaussianSite, Site, TableSite, TooLargeError
from lenticulum_core.arrays import Array, Integers, Mask, any_of
from lenticulum_core.batching import concatenate
from mycelium.terms import Spaces, Term, alike, product, sizes_of

_WIDEST = 1000  # coordinates
_MOST_ENTRIES = 2**26
_VANISHING = 1e-200  # a variance; noiseless steps shrink one until its reciprocal overflows
_ZERO = np.zeros(())


class Bundle(NamedTuple):
    """A batch of terms, and the nodes that they meet: (terms, channels)."""

    term: Term
    nodes: Integers

    def take(self, positions: Integers) -> Bundle:
        """Some of the terms, in order."""
        whole = len(positions) == len(self.nodes)
        return self if whole else Bundle(self.term.take(positions), self.nodes[positions])


class Elimination:
    """Integrates nodes out of bundles. Constant factors collect in ``log_scale``."""

    def __init__(self, label: Callable[[int], str]) -> None:
        self.log_scale, self._label = 0.0, label

    def round(self, bundles: list[Bundle], chosen: Integers) -> list[Bundle]:
        """The terms that are left without some nodes, which are sorted and share no term."""
        return self.merged(self._eliminate(bundles, chosen))

    def _eliminate(self, bundles: list[Bundle], chosen: Integers) -> Iterator[Bundle]:
        meetings = []  # of a chosen node with a term: the node, the bundle and the place in it
        for index, bundle in enumerate(bundles):
            owners = np.where(among(bundle.nodes, chosen), bundle.nodes, -1).max(axis=1)
            places = np.flatnonzero(owners >= 0)
            meetings.append([owners[places], np.full(len(places), index), places])
            if len(places) < len(owners):
                yield bundle.take(np.flatnonzero(owners < 0))
        table = np.concatenate(meetings, axis=1)
        owners, sources, places = table[:, np.argsort(table[0], kind="stable")]
        firsts = np.searchsorted(owners, chosen)
        degrees = np.searchsorted(owners, chosen, side="right") - firsts
        for peers in alike(degrees[:, None]):
            rows = firsts[peers, None] + np.arange(degrees[peers[0]])
            for same in alike(sources[rows]):
                met = [bundles[source] for source in sources[rows[same[0]]]]
                yield from self._contract(met, places[rows[same]], chosen)

    def _contract(self, met: list[Bundle], places: Integers, chosen: Integers) -> Iterator[Bundle]:
        """Each row of ``places`` picks one term from each bundle: all that meet one chosen node."""
        nodes = np.concatenate([b.nodes[own] for b, own in zip(met, places.T, strict=True)], axis=1)
        spaces = [space for bundle in met for space in bundle.term.spaces]
        order = np.argsort(nodes, axis=1, kind="stable")
        ordered = np.sort(nodes, axis=1)
        pattern = [order, ordered[:, 1:] == ordered[:, :-1], among(ordered, chosen)]
        for same in alike(np.concatenate(pattern, axis=1)):
            example = nodes[same[0]].tolist()
            slot_of = {node: slot for slot, node in enumerate(sorted(set(example)))}
            column_of = {node: column for column, node in enumerate(example)}
            columns, slots = [column_of[n] for n in slot_of], (slot_of[n] for n in example)
            pivot = int(ordered[same[0], pattern[-1][same[0]].argmax()])
            scope = tuple(spaces[column] for column in columns)
            self._require_room(scope, len(same), pivot)
            pieces = [
                (bundle.term.take(own), [next(slots) for _ in bundle.term.spaces])
                for bundle, own in zip(met, places[same].T, strict=True)
            ]
            term = product(pieces, scope).integrated([slot_of[pivot]])
            del columns[slot_of[pivot]]
            yield self._tidied(Bundle(term, nodes[same][:, columns]))

    def _require_room(self, scope: Spaces, count: int, node: int) -> None:
        width = sum(space.dimension for space in scope)
        if width > _WIDEST or math.prod(sizes_of(scope)) > max(_MOST_ENTRIES // count, 4096):
            raise TooLargeError(
                f"forgetting {self._label(node)} would join {len(scope) - 1:,} variables in one "
                "factor. Forget more of them in the same call, missing readings included."
            )

    def merged(self, bundles: Iterable[Bundle]) -> list[Bundle]:
        """One bundle for each layout, in which no two terms meet the same nodes."""
        layouts: dict[Hashable, list[Bundle]] = {}
        for bundle in bundles:
            if bundle.term.spaces:
                layouts.setdefault((bundle.term.spaces, bundle.term.site.layout), []).append(bundle)
            else:
                self._count(bundle.term.site.log_integral(), len(bundle.nodes))
        merged, products = [], []
        for parts in layouts.values():
            bundle = _joined(parts)
            first, second = _twins(bundle.nodes)
            if len(first):
                (term, nodes), slots = bundle, range(len(bundle.term.spaces))
                both = product([(term.take(first), slots), (term.take(second), slots)], term.spaces)
                products.append(self._tidied(Bundle(both, nodes[first])))
                bundle = bundle.take(np.delete(np.arange(len(nodes)), np.append(first, second)))
            merged += [bundle] if len(bundle.nodes) else []
        return self.merged(merged + products) if products else merged

    def _tidied(self, bundle: Bundle) -> Bundle:
        """The same terms in bounded storage, with their scale moved into ``log_scale``."""
        (site, spaces), nodes = bundle
        if not spaces:
            return bundle
        if isinstance(site, TableSite):
            top = site.logs.max(axis=-1, keepdims=True)
            self._count(top[..., 0], len(nodes))
            site = TableSite(site.logs - top, site.shape, logarithmic=True)
        elif isinstance(site, GaussianSite):
            site = site.compress(derived=True)
            self._count(site.log_scale, len(nodes))
            variances = np.where(site.variances < _VANISHING, 0.0, site.variances)
            site = site.replace(variances=variances, log_scale=_ZERO)
        return Bundle(Term(site, spaces), nodes)

    def _count(self, logs: Array, count: int) -> None:
        if any_of(logs == -np.inf):
            raise ContradictionError("the data have probability zero. Correct them first.")
        self.log_scale += float(logs.sum()) * (count // logs.size)


def among(nodes: Integers, ordered: Integers) -> Mask:
    """``np.isin`` for sorted candidates, without its overhead."""
    if not len(ordered):
        return np.zeros(nodes.shape, dtype=bool)
    return np.asarray(ordered.take(np.searchsorted(ordered, nodes), mode="clip") == nodes)


def _joined(parts: list[Bundle]) -> Bundle:
    if len(parts) == 1:
        return parts[0]
    site: Site = concatenate([term.site.broadcast_to((len(nodes),)) for term, nodes in parts])
    return Bundle(Term(site, parts[0].term.spaces), np.concatenate([part.nodes for part in parts]))


def _twins(nodes: Integers) -> tuple[Integers, Integers]:
    """Disjoint pairs of equal rows."""
    if len(nodes) < 2:
        return nodes[:0, 0], nodes[:0, 0]
    order = np.lexsort(nodes.T)
    equal = (nodes[order[1:]] == nodes[order[:-1]]).all(axis=1)
    rank = np.arange(len(equal))
    run_start = np.maximum.accumulate(np.where(equal, 0, rank + 1))
    firsts = np.flatnonzero(equal & ((rank - run_start) % 2 == 0))
    return order[firsts], order[firsts + 1]
