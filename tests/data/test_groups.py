"""Columns of groups and labels are never data, and a model remembers its groups."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal

import hmmrs

STATES = np.tile(np.arange(30) >= 18, 4).astype(int)
X, IDS, LENGTHS = np.random.default_rng(0).normal(4 * STATES), np.repeat([7, 3, 9, 5], 30), [30] * 4
COLUMNS = {"id": IDS, "x": X, "state": STATES}
FRAME, MATRIX = pd.DataFrame(COLUMNS), np.column_stack([IDS, X, STATES])

each_library = pytest.mark.parametrize("table", [pd.DataFrame, pl.DataFrame, pa.table, dict])


def model(**options):
    return hmmrs.GaussianHMM(2, topology="left-right", **options)


CLEAN = model().fit(X, STATES, lengths=LENGTHS)
SCORES = CLEAN.score_sequences(X, lengths=LENGTHS)


@each_library
@pytest.mark.parametrize("ids", [IDS, IDS.astype(str).tolist()], ids=["numbers", "text"])
@pytest.mark.parametrize("form", ["name", "column", "array"])
def test_groups_and_labels_are_set_aside_however_they_are_passed(table, ids, form):
    data = table(COLUMNS | {"id": ids})
    passed = {"name": str, "column": data.__getitem__, "array": lambda name: np.array(data[name])}
    fitted = model().fit(data, passed[form]("state"), groups=passed[form]("id"))
    assert_equal(fitted.parameters_, CLEAN.parameters_)
    assert_equal(fitted.score_sequences(data), SCORES)
    assert_equal(fitted.score_sequences(MATRIX), SCORES)


@pytest.mark.parametrize(
    ("y", "groups"), [(2, 0), (MATRIX[:, 2], MATRIX[:, 0]), (STATES.tolist(), IDS)]
)
def test_an_array_is_remembered_by_position(y, groups):
    fitted = model().fit(MATRIX, y, groups=groups)
    assert_equal(fitted.score_sequences(MATRIX), SCORES)
    assert_equal(fitted.score_sequences(MATRIX, lengths=LENGTHS), SCORES)
    assert_equal(fitted.score_sequences(X, lengths=LENGTHS), SCORES)
    assert fitted.score(MATRIX, y) == CLEAN.score(X, STATES, lengths=LENGTHS)


def test_a_query_sets_aside_only_what_the_model_has_no_use_for():
    assert_equal(CLEAN.score_sequences(MATRIX[:, :2], groups=MATRIX[:, 0]), SCORES)
    both = hmmrs.HMM(2, {0: hmmrs.Gaussian(), 1: hmmrs.Bernoulli()}).fit(MATRIX[:, 1:])
    log_prob, path = both.decode(MATRIX[:, 1:])
    assert_array_equal(path, STATES)
    assert both.score(MATRIX[:, 1:], path) == pytest.approx(log_prob)


def test_positions_in_a_model_count_a_column_that_is_passed_by_value():
    fitted = hmmrs.HMM(2, {1: hmmrs.Gaussian()}, topology="left-right")
    fitted.fit(MATRIX, MATRIX[:, 2], groups=MATRIX[:, 0])
    assert_equal(fitted.score_sequences(MATRIX), SCORES)


def test_a_series_is_its_namesake_if_only_blanked_or_renamed():
    partial = FRAME["state"].where(FRAME.index % 5 == 0)
    fitted = model().fit(FRAME, partial, groups=FRAME["id"].astype(str))
    assert fitted.feature_names_in_.tolist() == ["x"]
    cut = hmmrs.GaussianHMM().fit(FRAME[["x", "id"]], FRAME["x"] > 2)
    assert cut.feature_names_in_.tolist() == ["x", "id"]


def test_an_idle_column_is_not_taken_for_a_single_id():
    fitted = hmmrs.GaussianHMM(2).fit(np.column_stack([X, np.zeros(120)]), groups=np.zeros(120))
    assert fitted.n_features_in_ == 2


def test_the_groups_may_also_be_a_covariate():
    frame = FRAME.assign(id=IDS.astype(str))
    fitted = hmmrs.HMM(1, {"x": hmmrs.Regression(covariates=["id"])}).fit(frame, groups=frame["id"])
    assert fitted.emissions_["x"].terms_ == ["intercept", "id=5", "id=7", "id=9"]
    assert len(fitted.score_sequences(frame)) == 4


def test_the_groups_are_remembered_by_every_copy_of_the_model(tmp_path):
    indexed = FRAME.set_index("id")
    model().fit(indexed, "state", groups="id").save(tmp_path / "model")
    by_value = model().fit(indexed, "state", groups=indexed.index)
    for fitted in (hmmrs.load(tmp_path / "model"), pickle.loads(pickle.dumps(by_value))):
        assert_equal(fitted.score_sequences(indexed), SCORES)
        assert_equal(fitted.score_sequences(FRAME), SCORES)


def test_another_split_overrides_the_remembered_one():
    fitted = model().fit(FRAME, "state", groups="id")
    assert fitted.score(FRAME, lengths=[120]) == fitted.score(FRAME[["x"]]) == CLEAN.score(X)
    assert len(fitted.forecast(FRAME, 2)) == 4
    assert_equal(fitted.forecast(FRAME[:30], 2).mean, CLEAN.forecast(X[:30], 2).mean)
    with pytest.raises(ValueError, match="one sequence"):
        fitted.stream().extend(FRAME)


def test_a_warm_start_keeps_the_groups_and_a_new_fit_forgets_them():
    warm = model(warm_start=True).fit(FRAME, "state", groups="id")
    assert_allclose(warm.fit(FRAME, "state").transmat_, CLEAN.transmat_)
    renamed = FRAME.rename(columns={"id": "unit"})
    assert len(warm.fit(renamed, groups="unit").score_sequences(renamed)) == 4
    warm.set_params(warm_start=False).fit(renamed[["x"]])
    assert len(warm.score_sequences(renamed)) == 1


def test_select_and_the_classifier_remember_the_groups():
    frame = FRAME[["id", "x"]]
    best = hmmrs.select(hmmrs.GaussianHMM(), frame, [2], groups=frame["id"]).best
    assert_equal(best.score_sequences(frame), best.score_sequences(X, lengths=LENGTHS))
    frame = frame.assign(x=X + 20 * (IDS > 6), kind=1 * (IDS > 6))
    classifier = hmmrs.HMMClassifier(model()).fit(frame, frame["kind"], groups=frame["id"])
    assert classifier.models_[0].feature_names_in_.tolist() == ["x"]
    assert classifier.predict(frame).tolist() == [1, 0, 1, 0]
    assert classifier.score(frame, frame["kind"]) == 1


def test_an_index_of_several_levels_serves_as_groups():
    groups = pd.MultiIndex.from_arrays([IDS > 6, IDS % 3 == 0])
    assert_equal(CLEAN.score_sequences(X, groups=groups), SCORES)
