"""Transitions that depend on covariates."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal

import hmmrs
from chain_oracle import CHAINS, COEF, rows_of
from hmmrs import LogisticTransitions

LOGISTIC = CHAINS["logistic"]
TRUE_COEF = np.array([[[0, 0], [-2, 1.0]], [[-1.5, -0.8], [0, 0]]])


def model_of(transitions, **options):
    return hmmrs.HMM(2, {"x": hmmrs.Gaussian()}, transitions=transitions, **options)


@pytest.fixture(scope="module")
def simulated():
    frame = pd.DataFrame({"z": np.random.default_rng(0).normal(size=4000)})
    truth = hmmrs.HMM(
        emissions={"x": hmmrs.Gaussian(means=[0, 3], covars=[1, 1])},
        startprob=[0.5, 0.5],
        transitions=LogisticTransitions(["z"], TRUE_COEF),
    )
    rows, states = truth.sample(len(frame), 0, future=frame)
    assert_array_equal(rows[:, 1], frame.z)
    return frame.assign(x=rows[:, 0], state=states)


def test_matrices_are_the_softmax_of_each_rows_covariates():
    frame, model = rows_of(20), LOGISTIC.model()
    assert_allclose(model.transition_matrices(frame), LOGISTIC.matrices(frame), rtol=1e-12)
    assert_array_equal(model.transitions_.coef_, COEF)


def test_the_default_fit_recovers_the_coefficients(simulated):
    model = model_of(LogisticTransitions(["z"])).fit(simulated)
    assert_allclose(model.transitions_.coef_, TRUE_COEF, atol=0.3)
    assert model.n_parameters_ == 9


def test_with_known_states_it_is_logistic_regression(simulated):
    model = model_of(LogisticTransitions(["z"]), pseudocount=0).fit(simulated, y="state")
    for state in (0, 1):
        rows = simulated[simulated.state.shift() == state]
        peer = sm.Logit(rows.state != state, sm.add_constant(rows.z)).fit(disp=False)
        assert_allclose(model.transitions_.coef_[state, 1 - state], peer.params, atol=1e-4)


@pytest.mark.parametrize(("scale", "offset"), [(1e-9, 0), (1e12, 0), (3600, 1.7e9), (1, 1e7)])
def test_the_units_of_a_covariate_do_not_matter(simulated, scale, offset):
    plain, scaled = (
        model_of(LogisticTransitions(["z"])).fit(frame[:1000])
        for frame in (simulated, simulated.assign(z=simulated.z * scale + offset))
    )
    assert_allclose(scaled.log_likelihood_, plain.log_likelihood_, atol=1e-3)
    slopes = scaled.transitions_.coef_[..., 1] * scale
    assert_allclose(slopes, plain.transitions_.coef_[..., 1], atol=5e-3)


@pytest.mark.parametrize("pseudocount", ["auto", 0])
def test_perfect_separation_gives_a_finite_fit(simulated, pseudocount):
    states = (simulated.z[:500] > 0).astype(int)
    frame = simulated[:500].assign(x=10 * states + np.random.default_rng(1).normal(size=500))
    with pytest.warns(hmmrs.BoundaryWarning, match="separated"):
        model = model_of(LogisticTransitions(["z"]), pseudocount=pseudocount).fit(frame)
    assert np.isfinite(model.transitions_.coef_).all()
    assert np.diff(model.history_).min() > -1e-8
    taken = model.transition_matrices(frame)[np.arange(1, 500), states[:-1]]
    assert_array_equal(taken.argmax(axis=1), states[1:])
    assert np.isfinite(model.score(frame.assign(z=-frame.z)))


def test_moves_limits_which_odds_have_slopes(simulated):
    model = model_of(LogisticTransitions(["z"], moves=[(0, 1)])).fit(simulated)
    assert model.transitions_.coef_[1, 0, 1] == 0
    assert model.transitions_.coef_[0, 1, 1] == pytest.approx(1, abs=0.2)
    assert model.n_parameters_ == 8
    assert model.reorder([1, 0]).transitions_.moves == [(1, 0)]


def test_fixed_coefficients_stay(simulated):
    model = model_of(LogisticTransitions(["z"], TRUE_COEF), fixed=["transitions"]).fit(simulated)
    assert_array_equal(model.transitions_.coef_, TRUE_COEF)
    assert_allclose(model.emissions_["x"].means_.ravel(), [0, 3], atol=0.1)


@pytest.mark.filterwarnings("ignore:.*separated")
def test_a_topology_rules_moves_out(simulated):
    model = model_of(LogisticTransitions(["z"]), topology="left-right").fit(simulated[:200])
    assert not model.transition_matrices(simulated)[:, 1, 0].any()


def test_only_a_first_row_may_lack_a_covariate():
    frame, model = rows_of(20), LOGISTIC.model()
    gapped = frame.assign(u=frame.u.mask(frame.index.isin([0, 12])))
    assert model.score(gapped, lengths=[12, 8]) == model.score(frame, lengths=[12, 8])
    for call in (model.score, model.predict, model.fit):
        with pytest.raises(ValueError, match=r"row 12\b.*column .u."):
            call(gapped)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"durations": hmmrs.Poisson()}, "LogisticTransitions does not combine with durations"),
        ({"transmat": np.eye(2)}, "transmat does not combine"),
        ({"startprob": "stationary"}, "stationary"),
        ({"stickiness": 2}, "stickiness acts on a plain transmat"),
        ({"topology": [[0, 1], [1, 1]]}, "able to stay"),
        ({"transitions": LogisticTransitions(["z"], np.ones((2, 2, 2)))}, "coef"),
        ({"transitions": LogisticTransitions(["z"], np.zeros((2, 2, 3)))}, "shape"),
        ({"transitions": LogisticTransitions(["z"], moves=[(0, 2)])}, "moves"),
        ({"transitions": LogisticTransitions(["z"], moves=[(0, 1), (1,)])}, "moves"),
        ({"transitions": LogisticTransitions(["absent"])}, "absent"),
    ],
)
def test_what_cannot_work_is_refused_by_name(simulated, options, message):
    with pytest.raises(ValueError, match=message):
        model_of(**{"transitions": LogisticTransitions(["z"])} | options).fit(simulated)
