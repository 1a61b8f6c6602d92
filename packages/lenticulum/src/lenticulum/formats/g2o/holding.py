"""Which vertices are held. Edges fix only differences, so each connected part needs an anchor."""

from __future__ import annotations

import numpy as np

from lenticulum.formats.g2o.pose_graph import PoseGraph
from lenticulum.formats.g2o.records import Records
from lenticulum.formats.text import Source
from lenticulum_core.arrays import Array, Integers, Mask
from lenticulum_core.manifolds.spaces import Motions
from mycelium.descent.points import points_of
from mycelium.graphs.connectivity import connected_parts
from mycelium.graphs.variables import as_array


def hold(source: Source, graph: PoseGraph, fixes: Records | None) -> None:
    """Observe what FIX names, and the first pose of each part with neither a FIX nor a prior.

    Vertices are numbered here with the poses first, so a part's first is a pose if it has any.
    """
    part, anchors = _parts(graph)
    valued = ~np.isnan(np.concatenate([np.asarray(graph.start[name])[:, 0] for name in graph]))
    held = np.zeros(len(part), dtype=bool)
    if fixes is not None:
        fixed = _fixed(source, graph, fixes)
        held[fixed] = True
        anchors += np.bincount(part, held)
        # A value that we make up must do no more than choose the frame.
        free = (anchors[part[fixed]] == 1) & (fixed < graph["pose"].size)
        if (bad := ~valued[fixed] & ~free).any():
            cause = f"vertex {fixes.ids[bad][0, 0]} needs a VERTEX line to say where it is held"
            raise source.line_error(fixes.first(bad), cause)
    held[np.unique(part, return_index=True)[1][anchors == 0]] = True
    _observe(graph, held, valued, np.bincount(part, valued)[part] > 0)


def _parts(graph: PoseGraph) -> tuple[Integers, Array]:
    """The part of each vertex, and how many priors each part has."""
    poses, pairs = graph["pose"].size, []
    priors = np.zeros(sum(map(len, graph.ids.values())))
    for plate in graph.freeze().plates:
        ends = zip(plate.factor.spaces, plate.ids, strict=True)
        vertices = [as_array(ids) + (0 if space.curved else poses) for space, ids in ends]
        if len(vertices) == 2:
            pairs.append(vertices)
        else:
            priors[vertices[0]] = 1
    part = connected_parts(len(priors), pairs)
    return part, np.bincount(part, priors).astype(float)


def _fixed(source: Source, graph: PoseGraph, fixes: Records) -> Integers:
    ids, wanted = np.concatenate([graph.ids[name] for name in graph]), fixes.ids[:, 0]
    if (missing := ~np.isin(wanted, ids)).any():
        cause = f"FIX names vertex {wanted[missing][0]}, which is nowhere else in the file"
        raise source.line_error(fixes.first(missing), cause)
    order = ids.argsort()
    return order[ids[order].searchsorted(wanted)]


def _observe(graph: PoseGraph, held: Mask, valued: Mask, framed: Mask) -> None:
    """A pose with no value is held where its part's values put it, or else at the origin."""
    pose, start = graph["pose"], {name: np.array(graph.start[name]) for name in graph}
    assert isinstance(pose.space, Motions)
    start["pose"][(held & ~framed)[: pose.size]] = pose.space.identity()
    if (held & framed & ~valued).any():
        start["pose"] = points_of(graph, start, complete=True)[pose.space]
    for name, own in zip(graph, np.split(held, [pose.size]), strict=False):
        if own.any():
            graph.observe(graph[name][np.flatnonzero(own)], start[name][own])
