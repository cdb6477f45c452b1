"""Refuses rows whose dates run backward."""

import datetime
import numbers
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np

from .._types import Array, Indices
from . import columns
from .columns import Coded, Column
from .sequences import Sequences
from .tables import as_frame

# Text that sorts as its dates do.
_ISO_DATE = re.compile(r"[12]\d{3}[-/](0\d|1[0-2])([-/][0-3]\d([T ]\d.*)?)?")

# The first rows of a column, which show whether it holds dates.
_HEAD = 32

# The pairs of neighbouring rows that are tried before a long column is read whole.
_PAIRS = 256

# The largest share of steps against their sequence's direction in a column that tells the time.
# Dates in no order have a third to a half.
_MOST_CONTRARY = 0.2

# Gives some rows of a column of dates in a form that compares, and which of them have a date.
_Dates = Callable[[Indices], tuple[Array, Array]]


def check_index(found: Sequences) -> None:
    """Refuse a date index that steps back within a sequence, or that is of several series."""
    if found.lengths is None and found.ids is None:
        _check_panel(getattr(found.table.source, "index", None))
    if (ranks := found.table.dates) is None:
        return
    every = np.arange(found.table.rows)
    back, _ = _steps(found, lambda rows: (ranks[rows], ~np.isnan(ranks[rows])), every)
    if len(back):
        raise ValueError(
            f"the date index of X runs backward at {found.place(int(back[0]))}: "
            "sort it with sort_index(), give the model its name as time=, or separate the "
            "sequences with groups="
        )


def _check_panel(index: Any) -> None:
    """An index of a date and a name, in which dates repeat, has a series for each name."""
    if getattr(index, "nlevels", 1) != 2:
        return
    kinds = [(_is_date(value), isinstance(value, str)) for value in index[0]]
    for dates, names in ((0, 1), (1, 0)):
        is_panel = kinds[dates][0] and kinds[names] == (False, True)
        if is_panel and index.get_level_values(dates).nunique() <= 0.75 * len(index):
            name = index.names[names]
            level = f"its level {names}" if name is None else repr(name)
            groups = f"X.index.get_level_values({names})" if name is None else repr(name)
            raise ValueError(
                f"the index of X has each date for several values of {level}: pass "
                f"groups={groups}, or lengths=[len(X)] if it really is one sequence"
            )


def check_columns(found: Sequences) -> None:
    """Refuse a table with a date column that runs newest first, unless another is in order."""
    dated = dict(_date_columns(found))
    if not any(len(_steps(found, dates, _glance(found))[0]) for dates in dated.values()):
        return
    reversals = []
    for at, dates in dated.items():
        back, forward = _steps(found, dates, np.arange(found.table.rows))
        owners = _sequence_of(found, back)
        backs = np.bincount(owners, minlength=found.count)
        forwards = np.bincount(_sequence_of(found, forward), minlength=found.count)
        steps = len(back) + len(forward)
        if steps and np.minimum(backs, forwards).sum() <= _MOST_CONTRARY * steps:
            is_reversed = (backs > forwards)[owners]
            if not is_reversed.any():
                return
            reversals.append((at, int(back[is_reversed.argmax()])))
    if reversals and not _has_date_index(found):
        (at, row), names = reversals[0], found.table.names
        raise ValueError(
            f"the date column {names[at] if names else at!r} of X runs backward, newest first, at "
            f"{found.place(row)}: sort the rows oldest first, give the model its name as time=, "
            "or drop it if it is not their time"
        )


def _glance(found: Sequences) -> Indices:
    """Return rows among which any reversal shows: the ends of each sequence, and spaced pairs."""
    rows = found.table.rows
    if rows <= 4 * (_PAIRS + found.count):
        return np.arange(rows)
    ends = found.sizes.cumsum()
    firsts = np.concatenate([np.linspace(0, rows - 2, _PAIRS).astype(np.intp), ends[:-1] - 1])
    return np.union1d(firsts, firsts + 1)


def _sequence_of(found: Sequences, rows: Indices) -> Indices:
    return np.searchsorted(found.sizes.cumsum(), rows, side="right")


