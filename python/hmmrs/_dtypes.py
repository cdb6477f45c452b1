"""What the types of a container's columns say, which their values alone do not."""

from collections.abc import Mapping
from typing import Any

from ._tables import is_frame
from ._types import Data


def first_sequence(X: Data) -> Data:
    """Return the first of a list of sequences, the first of a list of rows, or else the table."""
    if hasattr(type(X), "_asdict"):
        return X._asdict()
    return X[0] if isinstance(X, list | tuple) else X


def as_frame(X: Data) -> Any:
    """Return a table or series of a data frame library as a narwhals table, and else None."""
    if not is_frame(X):
        return None
    from ._frames import wrapped

    frame = wrapped(X)
    return frame if hasattr(frame, "columns") else frame.alias("").to_frame()


def not_numeric(frame: Any) -> list[int]:
    """Return where the columns of a narwhals table are that hold neither numbers nor booleans."""
    if frame.implementation.is_pandas_like():
        # The schema of a wide pandas table takes many times as long as its own types.
        dtypes = frame.to_native().dtypes.tolist()
        return [at for at, dtype in enumerate(dtypes) if dtype.kind not in "fiub"]
    dtypes = frame.schema.dtypes()
    return [at for at, dtype in enumerate(dtypes) if not (dtype.is_numeric() or dtype.is_boolean())]


def categories(X: Data, position: int) -> list[Any] | None:
    """Return a categorical column's categories, none if they have no order, or else None."""
    source = first_sequence(X)
    if isinstance(source, Mapping):
        source, position = list(source.values())[position], 0
    if (frame := as_frame(source)) is None:
        return None
    import narwhals.stable.v2 as nw

    series = frame.get_column(frame.columns[position])
    if isinstance(series.dtype, nw.Enum):
        return list(series.dtype.categories)
    if series.dtype != nw.Categorical:
        return None
    # Polars lists the categories of the whole process, in the order that it met them.
    return [] if series.implementation.is_polars() else series.cat.get_categories().to_list()
