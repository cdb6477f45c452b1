"""`hmmrs.compat.hmm` agrees with hmmlearn, except where the migration page says otherwise."""

import copy
import inspect
import pickle

import numpy as np
import pandas as pd
import pytest
from hmmlearn import hmm as theirs
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, KFold

import hmmrs
from hmmrs.compat import base, hmm

LENGTHS = [150, 1, 249]
CHAIN = {"startprob_": [0.6, 0.4], "transmat_": [[0.8, 0.2], [0.3, 0.7]]}
MEANS = np.array([[0.0, 1, -1], [2, -1, 1]])
MATRIX = np.array([[1, 0.3, 0], [0.3, 2, -0.2], [0, -0.2, 1.5]])
COVARS = {
    "spherical": [1.0, 2.0],
    "diag": [[1, 2, 1.5], [2, 1, 0.7]],
    "tied": MATRIX,
    "full": [MATRIX, MATRIX / 2],
}
TABLE = [[0.6, 0.3, 0.1], [0.1, 0.2, 0.7]]


def gaussian(kind):
    return "GaussianHMM", {"covariance_type": kind}, {"means_": MEANS, "covars_": COVARS[kind]}


def mixture(kind):
    covars = [MATRIX, MATRIX / 2] if kind == "tied" else [COVARS[kind]] * 2
    means = np.stack([3 * MEANS, 3 * MEANS + [5, 5, 0]], axis=1)
    values = {"means_": means, "covars_": covars, "weights_": [[0.4, 0.6], [0.7, 0.3]]}
    return "GMMHMM", {"covariance_type": kind, "n_mix": 2}, values


CASES = {
    **{f"gaussian {kind}": gaussian(kind) for kind in COVARS},
    **{f"mixture {kind}": mixture(kind) for kind in COVARS},
    "categorical": ("CategoricalHMM", {}, {"emissionprob_": TABLE}),
    "multinomial": ("MultinomialHMM", {"n_trials": 4}, {"emissionprob_": TABLE}),
    "poisson": ("PoissonHMM", {}, {"lambdas_": [[1.0, 4.0], [5.0, 0.5]]}),
}
EXACT_STEPS = [case for case in CASES if not case.startswith("mixture")]


def build(module, case, **options):
    name, arguments, values = CASES[case]
    if name == "GaussianHMM":
        options.setdefault("covars_prior", 0)
    model = getattr(module, name)(2, **{"init_params": ""} | arguments | options)
    for attribute, value in (CHAIN | values).items():
        setattr(model, attribute, np.array(value, float))
    return model


def data(case):
    return build(hmm, case).sample(sum(LENGTHS), random_state=3)[0]


def fit_both(case, tolerance=1e-8, **options):
    ours, expected = (
        build(each, case, **options).fit(data(case), LENGTHS) for each in (hmm, theirs)
    )
    for attribute in CHAIN | CASES[case][2]:
        wanted = getattr(expected, attribute)
        if (case, attribute) == ("gaussian spherical", "covars_"):
            wanted = wanted[:: MEANS.shape[1]]
        assert_allclose(getattr(ours, attribute), wanted, atol=tolerance, err_msg=attribute)
    return ours, expected


@pytest.mark.parametrize("name", sorted({name for name, _, _ in CASES.values()}))
def test_constructors_have_hmmlearns_signatures(name):
    def described(module):
        parameters = inspect.signature(getattr(module, name)).parameters.values()
        unit_free = ("min_covar", "covars_prior")
        return [(p.name, p.kind, p.name in unit_free or p.default) for p in parameters]

    assert described(hmm) == described(theirs)


@pytest.mark.parametrize("case", CASES)
def test_queries_agree(case):
    X, ours, expected = data(case), build(hmm, case), build(theirs, case)
    assert_allclose(ours.score(X, LENGTHS), expected.score(X, LENGTHS), rtol=1e-12)
    for found, wanted in zip(ours.score_samples(X), expected.score_samples(X), strict=True):
        assert_allclose(found, wanted, atol=1e-9)
    for algorithm in base.DECODER_ALGORITHMS:
        (score, path), wanted = (m.decode(X, LENGTHS, algorithm) for m in (ours, expected))
        assert_allclose(score, wanted[0], rtol=1e-10)
        assert_array_equal(path, wanted[1], strict=True)
    assert_allclose(ours.get_stationary_distribution(), expected.get_stationary_distribution())
    assert ours.n_features == expected.n_features
    for found, wanted in zip(ours.sample(5), expected.sample(5), strict=True):
        assert (found.shape, found.dtype) == (wanted.shape, wanted.dtype)
    assert ours.to_native().score(X) == ours.score(X)


