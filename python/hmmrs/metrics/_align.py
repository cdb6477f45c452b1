"""Matches a model's states to the true ones."""

from typing import Any

import numpy as np

from .._data.columns import Coded
from .._data.paths import as_labels, read_beside, read_path
from .._data.sequences import Sequences
from .._data.tables import read_table
from .._hmmrs import MAX_STATES
from .._model.assignment import assign
from .._types import Array, Data, Indices


def align_states(
    true: Data, predicted: Data, *, lengths: Any = None, groups: Any = None
) -> dict[Any, Any]:
    """Return the mapping from predicted labels to true ones that gets the most rows right.

    It is one to one as far as the true labels go. Each predicted label left over maps to the true
    one that it most often meets. Rows where either is missing are left out.
    """
    _, truth, guess = read_pair(true, predicted, lengths, groups)
    matched = [truth.values[code] for code in best_match(truth, guess)]
    return dict(zip(guess.values, matched, strict=True))


def read_pair(
    true: Data, predicted: Data, lengths: Any, groups: Any
) -> tuple[Sequences, Coded, Coded]:
    """Return two paths over the same rows. If either is a list of sequences, that splits both."""
    found, truth = read_path(true, "true", lengths, groups)
    guess = as_labels(read_beside(found, _flat(predicted, found), "predicted"), "predicted")
    if not truth.values:
        raise ValueError("every label in true is missing: there is nothing to compare with")
    if (count := max(len(truth.values), len(guess.values))) > MAX_STATES:
        raise ValueError(f"a path has {count} distinct labels: the limit is {MAX_STATES} states")
    return found, truth, guess


def _flat(predicted: Data, found: Sequences) -> Data:
    """Return the labels end to end, and note or check the sequences that they came in."""
    table = read_table(predicted, 1)
    if table.lengths is None or table.width != 1:
        return predicted
    if found.lengths is None:
        found.lengths = table.lengths
    elif found.order is not None or not np.array_equal(found.lengths, table.lengths):
        raise ValueError("the sequences of true and predicted differ in length: make them match")
    return predicted if isinstance(column := table.column(0), Coded) else column


def meetings(truth: Coded, guess: Coded) -> Array:
    """Count the rows of each true label (a row of the result) and predicted one (a column)."""
    height, width = len(truth.values) + 1, len(guess.values) + 1
    cells = (truth.codes + 1).astype(np.intp) * width + (guess.codes + 1)
    return np.bincount(cells, minlength=height * width).reshape(height, width)[1:, 1:]


def best_match(truth: Coded, guess: Coded) -> Indices:
    """Return the true code for each predicted one."""
    counts = meetings(truth, guess)
    if len(guess.values) <= len(truth.values):
        return assign(-counts.T)
    # A label left over still scores its best count, so what a pairing costs is the loss of that.
    matched: Indices = counts.argmax(axis=0)
    matched[assign(counts.max(axis=0) - counts)] = np.arange(len(counts))
    return matched
