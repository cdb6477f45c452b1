"""How a model tells the time: the column, and the grid or the unit that it is measured in."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._types import Floats, Indices, Key
from .spans import NANOSECONDS, NUMBER, Span, one_step_apart, steps_between, units_between
from .stamps import DAY, NUMBERS, Stamps
from .tables import Table, as_frame, read_column

# What the one column of a series is called when it is read beside its index.
UNNAMED = "#0"

# The longest gap that the engine crosses.
MOST_STEPS = 10**12

# The advice for a time that is repeated in recorded data.
FOR_REPEATS = "keep one row for each time, and separate any sequences with groups="


@dataclass(frozen=True)
class Clock:
    """With neither a `step` nor continuous time, times only put the rows in order."""

    key: Key
    step: Span | None = None
    is_continuous: bool = False
    unit: Span | None = None
    # Whether a part of the model also reads the times, as numbers.
    is_covariate: bool = False

    def span(self, kind: str) -> Span:
        """Return what times of some kind are measured in."""
        if (span := self.step or self.unit) is None:
            return Span(1, NUMBER) if kind == NUMBERS else Span(DAY, NANOSECONDS)
        span.check(kind, "step" if self.step else "unit")
        return span

    def intervals(self, stamps: Stamps, firsts: Indices, place: Callable[[int], str]) -> Floats:
        """Return the steps or units into each row, which is 1 at the `firsts` of sequences.

        Times must increase within each sequence. `place` describes a row.
        """
        span, counts, ends = self.span(stamps.kind), stamps.counts, firsts[1:] - 1
        is_good = one_step_apart(stamps, span) if self.step else counts[1:] > counts[:-1]
        is_good[ends] = True
        # Most data is plainly in order, and is spared the arithmetic and its arrays.
        if not self.is_continuous and is_good.all():
            return np.broadcast_to(1.0, len(counts))
        is_good, found = counts[1:] > counts[:-1], np.ones(len(counts))
        if self.step:
            found[1:], is_whole = steps_between(stamps, span)
            is_good &= is_whole & (found[1:] >= 1) & (found[1:] <= MOST_STEPS)
        elif self.is_continuous:
            found[1:] = units_between(stamps, span)
        is_good[ends], found[firsts] = True, 1
        if not is_good.all():
            row = int(is_good.argmin()) + 1
            fault = self._fault(counts[row - 1], counts[row], found[row], stamps.text(row - 1))
            raise ValueError(f"the time {stamps.text(row)} at {place(row)} {fault}")
        return found

    def _fault(self, before: Any, now: Any, steps: float, text: str) -> str:
        if now == before:
            return f"is repeated: {FOR_REPEATS}"
        if now < before:
            return f"is in the past: it must come after {text}"
        if steps > MOST_STEPS:
            return f"is more than 10**12 steps after {text}: correct it, or use a longer step"
        return (
            f"is off the grid: it is not a whole number of steps of {self.step} after {text}. "
            "Round the times to the step, or use ContinuousTransitions if they are irregular"
        )

    def among_columns(self, table: Table, names: list[str] | None = None) -> Table:
        """Return a table in which the times are a column, if they were a level of its index.

        A series borrows the other of the two `names` that a model knows.
        """
        key = self.key
        if not isinstance(key, str) or key in (table.names or ()) or table.index is None:
            return table
        index = table.index
        index = index[0].append(index[1:]) if isinstance(index, list) else index
        # pandas gives an unnamed index this name when it makes it a column.
        own = ["index"] if index.names == [None] else index.names
        if key not in own:
            return table
        level, width = index.get_level_values(own.index(key)), table.width
        others = table.names or list(map(str, range(width)))
        if not hasattr(as_frame(table.source), "columns") and table.names is None:
            others = [name for name in names or () if name != key]
            others = others if len(others) == 1 else [UNNAMED]
        return replace(
            table,
            width=width + 1,
            column=lambda at: table.column(at) if at < width else read_column(level, "time"),
            names=[*others, key],
            matrix=None,
            levels=table.levels | {key: level},
            level_column=width,
        )
