"""A greedy order of elimination, by approximate degrees on a graph of cliques.

Every term starts as a clique. Eliminating a vertex replaces its cliques by their union, so the
graph never grows. Degrees are bounded as by Amestoy, Davis and Duff, and the next pivot is the one
with the least fill for each coordinate, as estimated by Rothberg and Eisenstat.
"""

from __future__ import annotations

import math

from lenticulum.compiled.compiling import kernel, step, wide
from lenticulum.compiled.interrupts import allow_interrupt
from lenticulum.compiled.lanes import at, short_loops
from lenticulum.gaussian.kernels.cliques import Graph
from lenticulum.gaussian.kernels.records import Record
from lenticulum_core.arrays import Integers


@step
def _enqueue(graph: Graph, node: int, joined: int) -> int:
    """File a vertex under the root of its fill, if ``joined`` of its neighbours are a clique.

    It goes first in its ring. In a search by rounds it goes last, and under its degree.
    """
    vertex = graph.vertices[node]
    fill = (float(vertex.degree) ** 2 - float(joined) ** 2) / vertex.weight
    score = wide(vertex.degree if graph.by_rounds else math.sqrt(max(fill, 0.0) * graph.unit))
    first = graph.queues[score]
    vertex.score, vertex.before, vertex.after = score, node, node
    if first >= 0:
        vertex.before, vertex.after = graph.vertices[first].before, first
        graph.vertices[vertex.before].after = graph.vertices[first].before = node
    if first < 0 or not graph.by_rounds:
        graph.queues[score] = node
    return score


@step
def _dequeue(graph: Graph, node: int) -> None:
    vertex = graph.vertices[node]
    graph.vertices[vertex.after].before = vertex.before
    graph.vertices[vertex.before].after = vertex.after
    if graph.queues[vertex.score] == node:
        graph.queues[vertex.score] = -1 if vertex.after == node else vertex.after


@step
def _emit(graph: Graph, node: int, order: Integers, done: int) -> int:
    """Take a vertex out of the graph, and append it and its twins to the order."""
    graph.vertices[node].weight = 0
    while node >= 0:
        order[done] = node
        node, done = wide(graph.vertices[node].twin), done + 1
    return done


@step
def _compact(graph: Graph, count: int) -> int:
    """Close the holes that absorbed cliques left among the members, and return where they end."""
    used = 0
    for number in range(count):
        clique = graph.cliques[number]
        for index in range(clique.count):
            graph.members[used + index] = graph.members[clique.start + index]
        clique.start, used = used, used + clique.count
    return used


@step
def _unite(graph: Graph, pivot: Record, union: Record, number: int) -> None:
    """Absorb the pivot's cliques into ``union``, which is clique ``number``."""
    short_loops()
    found, count, weight = at(graph.members, union.start), 0, 0
    for link in range(pivot.count):
        clique = graph.cliques[at(graph.links, pivot.start)[link]]
        for index in range(clique.count):
            node = at(graph.members, clique.start)[index]
            vertex = graph.vertices[node]
            if vertex.weight and vertex.mark != number:
                vertex.mark, found[count] = number, node
                count, weight = count + 1, weight + vertex.weight
        clique.count = 0
    union.count, union.weight = count, weight


@step
def _measure_overlaps(graph: Graph, union: Record, number: int) -> None:
    """For each clique that meets the union, find the weight that it has outside."""
    short_loops()
    for index in range(union.count):
        node = wide(at(graph.members, union.start)[index])
        vertex = graph.vertices[node]
        _dequeue(graph, node)
        for link in range(vertex.count):
            clique = graph.cliques[at(graph.links, vertex.start)[link]]
            outside = clique.outside if clique.mark == number else clique.weight
            clique.mark, clique.outside = number, outside - vertex.weight


@step
def _relink(graph: Graph, vertex: Record, number: int) -> int:
    """Swap the cliques within the union for the union. Returns a bound on the weight outside it."""
    short_loops()
    links, count, outside, digest = at(graph.links, vertex.start), 0, 0, 0
    for link in range(vertex.count):
        clique = graph.cliques[links[link]]
        if clique.count and clique.outside:
            outside, digest = outside + clique.outside, digest + links[link]
            links[count] = links[link]
            count += 1
        else:
            clique.count = 0
    links[count], vertex.count = number, count + 1
    vertex.degree, vertex.score = min(vertex.degree, outside), digest & (len(graph.digests) - 1)
    return outside


@step
def _join_twin(graph: Graph, node: int) -> None:
    """Merge a vertex into an earlier one with the same cliques, or else file it by their digest."""
    short_loops()
    vertex = graph.vertices[node]
    other = graph.digests[vertex.score]
    while other >= 0:
        twin, same = graph.vertices[other], 0
        ours, theirs = at(graph.links, vertex.start), at(graph.links, twin.start)
        while twin.count == vertex.count > same and ours[same] == theirs[same]:
            same += 1
        if same == vertex.count:
            graph.vertices[twin.last_twin].twin, twin.last_twin = node, vertex.last_twin
            twin.weight, vertex.weight = twin.weight + vertex.weight, 0
            return
        other = twin.after
    vertex.after, graph.digests[vertex.score] = graph.digests[vertex.score], node


@step
def _requeue(graph: Graph, union: Record, remaining: int, lowest: int) -> int:
    """Give the union's surviving vertices their new degrees, and return the lowest score."""
    short_loops()
    members, count = at(graph.members, union.start), 0
    for index in range(union.count):
        node = wide(members[index])
        vertex = graph.vertices[node]
        if vertex.weight:
            graph.digests[vertex.score] = -1
            vertex.degree = min(vertex.degree + union.weight, remaining) - vertex.weight
            lowest = min(lowest, _enqueue(graph, node, union.weight - vertex.weight))
            members[count] = node
            count += 1
    union.count = count
    return lowest


@kernel
def order_greedily(graph: Graph, number: int, order: Integers, widest: int) -> bool:
    """Put the vertices that have a weight into ``order``. ``number`` counts the cliques so far.

    Says whether it gave up, because a front grew wider than ``widest``.
    """
    short_loops()
    remaining = done = lowest = 0
    for node in range(len(graph.vertices) - 1, -1, -1):
        if graph.vertices[node].weight:
            remaining += graph.vertices[node].weight
            _enqueue(graph, node, wide(0))
    used = len(graph.members)
    while remaining:
        while graph.queues[lowest] < 0:
            lowest += 1
        if used + len(graph.vertices) > len(graph.members):
            used = _compact(graph, number)
        node, union = wide(graph.queues[lowest]), graph.cliques[number]
        pivot, union.start = graph.vertices[node], used
        _dequeue(graph, node)
        remaining -= pivot.weight
        done = _emit(graph, node, order, done)
        _unite(graph, pivot, union, number)
        allow_interrupt(100 * union.count)
        if union.weight > widest:
            return True
        _measure_overlaps(graph, union, number)
        for index in range(union.count):
            node = wide(graph.members[used + index])
            vertex = graph.vertices[node]
            if _relink(graph, vertex, number):
                _join_twin(graph, node)
            else:  # it has no neighbour outside, so it fills nothing in
                remaining, union.weight = remaining - vertex.weight, union.weight - vertex.weight
                done = _emit(graph, node, order, done)
        lowest = _requeue(graph, union, remaining, lowest)
        used, number = used + union.count, number + 1
    return False
