"""`GaussianHMM.covars_` is assigned in its compact shape, but read as one matrix for each state."""

import numpy as np
from numpy.typing import ArrayLike

from .. import _checks as checks
from .._model.presets import GaussianHMM
from .._types import Floats


def expanded(covars: Floats, kind: str, states: int, width: int) -> Floats:
    """Return (K, D, D) matrices. Full ones are not copied, so edits to them take effect."""
    if kind == "full":
        return covars
    if kind == "tied":
        return np.tile(covars, (states, 1, 1))
    variances = covars.reshape(len(covars), -1, 1)
    return variances * np.eye(max(width, variances.shape[1]))


def mirrored(covars: Floats, kind: str) -> Floats:
    """Return matrices as hmmlearn reads those that are nearly symmetric: by the lower triangle."""
    if kind not in ("full", "tied") or covars.ndim < 2 or covars.shape[-1] != covars.shape[-2]:
        return covars
    flipped = covars.swapaxes(-1, -2)
    if np.array_equal(covars, flipped) or not np.allclose(covars, flipped):
        return covars
    return np.where(np.tri(covars.shape[-1], dtype=bool), covars, flipped)


def compact(value: ArrayLike, kind: str, states: int) -> Floats:
    """Return a checked copy in the compact shape. What `expanded` gave is accepted too."""
    covars = mirrored(checks.floats(value, "covars_"), kind)
    if kind != "full" and covars.ndim == 3 and covars.size:
        diagonals = covars.diagonal(axis1=1, axis2=2)
        reduced = covars[0] if kind == "tied" else diagonals
        if np.array_equal(expanded(reduced, kind, states, covars.shape[-1]), covars):
            covars = reduced.copy()
    if kind == "spherical" and covars.ndim > 1 and covars.size:
        rows = covars.reshape(len(covars), -1)
        if (rows == rows[:, :1]).all():
            covars = rows[:, 0].copy()
    # The engine checks the shape and the definiteness when it makes a model.
    width = covars.shape[-1] if covars.ndim > 1 else 1
    chain = np.full((states, states), 1 / states)
    return np.array(
        GaussianHMM(
            states,
            kind,  # type: ignore[arg-type]
            startprob=chain[0],
            transmat=chain,
            means=np.zeros((states, width)),
            covars=covars,
        ).covars_
    )