@pytest.mark.parametrize("case", EXACT_STEPS)
@pytest.mark.parametrize("stopping", [{"n_iter": 3, "tol": -np.inf}, {"n_iter": 200, "tol": 1e-3}])
def test_fits_agree_step_for_step(case, stopping):
    ours, expected = fit_both(case, **stopping)
    assert_allclose(ours.monitor_.history, expected.monitor_.history, rtol=1e-10)
    assert (ours.monitor_.iter, ours.monitor_.converged) == (expected.monitor_.iter, True)
    X = data(case)
    assert_allclose([ours.aic(X), ours.bic(X)], [expected.aic(X), expected.bic(X)])


@pytest.mark.parametrize("params", ["", "s", "t", "m", "mc"])
def test_params_freezes_the_rest(params):
    fit_both("gaussian full", params=params)


@pytest.mark.parametrize("kind", COVARS)
def test_gaussian_priors_agree(kind):
    prior = {"tied": MATRIX, "full": 0.5, "diag": np.array([1.0, 2, 3]), "spherical": 4.0}[kind]
    priors = {"means_prior": MEANS + 1, "means_weight": 7, "covars_prior": prior}
    priors |= {"covars_weight": 9, "startprob_prior": 3, "transmat_prior": 1 + 4 * np.eye(2)}
    fit_both(f"gaussian {kind}", n_iter=4, tol=-np.inf, **priors)


def test_categorical_prior_agrees():
    fit_both("categorical", n_iter=4, tol=-np.inf, emissionprob_prior=np.array([1, 5, 2.5]))


@pytest.mark.parametrize("kind", COVARS)
def test_mixture_priors_agree_at_the_fixed_point(kind):
    prior = 2 * np.eye(3) if kind in ("tied", "full") else 2.0
    priors = {"means_prior": 1.0, "means_weight": 0.5, "weights_prior": 3.0}
    priors |= {"covars_prior": prior, "covars_weight": 4.0}
    fit_both(f"mixture {kind}", 1e-6, n_iter=40, tol=-np.inf, **priors)


def test_poisson_prior_is_the_conjugate_one():
    X = np.array([[3], [0], [7], [2]])
    model = hmm.PoissonHMM(lambdas_prior=8, lambdas_weight=6).fit(X)
    assert_allclose(model.lambdas_, [[(8 + 12) / (6 + 4)]])


def test_dirichlet_prior_below_one_warns_and_is_flat():
    X = data("poisson")
    with pytest.warns(hmmrs.HMMWarning, match="transmat_prior is below 1"):
        model = build(hmm, "poisson", transmat_prior=0.2).fit(X)
    assert_array_equal(model.transmat_, build(hmm, "poisson").fit(X).transmat_)


@pytest.mark.parametrize("case", CASES)
def test_fit_from_scratch_repeats_and_leaves_the_arguments(case):
    name, arguments, _ = CASES[case]
    model = getattr(hmm, name)(2, n_iter=100, random_state=0, **arguments)
    before, X = model.get_params(), data(case)
    assert model.fit(X, LENGTHS).score(X, LENGTHS) > build(hmm, case).score(X, LENGTHS)
    assert model.get_params() == before
    for twin in (clone(model).fit(X, LENGTHS), pickle.loads(pickle.dumps(model))):
        assert twin.score(X) == model.score(X)


@pytest.mark.parametrize("kind", COVARS)
def test_units_do_not_change_a_fit(kind):
    X = data(f"gaussian {kind}")
    large, small = (hmm.GaussianHMM(2, kind, random_state=0).fit(X * unit) for unit in (1, 1e-5))
    assert_allclose(small.covars_ * 1e10, large.covars_, rtol=1e-6)


def test_min_covar_is_a_floor():
    model = hmm.GaussianHMM(2, min_covar=9, random_state=0).fit(data("gaussian diag"))
    assert_allclose(model.covars_, [9 * np.eye(3)] * 2)


