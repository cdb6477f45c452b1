"""Values far from all others, such as codes for a missing reading."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import hmmrs
from hmmrs import HMM, GaussianHMM

rng = np.random.default_rng(0)
STATES = np.cumsum(rng.random(2000) < 0.03) % 2
CLEAN = rng.normal(np.outer(20 + 3 * STATES, [1, 0]), 0.5)
CODES = [-9999, 99999, 1e12, 9.97e36, -3.4e38]
PLACES = {"one": [700], "scattered": slice(3, None, 17), "an outage": slice(700, 1100)}


def spoiled(code, rows=(700,)):
    X = CLEAN.copy()
    X[rows, 0] = code
    return X


@pytest.mark.parametrize("code", CODES)
@pytest.mark.parametrize("rows", PLACES.values(), ids=PLACES)
@pytest.mark.parametrize(
    "model",
    [GaussianHMM(3), GaussianHMM(3, "full"), GaussianHMM(6, algorithm="variational")],
    ids=["diag", "full", "variational"],
)
def test_a_code_is_named_and_spares_the_other_states(model, rows, code):
    with pytest.warns(hmmrs.DataWarning, match="column 0 has .*make it NaN"):
        model.fit(spoiled(code, rows))
    is_real = abs(model.means_[:, 0]) < 100
    assert_allclose(model.means_[is_real, 0], [20, 23], atol=0.1)
    assert_allclose(model.covars_[is_real].reshape(2, -1)[:, 0], 0.25, rtol=0.15)


@pytest.mark.parametrize(
    ("code", "rows", "message"),
    [
        (-999, PLACES["one"], "column 0 has -999"),
        (-999, PLACES["an outage"], "column 0 has -999"),
        (-200, PLACES["an outage"], "only the value -200 in column 0"),
    ],
)
def test_a_near_code_is_named_by_its_nines_or_its_sign(code, rows, message):
    X = 100 * CLEAN[:, 0] - 1800
    X[rows] = code
    with pytest.warns(hmmrs.DataWarning, match=message):
        GaussianHMM(3).fit(X)


@pytest.mark.parametrize(("idle", "shift"), [(0, 0), (4, 0), (-120, -100), (-50, -21)])
def test_an_idle_level_is_no_code(idle, shift):
    X = CLEAN[:, 0] + shift
    X[700:1100] = idle
    assert GaussianHMM(3).fit(X).means_.min() == pytest.approx(idle)


@pytest.mark.parametrize("digits", [1, 12])
@pytest.mark.parametrize("width", [1, 2])
@pytest.mark.parametrize("family", [hmmrs.Gaussian(), hmmrs.Gaussian("full"), hmmrs.StudentT()])
def test_a_stuck_sensor_is_named_and_the_advice_works(family, width, digits):
    X, model = spoiled(20.3, PLACES["an outage"])[:, :width].round(digits), HMM(3, family)
    with pytest.warns(hmmrs.DataWarning, match="only the value 20.3 in column 0.*stuck"):
        model.fit(X)
    X[PLACES["an outage"], 0] = np.nan
    is_read = ~np.isnan(X[:, 0])
    assert (HMM(2, family).fit(X).predict(X) == STATES)[is_read].mean() > 0.99


@pytest.mark.parametrize("family", [hmmrs.Gaussian("full"), hmmrs.StudentT("full")])
def test_a_logger_that_hangs_twice_is_named(family):
    X = CLEAN.copy()
    X[300:600], X[1200:1500] = X[299], X[1199]
    with pytest.warns(hmmrs.DataWarning, match="stuck"):
        HMM(3, family).fit(X)


@pytest.mark.parametrize("family", [hmmrs.Gaussian("full"), hmmrs.StudentT("full")])
def test_a_state_on_the_line_between_two_stuck_readings_is_named(family):
    X = np.random.default_rng(0).normal(size=(2000, 4)).round(2)
    X[300:600], X[1200:1500] = X[299], X[1199]
    with pytest.warns(hmmrs.DataWarning, match="no spread in some direction.*stuck"):
        HMM(2, family).fit(X)


@pytest.mark.parametrize(
    "X",
    [
        np.minimum(CLEAN[:, 0], 21),
        np.where(STATES, 0, CLEAN[:, 1]),
        np.where(np.arange(2000) // 400 == 1, 50, CLEAN[:, 0] + 60 * STATES),
    ],
    ids=["saturated", "at rest", "a set point of its own"],
)
def test_a_real_level_is_not_taken_for_a_stuck_sensor(X):
    assert GaussianHMM(3).fit(X).covars_.min() < 1e-4


@pytest.mark.parametrize("code", CODES)
def test_heavy_tails_absorb_a_code(code):
    with pytest.warns(hmmrs.DataWarning, match="far from all"):
        model = HMM(2, hmmrs.StudentT()).fit(spoiled(code)[:, 0])
    assert_allclose(model.emissions_.locs_[:, 0], [20, 23], atol=0.1)


def test_a_code_in_a_covariate_is_named_and_is_not_taken_for_separation():
    counts = rng.poisson(np.exp(CLEAN[:, 1] + 2 * STATES))
    table = pd.DataFrame({"count": counts, "heat": CLEAN[:, 1]})
    table.loc[5, "heat"] = -999
    with pytest.warns(hmmrs.HMMWarning) as given:
        HMM(2, {"count": hmmrs.Poisson(covariates=["heat"])}).fit(table)
    assert [str(each.message)[:22] for each in given] == ["column 'heat' has -999"]


def test_a_code_is_found_in_any_part_of_long_data():
    X = np.tile(CLEAN[:, 0], 40)
    X[-7] = 1e30
    with pytest.warns(hmmrs.DataWarning, match="column 0 has 1e\\+30"):
        assert_allclose(GaussianHMM(3).fit(X).means_[:2, 0], [20, 23], atol=0.1)


@pytest.mark.parametrize(
    "X",
    [
        np.where(np.arange(2000) % 400 < 100, 0, CLEAN[:, 0] + 1000),
        CLEAN[:, 1] + 1e4 * STATES,
        CLEAN[:, 1] + 1e4 * (np.arange(2000) > 1980),
    ],
    ids=["switched off", "two far states", "a rare far state"],
)
def test_real_states_that_lie_far_apart_give_no_warning(X):
    is_high = X.max() / 2 < X
    assert_allclose(GaussianHMM(2).fit(X).means_[:, 0], [X[~is_high].mean(), X[is_high].mean()])


@pytest.mark.parametrize("rows", list(PLACES.values())[1:], ids=list(PLACES)[1:])
@pytest.mark.parametrize("value", [0, 15])
def test_a_column_that_is_stuck_in_one_state_converges_with_full_covariances(value, rows):
    X = spoiled(value, rows)
    full, diagonal = (GaussianHMM(3, kind).fit(X) for kind in ("full", "diag"))
    assert_allclose(full.covars_[:, 0, 0], diagonal.covars_[:, 0], rtol=0.01)
    assert 0 < full.log_likelihood_ - diagonal.log_likelihood_ < 5
