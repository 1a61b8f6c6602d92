"""A model as its author sees it: arrays of variables, and the kinds of factor between them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from lenticulum_core import Factor
from lenticulum_core.arrays import Integers, all_of
from mycelium.graphs.model import Model, Plate, Population, listing
from mycelium.graphs.registers import Names
from mycelium.graphs.variables import Declaration, Ids, as_array, as_index
from mycelium.results.display import html_table


class Link(NamedTuple):
    """Factors of one kind whose channels meet the same arrays, and the elements that they meet."""

    factor: Factor
    ends: tuple[Declaration, ...]
    ids: tuple[Ids, ...]

    @property
    def size(self) -> int:
        """The number of factors."""
        return len(self.ids[0])


def links_of(model: Model) -> list[Link]:
    """Factors that were added one by one count with their like, as if they had been an array."""
    starts = {
        space: np.array([own.ids.start for own in population.declarations])
        for space, population in model.populations.items()
    }
    alike: dict[tuple[str, ...], list[Link]] = {}
    for plate in model.plates:
        for link in _split(model, plate, [starts[space] for space in plate.factor.spaces]):
            alike.setdefault((link.factor.name, *(end.name for end in link.ends)), []).append(link)
    return [_joined(links) for links in alike.values()]


def observed_count(population: Population, declaration: Declaration) -> int:
    """How many of a variable's elements have data in some coordinate."""
    if population.values is None:
        return 0
    return int((~np.isnan(population.values[as_index(declaration.ids)])).any(axis=1).sum())


def graph_html(caption: str, model: Model, names: Names) -> str:
    """A table of the variables, and one of the factors."""
    declared = {d.name: (own, d) for own in model.populations.values() for d in own.declarations}
    variables = (
        (name, own.space, own.shape, f"{observed_count(*declared[name]):,}")
        for name, own in names.items()
    )
    links = links_of(model)
    factors = (
        (own.factor.name, listing((end.name for end in own.ends), len(own.ends)), f"{own.size:,}")
        for own in links
    )
    first = html_table(caption, ("variable", "space", "shape", "observed"), variables, len(names))
    return first + html_table("", ("factor", "on", "count"), factors, len(links))


def _split(model: Model, plate: Plate, starts: list[Integers]) -> Iterator[Link]:
    ids = [as_array(own) for own in plate.ids]
    arrays = np.array(
        [s.searchsorted(own, "right") - 1 for s, own in zip(starts, ids, strict=True)]
    )
    parts: list[Integers] = [np.arange(plate.size)]
    if not all_of(arrays == arrays[:, :1]):
        order = np.lexsort(arrays)
        parts = np.split(order, np.flatnonzero(np.diff(arrays[:, order]).any(axis=0)) + 1)
    for part in parts:
        pairs = zip(plate.factor.spaces, arrays[:, part[0]], strict=True)
        ends = tuple(model.populations[space].declarations[number] for space, number in pairs)
        yield Link(plate.factor, ends, tuple(own[part] for own in ids))


def _joined(links: list[Link]) -> Link:
    channels = zip(*(link.ids for link in links), strict=True)
    return links[0]._replace(ids=tuple(np.concatenate(own) for own in channels))
