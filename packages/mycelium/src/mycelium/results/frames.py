"""Results as tidy columns: a row for each coordinate or state of each element."""

from __future__ import annotations

import math
from collections.abc import Sequence
from importlib import import_module
from typing import Any, TypeAlias

import numpy as np

from lenticulum_core import SE2, SE3, SO3, Belief, Discrete, Space
from lenticulum_core.arrays import Array, all_of, any_of, diagonal
from lenticulum_core.manifolds.spaces import Motions
from mycelium.graphs.variables import Variable

# Arrays that broadcast to (elements, rows of an element), or for draws (draws, elements, rows).
Columns: TypeAlias = dict[str, Any]

_QUATERNION = ("qx", "qy", "qz", "qw")
_POSE_COORDINATES: dict[type, tuple[str, ...]] = {
    SE2: ("x", "y", "theta"),
    SO3: _QUATERNION,
    SE3: ("x", "y", "z", *_QUATERNION),
}
_TURNS = ("turn_x", "turn_y", "turn_z")
_AFTER_INDICES = ("coordinate", "state", "value", "mean", "std", "probability")


def optional_module(name: str, needed_by: str) -> Any:
    """A library that we do not depend on, or an error that says to install it."""
    try:
        return import_module(name)
    except ImportError as error:
        raise ImportError(f"{needed_by} needs {name}: install it ({error})") from None


def coordinates(space: Space) -> Sequence[Any]:
    """What the numbers of one value are called: 0, 1, ... unless they are those of a pose."""
    return _POSE_COORDINATES.get(type(space), range(math.prod(space.event_shape)))


def belief_columns(belief: Belief) -> Columns:
    """Of a flat batch. An element with no mean gets NaN, and an infinite standard deviation."""
    space = belief.space
    if isinstance(space, Discrete):
        return {"state": np.array(space.labels, dtype=object), "probability": belief.probs}
    names = list(coordinates(space))
    if isinstance(space, SO3 | SE3):
        names += _TURNS
    proper = np.broadcast_to(belief.proper(), belief.batch_shape)
    mean, std = (np.full((len(proper), len(names)), blank) for blank in (np.nan, np.inf))
    if any_of(proper):
        mean[proper], std[proper] = _mean_and_std(belief if all_of(proper) else belief[proper])
    return {**_coordinate_column(space, names), "mean": mean, "std": std}


def value_columns(space: Space, points: Array) -> Columns:
    """Of values (..., elements, coordinates)."""
    if isinstance(space, Discrete):
        return {"state": np.array(space.labels, dtype=object)[points.astype(np.intp)]}
    return {**_coordinate_column(space, coordinates(space)), "value": points}


def to_frame(parts: Sequence[tuple[Variable, Columns]]) -> Any:
    """The variables' rows end to end. A column is missing in the rows that it does not concern."""
    pandas = optional_module("pandas", "to_frame()")
    blocks = [_rows(handle, columns) for handle, columns in parts]
    sizes = [len(block["variable"]) for block in blocks]
    indices = [f"index_{axis}" for axis in range(max(map(len, blocks), default=0))]
    table = {}
    for name in ("draw", "variable", *indices, *_AFTER_INDICES):
        if any(name in block for block in blocks):
            table[name] = _stacked(pandas, [block.get(name) for block in blocks], sizes)
    return pandas.DataFrame(table or {"variable": []})


def _coordinate_column(space: Space, names: Sequence[Any]) -> Columns:
    kind = object if type(space) in _POSE_COORDINATES else np.int64
    return {"coordinate": np.array(names, dtype=kind)} if space.event_shape else {}


def _mean_and_std(belief: Belief) -> tuple[Array, Array]:
    space, count = belief.space, belief.batch_shape[0]
    mean = np.reshape(belief.mean, (count, -1))
    if not isinstance(space, Motions) or not space.event_shape:
        return mean, np.reshape(belief.std, (count, -1))
    # A pose's covariance is about its own axes, but its position is given along the world's.
    cov, shifts = belief.cov, space.shifts
    turn = space.matrices(mean)[:, :shifts, :shifts]
    position = np.sqrt(np.maximum(diagonal(turn @ cov[:, :shifts, :shifts] @ turn.mT), 0))
    turns = belief.std[:, shifts:]
    if isinstance(space, SE2):
        return mean, np.hstack([position, turns])
    quaternion = np.full((count, len(_QUATERNION)), np.nan)
    return np.hstack([mean, np.zeros_like(turns)]), np.hstack([position, quaternion, turns])


def _rows(handle: Variable, columns: Columns) -> Columns:
    places = {f"index_{axis}": own[:, None] for axis, own in enumerate(handle.places())}
    columns = {"variable": np.array(handle.name, dtype=object), **places, **columns}
    return dict(zip(columns, map(np.ravel, np.broadcast_arrays(*columns.values())), strict=True))


def _stacked(pandas: Any, pieces: Sequence[Any], sizes: Sequence[int]) -> Any:
    """Whole numbers stay whole where some rows lack them, which takes pandas' nullable type."""
    present = np.concatenate([piece for piece in pieces if piece is not None])
    missing = np.repeat([piece is None for piece in pieces], sizes)
    if not any_of(missing):
        return present
    kind = present.dtype.kind
    column = np.full(len(missing), {"i": 0, "f": np.nan}.get(kind), dtype=present.dtype)
    column[~missing] = present
    return pandas.arrays.IntegerArray(column, missing) if kind == "i" else column
