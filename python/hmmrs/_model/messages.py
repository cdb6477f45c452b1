"""Reads the rows that reach streams, which may be dicts, and may have their times beside them."""

import contextlib
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from .._data import columns
from .._data.clock import FOR_REPEATS
from .._data.schema import Schema
from .._data.sequences import Sequences
from .._data.tables import Table, read_table
from .._types import Data

# What times that were passed beside the rows are called, if the model has no name for them.
_BESIDE = "#time"


def is_one(value: Any) -> bool:
    """Say whether this is a single value, rather than a container of them."""
    return (
        isinstance(value, str | bytes)
        or not hasattr(value, "__iter__")
        or getattr(value, "ndim", 1) == 0
    )


def lacks_names(schema: Schema) -> bool:
    """Say whether several columns are told apart only by their order."""
    return schema.unnamed > 1 if schema.names else schema.width > 1 and bool(schema.positions)


def with_names_of(found: Sequences, schema: Schema) -> Schema:
    """Return a schema that knows its columns by the names which they have in a table."""
    own = found.table.names or []
    names = [own[at] for at in schema.locate(found)]
    if not schema.names and set(names) == set(map(str, schema.positions)):
        names = list(map(str, schema.positions))
    return replace(schema, names=names, unnamed=0, aliases=None)


def no_clock() -> ValueError:
    """Return the error for times that the model would not read."""
    return ValueError("time= needs a model with time=, the column of its time stamps")


def check_keys(rows: Data, found: Sequences, schema: Schema, time: Any) -> None:
    """Refuse a list of dicts of which one lacks a column, since its key may be misspelt."""
    if not (isinstance(rows, list | tuple) and rows and isinstance(rows[0], Mapping)):
        return
    names, beside = found.table.names or [], -1 if time is None else schema.time
    needed = {names[place] for at, place in enumerate(schema.locate(found)) if at != beside}
    for at, row in enumerate(rows):
        keys = row if isinstance(row, Mapping) else getattr(row, "_fields", needed)
        if needed.difference(keys) and (absent := needed.difference(map(str, keys))):
            raise no_column(f"row {at}", min(absent))


def no_column(row: str, name: str) -> ValueError:
    """Return the error for a dict that lacks a key."""
    return ValueError(f"{row} has no {name!r}: give every column, with None if it is missing")


def with_times(rows: Data, schema: Schema, time: Any, ids: str | None = None) -> Table:
    """Return rows with a column for `time`, which is one stamp for all of them or one for each."""
    if not schema.clock:
        raise no_clock()
    table, name = read_table(rows, 0), schema.names[schema.time] if schema.names else _BESIDE
    if name in (table.names or ()):
        raise ValueError(f"the rows have their times in {name!r}, so leave out time=")
    if is_one(time):
        stamps = columns.take(
            columns.coded(np.fromiter([time], object)), np.zeros(table.rows, np.intp)
        )
    elif (count := columns.length(stamps := table.read_beside(time, "time"))) != table.rows:
        raise ValueError(
            f"there are {count} times for {table.rows} rows: pass one, or one for each"
        )
    data = [at for at in range(table.width) if not table.names or table.names[at] != ids]
    place = schema.positions[schema.time] if len(data) + 1 == schema.width else schema.time
    place = data[place] if place < len(data) else table.width
    return Table(
        table.rows,
        table.width + 1,
        lambda at: stamps if at == place else table.column(at - (at > place)),
        table.names and [*table.names[:place], name, *table.names[place:]],
        lengths=table.lengths,
        levels=table.levels,
        index=table.index,
        # This is where the time zone of a series is looked for.
        source={name if table.names else None: time},
    )


@contextlib.contextmanager
def live_advice() -> Iterator[None]:
    """Have the error for a repeated time say what to do in a stream, which takes no groups."""
    try:
        yield
    except ValueError as error:
        if (text := str(error)).endswith(FOR_REPEATS):
            advice = "pass each time once, and only those after the stream's last_time"
            error.args = (text.removesuffix(FOR_REPEATS) + advice,)
        raise
