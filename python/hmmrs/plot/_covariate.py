"""What changes with a covariate."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes

from .._model.hmm import HMM
from .._model.intervals import Interval, intervals, warn_of_gaps
from .._resources import call_with
from .._types import Data, Floats, Key
from ._style import PLAIN, fitted_model, legend_above, name_ticks, palette, panels, state_names

_POINTS = 100
_MOST_PANELS = 12
_WIDEST = 10

# Mean stays and the matrix over a unit of time say nothing that another panel does not.
_TITLES = {"stationary_distribution": "Long-run share", "startprob": "Chance of starting"}
_MOVES = {"transmat": "Chance of moving from", "transitions.intensities": "Intensity from"}


class _Panel(NamedTuple):
    title: str
    # (3, points, lines): the low ends, the estimates and the high ends.
    ends: Floats
    states: list[int]


def covariate(
    model: HMM,
    X: Data,
    name: Key,
    *,
    at: Mapping[Key, Any] | None = None,
    level: float = 0.95,
    y: Any = None,
    lengths: Any = None,
    groups: Any = None,
    ended: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw whatever depends on the covariate `name`, over its range in `X`, with its intervals.

    That may be the transitions and the long-run shares, the start, and parameters of the emissions
    or durations. Other covariates are at their training means, or at the one value in `at`.
    """
    fitted, at = fitted_model(model)._ready(), dict(at or {})
    schema, found = fitted.schema, model._read(X, y, None, lengths, groups, ended)
    if not (schema.has(name) and schema.index(name) in map(schema.index, fitted.spec.sloped)):
        raise ValueError(f"name is {name!r}: choose from the covariates {fitted.spec.sloped}")
    if name in at or any(map(np.ndim, at.values())):
        raise ValueError(f"at must give one value for each covariate in it, other than {name!r}")
    index = schema.index(name)
    if levels := schema.levels.get(index):
        grid, x = levels.symbols, np.arange(levels.size, dtype=np.float64)
    else:
        values = schema.encode_column(index, found.column(schema.locate(found)[index]), found)
        x = np.linspace(np.nanmin(values), np.nanmax(values), _POINTS)
        grid = x.tolist()
    results, reasons = intervals(fitted, found, call_with(model.n_jobs), level, at | {name: grid})
    varying = {key: own for key, own in results.items() if _varies(own.estimate)}
    if "transitions.intensities" in varying:
        del varying["transmat"]
    if not (drawn := list(_panels(model, warn_of_gaps(varying, reasons)))[:_MOST_PANELS]):
        raise ValueError(f"no parameter changes with {name!r} over its range in X")

    across = len(drawn) if len(drawn) <= 4 else 3
    down, colors = -(-len(drawn) // across), palette(fitted.states.size)
    axes = panels(ax, (max(3.1 * across, 4.5), 2.9 * down), [1] * down, [1] * across, len(drawn))
    for own, (title, ends, states) in zip(axes, drawn, strict=True):
        for line, state in enumerate(states):
            (low, estimate, high), color = ends[..., line], colors[state]
            if levels:
                beside = x + 0.5 * (line - (len(states) - 1) / 2) / len(states)
                own.vlines(beside, low, high, color=color)
                own.plot(beside, estimate, "o", color=color)
            else:
                own.fill_between(x, low, high, color=color, alpha=0.2, lw=0)
                own.plot(x, estimate, color=color, linewidth=1.5)
        if levels:
            name_ticks(own.xaxis, grid, rotation=45 * (len(grid) > 3))
        # A term that is nearly separated has an interval that would flatten all else.
        if (ends[0] >= 0).all() and (ends[2] > (top := _WIDEST * ends[1].max())).any():
            own.set_ylim(0, top)
        own.margins(x=0.1 if levels else 0)
        own.set_xlabel(str(schema.name(index)), **PLAIN)
        own.set_ylabel(title, **PLAIN)
    keys = [axes[0].plot([], [], color=color)[0] for color in colors]
    legend_above(axes[across - 1], keys, state_names(model))
    return axes[0]


def _varies(values: Floats) -> bool:
    return bool((values != values[0]).any())


def _panels(model: HMM, results: dict[str, Interval]) -> Iterator[_Panel]:
    """Yield the chain's panels and then the others, with a line for each state."""
    names = state_names(model)
    states = list(range(len(names)))
    for key in sorted(results, key=lambda key: (key not in _MOVES, key not in _TITLES)):
        ends = np.stack([results[key].low, results[key].estimate, results[key].high])
        if key in _MOVES:
            for state, own in enumerate(np.moveaxis(ends, 2, 0)):
                if others := [to for to in states if to != state and own[1, :, to].any()]:
                    yield _Panel(f"{_MOVES[key]} {names[state]}", own[..., others], others)
        elif key == "expected_durations":
            if not results.keys() & _MOVES.keys():
                yield _Panel("Mean stay", ends, states)
        elif not key.startswith("durations."):
            ends = ends.reshape(*ends.shape[:3], -1)
            for entry in filter(lambda at: _varies(ends[1, ..., at]), range(ends.shape[3])):
                title = _TITLES.get(key, key) + f" [{entry}]" * (ends.shape[3] > 1)
                yield _Panel(title, ends[..., entry], states)
