"""Counts whose rate is unknown."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import gammaln

from lenticulum_core import Belief, Factor, NaturalSite, Space
from lenticulum_core.arrays import count_array, positive_array
from lenticulum_distributions.families.gamma import Positive


class Poisson(Factor):
    """counts ~ Poisson(exposure · rate), for ``rate`` in ``Positive()``. NaN is a gap."""

    channels = ("rate",)
    event_ndims: ClassVar[Mapping[str, int]] = {"_site": 0}

    def __init__(self, counts: ArrayLike, *, exposure: ArrayLike = 1.0) -> None:
        k, span = np.broadcast_arrays(
            count_array(counts, "counts"), positive_array(exposure, "exposure")
        )
        seen, k = ~np.isnan(k), np.nan_to_num(k)
        site = NaturalSite(
            np.stack([k, -span], axis=-1), Positive(), k * np.log(span) - gammaln(k + 1)
        )
        self._site = site.only(np.asarray(seen))

    def infer_spaces(self, known: Mapping[str, Space]) -> tuple[Space, ...]:
        return (Positive(),)

    def bind(self, spaces: tuple[Space, ...], batch_ndim: int) -> Self:
        if spaces != (Positive(),):
            raise ValueError(
                f"the rate must be in Positive(), not {spaces[0]}; "
                "lenticulum.Poisson takes a log-rate"
            )
        return super().bind(spaces, batch_ndim)

    def sites(self, beliefs: Sequence[Belief] | None = None) -> Sequence[NaturalSite]:
        return [self._site]
