"""Data as users hold it gives the same result as a clean array."""

import decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal, assert_equal

import hmmrs
import oracle

QUICK = {"n_init": 1, "max_iter": 5, "tol": 0}

RNG = np.random.default_rng(0)
# Whole numbers, so that integer containers can hold them too.
X = oracle.with_gaps(RNG, oracle.regimes(RNG, 60, [[10, 20], [16, 12]], 2, 7)[0].round(), 0.15)
ROWS = [[None if np.isnan(value) else int(value) for value in row] for row in X]
COLUMNS = dict(zip("ab", map(list, zip(*ROWS, strict=True)), strict=True))
FRAME = pd.DataFrame(X, columns=["a", "b"])
MASKED = np.ma.masked_array(np.nan_to_num(X).astype(int), np.isnan(X))
DAYS = pd.date_range("2020-01-01", periods=60)

each_library = pytest.mark.parametrize("table", [pd.DataFrame, pl.DataFrame, pa.table])


def gaussian():
    return hmmrs.GaussianHMM(2, **QUICK)


def assert_same_fit(model, data, expected, clean):
    assert_equal(model.fit(data).parameters_, expected.fit(clean).parameters_)
    assert_equal(list(model.predict_proba(data)), list(expected.predict_proba(clean)))


TABLES = {
    "pandas": FRAME,
    "pandas, unnamed": pd.DataFrame(X),
    "pandas, nullable integers": FRAME.astype("Int64"),
    "pandas, nullable floats": FRAME.astype("Float32"),
    "pandas, Arrow types": FRAME.astype("int16[pyarrow]"),
    "pandas, objects": FRAME.astype("Int64").astype(object),
    "pandas, sparse": FRAME.astype("Sparse[float]"),
    "pandas, two levels of names": FRAME.set_axis(
        pd.MultiIndex.from_product([["p"], ["a", "b"]]), axis=1
    ),
    "pandas, shuffled index": FRAME.set_axis(RNG.permutation(60)),
    "pandas, uneven dates": FRAME.set_axis(DAYS[0] + pd.to_timedelta(np.arange(60) ** 2, "h")),
    "Polars, nulls": pl.DataFrame(COLUMNS),
    "Polars, NaN": pl.DataFrame(X),
    "Polars, decimals": pl.DataFrame(COLUMNS).cast(pl.Decimal(10, 2)),
    "Arrow": pa.table(COLUMNS),
    "Arrow, chunks": pa.concat_tables([pa.table(COLUMNS)[:9], pa.table(COLUMNS)[9:]]),
    "Arrow, batch": pa.record_batch(COLUMNS),
    "masked floats": np.ma.masked_invalid(X),
    "masked integers": MASKED,
    "objects": np.array(ROWS),
    "structured": FRAME.to_records(index=False),
    "dict": COLUMNS,
    "records": FRAME.to_dict("records"),
}


@pytest.mark.parametrize("name", TABLES)
def test_tables(name):
    assert_same_fit(gaussian(), TABLES[name], gaussian(), X)


ONE_COLUMN = {
    "flat array": X[:, 0],
    "list": COLUMNS["a"],
    "tuple": tuple(X[:, 0]),
    "lists of one": [row[:1] for row in ROWS],
    "decimals": [value and decimal.Decimal(value) for value in COLUMNS["a"]],
    "pandas": FRAME["a"],
    "pandas array": pd.array(COLUMNS["a"]),
    "list with pd.NA": list(pd.array(COLUMNS["a"])),
    "list with masked entries": list(MASKED[:, 0]),
    "Polars": pl.Series(COLUMNS["a"]),
    "Arrow": pa.array(COLUMNS["a"]),
}


@pytest.mark.parametrize("name", ONE_COLUMN)
@pytest.mark.parametrize("preset", [hmmrs.GaussianHMM, hmmrs.PoissonHMM, hmmrs.CategoricalHMM])
def test_single_columns(name, preset):
    assert_same_fit(preset(2, **QUICK), ONE_COLUMN[name], preset(2, **QUICK), X[:, :1])


