"""Chooses among models by an information criterion or by cross-validation."""

import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from .. import _checks as checks
from .._configured import public
from .._data.reading import read_sequences
from .._data.sequences import Sequences
from .._model.hmm import HMM
from .._model.training import Whole
from .._resources import call_with
from .._types import Array, Data
from .comparison import common_rows, refuse_unlike
from .parallel import in_parallel

# Rows to fit on, rows to read, where those are in the whole, and how many are only context.
_Fold = tuple[Sequences, Sequences, Array, int]


@public
@dataclass(frozen=True, repr=False)
class Selection:
    """The result of `select`.

    Attributes:
        best: The chosen model, fitted on all the data.
        models: Every candidate, fitted on all the data.
        table: A dict for each candidate, with `n_states`, `log_likelihood`, `n_parameters`, `aic`,
            `bic` and `converged`, and `cv` if there were folds. With a list and `n_states`, `model`
            is the place in the list. `pandas.DataFrame` reads it.
        criterion: The column that chose.
    """

    best: Any
    models: list[Any]
    table: list[dict[str, Any]]
    criterion: str

    def __repr__(self) -> str:
        rows = [
            [f"{value:.2f}" if isinstance(value, float) else str(value) for value in row.values()]
            for row in self.table
        ]
        widths = [max(map(len, column)) for column in zip(self.table[0], *rows, strict=True)]
        marks = [
            "",
            *(f"  <- best by {self.criterion}" * (model is self.best) for model in self.models),
        ]
        lines = zip([list(self.table[0]), *rows], marks, strict=True)
        return "\n".join("  ".join(map(str.rjust, row, widths)) + mark for row, mark in lines)


