"""Users' times, which may be numbers or dates, as numbers. Dates are counted in days."""

from __future__ import annotations

import datetime
from numbers import Number
from typing import Any, NamedTuple

import numpy as np

from lenticulum_core.arrays import Array, any_of, real_array

_DAY = np.timedelta64(86_400_000_000, "us")
_EPOCH = np.datetime64(0, "us")


class Times(NamedTuple):
    """``dated`` says that the values are days since 1970."""

    values: Array
    dated: bool

    @classmethod
    def of(cls, given: Any) -> Times:
        """From numbers, dates, datetimes or ISO text; one of them, or any column."""
        array = np.asarray(given)
        present = (item for item in array.flat if item is not None)
        dated = array.dtype.kind in "MUST" or (
            array.dtype.kind == "O" and not isinstance(next(present, 0), Number)
        )
        if array.dtype.kind == "m":
            values = array / _DAY
        else:
            values = (_as_dates(array) - _EPOCH) / _DAY if dated else real_array(given, "time")
        if any_of(bad := ~np.isfinite(values)):
            row = f" of row {np.argmax(bad)}" if array.ndim else ""
            raise ValueError(
                f"the time{row} is {array[bad][0]}; it must be a finite number or a date"
            )
        return cls(np.asarray(values), dated)

    def like(self, other: Times) -> Array:
        """The values, which must be of the same kind as ``other``'s."""
        if self.dated != other.dated and self.values.size:
            raise ValueError(
                f"time must be {'a date' if other.dated else 'a number'}, as it is in the history"
            )
        return self.values

    def decode(self, values: Array) -> Any:
        """Some values as dates again, if the times were dates."""
        if not self.dated:
            return values
        if not any_of(self.values % 1):
            return np.asarray(values).astype(np.int64).astype("datetime64[D]")
        ticks, unit = in_ticks(np.asarray(values))
        return ticks.astype(f"datetime64[{unit}]")


def in_ticks(days: Array) -> tuple[Any, str]:
    """Days as whole milliseconds or, where that would lose something, microseconds."""
    micro = days * 864e8
    milli = np.round(micro / 1000)
    # Days since 1970 are themselves rounded, by up to a microsecond.
    if any_of(np.abs(micro - 1000 * milli) > 1.5):
        return np.round(micro).astype(np.int64), "us"
    return milli.astype(np.int64), "ms"


def in_days(span: Any) -> Any:
    """A timedelta as a number of days, and anything else as it is."""
    if isinstance(span, datetime.timedelta):
        return span / datetime.timedelta(days=1)
    if isinstance(span, np.timedelta64):
        if np.datetime_data(span.dtype)[0] in ("Y", "M"):
            raise ValueError(f"{span} is no fixed length of time; give it in days")
        return span / _DAY
    return span


def _as_dates(array: Any) -> Any:
    if array.dtype.kind == "M":
        return array.astype("datetime64[us]")
    items = array.ravel().tolist()
    parsed = {}
    for item in dict.fromkeys(items):
        try:
            parsed[item] = _as_date(item)
        except (TypeError, ValueError):
            row = (
                f" of row {next(i for i, x in enumerate(items) if x is item)}" if array.ndim else ""
            )
            raise ValueError(
                f"the time{row} is {item!r}, which is not a date such as '2024-03-01'"
            ) from None
    return np.array([parsed[item] for item in items], "datetime64[us]").reshape(array.shape)


def _as_date(item: Any) -> Any:
    if isinstance(item, str):
        item = datetime.datetime.fromisoformat(item.strip())
    if isinstance(item, datetime.datetime) and item.tzinfo is not None:
        item = item.astimezone(datetime.UTC).replace(tzinfo=None)
    if not isinstance(item, datetime.date | np.datetime64):
        raise TypeError
    return np.array(item, "datetime64[us]")[()]
