"""Intervals, against closed forms, published ones, and how often they cover the truth."""

import warnings

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import linalg, special, stats

import hmmrs
from hmmrs import HMM, ContinuousTransitions, LogisticStart, LogisticTransitions, Poisson
from oracle import stationary

Z = stats.norm.ppf(0.975)
SWITCH = np.array([[[0, 0], [-2, 0.8]], [[-1.5, -0.6], [0, 0]]])
RATES = np.array([[0.5, 0.3], [2.2, -0.2]])
GRID = np.array([-1.0, 0.0, 1.5])


def counts(rows=400, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"u": rng.normal(size=rows), "site": rng.choice(["a", "b", "c"], rows)})
    return X.assign(n=rng.poisson(np.exp(1 + 0.4 * X["u"] + 0.5 * (X["site"] == "b"))))


def driven(**more):
    family, moves = Poisson(covariates=["u"], **more), LogisticTransitions(["u"])
    return HMM(2, {"n": family}, transitions=moves, startprob=[0.5, 0.5], fixed="startprob")


def driven_truth():
    return driven(rates_coef=RATES).set_params(transitions__coef=SWITCH)


def drawn(truth, rows, seed):
    u = np.random.default_rng(seed).normal(size=rows)
    return pd.DataFrame(truth.sample(rows, seed, future={"u": u})[0], columns=["n", "u"])


def test_one_state_has_the_textbooks_intervals():
    x = np.random.default_rng(0).normal(3, 2, 500)
    found = hmmrs.GaussianHMM(1).fit(x).intervals(x, 0.9)
    z, signs = stats.norm.ppf(0.95), np.array([-1, 1])
    assert_allclose(np.ravel(found["means"]), x.mean() + signs * z * x.std() / 500**0.5, 1e-5)
    assert_allclose(np.ravel(found["covars"]), x.var() * np.exp(signs * z / 250**0.5), 1e-5)
    assert np.ravel(found["transmat"]).tolist() == [1, 1]


@pytest.mark.parametrize(
    ("family", "peer", "name"),
    [
        (Poisson, sm.families.Poisson(), "n.rates"),
        (hmmrs.Bernoulli, sm.families.Binomial(), "n.probs"),
        (hmmrs.Regression, sm.families.Gaussian(), "n.means"),
    ],
)
def test_one_state_at_covariates_is_statsmodels_glm(family, peer, name):
    X, at = counts(), pd.DataFrame({"u": GRID, "site": ["c", "a", "b"]})
    X["n"] = X["n"] % 2 if family is hmmrs.Bernoulli else X["n"]
    model = HMM(1, {"n": family(covariates=["u", "site"])}, tol=1e-12).fit(X)
    found = model.intervals(X, at=at)[name]
    glm = sm.GLM.from_formula("n ~ u + site", X, family=peer)
    scale = glm.fit().pearson_chi2 / len(X) if family is hmmrs.Regression else None
    expected = glm.fit(scale=scale).get_prediction(at).summary_frame()
    assert_allclose(found.estimate.ravel(), expected["mean"], 1e-5)
    assert_allclose(found.low.ravel(), expected["mean_ci_lower"], 1e-4)
    assert_allclose(found.high.ravel(), expected["mean_ci_upper"], 1e-4)


def test_the_estimates_at_covariates_follow_from_the_coefficients():
    X = drawn(driven_truth(), 600, 0)
    model = driven().fit(X).reorder([1, 0])
    found, design = model.intervals(X, at={"u": GRID}), np.column_stack([np.ones(3), GRID])
    moves = special.softmax(np.einsum("ijc,nc->nij", model.transitions_.coef_, design), axis=2)
    assert_allclose(found["transmat"].estimate, moves)
    assert_allclose(found["stationary_distribution"].estimate, list(map(stationary, moves)))
    assert_allclose(found["expected_durations"].estimate, 1 / moves[:, [0, 1], [1, 0]])
    rates = np.exp(design @ model.emissions_["n"].rates_coef_[:, 0].T)
    assert_allclose(found["n.rates"].estimate[..., 0], rates)
    # At zero, a move's log odds are its intercept.
    intercepts = np.array(model.intervals(X)["transitions.coef"])[:, 0, 1, 0]
    assert_allclose(np.array(found["transmat"])[:, 1, 0, 1], special.expit(intercepts), 1e-5)


