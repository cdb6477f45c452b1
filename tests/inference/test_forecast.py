"""Forecasts, long-run shares and mean stays."""

import copy
import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import hmmrs
from chain_oracle import CHAINS, MEANS, MOVES, marginals, rows_of, shares
from family_oracle import FAMILIES

CHAIN = {"startprob": [0.5, 0.5], "transmat": np.array([[0.9, 0.1], [0.25, 0.75]])}
SWITCHING_COEF = np.array([[1, 0.5, 0.2, 1], [-2, -0.4, 0.3, 0]])
SWITCHING = hmmrs.HMM(
    2, hmmrs.Regression(2, ["u"], coef=SWITCHING_COEF[:, None], covars=[1, 4]), **CHAIN
)


@pytest.mark.parametrize("chain", CHAINS.values(), ids=CHAINS)
def test_forecasts_equal_enumeration_with_the_future_unobserved(chain):
    frame, model = rows_of(7), chain.model()
    frame.loc[4:, "x"] = np.nan
    forecast = model.forecast(frame[:4], 3, future=frame[4:] if model.transitions else None)
    paths, joints = chain.enumerated(frame)
    states = marginals(paths, joints)[4:]
    assert_allclose(forecast.state_proba, states, atol=1e-12)
    assert_allclose(forecast.mean[:, 0], states @ MEANS, atol=1e-12)
    assert_allclose((states * stats.norm.cdf(forecast.quantile(0.9), MEANS)).sum(axis=1), 0.9)
    for target in (2, [0, 1], (1, 2)):
        reached = np.logical_or.accumulate(np.isin(paths[:, 4:], target), axis=1)
        assert_allclose(forecast.reached(target), shares(joints) @ reached, atol=1e-12)


@pytest.mark.parametrize("chain", CHAINS.values(), ids=CHAINS)
def test_the_alarm_at_each_row_is_that_of_a_forecast_from_it(chain):
    frame, model = rows_of(12), chain.model()
    if model.transitions:
        with pytest.raises(ValueError, match="future covariates"):
            model.reach_proba(frame, 2, 3)
        return
    expected = [model.forecast(frame[:end], 3).reached([0, 2])[-1] for end in range(1, 13)]
    assert_allclose(model.reach_proba(frame, [0, 2], 3), expected, atol=1e-12)


@pytest.mark.parametrize("ahead", [1, 4])
def test_filtering_ahead_is_refused_where_it_would_read_later_covariates(ahead):
    model = CHAINS["logistic"].model()
    with pytest.raises(
        ValueError, match=f"covariates.*'{model.transitions.covariates[0]}'.*future="
    ):
        model.filter(rows_of(12), ahead)


@pytest.mark.parametrize("copied", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copied_forecast_gives_the_same_answers(copied):
    frame = rows_of(9, gaps=False)
    forecasts = [SWITCHING.forecast(frame[["x", "u"]], 3, future=frame[["u"]][:3])]
    for model in (chain.model() for chain in CHAINS.values()):
        forecasts.append(model.forecast(frame, 3, future=frame[:3] if model.transitions else None))
    for forecast in forecasts:
        other = copied(forecast)
        assert_array_equal(other.mean, forecast.mean)
        assert_array_equal(other.reached(1), forecast.reached(1))
        assert_array_equal(other.quantile(0.2), forecast.quantile(0.2))


def test_a_stream_forecasts_as_the_model_does_from_the_same_rows():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(9, 2)), columns=["x", "u"])
    stream = SWITCHING.stream()
    with pytest.raises(ValueError, match="at least one row"):
        stream.forecast(3, future=frame[6:])
    stream.extend(frame[:6])
    live, whole = (
        stream.forecast(3, future=frame[6:]),
        SWITCHING.forecast(frame[:6], 3, future=frame[6:]),
    )
    assert_allclose(live.state_proba, whole.state_proba, atol=1e-12)
    assert_allclose(live.mean, whole.mean, atol=1e-12)


@pytest.mark.parametrize("name", [n for n in FAMILIES if n not in ("Categorical", "VonMises")])
def test_a_distant_mean_is_the_mean_of_a_long_sample(name):
    model = hmmrs.HMM(2, FAMILIES[name], **CHAIN)
    X = model.sample(60_000, 0)[0]
    error = model.forecast(X[:5], 80).mean[-1] - X.mean(axis=0)
    assert (abs(error) < 0.04 * X.std(axis=0)).all()


def test_the_mean_of_angles_is_their_mean_direction():
    family = hmmrs.VonMises(means=[3, -3], concentrations=[50, 50])
    model = hmmrs.HMM(2, family, startprob=[0.5, 0.5], transmat=np.full((2, 2), 0.5))
    assert_allclose(abs(model.forecast([3.0], 1).mean), np.pi)


