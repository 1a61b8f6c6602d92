"""Turning max-product messages into one assignment."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from lenticulum.compiled.compiling import kernel, step
from lenticulum.compiled.interrupts import allow_interrupt
from lenticulum.compiled.lanes import Pointer, at
from lenticulum.tables.kernels.loopy import Loops, send
from lenticulum.tables.kernels.net import Net
from lenticulum.tables.kernels.semirings import Semiring
from lenticulum_core.arrays import Array, Integers, Mask


class Search(NamedTuple):
    """The state of a breadth-first search over the nodes."""

    terms: Integers  # of each incoming edge
    chosen: Integers  # for each node; −1 until it is queued
    queue: Integers
    opened: Mask  # for each term, whether one of its nodes is decided
    pending: Integers  # scratch, as long as the largest degree


@step
def _decide(net: Net, loops: Loops, node: int, slots: Pointer, degree: int) -> int:
    """A node's best state, of which its cavities then become certain."""
    best, chosen = -np.inf, 0
    for state in range(net.sizes[node]):
        score = loops.priors[net.state_at[node] + state]
        for edge in range(degree):
            score += loops.messages[slots[edge] + state]
        best, chosen = max(best, score), state if score > best else chosen
    for edge in range(degree):
        for state in range(net.sizes[node]):
            loops.cavities[slots[edge] + state] = -np.inf
        loops.cavities[slots[edge] + chosen] = 0.0
    return chosen


@kernel
def decode(ring: Semiring, net: Net, loops: Loops, search: Search, spare: Array) -> None:
    """Decide the nodes outwards from a first one, each given its neighbours that are decided.

    Taking each node's own best state could mix two tied optima into an impossible whole.
    """
    terms, chosen, queue, opened, pending = search
    size = fresh = 0
    for turn in range(len(chosen)):
        while size == turn:
            if chosen[fresh] < 0:
                queue[size], chosen[fresh], size = fresh, 0, size + 1
            fresh += 1
        node, count = queue[turn], 0
        first, stop = loops.incoming_at[node], loops.incoming_at[node + 1]
        for term in terms[first:stop]:
            if opened[term]:
                pending[count], count = term, count + 1
                continue
            opened[term] = True
            for other in net.scope[net.scope_at[term] : net.scope_at[term + 1]]:
                if chosen[other] < 0:
                    queue[size], chosen[other], size = other, 0, size + 1
        send(ring, net, loops, pending[:count], 0.0, spare, False)
        chosen[node] = _decide(net, loops, node, at(loops.incoming, first), stop - first)
        allow_interrupt(count * net.sizes[node] ** 2)
