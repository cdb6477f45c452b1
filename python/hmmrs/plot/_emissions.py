"""What each state emits."""

from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from .. import _hmmrs as engine
from .._families import (
    Bernoulli,
    Binomial,
    Linkable,
    Multinomial,
    NegativeBinomial,
    Poisson,
    Regression,
)
from .._model.customs import Observed, log_densities
from .._model.fitted import Fitted
from .._model.hmm import HMM
from .._spec.spec import innermost
from .._types import Batch, Call, Data, Floats
from ._heatmap import heatmap
from ._style import INK, MOST_TICKS, PLAIN, fitted_model, legend_above, palette, panels, state_names
from ._timeline import Timeline, chosen_columns, column_name, symbol_names

_DEFAULT_COLUMNS = 6
_GRID_POINTS = 500
# The share of values left beyond each end of the axis, so that a heavy tail does not set it.
_TAIL = 0.002
_CALL = Call(1)


def emissions(
    model: HMM,
    X: Data = None,
    *,
    columns: Any = None,
    y: Any = None,
    lengths: Any = None,
    groups: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw each state's distribution, in a panel for each of `columns` (by default, the first six).

    Numbers get densities. With `X` these are scaled by each state's share of the rows, and drawn
    with their sum over a histogram. Symbols (the 30 likeliest), Bernoulli and multinomial
    probabilities, and regression coefficients get heat maps.
    """
    if X is None and not (y is lengths is groups is None):
        raise ValueError("y, lengths and groups describe X: pass X too, or leave them out")
    fitted = fitted_model(model)._ready()
    schema, specs = fitted.schema, fitted.described["emissions"]
    if not specs:
        raise ValueError("this model emits nothing: draw its transitions or its states")
    part_of = {at: index for index, spec in enumerate(specs) for at in spec["columns"]}
    families = [part.inner for part in fitted.spec.parts]
    # One heat map shows all the columns of these families.
    among = [
        at
        for at in schema.emitted
        if not isinstance(families[part_of[at]], Bernoulli | Multinomial)
        or at == specs[part_of[at]]["columns"][0]
    ]
    shown = chosen_columns(schema, columns, among, _DEFAULT_COLUMNS)
    line = None if X is None else Timeline.of(model, X, lengths, groups, y=y)
    posteriors = None if line is None else model.predict_proba(line.data)

    across = len(shown) if len(shown) <= 3 else 2 if len(shown) == 4 else 3
    down = -(-len(shown) // across)
    size = (2.6 + 3.4 * across, 0.6 + 2.8 * down)
    grid = panels(ax, size, [1] * down, [1] * across, len(shown))
    legend = None
    for place, (panel, at) in enumerate(zip(grid, shown, strict=True)):
        part, family = part_of[at], families[part_of[at]]
        panel.set_xlabel(column_name(schema, at, X), **PLAIN)
        if isinstance(family, Linkable) and family._is_linear:
            _draw_linked(panel, fitted, part, at)
            continue
        if at in schema.alphabets or isinstance(family, Bernoulli | Multinomial | Regression):
            _draw_table(panel, fitted, part, at)
            continue
        is_count = isinstance(family, Poisson | NegativeBinomial | Binomial)
        is_count |= getattr(family, "discrete", False)
        seen = None if line is None or posteriors is None else (line.values(at), posteriors)
        handles = _draw_densities(panel, fitted, part, at, is_count, seen)
        if legend is None or place < across:
            legend = panel, handles
    if legend:
        legend_above(*legend, [*state_names(model), "All states"][: len(legend[1])])
    return grid[0]


def _draw_linked(ax: Axes, fitted: Fitted, index: int, column: int) -> None:
    """Draw the values of a family with covariates, which has no one density to show."""
    part, described = fitted.spec.parts[index], fitted.described["emissions"][index]
    values, tables, names = part.own(fitted.parameters), [], []
    weights = values.pop("weights", None)
    for name, table in values.items():
        table = table if weights is None else np.einsum("kc,kc...->k...", weights, table)
        stem = name.removesuffix("_coef")
        terms = [""] if stem == name else [f": {term}" for term in fitted.terms(described, stem)]
        stems = symbol_names(fitted.schema, column)[1:] if part.categorical else [stem]
        own = table[:, 1:] if part.categorical else table[:, described["columns"].index(column)]
        tables.append(own.reshape(len(table), -1))
        names += [f"{stem}{term}" for stem in stems for term in terms]
    heatmap(ax, np.hstack(tables), fitted.states.symbols, names, True)
    ax.set_ylabel("State")


def _draw_table(ax: Axes, fitted: Fitted, index: int, column: int) -> None:
    part, schema = fitted.spec.parts[index], fitted.schema
    values, family = part.own(fitted.parameters), part.inner
    described = fitted.described["emissions"][index]
    own = described["columns"]
    table = values[family._parameters[0]]
    if "weights" in values:
        table = np.einsum("kc,kc...->k...", values["weights"], table)
    names = [column_name(schema, at) for at in own]
    if isinstance(family, Regression):
        table = table[:, own.index(column)]
        lagged = [f"{name}, lag {lag + 1}" for lag in range(family.lags) for name in names]
        names = ["Intercept"] * bool(family.intercept) + lagged
        names += map(str, map(schema.name, innermost(described)["covariates"]))
    elif column in schema.alphabets:
        names = symbol_names(schema, column)
        kept = np.sort(np.argsort(-table.max(axis=0), kind="stable")[:MOST_TICKS])
        if len(kept) < len(names):
            ax.set_xlabel(f"{ax.get_xlabel()} (the likeliest {len(kept)} of {len(names)})", **PLAIN)
        table, names = table[:, kept], [names[at] for at in kept]
    else:
        ax.set_xlabel("")
    heatmap(ax, table, fitted.states.symbols, names, isinstance(family, Regression))
    ax.set_ylabel("State")


def _draw_densities(
    ax: Axes,
    fitted: Fitted,
    part: int,
    column: int,
    is_count: bool,
    seen: tuple[Floats, Floats] | None,
) -> list[Artist]:
    """Draw one column's densities, over its values and their states' probabilities if `seen`."""
    own, states = fitted.described["emissions"][part]["columns"], fitted.states.size
    custom = next((each for each in fitted.customs or () if each.at == part), None)
    if seen is not None and (is_known := ~np.isnan(seen[0])).any():
        values, shares = seen[0][is_known], is_known @ seen[1] / is_known.sum()
    elif custom:
        drawn = custom.draw(np.arange(20_000) % states, np.random.default_rng(0))
        values, shares = drawn[:, own.index(column)], None
    else:
        values, shares = _alone(fitted, part).sample(20_000, None, 0)[0][:, own.index(column)], None
    low, high = np.quantile(values, [_TAIL, 1 - _TAIL], method="nearest")
    if len(values) < 1 / _TAIL or low == high:
        low, high = values.min(), values.max()
    high += low == high and not is_count
    if is_count:
        grid = np.unique(np.linspace(low, high, _GRID_POINTS).round())
        bins = np.arange(low - 0.5, high + 1 + (high - low) // 60, 1 + (high - low) // 60)
        ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    else:
        # The ends are left out, as a family may have no density, or an infinite one, there.
        grid = np.linspace(low, high, _GRID_POINTS + 2)[1:-1]
        bins = np.linspace(low, high, int(np.clip(1.5 * np.sqrt(len(values)), 8, 80)))
    rows = np.full((len(grid), len(own)), np.nan)
    rows[:, own.index(column)] = grid
    if custom:
        curves = np.exp(log_densities(custom.family, Observed.of(rows), states))
    else:
        curves = _densities(_alone(fitted, part), rows)
    curves = curves * (1 if shares is None else shares)
    style: dict[str, Any] = {"marker": "o", "markersize": 3} if is_count and len(grid) < 60 else {}
    handles: list[Artist] = []
    for curve, color in zip(curves.T, palette(fitted.states.size), strict=True):
        handles += ax.plot(grid, curve, color=color, linewidth=1.6, **style)
    if shares is not None:
        heights = np.histogram(values, bins)[0] / len(values) / np.diff(bins)
        ax.stairs(heights, bins, fill=True, color="#dddddd", zorder=0)
        handles += ax.plot(grid, curves.sum(axis=1), "--", color=INK, linewidth=1)
        # A state on one repeated value has a spike that would flatten all else.
        ax.set_ylim(top=min(ax.get_ylim()[1], 1.6 * heights.max()))
    ax.set_ylim(bottom=0)
    ax.set_ylabel("Probability" if is_count else "Density")
    return handles


def _alone(fitted: Fitted, index: int) -> engine.Model:
    """Return a model of one family by itself, whose states are equally likely at every row."""
    part, described = fitted.spec.parts[index], fitted.described["emissions"][index]
    count, width = fitted.states.size, len(described["columns"])
    emission = described | {"name": "", "columns": list(range(width))}
    even = np.full((count, count), 1 / count)
    values = part.own(fitted.parameters) | {"startprob": even[0], "transmat": even}
    return engine.Model({"states": count, "width": width, "emissions": [emission]}, values)


def _densities(alone: engine.Model, rows: Floats) -> Floats:
    """Return each state's density at each row, by undoing Bayes' rule on the engine's results."""
    totals = np.exp(alone.score_sequences(Batch([rows], np.ones(len(rows), np.intp)), _CALL))
    is_possible = totals > 0
    shares = alone.filter(rows[is_possible], _CALL, 0)
    densities = np.zeros((len(rows), shares.shape[1]))
    densities[is_possible] = shares * totals[is_possible, None] * shares.shape[1]
    return densities