CODES = oracle.with_gaps(RNG, RNG.integers(3, size=60), 0.1)
WORDS = [None if np.isnan(code) else ["", "NA", "été"][int(code)] for code in CODES]
TEXT = {
    "list": WORDS,
    "list with NaN": [np.nan if word is None else word for word in WORDS],
    "masked": np.ma.masked_array([word or "" for word in WORDS], np.isnan(CODES)),
    "pandas, objects": pd.Series(WORDS, dtype=object),
    "pandas, strings": pd.Series(WORDS, dtype="string"),
    "pandas, categories": pd.Categorical(WORDS, ["été", "unused", "NA", ""]),
    "Polars": pl.Series(WORDS),
    "Polars, categories": pl.Series(WORDS, dtype=pl.Categorical),
    "Polars, enum": pl.Series(WORDS, dtype=pl.Enum(["été", "unused", "NA", ""])),
    "Arrow": pa.array(WORDS),
    "Arrow, dictionary": pa.array(WORDS).dictionary_encode(),
}


@pytest.mark.parametrize("name", TEXT)
def test_text_symbols(name):
    model = hmmrs.CategoricalHMM(2, **QUICK)
    assert_same_fit(model, TEXT[name], hmmrs.CategoricalHMM(2, **QUICK), CODES)
    assert model.symbols_.tolist() == ["", "NA", "été"]


@pytest.mark.parametrize("text", ["GATTACA" * 5, "да нет 🙂" * 5])
def test_a_string_is_its_characters(text):
    model = hmmrs.CategoricalHMM(2, **QUICK)
    assert_same_fit(model, text, hmmrs.CategoricalHMM(2, **QUICK), list(text))
    assert model.score(np.array(list(text))) == model.score(text)


LENGTHS = [25, 1, 34]
PARTS = oracle.split(X, LENGTHS)
FRAMES = [pd.DataFrame(part, DAYS[: len(part)], ["a", "b"]) for part in PARTS]
SEQUENCES = {
    "arrays": PARTS,
    "masked arrays": oracle.split(MASKED, LENGTHS),
    "an array of arrays": np.array(PARTS, dtype=object),
    "nested lists": [part.tolist() for part in PARTS],
    "pandas, dates that restart": FRAMES,
    "pandas, columns in another order": [*FRAMES[:2], FRAMES[2][["b", "a"]]],
    "Polars": [pl.from_pandas(frame) for frame in FRAMES],
    "Arrow": [pa.table(frame.to_dict("list")) for frame in FRAMES],
    "mixed": (FRAMES[0], PARTS[1].astype("f4"), pl.from_pandas(FRAMES[2])),
}


@pytest.mark.parametrize("name", SEQUENCES)
def test_a_list_of_sequences_gives_a_list(name):
    model, expected = gaussian().fit(SEQUENCES[name]), gaussian().fit(X, lengths=LENGTHS)
    assert_equal(model.parameters_, expected.parameters_)
    paths = model.predict(SEQUENCES[name])
    assert isinstance(paths, list)
    assert_equal(paths, oracle.split(expected.predict(X, lengths=LENGTHS), LENGTHS))


def test_a_3d_array_is_sequences_of_one_length():
    cube, expected = X.reshape(3, 20, 2), gaussian().fit(X, lengths=[20] * 3)
    posteriors = expected.predict_proba(X, lengths=[20] * 3).reshape(3, 20, 2)
    assert_array_equal(gaussian().fit(cube).predict_proba(cube), posteriors)


def test_nested_lists_are_sequences_if_ragged_and_otherwise_what_the_width_settles():
    narrow, wide = gaussian().fit(X[:, 0]), gaussian().fit(X)
    assert len(narrow.score_sequences([[9, 10], [11]])) == 2
    assert len(narrow.score_sequences([[9, 10], [11, 12]])) == 2
    assert wide.score(ROWS) == wide.score(X)
    with pytest.raises(ValueError, match=r"np.array\(X\) for rows.*for sequences"):
        gaussian().fit(ROWS)


