import itertools
import pickle
from collections import Counter

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.preprocessing import KBinsDiscretizer

import hmmrs
from hmmrs.preprocessing import Discretizer, combine_symbols, mode_filter

NAN = np.nan


def test_quantile_and_uniform_edges_match_numpy():
    x = np.random.default_rng(0).gamma(2, size=1001)
    gapped = np.insert(x, [3, 500], NAN)
    assert_allclose(Discretizer(7).fit(gapped).edges_, np.quantile(x, np.arange(1, 7) / 7))
    assert_allclose(
        Discretizer(7, "uniform").fit(gapped).edges_, np.histogram_bin_edges(x, 7)[1:-1]
    )


def scatter(x, bins):
    return sum(x[bins == b].var() * np.sum(bins == b) for b in np.unique(bins))


@pytest.mark.parametrize("seed", range(5))
def test_kmeans_finds_the_best_split_of_a_small_sample(seed):
    x = np.sort(np.random.default_rng(seed).standard_t(2, 14)).round(1)
    splits = itertools.combinations(range(1, 14), 3)
    best = min(scatter(x, np.searchsorted(cuts, range(14), side="right")) for cuts in splits)
    assert scatter(x, Discretizer(4, "kmeans").fit_transform(x)) == pytest.approx(best)


def test_kmeans_is_as_tight_as_scikit_learns_in_any_units():
    x = np.random.default_rng(0).lognormal(size=5000)
    ours = Discretizer(6, "kmeans").fit_transform(x)
    theirs = KBinsDiscretizer(6, encode="ordinal", strategy="kmeans").fit_transform(x[:, None])
    assert scatter(x, ours) <= scatter(x, theirs[:, 0])
    assert_array_equal(Discretizer(6, "kmeans").fit_transform(1e9 + 1e3 * x), ours)


@pytest.mark.parametrize("strategy", ["quantile", "kmeans"])
@pytest.mark.parametrize("count", [2, 4, 100])
@pytest.mark.parametrize("tied", [-5, 0, 5])
def test_ties_leave_no_bin_empty(strategy, count, tied):
    x = np.append(np.full(800, tied), np.random.default_rng(0).normal(size=200))
    assert set(Discretizer(count, strategy).fit_transform(x)) == set(range(count))


def test_too_few_distinct_values_warn_or_refuse_labels():
    with pytest.warns(hmmrs.DataWarning, match="only 2 of 5 bins"):
        assert_array_equal(Discretizer(5).fit_transform([3.0, 7.0, 3.0]), [0, 1, 0])
    with pytest.warns(hmmrs.DataWarning, match="only 1 of 3 bins"):
        assert_array_equal(Discretizer(3, "uniform").fit_transform([2.0]), [0])
    with pytest.raises(ValueError, match="labels do not fit"):
        Discretizer(3, labels=["a", "b", "c"]).fit([1, 1, 2])


def test_given_edges_need_no_fit_and_have_open_ends():
    x = [-1e300, 0, 9.9, NAN, 10, 1e300]
    assert_array_equal(Discretizer([0, 10]).transform(x), [0, 1, 1, NAN, 2, 2])
    named = Discretizer([-np.inf, 0, 10, np.inf], labels=["low", "mid", "high"])
    assert named.transform(x).tolist() == ["low", "mid", "mid", None, "high", "high"]
    assert named.symbols_ == ["low", "mid", "high"]


def sticky_bins(x, edges, margin):
    bounds, last, found = [-np.inf, *edges, np.inf], None, []
    for value in x:
        leaves = last is None or not bounds[last] - margin <= value < bounds[last + 1] + margin
        if leaves and not np.isnan(value):
            last = sum(value >= edge for edge in edges)
        found.append(NAN if np.isnan(value) else last)
    return found


@pytest.mark.parametrize("margin", [0, 0.1, 0.6, 3])
@pytest.mark.parametrize("count", [1, 4, 40])
def test_hysteresis_matches_a_plain_loop_in_batch_and_live(margin, count):
    rng = np.random.default_rng(count)
    edges = np.linspace(-2, 2, count + 2)[1:-1].round(2)
    sequences = [rng.normal(0, 1.5, size).round(1) for size in (1, 700, 2, 3, 333, 2)]
    for x in sequences:
        x[rng.random(len(x)) < 0.1] = NAN
    sequences[2][:] = sequences[4][0] = sequences[5][:] = NAN
    bins = Discretizer(edges, hysteresis=margin)
    for x, found in zip(sequences, bins.transform(sequences), strict=True):
        expected, live = sticky_bins(x, edges, margin), bins.stream()
        assert_array_equal(found, expected)
        assert_array_equal(np.array([live.update(value) for value in x], float), expected)


def test_every_container_gives_the_same_bins():
    x, ids = [0.0, 2.0, 1.1, 0.9, 1.6, 0.4], list("ababab")
    bins, expected = Discretizer([1], hysteresis=0.5), [0, 1, 0, 1, 1, 0]
    for column in (x, np.array(x, "f4"), pd.Series(x), pl.Series(x)):
        assert bins.transform(column, groups=ids).tolist() == expected
    for frame in (pd.DataFrame, pl.DataFrame):
        assert bins.transform(frame({"id": ids, "x": x}), groups="id").T.tolist() == [expected]
    assert bins.transform(x[::2] + x[1::2], lengths=[3, 3]).tolist() == [0, 0, 1, 1, 1, 0]
    cube = np.array([x[::2], x[1::2]])[..., None]
    assert bins.transform(cube).tolist() == [[[0], [0], [1]], [[1], [1], [0]]]


