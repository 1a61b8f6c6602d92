"""Which nodes hang together, and how far each is from some roots."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from lenticulum_core.arrays import Array, Integers

Pairs = Sequence[Sequence[Integers]]  # batches of links, each as its two arrays of ends


def connected_parts(count: int, pairs: Pairs) -> Integers:
    """A number for each node that is the same for those that ``pairs`` join."""
    from scipy.sparse import csgraph

    return np.asarray(csgraph.connected_components(_links(count, pairs), directed=False)[1])


def distances(count: int, pairs: Pairs, roots: Integers, *, from_last: bool = False) -> Array:
    """Links to the nearest root or, in a part that has none, to its first or its last node."""
    from scipy.sparse import csgraph

    links, nodes = _links(count, pairs).tocsr(), np.arange(count)[:: -1 if from_last else 1]
    part = csgraph.connected_components(links, directed=False)[1]
    ends = nodes[np.unique(part[nodes], return_index=True)[1]]
    sources = np.union1d(roots, ends[~np.isin(part[ends], part[roots])])
    return np.asarray(
        csgraph.dijkstra(links, directed=False, indices=sources, unweighted=True, min_only=True)
    )


def _links(count: int, pairs: Pairs) -> Any:
    from scipy.sparse import coo_array

    first, second = (
        np.concatenate([np.zeros(0, np.int32), *(p[i] for p in pairs)], dtype=np.int32)
        for i in (0, 1)
    )
    return coo_array((np.ones(len(first)), (first, second)), (count, count))