@each_library
@pytest.mark.parametrize(
    "ids",
    [["z", "a", "m"], [5, -2, 10**15], [2.5, 0.5, 1.0], DAYS[[2, 0, 1]].date, DAYS[[2, 0, 1]]],
    ids=["text", "integers", "floats", "dates", "times"],
)
def test_interleaved_groups_line_up_with_the_rows_passed(table, ids):
    owners = np.concatenate([[0, 1, 2], np.random.default_rng(0).integers(3, size=57)])
    data = table(COLUMNS | {"id": [ids[owner] for owner in owners]})
    parts = [X[owners == owner] for owner in range(3)]
    model, expected = gaussian().fit(data, groups="id"), gaussian().fit(parts)
    assert_equal(model.parameters_, expected.parameters_)
    assert_equal(model.score_sequences(data, groups="id"), expected.score_sequences(parts))
    for query in ("predict", "predict_proba", "filter", "score_samples"):
        found = getattr(model, query)(data, groups="id")
        assert_equal(getattr(model, query)(X, groups=data["id"]), found)
        assert_equal([found[owners == k] for k in range(3)], getattr(expected, query)(parts))


@each_library
def test_later_calls_match_columns_by_name(table):
    model = gaussian().fit(table(COLUMNS))
    assert model.feature_names_in_.tolist() == ["a", "b"]
    shuffled = {"note": ["text"] * 60, "b": COLUMNS["b"], "a": COLUMNS["a"]}
    assert model.score(table(shuffled)) == model.score(X)
    with pytest.raises(ValueError, match="needs column 'b'"):
        model.score(table({"a": COLUMNS["a"], "c": COLUMNS["b"]}))


@each_library
def test_a_dict_of_emissions_reads_only_its_columns(table):
    data = table(COLUMNS | {"day": list(DAYS), "word": WORDS})
    by_name = hmmrs.HMM(
        2, {("b", "a"): hmmrs.Gaussian("full"), "word": hmmrs.Categorical()}, **QUICK
    )
    by_place = hmmrs.HMM(2, {(0, 1): hmmrs.Gaussian("full"), 2: hmmrs.Categorical()}, **QUICK)
    by_name.fit(data)
    by_place.fit(np.column_stack([X[:, ::-1], CODES]))
    assert_equal(by_name.emissions_["b", "a"].means_, by_place.emissions_[0, 1].means_)
    assert by_name.emissions_["word"].symbols_ == ["", "NA", "été"]


@each_library
@pytest.mark.parametrize(
    "values",
    [
        list(DAYS),
        list(DAYS.date),
        list(DAYS.tz_localize("UTC")),
        list(DAYS - DAYS[0]),
        ["1.5"] * 60,
    ],
    ids=["times", "dates", "zoned", "spans", "text"],
)
def test_a_date_or_text_column_is_named(table, values):
    with pytest.raises(ValueError, match=r"column 'extra' of X holds.*drop or convert"):
        gaussian().fit(table(COLUMNS | {"extra": values}))


def test_stray_text_among_numbers_is_the_value_that_is_shown():
    column = pd.Series(["1.5", "2", "n.a.", "4"], name="level")
    with pytest.raises(ValueError, match=r"'n\.a\.'"):
        gaussian().fit(column.to_frame())


BACKWARD = DAYS[np.r_[0:30, 0:30]]


@pytest.mark.parametrize(
    "index",
    [
        BACKWARD,
        BACKWARD.tz_localize("UTC"),
        BACKWARD.to_period("D"),
        pd.Index(BACKWARD.date),
        BACKWARD.astype("timestamp[ns][pyarrow]"),
        BACKWARD.where(np.arange(60) != 29),
        pd.MultiIndex.from_arrays([np.arange(60) // 30, BACKWARD]),
    ],
    ids=["times", "zoned", "periods", "dates", "Arrow", "with a gap", "two levels"],
)
def test_a_date_index_may_run_backward_only_between_sequences(index):
    frame = FRAME.set_axis(index)
    with pytest.raises(ValueError, match="runs backward at sequence 0, row 30"):
        gaussian().fit(frame)
    expected = gaussian().fit(X, lengths=[30, 30])
    assert expected.score(frame, lengths=[30, 30]) == expected.log_likelihood_
    assert expected.score(frame, groups=np.arange(60) // 30) == expected.log_likelihood_


def test_groups_can_name_a_level_of_the_index():
    frame = FRAME.assign(id=np.arange(60) // 30, day=BACKWARD).set_index(["id", "day"])
    expected = gaussian().fit(X, lengths=[30, 30])
    assert_equal(gaussian().fit(frame, groups="id").parameters_, expected.parameters_)
