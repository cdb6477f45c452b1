"""A stream gives what the batch methods give."""

import copy
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import hmmrs
from chain_oracle import CHAINS, MOVES, START, rows_of

COEF = np.random.default_rng(0).normal(0, 0.6, (3, 1, 4))
MODELS = {name: chain.model() for name, chain in CHAINS.items()} | {
    "regression": hmmrs.HMM(
        emissions={"x": hmmrs.Regression(2, ["u"], coef=COEF, covars=[1, 2, 0.5])},
        startprob=START,
        transmat=MOVES,
        state_names=["a", "b", "c"],
    )
}
WORDS = {
    "startprob": [1, 0],
    "transmat": [[0.8, 0.2], [0.3, 0.7]],
    "emissionprob": [[0.7, 0.3, 0], [0.2, 0.8, 0]],
    "symbols": ["dry", "wet", "never"],
}
every_model = pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)


@every_model
@pytest.mark.parametrize("pieces", [1, 7, 60])
def test_it_equals_the_batch_methods_however_the_rows_are_split(model, pieces):
    frame, stream, filtered, path = rows_of(150), model.stream(), [], []
    cuts = np.sort(np.random.default_rng(0).integers(150, size=pieces - 1))
    for rows in np.split(np.arange(150), cuts):
        if len(rows) == 1:
            filtered.append(stream.update(frame.iloc[rows[0]].to_dict()))
        else:
            filtered.extend(stream.extend(frame.iloc[rows]))
        path.extend(stream.decided())
    assert len(path) > 75
    assert_array_equal([*path, *stream.flush()], model.predict(frame))
    assert_allclose(filtered, model.filter(frame), atol=1e-11)
    assert_allclose(stream.log_likelihood, model.score(frame), rtol=1e-11)
    assert stream.n_rows == 150


@every_model
def test_last_score_is_score_samples(model):
    frame, stream, scores = rows_of(30), model.stream(), []
    frame.loc[20, "x"] = 500
    for row in frame.itertuples(index=False):
        stream.update(row)
        scores.append(stream.last_score)
    assert_allclose(scores, model.score_samples(frame), rtol=1e-10)


@every_model
@pytest.mark.parametrize("lag", [0, 1, 4])
def test_lag_bounds_the_delay_and_keeps_the_filter_exact(model, lag):
    frame, stream, path = rows_of(80), model.stream(lag), []
    for row, expected in zip(frame.to_dict("records"), model.filter(frame), strict=True):
        assert_allclose(stream.update(row), expected, atol=1e-11)
        path.extend(stream.decided())
        assert stream.n_rows - len(path) <= lag
    assert len(path) + len(stream.flush()) == 80


@every_model
@pytest.mark.parametrize("lag", [0, 3])
def test_forced_decisions_are_a_possible_path(model, lag):
    frame, stream = rows_of(120), model.stream(lag)
    stream.extend(frame)
    assert model.score(frame, stream.flush()) > -np.inf


@pytest.mark.parametrize("lag", [0, 3])
def test_where_any_move_is_allowed_a_forced_decision_is_from_the_best_path_at_the_time(lag):
    model = MODELS["regression"]
    frame, stream, path = rows_of(25), model.stream(lag), []
    for end in range(1, 26):
        stream.extend(frame[end - 1 : end])
        released = stream.decided().tolist()
        assert released == model.predict(frame[:end])[len(path) :][: len(released)].tolist()
        path.extend(released)


def test_a_forced_decision_takes_the_fewest_allowed_moves_back_to_the_best_path():
    ring = 0.9 * np.eye(4) + 0.1 * np.roll(np.eye(4), 1, axis=1)
    model = hmmrs.GaussianHMM(means=[0, 3, 6, 9], covars=1, startprob=[0.25] * 4, transmat=ring)
    rows, stream = [1.6, 0, 0, 0, 0, 0], model.stream(lag=0)
    stream.extend(rows)
    assert model.predict(rows).tolist() == [0] * 6
    assert stream.decided().tolist() == [1, 2, 3, 0, 0, 0]


@pytest.mark.parametrize("length", [20, 3000])
@pytest.mark.parametrize("first", [1, 5, None])
def test_only_the_first_row_needs_the_covariates_of_a_start(length, first):
    start = hmmrs.LogisticStart(["age"], coef=[[0, 0], [1, -2], [0.5, 1]])
    family = hmmrs.Gaussian(means=[0, 1, 2], covars=1)
    model = hmmrs.HMM(3, {"x": family}, startprob=start, transmat=MOVES)
    frame = pd.DataFrame({"x": np.random.default_rng(0).normal(1, 1, length), "age": np.nan})
    frame.loc[0, "age"], stream, streams = 1.5, model.stream(), model.streams()
    with pytest.raises(ValueError, match="age"):
        stream.extend(frame[1:])
    filtered = np.vstack([stream.extend(frame[:first]), stream.extend(frame[first or length :])])
    assert_allclose(filtered, model.filter(frame), atol=1e-11)
    assert_allclose(stream.log_likelihood, model.score(frame), rtol=1e-11)
    assert_array_equal(stream.flush(), model.predict(frame))
    in_turns = streams.update([7, 8, 9] * length, frame.loc[frame.index.repeat(3)])
    assert_allclose(in_turns, filtered.repeat(3, axis=0), atol=1e-11)


