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
    Reads,
    Real,
    Site,
    Space,
    TableSite,
)
from lenticulum_core.arrays import Array
from lenticulum_core.messages import tables


class Switch(Choice):
    """``factors[k]`` holds where the channel ``switch`` is in its state number k.

    The factors share the channels that follow the switch, under the first one's names. Those
    that end in a parameter, such as a precision, share that too, or else have one each, in order.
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
        super().__init__(options, ("switch", *_leader(options).channels), labelled=True)

    def with_arity(self, arity: int) -> Self:
        learners = [option for option in self.options if _has_parameter(option)]
        if not learners:
            return type(self)([option.with_arity(arity - 1) for option in self.options])
        *shared, parameter = learners[0].channels
        own = [f"{parameter}{number + 1}" for number in range(len(learners))]
        apart = len(own) > 1 and arity == 1 + len(shared) + len(own)
        return self.replace(channels=("switch", *shared, *(own if apart else [parameter])))

    def infer_spaces(self, known: Mapping[str, Space]) -> tuple[Space, ...]:
        states = known.get("switch")
        shared = _leader(self.options).infer_spaces(
            {c: s for c, s in known.items() if c != "switch"}
        )
        return (states if isinstance(states, Discrete) else Discrete(self.count), *shared)

    def bind(self, spaces: tuple[Space, ...], batch_ndim: int) -> Self:
        states, shared = spaces[0], spaces[1:]
        if not (isinstance(states, Discrete) and states.size == self.count):
            raise ValueError(f"the switch comes first and needs {self.count} states, not {states}")
        mixed = len({isinstance(space, Real) for space in shared}) > 1
        if mixed and (not isinstance(shared[0], Real) or any(space.curved for space in shared)):
            raise ValueError(
                "the channels after the switch must be all continuous or all discrete, "
                "but for a label or a parameter at the end"
            )
        wiring, options = self._wiring(), []
        for option, wires in zip(self.options, wiring, strict=True):
            option = option.with_arity(len(wires))
            if len(option.channels) != len(wires):
                raise ValueError(
                    f"{option!r} does not have the {len(wires)} channels of the others"
                )
            options.append(option.bind(tuple(spaces[at] for at in wires), batch_ndim))
        if any(option.as_choice() for option in options):
            raise ValueError(
                "a switch cannot hold a mixture or a switch; give it more states instead"
            )
        return self.with_options(options).replace(spaces=spaces, wiring=wiring)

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
            tables.send(self, target, cavities)
            if self._discrete()
            else super().send(target, cavities, rng)
        )

    def integrate(self, cavities: Sequence[Belief], rng: np.random.Generator) -> Array:
        return (
            tables.integrate(self, cavities)
            if self._discrete()
            else super().integrate(cavities, rng)
        )

    def _discrete(self) -> bool:
        return all(isinstance(space, Discrete) for space in self.spaces)

    def _wiring(self) -> tuple[tuple[int, ...], ...]:
        """For each factor, the positions of the shared channels, and then that of its parameter."""
        learners = [k for k, option in enumerate(self.options) if _has_parameter(option)]
        last = len(self.channels) - 1
        first = len(self.options[learners[0]].channels) if learners else last + 1
        own = {k: (min(first + number, last),) for number, k in enumerate(learners)}
        return tuple((*range(1, first), *own.get(k, ())) for k in range(self.count))


def _has_parameter(factor: Factor) -> bool:
    """Whether its last channel is a group of its own, which it learns variationally."""
    return factor.reads is Reads.POSTERIORS and factor.groups[1:] == (factor.channels[-1:],)


def _leader(factors: Sequence[Factor]) -> Factor:
    """The one that names the channels."""
    return next(filter(_has_parameter, factors), factors[0])
