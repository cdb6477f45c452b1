"""What the plots have in common: colours, panels and plain text."""

from collections.abc import Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.gridspec import GridSpec
from matplotlib.ticker import Formatter

from .._model.hmm import HMM

INK, MUTED, ACCENT = "#222222", "#999999", "#0072B2"

# For any text that may hold a user's words, in which "$" must not start a formula.
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}

# From Okabe and Ito's colours and Paul Tol's, both made for colour-blind readers. The first three
# also differ in lightness, and read as rising alarm.
_PALETTE = (
    *("#0072B2", "#E69F00", "#882255", "#009E73", "#56B4E9", "#D55E00", "#F0E442"),
    *("#332288", "#CC79A7", "#999933"),
)
MOST_TICKS = 30
_LONGEST_LABEL = 30


def palette(count: int) -> list[str]:
    """Return a colour for each of some states."""
    if count <= len(_PALETTE):
        return list(_PALETTE[:count])
    return [to_hex(color) for color in mpl.colormaps["viridis"](np.linspace(0, 1, count))]


def state_colors(model: HMM) -> dict[Any, str]:
    """Return the colour that every plot gives each of a model's states, by label."""
    labels = fitted_model(model).states_.tolist()
    return dict(zip(labels, palette(len(labels)), strict=True))


def fitted_model(model: Any) -> HMM:
    """Return `model`, if it is one and has values."""
    if not isinstance(model, HMM):
        raise TypeError(f"model is a {type(model).__name__}: pass a fitted hmmrs model first")
    model._ready()
    return model


def state_names(model: HMM) -> list[str]:
    """Return what to call each state."""
    states = model._ready().states
    return [f"State {label}" if states.is_range else str(label) for label in states.symbols]


def panels(
    ax: Axes | None,
    size: tuple[float, float],
    heights: Sequence[float] = (1,),
    widths: Sequence[float] = (1,),
    count: int | None = None,
) -> list[Axes]:
    """Return a grid of panels, row by row, in the place of `ax` or on a new figure of `size`."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.figure(figsize=size, layout="constrained").add_subplot()
    elif not isinstance(ax, Axes):
        raise TypeError(f"ax is a {type(ax).__name__}: pass one Axes, which is divided if need be")
    found, count = [ax], count or len(heights) * len(widths)
    if count > 1:
        box = ax.get_position()
        whole = (
            ax.get_subplotspec()
            or (GridSpec(1, 1, left=box.x0, right=box.x1, bottom=box.y0, top=box.y1)[0])
        )
        grid = whole.subgridspec(
            len(heights), len(widths), height_ratios=heights, width_ratios=widths
        )
        ax.set_subplotspec(grid[0])
        found += [ax.figure.add_subplot(grid[at]) for at in range(1, count)]
    for panel in found:
        panel.spines[["top", "right"]].set_visible(False)
    return found


def name_ticks(axis: Any, names: Sequence[Any], **text: Any) -> None:
    """Put names at 0, 1, 2 and so on, or at as many of those as can be read."""
    places = range(0, len(names), -(-len(names) // MOST_TICKS))
    labels: dict[float, str] = {at: _shortened(names[at]) for at in places}
    axis.set_ticks(places, list(labels.values()), **PLAIN, **text)
    axis.set_major_formatter(_PlainNames(labels))


class _PlainNames(Formatter):
    """Names for ticks, which stay plain on any axis that shares them.

    matplotlib remakes ticks at will, and a new one does not inherit `parse_math`.
    """

    def __init__(self, labels: dict[float, str]) -> None:
        self._labels = labels

    def __call__(self, x: float, pos: int | None = None) -> str:
        return self._labels.get(x, "")

    def format_ticks(self, values: list[float]) -> list[str]:
        axis: Any = self.axis
        group = getattr(axis.axes, f"get_shared_{axis.axis_name}_axes")()
        for ax in group.get_siblings(axis.axes):
            for tick in getattr(ax, f"{axis.axis_name}axis").get_major_ticks(len(values)):
                tick.label1.set(**PLAIN)
                tick.label2.set(**PLAIN)
        return super().format_ticks(values)


def legend_above(ax: Axes, handles: Sequence[Artist], names: Sequence[str]) -> None:
    """Put a legend in rows above a panel, where it hides no data."""
    if len(names) > MOST_TICKS:
        return
    # The names are set afterwards, as matplotlib drops any that starts with an underscore.
    legend = ax.legend(
        handles,
        ["-"] * len(names),
        loc="lower right",
        bbox_to_anchor=(1, 1),
        ncols=min(len(names), 5),
        frameon=False,
        borderaxespad=0.1,
        handlelength=1.3,
        handletextpad=0.5,
        columnspacing=1.2,
    )
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set(text=_shortened(name), **PLAIN)


def _shortened(name: Any) -> str:
    text = str(name)
    return text if len(text) <= _LONGEST_LABEL else f"{text[: _LONGEST_LABEL - 1]}…"
