"""Single columns, as numbers that the engine reads in place or as codes of distinct values."""

import contextlib
import datetime
import itertools
import numbers
import re
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .. import _hmmrs as engine
from .._types import Array

# The engine converts these as it reads, so they are never copied.
READ_IN_PLACE = frozenset(map(np.dtype, ("f8", "f4", "i8", "i4", "i2", "i1", "u4", "u2", "u1")))

# Whole numbers that span no more than this are coded by subtraction rather than by sorting.
_DENSE_SPAN = 1 << 16

# Python goes through this many values in the time that NumPy takes to begin a reduction.
_FEW = 48

_NUMERAL = re.compile(r"[-+]?\d*\.?\d+(e[-+]?\d+)?", re.IGNORECASE)


class Coded(NamedTuple):
    """A column as indices into `values`, with -1 where it is missing. A value may be unused."""

    codes: Array
    values: list[Any]


Column: TypeAlias = Array | Coded


class NotNumbersError(ValueError):
    """A column holds something other than numbers. The message describes it."""


def is_missing(value: Any) -> bool:
    """Say whether one value is any spelling of missing."""
    if value is None or value is np.ma.masked or type(value).__name__ in ("NAType", "NaTType"):
        return True
    return isinstance(value, numbers.Number | np.generic) and bool(value != value)


def is_present(column: Column) -> Array:
    """Return which rows of a column have a value."""
    if not isinstance(column, Coded) and is_numbers(column):
        return ~np.isnan(column)
    return coded(column).codes >= 0


def may_round(values: Array) -> bool:
    """Say whether any of these is so large that, as a float, it could stand for another integer."""
    return bool((values >= 2**53).any() or (values <= -(2**53)).any())


def span(values: Array) -> tuple[int, int]:
    """Return the least and the greatest of some integers."""
    if len(values) > _FEW:
        return int(values.min()), int(values.max())
    ordered = sorted(values.tolist())
    return ordered[0], ordered[-1]


def unmasked(array: Array) -> Array:
    """Return a plain array, with NaN or None for what was masked."""
    if type(array) is np.ndarray or not np.ma.is_masked(array):
        return np.asarray(array)
    exact = array.dtype.kind in "fb" or (array.dtype.kind in "iu" and not may_round(array))
    plain = np.asarray(array).astype(np.float64 if exact else object)
    plain[np.ma.getmaskarray(array)] = np.nan if exact else None
    return plain


def from_lists(parts: Sequence[Sequence[Any]], count: int) -> Column:
    """Return the `count` values in some lists or tuples end to end, with words as codes."""
    if (found := engine.numbers(parts, count)) is not None:
        return found
    values = itertools.chain.from_iterable(parts)
    if isinstance(next(itertools.filterfalse(is_missing, values), None), str):
        # What cannot be hashed is left for its reader to accept or to describe.
        with contextlib.suppress(TypeError):
            return with_missing(Coded(*engine.codes(parts, count)))
    return _as_objects(parts, count)


def from_rows(rows: Sequence[Sequence[Any]], width: int) -> Array:
    """Return lists or tuples of one length as a matrix, without turning numbers into text."""
    found = engine.numbers(rows, count := len(rows) * width)
    return (_as_objects(rows, count) if found is None else found).reshape(len(rows), width)


def from_list(values: Sequence[Any]) -> Array:
    """Return plain Python values as an array."""
    return from_rows([values], len(values)).ravel()


def _as_objects(parts: Sequence[Sequence[Any]], count: int) -> Array:
    values, masked = itertools.chain.from_iterable(parts), np.ma.masked
    return np.fromiter((None if value is masked else value for value in values), object, count)


def from_text(text: str) -> Coded:
    """Return the characters of a string."""
    points = (
        np.frombuffer(text.encode("ascii"), "u1") if text.isascii() else np.array([text]).view("u4")
    )
    codes, values = coded(points)
    return Coded(codes, [chr(point) for point in values])


def is_numbers(column: Column) -> bool:
    """Say whether a column, or a matrix of them, has a type of number or of boolean."""
    return not isinstance(column, Coded) and column.dtype.kind in "fiub"


def as_numbers(column: Column) -> Array:
    """Return a column, or a matrix of them, in a type that the engine reads."""
    if isinstance(column, Coded):
        return np.append(as_numbers(from_list(column.values)).astype(np.float64), np.nan)[
            column.codes
        ]
    if column.dtype in READ_IN_PLACE and column.flags.aligned:
        return column
    if column.dtype.kind == "b":
        return column.view(np.uint8)
    if column.dtype.kind in "fiu":
        return column.astype(np.float64)
    if column.dtype.kind != "O":
        kinds = {"M": "dates", "m": "time spans", "c": "complex numbers"}
        raise NotNumbersError(kinds.get(column.dtype.kind, "text"))
    values = column.ravel().tolist()
    if (floats := engine.floats([values], len(values))) is not None:
        return floats.reshape(column.shape)
    # Text that is no numeral is why a file's column was read as text, so it is refused first.
    for value in filter(_is_word, values):
        as_number(value)
    try:
        return np.array([as_number(value) for value in values]).reshape(column.shape)
    except OverflowError:
        raise NotNumbersError("a number too large for a float") from None


