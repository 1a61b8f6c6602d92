"""A sweep of one term after another, in which a hub costs no more than its edges.

An edge's cavity is the node's prior, the new messages before that edge and the old ones after it.
A pass backwards leaves the last of these products on every edge, and the sweep carries the rest.
"""

from __future__ import annotations

from lenticulum.compiled.compiling import kernel, step
from lenticulum.compiled.interrupts import allow_interrupt
from lenticulum.compiled.lanes import Pointer, at
from lenticulum.tables.kernels.loopy import Loops, send, times_into
from lenticulum.tables.kernels.net import Net
from lenticulum.tables.kernels.semirings import Semiring, one
from lenticulum_core.arrays import Array, Integers


@step
def _copy(source: Pointer, out: Pointer, count: int) -> None:
    for state in range(count):
        out[state] = source[state]


@step
def _edge(net: Net, loops: Loops, edge: int) -> tuple[int, int, Pointer, Pointer]:
    """Where its node's states start, how many they are, its cavity and its message."""
    node, slot = net.scope[edge], loops.slots[edge]
    return net.state_at[node], net.sizes[node], at(loops.cavities, slot), at(loops.messages, slot)


@kernel
def send_in_turn(
    ring: Semiring,
    net: Net,
    loops: Loops,
    terms: Integers,
    damping: float,
    products: Array,
    spare: Array,
) -> None:
    """Renew the messages of the terms in order. ``products`` is scratch, (2, all states)."""
    running, held, hard = at(products, 0), at(products, products.shape[1]), loops.hard
    for state in range(products.shape[1]):
        running[state] = one(ring)
    for term in terms[::-1]:
        for edge in range(net.scope_at[term + 1] - 1, net.scope_at[term] - 1, -1):
            start, count, cavity, message = _edge(net, loops, edge)
            _copy(at(running, start), cavity, count)
            times_into(ring, at(running, start), cavity, message, count, hard)
    _copy(at(loops.priors, 0), running, products.shape[1])
    for turn, term in enumerate(terms):
        edges = range(net.scope_at[term], net.scope_at[term + 1])
        for edge in edges:
            start, count, _, _ = _edge(net, loops, edge)
            _copy(at(running, start), at(held, start), count)
            allow_interrupt(count * count)
        for edge in edges:  # a term that meets one node twice hears its own old messages
            start, count, cavity, message = _edge(net, loops, edge)
            times_into(ring, cavity, cavity, at(held, start), count, hard)
            times_into(ring, at(held, start), at(held, start), message, count, hard)
        send(ring, net, loops, terms[turn : turn + 1], damping, spare, False)
        for edge in edges:
            start, count, _, message = _edge(net, loops, edge)
            times_into(ring, at(running, start), at(running, start), message, count, hard)
