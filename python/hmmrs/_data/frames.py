"""Columns of pandas, Polars and PyArrow objects, through narwhals."""

import re
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from .._types import Array
from . import columns
from .columns import Coded, Column

_is = nw.dependencies

_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")

# A column is taken to be in long runs if its first rows have no more than a few.
_HEAD = 4096
_FEW_RUNS = _HEAD // 4

# As Polars names them, and Arrow in lower case.
_NUMBER_TYPES = (
    *("Boolean", "Float32", "Float64"),
    *(f"{kind}{bits}" for kind in ("Int", "UInt") for bits in (8, 16, 32, 64)),
)


def promoted(value: Any) -> Any:
    """Return a library's bare array or index as its series, which is what narwhals reads."""
    pd, pa = _is.get_pandas(), _is.get_pyarrow()
    if pd and isinstance(value, pd.Index | pd.api.extensions.ExtensionArray):
        return pd.Series(value.to_flat_index() if isinstance(value, pd.MultiIndex) else value)
    if pa and isinstance(value, pa.Array):
        return pa.chunked_array([value])
    if pa and isinstance(value, pa.RecordBatch):
        return pa.Table.from_batches([value])
    return value


def wrapped(value: Any) -> Any:
    """Return a narwhals frame or series, or None if the value is neither."""
    native = promoted(nw.to_native(value, pass_through=True))
    if _is.is_polars_lazyframe(native):
        raise TypeError("X is a LazyFrame: call .collect() on it first")
    if _is.is_dask_dataframe(native):
        raise TypeError("X is a Dask table: call .compute() on it, or use hmmrs.distributed")
    found = nw.from_native(native, eager_only=True, allow_series=True, pass_through=True)
    return None if found is native else found


def column(series: Any) -> Column:
    """Return a narwhals series as an array, with NaN or None for nulls, or as codes.

    Numbers come as codes only from a categorical type, whose levels keep their order.
    """
    native, dtype = series.to_native(), series.dtype
    if isinstance(getattr(native, "dtype", None), np.dtype):
        return np.asarray(native)
    if dtype in (nw.Categorical, nw.Enum):
        return _categories(series)
    if dtype.is_float():
        return np.asarray(series.to_numpy())
    is_wide = dtype.is_decimal() or dtype in (nw.Int128, nw.UInt128)
    if (dtype.is_integer() or dtype.is_boolean()) and not (is_wide or series.null_count()):
        return np.asarray(series.to_numpy())
    if dtype.is_numeric():
        return _exact_numbers(series)
    if series.null_count() == len(series):
        return np.full(len(series), np.nan)
    if dtype == nw.Object():
        return np.asarray(series.to_numpy())
    if dtype in (nw.List, nw.Array) and not series.implementation.is_polars():
        # Arrow cannot hash lists.
        return np.fromiter(series.to_list(), object, len(series))
    found = _factorized(series)
    if set(map(type, found.values)) <= {int, float}:
        return columns.from_list([*found.values, np.nan])[found.codes]
    return found


def column_of(frame: Any, label: Any) -> Column:
    """Return one column of a narwhals table."""
    # Wrapping a series takes several times as long as scoring a few rows.
    if frame.implementation.is_pandas():
        native = frame.to_native()[label]
        if isinstance(native.dtype, np.dtype):
            return np.asarray(native.values)
    return column(frame.get_column(label))


def values_of(frame: Any, label: Any) -> Any:
    """Return one column of a narwhals table in its library's quickest form to slice."""
    if not frame.implementation.is_pandas():
        return frame.get_column(label)
    native = frame.to_native()[label]
    if getattr(native.dtype, "tz", None):
        return np.asarray(native.array.tz_convert(None))
    return native.values if isinstance(native.dtype, np.dtype) else native.array


def times_of(series: Any) -> tuple[Array, Any] | None:
    """Return a narwhals series of dates or spans as NumPy's, in UTC, with any time zone."""
    native = series.to_native()
    if str(getattr(native, "dtype", "")).startswith("period"):
        return native.dt.to_timestamp().to_numpy(), None
    if series.dtype not in (nw.Datetime, nw.Date, nw.Duration):
        return None
    zone = None
    if getattr(series.dtype, "time_zone", None):
        known = series.drop_nulls() if series.null_count() else series
        zone = known[:1].to_list()[0].tzinfo if len(known) else None
    if series.implementation.is_pandas_like():
        unit = getattr(series.dtype, "time_unit", "D")
        return native.to_numpy(f"{'m' if series.dtype == nw.Duration else 'M'}8[{unit}]"), zone
    return native.to_numpy(), zone


def _exact_numbers(series: Any) -> Array:
    """Return integers or decimals as floats, unless that would round or merge any as ids."""
    if series.dtype.is_decimal():
        cast = series.cast(nw.Float64())
        floats, is_exact = np.asarray(cast.to_numpy()), cast.n_unique() == series.n_unique()
    elif series.implementation.is_polars():
        floats, is_exact = series.cast(nw.Float64()).to_numpy(), True
    else:
        floats, is_exact = np.asarray(series.to_numpy(), np.float64), True
    if is_exact and not columns.may_round(floats):
        return np.asarray(floats)
    return np.fromiter(series.to_list(), object, len(series))


