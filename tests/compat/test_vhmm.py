"""`compat.vhmm` takes the steps that hmmlearn takes from the same priors and start."""

import copy
import pickle

import numpy as np
import pytest
from hmmlearn import vhmm as theirs
from hmmlearn.tests import test_variational_gaussian as their_tests

import hmmrs
from hmmrs.compat import vhmm

KINDS = ["full", "tied", "diag", "spherical"]
CHAIN = {"startprob": [0.5, 0.3, 0.2], "transmat": np.full((3, 3), 0.05) + 0.85 * np.eye(3)}
LENGTHS = [150, 1, 249]


def numbers(width, rows=400):
    means = np.random.default_rng(0).normal(size=(3, width)) * 2
    return hmmrs.GaussianHMM(means=means, covars=1, **CHAIN).sample(rows, 0)[0]


def symbols(rows):
    table = [[0.7, 0.1, 0.1, 0.1], [0.1, 0.7, 0.1, 0.1], [0.1, 0.1, 0.4, 0.4]]
    return hmmrs.CategoricalHMM(emissionprob=table, **CHAIN).sample(rows, 0)[0].astype(int)


def sides(model):
    return [name for name in vars(model) if name.endswith(("_prior_", "_posterior_"))]


def assert_same_fit(ours, peer):
    assert list(ours.monitor_.history) == pytest.approx(list(peer.monitor_.history), rel=1e-9)
    for name in sides(peer):
        assert np.shape(getattr(ours, name)) == np.shape(getattr(peer, name))
        assert getattr(ours, name) == pytest.approx(getattr(peer, name), rel=1e-6, abs=1e-9), name


@pytest.mark.parametrize("params", ["stmc", "mc", "stm"])
@pytest.mark.parametrize("width", [1, 3])
@pytest.mark.parametrize("kind", KINDS)
def test_a_gaussian_fit_is_hmmlearns(kind, width, params):
    X = numbers(width)
    ours = vhmm.VariationalGaussianHMM(4, kind, n_iter=1, random_state=0).fit(X, LENGTHS)
    options = {"n_iter": 8, "params": params, "init_params": ""}
    peer = theirs.VariationalGaussianHMM(4, kind, **options)
    for name in [*sides(ours), "startprob_", "transmat_", "_covars_"]:
        setattr(peer, name, copy.copy(getattr(ours, name)))
    assert_same_fit(ours.set_params(**options).fit(X, LENGTHS), peer.fit(X, LENGTHS))
    assert ours.covars_ == pytest.approx(peer.covars_)
    assert ours.score(X, LENGTHS) == pytest.approx(peer.score(X, LENGTHS))


# The longer data is compressed, or with more states cut into segments.
@pytest.mark.parametrize(("rows", "states"), [(400, 4), (40_000, 3), (20_000, 9)])
def test_a_categorical_fit_is_hmmlearns_from_the_same_seed(rows, states):
    X = symbols(rows)
    ours, peer = (
        each.VariationalCategoricalHMM(states, n_iter=6, random_state=3, implementation="scaling")
        for each in (vhmm, theirs)
    )
    assert_same_fit(ours.fit(X), peer.fit(X))


def test_it_stops_where_hmmlearn_does():
    X = symbols(400)
    ours, peer = (
        each.VariationalCategoricalHMM(3, tol=1e-2, n_iter=500, random_state=1).fit(X)
        for each in (vhmm, theirs)
    )
    assert ours.monitor_.iter == peer.monitor_.iter < 500
    assert_same_fit(ours, peer)
    assert pickle.loads(pickle.dumps(ours)).score(X) == ours.score(X)


@pytest.mark.parametrize("kind", KINDS)
def test_its_own_start_leads_to_the_result_in_hmmlearns_tests(kind):
    expected = (their_tests.TestTied if kind == "tied" else their_tests.TestFull)()
    random = np.random.RandomState(234234)
    X, lengths = their_tests.get_sequences(500, 1, their_tests.get_mcgrory_titterington(), random)
    model = vhmm.VariationalGaussianHMM(5, kind, n_iter=1000, tol=1e-9, init_params="mc")
    their_tests.vi_uniform_startprob_and_transmat(model.set_params(random_state=0), lengths)
    found = np.sort(model.fit(X).means_.ravel())[3]
    assert found == pytest.approx(expected.test_fit_mcgrory_titterington1d_mean, abs=1e-4)


def test_a_refused_fit_changes_nothing():
    X = numbers(2)
    model = vhmm.VariationalGaussianHMM(3, random_state=0, n_iter=5).fit(X)
    before = model.score(X)
    with pytest.raises(ValueError, match="missing values"):
        model.fit(np.vstack([X, [np.nan, 0]]))
    with pytest.raises(ValueError, match="degrees of freedom"):
        model.set_params(dof_prior=0.5).fit(X)
    assert model.score(X) == before


@pytest.mark.parametrize("hook", ["_init", "_do_mstep", "_compute_subnorm_log_likelihood"])
def test_a_hook_that_the_fit_would_pass_over_is_refused(hook):
    with pytest.raises(TypeError, match=hook):
        type("Own", (vhmm.VariationalGaussianHMM,), {hook: lambda *_: None})(2).fit(numbers(1))
