"""What many streams keep beside the engine's state, when their rows have times or labels."""

from dataclasses import replace

import numpy as np

from .. import _hmmrs as engine
from .._data.clock import Clock
from .._data.grid import Grid
from .._data.sequences import Sequences
from .._data.stamps import Stamps
from .._types import Array, Floats, Indices
from .feed import Feed


class Feeds:
    """A `Feed` for each place. What changes with every row is held in arrays."""

    def __init__(self, blank: Feed, feeds: list[Feed]) -> None:
        self.blank = blank
        self._passed = np.array([feed.passed for feed in feeds], np.intp)
        self._others = dict(enumerate(feeds))
        # The last time at each place, which means nothing before its first row.
        self._last: Stamps | None = None
        if known := [feed.last for feed in feeds if feed.last]:
            self._last = Stamps.of([feed.last or known[0] for feed in feeds])

    def of(self, place: int) -> Feed:
        """Return one stream's own, brought up to date."""
        feed = self._others.setdefault(place, replace(self.blank, blanks=[]))
        feed.passed = int(self._passed[place])
        feed.last = self._last.at(place) if self._last and feed.passed else None
        return feed

    def clear(self, place: int) -> None:
        """Forget a stream."""
        self._others.pop(place, None)
        self._passed[place : place + 1] = 0

    def intervals(self, clock: Clock, found: Sequences, places: Indices) -> Floats:
        """Return the time into each row. The streams at `places` have one sequence each."""
        self._make_room(places)
        times, last, goes_on = found.times, self._last, self._passed[places] > 0
        if times is None or last is None or not goes_on.any():
            return found.intervals(clock)
        if times.kind != last.kind:
            raise ValueError(
                f"the times mix {last.kind} with {times.kind}: convert them to one type"
            )
        # Each sequence that goes on is measured with its last time in front.
        values = times.values.astype(np.result_type(times.values, last.values))
        values = np.insert(values, found.firsts[goes_on], last.values[places[goes_on]])
        added = goes_on.cumsum()
        rows = np.arange(found.table.rows) + found.by_row(added)

        def place(row: int) -> str:
            return found.place(int(rows.searchsorted(row)))

        firsts = found.firsts + added - goes_on
        return clock.intervals(Stamps(values, times.zone), firsts, place)[rows]

    def _make_room(self, places: Indices) -> None:
        if (more := int(places.max()) + 1 - len(self._passed)) > 0:
            self._passed = np.pad(self._passed, (0, max(more, len(self._passed))))

    def accept(self, grid: Grid, places: Indices, streams: engine.Streams, decodes: bool) -> None:
        """Note the rows that the engine has just taken."""
        found = grid.found
        self._make_room(places)
        self._passed[places] += found.sizes
        if times := found.times:
            self._last = Stamps(self._widened(times.values), times.zone)
            self._last.values[places] = times.values[found.firsts + found.sizes - 1]
        if not decodes or (runs := grid.blank_runs()) is None:
            return
        ends = np.cumsum(np.asarray(grid.lengths))
        for (first, size), own in zip(runs, ends.searchsorted(runs[:, 0], "right"), strict=True):
            start = streams.totals(places[own])[0] - ends[own]
            self.of(int(places[own])).blanks.append((int(start + first), int(size)))

    def _widened(self, times: Array) -> Array:
        """Return the last times, with room for every place and for the precision of these."""
        if self._last is None or self._last.kind != Stamps(times, self._last.zone).kind:
            return np.zeros(len(self._passed), times.dtype)
        last = self._last.values.astype(np.result_type(self._last.values, times), copy=False)
        return last if len(last) == len(self._passed) else np.resize(last, len(self._passed))
