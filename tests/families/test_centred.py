"""Hamilton's autoregression, against enumeration of its paths, published fits and statsmodels."""

import itertools
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import hmmrs
from hmmrs import HMM, LogisticTransitions, Regression

ML = {"pseudocount": 0, "startprob": "stationary"}

# States, lags, emitted columns and covariates.
SHAPES = [(2, 1, 1, 0), (2, 3, 1, 0), (3, 2, 1, 1), (2, 2, 2, 0), (2, 2, 2, 2), (1, 2, 2, 1)]
every_shape = pytest.mark.parametrize("shape", SHAPES, ids=str)


def values(states, lags, width, covariates):
    rng = np.random.default_rng(0)
    coef = rng.uniform(-0.6, 0.6, (states, width, 1 + lags * width + covariates))
    coef[:, :, 1 : 1 + lags * width] /= lags * width
    coef[:, :, 0] += 3 * np.arange(states)[:, None]
    covars = [size * (np.eye(width) + 0.5) for size in np.linspace(0.4, 0.8, states)]
    return {"coef": coef, "covars": np.array(covars)}


def model_of(shape, given, **options):
    states, lags, width, covariates = shape
    others = list(range(width, width + covariates))
    family = Regression(lags, others, centred=True, covariance_type="full", **given)
    return HMM(states, {tuple(range(width)): family}, **options)


def chain(states):
    start = np.arange(1.0, states + 1)
    return {"startprob": start / start.sum(), "transmat": 0.8 * np.eye(states) + 0.2 / states}


def drawn(shape, rows):
    truth = model_of(shape, values(*shape), **chain(shape[0]))
    future = np.random.default_rng(1).normal(1, 1, (rows, shape[3])) if shape[3] else None
    return truth, truth.sample(rows, random_state=2, future=future)[0]


def next_mean(shape, X, paths):
    """Return the mean of the last row on each path, which does not use its emitted values."""
    (_, lags, width, _), coef = shape, values(*shape)["coef"]
    split = 1 + lags * width
    means = coef[:, :, 0] + np.einsum("kdc,nc->nkd", coef[:, :, split:], X[:, width:])
    offsets = [
        X[-1 - lag, :width] - means[-1 - lag, paths[:, -1 - lag]] for lag in range(1, lags + 1)
    ]
    slopes = coef[paths[:, -1], :, 1:split]
    return means[-1, paths[:, -1]] + np.einsum("pdl,pl->pd", slopes, np.hstack(offsets))


def enumerated(shape, X):
    """Return every path, and its log-probability jointly with the rows after the first lags."""
    (states, lags, width, _), covars = shape, values(*shape)["covars"]
    paths = np.array(list(itertools.product(range(states), repeat=len(X))))
    start, moves = chain(states).values()
    logs = np.log(start[paths[:, 0]] * moves[paths[:, :-1], paths[:, 1:]].prod(axis=1))
    for row in range(lags, len(X)):
        seen = ~np.isnan(X[row, :width])
        noise = (X[row, :width] - next_mean(shape, X[: row + 1], paths[:, : row + 1]))[:, seen]
        for state, covar in enumerate(covars if seen.any() else []):
            own = paths[:, row] == state
            logs[own] += stats.multivariate_normal(cov=covar[np.ix_(seen, seen)]).logpdf(noise[own])
    return paths, logs


@every_shape
def test_scores_posteriors_and_paths_equal_enumeration(shape):
    model, X = drawn(shape, 7)
    X[-1, 1 : shape[2]] = np.nan
    paths, logs = enumerated(shape, X)
    assert_allclose(model.score(X), special.logsumexp(logs))
    marks = np.eye(shape[0])[paths]
    assert_allclose(model.predict_proba(X), np.tensordot(special.softmax(logs), marks, 1))
    assert_array_equal(model.predict(X), paths[logs.argmax()])


