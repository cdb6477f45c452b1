"""The ridge on slopes, against the penalised likelihood from its definition."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special

import hmmrs

EXACT = {"pseudocount": 0, "tol": 1e-11}


def people(count, rows, seed=0):
    """Return rows of people who each have their own effect, and a trait that goes with their id."""
    rng = np.random.default_rng(seed)
    own, u = rng.normal(0, 0.7, count).repeat(rows), rng.normal(3, 2, count * rows)
    ids = np.arange(count).repeat(rows)
    states = np.cumsum(rng.random(len(u)) < special.expit(own - 2)) % 2
    return pd.DataFrame(
        {
            "id": [f"p{at:03}" for at in ids],
            "trait": ids % 2,
            "u": u,
            "own": own,
            "count": rng.poisson(np.exp(own + 0.2 * u)),
            "flag": 1 * (rng.random(len(u)) < special.expit(own + 0.3 * u - 1)),
            "symbol": np.array(list("abc"))[
                (own + rng.normal(size=len(u)) + 1.5).clip(0, 2).astype(int)
            ],
            "x": 4 * states + rng.normal(size=len(u)),
        }
    )


# Many levels are treated as sparse.
@pytest.mark.parametrize("count", [5, 40])
@pytest.mark.parametrize("order", [["u", "id", "trait"], ["id", "trait", "u"]])
def test_it_is_the_usual_ridge_with_an_indicator_for_every_level(count, order):
    X = people(count, 12)
    family = hmmrs.Poisson(covariates=order, ridge=3)
    model = hmmrs.HMM(1, {"count": family}, **EXACT).fit(X)
    numbers = X[["u", "trait"]] / X[["u", "trait"]].std(ddof=0)
    design = np.column_stack([np.ones(len(X)), numbers, pd.get_dummies(X["id"])]).astype(float)
    penalty, coef = np.diag([0] + [3] * (design.shape[1] - 1)), np.zeros(design.shape[1])
    for _ in range(60):
        rates = np.exp(design @ coef)
        information = design.T * rates @ design + penalty
        coef += np.linalg.solve(information, design.T @ (X["count"] - rates) - penalty @ coef)
    fitted = model.emissions_["count"]
    found = dict(zip(fitted.terms_, fitted.rates_coef_.ravel(), strict=True))
    assert_allclose(
        [found[f"id=p{at:03}"] for at in range(1, count)], coef[4:] - coef[3], atol=1e-6
    )
    sd = X["u"].std(ddof=0)
    assert found["u"] * sd == pytest.approx(coef[1], abs=1e-6)
    error = model.standard_errors(X)["count.rates_coef"][0, 0, fitted.terms_.index("u")]
    assert error * sd == pytest.approx(np.linalg.inv(information)[1, 1] ** 0.5, rel=1e-3)


def test_many_levels_without_a_ridge_have_their_own_means():
    X = people(30, 40)
    model = hmmrs.HMM(1, {"count": hmmrs.Poisson(covariates=["id"])}, **EXACT).fit(X)
    logs = np.log(X.groupby("id")["count"].mean().to_numpy())
    assert_allclose(
        model.emissions_["count"].rates_coef_.ravel(), [logs[0], *(logs[1:] - logs[0])], atol=1e-6
    )


@pytest.mark.parametrize(
    ("column", "kind"),
    [("count", hmmrs.Poisson), ("symbol", hmmrs.Categorical), ("x", hmmrs.Gaussian)],
)
@pytest.mark.parametrize("count", [6, 25])
def test_units_and_the_first_level_or_symbol_change_nothing(column, kind, count):
    X = people(count, 15)
    other = X.assign(u=1e4 - 1e-3 * X["u"], x=1e3 * X["x"]).replace({"p000": "z", "a": "d"})
    model = hmmrs.HMM(1, {column: kind(covariates=["u", "id"], ridge=2)}, **EXACT)
    first, second = (model.fit(each).score_samples(each) for each in (X, other))
    assert_allclose(first, second + np.log(1e3) * (column == "x"), atol=1e-5)
    assert first.sum() < model.set_params(**{f"emissions__{column}__ridge": 0.5}).fit(X).score(X)


def test_two_symbols_are_a_bernoulli_variable():
    X = people(6, 15)
    first, second = (
        hmmrs.HMM(1, {"flag": kind(covariates=["u", "id"], ridge=2)}, **EXACT).fit(X).score(X)
        for kind in (hmmrs.Bernoulli, hmmrs.Categorical)
    )
    assert first == pytest.approx(second, abs=1e-6)


def test_a_ridge_combines_with_ties():
    X = people(6, 30).assign(twin=lambda X: X["count"])
    tied = {"rates_coef": np.tile(np.arange(7), (1, 2, 1))}
    family = hmmrs.Poisson(covariates=["u", "id"], ridge=4)
    both = hmmrs.HMM(1, {("count", "twin"): family}, tied=tied, **EXACT).fit(X)
    alone = hmmrs.HMM(1, {"count": family}, **EXACT).fit(X)
    assert both.score(X) == pytest.approx(2 * alone.score(X), abs=1e-5)


def test_each_individual_has_shrunken_transitions_whichever_comes_first():
    X, found = people(60, 50), []
    for each in (X, X.replace({"p000": "z"})):
        transitions = hmmrs.LogisticTransitions(["id"], ridge=2)
        model = hmmrs.HMM(2, {"x": hmmrs.Gaussian()}, transitions=transitions, tol=1e-9)
        found.append(model.fit(each, groups="id").transition_matrices(each)[1::50, 0, 1])
    assert_allclose(*found, atol=1e-4)
    odds, own = special.logit(found[0]), X["own"][1::50]
    assert np.corrcoef(odds, own)[0, 1] > 0.5
    assert odds.std() < own.std()


def test_a_listed_level_with_no_rows_has_the_mean_effect():
    X = people(4, 30)
    levels = {"id": [*X["id"].unique(), "new"]}
    family = hmmrs.Poisson(covariates=["id"], levels=levels, ridge=1)
    effects = (
        hmmrs.HMM(1, {"count": family}, **EXACT).fit(X).emissions_["count"].rates_coef_.ravel()
    )
    assert effects[-1] == pytest.approx(effects[1:-1].sum() / 4, abs=1e-6)


def test_a_regression_has_the_ridge_of_linked_normal_means():
    X = people(6, 40)
    first, second = (
        hmmrs.HMM(2, {"x": kind(covariates=["u", "id", "trait"], ridge=20)}, **EXACT).fit(X)
        for kind in (hmmrs.Regression, hmmrs.Gaussian)
    )
    assert_allclose(first.emissions_["x"].coef_, second.emissions_["x"].means_coef_, atol=1e-4)


@pytest.mark.parametrize("intercept", [True, False])
def test_a_ridge_shrinks_lags(intercept):
    x = people(1, 200)["x"].to_numpy()
    fitted = (
        hmmrs.HMM(1, hmmrs.Regression(2, intercept=intercept, ridge=500), **EXACT).fit(x).emissions_
    )
    design = np.column_stack([np.ones(198), x[1:-1], x[:-2]])[:, 1 - intercept :]
    penalty = fitted.covars_.item() * np.diag([0, 500, 500][1 - intercept :])
    expected = np.linalg.solve(design.T @ design + penalty, design.T @ x[2:])
    assert_allclose(fitted.coef_.ravel(), expected, atol=1e-5)


def test_a_ridge_shrinks_centred_lags():
    X = people(1, 300)[["x"]]
    sizes = [
        np.abs(
            hmmrs.HMM(2, hmmrs.Regression(1, centred=True, ridge=ridge))
            .fit(X)
            .emissions_.coef_[..., 1]
        ).max()
        for ridge in (0, 1e4)
    ]
    assert sizes[1] < sizes[0] / 5
