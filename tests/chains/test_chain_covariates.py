"""Covariates on the start and on durations, against enumeration and published fits."""

import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import hmmrs
from hmmrs import HMM, LogisticStart, NegativeBinomial, Poisson

MEANS = np.array([-1.5, 0.5, 2.5])
LEVEL = {"x": hmmrs.Gaussian(means=MEANS, covars=[1, 1, 1])}
MOVES = np.array([[0.7, 0.2, 0.1], [0.15, 0.6, 0.25], [0.3, 0.1, 0.6]])
JUMPS = np.array([[0, 0.7, 0.3], [0.4, 0, 0.6], [0.8, 0.2, 0]])
START_COEF = np.array([[0, 0], [0.5, -1.2], [-0.3, 0.9]])
STAY_COEF = np.array([[0.4, 0.5], [1.0, -0.4], [1.5, 0.2]])
STAYS = {
    "poisson": (Poisson(rates_coef=STAY_COEF, covariates=["u"]), stats.poisson),
    "negative-binomial": (
        NegativeBinomial(means_coef=STAY_COEF, dispersions=[0.5] * 3, covariates=["u"]),
        lambda mean: stats.nbinom(2, 2 / (2 + mean)),
    ),
}


def table(rows, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame({"x": rng.normal(0.5, 2, rows), "u": rng.normal(size=rows)})


def check_paths(model, X, log_prior):
    paths = np.array(list(itertools.product(range(3), repeat=len(X))))
    logs = stats.norm.logpdf(X["x"].to_numpy(), MEANS[paths]).sum(axis=1)
    logs += [log_prior(path) for path in paths]
    assert model.score(X) == pytest.approx(special.logsumexp(logs), abs=1e-9)
    assert model.decode(X)[0] == pytest.approx(logs.max(), abs=1e-9)
    assert_array_equal(model.predict(X), paths[logs.argmax()])
    posteriors = np.einsum("p,pnk->nk", special.softmax(logs), np.eye(3)[paths])
    assert_allclose(model.predict_proba(X), posteriors, atol=1e-9)
    assert_allclose(model.stream().extend(X)[-1], posteriors[-1], atol=1e-9)


def started():
    return HMM(3, LEVEL, startprob=LogisticStart(["u"], START_COEF), transmat=MOVES)


def test_a_start_by_enumeration():
    X = table(5)
    start = special.softmax(START_COEF @ [1, X["u"][0]])
    check_paths(started(), X, lambda p: np.log([start[p[0]], *MOVES[p[:-1], p[1:]]]).sum())
    assert_allclose(started().filter(X, 1)[0], start)


def test_only_a_first_row_needs_the_covariates_of_the_start():
    X = table(600)
    sparse = X.assign(u=X["u"].where(X.index % 200 == 0))
    lengths = [200] * 3
    assert started().score(sparse, lengths=lengths) == started().score(X, lengths=lengths)
    assert started().forecast(sparse[:9], 2).state_proba.shape == (2, 3)
    with pytest.raises(ValueError, match=r"sequence 1, row 0.*'u'.*first row"):
        started().score(sparse, lengths=[300, 300])


@pytest.fixture(scope="module")
def people():
    ages = np.random.default_rng(1).normal(size=1500)
    rows = [started().sample(4, seed, future={"u": [age] * 4})[0] for seed, age in enumerate(ages)]
    return pd.DataFrame(np.vstack(rows), columns=["x", "u"]).assign(id=np.arange(6000) // 4)


def test_a_fit_finds_the_start(people, tmp_path):
    model = hmmrs.GaussianHMM(3, startprob=LogisticStart(["u"])).fit(people, groups="id")
    errors = model.standard_errors(people)["startprob_coef"]
    assert model.start_.terms_ == ["intercept", "u"]
    assert (np.abs(model.start_.coef_ - START_COEF) <= 3.5 * errors).all()
    assert model.n_parameters_ == 4 + 6 + 6
    assert "Log odds of the first state" in str(model.summary())
    assert_allclose(model.startprob_, special.softmax(model.start_.coef_ @ [1, people["u"].mean()]))

    score = model.score(people)
    model.reorder([2, 0, 1]).save(tmp_path / "model")
    loaded = hmmrs.load(tmp_path / "model")
    assert loaded.score(people) == pytest.approx(score)
    assert_allclose(loaded.standard_errors(people)["startprob_coef"], errors[[2, 0, 1]])
    again = HMM(3, loaded.emissions_, startprob=loaded.start_, transmat=loaded.transmat_)
    assert again.score(people[["x", "u"]], groups=people["id"]) == pytest.approx(score)


@pytest.mark.parametrize(
    ("start", "message"),
    [
        (LogisticStart(["u"], np.ones((3, 2))), "row of zeros"),
        (LogisticStart([]), "needs a covariate"),
        (LogisticStart(["x"]), "predict itself"),
        (LogisticStart(["step"]), "'step' is constant"),
    ],
)
def test_a_start_that_cannot_work_is_refused(people, start, message):
    X = people.assign(step=people.index % 4)
    with pytest.raises(ValueError, match=message):
        HMM(3, {"x": hmmrs.Gaussian()}, startprob=start).fit(X, groups="id")


@pytest.mark.parametrize("transmat", [None, np.eye(3)])
def test_balance_from_the_default_start(reference, transmat):
    X = reference("balance")
    items = {("d1", "d2", "d3", "d4"): hmmrs.Bernoulli()}
    model = HMM(3, items, startprob=LogisticStart(["age"]), transmat=transmat, pseudocount=0)
    model.fit(X, lengths=[1] * len(X))
    assert model.log_likelihood_ == pytest.approx(-917.532924, abs=1e-3)
    assert model.n_parameters_ == 16
    assert model.bic(X, lengths=[1] * len(X)) == pytest.approx(1941.6, abs=0.05)


def timed(family, **options):
    return HMM(3, LEVEL, startprob=[0.5, 0.3, 0.2], transmat=JUMPS, durations=family, **options)


@pytest.mark.parametrize("limit", [None, 3])
@pytest.mark.parametrize("name", STAYS)
@pytest.mark.filterwarnings("ignore::hmmrs.BoundaryWarning")
def test_stays_by_enumeration(name, limit):
    X, (family, law) = table(6), STAYS[name]
    ages = np.minimum(np.arange(6), (limit or 6) - 1)[:, None, None]
    stays = law(np.exp(STAY_COEF[:, :1] + STAY_COEF[:, 1:] * X["u"].to_numpy()))
    leaving = stays.pmf(ages) / stays.sf(ages - 1)

    def log_prior(path):
        chances, age = [[0.5, 0.3, 0.2][path[0]]], 0
        for row, (before, now) in enumerate(itertools.pairwise(path), 1):
            chance = leaving[age, before, row]
            chances.append(1 - chance if now == before else chance * JUMPS[before, now])
            age = age + 1 if now == before else 0
        return np.log(chances).sum()

    check_paths(timed(family, duration_limit=limit), X, log_prior)


def test_a_covariate_that_never_changes_gives_plain_stays():
    X = table(300).assign(u=0.7)
    plain = timed(Poisson(rates=np.exp(STAY_COEF @ [1, 0.7])))
    assert timed(STAYS["poisson"][0]).score(X) == pytest.approx(plain.score(X), abs=1e-8)


@pytest.mark.parametrize("name", STAYS)
def test_a_fit_finds_the_stays(name, tmp_path):
    truth, heat = STAYS[name][0], 1.5 * np.sin(np.arange(3000) / 40)
    sharp = {"x": hmmrs.Gaussian(means=3 * MEANS, covars=[1, 1, 1])}
    rows, _ = timed(truth).set_params(emissions=sharp).sample(3000, 0, future={"u": heat})
    X = pd.DataFrame(rows, columns=["x", "u"])
    model = hmmrs.GaussianHMM(3, durations=type(truth)(covariates=["u"])).fit(X)
    coef, errors = next(iter(truth._given())), model.standard_errors
    with pytest.warns(hmmrs.BoundaryWarning, match="startprob"):
        errors = np.vstack([errors(X)[f"durations.{state}.{coef}"][0] for state in range(3)])
    assert (np.abs(getattr(model.durations_, f"{coef}_")[:, 0] - STAY_COEF) < 3.5 * errors).all()
    assert model.durations_.terms_ == ["intercept", "u"]
    assert "intercept" in str(model.summary())
    model.save(tmp_path / "model")
    assert hmmrs.load(tmp_path / "model").score(X) == model.score(X)
    with pytest.raises(ValueError, match="'u' is constant"):
        model.fit(X.assign(u=1.0))
