"""Published fits of mixed columns, covariate transitions and switching regressions."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import hmmrs
from hmmrs import HMM, Categorical, Gaussian, LogisticTransitions, Regression

BOTH = {"rt": Gaussian(), "corr": Categorical()}
PAY_OFF = LogisticTransitions(["Pacc"])


@pytest.mark.parametrize(
    ("emissions", "transitions", "groups", "published"),
    [
        ({"rt": Gaussian()}, None, None, -88.730584),
        ({"rt": Gaussian()}, PAY_OFF, None, -44.1995),
        (BOTH, PAY_OFF, None, -255.5337),
        (BOTH, PAY_OFF, "series", -248.9722),
    ],
)
def test_speed_from_the_default_start(reference, emissions, transitions, groups, published):
    speed = reference("speed")
    # In depmixS4 a row's covariates drive the move out of it.
    speed["Pacc"] = speed.Pacc.shift()
    model = HMM(2, emissions, transitions=transitions, pseudocount=0).fit(speed, groups=groups)
    assert model.log_likelihood_ == pytest.approx(published, abs=1e-3)


def test_speed_at_the_published_parameters(reference):
    emissions = {
        "rt": Gaussian(means=[5.52, 6.39], covars=np.square([0.202, 0.24])),
        "corr": Categorical(emissionprob=[[0.528, 0.472], [0.902, 0.098]], symbols=["cor", "inc"]),
    }
    model = HMM(2, emissions, startprob=[0, 1], transmat=[[0.899, 0.101], [0.084, 0.916]])
    score = model.score(reference("speed"), groups="series")
    assert score == pytest.approx(-296.115107102, abs=1e-8)


# Options, first row, log-likelihood, chances of moving to state 0, coefficients and sd.
FEDFUNDS = {
    "mean": ({}, 0, -508.63592, (0.9820939, 0.0503587), [[3.70877], [9.556793]], 2.107562),
    "lag": (
        {"lags": 1},
        0,
        -264.71069,
        (0.6378175, 0.1306295),
        [[0.724457, 0.7631424], [-0.0988764, 1.061174]],
        0.6915759,
    ),
    "covariates": (
        {"lags": 1, "covariates": ["ogap", "inf"]},
        3,
        -229.25614,
        (0.7279288, 0.2114578),
        [
            [0.6554954, 0.8314458, 0.1355425, -0.0273928],
            [-0.0944924, 0.9292574, 0.0343072, 0.2125275],
        ],
        0.5764495,
    ),
}


def fedfunds_model(options, transmat=None, **values):
    family = Regression(covariance_type="tied", **options, **values)
    return HMM(2, {"fedfunds": family}, startprob="stationary", transmat=transmat, pseudocount=0)


def published_fedfunds(name):
    options, _, _, to_first, coef, sd = FEDFUNDS[name]
    transmat = [[chance, 1 - chance] for chance in to_first]
    return fedfunds_model(options, transmat, coef=np.array(coef)[:, None], covars=[[sd**2]])


@pytest.mark.parametrize("name", FEDFUNDS)
def test_fedfunds_at_the_published_parameters_and_from_the_default_start(reference, name):
    options, first, published, _, coef, _ = FEDFUNDS[name]
    frame = reference("fedfunds")[first:]
    assert published_fedfunds(name).score(frame) == pytest.approx(published, abs=1e-4)
    model = fedfunds_model(options).fit(frame)
    assert model.log_likelihood_ == pytest.approx(published, abs=1e-4)
    found = model.emissions_["fedfunds"].coef_[:, 0]
    assert_allclose(sorted(found.tolist()), sorted(coef), atol=5e-3)


def test_fedfunds_state_probabilities_equal_statas(reference):
    frame, model = reference("fedfunds"), published_fedfunds("mean")
    assert_allclose(model.filter(frame, ahead=1)[:, 0], frame.stata_predicted_0, atol=1e-5)
    assert_allclose(model.filter(frame)[:, 0], frame.stata_filtered_0, atol=1e-5)
    assert_allclose(model.predict_proba(frame)[:, 0], frame.stata_smoothed_0, atol=1e-5)


@pytest.mark.parametrize("name", FEDFUNDS)
def test_fedfunds_standard_errors_equal_statsmodels(reference, name):
    options, first, _, to_first, coef, sd = FEDFUNDS[name]
    frame = reference("fedfunds")[first:]
    design = frame.assign(lag=frame.fedfunds.shift())[options.get("lags", 0) :]
    inputs = design[["lag", *options.get("covariates", ())]].to_numpy() if options else None
    peer = sm.tsa.MarkovRegression(design.fedfunds.to_numpy(), 2, exog=inputs)
    expected = peer.smooth(np.r_[to_first, np.ravel(coef, "F"), sd**2], cov_type="approx").bse
    errors = published_fedfunds(name).standard_errors(frame)
    found = errors["transmat"][:, 0], errors["fedfunds.coef"].ravel("F"), errors["fedfunds.covars"]
    assert_allclose(np.concatenate(found, axis=None), expected, rtol=0.02)


def test_elk_at_the_published_parameters(reference):
    elk = reference("elk")
    elk["z"] = (elk.dist_water - elk.dist_water.mean()) / elk.dist_water.std()
    step = hmmrs.Gamma(
        means=[0.355004560, 3.363565],
        sds=[0.377971682, 4.328807],
        zero_prob=[0.001975657, 6.43322e-9],
    )
    angle = hmmrs.VonMises(means=[-2.9956557, 0.1251057], concentrations=[0.5997421, 0.2284823])
    coef = [[[0, 0], [-2.0505161, -0.3598238]], [[-0.6902015, 1.0778177], [0, 0]]]
    model = HMM(
        emissions={"step": step, "angle": angle},
        startprob=[0.2483832, 0.7516168],
        transitions=LogisticTransitions(["z"], coef),
    )
    assert model.score(elk, groups="ID") == pytest.approx(-1884.780547, abs=1e-5)
    published = [6.485778e-06, 0.1045166, 0.6443718, 0.6066088, 0.4606630, 3.17791e-11]
    assert_allclose(model.predict_proba(elk, groups="ID")[:6, 0], published, rtol=1e-4)


def test_elk_from_the_default_start(reference):
    emissions = {"step": hmmrs.Gamma(zero_prob="fit"), "angle": hmmrs.VonMises()}
    model = HMM(2, emissions, transitions=LogisticTransitions(["dist_water"]), pseudocount=0)
    assert model.fit(reference("elk"), groups="ID").log_likelihood_ > -1884.7466 - 1e-3


def test_earthquake_state_forecasts(reference):
    counts = reference("earthquakes")["count"]
    model = hmmrs.PoissonHMM(3, startprob="stationary", pseudocount=0).fit(counts)
    published = [
        [0.951, 0.028, 0.021],
        [0.909, 0.053, 0.038],
        [0.674, 0.220, 0.107],
        [0.482, 0.373, 0.145],
    ]
    assert_allclose(model.forecast(counts, 30).state_proba[[0, 1, 9, 29]], published, atol=6e-4)
