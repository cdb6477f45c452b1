"""Joins several symbols in a row into one."""

from typing import Any

import numpy as np

from .. import _checks as checks
from .._data.columns import Coded
from .._data.paths import as_labels, read_beside, read_path
from .._data.reading import read_sequences
from .._types import Data


def combine_symbols(
    *columns: Data, separator: str = "|", lengths: Any = None, groups: Any = None
) -> Any:
    """Return one symbol per row, such as "high|3", from several columns or one table of them.

    A symbol depends only on its own row, so it means the same in every call. It is None if any of
    its parts is missing.
    """
    if not columns:
        raise TypeError("combine_symbols needs a table, or several columns of symbols")
    if not isinstance(separator, str):
        raise TypeError(f"separator is {separator!r}: expected text")
    if len(columns) == 1:
        found = read_sequences(columns[0], lengths, groups)
        checks.width(found.data_width)
        parts = [as_labels(found.column(at), f"column {at}") for at in found.data_columns]
    else:
        found, first = read_path(columns[0], "column 0", lengths, groups)
        named = ((f"column {at}", column) for at, column in enumerate(columns[1:], 1))
        parts = [first, *(as_labels(read_beside(found, each, name), name) for name, each in named)]
    if not parts:
        raise ValueError("the table has no column of symbols besides its groups")
    codes, names = parts[0].codes, [str(label) for label in parts[0].values]
    for part in parts[1:]:
        codes, names = _paired(Coded(codes, names), part, separator)
    if len(set(names)) < len(names):
        raise ValueError(
            f"different rows would be spelled alike when joined by {separator!r}: "
            "choose a separator that no symbol contains, and one type for each column"
        )
    return found.aligned(np.array([*names, None], dtype=object).take(codes))


def _paired(left: Coded, right: Coded, separator: str) -> Coded:
    """Return the pairs that occur, which keeps the codes small however many columns there are."""
    size = len(right.values)
    is_known = (left.codes >= 0) & (right.codes >= 0)
    numbers = left.codes[is_known].astype(np.int64) * size + right.codes[is_known]
    known, pairs = as_labels(numbers, "a pair")
    codes = np.full(len(is_known), -1)
    codes[is_known] = known
    return Coded(
        codes, [f"{left.values[at // size]}{separator}{right.values[at % size]}" for at in pairs]
    )
