"""The part of an elimination order that needs no search."""

from __future__ import annotations

from lenticulum.compiled.compiling import kernel, step
from lenticulum.compiled.interrupts import MISS, allow_interrupt
from lenticulum.compiled.lanes import Pointer, at
from lenticulum.gaussian.kernels.records import Terms, node_of
from lenticulum_core.arrays import Integers, Mask


@step
def _goes_before(terms: Terms, node: int, other: int, degree: Pointer, which: Pointer) -> bool:
    """Whether two leaves are all that is left of a tree, and ``node`` is the effect."""
    if degree[node] != 1 or degree[other] != 1 or which[node] != which[other]:
        return False
    batch = terms.batches[terms.batch_of[which[node]]]
    output = terms.channels[batch.first_channel + batch.arity - 1]
    return node_of(terms, output, which[node] - batch.first_term) == node


@kernel
def peel(terms: Terms, waiting: Mask, scratch: Integers, order: Integers, from_last: bool) -> int:
    """Put leaves into ``order`` until none is left, clear them in ``waiting``, and count them.

    A leaf shares just one term with other unknowns, so eliminating it fills nothing in. Leaves
    are taken in turn, which ends a chain in its middle; with ``from_last``, the latest first.
    ``scratch`` is 3 · nodes + terms of zeros.
    """
    count = len(waiting)
    degree, which, queue = at(scratch, 0), at(scratch, count), at(scratch, 2 * count)
    alive = at(scratch, 3 * count)
    for term in range(len(terms.batch_of)):
        batch = terms.batches[terms.batch_of[term]]
        for channel in range(batch.first_channel, batch.first_channel + batch.arity):
            node = node_of(terms, terms.channels[channel], term - batch.first_term)
            alive[term] += terms.sizes[node] > 0
        allow_interrupt(MISS)
        if alive[term] > 1:
            for channel in range(batch.first_channel, batch.first_channel + batch.arity):
                node = node_of(terms, terms.channels[channel], term - batch.first_term)
                degree[node] += 1
                which[node] ^= term  # once one term is left, this is its number
    head = tail = peeled = 0
    for node in range(count):
        if waiting[node] and degree[node] <= 1:
            queue[tail] = node
            tail += 1
    while head < tail:
        if from_last:
            tail -= 1
            if tail > head and _goes_before(terms, queue[tail - 1], queue[tail], degree, which):
                queue[tail - 1], queue[tail] = queue[tail], queue[tail - 1]
            leaf = queue[tail]
        else:
            leaf = queue[head]
            head += 1
        order[peeled], waiting[leaf] = leaf, False
        peeled += 1
        allow_interrupt(MISS)
        term = which[leaf]
        if degree[leaf] == 0:
            continue
        alive[term] -= 1
        if alive[term] == 1:
            batch = terms.batches[terms.batch_of[term]]
            for channel in range(batch.first_channel, batch.first_channel + batch.arity):
                node = node_of(terms, terms.channels[channel], term - batch.first_term)
                degree[node] -= 1
                which[node] ^= term
                if waiting[node] and degree[node] == 1:
                    queue[tail] = node
                    tail += 1
    return peeled
