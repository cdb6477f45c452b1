"""A model in words and tables, as plain text and as HTML."""

import contextlib
import html
import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._chains import ClusterStart, ContinuousTransitions, LogisticTransitions
from .._configured import public
from .._data.clock import Clock
from .._spec.spec import Part
from .._types import Array, Floats
from . import algorithms
from .fitted import CONVERGED, Fitted

# The most rows or columns shown of one table.
_SHOWN = 12
# Terms go down a table of coefficients, which may be longer.
_TERMS = 60

# Starts within this many nats of the best are counted as having found it.
_SAME_OPTIMUM = 0.5


@dataclass(frozen=True)
class _Table:
    title: str
    # The first row and the first column are headings.
    cells: list[list[str]]


def _text(value: Any) -> str:
    """Return a user's label as one line, with nothing that a terminal would act on."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in str(value))


def _cell(value: float, error: float = 0) -> str:
    return f"{value:.4g}" + f" ({error:.2g})" * bool(error)


def _table(
    title: str,
    rows: list[Any],
    headings: list[Any],
    values: Floats,
    errors: Floats | None = None,
    most: int = _SHOWN,
) -> _Table:
    cut = ["..."] * (len(headings) > _SHOWN)
    cells = [["", *map(_text, headings[:_SHOWN]), *cut]]
    errors = np.broadcast_to(0.0, values.shape) if errors is None else errors
    for row, numbers, own in zip(rows[:most], values, errors, strict=False):
        cells.append([_text(row), *map(_cell, numbers[:_SHOWN], own), *cut])
    return _Table(_text(title), cells + [["..."] * len(cells[0])] * (len(rows) > most))


def _measured(fitted: Fitted, name: str) -> Floats:
    """Return a parameter's values and its errors, or zeros, on a first axis."""
    values = fitted.parameters[name]
    return np.stack([values, fitted.latest_errors.get(name, np.zeros(values.shape))])


def _coefficients(title: str, terms: list[Any], headings: list[Any], measured: Floats) -> _Table:
    """Return a table with a row for each term, which is the last axis of `measured`."""
    values, errors = measured.reshape(2, len(headings), -1).swapaxes(1, 2)
    return _table(title, terms, headings, values, errors, _TERMS)


