"""Continuous time, against SciPy's matrix exponential and the published fits of msm."""

import itertools
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import expm
from scipy.stats import norm
from sklearn.base import clone

import hmmrs
from hmmrs import HMM, ContinuousTransitions

Q = np.array([[-0.5, 0.4, 0.1], [0.3, -0.9, 0.6], [0.2, 0.0, -0.2]])
START, MEANS = np.array([0.5, 0.3, 0.2]), np.array([0.0, 2.0, 4.0])
COEF = np.array([[0, 0.5, -0.3], [0.2, 0, 0.4], [-0.6, 0, 0]])[..., None]
rng = np.random.default_rng(0)
VISITS = pd.DataFrame(
    {"t": rng.exponential(1, 6).cumsum(), "x": rng.normal(2, 2, 6), "z": rng.normal(size=6)}
)


def given(**options):
    family = hmmrs.Gaussian(means=MEANS, covars=[1, 1, 1])
    moves = ContinuousTransitions(Q, **options)
    return HMM(3, {"x": family}, time="t", transitions=moves, startprob=START)


def generator(z):
    rates = Q.clip(0) * np.exp(COEF[..., 0] * z)
    return rates - np.diag(rates.sum(axis=1))


def test_every_path_by_enumeration():
    model, shuffled = given(covariates=["z"], coef=COEF), VISITS.sample(frac=1, random_state=1)
    matrices = [expm(generator(z) * t) for z, t in zip(VISITS.z, np.diff(VISITS.t), strict=False)]
    paths = np.array(list(itertools.product(range(3), repeat=6)))
    joint = START[paths[:, 0]] * norm.pdf(VISITS.x.to_numpy(), MEANS[paths]).prod(axis=1)
    for row, matrix in enumerate(matrices):
        joint *= matrix[paths[:, row], paths[:, row + 1]]
    for table in (shuffled, pl.from_pandas(shuffled)):
        assert model.score(table) == pytest.approx(np.log(joint.sum()), rel=1e-12)
        assert_array_equal(model.predict(table), paths[joint.argmax()][shuffled.index])
    assert_allclose(model.transition_matrices(VISITS)[1:], matrices, atol=1e-13)
    assert_allclose(list(map(model.stream().update, VISITS.itertuples())), model.filter(VISITS))
    assert model.transitions_.terms_ == ["z"]


def test_attributes():
    model = given()
    assert_allclose(model.intensities_, Q)
    assert_allclose(model.transitions_.intensities_, Q)
    assert_allclose(model.transmat_, expm(Q))
    assert_allclose(model.expected_durations(), -1 / Q.diagonal())
    assert_allclose(model.stationary_distribution(), expm(Q * 500)[0])
    assert "Intensities" in str(model.summary())
    assert not hasattr(hmmrs.GaussianHMM(2).fit(VISITS.x), "intensities_")


@pytest.mark.parametrize(
    ("unit", "days"), [(None, 1), ("12h", 0.5), (pd.Timedelta(weeks=1), 7), ("year", 365.25)]
)
def test_dates_count_in_units(unit, days):
    dated = VISITS.assign(
        t=pd.Timestamp("2020", tz="Europe/Paris") + pd.to_timedelta(VISITS.t * days, "D")
    )
    assert given(unit=unit).score(dated) == pytest.approx(given().score(VISITS))
    assert given(unit=days).score(VISITS.assign(t=VISITS.t * days)) == pytest.approx(
        given().score(VISITS)
    )


def test_forecasts_at_given_times():
    model, times = given(), np.array([20.0, 20.5, 23.0])

    def expected(rows, times):
        last = model.filter(rows)[-1]
        return [last @ expm(Q * (time - rows.t.max())) for time in times]

    stream = model.stream()
    stream.extend(VISITS)
    for future in (times, list(times), {"t": times}, pd.DataFrame(index=pd.Index(times, name="t"))):
        assert_allclose(
            model.forecast(VISITS, 3, future=future).state_proba, expected(VISITS, times)
        )
        assert_allclose(stream.forecast(future=future).state_proba, expected(VISITS, times))
    assert_allclose(model.forecast(VISITS, 2).state_proba, expected(VISITS, VISITS.t[5] + [1, 2]))
    both = VISITS.assign(id=list("babbaa"))
    own = pd.DataFrame({"id": list("abab"), "t": [30, 40, 31, 44]})
    for at, name in enumerate("ba"):
        rows = both[both.id == name]
        found = model.forecast(both, 3, groups="id", future=times)[at]
        assert_allclose(found.state_proba, expected(rows, times))
        found = model.forecast(both, 2, groups="id", future=own)[at]
        assert_allclose(found.state_proba, expected(rows, own.t[own.id == name]))
    with pytest.raises(ValueError, match="row 0 of future is in the past"):
        model.forecast(VISITS, future=[0.1])


