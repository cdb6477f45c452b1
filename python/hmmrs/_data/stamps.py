"""Time stamps, from any container and of any type, as exact numbers."""

import datetime
import numbers
import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from .._types import Array, Indices
from . import columns
from .columns import Column
from .tables import Table, as_frame

NUMBERS, DATES, ZONED, SPANS = "numbers", "dates", "dates with a time zone", "time spans"

SECOND = 10**9
DAY = 86_400 * SECOND

# The nanoseconds in each of NumPy's units that has a fixed length.
TICKS = {
    "ns": 1,
    "us": 10**3,
    "ms": 10**6,
    "s": SECOND,
    "m": 60 * SECOND,
    "h": 3600 * SECOND,
    "D": DAY,
    "W": 7 * DAY,
}

_EPOCH = datetime.datetime(1970, 1, 1)
_UTC_EPOCH = _EPOCH.replace(tzinfo=datetime.timezone.utc)
_MICROSECOND = datetime.timedelta(microseconds=1)

_ISO_DATE = re.compile(r"\d{4}-\d\d(-\d\d([T ][\d:.]+(?P<zone> ?(Z|[-+][\d:]+))?)?)?")


class Instant(NamedTuple):
    """One time stamp. A date counts nanoseconds from 1970, in UTC if it has a zone."""

    kind: str
    number: Any
    zone: datetime.tzinfo | None = None

    def plain(self) -> Any:
        """Return it as a number, a datetime or a timedelta, which is never earlier than it is."""
        if self.kind == NUMBERS:
            return self.number
        elapsed = -(-self.number // 1000) * _MICROSECOND
        if self.kind == ZONED:
            return (_UTC_EPOCH + elapsed).astimezone(self.zone)
        return elapsed if self.kind == SPANS else _EPOCH + elapsed


class Stamps(NamedTuple):
    """A column of them: numbers, or NumPy's dates or spans in a unit of fixed length."""

    values: Array
    zone: datetime.tzinfo | None = None

    @classmethod
    def of(cls, instants: list[Instant]) -> "Stamps":
        """Gather some instants, which must be of one kind."""
        kind, _, zone = instants[0]
        if others := {each.kind for each in instants} - {kind}:
            raise ValueError(f"the times mix {kind} with {min(others)}: convert them to one type")
        counts = [each.number for each in instants]
        if kind == NUMBERS:
            return cls(np.array(counts, None if max(map(abs, counts)) < 2**63 else np.float64))
        # Nanoseconds reach only from 1678 to 2262, so they are used only if they are needed.
        unit = "ns" if any(count % 1000 for count in counts) else "us"
        ticks = np.array([count // TICKS[unit] for count in counts], np.int64)
        return cls(ticks.view(f"{'m' if kind == SPANS else 'M'}8[{unit}]"), zone)

    @property
    def kind(self) -> str:
        """What they are, in words."""
        return ZONED if self.zone else {"M": DATES, "m": SPANS}.get(self.values.dtype.kind, NUMBERS)

    @property
    def counts(self) -> Array:
        """Plain numbers, which for dates and spans count ticks."""
        return self.values.view(np.int64) if self.values.dtype.kind in "mM" else self.values

    def take(self, rows: Indices | slice) -> "Stamps":
        """Return some rows."""
        return Stamps(self.values[rows], self.zone)

    def at(self, row: int) -> Instant:
        """Return one row."""
        return Instant(self.kind, instant(self.values[row]).number, self.zone)

    def after(self, last: Instant) -> "Stamps":
        """Return these with an earlier one in front."""
        first = Stamps.of([last, self.at(0)]).values[:1]
        return Stamps(np.concatenate([first, self.values]), self.zone)

    def wall(self) -> Array:
        """Return dates as the clocks of their zone show them."""
        if self.zone is None:
            return self.values
        seconds, rows = np.unique(self.values.astype("M8[s]").view(np.int64), return_inverse=True)
        moments = (_UTC_EPOCH + datetime.timedelta(seconds=each) for each in seconds.tolist())
        offsets = np.array([each.astimezone(self.zone).utcoffset() for each in moments], "m8[s]")
        shown: Array = self.values + offsets[rows]
        return shown

    def text(self, row: int) -> str:
        """Write one row for a message."""
        value = self.take(slice(row, row + 1)).wall()[0]
        if self.values.dtype.kind == "M":
            return str(np.datetime_as_string(value, "auto")).replace("T", " ")
        return str(value)


def tick(values: Array) -> int:
    """Return the nanoseconds in one count of some dates or spans."""
    unit, count = np.datetime_data(values.dtype)
    return TICKS[unit] * count


def _of_fixed_unit(values: Any) -> Any:
    unit, kind = np.datetime_data(values.dtype)[0], values.dtype.kind
    return values if unit in TICKS else values.astype(f"{kind}8[{'s' if unit in 'YM' else 'ns'}]")


def instant(value: Any) -> Instant:
    """Read one time stamp, which is not missing."""
    if type(value) is int or (type(value) is float and abs(value) < np.inf):
        return Instant(NUMBERS, value)
    if isinstance(value, str):
        value = _parsed(value)
    elif hasattr(value, "to_timestamp"):
        value = value.to_timestamp()
    zone = getattr(value, "tzinfo", None)
    # pandas keeps nanoseconds that Python's own types drop.
    value = getattr(value, "asm8", value)
    if isinstance(value, np.datetime64 | np.timedelta64):
        fixed = _of_fixed_unit(value)
        kind = ZONED if zone else DATES if isinstance(value, np.datetime64) else SPANS
        return Instant(kind, int(fixed.view(np.int64)) * tick(fixed), zone)
    if isinstance(value, datetime.datetime):
        elapsed = value - (_UTC_EPOCH if zone else _EPOCH)
        return Instant(ZONED if zone else DATES, elapsed // _MICROSECOND * 1000, zone)
    if isinstance(value, datetime.date):
        return Instant(DATES, (value - _EPOCH.date()).days * DAY)
    if isinstance(value, datetime.timedelta):
        return Instant(SPANS, value // _MICROSECOND * 1000)
    if isinstance(value, numbers.Integral) and not isinstance(value, bool):
        return Instant(NUMBERS, int(value))
    is_real = isinstance(value, numbers.Number) and not isinstance(value, bool | complex)
    if is_real and abs(number := columns.as_number(value)) < np.inf:
        return Instant(NUMBERS, number)
    raise ValueError(f"{value!r} is not a time: expected a finite number, a date or a time span")


def _parsed(text: str) -> Any:
    if not (match := _ISO_DATE.fullmatch(text)):
        raise ValueError(
            f"{text!r} is text that is not a date like '2024-03-31 14:05': convert it to numbers "
            "or dates (pandas has to_datetime)"
        )
    if match["zone"]:
        return datetime.datetime.fromisoformat(text.replace("Z", "+00:00"))
    return np.datetime64(text)


def read_stamps(table: Table, at: int, place: Callable[[int], str]) -> Stamps:
    """Read a column of times, in the order of the table. `place` describes one of its rows."""
    stamps = _from_library(table, at) or _from_column(table.column(at), place)
    values = stamps.values
    if values.dtype.kind in "iu":
        is_vast = values.dtype == np.uint64 and values.max() >= 2**63
        return Stamps(values.astype(np.float64 if is_vast else np.int64, copy=False))
    if not (is_finite := np.isfinite(values)).all():
        raise _missing(place(int(is_finite.argmin())))
    return stamps if values.dtype.kind == "f" else Stamps(_of_fixed_unit(values), stamps.zone)


def _missing(place: str) -> ValueError:
    return ValueError(f"the time is missing or infinite at {place}: correct it, or drop the row")


def _from_library(table: Table, at: int) -> Stamps | None:
    """Return a column of dates or spans that a data frame library holds as such."""
    frame, name = table.frame, table.names[at] if table.names else None
    if table.level_column == at:
        frame = as_frame(table.levels[str(name)])
    elif isinstance(table.source, Mapping) and table.lengths is None:
        frame = as_frame(table.source.get(name))
    elif hasattr(frame, "columns"):
        frame = frame.get_column(frame.columns[at])
    if frame is None:
        return None
    from .frames import times_of

    found = times_of(frame)
    return found and Stamps(*found)


def _from_column(column: Column, place: Callable[[int], str]) -> Stamps:
    if isinstance(column, np.ndarray) and column.dtype.kind in "fiumM":
        return Stamps(column)
    codes, values = columns.coded(column)
    if codes.min() < 0:
        raise _missing(place(int(codes.argmin())))
    if _are_plain_dates(values):
        return Stamps(np.array(values, "M8")[codes])
    instants = []
    for code, value in enumerate(values):
        try:
            instants.append(instant(value))
        except ValueError as error:
            raise ValueError(f"at {place(int((codes == code).argmax()))}, {error}") from None
    return Stamps.of(instants).take(codes)


def _are_plain_dates(values: list[Any]) -> bool:
    """Say whether these are text in one form without a zone, which NumPy reads all at once."""
    if set(map(type, values)) != {str} or len(set(map(len, values))) > 1:
        return False
    match = _ISO_DATE.fullmatch(values[0])
    return bool(match and not match["zone"])
