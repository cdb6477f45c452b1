"""Stands in for `hmmlearn.utils`."""

import numpy as np

from .._types import Floats
from ._covariances import expanded

__all__ = ["fill_covars", "log_normalize", "normalize"]


def normalize(a: Floats, axis: int | None = None) -> None:
    """Scale an array in place to sum to 1, along any `axis`. A row of zeros stays as it is."""
    totals = a.sum(axis, keepdims=True)
    a /= np.where(totals == 0, 1, totals)


def log_normalize(a: Floats, axis: int | None = None) -> None:
    """Shift an array of logs in place, so that their exponentials sum to 1."""
    if axis is not None and a.shape[axis] == 1:
        a[:] = 0
    else:
        a -= np.logaddexp.reduce(a.ravel() if axis is None else a, axis or 0, keepdims=True)


def fill_covars(
    covars: Floats, covariance_type: str = "full", n_components: int = 1, n_features: int = 1
) -> Floats:
    """Return covariances of any type as (K, D, D) matrices."""
    return expanded(np.asarray(covars), covariance_type, n_components, n_features)
