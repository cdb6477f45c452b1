"""The one pass from a call's arguments to `Sequences`."""

from typing import Any

from .. import _checks as checks
from .._hmmrs import MAX_FEATURES
from .._types import Data
from .dates import check_columns, check_index
from .groups import group, read_lengths, read_weights
from .schema import Schema
from .sequences import Sequences
from .tables import read_table
from .targets import read_labels


def read_sequences(
    X: Data,
    lengths: Any = None,
    groups: Any = None,
    width: int | None = None,
    *,
    y: Any = None,
    weights: Any = None,
    known: Schema | None = None,
    picks: bool = False,
    method: str = "score",
) -> Sequences:
    """Read `X`, split by its container, by `lengths` or by `groups`.

    Args:
        X: Any accepted container, or what this returned before.
        lengths: The number of rows in each sequence.
        groups: The sequence of each row, or the column of them.
        width: The number of columns that are expected, which settles what nested lists mean.
        y: What is known of the states.
        weights: How many times each sequence counts.
        known: The schema of an earlier fit, whose groups split `X` if nothing else does.
        picks: Whether only some columns will be read, so that there may be any number.
        method: The caller's method, for messages.
    """
    found = X if isinstance(X, Sequences) else _split(X, lengths, groups, width, known, picks)
    if y is not None:
        found.labels = read_labels(y, found, method)
    if weights is not None:
        found.weights = read_weights(weights, found.count, found.ids)
    return found


def _split(
    X: Data, lengths: Any, groups: Any, width: int | None, known: Schema | None, picks: bool
) -> Sequences:
    if lengths is not None and groups is not None:
        raise ValueError("pass lengths or groups, not both")
    is_split = lengths is not None or groups is not None
    width = known.width if known and width is None else width
    table = read_table(X, 0 if is_split else width)
    if table.rows == 0 or table.width == 0:
        raise ValueError("X is empty: pass at least one row and one column")
    # Before any step for each column. Two of them may be the groups and the labels.
    if table.width > MAX_FEATURES + 2 and not (picks or (known and known.picks(table))):
        checks.width(table.width)
    if is_split and table.lengths is not None:
        raise ValueError("X is already several sequences: leave out lengths and groups")
    found = Sequences(table, table.lengths, None, None, [])
    found.is_settled = known is not None and known.settles(table)
    if lengths is not None:
        found.lengths = read_lengths(lengths, table.rows)
    elif groups is not None:
        group(found, groups)
    elif known and table.lengths is None and (key := known.groups_in(table)) is not None:
        group(found, key)
        found.implied += found.reserved
        # One group is one sequence, which has a forecast rather than a list of them.
        found.lengths = found.lengths if found.count > 1 else None
    check_index(found)
    # A model that reads every column as numbers refuses dates in any order.
    if not (known and known.takes_matrix and table.width - len(found.reserved) <= known.width):
        check_columns(found)
    return found
