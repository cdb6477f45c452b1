"""Splits a table into sequences, and lines results back up with the rows that were passed."""

import contextlib
import numbers
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _checks as checks
from . import _columns as columns
from ._columns import Coded, Column
from ._copies import find_copy
from ._dates import check_columns, check_index
from ._tables import Table, read_column, read_table
from ._types import Array, Data, Floats, Indices

if TYPE_CHECKING:
    from ._labels import Labels
    from ._schema import Schema


@dataclass(eq=False, repr=False)
class Sequences:
    """A table with its sequences found. Columns come out with each sequence's rows together."""

    table: Table
    lengths: Indices | None
    # The table's rows in the order of their sequences, if groups are interleaved.
    order: Indices | None
    # Each sequence's id, if they came from groups.
    ids: Column | None
    # The table's columns that hold groups or labels rather than data.
    reserved: list[int]
    # Those of them that the call did not name, so that positions may still count them.
    implied: list[int] = field(default_factory=list)
    labels: "Labels | None" = None
    # How many times each sequence counts.
    weights: Floats | None = None
    # The name of the column or index level that the groups came from, and the column's position.
    group_name: str | None = None
    group_column: int | None = None
    # The container, for the types of its columns.
    source: Data = None
    # Whether the model that will read this knows its columns, whatever else the table holds.
    is_settled: bool = False

    @property
    def count(self) -> int:
        """The number of sequences."""
        return 1 if self.lengths is None else len(self.lengths)

    @property
    def longest(self) -> int:
        """The number of rows in the longest sequence."""
        return self.table.rows if self.lengths is None else int(self.lengths.max())

    def set_aside(self, key: Any, purpose: str) -> int:
        """Return the position of a named or numbered column, which is then not data."""
        at = self.table.position(key if isinstance(key, str) else int(key), purpose)
        self.reserved.append(at)
        return at

    def set_aside_copy(self, column: Column, passed: Any) -> int | None:
        """Set aside, and return, any column of the table that was also `passed` by value."""
        if self.is_settled or self.table.width - len(self.reserved) < 2:
            return None
        among = [at for at in range(self.table.width) if at not in self.reserved]
        at = find_copy(self.table, column, getattr(passed, "name", None), among)
        if at is not None:
            self.reserved.append(at)
            self.implied.append(at)
        return at

    def subset(self, rows: Indices, lengths: Indices | None) -> "Sequences":
        """Return some rows, counted in the order of the sequences, as data of their own."""
        labels = self.labels and self.labels.take(rows)
        table, rows = self.table, rows if self.order is None else self.order[rows]
        matrix = None if table.matrix is None else table.matrix[rows]
        part = Table(
            len(rows),
            table.width,
            lambda at: columns.take(table.column(at), rows),
            table.names,
            matrix,
        )
        return Sequences(part, lengths, None, None, self.reserved, self.implied, labels)

    def select(self, chosen: Array) -> "Sequences":
        """Return the sequences that a boolean mask chooses."""
        lengths = np.array([self.table.rows]) if self.lengths is None else self.lengths
        part = self.subset(np.flatnonzero(np.repeat(chosen, lengths)), lengths[chosen])
        part.weights = None if self.weights is None else self.weights[chosen]
        return part

    def by_row(self, values: Array) -> Array:
        """Return one value for each sequence as one for each of its rows."""
        return np.repeat(values, self.table.rows if self.lengths is None else self.lengths)

    def total(self, scores: Floats, rows: Array | None = None) -> tuple[float, float]:
        """Return the weighted sum and number of the scores of some rows. NaN is no score."""
        weights = self.by_row(np.ones(self.count) if self.weights is None else self.weights)
        counted = ~np.isnan(scores) & (weights > 0) & (True if rows is None else rows)
        return float((scores[counted] * weights[counted]).sum()), float(weights[counted].sum())

    @contextlib.contextmanager
    def placing_errors(self) -> Iterator[None]:
        """Add the group and the table's row to an error that the engine places in a sequence."""
        try:
            yield
        except ValueError as error:
            if hasattr(error, "place"):
                error.args = (f"{error}{self.note(*error.place)}",)
            raise

    def column(self, position: int) -> Column:
        """Return one of the table's columns."""
        return self.arranged(self.table.column(position))

    def arranged(self, column: Column) -> Column:
        """Return one value per row of the table in the order of the sequences."""
        return column if self.order is None else columns.take(column, self.order)

    def aligned(self, results: Array) -> Any:
        """Return per-row results as the rows were passed: in their order, or by sequence."""
        if self.order is not None:
            restored = np.empty_like(results)
            restored[self.order] = results
            return restored
        lengths = self.table.lengths
        if lengths is None:
            return results
        if self.table.is_cube:
            return results.reshape(len(lengths), -1, *results.shape[1:])
        ends = lengths.cumsum().tolist()
        return [results[start:end] for start, end in zip([0, *ends], ends, strict=False)]

    def place(self, row: int) -> str:
        """Describe a row, counted in the order of the sequences."""
        starts = (
            np.zeros(1, np.intp) if self.lengths is None else self.lengths.cumsum() - self.lengths
        )
        sequence = int(starts.searchsorted(row, side="right")) - 1
        within = row - int(starts[sequence])
        return f"sequence {sequence}, row {within}{self.note(sequence, within)}"

    def note(self, sequence: int, row: int) -> str:
        """Say where a row of a group is in the table."""
        if self.ids is None or self.lengths is None:
            return ""
        codes, values = columns.coded(columns.take(self.ids, slice(sequence, sequence + 1)))
        row += int(self.lengths[:sequence].sum())
        passed = row if self.order is None else self.order[row]
        return f" (group {values[codes[0]]!r}, row {passed} of X)"


