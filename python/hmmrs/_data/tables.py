"""Reads any accepted container as a table of columns."""

import functools
import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .. import _hmmrs as engine
from .._hmmrs import MAX_FEATURES
from .._types import Array, Data, Indices, Key
from . import columns
from .columns import Coded, Column

# A step in Python for each column costs more than one copy of them all, if there are at least this
# many and they are no longer than this.
_MANY_COLUMNS = 6
_FEW_ROWS = 2048


@dataclass(eq=False, repr=False)
class Table:
    """Rows of columns, each converted only when it is asked for."""

    rows: int
    width: int
    column: Callable[[int], Column]
    names: list[str] | None = None
    # All the columns at once, where they are already one array.
    matrix: Array | None = None
    # The sequences, if the container itself separated them, and whether it was a 3-D array.
    lengths: Indices | None = None
    is_cube: bool = False
    # A date index that is not known to be in order.
    dates: Array | None = None
    # The named levels of a pandas index, which can serve as groups.
    levels: dict[str, Any] = field(default_factory=dict)
    # The pandas index, or a list of each sequence's, which per-row arguments must not contradict.
    index: Any = None
    # The container, or the first item of a list, for the types of its columns.
    source: Any = None
    # All the rows as one narwhals table or series, where they are that.
    frame: Any = None
    # The last column, if it stands for a level of the index.
    level_column: int | None = None
    # The name of a series, whose one column is still found by position.
    title: str | None = None

    def position(self, key: Key, purpose: str) -> int:
        """Return where a named or numbered column is."""
        return position(key, self.places, self.width, purpose)

    @functools.cached_property
    def places(self) -> dict[str, int] | None:
        """Where each name is."""
        return places_of(self.names)

    def block(self, places: list[int]) -> Array | None:
        """Return some columns as one matrix of numbers, if that is quicker than each in turn."""
        matrix = self.matrix
        if matrix is not None and not columns.is_numbers(matrix):
            return None
        if matrix is not None and places == list(range(places[0], places[-1] + 1)):
            return matrix[:, places[0] : places[-1] + 1]
        if len(places) < _MANY_COLUMNS or self.rows > _FEW_ROWS:
            return None
        if self.frame is None:
            return None if matrix is None else matrix[:, places]
        from .frames import block_of

        return block_of(self.frame, places)

    def read_beside(self, values: Any, name: str) -> Column:
        """Read one value for each row, by position, unless an index says otherwise."""
        self.check_beside(values, name)
        return read_column(values, name)

    def check_beside(self, values: Any, name: str) -> None:
        """Refuse values for the rows that have this table's index in another order."""
        if self.index is not None:
            from .frames import is_reordering

            if is_reordering(values, self.index):
                raise ValueError(
                    f"{name} has the index of X in another order: write {name}.loc[X.index] to "
                    f"pair them by index, or {name}.to_numpy() to pair them by position"
                )


def places_of(names: list[str] | None) -> dict[str, int] | None:
    """Return where each name first is among some columns, if they have names."""
    if names is None:
        return None
    places: dict[str, int] = {}
    for at, name in enumerate(names):
        places.setdefault(name, at)
    return places


def position(key: Key, places: dict[str, int] | None, width: int, purpose: str) -> int:
    """Return where a key is among some columns: by name if it is one, and else by position."""
    if places is not None and str(key) in places:
        return places[str(key)]
    if isinstance(key, int) and 0 <= key < width:
        return key
    found = f"{width} unnamed columns" if places is None else f"the columns {list(places)[:30]}"
    raise ValueError(f"{purpose} needs column {key!r}, but X has {found}")


def as_frame(value: Any) -> Any | None:
    """Return a table or series of a data frame library as narwhals sees it, and else None."""
    # Asking takes an import, which plain values and arrays are spared.
    if not any(hasattr(type(value), name) for name in ("to_numpy", "columns")):
        return None
    from .frames import wrapped

    return wrapped(value)


def is_frame(value: Any) -> bool:
    """Say whether this is a table or series of a data frame library."""
    return as_frame(value) is not None


def read_table(X: Data, width: int | None = None) -> Table:
    """Read `X`. The `width` that the model needs, if known, settles what nested lists mean."""
    if isinstance(X, Table):
        return X
    table = _from_any(X, width)
    is_list = isinstance(X, list | tuple) and len(X) > 0
    table.source = X._asdict() if hasattr(type(X), "_asdict") else X[0] if is_list else X
    return table


def _from_any(X: Data, width: int | None) -> Table:
    if isinstance(X, np.ndarray):
        return _from_array(X)
    if isinstance(X, str):
        return _single(columns.from_text(X))
    if hasattr(type(X), "_asdict"):
        return _from_mapping(X._asdict()) if any(map(_is_sequence, X)) else _from_records([X])
    if isinstance(X, list | tuple):
        return _from_list(X, width)
    if (frame := as_frame(X)) is not None:
        return _from_frame(frame)
    if isinstance(X, Mapping):
        return _from_mapping(X)
    if "GroupBy" in type(X).__name__:
        raise TypeError("X is a grouped table: pass the table itself, and its key as groups=")
    if hasattr(X, "__array__"):
        return _from_array(np.asarray(X))
    if isinstance(X, Iterable) and not isinstance(X, set | frozenset) and not hasattr(X, "tocsr"):
        return _from_list(list(X), width)
    raise TypeError(f"X is a {type(X).__name__}: expected a dense array, a table or a list of them")


