"""Renaming or reordering columns, groups, symbols or states changes nothing else."""

import copy

import numpy as np
import pytest

from law_answers import (
    BY_ROW,
    STEPS,
    answers,
    assert_same,
    errors,
    everything,
    forecast_of,
    matched,
)
from law_rows import edited, keys
from law_table import law

CLOSE = 5e-3


def rewritten(row, columns, covariates):
    """Return the blank model, with functions applied to each list of columns or covariates."""
    model = row.blank()
    emissions = {
        tuple(columns(keys(key))) if isinstance(key, tuple) else columns([key])[0]: edited(
            part, covariates=covariates
        )
        for key, part in model.emissions.items()
    }
    transitions = model.transitions and edited(model.transitions, covariates=covariates)
    return model.set_params(emissions=emissions, transitions=transitions)


def without_zeros(row, X, found):
    """An inflated zero's residual is drawn from its step, by a seed and its place in the table."""
    if "residuals" in found:
        is_continuous = [not row.columns[name].is_discrete for name in row.numeric]
        found["residuals"] = np.where((X[row.numeric] == 0) & is_continuous, 0, found["residuals"])
    return found


@law
def test_columns_renamed_and_the_table_reordered(row):
    # The new names sort the other way.
    new = {name: f"{99 - at} é" for at, name in enumerate(sorted(row.columns))}

    def renamed(names):
        return [new[name] for name in names]

    def parameter(name):
        key, dot, own = name.rpartition(".")
        return ",".join(new.get(column, column) for column in key.split(",")) + dot + own

    model = rewritten(row, renamed, renamed)
    for option in {"fixed", "tied", "bounds"} & row.options.keys():
        old = row.options[option]
        names = [parameter(name) for name in old]
        value = dict(zip(names, old.values(), strict=True)) if isinstance(old, dict) else names
        model.set_params(**{option: value})
    X = row.data.rename(columns=new)
    model.fit(X.iloc[:, ::-1], groups="id")
    found, expected = answers(row, model, X), answers(row, row.fitted, row.data)
    if "residuals" in found:
        # They follow the order of the training table.
        found["residuals"] = found["residuals"][:, ::-1]
    assert_same(without_zeros(row, row.data, found), without_zeros(row, row.data, expected))
    assert_same(model.parameters_, {parameter(n): v for n, v in row.fitted.parameters_.items()})


@law
def test_parts_columns_and_covariates_listed_backward(row):
    model = rewritten(row, lambda names: names[::-1], lambda names: names[::-1])
    model.set_params(emissions=dict(reversed(model.emissions.items())))
    X = row.data
    found = answers(row, matched(model.fit(X, groups="id"), X, row.fitted, X), X)
    assert_same(found, answers(row, row.fitted, X), CLOSE)


@law
def test_groups_renamed_reordered_and_interleaved(row):
    X = row.data
    order = np.lexsort([-X["id"], X.groupby("id").cumcount()])
    mixed = X.assign(id="unit " + (X["id"] * 7 % 16).astype(str)).iloc[order]
    expected = answers(row, row.fitted, X)
    expected |= {name: expected[name][order] for name in expected.keys() & BY_ROW.keys()}
    refitted = matched(row.blank().fit(mixed, groups="id"), X, row.fitted, X)
    for model, tolerance in [(row.fitted, 1e-10), (refitted, CLOSE)]:
        found = without_zeros(row, mixed, answers(row, model, mixed))
        assert_same(found, without_zeros(row, mixed, expected), tolerance)
    assert_same(errors(row.fitted, mixed), errors(row.fitted, X), 1e-4)


@law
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
        answers(row, row.fitted, row.data) | forecast_of(row, row.fitted, row.data),
        CLOSE if words else 0,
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
    if row.lags:
        # An autoregression's later quantiles are simulated, state by state.
        assert found.pop("quantile") == pytest.approx(expected.pop("quantile"), abs=0.2)
    for name, values in expected.items():
        own = name.removeprefix("error of ")
        if own in ("transmat", "transitions.coef", "transition_counts"):
            expected[name] = values[order][:, order]
        elif name == "transition_matrices":
            expected[name] = values[:, order][:, :, order]
        elif name in ("filter", "filter_ahead", "predict_proba", "state_proba"):
            expected[name] = values[:, order]
        elif own in model.parameters_ and not is_shared(row, own):
            expected[name] = values[order]
    assert_same(found, expected, 1e-7)


def is_shared(row, name):
    kinds = [getattr(part, "covariance_type", None) for part in row.emissions.values()]
    return name.endswith("covars") and "tied" in kinds
