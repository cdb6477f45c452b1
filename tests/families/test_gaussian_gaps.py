"""Correlated Gaussians with gaps, against the marginal and conditional normals of each pattern."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import hmmrs

ROWS = 700

# States and columns: either side of the eight lanes, and of the 64 bits of a pattern's word.
SHAPES = [(1, 2), (2, 3), (3, 13), (9, 6), (2, 64), (2, 70)]


@pytest.fixture(params=[0.1, 0.8], ids=["few missing", "most missing"])
def share(request):
    return request.param


def with_gaps(width, rng, share):
    """Return rows in which the commonest pattern lacks about this share of the columns.

    A few more patterns recur, and many are seen once.
    """
    X = rng.normal(size=(ROWS, width))
    shares = np.array([share, 0.3, 0.6, 0.9, 1, 0])[:, None]
    recurring = rng.random((len(shares), width)) < shares
    recurring[0, [0, -1]] = False, True
    gaps = recurring[rng.choice(len(shares), ROWS, p=[0.6, 0.2, 0.05, 0.05, 0.02, 0.08])]
    gaps[::9] = rng.random(gaps[::9].shape) < rng.random((len(gaps[::9]), 1))
    return np.where(gaps, np.nan, X)


def case(states, width, share):
    rng = np.random.default_rng(0)
    roots = rng.normal(size=(states, width, width)) / width**0.5
    means = rng.normal(0, 0.3, (states, width))
    return means, roots @ roots.transpose(0, 2, 1) + np.eye(width), with_gaps(width, rng, share)


def independent(states):
    """Return a chain under which each row is scored on its own."""
    return {
        "startprob": np.full(states, 1 / states),
        "transmat": np.full((states,) * 2, 1 / states),
    }


def conditioned(residuals, covars):
    """Return the rows' log-densities, their filled residuals and the gaps' covariances."""
    logs, filled = np.zeros(len(residuals)), np.nan_to_num(residuals)
    spreads = np.zeros((len(residuals), *covars.shape))
    patterns, kinds = np.unique(np.isnan(residuals), axis=0, return_inverse=True)
    for kind, lost in enumerate(patterns):
        rows, seen = np.flatnonzero(kinds == kind), ~lost
        if seen.any():
            known, own = residuals[np.ix_(rows, seen)], covars[np.ix_(seen, seen)]
            logs[rows] = stats.multivariate_normal(
                cov=stats.Covariance.from_cholesky(np.linalg.cholesky(own))
            ).logpdf(known)
            gain = np.linalg.solve(own, covars[seen]).T
            filled[rows], spreads[rows] = known @ gain.T, covars - gain @ covars[seen]
    return logs, filled, spreads


def assert_scores(model, X, logs):
    expected = special.logsumexp(logs, axis=0, b=1 / len(logs))
    assert_allclose(np.nan_to_num(model.score_samples(X)), expected, atol=1e-10, rtol=1e-13)


@pytest.mark.parametrize(("states", "width"), SHAPES)
def test_scores_and_an_em_step_are_those_of_each_patterns_normal(states, width, share):
    means, covars, X = case(states, width, share)
    model = hmmrs.GaussianHMM(
        covariance_type="full", means=means, covars=covars, **independent(states)
    )
    each = [conditioned(X - mean, own) for mean, own in zip(means, covars, strict=True)]
    logs = np.array([logs for logs, _, _ in each])
    assert_scores(model, X, logs)

    model.set_params(max_iter=1, tol=0, accelerate=False).fit(X)
    weights = special.softmax(logs, axis=0) * ~np.isnan(X).all(axis=1)
    for state, (_, filled, spreads) in enumerate(each):
        shares = weights[state] / weights[state].sum()
        scatter = np.cov(filled.T, aweights=shares, ddof=0) + np.tensordot(shares, spreads, 1)
        assert_allclose(model.means_[state], means[state] + shares @ filled, atol=1e-9)
        assert_allclose(model.covars_[state], scatter, atol=1e-9)


def regression(states, width, share):
    means, covars, X = case(states, width, share)
    rng = np.random.default_rng(1)
    slopes, Z = rng.normal(size=(states, width, 2)), rng.normal(size=(ROWS, 2))
    family = hmmrs.Regression(
        covariates=[width, width + 1],
        covariance_type="full",
        coef=np.concatenate([means[..., None], slopes], axis=2),
        covars=covars,
    )
    residuals = X - means[:, None] - Z @ slopes.transpose(0, 2, 1)
    return hmmrs.HMM(states, family, **independent(states)), np.hstack([X, Z]), residuals, covars


@pytest.mark.parametrize(("states", "width"), SHAPES[:4])
def test_a_regressions_scores_are_those_of_each_patterns_normal(states, width, share):
    model, X, residuals, covars = regression(states, width, share)
    logs = [conditioned(*pair)[0] for pair in zip(residuals, covars, strict=True)]
    assert_scores(model, X, logs)


@pytest.mark.parametrize("width", [3, 13, 70])
@pytest.mark.parametrize("is_regression", [False, True])
def test_a_row_has_the_same_bits_whether_its_pattern_is_common_or_rare(width, is_regression, share):
    means, covars, X = case(1, width, share)
    model = hmmrs.GaussianHMM(covariance_type="full", means=means, covars=covars, **independent(1))
    if is_regression:
        model, X, _, _ = regression(1, width, share)
    alone = [model.score_samples(row[None])[0] for row in X[:40]]
    repeated = model.score_samples(np.repeat(X[:40], 600, axis=0))
    assert_array_equal(repeated[300::600], alone)
    assert_array_equal(model.score_samples(X)[:40], alone)


def test_nearly_collinear_columns_lose_no_more_digits_than_their_condition(share):
    rng, width = np.random.default_rng(0), 12
    root = np.hstack([rng.normal(size=(width, 7)), 1e-4 * np.eye(width)])
    covars, X = root @ root.T, rng.normal(size=(ROWS, 7 + width)) @ root.T
    X[np.isnan(with_gaps(width, rng, share))] = np.nan
    model = hmmrs.GaussianHMM(
        covariance_type="full", means=[[0] * width], covars=[covars], **independent(1)
    )
    assert_allclose(np.nan_to_num(model.score_samples(X)), conditioned(X, covars)[0], atol=1e-5)
