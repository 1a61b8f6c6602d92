"""Factors that were added one at a time, on their way to becoming a batch."""

from __future__ import annotations

import itertools
import operator
from typing import Any

import numpy as np

from lenticulum_core import Factor
from lenticulum_core.batching import concatenate
from mycelium.graphs.model import Plate
from mycelium.graphs.variables import as_array

# Gathering this many at a time frees the objects before the garbage collector must walk them.
CHUNK = 256


class Pile:
    """Single factors of one layout. The graph appends to the three lists."""

    def __init__(self, first: Factor, bound: Factor) -> None:
        self.factors: list[Factor] = []
        self.elements: list[Any] = []
        self.calls: list[int] = []
        self._first, self._bound = first, bound
        self._chunks: list[tuple[Factor, int]] = []
        self._plate: Plate | None = None

    def compact(self) -> None:
        """Turn the waiting factors into arrays."""
        chunk = self._bound
        if not all(map(operator.is_, self.factors, itertools.repeat(self._first))):
            chunk = type(self._first).gather(self.factors, chunk.spaces)
        if self.factors:
            self._chunks.append((chunk, len(self.factors)))
        self.factors = []

    def reset(self, plate: Plate) -> None:
        """Hold only these factors, which are some of :meth:`plate`."""
        self.elements = np.array([as_array(ids) for ids in plate.ids]).T.ravel().tolist()
        self.calls = np.ravel(plate.calls).tolist()
        self._chunks, self._plate = [(plate.factor, plate.size)], plate

    def plate(self) -> Plate:
        """All the factors so far. One that was added over and over stays a single one."""
        count = len(self.calls)
        if self._plate is None or self._plate.size != count:
            self.compact()
            factor = self._chunks[0][0]
            if any(chunk is not factor for chunk, _ in self._chunks):
                factor = concatenate([chunk.broadcast_to((size,)) for chunk, size in self._chunks])
            self._chunks = [(factor, count)]
            ids = np.array(self.elements).reshape(count, -1).T
            self._plate = Plate(factor, tuple(ids), (count,), np.array(self.calls))
        return self._plate
