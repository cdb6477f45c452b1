"""Every family at known values, with its densities and tails according to SciPy."""

import numpy as np
from scipy import linalg, special, stats

import hmmrs

COVARIANCE = np.array([[[1.0, 0.5], [0.5, 0.8]], [[0.6, -0.3], [-0.3, 1.2]]])
VARIANCES = np.array([[1.0, 0.5], [0.7, 1.4]])
COVARS = {"diag": VARIANCES, "full": COVARIANCE, "tied": COVARIANCE[0], "spherical": [1.0, 0.5]}
MIXED_COVARS = {
    "diag": [VARIANCES, VARIANCES[::-1]],
    "full": [COVARIANCE, COVARIANCE[::-1]],
    "tied": COVARIANCE,
    "spherical": VARIANCES,
}
WEIGHTS = [[0.3, 0.7], [0.6, 0.4]]
VAR_COEF = [[[-1, 0.5, 0.1], [0, -0.2, 0.3]], [[3, 0.2, -0.3], [2, 0.1, 0.4]]]


def mixture(family):
    return hmmrs.Mixture(family, weights=WEIGHTS)


def positive_families(**zeros):
    return [
        hmmrs.Gamma(means=[[1], [8]], sds=[[1.2], [2]], **zeros),
        hmmrs.LogNormal(log_means=[[-1], [2]], log_sds=[[0.8], [0.4]], **zeros),
        hmmrs.Weibull(shapes=[[0.8], [3]], scales=[[1], [9]], **zeros),
        hmmrs.Beta(alphas=[[0.8], [9]], betas=[[5], [3]], **zeros),
    ]


# Two states each, in the order that a fit sorts them.
FAMILIES = {
    "Categorical": hmmrs.Categorical(emissionprob=[[0.8, 0.15, 0.05], [0.1, 0.2, 0.7]]),
    "Poisson": hmmrs.Poisson(rates=[[2, 30], [9, 20]]),
    "Exponential": hmmrs.Exponential(rates=[[5], [0.3]]),
    "StudentT": hmmrs.StudentT(locs=[[-3], [4]], scales=[[1], [0.7]], dfs=[[3], [5]]),
    "VonMises": hmmrs.VonMises(means=[[-2.5], [0.5]], concentrations=[[2], [8]]),
    "NegativeBinomial": hmmrs.NegativeBinomial(means=[[3], [30]], dispersions=[[0.6], [0.1]]),
    "Bernoulli": hmmrs.Bernoulli(probs=[[0.15, 0.8], [0.85, 0.3]]),
    "Binomial": hmmrs.Binomial(12, probs=[[0.2], [0.7]]),
    "Multinomial": hmmrs.Multinomial(9, probs=[[0.1, 0.3, 0.6], [0.6, 0.3, 0.1]]),
    **{type(family).__name__: family for family in positive_families()},
    **{
        f"{type(family).__name__}-zeros": family
        for family in positive_families(zero_prob=[[0.2], [0.05]])
    },
    **{
        f"Gaussian-{kind}": hmmrs.Gaussian(kind, means=[[-2, 1], [2, 0]], covars=covars)
        for kind, covars in COVARS.items()
    },
    **{
        f"Regression-{kind}": hmmrs.Regression(
            lags=1, covariance_type=kind, coef=VAR_COEF, covars=covars
        )
        for kind, covars in COVARS.items()
    },
    **{
        f"Mixture-Gaussian-{kind}": mixture(
            hmmrs.Gaussian(kind, means=[[[-8, 0], [-3, 2]], [[3, -1], [8, 1]]], covars=covars)
        )
        for kind, covars in MIXED_COVARS.items()
    },
    "Mixture-Poisson": mixture(hmmrs.Poisson(rates=[[[1], [10]], [[30], [70]]])),
    "Mixture-Gamma": mixture(
        hmmrs.Gamma(means=[[[1], [5]], [[15], [40]]], sds=[[[0.4], [1]], [[2], [5]]])
    ),
    "Mixture-Binomial": mixture(hmmrs.Binomial(80, probs=[[[0.05], [0.3]], [[0.6], [0.9]]])),
}

