"""hmmlearn's dict of statistics, and the updates from it.

Only a subclass that overrides a step of the fit comes here. It may read or edit that dict between
the steps, so the engine's own statistics and M-steps cannot serve it.
"""

import numpy as np

from .._types import Array, Floats, Parameters
from .stats import log_multivariate_normal_density
from .utils import log_normalize

_MATRICES = ("full", "tied")


def ratio(sums: Floats, counts: Floats, old: Floats) -> Floats:
    """Return means, or the `old` values where there is nothing to count."""
    found: Floats = np.divide(sums, counts, np.array(old, float), where=counts > 0)
    return found


def shares(counts: Floats, old: Floats) -> Floats:
    """Return probabilities in proportion to counts, but for zeros that the `old` ones have."""
    counts = np.where(old == 0, 0, np.maximum(counts, 0))
    return ratio(counts, counts.sum(axis=-1, keepdims=True), old)


def symbol_sums(X: Array, posteriors: Floats, symbols: int) -> Parameters:
    """Return each state's expected count of each symbol."""
    return {"obs": np.array([np.bincount(X[:, 0], own, symbols) for own in posteriors.T])}


def count_sums(X: Array, posteriors: Floats) -> Parameters:
    """Return each state's expected rows, and the sum of their values."""
    return {"post": np.ones(len(X)) @ posteriors, "obs": posteriors.T @ X}


def gaussian_sums(X: Array, posteriors: Floats, kind: str) -> Parameters:
    """Return those, and the second moments about zero."""
    found = count_sums(X, posteriors) | {"obs**2": posteriors.T @ np.square(X, dtype=float)}
    if kind in _MATRICES:
        found["obs*obs.T"] = np.array([(X.T * own) @ X for own in posteriors.T])
    return found


def mixture_sums(X: Array, posteriors: Floats, kind: str, values: Parameters) -> Parameters:
    """Return the same for each component, with second moments about its present mean."""
    means, covars, weights = values["means"], values["covars"], values["weights"]
    each = np.stack(
        [
            log_multivariate_normal_density(X, *own, covariance_type=kind)
            for own in zip(means, covars, strict=True)
        ],
        axis=1,
    )
    with np.errstate(divide="ignore", under="ignore"):
        log_normalize(each := each + np.log(weights), 2)
        each = np.exp(each) * posteriors[..., None]
    offsets = X[:, None, None] - means
    squares = "nkm,nkmi,nkmj->kmij" if kind in _MATRICES else "nkm,nkmi,nkmi->kmi"
    return {
        "post_sum": posteriors.sum(axis=0),
        "post_mix_sum": each.sum(axis=0),
        "m_n": np.einsum("nkm,ni->kmi", each, X),
        "c_n": _pooled(np.einsum(squares, each, offsets, offsets), kind),
    }


def _pooled(squares: Floats, kind: str) -> Floats:
    """Return sums of squares by distribution in the shape of the covariances."""
    return squares.sum(-3 if kind == "tied" else -1) if kind in ("tied", "spherical") else squares


def _products(a: Floats, b: Floats, kind: str) -> Floats:
    return a[..., :, None] * b[..., None, :] if kind in _MATRICES else a * b


def gaussian_squares(stats: Parameters, means: Floats, kind: str) -> Floats:
    """Return the sums of squares about some means, in the shape of the covariances."""
    # Each row adds (x - m)(x - m)' = xx' - m(x - m/2)' - (x - m/2)m'.
    halves = stats["obs"] - stats["post"][:, None] * means / 2
    raw = stats["obs*obs.T" if kind in _MATRICES else "obs**2"]
    return _pooled(raw - _products(means, halves, kind) - _products(halves, means, kind), kind)


def covariances(
    squares: Floats, rows: Floats, kind: str, values: Parameters, prior: Parameters, floor: float
) -> Floats:
    """Return covariances from the sums of `squares` of so many `rows` of each distribution."""
    means, old = values["means"], values["covars"]
    offsets = means - ratio(prior["means_sum"], prior["means"], means)
    squares = squares + _pooled(_products(prior["means"] * offsets, offsets, kind), kind)
    rows = _pooled(
        _products(rows[..., None] * np.ones_like(means), np.ones_like(means), kind), kind
    )
    found = ratio(squares + prior["covars_sum"], rows + prior["covars"], old)
    variances = np.einsum("...ii->...i", found) if kind in _MATRICES else found
    # Sums about zero lose what is below this to rounding.
    np.maximum(variances, max(floor, 1e-14 * variances.max(), 1e-300), out=variances)
    return found
