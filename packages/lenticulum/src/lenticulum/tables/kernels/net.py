"""A graph of tables as flat arrays. A *node* is a variable's element, a *term* a factor's."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from lenticulum.compiled.compiling import kernel
from lenticulum.compiled.lanes import at
from lenticulum.tables.kernels.semirings import Semiring, linear, rescale
from lenticulum_core.arrays import Array, Integers, Mask

PLAIN, NORMALISED, QUERY = range(3)  # kinds of term; a query's table receives a joint marginal


class Net(NamedTuple):
    """Each ``*_at`` has one entry more than there are items, so item i is at[i] : at[i + 1]."""

    sizes: Integers  # for each node
    state_at: Integers
    scope: Integers  # the nodes of each term, the last varying fastest in its table
    scope_at: Integers
    kinds: Integers  # for each term
    table_of: Integers  # for each term; below zero, a gate
    table_at: Integers


@kernel
def convert(
    ring: Semiring,
    given: Array,
    logarithmic: Mask,
    table_at: Integers,
    values: Array,
    scales: Array,
    floors: Array,
) -> None:
    """Write each table in the ring's numbers, scaled so that its largest entry is 1.

    ``scales`` gets the logarithm of what was divided out. ``floors`` gets the smallest entry that
    was not 0, which is 0 itself if it underflowed.
    """
    for table in range(len(logarithmic)):
        count = table_at[table + 1] - table_at[table]
        source, out = at(given, table_at[table]), at(values, table_at[table])
        if linear(ring) and logarithmic[table]:
            top, lowest = -np.inf, np.inf
            for index in range(count):
                top = max(top, source[index])
                lowest = min(lowest, source[index] if source[index] > -np.inf else np.inf)
            for index in range(count):
                out[index] = math.exp(source[index] - top) if top > -np.inf else 0.0
            scales[table], floors[table] = top, min(math.exp(lowest - top), 1.0)
            continue
        for index in range(count):
            as_given = linear(ring) or logarithmic[table]
            out[index] = source[index] if as_given else math.log(source[index])
        scales[table], floors[table] = rescale(ring, out, count)
