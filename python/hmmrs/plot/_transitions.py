"""The transition matrix."""

from matplotlib.axes import Axes

from .._model.hmm import HMM
from ._heatmap import heatmap
from ._style import fitted_model, panels


def transitions(model: HMM, *, ax: Axes | None = None) -> Axes:
    """Draw `transmat_` as a heat map, from the state of each row to that of each column."""
    table, names = fitted_model(model).transmat_, model.states_.tolist()
    side = min(2.2 + 0.55 * len(names), 7)
    (ax,) = panels(ax, (side + 0.6, side))
    heatmap(ax, table, names, names)
    ax.set_xlabel("To state" if model.durations is None else "To state, when a stay ends")
    ax.set_ylabel("From state")
    return ax
