"""Standard errors, against least squares and against second differences of the score."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from statsmodels.tools.numdiff import approx_hess

import hmmrs


@pytest.mark.parametrize(("origin", "unit"), [(0, 1), (2000, 1), (1.7e9, 60), (5e-6, 1e-9)])
def test_a_regressions_errors_are_those_of_least_squares_at_any_origin_and_unit(origin, unit):
    z, noise = np.random.default_rng(0).normal(size=(2, 300))
    frame = pd.DataFrame({"x": 1 + 2 * z + noise, "z": origin + unit * z})
    model = hmmrs.HMM(1, {"x": hmmrs.Regression(covariates=["z"])}).fit(frame)
    covariance = sm.OLS(frame.x, sm.add_constant(z)).fit().cov_params().to_numpy() * 298 / 300
    moved = np.array([[1, -origin / unit], [0, 1 / unit]])
    expected = np.sqrt(np.diag(moved @ covariance @ moved.T))
    assert_allclose(model.standard_errors(frame)["x.coef"].ravel(), expected, rtol=1e-4)


def test_the_error_of_a_lag_does_not_depend_on_the_level():
    coef, chain = [[[0, 0.8]], [[3, 0.2]]], {"transmat": [[0.9, 0.1], [0.2, 0.8]]}
    family = hmmrs.Regression(1, coef=coef, covars=[1, 2])
    X = hmmrs.HMM(2, family, startprob="stationary", **chain).sample(800, 0)[0]
    model = hmmrs.HMM(2, hmmrs.Regression(1), startprob="stationary")
    near, far = (model.fit(rows).standard_errors(rows)["coef"][:, 0, 1] for rows in (X, X + 1e6))
    assert_allclose(np.sort(far), np.sort(near), rtol=1e-3)


def test_they_invert_the_curvature_of_the_score():
    def model_of(free, **options):
        transmat = [[1 - free[0], free[0]], [free[1], 1 - free[1]]]
        family = hmmrs.StudentT(locs=free[2:4], scales=free[4:6], dfs=free[6:])
        return hmmrs.HMM(2, family, transmat=transmat, startprob="stationary", **options)

    def free_in(values):
        rest = (values[name].ravel() for name in ("locs", "scales", "dfs"))
        return np.concatenate([values["transmat"][[0, 1], [1, 0]], *rest])

    truth = np.array([0.1, 0.2, 0, 3, 1, 1.5, 4, 6])
    X = model_of(truth).sample(1500, 0)[0]
    model = model_of(truth, pseudocount=0, tol=1e-10).fit(X)
    curvature = approx_hess(free_in(model.parameters_), lambda free: -model_of(free).score(X))
    expected = np.sqrt(np.diag(np.linalg.inv(curvature)))
    assert_allclose(free_in(model.standard_errors(X)), expected, rtol=2e-3)


def test_hundreds_of_parameters_have_errors():
    states = np.arange(600) // 50 % 2
    X = np.random.default_rng(0).normal(4 * states[:, None], 1, (600, 120))
    model = hmmrs.GaussianHMM(2, startprob="stationary", n_init=1).fit(X)
    assert model.n_parameters_ == 482
    assert_allclose(model.standard_errors(X)["means"], np.sqrt(model.covars_ / 300), rtol=1e-3)