@public
@dataclass(frozen=True, repr=False)
class Summary:
    """A description of a model. Print it, or leave it as the last line of a notebook cell."""

    lines: list[str]
    tables: list[_Table]

    @classmethod
    def of(cls, fitted: Fitted, name: str, free: int | None) -> "Summary":
        """Describe a model of the class `name`, which has so many `free` parameters."""
        labels = fitted.states.symbols
        lines = [
            f"{name} with {len(labels)} states"
            + f" and {free} free parameters" * (free is not None)
        ]
        if record := fitted.record:
            starts = fitted.restarts(record)
            best, scores = starts[record.best], [s.score for s in starts if not s.on_subsample]
            ending = "converged" if record.stop in CONVERGED else f"stopped by {record.stop}"
            agreeing = sum(abs(score - best.score) < _SAME_OPTIMUM for score in scores)
            lines += [
                f"log-likelihood {record.log_likelihood:.4f}, {ending} after {best.n_iter} updates",
                *algorithms.described(fitted),
                f"{agreeing} of {len(starts)} starts came within {_SAME_OPTIMUM} of it",
            ]
        if clock := fitted.schema.clock:
            lines.append(f"rows are taken in the order of {_text(repr(clock.key))}{_pace(clock)}")
        if fitted.latest_errors:
            lines.append("standard errors are in brackets")
        overview = {"start": fitted.startprob()}
        if fitted.spec.has_ends:
            overview["end"] = fitted.parameters["endprob"]
        else:
            with contextlib.suppress(ValueError):
                overview["long-run share"] = fitted.model.stationary_distribution()
        with contextlib.suppress(ValueError):
            overview["mean stay"] = fitted.model.expected_durations()
        values = np.column_stack(list(overview.values()))
        blank = np.zeros(len(labels))
        errors = np.column_stack(
            [fitted.latest_errors.get(f"{key}prob", blank) for key in overview]
        )
        tables = [_table("States", labels, list(overview), values, errors), *_chain_tables(fitted)]
        if start := fitted.start():
            own = _measured(fitted, "startprob_coef")
            title, outcomes = "Log odds of the first state", labels
            if isinstance(start, ClusterStart):
                title, outcomes = "Log odds of the cluster", list(range(len(start.sizes)))
            tables.append(_coefficients(title, start.terms_, outcomes, own))
        for part, described in zip(fitted.spec.parts, fitted.described["emissions"], strict=True):
            tables += _emission_tables(fitted, part, described)
        return cls(lines, tables)

    def __repr__(self) -> str:
        blocks = ["\n".join(self.lines)]
        for table in self.tables:
            widths = [max(map(len, column)) for column in zip(*table.cells, strict=True)]
            rows = [
                "  ".join([first.ljust(widths[0]), *map(str.rjust, rest, widths[1:])])
                for first, *rest in table.cells
            ]
            blocks.append("\n  ".join([table.title, *rows]))
        return "\n\n".join(blocks)

    def _repr_html_(self) -> str:
        blocks = ["<p>" + "<br>".join(map(html.escape, self.lines)) + "</p>"]
        for table in self.tables:
            blocks.append(f"<table><caption>{html.escape(table.title)}</caption>")
            for at, row in enumerate(table.cells):
                tags = ["td" if at and column else "th" for column in range(len(row))]
                blocks.append(
                    "<tr>"
                    + "".join(
                        f"<{tag}>{html.escape(cell)}</{tag}>"
                        for tag, cell in zip(tags, row, strict=True)
                    )
                    + "</tr>"
                )
            blocks.append("</table>")
        # The classes keep a notebook from reading dollar signs in labels as mathematics.
        return '<div class="tex2jax_ignore mathjax_ignore">' + "".join(blocks) + "</div>"


def _pace(clock: Clock) -> str:
    if clock.is_continuous:
        return f", in continuous time with a unit of {clock.unit or '1 (a day, for dates)'}"
    return f", in steps of {clock.step}" if clock.step else ""


def histories(labels: list[Any], transmat: Floats, most: int) -> tuple[list[str], Floats]:
    """Return the first rows of a transition matrix of any order, and the past states of each."""
    pasts = itertools.islice(itertools.product(map(str, labels), repeat=transmat.ndim - 1), most)
    return [", ".join(past) for past in pasts], transmat.reshape(-1, len(labels))[:most]


def _moves(labels: list[Any], chosen: Array) -> list[str]:
    return [f"{labels[i]} to {labels[j]}" for i, j in np.argwhere(chosen)]


def _continuous_tables(fitted: Fitted, moves: ContinuousTransitions) -> list[_Table]:
    labels, rates = fitted.states.symbols, moves.intensities_
    at = "their origin" if moves.origin is not None else "0"
    title = "Intensities, from row to column"
    title += f", with the covariates at {at}" * bool(moves._sloped())
    errors = _measured(fitted, "transitions.intensities")[1]
    tables = [_table(title, labels, labels, rates, errors)]
    if moves._sloped():
        logs, errors = _measured(fitted, "transitions.coef")[:, rates > 0]
        with np.errstate(over="ignore", invalid="ignore"):
            ratios = np.stack([np.exp(logs), np.where(errors, np.exp(logs) * errors, 0)])
        tables.append(
            _coefficients("Hazard ratios", moves.terms_, _moves(labels, rates > 0), ratios)
        )
    return tables


