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
    zone: tuple[str, str] | None = (
        None  # that of a polars frame's times: in the clock, and as given
    )

    @classmethod
    def of(cls, data: Any, height: int, time: Any, step: Step | None) -> Series:
        """For a model with ``height`` readings at a time. A frame's columns are those or series."""
        library, (data, index, zone) = _library(data), _with_times(data)
        names, name = getattr(data, "columns", None), getattr(data, "name", None)
        if library == "polars" and names is not None:
            name = None if index is None else index.name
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
        return cls(
            values, Clock.of(values.shape[-2], index, time, step), library, names, name, zone
        )

    def extended(self, steps: Any) -> Series:
        """With gaps at that many further steps, or at some later times."""
        clock = self.clock.extended(steps)
        pads = [(0, 0)] * self.values.ndim
        pads[-2] = (0, len(clock.index) - len(self.clock.index))
        return self._replace(values=np.pad(self.values, pads, constant_values=np.nan), clock=clock)

    def aligned(self, inputs: Any) -> Array:
        """Inputs as (..., rows, columns). Those that have times are matched to the rows by them."""
        data, index, _ = _with_times(inputs)
        values, count = numbers(data, "inputs"), self.values.shape[-2]
        values = values[:, None] if values.ndim == 1 else values
        if index is not None and (rows := self.clock.rows_of(index)) is not None:
            values = values[rows]
        if values.ndim < 2 or values.shape[-2] != count:
            raise ValueError(
                f"inputs have shape {values.shape}, but {count} rows are needed: one for each "
                "reading, and for each step of a forecast"
            )
        if any_of(bad := ~np.isfinite(values)):
            raise ValueError(
                f"inputs{subscript(bad)} is {values[bad][0]}; fill it in, or leave that row out"
            )
        return values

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
        times = {} if self.name is None else {self.name: library.Series(index)}
        if self.zone is not None:
            moments = times[self.name].cast(library.Datetime("us"))
            moments = moments.dt.replace_time_zone(self.zone[0], ambiguous="earliest")
            times[self.name] = moments.dt.convert_time_zone(self.zone[1])
        return library.DataFrame(times | dict(zip(self.names, table.T, strict=True)))


def _library(data: Any) -> str:
    library = type(data).__module__.partition(".")[0]
    return library if library in ("pandas", "polars") else "numpy"


def _with_times(data: Any) -> tuple[Any, Any, tuple[str, str] | None]:
    """The values, their index or first column of times, and the zones that polars gave that."""
    library, frame = _library(data), hasattr(data, "columns")
    if library == "pandas":
        timed = [n for n, kind in data.dtypes.items() if kind.kind in "Mm"] if frame else []
        data = data.set_index(timed[0]) if timed else data
        return data, data.index, None
    timed = (
        [n for n, k in data.schema.items() if k.is_temporal()]
        if frame and library == "polars"
        else []
    )
    if not timed:
        return data, None, None
    index, zone = data[timed[0]], None
    if given := getattr(index.dtype, "time_zone", None):
        zone = given if index.dt.time().n_unique() == 1 else "UTC", given
        index = index.dt.convert_time_zone(zone[0]).dt.replace_time_zone(None)
    return data.drop(timed[0]), index, zone


def numbers(data: Any, name: str) -> Array:
    """Floats, with NaN for each library's missing value."""
    if type(data).__module__.startswith("pandas") and not hasattr(data, "columns"):
        return real_array(data.to_frame(), name)[:, 0]
    return real_array(data, name)
