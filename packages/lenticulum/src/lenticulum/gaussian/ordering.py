"""An order of elimination that keeps the fronts small."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from lenticulum.gaussian.budget import front_bytes, too_large, widest_front
from lenticulum.gaussian.kernels.cliques import CLIQUE, VERTEX, Graph, find_cliques
from lenticulum.gaussian.kernels.degrees import order_greedily
from lenticulum.gaussian.kernels.peeling import peel
from lenticulum.gaussian.problem import Problem
from lenticulum_core import Space
from lenticulum_core.arrays import Integers, Mask, all_of
from mycelium.graphs.variables import Ids, as_array, as_index

_HEAD_START = 500  # coordinates that the first thread gets through while the second wakes up

LastOrder: TypeAlias = dict[Hashable, Integers]  # the result of the latest search, by its links


class Order(NamedTuple):
    """The unknown nodes in turn. ``nested`` promises that every subtree is already a run."""

    nodes: Integers
    nested: bool
    searched: bool = False  # whether there were loops


def find_order(
    problem: Problem,
    max_memory: float,
    *,
    outputs_first: bool,
    last: Sequence[int] = (),
    last_order: LastOrder | None = None,
) -> Order:
    """Chains as they come; otherwise leaves, then least fill, then the nodes in ``last``.

    Chains and trees are taken from all their ends at once, which suits two threads. With
    ``outputs_first`` they go from effects to causes instead. That is the stable way through
    noiseless steps, since the other one would run a decay backwards. Loops then go by
    rounds of least degree, which takes the exact functions of a chain's states before the states.
    """
    sizes = problem.unknowns.sizes
    if not len(last) and (chain := _along_chains(problem, outputs_first)) is not None:
        return Order(chain, nested=True)
    waiting = sizes > 0
    waiting[np.array(last, dtype=int)] = False
    leaves = np.empty(len(sizes), dtype=np.int32)
    scratch = np.zeros(3 * len(sizes) + len(problem.terms.batch_of), dtype=np.int32)
    leaves = leaves[: peel(problem.terms, waiting, scratch, leaves, outputs_first)]
    core: Integers = leaves[:0]
    if waiting.any():
        core = _search(problem, waiting, max_memory, outputs_first, last_order)
    nodes = np.concatenate([leaves, core, np.array(last, dtype=int)], dtype=np.int32)
    return Order(nodes, nested=False, searched=len(core) > 0)


def _search(
    problem: Problem, chosen: Mask, max_memory: float, by_rounds: bool, last_order: LastOrder | None
) -> Integers:
    if last_order is None:
        return _greedy(problem, chosen, max_memory, by_rounds)
    links = by_rounds, _links(problem, chosen)
    if (order := last_order.get(links)) is None:
        last_order.clear()
        order = last_order[links] = _greedy(problem, chosen, max_memory, by_rounds)
    return order


def _along_chains(problem: Problem, outputs_first: bool) -> Integers | None:
    """The order if every link joins two elements of one space that are a fixed step apart."""
    links: list[tuple[Ids, Ids]] = []
    spaces: set[Space] = set()
    steps: set[int] = set()
    for group, live in zip(problem.groups, problem.live_channels, strict=True):
        if len(live) > 2:
            return None
        if len(live) == 2:
            links.append((group.ids[live[0]], group.ids[live[1]]))
            spaces.update(group.spaces[channel] for channel in live)
            steps.add(_constant_step(*links[-1]))
    if len(spaces) > 1 or len({abs(step) for step in steps}) > 1 or 0 in steps:
        return None
    sizes = problem.unknowns.sizes
    nodes = np.arange(len(sizes), dtype=np.int32)
    step = max(steps, default=1)
    if abs(step) > 1:
        nodes = np.arange(len(sizes) + -len(sizes) % abs(step), dtype=np.int32)
        nodes = nodes.reshape(-1, abs(step)).T.reshape(-1)
        nodes = nodes[nodes < len(sizes)]
        sizes = sizes[nodes]
    nodes = nodes[sizes > 0]
    if outputs_first:
        return nodes[::-1].copy() if step > 0 else nodes
    if links and nodes[-1] - nodes[0] == abs(step) * (len(nodes) - 1):
        linked = np.zeros(len(problem.unknowns.sizes), dtype=bool)
        space = spaces.pop()
        own = linked[problem.unknowns.spans[space].nodes]
        for first, second in links:
            own[as_index(first if first[0] < second[0] else second)] = True
        if all_of(linked[int(nodes[0]) : int(nodes[-1]) : abs(step)]):
            middle = len(nodes) // 2 + min(len(nodes) // 4, _HEAD_START // space.dimension)
            nodes[middle:] = nodes[middle:][::-1]
    return nodes


def _constant_step(first: Ids, second: Ids) -> int:
    """second − first if that is the same throughout, else 0."""
    step = int(second[0] - first[0])
    if isinstance(first, range) and isinstance(second, range):
        return step if second[-1] - first[-1] == step else 0
    return step if (as_array(second) - as_array(first) == step).all() else 0


def _greedy(problem: Problem, chosen: Mask, max_memory: float, by_rounds: bool) -> Integers:
    """A greedy order. Hubs go last without a search, whose time is quadratic in their degree."""
    terms, count = problem.terms, int(np.count_nonzero(chosen))
    pairs = zip(problem.groups, problem.live_channels, strict=True)
    ends = sum(group.size * len(live) for group, live in pairs if len(live) > 1)
    if by_rounds:
        terms = terms._replace(sizes=chosen.astype(np.uint16))
    sizes = terms.sizes[chosen]
    graph = Graph(
        np.zeros(len(chosen), dtype=VERTEX),
        np.zeros(len(terms.batch_of) - terms.first_link + count, dtype=CLIQUE),
        np.empty(ends, dtype=np.int32),
        np.empty(2 * (ends + len(chosen)), dtype=np.int32),
        np.full(int(sizes.sum()) + 1, -1, dtype=np.int32),
        np.full(1 << count.bit_length(), -1, dtype=np.int32),
        int(sizes.min()),
        by_rounds,
    )
    hubs, order = chosen.copy(), np.empty(count, dtype=np.int32)
    cliques = find_cliques(terms, hubs, graph, max(16, int(4 * count**0.5)))
    widest = widest_front(max_memory)
    if order_greedily(graph, cliques, order, widest):
        need = f"over {front_bytes(widest) / 2**30:.3g} GiB"
        raise too_large(
            f"{need}, for more than {widest:,} coordinates tangled together", max_memory
        )
    order[count - np.count_nonzero(hubs) :] = np.flatnonzero(hubs)
    return order


def _links(problem: Problem, chosen: Mask) -> Hashable:
    """All that a search depends on, but for the dimensions."""
    ends = [
        tuple(problem.unknowns.nodes(group.spaces[c], group.ids[c]).tobytes() for c in live)
        for group, live in zip(problem.groups, problem.live_channels, strict=True)
        if len(live) > 1
    ]
    return chosen.tobytes(), *ends
