"""Many live sequences of one model."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .. import _hmmrs as engine
from .._configured import public
from .._data import columns
from .._data.grid import Grid, renumber
from .._data.reading import read_sequences
from .._data.sequences import Sequences
from .._data.tables import read_table
from .._resources import call_with
from .._storage.stored import Body, Stored
from .._storage.values import Codec
from .._types import Array, Data, Floats, Indices
from . import messages
from .feed import Feed, as_matrix
from .feeds import Feeds
from .forecast import Forecast
from .roster import Roster
from .stream import Stream


@public
class Streams(Stored, Mapping[Any, "LiveStream"]):
    """Many streams of one model, by id. Each gives the answers that it would give alone.

    Make them with `model.streams()`. They keep the values that the model had then, can be saved or
    pickled and then resumed, and belong to one thread at a time.
    """

    _document = "streams"

    # Views are made on demand, so comparing them would say nothing.
    __eq__, __hash__ = object.__eq__, object.__hash__

    def __init__(self, blank: Stream) -> None:
        self._blank, self._streams, self._roster = blank, blank._stream.many(), Roster()
        self._feeds = blank._feed and Feeds(blank._feed, [])

    def _body(self, codec: Codec) -> Body:
        feeds, places = self._feeds, self._roster.places
        streams = [
            (codec.encode(name), place, feeds and feeds.of(place).encode(codec))
            for name, place in places.items()
        ]
        return {"blank": self._blank._body(codec), "state": self._streams, "streams": streams}

    @classmethod
    def _attributes(cls, body: Body, codec: Codec) -> dict[str, Any]:
        restored, each = Streams(Stream._from_body(body["blank"], codec)), body["streams"]
        restored._streams = body["state"]
        restored._roster = Roster(codec.decode(name) for name, _, _ in each)
        if len(restored) != len(each):
            raise ValueError("two of its streams have one id")
        if blank := restored._blank._feed:
            restored._feeds = Feeds(blank, [Feed.decode(feed, codec) for _, _, feed in each])
        return vars(restored)

    def __len__(self) -> int:
        return len(self._roster.places)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._roster.places)

    def __getitem__(self, id: Any) -> "LiveStream":
        self._place(id)
        return LiveStream(self, id)

    def __delitem__(self, id: Any) -> None:
        self.drop(id)

    def __repr__(self) -> str:
        return f"<Streams: {len(self)} ids>"

    def _place(self, id: Any) -> int:
        return self._roster.places[id]

    def drop(self, id: Any) -> None:
        """Forget a stream, with any states not yet taken. A later row of this id begins anew."""
        self._streams.clear(place := self._place(id))
        self._roster.remove(id)
        if self._feeds:
            self._feeds.clear(place)

    def update(self, ids: Any, rows: Data, *, time: Any = None, y: Any = None) -> Floats:
        """Add each row to the stream of its id, and return the (n, K) filtered probabilities.

        A new id begins a stream. An id may repeat: its rows are then taken in order, or by their
        times if the model has `time`. If one row is refused, all are.

        Args:
            ids: One hashable value for each row, or the name of the column of `rows` that has them.
            rows: Any table or array, with one row for each id. Each of a list of dicts must have
                every column, with None for a missing value.
            time: For a model with `time`, one stamp for all the rows or one for each, unless the
                rows have them.
            y: For a model with no emissions, what is known of each row's state.
        """
        self._blank._check_labels(y)
        if hasattr(rows, "__len__") and len(rows) == 0 and (isinstance(ids, str) or not len(ids)):
            return np.empty((0, self._blank._fitted.states.size))
        added: list[Any] = []
        try:
            if isinstance(ids, str):
                return self._update_table(ids, rows, time, y, added)
            if isinstance(rows, list | tuple) and rows and isinstance(rows[0], np.ndarray):
                rows = np.array(rows)
            is_plain = type(rows) is np.ndarray and rows.dtype.kind in "fiu" and rows.ndim
            schema = self._blank._schema
            if (
                is_plain
                and time is None
                and schema.takes_matrix
                and (rows.shape[1:] or (1,)) == (schema.width,)
            ):
                if len(places := self._roster.enrol(ids, added)) != (count := len(rows)):
                    raise _miscount(len(places), count)
                return self._run(places, np.asarray(rows, np.float64).reshape(count, -1))
            return self._update_table(ids, rows, time, y, added)
        except BaseException:
            for name in reversed(added):
                self._roster.remove(name)
            raise

    def _update_table(self, ids: Any, rows: Data, time: Any, y: Any, added: list[Any]) -> Floats:
        schema, key = self._blank._schema, ids if isinstance(ids, str) else None
        if isinstance(rows, Mapping) and all(map(messages.is_one, rows.values())):
            rows = [rows]
        table = read_table(rows, 0)
        if key is None:
            table.check_beside(ids, "ids")
            if len(groups := self._roster.enrol(ids, added)) != table.rows:
                raise _miscount(len(groups), table.rows)
        elif key not in (*(table.names or ()), *table.levels):
            raise ValueError(
                f"ids is {key!r}, but the rows have no such column: if it is an id, pass a list "
                f"with one for each row, as in update([{key!r}], [row])"
            )
        table = table if time is None else messages.with_times(table, schema, time, key)
        found = read_sequences(
            table, groups=groups if key is None else key, y=y, known=schema, timed=False
        )
        messages.check_keys(rows, found, schema, time)
        if key is None:
            places = groups[found.firsts if found.order is None else found.order[found.firsts]]
            # So that messages name the ids.
            found.ids = columns.Coded(places, _Names(self._roster))  # type: ignore[arg-type]
        else:
            places = self._roster.enrol(found.names(), added)
        with messages.live_advice(), self._blank._taking(found):
            return self._update_found(found, places)

    def _update_found(self, found: Sequences, places: Indices) -> Floats:
        fitted, feeds = self._blank._fitted, self._feeds
        schema = fitted.schema
        grid = Grid(read_sequences(found, known=schema))
        if feeds:
            intervals = feeds.intervals(schema.clock, found, places) if schema.clock else None
            matrix = feeds.blank.lay_out(fitted, grid, intervals)
        else:
            matrix = as_matrix(schema.encode(found))
        filtered = self._run(places.repeat(np.asarray(grid.lengths)), matrix, grid)
        if feeds:
            feeds.accept(grid, places, self._streams, self._blank._stream.decodes)
        aligned: Floats = grid.aligned(filtered)
        return aligned

    def _run(self, places: Indices, matrix: Floats, grid: Grid | None = None) -> Floats:
        try:
            if customs := self._blank._fitted.customs:
                matrix = customs.widened(matrix, 0)
            return self._streams.update(places, matrix, call_with(self._blank._n_jobs))
        except ValueError as error:
            if (row := vars(error).get("row")) is not None:
                name = self._roster.name(places[row])
                if grid is not None:
                    row = row if grid.places is None else int(grid.places.searchsorted(row))
                    row = row if grid.found.order is None else int(grid.found.order[row])
                renumber(error, row, f" (id {name!r})")
            raise

    def _labels(self, place: int, flush: bool) -> Array:
        self._blank._check_decodes()
        states = self._streams.decided(place, flush)
        states = self._feeds.of(place).without_blanks(states) if self._feeds else states
        return self._blank._fitted.states.decode(states)

    def decided(self) -> dict[Any, Array]:
        """Return each id's `Stream.decided`: the states that are final since the last call."""
        self._blank._check_decodes()
        return {name: self._labels(place, False) for name, place in self._roster.places.items()}

    def flush(self) -> dict[Any, Array]:
        """Return each id's `Stream.flush`: the states of all rows not yet returned."""
        self._blank._check_decodes()
        return {name: self._labels(place, True) for name, place in self._roster.places.items()}


