"""A model's data, laid out along an axis of time."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from matplotlib import dates as mdates
from matplotlib.axes import Axes

from .. import _checks as checks
from .._data import columns
from .._data.columns import Coded, Column
from .._data.paths import label_array, read_beside
from .._data.schema import Schema
from .._data.sequences import Sequences
from .._model.hmm import HMM
from .._types import Array, Data, Floats, Indices
from ._style import PLAIN, fitted_model

# Up to this many rows are drawn one by one. More are pooled into stretches, finer than print.
_MOST_DRAWN = 8000
_STRETCHES = 2000
_MOST_DIVIDERS = 60


@dataclass
class Timeline:
    """The rows to draw, in the order of their sequences."""

    # All the rows that were passed, and which of them are drawn.
    source: Sequences
    rows: slice
    # Those rows as data for the model, whose results for it are flat and in this order.
    data: Sequences
    schema: Schema
    # Where each row is on the axis, which is in matplotlib's days if it has dates.
    x: Floats
    label: str = "Row"
    has_dates: bool = False
    zone: Any = None
    # Whether the axis is the model's own time.
    is_own: bool = False

    @classmethod
    def of(
        cls,
        model: HMM,
        X: Data,
        lengths: Any,
        groups: Any,
        sequence: Any = None,
        time: Any = None,
        y: Any = None,
    ) -> "Timeline":
        """Read the data. Times are those given, the model's, or those that a table has."""
        schema = fitted_model(model)._ready().schema
        found = model._read(X, y, None, lengths, groups)
        rows, data = slice(None), replace(found, table=replace(found.table, lengths=None))
        if sequence is not None:
            at = _sequence_number(found, sequence)
            first = int(found.firsts[at])
            rows = slice(first, first + int(found.sizes[at]))
            data = found.subset(np.arange(rows.start, rows.stop), None)
        elif found.order is not None:
            data = found.subset(np.arange(found.table.rows), found.lengths)
        line = cls(found, rows, data, schema, np.arange(data.table.rows, dtype=np.float64))
        if time is None and schema.clock:
            line._take_stamps()
        elif time is None:
            line._find_times(X)
        elif not line._take_times(time):
            raise ValueError(
                "time must be dates or numbers that never run backward and have no gaps: "
                "draw one of several sequences with sequence="
            )
        return line

    def beside(self, values: Any, name: str) -> Column:
        """Return a column of `X` by its name, or one value for each of its rows, as drawn."""
        source = self.source
        if isinstance(values, str) and source.table.names:
            place = source.table.position(values, name)
            if values not in (self.schema.names or ()):
                self.data.reserved.append(place)
            return columns.take(source.column(place), self.rows)
        return columns.take(read_beside(source, values, name), self.rows)

    def values(self, index: int) -> Array:
        """Return one of the model's columns as numbers, or as the codes of its symbols."""
        column = self.data.column(self.schema.locate(self.data)[index])
        return self.schema.encode_column(index, column, self.data).astype(np.float64, copy=False)

    def _take_stamps(self) -> None:
        """Use the model's own times, unless several sequences share them."""
        assert self.data.times is not None
        values, zone = self.data.times
        if not (values[1:] >= values[:-1]).all():
            return
        name, kind = self.schema.name(self.schema.time), values.dtype.kind
        self.has_dates, self.zone, self.is_own = kind == "M", zone, True
        self.label = {"M": "", "m": "Days"}.get(kind, name if isinstance(name, str) else "Time")
        values = values / np.timedelta64(1, "D") if kind == "m" else values
        self.x = _days(values) if self.has_dates else values.astype(np.float64)

    def _find_times(self, X: Data) -> None:
        index = getattr(X, "index", None)
        kind = getattr(getattr(index, "dtype", None), "kind", None)
        if (kind == "M" or hasattr(index, "to_timestamp")) and self._take_times(index):
            return
        names = self.source.table.names
        for name, dtype in zip(names, getattr(X, "dtypes", ()), strict=False) if names else ():
            if str(dtype).lower().startswith("date") and self._take_times(name):
                return
        if kind in ("i", "u", "f") and self.source.count == 1:
            self._take_times(index)

    def _take_times(self, time: Any) -> bool:
        """Use these as the axis if they can be one, and say whether they could."""
        name = time if isinstance(time, str) else getattr(time, "name", None)
        if str(getattr(time, "dtype", "")).startswith("period"):
            time = getattr(time, "dt", time).to_timestamp()
        zone = getattr(getattr(time, "dtype", None), "tz", None)
        if zone is not None:
            time = time.to_numpy("datetime64[us]")
        column = self.beside(time, "time")
        if isinstance(column, Coded) or column.dtype == object:
            codes, distinct = columns.coded(column)
            has_dates = all(hasattr(value, "year") for value in distinct)
            if has_dates and distinct:
                zone = getattr(distinct[0], "tzinfo", None)
                column = Coded(codes, _days(distinct).tolist())
        elif has_dates := column.dtype.kind == "M":
            column = _days(column)
        try:
            x = columns.as_numbers(column).astype(np.float64, copy=False)
        except columns.NotNumbersError:
            return False
        if not (np.isfinite(x).all() and (x[1:] >= x[:-1]).all()):
            return False
        self.x, self.has_dates, self.zone = x, has_dates, zone
        self.label = "" if has_dates else str(name or "Row")
        return True

    @property
    def step(self) -> float:
        """The usual distance between rows."""
        return float(np.median(np.diff(self.x[-_MOST_DRAWN:]))) or 1 if len(self.x) > 1 else 1

    def stretches(self) -> Indices:
        """Return the first row of each stretch that is drawn as one."""
        if len(self.x) <= _MOST_DRAWN:
            return np.arange(len(self.x))
        bounds = np.linspace(self.x[0], self.x[-1], _STRETCHES, endpoint=False)
        return np.unique(self.x.searchsorted(bounds))

    def bounds(self, starts: Indices) -> Floats:
        """Return where stretches begin and end on the axis: halfway between rows."""
        x, half = self.x, self.step / 2
        return np.concatenate(
            [[x[0] - half], (x[starts[1:]] + x[starts[1:] - 1]) / 2, [x[-1] + half]]
        )

    def trace(self, ax: Axes, values: Floats, color: str, joined: bool = True) -> None:
        """Draw a line that breaks at gaps and between sequences, or its envelope if it is long."""
        starts = self.stretches()
        if len(starts) < len(values):
            low, high = np.fmin.reduceat(values, starts), np.fmax.reduceat(values, starts)
            ax.fill_between(self.x[starts], low, high, color=color, linewidth=0.5)
            return
        if not joined:
            ax.plot(self.x, values, ".", color=color, markersize=4 if len(values) < 500 else 1.2)
            return
        breaks, clock = self.data.firsts[1:], self.schema.clock
        if clock and clock.step:
            # A forecast draws only the last rows.
            steps = self.data.intervals(clock)[-len(values) :]
            breaks = np.union1d(breaks, np.flatnonzero(steps > 1))
        x, values = np.insert(self.x, breaks, np.nan), np.insert(values, breaks, np.nan)
        ax.plot(x, values, color=color, linewidth=1 if len(x) < 500 else 0.5)
        # A value between two gaps is on no line.
        is_gap = np.pad(np.isnan(values), 1, constant_values=True)
        if (is_alone := is_gap[:-2] & ~is_gap[1:-1] & is_gap[2:]).any():
            ax.plot(x[is_alone], values[is_alone], ".", color=color, markersize=2)

    def dress(self, stack: list[Axes]) -> None:
        """Give panels that are stacked this axis, labelled under the last."""
        for ax in stack[1:]:
            ax.sharex(stack[0])
        for ax in stack:
            ax.tick_params(axis="x", labelbottom=ax is stack[-1], bottom=ax is stack[-1])
            if 1 < self.data.count <= _MOST_DIVIDERS:
                dividers = self.bounds(self.data.firsts)[1:-1]
                across = ax.get_xaxis_transform()
                ax.vlines(dividers, 0, 1, "white", transform=across, linewidth=1.5, zorder=1.5)
        if self.has_dates:
            inches = stack[-1].bbox.width / stack[-1].figure.dpi
            most = max(int(1.4 * inches), 6)
            locator = mdates.AutoDateLocator(self.zone, most // 3, most)  # type: ignore[no-untyped-call]
            stack[-1].xaxis_date(self.zone)
            stack[-1].xaxis.set_major_locator(locator)
            stack[-1].xaxis.set_major_formatter(mdates.ConciseDateFormatter(locator, self.zone))  # type: ignore[no-untyped-call]
        elif (self.x[:_MOST_DRAWN] % 1 == 0).all():
            stack[-1].locator_params(axis="x", integer=True, steps=[1, 2, 5, 10])
        stack[-1].set_xlabel(self.label, **PLAIN)


def chosen_columns(schema: Schema, keys: Any, among: list[int], most: int) -> list[int]:
    """Return the model's columns that some names or positions choose, or else the first few."""
    if keys is None:
        return among[:most]
    places = {schema.positions[at]: at for at in among} | {schema.name(at): at for at in among}
    wanted = checks.keys(keys, "columns")
    if not wanted or any(key not in places for key in wanted):
        raise ValueError(
            f"cannot draw column {keys!r}: choose from {[schema.name(at) for at in among[:30]]}"
        )
    return [places[key] for key in wanted]


def chosen_column(schema: Schema, key: Any, among: list[int]) -> list[int]:
    """Return a list of the one column that is chosen, or else of the first if there is any."""
    chosen = chosen_columns(schema, key, among, 1)
    if len(chosen) > 1:
        raise ValueError(f"column is {key!r}: this plot draws one column")
    return chosen


def column_name(schema: Schema, index: int, X: Data = None) -> str:
    """Return what to call one of the model's columns."""
    if schema.names and index >= schema.unnamed:
        return schema.names[index]
    if len(schema.emitted) > 1:
        return f"Column {schema.positions[index]}"
    name = None if hasattr(X, "columns") else getattr(X, "name", None)
    return str(name or ("Symbol" if schema.alphabets else "Value"))


def symbol_names(schema: Schema, index: int) -> list[str]:
    """Return what to call each code of a column of symbols."""
    alphabet = schema.alphabets[index]
    names = [repr(each) if not str(each).strip() else str(each) for each in alphabet.symbols]
    return names + ["(rare)"] * (alphabet.unknown == "rare")


def _days(times: Any) -> Floats:
    return np.asarray(mdates.date2num(times))  # type: ignore[no-untyped-call]


def _sequence_number(found: Sequences, sequence: Any) -> int:
    ids = label_array(found.ids).tolist() if isinstance(found.ids, Coded) else range(found.count)
    if sequence not in ids:
        raise ValueError(f"sequence is {sequence!r}: choose from {list(ids[:20])}")
    return ids.index(sequence)
