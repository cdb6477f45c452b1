"""How each start of a fit climbed."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from .._model.hmm import HMM
from .._types import Floats
from ._style import ACCENT, MUTED, fitted_model, legend_above, panels


def convergence(model: HMM, *, ax: Axes | None = None) -> Axes:
    """Draw the objective by update for every start of the last fit, with the chosen one on top.

    Starts that were screened on a subsample of large data have their own scale, and so a panel of
    their own on the right.
    """
    starts, best = fitted_model(model).restarts_, model._record().best
    others = [start for at, start in enumerate(starts) if at != best]
    screened = [start.history for start in others if start.on_subsample]
    whole = [start.history for start in others if not start.on_subsample]
    grid = panels(ax, (9 if screened else 6, 3.6), widths=[1] * (1 + bool(screened)))
    _draw_histories(grid[0], whole, model.history_)
    if screened:
        _draw_histories(grid[1], screened, None)
        grid[1].set_ylabel("Objective on the subsample")
    handles = [Line2D([], [], color=ACCENT, linewidth=2), Line2D([], [], color=MUTED, linewidth=1)]
    names = ["Chosen start", f"{len(others)} other{'s' * (len(others) > 1)}"]
    legend_above(grid[-1], handles[: len(starts)], names[: len(starts)])
    return grid[0]


def _draw_histories(ax: Axes, others: list[Floats], chosen: Floats | None) -> None:
    lines = [np.column_stack([np.arange(len(each)), each]) for each in others if len(each)]
    ax.add_collection(LineCollection(lines, colors=MUTED, linewidths=0.8, alpha=0.7))
    ax.plot(*np.reshape([line[-1] for line in lines], (-1, 2)).T, ".", color=MUTED, markersize=5)
    if chosen is not None:
        ax.plot(chosen, "o-", color=ACCENT, linewidth=2, markevery=[-1], markersize=5)
    # The first steps of a poor start are so low that they would flatten where the starts end up.
    histories = [*others, *([] if chosen is None else [chosen])]
    early = [each[min(1, len(each) - 1)] for each in histories if np.isfinite(each).any()]
    if len(early) > 1:
        top = max(each.max() for each in histories if len(each))
        ends = [each[-1] for each in histories if np.isfinite(each).any()]
        depth = top - min(np.median(early), np.quantile(ends, 0.1))
        if 0 < depth < np.inf:
            bottom = top - 1.1 * depth
            last = max(1, *(len(each) - 1 for each in histories if (each >= bottom).any()))
            ax.set(xlim=(-0.04 * last, 1.04 * last), ylim=(bottom, top + 0.06 * depth))
    ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    ax.ticklabel_format(axis="y", useOffset=False, style="plain")
    ax.set(xlabel="Update", ylabel="Objective (nats)")
