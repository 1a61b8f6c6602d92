"""Logic on variables of two states, of which the second is true."""

from __future__ import annotations

import operator
from collections.abc import Mapping, Sequence
from typing import ClassVar, Self

import numpy as np

from lenticulum.factors.channels import numbered
from lenticulum.factors.conditional import Conditional
from lenticulum_core import Belief, Discrete, Factor, GateSite, Space
from lenticulum_core.discrete import require_truth_values


class _Gate(Factor):
    """The last channel is the inputs folded by one operation. Messages take linear time.

    Without a count of ``inputs``, it takes as many as ``add`` gives it, and two on its own.
    """

    operation: ClassVar[tuple[tuple[int, int], ...]]
    result: int | None = None

    def __init__(self, inputs: int | None = None) -> None:
        if inputs is not None and operator.index(inputs) < 1:
            raise ValueError(f"{self.name} needs at least one input, not {inputs}")
        self._open = inputs is None
        self.channels = numbered(3 if inputs is None else inputs + (self.result is None))

    def with_arity(self, arity: int) -> Self:
        # One variable is a mistake: an array of bits that was meant as the inputs of one gate.
        return self.replace(channels=numbered(arity)) if self._open and arity > 1 else self

    def infer_spaces(self, known: Mapping[str, Space]) -> tuple[Space, ...]:
        spaces = map(known.get, self.channels)
        return tuple(space if isinstance(space, Discrete) else Discrete(2) for space in spaces)

    def bind(self, spaces: tuple[Space, ...], batch_ndim: int) -> Self:
        require_truth_values(spaces)
        return super().bind(spaces, batch_ndim)

    def sites(self, beliefs: Sequence[Belief] | None = None) -> Sequence[GateSite]:
        return [GateSite(self.operation, len(self.channels), self.result)]


class And(_Gate):
    """The last channel is true when all the others are."""

    operation = ((0, 0), (0, 1))


class Or(_Gate):
    """The last channel is true when any of the others is."""

    operation = ((0, 1), (1, 1))


class Xor(_Gate):
    """The last channel is true when an odd number of the others are."""

    operation = ((0, 1), (1, 0))


class Parity(_Gate):
    """An even number of the channels are true, or with ``odd`` an odd number. It has no output."""

    operation = Xor.operation

    def __init__(self, inputs: int | None = None, *, odd: bool = False) -> None:
        self.result = int(odd)
        super().__init__(inputs)


class _TruthTable(Conditional):
    def _shown(self) -> Mapping[str, object]:
        return {}

    def bind(self, spaces: tuple[Space, ...], batch_ndim: int) -> Self:
        require_truth_values(spaces)
        return super().bind(spaces, batch_ndim)


class Not(_TruthTable):
    """y = not x."""

    def __init__(self) -> None:
        super().__init__(1 - np.eye(2))


class Implies(_TruthTable):
    """z = (x implies y)."""

    def __init__(self) -> None:
        super().__init__(np.eye(2)[[[1, 1], [0, 1]]])
