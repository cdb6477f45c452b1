"""What users know beforehand: given values, topologies, priors and weights."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from scipy import optimize

import hmmrs
import oracle

X, _ = oracle.regimes(np.random.default_rng(0), 240, [4, 0, 2])
VALUES = {
    "startprob": np.array([0.5, 0.3, 0.2]),
    "transmat": np.array([[0.8, 0.2, 0], [0.1, 0.7, 0.2], [0.3, 0.1, 0.6]]),
    "means": np.array([[3.0], [0.5], [2.0]]),
    "covars": np.array([[1.0], [2.0], [1.5]]),
}
ONE_STEP = {"max_iter": 1, "tol": 0, "accelerate": False}


def normalised(counts):
    return counts / counts.sum(axis=-1, keepdims=True)


@pytest.mark.parametrize(
    "names", [["means"], ["covars"], ["transmat"], ["startprob", "means"], list(VALUES)]
)
def test_given_values_are_where_every_start_begins(names):
    given = {name: VALUES[name] for name in names}
    for restart in hmmrs.GaussianHMM(3, max_iter=0, tol=0, **given).fit(X).restarts_:
        assert_equal({name: restart.parameters[name] for name in names}, given)


def test_a_model_with_every_value_makes_one_start_and_leaves_its_arguments_alone():
    given = {name: value.copy() for name, value in VALUES.items()}
    assert len(hmmrs.GaussianHMM(**given).fit(X).restarts_) == 1
    assert_equal(given, VALUES)


@pytest.mark.parametrize(
    ("name", "free"), [("startprob", 11), ("transmat", 8), ("means", 10), ("covars", 10)]
)
def test_fixed_values_stay_and_are_not_counted(name, free):
    model = hmmrs.GaussianHMM(fixed=[name], **VALUES).fit(X)
    unchanged = [each for each in VALUES if np.array_equal(model.parameters_[each], VALUES[each])]
    assert (unchanged, model.n_parameters_) == ([name], free)


def test_a_parameter_of_one_column_can_be_fixed():
    emissions = {"a": hmmrs.Gaussian(means=[0, 3]), "b": hmmrs.Gaussian(means=[0, 3])}
    model = hmmrs.HMM(2, emissions, fixed=["a.means"]).fit({"a": X, "b": X + 1})
    assert model.emissions_["a"].means_.ravel().tolist() == [0, 3]
    assert model.emissions_["b"].means_.ravel()[1] > 4


@pytest.mark.parametrize(
    ("topology", "allowed", "free"),
    [
        ("left-right", [[1, 1, 1], [0, 1, 1], [0, 0, 1]], 9),
        ("linear", [[1, 1, 0], [0, 1, 1], [0, 0, 1]], 8),
    ],
)
def test_named_topologies_start_in_state_zero_and_follow_time(topology, allowed, free):
    model = hmmrs.GaussianHMM(3, topology=topology, pseudocount=1).fit(X, lengths=[60] * 4)
    assert_array_equal(model.transmat_ > 0, allowed)
    assert_array_equal(model.startprob_, [1, 0, 0])
    assert_allclose(model.means_.ravel(), [4, 0, 2], atol=0.3)
    assert model.n_parameters_ == free


def test_a_mask_can_make_a_state_absorbing():
    mask = np.array([[1, 1, 0], [1, 1, 1], [0, 0, 1]], bool)
    model = hmmrs.GaussianHMM(topology=mask, pseudocount=1, stickiness=2).fit(X, lengths=[60] * 4)
    assert_array_equal(model.transmat_ > 0, mask)
    assert model.expected_durations()[2] == np.inf


def test_given_zeros_of_emissions_and_the_start_are_structural():
    table = np.array([[0.5, 0.5, 0], [0, 0.5, 0.5]])
    model = hmmrs.CategoricalHMM(emissionprob=table, startprob=[0, 1], pseudocount=1)
    model.fit([1, 2, 2, 1, 0, 0, 1, 2])
    assert_array_equal(model.emissionprob_ > 0, table > 0)
    assert (model.startprob_.tolist(), model.n_parameters_) == ([0, 1], 4)


@pytest.mark.parametrize(
    ("options", "on_start", "on_moves"),
    [
        ({}, 1 / 3, 1e-8),
        ({"pseudocount": 0}, 0, 0),
        ({"pseudocount": 2.5}, 2.5, 2.5),
        ({"pseudocount": 0, "stickiness": 7}, 0, 7 * np.eye(3)),
        ({"pseudocount": {"transmat": np.tri(3)}}, 1 / 3, np.tri(3)),
        ({"pseudocount": {"startprob": [1, 2, 3], "transmat": 4}}, [1, 2, 3], 4),
    ],
)
def test_counts_are_added_to_the_allowed_probabilities(options, on_start, on_moves):
    log_b = oracle.gaussian_log_densities(X, VALUES["means"], VALUES["covars"])
    truth = oracle.by_recursion(VALUES["startprob"], VALUES["transmat"], log_b)
    model = hmmrs.GaussianHMM(**VALUES, **ONE_STEP, **options).fit(X)
    moves = (truth.transition_counts + on_moves) * (VALUES["transmat"] > 0)
    assert_allclose(model.startprob_, normalised(truth.posteriors[0] + on_start), rtol=1e-11)
    assert_allclose(model.transmat_, normalised(moves), rtol=1e-11)


def test_a_stationary_start_reaches_the_numerical_optimum():
    means, lengths = [0, 3], [3] * 20
    model = hmmrs.GaussianHMM(
        startprob="stationary", means=means, covars=[1, 1], fixed=["means", "covars"], pseudocount=0
    ).fit(X[:60], lengths=lengths)
    parts = oracle.split(oracle.gaussian_log_densities(X[:60], means, [1, 1]), lengths)

    def loss(leave):
        trans = np.array([[1 - leave[0], leave[0]], [leave[1], 1 - leave[1]]])
        return -sum(oracle.log_likelihood(oracle.stationary(trans), trans, each) for each in parts)

    best = optimize.minimize(loss, [0.2, 0.2], bounds=[(1e-6, 1)] * 2)
    assert model.log_likelihood_ == pytest.approx(-best.fun, abs=1e-5)
    assert_allclose(model.startprob_, oracle.stationary(model.transmat_))


def test_weights_count_sequences_as_copies_do():
    first, second, third = oracle.split(X, [100, 90, 50])
    weighted, copied = (hmmrs.GaussianHMM(**VALUES, **ONE_STEP) for _ in range(2))
    weighted.fit([first, second, third], sample_weight=[3, 0, 1])
    copied.fit([first, first, first, third])
    for name in VALUES:
        assert_allclose(weighted.parameters_[name], copied.parameters_[name])
    assert_allclose(weighted.history_, copied.history_)


def test_a_sequence_of_weight_zero_may_be_impossible():
    model = hmmrs.CategoricalHMM(emissionprob=[[0.5, 0.5, 0]], pseudocount=0)
    model.fit([[0, 1, 1, 1], [2]], sample_weight=[1, 0])
    assert_allclose(model.emissionprob_, [[0.25, 0.75, 0]])
