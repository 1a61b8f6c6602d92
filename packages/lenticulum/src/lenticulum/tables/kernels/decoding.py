"""Turning max-product messages into one assignment."""

from __future__ import annotations

import numpy as np

from lenticulum.compiled.compiling import allocating_kernel
from lenticulum.tables.kernels.loopy import Loops, send
from lenticulum.tables.kernels.net import Net
from lenticulum.tables.kernels.semirings import Semiring
from lenticulum_core.arrays import Array, Integers


@allocating_kernel
def decode(ring: Semiring, net: Net, loops: Loops, spare: Array) -> Integers:
    """Decide the nodes outwards from a first one, each given its neighbours that are decided.

    Taking each node's own best state could mix two tied optima into an impossible whole.
    """
    count = len(net.sizes)
    chosen, queue, size = np.full(count, -1), np.empty(count, np.int64), 0
    term_at = np.empty(len(loops.messages), np.int64)
    for term in range(len(net.kinds)):
        for edge in range(net.scope_at[term], net.scope_at[term + 1]):
            term_at[loops.slots[edge]] = term
    opened, fresh = np.zeros(len(net.kinds), np.bool_), 0
    for turn in range(count):
        while size == turn:
            if chosen[fresh] < 0:
                queue[size], chosen[fresh], size = fresh, 0, size + 1
            fresh += 1
        node = queue[turn]
        slots = loops.incoming[loops.incoming_at[node] : loops.incoming_at[node + 1]]
        for slot in slots:
            term = term_at[slot]
            if opened[term]:
                send(ring, net, loops, term_at[slot : slot + 1], 0.0, spare, False)
                continue
            opened[term] = True
            for other in net.scope[net.scope_at[term] : net.scope_at[term + 1]]:
                if chosen[other] < 0:
                    queue[size], chosen[other], size = other, 0, size + 1
        best = -np.inf
        for state in range(net.sizes[node]):
            score = loops.priors[net.state_at[node] + state]
            for slot in slots:
                score += loops.messages[slot + state]
            if score > best:
                best, chosen[node] = score, state
        for slot in slots:
            for state in range(net.sizes[node]):
                loops.cavities[slot + state] = 0.0 if state == chosen[node] else -np.inf
    return chosen
