"""Pseudo-residuals against SciPy's distribution functions, near the centre and far out."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import hmmrs

ONE = {"startprob": [1], "transmat": [[1]]}
CHAIN = {"startprob": [0.5, 0.5], "transmat": [[0.9, 0.1], [0.2, 0.8]]}


def on_normal_scale(weights, below, above):
    """Mix tails over their last axis, and take the quantile of the smaller."""
    below, above = (weights * below).sum(axis=-1), (weights * above).sum(axis=-1)
    return np.where(below < above, special.ndtri(below), -special.ndtri(above))


def predicted(model, X):
    return np.vstack([model.startprob, model.filter(X)[:-1] @ model.transmat])


def test_a_standard_normal_value_is_its_own_residual():
    z = np.linspace(-37.5, 37.5, 30_001)
    residuals = hmmrs.GaussianHMM(means=[0], covars=[1], **ONE).residuals(z)[:, 0]
    assert_allclose(residuals, z, rtol=2e-15, atol=1e-15)


def test_the_quantile_keeps_its_digits_to_the_smallest_float():
    x = np.geomspace(1e-307, 700, 20_000)
    residuals = hmmrs.HMM(1, hmmrs.Exponential(rates=[1]), **ONE).residuals(x)[:, 0]
    expected = on_normal_scale(1, -np.expm1(-x)[:, None], np.exp(-x)[:, None])
    assert_allclose(residuals, expected, rtol=2e-15, atol=1e-15)


def test_values_beyond_every_float_tail_share_the_last_residual():
    X = [-1e150, -40, np.nan, 39, 1e150]
    residuals = hmmrs.GaussianHMM(means=[0], covars=[1], **ONE).residuals(X)[:, 0]
    assert_allclose(residuals, special.ndtri(np.finfo(float).tiny) * -np.sign(X), rtol=1e-15)


@pytest.mark.parametrize("kind", ["diag", "full"])
def test_mixtures_of_gaussians_with_gaps(kind):
    rng = np.random.default_rng(0)
    means, sds = rng.normal(size=(2, 3, 2)), rng.uniform(1, 2, (2, 3, 2))
    weights = np.array([[0.2, 0, 0.8], [0.5, 0.3, 0.2]])
    full = sds[..., None] * sds[..., None, :] * [[1, 0.6], [0.6, 1]]
    covars = full if kind == "full" else sds**2
    model = hmmrs.GMMHMM(
        n_mix=3, covariance_type=kind, weights=weights, means=means, covars=covars, **CHAIN
    )
    X = np.where(rng.random((1203, 2)) < 0.1, np.nan, rng.uniform(-30, 30, (1203, 2)))
    z = (X[..., None] - means.reshape(6, 2).T) / sds.reshape(6, 2).T
    shares = (predicted(model, X)[..., None] * weights).reshape(-1, 1, 6)
    expected = on_normal_scale(shares, special.ndtr(z), special.ndtr(-z))
    assert_allclose(model.residuals(X), expected, rtol=1e-13, atol=1e-14)


def test_a_regression_has_none_where_a_covariate_is_missing():
    rng, coef = np.random.default_rng(0), np.array([[1, 2, -1], [0, -1, 0.5]])
    family = hmmrs.Regression(covariates=[1, 2], coef=coef[:, None], covars=[[1], [4]])
    model = hmmrs.HMM(2, family, **CHAIN)
    X = np.where(rng.random((1203, 3)) < 0.05, np.nan, rng.normal(0, 3, (1203, 3)))
    z = (X[:, :1] - coef[:, 0] - X[:, 1:] @ coef[:, 1:].T) / [1, 2]
    expected = on_normal_scale(predicted(model, X), special.ndtr(z), special.ndtr(-z))
    assert_allclose(model.residuals(X)[:, 0], expected, rtol=1e-13, atol=1e-14)


COUNTS = {
    "small": (hmmrs.Poisson(rates=[2, 30]), stats.poisson([2, 30])),
    "more than are kept": (hmmrs.Poisson(rates=[4000, 4200]), stats.poisson([4000, 4200])),
    "binomial": (hmmrs.Binomial(n_trials=40, probs=[0.1, 0.7]), stats.binom(40, [0.1, 0.7])),
    "negative binomial": (
        hmmrs.NegativeBinomial(means=[3, 300], dispersions=[0.5, 0.5]),
        stats.nbinom(2, [2 / 5, 2 / 302]),
    ),
}


@pytest.mark.parametrize(("family", "law"), COUNTS.values(), ids=COUNTS)
def test_counts_take_the_middle_of_their_step(family, law):
    model = hmmrs.HMM(2, family, **CHAIN)
    X = model.sample(40_000, 0)[0].astype(float)
    X[::50] = np.nan
    whole, X = model.set_params(n_jobs=2).residuals(X), X[:1203]
    below, above = (law.cdf(X - 1) + law.cdf(X)) / 2, (law.sf(X - 1) + law.sf(X)) / 2
    residuals = model.set_params(n_jobs=1).residuals(X)
    assert_allclose(residuals[:, 0], on_normal_scale(predicted(model, X), below, above), atol=1e-9)
    assert_allclose(whole[: len(X)], residuals, atol=1e-12)


def test_counts_have_the_same_bits_whichever_are_kept():
    model = hmmrs.PoissonHMM(rates=[4000], **ONE)
    X = model.sample(40_000, 0)[0]
    assert_array_equal(model.residuals(X[::-1])[::-1][:20], model.residuals(X[:20]))
