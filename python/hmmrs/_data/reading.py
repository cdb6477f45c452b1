"""The one pass from a call's arguments to `Sequences`."""

from typing import Any

from .. import _checks as checks
from .._hmmrs import MAX_FEATURES
from .._types import Data
from .clock import Clock
from .dates import check_columns, check_index
from .ends import by_sequence, read_ended
from .groups import group, read_lengths, read_weights
from .schema import Schema
from .sequences import Sequences
from .stamps import read_stamps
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
    ended: Any = None,
    known: Schema | None = None,
    clock: Clock | None = None,
    picks: bool = False,
    timed: bool = True,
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
        ended: Which sequences ended.
        known: The schema of an earlier fit, whose groups split `X` if nothing else does.
        clock: The times that put each sequence in order, unless `known` has them.
        picks: Whether only some columns will be read, so that there may be any number.
        timed: Whether to read the times now. A later call on the result reads them otherwise.
        method: The caller's method, for messages.
    """
    clock = known.clock if known else clock
    if isinstance(X, Sequences):
        found = X
    else:
        found = _split(X, lengths, groups, width, known, clock, picks)
        if y is None and known and known.label_name in (found.table.names or ()):
            y = known.label_name
        if ended is None and known and known.ended_name in (found.table.names or ()):
            ended = known.ended_name
    if y is not None:
        found.labels = read_labels(y, found, method)
    if weights is not None:
        found.weights = read_weights(weights, found.count, found.ids)
    flags = None if ended is None else read_ended(ended, found)
    # This comes last, since a position counts only the columns that the rest have left.
    if clock and timed and found.times is None:
        at = known.locate(found)[known.time] if known else _time_column(found, clock)
        rows = found.sort(read_stamps(found.table, at, found.passed_as))
        if rows is not None and flags is not None and len(flags) > found.count:
            flags = flags[rows]
        found.intervals(clock)
    if flags is not None:
        found.ended = by_sequence(flags, found)
    return found


def _time_column(found: Sequences, clock: Clock) -> int:
    table, named = found.table, set(found.reserved) - set(found.implied)
    at = table.position(clock.key, "time")
    if str(clock.key) in (table.names or ()):
        return at
    # Other positions do not count such a column, so neither reading of this one is safe.
    if min(named, default=table.width) <= at:
        raise ValueError(
            f"time={clock.key} is ambiguous, since column {min(named)} is the groups, y or ended: "
            "put that column last, pass it apart from X, or use a table with names"
        )
    return at


def _split(
    X: Data,
    lengths: Any,
    groups: Any,
    width: int | None,
    known: Schema | None,
    clock: Clock | None,
    picks: bool,
) -> Sequences:
    if lengths is not None and groups is not None:
        raise ValueError("pass lengths or groups, not both")
    is_split = lengths is not None or groups is not None
    width = known.width if known and width is None else width
    table = read_table(X, 0 if is_split else width)
    if clock:
        table = clock.among_columns(table, known.names if known else None)
    # A model that picks its columns may need none.
    if table.rows == 0 or (table.width == 0 and (known.positions if known else not picks)):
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
    if clock:
        return found
    check_index(found)
    # A model that reads every column as numbers refuses dates in any order.
    if not (known and known.takes_matrix and table.width - len(found.reserved) <= known.width):
        check_columns(found)
    return found