def _miscount(ids: int, rows: int) -> ValueError:
    return ValueError(f"there are {ids} ids for {rows} rows: pass one for each")


class _Names:
    """The id at each place, looked up only if a message needs it."""

    def __init__(self, roster: Roster) -> None:
        self._roster = roster

    def __getitem__(self, place: int) -> Any:
        return self._roster.name(place)


@public
class LiveStream:
    """One of many `Streams`, as it is at each moment. Its rows arrive through their `update`."""

    def __init__(self, owner: Streams, id: Any) -> None:
        self._owner, self._id = owner, id

    @property
    def _place(self) -> int:
        return self._owner._place(self._id)

    @property
    def _engine(self) -> engine.Streams:
        return self._owner._streams

    def copy(self) -> Stream:
        """Return a `Stream` that goes on from here by itself."""
        blank, feeds = self._owner._blank, self._owner._feeds
        feed = feeds.of(self._place) if feeds else None
        own = replace(feed, blanks=list(feed.blanks)) if feed else None
        return Stream(blank._fitted, self._engine.stream(self._place), blank._n_jobs, own)

    def decided(self) -> Array:
        """Return the states of the best path that have become final since the last call."""
        return self._owner._labels(self._place, False)

    def flush(self) -> Array:
        """Return the states of all rows not yet returned, by the path that is best now."""
        return self._owner._labels(self._place, True)

    def forecast(self, steps: int | None = None, *, future: Data = None) -> Forecast:
        """Return the `Forecast` of the next `steps` rows, with `future` as for a model's."""
        return self.copy().forecast(steps, future=future)

    def time_to(self, state: Any = None, q: ArrayLike | None = None) -> Any:
        """Return the mean time from the last row until the end or `state`, or its quantiles."""
        return self.copy().time_to(state, q)

    @property
    def n_rows(self) -> int:
        """The number of rows so far."""
        feeds = self._owner._feeds
        return feeds.of(self._place).passed if feeds else self._engine.totals(self._place)[0]

    @property
    def log_likelihood(self) -> float:
        """The log-likelihood of all rows so far."""
        return self._engine.totals(self._place)[1]

    @property
    def last_score(self) -> float:
        """The last row's log-likelihood given the earlier ones, or NaN if nothing was observed."""
        return self._engine.totals(self._place)[2]

    @property
    def last_time(self) -> Any:
        """The last row's time, as a number, a datetime or a timedelta, or None if there is none."""
        feeds, place = self._owner._feeds, self._place
        return feeds.of(place).last_time if feeds else None
