"""Greedy elimination orders."""

from __future__ import annotations

import heapq

import numpy as np

from lenticulum.compiled.compiling import allocating_kernel, allocating_step, wide
from lenticulum.compiled.interrupts import allow_interrupt
from lenticulum.tables.kernels.net import Net
from lenticulum_core.arrays import Array, Integers, Mask

# What the next node should have least of. SWEEP is WEIGHT along one growing edge, as suits grids.
WEIGHTED_FILL, FILL, WEIGHT, SWEEP = range(4)
WIDEST = 40.0  # bits; no machine holds such a table, so such nodes are not even scored
_LOOKUP = 50  # multiply-adds that take as long as asking a set


@allocating_step
def _pair(a: int, b: int) -> int:
    # A set looks at the low bits first, so both nodes must reach them.
    return min(a, b) << 32 | (max(a, b) + min(a, b) * 0x2545F491) & 0xFFFFFFFF


@allocating_step
def _join(
    a: int, b: int, links: set[int], around: list[list[int]], bits: Array, own: Array
) -> bool:
    if a == b or _pair(a, b) in links:
        return False
    links.add(_pair(a, b))
    around[a].append(b)
    around[b].append(a)
    bits[a] += own[b]
    bits[b] += own[a]
    return True


@allocating_step
def _tidy(nodes: list[int], waiting: Mask) -> None:
    """Forget the neighbours that are gone. Left until now, it costs a hub nothing."""
    kept = 0
    for node in nodes:
        if waiting[node]:
            nodes[kept], kept = node, kept + 1
    while len(nodes) > kept:
        nodes.pop()


@allocating_step
def _fill(nodes: list[int], links: set[int], counts: Integers, weighted: bool) -> float:
    missing = 0.0
    for i in range(len(nodes)):
        for j in range(i):
            if _pair(nodes[i], nodes[j]) not in links:
                missing += counts[nodes[i]] * counts[nodes[j]] if weighted else 1
    return missing


@allocating_kernel
def peel_leaves(net: Net, active: Mask, counts: Integers) -> tuple[Integers, Integers]:
    """The nodes that hang by one term from one other node, from the outside in; and those others.

    They fill nothing in, so no search could place them better.
    """
    degrees, partners = np.zeros(len(counts), np.int64), np.zeros(len(counts), np.int64)
    for term in range(len(active)):
        scope, live, both = net.scope[net.scope_at[term] : net.scope_at[term + 1]], 0, 0
        for node in scope:
            if active[term] and counts[node] > 1:
                live, both = live + 1, both ^ node
        for node in scope:
            if live > 1 and counts[node] > 1:
                degrees[node] += live - 1
                partners[node] ^= both ^ node  # once one neighbour is left, this is its number
    leaves, found = np.empty(len(counts), np.int64), 0
    for first in range(len(counts)):
        node = first
        while degrees[node] == 1:
            leaves[found], found, parent = node, found + 1, partners[node]
            degrees[node], degrees[parent] = 0, degrees[parent] - 1
            partners[parent] ^= node
            node = parent
    return leaves[:found], partners[leaves[:found]]


@allocating_kernel
def greedy_order(
    net: Net, active: Mask, counts: Integers, rule: int, jitter: Array, bound: float
) -> tuple[Integers, Integers, Integers, float, float]:
    """Eliminate the nodes that have ``counts`` > 1 states, joined by the ``active`` terms.

    Returns the order, each node's neighbours when its turn came with where they start, the entries
    of all the cliques, and the effort spent. Once the entries exceed ``bound`` it gives up, with
    the order so far.
    """
    own, waiting = np.log2(np.maximum(counts, 1)), counts > 1
    bits, scores, stamps = own.copy(), np.zeros(len(counts)), np.full(len(counts), -1)
    nobody, links = [0][:0], {wide(-1)}
    around = [[0][:0] if own else nobody for own in waiting]
    for term in range(len(active)):
        for i in range(net.scope_at[term], net.scope_at[term + 1] if active[term] else 0):
            for j in range(net.scope_at[term], i):
                allow_interrupt(_LOOKUP)
                if waiting[net.scope[i]] and waiting[net.scope[j]]:
                    _join(net.scope[i], net.scope[j], links, around, bits, own)
    stale = [node for node in range(len(counts)) if waiting[node]]
    order, starts = np.zeros(len(stale), np.int64), np.zeros(len(stale) + 1, np.int64)
    separators, heap = [0][:0], [(np.inf, -1)]
    entries = effort = 0.0
    for turn in range(len(order)):
        while stale:
            node = stale.pop()
            if stamps[node] == turn or not waiting[node]:
                continue
            stamps[node], scores[node] = turn, np.inf
            if bits[node] <= WIDEST:
                _tidy(around[node], waiting)
                score = bits[node] + (WIDEST if rule == SWEEP and turn == 0 else 0.0)
                if rule <= FILL:
                    score = _fill(around[node], links, counts, rule == WEIGHTED_FILL) + score / 64
                effort += 10 + len(around[node]) ** 2
                allow_interrupt(_LOOKUP * (10 + len(around[node]) ** 2))
                scores[node] = score * jitter[node]
                heapq.heappush(heap, (scores[node], node))
        score, node = heapq.heappop(heap)
        while node >= 0 and not (waiting[node] and score == scores[node]):
            score, node = heapq.heappop(heap)
        entries += 2 ** bits[node] if node >= 0 else np.inf
        if node < 0 or entries > bound:
            return order[:turn], starts[:1], order[:0], entries, effort
        waiting[node], clique = False, around[node]
        _tidy(clique, waiting)
        for i in range(len(clique)):
            a = clique[i]
            bits[a] -= own[node]
            stale.append(a)
            separators.append(a)
            for b in clique[:i]:
                if _join(a, b, links, around, bits, own) and rule <= FILL:
                    few, many = (a, b) if len(around[a]) < len(around[b]) else (b, a)
                    for common in around[few]:  # its fill has just fallen
                        if waiting[common] and _pair(common, many) in links:
                            stale.append(common)
        order[turn], starts[turn + 1] = node, len(separators)
    return order, starts, np.array(separators), entries, effort
