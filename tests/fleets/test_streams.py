"""Many streams at once."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import hmmrs
from chain_oracle import CHAINS, rows_of
from regimes import CHAIN, TRUTH, series

IDS = np.random.default_rng(0).integers(20, size=900)


@pytest.mark.parametrize("lag", [None, 0, 3])
@pytest.mark.parametrize("chain", CHAINS.values(), ids=CHAINS)
def test_any_ids_in_any_order_get_the_answers_of_single_streams(chain, lag):
    model, frame = chain.model(), rows_of(900)
    streams, found, path = model.streams(lag), [], []
    for rows in np.split(np.arange(900), [1, 9, 30, 800]):
        found.extend(streams.update(IDS[rows], frame.iloc[rows]))
        path.extend(streams.decided()[IDS[0]])
    alone, is_own = model.stream(lag), IDS[0] == IDS
    assert_allclose(np.array(found)[is_own], alone.extend(frame[is_own]), rtol=1e-12)
    assert path == alone.decided().tolist()
    own = streams[IDS[0]]
    assert_array_equal(own.flush(), alone.flush())
    assert own.n_rows == alone.n_rows
    assert_allclose([own.log_likelihood, own.last_score], [alone.log_likelihood, alone.last_score])


@pytest.mark.parametrize(
    "convert",
    [
        lambda ids: ids.tolist(),
        lambda ids: ids.astype(float),
        lambda ids: ids.astype(np.uint64) + 2**63,
        lambda ids: ids.astype(str),
        lambda ids: [("site", each) for each in ids.tolist()],
        lambda ids: pd.Series(ids.astype(str), dtype="category"),
        lambda ids: pl.Series(ids.astype(str)),
    ],
)
def test_ids_are_any_hashable_values(convert):
    X, streams = series(900), TRUTH.streams()
    found = [streams.update(convert(IDS[rows]), X[rows]) for rows in np.split(np.arange(900), 3)]
    assert_allclose(np.vstack(found), TRUTH.filter(X, groups=IDS))
    assert set(streams) == set(convert(IDS))


def test_ids_may_be_a_column():
    table = pd.DataFrame({"device": IDS.astype(str), "x": series(900)})
    model = hmmrs.GaussianHMM(2).fit(table, groups="device")
    assert_allclose(model.streams().update("device", table), model.filter(table))


@pytest.mark.parametrize(
    ("ids", "rows", "message"),
    [
        ([1, 5, 1, 6], [0, 1, 2, np.inf], r"row 3.*\(id 6\)"),
        ([5, 1, 1], np.array([0, 1, np.inf]), r"row 2.*\(id 1\)"),
        ([5, 1], [0, "text"], "text"),
        ([5, None], [0, 1], "missing"),
        ([5, [1]], [0, 1], "hashable"),
        ([5, 1], [0.0], "2 ids for 1 rows"),
        ([5, 1], np.zeros((2, 2)), "2 columns"),
    ],
)
def test_if_one_row_is_refused_all_are(ids, rows, message):
    streams = TRUTH.streams()
    streams.update([1, 2], [0.0, 3.0])
    before = pickle.dumps(streams)
    with pytest.raises((ValueError, TypeError), match=message):
        streams.update(ids, rows)
    assert pickle.dumps(streams) == before
    assert_allclose(streams.update([6, 1], [1.0, 1.0])[1], TRUTH.filter([0.0, 1.0])[1])


def test_an_impossible_row_is_refused():
    model = hmmrs.CategoricalHMM(emissionprob=[[1, 0], [1, 0]], symbols=["on", "off"], **CHAIN)
    streams = model.streams()
    with pytest.raises(ValueError, match=r"row 1.*\(id 'b'\)"):
        streams.update(["a", "b"], ["on", "off"])
    assert len(streams) == 0


@pytest.mark.parametrize("name", [1, 1.0, np.int8(1)])
def test_a_dropped_id_begins_anew_and_its_place_keeps_nothing(name):
    streams = TRUTH.streams()
    streams.update(np.array([1, 2]), [3.0, 3.0])
    streams.drop(name)
    found = streams.update(np.array([3, 1, 2]), [1.0] * 3)
    assert_allclose(found, [*TRUTH.filter([1.0]).repeat(2, axis=0), TRUTH.filter([3.0, 1.0])[1]])
    assert {name: len(path) for name, path in streams.flush().items()} == {1: 1, 2: 2, 3: 1}
    with pytest.raises(KeyError):
        streams.drop("unknown")


def test_times_order_each_id_and_absent_steps_are_gaps(tmp_path):
    model, rng = TRUTH._with(time="t", step="1min"), np.random.default_rng(0)
    minutes = pd.Series(rng.choice([1, 2, 300], 900)).groupby(IDS).cumsum()
    table = pd.DataFrame({"x": series(900), "t": pd.to_datetime(minutes, unit="m")})
    streams, found = model.streams(), np.empty((900, 2))
    for rows in map(rng.permutation, np.split(np.arange(900), [5, 400])):
        found[rows] = streams.update(IDS[rows], table.iloc[rows])
        streams.save(tmp_path / "streams")
        streams = hmmrs.load(tmp_path / "streams")
    with pytest.raises(ValueError, match="time"):
        streams.update(IDS[:1], table[:1])
    assert_allclose(found, model.filter(table, groups=IDS))
    assert_array_equal(streams.flush()[3], model.predict(table[IDS == 3]))


def test_one_of_many_forecasts_and_can_go_on_alone():
    X, streams = series(900), TRUTH.streams()
    streams.update(IDS, X)
    own, rows = streams[4], X[IDS == 4]
    assert_allclose(own.forecast(3).mean, TRUTH.forecast(rows, 3).mean)
    assert own.time_to(1) == pytest.approx(TRUTH.time_to(rows, 1)[-1])
    assert_allclose(own.copy().update(1.0), TRUTH.filter([*rows, 1.0])[-1])
    assert own.n_rows == len(rows)


def test_without_decoding_nothing_grows():
    one, many, sizes = TRUTH.stream(decode=False), TRUTH.streams(decode=False), set()
    for seed in range(3):
        one.extend(series(900, seed))
        many.update(IDS % 2, series(900, seed))
        sizes.add((len(pickle.dumps(one)), len(pickle.dumps(many))))
    assert len(sizes) == 1
    for refused in (one.decided, many.flush, many[0].decided):
        with pytest.raises(ValueError, match="decode=False"):
            refused()
    with pytest.raises(ValueError, match="lag"):
        TRUTH.streams(3, decode=False)


def test_no_rows_are_no_change():
    assert TRUTH.streams().update([], []).shape == (0, 2)
