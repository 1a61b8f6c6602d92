"""A discrete graph as plain tables over named variables, which is all that the formats hold."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from lenticulum.formats.text import MOST_ENTRIES
from lenticulum_core import Discrete, GateSite, TableSite
from lenticulum_core.arrays import Array
from mycelium import FactorGraph
from mycelium.graphs.model import Plate, groups_of


class Entry(NamedTuple):
    """One factor."""

    scope: list[int]
    table: Array
    normalised: bool
    description: str


class Tabulation(NamedTuple):
    """Variables in the order of their declaration, and factors in that of their adding."""

    names: list[str]
    spaces: list[Discrete]
    evidence: dict[int, int]
    entries: list[Entry]


def tabulate(graph: FactorGraph) -> Tabulation:
    """Raises ValueError for what a file of tables cannot hold."""
    model, result, first = graph.freeze(), Tabulation([], [], {}, []), {}
    declarations = {d.name: d for own in model.populations.values() for d in own.declarations}
    for handle in graph.handles().values():
        space, declaration = handle.space, declarations[handle.name]
        if not isinstance(space, Discrete):
            raise ValueError(f"{handle.name} is in {space}; the file holds only Discrete variables")
        values = model.populations[space].values
        for element in declaration.ids:
            first[space, element] = len(result.names)
            if values is not None and not np.isnan(values[element, 0]):
                result.evidence[len(result.names)] = int(values[element, 0])
            result.names.append(declaration.label(element))
            result.spaces.append(space)
    calls = []
    for plate in model.plates:
        tables, normalised = _tables(plate, model.describe(plate, 0))
        group = groups_of(plate)[0]
        for position, table in enumerate(tables):
            pairs = zip(group.spaces, group.ids, strict=True)
            scope = [first[space, int(ids[position])] for space, ids in pairs]  # type: ignore[index]
            description = f"{plate.factor.name}({', '.join(result.names[v] for v in scope)})"
            result.entries.append(Entry(scope, table, normalised, description))
        calls += np.broadcast_to(plate.calls, plate.size).tolist()
    return result._replace(entries=[result.entries[i] for i in np.argsort(calls, kind="stable")])


def _tables(plate: Plate, name: str) -> tuple[Array, bool]:
    sites = (plate.factor.sites() or ()) if plate.factor.exact else ()
    site = sites[0] if len(sites) == 1 else None
    if isinstance(site, GateSite) and site.arity * 2**site.arity <= MOST_ENTRIES:
        states = np.moveaxis(np.indices((2,) * site.arity), 0, -1).astype(float)
        table, normalised = np.exp(site.log_value(states)), site.result is None
        return np.broadcast_to(table, (plate.size, *table.shape)), normalised
    if not isinstance(site, TableSite):
        raise ValueError(f"{name} has no table that a file could hold")
    values = site.values
    if site.logarithmic:
        if (np.abs(values[values > -np.inf]) > 700).any():
            raise ValueError(f"{name} has logarithms beyond ±700, whose weights no float can hold")
        values = np.exp(values)
    shape = (plate.size, *site.shape)
    return np.broadcast_to(values.reshape(-1, *site.shape), shape), site.normalised
