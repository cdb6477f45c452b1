"""Lays rows out for the engine, which crosses a gap in time by blank rows or by one jump."""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from .._types import Array, Batch, Floats, Indices
from .sequences import Sequences

# The most blank rows in one call.
MOST_BLANKS = 2**24

# So few blank rows cost less than it does to set up the jumps.
_FEW_BLANKS = 4096


def prefers_jumps(rows: int, blanks: float, is_fit: bool) -> bool:
    """Say whether to jump over `blanks` absent steps among `rows`, if the model can.

    A model that jumps is several times slower a row. EM crawls where most rows are blank, so a fit
    jumps however few they are.
    """
    return blanks > min(max(3 * rows, 0 if is_fit else _FEW_BLANKS), MOST_BLANKS)


class Grid:
    """Where the rows of some data are among those that the engine reads."""

    __slots__ = ("before", "found", "jumps", "lengths", "places")

    def __init__(self, found: Sequences, before: tuple[int, int] = (0, 0)) -> None:
        self.found, self.lengths = found, found.lengths
        # In a stream: the rows that the engine has read so far, and how many of them were passed.
        self.before = before
        # The engine's row for each row, if any are blank.
        self.places: Indices | None = None
        # For a model that jumps: the steps into each of the engine's rows.
        self.jumps: Floats | None = None

    def cross(self, steps: Floats, reach: int | None, cause: str) -> None:
        """Make room for the `steps` into each row.

        Without a `reach`, every absent step is a blank row. With one, only so many are, at the end
        of each gap, and the first of them jumps the rest. `cause` is what needs the blank rows.
        """
        blanks = steps - 1 if reach is None else np.minimum(steps - 1, reach)
        if (total := blanks.sum()) > MOST_BLANKS:
            row = int(steps.argmax())
            raise ValueError(
                f"with {cause}, the gaps in time take {total:.0f} blank rows, but the limit is "
                f"{MOST_BLANKS}. The longest is {steps[row]:.0f} steps, before {self.place(row)}: "
                "start a new sequence there, or use a longer step"
            )
        if reach is not None:
            self.jumps = np.ascontiguousarray(steps)
        if not total:
            return
        widths = blanks.astype(np.intp) + 1
        self.places = places = widths.cumsum() - 1
        if self.lengths is not None:
            self.lengths = np.add.reduceat(widths, self.found.firsts)
        if reach is not None:
            self.jumps = np.ones(places[-1] + 1)
            self.jumps[places - widths + 1] = steps - blanks

    def _spread(self, block: Array, blank: float) -> Array:
        if self.places is None:
            return block
        shape = (self.places[-1] + 1, *block.shape[1:])
        spread = np.full(shape, blank, np.result_type(block, np.float32))
        spread[self.places] = block
        return spread

    def batch(self, blocks: list[Array], labels: Array | None, marks_ends: bool = False) -> Batch:
        """Return a model's own columns, and then any jumps, ends and labels, in that order."""
        blocks = blocks if self.places is None else [self._spread(own, np.nan) for own in blocks]
        if self.jumps is not None:
            blocks = [*blocks, self.jumps]
        if marks_ends:
            ends = np.zeros(len(blocks[0]), np.uint8)
            lasts = [-1] if self.lengths is None else self.lengths.cumsum() - 1
            ends[lasts] = True if self.found.ended is None else self.found.ended
            blocks = [*blocks, ends]
        if labels is not None:
            # Weights are logs, so zeros say nothing.
            blocks = [*blocks, self._spread(labels, np.nan if labels.ndim == 1 else 0)]
        return Batch(blocks, self.lengths, self.found.weights)

    def blank_runs(self) -> Indices | None:
        """Return the engine's first row and the length of each run of blank rows, if any."""
        if self.places is None:
            return None
        sizes = np.diff(self.places, prepend=-1) - 1
        runs: Indices = np.column_stack([self.places - sizes, sizes])[sizes > 0]
        return runs

    def passed(self, results: Array) -> Array:
        """Return the engine's results for the rows that were passed, in the order of time."""
        return results if self.places is None else results[self.places]

    def aligned(self, results: Array) -> Any:
        """Return them as the rows were passed."""
        return self.found.aligned(self.passed(results))

    def place(self, row: int) -> str:
        """Describe a row that was passed."""
        seen = self.before[1]
        return f"row {seen + row}" if seen else self.found.place(row)

    def placing_errors(self) -> contextlib.AbstractContextManager[None]:
        """Have an error of the engine count the rows that were passed, and find them in `X`."""
        found = self.found
        is_plain = (
            found.ids is found.order is self.places is None
            and not found.origin
            and not any(self.before)
        )
        return contextlib.nullcontext() if is_plain else self._placing_errors()

    @contextlib.contextmanager
    def _placing_errors(self) -> Iterator[None]:
        try:
            yield
        except ValueError as error:
            if "row" in (fields := vars(error)):
                sequence, row = fields["sequence"], fields["row"] - self.before[0]
                if self.places is not None:
                    first = self.found.firsts[sequence]
                    row += self.places[first] if sequence else 0
                    row = int(self.places.searchsorted(row) - first)
                renumber(error, row + self.before[1], self.found.in_table(sequence, row))
            raise


def renumber(error: ValueError, row: int, more: str = "") -> None:
    """Have an error of the engine name another row."""
    fields = vars(error)
    error.args = (str(error).replace(f"row {fields['row']}", f"row {row}", 1) + more,)
    fields["row"] = row
