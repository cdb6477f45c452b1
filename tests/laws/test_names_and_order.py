"""Renaming or reordering columns, groups, symbols or states changes nothing else."""

import copy
import re

import numpy as np
import pytest

from law_answers import (
    BY_ROW,
    STEPS,
    answers,
    assert_same,
    errors,
    everything,
    fitted_answers,
    forecast_of,
    matched,
)
from law_rows import SEQUENCES, renamed_parameters
from law_table import law, law_of

CLOSE = 5e-3


def without_zeros(row, X, found):
    """An inflated zero's residual is drawn from its step, by a seed and its place in the table."""
    if "residuals" in found:
        is_continuous = [not row.columns[name].is_discrete for name in row.numeric]
        found["residuals"] = np.where(row.is_inflated(X) & is_continuous, 0, found["residuals"])
    return found


@law
def test_columns_renamed_and_the_table_reordered(row):
    # The new names sort the other way.
    new = {name: f"{99 - at} é" for at, name in enumerate(sorted(row.columns))}
    model = row.renamed(new)
    X = row.data.rename(columns=new)
    model.fit(X.iloc[:, ::-1], groups="id")
    found, expected = answers(row, model, X), fitted_answers(row)
    if "residuals" in found:
        # They follow the order of the training table.
        found["residuals"] = found["residuals"][:, ::-1]
    assert_same(without_zeros(row, row.data, found), without_zeros(row, row.data, expected))
    assert_same(model.parameters_, renamed_parameters(row.fitted.parameters_, new))


@law_of(lambda row: len(row.emitted) > 1 or len(row.covariates) > 1)
def test_parts_columns_and_covariates_listed_backward(row):
    model = row.rewritten(lambda names: names[::-1])
    model.set_params(emissions=dict(reversed(model.emissions.items())))
    X = row.data
    found = answers(row, matched(model.fit(X, groups="id"), X, row.fitted, X), X)
    assert_same(found, fitted_answers(row), CLOSE)


@law
def test_groups_renamed_reordered_and_interleaved(row):
    X = row.data
    order = np.lexsort([-X["id"], X.groupby("id").cumcount()])
    mixed = X.assign(id="unit " + (X["id"] * 7 % SEQUENCES).astype(str)).iloc[order]
    expected = fitted_answers(row)
    expected |= {name: expected[name][order] for name in expected.keys() & BY_ROW.keys()}
    refitted = matched(row.blank().fit(mixed, groups="id"), X, row.fitted, X)
    for model, tolerance in [(row.fitted, 1e-10), (refitted, CLOSE)]:
        found = without_zeros(row, mixed, answers(row, model, mixed))
        assert_same(found, without_zeros(row, mixed, expected), tolerance)
    assert_same(errors(row.fitted, mixed), errors(row.fitted, X), 1e-4)


@law_of(lambda row: any(column.kind == "symbol" for column in row.columns.values()))
def test_symbols_and_levels_renamed(row):
    # The new names sort another way, so another level becomes the baseline.
    new = {"a": "z", "b": "y", "c": "x", "east": "3", "north": "1", "west": "2"}
    words = [name for name, column in row.columns.items() if column.kind == "symbol"]
    X, future = row.data.copy(), row.future(STEPS)
    for name in words:
        X[name] = X[name].map(new)
        if name in row.covariates:
            future[name] = [new[level] for level in future[name]]
    model = matched(row.blank().fit(X, groups="id"), X, row.fitted, row.data)
    assert_same(
        answers(row, model, X) | forecast_of(row, model, X, future),
        fitted_answers(row) | forecast_of(row, row.fitted, row.data),
        CLOSE,
    )


@law
def test_states_renumbered_and_named(row):
    order = np.roll(np.arange(row.n_states), 1)
    names = np.array(["calm", "busy", "wild"])[: row.n_states]
    model = copy.deepcopy(row.fitted).reorder(order.tolist(), names=names[order].tolist())
    found, expected = everything(row, model, row.data), everything(row, row.fitted, row.data)

    assert (found.pop("predict") == names[expected.pop("predict")]).all()
    if "reach_proba" in found:
        found["reach_proba"] = model.reach_proba(row.data, "busy", 3)
    if "time_to" in found and not row.censored:
        found["time_to"] = model.time_to(row.data, names[-1])
    if row.lags:
        # An autoregression's later quantiles are simulated, state by state.
        assert found.pop("quantile") == pytest.approx(expected.pop("quantile"), abs=0.2)
    # Each state has its own parameters of durations, named by its number.
    place = {f"durations.{old}": f"durations.{new}" for new, old in enumerate(order)}
    expected = {
        re.sub(r"durations\.\d", lambda old: place[old[0]], name): values
        for name, values in expected.items()
    }
    for name, values in expected.items():
        own = name.removeprefix("error of ")
        if own == "transmat":
            expected[name] = values[np.ix_(*[order] * values.ndim)]
        elif own in ("transitions.coef", "transitions.intensities", "transition_counts"):
            expected[name] = values[order][:, order]
        elif name == "transition_matrices":
            expected[name] = values[:, order][:, :, order]
        elif name in ("filter", "filter_ahead", "predict_proba", "state_proba"):
            expected[name] = values[:, order]
        elif own.startswith("durations."):
            continue
        elif own in model.parameters_ and not is_shared(row, own):
            expected[name] = values[order]
    assert_same(found, expected, 1e-7)


def is_shared(row, name):
    kinds = [getattr(part, "covariance_type", None) for part in row.emissions.values()]
    return name.endswith(("covars", "scales")) and "tied" in kinds
