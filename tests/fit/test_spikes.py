"""No state shrinks onto a few rows by chance, and one that really is narrow stays so."""

from contextlib import nullcontext

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

import hmmrs
from hmmrs import GMMHMM, HMM, GaussianHMM

TEXTBOOK = {"tol": 0, "accelerate": False, "pseudocount": 0}


def returns(rng, rows, columns=1):
    return rng.standard_t(5, (rows, columns)) * np.exp(rng.normal(0, 0.1, (rows, 1)).cumsum(axis=0))


def narrowest_direction(covariances, X):
    whitener = np.linalg.inv(np.linalg.cholesky(np.cov(X.T)))
    return np.linalg.eigvalsh(whitener @ covariances @ whitener.T).min()


def weibull_variances(family):
    first, second = (special.gamma(1 + power / family.shapes_) for power in (1, 2))
    return family.scales_**2 * (second - first**2)


def beta_variances(family):
    total = family.alphas_ + family.betas_
    return family.alphas_ * family.betas_ / total**2 / (total + 1)


# A family, short data with no regimes, and the variances of the states over that of the data.
SPREADS = {
    "Gaussian": (hmmrs.Gaussian(), returns, lambda f, X: f.covars_ / X.var()),
    "full": (
        hmmrs.Gaussian("full"),
        lambda rng, rows: returns(rng, rows, 3),
        lambda f, X: narrowest_direction(f.covars_, X),
    ),
    "Regression": (hmmrs.Regression(lags=2), returns, lambda f, X: f.covars_ / X.var()),
    "StudentT": (hmmrs.StudentT(), returns, lambda f, X: f.scales_**2 / X.var()),
    "Gamma": (hmmrs.Gamma(), lambda rng, n: rng.gamma(3, 1, n), lambda f, X: f.sds_**2 / X.var()),
    "LogNormal": (
        hmmrs.LogNormal(),
        lambda rng, rows: rng.lognormal(size=rows),
        lambda f, X: f.log_sds_**2 / np.log(X).var(),
    ),
    "Weibull": (
        hmmrs.Weibull(),
        lambda rng, rows: rng.weibull(2, rows),
        lambda f, X: weibull_variances(f) / X.var(),
    ),
    "Beta": (
        hmmrs.Beta(),
        lambda rng, rows: rng.beta(2, 3, rows),
        lambda f, X: beta_variances(f) / X.var(),
    ),
    "VonMises": (
        hmmrs.VonMises(),
        lambda rng, rows: rng.vonmises(0, 1, rows),
        lambda f, X: 1 / f.concentrations_ / X.var(),
    ),
}


@pytest.mark.parametrize("name", SPREADS)
def test_short_data_gives_no_spike(name):
    family, draw, shares = SPREADS[name]
    for seed in range(12):
        X = draw(np.random.default_rng(seed), 60)
        model = HMM(3, family).fit(X)
        assert np.min(shares(model.emissions_, X)) > 1e-3
        assert model.converged_
        assert np.diff(model.history_).min(initial=0) > -1e-9


def test_no_component_of_a_mixture_is_a_spike():
    for seed in range(12):
        X = returns(np.random.default_rng(seed), 80)
        assert GMMHMM(2, 2).fit(X).covars_.min() > 1e-3 * X.var()


@pytest.mark.parametrize("tick", [0.01, 0.125])
@pytest.mark.parametrize("days", [60, 250])
def test_prices_that_move_by_ticks_give_no_spike(tick, days):
    for seed in range(8):
        walk = np.exp(0.02 * np.random.default_rng(seed).standard_t(5, days + 1).cumsum())
        X = np.diff(np.log(np.round(200 * walk) * tick if tick > 0.1 else (5 * walk).round(2)))
        assert GaussianHMM(3).fit(X).covars_.min() > 1e-3 * X.var()


@pytest.mark.parametrize("days", [60, 250])
def test_windows_of_index_returns_give_no_spike(reference, days):
    series = reference("sp500_daily").logret_pct.dropna().to_numpy()
    for window in np.lib.stride_tricks.sliding_window_view(series, days)[::110]:
        assert GaussianHMM(3).fit(window).covars_.min() > 1e-3 * window.var()


def test_a_lone_outlier_gets_a_state_with_the_spread_of_the_rest():
    X = np.append(np.random.default_rng(0).normal(size=60), 50)
    model = GaussianHMM(2).fit(X)
    assert_allclose(model.covars_.ravel(), X[:60].var(), rtol=0.25)
    assert model.means_[1] == pytest.approx(50)


def test_given_values_do_not_collapse_unless_the_steps_are_the_textbooks():
    X = np.append(np.random.default_rng(0).normal(size=60), [4, 4.001])
    values = {"means": [0, 4], "covars": [1, 0.1], "transmat": [[0.9, 0.1], [0.5, 0.5]]}
    assert GaussianHMM(**values).fit(X).covars_.min() > 0.01
    textbook = GaussianHMM(**values, **TEXTBOOK, max_iter=30).fit(X)
    assert textbook.covars_[1] == pytest.approx(X[60:].var())