def test_a_forecast_holds_the_last_covariates():
    model = given(covariates=["z"], coef=COEF)
    first = model.filter(VISITS)[-1] @ expm(generator(VISITS.z[5]) * (20 - VISITS.t[5]))
    for z, future in [(VISITS.z[5], {"t": [20, 22]}), (3, {"t": [20, 22], "z": [3, None]})]:
        found = model.forecast(VISITS, 2, future=future).state_proba
        assert_allclose(found, [first, first @ expm(2 * generator(z))])


def test_a_sample_can_be_fitted(tmp_path):
    times = np.random.default_rng(2).exponential(0.5, 6000).cumsum()
    X, _ = given().sample(6000, 0, future={"t": times})
    assert_array_equal(X[:, 1], times)
    model = clone(hmmrs.GaussianHMM(3, time=1, transitions=ContinuousTransitions())).fit(X)
    assert_allclose(model.intensities_, Q, atol=0.12)
    assert_array_equal(given().sample(4, 0)[0][:, 1], range(4))
    model.save(tmp_path / "model")
    for copy in (hmmrs.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert copy.score(X) == model.score(X)


def test_the_time_to_a_state_is_in_units():
    means = np.append(np.linalg.solve(-Q[:2, :2], np.ones(2)), 0)
    assert_allclose(given().time_to(VISITS, 2), given().filter(VISITS) @ means)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"time": None}, "needs time="),
        ({"step": 1}, "step does not combine"),
        ({"endprob": "fit"}, "endprob .* does not combine"),
        ({"order": 2}, "order=2 does not combine"),
        ({"durations": hmmrs.Poisson()}, "does not combine with durations"),
        ({"transmat": np.eye(3)}, "transmat does not combine"),
        ({"transitions__intensities": expm(Q)}, "rates, not probabilities"),
        ({"transitions__coef": COEF}, "coef needs covariates"),
        ({"transitions__exact": [7]}, "exact names 7"),
        ({"transitions__unit": "1D"}, "unit is 1 day but the times are numbers"),
    ],
)
def test_what_cannot_work_is_refused(changes, message):
    with pytest.raises(ValueError, match=message):
        given().set_params(**changes).fit(VISITS)


OBSERVED = np.array(
    [[0, 0.25, 0, 0.25], [0.166, 0, 0.166, 0.166], [0, 0.25, 0, 0.25], [0, 0, 0, 0]]
)
HIDDEN = np.array([[0, 0.148, 0, 0.0171], [0, 0, 0.202, 0.081], [0, 0, 0, 0.126], [0, 0, 0, 0]])
MISREAD = np.array([[0.9, 0.1, 0, 0], [0.1, 0.8, 0.1, 0], [0, 0.1, 0.9, 0], [0, 0, 0, 1]])
FIRST = {"time": "years", "startprob": [1, 0, 0, 0], "state_names": [1, 2, 3, 4]}


def observed(topology=OBSERVED > 0, **options):
    moves = ContinuousTransitions(exact=[4], **options)
    return HMM(4, {}, time="years", topology=topology, transitions=moves, pseudocount=0)


def test_msm_at_given_values(reference):
    cav = reference("cav")
    for exact, expected in [([4], 4908.81676837903), ([], 4833.00640639644)]:
        model = HMM(4, {}, transitions=ContinuousTransitions(OBSERVED, exact=exact), **FIRST)
        assert -2 * model.score(cav, "state", groups="PTNUM") == pytest.approx(expected, abs=1e-7)
    family = hmmrs.Categorical(emissionprob=MISREAD, symbols=[1, 2, 3, 4])
    model = HMM(4, {"state": family}, transitions=ContinuousTransitions(HIDDEN, exact=[4]), **FIRST)
    assert -2 * model.score(cav, groups="PTNUM") == pytest.approx(4296.9155995778, abs=1e-7)


