"""One label for each row, such as a path of states, and its runs."""

from typing import Any

import numpy as np

from .._types import Array, Data, Indices
from . import columns
from .alphabet import Alphabet
from .columns import Coded, Column
from .reading import read_sequences
from .sequences import Sequences


def read_path(path: Data, name: str, lengths: Any, groups: Any) -> tuple[Sequences, Coded]:
    """Return the sequences of a path, and its labels in their order."""
    found = read_sequences(path, lengths, groups, 1)
    if (width := found.data_width) != 1:
        raise ValueError(f"{name} has {width} columns: expected one label per row")
    return found, as_labels(found.column(found.data_columns[0]), name)


def read_beside(found: Sequences, values: Data, name: str) -> Column:
    """Return one more value for each row of some sequences, in their order."""
    if isinstance(values, np.ndarray) and found.table.is_cube:
        values = values.reshape(-1)
    column = found.table.read_beside(values, name)
    if columns.length(column) != found.table.rows:
        raise ValueError(
            f"{name} has {columns.length(column)} values for {found.table.rows} rows: "
            "pass one per row"
        )
    return found.arranged(column)


def as_labels(column: Column, name: str) -> Coded:
    """Return a column as codes of only the labels that it uses."""
    codes, values = coded = columns.coded(column)
    used = np.flatnonzero(columns.counts(coded))
    labels = [values[code] for code in used.tolist()]
    if float in set(map(type, labels)):
        example = next(label for label in labels if type(label) is float)
        raise ValueError(
            f"{name} has {example}, but a label cannot be fractional or infinite: "
            "bin such values with Discretizer"
        )
    renumbered = np.full(len(values) + 1, -1, np.int32)
    renumbered[used] = np.arange(len(used))
    return Coded(renumbered.take(codes), labels)


def label_array(column: Coded) -> Array:
    """Return the labels themselves. A missing one is NaN among numbers, and otherwise None."""
    labels = Alphabet(column.values).array
    if column.codes.min(initial=0) < 0:
        is_exact = labels.dtype.kind == "i" and not columns.may_round(labels)
        gap = np.array([np.nan if is_exact else None])
        labels = np.concatenate([labels.astype(gap.dtype), gap])
    found: Array = labels.take(column.codes)
    return found


def run_starts(codes: Array, firsts: Indices) -> Indices:
    """Return the rows that differ from the one before, or are among the `firsts`."""
    is_start = np.empty(len(codes), bool)
    is_start[1:] = codes[1:] != codes[:-1]
    is_start[firsts] = True
    return np.flatnonzero(is_start)
