"""The probability of each path of a row's true model, from the definitions."""

import itertools

import numpy as np
from scipy import linalg, special, stats

import hmmrs
import link_oracle
from chain_oracle import runs
from custom_families import FullNormal
from family_oracle import log_densities, values_of
from law_rows import innermost, keys
from oracle import full_covariances, log, stationary


def _terms(part, X):
    columns = [
        X[name] == level if level else X[name]
        for name in part.covariates
        for level in (part.levels or {}).get(name, [None, None])[1:]
    ]
    return np.array(columns, float).reshape(-1, len(X)).T


def _regression(family, X, names):
    """Return the (N, K) log-densities of rows with no gaps. The first lags are only context."""
    part, values = innermost(family), values_of(family)
    lagged = [X[names].shift(lag) for lag in range(1, part.lags + 1)]
    design = np.column_stack([np.ones((len(X), int(part.intercept))), *lagged, _terms(part, X)])
    design = design[part.lags :]
    weights = values.get("weights", np.ones((len(values["coef"]), 1)))
    coef = values["coef"].reshape(weights.size, len(names), -1)
    covars = full_covariances(values["covars"], part.covariance_type, weights.size, len(names))
    logs = [
        stats.multivariate_normal(cov=covar).logpdf(X[names][part.lags :] - design @ slopes.T)
        for slopes, covar in zip(coef, covars, strict=True)
    ]
    logs = special.logsumexp(np.transpose(logs).reshape(-1, *weights.shape), axis=2, b=weights)
    return np.vstack([np.zeros((part.lags, len(weights))), logs])


def _centred(family, X, names, paths):
    """Return each path's log-density under a centred regression with diagonal covariances."""
    values, lags = values_of(family), family.lags
    coef, split = values["coef"].reshape(len(values["coef"]), len(names), -1), 1 + lags * len(names)
    means = coef[:, :, 0] + np.einsum("kdc,nc->nkd", coef[:, :, split:], _terms(family, X))
    offsets = X[names].to_numpy() - means[np.arange(len(X)), paths]
    lagged = np.dstack([offsets[:, lags - lag : -lag] for lag in range(1, lags + 1)])
    expected = np.einsum("pndl,pnl->pnd", coef[paths[:, lags:], :, 1:split], lagged)
    sds = np.sqrt(values["covars"]).reshape(len(coef), -1)[paths[:, lags:]]
    return stats.norm.logpdf(offsets[:, lags:], expected, sds).sum(axis=(1, 2))


def _along(paths, family, X, names):
    if getattr(family, "centred", False):
        return _centred(family, X, names, paths)
    return _densities(family, X, names)[np.arange(len(X)), paths].sum(axis=1)


def _densities(family, X, names):
    if isinstance(family, hmmrs.LogDensities):
        return X[names].to_numpy()
    if isinstance(family, FullNormal):
        family = hmmrs.Gaussian(**family.get_params())
    if isinstance(innermost(family), hmmrs.Regression):
        return _regression(family, X, names)
    if link_oracle.is_covered(innermost(family)):
        return link_oracle.log_densities(family, X, *names)
    if isinstance(family, hmmrs.Categorical):
        return log_densities(family, X[names].map(family.symbols.index).to_numpy(float))
    return log_densities(family, X[names].to_numpy())


def _log_priors(row, X, paths):
    chain = row.chain | row.options
    if chain.get("order") == 2:
        return _log_second_order(chain, paths)
    start = chain["startprob"]
    if isinstance(start, hmmrs.LogisticStart):
        start = special.softmax(np.dot(start.coef, [1, *_terms(start, X)[0]]))
    start = log(stationary(chain["transmat"]) if isinstance(start, str) else start)[paths[:, 0]]
    if "endprob" in chain:
        start = start + log(1 - np.array(chain["endprob"]))[paths[:, :-1]].sum(axis=1)
    if getattr(chain.get("durations"), "covariates", None):
        return start + _log_driven_stays(chain, X, paths)
    if "durations" in chain:
        return start + _log_stays(chain, paths)
    if row.is_continuous:
        moves = np.array([np.eye(row.n_states), *map(linalg.expm, _exponents(row, X))])
    elif "transitions" in chain:
        design = np.column_stack([np.ones(len(X)), _terms(chain["transitions"], X)])
        moves = special.softmax(np.einsum("ijc,nc->nij", chain["transitions"].coef, design), axis=2)
    else:
        moves = np.array([chain["transmat"]] * len(X))
    return start + log(moves)[np.arange(1, len(X)), paths[:, :-1], paths[:, 1:]].sum(axis=1)


