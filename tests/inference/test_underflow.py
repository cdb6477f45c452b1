"""Cases in which scaled arithmetic alone loses a path that matters later."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import hmmrs
import oracle
from instruction_sets import EVERY_SET, answers_at

LEFT_RIGHT = [[0.9, 0.1], [0, 1]]

# Transitions, the second state's mean, the rows and their log-likelihood.
CASES = {
    "an unlikely first row": (LEFT_RIGHT, 50, [50, 50], -1254.1404621594033),
    "an outlier": (LEFT_RIGHT, 50, [0, 50, 0, 0, 0], -1255.0161347286546),
    "a slow loss": (LEFT_RIGHT, 4, [0] + [4] * 100 + [0] * 120, -1026.2646919961257),
    "tiny switches": ([[1, 1e-200], [1e-200, 1]], 50, [0, 50, 0, 0, 0], -925.6287298636416),
    "far rows": ([[0.9, 0.1], [0.1, 0.9]], 50, [50, 100, -100, 0], -7508.386284834464),
    "identity": (np.eye(2), 4, [0] + [4] * 100, -892.812791853672),
}
COPIES = (1, 19)


def model_of(trans, means):
    start = np.eye(len(means))[0]
    return hmmrs.GaussianHMM(
        startprob=start, transmat=trans, means=means, covars=np.ones(len(means))
    )


@pytest.fixture(scope="module", params=EVERY_SET)
def engine(request):
    cases = {
        (name, copies): (model_of(trans, [0, mean]), np.tile(rows, copies), [len(rows)] * copies)
        for name, (trans, mean, rows, _) in CASES.items()
        for copies in COPIES
    }
    return answers_at(request.param, cases)


@pytest.mark.parametrize("copies", COPIES)
@pytest.mark.parametrize("name", CASES)
def test_no_path_is_lost(engine, name, copies):
    trans, mean, rows, expected = CASES[name]
    found = engine[name, copies]
    truth = oracle.by_recursion(
        [1, 0], trans, oracle.gaussian_log_densities(rows, [0, mean], [1, 1])
    )
    assert_allclose(found["score"], copies * expected, rtol=1e-13)
    assert_allclose(found["score_sequences"], [expected] * copies, rtol=1e-13)
    assert_allclose(found["predict_proba"], np.tile(truth.posteriors, (copies, 1)), atol=1e-10)
    assert_allclose(found["decode"][0], copies * truth.best_score, rtol=1e-13)


@pytest.mark.parametrize("seed", range(60))
def test_random_models_with_tiny_moves_and_distant_means(seed):
    rng = np.random.default_rng(seed)
    states = int(rng.integers(2, 12))
    _, trans = oracle.random_chain(rng, states, rng.choice(["dense", "sparse", "left-right"]))
    trans *= 10.0 ** -rng.choice([0, 0, 100, 200, 300], trans.shape)
    trans /= trans.sum(axis=1, keepdims=True)
    means = rng.normal(0, rng.choice([3, 30, 300]), states)
    X = rng.normal(rng.choice(means, 40).repeat(rng.integers(1, 8, 40)))
    model = model_of(trans, means)
    log_b = oracle.gaussian_log_densities(X, means, np.ones(states))
    truth = oracle.by_recursion(model.startprob, trans, log_b)
    assert_allclose(model.score(X), truth.log_likelihood, rtol=1e-12)
    assert_allclose(model.predict_proba(X), truth.posteriors, atol=1e-7)
    assert_allclose(model.filter(X), truth.filtered, atol=1e-7)
    assert_allclose(model.decode(X)[0], truth.best_score, rtol=1e-12)


@pytest.mark.parametrize("gap", [3, 15, 16.5, 37])
@pytest.mark.parametrize("switch", [0.1, 1e-150, 1e-225, 1e-240, 1e-290])
def test_rows_that_are_far_likelier_outside_the_first_state(gap, switch):
    rng, lengths = np.random.default_rng(0), [80] * 8
    start, trans = [1, 0], np.array([[1 - switch, switch], [switch, 1 - switch]])
    X = rng.integers(2, size=sum(lengths) // 5).repeat(5) * gap + rng.normal(0, 0.05, sum(lengths))
    model = hmmrs.GaussianHMM(startprob=start, transmat=trans, means=[0, gap], covars=1)
    parts = np.split(stats.norm.logpdf(X[:, None], [0, gap]), len(lengths))
    answers = [oracle.by_recursion(start, trans, part) for part in parts]
    expected = sum(each.log_likelihood for each in answers)
    assert model.score(X, lengths=lengths) == pytest.approx(expected, rel=1e-12)
    posteriors = np.vstack([each.posteriors for each in answers])
    assert_allclose(model.predict_proba(X, lengths=lengths), posteriors, atol=1e-9)
