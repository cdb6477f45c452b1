"""Checks that a model's residuals are independent and standard normal."""

from statistics import NormalDist
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from .. import _checks as checks
from .._model.hmm import HMM
from .._types import Data, Floats, Indices
from ._style import ACCENT, INK, PLAIN, panels
from ._timeline import Timeline, chosen_column, column_name

_NORMAL_95 = 1.96
# The quantile plot shows this many points from each tail, and as many from between them.
_POINTS = 300
_LIMIT: dict[str, Any] = {"color": INK, "linestyle": "--", "linewidth": 0.8}


def residuals(
    model: HMM,
    X: Data,
    *,
    column: Any = None,
    lags: int = 20,
    time: Any = None,
    sequence: Any = None,
    y: Any = None,
    lengths: Any = None,
    groups: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw one column's pseudo-residuals: over time, against normal quantiles, and by lag.

    `column` is by default the first numeric one. A right model keeps 95% of its residuals and
    autocorrelations between the dashed lines. The other arguments are as for `states`.
    """
    lags = checks.whole(lags, "lags", 1)
    line = Timeline.of(model, X, lengths, groups, sequence, time, y)
    numeric = line.schema.numeric("residuals: use score_samples")
    (at,) = chosen_column(line.schema, column, numeric)
    name, values = column_name(line.schema, at, X), model.residuals(line.data)[:, numeric.index(at)]
    values = np.where(np.isfinite(values), values, np.nan)
    if np.isnan(values).all():
        raise ValueError(f"column {line.schema.label(at)} has no observed value to check")

    over_time, quantiles, correlations = panels(ax, (10, 3.1), widths=(1.7, 1, 1))
    line.trace(over_time, values, ACCENT, joined=False)
    for limit in (-_NORMAL_95, _NORMAL_95):
        over_time.axhline(limit, **_LIMIT)
    line.dress([over_time])
    over_time.margins(x=0)
    over_time.set_ylabel("Residual" if name == "Value" else f"Residual: {name}", **PLAIN)
    _draw_quantiles(quantiles, np.sort(values[~np.isnan(values)]))
    _draw_correlations(correlations, values, line.data.sizes, lags)
    return over_time


def _draw_quantiles(ax: Axes, ordered: Floats) -> None:
    count = len(ordered)
    tail = np.arange(min(_POINTS, count))
    spread = np.geomspace(1, count, _POINTS).astype(np.intp) - 1
    even = np.linspace(0, count - 1, _POINTS).astype(np.intp)
    ranks = np.unique(np.concatenate([tail, spread, even, count - 1 - spread, count - 1 - tail]))
    expected = list(map(NormalDist().inv_cdf, (ranks + 0.5) / count))
    ax.axline((0, 0), slope=1, color=INK, linewidth=0.8)
    ax.plot(expected, ordered[ranks], ".", color=ACCENT, markersize=4)
    ax.set(xlabel="Normal quantile", ylabel="Residual quantile")


def _draw_correlations(ax: Axes, values: Floats, lengths: Indices, lags: int) -> None:
    """Draw autocorrelations, from pairs of observed rows within one sequence."""
    centred = np.nan_to_num(values - np.nanmean(values))
    # How many rows of its own sequence come before each row.
    depths = np.arange(len(values)) - np.repeat(lengths.cumsum() - lengths, lengths)
    shown = np.arange(1, min(lags, lengths.max() - 1) + 1)
    sums = [(centred[lag:] * (depths[lag:] >= lag)) @ centred[:-lag] for lag in shown]
    limit = _NORMAL_95 / np.sqrt(np.count_nonzero(~np.isnan(values)))
    ax.axhline(-limit, **_LIMIT)
    ax.axhline(limit, **_LIMIT)
    ax.axhline(0, color=INK, linewidth=0.8)
    ax.bar(shown, np.divide(sums, centred @ centred or 1), width=0.5, color=ACCENT)
    reach = max(*np.abs(ax.get_ylim()), 2 * limit)
    ax.locator_params(axis="x", integer=True, steps=[1, 2, 5, 10])
    ax.set(xlabel="Lag", ylabel="Autocorrelation", ylim=(-reach, reach))
