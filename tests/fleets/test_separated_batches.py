"""Online EM after batches whose best coefficients or intensities are at infinity."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

import hmmrs
from hmmrs import HMM

pytestmark = pytest.mark.filterwarnings("ignore::hmmrs.BoundaryWarning")


def rows(count, seed):
    """Return flags and counts that depend on `u` and on a rare `site`."""
    rng = np.random.default_rng(seed)
    u, site = rng.normal(2000, 5, count), rng.random(count) < 0.1
    logs = (u - 2000) / 5 - site
    flag = rng.random(count) < expit(logs)
    return pd.DataFrame({"u": u, "site": 1.0 * site, "flag": flag, "n": rng.poisson(np.exp(logs))})


def progression(**options):
    allowed = np.array([[0, 1, 0, 1], [1, 0, 1, 1], [0, 1, 0, 1], [0, 0, 0, 0]], bool)
    moves = hmmrs.ContinuousTransitions(exact=[4], **options)
    return HMM(4, {}, time="years", topology=allowed, transitions=moves, state_names=[1, 2, 3, 4])


@pytest.mark.parametrize(
    ("column", "family", "spoiled"),
    [
        ("flag", hmmrs.Bernoulli, lambda X: X.u > 2000),
        ("flag", hmmrs.Bernoulli, lambda X: X.flag & (X.site == 0)),
        ("flag", hmmrs.Categorical, lambda X: X.flag | (X.site == 1)),
        ("n", hmmrs.Poisson, lambda X: X.n * (X.site == 0)),
    ],
)
@pytest.mark.parametrize("size", [30, 1000])
def test_emissions_come_back_from_infinity(column, family, spoiled, size):
    first, X = rows(60, 0), rows(12_000, 1)
    model = HMM(1, {column: family(covariates=["u", "site"])})
    model.partial_fit(first.assign(**{column: spoiled(first)}))
    for at in range(0, len(X), size):
        model.partial_fit(X[at : at + size])
    assert model.score(X) == pytest.approx(model._with().fit(X).log_likelihood_, rel=1e-3)


@pytest.mark.parametrize(
    "options",
    [{}, {"covariates": ["dage"]}, {"covariates": ["sex"]}, {"covariates": ["sex"], "ridge": 1}],
)
def test_moves_that_the_first_patients_lack_are_learned(reference, options):
    cav, known = reference("cav"), {"y": "state", "groups": "PTNUM"}
    model = progression(**options)
    for _, batch in cav.groupby(cav.PTNUM.factorize()[0] // 20):
        model.partial_fit(batch, **known)
    best = model._with().fit(cav, **known)
    assert model.score(cav, **known) == pytest.approx(best.score(cav, **known), rel=0.005)


def test_a_hidden_jump_that_the_first_batch_lacks_is_learned():
    def source(rates):
        moves = hmmrs.ContinuousTransitions(rates)
        return HMM(3, hmmrs.Gaussian(means=[0, 4, 8], covars=1), transitions=moves, **common)

    def draw(model, seed):
        return model.sample(500, seed, future=times)[0]

    common, times = {"time": 1, "startprob": [1 / 3] * 3}, np.arange(1.0, 501)
    ring, every = source(0.05 * np.roll(np.eye(3), 1, axis=1)), source(0.05 * (1 - np.eye(3)))
    model = HMM(3, hmmrs.Gaussian(), transitions=hmmrs.ContinuousTransitions(), time=1)
    assert abs(model.partial_fit(draw(ring, 0)).intensities_).min() < 1e-6
    for seed in range(1, 40):
        model.partial_fit(draw(every, seed))
    assert_allclose(model.intensities_, every.intensities_, atol=0.015)


def test_what_many_rows_rule_out_stays_rare():
    X = rows(20_000, 0).assign(flag=lambda X: X.flag & (X.site == 0))
    model = HMM(1, {"flag": hmmrs.Bernoulli(covariates=["u", "site"])}).fit(X)
    best = model.log_likelihood_
    for at in range(0, 1000, 20):
        assert model.partial_fit(X[at : at + 20]).score(X) > best - 2


def test_a_ridge_outlasts_forgetting():
    X = rows(200, 0)
    model = HMM(1, {"flag": hmmrs.Bernoulli(covariates=["u"], ridge=100)}).fit(X)
    weighted = model._with().fit(pd.concat([X, X]))
    for _ in range(30):
        model.partial_fit(X, forget=0.5)
    slopes = (each.parameters_["flag.probs_coef"][..., 1] for each in (model, weighted))
    assert_allclose(*slopes, rtol=0.02)


@pytest.mark.filterwarnings("ignore::hmmrs.DataWarning")
@pytest.mark.parametrize("seed", range(10))
def test_rare_counts_are_learned_from_batches_with_one_or_none(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=2000)
    X = pd.DataFrame({"x": x, "n": rng.poisson(np.exp(x - 2.5))})
    model = HMM(1, {"n": hmmrs.Poisson(covariates=["x"])})
    for at in range(0, len(X), 20):
        model.partial_fit(X[at : at + 20])
    assert model.score(X) == pytest.approx(model._with().fit(X).log_likelihood_, abs=1)


@pytest.mark.filterwarnings("ignore::hmmrs.ConvergenceWarning")
@pytest.mark.parametrize(
    ("covariates", "size", "seed"), [(["dage"], 50, 3), (["dage"], 10, 3), (["sex", "dage"], 20, 1)]
)
def test_rates_that_the_first_patients_send_to_infinity_come_back(
    reference, covariates, size, seed
):
    cav, known = reference("cav"), {"y": "state", "groups": "PTNUM"}
    model, ids = progression(covariates=covariates), cav.PTNUM.unique()
    ids = np.random.default_rng(seed).permutation(ids)
    for at in range(0, len(ids), size):
        model.partial_fit(cav[cav.PTNUM.isin(ids[at : at + size])], **known)
    best = model._with().fit(cav, **known)
    assert model.score(cav, **known) == pytest.approx(best.score(cav, **known), rel=0.01)
