"""What the picture of a factor graph shows: a node for each array, and plates around them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from lenticulum.factors.conditional import Conditional
from lenticulum_core.arrays import all_of
from mycelium.graphs.model import Model
from mycelium.graphs.outline import Link, links_of, observed_count
from mycelium.graphs.variables import Declaration, Ids, as_array
from mycelium.results.display import clipped

_MOST_NODES, _MOST_NAMED_FACTORS = 400, 6


class Node(NamedTuple):
    """A variable or a kind of factor. ``plate`` is its shape as text, or empty if it is single."""

    text: str
    plate: str
    is_factor: bool = False
    observed: float = 0.0  # the share of its elements


class Edge(NamedTuple):
    """A channel. ``text`` says which elements it meets, unless that is all of them in order."""

    factor: int
    variable: int
    text: str
    is_output: bool


class Diagram(NamedTuple):
    """``unnamed`` is the kind of the factors that are too many to be named one by one."""

    nodes: list[Node]
    edges: list[Edge]
    unnamed: str


def diagram_of(model: Model, around: Collection[str] | None) -> Diagram:
    """Of the whole model, or of the factors that meet some variables."""
    links = links_of(model)
    declared = [own for population in model.populations.values() for own in population.declarations]
    if around is not None:
        links = [link for link in links if any(end.name in around for end in link.ends)]
        shown = {*around, *(end.name for link in links for end in link.ends)}
        declared = [own for own in declared if own.name in shown]
    if len(declared) + len(links) > _MOST_NODES:
        raise ValueError(
            f"{len(declared):,} named variables and {len(links):,} kinds of factor are too many to "
            "read. Draw a part with around=, or declare arrays."
        )
    nodes, edges = [_variable_node(model, own) for own in declared], []
    number = {own.name: position for position, own in enumerate(declared)}
    kinds = Counter(link.factor.name for link in links).most_common(1)
    unnamed = next((name for name, count in kinds if count > _MOST_NAMED_FACTORS), "")
    for link in links:
        factor = link.factor
        output = factor.channels[-1] if isinstance(factor, Conditional) else factor.output
        for channel, end, ids in zip(factor.channels, link.ends, link.ids, strict=True):
            edges.append(
                Edge(len(nodes), number[end.name], _index_text(end, ids), channel == output)
            )
        nodes.append(_factor_node(link, "" if factor.name == unnamed else factor.name))
    return Diagram(nodes, edges, unnamed)


def _plate_text(declaration: Declaration) -> str:
    whole = " × ".join(f"{size:,}" for size in declaration.shape)
    return whole if declaration.part is None else f"{len(declaration.ids):,} of {whole}"


def _variable_node(model: Model, own: Declaration) -> Node:
    observed = observed_count(model.populations[own.space], own) / max(len(own.ids), 1)
    return Node(clipped(own.name, 24), _plate_text(own), observed=observed)


def _factor_node(link: Link, name: str) -> Node:
    """It shares the plate of an array of its own size, or of the only one that it meets."""
    name, plates = clipped(name, 24), {_plate_text(end) for end in link.ends}
    if link.size == 1:
        return Node(name, "", is_factor=True)
    for end in link.ends:
        if len(end.ids) == link.size:
            return Node(name, _plate_text(end), is_factor=True)
    if len(plates) == 1 and link.size < len(link.ends[0].ids):
        return Node(f"{name} ×{link.size:,}", plates.pop(), is_factor=True)
    return Node(name, f"{link.size:,}", is_factor=True)


def _index_text(end: Declaration, elements: Ids) -> str:
    flat, size = as_array(elements) - end.ids.start, len(end.ids)
    if size == 1 or (len(flat) == size and all_of(flat == np.arange(size))):
        return ""
    if all_of(flat == flat[0]):
        return str(list(end.place(int(elements[0]))))
    step = int(flat[1] - flat[0])
    if len(end.shape) > 1 or end.part is not None or step < 0 or not all_of(np.diff(flat) == step):
        return "[…]"
    start, stop = int(flat[0]), int(flat[-1]) + 1
    last = "" if stop + step > size else stop - size if size - stop < stop else stop
    return f"[{start or ''}:{last}{f':{step}' if step > 1 else ''}]"
