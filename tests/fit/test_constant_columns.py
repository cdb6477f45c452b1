"""A column with one value in training has no scale, so no unit may matter."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import hmmrs

STATES = np.arange(400) // 25 % 2
LEVEL = np.random.default_rng(0).normal(5 * STATES)
FAMILIES = [
    hmmrs.Gaussian(),
    hmmrs.Gaussian("full"),
    hmmrs.Gaussian("tied"),
    hmmrs.StudentT(),
    hmmrs.Regression(lags=1),
    hmmrs.Mixture(hmmrs.Gaussian()),
]


@pytest.mark.parametrize("family", FAMILIES, ids=repr)
@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
@pytest.mark.parametrize("value", [0, 5])
def test_a_jump_is_an_anomaly_and_spares_the_path(family, unit, value):
    X = np.c_[LEVEL, np.full(400, value * unit)]
    model = hmmrs.HMM(2, family).fit(X)
    usual, path = model.score_samples(X), model.predict(X)
    assert np.mean(path == STATES) > 0.98
    X[200:, 1] += 0.1 * unit
    assert model.score_samples(X)[200] < np.nanmin(usual) - 100
    assert_array_equal(model.predict(X), path)
    assert_allclose(model.stream().extend(X), model.filter(X), atol=1e-4)


@pytest.mark.parametrize("kind", ["diag", "full"])
@pytest.mark.parametrize("value", [0, 7])
def test_a_column_that_becomes_constant_tells_no_states_apart(kind, value):
    noise = np.random.default_rng(1).normal(3 * STATES)
    model = hmmrs.GaussianHMM(2, kind, warm_start=True).fit(np.c_[LEVEL, noise])
    X = np.c_[LEVEL, np.full(400, value)]
    assert np.mean(model.fit(X).predict(X) == STATES) > 0.98


def test_a_constant_in_single_precision_is_no_anomaly():
    X = np.c_[LEVEL, np.full(400, 518.67)]
    model = hmmrs.GaussianHMM(2).fit(X)
    assert_allclose(model.score_samples(X.astype("f4")), model.score_samples(X), atol=2)


def test_the_limit_on_a_jump_is_saved(tmp_path):
    model = hmmrs.GaussianHMM(2).fit(np.c_[LEVEL, np.zeros(400)])
    model.save(tmp_path / "model")
    X = np.c_[LEVEL, np.ones(400)]
    assert hmmrs.load(tmp_path / "model").score(X) == model.reorder([0, 1]).score(X) > -1e13


@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
def test_a_class_is_not_favoured_for_a_column_that_happens_to_be_constant(unit):
    rng = np.random.default_rng(0)

    def sequences(level, flips):
        dials = unit * (rng.random((20, 30)) < flips)
        return [np.c_[rng.normal(level, 1, 30), dial] for dial in dials]

    labels = ["low"] * 20 + ["high"] * 20
    classifier = hmmrs.HMMClassifier(hmmrs.GaussianHMM(1))
    classifier.fit(sequences(0, 0) + sequences(2, 0.01), labels)
    assert classifier.score(sequences(0, 0) + sequences(2, 0.01), labels) == 1


@pytest.mark.parametrize(
    "family",
    [
        *map(hmmrs.Gaussian, ["diag", "full", "tied"]),
        hmmrs.Mixture(hmmrs.Gaussian("tied")),
        hmmrs.Gamma(),
    ],
    ids=repr,
)
def test_a_constant_column_has_no_free_parameters(family):
    X = np.random.default_rng(0).gamma(9, 1 + np.arange(200)[:, None] // 50 % 2, (200, 2))
    plain, padded = (hmmrs.HMM(2, family).fit(rows) for rows in (X, np.insert(X, 1, 7, axis=1)))
    assert padded.n_parameters_ == plain.n_parameters_
