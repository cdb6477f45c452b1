"""With a step, every result equals that of reindexing, whether gaps are filled or jumped."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import hmmrs

CHAIN = {"startprob": [0.6, 0.4], "transmat": [[0.9995, 0.0005], [0.0002, 0.9998]]}
GAUSSIAN = hmmrs.Gaussian(means=[0, 2], covars=[1, 1.5])
SECOND = [[[0.999, 0.001], [0.3, 0.7]], [[0.6, 0.4], [0.002, 0.998]]]
MODELS = {
    "plain": {"emissions": {"x": GAUSSIAN}, **CHAIN},
    "ends": {"emissions": {"x": GAUSSIAN}, "endprob": [1e-4, 3e-4], **CHAIN},
    "second order": {"emissions": {"x": GAUSSIAN}, **CHAIN, "order": 2, "transmat": SECOND},
    "lags": {
        "emissions": {"x": hmmrs.Regression(1, coef=[[0, 0.5], [1, 0.3]], covars=[1, 1])},
        **CHAIN,
    },
    "durations": {
        "emissions": {"x": GAUSSIAN},
        "startprob": [0.5, 0.5],
        "transmat": [[0, 1], [1, 0]],
        "durations": hmmrs.Poisson(rates=[4, 7]),
    },
}


def recorded(outage, seed=0):
    """Return shuffled rows of two sequences, the same reindexed, and where each row is in that."""
    rng, parts = np.random.default_rng(seed), []
    for name in "ab":
        steps = rng.choice([1, 1, 1, 1, 2, 3], 40)
        steps[[11, 25]], steps[-3:] = outage, 1
        x = rng.normal(2.0 * (np.arange(40) // 9 % 2))
        parts.append(pd.DataFrame({"id": name, "t": steps.cumsum(), "x": x}))
        parts[-1]["y"] = pd.Series([1, {0, 1}, 0], [3, 12, 30])
    grids = (
        part.set_index("t").reindex(range(part.t.min(), part.t.max() + 1)).assign(id=part.id[0])
        for part in parts
    )
    full = pd.concat(grids).reset_index()
    rows = pd.concat(parts, ignore_index=True)
    rows = rows.iloc[[0, *1 + rng.permutation(79)]]
    return rows, full, np.flatnonzero(full.x.notna())[rows.index]


def pair(name):
    return hmmrs.HMM(**MODELS[name], time="t", step=1), hmmrs.HMM(**MODELS[name])


BY_ROW = {
    "predict_proba": lambda m, X, **k: m.predict_proba(X, **k),
    "predict": lambda m, X, **k: m.predict(X, **k),
    "filter": lambda m, X, **k: m.filter(X, **k),
    "ahead": lambda m, X, **k: m.filter(X, 3, **k),
    "score_samples": lambda m, X, **k: m.score_samples(X, **k),
    "residuals": lambda m, X, **k: m.residuals(X, **k),
    "reach_proba": lambda m, X, **k: m.reach_proba(X, 1, 5, **k),
    "time_to": lambda m, X, **k: m.time_to(X, 1, **k),
    "limits": lambda m, X, **k: m.decode(X, min_duration=3, **k)[1],
    "nbest": lambda m, X, **k: m.decode_nbest(X, 2, **k)[0][1],
}
WHOLE = {
    "score": lambda m, X, **k: m.score_sequences(X, **k),
    "decode": lambda m, X, **k: m.decode(X, **k)[0],
    "nbest score": lambda m, X, **k: [score for score, _ in m.decode_nbest(X, 3, **k)],
    "bic": lambda m, X, **k: m.bic(X, **k),
    "counts": lambda m, X, **k: m.transition_counts(X, **k),
    "forecast": lambda m, X, **k: [each.mean for each in m.forecast(X, 3, **k)],
}


@pytest.mark.parametrize("y", [None, "y"])
@pytest.mark.parametrize("outage", [5, 1500], ids=["filled", "jumped"])
@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("question", BY_ROW | WHOLE)
def test_gaps_equal_reindexing(question, name, outage, y):
    (timed, plain), (rows, full, places) = pair(name), recorded(outage)
    ask = (BY_ROW | WHOLE)[question]
    expected = np.asarray(ask(plain, full, groups="id", y=y))
    expected = expected[places] if question in BY_ROW else expected
    assert_allclose(ask(timed, rows, groups="id", y=y), expected, rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize("outage", [2, 300], ids=["filled", "jumped"])
@pytest.mark.parametrize("name", ["plain", "ends", "lags"])
def test_a_fit_reaches_the_maximum_of_the_reindexed(name, outage):
    rows, full, _ = recorded(outage)
    options = MODELS[name] | {"transmat": [[0.9, 0.1], [0.1, 0.9]], "pseudocount": 0, "tol": 1e-10}
    options |= {"fixed": ["startprob", "x.covars"]}
    timed = hmmrs.HMM(**options, time="t", step=1).fit(rows, groups="id")
    plain = hmmrs.HMM(**options).fit(full, groups="id")
    assert timed.log_likelihood_ == pytest.approx(plain.log_likelihood_, abs=1e-5)
    assert timed.log_likelihood_ == pytest.approx(timed.score(rows))
    assert_allclose(timed.transmat_, plain.transmat_, atol=1e-3)


def test_the_matrix_into_a_row_is_that_of_one_step():
    matrices = pair("plain")[0].transition_matrices(recorded(1500)[0], groups="id")
    assert_array_equal(matrices, [CHAIN["transmat"]] * 80)


def test_standard_errors_equal_those_of_the_reindexed():
    rows, full, _ = recorded(1500)
    options = {"startprob": "stationary", "pseudocount": 0}
    timed = hmmrs.HMM(2, {"x": hmmrs.Gaussian()}, time="t", step=1, **options)
    timed.fit(rows, groups="id")
    plain = hmmrs.HMM(2, timed.emissions_, transmat=timed.transmat_, **options)
    found, expected = timed.standard_errors(rows), plain.standard_errors(full, groups="id")
    for name in expected:
        assert_allclose(found[name], expected[name], rtol=1e-3)


def year_long_outage():
    seconds = np.r_[0:50, 365 * 86400 : 365 * 86400 + 50].astype("M8[s]")
    x = np.random.default_rng(1).normal(np.tile([0] * 10 + [5] * 10, 5))
    return pd.DataFrame({"t": seconds, "x": x})


def test_after_a_year_of_seconds_the_state_is_stationary():
    frame = year_long_outage()
    model = hmmrs.GaussianHMM(2, time="t", step="1s", startprob="stationary").fit(frame)
    split = hmmrs.GaussianHMM(2, startprob="stationary").fit(frame.x, lengths=[50, 50])
    assert model.log_likelihood_ == pytest.approx(split.log_likelihood_, abs=1e-4)
    assert_array_equal(model.predict(frame), split.predict(frame.x, lengths=[50, 50]))
    stream = model.stream()
    assert_allclose(stream.extend(frame), model.filter(frame), atol=1e-9)


def test_what_needs_every_step_refuses_a_vast_gap():
    frame, message = year_long_outage(), "limit is 16777216.* before sequence 0, row 50"
    timed = {"time": "t", "step": "1s"}
    with pytest.raises(ValueError, match="with durations.*" + message):
        hmmrs.GaussianHMM(2, durations=hmmrs.Poisson(), **timed).fit(frame)
    with pytest.raises(ValueError, match="with limits on runs.*" + message):
        hmmrs.HMM(**MODELS["plain"], **timed).decode(frame, min_duration=2)


def test_covariates_of_transitions_are_unknown_in_a_gap():
    frame = pd.DataFrame({"t": [0, 1, 2, 5, 6], "x": [0.0, 1, 0, 3, 4], "z": [1.0, 2, 3, 2, 1]})
    model = hmmrs.GaussianHMM(2, time="t", step=1, transitions=hmmrs.LogisticTransitions(["z"]))
    with pytest.raises(ValueError, match="gap in time before sequence 0, row 3, where the covar"):
        model.fit(frame)


@pytest.mark.parametrize("outage", [5, 5000])
@pytest.mark.parametrize("name", ["plain", "lags", "durations"])
def test_an_error_counts_only_the_rows_that_were_passed(name, outage):
    rows = recorded(outage)[0]
    rows.loc[40 + 30, "x"] = np.inf
    model, place = pair(name)[0], rows.index.get_loc(70)
    with pytest.raises(ValueError, match=rf"sequence 1, row 30, .*'b', row {place} of X"):
        model.score(rows, groups="id")
    stream, own = model.stream(), rows.sort_index()[40:]
    stream.extend(own[:20])
    with pytest.raises(ValueError, match="row 30, "):
        stream.extend(own[20:])
    assert stream.n_rows == 20


def saved(stream, path):
    stream.save(path)
    return hmmrs.load(path)


@pytest.mark.parametrize("name", MODELS)
def test_a_stream_equals_the_batch_through_saving(name, tmp_path):
    model = pair(name)[0]
    rows = recorded(40)[0].sort_index()[:40]
    stream, found, path = model.stream(), [], []
    copies = [lambda own: saved(own, tmp_path / "s"), lambda own: pickle.loads(pickle.dumps(own))]
    for at, row in enumerate(rows[:30].to_dict("records")):
        found.append(stream.update(row))
        path.extend(stream.decided())
        stream = copies[at % 2](stream)
    found.extend(stream.extend(rows[30:][::-1])[::-1])
    assert_allclose(found, model.filter(rows), atol=1e-10)
    assert stream.n_rows == 40
    censored = {"ended": False} if name == "ends" else {}
    assert stream.log_likelihood == pytest.approx(model.score(rows, **censored))
    assert_allclose(stream.forecast(3).mean, model.forecast(rows, 3).mean)
    assert stream.time_to(1) == pytest.approx(model.time_to(rows, 1)[-1])
    assert_array_equal([*path, *stream.flush()], model.predict(rows))


def test_a_stream_refuses_a_time_from_the_past_and_carries_on():
    stream = hmmrs.HMM(**MODELS["plain"], time="t", step=2).stream()
    stream.update({"t": 10, "x": 0.5})
    stream.update(None, time=12)
    before = copy.deepcopy(stream)
    faults = {8: "in the past", 12: "repeated", 15: "off the grid", None: "needs its time"}
    for time, message in faults.items():
        with pytest.raises(ValueError, match=message):
            stream.update({"t": time, "x": 1.0})
    with pytest.raises(ValueError, match="row 2, "):
        stream.update([np.inf, 14])
    with pytest.raises(ValueError, match="time 4 at row 2 is in the past"):
        stream.extend({"t": [20, 4], "x": [1, 1]})
    assert_array_equal(stream.update([1.0, 16]), before.update(1.0, time=16))


def test_a_stream_takes_the_dates_that_label_rows():
    frame = year_long_outage().set_index("t")
    model = hmmrs.GaussianHMM(2, time="t", step="1s").fit(frame)
    for rows in (frame.itertuples(), (row for _, row in frame.iterrows())):
        assert_allclose(list(map(model.stream().update, rows)), model.filter(frame), atol=1e-9)


def test_a_sample_has_times_and_a_future_has_no_gaps():
    model = hmmrs.HMM(**MODELS["plain"], time="t", step="1h")
    X, _ = model.sample(20, 0)
    assert model.score(X) == hmmrs.HMM(**MODELS["plain"]).score(X[:, 0].astype(float))
    later = X[-1, 1] + np.array([1, 2, 4], "m8[h]")
    assert_array_equal(model.forecast(X, future={"t": later[:2]}).mean, model.forecast(X, 2).mean)
    with pytest.raises(ValueError, match="future skips steps before its row 2"):
        model.forecast(X, future={"t": later})
