"""A table of numbers, drawn as colours."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from .._types import Floats
from ._style import INK, name_ticks

# The most rows or columns whose cells have room for their numbers.
_MOST_WRITTEN = 12


def heatmap(
    ax: Axes,
    table: Floats,
    rows: Sequence[Any],
    columns: Sequence[Any],
    signed: bool = False,
    scale: str | None = None,
) -> None:
    """Draw probabilities, or `signed` numbers: written in the cells if few, else with a scale."""
    top = float(np.abs(table).max()) or 1
    colors, bottom = ("RdBu", -top) if signed else ("Blues", 0)
    image = ax.imshow(table, cmap=colors, vmin=bottom, vmax=top, aspect="auto")
    name_ticks(ax.yaxis, rows)
    is_crowded = sum(len(str(name)) + 1 for name in columns[:30]) > 45 and any(
        len(str(name)) > 3 for name in columns
    )
    slant = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if is_crowded else {}
    name_ticks(ax.xaxis, columns, **({"rotation": 90} if slant and len(columns) > 20 else slant))
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    ax.grid(False)
    if max(table.shape) > _MOST_WRITTEN:
        ax.figure.colorbar(
            image, ax=ax, label=scale or ("Coefficient" if signed else "Probability")
        )
        return
    digits = 3 if table.shape[1] <= 6 else 2
    for (row, column), value in np.ndenumerate(table):
        ax.text(
            column,
            row,
            f"{value:.{digits}g}" if signed else _probability(value, digits),
            ha="center",
            va="center",
            color="white" if abs(value) > 0.6 * top else INK,
            fontsize="medium" if digits == 3 else "small",
        )


def _probability(value: float, digits: int) -> str:
    """Write a probability so that only what is impossible reads as 0, and what is certain as 1."""
    least = 10.0**-digits
    if value in (0, 1):
        return f"{value:.0f}"
    if value < least / 2:
        return f"<{least}"
    return f">{1 - least}" if value > 1 - least / 2 else f"{value:.{digits}f}"
