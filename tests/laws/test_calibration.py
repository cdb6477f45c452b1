"""On data drawn from a model, its figures mean what they say and the fit finds it."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import hmmrs
from law_answers import errors
from law_table import law

# The table makes about a thousand seeded comparisons, so each allows this many standard errors.
SIGMAS = 4


def assert_mean(values, expected, what, sd=None):
    error = (np.std(values) if sd is None else sd) / np.sqrt(len(values))
    assert np.mean(values) == pytest.approx(expected, abs=SIGMAS * error), what


@law
def test_residuals_are_independent_and_standard_normal(row):
    X = row.draw(8, 40, 100)
    # A missing lag or covariate is bridged approximately, so regressions get complete rows.
    X = X if row.lags or row.regressors else row.with_gaps(X)
    for at, name in enumerate(row.numeric):
        residuals = row.truth.residuals(X, groups="id")[:, at]
        is_scored = X[name].notna() & (X.index % 100 >= row.lags)
        assert (np.isfinite(residuals) == is_scored).all()
        residuals = residuals[is_scored]
        centred = stats.norm.cdf(residuals) - 0.5
        assert_mean(centred, 0, name)
        assert_mean(centred[1:] * centred[:-1], 0, name)
        # A count takes the middle of its step, which keeps those means but narrows the spread.
        if not row.columns[name].is_discrete:
            assert stats.kstest(residuals, "norm").pvalue > 1e-4, name
            assert_mean(residuals**2, 1, name)


@law
def test_forecasts_cover_what_follows(row):
    count, seen, steps = 25 if row.lags else 120, 4, 2
    future = row.future(seen + steps)
    X = row.draw(9, count, seen + steps, future)
    is_seen = X.index % (seen + steps) < seen
    later = future and {name: values[seen:] for name, values in future.items()}
    forecasts = row.truth.forecast(X[is_seen], steps, groups="id", future=later)
    for name in set(row.emitted) - set(row.numeric):
        chances = np.array([forecast.proba for forecast in forecasts])
        outcomes = X.loc[~is_seen, name].to_numpy().reshape(count, steps)
        for at, symbol in enumerate(row.truth.emissions_[name].symbols_):
            for misses in ((outcomes == symbol) - chances[..., at]).T:
                assert_mean(misses, 0, symbol)
    if not row.numeric:
        return
    levels = np.array([0.025, 0.25, 0.75, 0.975])
    quantiles = np.array([forecast.quantile(levels) for forecast in forecasts])
    means = np.array([forecast.mean for forecast in forecasts])
    outcomes = X.loc[~is_seen, row.numeric].to_numpy().reshape(means.shape)
    for step, at in np.ndindex(means.shape[1:]):
        name, limits = row.numeric[at], quantiles[:, :, step, at].T
        values, misses = outcomes[:, step, at], (outcomes - means)[:, step, at]
        if row.columns[name].kind == "angle":
            values, limits = ((each - limits[0]) % (2 * np.pi) for each in (values, limits))
            misses = np.sin(misses)
        assert_mean(misses, 0, name)
        for low, high in [(0, 3), (1, 2)]:
            share = levels[high] - levels[low]
            slack = SIGMAS * np.sqrt(share * (1 - share) / count)
            # The ends of an interval of counts hold some of the probability.
            assert np.mean((limits[low] <= values) & (values <= limits[high])) > share - slack, name
            assert np.mean((limits[low] < values) & (values < limits[high])) < share + slack, name


@law
def test_standard_errors_cover_the_true_values(row):
    truth, misses = row.truth, []
    # Enough fits for about a hundred estimates.
    fits = max(3, 100 // truth.n_parameters_)
    for seed in range(100, 100 + fits):
        X = row.lives(seed)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", hmmrs.BoundaryWarning)
            model = row.from_truth().fit(X, groups="id")
        for name, error in errors(model, X).items():
            miss = model.parameters_[name] - truth.parameters_[name]
            misses.extend(miss[error > 0] / error[error > 0])
    assert len(misses) >= 60
    slack = SIGMAS * np.sqrt(0.05 * 0.95 / 100)
    assert np.mean(np.abs(misses) < 1.96) > 0.95 - slack
    # Errors that are too wide cover too. The size of a standard normal has mean 0.8 and sd 0.6.
    assert np.mean(np.abs(misses)) == pytest.approx(0.8, abs=SIGMAS * 0.6 / np.sqrt(100))


@law
def test_intervals_lie_about_their_estimates(row):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", hmmrs.BoundaryWarning)
        found = row.fitted.intervals(row.data)
        there = row.fitted.intervals(row.data, at={})
    for name, error in errors(row.fitted, row.data).items():
        low, high = found[name]
        assert_allclose(found[name].estimate, row.fitted.parameters_[name])
        assert_array_equal(np.isnan(low), np.isnan(error))
        # A link bends an interval only where the error is a good part of the value.
        is_sharp = error < 0.03 * np.minimum(np.abs(low), np.abs(1 - high))
        if "bounds" not in row.options | row.given(lambda x: x):
            assert_allclose((high - low)[is_sharp], 2 * 1.96 * error[is_sharp], 0.01)
            # What no covariate moves has the same interval by the delta method.
            if name in there and not (row.is_continuous and row.covariates):
                assert_allclose(np.array(there[name])[:, 0], found[name], 1e-3, 1e-6, err_msg=name)


@law
def test_the_default_fit_finds_the_model(row):
    X = row.lives(22)
    model = row.blank().fit(X, groups="id")
    assert model.converged_
    # By Wilks's theorem, twice the gain over the true values is chi-squared.
    gain = model.score(X) - row.truth.score(X, groups="id")
    assert 0 < 2 * gain < stats.chi2.isf(1e-4, model.n_parameters_)
    expected = row.truth.predict_proba(X, groups="id")
    model.reorder((expected.T @ model.predict_proba(X)).argmax(axis=1).tolist())
    assert np.abs(model.predict_proba(X) - expected).mean() < 0.06
    assert model.bic(X) < row.one_state().fit(X, groups="id").bic(X)