def test_variances_are_right_about_frozen_means():
    X = np.random.default_rng(0).normal(1000, 1, (500, 1))
    model = hmm.GaussianHMM(params="c", init_params="stc")
    model.means_ = [[1000.0]]
    assert_allclose(model.fit(X).covars_, [[[np.mean((X - 1000) ** 2)]]])


def test_state_without_data_stays_usable():
    model, X = build(hmm, "gaussian diag"), data("gaussian diag")
    model.means_[1] = 1e6
    assert np.isfinite(model.fit(X).score(X))
    assert_allclose(model.transmat_.sum(axis=1), 1)


def test_criteria_count_free_parameters():
    model, X = build(hmm, "mixture diag", params="tmw"), data("mixture diag")
    assert_allclose(model.aic(X) + 2 * model.score(X), 2 * (2 + 12 + 2))


def test_edits_in_place_take_effect():
    X = data("gaussian full")
    ours, expected = fit_both("gaussian full")
    for model in (ours, expected):
        model.score(X)
        model.means_[0] += 1
        model.covars_[1] *= 2
    assert_allclose(ours.score(X), expected.score(X))


@pytest.mark.parametrize("kind", COVARS)
def test_covars_can_be_assigned_as_they_are_read(kind):
    model = build(hmm, f"gaussian {kind}")
    read = model.covars_
    model.covars_ = read
    assert_array_equal(model.covars_, read)
    assert read.shape == (2, 3, 3)
    with pytest.raises(ValueError, match="covars"):
        model.covars_ = -np.array(COVARS[kind])


def test_sampling():
    model = build(hmm, "categorical", random_state=5)
    assert_array_equal(model.sample(50)[0], model.sample(50)[0])
    assert {model.sample(2, seed, currstate=1)[1][0] for seed in range(30)} == {1}
    assert_array_equal(model.startprob_, CHAIN["startprob_"])


def test_no_random_state_follows_numpys_seed():
    def draw(seed):
        np.random.seed(seed)  # noqa: NPY002
        return build(hmm, "poisson").sample(20)[0].tolist()

    assert draw(1) == draw(1) != draw(2)


def test_later_changes_to_stopping_are_honoured():
    model = build(hmm, "poisson", n_iter=2).set_params(n_iter=25, tol=-1)
    assert model.fit(data("poisson")).monitor_.iter == 25


def test_custom_monitor_decides_when_to_stop():
    class AfterThree(base.ConvergenceMonitor):
        converged = property(lambda self: self.iter == 3)

    X, model = data("poisson"), build(hmm, "poisson", n_iter=50)
    model.monitor_ = AfterThree(1e9, 50, False)
    assert_allclose(model.fit(X).lambdas_, build(hmm, "poisson", n_iter=3, tol=0).fit(X).lambdas_)


def test_verbose_prints_each_update(capsys):
    X = data("poisson")
    loud, quiet = (build(hmm, "poisson", verbose=verbose).fit(X) for verbose in (True, False))
    printed = [float(line.split()[1]) for line in capsys.readouterr().err.splitlines()]
    assert_allclose(printed, quiet.monitor_.history)
    assert_allclose(loud.lambdas_, quiet.lambdas_)


def test_symbols_keep_their_numbers():
    model = hmm.CategoricalHMM().fit([[1], [4], [4], [1]])
    assert_allclose(model.emissionprob_, [[0, 0.5, 0, 0, 0.5]])
    assert model.fit([[6], [0]]).n_features == 7


def test_grid_search_picks_the_number_of_states():
    search = GridSearchCV(hmm.PoissonHMM(random_state=0), {"n_components": [1, 2]}, cv=KFold(2))
    assert search.fit(data("poisson")).best_params_ == {"n_components": 2}


def test_reordered_columns_are_refused():
    frame = pd.DataFrame(data("poisson"), columns=["a", "b"])
    model = hmm.PoissonHMM(2, random_state=0).fit(frame, LENGTHS)
    assert model.score(frame) == model.score(frame.to_numpy())
    with pytest.raises(ValueError, match="in that order"):
        model.score(frame[["b", "a"]])


