"""Lists and wide tables are read in bulk, and give what NumPy makes of the same values."""

import enum

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal, assert_equal

import hmmrs
from hmmrs._data import columns
from hmmrs._data.tables import read_table

RNG = np.random.default_rng(0)
CHAIN = {"startprob": [0.5, 0.5], "transmat": [[0.8, 0.2], [0.3, 0.7]]}
QUICK = {"n_init": 1, "max_iter": 3, "tol": 0}
LIBRARIES = [pd.DataFrame, pl.DataFrame, pa.table, pa.record_batch]


def gaussian(width):
    return hmmrs.GaussianHMM(means=np.outer([0, 1], np.arange(1, width + 1)), covars=4, **CHAIN)


def decoded(column):
    codes, values = columns.coded(column)
    return [None if code < 0 else values[code] for code in codes]


class Level(enum.IntEnum):
    LOW = 1


class Row(list):
    pass


@pytest.mark.parametrize("kind", [list, tuple, Row])
@pytest.mark.parametrize("before", [1, 511, 512, 1500])
@pytest.mark.parametrize(
    ("usual", "last", "dtype"),
    [
        (True, False, bool),
        (True, 2, np.int64),
        (-1, 2**63 - 1, np.int64),
        (np.int64(3), 4, np.int64),
        (-1, 0.5, float),
        (2**53 - 1, None, float),
        (np.float64(-1), -np.inf, float),
        (-1.0, 2**53, object),
        (1, 2**63, object),
        (True, None, object),
        (1, Level.LOW, object),
        (1.5, "a", object),
    ],
)
def test_the_last_value_of_a_list_can_settle_its_type(kind, before, usual, last, dtype):
    values = [usual] * before + [last]
    assert_array_equal(read_table(kind(values)).column(0), np.array(values, dtype), strict=True)


def test_values_share_a_code_exactly_when_they_are_equal():
    words = [f"w{code}é"[: 2 + code % 3] for code in RNG.integers(300, size=2000)]
    values = [*words, *words[:50], np.str_(words[0]), None, "\ud800", "", 1, 1.0, "1", b"1"]
    column = read_table(values).column(0)
    assert decoded(column) == values
    assert column.values == [value for value in dict.fromkeys(values) if value is not None]


@pytest.mark.parametrize("dtype", ["U", ">U7", "S"])
def test_text_of_a_fixed_width_is_coded_with_any_stride(dtype):
    words = np.array(["", "a", "ab", "b", "a b"], dtype)[RNG.integers(5, size=(99, 2))][::-1, 1]
    assert decoded(words) == words.tolist()
    assert len(columns.coded(words).values) == 5


