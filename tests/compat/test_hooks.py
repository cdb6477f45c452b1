"""Subclasses with hmmlearn's hooks get hmmlearn's results."""

import copy
import inspect
import pickle

import numpy as np
import pytest
from hmmlearn import base as their_base
from hmmlearn import hmm as theirs
from hmmlearn import stats as their_stats
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from test_compat import CASES, COVARS, LENGTHS, MEANS, build

from hmmrs.compat import base, hmm, stats

X = np.random.default_rng(0).exponential(np.repeat([1, 6, 1, 6], 100))[:, None]


class Waits:
    """Exponential emissions, written as hmmlearn's manual says to."""

    def _get_n_fit_scalars_per_param(self):
        k = self.n_components
        return {"s": k - 1, "t": k * (k - 1), "m": k}

    def _init(self, X, lengths=None):
        super()._init(X, lengths)
        if self._needs_init("m", "means_"):
            self.means_ = np.quantile(X, np.linspace(0.2, 0.8, self.n_components))

    def _compute_log_likelihood(self, X):
        return -X / self.means_ - np.log(self.means_)

    def _generate_sample_from_state(self, state, random_state):
        return [random_state.exponential(self.means_[state])]

    def _initialize_sufficient_statistics(self):
        return super()._initialize_sufficient_statistics() | {"post": 0, "obs": 0}

    def _accumulate_sufficient_statistics(self, stats, X, lattice, posteriors, *lattices):
        super()._accumulate_sufficient_statistics(stats, X, lattice, posteriors, *lattices)
        stats["post"] += posteriors.sum(axis=0)
        stats["obs"] += X[:, 0] @ posteriors
        self.seen = [np.array(each) for each in (lattice, *lattices)], lattices[0] + lattices[1]

    def _do_mstep(self, stats):
        super()._do_mstep(stats)
        self.means_ = stats["obs"] / stats["post"]


class Ours(Waits, base.BaseHMM):
    pass


class Theirs(Waits, their_base.BaseHMM):
    pass


def fitted(kind, **options):
    return kind(2, random_state=1, params="stm", **options).fit(X, LENGTHS)


def assert_same_answers(ours, other, X):
    assert_allclose(ours.monitor_.history, other.monitor_.history, rtol=1e-9)
    for name in ("score", "predict_proba", "predict"):
        found, expected = (getattr(each, name)(X, LENGTHS) for each in (ours, other))
        assert_allclose(found, expected, rtol=1e-8, atol=1e-9)


@pytest.mark.parametrize("implementation", ["log", "scaling"])
def test_a_model_of_hooks_takes_hmmlearns_steps(implementation):
    options = {"implementation": implementation, "transmat_prior": 2, "n_iter": 6}
    ours, other = fitted(Ours, **options), fitted(Theirs, **options)
    assert_same_answers(ours, other, X)
    assert_allclose(ours.seen[0], other.seen[0], rtol=1e-8)
    assert_allclose(ours.seen[1], other.seen[1], rtol=1e-8)
    assert_allclose([ours.aic(X), ours.bic(X)], [other.aic(X), other.bic(X)])
    assert_allclose(ours.decode(X, LENGTHS, "map")[0], other.decode(X, LENGTHS, "map")[0])


def test_a_model_of_hooks_samples_pickles_clones_and_becomes_native():
    model = fitted(Ours, n_iter=50)
    rows, states = model.sample(20_000, 0, currstate=1)
    assert states[0] == 1
    assert_allclose([rows[states == k].mean() for k in (0, 1)], model.means_, rtol=0.05)
    assert pickle.loads(pickle.dumps(model)).score(X) == model.score(X)
    assert clone(model).n_iter == 50
    native = model.to_native()
    assert native.score(X) == pytest.approx(model.score(X))
    assert native.sample(5)[0].shape == (5, 1)


def subclassed(module, case, hooks, **options):
    model = build(module, case, **options)
    model.__class__ = type("Own", (hooks, type(model)), {})
    return model


class Sticky:
    def _do_mstep(self, stats):
        stats["trans"] += 20 * np.eye(2)
        super()._do_mstep(stats)
        self.startprob_ = np.array([0.3, 0.7])


class Tempered:
    def _compute_log_likelihood(self, X):
        return super()._compute_log_likelihood(X) / 2


