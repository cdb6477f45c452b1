"""Per-row results as the tables that scikit-learn's `set_output` asks for."""

import importlib
import sys
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from .. import _checks as checks
from .._types import Array
from .sequences import Sequences

if TYPE_CHECKING:
    from typing_extensions import Self

OUTPUTS = ("default", "pandas", "polars")


class HasOutput:
    """An estimator whose per-row results may be tables."""

    # scikit-learn's clone carries over an attribute of this name. It is replaced, never changed.
    _sklearn_output_config: Mapping[str, str] = {}

    def set_output(self, *, transform: str | None = None) -> "Self":
        """Have per-row results come as "pandas" or "polars" tables, or as "default" arrays."""
        if transform is not None:
            checks.one_of(transform, "transform", OUTPUTS)
            self._sklearn_output_config = {"transform": transform}
        return self

    def _output(self) -> str:
        """Return what `transform` gives, which scikit-learn's own setting may choose."""
        sklearn = sys.modules.get("sklearn")
        default = sklearn.get_config()["transform_output"] if sklearn else "default"
        return str(self._sklearn_output_config.get("transform", default))


def _table(library: str, columns: dict[Any, Array], index: Any) -> Any:
    make = importlib.import_module(library).DataFrame
    if library == "pandas":
        return make(columns, index=index)
    # Polars reads text and nulls from a list, but not from an array of objects.
    plain = {str(name): c.tolist() if c.dtype == object else c for name, c in columns.items()}
    return make(plain, nan_to_null=True, strict=False)


def as_tables(library: str, found: Sequences | None, results: dict[Any, Array]) -> Any:
    """Return a table lined up with the rows passed in, or a list of them for several sequences."""
    if found is None:
        return _table(library, results, None)
    table, columns = found.table, [found.aligned(result) for result in results.values()]
    if table.lengths is None:
        return _table(library, dict(zip(results, columns, strict=True)), table.index)
    indexes = table.index or [None] * len(table.lengths)
    return [
        _table(library, dict(zip(results, own, strict=True)), index)
        for index, *own in zip(indexes, *columns, strict=True)
    ]


def labelled(
    library: str, found: Sequences | None, results: Array, names: Sequence[Any] | str
) -> Any:
    """Return results, in the order of the sequences, lined up with the rows that were passed.

    A table has these `names` for its columns, and one value a row makes a series of that name.
    """
    if library == "default":
        return results if found is None else found.aligned(results)
    if not isinstance(names, str):
        return as_tables(library, found, dict(zip(names, results.T, strict=True)))
    tables = as_tables(library, found, {names: results})
    return [table[names] for table in tables] if isinstance(tables, list) else tables[names]
