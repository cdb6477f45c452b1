"""Refuses rows whose dates run backward."""

import datetime
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _columns as columns
from ._columns import Coded, Column
from ._dtypes import as_frame, first_sequence
from ._types import Array, Indices

if TYPE_CHECKING:
    from ._sequences import Sequences

# Text that sorts as its dates do.
_ISO_DATE = re.compile(r"[12]\d{3}[-/](0\d|1[0-2])([-/][0-3]\d([T ]\d.*)?)?")

# The first rows of a column, which show whether it holds dates.
_HEAD = 32

# The largest share of steps against their sequence's direction in a column that tells the time.
# Dates in no order have a third to a half.
_MOST_CONTRARY = 0.2


def check_dates(found: "Sequences") -> None:
    """Refuse a date index that steps back, or a table whose only clock runs newest first."""
    if (ranks := found.table.dates) is not None:
        back, _ = _steps(found, ranks, ~np.isnan(ranks))
        if len(back):
            raise ValueError(
                f"the date index of X runs backward at {found.place(int(back[0]))}: "
                "sort it with sort_index(), or separate the sequences with groups="
            )
    reversals = []
    for at, dates, is_known in _date_columns(found):
        try:
            back, forward = _steps(found, dates, is_known)
        except TypeError:
            continue
        owners = _sequence_of(found, back)
        backs, forwards = (
            np.bincount(each, minlength=found.count)
            for each in (owners, _sequence_of(found, forward))
        )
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
            f"{found.place(row)}: sort the rows oldest first, or drop it if it is not their time"
        )


def _sequence_of(found: "Sequences", rows: Indices) -> Indices:
    ends = [found.table.rows] if found.lengths is None else found.lengths.cumsum()
    return np.searchsorted(ends, rows, side="right")


def _steps(found: "Sequences", dates: Array, is_known: Array) -> tuple[Indices, Indices]:
    """Return the rows dated before, and those dated after, the last date in their sequence."""
    if found.order is not None:
        dates, is_known = dates[found.order], is_known[found.order]
    # Rows without a date are passed over, so that they hide nothing.
    rows = np.flatnonzero(is_known)
    dates, is_within = dates[rows], np.diff(_sequence_of(found, rows)) == 0
    earlier, later = dates[:-1], dates[1:]
    return rows[1:][(later < earlier) & is_within], rows[1:][(later > earlier) & is_within]


def _is_date(value: Any) -> bool:
    if isinstance(value, str):
        return bool(_ISO_DATE.fullmatch(value))
    return isinstance(value, datetime.date | np.datetime64) or hasattr(value, "to_timestamp")


def _has_date_index(found: "Sequences") -> bool:
    """Say whether an index of dates, which has passed its own check, gives the rows an order."""
    index = getattr(first_sequence(found.source), "index", None)
    levels = map(index.get_level_values, range(index.nlevels)) if hasattr(index, "nlevels") else ()  # type: ignore[union-attr]
    return any(_is_date(level[0]) and level.nunique() > 1 for level in levels)


def _date_columns(found: "Sequences") -> Iterator[tuple[int, Array, Array]]:
    """Yield each date column's position, its values in a form that compares, and which it has."""
    table, matrix = found.table, found.table.matrix
    # A lone column of dates is the data itself, as symbols or labels.
    if table.width == 1 or (matrix is not None and matrix.dtype.kind in "fiub"):
        return
    first = first_sequence(found.source)
    if (frame := as_frame(first)) is None:
        places = list(range(table.width))
    else:
        places = []
        for at, (name, dtype) in enumerate(frame.schema.items()):
            if dtype.is_numeric() or dtype.is_boolean():
                continue
            # Only the head is converted, since a long column of other text is costly to read.
            series = frame.get_column(name)
            head = series.head(_HEAD).drop_nulls().to_list() or series.drop_nulls().head(1)
            if not any(map(_is_date, head)):
                continue
            if first is found.source:
                yield at, series.to_numpy(), ~series.is_null().to_numpy()
            else:
                places.append(at)
    for at in places:
        if dated := _as_dates(table.column(at)):
            yield at, *dated


def _as_dates(column: Column) -> tuple[Array, Array] | None:
    if not isinstance(column, Coded):
        if column.dtype.kind == "M":
            return column, ~np.isnat(column)
        if column.dtype.kind not in "OUT" or not _is_date(
            next((value for value in column if not columns.is_missing(value)), None)
        ):
            return None
    codes, values = columns.coded(column)
    if not any(map(_is_date, values[:_HEAD])):
        return None
    return np.fromiter(values, object)[codes], codes >= 0
