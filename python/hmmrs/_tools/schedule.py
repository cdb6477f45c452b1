"""When a walk forward refits, and on which rows."""

import numbers
from typing import Any, NamedTuple

import numpy as np

from .. import _checks as checks
from .._data.sequences import Sequences
from .._data.spans import BUSINESS_DAYS, MONTHS, NUMBER, Span, read_span
from .._data.stamps import DATES, TICKS, ZONED, Stamps
from .._types import Array, Indices

# The rows of the first fit on a growing window, unless the caller says.
_FIRST_ROWS = 100

# Weeks begin on this day.
_MONDAY = np.datetime64("1970-01-05")


class Refit(NamedTuple):
    """A fit to the rows from `start` up to `row`, which then serves those up to `end`."""

    start: int
    row: int
    end: int


def _length(value: Any, name: str, has_times: bool) -> int | Span:
    if isinstance(value, numbers.Integral) and not isinstance(value, np.timedelta64):
        return checks.whole(value, name, 1)
    span = read_span(value, name)
    if not has_times:
        raise ValueError(
            f"{name} is {value!r}, a length of time: pass time=, or give a whole number of rows"
        )
    return span


class Schedule:
    """A whole number counts rows, and anything else is a length of time."""

    def __init__(self, window: Any, every: Any, min_rows: int | None, has_times: bool) -> None:
        self.window = None if window is None else _length(window, "window", has_times)
        self.every = _length(every, "every", has_times)
        self.min_rows = None if min_rows is None else checks.whole(min_rows, "min_rows", 1)
        if isinstance(self.window, int) and (self.min_rows or 0) > self.window:
            raise ValueError(f"min_rows is {min_rows}, but a window has only {window} rows")

    def refits(self, found: Sequences) -> list[Refit]:
        """Return those of one sequence. None depends on any row after its own."""
        count, window, times = found.table.rows, self.window, found.times
        rows, least = np.arange(count), self.min_rows
        if isinstance(window, Span):
            assert times is not None
            openings = _before(times, window)
            starts = times.values.searchsorted(openings)
            is_ready = rows - starts >= (least or 1)
            is_ready &= True if least else openings >= times.values[0]
        else:
            starts = np.maximum(rows - (window or count), 0)
            is_ready = rows >= (least or window or _FIRST_ROWS)
        if not is_ready.any():
            return []
        if isinstance(self.every, Span):
            assert times is not None
            periods = _periods(times, self.every)
            due: Indices = np.flatnonzero(periods[1:] != periods[:-1]) + 1
        else:
            due = rows[int(is_ready.argmax()) :: self.every]
        due = due[is_ready[due]]
        ends = [*due[1:].tolist(), count]
        return list(map(Refit, starts[due].tolist(), due.tolist(), ends))


def _check(times: Stamps, span: Span, name: str) -> None:
    span.check(times.kind, name)
    if span.kind in (MONTHS, BUSINESS_DAYS) and times.kind not in (DATES, ZONED):
        raise ValueError(f"{name} is {span}, which needs dates, but the times are {times.kind}")


def _as_timedelta(span: Span) -> np.timedelta64:
    unit: Any = next(unit for unit in ("s", "us", "ns") if span.size % TICKS[unit] == 0)
    return np.timedelta64(span.size // TICKS[unit], unit)


def _periods(times: Stamps, span: Span) -> Array:
    """Return the period of each time. Periods follow the calendar, so all groups share them."""
    _check(times, span, "every")
    wall = times.wall()
    if span.kind == NUMBER:
        periods: Array = wall // span.size
    elif span.kind == MONTHS:
        periods = wall.astype("M8[M]").view(np.int64) // span.size
    elif span.kind == BUSINESS_DAYS:
        periods = np.busday_count(_MONDAY, wall.astype("M8[D]") + 1) - 1
        periods //= span.size
    else:
        periods = (wall - _MONDAY if wall.dtype.kind == "M" else wall) // _as_timedelta(span)
    return periods


def _before(times: Stamps, span: Span) -> Array:
    """Return the time that is so long before each."""
    _check(times, span, "window")
    values = times.values
    if span.kind in (MONTHS, BUSINESS_DAYS):
        whole = times.wall().astype("M8[M]" if span.kind == MONTHS else "M8[D]")
        if span.kind == MONTHS:
            earlier = whole - span.size
        else:
            earlier = np.busday_offset(whole, -span.size, "forward")
        found: Array = values - (whole.astype("M8[D]") - earlier.astype("M8[D]"))
        return found
    found = values - (span.size if span.kind == NUMBER else _as_timedelta(span))
    return found
