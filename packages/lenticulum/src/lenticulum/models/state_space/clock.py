"""The times of a series' rows, as counts of the model's step."""

from __future__ import annotations

import datetime
import operator
import re
import sys
import warnings
from contextlib import suppress
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from lenticulum.models.times import Times, in_ticks
from lenticulum_core.arrays import Array, Integers, all_of, any_of

MOST_STEPS = 10**8
_PLAIN = re.compile("Week|Day|Hour|Minute|Second|Milli|(Month|Quarter|Year)(Begin|End)")
_MONTH = 365.25 / 12  # days


class Step(NamedTuple):
    """A length of time: in days or plain numbers, in "months", "business" days, or "rows"."""

    length: float
    unit: str = "plain"

    @classmethod
    def of(cls, given: Any) -> Step:
        """From a number or a timedelta."""
        if isinstance(given, Step):
            return given
        if isinstance(given, np.timedelta64) and np.datetime_data(given.dtype)[0] in "YM":
            step = cls(float(given / np.timedelta64(1, "M")), "months")
        elif isinstance(given, datetime.timedelta | np.timedelta64):
            step = cls(float(np.timedelta64(given, "us") / np.timedelta64(1, "D")))
        elif isinstance(given, Real):
            step = cls(float(given))
        else:
            raise TypeError(f"step must be a number or a timedelta, not {given!r}")
        if not 0 < step.length < np.inf:
            raise ValueError(f"step is {given}; it must be positive")
        return step


