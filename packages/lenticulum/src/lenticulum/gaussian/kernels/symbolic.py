"""From an elimination order to the tree of fronts, and to their places in memory."""

from __future__ import annotations

from lenticulum.compiled.compiling import kernel, step, wide
from lenticulum.compiled.interrupts import allow_interrupt
from lenticulum.compiled.lanes import LANES, Pointer, at
from lenticulum.gaussian.kernels.records import Records, Terms, Tree, node_of, padded
from lenticulum_core.arrays import Integers

OUT_OF_ROOM = -1


@step
def _file_terms(terms: Terms, tree: Tree, position: Pointer, root: int) -> None:
    """Hang each term on the first of its nodes to be eliminated, earlier terms in front."""
    first_term = at(tree.first_term, 0)
    for index in range(len(terms.batches) - 1, -1, -1):
        batch = terms.batches[index]
        links = at(tree.next_term, batch.first_term)  # for now, each term's owner
        for element in range(batch.count):
            links[element] = root
        for channel in terms.channels[batch.first_channel : batch.first_channel + batch.arity]:
            for element in range(batch.count if channel.live else 0):
                links[element] = min(links[element], position[node_of(terms, channel, element)])
        for element in range(batch.count - 1, -1, -1):
            owner = links[element]
            links[element], first_term[owner] = first_term[owner], batch.first_term + element


@step
def _note(found: Pointer, count: int, seen: Pointer, position: int, mark: int) -> int:
    if seen[position] == mark:
        return count
    seen[position] = mark
    found[count] = position
    return count + 1


@step
def _sort(items: Pointer, count: int) -> None:
    for index in range(1, count):
        item = items[index]
        while index > 0 and items[index - 1] > item:
            items[index] = items[index - 1]
            index -= 1
        items[index] = item


@step
def _reach(
    terms: Terms,
    tree: Tree,
    here: int,
    child: int,
    position: Pointer,
    seen: Pointer,
    found: Pointer,
) -> int:
    """List ``here``, the positions that its terms meet, and those that its children pass on."""
    size = _note(found, wide(0), seen, here, here)
    term = tree.first_term[here]
    while term >= 0:
        if term >= terms.first_link:
            batch = terms.batches[terms.batch_of[term]]
            for channel in range(batch.first_channel, batch.first_channel + batch.arity):
                node = node_of(terms, terms.channels[channel], term - batch.first_term)
                size = _note(found, size, seen, wide(position[node]), here)
        term = at(tree.next_term, 0)[term]
    while child >= 0:
        below = tree.fronts[child]
        members = at(tree.members, below.members_at)
        for member in range(below.pivot_nodes, below.member_count):
            size = _note(found, size, seen, wide(position[members[member]]), here)
        child = below.parent
    _sort(found, size)
    return size


@kernel
def find_fronts(
    terms: Terms, tree: Tree, order: Integers, positions: Integers, scratch: Integers, widest: int
) -> int:
    """Fill the tree and return the number of fronts, or OUT_OF_ROOM, or −width if too wide.

    A node joins the front of its last child if that adds no column, or if the two still fit one
    vector. Until a front has a parent, that field links it to its elder sibling. ``scratch`` is
    2 · (nodes + 1) of −1.
    """
    root, fronts, sizes = len(order), tree.fronts, at(terms.sizes, 0)
    position, members, node_at = at(positions, 0), at(tree.members, 0), at(order, 0)
    seen, last_child = at(scratch, 0), at(scratch, root + 1)
    _file_terms(terms, tree, position, root)
    count, used = 0, 0
    for here in range(root + 1):
        if used + root - here > len(tree.members):
            return OUT_OF_ROOM
        seen[root] = here  # the position of every node that is not an unknown
        child, found, width = wide(last_child[here]), at(members, used), 0
        size = _reach(terms, tree, here, child, position, seen, found)
        allow_interrupt(size * size)
        above = found[1] if size > 1 else root
        for member in range(size):
            width += sizes[node_at[found[member]]]
        if width > widest:
            return -max(width, 2)
        front = fronts[max(count - 1, 0)]
        if (
            here < root
            and 0 <= child == count - 1
            and front.pivots + width <= max(front.width, LANES)
        ):
            child = front.parent
        else:
            front, count = fronts[count], count + 1
            front.members_at, front.position, front.first_child = used, here, -1
            front.pivot_nodes = front.pivots = 0
        used = front.members_at + front.pivot_nodes + size
        for member in range(size):
            members[used - size + member] = node_at[found[member]]
        front.member_count, front.width = front.pivot_nodes + size, front.pivots + width
        while child >= 0:
            if front.first_child < 0 or child < front.first_child:
                front.first_child = child
            fronts[child].parent, child = count - 1, fronts[child].parent
        front.parent = -1
        if here < root:
            front.pivots += sizes[node_at[here]]
            front.pivot_nodes += 1
            front.parent, last_child[above] = last_child[above], count - 1
    return count


@kernel
def rank_in_postorder(fronts: Records, sizes: Integers, ranks: Integers) -> None:
    """Rank the fronts so that each subtree is a run, with the largest child's subtree first.

    ``sizes`` starts as ones. On return ``first_child`` is that child, still under its old number.
    """
    for index in range(len(fronts) - 1):
        parent = fronts[fronts[index].parent]
        sizes[fronts[index].parent] += sizes[index]
        if sizes[index] > sizes[parent.first_child]:
            parent.first_child = index
    ranks[-1] = sizes[-1] = len(fronts) - 1
    fronts[-1].place = 0  # for now, where a front's run starts
    # From here on, the size of a ranked front is where the part of its run that is still free ends.
    for index in range(len(fronts) - 2, -1, -1):
        parent = fronts[index].parent
        if fronts[parent].first_child != index:
            ranks[index] = sizes[parent] - 1
            sizes[parent] -= sizes[index]
            fronts[index].place = sizes[parent]
        else:
            fronts[index].place = fronts[parent].place
            ranks[index] = fronts[index].place + sizes[index] - 1
        sizes[index] = ranks[index]


@step
def _vectors(width: int) -> int:
    return (width + 1) * (padded(width) // LANES + 1)


@kernel
def place_fronts(fronts: Records, floors: Integers) -> tuple[int, int, int, int]:
    """Give each front its place in the workspace and in the store of conditionals.

    A block lives from the end of its first child until it has passed its message on, so a chain
    takes turns between two places. Returns the sizes of the workspace and the store, the width of
    the widest front, and the best cut: the first front of a run that a second thread can take.
    """
    stored = 0
    for index in range(len(fronts)):
        fronts[index].stored_at = stored
        stored += fronts[index].pivots * (padded(wide(fronts[index].width)) + 2)
    fronts[-1].place = floors[-1] = 0
    top, widest, cut, best = 1, 0, 0, 0
    for index in range(len(fronts) - 2, -1, -1):
        front = fronts[index]
        parent, size = fronts[front.parent], _vectors(wide(front.width))
        above = parent.place + _vectors(wide(parent.width))
        floor = floors[front.parent] if parent.first_child == index else above
        place = floor if floor + size <= parent.place else above
        front.place, floors[index] = place, floor
        top, widest = max(top, place + size), max(widest, front.width)
        if floors[front.parent] == 0:  # the parent's subtree starts at front 0
            before = fronts[index + 1].stored_at
            if min(before, parent.stored_at - before) > best:
                cut, best = index + 1, min(before, parent.stored_at - before)
    return top * LANES, stored, widest, cut
