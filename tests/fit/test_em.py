"""EM updates against hmmlearn and NumPy, with and without gaps."""

import numpy as np
import pytest
from hmmlearn import hmm
from numpy.testing import assert_allclose

import hmmrs
import oracle

TEXTBOOK = {"tol": 0, "accelerate": False, "pseudocount": 0}
each_type = pytest.mark.parametrize("kind", oracle.COVARIANCE_TYPES)


def gaussian_values(rng, states, width, kind):
    start, trans = oracle.random_chain(rng, states)
    means, covars = oracle.random_gaussians(rng, states, width, kind)
    return {"startprob": start, "transmat": trans, "means": means, "covars": covars}


def fitted_peer(peer, values, X, lengths):
    peer.set_params(init_params="", implementation="scaling")
    for name, value in values.items():
        setattr(peer, f"{name}_", value)
    return peer.fit(X, lengths)


@each_type
@pytest.mark.parametrize(
    ("states", "width", "lengths"), [(3, 1, [5000]), (2, 3, [200, 1, 77]), (10, 9, [150] * 20)]
)
def test_gaussian_updates_equal_hmmlearns(kind, states, width, lengths):
    rng = np.random.default_rng(0)
    values = gaussian_values(rng, states, width, kind)
    X, _ = hmmrs.GaussianHMM(covariance_type=kind, **values).sample(sum(lengths), random_state=0)
    ours = hmmrs.GaussianHMM(covariance_type=kind, max_iter=3, **TEXTBOOK, **values)
    ours.fit(X, lengths=lengths)
    peer = hmm.GaussianHMM(states, kind, covars_prior=0, n_iter=3, tol=-np.inf)
    peer = fitted_peer(peer, values, X, lengths)
    for name in ("startprob_", "transmat_", "means_"):
        assert_allclose(getattr(ours, name), getattr(peer, name), atol=1e-9)
    # hmmlearn repeats each spherical variance once for each column.
    expected = peer.covars_[:: width if kind == "spherical" else 1]
    assert_allclose(oracle.full_covariances(ours.covars_, kind, states, width), expected, atol=1e-9)
    assert_allclose(ours.history_[:3], list(peer.monitor_.history), rtol=1e-12)
    assert ours.n_iter_ == 3
    assert ours.log_likelihood_ == pytest.approx(peer.score(X, lengths), rel=1e-12)


@pytest.mark.parametrize(
    ("states", "symbols", "shape", "lengths"),
    [(2, 4, "dense", [20_000]), (8, 20, "banded", [300, 2, 90]), (35, 900, "dense", [100] * 30)],
)
def test_categorical_updates_equal_hmmlearns(states, symbols, shape, lengths):
    rng = np.random.default_rng(0)
    start, trans = oracle.random_chain(rng, states, shape)
    table = rng.dirichlet(np.ones(symbols), states)
    values = {"startprob": start, "transmat": trans, "emissionprob": table}
    X = rng.integers(symbols, size=(sum(lengths), 1))
    ours = hmmrs.CategoricalHMM(max_iter=3, **TEXTBOOK, **values).fit(X, lengths=lengths)
    peer = hmm.CategoricalHMM(states, n_features=symbols, n_iter=3, tol=-np.inf)
    peer = fitted_peer(peer, values, X, lengths)
    for name in values:
        assert_allclose(ours.parameters_[name], getattr(peer, f"{name}_"), atol=1e-10)


def completed_moments(X, weights, mean, covariance):
    """One state's new mean and scatter, with each gap replaced by its conditional distribution."""
    filled, spread = X.copy(), np.zeros_like(covariance)
    for row, weight in zip(filled, weights, strict=True):
        gap, seen = np.isnan(row), ~np.isnan(row)
        slope = covariance[np.ix_(gap, seen)] @ np.linalg.inv(covariance[np.ix_(seen, seen)])
        row[gap] = mean[gap] + slope @ (row[seen] - mean[seen])
        left = covariance[np.ix_(gap, gap)] - slope @ covariance[np.ix_(seen, gap)]
        spread[np.ix_(gap, gap)] += weight * left
    centre = weights @ filled / weights.sum()
    return centre, (filled - centre).T * weights @ (filled - centre) + spread


