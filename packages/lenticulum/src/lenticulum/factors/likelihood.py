"""Any likelihood of one number, from its log-density."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from lenticulum_core import ScalarFactor, Tilted
from lenticulum_core.arrays import Array, Integers, any_of, frozen, real_array, subscript

_ADVICE = (
    "It must work elementwise, and get its arrays as data, which arrive as floats: "
    "Likelihood(lambda x, y: ..., y)."
)


class Likelihood(ScalarFactor):
    """exp(log_density(x, *data)), for a function that works elementwise on arrays.

    Each of ``data`` holds one number for each factor of the batch, or one for all. Where any of
    them is NaN, the reading is missing. The function may return −inf or NaN outside its support.
    A peak that leaves no trace on the log-density around it is found only if it is at a datum.
    """

    channels = ("x",)
    event_ndims: ClassVar[Mapping[str, int]] = {**ScalarFactor.event_ndims, "data": 1}

    def __init__(self, log_density: Callable[..., ArrayLike], *data: ArrayLike) -> None:
        if not callable(log_density):
            raise TypeError(f"Likelihood takes a function first, not {type(log_density).__name__}")
        columns = np.broadcast_arrays(*(real_array(column, "the data") for column in data))
        self.log_density = log_density
        self.data = frozen(np.stack(columns, axis=-1) if data else np.zeros(0))
        if any_of(infinite := np.asarray(np.isinf(self.data).any(axis=-1))):
            raise ValueError(
                f"the data{subscript(infinite)} are infinite; use NaN for a missing value"
            )

    def log_likelihood(self, u: Array, label: Integers | None) -> Array:
        try:
            logs = np.asarray(self.log_density(u, *np.moveaxis(self.data, -1, 0)), dtype=float)
        except (ValueError, IndexError) as error:
            raise ValueError(f"the log-density failed ({error}). {_ADVICE}") from error
        if logs.shape != u.shape:
            raise ValueError(f"the log-density gave shape {logs.shape}, not {u.shape}. {_ADVICE}")
        return np.where(missing, 0.0, logs) if any_of(missing := self._missing()) else logs

    def _shown(self) -> Mapping[str, object]:
        """A subclass's data are its own working numbers, which would tell a user nothing."""
        return super()._shown() if type(self) is Likelihood else {}

    def landmarks(self) -> Sequence[Array]:
        return list(np.moveaxis(self.data, -1, 0))

    def guess(self) -> tuple[Array | float, Array | float]:
        return np.nan_to_num(next(iter(self.landmarks()), 0.0)), 1e4

    def tilt(self, mean: Array, var: Array, label: Integers | None) -> Tilted:
        tilted, missing = super().tilt(mean, var, label), self._missing()
        pairs = zip(
            (0.0, 0.0, 1.0), tilted, strict=True
        )  # exactly nothing, not nothing to rounding
        return Tilted(*(np.where(missing, nothing, found) for nothing, found in pairs))

    def _missing(self) -> Array:
        return np.isnan(self.data).any(axis=-1)  # type: ignore[return-value]
