"""Rows that reach streams as dicts, or with their times beside them."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import hmmrs
from regimes import CHAIN, TRUTH

PAIR = hmmrs.GaussianHMM(means=[[0, 5], [1, 6]], covars=np.ones((2, 2)), **CHAIN)
TIMED = PAIR._with(time="t", step=1)
ROWS = np.array([[0.2, 5.5], [0.9, 5.1], [0.4, 6.0]])
DICTS = [{"a": 0.2, "b": 5.5}, {"b": 5.1, "a": 0.9}, {"b": 6.0, "a": 0.4}]


def feeders():
    """Return ways to start a stream, each with a way to give it one dict."""
    return [
        ("stream", lambda stream, row, **time: stream.update(row, **time)),
        ("stream", lambda stream, row, **time: stream.update(pd.Series(row), **time)),
        ("stream", lambda stream, row, **time: stream.extend([row], **time)[0]),
        ("streams", lambda streams, row, **time: streams.update([7], [row], **time)[0]),
        ("streams", lambda streams, row, **time: streams.update("id", {"id": 7} | row, **time)[0]),
    ]


@pytest.mark.parametrize("model", [PAIR, TIMED, PAIR._with(time=0, step=1)])
@pytest.mark.parametrize(("start", "feed"), feeders())
def test_the_first_dict_that_is_accepted_names_the_columns(model, start, feed):
    stream, found = getattr(model, start)(), []
    times = [{} if model is PAIR else {"time": time} for time in range(4)]
    with pytest.raises(ValueError, match="inf"):
        feed(stream, {"b": np.inf, "a": 0}, **times[0])
    for row, time in zip(DICTS, times, strict=False):
        found.append(feed(stream, row, **time))
        stream = pickle.loads(pickle.dumps(stream))
    assert_allclose(found, PAIR.filter(ROWS))
    with pytest.raises(ValueError, match="'b'"):
        feed(stream, {"a": 0, "B": 5}, **times[3])


def test_a_message_that_lacks_a_key_is_refused_whatever_the_others_have():
    model = hmmrs.GaussianHMM(1).fit(pd.DataFrame(ROWS, columns=["a", "b"]))
    for rows in ([DICTS[0], {"a": 0, "B": 5}], [{"a": 0}, {"a": 1}]):
        streams = model.streams()
        with pytest.raises(ValueError, match="'b'"):
            streams.update([1, 2], rows)
        with pytest.raises(ValueError, match="'b'"):
            model.stream().extend(rows)
        assert not streams
    streams.update([1, 2], [DICTS[0] | {"note": "new"}, {"a": 0, "b": None}])
    assert len(streams) == 2


def test_what_is_beside_the_rows_must_have_their_index():
    table = pd.DataFrame({"id": ["p", "q"], "t": [1, 2], "x": [0.0, 3.0]})
    with pytest.raises(ValueError, match="ids has the index of X in another order"):
        TRUTH.streams().update(table["id"][::-1], table[["x"]])
    with pytest.raises(ValueError, match="time has the index of X in another order"):
        TRUTH._with(time="t").streams().update(table["id"], table["x"], time=table["t"][::-1])


@pytest.mark.parametrize(
    ("times", "step"),
    [
        (pd.Series([1, 2, 5]), 1),
        (pd.Series(pd.to_datetime([1, 2, 5], unit="m")), "1min"),
        (pd.Series(pd.to_datetime([1, 2, 5], unit="m", utc=True).tz_convert("Asia/Tokyo")), "1min"),
        (pd.Series(pd.to_timedelta([1, 2, 5], unit="m")), "1min"),
    ],
)
def test_times_may_be_beside_the_rows_and_the_last_is_kept(times, step):
    model = PAIR._with(time="t", step=step)
    expected = model.filter(pd.DataFrame(ROWS, columns=["a", "b"]).assign(t=times))
    one, many = model.stream(), model.streams()
    assert one.last_time is None
    assert_allclose(one.extend(ROWS, time=times), expected)
    assert_allclose(many.update(["p", "q"], ROWS[[0, 0]], time=times[0]), expected[[0, 0]])
    assert_allclose(many.update(["p", "p"], ROWS[:0:-1], time=list(times)[:0:-1]), expected[:0:-1])
    for streams in (pickle.loads(pickle.dumps(many)), many):
        assert [own.last_time for own in streams.values()] == [times[2], times[0]]
        assert_allclose(streams.update(["q", "q"], ROWS[1:], time=times[1:]), expected[1:])
    assert one.last_time == times[2]


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda many: many.update(["p"], ROWS[:1], time=3), "repeated.*last_time$"),
        (lambda many: many.update(["q", "q"], ROWS[:2], time=3), "repeated.*last_time$"),
        (lambda many: many["p"].copy().update(ROWS[0], time=3), "repeated.*last_time$"),
        (lambda many: many.update(["p"], ROWS[:1], time=[4, 5]), "2 times for 1 rows"),
        (lambda many: many.update(["p"], [DICTS[0] | {"t": 4}], time=4), "leave out time="),
        (lambda many: many.update("p", DICTS[0], time=4), r"update\(\['p'\], \[row\]\)"),
        (lambda _: PAIR.streams().update(["p"], ROWS[:1], time=4), "needs a model with time="),
    ],
)
def test_a_refusal_says_what_to_do(ask, message):
    many = TIMED.streams()
    many.update(["p"], ROWS[:1], time=3)
    before = pickle.dumps(many)
    with pytest.raises(ValueError, match=message):
        ask(many)
    assert pickle.dumps(many) == before
