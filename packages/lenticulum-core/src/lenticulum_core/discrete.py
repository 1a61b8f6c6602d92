"""Finite spaces of labelled states."""

from __future__ import annotations

import math
import operator
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lenticulum_core.arrays import Array, Shape, all_of
from lenticulum_core.spaces import Real, Space, SpaceError

MOST_STATES = 2**24


class Discrete(Space):
    """``Discrete(k)`` has the states 0 ... k−1, and ``Discrete(labels)`` the given ones.

    Inside beliefs and solvers a value is its *code*: the position of its label.
    """

    base_measure = "counting"
    event_shape = ()
    dimension = 1

    def __init__(self, states: int | Iterable[Hashable]) -> None:
        self.labels: Sequence[Any]
        states = getattr(states, "categories", states)  # of a pandas type
        if isinstance(states, str | set | frozenset):
            raise TypeError(f"Discrete takes a count or labels in an order, not {states!r}")
        if isinstance(states, Iterable):
            labels = tuple(states.tolist() if hasattr(states, "tolist") else states)
            if any(isinstance(label, tuple) for label in labels):
                raise TypeError("a label cannot be a tuple, which data would read as an array")
            if len(set(labels)) < len(labels) or any(map(is_missing, labels)):
                raise ValueError(f"the labels {labels} must differ, and none may be None or NaN")
            numbered = all(type(x) is int and x == i for i, x in enumerate(labels))
            self.labels = range(len(labels)) if numbered else labels
        else:
            self.labels = range(operator.index(states))
        self.size = len(self.labels)
        if not 1 <= self.size <= MOST_STATES:
            raise ValueError(f"a Discrete space has 1 to {MOST_STATES:,} states, not {self.size:,}")
        self.axes: tuple[Discrete, ...] = ()  # of a product space, the spaces that it joins
        self._hash = hash(self.labels)

    @classmethod
    def product(cls, spaces: Sequence[Discrete]) -> Discrete:
        """The combinations of states of several spaces, numbered with the last varying fastest."""
        if len(spaces) == 1:
            return spaces[0]
        space = cls(math.prod(space.size for space in spaces))
        space.axes = tuple(spaces)
        return space

    @property
    def shape(self) -> Shape:
        """The trailing axes of a table of probabilities on this space."""
        return tuple(axis.size for axis in self.axes) or (self.size,)

    @property
    def numbered(self) -> bool:
        """Whether the labels are the codes."""
        return isinstance(self.labels, range)

    def require_false_then_true(self) -> None:
        """Raise ValueError unless the second of two states can stand for true."""
        first = self.labels[0]
        falling = (
            all(isinstance(x, int | float) for x in self.labels[:2]) and first > self.labels[-1]
        )
        if self.size != 2 or falling or str(first).lower() in ("true", "yes", "on", "win", "1"):
            raise ValueError(f"this needs two states, false and then true, not {self}")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Discrete) and (self.labels, self.axes) == (
            other.labels,
            other.axes,
        )

    def __hash__(self) -> int:
        return self._hash

    def __reduce__(self) -> tuple[Any, ...]:
        if self.axes:
            return Discrete.product, (self.axes,)
        return Discrete, (self.size if self.numbered else self.labels,)

    def __repr__(self) -> str:
        if self.axes:
            return " × ".join(map(repr, self.axes))
        return f"Discrete({self.size if self.numbered else list(self.labels)})"

    def retract(self, origin: Array, offset: Array) -> Array:
        return (origin + offset) % self.size

    def local(self, origin: Array, value: Array) -> Array:
        return (value - origin) % self.size

    def suits(self, other: Space) -> bool:
        if not isinstance(other, Discrete) or other.size != self.size:
            return False
        return self.numbered or other.numbered or self.labels == other.labels

    def adopt(self, points: Array, space: Space) -> Array | None:
        if not Real().suits(space):
            return None
        try:
            return self.codes(points, "the value")
        except ValueError as error:
            raise SpaceError.between(str(error), self, space) from None

    def encode(self, data: ArrayLike, batch_shape: Shape, name: str) -> Array:
        codes = self.codes(data, name)
        if codes.shape not in ((), batch_shape):
            raise ValueError(f"{name} has shape {codes.shape}, but {batch_shape} is needed")
        return (codes if codes.shape == batch_shape else np.full(batch_shape, codes))[..., None]

    def codes(self, labels: Any, name: str) -> Array:
        """The code of each label, as a float so that None and NaN can become NaN."""
        if isinstance(labels, str) and labels in self.labels:
            return np.array(float(self.labels.index(labels)))
        if hasattr(labels, "space"):
            raise TypeError(f"{name} must be labels; soft evidence is a factor: Prior(belief)")
        masked = hasattr(labels, "mask") and hasattr(labels, "filled")
        given = np.asarray(labels.tolist() if masked else labels)
        if self.numbered and given.dtype.kind in "biuf" and given.size:
            codes = given.astype(float)
            whole = given.dtype.kind != "f" or all_of((codes == np.floor(codes)) | np.isnan(codes))
            low, high = np.fmin.reduce(given, axis=None), np.fmax.reduce(given, axis=None)
            if whole and not (low < 0 or high >= self.size):
                return codes
        # numpy would turn a list of text and NaN into text alone.
        items = (given if masked else np.asarray(labels, dtype=object)).ravel().tolist()
        lookup = {label: float(code) for code, label in enumerate(self.labels)}
        for item in set(items) - lookup.keys():
            if not is_missing(item):
                raise ValueError(f"{name} holds {item!r}, which is not a state of {self}")
        return np.array([lookup.get(item, np.nan) for item in items]).reshape(given.shape)

    def log_allowed(self, codes: Array) -> Array:
        """Codes (..., 1) as log-tables: 0 for that state, or for every state where it is NaN."""
        return np.where(np.isnan(codes) | (codes == np.arange(self.size)), 0.0, -np.inf)

    def decode(self, points: Array) -> Any:
        codes = points[..., 0].astype(np.intp)
        if self.axes:
            pairs = zip(self.axes, np.unravel_index(codes, self.shape), strict=True)
            kind: Any = np.intp if all(axis.numbered for axis in self.axes) else object
            return np.stack(
                [np.array(a.decode(c[..., None] * 1.0), kind) for a, c in pairs], axis=-1
            )
        if self.numbered:
            return codes[()]
        mixed = len(set(map(type, self.labels))) > 1
        labels = np.array(self.labels, dtype=object if mixed else None)
        return labels[codes] if codes.ndim else self.labels[int(codes)]


def require_truth_values(spaces: Iterable[Space]) -> None:
    """Raise ValueError unless each space has two states, false and then true."""
    for space in spaces:
        if not isinstance(space, Discrete):
            raise ValueError(f"this needs two states, false and then true, not {space}")
        space.require_false_then_true()


def is_missing(item: Any) -> bool:
    """Whether it is None, NaN or pandas' NA, which is neither equal nor unequal to itself."""
    return item is None or ((item == item) is not True and (item == item) is not np.True_)