def _chain_tables(fitted: Fitted) -> list[_Table]:
    labels, transitions = fitted.states.symbols, fitted.transitions()
    is_at_means = bool(fitted.record and transitions and transitions._covariates())
    is_continuous = isinstance(transitions, ContinuousTransitions)
    title = f"Transitions{' over one unit' * is_continuous}, from row to column"
    title += ", at the mean covariates" * is_at_means
    title += ", with the oldest state first" * (fitted.spec.settings.order > 1)
    pasts, transmat = histories(labels, fitted.transmat(), _SHOWN + 1)
    errors = fitted.latest_errors.get("transmat")
    errors = None if errors is None else errors.reshape(-1, len(labels))
    tables = [_table(title, pasts, labels, transmat, errors)]
    if is_continuous:
        tables[:0] = _continuous_tables(fitted, transitions)
    elif isinstance(transitions, LogisticTransitions):
        leaves = ~np.eye(len(labels), dtype=bool)
        if moves := _moves(labels, leaves):
            own = _measured(fitted, "transitions.coef")[:, leaves]
            tables.append(_coefficients("Log odds against staying", transitions.terms_, moves, own))
    elif transitions:
        for name, value in transitions._given().items():
            tables.append(_table(name, [""], list(range(value.size)), value.reshape(1, -1)))
    for state, label in enumerate(labels[:_SHOWN]):
        if names := [name for name in fitted.parameters if name.startswith(f"durations.{state}.")]:
            headings = [each for name in names for each in _stay_headings(fitted, state, name)]
            own = np.hstack([_measured(fitted, name).reshape(2, -1) for name in names])[:, None]
            title = f"Rows after the first of a stay in {label}"
            tables.append(_table(title, [label], headings, own[0], own[1]))
    return tables


def _stay_headings(fitted: Fitted, state: int, name: str) -> list[Any]:
    stem, size = name.split(".")[2], fitted.parameters[name].size
    if (linked := stem.removesuffix("_coef")) == stem:
        return [stem] if size == 1 else list(range(size))
    terms = fitted.terms(fitted.described["transitions"]["durations"][state], linked)
    return [f"{linked}: {term}" for term in terms]


def _emission_tables(fitted: Fitted, part: Part, described: dict[str, Any]) -> list[_Table]:
    schema, labels, tables = fitted.schema, fitted.states.symbols, []
    columns = described["columns"]
    names = [schema.title or schema.name(at) for at in columns]
    family = type(part.inner).__name__
    if part.custom:
        for name in (name for name in part.custom._names() if part.qualified(name) in fitted.shown):
            rows = ["all"] if part.custom._shares(name) else labels
            values, errors = _measured(fitted, part.qualified(name)).reshape(2, len(rows), -1)
            headings = names if values.shape[1] == len(names) else list(range(values.shape[1]))
            tables.append(
                _table(f"{family} {part.qualified(name)}", rows, headings, values, errors)
            )
        return tables
    for name, values in part.own(fitted.parameters).items():
        title, measured = (
            f"{family} {part.qualified(name)}",
            _measured(fitted, part.qualified(name)),
        )
        if part.family._shares(name) and values.ndim == 2:
            tables.append(_table(title, names, names, values, measured[1]))
            continue
        axes: list[list[Any]] = [list(range(size)) for size in values.shape[1:]]
        is_mixed = "weights" in part.family._names() and not part.inner._shares(name)
        for axis in range(is_mixed, len(axes)):
            if name.endswith("coef") and axis == len(axes) - 1:
                axes[axis] = fitted.terms(described, name.removesuffix("_coef"))
            elif part.categorical:
                axes[axis] = [*schema.alphabets[columns[0]].symbols, "(rare)"][: len(axes[axis])]
            else:
                axes[axis] = names
        if name.endswith("coef"):
            axes = [*(axis for axis in axes[:-1] if len(axis) > 1), axes[-1]]
        places = itertools.islice(itertools.product(*axes), _TERMS + 1)
        entries = [",".join(map(str, place)) or "all" for place in places]
        if name.endswith("coef"):
            tables.append(_coefficients(title, entries, labels, measured))
        else:
            values, errors = measured.reshape(2, len(labels), -1)
            tables.append(_table(title, labels, entries, values, errors))
    return tables
