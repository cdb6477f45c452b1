"""Discrete data, which is compressed into words or looked up in tables, against plain NumPy."""

import numpy as np
import pytest
from hmmlearn import hmm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import hmmrs
import oracle

ONE_STEP = {"max_iter": 1, "tol": 0, "accelerate": False, "pseudocount": 0}


def check_update(model, start, trans, log_b, lengths, weights):
    """Compare the chain's update and the likelihood before it, and return weighted posteriors."""
    parts = np.split(log_b, np.cumsum(lengths)[:-1])
    answers = [oracle.by_recursion(start, trans, part) for part in parts]
    firsts = np.dot(weights, [each.posteriors[0] for each in answers])
    moves = np.tensordot(weights, [each.transition_counts for each in answers], 1)
    score = np.dot(weights, [each.log_likelihood for each in answers])
    assert model.history_[0] == pytest.approx(score, rel=1e-12)
    assert_allclose(model.startprob_, firsts / firsts.sum(), atol=1e-10)
    assert_allclose(model.transmat_, moves / moves.sum(1, keepdims=True), atol=1e-10)
    return np.vstack([w * each.posteriors for w, each in zip(weights, answers, strict=True)])


@pytest.mark.parametrize("states", range(2, 9))
def test_an_update_of_symbols_with_gaps_and_weights(states):
    rng, lengths, weights = np.random.default_rng(states), [900, 1, 2, 300, 40], [1, 3, 0.5, 2, 0]
    start, trans = oracle.random_chain(rng, states)
    table = rng.dirichlet(np.ones(3), states)
    codes = rng.choice(4, sum(lengths), p=[0.6, 0.2, 0.1, 0.1])
    model = hmmrs.CategoricalHMM(startprob=start, transmat=trans, emissionprob=table, **ONE_STEP)
    model.fit(np.where(codes == 3, np.nan, codes), lengths=lengths, sample_weight=weights)
    log_b = np.log(np.c_[table, np.ones(states)]).T[codes]
    counts = check_update(model, start, trans, log_b, lengths, weights).T @ np.eye(4, 3)[codes]
    assert_allclose(model.emissionprob_, counts / counts.sum(1, keepdims=True), atol=1e-10)


@pytest.mark.parametrize(
    ("rates", "outlier"), [([[1], [6], [20]], 0), ([[0.5, 2], [2, 0.1]], 0), ([[1], [3]], 250)]
)
def test_an_update_of_counts(rates, outlier):
    rng, lengths = np.random.default_rng(0), [1500, 500]
    start, trans = oracle.random_chain(rng, len(rates))
    model = hmmrs.PoissonHMM(startprob=start, transmat=trans, rates=rates, **ONE_STEP)
    X = rng.poisson(np.array(rates)[rng.integers(len(rates), size=sum(lengths))])
    X[700] = outlier
    log_b = stats.poisson.logpmf(X[:, None], rates).sum(axis=2)
    posteriors = check_update(model.fit(X, lengths=lengths), start, trans, log_b, lengths, [1, 1])
    assert_allclose(model.rates_, posteriors.T @ X / posteriors.sum(0)[:, None])


@pytest.mark.parametrize(
    "trans",
    [[[0.9, 0.1], [0.3, 0.7]], [[1 - 1e-9, 1e-9], [1e-9, 1 - 1e-9]], [[1e-9, 1 - 1e-9], [1, 0]]],
    ids=["forgets", "sticky", "periodic"],
)
def test_a_long_sequence_is_exact_across_its_cuts_on_any_threads(trans):
    values = {
        "startprob": np.array([0.4, 0.6]),
        "transmat": np.array(trans),
        "emissionprob": np.array([[0.5, 0.3, 0.2], [0.499, 0.3, 0.201]]),
    }
    X = np.random.default_rng(0).choice(3, (150_000, 1), p=values["emissionprob"][0])
    one, many = (hmmrs.CategoricalHMM(n_jobs=n, **values, **ONE_STEP).fit(X) for n in (1, 3))
    peer = hmm.CategoricalHMM(2, n_iter=1, init_params="", implementation="scaling")
    for name, value in values.items():
        setattr(peer, f"{name}_", value)
    peer.fit(X)
    for name in values:
        assert_array_equal(one.parameters_[name], many.parameters_[name])
        assert_allclose(one.parameters_[name], getattr(peer, f"{name}_"), rtol=1e-8)


def test_a_path_far_below_the_others_is_not_lost():
    start, trans, table = [0.5, 0.5], np.eye(2), [[0.9, 0.1], [0.1, 0.9]]
    codes = np.repeat([0, 1], [999, 1001])
    model = hmmrs.CategoricalHMM(startprob=start, transmat=trans, emissionprob=table, **ONE_STEP)
    check_update(model.fit(codes), start, trans, np.log(table).T[codes], [2000], [1])


@pytest.mark.parametrize("highest", [15, 16, 63, 64, 254, 255, 5000])
@pytest.mark.parametrize(("states", "width"), [(1, 1), (3, 2), (6, 8)])
def test_counts_score_alike_in_and_beyond_the_tables(highest, states, width):
    rng, lengths = np.random.default_rng(highest), [520] * 16
    start, trans = oracle.random_chain(rng, states)
    means, dispersions = rng.uniform(0.2, 0.6, (2, states, width)) * [[[highest]], [[1]]]
    X = oracle.with_gaps(rng, rng.integers(highest + 1, size=(sum(lengths), width)) * 1.0, 0.1)
    family = hmmrs.NegativeBinomial(means=means, dispersions=dispersions)
    model = hmmrs.HMM(emissions=family, startprob=start, transmat=trans)
    logs = stats.nbinom.logpmf(X[:, None], 1 / dispersions, 1 / (1 + means * dispersions))
    parts = np.split(np.nansum(logs, axis=2), len(lengths))
    expected = sum(oracle.log_likelihood(start, trans, part) for part in parts)
    assert model.score(X, lengths=lengths) == pytest.approx(expected, rel=1e-11)


@pytest.mark.parametrize("rows", [3, 3000])
def test_a_count_at_a_rate_of_zero_is_impossible(rows):
    model = hmmrs.PoissonHMM(startprob=[0.5, 0.5], transmat=np.full((2, 2), 0.5), rates=[0, 0])
    X = np.zeros(rows)
    assert model.score(X) == pytest.approx(0, abs=1e-9)
    X[1] = 1
    assert model.score(X) == -np.inf


def test_counts_round_alike_in_and_out_of_a_table():
    """Otherwise the two sides of a cut would disagree, and a long sequence would not be cut."""
    rng = np.random.default_rng(0)
    start, trans = oracle.random_chain(rng, 4)
    model = hmmrs.PoissonHMM(startprob=start, transmat=trans, rates=rng.uniform(90, 110, (4, 6)))
    X = rng.poisson(100, (20_000, 6))
    assert_allclose(model.filter(X)[:400], model.filter(X[:400]), rtol=5e-14)


@pytest.mark.parametrize("states", [1, 2])
def test_an_impossible_row_at_the_start_of_a_piece_gives_minus_infinity(states):
    even = np.full((states, states), 1 / states)
    model = hmmrs.PoissonHMM(startprob=even[0], transmat=even, rates=np.zeros(states))
    X = np.zeros(8 * 101)
    X[101] = 1
    assert model.score(X, lengths=[101] * 8) == -np.inf
