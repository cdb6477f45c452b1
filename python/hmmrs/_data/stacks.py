"""Joins tables or series of one type, if they are alike enough to need no checks one by one."""

import contextlib
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from .. import _hmmrs as engine
from .._types import Array, Indices
from . import columns
from .frames import promoted, wrapped


def as_matrix(parts: list[Any]) -> tuple[Array, Indices] | None:
    """Return the rows and lengths of pandas objects that hold one type of number, in order.

    pandas gives up such an array in a tenth of the time that it takes to join the object.
    """
    first, is_ = parts[0], nw.dependencies
    if not (is_.is_pandas_dataframe(first) or is_.is_pandas_series(first)):
        return None
    dtype, *others = set(first.dtypes) if first.ndim > 1 and first.size else [first.values.dtype]
    if others or not isinstance(dtype, np.dtype) or dtype.kind not in "fiu":
        return None
    if not _have_one_header(parts):
        return None
    indexes = (part.index for part in parts)
    if not all(index.nlevels == 1 and index.is_monotonic_increasing for index in indexes):
        return None
    joined = engine.joined([part.values for part in parts])
    # A later table with several types has had its integers turned into floats.
    return (
        None if joined is None or (dtype.kind == "f" and columns.may_round(joined[0])) else joined
    )


def stacked(parts: list[Any]) -> Any | None:
    """Return the objects end to end, as one of their library's."""
    if isinstance(parts[0], nw.DataFrame | nw.Series):
        return None
    library = wrapped(parts[0]).implementation
    module = library.to_native_namespace()
    if library.is_polars():
        try:
            return module.concat(parts)
        except module.exceptions.PolarsError:
            return None
    if library.is_pyarrow():
        return _stacked_arrow(module, parts)
    return _stacked_pandas(module, parts) if hasattr(parts[0], "iloc") else None


def _stacked_arrow(pa: Any, parts: list[Any]) -> Any | None:
    try:
        if isinstance(parts[0], pa.RecordBatch):
            return pa.Table.from_batches(parts)
        if isinstance(parts[0], pa.Table):
            return pa.concat_tables(parts)
        chunks = [chunk for part in parts for chunk in promoted(part).chunks]
        return pa.chunked_array(chunks) if len({part.type for part in parts}) == 1 else None
    except pa.ArrowInvalid:
        return None


def _stacked_pandas(pd: Any, parts: list[Any]) -> Any | None:
    if not _have_one_header(parts):
        return None
    # pandas is slow to list each part's types, so what joining them did is judged afterwards.
    whole = pd.concat(parts)
    before, after = pd.DataFrame(parts[0]), pd.DataFrame(whole)
    pairs = zip(before.dtypes, after.dtypes, strict=True)
    is_intact = (
        before.index.dtype == after.index.dtype
        and all(isinstance(old, np.dtype) or old == new for old, new in pairs)
        and not columns.may_round(after.select_dtypes("floating").to_numpy(np.float64))
    )
    return whole if is_intact else None


def _have_one_header(parts: list[Any]) -> bool:
    """Say whether pandas objects are series, or tables with the same columns in the same order."""
    if parts[0].ndim == 1:
        return True
    headers = [part.columns for part in parts]
    if getattr(headers[0].dtype, "storage", None) == "pyarrow":
        # Arrow compares the names that it holds in a tenth of the time that pandas takes to.
        with contextlib.suppress(AttributeError, ValueError):
            headers = [header.array.__arrow_array__() for header in headers]
    return all(map(headers[0].equals, headers))
