"""Every recursion against enumeration and plain log-space code, at every instruction set."""

import functools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import hmmrs
import oracle
from instruction_sets import EVERY_SET, answers_at


def gaussian(seed, states, shape, lengths, width=1, kind="diag", gaps=0.1, hole=slice(0)):
    rng = np.random.default_rng(seed)
    start, trans = oracle.random_chain(rng, states, shape)
    means, covars = oracle.random_gaussians(rng, states, width, kind)
    model = hmmrs.GaussianHMM(
        covariance_type=kind, startprob=start, transmat=trans, means=means, covars=covars
    )
    X = oracle.with_gaps(rng, rng.normal(0, 2, (sum(lengths), width)), gaps)
    X[0], X[hole] = 0.5, np.nan
    return model, X, lengths


def categorical(seed, states, shape, lengths, symbols=5):
    rng = np.random.default_rng(seed)
    start, trans = oracle.random_chain(rng, states, shape)
    table = rng.dirichlet(np.ones(symbols), states)
    X = oracle.with_gaps(rng, rng.integers(symbols, size=sum(lengths)), 0.1)
    return hmmrs.CategoricalHMM(startprob=start, transmat=trans, emissionprob=table), X, lengths


def left_right_in_order(rows):
    trans = 0.999 * np.eye(4) + 0.001 * np.eye(4, k=1)
    trans[-1, -1] = 1
    X, _ = oracle.regimes(np.random.default_rng(0), rows, [0, 4, 8, 12], stay=rows // 5)
    values = {"means": [0, 4, 8, 12], "covars": np.ones(4)}
    return hmmrs.GaussianHMM(startprob=np.eye(4)[0], transmat=trans, **values), X, [rows]


def near_twins(rows):
    trans = [[1 - 1e-7, 1e-7], [1e-7, 1 - 1e-7]]
    values = {"means": [0, 0.01], "covars": [1, 1]}
    X = np.random.default_rng(0).normal(size=rows)
    return hmmrs.GaussianHMM(startprob=[0.9, 0.1], transmat=trans, **values), X, [rows]


SHAPES = ("dense", "sparse", "banded", "left-right", "periodic", "identity")
RAGGED = [1, 700, 2, 33, 1, 260, 9, 8, 7, 64, 65, 130]

SMALL = {
    f"{shape}, {states} states": gaussian(states, states, shape, [5, 1, 3])
    for shape in SHAPES
    for states in (1, 2, 3, 5)
}
SMALL |= {kind: gaussian(1, 3, "dense", [6, 2], 3, kind, 0.3) for kind in oracle.COVARIANCE_TYPES}
SMALL |= {f"symbols, {shape}": categorical(2, 3, shape, [7, 2]) for shape in SHAPES}

LONG = {
    f"dense, {states} states": gaussian(states, states, "dense", [1201 if states < 20 else 301])
    for states in (1, 2, 3, 4, 5, 6, 7, 8, 9, 13, 16, 17, 33, 64, 70)
}
LONG |= {
    f"{shape}, {states} states": gaussian(states, states, shape, [rows])
    for shape in (*SHAPES[1:], "sticky")
    for states, rows in ((3, 2500), (7, 700), (40, 300))
}
LONG |= {f"ragged, {states} states": gaussian(3, states, "dense", RAGGED) for states in (2, 6, 19)}
LONG |= {
    "ragged, left-right": gaussian(4, 5, "left-right", RAGGED),
    "ragged symbols": categorical(4, 8, "dense", RAGGED, symbols=300),
    "tiny sequences": gaussian(5, 3, "dense", [1, 2, 3, 1] * 100),
    "symbols in pieces": categorical(6, 2, "dense", [9001]),
    "long beside short": gaussian(7, 3, "dense", [3, 5000, 1, 40]),
    "a long gap": gaussian(8, 3, "sticky", [9000], hole=slice(2000, 7000)),
    "wide full covariance": gaussian(9, 3, "dense", [400], 19, "full", 0.003),
    "scattered gaps": gaussian(10, 11, "dense", [150], 9, "full", 0.5),
    "gaps past 64 columns": gaussian(11, 2, "dense", [40], 70, "full", 0.02),
    "relays of a few sequences": gaussian(12, 12, "sticky", [1900, 3, 1500, 130], 6),
    "left-right in order": left_right_in_order(5000),
    "near twins": near_twins(5000),
}
CASES = {f"small {name}": case for name, case in SMALL.items()} | LONG


def log_densities(model, X):
    if isinstance(model, hmmrs.CategoricalHMM):
        return oracle.categorical_log_densities(X, model.emissionprob)
    return oracle.gaussian_log_densities(X, model.means, model.covars, model.covariance_type)


@functools.cache
def truth(name):
    model, X, lengths = CASES[name]
    solve = oracle.by_recursion if name in LONG else oracle.by_enumeration
    parts = oracle.split(log_densities(model, X), lengths)
    return parts, [solve(model.startprob, model.transmat, part) for part in parts]


@pytest.fixture(scope="module", params=EVERY_SET)
def engine(request):
    return answers_at(request.param, CASES)


@pytest.mark.parametrize("name", CASES)
def test_answers_equal_the_reference(engine, name):
    (model, _, lengths), found, (parts, expected) = CASES[name], engine[name], truth(name)
    tolerance = 1e-9 if name in LONG else 1e-12
    close = functools.partial(assert_allclose, rtol=tolerance, atol=tolerance)
    scores, filtered, posteriors, moves, best_scores = zip(*expected, strict=True)
    assert_allclose(found["score"], sum(scores), rtol=1e-12)
    close(found["score_sequences"], scores)
    close(found["filter"], np.vstack(filtered))
    close(found["predict_proba"], np.vstack(posteriors))
    close(found["transition_counts"], sum(moves))

    best_score, path = found["decode"]
    attained = [
        oracle.path_scores(model.startprob, model.transmat, part, piece)
        for part, piece in zip(parts, oracle.split(path, lengths), strict=True)
    ]
    assert_allclose(best_score, sum(best_scores), rtol=1e-12)
    close(attained, best_scores)

    exits = sum(moves).sum(axis=1, keepdims=True)
    was_left = exits[:, 0] > 1e-6
    close(found["updated"]["startprob"], np.mean([each[0] for each in posteriors], axis=0))
    close(found["updated"]["transmat"][was_left], sum(moves)[was_left] / exits[was_left])


@pytest.mark.parametrize("states", [2, 6, 12])
@pytest.mark.parametrize("rows", [5, 20_000])
def test_exact_ties_go_to_the_lowest_state(states, rows):
    even = np.full((states, states), 1 / states)
    model = hmmrs.CategoricalHMM(startprob=even[0], transmat=even, emissionprob=even)
    assert_array_equal(model.predict(np.arange(rows) % states), 0)


def test_a_path_can_use_more_states_than_a_byte_holds():
    states = 300
    start, trans = oracle.random_chain(np.random.default_rng(0), states)
    model = hmmrs.CategoricalHMM(startprob=start, transmat=trans, emissionprob=np.eye(states))
    symbols = np.arange(states)[::-1]
    assert_array_equal(model.predict(symbols), symbols)


def test_row_scores_and_filters_ahead_use_only_earlier_rows():
    model, X, _ = gaussian(0, 3, "dense", [300])
    alpha, steps = oracle.forward(model.startprob, model.transmat, log_densities(model, X))
    assert_allclose(model.score_samples(X), np.where(np.isnan(X[:, 0]), np.nan, steps))
    two_steps = model.transmat @ model.transmat
    opening = [model.startprob, model.startprob @ model.transmat]
    assert_allclose(model.filter(X, ahead=2), np.vstack([opening, np.exp(alpha[:-2]) @ two_steps]))


def test_criteria_count_free_parameters_and_observed_rows():
    model, X, _ = gaussian(0, 3, "dense", [100], width=2, kind="full", gaps=0.5)
    free, observed = 2 + 6 + 3 * (2 + 3), (~np.isnan(X)).any(axis=1).sum()
    assert model.aic(X) == pytest.approx(2 * free - 2 * model.score(X))
    assert model.bic(X) == pytest.approx(free * np.log(observed) - 2 * model.score(X))


@pytest.mark.parametrize("kind", oracle.COVARIANCE_TYPES)
def test_samples_follow_the_model(kind):
    model, *_ = gaussian(0, 2, "dense", [1], width=2, kind=kind)
    X, states = model.sample(40_000, random_state=1)
    assert_array_equal(model.sample(40_000, random_state=1)[0], X)
    for state, covariance in enumerate(oracle.full_covariances(model.covars, kind, 2, 2)):
        following = states[1:][states[:-1] == state]
        assert following.mean() == pytest.approx(model.transmat[state, 1], abs=0.02)
        assert_allclose(X[states == state].mean(axis=0), model.means[state], atol=0.05)
        assert_allclose(np.cov(X[states == state].T), covariance, atol=0.1)