@every_shape
def test_residuals_and_forecasts_equal_enumeration(shape):
    (model, X), width = drawn(shape, 7), shape[2]
    blank = X.copy()
    blank[-1, :width] = np.nan
    paths, logs = enumerated(shape, blank)
    sds = np.sqrt(np.diagonal(values(*shape)["covars"], axis1=1, axis2=2))[paths[:, -1]]
    law, chances = stats.norm(next_mean(shape, X, paths), sds), special.softmax(logs)
    found = model.residuals(X)[-1, :width]
    assert_allclose(found, stats.norm.ppf(chances @ law.cdf(X[-1, :width])))
    forecast = model.forecast(X[:-1], 1, future=X[-1:, width:] if shape[3] else None)
    assert_allclose(forecast.mean[0, :width], chances @ law.mean())
    assert_allclose(chances @ law.cdf(forecast.quantile(0.1)[0, :width]), 0.1)


@every_shape
def test_later_means_of_a_forecast_equal_enumeration(shape):
    (model, X), width = drawn(shape, 7), shape[2]
    found = model.forecast(X[:4], 3, future=X[4:, width:] if shape[3] else None).mean[:, :width]
    X[4:, :width] = np.nan
    paths, logs = enumerated(shape, X)
    futures = np.repeat(X[None], len(paths), axis=0)
    for own, path in zip(futures, paths, strict=True):
        for row in range(4, 7):
            own[row, :width] = next_mean(shape, own[: row + 1], path[None, : row + 1])[0]
    assert_allclose(found, np.tensordot(special.softmax(logs), futures[:, 4:, :width], 1))


@every_shape
def test_samples_have_normal_residuals_and_a_stream_agrees(shape):
    model, X = drawn(shape, 3000)
    residuals = model.residuals(X)[shape[1] :, : shape[2]]
    assert stats.kstest(residuals, "norm").pvalue.min() > 1e-3
    X[5::17, 0] = np.nan
    stream = model.stream()
    assert_allclose([stream.update(row) for row in X[:60]], model.filter(X[:60]), atol=1e-12)


def test_a_sample_begins_at_its_mean():
    family = Regression(2, [1], centred=True, coef=[[1000, 0.6, 0.3, 50]], covars=[1])
    model = HMM(1, {0: family}, startprob=[1], transmat=[[1]])
    assert_allclose(model.sample(3, random_state=0, future=[4, 4, 4])[0][:, 0], 1200, atol=6)


@every_shape
@pytest.mark.parametrize("held", ["nothing", "some", "tied"])
def test_a_fit_is_a_maximum(shape, held):
    (truth, X), given, rng = drawn(shape, 500), values(*shape), np.random.default_rng(3)
    free = rng.random(given["coef"].shape) > 0.4 * (held == "some")
    ids = np.arange(free.size).reshape(free.shape)
    if held == "tied":
        ids[:, :, 1:] = ids[0, :, 1:]
    options = {"nothing": {}, "some": {"fixed": {"coef": ~free}}, "tied": {"tied": {"coef": ids}}}
    start = given if held == "some" else {}
    model = model_of(shape, start, **options[held], pseudocount=0, tol=1e-10).fit(X)
    (fitted,) = model.emissions_.values()
    assert held == "tied" or model.log_likelihood_ > truth.score(X)
    assert_array_equal(fitted.coef_[~free], given["coef"][~free])
    moves = {"startprob": model.startprob_, "transmat": model.transmat_}
    for entry, by in itertools.product(np.unique(ids[free]), (-1e-3, 1e-3)):
        moved = {"coef": fitted.coef_ + by * (ids == entry), "covars": fitted.covars_}
        assert model_of(shape, moved, **moves).score(X) < model.log_likelihood_


def test_a_long_series_with_gaps_gives_back_its_parameters():
    shape = (2, 2, 1, 1)
    X = drawn(shape, 30_000)[1]
    X[np.random.default_rng(0).random(X.shape) < 0.05] = np.nan
    (fitted,) = model_of(shape, {}, n_init=2).fit(X).emissions_.values()
    for name, value in values(*shape).items():
        assert_allclose(getattr(fitted, name + "_"), value, atol=0.04)


