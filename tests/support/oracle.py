"""Slow, plain reference implementations that share no code with hmmrs.

`log_b` is always the (N, K) log-densities of one sequence.
"""

import itertools
from typing import NamedTuple

import numpy as np
from scipy import stats

COVARIANCE_TYPES = ("diag", "full", "tied", "spherical")


class Answers(NamedTuple):
    """What can be asked about one sequence."""

    log_likelihood: float
    filtered: np.ndarray
    posteriors: np.ndarray
    transition_counts: np.ndarray
    best_score: float


def log(values):
    with np.errstate(divide="ignore"):
        return np.log(np.asarray(values, dtype=float))


def log_sum(values, axis):
    return np.logaddexp.reduce(values, axis=axis)


def path_scores(start, trans, log_b, paths):
    """The joint log-probability of the rows and one path, or each of a stack of paths."""
    paths = np.asarray(paths)
    moves = log(trans)[paths[..., :-1], paths[..., 1:]].sum(axis=-1)
    return log(start)[paths[..., 0]] + moves + log_b[np.arange(len(log_b)), paths].sum(axis=-1)


def every_path(start, trans, log_b):
    """All K**N paths, and their joint log-probabilities."""
    paths = np.array(list(itertools.product(range(len(start)), repeat=len(log_b))))
    return paths, path_scores(start, trans, log_b, paths)


def by_enumeration(start, trans, log_b):
    """The answers by their definitions, as sums over every path."""

    def weighted(rows):
        paths, scores = every_path(start, trans, log_b[:rows])
        return np.eye(len(start))[paths], np.exp(scores - log_sum(scores, 0)), scores

    prefixes = [weighted(rows) for rows in range(1, len(log_b) + 1)]
    visits, weights, scores = prefixes[-1]
    return Answers(
        log_sum(scores, 0),
        np.array([shares @ seen[:, -1] for seen, shares, _ in prefixes]),
        np.einsum("p,ptk->tk", weights, visits),
        np.einsum("p,pti,ptj->ij", weights, visits[:, :-1], visits[:, 1:]),
        scores.max(),
    )


def forward(start, trans, log_b):
    """The log filtered probabilities, and each row's log-likelihood given the earlier ones."""
    log_a, predicted = log(trans), log(start)
    alpha, steps = np.empty_like(log_b), np.empty(len(log_b))
    for t, row in enumerate(log_b):
        steps[t] = log_sum(predicted + row, 0)
        alpha[t] = predicted + row - steps[t]
        predicted = log_sum(alpha[t][:, None] + log_a, 0)
    return alpha, steps


def log_likelihood(start, trans, log_b):
    return forward(start, trans, log_b)[1].sum()


def by_recursion(start, trans, log_b):
    """The answers by the textbook recursions in log space."""
    log_a = log(trans)
    alpha, steps = forward(start, trans, log_b)
    beta, counts = np.zeros_like(log_b), np.zeros_like(log_a)
    for t in range(len(log_b) - 2, -1, -1):
        onward = log_a + (log_b[t + 1] + beta[t + 1] - steps[t + 1])
        beta[t] = log_sum(onward, 1)
        counts += np.exp(alpha[t][:, None] + onward)
    best = log(start) + log_b[0]
    for row in log_b[1:]:
        best = (best[:, None] + log_a).max(axis=0) + row
    return Answers(steps.sum(), np.exp(alpha), np.exp(alpha + beta), counts, best.max())


def stationary(trans):
    values, vectors = np.linalg.eig(np.transpose(trans))
    vector = vectors[:, values.real.argmax()].real
    return vector / vector.sum()


def full_covariances(covars, covariance_type, states, width):
    """Any of the four layouts as (K, D, D)."""
    if covariance_type in ("full", "tied"):
        return np.broadcast_to(covars, (states, width, width))
    return np.reshape(covars, (states, -1, 1)) * np.eye(width)


def gaussian_log_densities(X, means, covars, covariance_type="diag"):
    """The marginal density of each row's observed values."""
    X, means = np.reshape(X, (len(X), -1)), np.reshape(means, (len(means), -1))
    covariances = full_covariances(covars, covariance_type, *means.shape)
    log_b, observed = np.zeros((len(X), len(means))), ~np.isnan(X)
    for seen in np.unique(observed[observed.any(axis=1)], axis=0):
        rows = (observed == seen).all(axis=1)
        for state, (mean, covariance) in enumerate(zip(means, covariances, strict=True)):
            marginal = stats.multivariate_normal(mean[seen], covariance[np.ix_(seen, seen)])
            log_b[rows, state] = marginal.logpdf(X[rows][:, seen])
    return log_b


def categorical_log_densities(symbols, emissionprob):
    symbols = np.ravel(symbols).astype(float)
    log_b = log(emissionprob).T[np.nan_to_num(symbols).astype(int)]
    return np.where(np.isnan(symbols)[:, None], 0.0, log_b)


def random_chain(rng, states, shape="dense"):
    """A start and a transition matrix with the named pattern of zeros."""
    source, target = np.indices((states, states))
    onward = target == (source + 1) % states
    allowed = {
        "dense": True,
        "sticky": np.where(source == target, 1, 1e-5),
        "sparse": (rng.random((states, states)) < 2 / states) | onward,
        "banded": abs(source - target) <= 1,
        "left-right": target >= source,
        "periodic": onward,
        "identity": source == target,
    }[shape]
    trans = rng.uniform(0.1, 1, (states, states)) * allowed
    start = np.eye(states)[0] if shape == "left-right" else rng.dirichlet(np.ones(states))
    return start, trans / trans.sum(axis=1, keepdims=True)


def random_gaussians(rng, states, width, covariance_type="diag"):
    """Means, and covariances in the layout of their type."""
    factors = rng.normal(size=(states, width, width))
    full = factors @ factors.transpose(0, 2, 1) / width + 0.3 * np.eye(width)
    layouts = {
        "full": full,
        "tied": full[0],
        "diag": np.diagonal(full, axis1=1, axis2=2).copy(),
        "spherical": full[:, 0, 0],
    }
    return rng.normal(0, 1.5, (states, width)), layouts[covariance_type]


def regimes(rng, rows, means, sds=1.0, stay=20):
    """Gaussian rows that cycle through the states, `stay` rows at a time, and those states."""
    states = np.arange(rows) // stay % len(means)
    centres = np.asarray(means, dtype=float)[states]
    return rng.normal(centres, np.broadcast_to(sds, np.shape(means))[states]), states


def with_gaps(rng, X, share):
    return np.where(rng.random(np.shape(X)) < share, np.nan, X)


def split(X, lengths):
    return np.split(X, np.cumsum(lengths)[:-1])
