"""What a container is taken for, and whether its values arrive unchanged."""

import datetime
import tracemalloc
from collections import namedtuple
from decimal import Decimal

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import hmmrs
from hmmrs._data.columns import Coded, as_numbers
from hmmrs._data.tables import read_table
from hmmrs.metrics import segments, state_report
from hmmrs.preprocessing import Discretizer, combine_symbols

CHAIN = {"startprob": [0.5, 0.5], "transmat": [[0.8, 0.2], [0.3, 0.7]]}
MODEL = hmmrs.GaussianHMM(means=[0, 3], covars=[1, 2], **CHAIN)
VALUES = np.array([0.1, 2.9, 3.3, -0.4])
BIG = 2**60
LEVELS = [30, 10, 20]


def dictionary(indices, values):
    return pa.DictionaryArray.from_arrays(pa.array(indices, pa.int8()), values)


def decoded(column):
    return [None if code < 0 else column.values[code] for code in column.codes]


@pytest.mark.parametrize(
    "ids",
    [
        [BIG, BIG, BIG + 1, 0.5],
        [2**63 + 1, 2**63 + 1, 2**63 + 2, -1],
        [np.array([BIG, BIG, BIG + 1]), np.array([0.5])],
        [np.array([BIG, BIG, BIG + 1], np.uint64), np.array([-1])],
        [pd.Series([BIG, BIG, BIG + 1]), pd.Series([0.5])],
        pl.Series([2**100, 2**100, 2**100 + 1, 0], dtype=pl.Int128),
        pl.Series([Decimal(BIG), Decimal(BIG), Decimal(BIG + 1), Decimal(0)]),
        pa.array([Decimal(1), Decimal(1), Decimal("1.00000000000000000001"), Decimal(0)]),
        pd.Series([BIG, BIG, BIG + 1, 0], dtype=pd.ArrowDtype(pa.decimal128(30))),
        dictionary([0, 2, 1, 3], ["x", "y", "x", "z"]),
        pa.chunked_array([dictionary([0], ["x"]), dictionary([1, 0, 2], ["y", "x", "z"])]),
        pd.Series(pd.arrays.ArrowExtensionArray(dictionary([0, 2, 1, 3], ["x", "y", "x", "z"]))),
    ],
    ids=lambda ids: type(ids).__name__,
)
def test_ids_are_neither_merged_nor_split(ids):
    expected = MODEL.score_sequences(VALUES, lengths=[2, 1, 1])
    assert_array_equal(MODEL.score_sequences(VALUES, groups=ids), expected)


@pytest.mark.parametrize("make", [pl.Series, pa.array, lambda ids: pd.array(ids, "Int64")])
def test_integers_beside_a_null_stay_exact_numbers(make):
    assert segments(make([BIG, BIG + 1, None])).state.tolist() == [BIG, BIG + 1]
    assert_array_equal(read_table(make([4, None])).column(0), [4, np.nan], strict=True)


def test_a_sparse_column_is_numbers():
    column = read_table(pd.Series([0, 1.5, np.nan], dtype="Sparse[float]")).column(0)
    assert_array_equal(column, [0, 1.5, np.nan], strict=True)


@pytest.mark.parametrize(
    ("table", "levels"),
    [
        (pd.DataFrame({"c": pd.Categorical([10, None, 30], LEVELS)}), LEVELS),
        (pa.table({"c": dictionary([1, None, 0], LEVELS)}), LEVELS),
        (pl.DataFrame({"c": ["a", None, "c"]}, {"c": pl.Enum(["c", "a", "b"])}), ["c", "a", "b"]),
        (pl.DataFrame({"c": ["b", None, "a"]}, {"c": pl.Categorical}), ["a", "b"]),
    ],
    ids=["pandas", "arrow", "enum", "polars"],
)
@pytest.mark.parametrize("copies", [0, 2])
def test_a_categorical_type_keeps_its_levels_in_order(table, levels, copies):
    column = read_table([table] * copies or table).column(0)
    assert isinstance(column, Coded)
    assert column.values == levels
    assert decoded(column) == [levels[1], None, levels[0]] * (copies or 1)


def test_tables_with_different_levels_stay_categorical():
    parts = [pd.DataFrame({"c": pd.Categorical(each)}) for each in ([2, 1], [3, 2])]
    column = read_table(parts).column(0)
    assert (column.values, as_numbers(column).tolist()) == ([1, 2, 3], [2, 1, 3, 2])


class Frame(pd.DataFrame):
    pass


class Series(pd.Series):
    pass


class PolarsSeries(pl.Series):
    pass


DAYS = pd.date_range("2021-03-01", periods=4)


