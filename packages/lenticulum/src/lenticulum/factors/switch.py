"""A discrete variable chooses which relation holds."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np

from lenticulum_core import (
    Belief,
    Choice,
    Discrete,
    Factor,
    Real,
    Site,
    Space,
    TableSite,
    table_messages,
)
from lenticulum_core.arrays import Array


class Switch(Choice):
    """``factors[k]`` holds where the channel ``switch`` is in its state number k.

    The factors have equally many channels, which follow the switch and take the first one's names.
    """

    def __init__(self, factors: Sequence[Factor]) -> None:
        if isinstance(factors, Factor) or not (options := list(factors)):
            raise TypeError("Switch takes a list of factors, one for each state")
        for option in options:
            if not isinstance(option, Factor):
                hint = (
                    "; a belief becomes one as Prior(belief)" if isinstance(option, Belief) else ""
                )
                raise TypeError(f"Switch takes factors, not {type(option).__name__}{hint}")
        super().__init__(options, ("switch", *options[0].channels), labelled=True)

    def with_arity(self, arity: int) -> Self:
        return type(self)([option.with_arity(arity - 1) for option in self.options])

    def infer_spaces(self, known: Mapping[str, Space]) -> tuple[Space, ...]:
        states = known.get("switch")
        shared = self.options[0].infer_spaces({c: s for c, s in known.items() if c != "switch"})
        return (states if isinstance(states, Discrete) else Discrete(self.count), *shared)

    def bind(self, spaces: tuple[Space, ...], batch_ndim: int) -> Self:
        states, shared = spaces[0], spaces[1:]
        if not (isinstance(states, Discrete) and states.size == self.count):
            raise ValueError(f"the switch comes first and needs {self.count} states, not {states}")
        if len({isinstance(space, Real) for space in shared}) > 1:
            raise ValueError("the channels after the switch must be all continuous or all discrete")
        options = [option.with_arity(len(shared)) for option in self.options]
        for option in options:
            if len(option.channels) != len(shared):
                raise ValueError(
                    f"{option!r} does not have the {len(shared)} channels of the first factor"
                )
        options = [option.bind(shared, batch_ndim) for option in options]
        if any(option.as_choice() for option in options):
            raise ValueError(
                "a switch cannot hold a mixture or a switch; give it more states instead"
            )
        return self.with_options(options).replace(spaces=spaces)

    def as_choice(self) -> Self | None:
        return None if self._discrete() else self

    def sites(self, beliefs: Sequence[Belief] | None = None) -> Sequence[Site] | None:
        """Between discrete channels, a switch is just a larger table."""
        if not self._discrete():
            return None
        shape = tuple(space.size for space in self.spaces if isinstance(space, Discrete))
        states = np.indices(shape[1:], float).reshape(
            len(shape) - 1, -1, *[1] * len(self.batch_shape), 1
        )
        logs = np.concatenate(
            np.broadcast_arrays(*(option.log_value(list(states)) for option in self.options))
        )
        return [TableSite(np.ascontiguousarray(np.moveaxis(logs, 0, -1)), shape, logarithmic=True)]

    def send(self, target: int, cavities: Sequence[Belief], rng: np.random.Generator) -> Belief:
        return (
            table_messages.send(self, target, cavities)
            if self._discrete()
            else super().send(target, cavities, rng)
        )

    def integrate(self, cavities: Sequence[Belief], rng: np.random.Generator) -> Array:
        return (
            table_messages.integrate(self, cavities)
            if self._discrete()
            else super().integrate(cavities, rng)
        )

    def _discrete(self) -> bool:
        return isinstance(self.spaces[-1], Discrete)
