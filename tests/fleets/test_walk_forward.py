"""Backtests."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal

import hmmrs
from hmmrs.compat.hmm import GaussianHMM
from regimes import ENDLESS, assert_interrupted, series, spreads

MODEL = hmmrs.GaussianHMM(2)
DAYS = pd.DataFrame({"x": series(400), "day": pd.bdate_range("2020-01-01", periods=400)})


@pytest.mark.parametrize(
    ("options", "windows"),
    [
        ({"every": 100}, [(0, 100), (0, 200), (0, 300)]),
        ({"every": 150, "window": 120}, [(0, 120), (150, 270)]),
        ({"every": 150, "window": 120, "min_rows": 60}, [(0, 60), (90, 210), (240, 360)]),
    ],
)
def test_each_row_is_filtered_by_the_last_fit_before_it(options, windows):
    X = series(400)
    found = hmmrs.walk_forward(MODEL, X, **options)
    assert (found.windows, found.errors) == (windows, {})
    assert_array_equal(np.isnan(found.scores), np.arange(400) < windows[0][1])
    stops = [end for _, end in windows[1:]] + [400]
    for model, (start, end), stop in zip(found.models, windows, stops, strict=True):
        best = MODEL._with().fit(X[start:end]).log_likelihood_
        assert model.score(X[start:end]) == pytest.approx(best, abs=1e-3)
        assert_allclose(found.proba[end:stop], model.filter(X[start:stop])[end - start :])
        assert_allclose(found.scores[end:stop], model.score_samples(X[start:stop])[end - start :])


@pytest.mark.parametrize("window", [None, 300])
@pytest.mark.parametrize("later", [1e6 * series(250, 1), np.full(250, np.nan), []])
@pytest.mark.filterwarnings("ignore::hmmrs.HMMWarning")
def test_no_later_row_changes_an_earlier_bit(window, later):
    # There are enough refits for several legs, and the cut falls between two refits.
    X, model = spreads(900), hmmrs.GaussianHMM(3)
    whole, changed = (
        hmmrs.walk_forward(model._with(n_jobs=threads), rows, every=12, window=window)
        for threads, rows in ((1, X), (2, np.r_[X[:650], later]))
    )
    assert_array_equal(changed.proba[:650], whole.proba[:650])
    assert_array_equal(changed.scores[:650], whole.scores[:650])
    last = sum(end <= 650 for _, end in whole.windows) - 1
    assert_equal(changed.models[last].parameters_, whole.models[last].parameters_)


@pytest.mark.parametrize("order_by", [None, "covars"])
@pytest.mark.parametrize("family", [hmmrs.Gaussian(), hmmrs.Distribution("norm")])
def test_states_keep_their_meaning_where_fresh_fits_swap_them(order_by, family):
    X, name = spreads(900), "covars" if isinstance(family, hmmrs.Gaussian) else "scale"
    # The wild state has the lower mean at first, and then the higher.
    X += 0.2 * abs(X) * np.sign(np.arange(900) - 400)
    model = hmmrs.HMM(2, family, order_by=order_by and name)
    found = hmmrs.walk_forward(model, X, every=20 if name == "covars" else 250, window=300)

    def orders(models):
        return {int(each.parameters_[name].argmax()) for each in models}

    assert orders(model._with(order_by=None).fit(rows) for rows in (X[:300], X[500:800])) == {0, 1}
    (wild,) = orders(found.models)
    assert wild == 1 or order_by is None
    assert found.proba[300:][abs(X[300:]) > 6, wild].min() > 0.9


@pytest.mark.parametrize("given", [{}, {"covars": [4, 0.25], "state_names": ["wild", "calm"]}])
@pytest.mark.filterwarnings("ignore::hmmrs.HMMWarning")
def test_states_of_real_returns_keep_their_meaning(reference, given):
    X = reference("sp500_daily")["logret_pct"].to_numpy()[-5000:]
    found = hmmrs.walk_forward(MODEL._with(**given), X, every=63, window=252)
    squares = np.array([(each.covars_ + each.means_**2)[:, 0] for each in found.models])
    clear = squares[squares.max(axis=1) > 2 * squares.min(axis=1)]
    clear = np.array([each.covars_[:, 0] for each in found.models]) if given else clear
    (wild,) = set(clear.argmax(axis=1))
    assert not given or {each.states_[wild] for each in found.models} == {"wild"}


def test_states_that_differ_in_slope_are_not_matched_by_spread():
    rng, states = np.random.default_rng(0), np.arange(1500) // 25 % 2
    z, drift = rng.normal(size=1500), np.linspace(-0.3, 0.3, 1500)
    x = (2 * states - 1) * z * np.exp(drift * (2 * states - 1)) + 0.2 * rng.normal(size=1500)
    model = hmmrs.HMM(2, hmmrs.Regression(covariates=["z"]))
    found = hmmrs.walk_forward(model, pd.DataFrame({"x": x, "z": z}), every=50, window=200)
    assert abs((found.proba[200:].argmax(axis=1) == states[200:]).mean() - 0.5) > 0.4


def test_refits_of_real_returns_are_seldom_behind_fresh_fits(reference):
    X, model = reference("sp500_daily")["logret_pct"].to_numpy(), hmmrs.GaussianHMM(3)
    found = hmmrs.walk_forward(model, X, every=21, window=1000)
    fresh = [model.fit(X[start:end]).log_likelihood_ for start, end in found.windows[1::3]]
    gains = np.subtract([each.log_likelihood_ for each in found.models[1::3]], fresh)
    # Fresh fits from two seeds also differ, by several nats, in about a tenth of these windows.
    assert (gains < -0.01).mean() < 0.15
    assert gains.mean() > -0.25


def test_periods_follow_the_calendar():
    shuffled = DAYS.sample(frac=1, random_state=0)
    model = MODEL._with().set_output(transform="pandas")
    found = hmmrs.walk_forward(model, shuffled, time="day", every="3mo", window="6mo")
    days = [[f"{DAYS['day'][row]:%Y-%m-%d}" for row in window] for window in found.windows]
    assert days[:2] == [["2020-01-01", "2020-07-01"], ["2020-04-01", "2020-10-01"]]
    assert len(days) == 5
    assert found.proba.index.equals(shuffled.index)
    start, end = found.windows[-1]
    expected = found.models[-1].filter(DAYS[start:])
    assert_allclose(found.proba.sort_index()[end:], expected[end - start :])


@pytest.mark.parametrize(("every", "size"), [("1w", 5), ("10B", 10), (pd.Timedelta(days=28), 20)])
def test_other_lengths_of_time(every, size):
    found = hmmrs.walk_forward(MODEL, DAYS.set_index("day"), time="day", every=every, min_rows=340)
    assert set(np.diff([end for _, end in found.windows])) == {size}


def test_absent_steps_are_gaps():
    model, rows = MODEL._with(time="day", step="1B"), DAYS[np.arange(400) % 7 != 3]
    found = hmmrs.walk_forward(model, rows, every=500, min_rows=200)
    assert_allclose(found.proba[200:], found.models[0].filter(rows)[200:])


def test_each_group_is_walked_by_itself():
    table = pd.concat([DAYS.assign(id="a"), DAYS[150:].assign(id="b"), DAYS[:20].assign(id="c")])
    table, options = table.sort_values("day"), {"time": "day", "every": "3mo"}
    with pytest.warns(hmmrs.DataWarning, match="no fit falls due within 20 rows"):
        found = hmmrs.walk_forward(MODEL, table, groups="id", **options)
    for name, rows in (("a", DAYS), ("b", DAYS[150:])):
        alone = hmmrs.walk_forward(MODEL, rows, **options)
        assert found.windows[name] == alone.windows
        assert_array_equal(found.proba[table["id"] == name], alone.proba)
    assert (found.models["c"], list(found.errors)) == ([], [("c", 0)])


def test_a_dict_is_a_series_for_each_key():
    each = {"a": DAYS.set_index("day")["x"], "b": DAYS.set_index("day")["x"][150:].rename("z")}
    found = hmmrs.walk_forward(MODEL, each, time="day", every="3mo")
    for name, rows in each.items():
        alone = hmmrs.walk_forward(MODEL, rows, time="day", every="3mo")
        assert found.windows[name] == alone.windows
        assert_array_equal(found.proba[name], alone.proba)
    columns = hmmrs.walk_forward(MODEL, dict(DAYS.items()), time="day", every="3mo")
    assert_array_equal(columns.scores, found.scores["a"])


@pytest.mark.parametrize("warm_start", [False, True])
def test_the_groups_of_a_pooled_fit_are_not_data(warm_start):
    table = pd.DataFrame({"x": series(400), "id": np.arange(400) // 200})
    pooled = MODEL._with(warm_start=warm_start).fit(table, groups="id")
    found = hmmrs.walk_forward(pooled, table, every=300)
    assert_array_equal(found.proba, hmmrs.walk_forward(pooled, table, every=300, groups="id").proba)
    for X in (table, dict(list(table.groupby("id")))):
        assert [each.means_.shape for each in hmmrs.fit_each(pooled, X).values()] == [(2, 1)] * 2


@pytest.mark.parametrize(("options", "first"), [({"min_rows": 100}, 197), ({}, 147)])
def test_the_first_fit_waits_for_observed_rows(options, first):
    X = np.r_[np.full(97, np.nan), series(200)]
    assert hmmrs.walk_forward(MODEL, X, every=50, window=100, **options).windows[0][1] == first


def test_the_first_fit_waits_for_every_column():
    X = np.c_[series(200), np.r_[np.full(97, np.nan), series(103, 1)]]
    assert hmmrs.walk_forward(MODEL, X, every=100).windows == [(0, 117)]


def test_the_last_fit_stays_on_while_a_window_empties():
    X = np.r_[series(200), np.full(150, np.nan), series(150, 1)]
    with pytest.warns(hmmrs.DataWarning, match="failed at 275.*25 observed rows"):
        found = hmmrs.walk_forward(MODEL, X, every=25, window=100)
    assert [end for _, end in found.windows] == [*range(100, 251, 25), *range(400, 500, 25)]
    assert_allclose(found.proba[250:400], found.models[6].filter(X[150:400])[100:])


def test_the_last_fit_stays_on_after_a_suspension():
    rows = DAYS.drop(range(170, 300))
    with pytest.warns(hmmrs.DataWarning, match="too little to refit"):
        found = hmmrs.walk_forward(MODEL, rows, time="day", every="1mo", window="6mo")
    assert min(end - start for start, end in found.windows) >= 65
    assert np.isfinite(found.scores[found.windows[0][1] :]).all()


@pytest.mark.parametrize("options", [{"every": "1m"}, {"every": 50, "window": "12m"}])
def test_minutes_are_not_taken_for_months(options):
    with pytest.raises(ValueError, match='"mo" is months'):
        hmmrs.walk_forward(MODEL, DAYS, time="day", **options)


@pytest.mark.filterwarnings("ignore::hmmrs.DataWarning")
@pytest.mark.parametrize("model", [MODEL, MODEL._with(time="t")])
def test_errors_name_the_rows_that_were_passed(model):
    table = pd.DataFrame({"x": series(800), "id": np.arange(800) % 2, "t": np.arange(800)})
    table.loc[501, "x"] = np.inf
    walked = hmmrs.walk_forward(model, table, groups="id", every=100, window=100).errors
    assert list(walked) == [(1, 250), (1, 300)]
    for reason in (*walked.values(), hmmrs.fit_each(model, table, "id").errors[1]):
        assert "group 1, row 501 of X" in reason
    each = {name: rows[["x", "t"]] for name, rows in table.groupby("id")}
    assert "row 250 of X[1]" in hmmrs.walk_forward(model, each, every=100).errors[1, 250]
    assert "row 250 of X[1]" in hmmrs.fit_each(model, each).errors[1]


@pytest.mark.filterwarnings("ignore::hmmrs.DataWarning")
def test_a_missing_time_is_named_by_its_row_of_the_table():
    table = pd.DataFrame({"x": series(300), "id": np.arange(300) % 2, "t": np.arange(300.0)})
    table.loc[201, "t"] = np.nan
    assert "row 201 of X" in hmmrs.fit_each(MODEL._with(time="t"), table, "id").errors[1]


def test_a_compat_model_is_told_to_convert():
    with pytest.raises(TypeError, match="to_native"):
        hmmrs.walk_forward(GaussianHMM(2), series(200), every=50)


def test_labels_reach_only_the_fits():
    X = series(300)
    y = np.where(X > 1.5, "high", "low")
    found, changed = (
        hmmrs.walk_forward(MODEL, X, y=each, every=100) for each in (y, np.r_[y[:200], y[:100]])
    )
    assert_array_equal(changed.proba, found.proba)
    assert_allclose(found.proba[200:], found.models[1].filter(X)[200:])


def test_the_last_fit_stays_on_where_a_refit_fails():
    X = series(400)
    y = np.where(np.arange(400) // 100 == 1, 7, X > 1.5)
    with pytest.warns(hmmrs.DataWarning, match="failed at 200"):
        found = hmmrs.walk_forward(MODEL._with(state_names=[0, 1]), X, y=y, every=100, window=100)
    assert (found.windows, list(found.errors)) == ([(0, 100), (200, 300)], [200])
    assert_allclose(found.proba[200:300], found.models[0].filter(X[100:300])[100:])


def test_a_refused_row_costs_only_the_rest_of_its_stretch():
    words = np.where(series(300) > 1.5, "up", "down").astype(object)
    words[150] = "halt"
    with pytest.warns(hmmrs.DataWarning, match="failed at 150.*halt"):
        found = hmmrs.walk_forward(hmmrs.CategoricalHMM(2), words, every=100)
    assert_array_equal(np.flatnonzero(~np.isnan(found.scores)), np.r_[100:150, 200:300])


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (MODEL, {"every": 0}, "every"),
        (MODEL, {"every": "1mo"}, "pass time="),
        (MODEL, {"every": 5, "window": 500}, "no fit falls due"),
        (MODEL, {"every": 5, "window": 50, "min_rows": 60}, "only 50 rows"),
        (MODEL._with(time="a"), {"every": 5, "time": "b"}, "only one"),
        (MODEL._with(endprob="fit"), {"every": 5}, "endprob"),
        (MODEL._with(algorithm="variational"), {"every": 5}, "give state_names"),
    ],
)
def test_bad_input_is_named(model, options, message):
    with pytest.raises(ValueError, match=message):
        hmmrs.walk_forward(model, series(200), **options)


def test_progress_counts_the_refits(capsys):
    hmmrs.walk_forward(MODEL._with(progress=True), series(400), every=10)
    assert "30/30" in capsys.readouterr().err


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_an_interrupt_stops_the_walk(n_jobs):
    model = MODEL._with(n_jobs=n_jobs, **ENDLESS)
    assert_interrupted(lambda: hmmrs.walk_forward(model, series(400), every=5))
