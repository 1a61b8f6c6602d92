"""The graph that the search for an order works on: vertices, and the cliques that hold them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lenticulum.compiled.compiling import kernel, step
from lenticulum.compiled.lanes import at, short_loops
from lenticulum.gaussian.kernels.records import Records, Terms, fields, node_of
from lenticulum_core.arrays import Mask

# A weight counts coordinates, and is 0 for a vertex that is out of the graph. ``start`` and
# ``count`` give a run of ``links`` or ``members``. ``before`` and ``after`` make a ring of the
# vertices of one ``score``, and ``twin`` chains merged ones. ``mark`` tells who last visited.
VERTEX = np.dtype(
    fields("start")
    + fields("count weight degree mark score before after twin last_twin", np.int32),
    align=True,
)
CLIQUE = np.dtype(fields("start") + fields("count weight outside mark", np.int32))


class Graph(NamedTuple):
    """The records start as zeros, and the heads of the lists as −1."""

    vertices: Records
    cliques: Records
    links: NDArray[np.int32]  # each vertex's cliques, in ascending order
    members: NDArray[np.int32]  # each clique's vertices, and room for as many again
    queues: NDArray[np.int32]  # for each score, the first vertex
    digests: NDArray[np.int32]  # a hash table, whose length is a power of 2
    unit: int  # the smallest weight
    by_rounds: bool  # whether all vertices of the least degree go before any that they affect


@step
def _list_members(terms: Terms, chosen: Mask, graph: Graph) -> int:
    """Make a clique of each term that joins chosen nodes, and count them."""
    short_loops()
    number = used = 0
    for term in range(terms.first_link, len(terms.batch_of)):
        batch, count = terms.batches[terms.batch_of[term]], 0
        for channel in range(batch.first_channel, batch.first_channel + batch.arity):
            node = node_of(terms, terms.channels[channel], term - batch.first_term)
            if chosen[node] and graph.vertices[node].mark != term + 1:
                graph.vertices[node].mark, graph.members[used + count] = term + 1, node
                count += 1
        if count > 1:
            graph.cliques[number].start, graph.cliques[number].count = used, count
            number, used = number + 1, used + count
    for index in range(used):
        graph.vertices[graph.members[index]].count += 1
    return number


@step
def _list_links(graph: Graph, count: int) -> None:
    short_loops()
    used = 0
    for node in range(len(graph.vertices)):
        vertex = graph.vertices[node]
        vertex.start, used = used, used + vertex.count
        vertex.count, vertex.mark, vertex.twin, vertex.last_twin = 0, -1, -1, node
    for number in range(count):
        clique = graph.cliques[number]
        for index in range(clique.count):
            vertex = graph.vertices[at(graph.members, clique.start)[index]]
            graph.links[vertex.start + vertex.count] = number
            vertex.count += 1


@step
def _count_neighbours(terms: Terms, graph: Graph, node: int) -> int:
    """Find a vertex's degree. A pair that repeats a link is dropped, or it would count twice."""
    short_loops()
    vertex, count, mark = graph.vertices[node], 0, -2 - node
    vertex.mark = mark
    for link in range(vertex.count):
        clique, before = graph.cliques[at(graph.links, vertex.start)[link]], count
        for index in range(clique.count):
            other = at(graph.members, clique.start)[index]
            if graph.vertices[other].mark != mark:
                graph.vertices[other].mark, count = mark, count + 1
                vertex.degree += terms.sizes[other]
        if clique.count == 2 and count == before:
            clique.count = 0
    return count


@kernel
def find_cliques(terms: Terms, chosen: Mask, graph: Graph, most_neighbours: int) -> int:
    """Fill the graph, and count its cliques. Nodes that enter it are cleared in ``chosen``.

    Hubs, with more than ``most_neighbours``, stay out.
    """
    short_loops()
    count = _list_members(terms, chosen, graph)
    _list_links(graph, count)
    for node in range(len(chosen)):
        if chosen[node] and _count_neighbours(terms, graph, node) <= most_neighbours:
            graph.vertices[node].weight, chosen[node] = terms.sizes[node], False
    for number in range(count):
        clique = graph.cliques[number]
        for index in range(clique.count):
            clique.weight += graph.vertices[at(graph.members, clique.start)[index]].weight
    return count
