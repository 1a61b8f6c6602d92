"""From a file's records to a graph."""

from __future__ import annotations

import numpy as np

from lenticulum.formats.g2o.holding import hold
from lenticulum.formats.g2o.information import information_of, nearest_semidefinite, semidefinite
from lenticulum.formats.g2o.pose_graph import PoseGraph
from lenticulum.formats.g2o.records import Records, parse
from lenticulum.formats.g2o.tags import FIX, OFFSET, POSES, VERTICES, Tag, array_name
from lenticulum.formats.text import Source
from lenticulum_core import SE3, Real, Space
from lenticulum_core.arrays import Array, Integers
from lenticulum_core.nonlinear.losses import Loss, checked_loss


def read_g2o(source: Source, *, repair: bool = False, loss: Loss | None = None) -> PoseGraph:
    """``loss`` applies to the edges between two vertices, and not to priors."""
    checked_loss(loss)
    records, graph = parse(source), PoseGraph()
    axes = _axes(source, records)
    for space in (POSES[axes], Real(axes)):
        _declare(graph, space, records)
    _refuse_double_roles(source, graph, records)
    graph.offsets = records.get(OFFSET)
    edges = [own for tag, own in records.items() if tag.factor]
    for own in semidefinite(source, edges, repair=repair):
        _add(source, graph, own, loss if len(own.tag.ends) == 2 else None)
    hold(source, graph, records.get(FIX))
    return graph


def _axes(source: Source, records: dict[Tag, Records]) -> int:
    # Some programs write a sensor's offset into every file, so it says nothing about the map.
    tags = [tag for tag in records if tag.ends]
    if not any(tag.ends[0].curved for tag in tags):
        raise source.line_error(1, "the file has no poses")
    for tag in tags:
        if tag.axes != tags[0].axes:
            cause = f"{tag.name} is {tag.axes}-D, but line {records[tags[0]].lines[0]} is"
            raise source.line_error(records[tag].lines[0], f"{cause} {tags[0].axes}-D")
    return tags[0].axes


def _mentions(records: dict[Tag, Records], space: Space) -> Integers:
    """The id and the line (2, mentions) wherever a vertex is said to be in a space."""
    found = [
        np.stack([own.ids[:, end], own.lines])
        for tag, own in records.items()
        for end in range(len(tag.ends))
        if tag.ends[end] == space
    ]
    return np.hstack([np.zeros((2, 0), dtype=np.int64), *found])


def _declare(graph: PoseGraph, space: Space, records: dict[Tag, Records]) -> None:
    name, named = array_name(space), np.sort(_mentions(records, space)[0])
    if not len(named):
        return
    ids = graph.ids[name] = named[np.diff(named, prepend=-1) > 0]
    graph.variable(name, space, len(ids))
    start = graph.start[name] = np.full((len(ids), space.width), np.nan)
    for tag in VERTICES:
        if tag.space == space and tag in records:
            start[ids.searchsorted(records[tag].ids[:, 0])] = records[tag].values


def _refuse_double_roles(source: Source, graph: PoseGraph, records: dict[Tag, Records]) -> None:
    if "landmark" not in graph:
        return
    both = np.intersect1d(graph.ids["pose"], graph.ids["landmark"], assume_unique=True)
    if not len(both):
        return
    roles = []
    for name in graph:
        ids, lines = _mentions(records, graph[name].space)
        roles.append((lines[ids == both[0]].min(), name))
    (earlier, first), (line, second) = sorted(roles)
    cause = f"vertex {both[0]} is a {second} here, but a {first} on line {earlier}"
    raise source.line_error(line, cause)


def _add(source: Source, graph: PoseGraph, edges: Records, loss: Loss | None) -> None:
    tag, measured, information = edges.tag, edges.values, information_of(edges)
    if tag.mounted:
        offsets = _offsets(source, edges, graph.offsets)
        measured, information = _unmounted(tag.space, offsets, measured, information)
    ends = [
        graph[name][graph.ids[name].searchsorted(edges.ids[:, end])]
        for end, name in enumerate(map(array_name, tag.ends))
    ]
    assert tag.factor is not None
    factor = tag.factor(tag.space.unpack(measured), information=information, loss=loss)
    graph.edges[graph.add(factor, *ends)] = edges


def _offsets(source: Source, edges: Records, offsets: Records | None) -> Array:
    """The pose of each edge's sensor, in the frame of its vertex."""
    wanted = edges.ids[:, -1]
    missing = ~np.isin(wanted, [] if offsets is None else offsets.ids)
    if offsets is None or missing.any():
        cause = f"no {OFFSET.name} line gives the sensor offset {wanted[missing][0]}"
        raise source.line_error(edges.first(missing), cause)
    order = offsets.ids[:, 0].argsort()
    rows = order[offsets.ids[order, 0].searchsorted(wanted)]
    return SE3().normalised(offsets.values[rows])


def _unmounted(
    space: Space, offsets: Array, measured: Array, information: Array
) -> tuple[Array, Array]:
    """What a sensor measured, as if its vertex had: the error is the same at every value."""
    poses = SE3()
    back = poses.inverse(offsets)
    if space == poses:
        # The adjoint: Log(O⁻¹·Exp(δ)·O) is linear in δ.
        steps = poses.compose(poses.exp(np.eye(6)), offsets[:, None])
        change = poses.log(poses.compose(back[:, None], steps)).mT
        measured = poses.compose(poses.normalised(measured), back)
    else:
        change, measured = poses.matrices(back), poses.act(offsets, measured)
    return measured, nearest_semidefinite(information, change)
