"""Rescaling or shifting a column or a covariate changes no path, class, choice or error."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import hmmrs
from law_answers import STEPS, answers, assert_same, errors, fitted_answers, forecast_of, matched
from law_rows import SEQUENCES, innermost
from law_table import law

# Two fits stop within `tol` of one maximum, not at the same point.
CLOSE = 5e-3
UNIT_FREE = ["filter", "predict_proba", "predict", "residuals", "transition_counts", "state_proba"]


def turned(angles):
    return (angles + np.pi) % (2 * np.pi) - np.pi


class Units:
    """A row's columns, rescaled or shifted or both."""

    def __init__(self, row, scales=True, shifts=True):
        self.row = row
        self.scale = {name: c.scale if scales else 1 for name, c in row.columns.items()}
        self.shift = {name: c.shift if shifts else 0 for name, c in row.columns.items()}
        self.changed = [n for n in row.columns if (self.scale[n], self.shift[n]) != (1, 0)]

    def convert(self, name, values):
        values = (values + self.shift[name]) * self.scale[name]
        return turned(values) if self.row.columns[name].kind == "angle" else values

    def table(self, X):
        if X is None:
            return None
        changes = {name: self.convert(name, X[name]) for name in self.changed if name in X}
        return X.assign(**changes) if isinstance(X, pd.DataFrame) else X | changes

    def blank(self):
        return self.row.blank(lambda values: self.convert("x", values))

    def log_jacobian(self, scored):
        """Each value that has a density divides it by the scale. An exact zero has none."""
        return -sum(
            np.log(self.scale[name]) * (scored[name].notna() & (scored[name] != 0)).sum()
            for name in self.row.numeric
        )


def estimates(model, X):
    """Return each parameter with its errors. A mixture's components are put in order of weight."""
    values, found = model.parameters_, {}
    for name, error in errors(model, X).items():
        pair = np.array([values[name], error])
        weights = values.get(name.rpartition(".")[0] + ".weights")
        if weights is not None and not is_tied(model, name):
            pair = pair[:, np.arange(len(weights))[:, None], weights.argsort()]
        found[name] = pair
    return found


def is_tied(model, name):
    kinds = [getattr(innermost(part), "covariance_type", None) for part in model.emissions.values()]
    return name.endswith("covars") and "tied" in kinds


def check_errors(before, after, shifts):
    """An error keeps either its size or its ratio to the estimate."""
    for name, (value, error) in before.items():
        new_value, new_error = after[name]
        is_kept = np.isclose(new_error, error, rtol=0.02, atol=0, equal_nan=True)
        with np.errstate(all="ignore"):
            is_kept |= np.isclose(new_value / new_error, value / error, rtol=0.02, atol=0.02)
        if shifts and name.endswith("coef"):
            # An intercept is the value at the origin, which has moved.
            is_kept[..., 0] = np.isnan(new_error[..., 0]) == np.isnan(error[..., 0])
        assert is_kept.all(), f"{name}: {error} became {new_error}"


@law
def test_a_fit_in_other_units(row):
    changes = [
        units for units in (Units(row, True, False), Units(row, False, True)) if units.changed
    ]
    assert changes, "no column has a unit, so the row should say that it is exempt"
    for units in changes:
        check_fit(row, units)


def check_fit(row, units):
    model, X, other_X = row.fitted, row.data, units.table(row.data)
    other = matched(units.blank().fit(other_X, groups="id"), other_X, model, X)
    assert other.n_parameters_ == model.n_parameters_

    before = fitted_answers(row) | forecast_of(row, model, X)
    after = answers(row, other, other_X)
    after |= forecast_of(row, other, other_X, units.table(row.future(STEPS)))
    jacobian = units.log_jacobian(X[~np.isnan(before["score_samples"])])
    assert after["score"] == pytest.approx(before["score"] + jacobian, abs=CLOSE)
    assert_same(*({name: each[name] for name in UNIT_FREE} for each in (after, before)), CLOSE)
    for figure in ("mean", "quantile"):
        for at, name in enumerate(row.numeric):
            miss = after[figure][..., at] - units.convert(name, before[figure][..., at])
            miss = turned(miss) if row.columns[name].kind == "angle" else miss
            assert_allclose(miss / units.scale[name], 0, atol=0.02, err_msg=f"{figure} of {name}")
    check_errors(estimates(model, X), estimates(other, other_X), any(units.shift.values()))


@law
def test_choices_in_other_units(row):
    def choices(units):
        # One start will do for the many fits here, but a mixture's may pass close to a saddle.
        starts = "auto" if row.name == "Mixture-Gamma" else 1
        X, model = units.table(row.data), units.blank().set_params(n_init=starts)
        chosen = hmmrs.select([model, row.one_state()], X, cv=2, groups="id")
        own, rival = chosen.table
        classifier = hmmrs.HMMClassifier(model).fit(X, np.arange(SEQUENCES) % 2, groups="id")
        return {name: own[name] - rival[name] for name in ("aic", "bic", "cv")} | {
            "classes": classifier.predict_proba(X, groups="id")
        }

    assert_same(choices(Units(row)), choices(Units(row, False, False)), CLOSE)