@pytest.mark.parametrize(
    "make",
    [
        lambda days: Frame({"x": VALUES}, days),
        lambda days: Series(VALUES, days),
        lambda days: [Frame({"x": VALUES}, days), Frame({"x": VALUES})],
        lambda days: nw.from_native(pd.DataFrame({"x": VALUES}, days)),
        lambda days: {"x": pd.Series(VALUES, days)},
        lambda days: pd.Series(VALUES, days.strftime("%Y-%m-%d")),
        lambda days: pd.Series(VALUES, [None, *days.date[1:]]),
    ],
)
def test_the_order_of_dates_is_checked_in_any_container(make):
    assert MODEL.score_sequences(make(DAYS))[0] == pytest.approx(MODEL.score(VALUES))
    with pytest.raises(ValueError, match="runs backward"):
        MODEL.score(make(DAYS[::-1]))


def test_an_index_that_cannot_be_ordered_is_named():
    with pytest.raises(ValueError, match="index of X mixes"):
        MODEL.score(pd.Series(VALUES[:2], [datetime.date(2021, 1, 1), DAYS[0]]))


def test_series_in_another_order_are_not_paired_by_position():
    labels = Series([0, 1, 1, 0])
    for call in (
        lambda: MODEL.score(Frame({"x": VALUES}), groups=Series(labels[::-1])),
        lambda: state_report(labels, labels[::-1]),
        lambda: hmmrs.GaussianHMM(1).fit({"a": labels, "b": labels[::-1]}),
    ):
        with pytest.raises(ValueError, match="another order"):
            call()


def test_a_polars_subclass_is_read_as_polars():
    assert segments(PolarsSeries(["a", "a", None, "b"])).state.tolist() == ["a", "b"]


@pytest.mark.parametrize(
    "pair",
    [
        list(DAYS[:2]),
        list(pd.to_timedelta([1, 2], "h")),
        list(np.array([1, 2], "m8[ns]")),
        list(pd.period_range("2021", periods=2, freq="M")),
    ],
    ids=repr,
)
def test_times_in_a_list_are_symbols_and_not_numbers(pair):
    X = [*pair, None, pair[0]]
    model = hmmrs.CategoricalHMM(1, pseudocount=0).fit(X)
    assert repr(model.symbols_.tolist()) == repr(pair)
    assert model.score(X) == pytest.approx(np.log(4 / 27))
    with pytest.raises(ValueError, match=r"holds (time spans|values) such as"):
        MODEL.score(X)


def test_named_tuples_are_read_by_name():
    frame = pd.DataFrame({"a": VALUES, "b": 10 * VALUES[::-1]}, [7, 8, 9, 10])
    model = hmmrs.GaussianHMM(1).fit(list(frame.itertuples()))
    assert model.feature_names_in_.tolist() == ["a", "b"]
    swapped = namedtuple("Swapped", "b a")
    rows = [swapped(b, a) for a, b in frame.to_numpy()]
    mixed = [*rows[:2], *frame[2:].itertuples(index=False)]
    for X in (rows, mixed, [rows], swapped(frame.b, frame.a)):
        assert model.score(X) == model.score(frame)
    assert model.score(rows[0]) == model.score(frame[:1])
    bins = Discretizer(2).fit(frame)
    assert bins.stream().update(rows[0]) == bins.transform(frame)[0].tolist()


WIDE = np.zeros((100, 20_000))


@pytest.mark.parametrize(
    "make",
    [
        lambda: WIDE,
        lambda: [WIDE, WIDE],
        lambda: pd.DataFrame(WIDE),
        lambda: dict.fromkeys(range(20_000), [0.0] * 200),
    ],
    ids=["array", "arrays", "frame", "dict"],
)
@pytest.mark.parametrize(
    "call",
    [
        hmmrs.GaussianHMM(2).fit,
        Discretizer().fit,
        combine_symbols,
        segments,
    ],
)
def test_a_transposed_table_is_refused_before_it_is_converted(make, call):
    X = make()
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match="has 20000 columns"):
            call(X)
        assert tracemalloc.get_traced_memory()[1] < WIDE.nbytes
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("name", ["symbols", "state_names"])
def test_a_vast_range_is_refused_before_it_is_listed(name):
    with pytest.raises(ValueError, match=f"{name} has {2**40} entries"):
        hmmrs.CategoricalHMM(2, **{name: range(2**40)}).fit([0, 1])


def test_the_name_of_a_series_heads_its_summary_and_binds_nothing(tmp_path):
    values = pd.Series(np.random.default_rng(0).normal(size=30), name="load")
    hmmrs.GaussianHMM(1).fit(values).save(tmp_path / "model")
    model = hmmrs.load(tmp_path / "model")
    assert "load" in str(model.summary())
    assert model.score(values.to_frame("other")) == model.score(values)
