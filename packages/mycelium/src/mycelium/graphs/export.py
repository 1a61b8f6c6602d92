"""A model as a networkx graph, and draws as ArviZ data."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from lenticulum_core import Discrete
from lenticulum_core.arrays import Array
from mycelium.graphs.model import Model
from mycelium.graphs.variables import Variable
from mycelium.results.frames import coordinates, optional_module

if TYPE_CHECKING:
    import networkx


def to_networkx(model: Model, *, complete: bool) -> networkx.MultiGraph[Any]:
    """See ``FactorGraph.to_networkx``."""
    import networkx  # slow to import

    graph: networkx.MultiGraph[Any] = networkx.MultiGraph()
    keys = _add_variables(graph, model, complete)
    for plate in model.plates:
        factor = plate.factor
        for position, index in enumerate(np.ndindex(plate.shape)):
            calls = plate.calls
            node = (calls, *index) if isinstance(calls, int) else (int(calls[position]),)
            content = {"batch": factor, "position": position} if complete else {}
            graph.add_node(node, kind="factor", bipartite=1, label=factor.name, **content)
            for channel, space, ids in zip(factor.channels, factor.spaces, plate.ids, strict=True):
                graph.add_edge(node, keys[space, int(ids[position])], channel=channel)
    return graph


def _add_variables(graph: networkx.MultiGraph[Any], model: Model, complete: bool) -> dict[Any, Any]:
    """Returns the node of each space and element."""
    keys = {}
    for space, population in model.populations.items():
        known = population.known().tolist()
        for declaration in population.declarations:
            for element in declaration.ids:
                key = keys[space, element] = (declaration.name, *declaration.place(element))
                label = declaration.label(element)
                graph.add_node(
                    key, kind="variable", bipartite=0, label=label, observed=known[element]
                )
        if complete and (values := population.values) is not None:
            for element in np.flatnonzero(~np.isnan(values).all(axis=1)).tolist():
                graph.nodes[keys[space, element]]["value"] = space.decode(values[element].copy())
    return keys


def to_arviz(parts: Sequence[tuple[Variable, Array]], chains: int) -> Any:
    """From each variable's draws (n, elements, coordinates)."""
    arviz = optional_module("arviz", "to_arviz()")
    posterior, dims, coords = dict[str, Any](), dict[str, list[str]](), dict[str, Any]()
    for handle, points in parts:
        name, space, count = handle.name, handle.space, len(points)
        if any(name == other.name for other, _ in parts[: len(posterior)]):
            raise ValueError(f"{name} is given twice; pick its elements with one index")
        if name in ("chain", "draw") or name in posterior:
            raise ValueError(f"ArviZ already has something named {name!r}; leave that variable out")
        if operator.index(chains) < 1 or count % chains:
            raise ValueError(f"{count} draws cannot be split into {chains} equal chains")
        values = points.reshape(chains, count // chains, *handle.shape, *space.event_shape)
        posterior[name] = values.astype(np.intp if isinstance(space, Discrete) else float)
        dims[name] = [f"{name}_dim_{axis}" for axis in range(values.ndim - 2)]
        if len(handle.shape) == len(handle.declaration.shape) == 1:
            coords[dims[name][0]] = handle.places()[0]
        if len(space.event_shape) == 1:
            coords[dims[name][-1]] = list(coordinates(space))
    if arviz.__version__.startswith("0."):
        return arviz.from_dict(posterior=posterior, dims=dims, coords=coords)
    return arviz.from_dict({"posterior": posterior}, dims=dims, coords=coords)