def read_sequences(
    X: Data,
    lengths: Any = None,
    groups: Any = None,
    width: int | None = None,
    known: "Schema | None" = None,
) -> Sequences:
    """Read `X`, split by its container, by `lengths` or by `groups`.

    With none of those, it is split by the groups of the fit that made the schema `known`.
    """
    if isinstance(X, Sequences):
        return X
    if lengths is not None and groups is not None:
        raise ValueError("pass lengths or groups, not both")
    is_split = lengths is not None or groups is not None
    table = read_table(X, 0 if is_split else width)
    if table.rows == 0 or table.width == 0:
        raise ValueError("X is empty: pass at least one row and one column")
    if is_split and table.lengths is not None:
        raise ValueError("X is already several sequences: leave out lengths and groups")
    found = Sequences(table, table.lengths, None, None, [], source=X)
    found.is_settled = known is not None and known.settles(table)
    if lengths is not None:
        found.lengths = _checked_lengths(lengths, table.rows)
    elif groups is not None:
        _group(found, groups)
    elif known and table.lengths is None and (key := known.groups_in(table)) is not None:
        _group(found, key)
        found.implied += found.reserved
        # One group is one sequence, which has a forecast rather than a list of them.
        found.lengths = found.lengths if found.count > 1 else None
    check_index(found)
    # A model that reads every column as numbers refuses dates in any order.
    if not (known and known.takes_matrix and table.width - len(found.reserved) <= known.width):
        check_columns(found)
    return found


def _group(found: Sequences, groups: Any) -> None:
    table = found.table
    if isinstance(groups, str) and groups in table.levels.keys() - set(table.names or ()):
        found.group_name = groups
        _split(found, read_column(table.levels[groups], "groups"))
    elif isinstance(groups, str | numbers.Integral):
        found.group_column = found.set_aside(groups, "groups")
        _split(found, table.column(found.group_column))
    elif (
        isinstance(groups, list | tuple)
        and 0 < len(groups) < table.rows
        and all(isinstance(name, str) and name in (table.names or ()) for name in groups)
    ):
        raise ValueError(
            f"groups is the list of columns {list(groups)}: pass one name, or combine them into "
            "one id per row, as X.groupby(columns).ngroup() does"
        )
    elif getattr(groups, "nlevels", 1) > 1:
        codes, ids = groups.factorize()
        _split(found, Coded(codes, ids.tolist()))
    else:
        ids, name = table.read_beside(groups, "groups"), getattr(groups, "name", None)
        _split(found, ids)
        found.group_column = found.set_aside_copy(ids, groups)
        if name in table.levels and table.levels[name].equals(groups):
            found.group_name = name
    if table.names and found.group_column is not None:
        found.group_name = table.names[found.group_column]


