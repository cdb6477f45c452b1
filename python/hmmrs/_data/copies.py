"""Recognises a column of `X` that is also passed by value, as groups or labels."""

from typing import Any

import numpy as np

from .._hmmrs import MAX_FEATURES
from . import columns
from .columns import Coded, Column
from .sequences import Sequences
from .tables import Table

# The rows that are compared first, which tell most columns apart.
_GLANCE = 16


def set_aside_copy(found: Sequences, column: Column, passed: Any) -> int | None:
    """Set aside, and return, any column of the table that was also `passed` by value."""
    # Only a model that picks its columns reads a table past the limit, and it needs none set aside.
    if found.is_settled or not 2 <= found.data_width <= MAX_FEATURES + 2:
        return None
    at = _find_copy(found.table, column, getattr(passed, "name", None), found.data_columns)
    if at is not None:
        found.reserved.append(at)
        found.implied.append(at)
    return at


def _find_copy(table: Table, passed: Column, name: Any, among: list[int]) -> int | None:
    """Return the column that has the values `passed`, which came from a series of this `name`."""
    for at in among:
        if table.names and table.names[at] == str(name) and _is_derived(table.column(at), passed):
            return at
    rows = np.linspace(0, table.rows - 1, _GLANCE).astype(np.intp)
    glance = _values(columns.take(passed, rows))
    for at in among:
        column = table.column(at)
        if (
            _values(columns.take(column, rows)) == glance
            and _agree(columns.coded(column), columns.coded(passed)).all()
            and not _is_coincidence(column, passed)
        ):
            return at
    return None


def _values(column: Column) -> list[Any]:
    if isinstance(column, Coded):
        return [None if code < 0 else column.values[code] for code in column.codes.tolist()]
    return [None if columns.is_missing(value) else value for value in column]


def _agree(column: Coded, passed: Coded) -> Any:
    """Return the rows in which two columns have the same value, or both have none."""
    codes = {value: code for code, value in enumerate(passed.values)}
    renumbered = np.array([*(codes.get(value, -2) for value in column.values), -1])
    return renumbered[column.codes] == passed.codes


def _is_coincidence(column: Column, passed: Column) -> bool:
    """Say whether equal columns are separate constants, like an idle sensor and a single id."""
    if isinstance(column, Coded) or isinstance(passed, Coded) or column.dtype.kind not in "fiub":
        return False
    is_constant = np.count_nonzero(columns.counts(columns.coded(column))) < 2
    return bool(is_constant) and not np.may_share_memory(column, passed)


def _is_derived(column: Column, passed: Column) -> bool:
    """Say whether a series is its namesake with some rows blanked, or with its values renamed."""
    own, other = columns.coded(column), columns.coded(passed)
    if other.codes.max() >= 0 and (_agree(own, other) | (other.codes < 0)).all():
        return True
    renamed = np.full(len(own.values) + 1, -1)
    renamed[own.codes] = other.codes
    distinct = np.count_nonzero(columns.counts(own)), np.count_nonzero(columns.counts(other))
    return distinct[0] == distinct[1] and np.array_equal(renamed[own.codes], other.codes)