@pytest.mark.filterwarnings("ignore::hmmrs.BoundaryWarning")
@pytest.mark.parametrize("library", [pd.DataFrame, pl.from_pandas])
def test_msm_observed_from_the_default_start(reference, library, tmp_path):
    cav = reference("cav").sample(frac=1, random_state=0)
    model = observed().fit(library(cav), y="state", groups="PTNUM")
    assert -2 * model.log_likelihood_ == pytest.approx(3968.797893, abs=1e-3)
    rates = [0.12787, 0.04250, 0.22512, 0.34261, 0.04021, 0.13062, 0.30648]
    assert_allclose(model.intensities_[OBSERVED > 0], rates, atol=1e-4)
    assert_allclose(model.expected_durations(), [5.869552, 1.644897, 2.287819, np.inf], rtol=1e-3)
    errors = model.standard_errors(cav)["transitions.intensities"]
    for move, interval in [((0, 1), (0.11135, 0.14684)), ((2, 3), (0.23822, 0.39429))]:
        rate = model.intensities_[move]
        found = rate * np.exp(np.array([-1.96, 1.96]) * errors[move] / rate)
        assert_allclose(found, interval, atol=2e-4)
    ahead = model.forecast({"years": [0], "state": [1]}, future=[10]).state_proba
    assert_allclose(ahead, [[0.30941, 0.09750, 0.08787, 0.50522]], atol=1e-4)
    model.reorder([3, 2, 1, 0]).save(tmp_path / "model")
    loaded = hmmrs.load(tmp_path / "model")
    assert loaded.transitions_.exact == [4]
    assert loaded.score(cav) == pytest.approx(model.log_likelihood_)
    loaded.set_params(warm_start=True).fit(cav)
    assert loaded.log_likelihood_ == pytest.approx(model.log_likelihood_)


def test_msm_from_an_array(reference):
    cav = reference("cav")
    model = observed().set_params(time=0)
    model.fit(cav[["years"]].to_numpy(), cav.state.to_numpy(), groups=cav.PTNUM.to_numpy())
    assert -2 * model.log_likelihood_ == pytest.approx(3968.797893, abs=1e-3)


def test_msm_on_sex(reference):
    cav = reference("cav").replace({"sex": {0: "m", 1: "w"}})
    with pytest.warns(hmmrs.BoundaryWarning, match="'sex=w' that runs toward infinity"):
        model = observed(covariates=["sex"]).fit(cav, y="state", groups="PTNUM")
    assert -2 * model.log_likelihood_ == pytest.approx(3954.777004, abs=2e-3)
    ratios = [0.5633, 1.1290, 1.2906, 1.0766, 0, 1.0966, 2.4135]
    assert_allclose(np.exp(model.transitions_.coef_[OBSERVED > 0, 0]), ratios, atol=5e-3)
    assert "sex=w" in str(model.summary())


def test_a_covariate_far_from_zero_changes_nothing(reference, tmp_path):
    cav = reference("cav")
    near = observed(covariates=["dage"]).fit(cav, y="state", groups="PTNUM")
    far = observed(covariates=["dage"]).fit(
        cav.eval("dage = dage + 1e6"), y="state", groups="PTNUM"
    )
    assert far.log_likelihood_ == pytest.approx(near.log_likelihood_, abs=1e-3)
    far.save(tmp_path / "model")
    assert_allclose(hmmrs.load(tmp_path / "model").transmat_, near.transmat_, atol=1e-3)
    again = HMM(4, {}, transitions=far.transitions_, **FIRST)
    score = again.score(cav.eval("dage = dage + 1e6"), "state", groups="PTNUM")
    assert score == pytest.approx(far.log_likelihood_)


def misread():
    family = hmmrs.Categorical(emissionprob=MISREAD, symbols=[1, 2, 3, 4])
    moves = ContinuousTransitions(exact=[4])
    return HMM(4, {"state": family}, topology=HIDDEN > 0, transitions=moves, pseudocount=0, **FIRST)


def test_msm_misread(reference):
    model = misread().fit(reference("cav"), groups="PTNUM")
    assert -2 * model.log_likelihood_ == pytest.approx(3951.829199, abs=1e-3)
    rates = [0.10136, 0.04068, 0.22675, 0.03394, 0.30845]
    assert_allclose(model.intensities_[HIDDEN > 0], rates, atol=1e-4)


