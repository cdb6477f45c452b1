"""Regressions with gaps in their regressors, and with badly conditioned or singular designs."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import signal

import hmmrs
from hmmrs import HMM, Gaussian, LogisticTransitions, Mixture, Regression
from hmmrs._types import Batch, Call

TEXTBOOK = {"n_init": 1, "tol": 0, "accelerate": False, "pseudocount": 0, "random_state": 0}


def regimes(rng, rows, switching=0.02):
    return np.cumsum(rng.random(rows) < switching) % 2


def autoregression(shocks, *slopes):
    return signal.lfilter([1], [1, *-np.array(slopes)], shocks, axis=0)


def with_gaps(rng, X, share):
    return np.where(rng.random(X.shape) < share, np.nan, X)


def gappy_table(rows=600):
    """Return two switching series and their covariate, which starts late."""
    rng = np.random.default_rng(0)
    states, u = regimes(rng, rows), autoregression(rng.normal(size=rows), 0.7)
    shocks = rng.normal(size=(rows, 2)) @ [[1, 0.5], [0, 1]] + (3 * states + u)[:, None]
    X = with_gaps(rng, np.c_[autoregression(shocks, 0.5), u], 0.2)
    X[:5, 2], X[5, 2] = np.nan, u[5]
    return X


def kalman_scores(x, intercept, slopes, variance):
    peer = sm.tsa.SARIMAX(x, order=(len(slopes), 0, 0), trend="c")
    return peer.loglikeobs([intercept, *slopes, variance])


def test_given_values_bridge_short_gaps_as_the_kalman_filter_does():
    x = 10 + autoregression(np.random.default_rng(0).normal(size=60), 1.2, -0.3)
    x[[10, 20, 21, 30, 33, 45]] = np.nan
    model = HMM(
        1, Regression(2, coef=[[[1, 1.2, -0.3]]], covars=[2]), startprob=[1], transmat=[[1]]
    )
    expected = np.where(np.isnan(x), np.nan, kalman_scores(x, 1, [1.2, -0.3], 2))
    scores = model.score_samples(x)
    assert np.isnan(scores[:2]).all()
    assert_allclose(scores[2:], expected[2:], rtol=1e-8)


def test_a_given_random_walk_has_no_distribution_to_bridge_a_gap_with():
    model = HMM(1, Regression(1, coef=[[[0, 1]]], covars=[1]), startprob=[1], transmat=[[1]])
    assert np.isnan(model.score_samples([0, 1, np.nan, 2, 3])).tolist() == [1, 0, 1, 1, 0]


@pytest.mark.parametrize("slope", [0.5, 0.99])
@pytest.mark.parametrize("trained_with_gaps", [False, True])
def test_a_fitted_model_is_close_to_the_kalman_filter(slope, trained_with_gaps):
    rng = np.random.default_rng(1)
    whole = autoregression(rng.normal(size=5000), slope)
    x = with_gaps(rng, whole, 0.15)
    model = HMM(1, Regression(1)).fit(x if trained_with_gaps else whole)
    intercept, *slopes = model.emissions_.coef_.ravel()
    exact = kalman_scores(x, intercept, slopes, model.emissions_.covars_.item())
    scores = model.score_samples(x)[1:]
    assert_array_equal(np.isnan(scores), np.isnan(x[1:]))
    assert np.nanmean(np.abs(scores - exact[1:])) < 0.01


@pytest.mark.parametrize("share", [0.1, 0.3])
@pytest.mark.parametrize(("slope", "step"), [(0.5, 4), (0.9, 2), (0.99, 0)])
def test_gaps_leave_the_estimates_near_those_from_all_the_values(share, slope, step):
    rng = np.random.default_rng(2)
    states = regimes(rng, 20_000)
    x = autoregression(rng.normal(step * states, 1 + states), slope)
    whole, gappy = (
        HMM(2, Regression(1), random_state=0).fit(X).emissions_
        for X in (x, with_gaps(rng, x, share))
    )
    order = [np.argsort(found.covars_.ravel()) for found in (whole, gappy)]
    assert_allclose(gappy.coef_[order[1], 0, 1], whole.coef_[order[0], 0, 1], atol=share / 6)
    assert_allclose(gappy.covars_[order[1]], whole.covars_[order[0]], rtol=0.06)


def test_states_are_found_when_hardly_a_row_is_complete():
    rng = np.random.default_rng(3)
    states = regimes(rng, 1000)
    X = with_gaps(rng, autoregression(rng.normal(size=(1000, 6)) + 2 * states[:, None], 0.4), 0.35)
    path = HMM(2, Regression(1), n_init=2, random_state=0).fit(X).predict(X)
    assert np.mean(path == states) > 0.97


def test_residuals_after_a_gap_are_the_kalman_filters():
    x = autoregression(np.random.default_rng(0).normal(size=40), 0.8)
    x[[10, 20, 21, 30, 31, 32]] = np.nan
    model = HMM(1, Regression(1, coef=[[[0, 0.8]]], covars=[1]), startprob=[1], transmat=[[1]])
    peer = sm.tsa.SARIMAX(x, order=(1, 0, 0)).filter([0.8, 1])
    expected = peer.forecasts_error[0] / np.sqrt(peer.forecasts_error_cov[0, 0])
    assert_allclose(np.ravel(model.residuals(x))[1:], expected[1:], atol=1e-8)


def test_a_lag_that_is_never_observed_is_refused():
    with pytest.raises(ValueError, match="no row has"):
        HMM(1, Regression(1)).fit(np.where(np.arange(100) % 2, np.nan, np.sin(np.arange(100))))


FORMS = {
    "diag": Regression(2, [2]),
    "full": Regression(1, [2], covariance_type="full"),
    "tied": Regression(0, [2], covariance_type="tied", intercept=False),
    "mixture": Mixture(Regression(1, [2], covariance_type="full"), n_mix=5),
}


@pytest.fixture(scope="module", params=FORMS)
def fitted(request):
    return HMM(2, {(0, 1): FORMS[request.param]}, max_iter=25, **TEXTBOOK).fit(gappy_table())


def test_em_climbs_to_the_score_that_it_reports(fitted):
    assert np.diff(fitted.history_).min() > -1e-8
    assert fitted.score(gappy_table()) == pytest.approx(fitted.log_likelihood_, abs=1e-7)


def test_every_row_with_a_value_is_scored_after_the_lead_in(fitted):
    X = gappy_table()
    scores, unscored = fitted.score_samples(X), np.isnan(X[:, :2]).all(axis=1)
    unscored[:5] = True
    assert_array_equal(np.isnan(scores), unscored)
    penalty = fitted.n_parameters_ * np.log(np.sum(~unscored))
    assert fitted.bic(X) == pytest.approx(penalty - 2 * np.nansum(scores))


def test_streams_prefixes_sequences_and_copies_agree(fitted, tmp_path):
    X = gappy_table(200)
    X[100:180, 2] = np.nan
    scores, stream = fitted.score_samples(X), fitted.stream()
    for row, score in zip(X, scores, strict=True):
        stream.update(row)
        assert stream.last_score == pytest.approx(score, nan_ok=True)
    assert_allclose(fitted.score_samples(X[:77]), scores[:77], rtol=1e-10)
    many = fitted.score_samples(np.tile(X, (50, 1)), lengths=[200] * 50)
    assert_allclose(many, np.tile(scores, 50), rtol=1e-8)
    fitted.save(tmp_path / "model")
    for copy in hmmrs.load(tmp_path / "model"), pickle.loads(pickle.dumps(fitted)):
        assert_array_equal(copy.score_samples(X), scores)


def test_em_ends_where_the_score_is_flat():
    X = gappy_table()
    model = HMM(1, {(0, 1): FORMS["full"]}, max_iter=300, **TEXTBOOK).fit(X)
    spec, values = model._fitted.model.spec(), model._fitted.model.parameters()
    step = 1e-5
    for name in [name for name in values if name.endswith(("coef", "covars"))]:
        for at in np.ndindex(values[name].shape):
            change = np.zeros_like(values[name])
            change[at] = step
            change += change.swapaxes(1, 2) if name.endswith("covars") else 0
            up, down = (
                hmmrs._hmmrs.Model(spec, values | {name: moved}).score(X, Call(1))
                for moved in (values[name] + change, values[name] - change)
            )
            assert abs(up - down) / step < 1e-3


def test_gaps_are_bridged_alike_in_any_units():
    X, scale = gappy_table(), np.array([1e-8, 1e9, 1e-30])
    plain, scaled = (
        HMM(2, {(0, 1): FORMS["full"]}, max_iter=10, **TEXTBOOK).fit(each).predict_proba(each)
        for each in (X, (X + 1e4) * scale)
    )
    assert_allclose(scaled, plain, atol=1e-5)


def test_a_weight_counts_like_a_repeated_sequence():
    first, second = np.split(gappy_table(), 2)
    model = HMM(1, {(0, 1): FORMS["diag"]}, max_iter=30, **TEXTBOOK)
    weighted = model.fit([first, second, 9 * first], sample_weight=[2, 1, 0]).log_likelihood_
    assert weighted == pytest.approx(model.fit([first, first, second]).log_likelihood_, abs=1e-3)


def test_the_summaries_of_partitions_join_into_that_of_the_whole():
    engine, parts = hmmrs._hmmrs, np.split(gappy_table(), 2)
    # Each partition alone would take this for a constant.
    parts = [np.c_[part, np.full(len(part), at)] for at, part in enumerate(parts)]
    model = HMM(2, {(0, 1): Regression(1, [2, 3])}, max_iter=5, **TEXTBOOK).fit(parts)
    call, known = Call(1), (model._fitted.described, model._fitted.options())
    summaries = [engine.summarize(*known, part, call) for part in parts]
    batch = Batch([np.vstack(parts)], np.array([300, 300]))
    joined = engine.Trainer(*known, summaries).fit(batch, call, None).model
    same = engine.Model(joined.spec(), model._fitted.model.parameters())
    assert same.score(batch, call) == pytest.approx(model.log_likelihood_, abs=1e-6)


def hard_designs(rows=500):
    rng = np.random.default_rng(4)
    time, (a, b) = np.linspace(-1, 1, rows), rng.normal(size=(2, rows))
    powers = np.arange(1, 4)
    return {
        "cubic in years": ((2010 + 5 * time)[:, None] ** powers, time[:, None] ** powers),
        "nearly collinear": (np.c_[a, a + 1e-8 * b], np.c_[a, b]),
        "far from zero": (np.c_[1e9 + a, 1e-20 * (1e6 + b)], np.c_[a, b]),
    }


@pytest.mark.parametrize("name", hard_designs())
@pytest.mark.parametrize("intercept", [True, False])
def test_a_badly_conditioned_design_matches_least_squares(name, intercept):
    hard, easy = hard_designs()[name]
    y = 4 * easy[:, -1] + np.random.default_rng(5).normal(size=len(easy))
    X = np.c_[y, hard] if intercept else np.c_[y, hard, np.ones(len(y))]
    model = HMM(1, {0: Regression(0, range(1, X.shape[1]), intercept=intercept)}).fit(X)
    peer = sm.OLS(y, sm.add_constant(easy)).fit()
    assert [model.log_likelihood_, model.score(X)] == pytest.approx([peer.llf] * 2, abs=1e-3)


@pytest.mark.parametrize("name", hard_designs())
def test_transitions_depend_only_on_the_span_of_their_covariates(name):
    hard, easy = hard_designs(1500)[name]
    rng = np.random.default_rng(6)
    x = rng.normal(5 * (np.cumsum(rng.logistic(size=1500) > 2 - easy[:, -1]) % 2))
    moves = LogisticTransitions(range(1, 1 + easy.shape[1]))
    model = HMM(2, {0: Gaussian()}, transitions=moves, n_init=2, random_state=0)
    found, expected = (model.fit(np.c_[x, each]).log_likelihood_ for each in (hard, easy))
    assert found == pytest.approx(expected, abs=0.01)


def test_lags_of_a_high_series_without_an_intercept_match_least_squares():
    x = 1e8 + autoregression(np.random.default_rng(7).normal(size=500), 0.5, -0.4)
    steps = np.diff(x)
    peer = sm.OLS(steps[1:], np.c_[x[1:-1] / 1e8, steps[:-1]]).fit()
    model = HMM(1, Regression(2, intercept=False)).fit(x)
    assert model.log_likelihood_ == pytest.approx(peer.llf, abs=1e-3)


def redundant_table(rows=3000):
    rng = np.random.default_rng(8)
    a, b = rng.normal(size=(2, rows))
    frame = pd.DataFrame({"x": rng.normal(4 * regimes(rng, rows) + a), "a": a, "b": b})
    frame = frame.assign(start=1.7e9 + a, end=1.7e9 + a + b, flat=0.1, blank=np.nan)
    return frame.assign(twice=3 - 2 * a, on=1.0 * (b > 0), off=1.0 * (b <= 0))


@pytest.mark.parametrize(
    ("names", "fault"),
    [
        (["a", "flat"], "'flat' is constant"),
        (["a", "b", "twice"], "'twice' is a linear combination"),
        (["on", "off"], "'off' is a linear combination"),
        (["start", "end", "b"], "'b' is a linear combination"),
    ],
)
def test_a_redundant_covariate_is_refused_by_name(names, fault):
    for model in (
        HMM(2, {"x": Regression(1, names)}),
        HMM(2, {"x": Mixture(Regression(0, names), n_mix=2)}),
        HMM(2, {"x": Gaussian()}, transitions=LogisticTransitions(names)),
    ):
        with pytest.raises(ValueError, match=f"{fault}.*drop it"):
            model.fit(redundant_table())


def test_redundancy_is_found_among_gaps():
    frame = redundant_table()
    frame.loc[::5, "a"] = frame.loc[::7, "twice"] = np.nan
    for names, fault in (
        (["a", "twice"], "'twice' is a linear"),
        (["blank"], "'blank' has no values"),
    ):
        with pytest.raises(ValueError, match=fault):
            HMM(2, {"x": Regression(0, names)}).fit(frame)


@pytest.mark.parametrize("beside_a_gap", [False, True])
def test_a_covariate_that_differs_in_one_row_is_fitted(beside_a_gap):
    frame = redundant_table(20_000).assign(pulse=0.0)
    frame.loc[12_345, ["x", "pulse", "b"]] = 50, 1, np.nan if beside_a_gap else 0
    model = HMM(1, {"x": Regression(0, ["b", "pulse"])}).fit(frame)
    assert model.emissions_["x"].coef_[0, 0, 2] == pytest.approx(48, abs=1)


def test_a_fixed_coefficient_may_be_redundant():
    family = Regression(0, ["flat"], coef=[[[0, 10]]])
    model = HMM(1, {"x": family}, fixed=["x.coef"]).fit(frame := redundant_table())
    assert model.emissions_["x"].covars_.item() == pytest.approx(np.mean((frame.x - 1) ** 2))


def test_a_warm_start_holds_what_its_batch_cannot_tell():
    frame, moves = redundant_table(), LogisticTransitions(["b", "a"])
    model = HMM(2, {"x": Regression(0, ["b", "a"])}, transitions=moves, warm_start=True, n_init=2)
    before = model.fit(frame).emissions_["x"].coef_, model.transitions_.coef_
    count = model.n_parameters_
    after = model.fit(frame.assign(b=0.3)).emissions_["x"].coef_, model.transitions_.coef_
    for old, new in zip(before, after, strict=True):
        assert_array_equal(new[..., 1], old[..., 1])
        assert np.isfinite(new).all()
        assert (new[..., 0] != old[..., 0]).any()
    assert model.n_parameters_ == count - 4


def test_lags_of_redundant_columns_are_held_and_not_counted():
    x = autoregression(np.random.default_rng(9).normal(size=400), 0.6)
    alone = HMM(1, Regression(1)).fit(x).emissions_.coef_[0, 0]
    model = HMM(1, Regression(1)).fit(np.c_[x, 1 + 2 * x, np.full(400, 0.1)])
    assert_allclose(model.emissions_.coef_[0, 0], [*alone, 0, 0])
    assert model.n_parameters_ == 2 * 2 + 2


def test_a_design_past_the_limits_is_refused():
    with pytest.raises(ValueError, match="too many columns"):
        HMM(4, Regression(1)).fit(np.zeros((5, 16_000)))


@pytest.mark.parametrize("share", [0.7, 0.8])
def test_rows_with_no_recent_value_do_not_spoil_what_is_learned_of_the_lags(share):
    rng = np.random.default_rng(0)
    X = with_gaps(rng, autoregression(rng.normal(size=20_000), 0.8), share)
    family = HMM(1, Regression(1)).fit(X).emissions_
    assert_allclose([family.coef_[0, 0, 1], family.covars_[0, 0]], [0.8, 1], atol=0.06)


def test_gaps_too_long_to_bridge_between_levels_are_warned_of():
    rng = np.random.default_rng(0)
    X = autoregression(rng.normal(size=3000), 0.8) + 10 * regimes(rng, 3000)
    model = HMM(2, Regression(1, centred=True))
    assert_allclose(model.fit(with_gaps(rng, X, 0.4)).emissions_.coef_[:, 0, 1], 0.8, atol=0.06)
    with pytest.warns(hmmrs.DataWarning, match=r"2\d% of the values of column 0 follow a gap"):
        model.fit(with_gaps(rng, X, 0.7))