def check_order(values: Any, ids: Column | None, name: str) -> None:
    """Refuse values indexed by the groups in another order, as `groupby` sorts them."""
    if ids is None or not hasattr(values, "loc"):
        return
    codes, distinct = columns.coded(ids)
    index, own = list(values.index), [distinct[code] for code in codes]
    if index != own and set(index) == set(own):
        raise ValueError(
            f"{name} has the groups of X in another order: use groupby(..., sort=False) to "
            f"pair them by group, or {name}.to_numpy() to pair them by first appearance"
        )


def read_weights(sample_weight: Any, count: int, ids: Column | None) -> Floats:
    """Return how many times each of `count` sequences counts."""
    check_order(sample_weight, ids, "sample_weight")
    weights = checks.floats(sample_weight, "sample_weight")
    if weights.shape != (count,):
        raise ValueError(
            f"sample_weight must be a flat list, with one number for each of the {count} sequences"
        )
    if not ((weights >= 0) & (weights < np.inf)).all() or not weights.any():
        raise ValueError("sample_weight must be finite numbers of zero or more, and not all zero")
    return weights


def _checked_lengths(lengths: Any, rows: int) -> Indices:
    try:
        given = np.asarray(lengths)
    except ValueError:
        given = np.asarray(lengths, dtype=object)
    if given.ndim != 1 or given.dtype.kind not in "iuf":
        raise TypeError("lengths must be a flat list of whole numbers, one per sequence")
    valid = (given > 0) & (given <= rows) & (given.dtype.kind != "f" or given == np.floor(given))
    if not valid.all() and not given[at := int(valid.argmin())] > rows:
        raise ValueError(f"lengths[{at}] is {given[at]}: each must be a whole number of at least 1")
    if not valid.all() or given.sum() != rows:
        raise ValueError(
            f"lengths add up to {sum(given.tolist())} but X has {rows} rows: make them match"
        )
    return np.ascontiguousarray(given, dtype=np.intp)


def _split(found: Sequences, ids: Column) -> None:
    """Number the sequences by first appearance, and keep each one's rows in their order."""
    rows = found.table.rows
    if columns.length(ids) != rows:
        raise ValueError(
            f"groups has {columns.length(ids)} values but X has {rows} rows: pass one id per row"
        )
    if not isinstance(ids, Coded) and ids.dtype == object:
        ids = columns.coded(ids)
    keys = ids.codes if isinstance(ids, Coded) else ids
    starts = np.concatenate([[0], np.flatnonzero(keys[1:] != keys[:-1]) + 1])
    runs = columns.coded(columns.take(ids, starts))
    if runs.codes.min() < 0:
        raise ValueError(
            f"groups is missing at row {starts[runs.codes.argmin()]}: give every row an id"
        )
    sizes = np.diff(starts, append=rows)
    firsts = np.full(len(runs.values), len(starts))
    np.minimum.at(firsts, runs.codes, np.arange(len(starts)))
    used = np.argsort(firsts)[: np.count_nonzero(firsts < len(starts))]
    found.ids = Coded(used, runs.values)
    if len(used) == len(starts):
        found.lengths = sizes
        return
    # The narrowest type lets NumPy sort by radix.
    ranks = np.zeros(len(runs.values), np.min_scalar_type(len(used)))
    ranks[used] = np.arange(len(used))
    numbers = np.repeat(ranks[runs.codes], sizes)
    found.lengths, found.order = np.bincount(numbers), np.argsort(numbers, kind="stable")
