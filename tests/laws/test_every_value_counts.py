"""Changing any observed value changes the score. Any argument that is accepted has an effect."""

import contextlib
import warnings

import numpy as np
import pandas as pd
import pytest

import hmmrs
from law_answers import QUESTIONS, STEPS, answers, errors, fitted_answers, only
from law_rows import SEQUENCES
from law_table import law


def differs(found, other):
    return not np.array_equal(found, other, equal_nan=True)


def idle_cells(row, model):
    """Return the observed cells of a sequence with gaps that can change and leave its score."""
    X = row.draw(3, 1, 12)
    X.loc[3, row.emitted[0]] = X.loc[6, row.emitted[-1]] = np.nan
    X.loc[8, row.emitted] = np.nan
    X.loc[10, row.regressors * row.may_lack] = np.nan

    cells, tables = [], [X]
    for name in row.columns:
        # A covariate acts on the move into its row, or on the values that its row scores.
        acts = X[row.emitted].notna().any(axis=1) if name in row.regressors else X.index >= 1
        acts = X.index >= 0 if name in row.emitted else acts & (X.index >= row.lags)
        acts = X.index == 0 if name in row.initial else acts
        if row.is_continuous and name in row.covariates:
            # In continuous time it acts on the move out of its row.
            acts = X.index < len(X) - 1
        for at in X.index[X[name].notna() & acts]:
            others = row.data[name].dropna()
            tables.append(X.copy())
            tables[-1].loc[at, name] = others[others != X.loc[at, name]].iloc[0]
            cells.append((at, name))
    batch = pd.concat(tables).assign(id=np.arange(len(tables)).repeat(len(X)))
    score, *changed = model.score_sequences(batch, groups="id")
    return [cell for cell, new in zip(cells, changed, strict=True) if abs(new - score) < 1e-11]


@law
def test_each_observed_value_moves_the_score(row):
    assert idle_cells(row, row.fitted) == []


@law
def test_each_observed_value_moves_the_score_of_given_values(row):
    assert idle_cells(row, row.truth) == []


@law
def test_each_argument_of_a_question_has_an_effect(row):
    model, X = row.fitted, row.data
    plain = fitted_answers(row)
    path = plain["predict"]
    known = pd.Series(path, dtype=float).where(np.arange(len(X)) % 2 == 1)
    weights = np.arange(SEQUENCES) % 3 + 0.5
    for more in ({"y": known}, {"groups": X["id"] // 2}, {"lengths": [len(X) // 2] * 2}):
        found = answers(row, model, X, **more)
        # The matrices depend on covariates alone, and these labels agree with the best path.
        idle = {"transition_matrices", "predict", "best_score"}
        assert [n for n in found.keys() - idle if not differs(found[n], plain[n])] == [], more
    for name in ("score", "aic", "bic"):
        assert QUESTIONS[name](model, X, sample_weight=weights) != plain[name]
    plain_errors = errors(model, X)
    for more in ({"y": known}, {"sample_weight": weights}):
        found = errors(model, X, **more)
        assert any(differs(found[name], plain_errors[name]) for name in found)


@law
def test_future_covariates_are_used_or_refused(row):
    X = row.sequence(1, 200)
    if row.covariates == row.initial:
        with pytest.raises(ValueError, match="future"):
            row.fitted.forecast(X, STEPS, future={"u": np.zeros(STEPS)})
    if not row.covariates:
        with pytest.raises(ValueError, match="future"):
            row.fitted.sample(STEPS, future={"u": np.zeros(STEPS)})
    for name in set(row.covariates) - set(row.initial):
        future = row.future(STEPS)
        other = future | {name: row.future(STEPS, seed=1)[name]}
        forecasts = [only(row.fitted.forecast(X, STEPS, future=each)) for each in (future, other)]
        # A covariate of a spread leaves the mean alone.
        found = [
            [each.mean, each.quantile(0.99)] if row.numeric else each.proba for each in forecasts
        ]
        assert differs(*found), name


def quick_fit(row, fit=None, **options):
    model = row.blank().set_params(**{"n_init": 1, "max_iter": 12} | options)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", hmmrs.HMMWarning)
        model.fit(row.data, groups="id", **fit or {})
    return [model.n_parameters_, len(model.restarts_), *model.history_]


@law
def test_each_option_of_a_fit_has_an_effect_or_is_refused(row):
    plain = quick_fit(row)
    options = {
        "pseudocount": 5,
        "stickiness": 50,
        "startprob": "stationary",
        "topology": "linear",
        "duration_limit": 2,
        "n_init": 2,
        "max_iter": 1,
        "tol": 1e6,
        "param_tol": 1e6,
        "accelerate": False,
    }
    for name, value in options.items():
        if row.options.get(name) != value:
            with contextlib.suppress(ValueError):
                assert quick_fit(row, **{name: value}) != plain, name
    known = pd.Series(row.fitted.predict(row.data), dtype=float).where(row.data.index % 9 == 0)
    for name, value in {"y": known, "sample_weight": np.arange(SEQUENCES) % 3}.items():
        assert quick_fit(row, {name: value}) != plain, name


@law
def test_each_parameter_can_be_fixed(row):
    values = row.truth.parameters_
    for name in values.keys() - {"startprob"} if "startprob" in row.options else values:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", hmmrs.HMMWarning)
            model = row.from_truth(fixed=[name], tol=0, max_iter=2).fit(row.data, groups="id")
        assert model.parameters_[name] == pytest.approx(values[name], abs=1e-12), name
        assert model.history_[-1] > model.history_[0], name
