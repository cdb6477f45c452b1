"""A live sequence."""

import contextlib
import datetime
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .. import _checks as checks
from .. import _hmmrs as engine
from .._configured import public
from .._data import columns
from .._data.levels import level
from .._data.reading import read_sequences
from .._data.sequences import Sequences
from .._data.stamps import instant
from .._data.tables import is_frame
from .._resources import call_with
from .._storage.stored import Body, Stored
from .._storage.values import Codec
from .._types import Array, Data, Floats
from . import messages
from .bodies import decode_fitted, encode_fitted
from .feed import Feed, as_matrix
from .fitted import Fitted
from .forecast import Forecast
from .future import Future
from .questions import time_question

_NUMBERS = frozenset({float, int, np.float64, np.float32, np.int64, np.int32})


@public
class Stream(Stored):
    """Filters and decodes one sequence as its rows arrive, at a constant cost a row.

    Make one with `model.stream()`. It keeps the values that the model had then. A row that is
    refused leaves it as it was. It can be saved or pickled and then resumed, and belongs to one
    thread at a time.
    """

    _document = "stream"

    def __init__(
        self,
        fitted: Fitted,
        stream: engine.Stream,
        n_jobs: int | None = None,
        feed: Feed | None = None,
    ) -> None:
        self._stream, self._n_jobs, self._feed = stream, n_jobs, feed
        if fitted.customs:
            self._stream = fitted.customs.streaming(stream, bool(feed and feed.marks.gaps))
        self._read_as(fitted)
        schema = fitted.schema
        self._takes_value = schema.takes_matrix and schema.width == 1
        self._codes = schema.alphabets[0].codes if schema.width == 1 and schema.alphabets else {}

    def _read_as(self, fitted: Fitted) -> None:
        self._fitted, self._schema = fitted, fitted.schema
        self._lacks_names = messages.lacks_names(fitted.schema)

    @contextlib.contextmanager
    def _taking(self, found: Sequences) -> Iterator[None]:
        """Let the first rows with names that are accepted name any columns that have none."""
        before = self._fitted
        if self._lacks_names and found.table.names:
            self._read_as(replace(before, schema=messages.with_names_of(found, before.schema)))
        try:
            yield
        except BaseException:
            self._read_as(before)
            raise

    @classmethod
    def _begun(cls, fitted: Fitted, lag: int | None, decode: bool, n_jobs: int | None) -> "Stream":
        lag = None if lag is None else checks.whole(lag, "lag")
        if not checks.one_of(decode, "decode", (True, False)) and lag is not None:
            raise ValueError("lag bounds the delay of decided states: leave it out, or decode")
        feed = Feed.of(fitted)
        model = fitted.marked(feed.marks) if feed else fitted.model
        return cls(fitted, model.stream(lag) if decode else model.filtering_stream(), n_jobs, feed)

    def _body(self, codec: Codec) -> Body:
        feed = self._feed and self._feed.encode(codec)
        state = getattr(self._stream, "inner", self._stream)
        return {"model": encode_fitted(self._fitted, codec), "state": state, "feed": feed}

    @classmethod
    def _attributes(cls, body: Body, codec: Codec) -> dict[str, Any]:
        fitted = decode_fitted(body["model"], codec)
        feed, fresh = body["feed"] and Feed.decode(body["feed"], codec), Feed.of(fitted)
        if (feed and feed.marks) != (fresh and fresh.marks):
            raise ValueError("its times do not match its model")
        return vars(Stream(fitted, body["state"], None, feed))

    def update(self, row: Any, *, time: Any = None, y: Any = None) -> Floats:
        """Add one row and return the (K,) probabilities of the states given all rows so far.

        A row is a value, a list or array of them, or a dict by column name. None is a missing row.
        If the model's columns have no names, the first dict gives them its keys, in its order.
        For a model with `time`, the row has its time stamp, or that is passed beside it. For one
        with no emissions, `y` is what is known of the state, unless the row has the fit's column.
        """
        if self._feed or time is not None or y is not None:
            return self._update_fed(row, time, y)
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
        if self._lacks_names and _has_keys(row):
            return self._update_naming(row, None, None)
        return self._stream.update_row(self._encode(self._values(values)))

    def _update_naming(self, row: Any, time: Any, y: Any) -> Floats:
        schema, keys = self._schema, {str(key): [0.0] for key, _ in row.items()}
        is_beside = schema.names[schema.time] not in keys if schema.names else time is not None
        table = messages.with_times(keys, schema, 0) if schema.clock and is_beside else keys
        with self._taking(read_sequences(table, width=0, picks=True)):
            return self.update(row, time=time, y=y)

    def _update_fed(self, row: Any, time: Any, y: Any) -> Floats:
        schema, feed = self._schema, self._feed
        self._check_labels(y)
        if feed is None or (time is not None and not schema.clock):
            raise messages.no_clock()
        if self._lacks_names and _has_keys(row):
            return self._update_naming(row, time, y)
        if y is None and feed.marks.weights:
            fields = row._asdict() if hasattr(row, "_asdict") else row
            if hasattr(fields, "items"):
                y = fields.get(schema.label_name)
            elif not schema.emitted and len(schema.positions) == (time is not None):
                # Such a row has nothing to hold but its label.
                row, y = None, row
        values = self._values(row, time) if schema.positions else []
        if not feed.marks.weights:
            now = values[schema.time]
            if columns.is_missing(now):
                raise self._refusal(schema.time, now, "every row needs its time")
            own = values.copy()
            own[schema.time] = now if schema.time in schema.covariates else np.nan
            found = feed.update(self._fitted, self._stream, self._encode(own), instant(now))
            if found is not None:
                return found
        filtered: Floats = self.extend(self._as_rows(values), y=None if y is None else _alone(y))[0]
        return filtered

    def _as_rows(self, values: list[Any]) -> Data:
        """Return the values of the engine's columns as a table of one row."""
        schema = self._schema
        if schema.names:
            pairs = zip(schema.names, values, strict=True)
            return {name: np.fromiter([value], object) for name, value in pairs}
        table = np.full((1, schema.width), None)
        table[0, schema.positions] = np.fromiter(values, object)
        return table

    def _check_labels(self, y: Any) -> None:
        if y is not None and not (self._feed and self._feed.marks.weights):
            raise ValueError(
                "a stream takes y only for a model with no emissions: use filter(X, y=)"
            )

    def _encode(self, values: list[Any]) -> list[float]:
        alphabets = self._schema.alphabets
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

    def _values(self, row: Any, time: Any = None) -> list[Any]:
        """Return one value for each of the engine's columns, with any `time` among them."""
        schema = self._schema
        if columns.is_missing(row):
            return [time if at == schema.time else None for at in range(len(schema.positions))]
        if is_frame(row) and hasattr(row, "columns"):
            raise TypeError("update takes one row: pass a table to extend")
        if hasattr(row, "_asdict") and schema.names:
            row = row._asdict()
        if isinstance(row, Mapping) or (hasattr(row, "items") and schema.names):
            named = {str(name): value for name, value in row.items()}
            if schema.clock and schema.names:
                _add_time(named, schema.names[schema.time], time, getattr(row, "name", None))
                time = None
            if schema.names and not schema.unnamed:
                if absent := [name for name in schema.names if name not in named]:
                    raise messages.no_column("the row", absent[0])
                return [named[name] for name in schema.names]
            covariates = (schema.names or [])[schema.unnamed :]
            row = [value for name, value in named.items() if name not in covariates] + [
                named[name] for name in covariates if name in named
            ]
        is_one = messages.is_one(row) or (type(row) is tuple and row in self._codes)
        values = [row] if is_one else list(row)
        if time is not None:
            is_whole = len(values) + 1 == schema.width
            values.insert(schema.positions[schema.time] if is_whole else schema.time, time)
        if len(values) == schema.width:
            return [values[position] for position in schema.positions]
        if schema.names and len(values) == len(schema.names):
            return values
        raise ValueError(
            f"a row has {len(values)} values but the model reads {schema.width}: "
            + ("one is the time" if schema.clock else "pass several rows to extend")
        )

    def extend(self, rows: Data, *, time: Any = None, y: Any = None) -> Floats:
        """Add rows and return their (N, K) filtered probabilities. If one is refused, all are.

        `time` and `y` are as for `update`, with an entry for each row.
        """
        self._check_labels(y)
        if hasattr(rows, "__len__") and len(rows) == 0:
            return np.empty((0, self._fitted.states.size))
        with messages.live_advice():
            found, call = self._read(rows, time, y), call_with(self._n_jobs)
            with self._taking(found):
                if not self._feed:
                    return self._stream.extend(as_matrix(self._schema.encode(found)), call)
                filtered: Floats = found.aligned(
                    self._feed.extend(self._fitted, self._stream, found, call)
                )
                return filtered

    def _read(self, rows: Data, time: Any, y: Any) -> Sequences:
        schema = self._schema
        table = rows if time is None else messages.with_times(rows, schema, time)
        found = read_sequences(table, width=0, y=y, known=schema)
        if found.lengths is None:
            messages.check_keys(rows, found, schema, time)
            return found
        if found.ids is not None or (found.lengths != schema.width).any():
            raise ValueError(
                "a stream is one sequence: pass the rows of one group, as one array or table"
            )
        return read_sequences(np.array(rows), y=y, known=schema)

    def forecast(self, steps: int | None = None, *, future: Data = None) -> Forecast:
        """Return the `Forecast` of the next `steps` rows, with `future` as for a model's."""
        fitted, feed = self._fitted, self._feed
        rows, width = Future(fitted, future, steps), fitted.described["width"]
        if feed:
            width += feed.marks.gaps + fitted.states.size * bool(feed.marks.weights)
        found = self._stream.forecast(rows.steps, rows.table(width, 0, feed.last if feed else None))
        return Forecast(found, fitted, call_with(self._n_jobs))

    def time_to(self, state: Any = None, q: ArrayLike | None = None) -> Any:
        """Return the mean time from the last row until the end or `state`, or its quantiles."""
        states, levels, is_one = time_question(self._fitted, state, q)
        times = self._stream.time_to(states, levels)
        return float(times[0]) if is_one else times

    def _check_decodes(self) -> None:
        if not self._stream.decodes:
            raise ValueError("with decode=False no states are decided: start with decode=True")

    def _labels(self, states: Array) -> Array:
        self._check_decodes()
        return self._fitted.states.decode(
            self._feed.without_blanks(states) if self._feed else states
        )

    def decided(self) -> Array:
        """Return the states of the best path that have become final since the last call."""
        return self._labels(self._stream.decided())

    def flush(self) -> Array:
        """Return the states of all rows not yet returned, by the path that is best now."""
        return self._labels(self._stream.flush())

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
        return self._feed.passed if self._feed else self._stream.rows

    @property
    def last_time(self) -> Any:
        """The last row's time, as a number, a datetime or a timedelta, or None if there is none."""
        return self._feed.last_time if self._feed else None


def _has_keys(row: Any) -> bool:
    """Say whether a row is a dict or a series of several values, by anything but their order."""
    keys = [key for key, _ in row.items()] if hasattr(row, "items") else []
    return len(keys) > 1 and keys != list(range(len(keys))) and not hasattr(row, "columns")


def _alone(y: Any) -> Array:
    """Return one row's weights, or its label or set of them, as the `y` of a table."""
    return np.array([y]) if isinstance(y, list | np.ndarray) else np.fromiter([y], object)


def _add_time(row: dict[str, Any], name: str, time: Any, label: Any) -> None:
    """Give a row its time: that passed beside it, or else the date that pandas labels it with."""
    if time is not None:
        if name in row and row[name] != time:
            raise ValueError(f"time is {time!r} but the row has {row[name]!r}: give only one")
        row[name] = time
    elif name not in row:
        label = row.pop("Index", label)
        if isinstance(label, datetime.date | datetime.timedelta) or hasattr(label, "to_timestamp"):
            row[name] = label