def test_intervals_cover_the_truth_as_often_as_they_say():
    truth, of_parameters, at_covariates = driven_truth(), [], []
    true_there = truth.intervals(drawn(truth, 2000, 0), at={"u": GRID})
    for seed in range(300):
        X = drawn(truth, 1000, seed)
        model = truth._with(n_jobs=1).fit(X)
        for found, true, covered in [
            (model.intervals(X), truth.parameters_, of_parameters),
            (
                model.intervals(X, at={"u": GRID}),
                {n: e.estimate for n, e in true_there.items()},
                at_covariates,
            ),
        ]:
            for name, (low, high) in found.items():
                covered.extend(((low <= true[name]) & (true[name] <= high))[low < high])
    assert 0.93 < np.mean(of_parameters) < 0.97
    assert 0.93 < np.mean(at_covariates) < 0.97


def test_msm_on_heart_transplants(reference):
    X = reference("cav")
    allowed = np.array([[0, 1, 0, 1], [1, 0, 1, 1], [0, 1, 0, 1], [0, 0, 0, 0]], bool)
    moves = ContinuousTransitions(exact=[4])
    model = HMM(4, {}, time="years", transitions=moves, topology=allowed, startprob=[1, 0, 0, 0])
    model.fit(X, "state", groups="PTNUM")
    low, high = model.intervals(X)["transitions.intensities"]
    assert_allclose([low[0, 1], high[0, 1]], [0.11135, 0.14684], 1e-3)
    assert_allclose([low[2, 3], high[2, 3]], [0.23822, 0.39429], 1e-3)
    stays = model.intervals(X, at={})["expected_durations"]
    assert_allclose(stays.estimate[0], [5.869552, 1.644897, 2.287819, np.inf], 1e-3)
    assert (stays.low[0, :3] < stays.estimate[0, :3]).all()


def test_continuous_time_at_covariates():
    rates, coef = np.array([[0, 0.2], [0.25, 0]]), np.array([[[0], [0.6]], [[-0.5], [0]]])
    moves = ContinuousTransitions(rates, ["u"], coef=coef, origin=[0.5])
    emissions = {"x": hmmrs.Gaussian(means=[-2, 2], covars=1)}
    model = HMM(2, emissions, time="t", startprob=[0.5, 0.5], fixed="startprob", transitions=moves)
    future = {"u": np.random.default_rng(0).normal(size=900), "t": np.arange(900.0)}
    X = pd.DataFrame(model.sample(900, 0, future=future)[0], columns=model.feature_names_in_)
    found = model.intervals(X, at={"u": 2})
    scaled = rates * np.exp(1.5 * coef[..., 0])
    assert_allclose(found["transitions.intensities"].estimate[0], scaled)
    assert_allclose(found["transmat"].estimate[0], linalg.expm(scaled - np.diag(scaled.sum(1))))


def test_the_start_and_the_stays_at_covariates():
    start, stays = np.array([[0, 0], [0.3, 1]]), np.array([[1, 0.3], [1.5, -0.2]])
    model = HMM(
        2,
        {"n": Poisson(rates=[1, 9])},
        startprob=LogisticStart(["u"], start),
        transmat=1 - np.eye(2),
        durations=Poisson(covariates=["u"], rates_coef=stays),
    )
    X = pd.concat([drawn(model, 30, seed) for seed in range(60)])
    found = model.intervals(X, at={"u": 2}, lengths=[30] * 60)
    means = 1 + np.exp(stays @ [1, 2])
    assert_allclose(found["startprob"].estimate[0], special.softmax(start @ [1, 2]))
    assert_allclose(found["expected_durations"].estimate[0], means)
    assert_allclose(found["stationary_distribution"].estimate[0], means / means.sum())


