"""The data over bands in the colours of its states."""

from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.patches import Patch

from .. import _checks as checks
from .._data.alphabet import sorted_symbols
from .._data.columns import Coded
from .._data.paths import as_labels
from .._model.hmm import HMM
from .._types import Array, Data, Floats, Indices
from ._style import INK, MOST_TICKS, PLAIN, legend_above, name_ticks, palette, panels, state_names
from ._timeline import Timeline, chosen_columns, column_name, symbol_names

_DEFAULT_COLUMNS = 4
# How strong a state's colour is behind the data.
_TINT = 0.36


def states(
    model: HMM,
    X: Data,
    *,
    proba: Literal["smoothed", "filtered"] | None = "smoothed",
    true: Any = None,
    path: Any = None,
    columns: Any = None,
    time: Any = None,
    sequence: Any = None,
    y: Any = None,
    lengths: Any = None,
    groups: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the data over the decoded states, above a heat map of the states' probabilities.

    Args:
        model: A fitted model.
        X: Its data.
        proba: "smoothed" (given all rows), "filtered" (given rows so far), or None for no map.
        true: The known states, or the name of a column of them, for a strip of their own.
        path: States to shade, or the name of a column of them. By default, `model.predict(X)`, or
            if `proba` is "filtered", each row's likeliest state given the rows so far.
        columns: The columns to draw, a panel each. By default, the first four.
        time: Dates or numbers for the axis, or the name of a column of them. By default, the
            model's `time`, a pandas index or a column of dates, if it runs forward.
        sequence: The group id or number of one sequence to draw. By default, all end to end.
        y: What is known of the states, which the path and the probabilities are then given.
        lengths: The number of rows in each sequence.
        groups: The sequence of each row, or the name of a column of them.
        ax: Where to draw. It becomes the top panel, and is returned.
    """
    checks.one_of(proba, "proba", ("smoothed", "filtered", None))
    line = Timeline.of(model, X, lengths, groups, sequence, time, y)
    schema, labels, names = line.schema, model.states_.tolist(), state_names(model)
    shown = chosen_columns(schema, columns, schema.emitted, _DEFAULT_COLUMNS)
    truth = None if true is None else as_labels(line.beside(true, "true"), "true")
    decoded = None if path is None else line.beside(path, "path")
    values = [line.values(at) for at in shown]
    query = model.filter if proba == "filtered" else model.predict_proba
    probabilities = query(line.data) if proba else None
    if decoded is None and probabilities is not None and proba == "filtered":
        # The best path is known only in hindsight.
        decoded = Coded(np.argmax(probabilities, axis=1), labels)
    shaded = as_labels(model.predict(line.data) if decoded is None else decoded, "path")

    # Labels that the model lacks get colours of their own.
    others = sorted_symbols({*shaded.values, *(truth.values if truth else ())} - {*labels})
    colors = palette(len(labels)) + palette(len(labels) + len(others))[len(labels) :]
    rgb, starts = to_rgba_array(colors)[:, :3], line.stretches()
    bounds = line.bounds(starts)

    lanes = [schema.alphabets[at].size if at in schema.alphabets else 0 for at in shown]
    heights = [max(2.4 if len(shown) == 1 else 1.3, 0.15 * min(n, MOST_TICKS)) for n in lanes]
    # With nothing emitted, the path has a strip of its own.
    heights = heights or [0.5]
    heights += [0.22] * (truth is not None) + [min(0.2 * len(labels), 2.4)] * bool(proba)
    stack = panels(ax, (9, sum(heights) + 0.9), heights)
    bands = _mean_colors(shaded, labels + others, rgb, starts)
    for panel, at, column in zip(stack, shown, values, strict=False):
        _paint(panel, bounds, 1 - _TINT * (1 - bands[None]))
        if at in schema.alphabets:
            _draw_symbols(panel, line, column, starts, symbol_names(schema, at))
        else:
            line.trace(panel, column, INK)
        panel.set_ylabel(column_name(schema, at, X), **PLAIN)
    if not shown:
        _draw_strips(stack[0], bounds, bands[None], ["Path"])
    if truth is not None:
        strip = _mean_colors(truth, labels + others, rgb, starts)
        _draw_strips(stack[len(shown) or 1], bounds, strip[None], ["True"])
    if probabilities is not None:
        means = np.add.reduceat(probabilities, starts).T / np.diff(starts, append=len(line.x))
        shades = 1 - means[..., None] * (1 - rgb[: len(labels), None])
        _draw_strips(stack[-1], bounds, shades, names)
        stack[-1].yaxis.set_label_position("right")
        stack[-1].set_ylabel(f"{proba}\nprobability".capitalize(), fontsize="x-small")
    line.dress(stack)
    stack[0].set_xlim(bounds[0], bounds[-1])
    legend_above(stack[0], [Patch(color=color) for color in colors], [*names, *map(str, others)])
    return stack[0]


def _mean_colors(path: Coded, labels: list[Any], rgb: Floats, starts: Indices) -> Floats:
    """Return the mean colour of each stretch's rows, in which a missing label is white."""
    places = {label: at for at, label in enumerate(labels)}
    table = np.vstack([rgb[[places[label] for label in path.values]], np.ones(3)])
    totals = [np.add.reduceat(channel.take(path.codes), starts) for channel in table.T]
    means: Floats = np.column_stack(totals) / np.diff(starts, append=len(path.codes))[:, None]
    return means


def _paint(ax: Axes, bounds: Floats, colors: Floats) -> None:
    """Fill the height of a panel with rows of colours, from the top."""
    ax.pcolormesh(
        bounds,
        np.linspace(1, 0, len(colors) + 1),
        colors.clip(0, 1),
        transform=ax.get_xaxis_transform(),
        # Vector viewers would show seams between the cells.
        rasterized=True,
        zorder=0,
    ).sticky_edges.y.clear()
    ax.ignore_existing_data_limits = True


def _draw_strips(ax: Axes, bounds: Floats, colors: Floats, names: list[str]) -> None:
    _paint(ax, bounds, colors)
    name_ticks(ax.yaxis, names, fontsize="small")
    ax.set_ylim(len(names) - 0.5, -0.5)
    ax.tick_params(axis="y", length=0)
    ax.spines[:].set_visible(False)
    ax.grid(False)


def _draw_symbols(
    ax: Axes, line: Timeline, codes: Array, starts: Indices, names: list[str]
) -> None:
    """Give the commonest symbols a lane each, with marks as tall as their share of a stretch."""
    is_known = ~np.isnan(codes)
    known, sizes = codes[is_known].astype(np.intp), np.diff(starts, append=len(codes))
    kept = np.sort(np.argsort(-np.bincount(known, minlength=len(names)))[:MOST_TICKS])
    lanes = np.full(len(names), len(kept))
    lanes[kept] = np.arange(len(kept))
    cells = lanes[known] * len(starts) + np.repeat(np.arange(len(starts)), sizes)[is_known]
    size = len(kept) * len(starts)
    shares = np.bincount(cells, minlength=size)[:size].reshape(len(kept), -1) / sizes
    lane, stretch = shares.nonzero()
    reach = 0.3 * shares[lane, stretch] / shares.max()
    # One broken line is far quicker to draw than a line for each mark.
    y = np.column_stack([lane - reach, lane + reach, np.full(len(lane), np.nan)])
    width = 0.8 if len(starts) < 500 else 0.4
    x = line.x[starts[stretch]].repeat(3)
    ax.plot(x, y.ravel(), color=INK, linewidth=width, solid_capstyle="butt")
    name_ticks(ax.yaxis, [names[at] for at in kept], fontsize="small")
    ax.set_ylim(-0.6, len(kept) - 0.4)
