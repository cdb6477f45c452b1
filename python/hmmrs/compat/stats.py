"""Stands in for `hmmlearn.stats`."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._model.presets import GaussianHMM
from .._types import Floats
from ._covariances import compact

__all__ = ["log_multivariate_normal_density"]


def log_multivariate_normal_density(
    X: ArrayLike, means: ArrayLike, covars: ArrayLike, covariance_type: Any = "diag"
) -> Floats:
    """Return the (N, K) log-densities of (N, D) rows under K normal distributions."""
    count = np.shape(means)[0]
    even = np.full((count, count), 1 / count)
    values: dict[str, Any] = {"means": means, "covars": compact(covars, covariance_type, count)}
    model = GaussianHMM(count, covariance_type, startprob=even[0], transmat=even, **values)
    logs: Floats = model.log_densities(np.asarray(X))
    return logs