def _log_second_order(chain, paths):
    moves, states = np.array(chain["transmat"]), len(chain["transmat"])
    # The chances of the state before the first row, jointly with the first.
    if chain["startprob"] == "stationary":
        pairs = np.einsum("abc,bd->abdc", moves, np.eye(states)).reshape(states**2, -1)
        before = stationary(pairs).reshape(states, states)
    else:
        before = np.diag(chain["startprob"])
    opening = np.einsum("ab,abc->bc", before, moves)[paths[:, 0], paths[:, 1]]
    return log(opening) + log(moves)[paths[:, :-2], paths[:, 1:-1], paths[:, 2:]].sum(axis=1)


def _exponents(row, X):
    """Yield the generator of each interval, times its length."""
    part = row.chain["transitions"]
    for terms, elapsed in zip(_terms(part, X), np.diff(X["t"]), strict=False):
        rates = np.array(part.intensities) * (np.exp(part.coef @ terms) if len(terms) else 1)
        yield (rates - np.diag(rates.sum(axis=1))) * elapsed


def expected_moves(row, X, pairs):
    """Return the (K, K) expected moves, given the (N - 1, K, K) chances of neighbouring states."""
    if not row.is_continuous:
        return pairs.sum(axis=0)
    # A move's count is the derivative of the log-likelihood by the log of its rate alone.
    return sum(
        linalg.expm_frechet(each.T, chances / linalg.expm(each))[1] * each.clip(0)
        for each, chances in zip(_exponents(row, X), pairs, strict=True)
    )


def _stay_chances(family):
    """Return the (300, K) chances of the rows in a stay after its first."""
    if isinstance(family, hmmrs.Categorical):
        table = np.transpose(family.emissionprob)
        return np.pad(table, [(0, 300 - len(table)), (0, 0)])
    return np.exp(log_densities(family, np.arange(300.0)[:, None]))


def _log_stays(chain, paths):
    moves, families = np.array(chain["transmat"], float), chain["durations"]
    staying = np.diag(moves)
    if isinstance(families, list):
        geometric = [stats.geom.pmf(1 + np.arange(300), 1 - stay) for stay in staying]
        chances = np.column_stack(
            [_stay_chances(f) if f else plain for f, plain in zip(families, geometric, strict=True)]
        )
    else:
        chances = _stay_chances(families)
    jumps = moves / (1 - staying[:, None])

    def log_prior(stays):
        *ended, (last, rows) = stays
        moved = [jumps[a, b] for (a, _), (b, _) in itertools.pairwise(stays)]
        whole = [chances[length - 1, state] for state, length in ended]
        return log([*moved, *whole, chances[rows - 1 :, last].sum()]).sum()

    return [log_prior(runs(path)) for path in paths.tolist()]


def _log_driven_stays(chain, X, paths):
    """Each row ends a Poisson stay with the hazard of its age, at that row's covariates."""
    family, ages, logs = chain["durations"], np.zeros(len(paths)), 0
    design = np.column_stack([np.ones(len(X)), _terms(family, X)])
    rates = np.exp(design @ np.squeeze(family.rates_coef).T)
    for row, (before, now) in enumerate(itertools.pairwise(paths.T), 1):
        stays = stats.poisson(rates[row, before])
        leaving = stays.pmf(ages) / stays.sf(ages - 1)
        jumping = leaving * np.array(chain["transmat"])[before, now]
        logs += log(np.where(now == before, 1 - leaving, jumping))
        ages = (ages + 1) * (now == before)
    return logs


def enumerated(row, X):
    """Return every path, and its log-probability jointly with the rows."""
    paths = np.array(list(itertools.product(range(row.n_states), repeat=len(X))))
    logs = sum(_along(paths, family, X, keys(key)) for key, family in row.emissions.items())
    return paths, _log_priors(row, X, paths) + logs
