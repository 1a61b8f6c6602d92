"""Going down the Bethe free energy, where plain messages circle its minimum without settling.

The free energy counts a node of degree d with entropy weight 1 − d, which is what makes it
non-convex. Replacing that entropy by its tangent at the current belief gives a convex bound, whose
minimum over one node is  belief ∝ (product of messages)^(1/d) · (current belief)^(1 − 1/d).
Where that changes nothing, the messages are a fixed point of sum-product.
"""

from __future__ import annotations

import math

from lenticulum.compiled.compiling import kernel
from lenticulum.compiled.interrupts import allow_interrupt
from lenticulum.compiled.lanes import at
from lenticulum.tables.kernels.loopy import Loops, pool, send
from lenticulum.tables.kernels.net import Net
from lenticulum.tables.kernels.semirings import (
    Semiring,
    change,
    linear,
    logarithm,
    normalise,
    product,
    zero,
)
from lenticulum_core.arrays import Array, Integers

PASSES = 10  # over all the nodes, in one call


@kernel
def descend(
    ring: Semiring,
    net: Net,
    loops: Loops,
    terms: Integers,
    nodes: Integers,
    spares: Array,
    caution: float,
) -> None:
    """Minimise the bound over each node in turn, with d multiplied by ``caution``.

    ``terms`` has the term of each incoming edge.
    """
    held = at(spares[1], 0)
    for turn in range(PASSES * len(nodes)):
        index = turn % len(nodes)
        node = nodes[index]
        first, stop, count = loops.incoming_at[node], loops.incoming_at[node + 1], net.sizes[node]
        belief, moved = at(loops.beliefs, net.state_at[node]), loops.moves[node]
        allow_interrupt((stop - first) * count * count)
        for state in range(count):
            held[state] = belief[state]
        send(ring, net, loops, terms[first:stop], 0.0, spares[0], False)
        pool(ring, net, loops, nodes[index : index + 1], spares[0])
        for state in range(count):
            moved += change(ring, belief[state], held[state], loops.least) / count
            if min(belief[state], held[state]) > zero(ring):
                pull = logarithm(ring, held[state]) - logarithm(ring, belief[state])
                pull *= 1 - 1 / (caution * max(stop - first, 1))
                pull = math.exp(pull) if linear(ring) else pull
                belief[state] = product(ring, belief[state], pull)
                for slot in loops.incoming[first:stop]:
                    loops.cavities[slot + state] = product(ring, loops.cavities[slot + state], pull)
        normalise(ring, belief, count)
        if loops.moves[node] == loops.moves[node]:
            loops.moves[node] = moved