@pytest.mark.parametrize("hooks", [Sticky, Tempered])
@pytest.mark.parametrize("case", [case for case in CASES if case != "mixture spherical"])
def test_hooks_on_the_five_models_take_hmmlearns_steps(case, hooks):
    rows = build(hmm, case).sample(400, 0)[0]
    options = {"n_iter": 3, "tol": -np.inf}
    if case.startswith(("gaussian", "mixture")):
        options |= {"means_prior": 1.0, "means_weight": 2.0}
    ours, other = (subclassed(each, case, hooks, **options) for each in (hmm, theirs))
    assert_same_answers(ours.fit(rows, LENGTHS), other.fit(rows, LENGTHS), rows)


def test_a_spherical_mixture_with_hooks_stays_at_its_maximum():
    class Idle:
        def _estep_begin(self):
            self.steps = getattr(self, "steps", 0) + 1

    rows = build(hmm, "mixture spherical").sample(400, 0)[0]
    best = build(hmm, "mixture spherical", n_iter=500, tol=1e-10).fit(rows)
    model = copy.deepcopy(best).set_params(n_iter=1)
    model.__class__ = type("Own", (Idle, hmm.GMMHMM), {})
    assert_allclose(model.fit(rows).covars_, best.covars_, rtol=1e-4)
    assert model.steps == 1


def test_the_super_of_a_model_leaves_out_its_emissions():
    class ChainOnly(hmm.GaussianHMM):
        def _do_mstep(self, stats):
            super(hmm.GaussianHMM, self)._do_mstep(stats)

    model = build(hmm, "gaussian diag")
    model.__class__, rows = ChainOnly, model.sample(100, 0)[0]
    assert_array_equal(model.fit(rows).means_, MEANS)
    assert model.transmat_[0, 0] != 0.8


def private_methods(name):
    own = (kind for kind in getattr(theirs, name).__mro__ if kind.__module__.startswith("hmmlearn"))
    members = (member for kind in own for member in vars(kind).items())
    return {key for key, value in members if key[0] == "_" != key[1] and inspect.isfunction(value)}


@pytest.mark.parametrize("case", ["gaussian diag", "mixture full", "categorical", "poisson"])
def test_every_private_method_of_hmmlearn_is_called_or_refused_by_name(case):
    rows = build(hmm, case).sample(50, 0)[0]
    for name in private_methods(CASES[case][0]):
        model, calls = build(hmm, case, n_iter=1), []
        own = getattr(model, name, None)
        if own is None:
            with pytest.raises(TypeError, match=f"Own defines {name},"):
                type("Own", (type(model),), {name: print})
            with pytest.raises(TypeError, match=f"defines {name},"):
                setattr(model, name, print)
            continue
        setattr(model, name, lambda *a, own=own, calls=calls, **k: calls.append(1) or own(*a, **k))
        model.implementation = "scaling" if name == "_fit_scaling" else "log"
        (
            model.fit(rows).aic(rows),
            model.sample(2),
            model.decode(rows),
            model.decode(rows, None, "map"),
        )
        assert calls, name


@pytest.mark.parametrize(
    ("spoil", "error", "message"),
    [
        (lambda logs: logs[:, :1], ValueError, r"Bad._compute_log_likelihood returned shape"),
        (lambda logs: logs * (np.nan if len(logs) == 249 else 1), ValueError, "sequence 2, row 0"),
        (lambda logs: logs - (np.inf if len(logs) == 1 else 0), ValueError, "sequence 1 is imposs"),
        (lambda logs: {}["own"], KeyError, "own"),
    ],
)
def test_a_failed_hook_names_the_cause_and_changes_nothing(spoil, error, message):
    class Bad(Ours):
        def _compute_log_likelihood(self, X):
            return spoil(super()._compute_log_likelihood(X))

    model = fitted(Ours)
    model.__class__, before = Bad, (model.transmat_.copy(), list(model.monitor_.history))
    with pytest.raises(error, match=message):
        model.fit(X, LENGTHS)
    np.testing.assert_equal((model.transmat_, list(model.monitor_.history)), before)


def test_hooks_are_never_given_a_gap():
    with pytest.raises(ValueError, match="CustomFamily"):
        Ours(2).fit(np.append(X, np.nan))


@pytest.mark.parametrize("kind", COVARS)
def test_normal_densities_are_hmmlearns(kind):
    arguments = np.random.default_rng(0).normal(size=(9, 3)), MEANS, np.array(COVARS[kind]), kind
    expected = their_stats.log_multivariate_normal_density(*arguments)
    assert_allclose(stats.log_multivariate_normal_density(*arguments), expected)
