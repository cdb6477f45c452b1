"""Bad input raises an error that names the place, and changes nothing."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_equal
from scipy import sparse

import hmmrs

X = np.random.default_rng(0).normal(size=(10, 2))
CHAIN = {"startprob": [0.5, 0.5], "transmat": [[0.9, 0.1], [0.2, 0.8]]}
VALUES = CHAIN | {"means": [[0, 0], [1, 1]], "covars": np.ones((2, 2))}


def refused(message):
    return pytest.raises((ValueError, TypeError), match=message)


def with_value(value):
    changed = X.copy()
    changed[7, 1] = value
    return changed


BAD_DATA = [
    ({"X": []}, "empty"),
    ({"X": np.empty((0, 2))}, "empty"),
    ({"X": np.empty((5, 0))}, "empty"),
    ({"X": pd.DataFrame()}, "empty"),
    ({"X": [X, X[:0]]}, "sequence 1.*empty"),
    ({"X": [pd.DataFrame(X), pd.DataFrame(X[:0])]}, "sequence 1.*empty"),
    ({"X": None}, "X is a NoneType"),
    ({"X": 3.0}, "X is a float"),
    ({"X": sparse.csr_array(X)}, "dense"),
    ({"X": pl.LazyFrame(X)}, "collect"),
    ({"X": np.zeros((2, 2, 2, 2))}, "4 dimensions"),
    ({"X": X.astype(complex)}, "complex"),
    ({"X": X.astype(str)}, "text"),
    ({"X": [1.0, [2.0, 3.0]]}, "mixes"),
    ({"X": [X, X[:, :1]]}, "sequence 1 of X has 1 columns"),
    ({"X": pd.DataFrame(X, columns=["a", "a"])}, "'a'"),
    ({"X": with_value(np.inf)}, "inf.*row 7, column 1"),
    ({"X": with_value(1e200)}, "row 7, column 1"),
    ({"X": with_value(-np.inf), "lengths": [4, 6]}, "sequence 1, row 3, column 1"),
    ({"X": with_value(np.inf), "groups": list("pq" * 5)}, "group 'q', row 7 of X"),
    ({"X": X, "lengths": [-2, 12]}, r"lengths\[0\] is -2"),
    ({"X": X, "lengths": [10, 0]}, r"lengths\[1\] is 0"),
    ({"X": X, "lengths": [4.5, 5.5]}, r"lengths\[0\] is 4.5"),
    ({"X": X, "lengths": [4, np.nan]}, r"lengths\[1\] is nan"),
    ({"X": X, "lengths": [4, 5]}, "add up to 9 but X has 10 rows"),
    ({"X": X, "lengths": [2**63 - 1, 2**63 - 1, 12]}, "add up to"),
    ({"X": X, "lengths": []}, "add up to 0"),
    ({"X": X, "lengths": 10}, "flat list"),
    ({"X": X, "lengths": [[4], [3, 3]]}, "flat list"),
    ({"X": X, "lengths": [10], "groups": [0] * 10}, "not both"),
    ({"X": [X, X], "lengths": [10, 10]}, "already several"),
    ({"X": X, "groups": [0] * 9}, "9 values but X has 10 rows"),
    ({"X": X, "groups": [0] * 9 + [None]}, "missing at row 9"),
    ({"X": X, "groups": [0] * 9 + [np.nan]}, "missing at row 9"),
    ({"X": X, "groups": "id"}, "groups needs column 'id'"),
]


@pytest.mark.parametrize(("arguments", "message"), BAD_DATA)
def test_bad_data(arguments, message):
    model = hmmrs.GaussianHMM(**VALUES).fit(X)
    before = model.parameters_
    for method in (model.fit, model.score, model.predict, model.predict_proba, model.filter):
        with refused(message):
            method(**arguments)
    assert_equal(model.parameters_, before)


@pytest.mark.parametrize("wrong", [X[:, :1], X[0], np.hstack([X, X]), X.T])
def test_the_wrong_width(wrong):
    with refused("columns but the model expects 2"):
        hmmrs.GaussianHMM(**VALUES).score(wrong)


@pytest.mark.parametrize("method", ["fit", "score"])
def test_lengths_passed_by_position(method):
    with refused(rf"write {method}\(X, lengths="):
        getattr(hmmrs.GaussianHMM(**VALUES), method)(X, [4, 6])


@pytest.mark.parametrize("preset", [hmmrs.GaussianHMM, hmmrs.PoissonHMM, hmmrs.CategoricalHMM])
def test_nothing_observed(preset):
    with refused("missing"):
        preset(2).fit(np.full(5, np.nan))


@pytest.mark.parametrize("value", [2, -1, 0.5, np.inf, 2**40, "a"])
@pytest.mark.parametrize("container", [list, pd.Series])
def test_an_unknown_or_fractional_symbol(value, container):
    model = hmmrs.CategoricalHMM(emissionprob=[[0.5, 0.5], [0.1, 0.9]], **CHAIN)
    with refused("row 2"):
        model.score(container([0, 1, value]))


@pytest.mark.parametrize(
    ("model", "value"),
    [
        (hmmrs.CategoricalHMM(2), 0.5),
        (hmmrs.CategoricalHMM(2, unknown="missing"), 0.5),
        (hmmrs.CategoricalHMM(2), np.inf),
        (hmmrs.PoissonHMM(2), 0.5),
        (hmmrs.PoissonHMM(2), -1),
    ],
)
def test_training_refuses_what_is_no_symbol_or_count(model, value):
    with refused(f"{value}.*row 2"):
        model.fit([0, 1, value, 1])


def test_one_hot_rows_are_not_symbols():
    with refused("one column"):
        hmmrs.CategoricalHMM(2).fit(np.eye(3))


BAD_VALUES = [
    ({"startprob": [0.5, 0.6]}, "startprob.*sum"),
    ({"startprob": [1.5, -0.5]}, "startprob"),
    ({"startprob": [0.5, 0.25, 0.25]}, "startprob"),
    ({"startprob": "uniform"}, "startprob"),
    ({"transmat": [[0.9, 0.1], [0.2, 0.7]]}, "transmat.*1.*sum"),
    ({"transmat": [[1, 0], [np.nan, 1]]}, "transmat"),
    ({"transmat": [[1, 0], [1]]}, "transmat"),
    ({"means": [[0, np.inf], [1, 1]]}, "means"),
    ({"means": np.zeros((3, 2))}, "means"),
    ({"covars": [[1, 0], [1, 1]]}, "covars"),
    ({"covariance_type": "full"}, "covars"),
    ({"covariance_type": "tied", "covars": [[1, 2], [2, 1]]}, "covars.*positive definite"),
    ({"covariance_type": "tied", "covars": [[1, 0.5], [0, 1]]}, "covars.*symmetric"),
    ({"covariance_type": "diagonal"}, "covariance_type"),
    ({"n_states": 0}, "n_states"),
    ({"n_states": 2.0}, "n_states"),
    ({"topology": "left-right"}, "topology"),
    ({"topology": "ring"}, "topology"),
    ({"topology": np.ones((3, 3))}, "topology"),
    ({"state_names": ["a", "a"]}, "state_names"),
    ({"state_names": "ab"}, "state_names"),
    ({"state_names": 2}, "state_names"),
    ({"state_names": {"a", "b"}}, "state_names"),
    ({"n_jobs": 0}, "n_jobs"),
]


@pytest.mark.parametrize(("changes", "message"), BAD_VALUES)
@pytest.mark.parametrize("method", ["fit", "score"])
def test_bad_values(changes, message, method):
    model = hmmrs.GaussianHMM(**VALUES | changes)
    with refused(message):
        getattr(model, method)(X)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("n_init", 0),
        ("n_init", "many"),
        ("max_iter", -1),
        ("tol", -1),
        ("tol", np.nan),
        ("param_tol", "small"),
        ("accelerate", "yes"),
        ("warm_start", "no"),
        ("pseudocount", -1),
        ("pseudocount", {"transmat": -1}),
        ("pseudocount", {"transmat": [1, 2, 3]}),
        ("stickiness", np.inf),
        ("fixed", ["means"]),
        ("fixed", 3),
        ("min_variance", -1),
        ("random_state", -1),
        ("random_state", "seed"),
        ("progress", "always"),
    ],
)
def test_bad_options(name, value):
    with refused(name):
        hmmrs.GaussianHMM(2, **{name: value}).fit(X)


def test_a_misspelt_parameter_is_shown_beside_the_real_ones():
    with refused("mean.*means"):
        hmmrs.GaussianHMM(fixed=["mean"], **VALUES).fit(X)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("sample_weight", [1]),
        ("sample_weight", np.ones(10)),
        ("sample_weight", [1, -1]),
        ("sample_weight", [1, np.nan]),
        ("sample_weight", [0, 0]),
        ("monitor", "score"),
        ("monitor", lambda _: None),
        ("patience", 0),
    ],
)
def test_bad_arguments_of_fit(name, value):
    with refused(name):
        hmmrs.GaussianHMM(2).fit(X, lengths=[4, 6], **{name: value})


@pytest.mark.parametrize("order", [[0], [0, 0], [1, 2], [0, -1], ["a", "b"], 1])
def test_an_order_must_list_every_state_once(order):
    with refused("order"):
        hmmrs.GaussianHMM(**VALUES).reorder(order)


def test_a_model_without_values_says_to_fit():
    with pytest.raises(hmmrs.NotFittedError, match="call fit"):
        hmmrs.GaussianHMM(2).predict(X)
    with refused("n_states"):
        hmmrs.GaussianHMM().fit(X)


@pytest.mark.parametrize("rows", [5, 30_000])
def test_an_impossible_sequence_scores_minus_infinity_and_cannot_be_decoded(rows):
    model = hmmrs.CategoricalHMM(emissionprob=[[0.5, 0.5, 0], [0.1, 0.9, 0]], **CHAIN)
    sequences = [np.zeros(3), np.zeros(rows)]
    sequences[1][[rows // 2, -1]] = 2
    assert model.score(sequences) == -np.inf
    assert model.score_sequences(sequences) == pytest.approx([model.score([0, 0, 0]), -np.inf])
    for method in (model.predict, model.predict_proba, model.filter, model.fit):
        with refused(f"sequence 1.*row {rows // 2}"):
            method(sequences)


def test_measurements_given_as_symbols_point_to_binning():
    with pytest.raises(ValueError, match="bin such values"):
        hmmrs.CategoricalHMM(2).fit(np.random.default_rng(0).random(20))
