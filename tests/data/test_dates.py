"""A table whose dates run newest first is refused, and other columns of dates do no harm."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import hmmrs

X, DAYS = np.random.default_rng(0).normal(size=60), pd.date_range("2020-12-01", periods=60)
SHUFFLED = np.random.default_rng(1).permutation(DAYS.to_numpy())
MODEL = hmmrs.HMM(1, {"x": hmmrs.Gaussian(means=[0], covars=[1])}, startprob=[1], transmat=[[1]])
NEWEST_FIRST = "date column 'day' of X runs backward"

FORMS = {
    "times": lambda days: days.to_numpy(),
    "dates": lambda days: list(days.date),
    "zoned": lambda days: list(days.tz_localize("UTC").to_pydatetime()),
    "text": lambda days: list(days.strftime("%Y-%m-%d")),
    "text with hours": lambda days: list(days.strftime("%Y-%m-%dT%H:%M")),
    "with gaps": lambda days: [None] * 40 + list(days.date[40:]),
}


@pytest.mark.parametrize("table", [pd.DataFrame, pl.DataFrame, pa.table, dict])
@pytest.mark.parametrize("form", FORMS)
def test_newest_first_is_refused_though_the_model_does_not_read_the_dates(table, form):
    forward, backward = (table({"x": X, "day": FORMS[form](days)}) for days in (DAYS, DAYS[::-1]))
    assert MODEL.score(forward) == MODEL.score({"x": X})
    with pytest.raises(ValueError, match=NEWEST_FIRST):
        MODEL.score(backward)
    with pytest.raises(ValueError, match=f"{NEWEST_FIRST}.*sequence 1"):
        MODEL.score([forward, backward])


@pytest.mark.parametrize(
    "convert",
    [lambda days: days.to_period("D"), pd.Categorical, lambda days: days.astype("date32[pyarrow]")],
)
def test_the_other_types_of_pandas_are_dates_too(convert):
    with pytest.raises(ValueError, match=NEWEST_FIRST):
        MODEL.fit(pd.DataFrame({"x": X, "day": convert(DAYS[::-1])}))


def test_only_the_order_within_a_sequence_matters():
    late_first = pd.DataFrame({"x": X, "day": DAYS[np.r_[30:60, 0:30]], "id": np.arange(60) // 30})
    interleaved = late_first.iloc[np.arange(60).reshape(2, 30).T.ravel()]
    assert MODEL.score(interleaved, groups="id") == pytest.approx(MODEL.score({"x": X}))
    for groups in ("id", None):
        with pytest.raises(ValueError, match=NEWEST_FIRST):
            MODEL.score(late_first[::-1], groups=groups)


def test_dates_that_are_not_the_time_are_let_be():
    frame = pd.DataFrame({"x": X, "due": DAYS[::-1], "born": SHUFFLED})
    for table in (frame.assign(day=DAYS), frame.set_axis(DAYS), frame[["x", "born"]]):
        assert MODEL.score(table) == MODEL.score({"x": X})


def test_a_date_that_is_constant_or_in_no_order_excuses_nothing():
    with pytest.raises(ValueError, match=NEWEST_FIRST):
        MODEL.score(pd.DataFrame({"x": X, "born": DAYS[0], "due": SHUFFLED, "day": DAYS[::-1]}))


def test_one_short_reversed_sequence_is_found_in_a_long_table():
    days = pd.date_range("2020", periods=50_000, freq="h")[np.r_[:777, 779, 778, 777, 780:50_000]]
    with pytest.raises(ValueError, match=f"{NEWEST_FIRST}.*sequence 1"):
        MODEL.score(pd.DataFrame({"x": 0.0, "day": days}), lengths=[777, 3, 49_220])


def test_rows_that_are_dicts_are_checked_too():
    with pytest.raises(ValueError, match=NEWEST_FIRST):
        MODEL.score([{"x": 0.0, "day": day} for day in DAYS.date[::-1]])


def test_a_panel_needs_its_groups():
    days = pd.date_range("2024", periods=40)
    index = pd.MultiIndex.from_product([days, ["ant", "bee"]], names=["day", "stock"])
    X = pd.DataFrame({"gain": np.random.default_rng(0).normal(size=80)}, index)
    with pytest.raises(ValueError, match="several values of 'stock'"):
        hmmrs.GaussianHMM(1).fit(X)
    with pytest.raises(ValueError, match=r"groups=X.index.get_level_values\(1\)"):
        hmmrs.GaussianHMM(1).fit(X.rename_axis([None, None]))
    model = hmmrs.GaussianHMM(1).fit(X, groups="stock")
    assert model.score(X) == pytest.approx(model.score(X, lengths=[80]))
