"""Which columns a model reads, and how they become the engine's numbers."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from . import _columns as columns
from ._alphabet import Alphabet
from ._columns import Column
from ._levels import as_levels, indicators
from ._sequences import Sequences, read_sequences
from ._tables import Table
from ._types import Array, Batch, Data, Floats, Key


@dataclass(eq=False, repr=False)
class Schema:
    """The engine's columns, in order.

    Each is found in a table by its name where both have names, and otherwise by its position among
    the `width` columns that are not groups or labels. After them come the indicators of `levels`.
    """

    positions: list[int]
    names: list[str] | None
    width: int
    # Which columns are emitted rather than covariates.
    emitted: list[int]
    alphabets: dict[int, Alphabet] = field(default_factory=dict)
    # Before any data: how many leading names are made up, and whether X may be wider.
    unnamed: int = 0
    open_ended: bool = False
    # The covariates that are categories, each with its levels.
    levels: tuple[tuple[int, Alphabet], ...] = ()
    # Of the table of the fit: the columns that `width` does not count, and where its groups were.
    reserved: tuple[int, ...] = ()
    group_name: str | None = None
    group_column: int | None = None

    @cached_property
    def takes_matrix(self) -> bool:
        """Whether a numeric array of the right width can go to the engine as it is."""
        plain = all(a.is_range and a.unknown == "raise" for a in self.alphabets.values())
        return plain and not self.levels and self.positions == list(range(self.width))

    @cached_property
    def indicated(self) -> list[tuple[int, Any]]:
        """The column and the level of each indicator."""
        return [(at, level) for at, own in self.levels for level in own.symbols[1:]]

    def terms(self, covariates: list[int]) -> list[int]:
        """Return the engine's columns for some covariates, with indicators for any category."""
        terms: dict[int, list[int]] = {at: [] for at, _ in self.levels}
        for index, (at, _) in enumerate(self.indicated, len(self.positions)):
            terms[at].append(index)
        return [index for at in covariates for index in terms.get(at, [at])]

    def name(self, index: int) -> str | int:
        """Return the name of one of the engine's columns, or else its position."""
        if index >= len(self.positions):
            at, level = self.indicated[index - len(self.positions)]
            return f"{self.name(at)}={level}"
        return self.names[index] if self.names else self.positions[index]

    def label(self, index: int) -> str:
        """Name one of the engine's columns in a message."""
        return repr(self.name(index))

    def numeric(self, purpose: str) -> list[int]:
        """Return the emitted columns that hold numbers, of which there must be some."""
        found = [at for at in self.emitted if at not in self.alphabets]
        if not found:
            raise ValueError(
                f"this model emits only symbols, which have no order and so no {purpose}"
            )
        return found

    def read(self, X: Data, lengths: Any = None, groups: Any = None) -> Sequences:
        """Read later data, which the groups of the fit split if nothing else does."""
        return read_sequences(X, lengths, groups, self.width, self)

    def settles(self, table: Table) -> bool:
        """Say whether this finds its columns in a table with no need to set any aside."""
        return not self.unnamed if self.names and table.names else table.width == self.width

    def groups_in(self, table: Table) -> Key | None:
        """Return the column or index level of a table that held the groups in the fit."""
        name = self.group_name
        if name is not None and (name in table.levels or name in (table.names or ())):
            return name
        is_alike = table.width == self.width + len(self.reserved)
        return self.group_column if is_alike and not (self.names and table.names) else None

    def regrouped(self, found: Sequences) -> "Schema":
        """Return this with the groups of a later fit, if they are a column or an index level."""
        name, column = found.group_name, found.group_column
        if column is not None and found.table.width == self.width + len(found.reserved):
            reserved = tuple(found.reserved)
            return replace(self, reserved=reserved, group_name=name, group_column=column)
        if name in (None, self.group_name):
            return self
        return replace(self, group_name=name, group_column=None)

    def locate(self, found: Sequences) -> list[int]:
        """Return where each of the engine's columns, up to the indicators, is in a table."""
        table, named = found.table, set(found.reserved) - set(found.implied)
        # No more is set aside than must be, as a column may equal the labels by chance.
        choices = [named, set(found.reserved)]
        if table.width == self.width + len(self.reserved) and named <= set(self.reserved):
            choices.append(set(self.reserved))
        for aside in choices:
            if places := self._among(table, [at for at in range(table.width) if at not in aside]):
                return places
        hint = "rows are time and columns are features"
        if table.lengths is not None and table.width == 1:
            hint = "a list of arrays is several sequences, so stack rows with np.array(X)"
        elif table.width == 1:
            hint = "a flat array is one column, so write one row as X.reshape(1, -1)"
        raise ValueError(
            f"X has {table.width - len(found.reserved)} columns but the model expects "
            f"{self.width}: {hint}"
        )

    def _among(self, table: Table, available: list[int]) -> list[int] | None:
        if self.names and table.names:
            named = [table.position(name, "the model") for name in self.names[self.unnamed :]]
            rest = [at for at in available if at not in named] if self.unnamed else []
            return rest + named if len(rest) == self.unnamed else None
        if len(available) == self.width or (self.open_ended and len(available) > self.width):
            return [available[position] for position in self.positions]
        return available if self.names and len(available) == len(self.names) else None

    def batch(
        self, found: Sequences, labels: Array | None, ready: dict[int, Column] | None = None
    ) -> Batch:
        """Return data as the engine reads it, with any block of labels last."""
        blocks = self.encode(found, ready)
        return blocks if labels is None else [*blocks, labels], found.lengths, found.weights

    def encode(self, found: Sequences, ready: dict[int, Column] | None = None) -> list[Array]:
        """Return the engine's blocks of columns. `ready` has any columns that are already read."""
        places, matrix = self.locate(found), found.table.matrix
        if (
            matrix is not None
            and matrix.dtype.kind in "fiub"
            and self.takes_matrix
            and places == list(range(found.table.width))
        ):
            return [columns.as_numbers(matrix if found.order is None else matrix[found.order])]
        ready = ready or {}
        read = [
            ready[at] if at in ready else found.column(place) for at, place in enumerate(places)
        ]
        blocks = [self.encode_column(at, column, found) for at, column in enumerate(read)]
        return blocks + [
            self._indicators(at, own, read[at], found, "X")
            for at, own in self.levels
            if own.size > 1
        ]

    def _codes(
        self, index: int, own: Alphabet, column: Column, found: Sequences, name: str
    ) -> Array:
        return own.encode(
            column,
            lambda row, value: (
                f"{name} has {value!r} in {found.place(row)}, column {self.label(index)}"
            ),
        )

    def _indicators(
        self, index: int, own: Alphabet, column: Column, found: Sequences, name: str
    ) -> Array:
        return indicators(self._codes(index, own, as_levels(column), found, name), own.size)

    def encode_column(self, index: int, column: Column, found: Sequences, name: str = "X") -> Array:
        """Return one of the engine's columns. That of a category holds the codes of its levels."""
        if index in self.alphabets:
            return self._codes(index, self.alphabets[index], column, found, name)
        if self.levels and index not in self.emitted and (own := dict(self.levels).get(index)):
            return self._codes(index, own, as_levels(column), found, name)
        try:
            return columns.as_numbers(column)
        except columns.NotNumbersError as error:
            raise ValueError(
                f"column {self.label(index)} of {name} holds {error}, not numbers: drop or convert "
                "it (pandas has to_numeric), "
                + (
                    "pass it as groups=, or give it a Categorical family in a dict of emissions"
                    if index in self.emitted
                    else "or list its levels= if it is a category"
                )
            ) from None

    def decode(self, table: Floats) -> Array:
        """Return the engine's rows as the model would be given them, with symbols for codes."""
        found = [
            self.alphabets[at].decode(column.astype(np.intp)) if at in self.alphabets else column
            for at, column in enumerate(table.T[: len(self.positions)])
        ]
        for at, own in self.levels:
            codes = table[:, self.terms([at])] @ np.arange(1, own.size)
            found[at] = own.array[np.nan_to_num(codes).astype(np.intp)]
            if np.isnan(codes).any():
                found[at] = np.where(np.isnan(codes), np.array(None), found[at])
        kinds = {column.dtype.kind for column in found}
        places = list(range(len(found))) if self.names else self.positions
        width = len(found) if self.names else self.width
        if not (self.alphabets or self.levels) and places == list(range(width)):
            return table
        mixed = np.float64 if kinds <= set("fi") else object
        rows = (
            np.full((len(table), width), np.nan, mixed)
            if width > 1
            else np.empty((len(table), 1), found[0].dtype)
        )
        for place, column in zip(places, found, strict=True):
            rows[:, place] = column
        return rows

    def covariate_table(self, future: Sequences) -> Floats:
        """Return future covariates, given alone or in full rows, among the engine's columns."""
        wanted = [at for at in range(len(self.positions)) if at not in self.emitted]
        if not wanted:
            raise ValueError("future= is for covariates, and this model has none: leave it out")
        if self.names and future.table.names:
            places = [future.table.position(self.names[at], "future") for at in wanted]
        elif future.table.width == len(wanted):
            places = list(range(len(wanted)))
        else:
            places = [place for at, place in enumerate(self.locate(future)) if at in wanted]
        table = np.full((future.table.rows, len(self.positions) + len(self.indicated)), np.nan)
        for at, place in zip(wanted, places, strict=True):
            column = future.column(place)
            table[:, at] = self.encode_column(at, column, future, "future")
            if own := dict(self.levels).get(at):
                table[:, self.terms([at])] = self._indicators(at, own, column, future, "future")
        return table