def test_given_values_bridge_a_gap_about_the_means_of_its_states():
    family = Regression(1, centred=True, coef=[[0, 0.5], [50, 0.5]], covars=[1, 1])
    model = HMM(2, family, startprob=[1, 0], transmat=[[0.5, 0.5], [0, 1]])
    # All but the path 0, 0, 1 are negligible.
    expected = np.log(0.25) + stats.norm.logpdf(50.5, 50 + 0.25 * 0.8, np.sqrt(1.25))
    assert_allclose(model.score([0.8, np.nan, 50.5]), expected)


def test_states_are_sorted_by_their_means_whatever_their_lags():
    family = Regression(1, centred=True, coef=[[0, 0.9], [6, -0.8], [30, 0.5]], covars=0.2)
    X = HMM(3, family, **chain(3)).sample(900, random_state=0)[0]
    fitted = HMM(3, Regression(1, centred=True)).fit(X).emissions_
    assert_allclose(fitted.coef_[:, 0, 0], [0, 6, 30], atol=0.5)


def test_a_trend_is_a_covariate_though_its_lags_are_collinear():
    X = np.column_stack([drawn((2, 1, 1, 0), 800)[1], 1.7e9 + np.arange(800)])
    X[:, 0] += 0.002 * np.arange(800)
    (fitted,) = model_of((2, 1, 1, 1), {}).fit(X).emissions_.values()
    assert_allclose(fitted.coef_[:, 0, 2], 0.002, atol=5e-4)
    assert fitted.terms_ == ["mean", "0[t-1]", "1"]


def test_hamiltons_fit_and_state_probabilities(reference):
    gnp = reference("gnp")
    family = Regression(4, centred=True, covariance_type="tied")
    model = HMM(2, family, tied={"coef": [[0, 2, 3, 4, 5], [1, 2, 3, 4, 5]]}, **ML).fit(gnp.growth)
    lags = [0.013486, -0.057521, -0.246983, -0.212923]
    assert_allclose(model.log_likelihood_, -181.26339, atol=1e-4)
    assert_allclose(model.transmat_[:, 0], [0.754673, 0.095915], atol=1e-3)
    assert_allclose(
        model.emissions_.coef_[:, 0], [[-0.358811, *lags], [1.163516, *lags]], atol=2e-3
    )
    assert_allclose(np.log(model.emissions_.covars_) / 2, -0.262658, atol=1e-3)
    assert_allclose(model.filter(gnp.growth)[4:, 1], gnp.filtered_high[4:], atol=2e-3)
    assert_allclose(model.predict_proba(gnp.growth)[4:, 1], gnp.smoothed_high[4:], atol=2e-3)
    assert model.n_parameters_ == 9


def test_the_published_fit_with_switching_lags(reference):
    model = HMM(2, Regression(2, centred=True), tied=["covars"], **ML).fit(reference("gnp").growth)
    coef = [[-0.0055216, 0.3710719, 0.7002937], [1.195482, 0.4621503, -0.3206652]]
    assert_allclose(model.log_likelihood_, -179.32354, atol=1e-4)
    assert_allclose(model.transmat_[:, 0], [0.3812383, 0.3564492], atol=2e-3)
    assert_allclose(model.emissions_.coef_[:, 0], coef, atol=5e-3)
    assert_allclose(model.emissions_.covars_, 0.6677098**2, atol=1e-3)


