"""Fewer and wider fronts, whose stored zeros cost less than passing messages between them."""

from __future__ import annotations

from lenticulum.compiled.compiling import kernel, step, wide
from lenticulum.compiled.lanes import short_loops
from lenticulum.gaussian.kernels.records import Records, Tree, span_of
from lenticulum_core.arrays import Array, Integers

# In multiply-adds of a dense product: a stored number, an entry of a block, and a front as such.
_STORING, _PASSING, _VISITING = 24.0, 8.0, 2000.0


@step
def _cost(pivots: int, width: int) -> float:
    products = (float(width) ** 3 - float(width - pivots) ** 3) / 6
    return products + _STORING * pivots * width + _PASSING * width * width + _VISITING


@step
def _choose_merges(grown: Records, hosts: Integers) -> None:
    """Grow each parent by the children that are cheaper within it, and mark those with −1."""
    for index in range(len(grown) - 1):
        child = grown[index]
        parent, pivots = grown[child.parent], wide(child.pivots)
        apart = _cost(pivots, wide(child.width)) + _cost(wide(parent.pivots), wide(parent.width))
        if parent.width and _cost(parent.pivots + pivots, parent.width + pivots) < apart:
            hosts[index] = -1
            parent.pivots += pivots
            parent.width += pivots
            parent.pivot_nodes += child.pivot_nodes
            parent.member_count += child.pivot_nodes


@kernel
def amalgamate(tree: Tree, merged: Tree, hosts: Integers, vacant: Integers) -> int:
    """Fill ``merged``, whose fronts start as a copy of the tree's, and count its fronts.

    ``hosts``, zeros at first, becomes each old front's new number. ``vacant`` is scratch.
    """
    short_loops()
    fronts = merged.fronts
    _choose_merges(fronts, hosts)
    count = used = position = 0
    for index in range(len(fronts)):
        if hosts[index] == 0:
            fronts[count] = fronts[index]
            front, hosts[index], vacant[count] = fronts[count], count, fronts[index].member_count
            front.members_at, front.position, front.first_child = used, position, -1
            count, used = count + 1, used + front.member_count
            position += front.pivot_nodes
    for index in range(len(fronts) - 1, -1, -1):
        old = tree.fronts[index]
        taken = old.member_count
        if hosts[index] < 0:
            hosts[index], taken = hosts[old.parent], old.pivot_nodes
        elif old.parent >= 0:
            fronts[hosts[index]].parent = hosts[old.parent]
            fronts[hosts[old.parent]].first_child = hosts[index]
        vacant[hosts[index]] -= taken
        front, first = fronts[hosts[index]], vacant[hosts[index]]
        for member in range(taken):
            merged.members[front.members_at + first + member] = tree.members[
                old.members_at + member
            ]
        for member in range(old.pivot_nodes):
            merged.first_term[front.position + first + member] = tree.first_term[
                old.position + member
            ]
    return count


@kernel
def survey(
    tree: Tree, sizes: Integers, spans: Records, coordinates: Integers, costs: Array, runs: Integers
) -> None:
    """List the coordinates of each front in turn, and add up each subtree's cost and fronts."""
    short_loops()
    used = 0
    for index in range(len(tree.fronts)):
        front = tree.fronts[index]
        for member in range(front.members_at, front.members_at + front.member_count):
            node = wide(tree.members[member])
            first = span_of(spans, node).coordinate_base + node * sizes[node]
            for offset in range(sizes[node]):
                coordinates[used + offset] = first + offset
            used += sizes[node]
        costs[index] += _cost(wide(front.pivots), wide(front.width))
        runs[index] += 1
        if front.parent >= 0:
            costs[front.parent] += costs[index]
            runs[front.parent] += runs[index]
