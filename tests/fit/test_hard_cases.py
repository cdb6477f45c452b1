"""Data on which a textbook fit breaks."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import hmmrs
import oracle

each_type = pytest.mark.parametrize("kind", oracle.COVARIANCE_TYPES)


def noise(*shape):
    return np.random.default_rng(0).normal(size=shape)


def regimes(means, sds=1.0, rows=400):
    return oracle.regimes(np.random.default_rng(0), rows, means, sds, stay=50)


def assert_valid(model, X, **split):
    assert all(np.isfinite(values).all() for values in model.parameters_.values())
    assert_allclose(model.transmat_.sum(axis=1), 1)
    assert_allclose(model.predict_proba(X, **split).sum(axis=1), 1)
    assert np.isfinite(model.log_likelihood_)
    assert model.score(X, **split) == pytest.approx(model.log_likelihood_)


AWKWARD = {
    "a state entered and never left": (2, np.append(noise(30), 50), None),
    "only sequences of one row": (2, regimes([0, 6], rows=100)[0], [1] * 100),
    "one row": (1, [3.0], None),
    "more states than values": (5, np.tile([1.0, 2.0], 30), None),
    "as many states as rows": (3, noise(3, 2), None),
    "a missing sequence": (2, np.append(regimes([0, 6])[0], [np.nan] * 9), [400, 9]),
    "exact zeros": (3, np.append(np.zeros(40), noise(160)), None),
    "a constant": (2, np.full(50, 7.0), None),
    "a constant column": (2, np.column_stack([regimes([0, 6])[0], np.ones(400)]), None),
    "collinear columns": (2, np.outer(regimes([0, 6])[0], [1, 2, -3]), None),
    "more columns than rows": (2, noise(6, 10), None),
    "an outlier": (2, np.insert(noise(200), 77, 100), None),
    "very unlike scales": (
        2,
        np.outer(regimes([0, 6])[0], [1e-9, 0]) + noise(400, 2) * [0, 1e9],
        None,
    ),
}


@each_type
@pytest.mark.parametrize("pseudocount", ["auto", 0])
@pytest.mark.parametrize("name", AWKWARD)
@pytest.mark.filterwarnings("ignore:.*far from all its other values")
def test_awkward_data_gives_a_valid_model(name, kind, pseudocount):
    states, X, lengths = AWKWARD[name]
    model = hmmrs.GaussianHMM(states, kind, pseudocount=pseudocount).fit(X, lengths=lengths)
    assert_valid(model, X, lengths=lengths)


@pytest.mark.parametrize("preset", [hmmrs.PoissonHMM, hmmrs.CategoricalHMM])
@pytest.mark.parametrize("pseudocount", ["auto", 0])
@pytest.mark.parametrize("X", [[0] * 20, [0, 1] * 10, [1] * 30 + [5000], [4] * 4], ids=len)
def test_counts_and_symbols_with_fewer_values_than_states(preset, pseudocount, X):
    assert_valid(preset(4, pseudocount=pseudocount).fit(X), X)


@each_type
def test_a_state_that_gets_no_rows(kind):
    X = noise(100)
    model = hmmrs.GaussianHMM(2, kind, means=[0, 1000], pseudocount=0).fit(X)
    assert_valid(model, X)
    assert model.log_likelihood_ >= hmmrs.GaussianHMM(1).fit(X).log_likelihood_ - 1e-6


@each_type
def test_a_column_that_is_all_missing_is_named_and_changes_nothing(kind):
    X, _ = regimes([0, 6])
    both = {"level": X, "broken": np.full(len(X), np.nan)}
    with pytest.warns(hmmrs.DataWarning, match="'broken'"):
        model = hmmrs.GaussianHMM(2, kind).fit(both)
    assert_valid(model, both)
    alone = hmmrs.GaussianHMM(2, kind).fit(X)
    assert model.log_likelihood_ == pytest.approx(alone.log_likelihood_, abs=1e-4)


@each_type
@pytest.mark.parametrize(("scale", "shift"), [(1e-6, 0), (1, 1e8), (1e100, 0), (1e-100, 0)])
def test_a_change_of_units_gives_the_same_fit(kind, scale, shift):
    X, _ = regimes([[0, 1], [2, 0]], [[1, 1], [2, 0.5]])
    plain = hmmrs.GaussianHMM(2, kind).fit(X)
    moved = hmmrs.GaussianHMM(2, kind).fit(X * scale + shift)
    assert_allclose((moved.means_ - shift) / scale, plain.means_, atol=1e-4)
    assert_allclose(moved.covars_ / scale**2, plain.covars_, atol=1e-4)
    assert_allclose(moved.transmat_, plain.transmat_, atol=1e-4)


@pytest.mark.parametrize("kind", ["diag", "full", "spherical"])
@pytest.mark.parametrize(
    ("means", "sds"), [([0, 0], [0.005, 0.015]), ([0, 1e4], [1, 1]), ([0, 1e8], [1, 1])]
)
def test_no_floor_distorts_a_real_spread(kind, means, sds):
    X, _ = regimes(means, sds, rows=3000)
    model = hmmrs.GaussianHMM(2, kind).fit(X)
    assert_allclose(np.sort(model.covars_.ravel()) ** 0.5, sds, rtol=0.06)


def test_a_variance_rests_on_the_floor_of_its_columns_resolution():
    X = np.repeat([0, 0.5, 0], 30)
    assert_allclose(hmmrs.GaussianHMM(2).fit(X).covars_, 0.5**2 / 12)
    assert_allclose(hmmrs.GaussianHMM(2, min_variance=1e-4).fit(X).covars_, 1e-4)


@each_type
def test_fixed_means_with_free_covariances(kind):
    X, states = regimes([0, 40])
    model = hmmrs.GaussianHMM(2, kind, means=[1, 41], fixed=["means"]).fit(X)
    squares = (X - 1 - 40 * states) ** 2
    expected = squares.mean() if kind == "tied" else [squares[states == k].mean() for k in (0, 1)]
    assert_array_equal(model.means_, [[1], [41]])
    assert_allclose(model.covars_.ravel(), expected)


def test_labels_below_zero():
    X, states = regimes([20, 0, 10])
    model = hmmrs.GaussianHMM().fit(X, states - 1)
    assert model.states_.tolist() == [-1, 0, 1]
    assert_array_equal(model.predict(X), states - 1)


@pytest.mark.parametrize("symbols", [[1, 2, 3], [-1, 0, 1], [7, 10**6, 10**15]])
def test_symbols_need_not_start_at_zero(symbols):
    codes = np.random.default_rng(0).integers(3, size=60).repeat(3)
    model = hmmrs.CategoricalHMM(2).fit(np.take(symbols, codes))
    assert model.symbols_.tolist() == symbols
    assert_array_equal(model.emissionprob_, hmmrs.CategoricalHMM(2).fit(codes).emissionprob_)
    assert set(model.sample(200, random_state=0)[0].ravel()) == set(symbols)


def test_gaps_stay_accurate_under_a_nearly_singular_covariance():
    rng = np.random.default_rng(0)
    loadings = rng.normal(size=(4, 2))
    covariance = loadings @ loadings.T + 1e-12 * np.eye(4)
    values = {"means": [np.zeros(4)], "covars": [covariance], "startprob": [1], "transmat": [[1]]}
    X = np.where(np.eye(4)[np.arange(100) % 4], rng.normal(size=(100, 4)), np.nan)
    variances = np.tile(np.diag(covariance), 25)
    expected = -0.5 * (np.log(2 * np.pi * variances) + np.nansum(X, axis=1) ** 2 / variances)
    assert_allclose(hmmrs.GaussianHMM(1, "full", **values).score_samples(X), expected, atol=5e-3)


def test_many_collinear_rows_converge_without_a_warning():
    free = np.random.default_rng(0).normal(size=(20_000, 2))
    assert hmmrs.GaussianHMM(1, "full").fit(np.c_[free, free @ [[1, 1], [1, -1]]]).converged_


def test_sequences_no_longer_than_the_lags_are_refused():
    sequences = list(np.random.default_rng(0).normal(size=(50, 3, 1)))
    with pytest.raises(ValueError, match="lower lags"):
        hmmrs.HMM(2, hmmrs.Regression(lags=3)).fit(sequences)


def test_two_columns_of_text_under_one_family_are_refused_as_such():
    with pytest.raises(ValueError, match="one column but got 2"):
        hmmrs.CategoricalHMM(2).fit({"a": list("xyzy"), "b": list("uvuv")})
