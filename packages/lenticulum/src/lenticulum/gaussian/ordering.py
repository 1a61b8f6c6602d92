"""An order of elimination that keeps the fronts small."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from lenticulum.gaussian.budget import front_bytes, too_large, widest_front
from lenticulum.gaussian.kernels.peeling import peel
from lenticulum.gaussian.problem import Problem
from lenticulum_core import Space
from lenticulum_core.arrays import Integers, Mask, all_of
from mycelium.variables import Ids, as_array, as_index

_QUICK_SEARCH = 10_000  # nodes
_HEAD_START = 500  # coordinates that the first thread gets through while the second wakes up


class Order(NamedTuple):
    """The unknown nodes in turn. ``nested`` promises that every subtree is already a run."""

    nodes: Integers
    nested: bool


def find_order(
    problem: Problem, max_memory: float, *, outputs_first: bool, last: Sequence[int] = ()
) -> Order:
    """Chains as they come; otherwise leaves, then minimum degree, then the nodes in ``last``.

    Chains and trees are taken from all their ends at once, which suits two threads. With
    ``outputs_first`` they go from effects to causes instead. That is the stable way through
    noiseless steps, since the other one would run a decay backwards.
    """
    sizes = problem.unknowns.sizes
    if not len(last) and (chain := _along_chains(problem, outputs_first)) is not None:
        return Order(chain, nested=True)
    waiting = sizes > 0
    waiting[np.array(last, dtype=int)] = False
    leaves = np.empty(len(sizes), dtype=np.int32)
    scratch = np.zeros(3 * len(sizes) + len(problem.terms.batch_of), dtype=np.int32)
    leaves = leaves[: peel(problem.terms, waiting, scratch, leaves, outputs_first)]
    core = _by_minimum_degree(problem, waiting, max_memory) if waiting.any() else leaves[:0]
    return Order(np.concatenate([leaves, core, np.array(last, dtype=int)], dtype=np.int32), False)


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


def _by_minimum_degree(problem: Problem, chosen: Mask, max_memory: float) -> Integers:
    """SuperLU's multiple minimum degree, from an incomplete factorisation that keeps nothing."""
    from scipy import sparse
    from scipy.sparse.linalg import spilu

    nodes = np.flatnonzero(chosen)
    number = np.cumsum(chosen) - 1
    terms, members, count = [], [], 0
    for group, live in zip(problem.groups, problem.live_channels, strict=True):
        for channel in live if len(live) > 1 else ():
            own = problem.unknowns.nodes(group.spaces[channel], group.ids[channel])
            terms.append(count + np.flatnonzero(chosen[own]))
            members.append(number[own[chosen[own]]])
        count += group.size
    rows, columns = np.concatenate(terms), np.concatenate(members)
    incidence = sparse.csr_array((np.ones(len(rows)), (rows, columns)), shape=(count, len(nodes)))
    adjacency = (incidence.T @ incidence).tocsc()
    # Hubs go last without a search, whose time is quadratic in their degree.
    hub = np.diff(adjacency.indptr) > max(16, 4 * np.sqrt(len(nodes)))
    if hub.all():
        return nodes
    adjacency = adjacency[~hub][:, ~hub]
    _refuse_tangles(adjacency, problem.unknowns.sizes[nodes[~hub]], max_memory)
    dominant = (adjacency + sparse.diags_array(1e3 * adjacency.sum(axis=0) + 1)).tocsc()
    dominant.indices, dominant.indptr = (
        a.astype(np.intc) for a in (dominant.indices, dominant.indptr)
    )
    factors = spilu(
        dominant,
        drop_tol=1.0,
        fill_factor=1,
        permc_spec="MMD_AT_PLUS_A",
        diag_pivot_thresh=0.0,
        relax=1,
        panel_size=1,
        options={"SymmetricMode": True},
    )
    return np.concatenate([nodes[~hub][np.argsort(factors.perm_c)], nodes[hub]])


def _refuse_tangles(adjacency: Any, sizes: Integers, max_memory: float) -> None:
    """The search for an order takes many minutes on a large random-like graph, only to fail.

    Such a graph has a breadth-first level too wide for memory. So can a harmless tree of small
    loops, but that falls apart when the nodes with up to 20 neighbours are eliminated.
    """
    from scipy.sparse import csgraph, triu

    widest = widest_front(max_memory)
    if len(sizes) < _QUICK_SEARCH or sizes.sum() <= widest:
        return
    centre = int(np.diff(adjacency.indptr).argmax())
    depths = csgraph.shortest_path(adjacency, unweighted=True, indices=centre)
    reached = np.isfinite(depths)
    if np.bincount(depths[reached].astype(int), sizes[reached]).max() <= widest:
        return
    from lenticulum.tables.kernels.net import Net
    from lenticulum.tables.kernels.ordering import WEIGHT, greedy_order

    pairs = np.column_stack(triu(adjacency, 1).nonzero()).astype(np.int64)
    counts, none = np.full(len(sizes), 4), np.zeros(0, dtype=np.int64)
    net = Net(counts, none, pairs.ravel(), 2 * np.arange(len(pairs) + 1), none, none, none)
    order = greedy_order(
        net, np.ones(len(pairs), bool), counts, WEIGHT, np.ones(len(sizes)), np.inf
    )[0]
    if (tangled := int(sizes.sum() - sizes[order].sum())) > 2 * widest:
        need = f"an estimated {front_bytes(tangled // 2) / 2**30:.3g} GiB"
        raise too_large(
            f"{need}, for {tangled:,} coordinates that are tangled together", max_memory
        )
