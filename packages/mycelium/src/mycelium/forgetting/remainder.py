"""What forgotten elements leave behind: factors on their neighbours, and some of the evidence."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from lenticulum_core import (
    ContradictionError,
    Discrete,
    FamilySpace,
    GaussianSite,
    NoRuleError,
    Prior,
    Real,
    Site,
    Space,
    TrivialBelief,
)
from lenticulum_core.arrays import Array, Integers, Mask, any_of, join
from lenticulum_core.site_factor import SiteFactor
from mycelium.branches.cases import part_of
from mycelium.forgetting.orders import eliminate
from mycelium.forgetting.rounds import Bundle, Elimination
from mycelium.forgetting.sites import sites_of
from mycelium.graphs.graph import FactorGraph
from mycelium.graphs.model import Group, Model, Past, Plate, listing
from mycelium.graphs.variables import as_array, as_ids, as_index
from mycelium.terms import Term, alike

_NAME = "Forgotten"


class Remainder(NamedTuple):
    """All by the positions that elements had before any was removed."""

    plates: list[Plate]  # they replace those that earlier calls left
    past: Past
    spent: Mapping[Space, Mask]  # data that have gone into them


def remainder_of(graph: FactorGraph, model: Model, doomed: Mapping[Space, Mask]) -> Remainder:
    """Marginalise the ``doomed`` elements. Nothing is changed."""
    leaving, staying = [], []
    for plate in model.plates:
        hit = plate.meets(doomed)
        leaving += [part_of(plate, np.flatnonzero(hit))] if any_of(hit) else []
        staying += [] if hit.all() else [part_of(plate, np.flatnonzero(~hit))]
    nodes = _Nodes(model, doomed)
    elimination = Elimination(nodes.label)
    sites = sites_of(graph, model, leaving, staying)
    bundles = [bundle for group, site in sites.sites for bundle in nodes.given_data(group, site)]
    bundles += nodes.own_terms(bundles)
    # Earlier remainders take part, so that those on the same neighbours become one.
    bundles += [nodes.bundle(plate) for plate in staying if _is_remainder(plate)]
    try:
        left = eliminate(elimination, bundles, nodes.unknown_and_doomed)
    except ContradictionError as error:
        raise ContradictionError(f"cannot forget {nodes.describe()}: {error}") from None
    log_scale = model.past.log_scale + sites.log_scale + elimination.log_scale
    return Remainder(
        [nodes.plate(bundle, -1 - number) for number, bundle in enumerate(left)],
        Past(log_scale, model.past.exact and sites.exact),
        nodes.spent(leaving),
    )


def _is_remainder(plate: Plate) -> bool:
    return isinstance(plate.calls, int) and plate.calls < 0


class _Nodes:
    """One numbering for the elements of all spaces."""

    def __init__(self, model: Model, doomed: Mapping[Space, Mask]) -> None:
        self._model, self._doomed = model, doomed
        self._known = {space: own.known() for space, own in model.populations.items()}
        self._first, count = {}, 0
        for space, population in model.populations.items():
            self._first[space], count = count, count + population.size
        self.unknown_and_doomed = np.zeros(count, dtype=bool)
        for space, mask in doomed.items():
            self._of(space, self.unknown_and_doomed)[:] = mask & ~self._known[space]

    def given_data(self, group: Group, site: Site) -> Iterator[Bundle]:
        """A group's sites as functions of the elements that are not fully observed."""
        self._require_family(group.spaces)
        ids = [as_array(own) for own in group.ids]
        known = np.array([self._known[s][own] for s, own in zip(group.spaces, ids, strict=True)]).T
        nodes = self._numbers(group)
        for same in alike(known):
            term, flags = Term(site, group.spaces), known[same[0]]
            term = term if len(same) == group.size else term.take(same)
            if channels := np.flatnonzero(flags).tolist():
                data = [self._values(group.spaces[c])[ids[c][same]] for c in channels]
                term = term.clamped(channels, join(data, 1))
            yield Bundle(term, nodes[same][:, ~flags])

    def own_terms(self, bundles: list[Bundle]) -> list[Bundle]:
        """The data of partly observed elements, and a flat term for each that meets no factor."""
        loose, terms = self.unknown_and_doomed.copy(), []
        for bundle in bundles:
            loose[bundle.nodes] = False
        for space, first in self._first.items():
            values = self._model.populations[space].values
            if len(ids := np.flatnonzero(self._of(space, loose))):
                self._require_family((space,))
                (flat,) = Prior(TrivialBelief()).replace(spaces=(space,)).sites() or ()
                terms.append(Bundle(Term(flat, (space,)), first + ids[:, None]))
            if values is not None and isinstance(space, Real) and space.dimension > 1:
                ids = np.flatnonzero(self._of(space, self.unknown_and_doomed))
                if len(ids := ids[~np.isnan(values[ids]).all(axis=1)]):
                    clamp = Term(GaussianSite.point(values[ids]), (space,))
                    terms.append(Bundle(clamp, first + ids[:, None]))
        return terms

    def bundle(self, plate: Plate) -> Bundle:
        """The inverse of :meth:`plate`."""
        (site,), spaces = plate.factor.sites() or (), plate.factor.spaces
        return Bundle(Term(site, spaces), self._numbers(Group(spaces, plate.ids)))

    def plate(self, bundle: Bundle, number: int) -> Plate:
        """A bundle as factors of the graph, under a number that add() never gives."""
        (site, spaces), nodes = bundle
        ids = [as_ids(own - self._first[s]) for s, own in zip(spaces, nodes.T, strict=True)]
        site = site.reshape(()) if site.batch_shape == (1,) else site
        return Plate(SiteFactor(site, spaces, _NAME), tuple(ids), (len(nodes),), number)

    def spent(self, leaving: list[Plate]) -> dict[Space, Mask]:
        """The observed elements that these plates meet."""
        met = {space: np.zeros(len(known), dtype=bool) for space, known in self._known.items()}
        for plate in leaving:
            for space, ids in zip(plate.factor.spaces, plate.ids, strict=True):
                met[space][as_index(ids)] = True
        return {space: met[space] & known for space, known in self._known.items()}

    def label(self, node: int) -> str:
        """A node's name, for messages."""
        space = next(s for s, first in self._first.items() if node < first + len(self._known[s]))
        return self._model.label(space, node - self._first[space])

    def describe(self) -> str:
        """The first few doomed elements."""
        pairs = [(s, np.flatnonzero(mask)) for s, mask in self._doomed.items()]
        names = (self._model.label(space, int(own)) for space, ids in pairs for own in ids)
        return listing(names, sum(len(ids) for _, ids in pairs))

    def _numbers(self, group: Group) -> Integers:
        pairs = zip(group.spaces, group.ids, strict=True)
        return np.array([self._first[space] + as_array(ids) for space, ids in pairs]).T

    def _of(self, space: Space, mask: Mask) -> Mask:
        return mask[self._first[space] :][: len(self._known[space])]

    def _values(self, space: Space) -> Array:
        values = self._model.populations[space].values
        assert values is not None
        return values

    def _require_family(self, spaces: tuple[Space, ...]) -> None:
        conjugate = len(spaces) == 1 and isinstance(spaces[0], FamilySpace)
        if not (conjugate or any(all(isinstance(s, k) for s in spaces) for k in (Real, Discrete))):
            raise NoRuleError(
                f"cannot forget {self.describe()}: no closed family holds a factor on {spaces}"
            )
