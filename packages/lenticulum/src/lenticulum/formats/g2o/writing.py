"""From a graph to a file's lines."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from lenticulum.factors.poses.pose_prior import PosePrior
from lenticulum.formats.g2o.information import edge_numbers
from lenticulum.formats.g2o.pose_graph import PoseGraph
from lenticulum.formats.g2o.records import MOST_ID
from lenticulum.formats.g2o.tags import EDGES, FIX, OFFSET, VERTICES, Tag
from lenticulum_core import SE3, Space
from lenticulum_core.arrays import Array, Integers
from lenticulum_core.manifolds.charted import CurvedPrior
from mycelium import FactorGraph
from mycelium.descent.points import Given, points_of
from mycelium.graphs.model import Model, Plate, meetings
from mycelium.graphs.variables import as_array


def g2o_lines(graph: FactorGraph, values: Given = None) -> Iterator[str]:
    """Raises ValueError for what the format cannot hold."""
    model, origin = graph.freeze(), graph if isinstance(graph, PoseGraph) else PoseGraph()
    tags = _vertex_tags(model)
    ids, points = _vertex_ids(model, tags, origin), points_of(graph, values)
    edges = [_edges(model, plate, ids, origin) for plate in model.plates]
    yield from _offset_lines(origin, [own[:, -1] for tag, own, _ in edges if tag.mounted])
    for tag in tags:
        yield from _vertex_lines(model, tag, ids[tag.space], points[tag.space])
    for own in edges:
        yield from _lines(*own)
    for tag in tags:  # last, since GTSAM's 2-D reader drops every edge that follows a FIX
        held = ids[tag.space][model.populations[tag.space].known()]
        yield from (f"{FIX.name} {vertex}" for vertex in held.tolist())


def _lines(tag: Tag, ids: Integers, numbers: Array) -> Iterator[str]:
    """Each number has the fewest digits that read back to the same float."""
    for names, row in zip(ids.tolist(), numbers.tolist(), strict=True):
        yield f"{tag.name} {' '.join(map(repr, names + row))} ".replace(".0 ", " ")[:-1]


def _vertex_tags(model: Model) -> list[Tag]:
    spaces = [space for space, own in model.populations.items() if own.size]
    tags = [tag for tag in VERTICES if tag.space in spaces]
    if not spaces:
        raise ValueError("the graph has no variables")
    axes = min(tags, key=lambda tag: not tag.space.curved).axes if tags else 0
    tags = [tag for tag in tags if tag.axes == axes]
    for space in spaces:
        if space not in [tag.space for tag in tags]:
            raise ValueError(
                f"{model.populations[space].declaration(0).name} is in {space}; a g2o file holds "
                "either SE2() and Real(2), or SE3() and Real(3)"
            )
    return tags


def _vertex_ids(model: Model, tags: list[Tag], origin: PoseGraph) -> dict[Space, Integers]:
    """Those that were read, and then new ones above them, for the poses first."""
    unused = max((int(own.max()) + 1 for own in origin.ids.values() if len(own)), default=0)
    ids = {}
    for tag in tags:
        pieces = []
        for variable in model.populations[tag.space].declarations:
            if (own := origin.ids.get(variable.name)) is not None:
                pieces.append(own if variable.part is None else own[variable.part])
                continue
            if unused + len(variable.ids) > MOST_ID:
                raise ValueError(f"no ids are left for {variable.name} above those of the file")
            pieces.append(unused + np.arange(len(variable.ids)))
            unused += len(variable.ids)
        ids[tag.space] = np.concatenate(pieces)
    return ids


def _vertex_lines(model: Model, tag: Tag, ids: Integers, points: Array) -> Iterator[str]:
    """A vertex with no value has no line, so an edge must name it."""
    space, gaps = tag.space, np.isnan(points)
    missing, data = gaps.any(axis=1), model.populations[space].values
    faults = {
        "has a value in some coordinates only": missing & ~gaps.all(axis=1),
        "has neither a value nor a factor": missing
        & (meetings(model.plates, space, len(ids)) == 0),
    }
    if data is not None:
        faults["is observed in part"] = np.isnan(data).any(axis=1) & ~np.isnan(data).all(axis=1)
    for fault, bad in faults.items():
        if bad.any():
            name = model.label(space, int(bad.argmax()))
            raise ValueError(f"{name} {fault}, which a g2o file cannot hold")
    return _lines(tag, ids[~missing, None], points[~missing])


def _plain_offset(origin: PoseGraph) -> int:
    """An id for the offset of a sensor that sits on its vertex."""
    taken = [] if origin.offsets is None else origin.offsets.ids[:, 0].tolist()
    return min(set(range(len(taken) + 1)).difference(taken))


def _offset_lines(origin: PoseGraph, used: list[Integers]) -> Iterator[str]:
    if origin.offsets is not None:
        yield from _lines(OFFSET, origin.offsets.ids, origin.offsets.numbers)
    if any((plain := _plain_offset(origin)) in own for own in used):
        yield from _lines(OFFSET, np.array([[plain]]), SE3().identity()[None])


def _edges(
    model: Model, plate: Plate, ids: dict[Space, Integers], origin: PoseGraph
) -> tuple[Tag, Integers, Array]:
    read = origin.edges.get(plate.calls) if isinstance(plate.calls, int) else None
    if read is not None and len(read.ids) == plate.size:
        tag, numbers, sensors = read.tag, read.numbers, read.ids[:, -1]
    else:
        tag, numbers = _measurements(plate, model.describe(plate, 0))
        sensors = np.full(plate.size, _plain_offset(origin))
    ends = [ids[space][as_array(own)] for space, own in zip(tag.ends, plate.ids, strict=True)]
    if len(ends) == 2 and (loops := ends[0] == ends[1]).any():
        raise ValueError(f"{model.describe(plate, int(loops.argmax()))} joins a vertex to itself")
    return tag, np.column_stack(ends + [sensors] * tag.mounted), numbers


def _measurements(plate: Plate, name: str) -> tuple[Tag, Array]:
    factor = plate.factor.as_linearised()
    kind = PosePrior if isinstance(factor, CurvedPrior) else type(factor)
    tag = next((t for t in EDGES if t.factor is kind and t.ends == plate.factor.spaces), None)
    if factor is None or tag is None:
        raise ValueError(
            f"{name} has no edge in g2o, which holds RelativePose, PosePrior, and "
            "RelativePosition and Bearing from a pose"
        )
    if factor.loss is not None:
        raise ValueError(f"{name} has a loss, which a g2o file cannot hold; give it to read()")
    rows, variances = factor.noise.rows, factor.noise.variances
    if (variances == 0).any():
        raise ValueError(f"{name} has a variance of 0, which no information matrix can hold")
    measured = factor.centre if isinstance(factor, CurvedPrior) else factor.measured  # type: ignore[attr-defined]
    size = tag.space.dimension
    return tag, edge_numbers(
        np.broadcast_to(measured, (plate.size, tag.space.width)),
        np.broadcast_to(rows.mT / variances[..., None, :] @ rows, (plate.size, size, size)),
    )
