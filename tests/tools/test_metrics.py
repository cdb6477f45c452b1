import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import linear_sum_assignment
from sklearn import metrics as peer

from hmmrs.metrics import align_states, segments, state_report


def test_segments_are_the_runs_between_gaps():
    assert segments(["a", "a", None, "a", "b"]).tolist() == [("a", 0, 2), ("a", 3, 4), ("b", 4, 5)]
    path = np.random.default_rng(0).integers(3, size=200)
    runs = [(state, len(list(rows))) for state, rows in itertools.groupby(path)]
    assert [(state, end - start) for state, start, end in segments(path)] == runs
    assert len(segments([None, None])) == 0


def test_segments_stop_at_the_edges_of_sequences():
    expected = [(1, 0, 2, 0), (1, 0, 1, 1), (2, 1, 2, 1)]
    assert segments([1, 1, 1, 2], lengths=[2, 2]).tolist() == expected
    assert segments([[1, 1], [1, 2]]).tolist() == expected
    frame = pd.DataFrame({"id": list("xyxy"), "state": [1, 1, 1, 2]})
    table = pd.DataFrame(segments(frame, groups="id"))
    assert table.to_dict("list") == {
        "state": [1, 1, 2],
        "start": [0, 0, 1],
        "end": [2, 1, 2],
        "sequence": ["x", "y", "y"],
    }


@pytest.mark.parametrize(("states", "found"), [(2, 2), (5, 3), (7, 7), (40, 40)])
@pytest.mark.parametrize("seed", range(4))
def test_alignment_is_as_good_as_scipys(states, found, seed):
    rng = np.random.default_rng(seed)
    true, predicted = rng.integers(states, size=3000), rng.integers(found, size=3000)
    mapping, counts = align_states(true, predicted), pd.crosstab(true, predicted).to_numpy()
    assert len(set(mapping.values())) == found
    best = counts[linear_sum_assignment(counts, maximize=True)].sum()
    assert sum(counts[to, source] for source, to in mapping.items()) == best


@pytest.mark.parametrize("seed", range(6))
def test_extra_predicted_states_are_merged_as_well_as_can_be(seed):
    rng = np.random.default_rng(seed)
    true, predicted = rng.choice(3, 300, p=[0.5, 0.3, 0.2]), rng.integers(5, size=300)
    onto = (each for each in itertools.product(range(3), repeat=5) if len(set(each)) == 3)
    best = max(np.mean(np.take(each, predicted) == true) for each in onto)
    assert state_report(true, predicted, align=True).accuracy == pytest.approx(best)


def test_alignment_maps_predicted_labels_to_true_ones():
    true = ["wet", "wet", None, "dry"]
    assert align_states(true, [0, 0, 1, 1]) == {0: "wet", 1: "dry"}
    with pytest.raises(ValueError, match="align=True"):
        state_report(true, [0, 0, 1, 1])


def test_a_path_that_is_always_wrong_scores_zero():
    assert state_report([1, 2], [0, 0]).macro_f1 == 0


def test_report_matches_scikit_learn():
    rng = np.random.default_rng(0)
    true, predicted = rng.choice(list("abc"), 500), rng.choice(list("bcd"), 500)
    report = state_report(true, predicted)
    assert report.states.tolist() == list("abcd")
    assert_array_equal(report.confusion, peer.confusion_matrix(true, predicted))
    assert_allclose(
        [report.precision, report.recall, report.f1, report.support],
        peer.precision_recall_fscore_support(true, predicted, zero_division=0),
    )
    assert report.accuracy == peer.accuracy_score(true, predicted)
    assert report.macro_f1 == pytest.approx(peer.f1_score(true, predicted, average="macro"))
    assert f"{report.f1[1]:.3f}" in repr(report)


def test_unknown_truth_is_left_out_and_a_missing_prediction_is_wrong():
    report = state_report([0, 0, np.nan, 1], [0, None, 0, 1])
    assert report.accuracy == 2 / 3
    assert report.precision.tolist() == [1, 1]


@pytest.mark.parametrize(
    ("true", "predicted", "onsets", "missed", "error", "lag"),
    [
        ("..###...###.", "...###.####.", 2, 0, 1, 0),
        ("..####..##..", "....#.......", 2, 1, 2, 2),
        ("..#####.....", "...#.##.....", 1, 0, 1, 1),
        ("..##..##....", "..######....", 2, 1, 0, 0),
        ("###.........", ".##.........", 0, 0, np.nan, np.nan),
    ],
)
def test_onsets(true, predicted, onsets, missed, error, lag):
    row = state_report(true, predicted)["#"]
    found = [row[name] for name in ("onsets", "missed", "onset_error", "onset_lag")]
    assert_array_equal(found, [onsets, missed, error, lag])


def test_onsets_do_not_cross_sequences():
    true, predicted = np.array([[0, 0, 0], [0, 1, 1]]), np.array([[0, 1, 1], [1, 1, 1]])
    for report in (
        state_report(list(true), list(predicted)),
        state_report(true.ravel(), list(predicted)),
        state_report(true.ravel(), predicted.ravel(), lengths=[3, 3]),
        state_report(true.T.ravel(), predicted.T.ravel(), groups=[0, 1] * 3),
    ):
        assert report[1]["onset_lag"] == -1


@pytest.mark.parametrize(
    ("true", "predicted", "message"),
    [
        ([0, 1], [0], "predicted has 1 values for 2 rows"),
        ([0, 1], [0.2, 0.8], "fractional"),
        ([0, 1], np.eye(2), "predicted has 2 columns"),
        ([None, None], [0, 1], "nothing to compare"),
        ([[0, 1], [0]], [[0], [1, 0]], "differ in length"),
    ],
)
def test_bad_paths_are_refused(true, predicted, message):
    with pytest.raises(ValueError, match=message):
        state_report(true, predicted)
