"""Families whose parameters depend on covariates, against SciPy and statsmodels."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special

import hmmrs
import link_oracle
from link_oracle import LINKED

CHAIN = {"startprob": [0.6, 0.4], "transmat": [[0.9, 0.1], [0.15, 0.85]]}
NUMERIC = [name for name in LINKED if name not in ("Categorical", "Mixture-Poisson", "VonMises")]


def truth(name, **options):
    return hmmrs.HMM(2, {"y": LINKED[name]}, **CHAIN | options)


def ahead_of(name, X):
    return None if name.startswith("plain") else X


def draw(name, rows, seed=0):
    X = pd.DataFrame(link_oracle.covariates(np.random.default_rng(seed), rows))
    model = truth(name)
    y = model.sample(rows, seed, future=ahead_of(name, X))[0][:, 0]
    return X.assign(y=y if name == "Categorical" else y.astype(float))


def blank(family):
    if isinstance(family, hmmrs.Mixture):
        return hmmrs.Mixture(blank(family.family))
    cleared = {name: "fit" if name.endswith("_prob") else None for name in family._given()}
    return family._with(**cleared)


def forward(logs):
    alpha = np.log(CHAIN["startprob"]) + logs[0]
    for row in logs[1:]:
        alpha = special.logsumexp(alpha[:, None] + np.log(CHAIN["transmat"]), axis=0) + row
    return special.logsumexp(alpha)


@pytest.mark.parametrize("name", LINKED)
def test_scores_match_scipy_and_a_row_that_lacks_anything_is_a_gap(name):
    X = draw(name, 150)
    for gaps in (0, 0.08):
        X = X.mask(np.random.default_rng(1).random(X.shape) < gaps)
        logs = link_oracle.log_densities(LINKED[name], X, "y")
        assert truth(name).score(X) == pytest.approx(forward(logs), rel=1e-11)


@pytest.mark.parametrize("name", NUMERIC)
def test_forecasts_match_scipy(name):
    X, future = draw(name, 30), draw(name, 6, 1)
    ahead = truth(name).forecast(X, 6, future=ahead_of(name, future))
    means = (ahead.state_proba * link_oracle.means(LINKED[name], future)).sum(axis=1)
    assert_allclose(np.ravel(ahead.mean), means, rtol=1e-10)
    quantile = np.ravel(ahead.quantile(0.6))
    slack = 1e-7 * np.abs(quantile) + 1e-12
    before, at = (
        (ahead.state_proba * link_oracle.below(LINKED[name], future, x)).sum(axis=1)
        for x in (quantile - slack, quantile + slack)
    )
    assert (before <= 0.6).all()
    assert (at >= 0.6).all()


@pytest.mark.parametrize("name", LINKED)
def test_the_default_fit_ends_at_a_maximum_near_the_truth(name):
    X = draw(name, 3000)
    model = hmmrs.HMM(2, {"y": blank(LINKED[name])}, pseudocount=0, tol=1e-9).fit(X)
    assert model.score(X) > truth(name).score(X)
    with pytest.warns(hmmrs.BoundaryWarning, match="startprob"):
        errors = model.standard_errors(X)
    found = model.emissions_["y"]._given()
    for parameter, true in LINKED[name]._given().items():
        if name != "Mixture-Poisson":
            error = errors[f"y.{parameter}"].ravel()
            assert (np.abs(found[parameter].ravel() - true.ravel()) <= 4 * error).all(), parameter


@pytest.mark.parametrize("name", [name for name in LINKED if name != "Mixture-Poisson"])
def test_one_state_has_the_maximum_and_the_errors_of_scipys_density(name):
    X, family = draw(name, 600).mask(lambda X: np.eye(*X.shape, dtype=bool)), blank(LINKED[name])
    model = hmmrs.HMM(1, {"y": family}, pseudocount=0, tol=1e-11, n_init=1)
    if name.startswith("StudentT"):
        # The two states together have light tails.
        X["y"] -= 4 * np.sign(X["y"])
    found = model.fit(X).emissions_["y"]._given()
    errors = model.standard_errors(X)
    errors = np.concatenate([errors[f"y.{parameter}"].ravel() for parameter in found])
    free, cuts = errors > 0, np.cumsum([value.size for value in found.values()])
    best = np.concatenate([value.ravel() for value in found.values()])

    def score(step):
        flat = best + np.bincount(np.flatnonzero(free), step * errors[free], len(best))
        values = {
            key: own.reshape(found[key].shape)
            for key, own in zip(found, np.split(flat, cuts), strict=False)
        }
        return link_oracle.log_densities(family._with(**values), X, "y").sum()

    steps = 0.01 * np.eye(free.sum())
    assert not np.isnan(errors).any()
    assert_allclose([(score(a) - score(-a)) / 0.02 for a in steps], 0, atol=1e-3)
    hessian = [
        [score(a + b) - score(a - b) - score(b - a) + score(-a - b) for a in steps] for b in steps
    ]
    assert_allclose(np.diag(np.linalg.inv(hessian)) * -4e-4, 1, rtol=5e-3)


def test_a_forecast_of_symbols_follows_the_covariates():
    X, future = draw("Categorical", 30), draw("Categorical", 6, 1)
    ahead = truth("Categorical").forecast(X, 6, future=future)
    logs = [
        link_oracle.log_densities(LINKED["Categorical"], future.assign(y=y), "y") for y in "abc"
    ]
    assert_allclose(ahead.proba, (ahead.state_proba * np.exp(logs)).sum(axis=2).T)


def test_several_columns_share_covariates_and_have_their_own_coefficients():
    X = draw("Poisson", 400).assign(z=draw("Poisson", 400, 1)["y"])
    family = hmmrs.Poisson(covariates=["u", "site"], offset="log_hours")
    both = hmmrs.HMM(1, {("y", "z"): family}).fit(X).emissions_[("y", "z")]
    assert both.terms_ == ["intercept", "u", "site=north", "site=west"]
    for at, column in enumerate("yz"):
        alone = hmmrs.HMM(1, {column: family}).fit(X).emissions_[column]
        assert_allclose(both.rates_coef_[:, at], alone.rates_coef_[:, 0], atol=1e-6)


def test_a_poisson_regression_matches_statsmodels():
    api = pytest.importorskip("statsmodels.api")
    X = draw("Poisson", 500)
    theirs = api.GLM(
        X["y"], api.add_constant(X[["u", "v"]]), api.families.Poisson(), offset=X["log_hours"]
    ).fit()
    rows = X[["y", "u", "v", "log_hours"]].to_numpy()
    model = hmmrs.HMM(1, hmmrs.Poisson(covariates=[1, 2], offset=3)).fit(rows)
    assert_allclose(model.emissions_.rates_coef_.ravel(), theirs.params, atol=1e-6)
    assert_allclose(model.standard_errors(rows)["rates_coef"].ravel(), theirs.bse, rtol=1e-4)


def test_linked_normal_means_are_a_regression():
    X = draw("Gaussian", 500)
    linked = hmmrs.HMM(2, {"y": hmmrs.Gaussian(covariates=["u", "site"])}).fit(X)
    plain = hmmrs.HMM(2, {"y": hmmrs.Regression(0, ["u", "site"])}).fit(X)
    assert_allclose(linked.emissions_["y"].means_coef_, plain.emissions_["y"].coef_, atol=1e-3)


@pytest.mark.parametrize(
    ("family", "x", "exact"),
    [
        (hmmrs.Poisson(offset="u", rates=1e12), 1e12 + 3e6, hmmrs.Poisson(rates=1e12)),
        (hmmrs.Binomial("n", probs=0.3), 3e8 + 1e4, hmmrs.Binomial(10**9, probs=0.3)),
        *(
            (
                hmmrs.NegativeBinomial(offset="u", means=mean, dispersions=dispersion),
                1.001 * mean // 1,
                hmmrs.NegativeBinomial(means=mean, dispersions=dispersion),
            )
            for mean, dispersion in [(5, 1e-14), (1e10, 1e-3), (1e10, 1e-7)]
        ),
        (
            hmmrs.StudentT(offset="u", locs=0, scales=1, dfs=1e12),
            3,
            hmmrs.StudentT(locs=0, scales=1, dfs=1e12),
        ),
        (hmmrs.Gamma(offset="u", means=1, sds=1e-4), 1.0002, hmmrs.Gamma(means=1, sds=1e-4)),
    ],
)
def test_extreme_values_keep_their_precision(family, x, exact):
    X = {"y": [x], "u": [0], "n": [10**9]}
    ours, theirs = (
        hmmrs.HMM(1, {"y": each}, startprob=[1], transmat=[[1]]) for each in (family, exact)
    )
    assert ours.score(X) == pytest.approx(theirs.score(X), abs=1e-5)


def test_states_that_differ_only_in_their_slopes_are_found():
    slopes = [[0, 3, 0, 0.5], [0, -2, 1, 0], [0, 0, -3, 1]]
    moves = 0.97 * np.eye(3) + 0.01
    true = hmmrs.HMM(
        3,
        hmmrs.Bernoulli(covariates=[1, 2, 3], probs_coef=slopes),
        startprob=[1 / 3] * 3,
        transmat=moves,
    )
    X = true.sample(5000, 0, future=np.random.default_rng(0).normal(size=(5000, 3)))[0]
    model = hmmrs.HMM(3, hmmrs.Bernoulli(covariates=[1, 2, 3])).fit(X)
    assert model.score(X) > true.fit(X).score(X) - 0.01


def test_coefficients_can_be_fixed_tied_and_bounded():
    X = draw("Poisson", 800)
    limits = {
        "fixed": {"rates_coef": [[True, False], [False, False]]},
        "tied": {"rates_coef": [[0, 2], [1, 2]]},
        "bounds": {"rates_coef": (None, [[9, 9], [2.4, 9]])},
    }
    model = truth("Poisson", pseudocount=0, tol=1e-10, **limits).set_params(
        fixed={**limits["fixed"], "startprob": True, "transmat": True}
    )
    coef = model.fit(X).emissions_["y"].rates_coef_[:, 0]

    def loss(slope):
        family = LINKED["Poisson"]._with(rates_coef=[[0.5, slope], [2.4, slope]])
        return -truth("Poisson").set_params(emissions={"y": family}).score(X)

    slope = optimize.minimize_scalar(loss, (-1, 1)).x
    assert_allclose(coef, [[0.5, slope], [2.4, slope]], atol=1e-5)


@pytest.mark.parametrize("kind", ["Bernoulli", "Categorical", "Poisson", "transitions"])
def test_separated_data_gives_finite_values_and_a_warning(kind):
    u = np.random.default_rng(0).normal(size=200)
    X = pd.DataFrame({"u": u > 0 if kind == "Poisson" else u, "y": (u > 0) * 1})
    if kind == "transitions":
        X["y"] += np.random.default_rng(1).normal(0, 0.1, 200)
        model = hmmrs.HMM(2, {"y": hmmrs.Gaussian()}, transitions=hmmrs.LogisticTransitions(["u"]))
    else:
        model = hmmrs.HMM(1, {"y": getattr(hmmrs, kind)(covariates=["u"])})
    with pytest.warns(hmmrs.BoundaryWarning, match="slope on 'u'.*separated"):
        model.fit(X)
    assert np.isfinite(model.score(X))
    model.set_params(
        **{"transitions__ridge" if kind == "transitions" else "emissions__y__ridge": 1}
    ).fit(X)


def test_a_spread_does_not_collapse_on_a_level_of_one_row():
    X = pd.DataFrame({"y": np.random.default_rng(0).normal(size=60), "rare": np.arange(60) == 7})
    family = hmmrs.Gaussian(covariates={"means": ["rare"], "covars": ["rare"]})
    with pytest.warns(hmmrs.BoundaryWarning, match="covars_coef has a slope on 'rare'"):
        model = hmmrs.HMM(1, {"y": family}).fit(X)
    assert model.emissions_["y"].covars_coef_[0, 0, 1] == pytest.approx(-10)


@pytest.mark.parametrize("seed", range(4))
def test_a_state_does_not_collapse_on_a_few_rows(seed):
    X = pd.DataFrame(np.random.default_rng(seed).normal(size=(60, 2)), columns=["y", "u"])
    model = hmmrs.HMM(3, {"y": hmmrs.Gaussian(covariates=["u"])}, random_state=seed).fit(X)
    assert model.emissions_["y"].covars_.min() > 1e-3


@pytest.mark.parametrize("name", ["Poisson-levels", "Beta-ends", "Categorical", "Binomial-tries"])
def test_a_fit_is_kept_and_described(name, tmp_path):
    X = draw(name, 400)
    model = hmmrs.HMM(2, {"y": blank(LINKED[name])}).fit(X)
    model.save(tmp_path / "model.hmm")
    given = hmmrs.HMM(2, model.emissions_, startprob=model.startprob_, transmat=model.transmat_)
    for twin in (hmmrs.load(tmp_path / "model.hmm"), pickle.loads(pickle.dumps(model)), given):
        assert twin.score(X) == model.score(X)
    assert ("intercept" in str(model.summary())) == (name != "Binomial-tries")


@pytest.mark.parametrize(
    "name", ["Gamma-zeros", "Categorical", "Mixture-Poisson", "Binomial-tries"]
)
def test_the_plot_of_emissions_names_the_terms(name):
    pytest.importorskip("matplotlib").use("Agg")
    ax = hmmrs.plot.emissions(truth(name))
    labels = [label.get_text() for label in np.ravel(ax)[0].get_xticklabels()]
    assert labels[0].endswith("probs" if name == "Binomial-tries" else ": intercept")


def test_terms_go_by_parameter_if_several_have_them():
    model = hmmrs.HMM(1, {"y": blank(LINKED["Gamma"])}).fit(draw("Gamma", 100))
    assert model.emissions_["y"].terms_ == {
        "means": ["intercept", "u", "v"],
        "sds": ["intercept", "v"],
    }


@pytest.mark.parametrize(
    ("family", "message"),
    [
        (hmmrs.Poisson(covariates=["u", "twice"]), "'twice' is a linear combination"),
        (hmmrs.Poisson(covariates=["u", "u"]), "listed twice"),
        (hmmrs.Poisson(covariates=["flat"]), "'flat' is constant"),
        (hmmrs.Poisson(covariates=["y"]), "predict itself"),
        (hmmrs.Poisson(covariates={"means": ["u"]}), "a key of covariates"),
        (hmmrs.Poisson(covariates=["u"], rates=1), "give rates_coef"),
        (hmmrs.Poisson(rates_coef=[0, 1]), "covariates has none"),
        (hmmrs.Poisson(covariates=["u"], rates_coef=[0, 1, 2]), "has shape"),
        (hmmrs.Poisson(offset="site"), "not numbers"),
        (hmmrs.Poisson(ridge=1), "give covariates"),
        (hmmrs.Poisson(covariates=["u"], ridge=-1), "zero or more"),
        (hmmrs.Poisson(levels=link_oracle.SITES), "expected a covariate"),
        (hmmrs.Categorical(offset="u"), "offset"),
        (hmmrs.Categorical(covariates=["u"], unknown="rare"), "rare"),
        (hmmrs.Gaussian("full", covariates=["u"]), "use Regression"),
        (hmmrs.Binomial("flat"), "at most the 1 trials in column 'flat'"),
        (hmmrs.Binomial("u"), "whole number"),
        (hmmrs.Poisson(offset="blank"), "none can be scored"),
    ],
)
def test_what_cannot_work_is_refused_with_the_reason(family, message):
    X = draw("Poisson", 80).assign(twice=lambda X: 2 * X["u"] + 1, flat=1, blank=np.nan)
    with pytest.raises(ValueError, match=message):
        hmmrs.HMM(2, {"y": family}).fit(X)


def test_covariates_of_different_parameters_may_be_collinear():
    X = draw("Gamma", 200).assign(twice=lambda X: 2 * X["u"])
    scores = [
        hmmrs.HMM(1, {"y": hmmrs.Gamma(covariates={"means": ["u"], "sds": [name]})}).fit(X).score(X)
        for name in ("u", "twice")
    ]
    assert scores[0] == pytest.approx(scores[1], abs=1e-5)


def test_a_very_unlikely_outcome_keeps_its_score():
    X = draw("Bernoulli", 40)
    X.loc[5, ["u", "v", "y"]] = 0, -1000, 1
    logs = link_oracle.log_densities(LINKED["Bernoulli"], X, "y")
    assert truth("Bernoulli").score(X) == pytest.approx(forward(logs), rel=1e-11)


@pytest.mark.parametrize("pseudocount", [0, 3])
@pytest.mark.parametrize("fixed", [(), "zero_prob"])
def test_the_chances_of_both_ends_are_the_most_probable(pseudocount, fixed):
    X = draw("plain-Beta-ends", 60)
    family = hmmrs.Beta(zero_prob=0.3, one_prob="fit")
    model = hmmrs.HMM(1, {"y": family}, pseudocount=pseudocount, fixed=fixed, tol=1e-12).fit(X)
    counts = [(X["y"] == 0).sum(), (X["y"] == 1).sum(), X["y"].between(0, 1, "neither").sum()]

    def loss(chances):
        ends = np.array([0.3 if fixed else chances[0], chances[1]])
        return (
            -np.log([*ends, 1 - ends.sum()]) @ counts - pseudocount * np.log(ends - ends**2).sum()
        )

    best = optimize.minimize(loss, [0.3, 0.2], method="Nelder-Mead", tol=1e-9).x
    found = model.emissions_["y"]
    assert_allclose(
        [found.zero_prob_.item(), found.one_prob_.item()],
        [0.3 if fixed else best[0], best[1]],
        atol=1e-5,
    )


def test_the_chances_of_both_ends_cannot_exceed_one():
    family = hmmrs.Beta(alphas=1, betas=1, zero_prob=0.6, one_prob=0.6)
    with pytest.raises(ValueError, match="add up to more than 1"):
        hmmrs.HMM(1, family, startprob=[1], transmat=[[1]]).score([0.5])


def test_trials_to_come_must_be_counts():
    with pytest.raises(ValueError, match=r"'tries' cannot be 2\.5"):
        truth("Binomial-tries").sample(2, 0, future={"tries": [3, 2.5]})


def test_nearly_collinear_terms_are_neither_limited_nor_called_separated():
    X = draw("Gaussian", 300).assign(year=lambda X: 2000 + X["v"])
    X = X.assign(year_squared=X["year"] ** 2, v_squared=X["v"] ** 2)
    families = (
        hmmrs.Gaussian(covariates={"covars": [name, f"{name}_squared"]}) for name in ("year", "v")
    )
    first, second = (hmmrs.HMM(2, {"y": family}).fit(X).score(X) for family in families)
    assert first == pytest.approx(second, abs=1e-3)


def test_an_unseen_level_is_an_error():
    X = draw("Poisson-levels", 200)
    model = hmmrs.HMM(2, {"y": hmmrs.Poisson(covariates=["site"])}).fit(X)
    with pytest.raises(ValueError, match="'south'"):
        model.score(X.assign(site="south"))


@pytest.mark.parametrize("family", [hmmrs.Poisson, hmmrs.NegativeBinomial])
@pytest.mark.parametrize("offset", [-40.0, 40.0])
def test_an_exposure_may_be_of_any_size(family, offset):
    counts = np.random.default_rng(0).negative_binomial(9, np.tile([0.8] * 20 + [0.3] * 20, 8))
    model = hmmrs.HMM(2, {"n": family(offset="log_size")})
    found = model.fit({"n": counts, "log_size": np.full(320, offset)}).log_likelihood_
    assert found == pytest.approx(hmmrs.HMM(2, family()).fit(counts).log_likelihood_, abs=1e-3)


def test_an_exposure_that_is_not_a_log_is_warned_of():
    rng = np.random.default_rng(0)
    hours = rng.uniform(1, 40, 300)
    table = pd.DataFrame({"count": rng.poisson(hours), "hours": hours})
    with pytest.warns(hmmrs.DataWarning, match="offset 'hours' runs from .*pass its log"):
        hmmrs.HMM(1, {"count": hmmrs.Poisson(offset="hours")}).fit(table)