@pytest.mark.parametrize("kind", ["full", "tied"])
@pytest.mark.parametrize(("count", "width", "rows"), [(2, 4, 200), (11, 9, 600)])
def test_an_update_with_gaps_uses_conditional_moments(kind, count, width, rows):
    rng = np.random.default_rng(1)
    values = gaussian_values(rng, count, width, kind)
    values["means"] /= count / 2
    X = rng.normal(0, 2, (rows, width))
    X[:, 1:] = oracle.with_gaps(rng, X[:, 1:], 0.4)
    log_b = oracle.gaussian_log_densities(X, values["means"], values["covars"], kind)
    weights = oracle.by_recursion(values["startprob"], values["transmat"], log_b).posteriors.T
    covariances = oracle.full_covariances(values["covars"], kind, count, width)
    states = zip(weights, values["means"], covariances, strict=True)
    means, scatters = zip(*(completed_moments(X, *state) for state in states), strict=True)
    covars = sum(scatters) / len(X) if kind == "tied" else scatters / weights.sum(1)[:, None, None]
    model = hmmrs.GaussianHMM(covariance_type=kind, max_iter=1, **TEXTBOOK, **values).fit(X)
    assert_allclose(model.means_, means, atol=1e-11)
    assert_allclose(model.covars_, covars, atol=1e-11)


@each_type
def test_a_fit_with_gaps_is_a_maximum_of_the_marginal_likelihood(kind):
    rng = np.random.default_rng(2)
    X, _ = oracle.regimes(rng, 120, [[0, 0], [3, 2]])
    X = oracle.with_gaps(rng, X @ [[1, 0.6], [0, 1]], 0.3)
    model = hmmrs.GaussianHMM(2, kind, pseudocount=0, tol=1e-10).fit(X)

    def score(means, covars):
        log_b = oracle.gaussian_log_densities(X, means, covars, kind)
        return oracle.log_likelihood(model.startprob_, model.transmat_, log_b)

    assert model.log_likelihood_ == pytest.approx(score(model.means_, model.covars_), rel=1e-12)
    for _ in range(3):
        shift, stretch = (rng.normal(0, 1e-5, each.shape) for each in (model.means_, model.covars_))
        if kind in ("full", "tied"):
            stretch += np.swapaxes(stretch, -1, -2)
        above, below = (
            score(model.means_ + sign * shift, model.covars_ + sign * stretch) for sign in (1, -1)
        )
        assert above == pytest.approx(below, abs=1e-7)


def test_missing_symbols_keep_their_time_step_and_add_no_count():
    rng = np.random.default_rng(3)
    start, trans = oracle.random_chain(rng, 3)
    table = rng.dirichlet(np.ones(4), 3)
    X = oracle.with_gaps(rng, rng.integers(4, size=200), 0.4)
    truth = oracle.by_recursion(start, trans, oracle.categorical_log_densities(X, table))
    counts = truth.posteriors.T @ (X[:, None] == np.arange(4))
    values = {"startprob": start, "transmat": trans, "emissionprob": table}
    model = hmmrs.CategoricalHMM(max_iter=1, **TEXTBOOK, **values).fit(X)
    assert_allclose(model.emissionprob_, counts / counts.sum(axis=1, keepdims=True))


@each_type
@pytest.mark.parametrize("gaps", [0, 0.3])
@pytest.mark.parametrize("accelerate", [False, True])
def test_the_objective_never_falls(kind, gaps, accelerate):
    rng = np.random.default_rng(4)
    X = oracle.with_gaps(rng, rng.standard_t(5, (300, 3)), gaps)
    model = hmmrs.GaussianHMM(3, kind, n_init=3, max_iter=40, tol=0, accelerate=accelerate).fit(X)
    for restart in model.restarts_:
        assert restart.n_iter == 40
        assert np.diff(restart.history).min() > -1e-9
