"""Forecasts and residuals of angles, which must not depend on where the circle is cut."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats

import hmmrs

CHAIN = {"startprob": [0.6, 0.4], "transmat": [[0.9, 0.1], [0.3, 0.7]]}
LEVELS = np.array([1e-10, 0.05, 0.5, 0.8, 0.999])


def wrapped(angles):
    return np.angle(np.exp(1j * angles))


def plain(turn):
    means = np.array([[2.9, 0], [-2.6, 1]]) + turn
    return hmmrs.HMM(2, hmmrs.VonMises(means=means, concentrations=[[20, 1], [300, 4]]), **CHAIN)


def mixed(turn):
    means = np.array([[[3], [-2.8]], [[2], [-3]]]) + turn
    family = hmmrs.VonMises(means=means, concentrations=[[[40], [9]], [[25], [500]]])
    return hmmrs.HMM(2, hmmrs.Mixture(family, weights=[[0.3, 0.7], [0.5, 0.5]]), **CHAIN)


def flat(turn):
    return hmmrs.HMM(2, hmmrs.VonMises(means=[turn, 1 + turn], concentrations=[0, 0]), **CHAIN)


@pytest.mark.parametrize("model", [plain, mixed, flat])
@pytest.mark.parametrize("turn", [0.3, np.pi, -2])
def test_turning_the_circle_turns_forecasts_and_changes_no_residual(model, turn):
    X = model(0).sample(100, 0)[0]
    X[::5] = np.random.default_rng(0).uniform(-np.pi, np.pi, X[::5].shape)
    for turned in (wrapped(X + turn), (X + turn) % (2 * np.pi)):
        assert_allclose(model(turn).residuals(turned), model(0).residuals(X), atol=1e-6)
    before, after = model(0).forecast(X, 3), model(turn).forecast(turned, 3)
    assert_allclose(wrapped(after.mean - before.mean - turn), 0, atol=1e-9)
    offsets = [forecast.quantile(LEVELS) - forecast.mean for forecast in (before, after)]
    assert_allclose(*offsets, atol=1e-6)


@pytest.mark.parametrize("model", [plain, mixed])
def test_residuals_of_angles_are_standard_normal(model):
    residuals = model(0).residuals(model(0).sample(3000, 1)[0])
    assert stats.kstest(residuals, "norm").pvalue.min() > 0.01


@pytest.mark.parametrize("model", [plain, mixed])
def test_quantiles_count_from_opposite_the_mean_direction(model):
    model = model(0)
    X = model.sample(4, 0)[0]
    forecast, values = model.forecast(X, 1), model.parameters_
    weights = forecast.state_proba[0, :, None] * values.get("weights", 1)
    law = stats.vonmises(values["concentrations"][..., 0].ravel(), values["means"][..., 0].ravel())

    def density(angle):
        return weights.ravel() @ law.pdf(angle)

    cut = forecast.mean[0, 0] - np.pi
    for level, end in zip(LEVELS, forecast.quantile(LEVELS)[:, 0, 0], strict=True):
        assert integrate.quad(density, cut, end, epsabs=0)[0] == pytest.approx(level, 1e-6, 0)


@pytest.mark.parametrize("concentration", [30, 1e3, 1e6])
def test_an_outlying_angle_has_the_residual_of_its_far_tail(concentration):
    family = hmmrs.VonMises(means=[3], concentrations=[concentration])
    model = hmmrs.HMM(1, family, startprob=[1], transmat=[[1]])
    law, sd = stats.vonmises(concentration), concentration**-0.5
    turns = np.array([3, 5.5, 9, 14]) * sd
    far = [integrate.quad(law.pdf, t, min(np.pi, t + 20 * sd), epsabs=0)[0] for t in turns]
    for side in (1, -1):
        found = model.residuals(wrapped(3 + side * turns))[:, 0]
        assert_allclose(found, side * stats.norm.isf(far), atol=1e-5)