def _steps(found: Sequences, read: _Dates, rows: Indices) -> tuple[Indices, Indices]:
    """Return those of some rows dated before, and after, the last of them in their sequence."""
    dates, is_known = read(rows if found.order is None else found.order[rows])
    # Rows without a date are passed over, so that they hide nothing.
    rows, dates = rows[is_known], dates[is_known]
    is_within = found.lengths is None or np.diff(_sequence_of(found, rows)) == 0
    earlier, later = dates[:-1], dates[1:]
    try:
        return rows[1:][(later < earlier) & is_within], rows[1:][(later > earlier) & is_within]
    except TypeError:
        # Dates among values of other kinds have no order to break.
        return rows[:0], rows[:0]


def _is_date(value: Any) -> bool:
    if isinstance(value, str):
        return bool(_ISO_DATE.fullmatch(value))
    is_date = isinstance(value, datetime.date | np.datetime64) or hasattr(value, "to_timestamp")
    return is_date and not columns.is_missing(value)


def _has_date_index(found: Sequences) -> bool:
    """Say whether an index of dates, which has passed its own check, gives the rows an order."""
    index: Any = found.table.index
    index = getattr(found.table.source, "index", None) if index is None else index
    levels = (index.get_level_values(at) for at in range(getattr(index, "nlevels", 0)))
    return any(_is_date(level[0]) and level.nunique() > 1 for level in levels)


def _date_columns(found: Sequences) -> Iterator[tuple[int, _Dates]]:
    """Yield each column of dates, with its position."""
    table, first = found.table, found.table.source
    # A lone column of dates is the data itself, as symbols or labels.
    if table.width == 1 or (isinstance(first, np.ndarray) and first.dtype.kind in "fiub"):
        return
    if (frame := as_frame(first) if table.frame is None else table.frame) is None:
        row = list(first.values()) if isinstance(first, Mapping) else first
        is_row = isinstance(row, list | tuple) and len(row) == table.width
        places = [at for at in range(table.width) if not (is_row and _opens_with_number(row[at]))]
    else:
        places = []
        for at, dates in _in_frame(frame):
            if frame is table.frame:
                yield at, dates
            else:
                places.append(at)
    for at in places:
        if (column := _as_dates(table.column(at))) is not None:
            yield at, partial(_from_column, column)


def _in_frame(frame: Any) -> Iterator[tuple[int, _Dates]]:
    from . import frames

    labels = frame.columns
    for at in frames.not_numeric(frame):
        values = frames.values_of(frame, labels[at])
        if isinstance(values, np.ndarray) and values.dtype.kind == "M":
            yield at, partial(_from_column, values)
            continue
        # Only the head is converted, since a long column of other text is costly to read.
        head = values[:_HEAD].tolist() if hasattr(values, "tolist") else values[:_HEAD].to_list()
        if all(map(columns.is_missing, head)):
            head = frame.get_column(labels[at]).drop_nulls()[:1].to_list()
        if any(map(_is_date, head)):
            yield at, partial(_from_series, frame.get_column(labels[at]))


def _from_series(series: Any, rows: Indices) -> tuple[Array, Array]:
    part = series[rows]
    return part.to_numpy(), ~part.is_null().to_numpy()


def _from_column(column: Column, rows: Indices) -> tuple[Array, Array]:
    if isinstance(column, Coded):
        return np.fromiter(column.values, object)[column.codes[rows]], column.codes[rows] >= 0
    return column[rows], ~np.isnat(column[rows])


def _opens_with_number(values: Any) -> bool:
    """Say whether a value, or the first of a column of them, is a number."""
    is_column = isinstance(values, Iterable) and getattr(values, "ndim", 1) > 0
    value = next(iter(values), None) if is_column else values
    return isinstance(value, numbers.Number) and not columns.is_missing(value)


def _as_dates(column: Column) -> Column | None:
    if isinstance(column, Coded):
        return column if any(map(_is_date, column.values[:_HEAD])) else None
    if column.dtype.kind not in "OUT":
        return column if column.dtype.kind == "M" else None
    first = next((value for value in column if not columns.is_missing(value)), None)
    return columns.coded(column) if _is_date(first) else None
