"""Where the nodes and plates of a diagram go. Lengths are in inches."""

from __future__ import annotations

from typing import Any

import numpy as np

from lenticulum.plot.diagram import Diagram
from lenticulum_core.arrays import Array, Integers, any_of

PADDING = 0.16  # between a plate and what it holds
_GAP, _ACROSS_PLATES, _MOST_PUSHES = 0.12, 1.7, 200


def places_of(diagram: Diagram, halves: Array) -> Array:
    """The centres (nodes, 2), such that boxes of these half widths and heights do not overlap."""
    import networkx

    nodes = diagram.nodes
    if len(nodes) < 2:
        return np.zeros((len(nodes), 2))
    network: Any = networkx.empty_graph(len(nodes))
    for edge in diagram.edges:
        ends = [edge.factor, edge.variable]
        apart = nodes[edge.factor].plate != nodes[edge.variable].plate
        length = max(0.55 + 0.55 * halves[ends, 0].sum(), 1.3 if edge.text else 0)
        network.add_edge(*ends, weight=length * (_ACROSS_PLATES if apart else 1))
    wanted = networkx.floyd_warshall_numpy(network)
    joined = np.isfinite(wanted)
    wanted[~joined] = 0.6 * wanted[joined].max() + 1.2
    pairs = np.array(network.edges, dtype=int).reshape(-1, 2)
    return _pushed_apart(_lying_flat(_at_distances(network, wanted)), halves, pairs)


def plates_of(diagram: Diagram, places: Array, halves: Array) -> list[tuple[str, Array]]:
    """Each plate's text and two corners. Nodes share one only if it would cover nothing else."""
    plates = np.array([node.plate for node in diagram.nodes])
    boxes = np.stack([places - halves, places + halves], axis=1)
    members = {int(node): [int(node)] for node in np.flatnonzero(plates != "")}
    owner = np.arange(len(plates))
    for edge in 2 * diagram.edges:  # a second pass joins what the first made possible
        first, second = int(owner[edge.factor]), int(owner[edge.variable])
        if first == second or not plates[first] or plates[first] != plates[second]:
            continue
        both = members[first] + members[second]
        low, high = boxes[both, 0].min(axis=0), boxes[both, 1].max(axis=0)
        covered = ((boxes[:, 0] < high) & (boxes[:, 1] > low)).all(axis=1)
        if not any_of(covered & (plates != plates[first])):
            members[first], owner[both], boxes[both] = both, first, (low, high)
            del members[second]
    return [(str(plates[node]), boxes[node]) for node in members]


def _at_distances(network: Any, wanted: Array) -> Array:
    """Kamada and Kawai's layout, from classical scaling, at the scale that fits best."""
    import networkx

    squares = wanted**2 - (wanted**2).mean(axis=0)
    values, vectors = np.linalg.eigh(squares.mean(axis=1, keepdims=True) - squares)
    start = vectors[:, -2:] * np.sqrt(np.maximum(values[-2:], 0) / 2)
    start += np.random.default_rng(0).normal(0, 0.05, start.shape)  # twins would never part
    distances = {node: dict(enumerate(row)) for node, row in enumerate(wanted.tolist())}
    found = networkx.kamada_kawai_layout(network, distances, dict(enumerate(start)))
    places = np.array([found[node] for node in network])
    first, second = np.triu_indices(len(places), 1)
    ratios = np.linalg.norm(places[first] - places[second], axis=1) / wanted[first, second]
    return np.asarray(places * ratios.sum() / (ratios**2).sum())


def _lying_flat(places: Array) -> Array:
    """With the long axis horizontal, and the first variable on the left."""
    centred = places - places.mean(axis=0)
    turned = centred @ np.linalg.svd(centred, full_matrices=False)[2].T
    return np.asarray(turned * np.where(turned[0] > 0, -1, 1))


def _pushed_apart(places: Array, halves: Array, ends: Integers) -> Array:
    """Nodes leave each other, and at first also the edges that would pass behind them."""
    for turn in range(_MOST_PUSHES):
        pushes = _off_nodes(places, halves)
        if turn < _MOST_PUSHES // 2:
            pushes += _off_edges(places, halves, ends)
        if not any_of(pushes):
            break
        places = places + pushes
    return places


def _off_nodes(places: Array, halves: Array) -> Array:
    offsets = places[:, None] - places
    depths = halves[:, None] + halves + _GAP - np.abs(offsets)
    clash = (depths > 0).all(axis=-1, keepdims=True)
    shallower = depths == depths.min(axis=-1, keepdims=True)
    return np.asarray((np.sign(offsets) * (0.5 * depths + 0.005) * shallower * clash).sum(axis=1))


def _off_edges(places: Array, halves: Array, ends: Integers) -> Array:
    starts, spans = places[ends[:, 0]], places[ends[:, 1]] - places[ends[:, 0]]
    lengths = np.maximum(np.linalg.norm(spans, axis=1), 1e-9)
    normals = spans[:, ::-1] * [1, -1] / lengths[:, None]
    offsets = places[:, None] - starts  # (nodes, edges, 2)
    along, across = (offsets * spans).sum(axis=-1) / lengths**2, (offsets * normals).sum(axis=-1)
    depths = halves @ np.abs(normals).T + _GAP / 2 - np.abs(across)
    clash = (depths > 0) & (along > 0.01) & (along < 0.99)  # which spares an edge's own ends
    shifts = (np.sign(across) * (0.25 * depths + 0.005) * clash)[..., None] * normals
    pushes: Array = shifts.sum(axis=1)
    np.subtract.at(pushes, ends, shifts.sum(axis=0)[:, None] / 2)
    return pushes