def test_text_in_long_runs_keeps_its_rows():
    ids = np.array(["b", None, "a", "b", "c"])[np.arange(5000) // 40 % 5].tolist()
    assert decoded(read_table(pl.Series(ids)).column(0)) == ids


@pytest.mark.parametrize("X", [[1.0, [2.0]], ["a", ("b",)], ["a", ["b"]], [[1.0], 2.0]], ids=repr)
def test_values_among_sequences_are_refused(X):
    with pytest.raises(ValueError, match="mixes single values"):
        hmmrs.CategoricalHMM(1).fit(X)


def test_sentences_give_what_their_codes_do():
    lengths, words = RNG.integers(1, 9, size=700), np.array(["a", "cat", "sat", None])
    codes = RNG.integers(4, size=lengths.sum())
    sentences = [part.tolist() for part in np.split(words[codes], lengths.cumsum()[:-1])]
    clean = np.where(codes == 3, np.nan, codes)
    model = hmmrs.CategoricalHMM(2, **QUICK).fit(sentences)
    expected = hmmrs.CategoricalHMM(2, **QUICK).fit(clean, lengths=lengths)
    assert_equal(model.parameters_, expected.parameters_)
    paths = model.predict(list(map(tuple, sentences)))
    assert list(map(len, paths)) == lengths.tolist()
    assert_array_equal(np.concatenate(paths), expected.predict(clean, lengths=lengths))


def test_a_word_that_only_later_records_have_is_a_level():
    rows = [{"x": 0.5}] + [{"x": RNG.normal(), "site": "ab"[at % 2]} for at in range(30)]
    model = hmmrs.HMM(1, hmmrs.Regression(covariates="site"), **QUICK).fit(rows)
    assert model.emissions_.terms_ == ["intercept", "site=b"]


@pytest.mark.parametrize("dtype", ["f8", "i8", "f4", ">f8", "?", "U2"])
@pytest.mark.parametrize(
    "arrange", [np.asarray, np.asfortranarray, lambda a: a[::-1], lambda a: a[:, 0]]
)
@pytest.mark.parametrize("longest", [5, 600])
def test_arrays_are_joined_in_any_type_and_layout(dtype, arrange, longest):
    lengths = [3, 1, longest, 2]
    parts = [arrange(RNG.integers(9, size=(rows, 3)).astype(dtype)) for rows in lengths]
    table = read_table(parts)
    assert_array_equal(table.matrix, np.concatenate(parts).reshape(sum(lengths), -1))
    assert table.lengths.tolist() == lengths


def test_arrays_that_differ_are_not_joined_blindly():
    assert read_table([np.array([1, 2]), np.array([0.5])]).column(0).tolist() == [1, 2, 0.5]
    masked = [np.array([1.0]), np.ma.masked_array([2.0], [True])]
    assert_array_equal(read_table(masked).column(0), [1, np.nan])
    with pytest.raises(ValueError, match="sequence 1 of X has 3 columns"):
        read_table([np.ones((3, 2)), np.ones((2, 3))])
    with pytest.raises(ValueError, match="sequence 1 of X has 1 columns"):
        read_table([[[1, 2], [3, 4]], [[1], [2]]])


@pytest.mark.parametrize("table", LIBRARIES)
@pytest.mark.parametrize("change", ["none", "order", "type"])
def test_small_tables_are_matched_by_name(table, change):
    X = RNG.integers(9, size=(12, 2)).astype(float)
    parts = [{"a": part[:, 0], "b": part[:, 1]} for part in np.split(X, [5, 6])]
    if change == "order":
        parts[2] = dict(reversed(parts[2].items()))
    if change == "type":
        parts[2]["b"] = parts[2]["b"].astype(int)
    model = gaussian(2)._with(**QUICK).fit(tables := list(map(table, parts)))
    assert model.feature_names_in_.tolist() == ["a", "b"]
    expected = model.predict_proba(X, lengths=[5, 1, 6])
    assert_equal(model.predict_proba(tables), np.split(expected, [5, 6]))
    with pytest.raises(ValueError, match="needs column 'b'"):
        model.score([*tables, table({"a": X[:, 0], "c": X[:, 1]})])


@pytest.mark.parametrize(
    "series", [pd.Series, pl.Series, pa.array, lambda v: pa.chunked_array([v])]
)
@pytest.mark.parametrize("last", [[3, 4], [3.5, None]])
def test_series_are_joined(series, last):
    table = read_table([series([1, 2, 0]), series(last)])
    assert_array_equal(table.column(0), np.array([1, 2, 0, *last], float))
    assert table.lengths.tolist() == [3, 2]


def test_a_later_table_keeps_its_large_integers():
    parts = [pd.DataFrame({"x": [0.5], "id": [1.0]}), pd.DataFrame({"x": [0.5], "id": [2**60 + 1]})]
    assert read_table(parts).column(1).tolist() == [1, 2**60 + 1]


def test_labels_must_follow_the_indexes_of_a_list_of_tables():
    whole = pd.DataFrame({"x": [0.1, 0.2, 0.9, 1.1]})
    y = pd.Series([0, 0, 1, 1])
    assert_equal(gaussian(1).predict([whole[:2], whole[2:]], y), [[0, 0], [1, 1]])
    with pytest.raises(ValueError, match="another order"):
        gaussian(1).predict([whole[:2], whole[2:]], y[::-1])


TYPES = {
    "floats": ["float64"],
    "narrow": ["float32", "int32", "uint8", "int16"],
    "integers": ["int32"],
    "signs": ["int64", "uint64", "int8"],
    "booleans": ["bool", "float32"],
}


@pytest.mark.parametrize(
    "convert",
    [
        lambda table: table,
        pl.from_arrow,
        pa.Table.to_pandas,
        lambda table: table.to_pandas(types_mapper=pd.ArrowDtype),
        lambda table: table.to_pandas(types_mapper=pd.ArrowDtype).convert_dtypes(),
    ],
    ids=["Arrow", "Polars", "pandas", "pandas, Arrow types", "pandas, nullable"],
)
@pytest.mark.parametrize("types", TYPES)
@pytest.mark.parametrize("missing", [0, 0.2])
def test_many_columns_of_any_types_are_read_at_once(convert, types, missing):
    # Whole numbers past 2**24 would show a detour through single precision.
    kinds = [np.dtype(kind) for kind in TYPES[types] * 12][:12]
    tops = [2 if kind.kind == "b" else 2**30 if kind.itemsize > 2 else 99 for kind in kinds]
    values = [RNG.integers(top, size=9).astype(kind) for top, kind in zip(tops, kinds, strict=True)]
    gaps = RNG.random((12, 9)) < missing
    X = np.where(gaps, np.nan, np.array(values, float)).T
    table = pa.table({f"x{at}": pa.array(values[at], mask=gaps[at]) for at in range(12)})
    assert_array_equal(gaussian(12).score_samples(convert(table)), gaussian(12).score_samples(X))


@pytest.mark.parametrize("table", LIBRARIES)
def test_many_columns_are_found_by_name_around_groups_and_words(table):
    X, ids, words = RNG.normal(size=(40, 16)), np.arange(40) % 3, RNG.integers(2, size=40)
    named = {f"x{at}": X[:, at].copy() for at in range(16)}
    extra = {"id": ids, "word": np.array(["no", "yes"])[words].tolist()}
    emissions = {tuple(named): hmmrs.Gaussian(), "word": hmmrs.Categorical()}
    model = hmmrs.HMM(2, emissions, **QUICK).fit(table(named | extra), groups="id")
    plain = hmmrs.HMM(2, {tuple(range(16)): hmmrs.Gaussian(), 16: hmmrs.Categorical()}, **QUICK)
    plain.fit(clean := np.column_stack([X, words]), groups=ids)
    shuffled = table(dict(reversed((named | extra).items())))
    assert_array_equal(model.predict_proba(shuffled), plain.predict_proba(clean, groups=ids))
    with pytest.raises(ValueError, match="column 'x9' of X holds text"):
        model.score(table(named | extra | {"x9": extra["word"]}))