def test_msm_misread_with_the_first_states_known(reference):
    cav = reference("cav")
    cav = cav.assign(
        known=cav.state.where(cav.firstobs == 1), state=cav.state.mask(cav.firstobs == 1)
    )
    model = misread().fit(cav, y="known", groups="PTNUM")
    assert -2 * model.score(cav, "known") == pytest.approx(3933.7379, abs=1e-3)
    rates = [0.08963, 0.04136, 0.25864, 0.03331, 0.30758]
    assert_allclose(model.intensities_[HIDDEN > 0], rates, atol=2e-4)
    table = model.emissions_["state"].emissionprob_
    assert_allclose(
        table[[0, 1, 1, 2], [1, 0, 2, 1]], [0.0269, 0.17491, 0.06318, 0.1151], atol=2e-4
    )
    assert model.predict(cav, "known")[cav.PTNUM == 100103].tolist() == [1, 1, 2, 3, 3, 3, 3, 4]


def test_a_stream_of_observed_states(reference, tmp_path):
    cav = reference("cav")
    model = observed().fit(cav, y="state", groups="PTNUM")
    rows = cav[cav.PTNUM == 100103].astype({"state": object})
    rows.iloc[2:5, rows.columns.get_loc("state")] = pd.array([None, {2, 3}, None], object)
    stream = model.stream()
    found = [stream.update(row) for row in rows[:4].to_dict("records")]
    stream.save(tmp_path / "stream")
    stream = hmmrs.load(tmp_path / "stream")
    found.append(stream.update(rows.state.iloc[4], time=rows.years.iloc[4]))
    found.append(stream.update(rows.state.iloc[5], time=rows.years.iloc[5]))
    assert stream.time_to(4) == pytest.approx(model.time_to(rows, 4)[5])
    assert_allclose(stream.forecast(2).state_proba, model.forecast(rows[:6], 2).state_proba)
    assert_allclose([*found, *stream.extend(rows[6:])], model.filter(rows), atol=1e-12)
    assert stream.log_likelihood == pytest.approx(model.score(rows))


def fitted_to(cav, **options):
    model = HMM(4, {}, transitions=ContinuousTransitions(exact=[4], **options), **FIRST)
    return model.fit(cav, y="state", groups="PTNUM")


@pytest.mark.parametrize("shift", [300, 1960])
def test_the_errors_of_slopes_have_no_origin(reference, shift):
    cav = reference("cav")
    errors, stays = [], []
    for own in (0, shift):
        X = cav.assign(dage=cav.dage + own)
        model = fitted_to(X, intensities=OBSERVED, covariates=["dage"])
        errors.append(model.standard_errors(X)["transitions.coef"])
        stays.append(model.intervals(X, at={"dage": 40 + own})["expected_durations"])
    # This is msm's.
    assert errors[0][0, 1, 0] == pytest.approx(0.00614, abs=1e-5)
    assert_allclose(errors[1], errors[0], 2e-3)
    assert_allclose(stays[1], stays[0], 2e-3)


@pytest.mark.parametrize("factor", [1e-4, 50, 1500])
def test_given_intensities_in_the_wrong_unit_lead_to_the_maximum(reference, factor):
    model = fitted_to(reference("cav"), intensities=factor * OBSERVED)
    assert -2 * model.log_likelihood_ == pytest.approx(3968.797893, abs=1e-3)


@pytest.mark.parametrize(
    ("last", "message"), [(None, "nothing is observed in .*row 2"), ({3, 4}, "both an exact state")]
)
def test_doubt_about_an_exact_entry_is_refused(last, message):
    model = HMM(4, {}, transitions=ContinuousTransitions(OBSERVED, exact=[4]), **FIRST)
    X = pd.DataFrame({"years": [0, 2, 5.0]})
    for call in (model.score, model.fit, model.standard_errors):
        with pytest.raises(ValueError, match=message):
            call(X, [1, 2, last])
    rates = OBSERVED - np.diag(OBSERVED.sum(axis=1))
    assert model.score(X, [1, None, {1, 2, 3}]) == pytest.approx(
        np.log(expm(5 * rates)[0, :3].sum())
    )