LAWS = {
    "Poisson": lambda rates: stats.poisson(rates),
    "Exponential": lambda rates: stats.expon(scale=1 / rates),
    "Gamma": lambda means, sds: stats.gamma((means / sds) ** 2, scale=sds**2 / means),
    "LogNormal": lambda log_means, log_sds: stats.lognorm(log_sds, scale=np.exp(log_means)),
    "Weibull": lambda shapes, scales: stats.weibull_min(shapes, scale=scales),
    "Beta": lambda alphas, betas: stats.beta(alphas, betas),
    "StudentT": lambda locs, scales, dfs: stats.t(dfs, locs, scales),
    "VonMises": lambda means, concentrations: stats.vonmises(concentrations, means),
    "NegativeBinomial": lambda means, dispersions: stats.nbinom(
        1 / dispersions, 1 / (1 + dispersions * means)
    ),
    "Bernoulli": lambda probs: stats.bernoulli(probs),
    "Binomial": lambda probs, n_trials: stats.binom(n_trials, probs),
}
PARAMETERS = {
    *("emissionprob", "means", "covars", "coef", "rates", "sds", "log_means", "log_sds"),
    *("shapes", "scales", "alphas", "betas", "locs", "dfs", "concentrations", "dispersions"),
    *("probs", "zero_prob", "one_prob", "weights", "loc", "scale"),
}
PARAMETERS |= {f"{name}_coef" for name in PARAMETERS}


def values_of(family):
    """Return the values that a family was given."""
    own = {
        name: np.array(value, float)
        for name, value in family.get_params(deep=False).items()
        if name in PARAMETERS and value is not None and not isinstance(value, str)
    }
    return values_of(family.family) | own if isinstance(family, hmmrs.Mixture) else own


def holding(family, values):
    """Return a family with the same options, and only these values."""
    arguments = family.get_params(deep=False)
    for name in PARAMETERS & arguments.keys():
        is_inflated = name in ("zero_prob", "one_prob") and arguments[name] is not None
        arguments[name] = values.get(name, "fit" if is_inflated else None)
    if isinstance(family, hmmrs.Mixture):
        arguments["family"] = holding(family.family, values)
    return type(family)(**arguments)


def _components(family):
    """Return each state's mixture weights, and a family with a state for each component."""
    values = values_of(family)
    return [
        (weights, holding(family.family, {name: value[state] for name, value in values.items()}))
        for state, weights in enumerate(values["weights"])
    ]


def _given_earlier(coef, covar, earlier):
    """Return the mean and covariance of a stationary VAR(1)'s row, given some `earlier` values."""
    slopes, rows = coef[:, 1:], 1 + len(earlier)
    level = np.linalg.solve(np.eye(len(slopes)) - slopes, coef[:, 0])
    spread = linalg.solve_discrete_lyapunov(slopes, covar)
    apart = [np.linalg.matrix_power(slopes, lag) @ spread for lag in range(rows)]
    joint = np.block(
        [[apart[j - i] if j >= i else apart[i - j].T for j in range(rows)] for i in range(rows)]
    )
    offsets = (earlier - level).ravel()
    seen = len(level) + np.flatnonzero(~np.isnan(offsets))
    across = joint[: len(level), seen]
    gain = across @ np.linalg.inv(joint[np.ix_(seen, seen)])
    return level + gain @ offsets[~np.isnan(offsets)], spread - gain @ across.T


def _normals(family, X):
    """Return (N, K, D) means and (N, K, D, D) covariances."""
    values, width = values_of(family), X.shape[1]
    if "means" in values:
        means = np.broadcast_to(values["means"], (len(X), *values["means"].shape))
    else:
        padded = np.vstack([np.full((family.lags, width), np.nan), X])
        lags = [padded[family.lags - lag : -lag] for lag in range(1, family.lags + 1)]
        means = np.einsum("np,kdp->nkd", np.column_stack([np.ones(len(X)), *lags]), values["coef"])
    covars = values["covars"]
    if family.covariance_type in ("diag", "spherical"):
        covars = np.array([np.eye(width) * variances for variances in covars])
    covars = np.broadcast_to(covars, (*means.shape, width)).copy()
    # A gap in the lag is bridged from that row and the three before it.
    for row in 1 + np.flatnonzero(np.isnan(means[1:, 0, 0])):
        for state, coef in enumerate(values["coef"]):
            means[row, state], covars[row, state] = _given_earlier(
                coef, covars[row, state], X[:row][::-1][:4]
            )
    return means, covars


