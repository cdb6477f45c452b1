"""The runs of a path."""

from typing import Any

import numpy as np

from .._data.columns import Coded
from .._data.paths import label_array, read_path, run_starts
from .._types import Data


def segments(path: Data, *, lengths: Any = None, groups: Any = None) -> np.recarray[Any, Any]:
    """Return a record array of the runs of one state, with fields `state`, `start` and `end`.

    A run is `path[start:end]`. Missing rows are in no run. If the path is split into sequences,
    rows are counted within each, and a fourth field, `sequence`, has its group id or its number.
    """
    found, (codes, labels) = read_path(path, "path", lengths, groups)
    firsts = found.firsts
    starts = run_starts(codes, firsts)
    is_known = codes[starts] >= 0
    starts, ends = starts[is_known], np.append(starts[1:], len(codes))[is_known]
    sequences = firsts.searchsorted(starts, side="right") - 1
    fields = {
        "state": label_array(Coded(codes[starts], labels)),
        "start": starts - firsts[sequences],
        "end": ends - firsts[sequences],
    }
    if isinstance(found.ids, Coded):
        fields["sequence"] = label_array(found.ids)[sequences]
    elif found.lengths is not None:
        fields["sequence"] = sequences
    runs = np.empty(len(starts), [(name, field.dtype) for name, field in fields.items()])
    for name, field in fields.items():
        runs[name] = field
    return runs.view(np.recarray)