def _categories(series: Any) -> Coded:
    native = series.to_native()
    if series.implementation.is_polars():
        if series.dtype == nw.Enum:
            codes = native.to_physical().cast(nw.get_native_namespace(series).Int64).fill_null(-1)
            return Coded(codes.to_numpy(), list(series.dtype.categories))
        return _factorized(series.cast(nw.String()))
    if series.implementation.is_pandas_like():
        if hasattr(native, "cat"):
            codes, levels = native.cat.codes.to_numpy(), native.cat.categories.tolist()
            return columns.with_missing(Coded(codes, levels))
        native = promoted(series.to_arrow())
    # Each chunk has a dictionary of its own, in which a value may be listed twice.
    chunks = [_from_dictionary(chunk) for chunk in native.chunks]
    return columns.coded(columns.joined([*chunks, Coded(np.empty(0, np.intp), [])]))


def _from_dictionary(encoded: Any) -> Coded:
    codes = encoded.indices.cast("int64").fill_null(-1).to_numpy()
    return columns.with_missing(Coded(codes, encoded.dictionary.to_pylist()))


def _factorized(series: Any) -> Coded:
    """Return codes by each library's own hashing, which is many times faster than Python's."""
    native = series.to_native()
    if series.implementation.is_pandas_like():
        codes, values = native.factorize()
        return columns.with_missing(Coded(codes, values.tolist()))
    if series.implementation.is_pyarrow():
        return _from_dictionary(native.combine_chunks().dictionary_encode())
    # Ids and labels come in runs, which Polars finds more quickly than it hashes.
    if len(native) <= _HEAD or series.dtype != nw.String or len(native[:_HEAD].rle()) > _FEW_RUNS:
        return _polars_codes(native)
    lengths, runs = native.rle().struct.unnest()
    codes, values = _polars_codes(runs)
    return Coded(codes.repeat(lengths.to_numpy()), values)


def _polars_codes(native: Any) -> Coded:
    values = native.drop_nulls().unique().sort()
    if not len(values):
        return Coded(np.full(len(native), -1), [])
    codes = native.replace_strict(values, np.arange(len(values)), default=-1)
    return columns.with_missing(Coded(codes.to_numpy(), values.to_list()))


def not_numeric(frame: Any) -> list[int]:
    """Return where the columns of a narwhals table are that hold no plain numbers or booleans."""
    # narwhals takes many times as long to give the types of a wide table as its library does.
    native = frame.to_native()
    if frame.implementation.is_pandas_like():
        return [at for at, dtype in enumerate(native.dtypes.tolist()) if dtype.kind not in "fiub"]
    module = nw.get_native_namespace(frame)
    if frame.implementation.is_polars():
        plain = {getattr(module, name) for name in _NUMBER_TYPES}
        return [at for at, dtype in enumerate(native.dtypes) if type(dtype) not in plain]
    plain = {module.type_for_alias(name.lower()).id for name in _NUMBER_TYPES}
    return [at for at, dtype in enumerate(native.schema.types) if dtype.id not in plain]


def block_of(frame: Any, places: list[int]) -> Array | None:
    """Return columns of a narwhals table as one matrix, if they all hold plain numbers."""
    part = frame if places == list(range(frame.shape[1])) else frame[:, places]
    if not_numeric(part):
        return None
    native = part.to_native()
    if part.implementation.is_pyarrow():
        found = np.array([each.to_numpy() for each in native.columns]).T
    elif part.implementation.is_polars():
        found = native.to_numpy()
    else:
        found = native.to_numpy(np.float64, na_value=np.nan)
    # Booleans with nulls come as objects.
    return found if columns.is_numbers(found) else None


def categories(series: Any) -> list[Any] | None:
    """Return a categorical series' categories, none if they have no order, or else None."""
    if isinstance(series.dtype, nw.Enum):
        return list(series.dtype.categories)
    if series.dtype != nw.Categorical:
        return None
    # Polars lists the categories of the whole process, in the order that it met them.
    return [] if series.implementation.is_polars() else series.cat.get_categories().to_list()


def index_of(frame: Any) -> Any | None:
    """Return the index of a narwhals frame or series, if its library has them."""
    return nw.maybe_get_index(frame)


def is_reordering(values: Any, index: Any) -> bool:
    """Say whether a pandas container has the labels of an index, but in another order.

    A list of indexes stands for them end to end.
    """
    native = nw.to_native(values, pass_through=True)
    if not (_is.is_pandas_like_series(native) or _is.is_pandas_like_dataframe(native)):
        return False
    own, index = native.index, index[0].append(index[1:]) if isinstance(index, list) else index
    if len(own) != len(index) or own.nlevels != index.nlevels or own.equals(index):
        return False
    return bool(own.isin(index).all() and index.isin(own).all())


def dates(levels: list[Any]) -> Array | None:
    """Return the ranks of an index's only level of dates, unless they never run backward."""
    dated = [level for level in levels if _has_dates(level)]
    if len(dated) != 1 or dated[0].is_monotonic_increasing:
        return None
    (level,) = dated
    if level.dtype.kind == "O" and isinstance(level.dropna()[0], str):
        level = _is.get_pandas().to_datetime(level, format="ISO8601", utc=True, errors="coerce")
    try:
        ranks, _ = level.factorize(sort=True)
    except TypeError as error:
        raise ValueError(
            f"the index of X mixes dates with values that cannot be ordered among them ({error}): "
            "convert it with pandas.to_datetime, or drop it"
        ) from None
    return np.where(ranks < 0, np.nan, ranks)


def _has_dates(level: Any) -> bool:
    if level.dtype.kind not in "OU":
        return level.dtype.kind in "mM"
    first = level[:1] if not level[:1].hasnans else level.dropna()[:1]
    if first.inferred_type == "string":
        # A file's dates are text unless its reader was told to parse them.
        return any(map(_ISO_DATE.match, first))
    return first.inferred_type in ("date", "datetime", "period", "timedelta")
