"""What a stream keeps beside the engine's state, when its rows have times or labels."""

import datetime
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .. import _hmmrs as engine
from .._data import columns
from .._data.clock import MOST_STEPS, Clock
from .._data.grid import Grid, renumber
from .._data.labels import Labels
from .._data.sequences import Sequences
from .._data.spans import NANOSECONDS, NUMBER
from .._data.stamps import ZONED, Instant, Stamps, instant
from .._storage.values import Codec
from .._types import Array, Call, Floats
from .fitted import Fitted
from .marks import Marks, cross_gaps


def as_matrix(blocks: list[Array]) -> Floats:
    """Return blocks of columns side by side."""
    table = blocks[0] if len(blocks) == 1 and blocks[0].ndim == 2 else np.column_stack(blocks)
    return np.asarray(table, np.float64)


@dataclass(eq=False)
class Feed:
    """Passes rows to the engine's stream, with the gaps between them, and hides the blank ones."""

    marks: Marks
    last: Instant | None = None
    # The rows that were passed, and the engine's rows whose states have been taken.
    passed: int = 0
    taken: int = 0
    # The engine's first row and the length of each run of blank rows that is not yet taken.
    blanks: list[tuple[int, int]] = field(default_factory=list)

    @classmethod
    def of(cls, fitted: Fitted) -> "Feed | None":
        """Start one, if this model needs it. With no emissions, the labels are all it can read."""
        clock, parts = fitted.schema.clock, fitted.spec.parts
        jumps = bool(clock and clock.step and fitted.model.jumps)
        labels = True if not parts or fitted.schema.label_name else None
        return cls(Marks(jumps, False, labels)) if clock or labels else None

    @property
    def last_time(self) -> Any:
        """The last time, as the user can compare it with others."""
        return self.last.plain() if self.last else None

    def encode(self, codec: Codec) -> dict[str, Any]:
        """Return the engine's `file::Feed`."""
        # Later rows bring their own time zone.
        last = self.last and [self.last.kind, self.last.number]
        marks = {"gaps": self.marks.gaps, "labels": self.marks.weights is not None}
        counts = {"passed": self.passed, "taken": self.taken, "blanks": self.blanks}
        return marks | counts | {"last": codec.encode(last)}

    @classmethod
    def decode(cls, stored: dict[str, Any], codec: Codec) -> "Feed":
        """Return what `encode` was given."""
        marks, last = Marks(stored["gaps"], False, stored["labels"] or None), None
        if stored["last"] is not None:
            last = Instant(*codec.decode(stored["last"]))
            zone = datetime.timezone.utc if last.kind == ZONED else None
            last = Instant(last.kind, instant(last.number).number, zone)
        return cls(marks, last, stored["passed"], stored["taken"], [*map(tuple, stored["blanks"])])

    def update(
        self, fitted: Fitted, stream: engine.Stream, row: list[float], now: Instant
    ) -> Floats | None:
        """Add one encoded row and return its probabilities, unless its time needs `extend`."""
        clock = fitted.schema.clock
        if not clock or (interval := self._plain_interval(fitted, clock, now)) is None:
            return None
        try:
            found = stream.update_row(row + [interval] * (clock.is_continuous or self.marks.gaps))
        except ValueError as error:
            if "row" in vars(error):
                renumber(error, self.passed)
            raise
        self.last, self.passed = now, self.passed + 1
        return found

    def _plain_interval(self, fitted: Fitted, clock: Clock, now: Instant) -> float | None:
        """Return the time since the last row, if it is plainly right and needs no blank row."""
        last = self.last
        if last is None or last.kind != now.kind or last.number >= now.number:
            return None
        span, elapsed = clock.span(now.kind), now.number - last.number
        interval = float(elapsed / span.mean.size)
        if not clock.step:
            return interval
        most = MOST_STEPS if self.marks.gaps and not fitted.look_back else 1
        is_whole = span.kind in (NUMBER, NANOSECONDS) and not elapsed % span.size
        return interval if is_whole and interval <= most else None

    def extend(self, fitted: Fitted, stream: engine.Stream, found: Sequences, call: Call) -> Floats:
        """Add rows that have been read, and return their probabilities in the order of time."""
        clock, rows, intervals = fitted.schema.clock, found.table.rows, None
        grid, start = Grid(found, (stream.rows, self.passed)), stream.rows
        if clock and found.times:
            intervals = self._intervals(clock, found.times, grid)
        matrix = self.lay_out(fitted, grid, intervals)
        with grid.placing_errors():
            filtered = stream.extend(matrix, call)
        if stream.decodes and (runs := grid.blank_runs()) is not None:
            self.blanks += ((start + first, size) for first, size in runs.tolist())
        self.last, self.passed = found.times and found.times.at(-1), self.passed + rows
        return grid.passed(filtered)

    def lay_out(self, fitted: Fitted, grid: Grid, intervals: Floats | None) -> Floats:
        """Return rows as the engine's stream reads them, given any time into each."""
        clock, found = fitted.schema.clock, grid.found
        if clock and clock.step and intervals is not None:
            cross_gaps(fitted.spec, grid, intervals, fitted.look_back if self.marks.gaps else None)
        if self.marks.weights and not found.labels:
            found.labels = Labels(columns.Coded(np.full(found.table.rows, -1), []))
        return as_matrix(
            self.marks.batch(fitted.schema, grid, fitted.states, None, intervals).blocks
        )

    def _intervals(self, clock: Clock, times: Stamps, grid: Grid) -> Floats:
        if self.last is None:
            return grid.found.intervals(clock)
        first = np.zeros(1, np.intp)
        return clock.intervals(times.after(self.last), first, lambda row: grid.place(row - 1))[1:]

    def without_blanks(self, states: Array) -> Array:
        """Take the engine's next decided states, and return those of the rows that were passed."""
        first, self.taken = self.taken, self.taken + len(states)
        if not self.blanks or self.blanks[0][0] >= self.taken:
            return states
        is_passed = np.ones(len(states), bool)
        for start, size in self.blanks:
            is_passed[max(start - first, 0) : start + size - first] = False
        self.blanks = [run for run in self.blanks if sum(run) > self.taken]
        kept: Array = states[is_passed]
        return kept
