"""Graphs from networkx: one of ours that comes back, or a plain one with variables for nodes."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from lenticulum_core import Discrete, Factor, Space
from lenticulum_core.arrays import Integers
from mycelium.graphs.model import Plate
from mycelium.graphs.variables import Variable, as_array

if TYPE_CHECKING:
    import networkx

    from mycelium.graphs.graph import FactorGraph

# One factor for all, the attribute that holds each one's own, or a function of attributes.
Rule: TypeAlias = Factor | str | Callable[..., Factor] | None
Attributes: TypeAlias = Mapping[str, Any]


def fill_from_plain(
    graph: FactorGraph,
    network: networkx.Graph[Any],
    x: Variable,
    edges: Rule,
    nodes: Rule,
    observed: str | None,
) -> None:
    """``x`` has an element for each node, in the network's order."""
    number = {node: position for position, node in enumerate(network)}
    of_nodes = [data for _, data in network.nodes(data=True)]
    if edges is not None and (links := list(network.edges(data=True))):
        ends = np.array([(number[u], number[v]) for u, v, _ in links]).T
        for u, v, data in links if (needed := _required(edges)) else ():
            if not data.keys() >= needed:
                raise ValueError(
                    f"the edge {(u, v)} has no attribute {min(needed - data.keys())!r}"
                )
        _add(graph, edges, [data for _, _, data in links], [x[ends[0]], x[ends[1]]])
    if nodes is not None and of_nodes:
        chosen = _having(network, _required(nodes))
        _add(graph, nodes, [of_nodes[position] for position in chosen], [x[chosen]])
    if observed is not None:
        chosen = _having(network, {observed})
        graph.observe(x[chosen], [of_nodes[position][observed] for position in chosen])


def declare_exported(graph: FactorGraph, network: networkx.Graph[Any]) -> dict[Space, Any]:
    """Declare the variables of a complete export, with their data. Returns a mask of those gone."""
    if "variables" not in network.graph:
        raise ValueError(
            "give the space of the nodes, such as Real() or Discrete(2). To bring a FactorGraph "
            "back, export it with to_networkx(complete=True)."
        )
    nodes, gone = network.nodes, dict[Space, list[bool]]()
    for name, (space, shape) in network.graph["variables"].items():
        variable = graph.variable(name, space, shape)
        keys = [(name, *index) for index in np.ndindex(shape)]
        gone.setdefault(space, []).extend(key not in nodes for key in keys)
        seen = [i for i, key in enumerate(keys) if key in nodes and "value" in nodes[key]]
        values = [nodes[keys[i]]["value"] for i in seen]
        if seen and shape:
            kind = object if isinstance(space, Discrete) else float
            graph.observe(variable[np.unravel_index(seen, shape)], np.array(values, dtype=kind))
        elif seen:
            graph.observe(variable, values[0])
    return {space: np.array(mask) for space, mask in gone.items() if any(mask)}


def exported_plates(graph: FactorGraph, network: networkx.Graph[Any]) -> list[Plate]:
    """The factor nodes of a complete export, in the batches that they came from."""
    batches: dict[int, list[Any]] = {}
    for node, data in network.nodes(data=True):
        if data.get("kind") != "variable":
            if "batch" not in data:
                raise ValueError(
                    f"the node {node!r} did not come from to_networkx(). Add new variables and "
                    "factors to the FactorGraph that from_networkx() returns."
                )
            batches.setdefault(id(data["batch"]), []).append(node)
    names, elements = graph.handles(), {}
    for name, whole in names.items():
        handle = names.remaining(name)
        keys = zip([name] * handle.size, *(own.tolist() for own in handle.places()), strict=True)
        for key, element in zip(keys, as_array(names.placed(handle).ids()).tolist(), strict=True):
            elements[whole.space, key] = element
    return [_plate(network, own, elements, call) for call, own in enumerate(batches.values())]


def _plate(
    network: networkx.Graph[Any], nodes: Sequence[Any], elements: Mapping[Any, int], call: int
) -> Plate:
    batch: Factor = network.nodes[nodes[0]]["batch"]
    ids = np.empty((len(batch.channels), len(nodes)), dtype=np.intp)
    for column, node in enumerate(nodes):
        ends = {data.get("channel"): other for _, other, data in network.edges(node, data=True)}
        for row, (channel, space) in enumerate(zip(batch.channels, batch.spaces, strict=True)):
            if (element := elements.get((space, ends.get(channel)))) is None:
                raise ValueError(
                    f"the channel {channel!r} of the factor {node!r} meets no variable in {space}. "
                    "Remove a variable's factors with it."
                )
            ids[row, column] = element
    positions = np.array([network.nodes[node]["position"] for node in nodes])
    return Plate(batch.take(positions), tuple(ids), (len(nodes),), call)


def _parameters(function: Callable[..., Factor]) -> dict[str, Any]:
    """The default of each one that has a name."""
    parameters = inspect.signature(function).parameters.values()
    return {
        p.name: p.default for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
    }


def _required(rule: Rule) -> set[str]:
    if isinstance(rule, Factor):
        return set()
    if isinstance(rule, str):
        return {rule}
    if not callable(rule):
        raise TypeError(
            "edges and nodes take a factor, the name of an attribute, or a function of attributes, "
            f"not {type(rule).__name__}"
        )
    return {name for name, own in _parameters(rule).items() if own is inspect.Parameter.empty}


def _having(network: networkx.Graph[Any], needed: set[str]) -> Integers:
    """The positions of the nodes with these attributes. A node must have all of them or none."""
    chosen = []
    for position, (node, data) in enumerate(network.nodes(data=True)):
        if not (lacking := needed - data.keys()):
            chosen.append(position)
        elif lacking != needed:
            raise ValueError(f"the node {node!r} has no attribute {min(lacking)!r}")
    if not chosen:
        raise ValueError(f"no node has the attribute {min(needed)!r}")
    return np.array(chosen)


def _add(
    graph: FactorGraph, rule: Rule, items: Sequence[Attributes], ends: Sequence[Variable]
) -> None:
    if isinstance(rule, str):
        for data, *variables in zip(items, *ends, strict=True):
            graph.add(data[rule], *variables)  # the graph gathers those of one layout
    elif isinstance(rule, Factor):
        graph.add(rule, *ends)
    elif rule is not None:
        columns = {
            name: np.array([data.get(name, default) for data in items])
            for name, default in _parameters(rule).items()
            if any(name in data for data in items)
        }
        graph.add(rule(**columns), *ends)
