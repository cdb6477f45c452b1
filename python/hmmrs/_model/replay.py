"""Searches again for the best optimum while `partial_fit` has seen few rows.

A small first batch can leave a model at an optimum that later rows do not support, and online EM
leaves one far too slowly. The earlier rows are gone, so a sample from the model stands in for them
in a whole fit beside the new batch.
"""

import math

import numpy as np

from .. import _hmmrs as engine
from .._data.sequences import Sequences
from .._types import Batch, Call
from .fitted import Fitted
from .marks import Marks
from .ordering import matching_order, renumbered
from .training import Training

# The rows of the sample. It stands for at most half as many, so its noise is less than theirs.
_ROWS = 8192

# The searches while the rows seen double.
_EACH_DOUBLING = 4

# A sample with fewer moves, or shorter sequences, says too little of the chain.
_LEAST_MOVES, _LEAST_LENGTH = 100, 8


def replayed(
    before: Fitted, after: Fitted, found: Sequences, forget: float, call: Call
) -> Fitted | None:
    """Return a model that is clearly better than the one `after` a batch, if a search finds one."""
    assert before.record is not None
    assert after.record is not None
    seen, now = before.record.rows_seen, after.record.rows_seen
    if not 1 <= seen <= _ROWS / 2 or _turn(seen) == _turn(now):
        return None
    if found.labels or not _is_drawable(after):
        return None
    training = Training.on(after.spec, found, schema=after.schema, floors=after.record.floors)
    remembered = min(seen, (now - seen) / forget if forget else seen) * (1 - forget)
    own = training.lay_out(found)[1]
    if training.marks != Marks() or not (both := _beside(before, remembered, own)):
        return None
    summary = engine.summarize(training.described, training.options, both, call)
    fit = training.trainer([summary]).fit(both, call, None)
    # Chance alone gains half a nat for each parameter, and the sample's noise some more.
    least = after.record.free_parameters * (0.5 + remembered / _ROWS)
    if not fit.record.log_likelihood > after.model.score(both, call) + least:
        return None
    rival = training.fitted(fit.model, fit.sorted, fit.record.rescored(fit.model.score(own, call)))
    if after.spec.settings.order_by is not None:
        return rival
    return renumbered(rival, matching_order(rival, after) if fit.sorted else after.order or [])


def _turn(rows: float) -> int:
    return int(_EACH_DOUBLING * math.log2(rows))


def _is_drawable(fitted: Fitted) -> bool:
    """Say whether a sample could stand in for a model's rows. A named state keeps its meaning."""
    schema, record = fitted.schema, fitted.record
    if not (record and record.column_sds and record.floors and fitted.states.is_range):
        return False
    # A sample would give a constant column some spread.
    numeric = (at for at in schema.emitted if at not in schema.alphabets)
    are_varied = all(record.column_sds[at] ** 2 > 2 * record.floors[at] for at in numeric)
    return are_varied and not (schema.covariates or schema.interval or fitted.customs)


def _beside(fitted: Fitted, rows: float, batch: Batch) -> Batch | None:
    """Return a batch and a sample, in sequences like its own, that weighs as so many `rows`."""
    table = np.column_stack(batch.blocks)
    lengths = np.array([len(table)]) if batch.lengths is None else batch.lengths
    if not rows or (length := min(len(table) // len(lengths), _ROWS)) < _LEAST_LENGTH:
        return None
    tables, paths = zip(
        *(fitted.model.sample(length, None, seed) for seed in range(_ROWS // length)), strict=True
    )
    drawn = np.vstack(tables)
    # An explosive autoregression draws values beyond any limit.
    if np.count_nonzero(np.diff(paths)) < _LEAST_MOVES or (abs(drawn) > 1e100).any():
        return None
    weights = np.ones(len(lengths)) if batch.weights is None else batch.weights
    return Batch(
        [np.vstack([table, drawn])],
        np.append(lengths, [length] * len(tables)),
        np.append(weights, [rows / len(drawn)] * len(tables)),
    )
