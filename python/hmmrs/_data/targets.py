"""Reads `y`, in any of its forms."""

import numbers
from typing import Any

import numpy as np

from .._types import Floats, Indices
from . import columns
from .columns import Coded, Column
from .copies import set_aside_copy
from .labels import Labels
from .sequences import Sequences
from .tables import Table, read_table

# What can hold the states that one row may be in. A tuple is a label.
_SETS = frozenset({set, list, np.ndarray})


def read_labels(y: Any, found: Sequences, method: str) -> Labels:
    """Read `y`. A column of `X` that it names or repeats is set aside."""
    table = found.table
    is_name = isinstance(y, str) and (table.names or len(y) != table.rows)
    if is_name or isinstance(y, numbers.Integral):
        at = found.set_aside(y, "y")
        found.label_name = table.names[at] if table.names else None
        return Labels(columns.coded(_frozen(found.column(at))))
    y = _end_to_end(y, table.lengths)
    is_by_row = hasattr(y, "__len__") and getattr(y, "ndim", 1) > 0 and len(y) == table.rows
    if is_by_row and _lists_sets(y):
        y = list(_frozen(np.fromiter(y, object)))
    elif _may_be_weights(y) and (weights := read_table(y, 0 if is_by_row else 1)).width > 1:
        table.read_beside(y.iloc[:, 0] if hasattr(y, "iloc") else [0], "y")
        return Labels(_log_weights(weights, found), weights.names)
    labels = _frozen(table.read_beside(y, "y"))
    if columns.length(labels) != table.rows:
        is_lengths = (
            not isinstance(labels, Coded)
            and labels.dtype.kind in "iuf"
            and labels.sum() == table.rows
        )
        hint = (
            f"write {method}(X, lengths=...)"
            if is_lengths
            else "pass one label per row, or write lengths= to split X"
        )
        raise ValueError(
            f"y has {columns.length(labels)} labels but X has {table.rows} rows: {hint}"
        )
    set_aside_copy(found, labels, y)
    return Labels(columns.coded(found.arranged(labels)))


def _may_be_weights(y: Any) -> bool:
    if isinstance(y, list | tuple):
        return len(y) > 0 and not isinstance(y[0], str) and hasattr(y[0], "__len__")
    return isinstance(y, dict) or len(getattr(y, "shape", ())) > 1


def _lists_sets(y: Any) -> bool:
    """Say whether the lists among a list of rows are sets of labels, rather than weights."""
    is_list = isinstance(y, list | tuple) or (type(y) is np.ndarray and y.dtype.kind == "O")
    if not is_list or list not in set(map(type, y)):
        return False
    sizes = {len(row) if type(row) is list else 0 for row in y}
    return len(sizes) > 1 or (sizes != {1} and any(isinstance(each, str) for each in y[0]))


def _frozen(column: Column) -> Column:
    """Return a column with each set of labels in a form that can be hashed."""
    if isinstance(column, Coded):
        values = [frozenset(value) if type(value) in _SETS else value for value in column.values]
        return Coded(column.codes, values)
    if column.dtype != object or _SETS.isdisjoint(map(type, column)):
        return column
    return np.fromiter((frozenset(row) if type(row) in _SETS else row for row in column), object)


def _log_weights(weights: Table, found: Sequences) -> Floats:
    if weights.rows != found.table.rows:
        raise ValueError(
            f"y has {weights.rows} rows of {weights.width} columns but X has {found.table.rows} "
            "rows: pass one label per row, or a weight for each row and state"
        )
    try:
        parts = [columns.as_numbers(weights.column(at)) for at in range(weights.width)]
    except columns.NotNumbersError as error:
        raise ValueError(
            f"y has {weights.width} columns of {error}: expected one of labels, or weights"
        ) from None
    values = np.stack(parts, axis=1, dtype=np.float64)
    values = values if found.order is None else values[found.order]
    values[np.isnan(values).all(axis=1)] = 1
    if not (is_valid := (values >= 0) & (values < np.inf)).all():
        row, state = np.argwhere(~is_valid)[0].tolist()
        raise ValueError(
            f"y has the weight {values[row, state]} in {found.place(row)}: expected finite "
            "weights of zero or more, or a whole row of NaN"
        )
    with np.errstate(divide="ignore"):
        return np.log(values, out=values)


def _end_to_end(y: Any, lengths: Indices | None) -> Any:
    """Check labels that come one list per sequence, and join an array or strings of them."""
    is_nested = isinstance(y, list | tuple) or getattr(y, "ndim", 0) > 1
    if lengths is None or not is_nested or not len(y) == len(lengths) < lengths.sum():
        return y
    if all(hasattr(part, "__len__") for part in y):
        for index, (part, rows) in enumerate(zip(y, lengths.tolist(), strict=True)):
            if len(part) != rows:
                raise ValueError(
                    f"sequence {index} has {len(part)} labels in y but {rows} rows in X: "
                    "pass one label per row"
                )
    if isinstance(y, np.ndarray):
        return y.reshape(-1, *y.shape[2:])
    return "".join(y) if all(isinstance(part, str) for part in y) else y
