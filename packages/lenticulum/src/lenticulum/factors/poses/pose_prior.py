"""x = measured · Exp(noise)."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from lenticulum.factors.poses.measurement import Measurement, motions
from lenticulum_core import Space
from lenticulum_core.manifolds.charted import CurvedPrior


class PosePrior(Measurement):
    """A direct reading of an angle, a rotation or a pose."""

    channels = ("x",)

    def infer_spaces(self, known: Mapping[str, Space]) -> tuple[Space, ...]:
        return (self.usual_space(known),)

    def bind(self, spaces: tuple[Space, ...], batch_ndim: int) -> Any:
        bound = self.measuring(spaces, motions(spaces), batch_ndim)
        return CurvedPrior(bound.measured, bound.noise, spaces[0], self.name).replace(
            loss=self.loss
        )
