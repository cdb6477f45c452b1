"""The engine's recursions on your own log-densities, for emissions that hmmrs does not have."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from . import _checks as checks
from ._data.columns import as_numbers
from ._data.grid import Grid
from ._data.reading import read_sequences
from ._data.sequences import Sequences
from ._hmmrs import Model
from ._resources import call_with
from ._types import Batch, Data, Floats

__all__ = ["Smoothed", "forward_backward", "viterbi"]


class Smoothed(NamedTuple):
    """The result of `forward_backward`."""

    log_likelihood: float
    # (N, K): the probability of each state given the whole sequence. It is also the gradient of
    # the log-likelihood in the log-densities.
    posteriors: Any
    # (K, K): the expected number of moves from each state to each state.
    transition_counts: Floats


def _prepare(
    log_densities: Data, startprob: ArrayLike, transmat: ArrayLike, lengths: Any, groups: Any
) -> tuple[Model, Batch, Sequences]:
    found = read_sequences(log_densities, lengths, groups, 0)
    values = {
        "startprob": checks.floats(startprob, "startprob"),
        "transmat": checks.floats(transmat, "transmat"),
    }
    blocks = [as_numbers(found.column(at)) for at in found.data_columns]
    part = {"name": "", "columns": list(range(len(blocks))), "family": {"kind": "LogDensities"}}
    spec = {"states": np.size(values["startprob"]), "width": len(blocks), "emissions": [part]}
    return Model(spec, values), Batch(blocks, found.lengths), found


def forward_backward(
    log_densities: Data,
    startprob: ArrayLike,
    transmat: ArrayLike,
    *,
    lengths: Any = None,
    groups: Any = None,
    n_jobs: int | None = None,
) -> Smoothed:
    """Return the log-likelihood, posteriors and expected moves for (N, K) log-densities.

    `-inf` rules a state out at a row, and a row of zeros is a missing observation.
    """
    model, batch, found = _prepare(log_densities, startprob, transmat, lengths, groups)
    call = call_with(n_jobs)
    with Grid(found).placing_errors():
        score, posteriors = model.posteriors(batch, call)
    return Smoothed(score, found.aligned(posteriors), model.transition_counts(batch, call))


def viterbi(
    log_densities: Data,
    startprob: ArrayLike,
    transmat: ArrayLike,
    *,
    lengths: Any = None,
    groups: Any = None,
    n_jobs: int | None = None,
) -> tuple[float, Any]:
    """Return the joint log-probability of the best path for (N, K) log-densities, and that path."""
    model, batch, found = _prepare(log_densities, startprob, transmat, lengths, groups)
    with Grid(found).placing_errors():
        score, path = model.decode(batch, call_with(n_jobs))
    return score, found.aligned(path)
