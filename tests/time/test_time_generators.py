"""Generators that are hard to exponentiate, and stays so long that their chance underflows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import expm
from scipy.stats import norm

import hmmrs
from hmmrs import HMM, ContinuousTransitions

rng = np.random.default_rng(0)
RATES = {
    "stiff": 10 ** rng.uniform(-6, 6, (4, 4)) * (1 - np.eye(4)),
    "stiff chain": np.diag([1e6, 1e-6, 1], 1) + np.diag([1e-3, 1e3, 0], -1),
    "defective": np.eye(4, k=1),
    "nearly defective": np.diag([1, 1 + 1e-9, 1 - 1e-7], 1),
    "complex": 3 * np.roll(np.eye(4), 1, axis=1),
}
COEF = rng.normal(size=(4, 4, 1)) * (1 - np.eye(4))[..., None]
TIMES = np.append(0, np.geomspace(1e-8, 50, 24).cumsum())
Z = rng.normal(size=25)


@pytest.mark.parametrize("has_covariates", [False, True])
@pytest.mark.parametrize("name", RATES)
def test_matrices_equal_scipy(name, has_covariates):
    coef = COEF * (RATES[name] > 0)[..., None] * has_covariates
    options = {"covariates": ["z"], "coef": coef} if has_covariates else {}
    moves = ContinuousTransitions(RATES[name], **options)
    model = HMM(4, {}, time="t", startprob=np.full(4, 0.25), transitions=moves)
    found = model.transition_matrices({"t": TIMES, "z": Z})[1:]
    assert (found >= 0).all()
    assert_allclose(found.sum(axis=2), 1, atol=1e-12)
    # SciPy has a formula for triangular matrices that cancels badly when eigenvalues are close.
    mixed = np.ix_([2, 0, 3, 1], [2, 0, 3, 1])
    for matrix, z, elapsed in zip(found, Z, np.diff(TIMES), strict=False):
        rates = RATES[name] * np.exp(coef[..., 0] * z) * elapsed
        # SciPy's own error grows with the norm.
        slack = 1e-13 + 1e-15 * rates.sum()
        generator = rates - np.diag(rates.sum(axis=1))
        assert_allclose(matrix[mixed], expm(generator[mixed]), rtol=0, atol=slack)


def test_a_tiny_chance_keeps_its_digits():
    # Three moves at one rate take an Erlang time.
    moves = ContinuousTransitions(np.eye(4, k=1))
    model = HMM(4, {}, time="t", startprob=np.eye(4)[0], transitions=moves)
    assert model.score({"t": [0, 1e-9]}, [0, 3]) == pytest.approx(np.log(1e-27 / 6), abs=1e-8)


LEFT_RIGHT = {
    "gap": {"step": 1, "transmat": [[np.exp(-0.1), -np.expm1(-0.1)], [0, 1]]},
    "interval": {"transitions": ContinuousTransitions([[0, 0.1], [0, 0]])},
}


@pytest.mark.parametrize("elapsed", [10**3, 10**5, 10**7])
@pytest.mark.parametrize("name", LEFT_RIGHT)
def test_a_stay_whose_chance_underflows(name, elapsed):
    # The last row is so far from state 1 that staying in state 0 still explains it better.
    far = 10 * np.sqrt(elapsed)
    model = hmmrs.GaussianHMM(
        means=[0, far], covars=[1, 1], startprob=[1, 0], time="t", **LEFT_RIGHT[name]
    )
    rows = {"x": [0, 0], "t": [0, elapsed]}
    expected = 2 * norm.logpdf(0) - 0.1 * elapsed
    assert model.score(rows) == pytest.approx(expected, rel=1e-8)
    assert model.score(rows, [0, 0]) == pytest.approx(expected, rel=1e-8)
    assert model.decode(rows)[0] == pytest.approx(expected, rel=1e-8)
    assert_allclose(model.predict_proba(rows), [[1, 0], [1, 0]])
    assert_allclose(model.stream().extend(rows), [[1, 0], [1, 0]])