@pytest.mark.parametrize(
    ("case", "options", "X", "lengths", "message"),
    [
        ("poisson", {}, [[1]] * 4, None, "1 columns but the model expects 2|shape"),
        ("poisson", {}, [[1, 2]] * 10, [-2, 12], r"lengths\[0\]"),
        ("poisson", {}, [np.ones((2, 2)), np.ones((3, 2))], None, "ragged"),
        ("poisson", {}, np.ones((2, 3, 2)), None, "3 dimensions"),
        ("poisson", {"lambdas_weight": -1}, [[1, 2]], None, "lambdas_weight"),
        ("poisson", {"transmat_prior": [1, 2, 3]}, [[1, 2]], None, "transmat_prior has shape"),
        ("poisson", {"implementation": "fast"}, [[1, 2]], None, "implementation"),
        ("poisson", {"init_params": "l"}, [[9, 9]] * 3 + [[0, -1]], [3, 1], "sequence 1, row 0"),
        ("categorical", {}, [[0], [3]], None, "row 1"),
        ("categorical", {"init_params": "e"}, [[0], [-1]], None, "whole numbers from 0"),
        ("multinomial", {}, [[4, 0, 0], [1, 1, 1]], None, "row 1 of X does not add up"),
        ("multinomial", {}, [[0], [1]], None, "use CategoricalHMM"),
    ],
)
def test_failed_fit_names_the_cause_and_changes_nothing(case, options, X, lengths, message):
    model = build(hmm, case, **options)
    before = copy.deepcopy(vars(model))
    with pytest.raises(ValueError, match=message):
        model.fit(X, lengths)
    np.testing.assert_equal(vars(model) | {"monitor_": 0}, before | {"monitor_": 0})


def test_unfitted_model_says_so():
    model = hmm.GaussianHMM(2)
    assert not hasattr(model, "covars_")
    with pytest.raises(hmmrs.NotFittedError, match="call fit"):
        model.predict([[0.0]])


@pytest.mark.parametrize("case", CASES)
def test_each_state_has_hmmlearns_densities(case):
    X = build(hmm, case).sample(20, 0)[0]
    expected = build(theirs, case)._compute_log_likelihood(X)
    assert_allclose(build(hmm, case)._compute_log_likelihood(X), expected)


@pytest.mark.parametrize("case", CASES)
def test_samples_after_a_seeded_fit_repeat_only_where_hmmlearns_do(case):
    X = build(hmm, case).sample(200, 0)[0]

    def draws(module):
        model = build(module, case, random_state=3, n_iter=1).fit(X)
        return model.sample(30)[0], model.sample(30)[0]

    assert np.array_equal(*draws(hmm)) == np.array_equal(*draws(theirs))
    assert_array_equal(draws(hmm), draws(hmm))


def test_a_multinomial_samples_the_total_that_its_rows_share():
    X = build(hmm, "multinomial").sample(50, 0)[0]
    for trials in (None, np.full(50, 4)):
        model = build(hmm, "multinomial", n_trials=trials).fit(X)
        assert model.sample(3)[0].sum(axis=1).tolist() == [4, 4, 4]
    X[0] += 1
    with pytest.raises(ValueError, match="set n_trials"):
        model.set_params(n_trials=None).fit(X).sample()


@pytest.mark.parametrize("lengths", [30, [[10], [20]], [[10, 20]]])
def test_lengths_of_any_shape_are_flattened(lengths):
    X = build(hmm, "poisson").sample(30, 0)[0]
    expected = build(theirs, "poisson").score(X, lengths)
    assert build(hmm, "poisson").score(X, lengths) == pytest.approx(expected)


@pytest.mark.parametrize("case", ["gaussian full", "gaussian tied", "mixture full", "mixture tied"])
def test_a_nearly_symmetric_covariance_is_read_by_its_lower_triangle(case):
    X = build(hmm, case).sample(30, 0)[0]
    models = build(hmm, case), build(theirs, case)
    for model in models:
        model.covars_ = CASES[case][2]["covars_"] * (1 + 5e-6 * np.tri(3, k=-1))
    assert models[0].score(X) == pytest.approx(models[1].score(X), rel=1e-12)


def test_a_clone_of_a_subclass_has_its_arguments_and_those_it_passes_on():
    class Named(hmm.PoissonHMM):
        def __init__(self, name="", **options):
            super().__init__(**options)
            self.name = name

    twin = clone(Named("kept", n_iter=7))
    assert (twin.name, twin.n_iter) == ("kept", 7)


def test_too_many_states_are_refused_before_a_matrix_is_made():
    with pytest.raises(ValueError, match="n_components is 1000000"):
        hmm.GaussianHMM(10**6).covars_ = [[1.0]]
