"""Any non-negative function of discrete variables."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import ClassVar, Self

from numpy.typing import ArrayLike

from lenticulum.factors.channels import numbered
from lenticulum_core import Belief, Discrete, Factor, Space, TableSite
from lenticulum_core.arrays import Array
from lenticulum_core.batching import stack
from lenticulum_core.beliefs.categorical import checked_weights


class Table(Factor):
    """Weights, or their ``log``, with one axis for each channel after ``batch_dims`` batch axes.

    The channels are ``x``; ``x, y``; ``x, y, z``; or ``x1, ..., xn`` for more than three.
    """

    event_ndims: ClassVar[Mapping[str, int]] = {"site": 0}

    def __init__(
        self, weights: ArrayLike | None = None, *, log: ArrayLike | None = None, batch_dims: int = 0
    ) -> None:
        values, logarithmic = checked_weights(weights, log, "weights")
        self._hold(table_site(values, batch_dims, logarithmic=logarithmic))

    def _hold(self, site: TableSite) -> None:
        self.site, self.channels = site, numbered(len(site.shape))
        self.layout = (type(self), site.shape, site.logarithmic)
        self.batch_shape = site.values.shape[:-1]

    def _shown(self) -> Mapping[str, object]:
        values = self.site.values.reshape(self.site.values.shape[:-1] + self.site.shape)
        return {"log" if self.site.logarithmic else "weights": values}

    def with_arity(self, arity: int) -> Self:
        if 0 < arity < len(self.channels):
            raise TypeError(
                f"a table of shape {self.site.shape} needs {len(self.channels)} variables, not "
                f"{arity}. If its first axes are a batch, say so with batch_dims="
            )
        return self

    def infer_spaces(self, known: Mapping[str, Space]) -> tuple[Space, ...]:
        return tuple(
            space if isinstance(space := known.get(channel), Discrete) else Discrete(size)
            for channel, size in zip(self.channels, self.site.shape, strict=True)
        )

    def bind(self, spaces: tuple[Space, ...], batch_ndim: int) -> Self:
        if tuple(getattr(space, "size", None) for space in spaces) != self.site.shape:
            raise ValueError(f"a table of shape {self.site.shape} does not fit the spaces {spaces}")
        return super().bind(spaces, batch_ndim)

    @classmethod
    def gather(cls, factors: Sequence[Self], spaces: tuple[Space, ...]) -> Self:
        return stack(factors).bind(spaces, 1)

    def sites(self, beliefs: Sequence[Belief] | None = None) -> Sequence[TableSite]:
        return [self.site]


def table_site(values: Array, batch_dims: int, *, logarithmic: bool) -> TableSite:
    """The axes of ``values`` after the first ``batch_dims`` become the channels."""
    if not 0 <= batch_dims < values.ndim or 0 in values.shape[batch_dims:]:
        raise ValueError(
            f"a table of shape {values.shape} with batch_dims={batch_dims} has no axis of states"
        )
    shape = values.shape[batch_dims:]
    flat = values.reshape(*values.shape[:batch_dims], math.prod(shape))
    return TableSite(flat, shape, logarithmic=logarithmic)