def read_column(values: Any, name: str) -> Column:
    """Read one value per row, given flat or as one list per sequence."""
    if type(values) is np.ndarray and values.ndim == 1 and columns.is_numbers(values):
        return values
    return _one_column(values, name).column(0)


def _one_column(values: Any, name: str) -> Table:
    try:
        table = read_table(values, 1)
    except TypeError:
        raise TypeError(
            f"{name} is {values!r}: expected a column name or one value per row"
        ) from None
    if table.width != 1:
        raise ValueError(f"{name} has {table.width} columns: expected one value per row")
    return table


def categories(table: Table, at: int) -> list[Any] | None:
    """Return a categorical column's categories, none if they have no order, or else None."""
    source = table.source
    if isinstance(source, Mapping):
        source, at = next(itertools.islice(source.values(), at, None), None), 0
    if (frame := as_frame(source)) is None:
        return None
    from . import frames

    return frames.categories(
        frame.get_column(frame.columns[at]) if hasattr(frame, "columns") else frame
    )


def _single(column: Column) -> Table:
    return Table(columns.length(column), 1, lambda _: column)


def _from_array(array: Array) -> Table:
    if array.dtype.names and array.ndim == 1:
        return _from_mapping({name: array[name] for name in array.dtype.names})
    array = columns.unmasked(array)
    if array.dtype == object and array.ndim == 1 and array.size and _is_sequence(array[0]):
        return _from_arrays(items := list(array)) or _from_sequences(items)
    if not 1 <= array.ndim <= 3:
        raise ValueError(
            f"X has {array.ndim} dimensions: expected (rows,), (rows, columns) or (sequences, "
            "rows, columns)"
        )
    if array.ndim == 3:
        count, rows, width = array.shape
        table = _from_array(array.reshape(count * rows, width))
        table.lengths, table.is_cube = np.full(count, rows), True
        return table
    matrix = array[:, None] if array.ndim == 1 else array
    return Table(len(matrix), matrix.shape[1], lambda at: matrix[:, at], matrix=matrix)


def _from_mapping(mapping: Mapping[Any, Any]) -> Table:
    keys = list(mapping)
    if not keys:
        return _single(np.empty(0))
    first = _one_column(mapping[keys[0]], f"column {keys[0]!r}")

    @functools.cache
    def column(at: int) -> Column:
        name = f"column {keys[at]!r}"
        found = first.read_beside(mapping[keys[at]], name) if at else first.column(0)
        if (rows := columns.length(found)) != first.rows:
            raise ValueError(f"the columns of X differ in length: {sorted([rows, first.rows])}")
        return found

    names = list(map(str, keys))
    return Table(first.rows, len(keys), column, names, dates=first.dates, index=first.index)


def _from_records(items: Sequence[Any]) -> Table:
    """Read rows that are dicts or named tuples."""
    rows = [item if isinstance(item, Mapping) else item._asdict() for item in items]
    keys = list(dict.fromkeys(itertools.chain.from_iterable(rows)))
    # pandas' itertuples puts the index first, and that is no column.
    if type(items[0]).__name__ == "Pandas" and keys[:1] == ["Index"]:
        del keys[0]

    @functools.cache
    def column(at: int) -> Column:
        return read_column([row.get(keys[at]) for row in rows], f"column {keys[at]!r}")

    return Table(len(rows), len(keys), column, list(map(str, keys)))


def _from_frame(frame: Any) -> Table:
    from . import frames

    if not hasattr(frame, "columns"):
        table = _single(frames.column(frame))
        table.title = frame.name if isinstance(frame.name, str) and frame.name else None
    else:
        labels = frame.columns
        table = Table(
            len(frame), len(labels), lambda at: frames.column_of(frame, labels[at]), _names(labels)
        )
    table.frame, table.index = frame, (index := frames.index_of(frame))
    if index is not None:
        levels = [index.get_level_values(at) for at in range(index.nlevels)]
        table.dates = frames.dates(levels)
        table.levels = {level.name: level for level in levels if isinstance(level.name, str)}
    return table


def _names(labels: list[Any]) -> list[str] | None:
    return None if labels == list(range(len(labels))) else list(map(str, labels))


def _is_sequence(item: Any) -> bool:
    if isinstance(item, str | bytes | float | int | np.generic) or item is None:
        return False
    return isinstance(item, Sequence | Mapping) or is_frame(item) or getattr(item, "ndim", 0) > 0