def _normal_log_densities(family, X):
    means, covars = _normals(family, X)
    seen = ~np.isnan(X - means[:, 0])
    logs = np.zeros(means.shape[:2])
    kinds = np.column_stack([seen, covars.reshape(len(X), -1)])
    for kind in np.unique(kinds[seen.any(axis=1)], axis=0):
        rows = (kinds == kind).all(axis=1)
        pattern = seen[rows][0]
        for state, covar in enumerate(covars[rows][0]):
            law = stats.multivariate_normal(cov=covar[np.ix_(pattern, pattern)])
            logs[rows, state] = law.logpdf((X - means[:, state])[rows][:, pattern])
    return logs


def _joint_t_log_densities(family, X):
    locs, scales, dfs = (values_of(family)[name] for name in ("locs", "scales", "dfs"))
    scales, logs = np.broadcast_to(scales, (*locs.shape, X.shape[1])), np.zeros((len(X), len(dfs)))
    for row, seen in enumerate(~np.isnan(X)):
        for state, df in enumerate(dfs if seen.any() else []):
            law = stats.multivariate_t(locs[state, seen], scales[state][np.ix_(seen, seen)], df)
            logs[row, state] = law.logpdf(X[row, seen])
    return logs


def _law(family):
    values = values_of(family)
    zeros = values.pop("zero_prob", None)
    if isinstance(family, hmmrs.Distribution):
        return getattr(stats, family.distribution)(**values), None
    if isinstance(family, hmmrs.Binomial):
        values["n_trials"] = family.n_trials
    return LAWS[type(family).__name__](**values), zeros


def log_densities(family, X):
    """Return the (N, K) log-densities of (N, D) rows, with missing values marginalised."""
    if isinstance(family, hmmrs.Mixture):
        return np.column_stack(
            [special.logsumexp(log_densities(f, X), axis=1, b=w) for w, f in _components(family)]
        )
    if isinstance(family, hmmrs.Gaussian | hmmrs.Regression):
        return _normal_log_densities(family, X)
    if isinstance(family, hmmrs.StudentT) and family.covariance_type != "diag":
        return _joint_t_log_densities(family, X)
    if isinstance(family, hmmrs.Categorical):
        logs = np.log(family.emissionprob).T[np.nan_to_num(X[:, 0]).astype(int)]
        return np.where(np.isnan(X), 0, logs)
    if isinstance(family, hmmrs.Multinomial):
        # Without some counts, the rest are multinomial given their own total.
        counts, probs = np.nan_to_num(X)[:, None], values_of(family)["probs"]
        mass = (~np.isnan(X)[:, None] * probs).sum(axis=2, keepdims=True)
        terms = special.xlogy(counts, probs / np.where(mass, mass, 1)) - special.gammaln(counts + 1)
        return terms.sum(axis=2) + special.gammaln(counts.sum(axis=2) + 1)
    (law, zeros), x = _law(family), X[:, None]
    logs = law.logpmf(x) if hasattr(law.dist, "pmf") else law.logpdf(x)
    if zeros is not None:
        logs = np.where(x == 0, np.log(zeros), logs + np.log1p(-zeros))
    return np.where(np.isnan(x), 0, logs).sum(axis=2)


def tails(family, X, cut=None):
    """Return the (2, N, K, D) chances of a value up to each one, and of a greater one.

    Angles count from `cut`, which by default is opposite each state's mean.
    """
    if isinstance(family, hmmrs.Mixture):
        each = [np.einsum("c,tncd->tnd", w, tails(f, X)) for w, f in _components(family)]
        return np.stack(each, axis=2)
    x, zeros = X[:, None], None
    if isinstance(family, hmmrs.Gaussian | hmmrs.Regression):
        means, covars = _normals(family, X)
        law = stats.norm(means, np.sqrt(np.diagonal(covars, axis1=2, axis2=3)))
    elif isinstance(family, hmmrs.Multinomial):
        law = stats.binom(family.n_trials, values_of(family)["probs"])
    else:
        law, zeros = _law(family)
    if isinstance(family, hmmrs.VonMises):
        cut = values_of(family)["means"] - np.pi if cut is None else cut
        below = law.cdf(cut + (x - cut) % (2 * np.pi)) - law.cdf(cut)
        return np.array([below, 1 - below])
    if zeros is None:
        return np.array([law.cdf(x), law.sf(x)])
    zeros = zeros * (x >= 0)
    return np.array([zeros + (1 - zeros) * law.cdf(x), (1 - zeros) * law.sf(x)])
