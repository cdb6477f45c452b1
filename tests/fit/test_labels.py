"""Fits with known states, and symbols that training never saw."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal

import hmmrs
import oracle

X, STATES = oracle.regimes(np.random.default_rng(0), 240, [4, 0, 2])
NAMES = np.array(["a", "b", "c"])[STATES]


def test_full_labels_give_counts_and_averages():
    model = hmmrs.GaussianHMM(pseudocount=0).fit(X, NAMES)
    assert model.states_.tolist() == ["a", "b", "c"]
    assert_allclose(model.transmat_, pd.crosstab(NAMES[:-1], NAMES[1:], normalize="index"))
    assert_allclose(model.means_.ravel(), pd.Series(X).groupby(NAMES).mean())
    assert_allclose(model.covars_.ravel(), pd.Series(X).groupby(NAMES).var(ddof=0))
    assert model.converged_
    assert model.log_likelihood_ == pytest.approx(model.score(X))


def test_partial_labels_rule_out_the_other_states():
    rng = np.random.default_rng(1)
    y, (start, trans) = oracle.with_gaps(rng, STATES, 0.8), oracle.random_chain(rng, 3)
    values = {"startprob": start, "transmat": trans, "means": [1, 2, 3], "covars": [1, 1, 1]}
    log_b = oracle.gaussian_log_densities(X, values["means"], values["covars"])
    log_b += oracle.categorical_log_densities(y, np.eye(3))
    truth = oracle.by_recursion(start, trans, log_b)
    model = hmmrs.GaussianHMM(max_iter=1, tol=0, pseudocount=0, **values).fit(X, y)
    assert model.history_[0] == pytest.approx(truth.log_likelihood)
    assert_allclose(model.means_.ravel(), X @ truth.posteriors / truth.posteriors.sum(axis=0))


def test_a_few_labels_name_the_states():
    y = [name if row % 50 == 5 else None for row, name in enumerate(NAMES)]
    assert np.mean(hmmrs.GaussianHMM().fit(X, y).predict(X) == NAMES) > 0.95


def test_a_state_absent_from_the_labels_keeps_its_starting_values():
    model = hmmrs.GaussianHMM(state_names=list("cbaz"), means=[0, 0, 0, 9], covars=[1, 1, 1, 5])
    model.fit(X, NAMES)
    assert_allclose(model.means_.ravel(), [2, 0, 4, 9], atol=0.3)
    assert (model.means_[3, 0], model.covars_[3, 0]) == (9, 5)


FRAME = pd.DataFrame({"id": np.arange(240) // 60, "x": X, "state": NAMES})
INTERLEAVED = FRAME.iloc[np.arange(240).reshape(4, 60).T.ravel()]


@pytest.mark.parametrize(
    "arguments",
    [
        {"X": FRAME, "y": "state", "groups": "id"},
        {"X": INTERLEAVED, "y": "state", "groups": "id"},
        {
            "X": INTERLEAVED[["id", "x"]],
            "y": INTERLEAVED["state"].astype("category"),
            "groups": "id",
        },
        {"X": np.split(X, 4), "y": np.split(NAMES, 4)},
        {"X": np.split(X, 4), "y": NAMES.reshape(4, 60).tolist()},
        {"X": np.split(X, 4), "y": NAMES.reshape(4, 60)},
        {"X": np.split(X, 4), "y": ["".join(part) for part in np.split(NAMES, 4)]},
        {"X": X.reshape(4, 60, 1), "y": NAMES.reshape(4, 60)},
        {"X": X, "y": "".join(NAMES), "lengths": [60] * 4},
    ],
)
def test_every_form_of_labels_gives_the_same_fit(arguments):
    expected = hmmrs.GaussianHMM().fit(X, NAMES, lengths=[60] * 4)
    assert_equal(hmmrs.GaussianHMM().fit(**arguments).parameters_, expected.parameters_)


@pytest.mark.parametrize(
    ("options", "y", "message"),
    [
        ({"n_states": 2}, NAMES, "3 distinct labels for 2 states"),
        ({"state_names": ["a", "b"]}, NAMES, "'c' in sequence 0, row 40"),
        ({"topology": "left-right"}, NAMES, "row 60"),
        ({}, NAMES[:-1], "239 labels but X has 240 rows"),
        ({}, STATES + 0.5, "0.5.*row 0"),
        ({}, "state", "y needs column 'state'"),
    ],
)
def test_labels_that_cannot_be_right(options, y, message):
    with pytest.raises(ValueError, match=message):
        hmmrs.GaussianHMM(**options).fit(X, y)


def test_labels_must_be_split_as_the_rows_are():
    with pytest.raises(ValueError, match=r"sequence 0 has 140 labels.*100 rows"):
        hmmrs.GaussianHMM().fit(oracle.split(X, [100, 140]), oracle.split(NAMES, [140, 100]))


WORDS = ["the", "cat", "the", "dog", "the", "cat", "the", "eel"]
TAGS = ["det", "noun"] * 4


def test_an_unknown_symbol_is_an_error_by_default():
    with pytest.raises(ValueError, match=r"'fox' in sequence 0, row 1.*unknown="):
        hmmrs.CategoricalHMM().fit(WORDS, TAGS).predict(["the", "fox"])


def test_an_unknown_symbol_can_count_as_missing():
    model = hmmrs.CategoricalHMM(unknown="missing").fit(WORDS, TAGS)
    assert model.score(["the", "fox", "the"]) == model.score(["the", None, "the"])


def test_the_rare_bucket_is_learned_from_symbols_seen_once():
    model = hmmrs.CategoricalHMM(unknown="rare").fit(WORDS, TAGS)
    assert model.symbols_.tolist() == ["cat", "dog", "eel", "the"]
    counts = np.array([[0, 0, 0, 4, 0], [2, 1, 1, 0, 2]])
    assert_allclose(model.emissionprob_, counts / [[4], [6]], atol=1e-7)
    assert_array_equal(model.predict(["fox", "the"]), ["noun", "det"])
    assert model.log_likelihood_ == pytest.approx(model.score(WORDS))


def test_a_new_symbol_is_possible_even_if_none_was_seen_once():
    model = hmmrs.CategoricalHMM(2, unknown="rare", pseudocount=0).fit([0, 0, 1, 1] * 5)
    assert -np.inf < model.score([0, 7]) < model.score([0, 1])
