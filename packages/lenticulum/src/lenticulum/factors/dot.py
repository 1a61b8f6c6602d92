"""y = a · x."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from lenticulum.factors.linear_gaussian import LinearGaussian
from lenticulum_core import Real, Space
from lenticulum_core.arrays import finite_array


class Dot(LinearGaussian):
    """y = a · x + offset for a known vector ``a``, or a batch of them shaped (..., dim x).

    With a design matrix, ``g.add(Dot(X), w, f)`` says that f[i] = X[i] · w. The relation is exact
    unless ``var`` adds noise.
    """

    def __init__(self, a: ArrayLike, *, offset: ArrayLike = 0.0, var: ArrayLike = 0.0) -> None:
        super().__init__(np.atleast_1d(finite_array(a, "a"))[..., None, :], offset=offset, var=var)

    def bind(self, spaces: tuple[Space, ...], batch_ndim: int) -> Self:
        length = np.shape(self._given[-1])[-1]
        if (spaces[0].dimension, spaces[1].dimension) != (length, 1):
            raise ValueError(f"a has {length} entries, so x must be Real({length}) and y a scalar")
        return super().bind(spaces, batch_ndim)

    def infer_spaces(self, known: Mapping[str, Space]) -> tuple[Space, ...]:
        return super().infer_spaces(known)[0], known.get("y", Real())
