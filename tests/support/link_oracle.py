"""Families with covariates at known values, with their densities and tails according to SciPy."""

import numpy as np
import pandas as pd
from scipy import special, stats

import hmmrs
from family_oracle import LAWS, mixture

SITES = {"site": ["east", "north", "west"]}

# Two states each, in the order that a fit sorts them.
LINKED = {
    "Bernoulli": hmmrs.Bernoulli(
        covariates=["u", "v"], probs_coef=[[-2, 0.6, 0.4], [2, -0.6, 0.3]]
    ),
    "Binomial": hmmrs.Binomial(12, covariates=["u"], probs_coef=[[-1.5, 0.5], [1, -0.4]]),
    "Binomial-tries": hmmrs.Binomial("tries", probs=[0.2, 0.7]),
    "Binomial-tries-covariates": hmmrs.Binomial(
        "tries", covariates=["u"], probs_coef=[[-1.5, 0.5], [1, -0.4]]
    ),
    "Poisson": hmmrs.Poisson(
        covariates=["u"], offset="log_hours", rates_coef=[[0.5, 0.4], [2.5, -0.2]]
    ),
    "Poisson-offset": hmmrs.Poisson(offset="log_hours", rates=[2, 12]),
    "Poisson-levels": hmmrs.Poisson(
        covariates=["site"], levels=SITES, rates_coef=[[0.7, 0.5, -0.3], [2.7, -0.2, 0.3]]
    ),
    "Poisson-zeros": hmmrs.Poisson(
        covariates={"rates": ["u"], "zero_prob": ["v"]},
        rates_coef=[[1, 0.3], [3, -0.2]],
        zero_prob_coef=[[-1, 0.6], [-2, -0.5]],
    ),
    "NegativeBinomial": hmmrs.NegativeBinomial(
        covariates={"means": ["u"], "dispersions": ["v"]},
        means_coef=[[1.5, 0.3], [3.5, -0.2]],
        dispersions_coef=[[-0.7, 0.3], [-2.5, -0.3]],
    ),
    "NegativeBinomial-zeros": hmmrs.NegativeBinomial(
        covariates=["u"],
        means_coef=[[2, 0.3], [4.5, -0.2]],
        dispersions=[0.3, 0.1],
        zero_prob=[0.3, 0.1],
    ),
    "Exponential": hmmrs.Exponential(covariates=["u"], rates_coef=[[2, 0.5], [-1.5, -0.3]]),
    "Gamma": hmmrs.Gamma(
        covariates={"means": ["u", "v"], "sds": ["v"]},
        means_coef=[[0, 0.2, 0.1], [2.2, -0.1, 0.15]],
        sds_coef=[[-0.5, 0.2], [0.7, -0.2]],
    ),
    "Gamma-zeros": hmmrs.Gamma(
        covariates=["u"], means_coef=[[0, 0.2], [2.2, -0.1]], sds=[0.6, 2], zero_prob=[0.2, 0.1]
    ),
    "LogNormal": hmmrs.LogNormal(
        covariates={"log_means": ["u"], "log_sds": ["u"]},
        log_means_coef=[[-1, 0.4], [2, -0.3]],
        log_sds_coef=[[-0.3, 0.2], [-1, -0.2]],
    ),
    "Weibull": hmmrs.Weibull(
        covariates={"scales": ["u"], "shapes": ["v"]},
        scales_coef=[[0, 0.3], [2.3, -0.2]],
        shapes_coef=[[0.2, 0.2], [1.2, -0.1]],
    ),
    "Beta": hmmrs.Beta(covariates=["u"], alphas_coef=[[0.3, 0.3], [2.3, -0.2]], betas=[7, 3]),
    "Beta-ends": hmmrs.Beta(
        covariates={"betas": ["u"], "one_prob": ["v"]},
        alphas=[1.5, 10],
        betas_coef=[[2, 0.3], [1, -0.2]],
        zero_prob="fit",
        zero_prob_coef=[[-1], [-2]],
        one_prob_coef=[[-2, 0.5], [-1, -0.5]],
    ),
    "StudentT": hmmrs.StudentT(
        covariates={"locs": ["u"], "scales": ["v"]},
        locs_coef=[[-4, 1], [4, -0.5]],
        scales_coef=[[0, 0.2], [-0.4, -0.2]],
        dfs=[3, 4],
    ),
    "StudentT-tails": hmmrs.StudentT(
        covariates={"dfs": ["v"]}, locs=[-4, 4], scales=[1, 0.7], dfs_coef=[[1, 0.3], [1.2, -0.3]]
    ),
    "VonMises": hmmrs.VonMises(
        covariates={"means": ["u"], "concentrations": ["v"]},
        means_coef=[[-2, 0.3], [0.5, -0.2]],
        concentrations_coef=[[1.5, 0.3], [3, -0.4]],
    ),
    "Gaussian": hmmrs.Gaussian(
        covariates={"means": ["u"], "covars": ["v"]},
        means_coef=[[-2, 1], [3, -0.5]],
        covars_coef=[[0, 0.4], [-0.5, -0.3]],
    ),
    "Categorical": hmmrs.Categorical(
        covariates=["u"],
        symbols=["a", "b", "c"],
        emissionprob_coef=[[[0, 0], [-1.5, 1], [-2.5, -0.5]], [[0, 0], [1, -0.5], [2.5, 0.7]]],
    ),
    # Inflation without covariates
    "plain-Poisson-zeros": hmmrs.Poisson(rates=[2, 12], zero_prob=[0.3, 0.1]),
    "plain-NegativeBinomial-zeros": hmmrs.NegativeBinomial(
        means=[6, 60], dispersions=[0.3, 0.1], zero_prob=[0.3, 0.1]
    ),
    "plain-Beta-ones": hmmrs.Beta(alphas=[1.5, 9], betas=[6, 3], one_prob=[0.1, 0.3]),
    "plain-Beta-ends": hmmrs.Beta(
        alphas=[1.5, 9], betas=[6, 3], zero_prob=[0.3, 0.1], one_prob=[0.1, 0.3]
    ),
    "Mixture-Poisson": mixture(
        hmmrs.Poisson(
            covariates=["u"], rates_coef=[[[0.5, 0.3], [2.5, -0.2]], [[3.7, 0.1], [4.7, -0.1]]]
        )
    ),
}

