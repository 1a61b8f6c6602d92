"""A game that is won, drawn or lost."""

from __future__ import annotations

import operator
from collections.abc import Mapping
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from lenticulum.factors.threshold import Threshold
from lenticulum_core import Discrete, Real, Space
from lenticulum_core.arrays import Array, Integers, any_of, finite_array
from lenticulum_core.sites.noise import checked_variances

_NAMES = {"loss": -1, "draw": 0, "win": 1, "-1": -1, "0": 0, "1": 1}
# For a loss, a draw and a win: each end of the interval is this many margins, plus this.
_MARGINS = np.array([[0.0, -1.0, 1.0], [-1.0, 1.0, 0.0]])
_OPEN = np.array([[-np.inf, 0.0, 0.0], [0.0, 0.0, np.inf]])


class Outcome(Threshold):
    """``first`` wins if first − second + advantage + N(0, var) > margin, and draws within ±margin.

    The last channel, ``result``, has the states "loss", "draw" and "win", or −1, 0 and 1, in any
    order; unlabelled states are in that order, and two states leave out the draw. ``sizes`` makes
    each side the sum of that many channels, ``first1, first2, ...``. Unless ``joint``, the channels
    are taken as independent, which is cheaper on a large graph and overconfident on a small one.
    """

    event_ndims: ClassVar[Mapping[str, int]] = {**Threshold.event_ndims, "margin": 0}
    _results: tuple[int, ...] = (0, 1, 2)  # for each state: 0 if it is a loss, 1 a draw, 2 a win

    def __init__(
        self,
        margin: ArrayLike = 0.0,
        *,
        var: ArrayLike,
        advantage: ArrayLike = 0.0,
        sizes: tuple[int, int] = (1, 1),
        joint: bool = True,
    ) -> None:
        self.margin, self.noise = checked_variances(margin, "margin"), checked_variances(var, "var")
        self.offset, self.joint = finite_array(advantage, "advantage"), bool(joint)
        if len(sizes) != 2 or min(map(operator.index, sizes)) < 1:
            raise ValueError(f"sizes is {sizes}; it must be two counts of at least 1")
        self.weights = (1.0,) * sizes[0] + (-1.0,) * sizes[1]
        self.channels = (*_members("first", sizes[0]), *_members("second", sizes[1]), "result")

    def infer_spaces(self, known: Mapping[str, Space]) -> tuple[Space, ...]:
        result = known.get("result", Discrete(["loss", "draw", "win"]))
        if Real().suits(result):  # a bare DiracBelief(1)
            result = Discrete([-1, 0, 1])
        return (*super().infer_spaces(known)[:-1], result)

    def bind(self, spaces: tuple[Space, ...], batch_ndim: int) -> Self:
        bound, space = super().bind(spaces, batch_ndim), spaces[-1]
        assert isinstance(space, Discrete)
        signs = [_NAMES.get(str(label).lower()) for label in space.labels[:4]]
        if space.numbered or space.labels == (False, True):
            signs = [-1, 1] if space.size == 2 else [code - 1 for code in space.labels[:4]]
        if set(signs) != ({-1, 1} if space.size == 2 else {-1, 0, 1}) or space.size > 3:
            raise ValueError(
                f"result needs the states loss, draw and win, or -1, 0 and 1, not {space}"
            )
        if space.size == 2 and any_of(self.margin):
            raise ValueError(f"a margin allows draws, for which {space} has no state")
        return bound.replace(_results=tuple(sign + 1 for sign in signs if sign is not None))

    def bounds(self, label: Integers | None) -> tuple[Array, Array]:
        ends = self.margin[..., None, None] * _MARGINS[:, self._results] + _OPEN[:, self._results]
        if not self.margin.ndim:
            return ends[0][label], ends[1][label]
        return tuple(np.choose(label, np.moveaxis(ends[..., end, :], -1, 0)) for end in (0, 1))  # type: ignore[arg-type,return-value]


def _members(side: str, size: int) -> list[str]:
    return [side] if size == 1 else [f"{side}{number + 1}" for number in range(size)]