def select(
    model: HMM | Sequence[HMM],
    X: Data,
    n_states: Iterable[int] | None = None,
    criterion: Literal["bic", "aic", "cv"] | None = None,
    cv: int | None = None,
    *,
    y: Any = None,
    sample_weight: Any = None,
    lengths: Any = None,
    groups: Any = None,
    ended: Any = None,
) -> Selection:
    """Fit copies of `model`, or of each model in a list, with each of `n_states`, and pick one.

    `n_states` is by default 2 to 6 for one model, and each one's own for a list.

    "bic" and "aic" pick the lowest. "cv" picks the highest held-out log-likelihood over `cv` folds,
    5 by default. The criterion is by default "bic", or "cv" if `cv` is given. Folds are whole
    sequences. One sequence is cut into `cv + 1` blocks, and each block after the first is scored,
    given the rows before it, by a fit on those rows.

    The models must emit the same columns. Every figure covers the rows that they all score alike,
    which leaves out those that only some need as lags. `y`, `sample_weight` and `ended` are as for
    `fit`.
    """
    if criterion is None:
        criterion = "bic" if cv is None else "cv"
    checks.one_of(criterion, "criterion", ("bic", "aic", "cv"))
    candidates = _candidates(model, n_states)
    spec, n_jobs = candidates[0]._spec(), candidates[0].n_jobs
    found = read_sequences(
        X,
        lengths,
        groups,
        spec.width(),
        y=y,
        weights=sample_weight,
        ended=ended,
        clock=spec.clock,
        picks=spec.picks,
    )
    has_folds = criterion == "cv" or cv is not None
    count = checks.whole(5 if cv is None else cv, "cv", 2)
    folds = _folds(found, count, spec.has_ends) if has_folds else []
    if not isinstance(model, HMM):
        refuse_unlike(candidates, found)

    # The largest models are usually last, and starting them first keeps the threads even.
    models = in_parallel(
        lambda each, threads: each._with(n_jobs=threads).fit(found), candidates[::-1], n_jobs
    )
    rows = None if isinstance(model, HMM) else common_rows(models, found, call_with(n_jobs))
    table = in_parallel(lambda each, _: _figures(each, found, rows, folds), models, n_jobs)[::-1]
    models = [
        fitted.set_params(n_jobs=candidate.n_jobs).set_output(**candidate._sklearn_output_config)
        for fitted, candidate in zip(models[::-1], candidates, strict=True)
    ]
    if n_states is not None and not isinstance(model, HMM):
        table = [{"model": at * len(model) // len(table)} | row for at, row in enumerate(table)]
    values = np.array([row[criterion] for row in table])
    if not np.isfinite(values).any():
        raise ValueError(
            "held-out rows are impossible under every model: use a pseudocount above 0"
        )
    best = values.argmax() if criterion == "cv" else values.argmin()
    return Selection(models[best], models, table, criterion)


def _candidates(model: HMM | Sequence[HMM], n_states: Iterable[int] | None) -> list[HMM]:
    if not isinstance(n_states, Iterable | None):
        raise TypeError(f"n_states is {n_states!r}: expected the counts to try, like range(2, 7)")
    if not isinstance(model, Iterable):
        model, n_states = [model], range(2, 7) if n_states is None else n_states
    models, counts = list(model), None if n_states is None else list(n_states)
    if not models or counts == [] or not all(isinstance(each, HMM) for each in models):
        raise ValueError(
            "select needs a model with at least one of n_states, or a list of models. They must be "
            "HMMs: compare mixtures by their bic"
        )
    if counts is None:
        return models
    return [
        each._with(n_states=count).set_output(**each._sklearn_output_config)
        for each in models
        for count in counts
    ]


def _figures(
    model: HMM, found: Sequences, rows: Array | None, folds: list[_Fold]
) -> dict[str, Any]:
    """Return a fitted model's row of the table, over some rows of the data or all of them."""
    score, count = model._evidence(found) if rows is None else found.total(model._rows(found), rows)
    figures = {
        "n_states": len(model.states_),
        "log_likelihood": score,
        "n_parameters": model.n_parameters_,
        "aic": 2 * model.n_parameters_ - 2 * score,
        "bic": model.n_parameters_ * math.log(max(count, 1)) - 2 * score,
        "converged": model.converged_,
    }
    if folds:
        # A fold needs every symbol and level of the data, to read its held-out rows.
        whole = Whole.of(model._ready().spec, found, call_with(model.n_jobs))
        figures["cv"] = sum(_held_out(model, fold, rows, whole) for fold in folds)
    return figures


def _held_out(fitted: HMM, fold: _Fold, rows: Array | None, whole: Whole) -> float:
    training, scored, places, context = fold
    if training.table.rows < len(fitted.states_):
        raise ValueError(
            f"a fold has only {training.table.rows} rows to fit {len(fitted.states_)} states on: "
            "change cv, or try fewer states"
        )
    model = fitted._with() if training.labels is None else fitted._with(state_names=fitted.states_)
    model._fit(training, whole=whole)
    counted = np.ones(len(places), bool) if rows is None else rows[places]
    counted[:context] = False
    return scored.total(model._rows(scored), counted)[0]


def _folds(found: Sequences, count: int, has_ends: bool) -> list[_Fold]:
    if found.count == 1:
        rows = found.table.rows
        if rows <= count:
            raise ValueError(f"cv={count} needs more than {rows} rows: lower it")
        heads = [
            replace(found.subset(np.arange(end), None), weights=found.weights)
            for end in np.linspace(0, rows, count + 2).astype(int)[1:]
        ]
        if has_ends:
            # Only the whole can have ended.
            for head in heads:
                head.ended = found.ended if head is heads[-1] else np.zeros(1, bool)
        return [
            (before, through, np.arange(through.table.rows), before.table.rows)
            for before, through in itertools.pairwise(heads)
        ]
    # A sequence with no weight is as good as absent, so it takes no turn in a fold.
    counts = np.ones(found.count, bool) if found.weights is None else found.weights > 0
    if counts.sum() == 1:
        raise ValueError("cv needs a sample_weight above 0 on at least two sequences")
    fold_of = np.where(counts, (counts.cumsum() - 1) % count, -1)
    return [
        (found.select(~held), found.select(held), np.flatnonzero(found.by_row(held)), 0)
        for held in (fold_of == fold for fold in range(fold_of.max() + 1))
    ]
