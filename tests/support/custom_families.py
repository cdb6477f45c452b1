"""Families written in Python, as a user would write them."""

import numpy as np
from scipy import special

import hmmrs


class Normal(hmmrs.CustomFamily):
    """The least that can be fitted."""

    def __init__(self, means=None, covars=None):
        self.means, self.covars = means, covars

    def log_density(self, X):
        offsets = X[:, None] - np.asarray(self.means)
        return -(offsets**2 / self.covars + np.log(2 * np.pi * np.asarray(self.covars))).sum(2) / 2

    def update(self, X, weights):
        totals = weights.sum(axis=0)[:, None]
        self.means = weights.T @ X / totals
        self.covars = np.einsum("nk,nkd->kd", weights, (X[:, None] - self.means) ** 2) / totals


class FullNormal(Normal):
    """With all that a family can add."""

    domains = {"means": "location", "covars": "positive"}  # noqa: RUF012

    def sample(self, states, rng):
        return rng.normal(np.asarray(self.means)[states], np.sqrt(self.covars)[states])

    def cdf(self, X):
        return special.ndtr((X[:, None] - self.means) / np.sqrt(self.covars))

    def mean(self):
        return self.means


class Boxed(hmmrs.CustomFamily):
    """Keeps its state in an object, as a family around a network or an estimator does."""

    def log_density(self, X):
        return self.inner.log_density(X)

    def update(self, X, weights):
        self.inner = Normal()
        self.inner.update(X, weights)
