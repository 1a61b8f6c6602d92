"""The tree of buckets: each node's, with its terms, its children and its message."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from lenticulum.compiled.compiling import allocating_kernel
from lenticulum.tables.kernels.net import Net
from lenticulum_core.arrays import Integers, Mask

BLOCK = 4096  # entries of a clique that are in hand at once
# An operand is a row of integers: these fields, then its stride along each axis of the clique.
BASE, IS_TABLE, RUN, CONTIGUOUS, HERE, STRIDES = range(6)


class Domains(NamedTuple):
    """The states that are still possible. A node's are the first ``counts`` at its ``state_at``."""

    counts: Integers
    states: Integers


class Buckets(NamedTuple):
    """Bucket i sums out order[i], and sends a table over its separator to its parent.

    Terms and children are linked lists. The list of terms after the last has those without a node.
    """

    order: Integers
    separator_at: Integers
    separators: Integers  # each sorted by ``ranks``
    ranks: Integers  # the order of axes: more states go later, where they make longer runs
    message_at: Integers
    parents: Integers
    first_child: Integers
    next_child: Integers
    first_term: Integers
    next_term: Integers
    most_fields: int
    most_offsets: int


@allocating_kernel
def arrange(
    net: Net,
    active: Mask,
    counts: Integers,
    order: Integers,
    starts: Integers,
    separators: Integers,
) -> Buckets:
    """Link up the buckets of an order."""
    size = len(order)
    position = np.full(len(counts), size)
    for index in range(size):
        position[order[index]] = index
    ranks = counts * (size + 1) + position
    message_at, operands = np.zeros(size + 1, np.int64), np.full(size + 1, 3)
    parents, next_child = np.full(size, size), np.full(size, -1)
    first_child, first_term = np.full(size + 1, -1), np.full(size + 1, -1)
    next_term = np.full(len(active), -1)
    for term in range(len(active)):
        if active[term]:
            owner = size
            for node in net.scope[net.scope_at[term] : net.scope_at[term + 1]]:
                owner = min(owner, position[node])
            next_term[term], first_term[owner] = first_term[owner], term
            operands[owner] += 1
    most_fields = most_offsets = 0
    for index in range(size):
        own, entries, largest = separators[starts[index] : starts[index + 1]], 1, BLOCK
        for i in range(len(own)):
            parents[index] = min(parents[index], position[own[i]])
            entries, largest = entries * counts[own[i]], max(largest, counts[own[i]])
            for j in range(i, 0, -1):
                if ranks[own[j]] < ranks[own[j - 1]]:
                    own[j], own[j - 1] = own[j - 1], own[j]
        message_at[index + 1] = message_at[index] + entries
        parent = parents[index]
        next_child[index], first_child[parent] = first_child[parent], index
        operands[parent] += 2
        block = min(entries * counts[order[index]], max(largest, counts[order[index]]))
        most_fields = max(most_fields, operands[index] * (STRIDES + len(own) + 1))
        most_offsets = max(most_offsets, operands[index] * block)
    links = (parents, first_child, next_child, first_term, next_term)
    return Buckets(order, starts, separators, ranks, message_at, *links, most_fields, most_offsets)