@pytest.mark.parametrize("rows", [12, 40, 400])
@pytest.mark.parametrize("sds", [(1e-6, 1e-6), (1, 1)])
def test_narrow_states_far_apart_are_exact(rows, sds):
    states = np.arange(2 * rows) // (rows // 2) % 2
    X = np.random.default_rng(0).normal(1e6 * sds[0] * states, np.take(sds, states))
    expected = [X[states == state].var() for state in (0, 1)]
    assert_allclose(GaussianHMM(2).fit(X).covars_.ravel(), expected, rtol=1e-6)


@pytest.mark.parametrize("in_runs", [True, False])
@pytest.mark.filterwarnings("ignore:state 1 has next to no spread")
def test_a_state_a_million_times_narrower_than_the_other_is_exact(in_runs):
    rng = np.random.default_rng(0)
    states = np.arange(80) // 20 % 2 if in_runs else rng.integers(2, size=80)
    X = rng.normal(30 * states, np.take([1, 1e-6], states))
    assert GaussianHMM(2).fit(X).covars_[1] == pytest.approx(X[states == 1].var(), rel=1e-6)


@pytest.mark.parametrize("rows", [60, 600])
@pytest.mark.parametrize(
    ("family", "idle"),
    [
        (hmmrs.Gaussian(), 1.0),
        (hmmrs.StudentT(), 0.0),
        (hmmrs.Gamma(), 1e-3),
        (hmmrs.LogNormal(), 1e-3),
        (hmmrs.Weibull(), 1e-3),
        (hmmrs.Gamma(zero_prob="fit"), 0.0),
    ],
    ids=repr,
)
def test_an_idle_reading_gets_its_own_state(family, idle, rows):
    is_active = np.arange(rows) // 15 % 2 == 1
    X = np.where(is_active, np.random.default_rng(1).gamma(4, 0.25, rows), idle)
    # Amid the active readings, an idle one cannot be told from a stuck one.
    with pytest.warns(hmmrs.DataWarning, match="stuck") if idle > X.min() else nullcontext():
        model = HMM(2, family).fit(X)
    path = model.predict(X)
    assert_array_equal(path != path[0], is_active)
    assert model.converged_


def test_a_point_mass_takes_one_state_and_no_more(reference):
    light = reference("occupancy").Light.to_numpy()
    model = GaussianHMM(3).fit(light)
    assert np.mean((model.predict(light) == 0) == (light == 0)) > 0.999
    assert model.means_[1] > 100


@pytest.mark.parametrize("family", [hmmrs.Gamma(), hmmrs.LogNormal(), hmmrs.Weibull()], ids=repr)
def test_a_fit_converges_where_the_resolution_binds(family):
    rng = np.random.default_rng(0)
    X = np.maximum(0.5 * rng.poisson(4, 900) * (np.arange(900) // 30 % 2), 0.002)
    assert HMM(2, family).fit(X).converged_


def test_the_scale_of_the_weights_does_not_widen_a_state():
    states = np.arange(400) // 50 % 2
    X = np.random.default_rng(0).normal(0, np.take([1, 0.01], states)).reshape(4, 100, 1)
    plain, scaled = (GaussianHMM(2).fit(X, sample_weight=[weight] * 4) for weight in (1, 1e-3))
    assert_allclose(np.sort(scaled.covars_, axis=0), np.sort(plain.covars_, axis=0), rtol=0.01)


@pytest.mark.parametrize(
    "options",
    [
        {"bounds": {"covars": (None, 100)}},
        {"bounds": {"covars": (1e-12, None)}},
        {"tied": {"covars": [0, 0, 1]}},
    ],
)
def test_constraints_do_not_let_spikes_in(options):
    for seed in range(12):
        X = returns(np.random.default_rng(seed), 60)
        variances = GaussianHMM(3, **options).fit(X).covars_.ravel()
        assert variances.min() > 1e-3 * X.var()
        assert "tied" not in options or variances[0] == variances[1]


def test_a_narrow_run_of_a_dozen_rows_is_no_accident():
    X = np.random.default_rng(0).normal(size=130)
    X[60:72] = 4 + 1e-5 * X[60:72]
    assert GaussianHMM(2).fit(X).covars_[1, 0] == pytest.approx(X[60:72].var(), rel=1e-3)


def test_large_weights_do_not_let_spikes_in():
    for seed in range(12):
        X = returns(np.random.default_rng(seed), 60)
        assert GaussianHMM(3).fit(X, sample_weight=[1e4]).covars_.min() > 1e-3 * X.var()


@pytest.mark.parametrize("family", [hmmrs.Gaussian, hmmrs.StudentT])
@pytest.mark.parametrize("on_weekends", [False, True])
def test_a_state_of_one_scattered_value_is_pointed_out(family, on_weekends):
    rng = np.random.default_rng(0)
    is_stale = np.arange(1000) % 7 > 4 if on_weekends else rng.random(1000) < 0.35
    with pytest.warns(hmmrs.DataWarning, match="next to no spread"):
        hmmrs.HMM(2, family()).fit(np.where(is_stale, 0, rng.normal(size=1000)))