def test_a_column_that_marks_exact_entries_is_data(reference, tmp_path):
    cav = reference("cav")
    marker = np.random.default_rng(0).normal(-2 * cav.state).astype(float)
    is_dead = cav.state == 4
    X = cav.assign(fev=np.where(is_dead, np.nan, marker), dead=cav.state.where(is_dead))
    family = hmmrs.Gaussian(means=[-2, -4, -6, 0], covars=1)
    moves = ContinuousTransitions(HIDDEN, exact=[4])
    model = HMM(4, {"fev": family}, transitions=moves, **FIRST).fit(X, y="dead", groups="PTNUM")
    model.save(tmp_path / "model")
    model = hmmrs.load(tmp_path / "model")
    assert model.log_likelihood_ == pytest.approx(model.score(X, y="dead"))
    assert model.score(X) == model.score(X, y="dead")
    assert_array_equal(model.predict(X) == 4, is_dead)
    first = X[X.PTNUM[0] == X.PTNUM]
    assert_allclose(list(map(model.stream().update, first.itertuples())), model.filter(first))


def test_what_would_depend_on_the_times_of_a_forecast_is_refused():
    with pytest.raises(ValueError, match="between the times"):
        given().forecast(VISITS, 3).reached(1)
    with pytest.raises(ValueError, match="the time is a covariate"):
        given(covariates=["t"], coef=COEF / 10).forecast(VISITS, 3)
    with pytest.raises(ValueError, match="'Z', which the model does not read"):
        given(covariates=["z"], coef=COEF).forecast(VISITS, future={"t": [99], "Z": [1]})


def test_text_labels_need_an_order_beside_given_moves():
    X, y = pd.DataFrame({"t": range(6)}), ["well", "well", "mild", "severe", "mild", "well"]
    neighbours = np.array([[0, 1, 0], [1, 0, 1], [0, 1, 0]])
    with pytest.raises(ValueError, match="list them in that order as state_names"):
        HMM(3, {}, time="t", transitions=ContinuousTransitions(neighbours)).fit(X, y)
    with pytest.warns(hmmrs.StateOrderWarning, match="labels of y were sorted"):
        HMM(3, {}, transmat=(1 + neighbours) / (3 + neighbours.sum(axis=1))[:, None]).fit(X, y)


def panel(model, visits=8):
    rng, tables = np.random.default_rng(0), []
    for person in range(150):
        rows = model.sample(visits, person, future=rng.exponential(1, visits).cumsum())[0]
        tables.append(pd.DataFrame(rows, columns=model.feature_names_in_).assign(id=person))
    return pd.concat(tables, ignore_index=True)


def test_intervals_do_not_depend_on_the_unit_of_time():
    table, found = panel(given()), []
    for unit in (1, 3e16):
        rows = table.assign(t=table.t * unit)
        model = given().set_params(transitions=ContinuousTransitions(Q / unit))
        ends = model.fit(rows, groups="id").intervals(rows)["transitions.intensities"]
        found.append(np.multiply(ends, unit)[:, 0, 1])
    assert_allclose(*found, rtol=1e-2)


def test_a_time_that_is_a_covariate_is_not_held_still():
    model = given(covariates=["t"], coef=0.3 * COEF)
    model.fit(table := panel(model), groups="id")
    past, last = table[:8], table.t[7]
    for call in (lambda: model.time_to(past, 2), lambda: model.stream().time_to(2)):
        with pytest.raises(ValueError, match="the time is one of them"):
            call()
    with pytest.raises(ValueError, match=r"row 0 of future is 20 after.*add the times between"):
        model.forecast(past, future={"t": [last + 20]})
    times = last + np.arange(1.0, 21)
    blank = pd.concat([past, pd.DataFrame({"t": times, "id": 0})])
    assert_allclose(model.forecast(past, future={"t": times}).state_proba, model.filter(blank)[8:])


def test_a_misspelt_time_in_the_future_is_refused():
    with pytest.raises(ValueError, match=r"column 'T'.*lacks the column 't'"):
        given(covariates=["z"], coef=COEF).forecast(VISITS, future={"T": [50], "z": [0]})


def test_stays_too_short_for_the_rows_are_warned_of():
    table = pd.DataFrame({"x": rng.normal([0, 9] * 100), "t": range(200)})
    model = HMM(2, {"x": hmmrs.Gaussian()}, time="t", transitions=ContinuousTransitions())
    with pytest.warns(hmmrs.BoundaryWarning, match="run toward infinity"):
        model.fit(table)