_IDENTITY = {
    ("Gaussian", "means"),
    ("LogNormal", "log_means"),
    ("StudentT", "locs"),
    ("VonMises", "means"),
}
_LAWS = LAWS | {"Gaussian": lambda means, covars: stats.norm(means, np.sqrt(covars))}
_MASSES = ("zero_prob", "one_prob")


def covariates(rng, rows):
    return {
        "u": rng.normal(size=rows),
        "v": rng.uniform(-2, 2, rows),
        "site": rng.choice(SITES["site"], rows),
        "log_hours": rng.uniform(-0.5, 0.5, rows),
        "tries": rng.integers(6, 13, rows).astype(float),
    }


def is_covered(family):
    """Say whether a family reads other columns, or is inflated."""
    if isinstance(family, hmmrs.Regression):
        return False
    own = family.get_params(deep=False)
    named = (own.get(name) for name in ("covariates", "offset", "zero_prob", "one_prob"))
    return (
        any(np.size(each) and each is not None for each in named) or own.get("n_trials") == "tries"
    )


def design(part, names, X):
    """Return the (N, 1 + C) terms, with NaN where a covariate is missing."""
    columns = [
        (X[name] == level).mask(pd.isna(X[name])) if level else X[name]
        for name in names
        for level in (part.levels or {}).get(name, [None, None])[1:]
    ]
    return np.array([np.ones(len(X)), *columns], float).T


def _parameters(family, X):
    """Return each parameter of a family of one column, as (N, distributions)."""
    kind, found, odds, chances = type(family).__name__, {}, {}, {}
    first = family._parameters[0]
    linked = (
        family.covariates if isinstance(family.covariates, dict) else {first: family.covariates}
    )
    for name in family._parameters + _MASSES:
        if (kind, name) in _IDENTITY:
            link = inverse = np.asarray
        else:
            link, inverse = (special.logit, special.expit) if "prob" in name else (np.log, np.exp)
        if (coef := getattr(family, f"{name}_coef", None)) is not None:
            terms = design(family, linked.get(name, ()), X)
            predictor = terms @ np.reshape(coef, (-1, terms.shape[1])).T
        elif (value := getattr(family, name, None)) is not None:
            predictor = np.tile(link(np.ravel(value)), (len(X), 1))
            chances[name] = np.ravel(value)
        else:
            continue
        if name == first and family.offset:
            predictor = predictor + X[[family.offset]].to_numpy()
        if name in _MASSES:
            odds[name] = np.exp(predictor)
        else:
            found[name] = inverse(predictor)
    return found, [
        chances.get(name, odds.get(name, 0) / (1 + sum(odds.values()))) for name in _MASSES
    ]


def _law(family, X):
    values, masses = _parameters(family, X)
    if isinstance(family, hmmrs.Binomial):
        trials = family.n_trials
        values["n_trials"] = X[[trials]].to_numpy() if isinstance(trials, str) else trials
    return _LAWS[type(family).__name__](**values), masses


def log_densities(family, X, column):
    """Return the (N, K) log-densities of a column. A row that lacks anything has zero."""
    inner = getattr(family, "family", family)
    is_lacking = X[[column, *inner._covariates()]].isna().any(axis=1).to_numpy()[:, None]
    if inner is not family:
        logs = log_densities(inner, X, column).reshape(len(X), *np.shape(family.weights))
        return special.logsumexp(logs, axis=2, b=family.weights)
    if isinstance(family, hmmrs.Categorical):
        logits = np.einsum(
            "nc,kmc->nkm", design(family, family.covariates, X), family.emissionprob_coef
        )
        codes = X[column].map(family.symbols.index, na_action="ignore").fillna(0).to_numpy(int)
        return np.where(is_lacking, 0, special.log_softmax(logits, axis=2)[range(len(X)), :, codes])
    (law, (zero, one)), x = _law(family, X), X[[column]].to_numpy(float)
    is_count = hasattr(law.dist, "pmf")
    logs = np.log1p(-zero - one) + (law.logpmf(x) if is_count else law.logpdf(x))
    for value, mass in enumerate([zero, one]):
        if np.any(mass):
            logs = np.where(x == value, np.log(mass + (np.exp(logs) if is_count else 0)), logs)
    return np.where(is_lacking, 0, logs)


def means(family, X):
    """Return the (N, K) means of a family that is no mixture."""
    law, (zero, one) = _law(family, X)
    return (1 - zero - one) * law.mean() + one


def below(family, X, x):
    """Return the (N, K) chances of a value up to each row's `x`."""
    (law, (zero, one)), x = _law(family, X), np.asarray(x)[:, None]
    return (1 - zero - one) * law.cdf(x) + zero * (x >= 0) + one * (x >= 1)
