"""The time that is left, row by row."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from .. import _checks as checks
from .._data import columns
from .._model.hmm import HMM
from .._types import Data
from ._style import ACCENT, INK, PLAIN, legend_above, panels
from ._timeline import Timeline


def time_to(
    model: HMM,
    X: Data,
    state: Any = None,
    *,
    level: float = 0.9,
    true: Any = None,
    time: Any = None,
    sequence: Any = None,
    y: Any = None,
    lengths: Any = None,
    groups: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the median time until the end, or until `state`, in a central band of this `level`.

    `true` is the time that was really left at each row, or the name of a column of it. An infinite
    time is not drawn. The other arguments are as for `states`.
    """
    level = checks.share(level, "level")
    line = Timeline.of(model, X, lengths, groups, sequence, time, y)
    truth = None if true is None else columns.as_numbers(line.beside(true, "true"))
    times = model.time_to(line.data, state, [(1 - level) / 2, 0.5, (1 + level) / 2])
    low, median, high = np.where(np.isfinite(times), times, np.nan)

    (ax,) = panels(ax, (8, 3.4))
    rows = line.stretches()
    band = ax.fill_between(line.x[rows], low[rows], high[rows], color=ACCENT, alpha=0.2, lw=0)
    handles: list[Any] = [*ax.plot(line.x[rows], median[rows], color=ACCENT, linewidth=1.5), band]
    if truth is not None:
        handles += ax.plot(line.x[rows], truth[rows], "--", color=INK, linewidth=1)
    legend_above(ax, handles, ["Median", f"{100 * level:g}%", "True"][: len(handles)])
    line.dress([ax])
    ax.margins(x=0)
    ax.set_ylim(bottom=0)
    ax.set_ylabel("Time left" if state is None else f"Time to {state}", **PLAIN)
    return ax
