"""Lengths of time, as `step` and `unit` give them, and how many lie between time stamps."""

import datetime
import numbers
import re
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from .._types import Array, Floats
from . import columns
from .stamps import DAY, NUMBERS, SPANS, TICKS, Stamps, instant, tick

# What a span counts, by the names that files use.
NUMBER, NANOSECONDS, MONTHS, BUSINESS_DAYS = "number", "nanoseconds", "months", "business_days"

# A year is 365.25 days.
_MEAN_LENGTHS = {MONTHS: 1461 * DAY // 48, BUSINESS_DAYS: 7 * DAY // 5}

# How far from the grid, in steps, a float may lie, beyond its own rounding.
_TOLERANCE = 1e-6

# The spellings of pandas and Polars, and English. Case matters only in "M" and "MS".
_SPELLINGS = {
    (NANOSECONDS, TICKS["ns"]): "ns nanosecond",
    (NANOSECONDS, TICKS["us"]): "us µs microsecond",
    (NANOSECONDS, TICKS["ms"]): "ms millisecond",
    (NANOSECONDS, TICKS["s"]): "s sec second",
    (NANOSECONDS, TICKS["m"]): "m t min minute",
    (NANOSECONDS, TICKS["h"]): "h hr hour",
    (NANOSECONDS, TICKS["D"]): "d day",
    (NANOSECONDS, TICKS["W"]): "w week",
    (BUSINESS_DAYS, 1): "b bd",
    (MONTHS, 1): "M MS me mo month",
    (MONTHS, 3): "q qs qe quarter",
    (MONTHS, 12): "y ys ye yr year",
}
_WORDS = {word: meaning for meaning, words in _SPELLINGS.items() for word in words.split()}
_TERM = re.compile(r"\s*(\d+\.?\d*|\.\d+)?\s*([^\W\d]+)\s*")
# As in "W-MON". The rows themselves show where the grid lies.
_ANCHOR = re.compile(r"-[A-Z]{3}$")


class Span(NamedTuple):
    """A length of time: so many of some `kind`."""

    size: Any
    kind: str

    def __str__(self) -> str:
        if self.kind == NUMBER:
            return f"{self.size:g}"
        size, word = self.size, self.kind[:-1].replace("_", " ")
        for (kind, each), words in _SPELLINGS.items():
            if kind == self.kind != BUSINESS_DAYS and self.size % each == 0:
                size, word = self.size // each, words.split()[-1]
        return f"{size} {word}{'s' * (size != 1)}"

    @property
    def argument(self) -> Any:
        """What `read_span` reads as this."""
        word = {NANOSECONDS: "ns", MONTHS: "mo", BUSINESS_DAYS: "B"}.get(self.kind)
        return f"{self.size}{word}" if word else self.size

    @property
    def mean(self) -> "Span":
        """This as a fixed length, which is the average if the calendar varies it."""
        each = _MEAN_LENGTHS.get(self.kind)
        return Span(self.size * each, NANOSECONDS) if each else self

    def check(self, kind: str, name: str) -> None:
        """Refuse times of a kind that this cannot measure."""
        if (self.kind == NUMBER) != (kind == NUMBERS):
            remedy = "a number" if kind == NUMBERS else "text such as '1D', or a timedelta"
            raise ValueError(f"{name} is {self} but the times are {kind}: give it as {remedy}")
        if kind == SPANS and self.kind != NANOSECONDS and name == "step":
            raise ValueError(f"step is {self}, which needs dates, but the times are {kind}")

    def series(self, count: int) -> Array:
        """Return so many times this far apart, from 0 or from the start of 1970."""
        unit, size = {MONTHS: "M", BUSINESS_DAYS: "D"}.get(self.kind), self.size
        if self.kind == NANOSECONDS:
            unit = next(unit for unit in ("s", "us", "ns") if size % TICKS[unit] == 0)
            size //= TICKS[unit]
        found: Array = np.arange(count) * size
        if self.kind == BUSINESS_DAYS:
            return np.busday_offset(np.zeros(count, "M8[D]"), found)
        return found if unit is None else found.astype(f"M8[{unit}]")


def read_span(value: Any, name: str) -> Span:
    """Read a number, text such as "15min", a timedelta of any library, or an offset of pandas."""
    given = getattr(value, "freqstr", value.as_py() if hasattr(value, "as_py") else value)
    if isinstance(given, np.timedelta64) and np.datetime_data(given.dtype)[0] in ("Y", "M"):
        given = str(given)
    if isinstance(given, str):
        span = _from_text(given, name)
    elif isinstance(given, datetime.timedelta | np.timedelta64):
        span = Span(instant(given).number, NANOSECONDS)
    elif isinstance(given, numbers.Number) and not isinstance(given, bool | complex):
        span = Span(columns.plain(columns.as_number(given)), NUMBER)
    else:
        raise TypeError(f"{name} is {value!r}: expected a number, text like '1min' or a timedelta")
    if not 0 < span.size < 2**63:
        raise ValueError(f"{name} is {value!r}: expected a length above zero, and under 292 years")
    return span


def _from_text(text: str, name: str) -> Span:
    bare, total, kinds = _ANCHOR.sub("", text), Fraction(0), set()
    for count, word in _TERM.findall(bare):
        forms = (word, word.lower(), word.lower().removesuffix("s"))
        kind, size = next((_WORDS[form] for form in forms if form in _WORDS), ("", 0))
        kinds.add(kind)
        total += Fraction(count or 1) * size
    if len(kinds) != 1 or "" in kinds or _TERM.sub("", bare) or total.denominator != 1:
        raise ValueError(
            f"{name} is {text!r}: expected text like '15s', '1min', '2h', '1D', '1W', '1B' "
            "(business days), '1mo' or '1y', a timedelta, or a number"
        )
    return Span(int(total), kinds.pop())


def _differences(counts: Array) -> Array:
    """Return those of rows in order, which as integers may need all 64 bits."""
    if counts.dtype.kind == "f":
        return np.subtract(counts[1:], counts[:-1], dtype=np.float64)
    return np.diff(counts).view(np.uint64)


def units_between(stamps: Stamps, unit: Span) -> Floats:
    """Return the time from each row to the next, in units."""
    size = unit.mean.size / (1 if unit.kind == NUMBER else tick(stamps.values))
    elapsed: Floats = _differences(stamps.counts) / size
    return elapsed


def one_step_apart(stamps: Stamps, step: Span) -> Array:
    """Return whether each row is plainly one step before the next. One that is not may yet be."""
    counts, is_fixed = stamps.counts, step.kind in (NUMBER, NANOSECONDS)
    each = tick(stamps.values) if step.kind == NANOSECONDS else 1
    if not is_fixed or (step.kind == NANOSECONDS and step.size % each):
        return np.zeros(len(counts) - 1, bool)
    found: Array = np.diff(counts) == (step.size if each == 1 else step.size // each)
    return found


def steps_between(stamps: Stamps, step: Span) -> tuple[Array, Array]:
    """Return the steps from each row to the next, and whether each is a whole number of them."""
    if step.kind in (MONTHS, BUSINESS_DAYS):
        count = _months_between if step.kind == MONTHS else _business_days_between
        wall = stamps.wall()
        days = wall.astype("M8[D]")
        steps, is_whole = count(days)
        is_whole &= (steps % step.size == 0) & ~np.diff(wall - days).astype(bool)
        return steps // step.size, is_whole
    counts = stamps.counts
    if counts.dtype.kind == "f" or isinstance(step.size, float):
        return _float_steps(counts, step.size)
    size = Fraction(step.size, 1 if step.kind == NUMBER else tick(stamps.values))
    elapsed = _differences(counts)
    steps = elapsed // np.uint64(size.numerator)
    is_whole = steps * np.uint64(size.numerator) == elapsed
    if stamps.zone and step.size % DAY == 0 and not is_whole.all():
        # A day on which the clocks change has 23 or 25 hours.
        rows = np.flatnonzero(~is_whole)
        shown = stamps.take(rows + 1).wall() - stamps.take(rows).wall()
        whole, rest = np.divmod(shown, np.timedelta64(step.size // DAY, "D"))
        steps[rows], is_whole[rows] = whole, ~rest.astype(bool)
    return steps * float(size.denominator), is_whole


def _float_steps(counts: Array, size: float) -> tuple[Array, Array]:
    ratios = _differences(counts) / size
    steps = np.rint(ratios)
    errors, largest = np.abs(ratios - steps), np.abs([counts.min(), counts.max()]).max()
    # Tenths that were once stored in 32 bits keep that rounding in any wider type.
    with np.errstate(over="ignore"):
        is_inexact = errors.max(initial=0) > _TOLERANCE and float(np.float32(size)) != size
        if is_inexact and (counts.astype(np.float32) == counts).all():
            largest = np.float32(largest)
    return steps, errors <= min(_TOLERANCE + 4 * float(np.spacing(largest)) / size, 0.25)


def _months_between(days: Array) -> tuple[Array, Array]:
    months = days.astype("M8[M]")
    later = np.diff((days - months).astype(np.int64))
    # The 31st falls on the last day of a shorter month.
    is_last = (days + 1).astype("M8[M]") != months
    is_whole = (later == 0) | np.where(later < 0, is_last[1:], is_last[:-1])
    return np.diff(months.view(np.int64)), is_whole


def _business_days_between(days: Array) -> tuple[Array, Array]:
    is_open = np.is_busday(days)
    return np.busday_count(days[:-1], days[1:]), is_open[:-1] & is_open[1:]
