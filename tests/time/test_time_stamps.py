"""Times put rows in order, in any container and type, and faults in them name their row."""

import datetime as dt
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import hmmrs

VALUES = {
    "means": [0, 2],
    "covars": [1, 1],
    "startprob": [0.3, 0.7],
    "transmat": [[0.9, 0.1], [0.2, 0.8]],
}
PLAIN = hmmrs.GaussianHMM(**VALUES)
rng = np.random.default_rng(0)
TICKS = np.sort(rng.choice(60, 30, replace=False))
X = rng.normal(2.0 * (TICKS // 15 % 2))
FULL = np.full(60, np.nan)
FULL[TICKS] = X
EXPECTED = PLAIN.predict_proba(FULL[TICKS[0] :])[TICKS - TICKS[0]]
SHUFFLE = rng.permutation(30)
BERLIN = "Europe/Berlin"


def timed(step=None, time="t"):
    return hmmrs.GaussianHMM(**VALUES, time=time, step=step)


def dates(start, step, **options):
    return pd.date_range(start, periods=60, freq=step, **options)


MINUTES = dates("2024-01-01", "1min")
GRIDS = {
    "integers": (1990 + 3 * np.arange(60), 3),
    "large integers": (2**62 + np.arange(60), 1),
    "bytes": (np.arange(60, dtype=np.uint8), 1.0),
    "tenths": (np.cumsum(np.full(60, 0.1)), 0.1),
    "tenths of epoch seconds": (1.7e9 + np.arange(60) / 10, 0.1),
    "float32": (np.arange(60, dtype=np.float32) / 10, 0.1),
    "minutes": (MINUTES, "1min"),
    "polars text": (MINUTES, "1m"),
    "words": (dates("2024-01-01", "90min"), "1 hour 30 minutes"),
    "timedelta": (MINUTES, dt.timedelta(minutes=1)),
    "numpy timedelta": (MINUTES, np.timedelta64(60, "s")),
    "pandas timedelta": (MINUTES, pd.Timedelta("1min")),
    "arrow timedelta": (MINUTES, pa.scalar(dt.timedelta(minutes=1))),
    "offset": (MINUTES, MINUTES.freq),
    "nanoseconds": (dates("2024-01-01", "7ns"), "7ns"),
    "half seconds": (dates("2024-01-01", "500ms"), "0.5s"),
    "spans": (MINUTES - MINUTES[0], "60s"),
    "text": (MINUTES.astype(str), "min"),
    "hours as the clocks go back": (dates("2024-10-26", "h", tz=BERLIN), "1h"),
    "text with offsets": (dates("2024-10-26", "h", tz=BERLIN).astype(str), "1h"),
    "days as the clocks go forward": (dates("2024-03-01", "D", tz=BERLIN), "1D"),
    "24 hours as they do": (dates("2024-03-01", "24h", tz=BERLIN), "1D"),
    "weeks": (dates("2024-01-01", "W", tz=BERLIN), "W-SUN"),
    "plain dates": (dates("2024-01-01", "D").date, "1d"),
    "business days": (dates("2024-03-01", "B", tz=BERLIN), "B"),
    "month starts": (dates("2020-01-01", "MS", tz=BERLIN), "MS"),
    "month ends": (dates("2020-01-01", "ME"), "1mo"),
    "quarters": (dates("2000-01-01", "QE"), dates("2000-01-01", "QE").freq),
    "years": (dates("1500-01-01", "YS", unit="s"), "1y"),
}
CONTAINERS = {
    "pandas": lambda frame: frame,
    "index": lambda frame: frame.set_index("t"),
    "series": lambda frame: frame.set_index("t")["x"],
    "polars": pl.from_pandas,
    "arrow": lambda frame: pa.Table.from_pandas(frame, preserve_index=False),
    "dict": lambda frame: dict(frame.items()),
    "records": lambda frame: frame.to_dict("records"),
}


def frame_of(name):
    return pd.DataFrame({"t": GRIDS[name][0][TICKS], "x": X})


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("grid", GRIDS)
def test_shuffled_rows_with_gaps_equal_the_reindexed(grid, container):
    table = CONTAINERS[container](frame_of(grid).iloc[SHUFFLE])
    assert_allclose(timed(GRIDS[grid][1]).predict_proba(table), EXPECTED[SHUFFLE], atol=1e-12)


@pytest.mark.parametrize("grid", GRIDS)
def test_a_stream_reads_each_type_of_time(grid):
    stream, frame = timed(GRIDS[grid][1]).stream(), frame_of(grid)
    found = [stream.update(x, time=t) for t, x in zip(frame["t"].array, X, strict=True)]
    assert_allclose(found, PLAIN.filter(FULL[TICKS[0] :])[TICKS - TICKS[0]], atol=1e-12)


@pytest.mark.parametrize("grid", [name for name in GRIDS if name != "arrow timedelta"])
def test_a_file_keeps_each_kind_of_step(grid, tmp_path):
    timed(GRIDS[grid][1]).save(tmp_path / "model")
    assert_allclose(
        hmmrs.load(tmp_path / "model").predict_proba(frame_of(grid)), EXPECTED, atol=1e-12
    )


def test_other_holders_of_times():
    zone = ZoneInfo(BERLIN)
    days = [dt.datetime(2024, 3, 1, tzinfo=zone) + dt.timedelta(int(at)) for at in TICKS]
    months = pd.period_range("2020-01", periods=60, freq="M")[TICKS]
    cases = [
        (timed("1D"), {"t": days, "x": X}),
        (timed("M"), pd.DataFrame({"t": months, "x": X})),
        (timed("M"), {"t": TICKS.astype("M8[M]"), "x": X}),
        (timed("M", "index"), pd.Series(X, months)),
        (timed("1min"), frame_of("minutes").convert_dtypes(dtype_backend="pyarrow")),
        (timed(1, 1), np.column_stack([X, TICKS])),
        (timed(1, 0), np.column_stack([TICKS, X]).tolist()),
    ]
    for model, table in cases:
        assert_allclose(model.predict_proba(table), EXPECTED, atol=1e-12)


def test_without_a_step_times_only_sort():
    table = frame_of("minutes").iloc[SHUFFLE]
    assert_array_equal(timed().predict_proba(table), PLAIN.predict_proba(X)[SHUFFLE])


def test_each_way_to_split_sorts_within_sequences():
    ids = np.repeat(["a", "b"], 15)
    frame = pd.DataFrame({"id": ids, "t": np.tile(TICKS[:15], 2), "x": X})
    expected = PLAIN.filter(X, lengths=[15, 15])
    mixed = frame.iloc[SHUFFLE]
    for table in (mixed, mixed.set_index(["id", "t"]), pl.from_pandas(mixed)):
        assert_array_equal(timed().filter(table, groups="id"), expected[SHUFFLE])
    parts = [part.drop(columns="id") for _, part in mixed.groupby("id")]
    for each in (parts, [part.set_index("t") for part in parts], [*map(pl.from_pandas, parts)]):
        for found, part in zip(timed().filter(each), parts, strict=True):
            assert_array_equal(found, expected[part.index])


@pytest.mark.parametrize("fitted_on", ["pandas", "index", "series"])
def test_a_fit_does_not_emit_the_times_and_finds_them_again(fitted_on):
    frame, labels = frame_of("minutes").iloc[SHUFFLE], np.where(TICKS < 10, 0, np.nan)
    model = clone(hmmrs.GaussianHMM(2, time="t"))
    model.fit(CONTAINERS[fitted_on](frame), labels[SHUFFLE])
    plain = hmmrs.GaussianHMM(2).fit(X, labels)
    assert_allclose(model.means_, plain.means_, rtol=1e-9)
    for container in CONTAINERS.values():
        assert_array_equal(model.predict(container(frame)), plain.predict(X)[SHUFFLE])


def test_times_can_be_a_covariate_too():
    frame = pd.DataFrame({"t": TICKS, "x": X + TICKS})
    family = hmmrs.Regression(covariates=["t"])
    model = hmmrs.HMM(1, family, time="t").fit(frame.iloc[SHUFFLE])
    assert_allclose(model.emissions_.coef_.ravel(), np.polyfit(TICKS, X + TICKS, 1)[::-1])


@pytest.mark.parametrize(
    ("times", "step", "message"),
    [
        ([3, 1, 2, 1], None, r"time 1 at sequence 0, row 1 \(row 3 of X\) is repeated"),
        ([0, 1, np.nan, 3], None, "missing or infinite at row 2 of X"),
        ([0, np.inf, 2, 3], 1, "missing or infinite at row 1 of X"),
        (pd.to_datetime(["2024", None, "2025", "2026"], utc=True), None, "missing .* row 1 of X"),
        (["2024-01-01", "2024-01-02", None, "2024-01-04"], None, "missing .* row 2 of X"),
        ([7, 0, 2, 4], 2, r"time 7 at sequence 0, row 3 \(row 0 of X\) is off the grid"),
        ([0, 0.1, 0.2001, 0.3], 0.1, "row 2 is off the grid"),
        ([0, 1e-9, 1, 2], 1, "row 1 is off the grid"),
        ([0, 1, 2, 1e17], 1, r"more than 10\*\*12 steps"),
        (MINUTES[[0, 2, 4, 5]], "2min", "2024-01-01 00:05 .* row 3 is off the grid"),
        (dates("2024-03-07", "D")[:4], "B", "2024-03-09 .* off the grid"),
        (dates("2024-03-07", "30D")[:4], "MS", "row 1 is off the grid"),
        (MINUTES[:4], 1, "step is 1 but the times are dates"),
        ([0, 1, 2, 3], "1s", "step is 1 second but the times are numbers"),
        (list("abcd"), None, "at row 0 of X, 'a' is text that is not a date"),
        ([0, 1, 2, dt.date(2024, 1, 1)], None, "mix numbers with dates"),
    ],
)
def test_a_faulty_time_is_named(times, step, message):
    with pytest.raises(ValueError, match=message):
        timed(step).score(pd.DataFrame({"t": times, "x": X[:4]}))


@pytest.mark.parametrize("step", [0, -1, np.nan, "", "5", "1 fortnight", "1mo2d", "-1h", "0s"])
def test_a_step_must_be_a_length_of_time(step):
    with pytest.raises(ValueError, match="step is"):
        timed(step).score(frame_of("minutes"))


def test_the_times_must_be_named_and_present():
    with pytest.raises(ValueError, match="step needs time="):
        hmmrs.GaussianHMM(2, step=1).fit(X)
    with pytest.raises(TypeError, match="name or position of a column"):
        hmmrs.GaussianHMM(2, time=TICKS).fit(X)
    with pytest.raises(ValueError, match="time needs column 't'"):
        hmmrs.GaussianHMM(2, time="t").fit(X)
    with pytest.raises(ValueError, match="one of them is the time, 't'"):
        timed().score(X)