def test_zeros_and_ones_share_their_chances():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"u": rng.normal(size=600), "p": rng.beta(2, 2, 600).round(0)})
    X["p"] = X["p"].where(rng.random(600) < 0.5, rng.beta(2, 2, 600))
    family = hmmrs.Beta(covariates={"zero_prob": ["u"]}, one_prob="fit")
    model = HMM(1, {"p": family}).fit(X)
    own, found = model.emissions_["p"], model.intervals(X, at={"u": 1})
    expected = special.softmax([0, own.zero_prob_coef_.sum(), own.one_prob_coef_.sum()])
    assert_allclose(
        [found[f"p.{end}_prob"].estimate.item() for end in ("zero", "one")], expected[1:]
    )


def test_bounds_limit_an_interval():
    x = np.random.default_rng(0).normal(size=50)
    bounds = {"means": (x.mean() - 0.01, None)}
    low, high = hmmrs.GaussianHMM(1, bounds=bounds).fit(x).intervals(x)["means"]
    assert (low.item(), high.item()) == pytest.approx(
        (x.mean() - 0.01, x.mean() + Z * x.std() / 50**0.5)
    )


def test_a_separated_level_gets_no_narrow_interval():
    X = counts()
    X["n"] *= X["site"] != "c"
    with pytest.warns(hmmrs.BoundaryWarning):
        model = HMM(1, {"n": Poisson(covariates=["site"])}).fit(X)
    found = model.intervals(X, at={"site": ["a", "b"]})["n.rates"]
    assert (found.high < 1.3 * found.low).all()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", hmmrs.BoundaryWarning)
        high = model.intervals(X, at={"site": "c"})["n.rates"].high
    assert not high.item() < 0.01


def test_covariates_that_are_left_out_are_at_their_means():
    X = counts()
    model = HMM(1, {"n": Poisson(covariates=["u", "site"])}).fit(X)
    expected = model.intervals(X, at={"site": "b", "u": X["u"].mean()})["n.rates"]
    assert_allclose(model.intervals(X, at={"site": "b"})["n.rates"], expected)
    assert model.intervals(X, at=X)["n.rates"].low.shape == (len(X), 1, 1)


def test_arrays_give_covariates_by_position():
    X = counts()
    named = HMM(1, {"n": Poisson(covariates=["u"])}).fit(X).intervals(X, at={"u": GRID})
    rows = X[["n", "u"]].to_numpy()
    model = HMM(1, Poisson(covariates=[1])).fit(rows)
    for at in (GRID, {1: GRID}, np.column_stack([np.full(3, np.nan), GRID])):
        assert_allclose(model.intervals(rows, at=at)["rates"], named["n.rates"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"level": 95}, "level is 95"),
        ({"at": {"U": [0]}}, "'U', which is not a covariate: choose from 'u', 'site'"),
        ({"at": {"u": [0, np.nan]}}, "no value in row 1, column 'u'"),
        ({"at": {"u": [np.inf]}}, "no value in row 0, column 'u'"),
        ({"at": {"site": ["z"]}}, "'z'"),
        ({"at": {"u": []}}, "no rows|empty|a row"),
    ],
)
def test_bad_arguments_are_named(options, message):
    X = counts(60)
    model = HMM(1, {"n": Poisson(covariates=["u", "site"])}).fit(X)
    with pytest.raises(ValueError, match=message):
        model.intervals(X, **options)


def test_a_summary_shows_errors_once_there_are_any():
    X = drawn(driven_truth(), 600, 0)
    model = driven().fit(X)
    assert "(" not in str(model.summary())
    errors = model.standard_errors(X)
    for name, place in [("n.rates_coef", (1, 0, 1)), ("transitions.coef", (0, 1, 1))]:
        cell = f"{model.parameters_[name][place]:.4g} ({errors[name][place]:.2g})"
        assert any(
            line.split()[:1] == ["u"] and cell in line for line in str(model.summary()).splitlines()
        )
    assert "(" not in str(model.fit(X).summary())


def test_an_offset_in_at_is_refused_as_it_would_have_no_effect():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"n": rng.poisson(3, 99), "z": rng.normal(size=99), "size": 1.0})
    model = hmmrs.HMM(1, {"n": hmmrs.Poisson(covariates=["z"], offset="size")}).fit(table)
    with pytest.raises(ValueError, match="at has the offset 'size'"):
        model.intervals(table, at={"z": [0, 1], "size": 2})
