"""Which columns a model reads, and how they become the engine's numbers."""

import itertools
import re
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from .._types import Array, Floats, Key
from . import columns
from .alphabet import Alphabet
from .clock import Clock
from .columns import Column
from .levels import as_levels, indicators
from .sequences import Sequences
from .tables import Table


@dataclass(frozen=True, eq=False, repr=False)
class Schema:
    """The engine's columns, in order.

    Each is found in a table by its name where both have names, and otherwise by its position among
    the `width` columns that are not groups or labels. After them come the indicators of `levels`,
    and then any `interval`.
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
    # Which of the columns holds the time, and how that is measured.
    clock: Clock | None = None
    # The columns of the fit that held its labels, if those are observations, and its ends.
    label_name: str | None = None
    ended_name: str | None = None
    # The name of the series that was fitted. It heads a summary, and nothing is matched by it.
    title: str | None = None
    # For columns of log-densities that have no names, the states that a table may name them after.
    aliases: tuple[list[int], Alphabet] | None = None

    @cached_property
    def time(self) -> int:
        """Which of the engine's columns is that of the times, or -1."""
        return self.index(self.clock.key) if self.clock else -1

    @cached_property
    def interval(self) -> int | None:
        """In continuous time, the engine's last column, which has the time into each row."""
        is_continuous = self.clock and self.clock.is_continuous
        return len(self.positions) + len(self.indicated) if is_continuous else None

    @cached_property
    def engine_width(self) -> int:
        """The number of the engine's columns. It needs one, even if nothing reads it."""
        return len(self.positions) + len(self.indicated) + (self.interval is not None) or 1

    @cached_property
    def covariates(self) -> list[int]:
        """The columns that are covariates."""
        unread = {*self.emitted, -1 if self.clock and self.clock.is_covariate else self.time}
        return [at for at in range(len(self.positions)) if at not in unread]

    @cached_property
    def takes_matrix(self) -> bool:
        """Whether a numeric array of the right width can go to the engine as it is."""
        is_plain = bool(self.emitted) and not self._recoded
        return is_plain and self.positions == list(range(self.width))

    @cached_property
    def _recoded(self) -> set[int]:
        """The columns in which a number does not stand for itself."""
        symbols = self.alphabets.items()
        coded = (at for at, own in symbols if not own.is_range or own.unknown != "raise")
        return {*self.levels, *coded, *([self.time] if self.clock else [])}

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
        if index >= len(self.positions) + len(self.indicated):
            return "interval"
        if index >= len(self.positions):
            at, level = self.indicated[index - len(self.positions)]
            return f"{self.name(at)}={level}"
        return self.names[index] if self.names else self.positions[index]

    def is_named(self, index: int) -> bool:
        """Say whether one of the engine's columns is found by its name."""
        return bool(self.names) and index >= self.unnamed

    def label(self, index: int) -> str:
        """Name one of the engine's columns in a message."""
        return repr(self.name(index))

    def numeric(self, purpose: str) -> list[int]:
        """Return the emitted columns that hold numbers, of which there must be some."""
        found = [at for at in self.emitted if at not in self.alphabets]
        if not found:
            what = "only symbols, which have no order" if self.emitted else "nothing"
            raise ValueError(
                f"this model emits {what} and so {'has ' * (not self.emitted)}no {purpose}"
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
        places, names = self._locate(found), found.table.names
        if not (self.aliases and names):
            return places
        (own, states), moved = self.aliases, list(places)
        for at, source in zip(
            own, by_state(own, [names[places[at]] for at in own], states), strict=True
        ):
            moved[at] = places[source]
        return moved

    def _locate(self, found: Sequences) -> list[int]:
        table = found.table
        by_name = self.names and table.names and (self.unnamed or table.names != self.names)
        if not self.positions or (table.width == self.width and not (found.reserved or by_name)):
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
        if self.clock and table.width - len(found.reserved) == self.width - 1:
            hint = f"one of them is the time, {self.clock.key!r}"
        elif table.lengths is not None and table.width == 1:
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

    def encode(self, found: Sequences, intervals: Floats | None = None) -> list[Array]:
        """Return the engine's blocks of columns. A stream passes `intervals` of its own."""
        places, blocks, read = self.locate(found), [], {}
        if not places:
            return [_blank(found)]
        for run in self._runs:
            if run.start == self.time and self.time not in self.covariates:
                blocks.append(_blank(found))
                continue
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
        for at, own in self.levels.items():
            if own.size > 1:
                blocks.append(self._indicators(at, own, read[at], found, "X"))
        if self.clock and self.clock.is_continuous:
            blocks.append(found.intervals(self.clock) if intervals is None else intervals)
        return blocks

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
            # Dates may be objects or text too, and then the message quotes one.
            is_time = not self.clock and bool(re.search(r"date|[Tt]ime|\d{4}-\d\d", str(error)))
            raise ValueError(
                f"column {self.label(index)} of {name} holds {error}, not numbers: drop or convert "
                "it (pandas has to_numeric), "
                + "give it to the model as time= if it orders the rows, " * is_time
                + (
                    "pass it as groups=, or give it a Categorical family in a dict of emissions"
                    if index in self.emitted
                    else "or list its levels= if it is a category"
                )
            ) from None

    def decode(self, table: Floats, times: Array | None = None) -> Array:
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
        if times is not None:
            # Among objects, NumPy would turn dates in nanoseconds into bare counts.
            is_boxed = times.dtype.kind in "mM" and len(found) > 1
            found[self.time] = np.fromiter(times, object) if is_boxed else times
        kinds = {column.dtype.kind for column in found}
        places = list(range(len(found))) if self.names else self.positions
        width = len(found) if self.names or not found else self.width
        if not (self.alphabets or self.levels or self.clock) and places == list(range(width)):
            return table[:, :width]
        mixed = np.float64 if kinds <= set("fi") else object
        rows = (
            np.full((len(table), width), np.nan, mixed)
            if width > 1
            else np.empty((len(table), 1), found[0].dtype)
        )
        for place, column in zip(places, found, strict=True):
            rows[:, place] = column
        return rows

    def covariate_table(self, found: Sequences, places: dict[int, int], name: str) -> Floats:
        """Return the engine's columns, with those that are at some `places` of a table."""
        table = np.full((found.table.rows, self.engine_width), np.nan)
        for at, place in places.items():
            column = found.column(place)
            table[:, at] = self.encode_column(at, column, found, name)
            if own := self.levels.get(at):
                table[:, self.terms([at])] = self._indicators(at, own, column, found, name)
        return table


def by_state(own: list[int], names: list[str], states: Alphabet) -> list[int]:
    """Return columns of log-densities in the order of the states, if they are named after them."""
    labels = list(map(str, states.symbols))
    if sorted(names) == sorted(labels):
        return own if names == labels else [own[names.index(label)] for label in labels]
    # Numbers can be shared by chance.
    if states.is_range or set(names).isdisjoint(labels):
        return own
    raise ValueError(
        f"the log-densities have the columns {names[:20]} for the states {labels[:20]}: name all "
        "of them after the states, or none"
    )


def _blank(found: Sequences) -> Array:
    """Return a column for the engine that nothing reads."""
    return np.full(found.table.rows, np.nan, np.float32)
