"""The curve that a number of states was chosen by."""

from matplotlib.axes import Axes

from .._tools.select import Selection
from ._style import ACCENT, INK, MUTED, legend_above, name_ticks, panels

_NAMES = {"bic": "BIC", "aic": "AIC", "cv": "Held-out log-likelihood"}


def selection(result: Selection, *, ax: Axes | None = None) -> Axes:
    """Draw the criterion for each candidate of `hmmrs.select`, with a ring around the chosen one.

    BIC and AIC are drawn together, as they share a scale.
    """
    if not isinstance(result, Selection):
        raise TypeError(f"result is a {type(result).__name__}: pass what hmmrs.select returned")
    counts = [row["n_states"] for row in result.table]
    is_curve = counts == sorted(set(counts))
    x = counts if is_curve else list(range(len(counts)))
    other = {"bic": ["aic"], "aic": ["bic"], "cv": []}[result.criterion]
    keys = [result.criterion, *other]
    (ax,) = panels(ax, (5.5, 3.6))
    handles = []
    for key, color, marker, dash in zip(keys, (ACCENT, MUTED), "os", ("-", "--"), strict=False):
        values = [row[key] for row in result.table]
        handles += ax.plot(
            x, values, color=color, marker=marker, markersize=5, linestyle=dash if is_curve else ""
        )
    best = result.models.index(result.best)
    chosen = result.table[best][result.criterion]
    handles += ax.plot(x[best], chosen, "o", color=INK, fillstyle="none", markersize=12)
    if is_curve:
        ax.set_xticks(counts[:: -(-len(counts) // 15)])
    else:
        name_ticks(ax.xaxis, [f"#{at}\nK = {count}" for at, count in enumerate(counts)])
    ax.margins(0.08)
    ax.ticklabel_format(axis="y", useOffset=False, style="plain")
    ax.set_xlabel("Number of states" if is_curve else "Candidate")
    ax.set_ylabel("Criterion (lower is better)" if other else _NAMES["cv"])
    legend_above(ax, handles, [*(_NAMES[key] for key in keys), "Chosen"])
    return ax