def _is_word(value: Any) -> bool:
    return isinstance(value, str) and not _NUMERAL.fullmatch(value)


def as_number(value: Any) -> float:
    """Return one value as a float, with NaN if it is missing."""
    if is_missing(value):
        return np.nan
    # NumPy counts its time spans as integers.
    if isinstance(value, np.timedelta64 | datetime.timedelta):
        raise NotNumbersError(f"time spans such as {value!r}")
    if isinstance(value, complex | np.complexfloating) or not isinstance(
        value, numbers.Number | np.bool_
    ):
        raise NotNumbersError(f"{'text' if isinstance(value, str) else 'values'} such as {value!r}")
    return float(value)  # type: ignore[arg-type]


def coded(column: Column) -> Coded:
    """Return a column as codes of its distinct values. Whole floats become ints."""
    if isinstance(column, Coded):
        return column
    if column.dtype.kind in "iu" and column.size:
        low, high = span(column)
        if low >= 0 and high < 256:
            # NumPy 1 refuses uint64 as indices.
            codes = column.astype(np.uint8) if column.dtype == np.uint64 else column
            return Coded(codes, list(range(high + 1)))
        if high - low < min(_DENSE_SPAN, 4 * column.size) and high < 2**63:
            return Coded(np.subtract(column, low, dtype=np.int64), list(range(low, high + 1)))
    if column.dtype.kind == "b":
        return Coded(column.view(np.uint8), [False, True])
    if column.dtype.kind == "f":
        return _coded_floats(column)
    if column.dtype == "U1":
        codes, points = coded(column.view("u4"))
        return Coded(codes, [chr(point).rstrip("\0") for point in points])
    if column.dtype.kind in "iumM":
        values, codes = np.unique(column, return_inverse=True)
        return with_missing(
            Coded(codes, values.tolist() if values.dtype.kind in "iu" else list(values))
        )
    if column.dtype.kind in "US" and column.itemsize:
        rows = np.ascontiguousarray(column).view(np.uint8).reshape(-1, column.itemsize)
        codes, firsts = engine.row_codes(rows)
        return Coded(codes, column[firsts].tolist())
    try:
        return with_missing(Coded(*engine.codes([column.tolist()], len(column))))
    except TypeError as error:
        raise TypeError(f"symbols, labels and group ids must be hashable: {error}") from None


def _coded_floats(column: Array) -> Coded:
    missing = np.isnan(column)
    if np.count_nonzero(missing):
        known, values = _coded_floats(column[~missing])
        codes = np.full(len(column), -1)
        codes[~missing] = known
        return Coded(codes, values)
    with np.errstate(invalid="ignore"):
        whole = column.astype(np.int64)
    if not np.count_nonzero(whole != column):
        return coded(whole)
    distinct, codes = np.unique(column, return_inverse=True)
    return Coded(codes, [plain(value) for value in distinct])


def plain(value: Any) -> Any:
    """Return a NumPy scalar as the Python value, and a whole float as an int."""
    if isinstance(value, np.number | np.character | np.bool_):
        item = value.item()
        # A span in nanoseconds has no such value, and would become a bare count.
        value = value if type(item) is int and value.dtype.kind == "m" else item
    return int(value) if isinstance(value, float) and value.is_integer() else value


def with_missing(column: Coded) -> Coded:
    """Return a column with plain values, in which every spelling of missing has the code -1."""
    if set(map(type, column.values)) <= {str, int}:
        return column
    kept = np.array([not is_missing(value) for value in column.values] + [False])
    values = [plain(value) for value, keep in zip(column.values, kept, strict=False) if keep]
    codes = column.codes if kept[:-1].all() else np.where(kept, kept.cumsum() - 1, -1)[column.codes]
    return Coded(codes, values)


def counts(column: Coded) -> Array:
    """Return how often each value occurs."""
    total = np.zeros(len(column.values) + 1, np.intp)
    # In stretches, since counting makes a wide copy of what it is given.
    step = max(1 << 16, len(total))
    for start in range(0, len(column.codes), step):
        total += np.bincount(
            np.add(column.codes[start : start + step], 1, dtype=np.intp), minlength=len(total)
        )
    return total[1:]


def take(column: Column, rows: Array | slice) -> Column:
    """Return some rows of a column."""
    return Coded(column.codes[rows], column.values) if isinstance(column, Coded) else column[rows]


def length(column: Column) -> int:
    """Return the number of rows."""
    return len(column.codes if isinstance(column, Coded) else column)


def joined(parts: list[Column]) -> Column:
    """Return columns end to end."""
    arrays = [part for part in parts if not isinstance(part, Coded)]
    kinds = {array.dtype.kind for array in arrays if array.size}
    if len(arrays) == len(parts) and (len(kinds) <= 1 or kinds <= set("fiubO")):
        filled = [array for array in arrays if array.size] or arrays
        is_mixed = len(kinds) > 1 and any(may_round(a) for a in filled if a.dtype.kind in "iu")
        return np.concatenate(filled, dtype=object if is_mixed else None)
    places: dict[Any, int] = {}
    codes = []
    for part in map(coded, parts):
        renumbered = [places.setdefault(value, len(places)) for value in part.values]
        codes.append(np.array([*renumbered, -1])[part.codes])
    return Coded(np.concatenate(codes), list(places))
