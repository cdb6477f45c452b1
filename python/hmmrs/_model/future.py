"""The rows to come in a forecast or a sample: their covariates and their times."""

import numpy as np

from .. import _checks as checks
from .. import _hmmrs as engine
from .._data.clock import Clock
from .._data.groups import group
from .._data.reading import read_sequences
from .._data.sequences import Sequences
from .._data.spans import NUMBER
from .._data.stamps import DATES, NUMBERS, Instant, Stamps, read_stamps
from .._types import Array, Batch, Call, Data, Floats
from .fitted import Fitted

# A step is too long for rates that change with time if it outlasts so many of the data's, and the
# log of a rate changes by so much in it.
_LONG_STEP, _DRIFT = 3, 0.2


class Future:
    """What `future=` says of the next `steps` rows, of all sequences alike or of each."""

    def __init__(
        self, fitted: Fitted, future: Data, steps: int | None, past: Sequences | None = None
    ) -> None:
        fitted.check_trials()
        self._fitted, self._table, self._times = fitted, None, None
        schema = fitted.schema
        # The first of the table's rows for each sequence, if they have their own.
        self._firsts: list[int] | None = None
        if future is None or steps is not None:
            self.steps = checks.whole(steps, "steps", 1)
        if future is None:
            if schema.interval is not None:
                self._refuse_absent({})
                self._table = np.full((self.steps, schema.engine_width), np.nan)
                self._table[:, schema.interval] = 1
            return
        if not (schema.covariates or schema.clock):
            raise ValueError("future= is for covariates, and this model has none: leave it out")
        if past and not (schema.clock or self._needed()):
            raise ValueError(
                "the only covariates are of the start, which is past: leave future= out"
            )
        found = read_sequences(future, width=0, picks=True)
        if schema.clock:
            found.table = schema.clock.among_columns(found.table)
        if past and past.count > 1 and found.table.rows != steps:
            self._split(found, past)
        rows = found.table.rows if self._firsts is None else int(found.sizes[0])
        self.steps = steps or rows
        if rows != self.steps or (self._firsts and (found.sizes != rows).any()):
            raise ValueError(
                f"future has {found.table.rows} rows: pass one for each of the {self.steps} to come"
            )
        places = self._locate(found)
        self._refuse_absent(places)
        self._refuse_misspelt(found, places)
        own = {at: place for at, place in places.items() if at in schema.covariates}
        self._table = schema.covariate_table(found, own, "future")
        if schema.time in places:
            times = read_stamps(found.table, places[schema.time], "row {} of future".format)
            self._times = times if found.order is None else times.take(found.order)
        elif schema.interval is not None:
            self._table[:, schema.interval] = 1

    def _split(self, found: Sequences, past: Sequences) -> None:
        """Give each sequence its own rows, if they come in a list or have its column of groups."""
        name, table = past.group_name, found.table
        if name is not None and (name in (table.names or ()) or name in table.levels):
            group(found, name)
        if found.count == 1:
            return
        names = past.names() if found.ids is not None else range(past.count)
        firsts = dict(zip(found.names(), found.firsts.tolist(), strict=True))
        if absent := [name for name in names if name not in firsts]:
            raise ValueError(f"future has no rows for sequence {absent[0]!r}")
        self._firsts = [firsts[name] for name in names]

    def _locate(self, found: Sequences) -> dict[int, int]:
        """Find the covariates and the times, given alone or in full rows, by engine's column."""
        schema, table = self._fitted.schema, found.table
        times = [schema.time] if schema.clock else []
        wanted = sorted({*schema.covariates, *times})
        if schema.names and table.names:
            named = {at: schema.names[at] for at in wanted if schema.names[at] in table.names}
            if not named:
                table.position(schema.names[wanted[0]], "future")
            return {at: table.position(name, "future") for at, name in named.items()}
        alone = times if schema.interval is not None else []
        for columns in (wanted, alone, schema.covariates):
            if table.width == len(columns):
                return {at: place for place, at in enumerate(columns)}
        return {at: place for at, place in enumerate(schema.locate(found)) if at in wanted}

    def _needed(self) -> list[int]:
        """Those of the start are behind, and in continuous time those of the transitions last."""
        schema, spec = self._fitted.schema, self._fitted.spec
        spared = [spec.start, None if schema.interval is None else spec.transitions]
        parts = [own for own in spec.components if all(own is not each for each in spared)]
        return [schema.index(key) for own in parts for key in own._covariates()]

    def _refuse_absent(self, places: dict[int, int]) -> None:
        schema = self._fitted.schema
        if absent := [at for at in self._needed() if at not in places]:
            raise ValueError(
                f"future needs column {schema.label(absent[0])}, with a row for each step to come"
            )

    def _refuse_misspelt(self, found: Sequences, places: dict[int, int]) -> None:
        """A column that has a default must have been left out on purpose."""
        schema, spec = self._fitted.schema, self._fitted.spec
        kept = spec.transitions._covariates() if spec.transitions else []
        kept = [*kept, schema.name(schema.time)] if schema.interval is not None else kept
        if schema.names and (absent := [key for key in kept if schema.index(key) not in places]):
            known = {*schema.names, schema.group_name, schema.label_name}
            if others := [name for name in found.table.names or () if name not in known]:
                raise ValueError(
                    f"future has the column {others[0]!r}, which the model does not read, and "
                    f"lacks the column {absent[0]!r}: rename it, or leave it out"
                )

    def forecasts(
        self, past: Sequences, model: engine.Model, batch: Batch, call: Call
    ) -> list[engine.Forecast]:
        """Return the forecast from the end of each sequence of `past`, which is in `batch`."""
        # The table has the columns of any marks too, though they are not read.
        width = sum(block[0].size for block in batch.blocks)
        if past.count == 1 or (self._firsts is None and self._times is None):
            table = self.table(width, 0, past.times and past.times.at(-1))
            return model.forecast(batch, call, self.steps, table)
        # This names any fault in the data by its place among all the sequences.
        model.filter(batch, call, 0)
        assert batch.lengths is not None
        ends, found = [0, *batch.lengths.cumsum()], []
        for at, last in enumerate(past.sizes.cumsum() - 1):
            own = Batch([block[ends[at] : ends[at + 1]] for block in batch.blocks])
            table = self.table(width, at, past.times and past.times.at(last))
            found += model.forecast(own, call, self.steps, table)
        return found

    def table(self, width: int, sequence: int = 0, last: Instant | None = None) -> Floats | None:
        """Return the engine's rows for a sequence whose `last` time is given, `width` wide."""
        if self._table is None:
            return None
        schema, first = self._fitted.schema, self._firsts[sequence] if self._firsts else 0
        rows = slice(first, first + self.steps)
        table = np.zeros((self.steps, width))
        table[:, : schema.engine_width] = self._table[rows]
        if schema.clock and self._times:
            intervals = _intervals(schema.clock, self._times.take(rows), last)
            if schema.interval is not None:
                table[:, schema.interval] = intervals
                if last is not None:
                    self._refuse_long_steps(intervals)
        elif schema.clock and schema.clock.is_covariate and schema.interval is not None:
            raise ValueError("the time is a covariate, so future= must give the times to come")
        return table

    def _refuse_long_steps(self, intervals: Floats) -> None:
        """Rates are held from row to row, so a long step would stop the clock that they follow."""
        fitted, column = self._fitted, self._fitted.schema.interval
        if not (fitted.ageing and fitted.record and column is not None):
            return
        usual = fitted.record.column_means[column]
        if intervals.max() > max(_LONG_STEP * usual, _DRIFT / fitted.ageing):
            raise ValueError(
                f"row {intervals.argmax()} of future is {intervals.max():g} after the row before "
                "it, and the rates would be held for all that time, though the time is their "
                f"covariate: add the times between, about {usual:.3g} apart as in the data"
            )

    def times(self, count: int) -> Array | None:
        """Return the first times of a sample: those given, or else one step or unit apart."""
        if self._times or not (clock := self._fitted.schema.clock):
            return self._times.values[:count] if self._times else None
        span = clock.step or clock.unit
        is_dated = span is not None and span.kind != NUMBER
        span = clock.span(DATES if is_dated else NUMBERS)
        return (span.mean if clock.is_continuous else span).series(count)


def _intervals(clock: Clock, times: Stamps, last: Instant | None) -> Floats:
    lead = int(last is not None)
    intervals = clock.intervals(
        times if last is None else times.after(last),
        np.zeros(1, np.intp),
        lambda row: f"row {row - lead} of future",
    )[lead:]
    if clock.step and intervals.max() > 1:
        raise ValueError(
            f"future skips steps before its row {(intervals > 1).argmax()}: give a row for every "
            "step, or leave out the times"
        )
    return intervals
