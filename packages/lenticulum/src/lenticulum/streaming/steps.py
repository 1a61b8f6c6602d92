"""Single steps of a live chain. A *state* is a belief's triangle and its tally, in one array."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from lenticulum.factors.linear_gaussian import LinearGaussian
from lenticulum.streaming.kernels.front import workspace
from lenticulum.streaming.kernels.triangles import advance
from lenticulum.streaming.triangles import belief_of, empty_tally, log_evidence_of, table_of
from lenticulum_core import Belief, ContradictionError, GaussianBelief, GaussianSite, Real, Space
from lenticulum_core.arrays import Array, any_of, finite_array, join

_NO_DATA, _NO_ROWS = np.zeros(0), np.zeros((0, 2))
_MOST_PATTERNS = 64


class Given(NamedTuple):
    """A table, the data for its data columns, and its log scale."""

    table: Array
    data: Array = _NO_DATA
    log_scale: float = 0.0


_NOTHING = Given(_NO_ROWS)


class _Relation:
    """A factor from the state to an output, with a table for each pattern of gaps in that."""

    def __init__(self, factor: LinearGaussian, role: str, known: dict[str, Space]) -> None:
        self.factor = _checked(factor, role)
        try:
            self.bound = factor.bind(factor.infer_spaces(known), 0)
        except ValueError as error:
            raise ValueError(f"{role} does not suit a state in {known['x']}: {error}") from None
        (self._site,), (state, self.output) = self.bound.sites() or (), self.bound.spaces
        if self._site.batch_shape:
            raise ValueError(
                f"{role} is a batch {self._site.batch_shape}; a stream takes one factor"
            )
        self._size, self._shape = state.dimension, (self.output.dimension,)
        self._tables: dict[bytes, tuple[Array, float]] = {}
        self.table = table_of(self._site, np.arange(self._site.dimension))[0]

    def given(self, y: ArrayLike | None) -> Given:
        """The factor with its output observed."""
        if y is None:
            return _NOTHING
        if type(y) is np.ndarray and y.dtype == float and y.shape == self._shape:
            data = y.copy()
        elif isinstance(y, float) and self._shape == (1,):
            data = np.array([y])
        else:
            data = self.output.encode(y, (), "the reading")
        if math.isfinite(sum(data.tolist())):
            return Given(self.table, data, 0.0)
        seen = ~np.isnan(self.output.encode(data, (), "the reading"))
        if not any_of(seen):
            return _NOTHING
        if (key := seen.tobytes()) not in self._tables:
            if len(self._tables) == _MOST_PATTERNS:
                self._tables.clear()
            table, scale = table_of(self._site, np.flatnonzero([*[True] * self._size, *seen]))
            self._tables[key] = table, float(scale)
        return Given(self._tables[key][0], data[seen], self._tables[key][1])


class Stepper:
    """Makes new states from old ones, which it never changes."""

    def __init__(self, step: LinearGaussian, reading: LinearGaussian, start: Belief | None) -> None:
        if not (start is None or isinstance(start, Belief)):
            raise TypeError(f"start must be a belief or None, not {type(start).__name__}")
        self.space = _state_space(step, reading, start)
        self._size = size = self.space.dimension
        self._work, self._end = workspace(size), size * (size + 2)
        self._step = _Relation(step, "step", {"x": self.space, "y": self.space})
        self._reading = _Relation(reading, "reading", {"x": self.space})
        self._link = Given(self._step.table)
        triangle = join([np.eye(size), np.zeros((size, 1)), np.full((size, 1), np.inf)], 2)
        self.flat = self.start = np.append(triangle, empty_tally())
        if start is not None:
            site = start.on(self.space).site()
            if not isinstance(site, GaussianSite) or site.batch_shape:
                raise ValueError(f"start must be one Gaussian belief or a point, not {start!r}")
            table, scale = table_of(site, np.arange(size))
            self.start = self.advance(self.flat, None, Given(table, _NO_DATA, float(scale)))

    def link(self, step: LinearGaussian | None, offset: ArrayLike | None) -> Given:
        """The rows between two states. An input is data, with the new state's columns negated."""
        if step is None and offset is None:
            return self._link
        own = self._step
        if step is not None and step is not own.factor:
            own = _Relation(step, "step", {"x": self.space, "y": self.space})
        if offset is None:
            return Given(own.table)
        data = self.space.encode(finite_array(offset, "offset"), (), "offset")
        table, size = own.table, self._size
        return Given(np.concatenate([table[:, :-2], -table[:, size:-2], table[:, -2:]], 1), data)

    def reading(self, factor: LinearGaussian | None, y: ArrayLike | None) -> Given:
        """The rows that a reading gives about one state."""
        if factor is None or factor is self._reading.factor:
            return self._reading.given(y)
        return _Relation(factor, "reading", {"x": self.space}).given(y)

    def as_reading(self, state: Array) -> Given:
        """A state's rows, to multiply another by."""
        return Given(self._triangle(state))

    def advance(self, before: Array, link: Given | None, reading: Given) -> Array:
        """Follow the link, if there is one, and take the reading."""
        after, (rows, offset, _), (table, data, scale) = before.copy(), link or _NOTHING, reading
        if not advance(before, after, rows, offset, table, data, scale, self._work, self._size):
            raise ContradictionError(
                "this reading contradicts what is known exactly. Correct it, or allow for noise."
            )
        return after

    def run(self, state: Array, link: Given | None, readings: Sequence[Given]) -> Array:
        """:meth:`advance`, with any number of readings."""
        for reading in readings or [_NOTHING]:
            state, link = self.advance(state, link, reading), None
        return state

    def retreat(self, state: Array, link: Given) -> Array:
        """Follow a link backwards."""
        table, size = link.table, self._size
        swapped = [table[:, size : 2 * size], table[:, :size], table[:, 2 * size :]]
        return self.advance(state, Given(np.concatenate(swapped, 1), link.data), _NOTHING)

    def belief(self, state: Array) -> GaussianBelief:
        """A state as users see it."""
        return belief_of(self._triangle(state), self.space)

    def beliefs(self, states: Sequence[Array]) -> GaussianBelief:
        """Several states as one batch."""
        triangles = np.array([self._triangle(state) for state in states])
        return belief_of(triangles.reshape(-1, self._size, self._size + 2), self.space)

    def readings_of(self, states: Belief) -> Belief:
        """What the stream's own reading would show."""
        return self._reading.factor.message("y", x=states)

    def log_evidence(self, state: Array) -> float:
        """It is not finite where it is undefined."""
        flat = any_of(self._triangle(state)[:, -1] == np.inf)
        return math.nan if flat else log_evidence_of(state[self._end :])

    def _triangle(self, state: Array) -> Array:
        return state[: self._end].reshape(self._size, -1)


def _checked(factor: LinearGaussian, role: str) -> LinearGaussian:
    if not isinstance(factor, LinearGaussian) or len(factor.channels) != 2:
        raise TypeError(
            f"{role} must be a LinearGaussian with one map, not {factor!r}. "
            "For other factors, grow a FactorGraph and forget() its past."
        )
    return factor


def _state_space(step: LinearGaussian, reading: LinearGaussian, start: Belief | None) -> Space:
    """That of the start; else as wide as the matrices say, and a scalar if that is 1."""
    factors = _checked(step, "step"), _checked(reading, "reading")
    if start is not None and isinstance(start.space, Real):
        return start.space
    size = max(factor.infer_spaces({})[0].dimension for factor in factors)
    return Real(size) if size > 1 else Real()
