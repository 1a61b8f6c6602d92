"""Series as users hold them: arrays, or pandas or polars objects, neither of which is imported."""

from __future__ import annotations

import sys
from typing import Any, NamedTuple

import numpy as np

from lenticulum.models.state_space.clock import Clock, Step
from lenticulum_core.arrays import Array, any_of, real_array, subscript


class Series(NamedTuple):
    """``values`` are (..., rows, readings). The other fields dress results like the original."""

    values: Array
    clock: Clock
    library: str = "numpy"
    names: Any = None  # of a frame's columns
    name: Any = None  # of a single series, or of a polars frame's column of times

    @classmethod
    def of(cls, data: Any, height: int, time: Any, step: Step | None) -> Series:
        """For a model with ``height`` readings at a time. A frame's columns are those or series."""
        library = type(data).__module__.partition(".")[0]
        library = library if library in ("pandas", "polars") else "numpy"
        names, name = getattr(data, "columns", None), getattr(data, "name", None)
        index = data.index if library == "pandas" else None
        if library == "polars" and names is not None:
            name = next((n for n, kind in data.schema.items() if kind.is_temporal()), None)
            if name is not None:
                index, data = data[name], data.drop(name)
            names = data.columns
        values = numbers(data, "the readings")
        if any_of(bad := np.isinf(values)):
            raise ValueError(f"the readings{subscript(bad)} are infinite; use NaN for a gap")
        if height == 1 and names is not None:
            values = values.T
        if height == 1 and (names is not None or values.ndim < 2 or values.shape[-1] > 1):
            values = values[..., None]
        if values.ndim < 2 or values.shape[-1] != height or not values.size:
            raise ValueError(
                f"the readings have shape {np.shape(data)}, but this model needs one or more rows "
                f"of {height}"
            )
        return cls(values, Clock.of(values.shape[-2], index, time, step), library, names, name)

    def extended(self, steps: Any) -> Series:
        """With gaps at that many further steps, or at some later times."""
        clock = self.clock.extended(steps)
        pads = [(0, 0)] * self.values.ndim
        pads[-2] = (0, len(clock.index) - len(self.clock.index))
        return self._replace(values=np.pad(self.values, pads, constant_values=np.nan), clock=clock)

    def dress(self, values: Array, rows: slice) -> Any:
        """Values (..., rows, readings) in the shape and the library that the readings came in."""
        single = values.shape[-1] == 1
        values = values[..., 0] if single else values
        if self.library == "numpy":
            return values
        library, index = sys.modules[self.library], self.clock.index[rows]
        table = values.T if single else values
        if self.library == "pandas":
            if self.names is None:
                return library.Series(values, index=index, name=self.name)
            return library.DataFrame(table, index=index, columns=self.names)
        if self.names is None:
            return library.Series(self.name, values)
        times = {} if self.name is None else {self.name: index}
        return library.DataFrame(times | dict(zip(self.names, table.T, strict=True)))


def numbers(data: Any, name: str) -> Array:
    """Floats, with NaN for each library's missing value."""
    if type(data).__module__.startswith("pandas") and not hasattr(data, "columns"):
        return real_array(data.to_frame(), name)[:, 0]
    return real_array(data, name)
