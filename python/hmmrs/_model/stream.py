"""A live sequence."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .. import _checks as checks
from .. import _hmmrs as engine
from .._configured import public
from .._data import columns
from .._data.levels import level
from .._data.reading import read_sequences
from .._data.tables import is_frame
from .._resources import call_with
from .._storage.stored import Body, Stored
from .._storage.values import Codec
from .._types import Array, Data, Floats
from .bodies import decode_fitted, encode_fitted
from .fitted import Fitted
from .forecast import Forecast

_NUMBERS = frozenset({float, int, np.float64, np.float32, np.int64, np.int32})


@public
class Stream(Stored):
    """Filters and decodes one sequence as its rows arrive, at a constant cost a row.

    Make one with `model.stream()`. It keeps the values that the model had then. A row that is
    refused leaves it as it was. It can be saved or pickled and then resumed, and belongs to one
    thread at a time.
    """

    _document = "stream"

    def __init__(self, fitted: Fitted, stream: engine.Stream, n_jobs: int | None = None) -> None:
        self._fitted, self._stream, self._n_jobs = fitted, stream, n_jobs
        self._schema = schema = fitted.schema
        self._takes_value = schema.takes_matrix and schema.width == 1
        self._codes = schema.alphabets[0].codes if schema.width == 1 and schema.alphabets else {}

    def _body(self, codec: Codec) -> Body:
        return {"model": encode_fitted(self._fitted, codec), "state": self._stream}

    @classmethod
    def _attributes(cls, body: Body, codec: Codec) -> dict[str, Any]:
        return vars(Stream(decode_fitted(body["model"], codec), body["state"]))

    def update(self, row: Any) -> Floats:
        """Add one row and return the (K,) probabilities of the states given all rows so far.

        A row is a value, a list or array of them, or a dict by column name. None is a missing row.
        """
        kind = type(row)
        if kind in _NUMBERS and self._takes_value:
            return self._stream.update_value(row)
        if (kind is str or kind is int) and row in self._codes:
            return self._stream.update_value(self._codes[row])
        values = (
            row.tolist()
            if kind is np.ndarray and row.ndim == 1 and row.dtype.kind in "fiu"
            else row
        )
        if (
            type(values) in (list, tuple)
            and self._schema.takes_matrix
            and _NUMBERS.issuperset(map(type, values))
        ):
            return self._stream.update_row(values)
        return self._stream.update_row(self._encode(values))

    def _encode(self, row: Any) -> list[float]:
        alphabets, values = self._schema.alphabets, self._values(row)
        terms: list[float] = []
        for at, own in self._schema.levels.items():
            code = own.code(level(values[at]))
            if code < 0:
                raise self._refusal(at, values[at], own.remedy(values[at]))
            terms += [code == each if code >= 0 else code for each in range(1, own.size)]
            if at not in self._schema.emitted:
                values[at] = code
        for at, value in enumerate(values):
            if at in alphabets:
                try:
                    values[at] = alphabets[at].code(columns.plain(value))
                except TypeError:
                    raise self._refusal(at, value, "expected one symbol") from None
                if values[at] < 0:
                    raise self._refusal(at, value, alphabets[at].remedy(value))
            elif type(value) not in _NUMBERS:
                try:
                    values[at] = columns.as_number(value)
                except columns.NotNumbersError:
                    raise self._refusal(at, value, "expected a number") from None
        return values + terms

    def _refusal(self, at: int, value: Any, remedy: str) -> ValueError:
        column = self._schema.label(at)
        return ValueError(f"row {self.n_rows} has {value!r} in column {column}: {remedy}")

    def _values(self, row: Any) -> list[Any]:
        """Return one value for each of the engine's columns."""
        schema = self._schema
        if columns.is_missing(row):
            return [None] * len(schema.positions)
        if is_frame(row) and hasattr(row, "columns"):
            raise TypeError("update takes one row: pass a table to extend")
        if hasattr(row, "_asdict") and schema.names:
            row = row._asdict()
        if isinstance(row, Mapping) or (hasattr(row, "items") and schema.names):
            named = {str(name): value for name, value in row.items()}
            if schema.names and not schema.unnamed:
                if absent := [name for name in schema.names if name not in named]:
                    raise ValueError(
                        f"the row has no {absent[0]!r}: give every column, "
                        "with None if it is missing"
                    )
                return [named[name] for name in schema.names]
            covariates = (schema.names or [])[schema.unnamed :]
            row = [value for name, value in named.items() if name not in covariates] + [
                named[name] for name in covariates if name in named
            ]
        is_one = (
            isinstance(row, str | bytes)
            or not hasattr(row, "__iter__")
            or getattr(row, "ndim", 1) == 0
        )
        values = [row] if is_one or (type(row) is tuple and row in self._codes) else list(row)
        if len(values) == schema.width:
            return [values[position] for position in schema.positions]
        if schema.names and len(values) == len(schema.names):
            return values
        raise ValueError(
            f"a row has {len(values)} values but the model reads {schema.width}: "
            "pass several rows to extend"
        )

    def extend(self, rows: Data) -> Floats:
        """Add rows and return their (N, K) filtered probabilities. If one is refused, all are."""
        if hasattr(rows, "__len__") and len(rows) == 0:
            return np.empty((0, self._fitted.states.size))
        found = read_sequences(rows, width=0, known=self._schema)
        if found.lengths is not None:
            if found.ids is not None or (found.lengths != self._schema.width).any():
                raise ValueError(
                    "a stream is one sequence: pass the rows of one group, as one array or table"
                )
            found = read_sequences(np.array(rows))
        blocks = self._schema.encode(found)
        table = blocks[0] if len(blocks) == 1 and blocks[0].ndim == 2 else np.column_stack(blocks)
        return self._stream.extend(np.asarray(table, np.float64), call_with(self._n_jobs))

    def forecast(self, steps: int, *, future: Data = None) -> Forecast:
        """Return the `Forecast` of the next `steps` rows, with `future` as their covariates."""
        steps = checks.whole(steps, "steps", 1)
        found = self._stream.forecast(steps, self._fitted.future(future, steps))
        return Forecast(found, self._fitted, call_with(self._n_jobs))

    def decided(self) -> Array:
        """Return the states of the best path that have become final since the last call."""
        return self._fitted.states.decode(self._stream.decided())

    def flush(self) -> Array:
        """Return the states of all rows not yet returned, by the path that is best now."""
        return self._fitted.states.decode(self._stream.flush())

    @property
    def log_likelihood(self) -> float:
        """The log-likelihood of all rows so far."""
        return self._stream.log_likelihood

    @property
    def last_score(self) -> float:
        """The last row's log-likelihood given the earlier ones, or NaN if nothing was observed."""
        return self._stream.last_score

    @property
    def n_rows(self) -> int:
        """The number of rows so far."""
        return self._stream.rows