def test_covariates_in_the_mean_and_the_transitions_equal_statsmodels():
    sm = pytest.importorskip("statsmodels.api")
    X = drawn((2, 2, 1, 1), 300)[1]
    ones = sm.add_constant(X[:, 1])
    theirs = sm.tsa.MarkovAutoregression(
        X[:, 0], 2, 2, exog=X[:, 1], exog_tvtp=ones, switching_exog=True
    )
    coef, at = values(2, 2, 1, 1)["coef"][:, 0], np.full(theirs.k_params, 0.7)
    # Their log odds are those of a move into state 0.
    at[theirs.parameters["regime_transition"]] = 2, -1.5, 0.4, -0.3
    for state, own in enumerate(coef):
        at[theirs.parameters[state, "exog"]] = own[[0, 3]]
        at[theirs.parameters[state, "autoregressive"]] = own[1:3]
    moves = LogisticTransitions([1], [[[0, 0], [-2, -0.4]], [[-1.5, -0.3], [0, 0]]])
    family = Regression(2, [1], centred=True, coef=coef, covars=0.7)
    ours = HMM(2, {0: family}, startprob=theirs.initial_probabilities(at), transitions=moves)
    expected = theirs.smooth(at)
    assert_allclose(ours.score(X), expected.llf)
    assert_allclose(ours.predict_proba(X)[2:], expected.smoothed_marginal_probabilities, atol=1e-10)


def test_the_default_fit_of_filardos_model_is_as_good_as_the_published_one():
    models = pytest.importorskip("statsmodels.tsa.regime_switching")
    table = pd.read_csv(Path(models.__file__).parent / "tests/results/mar_filardo.csv")
    X = np.column_stack([table.dlip[1:], table.dmdlleading[:-1]])
    family = Regression(4, centred=True, covariance_type="tied")
    ids, moves = [[0, 2, 3, 4, 5], [1, 2, 3, 4, 5]], LogisticTransitions([1])
    model = HMM(2, {0: family}, transitions=moves, tied={"coef": ids}, pseudocount=0).fit(X)
    # Its start is stationary, and ours is free.
    assert model.log_likelihood_ > -586.5718
    expected = [-0.865888, 0.517298, 0.189474, 0.079344, 0.110944, 0.122251]
    coef = model.parameters_["0.coef"][:, 0]
    assert_allclose([coef[0, 0], *coef[1]], expected, atol=0.02)


def test_standard_errors_equal_statsmodels():
    sm = pytest.importorskip("statsmodels.api")
    X = drawn((2, 2, 1, 1), 300)[1]
    family = Regression(2, [1], centred=True, covariance_type="tied")
    model = HMM(2, {0: family}, tol=1e-10, **ML).fit(X)
    theirs = sm.tsa.MarkovAutoregression(X[:, 0], 2, 2, exog=X[:, 1], switching_exog=True)

    def flat(named):
        coef = named["0.coef"][:, 0].T
        return np.hstack([named["transmat"][:, 0], *coef[[0, 3]], named["0.covars"][0], *coef[1:3]])

    expected = theirs.smooth(flat(model.parameters_), cov_type="approx")
    assert_allclose(model.log_likelihood_, expected.llf)
    assert_allclose(flat(model.standard_errors(X)), expected.bse, rtol=1e-3)


def test_a_saved_model_is_the_same(tmp_path):
    X = drawn((2, 2, 2, 2), 300)[1]
    X[::11, ::3] = np.nan
    model = model_of((2, 2, 2, 2), {}, n_init=1).fit(X)
    model.save(tmp_path / "model")
    assert hmmrs.load(tmp_path / "model").score(X) == model.score(X)


@pytest.mark.parametrize(
    ("family", "reason"),
    [
        (Regression(0, centred=True), "set lags"),
        (Regression(1, centred=True, intercept=False), "intercept=True"),
        (Regression(1, centred="yes"), "centred"),
        (hmmrs.Mixture(Regression(1, centred=True)), "component of its row"),
        (Regression(40, centred=True), "histories"),
    ],
    ids=repr,
)
def test_what_cannot_work_is_refused(family, reason):
    with pytest.raises(ValueError, match=reason):
        HMM(2, family).fit(np.random.default_rng(0).normal(size=200))


def test_means_that_a_unit_root_leaves_open_are_warned_of(reference):
    rates = reference("fedfunds").fedfunds
    with pytest.warns(hmmrs.BoundaryWarning, match="outside the data.*Fit its changes"):
        hmmrs.HMM(2, hmmrs.Regression(1, centred=True)).fit(rates)
