"""The transition matrix."""

import numpy as np
from matplotlib.axes import Axes

from .._model.hmm import HMM
from .._model.summary import histories
from ._heatmap import heatmap
from ._style import fitted_model, panels

_MOST_ROWS = 4096


def transitions(model: HMM, *, ax: Axes | None = None) -> Axes:
    """Draw `transmat_` as a heat map, from the state of each row to that of each column.

    With a higher order, each row is a run of states. In continuous time, it draws the intensities.
    """
    fitted, names = fitted_model(model)._ready(), model.states_.tolist()
    is_continuous = fitted.schema.interval is not None
    table = model.intensities_.clip(0) if is_continuous else model.transmat_
    pasts, rows = histories(names, table, _MOST_ROWS)
    width, height = np.minimum(2.2 + 0.55 * np.array([len(names), len(pasts)]), 7)
    (ax,) = panels(ax, (width + 0.6, height))
    heatmap(ax, rows, pasts, names, is_continuous, "Intensity" if is_continuous else None)
    when = ", when a stay ends" * (model.durations is not None)
    ax.set_xlabel("To state, per unit of time" if is_continuous else f"To state{when}")
    ax.set_ylabel("From state" if table.ndim == 2 else "From states, oldest first")
    return ax