@every_model
def test_a_generous_lag_is_exact(model):
    frame, stream = rows_of(200), model.stream(lag=100)
    stream.extend(frame)
    assert_array_equal(np.concatenate([stream.decided(), stream.flush()]), model.predict(frame))


@every_model
@pytest.mark.parametrize("lag", [None, 3])
@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda s: pickle.loads(pickle.dumps(s))])
def test_a_copy_resumes_exactly(model, lag, duplicate):
    frame, stream = rows_of(80), model.stream(lag)
    stream.extend(frame[:41])
    resumed = duplicate(stream)
    assert_array_equal(resumed.extend(frame[41:]), stream.extend(frame[41:]))
    assert_array_equal(resumed.flush(), stream.flush())
    assert resumed.log_likelihood == stream.log_likelihood


@every_model
def test_a_refused_row_changes_nothing(model):
    frame, stream = rows_of(40), model.stream()
    stream.extend(frame[:20])
    before = pickle.dumps(stream)
    for bad in (np.inf, "text"):
        with pytest.raises(ValueError, match=r"row 20.*column .x."):
            stream.update({"x": bad, "u": 0, "v": 0})
    with pytest.raises(ValueError, match="has no 'x'"):
        stream.update({"u": 0, "v": 0})
    with pytest.raises(ValueError, match=r"column .x."):
        stream.extend(frame.assign(x=frame.x.mask(frame.index == 33, -np.inf)))
    assert pickle.dumps(stream) == before
    assert_allclose(stream.extend(frame[20:]), model.filter(frame)[20:], atol=1e-11)


@pytest.mark.parametrize("symbol", ["snow", "never", 0, 0.5])
def test_an_unknown_or_impossible_symbol_changes_nothing(symbol):
    model = hmmrs.CategoricalHMM(**WORDS)
    stream = model.stream()
    stream.update("dry")
    with pytest.raises(ValueError, match="row 1"):
        stream.update(symbol)
    with pytest.raises(ValueError, match="row"):
        stream.extend(["wet", symbol])
    stream.update(None)
    assert_allclose(stream.update("wet"), model.filter(["dry", None, "wet"])[-1])
    assert stream.n_rows == 3


def test_an_unhashable_symbol_is_refused_with_its_row():
    with pytest.raises(ValueError, match="row 0"):
        hmmrs.CategoricalHMM(**WORDS).stream().update([["dry"]])


def test_only_the_first_row_may_lack_a_transition_covariate():
    stream = MODELS["logistic"].stream()
    stream.update({"x": 0, "u": None, "v": None})
    with pytest.raises(ValueError, match=r"row 1.*column .u."):
        stream.update({"x": 0, "u": None, "v": 0})


@pytest.fixture(scope="module")
def two_columns():
    return hmmrs.GaussianHMM(2, "full", n_init=1).fit(rows_of(100)[["x", "u"]])


@pytest.mark.parametrize(
    "row",
    [
        [np.nan, 2],
        (None, 2.0),
        [pd.NA, np.int8(2)],
        np.array([np.nan, 2], np.float32),
        np.ma.array([7.0, 2], mask=[True, False]),
        {"u": 2, "x": None, "note": "text"},
        pd.Series({"u": 2, "x": np.nan}),
        pl.Series([None, 2]),
    ],
    ids=lambda row: type(row).__name__,
)
def test_a_row_may_come_in_any_form(two_columns, row):
    expected = two_columns.filter(np.array([[np.nan, 2]]))[0]
    assert_allclose(two_columns.stream().update(row), expected, atol=1e-12)


@pytest.mark.parametrize(
    "rows",
    [
        [[np.nan, 2], [1, 0]],
        [(None, 2), (1, 0)],
        [np.array([np.nan, 2]), np.array([1, 0])],
        [{"u": 2, "x": None}, {"u": 0, "x": 1}],
        pl.DataFrame({"u": [2, 0], "x": [None, 1]}),
    ],
    ids=["lists", "tuples", "arrays", "dicts", "polars"],
)
def test_rows_may_come_in_any_form(two_columns, rows):
    expected = two_columns.filter(np.array([[np.nan, 2], [1, 0]]))
    assert_allclose(two_columns.stream().extend(rows), expected, atol=1e-12)


def test_listed_rows_may_mix_words_and_numbers():
    frame = pd.DataFrame({"x": [0.0, 0.5, 3, 3.5] * 5, "sky": ["dry", "wet"] * 10})
    model = hmmrs.HMM(2, {"x": hmmrs.Gaussian(), "sky": hmmrs.Categorical()}).fit(frame)
    rows = frame.to_numpy().tolist()
    assert_allclose(model.stream().extend(rows), model.filter(frame), atol=1e-12)


@pytest.mark.parametrize("row", [1.0, [1.0], [1, 2, 3], np.zeros((2, 2))], ids=repr)
def test_a_row_of_the_wrong_shape_is_refused(two_columns, row):
    with pytest.raises(ValueError, match="row"):
        two_columns.stream().update(row)


def test_a_stream_keeps_the_values_it_began_with():
    frame, model = rows_of(100), CHAINS["constant"].model()
    stream, expected = model.stream(), model.filter(frame)
    model.fit(frame)
    assert_allclose(stream.extend(frame), expected, atol=1e-12)


def test_its_state_stays_small_while_decisions_are_drained():
    frame, stream = rows_of(50_000), MODELS["constant"].stream()
    empty = len(pickle.dumps(stream))
    stream.extend(frame)
    stream.decided()
    assert len(pickle.dumps(stream)) < empty + 2000
