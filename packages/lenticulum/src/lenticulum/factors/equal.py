"""x = y."""

from __future__ import annotations

import operator
from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Self

import numpy as np

from lenticulum.factors.channels import numbered
from lenticulum_core import (
    Belief,
    Discrete,
    Factor,
    GaussianSite,
    Real,
    Site,
    Space,
    TableSite,
    combine,
)
from lenticulum_core.arrays import Array
from lenticulum_core.products import log_product

_MOST_ENTRIES = 2**27


class Equal(Factor):
    """Its channels are one value, so each message is the product of the other beliefs.

    The channels are ``x, y``, or ``x, y, z``, or ``x1, ..., xn`` for more than three. Without an
    ``arity``, it takes as many as ``add`` gives it, and two on its own.
    """

    def __init__(self, arity: int | None = None) -> None:
        if arity is not None and operator.index(arity) < 2:
            raise ValueError(f"Equal needs at least 2 channels, not {arity}")
        self._open = arity is None
        self.channels = numbered(arity or 2)

    def with_arity(self, arity: int) -> Self:
        return self.replace(channels=numbered(arity)) if self._open and arity > 1 else self

    def infer_spaces(self, known: Mapping[str, Space]) -> tuple[Space, ...]:
        # Plain points can follow a belief on any other space, so that one decides.
        special = [space for space in known.values() if not isinstance(space, Real)]
        if special:
            return (special[0],) * len(self.channels)
        return super().infer_spaces(known or {"x": Real()})

    def bind(self, spaces: tuple[Space, ...], batch_ndim: int) -> Self:
        if not all(space.suits(spaces[0]) for space in spaces):
            raise ValueError(f"values in different spaces cannot be equal: {spaces}")
        if getattr(spaces[0], "size", 1) ** len(spaces) > _MOST_ENTRIES:
            raise ValueError("its table would be too large; join the variables in pairs instead")
        return super().bind(spaces, batch_ndim)

    def sites(self, beliefs: Sequence[Belief] | None = None) -> Sequence[Site] | None:
        if isinstance(space := self.spaces[0], Discrete):
            return [_diagonal(space.size, len(self.channels))]
        if not isinstance(self.spaces[0], Real):
            return None
        copies = len(self.channels) - 1
        differences = np.hstack([-np.ones((copies, 1)), np.eye(copies)])
        rows = np.kron(differences, np.eye(self.spaces[0].dimension))
        return [GaussianSite(rows, np.zeros(len(rows)), np.zeros(len(rows)))]

    def send(self, target: int, cavities: Sequence[Belief], rng: np.random.Generator) -> Belief:
        return reduce(combine, [*cavities[:target], *cavities[target + 1 :]])

    def integrate(self, cavities: Sequence[Belief], rng: np.random.Generator) -> Array:
        return np.asarray(log_product(cavities))


def _diagonal(size: int, arity: int) -> TableSite:
    table = np.zeros((size,) * arity)
    np.fill_diagonal(table, 1.0)
    return TableSite(table.ravel(), table.shape, logarithmic=False, normalised=arity == 2)
