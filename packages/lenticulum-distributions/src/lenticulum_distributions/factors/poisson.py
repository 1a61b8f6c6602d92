"""Counts whose rate is unknown."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import gammaln, xlogy

from lenticulum_core import Belief, Factor, NaturalSite, Space
from lenticulum_core.arrays import any_of, count_array, finite_array, subscript
from lenticulum_distributions.families.gamma import Positive


class Poisson(Factor):
    """counts ~ Poisson(exposure · rate), for ``rate`` in ``Positive()``. NaN is a gap."""

    channels = ("rate",)
    event_ndims: ClassVar[Mapping[str, int]] = {"_site": 0}

    def __init__(self, counts: ArrayLike, *, exposure: ArrayLike = 1.0) -> None:
        k, span = count_array(counts, "counts"), finite_array(exposure, "exposure")
        try:
            k, span = np.broadcast_arrays(k, span)
        except ValueError:
            raise ValueError(f"counts have shape {k.shape}, but exposure {span.shape}") from None
        if any_of(bad := (span < 0) | ((span == 0) & (k > 0))):
            raise ValueError(f"exposure{subscript(bad)} must be positive, or 0 with a count of 0")
        seen, k = ~np.isnan(k), np.nan_to_num(k)
        constant = xlogy(k, span) - gammaln(k + 1)
        site = NaturalSite(np.stack([k, -span], axis=-1), Positive(), constant)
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