def test_autoregressive_means_equal_enumeration():
    frame, future = rows_of(9, gaps=False)[["x", "u"]], pd.DataFrame({"u": [1, -1, 2, 0.5]})
    expected = np.zeros(4)
    for path in itertools.product(range(2), repeat=5):
        chance = (
            SWITCHING.filter(frame)[-1, path[0]] * CHAIN["transmat"][path[:-1], path[1:]].prod()
        )
        means = frame.x.tolist()
        for state, u in zip(path[1:], future.u, strict=True):
            means.append(SWITCHING_COEF[state] @ [1, means[-1], means[-2], u])
        expected += chance * np.array(means[-4:])
    assert_allclose(SWITCHING.forecast(frame, 4, future=future).mean[:, 0], expected)


def test_simulated_autoregressive_quantiles_match_the_closed_form():
    family = hmmrs.Regression(1, coef=[[[0, 0.8]]], covars=[1])
    forecast = hmmrs.HMM(1, family, startprob=[1], transmat=[[1]]).forecast([0.0, 5.0], 6)
    decay, levels = 0.8 ** np.arange(1, 7), np.array([0.1, 0.5, 0.95])
    expected = stats.norm.ppf(levels[:, None], 5 * decay, np.sqrt((1 - decay**2) / 0.36))
    assert_allclose(forecast.quantile(levels)[..., 0], expected, atol=0.07)


@pytest.mark.parametrize("name", ["Gaussian-full", "StudentT", "Mixture-Gamma"])
def test_quantiles_have_their_nominal_coverage(name):
    model, levels = hmmrs.HMM(2, FAMILIES[name], **CHAIN), np.array([0.05, 0.5, 0.95])
    draws = np.array([model.sample(12, seed)[0] for seed in range(1000)])
    quantiles = np.array([each.quantile(levels) for each in model.forecast(draws[:, :9], 3)])
    coverage = (draws[:, None, 9:] <= quantiles).mean(axis=0).T
    assert (abs(coverage - levels) < 3.5 * np.sqrt(levels * (1 - levels) / 1000)).all()


def test_symbols_have_probabilities_and_no_mean():
    family = FAMILIES["Categorical"]
    model = hmmrs.HMM(2, family, **CHAIN, state_names=["well", "ill"])
    forecast = model.forecast([0, 2], 2)
    chances = [np.exp(model.score([0, 2, None, x]) - model.score([0, 2])) for x in range(3)]
    assert_allclose(forecast.proba[1], chances)
    assert forecast.reached("ill")[0] == pytest.approx(forecast.state_proba[0, 1])
    with pytest.raises(ValueError, match="use proba"):
        _ = forecast.mean
    with pytest.raises(ValueError, match="'dead'"):
        forecast.reached("dead")


def test_editing_a_result_does_not_change_the_forecast():
    model = hmmrs.HMM(2, FAMILIES["Categorical"], **CHAIN)
    forecast = model.forecast([0, 2], 2)
    forecast.state_proba[:] = 0
    assert_array_equal(forecast.proba, model.forecast([0, 2], 2).proba)


def test_each_sequence_gets_a_forecast():
    frame, model = rows_of(20).assign(id=["b", "a"] * 10), CHAINS["constant"].model()
    for forecast, name in zip(model.forecast(frame, 2, groups="id"), "ba", strict=True):
        assert_allclose(forecast.mean, model.forecast(frame[frame.id == name], 2).mean)


def test_what_a_forecast_lacks_is_named():
    frame = rows_of(9, gaps=False)[["x", "u"]]
    with pytest.raises(ValueError, match="future="):
        SWITCHING.forecast(frame, 2)
    with pytest.raises(ValueError, match="future has 3 rows"):
        SWITCHING.forecast(frame, 2, future=frame[:3])
    with pytest.raises(ValueError, match="last 2 rows"):
        _ = SWITCHING.forecast(frame[:1], 2, future=frame[:2]).mean
    for level in (0, 1, np.nan):
        with pytest.raises(ValueError, match="between 0 and 1"):
            SWITCHING.forecast(frame, 2, future=frame[:2]).quantile(level)


@pytest.mark.parametrize(
    ("transmat", "long_run", "stays"),
    [
        (MOVES, np.linalg.matrix_power(MOVES, 200)[0], [10 / 3, 2.5, 2.5]),
        (np.eye(3)[[1, 2, 0]], [1 / 3] * 3, [1, 1, 1]),
        ([[0.5, 0.5, 0], [0, 0.9, 0.1], [0, 0, 1]], [0, 0, 1], [2, 10, np.inf]),
    ],
)
def test_long_run_shares_and_mean_stays(transmat, long_run, stays):
    model = CHAINS["constant"].model(transmat=transmat)
    assert_allclose(model.stationary_distribution(), long_run, atol=1e-13)
    assert_allclose(model.expected_durations(), stays)


def test_long_run_shares_that_are_not_unique_are_an_error():
    with pytest.raises(ValueError, match="not unique"):
        CHAINS["constant"].model(transmat=np.eye(3)).stationary_distribution()
    with pytest.raises(ValueError, match="covariate"):
        CHAINS["logistic"].model().stationary_distribution()
