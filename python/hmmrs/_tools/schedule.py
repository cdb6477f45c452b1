"""When a walk forward refits, and on which rows."""

import numbers
from typing import Any, NamedTuple

import numpy as np

from .. import _checks as checks
from .._data.columns import is_present
from .._data.sequences import Sequences
from .._data.spans import BUSINESS_DAYS, MONTHS, NUMBER, Span, read_span, units_between
from .._data.stamps import DATES, TICKS, ZONED, Stamps
from .._spec.matching import schema_for
from .._spec.spec import Spec
from .._types import Array, Indices

# The rows of the first fit on a growing window, unless the caller says.
_FIRST_ROWS = 100

# The values that a fit needs in every column, however sparse, unless it needs fewer rows.
_FEWEST_VALUES = 20

# Rows are further apart than a length of time if by this factor, as no two months are.
_FURTHER = 1.2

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


def observed(spec: Spec, found: Sequences) -> Array:
    """Return whether each row has a value in each emitted column, or if there are none a label."""
    schema = schema_for(spec, found)
    places = schema.locate(found)
    each = [is_present(found.column(places[at])) for at in schema.emitted]
    labels = found.labels.is_known() if found.labels else np.ones(found.table.rows, bool)
    return np.column_stack(each or [labels])


class Schedule:
    """A whole number counts rows, and anything else is a length of time."""

    def __init__(self, window: Any, every: Any, min_rows: int | None, has_times: bool) -> None:
        self.window = None if window is None else _length(window, "window", has_times)
        self.every = _length(every, "every", has_times)
        self.min_rows = None if min_rows is None else checks.whole(min_rows, "min_rows", 1)
        if isinstance(self.window, int) and (self.min_rows or 0) > self.window:
            raise ValueError(f"min_rows is {min_rows}, but a window has only {window} rows")

    def refits(self, found: Sequences, seen: Array) -> tuple[list[Refit], dict[int, Exception]]:
        """Return those of one sequence, and why they lapse at any rows.

        `seen` says which values are `observed`. No refit depends on any row after its own.
        """
        count, times = found.table.rows, found.times
        starts, is_open = self._windows(count, times)
        totals = np.pad(np.column_stack([seen.any(axis=1), seen]).cumsum(axis=0), ((1, 0), (0, 0)))
        held = totals[:-1] - totals[starts]
        rows, values, least = held[:, 0], held[:, 1:].min(axis=1), self._least(held[:, 0])
        is_ready = is_open & (rows >= least) & (values >= np.minimum(least, _FEWEST_VALUES))
        first = int(is_ready.argmax()) if is_ready.any() else count
        for name, length in (("window", self.window), ("every", self.every)):
            if isinstance(length, Span) and times is not None:
                _check_spacing(times.take(slice(first + 1)), length, name)
        if isinstance(self.every, Span):
            assert times is not None
            periods = _periods(times, self.every)
            due: Indices = np.flatnonzero(periods[1:] != periods[:-1]) + 1
        else:
            due = np.arange(first, count, self.every)
        kept = due[is_ready[due]]
        if not len(kept):
            raise ValueError(
                f"no fit falls due within {count} rows, of which {totals[-1, 1:].min()} are "
                "observed in the sparsest column: lower window, every or min_rows"
            )
        lapses: dict[int, Exception] = {
            row: ValueError(
                f"the window has too little to refit, so the last fit stays on: {rows[row]} "
                f"observed rows for a min_rows of {least[row]}, and {values[row]} values in its "
                "sparsest column"
            )
            for row in due[1:][is_ready[due[:-1]] & ~is_ready[due[1:]]].tolist()
        }
        ends = [*kept[1:].tolist(), count]
        return list(map(Refit, starts[kept].tolist(), kept.tolist(), ends)), lapses

    def _windows(self, count: int, times: Stamps | None) -> tuple[Indices, Array]:
        """Return where the window before each row starts, and whether the wait for it is over."""
        rows, window = np.arange(count), self.window
        if isinstance(window, Span):
            assert times is not None
            openings = _before(times, window)
            starts, is_full = times.values.searchsorted(openings), openings >= times.values[0]
        else:
            starts, is_full = np.maximum(rows - (window or count), 0), rows >= (window or 0)
        return starts, is_full | (self.min_rows is not None)

    def _least(self, held: Indices) -> Indices:
        """Return the observed rows that each window needs, given how many each has."""
        if self.min_rows or self.window is None:
            return np.full(len(held), self.min_rows or _FIRST_ROWS)
        if isinstance(self.window, int):
            return np.full(len(held), -(-self.window // 2))
        # A length of time has no set number of rows, so the fullest window so far stands for it.
        least: Indices = np.maximum(np.maximum.accumulate(held) // 2, _FEWEST_VALUES)
        return least


def _check_spacing(times: Stamps, span: Span, name: str) -> None:
    """Refuse a length of time that no two of the first rows are within, as a slip of its unit."""
    _check(times, span, name)
    if len(times.values) > 1 and units_between(times, span).min() > _FURTHER:
        hint = ' ("m" is minutes, and "mo" is months)' * ("minute" in str(span))
        raise ValueError(
            f"{name} is {span}, but the rows are further apart than that{hint}: give a longer "
            "time, or a whole number of rows"
        )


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
