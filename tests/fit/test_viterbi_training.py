"""Viterbi training is EM on the best path alone."""

import numpy as np
import pandas as pd
import pytest

import hmmrs
from hmmrs import HMM, Gaussian, Poisson, Regression

CHAIN = {"startprob": [0.6, 0.4], "transmat": [[0.9, 0.1], [0.2, 0.8]]}
LEVELS = Gaussian(means=[[-1], [1.5]], covars=[[1], [0.8]])
LOGISTIC = hmmrs.LogisticTransitions([1], [[[0, 0], [-2, 1]], [[-2, -1], [0, 0]]])
STEPS = {"tol": 0, "accelerate": False, "max_iter": 1}
MODELS = {
    "plain": HMM(2, LEVELS, **CHAIN),
    "correlated": HMM(2, Gaussian("full", means=[[0, 0], [2, 1]], covars=[np.eye(2)] * 2), **CHAIN),
    "mixture": HMM(
        2,
        hmmrs.Mixture(Poisson(rates=[[[1], [4]], [[9], [15]]]), 2, weights=[[0.5] * 2] * 2),
        **CHAIN,
    ),
    "lags": HMM(2, Regression(1, coef=[[[-1, 0.5]], [[2, 0.3]]], covars=[0.5, 1]), **CHAIN),
    "centred": HMM(2, Regression(1, centred=True, coef=[[-2, 0.5], [2, 0.3]], covars=1), **CHAIN),
    "durations": HMM(
        2, LEVELS, startprob=[0.5] * 2, transmat=1 - np.eye(2), durations=Poisson(rates=[5, 9])
    ),
    "order": HMM(
        2, LEVELS, startprob=[0.5] * 2, order=2, transmat=[CHAIN["transmat"], [[0.6, 0.4]] * 2]
    ),
    "logistic": HMM(2, LEVELS, startprob=[0.5] * 2, transitions=LOGISTIC),
    "ends": HMM(2, LEVELS, endprob=[1e-5, 2e-5], **CHAIN),
    "linear": HMM(
        3,
        Gaussian(means=[0, 2, 4], covars=1),
        startprob=[1, 0, 0],
        transmat=[[0.98, 0.02, 0], [0, 0.98, 0.02], [0, 0, 1]],
    ),
}


def like(model, **options):
    return HMM(**model.get_params(deep=False) | options)


@pytest.mark.parametrize("rows", [300, 9000])
@pytest.mark.parametrize("name", MODELS)
def test_an_update_is_one_of_em_with_the_best_path_as_labels(name, rows):
    model = MODELS[name]
    future = np.random.default_rng(0).normal(size=rows) if name == "logistic" else None
    X = [model.sample(rows, seed, future=future)[0].astype(float) for seed in range(3)]
    # A fit bridges a missing lag from its own data, and so has another best path.
    if name not in ("lags", "centred"):
        X[0][5::17, 0] = np.nan
    weights = [2, 0.5, 1]
    trained = like(model, algorithm="viterbi", **STEPS).fit(X, sample_weight=weights)
    labelled = like(model, **STEPS).fit(X, model.predict(X), sample_weight=weights)
    assert trained.history_[0] == pytest.approx(labelled.history_[0], rel=1e-10)
    for key, value in labelled.parameters_.items():
        assert trained.parameters_[key] == pytest.approx(value, rel=1e-6, abs=1e-9), key
    assert trained.log_likelihood_ == pytest.approx(trained.score(X, sample_weight=weights))


def test_it_counts_along_the_path_until_that_stops_changing():
    table = [[1 / 6] * 6, [0.1] * 5 + [0.5]]
    truth = hmmrs.CategoricalHMM(emissionprob=table, startprob=[1, 0], transmat=CHAIN["transmat"])
    X = truth.sample(3000, 0)[0].ravel().astype(int)
    start = {"emissionprob": [[0.19] * 5 + [0.05], [0.06] * 5 + [0.7]], **CHAIN}
    model = hmmrs.CategoricalHMM(algorithm="viterbi", pseudocount=0, **start).fit(X)
    path, moves, emitted = model.predict(X), np.zeros((2, 2)), np.zeros((2, 6))
    np.add.at(moves, (path[:-1], path[1:]), 1)
    np.add.at(emitted, (path, X), 1)
    assert model.converged_
    assert model.transmat_ == pytest.approx(moves / moves.sum(axis=1, keepdims=True))
    assert model.emissionprob_ == pytest.approx(emitted / emitted.sum(axis=1, keepdims=True))
    assert model.history_[-1] == pytest.approx(model.decode(X)[0])
    assert (np.diff(model.history_) >= 0).all()


def test_the_search_finds_states_that_are_well_apart_on_any_threads(tmp_path):
    X = HMM(2, Gaussian(means=[-3, 3], covars=[1, 2]), **CHAIN).sample(100_000, 0)[0]
    one, two = (hmmrs.GaussianHMM(2, algorithm="viterbi", n_jobs=n).fit(X) for n in (1, 2))
    assert one.means_.ravel() == pytest.approx([-3, 3], abs=0.03)
    assert np.array_equal(one.covars_, two.covars_)
    one.save(tmp_path / "model.hmm")
    assert "Viterbi training" in str(hmmrs.load(tmp_path / "model.hmm").summary())


def test_absent_steps_are_blank_rows_and_continuous_time_is_decoded_at_its_rows():
    X = MODELS["plain"].sample(4000, 0)[0].ravel()
    is_kept = np.arange(4000) % 100 < 15
    table = pd.DataFrame({"x": X, "t": np.arange(4000)})[is_kept]
    blanked = np.where(is_kept, X, np.nan)[: table.t.max() + 1]
    plain = like(MODELS["plain"], algorithm="viterbi", **STEPS)
    timed = like(plain, time="t", step=1).fit(table)
    assert timed.history_ == pytest.approx(plain.fit(blanked).history_)

    moves = hmmrs.ContinuousTransitions([[-0.1, 0.1], [0.2, -0.2]])
    model = HMM(2, LEVELS, startprob=[0.5, 0.5], transitions=moves, time="t", **STEPS)
    trained = like(model, algorithm="viterbi").fit(table)
    labelled = like(model).fit(table, model.predict(table))
    assert trained.intensities_ == pytest.approx(labelled.intensities_)


def test_impossible_data_and_unknown_algorithms_are_refused():
    model = hmmrs.CategoricalHMM(emissionprob=[[1, 0], [1, 0]], algorithm="viterbi", **CHAIN)
    with pytest.raises(ValueError, match="impossible"):
        model.fit([0, 1, 0])
    with pytest.raises(ValueError, match="algorithm"):
        model.set_params(algorithm="map").fit([0, 0, 0])
