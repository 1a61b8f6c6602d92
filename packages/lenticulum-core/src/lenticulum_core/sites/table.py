"""Sites on discrete channels: any table, and logic gates of any number of inputs."""

from __future__ import annotations

from collections.abc import Mapping
from functools import reduce
from typing import ClassVar

import numpy as np

from lenticulum_core.arrays import Array, Mask, Shape, log, log_sum_exp
from lenticulum_core.batching import lazy
from lenticulum_core.sites.base import Site


class TableSite(Site):
    """A non-negative number for each combination of states, the last channel varying fastest.

    ``values`` is (..., product of ``shape``) and holds logarithms if ``logarithmic``, so that
    neither kind of table is rounded on its way in. ``normalised`` promises that the numbers sum
    to 1 over the last channel, which lets a solver drop an unobserved descendant.
    """

    event_ndims: ClassVar[Mapping[str, int]] = {"values": 1}

    def __init__(
        self, values: Array, shape: Shape, *, logarithmic: bool, normalised: bool = False
    ) -> None:
        self.values = values
        self.shape = shape
        self.logarithmic = logarithmic
        self.normalised = normalised

    @lazy
    def logs(self) -> Array:
        """The logarithms, −inf at a zero."""
        return self.values if self.logarithmic else log(self.values)

    def multiply(self, other: TableSite) -> TableSite:
        return TableSite(self.logs + other.logs, self.shape, logarithmic=True)

    def power(self, exponent: float) -> TableSite:
        """Zeros stay zero."""
        possible = self.logs > -np.inf
        logs = np.where(possible, exponent * np.where(possible, self.logs, 0.0), -np.inf)
        return TableSite(logs, self.shape, logarithmic=True)

    def only(self, where: Mask) -> TableSite:
        return TableSite(np.where(where[..., None], self.logs, 0.0), self.shape, logarithmic=True)

    def compress(self) -> TableSite:
        return self

    def log_value(self, points: Array) -> Array:
        index = reduce(
            lambda index, axis: index * self.shape[axis] + points[..., axis],
            range(1, len(self.shape)),
            points[..., 0],
        ).astype(np.intp)
        if not self.batch_shape:
            return self.logs[index]
        batch = np.broadcast_shapes(index.shape, self.batch_shape)
        values = np.broadcast_to(self.values, (*batch, self.values.shape[-1]))
        chosen = np.take_along_axis(values, np.broadcast_to(index, batch)[..., None], -1)[..., 0]
        return chosen if self.logarithmic else log(chosen)

    def log_integral(self) -> Array:
        return log_sum_exp(self.logs)


class GateSite(Site):
    """1 where folding the binary inputs with ``operation`` gives the output, and 0 elsewhere.

    The output is the last channel or, if ``result`` is given, that constant.
    ``operation[a][b]`` is 0 or 1, and must be commutative and associative.
    """

    def __init__(
        self, operation: tuple[tuple[int, int], ...], arity: int, result: int | None = None
    ) -> None:
        self.operation = operation
        self.arity = arity
        self.result = result
        self.inputs = arity - (result is None)
        self.unit = next(a for a in (0, 1) if operation[a] == (0, 1))

    def multiply(self, other: GateSite) -> GateSite:
        if other.layout != self.layout:
            raise ValueError("the product of two different gates is not a gate")
        return self

    def power(self, exponent: float) -> GateSite:
        return self

    def only(self, where: Mask) -> GateSite:
        raise ValueError("a gate cannot be left out of part of its batch")

    def compress(self) -> GateSite:
        return self

    def log_value(self, points: Array) -> Array:
        bits, table = np.moveaxis(points.astype(np.intp), -1, 0), np.array(self.operation)
        folded = reduce(lambda a, b: table[a, b], bits[: self.inputs])
        return np.where(folded == (bits[-1] if self.result is None else self.result), 0.0, -np.inf)

    def log_integral(self) -> Array:
        return log_sum_exp(self.log_message(0, [np.zeros(2)] * self.arity))

    def log_message(self, target: int, incoming: list[Array]) -> Array:
        """Sum out all channels but one, given log-weights (..., 2) for each, in linear time."""
        table, certain = np.array(self.operation), log(np.eye(2))
        outcomes = certain[table].transpose(2, 0, 1).reshape(2, 4)
        folded = certain[self.unit]
        for channel in range(self.inputs):
            if channel != target:
                pairs = folded[..., :, None] + incoming[channel][..., None, :]
                folded = log_sum_exp(pairs.reshape(*pairs.shape[:-2], 1, 4) + outcomes)
        if target == self.inputs:
            return np.asarray(folded)
        output = incoming[-1] if self.result is None else certain[self.result]
        return log_sum_exp(folded[..., None, :] + output[..., table])