def test_columns_have_their_own_settings_and_are_matched_by_name():
    frame = pd.DataFrame({"note": list("wxyz"), "t": [1.0, 2, 3, 4], "p": [5.0, 15, 9, 5]})
    bins = Discretizer({"t": 2, "p": [10]}, labels={"t": ["cold", "hot"]}, hysteresis={"p": 2})
    expected = [["cold", 0], ["cold", 1], ["hot", 1], ["hot", 0]]
    assert bins.fit(frame).transform(frame[["p", "t"]]).tolist() == expected
    live = bins.stream()
    assert [live.update(row) for row in frame.to_dict("records")] == expected


def test_a_live_stream_survives_bad_rows_and_pickling():
    live = Discretizer([0], hysteresis=1).stream()
    assert live.update(5) == 1
    for bad in (np.inf, "cold", [-5, -5]):
        with pytest.raises(ValueError, match="row"):
            live.update(bad)
    assert pickle.loads(pickle.dumps(live)).update(-0.5) == 1


@pytest.mark.parametrize(
    ("arguments", "x", "message"),
    [
        ({"bins": 0}, [1, 2], "bins is 0"),
        ({"bins": 2.5}, [1, 2], "whole number"),
        ({"bins": [2, 1]}, [1, 2], "rising"),
        ({"bins": {"t": 2}}, [1, 2], "needs column 't'"),
        ({"strategy": "median"}, [1, 2], "strategy"),
        ({"bins": 2, "hysteresis": -1}, [1, 2], "hysteresis"),
        ({"bins": [0, 1], "labels": ["a"]}, [1, 2], "each of the 3 bins"),
        ({"bins": [0], "labels": ["a", "a"]}, [1, 2], "repeated"),
        ({}, [1, np.inf], "infinite in sequence 0, row 1"),
        ({}, [NAN, NAN], "every value"),
        ({}, ["a", "b"], "not numbers"),
        ({}, 3.0, "stream"),
    ],
)
def test_a_refused_fit_says_why_and_changes_nothing(arguments, x, message):
    bins = Discretizer(2).fit([0, 10])
    with pytest.raises((ValueError, TypeError), match=message):
        bins.set_params(**arguments).fit(x)
    assert_array_equal(bins.edges_, [5])


def test_fit_transform_reads_an_iterator_once():
    assert Discretizer(2).fit_transform(iter([1, 9, 2, 8])).tolist() == [0, 1, 0, 1]


def test_a_count_of_bins_needs_a_fit():
    with pytest.raises(hmmrs.NotFittedError):
        Discretizer(3).transform([1.0])


def modes(x, window, causal):
    ahead, found = 0 if causal else (window - 1) // 2, []
    for t, own in enumerate(x):
        seen = [v for v in x[max(t + ahead + 1 - window, 0) : t + ahead + 1] if not np.isnan(v)]
        votes = Counter(seen)
        found.append(NAN if np.isnan(own) else max(seen[::-1], key=lambda v: (votes[v], v == own)))
    return found


@pytest.mark.parametrize("causal", [True, False])
@pytest.mark.parametrize("window", [1, 2, 3, 6, 15, 10**9])
@pytest.mark.parametrize("symbols", [2, 5, 30])
def test_mode_filter_matches_counting(causal, window, symbols):
    rng = np.random.default_rng(symbols)
    sequences = [rng.integers(symbols, size=size).astype(float) for size in (80, 1, 4, 60)]
    for x in sequences:
        x[rng.random(len(x)) < 0.15] = NAN
    for x, found in zip(sequences, mode_filter(sequences, window, causal=causal), strict=True):
        assert_array_equal(found, modes(x, window, causal))


def test_mode_filter_keeps_labels_and_groups():
    assert "".join(mode_filter("aabaabbb", 3)) == "aaaaaabb"
    assert "".join(mode_filter(pd.Series(list("axaxbyax")), 3, groups=[0, 1] * 4)) == "axaxaxax"
    with pytest.raises(ValueError, match="fractional"):
        mode_filter([0.5, 1.5], 2)


def test_combined_symbols_depend_only_on_their_row():
    level, code = ["low", "high", None, "low"], [1, 2, 2, NAN]
    expected = ["low|1", "high|2", None, None]
    assert combine_symbols(level, code).tolist() == expected
    assert combine_symbols(pl.DataFrame({"a": level, "b": [1, 2, 2, None]})).tolist() == expected
    assert combine_symbols(["high"], [2], [True], separator="/").tolist() == ["high/2/True"]
    parts = combine_symbols([np.array([[1, 2], [3, 4]]), np.array([[1, 2]])])
    assert [part.tolist() for part in parts] == [["1|2", "3|4"], ["1|2"]]
    assert combine_symbols([None], [1]).tolist() == [None]


def test_combining_refuses_what_would_merge_or_misalign():
    with pytest.raises(ValueError, match="spelled alike"):
        combine_symbols(["a|b", "a"], ["c", "b|c"])
    with pytest.raises(ValueError, match="column 1 has 1 values for 2 rows"):
        combine_symbols([1, 2], [1])


@pytest.mark.parametrize("by_value", [False, True])
def test_a_discretizer_keeps_to_the_groups_of_its_fit(by_value):
    frame = pd.DataFrame({"id": [1, 1, 2, 2], "x": [0.0, 1.2, 1.2, 0.0]})
    bins = Discretizer([1], hysteresis=0.5).fit(frame, groups=frame["id"] if by_value else "id")
    assert bins.transform(frame).tolist() == [[0], [0], [1], [0]]
