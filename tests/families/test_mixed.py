"""A different family for each column or group of columns, and inputs on emissions."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from statsmodels.tsa.api import VAR

import hmmrs
from family_oracle import FAMILIES, holding, log_densities
from hmmrs import inference

CHAIN = {"startprob": [0.5, 0.5], "transmat": [[0.9, 0.1], [0.2, 0.8]]}
ALARM = hmmrs.Categorical(emissionprob=[[0.9, 0.1], [0.3, 0.7]], symbols=["off", "on"])
NUMERIC = {
    ("heat", "position"): FAMILIES["Mixture-Gaussian-full"],
    ("wait",): FAMILIES["Gamma-zeros"],
    ("east", "north"): FAMILIES["Regression-diag"],
}
TRUTH = hmmrs.HMM(2, NUMERIC | {"alarm": ALARM}, **CHAIN)


@pytest.fixture(scope="module")
def frame():
    rows = pd.DataFrame(TRUTH.sample(2000, 0)[0], columns=TRUTH.feature_names_in_).infer_objects()
    return rows.mask(np.random.default_rng(0).random(rows.shape) < 0.1)


def test_columns_are_independent_given_the_state(frame):
    logs = sum(log_densities(f, frame[list(key)].to_numpy()) for key, f in NUMERIC.items())
    logs += log_densities(ALARM, frame.alarm.map({"off": 0, "on": 1}).to_numpy(float)[:, None])
    expected = inference.forward_backward(logs, **CHAIN)
    assert_allclose(TRUTH.score(frame), expected.log_likelihood, rtol=1e-12)
    assert_allclose(TRUTH.predict_proba(frame), expected.posteriors, atol=1e-10)


def test_the_default_fit_recovers_each_part(frame):
    emissions = {key: holding(family, {}) for key, family in TRUTH.emissions.items()}
    model = hmmrs.HMM(2, emissions).fit(frame)
    assert model.log_likelihood_ > TRUTH.score(frame)
    assert model.emissions_["alarm"].symbols_ == ["off", "on"]
    for name in ("alarm.emissionprob", "wait.zero_prob", "wait.means", "east,north.coef"):
        assert_allclose(model.parameters_[name], TRUTH.parameters_[name], rtol=0.1, atol=0.1)


def test_columns_go_by_name_and_others_are_ignored(frame):
    assert TRUTH.score(frame.iloc[:, ::-1].assign(note="text")) == TRUTH.score(frame)


def test_columns_can_go_by_position(frame):
    named = {"wait": NUMERIC[("wait",)], ("north", "east"): NUMERIC["east", "north"]}
    placed = hmmrs.HMM(2, dict(zip([3, (2, 0)], named.values(), strict=True)), **CHAIN)
    X = frame[["east", "heat", "north", "wait"]].to_numpy()
    assert_allclose(placed.score(X), hmmrs.HMM(2, named, **CHAIN).score(frame))


def test_one_parts_parameter_can_be_fixed(frame):
    emissions = {"heat": hmmrs.Gaussian(means=[-4, 4]), "wait": NUMERIC[("wait",)]}
    found = hmmrs.HMM(2, emissions, fixed=["wait.means"]).fit(frame).parameters_
    assert_array_equal(found["wait.means"], [[1], [8]])
    assert not np.isin(found["heat.means"], [-4, 4]).any()


@pytest.mark.parametrize(
    ("emissions", "message"),
    [
        ({"heat": hmmrs.Gaussian(), ("heat", "wait"): hmmrs.Gaussian()}, "appears twice"),
        ({"absent": hmmrs.Gaussian()}, "absent"),
        ({"alarm": hmmrs.Gaussian()}, "column 'alarm'"),
        ({"heat": hmmrs.Gamma()}, r"row \d+.*column .heat."),
        ({("alarm", "wait"): hmmrs.Categorical()}, "Categorical"),
        ({"heat": hmmrs.Mixture(hmmrs.Mixture(hmmrs.Gaussian()))}, "Mixture of Mixtures"),
        ({"heat": hmmrs.Regression(intercept=False)}, "needs an intercept"),
        ({"heat": hmmrs.Regression(covariates=["heat"])}, "covariate"),
    ],
)
def test_what_cannot_work_is_refused_by_name(frame, emissions, message):
    with pytest.raises(ValueError, match=message):
        hmmrs.HMM(2, emissions).fit(frame)


def test_one_state_is_least_squares_vector_autoregression():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 3)).cumsum(axis=0)
    peer = VAR(X[:, :2], exog=X[:, 2:]).fit(2)
    family = hmmrs.Regression(lags=2, covariates=[2], covariance_type="full")
    found = hmmrs.HMM(1, family).fit(X).emissions_
    assert_allclose(found.coef_[0], peer.params[[0, 2, 3, 4, 5, 1]].T, atol=1e-6)
    assert_allclose(found.covars_[0], peer.sigma_u_mle, rtol=1e-6)


def test_given_values_cannot_bridge_a_gap_without_a_distribution_for_the_covariate():
    family = hmmrs.Regression(1, ["z"], coef=[[[0, 0.5, 1]], [[1, 0, -1]]], covars=[1, 2])
    rows = pd.DataFrame({"x": [1, 2, np.nan, 1, 2, 3, 1, 2], "z": [0, 1, 0, 1, 0, np.nan, 0, 1]})
    scores = hmmrs.HMM(2, family, **CHAIN).score_samples(rows, lengths=[6, 2])
    assert np.flatnonzero(~np.isnan(scores)).tolist() == [1, 4, 7]