def _from_list(items: Sequence[Any], width: int | None) -> Table:
    if not items or not _is_sequence(items[0]):
        column = columns.from_lists([items], len(items))
        if isinstance(column, Coded) or column.dtype == object:
            _refuse_mixed(column.values if isinstance(column, Coded) else items)
        return _single(column)
    if (lengths := engine.lengths(items)) is not None:
        return _from_nested(items, lengths, width)
    if (table := _from_arrays(items)) is not None:
        return table
    kinds = _refuse_mixed(items)
    if all(issubclass(kind, Mapping) or hasattr(kind, "_asdict") for kind in kinds):
        first = items[0].values() if isinstance(items[0], Mapping) else items[0]
        return _from_sequences(items) if any(map(_is_sequence, first)) else _from_records(items)
    if all(issubclass(kind, list | tuple) for kind in kinds):
        return _from_list(list(map(tuple, items)), width)
    return _from_sequences(items)


def _refuse_mixed(items: Sequence[Any]) -> set[type]:
    """Return the types of some items, which must be all single values or all sequences."""
    kinds = set(map(type, items))
    samples = {type(item): item for item in items}.values() if len(kinds) > 1 else ()
    if len(set(map(_is_sequence, samples))) > 1:
        raise ValueError(
            "X mixes single values with lists or arrays: pass values, or sequences of them"
        )
    return kinds


def _from_nested(items: Sequence[Any], lengths: Indices, width: int | None) -> Table:
    """Read plain lists or tuples, which are rows or sequences."""
    size, count = int(lengths.max()), int(lengths.sum())
    if not size or (items[0] and _is_sequence(items[0][0])):
        return _from_lists_of_rows(items, lengths) or _from_sequences(items)
    if count < size * len(items) or (width == 1 and size > 1):
        table = _single(columns.from_lists(items, count))
        table.lengths = lengths
        return table
    if width is None and size > 1:
        raise ValueError(
            f"X is {len(items)} plain lists of {size} values, which could be rows or sequences: "
            "write np.array(X) for rows, or [np.array(x) for x in X] for sequences"
        )
    if size > MAX_FEATURES:
        # Only a model that picks its columns can read so many, so the rest are never converted.
        return Table(len(items), size, lambda at: columns.from_list([row[at] for row in items]))
    return _from_array(columns.from_rows(items, size))


def _from_lists_of_rows(items: Sequence[Any], lengths: Indices) -> Table | None:
    """Read sequences all at once, if their rows are plain lists of as many numbers."""
    rows = list(itertools.chain.from_iterable(items))
    widths = engine.lengths(rows)
    if widths is None or not lengths.all() or not 0 < widths.min() == widths.max() <= MAX_FEATURES:
        return None
    values = engine.numbers(rows, int(widths.sum()))
    return None if values is None else _in_sequences(values.reshape(len(rows), -1), lengths)


def _from_arrays(items: Sequence[Any]) -> Table | None:
    """Read sequences all at once, if they are arrays that differ only in length."""
    first = items[0]
    if type(first) is not np.ndarray or first.ndim > 2 or first.dtype == object or _is_vast(first):
        return None
    joined = engine.joined(items)
    return None if joined is None else _in_sequences(*joined)


def _from_frames(items: list[Any]) -> Table | None:
    """Read sequences all at once, if they are tables or series that are alike."""
    if not is_frame(first := items[0]) or _is_vast(first) or len(set(map(type, items))) > 1:
        return None
    from . import stacks

    if (joined := stacks.as_matrix(items)) is not None:
        table = _in_sequences(*joined)
        table.names = _names(first.columns.tolist()) if first.ndim > 1 else None
        table.index = [item.index for item in items]
        return table
    if (whole := stacks.stacked(items)) is None:
        return None
    return _in_sequences(whole, np.fromiter(map(len, items), np.intp, len(items)))


def _is_vast(item: Any) -> bool:
    """Say whether a sequence has so many columns that only some can be read, and so be copied."""
    shape: Any = getattr(item, "shape", ())
    return len(shape) > 1 and shape[1] > MAX_FEATURES


def _in_sequences(whole: Any, lengths: Indices) -> Table:
    table = read_table(whole)
    table.lengths = lengths
    return table


def _from_sequences(items: Sequence[Any]) -> Table:
    """Join sequences, each of which is anything that is one sequence on its own."""
    if (table := _from_frames(list(items))) is not None:
        return table
    parts = [read_table(item, 0) for item in items]
    first = parts[0]
    for index, part in enumerate(parts):
        if part.lengths is not None:
            raise ValueError(
                f"sequence {index} of X is itself several sequences, or has ragged rows"
            )
        if part.rows == 0:
            raise ValueError(f"sequence {index} of X is empty: leave it out")
        if part.width != first.width:
            raise ValueError(
                f"sequence {index} of X has {part.width} columns but sequence 0 has {first.width}"
            )

    def column(at: int) -> Column:
        places = (
            part.position(first.names[at], "a sequence") if first.names and part.names else at
            for part in parts
        )
        return columns.joined(
            [part.column(place) for part, place in zip(parts, places, strict=True)]
        )

    lengths = np.array([part.rows for part in parts])
    table = Table(int(lengths.sum()), first.width, column, first.names, lengths=lengths)
    if all(part.index is not None for part in parts):
        table.index = [part.index for part in parts]
    if any(part.dates is not None for part in parts):
        table.dates = np.concatenate(
            [np.zeros(part.rows) if part.dates is None else part.dates for part in parts]
        )
    return table
