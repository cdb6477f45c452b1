"""The engine's recursions on your own log-densities and transitions, with their gradients."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from . import _checks as checks
from . import _hmmrs as engine
from ._data.columns import as_numbers
from ._data.grid import Grid
from ._data.reading import read_sequences
from ._data.sequences import Sequences
from ._resources import call_with
from ._types import Array, Batch, Data, Described, Floats

__all__ = ["Smoothed", "forward_backward", "viterbi"]

# What single precision can take from a sum of probabilities.
_SUM_TOLERANCE = 1e-5


class _Smoothed(NamedTuple):
    log_likelihood: float
    posteriors: Any
    transition_counts: Any


class Smoothed(_Smoothed):
    """The result of `forward_backward`, which unpacks as its first three attributes.

    Each array is the gradient of the log-likelihood in the logs of one argument.

    Attributes:
        log_likelihood: The total over all sequences.
        posteriors: (N, K), the probability of each state given the whole sequence.
        transition_counts: The expected moves from each state to each state, shaped like `transmat`.
            With a matrix for each row, they are the moves into it, so a first row has zeros.
        start_counts: (K,), the expected number of sequences that start in each state.
    """

    start_counts: Floats


def _spec(states: int, width: int) -> Described:
    """Return the engine's spec for so many columns of log-densities."""
    part = {"name": "", "columns": list(range(width)), "family": {"kind": "LogDensities"}}
    return {"states": states, "width": width, "emissions": [part]}


def _prepare(
    log_densities: Data, startprob: ArrayLike, transmat: Any, lengths: Any, groups: Any
) -> tuple[engine.Model, Batch, Sequences, bool]:
    found = read_sequences(log_densities, lengths, groups, 0)
    values = {"startprob": checks.floats(startprob, "startprob")}
    block = found.block(found.data_columns)
    blocks = [found.column(at) for at in found.data_columns] if block is None else [block]
    blocks = _without_gaps(list(map(as_numbers, blocks)))
    states, width = values["startprob"].size, len(found.data_columns)
    spec = _spec(states, width)
    if isinstance(transmat, list | tuple) and transmat and np.ndim(transmat[0]) == 3:
        transmat = np.concatenate(transmat)
    is_ready = type(transmat) is np.ndarray and transmat.dtype == np.float64
    matrices = transmat if is_ready else checks.floats(transmat, "transmat")
    if is_by_row := matrices.ndim > 2:
        blocks.append(_by_row(matrices, found, states))
        spec |= {"width": width + states**2, "transitions": {"kind": "Supplied", "first": width}}
    else:
        values["transmat"] = matrices
    batch = Batch(blocks, found.lengths)
    return engine.Model(spec, values), batch, found, is_by_row


def _without_gaps(blocks: list[Array]) -> list[Array]:
    """Return log-densities with zeros, which say nothing, in each row that is wholly NaN."""
    first = blocks[0] if blocks[0].ndim == 1 else blocks[0][:, 0]
    if not np.isnan(first.max()):
        return blocks
    matrix = np.column_stack(blocks)
    matrix[np.isnan(matrix).all(axis=1)] = 0
    return [matrix]


def _by_row(matrices: Floats, found: Sequences, states: int) -> Floats:
    """Return a checked matrix for each row as (N, K * K), in the order of the sequences."""
    rows = found.table.rows
    if matrices.shape[-2:] != (states, states) or matrices.size != rows * states**2:
        raise ValueError(
            f"transmat has shape {matrices.shape}: expected {(states, states)}, or "
            f"{(rows, states, states)} for the matrix into each row"
        )
    flat = matrices.reshape(rows, -1)
    flat = flat if found.order is None else flat[found.order]
    # A matrix product would leave BLAS's threads spinning on the cores that the engine needs.
    sums = np.einsum("ij->i", flat.reshape(-1, states))
    if not (
        flat.min() >= 0 and 1 - _SUM_TOLERANCE <= sums.min() <= sums.max() <= 1 + _SUM_TOLERANCE
    ):
        is_wrong = ~(abs(sums - 1) <= _SUM_TOLERANCE).reshape(rows, -1).all(axis=1)
        is_wrong |= (flat < 0).any(axis=1)
        is_wrong[found.firsts] = False
        if is_wrong.any():
            raise ValueError(
                f"transmat into {found.place(int(is_wrong.argmax()))} is not a transition matrix: "
                "each of its rows must be probabilities that sum to 1"
            )
    return flat


def forward_backward(
    log_densities: Data,
    startprob: ArrayLike,
    transmat: ArrayLike,
    *,
    lengths: Any = None,
    groups: Any = None,
    n_jobs: int | None = None,
) -> Smoothed:
    """Return the log-likelihood and the expected states and moves, for (N, K) log-densities.

    `-inf` rules a state out at a row, and a row of NaN or of zeros is a missing observation.
    `transmat` is (K, K), or (N, K, K) for the matrix into each row. That of a sequence's first row
    is not read.
    """
    model, batch, found, is_by_row = _prepare(log_densities, startprob, transmat, lengths, groups)
    call = call_with(n_jobs)
    with Grid(found).placing_errors():
        if is_by_row:
            score, posteriors = model.posteriors(batch, call)
            counts = found.aligned(engine.moves(model, batch, call)[:-1])
        else:
            score, posteriors, counts = engine.expect(model, batch, call)
    smoothed = Smoothed(score, found.aligned(posteriors), counts)
    smoothed.start_counts = posteriors[found.firsts].sum(axis=0)
    return smoothed


def viterbi(
    log_densities: Data,
    startprob: ArrayLike,
    transmat: ArrayLike,
    *,
    lengths: Any = None,
    groups: Any = None,
    n_jobs: int | None = None,
) -> tuple[float, Any]:
    """Return the joint log-probability of the best path for (N, K) log-densities, and that path.

    The arguments are those of `forward_backward`.
    """
    model, batch, found, _ = _prepare(log_densities, startprob, transmat, lengths, groups)
    with Grid(found).placing_errors():
        score, path = model.decode(batch, call_with(n_jobs))
    return score, found.aligned(path)
