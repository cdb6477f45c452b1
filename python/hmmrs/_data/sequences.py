"""What reading gives: a table split into sequences, which can line results up with its rows."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from .._types import Array, Floats, Indices
from . import columns
from .clock import Clock
from .columns import Coded, Column
from .labels import Labels
from .stamps import Stamps
from .tables import Table


class Origin(NamedTuple):
    """Where the rows of a table were in the data that it was cut from."""

    rows: Indices
    # A row's description, in two halves.
    before: str = "row "
    after: str = " of X"


@dataclass(eq=False, repr=False)
class Sequences:
    """A table with its sequences found. Columns come out with each sequence's rows together."""

    table: Table
    lengths: Indices | None
    # The table's rows in the order of their sequences, if groups interleave or times are unsorted.
    order: Indices | None
    # Each sequence's id, if they came from groups.
    ids: Column | None
    # The table's columns that hold groups or labels rather than data.
    reserved: list[int]
    # Those of them that the call did not name, so that positions may still count them.
    implied: list[int] = field(default_factory=list)
    labels: Labels | None = None
    # How many times each sequence counts.
    weights: Floats | None = None
    # The name of the column or index level that the groups came from, and the column's position.
    group_name: str | None = None
    group_column: int | None = None
    # Whether the model that will read this knows its columns, whatever else the table holds.
    is_settled: bool = False
    # The names of the columns of labels and of ends, if the call gave them.
    label_name: str | None = None
    ended_name: str | None = None
    times: Stamps | None = None
    # Whether each sequence ended, if the call said.
    ended: Array | None = None
    origin: Origin | None = None
    _coded: dict[int, Coded] = field(default_factory=dict, init=False)
    _intervals: dict[Clock, Floats] = field(default_factory=dict, init=False)

    @property
    def count(self) -> int:
        """The number of sequences."""
        return 1 if self.lengths is None else len(self.lengths)

    @property
    def sizes(self) -> Indices:
        """The number of rows in each sequence."""
        return np.array([self.table.rows]) if self.lengths is None else self.lengths

    @property
    def firsts(self) -> Indices:
        """The row at which each sequence begins."""
        firsts: Indices = self.sizes.cumsum() - self.sizes
        return firsts

    @property
    def longest(self) -> int:
        """The number of rows in the longest sequence."""
        return self.table.rows if self.lengths is None else int(self.lengths.max())

    @property
    def data_columns(self) -> list[int]:
        """Where the columns that are not groups or labels are."""
        return [at for at in range(self.table.width) if at not in self.reserved]

    @property
    def data_width(self) -> int:
        """The number of those columns."""
        return self.table.width - len(set(self.reserved))

    def names(self) -> list[Any]:
        """Return each sequence's id, or else its number."""
        if self.ids is None:
            return list(range(self.count))
        codes, values = columns.coded(self.ids)
        return list(map(values.__getitem__, codes.tolist()))

    def sort(self, times: Stamps) -> Indices | None:
        """Put each sequence in the order of the table's `times`. Return any new order of rows."""
        times, rows = times if self.order is None else times.take(self.order), None
        is_back = times.counts[1:] < times.counts[:-1]
        is_back[self.firsts[1:] - 1] = False
        if is_back.any():
            rows = np.argsort(times.counts)
            if self.count > 1:
                # The narrowest type lets NumPy sort by radix.
                numbers = self.by_row(np.arange(self.count, dtype=np.min_scalar_type(self.count)))
                rows = rows[np.argsort(numbers[rows], kind="stable")]
            ordered = times.counts[rows]
            if (is_tied := ordered[1:] == ordered[:-1]).any():
                # Of two rows with one time, it is the later that an error should name.
                is_tied[self.firsts[1:] - 1] = False
                for at in np.flatnonzero(is_tied)[:1]:
                    rows[at : at + 2].sort()
            self.order = rows if self.order is None else self.order[rows]
            self.labels, times = self.labels and self.labels.take(rows), times.take(rows)
        self.times = times
        return rows

    def intervals(self, clock: Clock) -> Floats:
        """Return the steps or the units of time into each row, which is 1 into a first row."""
        if clock not in self._intervals:
            assert self.times is not None
            self._intervals[clock] = clock.intervals(self.times, self.firsts, self.place)
        return self._intervals[clock]

    def set_aside(self, key: Any, purpose: str) -> int:
        """Return the position of a named or numbered column, which is then not data."""
        at = self.table.position(key if isinstance(key, str) else int(key), purpose)
        self.reserved.append(at)
        return at

    def subset(self, rows: Indices, lengths: Indices | None) -> "Sequences":
        """Return some rows, counted in the order of the sequences, as data of their own."""
        labels, times = self.labels and self.labels.take(rows), self.times and self.times.take(rows)
        table, rows = self.table, rows if self.order is None else self.order[rows]
        matrix = None if table.matrix is None else table.matrix[rows]
        part = Table(
            len(rows),
            table.width,
            lambda at: columns.take(table.column(at), rows),
            table.names,
            matrix,
        )
        return Sequences(
            part, lengths, None, None, self.reserved, self.implied, labels, times=times
        )

    def select(self, chosen: Array) -> "Sequences":
        """Return the sequences that a boolean mask chooses."""
        part = self.subset(np.flatnonzero(self.by_row(chosen)), self.sizes[chosen])
        part.weights = None if self.weights is None else self.weights[chosen]
        part.ended = None if self.ended is None else self.ended[chosen]
        return part

    def by_row(self, values: Array) -> Array:
        """Return one value for each sequence as one for each of its rows."""
        return np.repeat(values, self.sizes)

    def total(self, scores: Floats, rows: Array | None = None) -> tuple[float, float]:
        """Return the weighted sum and number of the scores of some rows. NaN is no score."""
        weights = self.by_row(np.ones(self.count) if self.weights is None else self.weights)
        counted = ~np.isnan(scores) & (weights > 0) & (True if rows is None else rows)
        return float((scores[counted] * weights[counted]).sum()), float(weights[counted].sum())

    def column(self, position: int) -> Column:
        """Return one of the table's columns."""
        return self.arranged(self.table.column(position))

    def block(self, positions: list[int]) -> Array | None:
        """Return some of them as one matrix of numbers, if that is quicker than each in turn."""
        block = self.table.block(positions)
        return block if block is None or self.order is None else block[self.order]

    def coded(self, position: int) -> Coded:
        """Return one of them as codes, which are kept: a fit both counts and encodes them."""
        if position not in self._coded:
            self._coded[position] = columns.coded(self.column(position))
        return self._coded[position]

    def arranged(self, column: Column) -> Column:
        """Return one value per row of the table in the order of the sequences."""
        return column if self.order is None else columns.take(column, self.order)

    def aligned(self, results: Array) -> Any:
        """Return per-row results as the rows were passed: in their order, or by sequence."""
        if self.order is not None:
            restored = np.empty_like(results)
            restored[self.order] = results
            results = restored
        lengths = self.table.lengths
        if lengths is None:
            return results
        if not np.count_nonzero(lengths != lengths[0]):
            # NumPy makes views twice as quickly by iterating as by slicing.
            cube = results.reshape(len(lengths), lengths[0], *results.shape[1:])
            return cube if self.table.is_cube else list(cube)
        ends = lengths.cumsum().tolist()
        return [results[start:end] for start, end in zip([0, *ends], ends, strict=False)]

    def place(self, row: int) -> str:
        """Describe a row, counted in the order of the sequences."""
        sequence = int(self.firsts.searchsorted(row, side="right")) - 1
        within = row - int(self.firsts[sequence])
        return f"sequence {sequence}, row {within}{self.in_table(sequence, within)}"

    def passed_as(self, row: Any) -> str:
        """Describe a row of the table as the caller knows it."""
        rows, before, after = self.origin or Origin(np.arange(self.table.rows))
        return f"{before}{rows[row]}{after}"

    def in_table(self, sequence: int, row: int) -> str:
        """Say where a row of a sequence is in the table, if that needs saying."""
        row += int(self.firsts[sequence])
        passed = row if self.order is None else self.order[row]
        if self.origin:
            return f" ({self.passed_as(passed)})"
        if self.ids is None or self.lengths is None:
            return "" if self.order is None else f" (row {passed} of X)"
        codes, values = columns.coded(columns.take(self.ids, slice(sequence, sequence + 1)))
        return f" (group {values[codes[0]]!r}, row {passed} of X)"
