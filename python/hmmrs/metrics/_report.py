"""How well a predicted path finds each true state."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._data import columns
from .._data.alphabet import Alphabet, sorted_symbols
from .._data.columns import Coded
from .._data.paths import run_starts
from .._types import Array, Data, Floats, Indices
from ._align import best_match, meetings, read_pair

_BY_STATE = ("precision", "recall", "f1", "support", "onsets", "missed", "onset_error", "onset_lag")


@dataclass(frozen=True, eq=False, repr=False)
class StateReport:
    """The result of `state_report`. Arrays follow `states`, and `report[label]` is one state's.

    Attributes:
        states: Every true or predicted label, sorted.
        confusion: The rows of each true state (a row of this) and predicted one (a column).
        precision: The share of a state's predicted rows that are right, or 0 if it has none.
        recall: The share of a state's true rows that are found, or 0 if it has none.
        f1: The harmonic mean of the two.
        support: The number of true rows.
        onsets: The number of true runs that begin straight after another known state.
        missed: How many of those no predicted run is matched to.
        onset_error: The mean rows between the starts of matched runs, or NaN without any.
        onset_lag: The same with its sign: positive if predictions come late.
    """

    states: Array
    confusion: Array
    precision: Floats
    recall: Floats
    f1: Floats
    support: Array
    onsets: Array
    missed: Array
    onset_error: Floats
    onset_lag: Floats

    @property
    def accuracy(self) -> float:
        """The share of rows with a known state that are right."""
        return float(self.confusion.trace() / self.support.sum())

    @property
    def macro_f1(self) -> float:
        """The mean F1 of the states."""
        return float(self.f1.mean())

    @property
    def table(self) -> list[dict[str, Any]]:
        """A dict of figures for each state. `pandas.DataFrame` reads it."""
        return [
            {"state": state} | {name: getattr(self, name)[at].item() for name in _BY_STATE}
            for at, state in enumerate(self.states.tolist())
        ]

    def __getitem__(self, state: Any) -> dict[str, Any]:
        return {row["state"]: row for row in self.table}[state]

    def __repr__(self) -> str:
        cells = [
            [f"{value:.3f}" if isinstance(value, float) else str(value) for value in row.values()]
            for row in self.table
        ]
        rows = [["state", *_BY_STATE], *cells]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["  ".join(map(str.rjust, row, widths)) for row in rows]
        return "\n".join([*lines, f"accuracy {self.accuracy:.3f}, macro F1 {self.macro_f1:.3f}"])


def state_report(
    true: Data, predicted: Data, *, align: bool = False, lengths: Any = None, groups: Any = None
) -> StateReport:
    """Compare a predicted path with the true one, row by row and run by run.

    Rows with no true label are left out, and a missing prediction is a wrong one. `align=True`
    first renames the predicted labels as `align_states` would.

    For onsets, each predicted run is matched to the first true run of its state that it overlaps,
    and a true run keeps the first that is matched to it.
    """
    found, truth, guess = read_pair(true, predicted, lengths, groups)
    if align:
        guess = Coded(np.append(best_match(truth, guess), -1).take(guess.codes), truth.values)
    states = Alphabet(sorted_symbols({*truth.values, *guess.values}))
    is_text = [{isinstance(label, str) for label in path.values} for path in (truth, guess)]
    if guess.values and is_text[0].isdisjoint(is_text[1]):
        raise ValueError(
            f"true has labels such as {truth.values[0]!r} and predicted such as "
            f"{guess.values[0]!r}, which can never agree: pass align=True to match them up"
        )
    truth, guess = _recoded(truth, states), _recoded(guess, states)
    confusion, support = meetings(truth, guess), columns.counts(truth)
    right, claimed = confusion.diagonal(), confusion.sum(axis=0)
    begun, matched, lags = _onsets(truth.codes, guess.codes, found.firsts)
    onsets, hits = (np.bincount(each, minlength=states.size) for each in (begun, matched))
    with np.errstate(invalid="ignore"):
        error, lag = (np.bincount(matched, by, states.size) / hits for by in (np.abs(lags), lags))
    return StateReport(
        states=states.array,
        confusion=confusion,
        precision=right / np.maximum(claimed, 1),
        recall=right / np.maximum(support, 1),
        f1=2 * right / np.maximum(claimed + support, 1),
        support=support,
        onsets=onsets,
        missed=onsets - hits,
        onset_error=error,
        onset_lag=lag,
    )


def _recoded(path: Coded, states: Alphabet) -> Coded:
    codes = np.array([*(states.codes[label] for label in path.values), -1], np.int32)
    return Coded(codes.take(path.codes), states.symbols)


def _onsets(truth: Array, guess: Array, firsts: Indices) -> tuple[Array, Array, Array]:
    """Return the states of all true onsets, those of the matched ones, and how late these are."""
    true_starts, guess_starts = run_starts(truth, firsts), run_starts(guess, firsts)
    is_onset = np.zeros(len(truth), bool)
    is_onset[true_starts] = (truth[true_starts] >= 0) & (truth[true_starts - 1] >= 0)
    is_onset[firsts] = False
    # The rows where a true and a predicted run of one state begin to overlap.
    overlaps = run_starts(truth == guess, np.concatenate([true_starts, guess_starts]))
    overlaps = overlaps[truth[overlaps] == guess[overlaps]]
    began = true_starts[true_starts.searchsorted(overlaps, side="right") - 1]
    claimed = guess_starts[guess_starts.searchsorted(overlaps, side="right") - 1]
    is_first = np.diff(claimed, prepend=-1) > 0
    began, claimed = began[is_first], claimed[is_first]
    is_kept = (np.diff(began, prepend=-1) > 0) & is_onset[began]
    return truth[is_onset], truth[began[is_kept]], (claimed - began)[is_kept]
