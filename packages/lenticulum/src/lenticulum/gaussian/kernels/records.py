"""The arrays that kernels share, and how to find things in them.

A *node* is one element of a variable, and a *term* is one element of a batch of sites. A *front*
is a small dense problem: some pivot nodes, then the later nodes that they touch. Its *block* has
a row for each coordinate, padded to whole lanes and followed by one more vector of side values.
"""

from __future__ import annotations

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from lenticulum.compiled.compiling import step, wide
from lenticulum.compiled.lanes import LANES, Pointer, at, short_loops

Records: TypeAlias = NDArray[Any]
Record: TypeAlias = Any


def fields(names: str, kind: type = np.int64) -> list[tuple[str, type]]:
    """Part of a record's layout."""
    return [(name, kind) for name in names.split()]


# Each *_at is an offset into a pool, and each *_step is 0 where the batch shares one value.
BATCH = np.dtype(
    fields("first_term count first_channel arity height width")
    + fields("rows_at rows_step targets_at targets_step variances_at variances_step")
    + fields("curvature_at joint_at")  # −1 for none
)
# A channel meets node first + listed[listed_at + i] or, if listed_at is −1, first + step · i.
# That node's coordinates start at coordinate_base + node · width. ``live`` is 0 if it meets
# no unknown at all.
CHANNEL = np.dtype(fields("first step listed_at width coordinate_base live"))
# The nodes of one space, which end at ``stop``, and where their results go.
SPAN = np.dtype(fields("stop coordinate_base cov_base"))
FRONT = np.dtype(
    fields("stored_at")
    + fields("members_at member_count position pivot_nodes width pivots", np.int32)
    + fields("parent first_child place", np.int32),  # ``place`` is in the workspace, in vectors
    align=True,
)


class Terms(NamedTuple):
    """Which nodes the terms meet."""

    batches: Records
    channels: Records
    listed: NDArray[np.int32]
    batch_of: NDArray[np.int32]  # for each term
    sizes: NDArray[np.uint16]  # for each node; 0 if it is not an unknown
    first_link: int  # the terms before this one meet one unknown at most


class Tree(NamedTuple):
    """The fronts, children before parents. The last is an empty root over all the components."""

    fronts: Records
    members: NDArray[np.int32]  # each front's nodes, in elimination order
    first_term: NDArray[np.int32]  # for each position in that order, a linked list of its terms
    next_term: NDArray[np.int32]


@step
def padded(width: int) -> int:
    """``width`` rounded up to whole lanes."""
    return (width + LANES - 1) & -LANES


@step
def node_of(terms: Terms, channel: Record, element: int) -> int:
    """The node that a channel of one term meets."""
    if channel.listed_at < 0:
        return channel.first + channel.step * element  # type: ignore[no-any-return]
    return channel.first + at(terms.listed, channel.listed_at)[element]  # type: ignore[no-any-return]


@step
def span_of(spans: Records, node: int) -> Record:
    """The span that a node is in."""
    index = 0
    while spans[index].stop <= node:
        index += 1
    return spans[index]


@step
def column_of(members: Pointer, sizes: Pointer, node: int) -> int:
    """A node's first column in a front that holds it."""
    column, index = 0, 0
    while members[index] != node:
        column += sizes[members[index]]
        index += 1
    return column


@step
def find_in_parent(
    child: Record, members: Pointer, outer: Pointer, sizes: Pointer, columns: Pointer
) -> None:
    """columns[j] = the parent's column for the child's column j, pivots aside."""
    short_loops()
    own, column, index = wide(child.pivots), 0, 0
    for member in range(child.pivot_nodes, child.member_count):
        node = members[member]
        while outer[index] != node:
            column += sizes[outer[index]]
            index += 1
        for coordinate in range(sizes[node]):
            columns[own + coordinate] = column + coordinate
        own += sizes[node]


@step
def term_columns(terms: Terms, term: int, members: Pointer, columns: Pointer) -> None:
    """columns[j] = the front's column for the term's coordinate j; negative if that is known."""
    batch, sizes, offset = terms.batches[terms.batch_of[term]], at(terms.sizes, 0), 0
    for channel in terms.channels[batch.first_channel : batch.first_channel + batch.arity]:
        node = node_of(terms, channel, term - batch.first_term)
        column = column_of(members, sizes, node) if sizes[node] else -channel.width
        for coordinate in range(channel.width):
            columns[offset + coordinate] = column + coordinate
        offset += channel.width
