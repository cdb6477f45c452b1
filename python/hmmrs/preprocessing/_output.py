"""Per-row results as the tables that scikit-learn's `set_output` asks for."""

import importlib
from typing import Any

from .._data.sequences import Sequences
from .._types import Array

OUTPUTS = ("default", "pandas", "polars")


def as_tables(library: str, found: Sequences, results: dict[str, Array]) -> Any:
    """Return a table lined up with the rows passed in, or a list of them for several sequences."""
    make, table = importlib.import_module(library).DataFrame, found.table

    def build(columns: Any, index: Any = None) -> Any:
        named = dict(zip(results, columns, strict=True))
        if library == "pandas":
            return make(named, index=index)
        # Polars reads text and nulls from a list, but not from an array of objects.
        plain = {name: c.tolist() if c.dtype == object else c for name, c in named.items()}
        return make(plain, nan_to_null=True, strict=False)

    columns = [found.aligned(result) for result in results.values()]
    if table.lengths is None:
        return build(columns, table.index)
    return [build(sequence) for sequence in zip(*columns, strict=True)]
