"""Refuses rows that leave it in doubt whether an exact state was entered.

An entry to an exact state is a density, which cannot be added to the chance of another state. So
the engine takes a row that allows any other state to mean that there has been no entry yet.
"""

import numpy as np

from .._data.ends import blank_ends
from .._data.grid import Grid
from .._data.schema import Schema
from .._types import Array, Batch, Described


def check_exact(described: Described, schema: Schema, grid: Grid, batch: Batch) -> None:
    """Check data that is to be scored or fitted. Any labels are its last block."""
    if not (exact := described["transitions"].get("exact")):
        return
    is_labelled = grid.found.labels is not None
    lasts, is_blank = blank_ends(batch, schema.emitted)
    if is_labelled and (labels := batch.blocks[-1]).ndim == 1:
        is_blank &= np.isnan(labels[lasts])
    elif is_labelled:
        is_blank &= ~labels[lasts].any(axis=1)
        _check_sets(labels > -np.inf, exact, grid)
    # Before a later observation, a blank row means the same however it is read.
    if (is_blank := is_blank & (grid.found.sizes > 1)).any():
        row = int(grid.found.sizes.cumsum()[is_blank.argmax()]) - 1
        raise ValueError(
            f"nothing is observed in {grid.place(row)}, which ends its sequence, and y rules out "
            "no state there. With exact=, that could mean that no exact state had been entered by "
            "then, or nothing at all: give y the set of the other states there, or drop the row"
        )


def _check_sets(allowed: Array, exact: list[int], grid: Grid) -> None:
    others = np.delete(allowed, exact, axis=1)
    is_mixed = allowed[:, exact].any(axis=1) & others.any(axis=1) & ~allowed.all(axis=1)
    if is_mixed.any():
        raise ValueError(
            f"y allows both an exact state and another in {grid.place(int(is_mixed.argmax()))}: "
            "an entry whose time is known is not in doubt, so take that state out of the set, or "
            "out of exact="
        )
