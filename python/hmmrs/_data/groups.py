"""Splits a table by `lengths` or `groups`, and reads what is given for each sequence."""

import numbers
from typing import Any

import numpy as np

from .. import _checks as checks
from .._types import Floats, Indices
from . import columns
from .columns import Coded, Column
from .copies import set_aside_copy
from .sequences import Sequences
from .tables import read_column


def group(found: Sequences, groups: Any) -> None:
    """Split by a column, an index level or an id for each row."""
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
        found.group_column = set_aside_copy(found, ids, groups)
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


def read_lengths(lengths: Any, rows: int) -> Indices:
    """Return the number of rows in each sequence, which must add up to `rows`."""
    try:
        given = np.asarray(lengths)
    except ValueError:
        given = np.asarray(lengths, dtype=object)
    if given.ndim != 1 or given.dtype.kind not in "iuf":
        raise TypeError("lengths must be a flat list of whole numbers, one per sequence")
    if given.dtype == np.intp and given.size:
        low, high = columns.span(given)
        if low > 0 and high <= rows == given.sum():
            return np.ascontiguousarray(given)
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
