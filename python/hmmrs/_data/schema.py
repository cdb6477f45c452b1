"""Which columns a model reads, and how they become the engine's numbers."""

import itertools
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from .._types import Array, Batch, Floats, Key
from . import columns
from .alphabet import Alphabet
from .columns import Column
from .levels import as_levels, indicators
from .sequences import Sequences
from .tables import Table


@dataclass(frozen=True, eq=False, repr=False)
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
    # The covariates that are categories, in order, each with its levels.
    levels: dict[int, Alphabet] = field(default_factory=dict)
    # Of the table of the fit: the columns that `width` does not count, and where its groups were.
    reserved: tuple[int, ...] = ()
    group_name: str | None = None
    group_column: int | None = None

    @cached_property
    def takes_matrix(self) -> bool:
        """Whether a numeric array of the right width can go to the engine as it is."""
        return not self._recoded and self.positions == list(range(self.width))

    @cached_property
    def _recoded(self) -> set[int]:
        """The columns in which a number does not stand for itself."""
        symbols = self.alphabets.items()
        return {*self.levels, *(at for at, a in symbols if not a.is_range or a.unknown != "raise")}

    @cached_property
    def _runs(self) -> list[slice]:
        """The columns in runs that can each be one block. One that is recoded is on its own."""
        cuts = {0, len(self.positions), *self._recoded, *(at + 1 for at in self._recoded)}
        return list(itertools.starmap(slice, itertools.pairwise(sorted(cuts))))

    @cached_property
    def indicated(self) -> list[tuple[int, Any]]:
        """The column and the level of each indicator."""
        return [(at, level) for at, own in self.levels.items() for level in own.symbols[1:]]

    @cached_property
    def _indices(self) -> dict[Key, int]:
        keys: list[list[Any]] = [self.positions, self.names or []]
        return {key: at for own in keys for at, key in enumerate(own)}

    def has(self, key: Key) -> bool:
        """Say whether a column of this name or position is read."""
        return str(key) in self._indices or key in self._indices

    def index(self, key: Key) -> int:
        """Return which of the engine's columns has this name, or else this position."""
        return self._indices[str(key) if str(key) in self._indices else key]

    def terms(self, covariates: list[int]) -> list[int]:
        """Return the engine's columns for some covariates, with indicators for any category."""
        terms: dict[int, list[int]] = {at: [] for at in self.levels}
        for index, (at, _) in enumerate(self.indicated, len(self.positions)):
            terms[at].append(index)
        return [index for at in covariates for index in terms.get(at, [at])]

    def levels_of(self, covariates: list[Key]) -> dict[Key, list[Any]] | None:
        """Return the levels of those covariates that are categories, if there are any."""
        found = {key: self.levels.get(self.index(key)) for key in covariates}
        return {key: list(own.symbols) for key, own in found.items() if own} or None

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

    def picks(self, table: Table) -> bool:
        """Say whether this could find its columns in a table with more than can all be read."""
        return self.open_ended or bool(self.names and table.names) or self.width + 2 >= table.width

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
        table = found.table
        by_name = self.names and table.names and (self.unnamed or table.names != self.names)
        if table.width == self.width and not (found.reserved or by_name):
            return self.positions
        named = set(found.reserved) - set(found.implied)
        # No more is set aside than must be, as a column may equal the labels by chance.
        choices = [named, set(found.reserved)]
        if table.width == self.width + len(self.reserved) and named <= set(self.reserved):
            choices.append(set(self.reserved))
        for aside in choices:
            if places := self._among(table, aside):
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

    def _among(self, table: Table, aside: set[int]) -> list[int] | None:
        available, count = (
            (at for at in range(table.width) if at not in aside),
            table.width - len(aside),
        )
        if self.names and table.names:
            named = [table.position(name, "the model") for name in self.names[self.unnamed :]]
            rest = sorted(set(available).difference(named)) if self.unnamed else []
            return rest + named if len(rest) == self.unnamed else None
        if count == self.width or (self.open_ended and count > self.width):
            places = list(itertools.islice(available, max(self.positions) + 1))
            return [places[position] for position in self.positions]
        return list(available) if self.names and count == len(self.names) else None

    def batch(self, found: Sequences, labels: Array | None = None) -> Batch:
        """Return data as the engine reads it, with any block of labels last."""
        blocks = self.encode(found)
        return Batch(blocks if labels is None else [*blocks, labels], found.lengths, found.weights)

    def encode(self, found: Sequences) -> list[Array]:
        """Return the engine's blocks of columns."""
        places, blocks, read = self.locate(found), [], {}
        for run in self._runs:
            block = None if run.start in self._recoded else found.block(places[run])
            if block is not None:
                blocks.append(columns.as_numbers(block))
                continue
            for at, place in enumerate(places[run], run.start):
                is_coded = at in self.alphabets and at in self._recoded
                read[at] = column = found.coded(place) if is_coded else found.column(place)
                is_ready = at not in self._recoded and columns.is_numbers(column)
                blocks.append(
                    columns.as_numbers(column)
                    if is_ready
                    else self.encode_column(at, column, found)
                )
        return blocks + [
            self._indicators(at, own, read[at], found, "X")
            for at, own in self.levels.items()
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
        if index not in self.emitted and (own := self.levels.get(index)):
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
        for at, own in self.levels.items():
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
            if own := self.levels.get(at):
                table[:, self.terms([at])] = self._indicators(at, own, column, future, "future")
        return table
