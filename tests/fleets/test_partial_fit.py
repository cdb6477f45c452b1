"""Online EM."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_equal

import hmmrs
from regimes import CHAIN, TRUTH, series, spreads


def learned(model, batches, **options):
    for batch in batches:
        model.partial_fit(batch, **options)
    return model


@pytest.mark.parametrize(
    ("family", "truth"),
    [
        (hmmrs.Gaussian(), hmmrs.Gaussian(means=[0, 2], covars=[1, 2])),
        (hmmrs.Poisson(), hmmrs.Poisson(rates=[2, 6])),
        (hmmrs.Categorical(), hmmrs.Categorical(emissionprob=[[0.7, 0.2, 0.1], [0.1, 0.3, 0.6]])),
        (hmmrs.Gamma(), hmmrs.Gamma(means=[1, 5], sds=[0.7, 2])),
        (hmmrs.StudentT(), hmmrs.StudentT(locs=[0, 4], scales=1, dfs=4)),
        (hmmrs.Regression(1), hmmrs.Regression(1, coef=[[0, 0.6], [3, -0.2]], covars=1)),
    ],
    ids=lambda part: type(part).__name__,
)
def test_one_pass_ends_within_a_thousandth_of_the_batch_fit(family, truth):
    source = hmmrs.HMM(2, truth, **CHAIN)
    batches = [source.sample(500, seed)[0] for seed in range(100)]
    model, best = learned(hmmrs.HMM(2, family), batches), source.fit(batches).log_likelihood_
    assert model.score(batches) == pytest.approx(best, rel=1e-3)


def test_a_probability_of_zero_in_the_first_batch_is_not_kept():
    source = hmmrs.CategoricalHMM(emissionprob=[[0.8, 0.1, 0.1], [0.05, 0.15, 0.8]], **CHAIN)
    model = hmmrs.CategoricalHMM(2).partial_fit([0, 0, 1, 0, 0, 0, 0, 0, 2, 2, 1, 2, 2, 2, 2] * 5)
    assert model.emissionprob_.min() < 1e-6
    learned(model, [source.sample(300, seed)[0] for seed in range(60)]).align_to(source)
    assert_allclose(model.emissionprob_, source.emissionprob_, atol=0.04)


@pytest.mark.parametrize("covariance", ["diag", "full", "tied"])
@pytest.mark.parametrize("forget", [0, 0.3])
def test_with_known_states_it_is_the_fit_to_batches_with_fading_weights(covariance, forget):
    rng, model = np.random.default_rng(0), hmmrs.GaussianHMM(2, covariance, pseudocount=0)
    labels = [rng.integers(2, size=50) for _ in range(6)]
    batches = [1e6 + rng.normal(3 * y[:, None] + at, size=(50, 2)) for at, y in enumerate(labels)]
    for X, y in zip(batches, labels, strict=True):
        model.partial_fit(X, y, forget=forget)
    whole = model._with().fit(batches, labels, (1 - forget) ** np.arange(6)[::-1])
    for name, expected in whole.parameters_.items():
        assert_allclose(model.parameters_[name], expected, atol=1e-7, rtol=1e-12, err_msg=name)


def test_forgetting_follows_a_drifting_mean():
    batches = [series(400, seed) + 0.05 * seed for seed in range(60)]
    model = learned(hmmrs.GaussianHMM(2), batches, forget=0.3)
    assert_allclose(model.means_, TRUTH.means_ + 0.05 * 57, atol=0.3)
    assert_allclose(model.covars_, TRUTH.covars_, rtol=0.25)


@pytest.mark.parametrize("forget", [0, 0.2, 0.9, 1])
@pytest.mark.parametrize("family", [hmmrs.Gaussian(), hmmrs.StudentT()], ids=["moments", "scoring"])
def test_a_state_that_is_absent_for_a_while_is_not_lost(family, forget):
    source, rng = TRUTH._with(means=[0, 6]), np.random.default_rng(0)
    model = learned(hmmrs.HMM(2, family), [source.sample(300, seed)[0] for seed in range(3)])
    learned(model, rng.normal(size=(150, 200)), forget=forget)
    X, states = source.sample(500, 9)
    assert (model.partial_fit(X, forget=forget).predict(X) == states).mean() > 0.97


def test_its_memory_does_not_grow():
    model = learned(hmmrs.GaussianHMM(2), [series(100, seed) for seed in range(3)])
    size = len(pickle.dumps(model))
    # Only the history of the last batch's few updates varies.
    assert len(pickle.dumps(learned(model, [series(100, n) for n in range(200)]))) < size + 100


def test_it_resumes_from_a_file_in_any_order_of_the_states(tmp_path):
    batches = [series(200, seed) for seed in range(6)]
    expected = learned(hmmrs.GaussianHMM(2), batches).reorder([1, 0])
    learned(hmmrs.GaussianHMM(2), batches[:3]).reorder([1, 0]).save(tmp_path / "model")
    assert_equal(
        learned(hmmrs.load(tmp_path / "model"), batches[3:]).parameters_, expected.parameters_
    )


def test_it_goes_on_from_a_fit_and_a_fit_begins_anew():
    model = hmmrs.GaussianHMM(1).fit([0.0, 2, 4]).partial_fit([10.0])
    assert_allclose([model.means_[0, 0], model.covars_[0, 0]], [4, 14])
    assert model.log_likelihood_ == pytest.approx(model.score([10.0]))
    assert model.fit([0.0, 2]).partial_fit([4.0]).means_[0, 0] == pytest.approx(2)


def test_order_by_and_fixed_values_hold_after_every_batch():
    model = hmmrs.GaussianHMM(2, means=[0, 0], fixed="means", order_by="covars")
    for seed in range(5):
        assert_allclose(model.partial_fit(spreads(500, seed)).covars_[:, 0], [1, 16], rtol=0.3)
        assert not model.means_.any()


def test_a_start_learns_from_its_covariates():
    rng, start = np.random.default_rng(0), hmmrs.LogisticStart(["age"])
    age = rng.normal(size=4000)
    x = rng.normal(5.0 * (rng.logistic(size=4000) < 1.5 * age))
    table = pd.DataFrame({"x": x.repeat(2) + rng.normal(size=8000), "age": age.repeat(2)})
    batches = [table[first : first + 400] for first in range(0, 8000, 400)]
    model = learned(hmmrs.GaussianHMM(2, startprob=start), batches, lengths=[2] * 200)
    best = model._with().fit(table, lengths=[2] * 4000)
    assert_allclose(model.start_.coef_, best.start_.coef_, atol=0.05)


@pytest.mark.parametrize(
    ("X", "options", "message"),
    [
        ([0.0, np.inf], {}, "row 1"),
        (np.zeros((5, 2)), {}, "2 columns"),
        ([0.0], {"forget": 1.5}, "forget"),
        ([0.0], {"forget": -1}, "forget"),
    ],
)
def test_a_refused_batch_changes_nothing(X, options, message):
    model = learned(hmmrs.GaussianHMM(2), [series(100), series(100, 1)])
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match=message):
        model.partial_fit(X, **options)
    assert pickle.dumps(model) == before


@pytest.mark.parametrize("X", [[1.0], [np.nan] * 3, [2.0] * 50])
def test_a_batch_that_says_little_moves_little(X):
    model = hmmrs.GaussianHMM(2).fit(series(3000))
    before = model.means_
    assert_allclose(model.partial_fit(X).means_, before, atol=0.1)


def two_levels(seed, means=(0, 4), rows=300):
    moves = [[0.95, 0.05], [0.05, 0.95]]
    truth = hmmrs.GaussianHMM(means=means, covars=1, startprob=[0.5, 0.5], transmat=moves)
    return truth.sample(rows, seed)[0]


@pytest.mark.parametrize(
    ("spoiled", "later"),
    [
        ([np.vstack([two_levels(99), [-9999]])], (0, 4)),
        ([np.full(300, 0.7)] * 10, (0, 4)),
        ([], (4, 8)),
        ([], (10, 14)),
    ],
    ids=["outlier", "stuck", "one-level-left", "both-moved"],
)
@pytest.mark.filterwarnings("ignore:.*far from all its other values")
def test_a_state_that_was_lost_is_put_to_use_again(spoiled, later):
    model = hmmrs.GaussianHMM(2)
    for batch in [
        *map(two_levels, range(10)),
        *spoiled,
        *(two_levels(n, later) for n in range(80)),
    ]:
        model.partial_fit(batch, forget=0.2)
    assert_allclose(np.sort(model.means_.ravel()), later, atol=0.2)


@pytest.mark.parametrize("outlier", [-200, -9999])
def test_a_warm_start_takes_back_the_state_of_an_outlier(outlier):
    with pytest.warns(hmmrs.DataWarning, match=f"has {outlier}, far from"):
        model = hmmrs.GaussianHMM(2, warm_start=True).fit(np.vstack([two_levels(1), [outlier]]))
    assert_allclose(np.sort(model.fit(two_levels(7, rows=3000)).means_.ravel()), [0, 4], atol=0.1)


@pytest.mark.parametrize("names", [None, ["idle", "run", "fault"]])
@pytest.mark.parametrize("accident", [np.zeros(500), np.r_[np.zeros(250), np.full(249, 5), -999]])
@pytest.mark.filterwarnings("ignore:.*far from all its other values")
def test_one_bad_batch_does_not_take_a_state_that_is_away(names, accident):
    rng = np.random.default_rng(0)

    def batch(*levels):
        return rng.normal(np.repeat(levels * 10, 25))

    model = hmmrs.GaussianHMM(3, order_by="means", state_names=names).fit(batch(0, 5, 10))
    for rows in [*(batch(0, 5) for _ in range(40)), accident, batch(0, 5)]:
        model.partial_fit(rows, forget=0.1)
    assert np.mean(model.predict(batch(0, 5)) == model.states_[2]) < 0.01


def test_a_code_in_a_later_batch_is_named_before_it_changes_the_model():
    model = hmmrs.GaussianHMM(2).fit(two_levels(0))
    before = pickle.dumps(model)
    with pytest.raises(hmmrs.DataWarning, match="column 0 has -9999"):
        model.partial_fit(np.vstack([two_levels(1), [-9999]]))
    assert pickle.dumps(model) == before


def test_a_value_like_the_earlier_ones_is_no_code(reference):
    steps, model = reference("elk").step, hmmrs.HMM(2, hmmrs.Gamma(zero_prob="fit"))
    with pytest.warns(hmmrs.DataWarning, match="has 10.6241, 11.7235"):
        model.fit(steps[260:280])
    model.fit(steps[:260]).partial_fit(steps[260:280])


def test_a_small_first_batch_is_named_unless_its_states_are_known():
    X, model = two_levels(0), hmmrs.GaussianHMM(2)
    with pytest.raises(hmmrs.DataWarning, match=r"20 rows for 7 parameters.*at least 70"):
        model.partial_fit(X[:20])
    assert not hasattr(model, "means_")
    model.partial_fit(X[:20], np.arange(20) // 10)


@pytest.mark.filterwarnings("ignore:the first batch")
@pytest.mark.parametrize("states", [2, 3])
@pytest.mark.parametrize("rows", [100, 250])
def test_a_first_batch_of_calm_returns_does_not_settle_the_optimum(reference, states, rows):
    returns = reference("sp500_daily").logret_pct.dropna().to_numpy()
    batches = np.split(returns, range(rows, len(returns), rows))
    best = hmmrs.GaussianHMM(states).fit(returns).log_likelihood_
    model = learned(hmmrs.GaussianHMM(states), batches)
    assert model.score(returns) == pytest.approx(best, rel=0.01)


@pytest.mark.parametrize("options", [{}, {"order_by": "covars"}, {"means": 0, "fixed": "means"}])
def test_a_first_batch_with_no_regimes_is_outgrown(options):
    rng = np.random.default_rng(0)
    first = rng.normal(0, rng.choice([1, 4], 100))
    batches = [first, *(spreads(200, seed) for seed in range(15))]
    model = hmmrs.GaussianHMM(2, **options).partial_fit(first)
    narrow = model.covars_.argmin()
    assert model.transmat_.trace() < 1.5
    resumed = pickle.loads(pickle.dumps(model))
    for batch in batches[1:]:
        assert model.partial_fit(batch).log_likelihood_ == pytest.approx(model.score(batch))
    best = model._with().fit(batches)
    assert model.score(batches) > best.log_likelihood_ - 10
    assert model.covars_.argmin() == narrow
    assert_equal(learned(resumed, batches[1:]).parameters_, model.parameters_)
