"""The columns that follow a model's own in one call: jumps over gaps, ends, and labels."""

from typing import NamedTuple

from .. import _hmmrs as engine
from .._data.alphabet import Alphabet
from .._data.ends import check_unpadded
from .._data.grid import Grid
from .._data.schema import Schema
from .._data.sequences import Sequences
from .._spec.spec import Spec
from .._types import Batch, Floats, Options


class Marks(NamedTuple):
    """Which of them there are."""

    gaps: bool = False
    ends: bool = False
    # Whether the labels are weights, or None if there are none.
    weights: bool | None = None

    def on(self, model: engine.Model) -> engine.Model:
        """Return the model that reads them."""
        model = model.marked(self.gaps, self.ends) if self.gaps or self.ends else model
        return model if self.weights is None else model.labelled(self.weights)

    def options(self, width: int) -> Options:
        """Return what tells a fit that they follow `width` columns."""
        labels = None if self.weights is None else width + self.gaps + self.ends
        marked = {"gaps": self.gaps, "ended": self.ends} if self.gaps or self.ends else {}
        return marked | {"labels": labels, "label_weights": bool(self.weights)}

    def batch(
        self,
        schema: Schema,
        grid: Grid,
        states: Alphabet,
        order: list[int] | None = None,
        intervals: Floats | None = None,
    ) -> Batch:
        """Return the data, for a model that has `states[i]` as its state `order[i]`."""
        found, labels = grid.found, None
        if found.labels:
            labels = found.labels.encode(states, order, bool(self.weights), grid.place)
        batch = grid.batch(schema.encode(found, intervals), labels, self.ends)
        if self.ends:
            check_unpadded(batch, schema.emitted)
        return batch


class Needs(NamedTuple):
    """What a question needs of the rows, beyond their values."""

    # A score counts the ends of sequences. To any other question, every sequence is censored.
    is_score: bool = False
    # Whether gaps matter to it, and how many steps before a row it looks.
    gaps: bool = True
    ahead: int = 0
    # Its name, if it must have a row for every step.
    every_step: str = ""


def steps_of(spec: Spec, found: Sequences) -> Floats | None:
    """Return the steps into each row, if the model has a grid."""
    return found.intervals(spec.clock) if spec.clock and spec.clock.step else None


def cross_gaps(spec: Spec, grid: Grid, steps: Floats, reach: int | None, asker: str = "") -> None:
    """Fill the gaps with blank rows, or with a `reach` jump all but that many steps of each."""
    moves = next(
        (own for own in spec.of_chain if own is not spec.start and own._covariates()), None
    )
    if moves and steps.max() > 1:
        raise ValueError(
            f"there is a gap in time before {grid.place(int((steps > 1).argmax()))}, where the "
            f"covariates of {type(moves).__name__} are unknown: add rows that have them, start a "
            "new sequence there, or use ContinuousTransitions"
        )
    if reach is not None:
        asker = "lags or ahead="
    elif not asker:
        asker = "many states" if spec.settings.durations is None else "durations"
    grid.cross(steps, reach, asker)
