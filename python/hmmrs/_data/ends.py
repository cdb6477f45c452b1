"""Reads `ended`, which tells the sequences that ended from those that were cut off."""

import numbers
from collections.abc import Mapping
from typing import Any

import numpy as np

from .._types import Array, Batch, Indices
from . import columns
from .columns import Column
from .copies import set_aside_copy
from .groups import check_order
from .sequences import Sequences


def read_ended(ended: Any, found: Sequences) -> Array:
    """Return a flag for each sequence, or for each row if that is how they were given."""
    table = found.table
    if isinstance(ended, bool | np.bool_):
        return np.full(found.count, ended)
    if isinstance(ended, str | numbers.Integral):
        at = found.set_aside(ended, "ended")
        found.ended_name = table.names[at] if table.names else None
        return _flags(found.column(at))
    if isinstance(ended, Mapping):
        ended = [ended.get(name) for name in found.names()]
    column = table.read_beside(ended, "ended")
    if (count := columns.length(column)) == table.rows > found.count:
        set_aside_copy(found, column, ended)
        return _flags(found.arranged(column))
    if count != found.count:
        raise ValueError(
            f"ended has {count} values: expected True, False, one for each of the {found.count} "
            "sequences, or a column"
        )
    check_order(ended, found.ids, "ended")
    return _flags(column)


def _flags(column: Column) -> Array:
    codes, values = columns.coded(column)
    is_valid = np.array([*(value in (0, 1) for value in values), False])[codes]
    if not is_valid.all():
        code = codes[is_valid.argmin()]
        shown = "a missing value" if code < 0 else repr(values[code])
        raise ValueError(f"ended has {shown}: expected True or False")
    flags: Array = np.array([value == 1 for value in values])[codes]
    return flags


def blank_ends(batch: Batch, emitted: list[int]) -> tuple[Indices, Array]:
    """Return each sequence's last row, and whether it has none of the `emitted` columns."""
    lasts = np.array([-1]) if batch.lengths is None else batch.lengths.cumsum() - 1
    values = [column[lasts] for block in batch.blocks for column in np.atleast_2d(block.T)]
    is_blank = np.isnan([values[at] for at in emitted]).reshape(-1, len(lasts)).all(axis=0)
    return lasts, np.asarray(is_blank)


def check_unpadded(batch: Batch, emitted: list[int]) -> None:
    """Refuse sequences whose ends count, if they seem to have been padded to one length."""
    if batch.lengths is None or np.ptp(batch.lengths) or not emitted:
        return
    if (blank := blank_ends(batch, emitted)[1].sum()) >= max(2, len(batch.lengths) / 2):
        raise ValueError(
            f"all {len(batch.lengths)} sequences have one length, and {blank} end in missing "
            "values. With endprob, such padding would count as time survived: pass a list of the "
            "sequences, each at its own length"
        )


def by_sequence(flags: Array, found: Sequences) -> Array:
    """Return the flag of each sequence's last row, if there is one for every row."""
    if len(flags) == found.count:
        return flags
    lasts: Array = flags[found.sizes.cumsum() - 1]
    if (is_early := flags & ~found.by_row(lasts)).any():
        raise ValueError(
            f"ended is true at {found.place(int(is_early.argmax()))} but not in the last row of "
            "that sequence: start a new sequence after each end"
        )
    return lasts