class Clock(NamedTuple):
    """``index`` labels the rows. Without ``times``, each row is one step after the last."""

    index: Any
    times: Times | None = None
    step: Step | None = None

    def rows_of(self, index: Any) -> Integers | None:
        """Where each row is in another index; None if the two are not times of one kind."""
        if self.times is None or not is_timed(index := _like_index(index, None)):
            return None
        theirs, ours = wall_times(index), self.times
        counting = not theirs.dated and np.array_equal(theirs.values, np.arange(len(ours.values)))
        if theirs.dated != ours.dated or counting or np.array_equal(theirs.values, ours.values):
            return None
        order = np.argsort(theirs.values, kind="stable")
        rows = order[np.searchsorted(theirs.values[order], ours.values - 1e-11) % len(order)]
        if any_of(absent := np.abs(theirs.values[rows] - ours.values) > 1e-11):
            raise ValueError(f"inputs have no row for {self.index[absent.argmax()]}")
        return rows

    @classmethod
    def of(cls, rows: int, index: Any, time: Any, step: Step | None) -> Clock:
        """Numbers given as ``time`` count in steps of 1. Dates and indexes set their own step."""
        labels = index if time is None else time
        if labels is None:
            return cls(np.arange(rows))
        if np.shape(labels) != (rows,):
            raise ValueError(f"time has shape {np.shape(labels)}, but there are {rows} rows")
        labels = _like_index(labels, index)
        if time is None and not is_timed(labels):
            return cls(labels)
        times = wall_times(labels)
        gaps, frequency = np.diff(times.values), _odd_frequency(labels)
        if frequency is not None and (step is None or step.unit == "rows"):
            return cls(labels, times, Step(1.0, "rows"))
        step = None if step and step.unit == "rows" else step
        if any_of(gaps == 0) and any_of((gaps == 0) & (labels[1:] != labels[:-1])):
            raise ValueError("dates under a microsecond apart cannot be told apart; give numbers")
        if any_of(gaps < 0):
            raise ValueError(
                f"the time of row {np.argmax(gaps < 0) + 1} goes backwards. "
                "Sort the rows, or give plain values."
            )
        if step is None:
            step = (
                Step(1.0) if time is not None and labels.dtype.kind in "iuf" else _usual_step(times)
            )
        return cls(labels, times, step)

    def spans(self) -> Array | None:
        """The steps from each row to the next; None if they are all 1."""
        if self.times is None or self.step is None or self.step.unit == "rows":
            return None
        counts = _counted(self.times.values, self.step.unit) / self.step.length
        spans, slack = np.diff(counts), 1e-9 + 1e-15 * np.abs(counts).max()
        if all_of(np.abs(spans - np.round(spans)) <= slack):
            spans = np.round(spans)
        return None if all_of(spans == 1) else spans

    def extended(self, steps: Any) -> Clock:
        """With that many more steps, or with some later times."""
        if isinstance(steps, Integral) and not 0 <= operator.index(steps) <= MOST_STEPS:
            raise ValueError(f"steps is {steps}; it must be from 0 to {MOST_STEPS:,}")
        if not isinstance(steps, Integral) and np.ndim(steps) != 1:
            raise TypeError(f"steps must be a count, or a column of later times, not {steps!r}")
        rows = len(self.index)
        if self.times is None or self.step is None:
            if not isinstance(steps, Integral):
                raise ValueError("later times need the readings to have times too: give time=")
            labels = np.arange(rows, rows + int(steps))
            return Clock(_joined(self.index, labels))
        later = self._ahead(int(steps)) if isinstance(steps, Integral) else steps
        labels = _joined(self.index, later)
        if self.step.unit == "rows" and not isinstance(steps, Integral):
            raise ValueError("an index of this frequency is continued by a count of steps")
        return Clock.of(len(labels), None, labels, self.step)

    def _ahead(self, count: int) -> Any:
        assert self.times is not None
        assert self.step is not None
        index, last = self.index, self.times.values[-1]
        offsets = np.arange(1, count + 1) * self.step.length
        if self.step.unit == "rows":
            frequency = _odd_frequency(index)
            return sys.modules["pandas"].date_range(index[-1], periods=count + 1, freq=frequency)[
                1:
            ]
        if index.dtype.kind == "m":
            return np.round((last + offsets) * 864e8).astype("timedelta64[us]")
        if not self.times.dated:
            whole = np.asarray(index).dtype.kind in "iu" and self.step.length % 1 == 0
            return (last + offsets).astype(int) if whole else last + offsets
        day = np.datetime64(int(last // 1), "D")
        if self.step.unit == "plain":
            days = last + offsets
        elif self.step.unit == "business":
            days = np.busday_offset(day, offsets.astype(int)).astype(float) + last % 1
        else:
            days = _months_after(day, offsets.astype(int), self.times.values) + last % 1
        dates = Times(np.append(self.times.values, days), dated=True).decode(days)
        if not _is_pandas(index):
            return dates
        later = sys.modules["pandas"].DatetimeIndex(dates)
        if hasattr(index, "to_timestamp"):
            return later.to_period(index.freq)
        if getattr(index, "tz", None) is None:
            return later
        zone = index.tz if _by_wall_clock(index) else "UTC"
        return later.tz_localize(zone, ambiguous=False, nonexistent="shift_forward").tz_convert(
            index.tz
        )


def _is_pandas(labels: Any) -> bool:
    return type(labels).__module__.startswith("pandas")


def _like_index(labels: Any, index: Any) -> Any:
    """A pandas index if the labels or the readings are pandas'; otherwise an array."""
    if _is_pandas(labels) or _is_pandas(index):
        labels = sys.modules["pandas"].Index(labels)
        with suppress(ValueError):  # dates that were read as text
            if len(labels) and isinstance(labels[0], str) and "-" in labels[0]:
                times = Times.of(labels)
                return sys.modules["pandas"].Index(times.decode(times.values), name=labels.name)
        return labels
    times = Times.of(labels)
    plain = np.asarray(labels)
    return times.decode(times.values) if times.dated and plain.dtype.kind != "M" else plain


def is_timed(index: Any) -> bool:
    """An index of names, or of shuffled numbers, only labels the rows."""
    if index.dtype.kind in "iuf":
        gaps = np.diff(np.asarray(index, dtype=float))
        return (all_of(gaps >= 0) and (any_of(gaps) or not len(gaps))) or all_of(gaps < 0)
    dates = len(index) and isinstance(index[0], datetime.date)
    return bool(index.dtype.kind in "Mm" or hasattr(index, "to_timestamp") or dates)


def _by_wall_clock(index: Any) -> bool:
    """Whether zoned times keep one time of day, so that days of 23 hours count as whole."""
    return getattr(index, "tz", None) is not None and len(set(index.time)) == 1


def _odd_frequency(labels: Any) -> Any:
    """That of a pandas index whose steps follow a calendar of their own, such as "BMS"."""
    if not _is_pandas(labels) or labels.dtype.kind != "M":
        return None
    with warnings.catch_warnings():  # of a change from names to offsets, both of which serve
        warnings.filterwarnings("ignore", ".*inferred_freq")
        name = labels.freq or labels.inferred_freq
    offset = name and sys.modules["pandas"].tseries.frequencies.to_offset(name)
    plain = offset is None or _PLAIN.fullmatch(type(offset).__name__) or offset.freqstr == "B"
    return None if plain else offset


def wall_times(labels: Any) -> Times:
    """Labels of rows as numbers."""
    if hasattr(labels, "to_timestamp"):
        labels = labels.to_timestamp()
    if getattr(labels, "tz", None) is not None:
        labels = labels.tz_localize(None) if _by_wall_clock(labels) else labels.tz_convert(None)
    return Times.of(labels)


def _usual_step(times: Times) -> Step:
    """The median gap between rows, in the unit that the dates keep to."""
    unit, gaps = "plain", np.diff(times.values)
    if times.dated and len(gaps) and all_of(gaps % 1 == 0):
        days = (times.values // 1).astype(np.int64).astype("datetime64[D]")
        months = np.diff(_counted(times.values, "months"))
        if np.median(gaps) >= 28 and all_of(np.abs(gaps - months * _MONTH) < 7) and all_of(months):
            unit = "plain" if np.ptp(gaps) == 0 and gaps[0] % 7 == 0 else "months"
        elif np.median(gaps) == 1 and any_of(gaps >= 3) and all_of(np.is_busday(days)):
            unit = "business"
    gaps = np.diff(_counted(times.values, unit))
    gaps = np.sort(gaps[gaps > 0])
    if not len(gaps):
        return Step(1.0)
    # Gaps that are all multiples of the shortest are rows that were left out.
    usual = gaps[0] if np.allclose(gaps / gaps[0], np.round(gaps / gaps[0]), 0, 1e-4) else None
    usual = (
        gaps[(len(gaps) - 1) // 2]
        if usual is None or gaps[len(gaps) // 10] > 1.5 * usual
        else usual
    )
    if times.dated and usual > 1e-11:
        # Dates are exact to a microsecond, which their days since 1970 are not.
        ticks, tick = in_ticks(usual)
        usual = ticks / (864e5 if tick == "ms" else 864e8)
    return Step(float(usual), unit)


def _counted(values: Array, unit: str) -> Array:
    if unit == "plain":
        return values
    days = (values // 1).astype(np.int64).astype("datetime64[D]")
    if unit == "business":
        return np.busday_count(days[0], days).astype(float)
    return days.astype("datetime64[M]").astype(float)


def _months_after(day: Any, counts: Any, history: Array) -> Array:
    """The same day of later months, or their last day if the series keeps to that."""
    months = day.astype("datetime64[M]") + counts
    firsts, lasts = months.astype("datetime64[D]"), (months + 1).astype("datetime64[D]") - 1
    following = (history // 1 + 1).astype(np.int64).astype("datetime64[D]")
    if all_of(following == following.astype("datetime64[M]")):
        return np.asarray(lasts.astype(float))
    return np.asarray(np.minimum(firsts + (day - day.astype("datetime64[M]")), lasts).astype(float))


def _joined(index: Any, later: Any) -> Any:
    if _is_pandas(index):
        later = _like_index(later, index)
        if index.dtype.kind == "M" and later.dtype.kind != "M":
            later = sys.modules["pandas"].to_datetime(later)
        return index.append(later).rename(index.name)
    return np.concatenate([index, _like_index(later, None)])
