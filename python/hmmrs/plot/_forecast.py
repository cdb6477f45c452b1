"""What follows the end of a sequence."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.lines import Line2D

from .. import _checks as checks
from .._data.spans import NUMBER
from .._data.stamps import DAY
from .._model.future import Future
from .._model.hmm import HMM
from .._types import Data, Floats
from ._style import INK, MUTED, PLAIN, legend_above, palette, panels, state_names
from ._timeline import Timeline, chosen_column, column_name

# No state has this colour.
_FAN = "#44546A"


def forecast(
    model: HMM,
    X: Data,
    steps: int,
    *,
    levels: Sequence[float] = (0.5, 0.8, 0.95),
    history: int | None = None,
    column: Any = None,
    future: Data = None,
    time: Any = None,
    sequence: Any = None,
    y: Any = None,
    lengths: Any = None,
    groups: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a fan of central intervals for the next `steps` rows, above their state probabilities.

    The last `history` rows (by default three times `steps`) lead into it, with their filtered
    probabilities. `column` is by default the first numeric one, and a model of only symbols has
    just the probabilities. `future` is as for `model.forecast`, and the rest as for `states`.
    """
    steps, widths = checks.whole(steps, "steps", 1), np.sort(checks.floats(levels, "levels"), None)
    if not (len(widths) and ((widths > 0) & (widths < 1)).all()):
        raise ValueError(f"levels is {levels!r}: expected shares between 0 and 1, such as 0.95")
    past = slice(-(3 * steps if history is None else checks.whole(history, "history", 1)), None)
    line = Timeline.of(model, X, lengths, groups, sequence, time, y)
    if line.data.count > 1:
        raise ValueError(f"X has {line.data.count} sequences: choose one with sequence=")
    schema, data = line.schema, replace(line.data, lengths=None)
    numeric = [at for at in schema.emitted if at not in schema.alphabets]
    shown = chosen_column(schema, column, numeric)
    ahead, filtered = model.forecast(data, steps, future=future), model.filter(data)[past]
    recent, x = replace(line, x=line.x[past]), _next_times(line, steps)
    if schema.clock and (clock_times := _clock_times(model, line, steps, future)) is not None:
        x = clock_times

    stack = panels(ax, (8, 4.2 if shown else 2.6), [2.6, 1] if shown else [1])
    for at in shown:
        shares = np.concatenate([[0.5], (1 - widths) / 2, (1 + widths) / 2])
        recent.trace(stack[0], line.values(at)[past], INK)
        _draw_fan(stack[0], x, ahead.quantile(shares)[..., numeric.index(at)], widths)
        stack[0].set_ylabel(column_name(schema, at, X), **PLAIN)
    starts = recent.stretches()
    areas = stack[-1].stackplot(
        np.concatenate([recent.x[starts], x]),
        np.vstack([filtered[starts], ahead.state_proba]).T,
        colors=palette(filtered.shape[1]),
        linewidth=0,
    )
    stack[-1].set(ylim=(0, 1), ylabel="Probability")
    legend_above(stack[-1], areas, state_names(model))
    for panel, color in zip(stack[::-1], ("white", MUTED), strict=False):
        panel.axvline(line.x[-1], color=color, linewidth=1, linestyle="--")
    line.dress(stack)
    stack[0].set_xlim(recent.x[0], x[-1] + line.step / 2 * (steps == 1))
    return stack[0]


def _draw_fan(ax: Axes, x: Floats, quantiles: Floats, widths: Floats) -> None:
    """Draw a median and intervals, given as it, their lower ends and then their upper ends."""
    if len(x) == 1:
        # One step needs some width to be seen.
        x = x[0] + np.array([-0.3, 0.3]) * (x[0] - np.asarray(ax.lines[0].get_xdata())[-1])
        quantiles = quantiles.repeat(2, axis=1)
    lows, highs = np.split(quantiles[1:], 2)
    handles: list[Any] = []
    for low, high, tint in zip(lows, highs, np.linspace(0.5, 0.16, len(widths)), strict=True):
        color = tuple(1 - tint * (1 - np.array(to_rgb(_FAN))))
        handles.append(ax.fill_between(x, low, high, color=color, linewidth=0, zorder=tint))
    median: list[Line2D] = ax.plot(x, quantiles[0], color=_FAN, linewidth=1.5)
    legend_above(ax, median + handles, ["Median", *(f"{100 * width:g}%" for width in widths)])


def _next_times(line: Timeline, steps: int) -> Floats:
    """Return where the next rows go: at the recent mean pace, which allows for weekends."""
    recent = line.x[-max(steps, 20) - 1 :]
    pace = (recent[-1] - recent[0]) / max(len(recent) - 1, 1) or 1
    times: Floats = line.x[-1] + pace * np.arange(1, steps + 1)
    return times


def _clock_times(model: HMM, line: Timeline, steps: int, future: Data) -> Floats | None:
    """Return where the next rows go, if the model's step or unit says and the axis is its time."""
    clock, times = line.schema.clock, line.data.times
    if not (clock and times and line.is_own and (clock.step or clock.is_continuous)):
        return None
    intervals = np.ones(steps)
    table = Future(model._ready(), future, steps).table(line.schema.engine_width, 0, times.at(-1))
    if table is not None and clock.is_continuous:
        intervals = table[:, -1]
    size, kind = clock.span(times.kind).mean
    found: Floats = line.x[-1] + intervals.cumsum() * (size if kind == NUMBER else size / DAY)
    return found
