"""Masks, ties and bounds, against a general optimiser on the same likelihood."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize

import hmmrs
from family_oracle import FAMILIES
from hmmrs import HMM, GaussianHMM

CHAIN = {"startprob": [0.5, 0.5], "transmat": [[0.9, 0.1], [0.2, 0.8]]}
EXACT = {"pseudocount": 0, "tol": 1e-10}
TRUTH = GaussianHMM(means=[0, 3], covars=[1, 2], **CHAIN)
X = TRUTH.sample(600, 0)[0]


def peak(model_of, start, bounds=None, data=X):
    """The best values and score that SciPy finds for a function from free values to a model."""
    options = {"xatol": 1e-7, "fatol": 1e-9, "maxfev": 20_000}
    found = optimize.minimize(
        lambda free: -model_of(*free).score(data),
        start,
        method="Nelder-Mead",
        bounds=bounds,
        options=options,
    )
    return found.x, -found.fun


def two_states(low, high, first, second, leave, back):
    transmat = [[1 - leave, leave], [back, 1 - back]]
    return GaussianHMM(
        means=[low, high], covars=[first, second], startprob=[0.5] * 2, transmat=transmat
    )


ANY, SPREAD, CHANCE = (None, None), (0.01, None), (1e-3, 0.999)
GAUSSIAN = {
    "a mask": (
        {"fixed": {"startprob": True, "means": [[True], [False]]}},
        lambda *free: two_states(0, *free),
        [(3, ANY), (1, SPREAD), (2, SPREAD), (0.1, CHANCE), (0.2, CHANCE)],
    ),
    "a mask on a probability": (
        {"fixed": {"startprob": True, "transmat": [[False, True], [False, False]]}},
        lambda a, b, c, d, back: two_states(a, b, c, d, 0.1, back),
        [(0, ANY), (3, ANY), (1, SPREAD), (2, SPREAD), (0.2, CHANCE)],
    ),
    "tied variances": (
        {"tied": ["covars"]},
        lambda a, b, shared, *rest: two_states(a, b, shared, shared, *rest),
        [(0, ANY), (3, ANY), (1, SPREAD), (0.1, CHANCE), (0.2, CHANCE)],
    ),
    "tied means": (
        {"tied": ["means"]},
        lambda shared, *rest: two_states(shared, shared, *rest),
        [(0, ANY), (1, SPREAD), (9, SPREAD), (0.1, CHANCE), (0.2, CHANCE)],
    ),
    "a symmetric chain": (
        {"tied": {"transmat": [[0, 1], [1, 2]]}},
        lambda a, b, c, d, shared: two_states(a, b, c, d, shared, shared),
        [(0, ANY), (3, ANY), (1, SPREAD), (2, SPREAD), (0.1, CHANCE)],
    ),
    "equal rows": (
        {"tied": ["transmat"]},
        lambda a, b, c, d, high: two_states(a, b, c, d, high, 1 - high),
        [(0, ANY), (3, ANY), (1, SPREAD), (2, SPREAD), (0.3, CHANCE)],
    ),
    "bounds": (
        {"bounds": {"means": (0.3, None), "covars": (None, 1.5), "transmat": (0.15, None)}},
        two_states,
        [
            (0.3, (0.3, 9)),
            (3, ANY),
            (1, SPREAD),
            (1.5, (0.1, 1.5)),
            (0.15, (0.15, 1)),
            (0.2, (0.15, 1)),
        ],
    ),
}


@pytest.mark.parametrize("name", GAUSSIAN)
def test_the_fit_is_the_constrained_maximum(name):
    options, model_of, free = GAUSSIAN[name]
    model = GaussianHMM(**TRUTH.get_params() | EXACT | {"fixed": "startprob"} | options).fit(X)
    values, best = peak(model_of, *zip(*free, strict=True))
    assert model.log_likelihood_ == pytest.approx(best, abs=1e-5)
    for parameter, expected in model_of(*values).parameters_.items():
        assert_allclose(model.parameters_[parameter], expected, atol=2e-3)
    assert (model.n_parameters_, model.converged_) == (len(free), True)
    assert np.diff(model.history_).min() > -1e-9


def parameters_of(family):
    names = HMM(2, family, **CHAIN).parameters_.keys() - CHAIN.keys()
    return sorted(names)


def with_values(family, name, values):
    is_inner = isinstance(family, hmmrs.Mixture) and name != "weights"
    return type(family)(**family.get_params(deep=False)).set_params(
        **{"family__" * is_inner + name: values}
    )


EVERY_PARAMETER = [(kind, name) for kind in FAMILIES for name in parameters_of(FAMILIES[kind])]


@pytest.mark.parametrize(("kind", "name"), EVERY_PARAMETER)
def test_any_parameter_can_be_shared_by_the_states(kind, name):
    free = HMM(2, FAMILIES[kind], **CHAIN, fixed="startprob", **EXACT)
    data = free.sample(500, 0)[0]
    tied = HMM(2, FAMILIES[kind], **CHAIN, fixed="startprob", tied=[name], **EXACT).fit(data)
    values = tied.parameters_[name]
    if name == "covars" and "tied" in repr(FAMILIES[kind]) and values.ndim == 2:
        assert tied.n_parameters_ == free.n_parameters_
        return
    assert_allclose(values[0], values[1], rtol=1e-12)
    assert tied.n_parameters_ < free.n_parameters_
    # No nearby shared value does better.
    chain = {"startprob": tied.startprob_, "transmat": tied.transmat_}
    for factor in (0.999, 1.001):
        moved = values * factor ** (1 + np.arange(values.shape[-1]) * (name != "covars"))
        if np.allclose(values.sum(axis=-1), 1):
            moved /= moved.sum(axis=-1, keepdims=True)
        rival = HMM(2, with_values(tied.emissions_, name, moved), **chain)
        assert rival.score(data) < tied.log_likelihood_ + 1e-4


def test_tied_covariances_equal_the_tied_type():
    rng = np.random.default_rng(0)
    data = rng.normal(3 * (np.arange(500) // 25 % 2)[:, None], 1, (500, 6)) @ rng.normal(
        size=(6, 6)
    )
    tied, typed = (
        GaussianHMM(2, "full", tied=["covars"]).fit(data),
        GaussianHMM(2, "tied").fit(data),
    )
    assert_allclose(tied.covars_, [typed.covars_] * 2, rtol=1e-5)
    assert tied.n_parameters_ == typed.n_parameters_
    with pytest.warns(hmmrs.BoundaryWarning, match="startprob"):
        errors = [model.standard_errors(data)["covars"] for model in (tied, typed)]
    assert_allclose(errors[0][1], errors[1], rtol=1e-4)


def test_a_fixed_zero_in_a_covariance_leaves_the_rest_at_their_maximum():
    data = np.random.default_rng(0).multivariate_normal(
        [0] * 3, [[2, 1, 0.5], [1, 2, 1], [0.5, 1, 2]], 300
    )
    mask = np.eye(3, k=2, dtype=bool)
    model = GaussianHMM(1, "full", covars=[np.eye(3)], fixed={"covars": mask}, **EXACT).fit(data)
    precision = np.linalg.inv(model.covars_[0])
    slope = precision @ np.cov(data.T, bias=True) @ precision - precision
    assert model.covars_[0, 0, 2] == model.covars_[0, 2, 0] == 0
    assert_allclose(slope[~(mask | mask.T)], 0, atol=1e-5)
    assert model.n_parameters_ == 3 + 5


@pytest.mark.parametrize("origin", [0, 1e6])
def test_a_shared_slope_equals_least_squares_with_an_intercept_for_each_state(origin):
    rng, states = np.random.default_rng(0), np.arange(400) // 40 % 2
    z = rng.normal(size=400)
    frame = pd.DataFrame({"x": rng.normal(30 * states + 2 * z), "z": z + origin})
    family = hmmrs.Regression(covariates=["z"])
    model = HMM(2, {"x": family}, tied={"coef": [[0, 2], [1, 2]], "covars": 0}).fit(frame)
    expected = np.linalg.lstsq(np.c_[1 - states, states, z], frame.x)[0]
    intercepts, found = model.emissions_["x"].coef_[:, 0].T
    assert_allclose([*intercepts + origin * found, found[0]], expected, atol=1e-4)
    assert found[0] == found[1]


def test_the_published_model_of_response_times_with_one_slope(reference):
    frame = reference("speed")
    frame = frame.assign(corr=frame["corr"] == "cor", Pacc=frame.Pacc.shift())
    parts = {"rt": hmmrs.Gaussian(means=[5.5, 6.4]), "corr": hmmrs.Bernoulli(probs=[0.5, 0.9])}
    options = {"startprob": [0, 1], "fixed": {"corr.probs": [True, False]}, "pseudocount": 0}
    model = HMM(2, parts, transitions=hmmrs.LogisticTransitions(["Pacc"]), **options)
    model.fit(frame, lengths=[168, 134, 137])
    assert model.emissions_["corr"].probs_[0] == 0.5
    # The published model also gives the two log odds opposite slopes, so it can do no better.
    assert -250.515061 < model.log_likelihood_ < -248.9722


def test_bounds_keep_degrees_of_freedom_in_a_range():
    model = HMM(2, hmmrs.StudentT(), bounds={"dfs": (2, 6)}, startprob="stationary").fit(X)
    assert_array_equal(model.emissions_.dfs_, [[6], [6]])
    with pytest.warns(hmmrs.BoundaryWarning, match="dfs"):
        errors = model.standard_errors(X)
    assert np.isnan(errors.pop("dfs")).all()
    assert all((values > 0).all() for values in errors.values())
    held = HMM(2, hmmrs.StudentT(dfs=[6, 6]), fixed="dfs", startprob="stationary").fit(X)
    assert model.log_likelihood_ == pytest.approx(held.log_likelihood_, abs=1e-4)


def test_a_shared_spread_that_rests_on_its_floor_does_not_stall_the_fit():
    model = HMM(2, hmmrs.StudentT(), tied=["scales"])
    alone = model.fit(X).emissions_.locs_[:, 0]
    assert model.fit(np.c_[X, np.ones(len(X))]).converged_
    assert_allclose(model.emissions_.locs_[:, 0], alone, atol=0.01)


def test_a_value_that_its_bounds_pin_is_not_counted():
    assert GaussianHMM(2, bounds={"means": (0, 0)}).fit(X).n_parameters_ == 5


def test_durations_can_be_shared_and_bounded():
    truth = GaussianHMM(
        means=[0, 6],
        covars=1,
        startprob=[1, 0],
        transmat=[[0, 1], [1, 0]],
        durations=hmmrs.Poisson(rates=[4, 9]),
    )
    data = truth.sample(1500, 0)[0]
    tied = GaussianHMM(2, durations=hmmrs.Poisson(), tied=["durations.rates"]).fit(data)
    assert_allclose(tied.durations_.rates_, 6.5, atol=0.3)
    assert np.ptp(tied.durations_.rates_) == 0
    bounded = GaussianHMM(2, durations=hmmrs.Poisson(), bounds={"durations.rates": (5, 8)}).fit(
        data
    )
    assert_array_equal(bounded.durations_.rates_.ravel(), [5, 8])


def test_log_odds_can_share_a_slope():
    rng = np.random.default_rng(0)
    future = pd.DataFrame({"z": rng.normal(2000, 1, 1500)})

    def model_of(first, second, slope, **options):
        coef = np.array(
            [[[0, 0], [first - 2000 * slope, slope]], [[second - 2000 * slope, slope], [0, 0]]]
        )
        transitions = hmmrs.LogisticTransitions(["z"], coef)
        family = hmmrs.Gaussian(means=[0, 4], covars=[1, 1])
        return HMM(2, {"x": family}, startprob=[0.5, 0.5], transitions=transitions, **options)

    frame = pd.DataFrame(model_of(-2, -1, 1).sample(1500, 0, future=future)[0], columns=["x", "z"])
    ids = [[[0, 0], [1, 3]], [[2, 3], [0, 0]]]
    options = {"fixed": ["startprob", "means", "covars"], "tied": {"transitions": ids}} | EXACT
    model = model_of(-1, -1, 0, **options).fit(frame)
    values, best = peak(model_of, [-2, -1, 1], data=frame)
    assert (model.n_parameters_, model.log_likelihood_) == (3, pytest.approx(best, abs=1e-5))
    assert_allclose(model.transitions_.coef_[[0, 1], [1, 0], 1], values[2], atol=1e-3)


def test_a_stationary_start_pulls_on_a_tied_chain():
    def model_of(stay, *means):
        transmat = [[stay, 1 - stay, 0], [0.2, 0.6, 0.2], [0, 1 - stay, stay]]
        return GaussianHMM(means=means, covars=1, transmat=transmat, startprob="stationary")

    data = np.array([model_of(0.8, 0, 3, 6).sample(4, seed)[0] for seed in range(80)])
    fixed = {"covars": True, "transmat": [[False] * 3, [True] * 3, [False] * 3]}
    ids = [[0, 1, 2], [3, 4, 5], [6, 7, 0]]
    model = (
        model_of(0.5, 0, 3, 6).set_params(fixed=fixed, tied={"transmat": ids}, **EXACT).fit(data)
    )
    _, best = peak(model_of, [0.8, 0, 3, 6], [CHANCE, ANY, ANY, ANY], data)
    assert (model.n_parameters_, model.log_likelihood_) == (4, pytest.approx(best, abs=1e-5))


def test_a_prior_acts_on_a_shared_value():
    options = {"tied": ["rates"], "pseudocount": {"rates": 50, "rates_sum": 500}}
    counts = np.random.default_rng(0).poisson(3, 100)
    rates = hmmrs.PoissonHMM(2, **options).fit(counts).rates_
    assert_allclose(rates, (counts.sum() + 1000) / 200, rtol=1e-5)


def test_states_that_the_map_treats_alike_are_sorted_and_others_are_not():
    for seed in range(4):
        model = GaussianHMM(2, tied=["covars"], bounds={"means": (-9, 9)}, random_state=seed).fit(X)
        assert model.means_[0] < model.means_[1]
        model = GaussianHMM(2, bounds={"means": ([[2], [-9]], None)}, random_state=seed).fit(X)
        assert_allclose(model.means_.ravel(), [3, 0], atol=0.3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fixed": {"means": [True, False, True]}}, "shape"),
        ({"tied": ["mean"]}, 'no parameter "mean"'),
        ({"tied": {"covars": [True, False]}}, "a whole number for each entry"),
        ({"fixed": {"transmat": [True, False]}}, "could go by state"),
        ({"bounds": {"transmat": ([0.1, 0.2], None)}}, "could go by state"),
        ({"fixed": {"means": [1]}}, "a mask of True and False"),
        ({"bounds": {"means": (1, 0)}}, "no value"),
        ({"bounds": {"covars": (None, -1)}}, "no value"),
        ({"bounds": {"transmat": (0.6, None)}}, "cannot sum to 1"),
        ({"fixed": "means", "bounds": {"means": (1, None)}}, "outside its bounds"),
        ({"fixed": "means", "tied": ["means"]}, "different values"),
        ({"startprob": "stationary", "fixed": "startprob"}, "follows from the transitions"),
    ],
)
def test_constraints_that_cannot_hold_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        GaussianHMM(**TRUTH.get_params() | options).fit(X)
