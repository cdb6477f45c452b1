"""A model in words and tables, as plain text and as HTML."""

import contextlib
import html
import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._chains import ContinuousTransitions, LogisticTransitions
from .._configured import public
from .._data.clock import Clock
from .._spec.spec import Part
from .._types import Floats
from . import algorithms
from .fitted import CONVERGED, Fitted

# The most rows or columns shown of one table.
_SHOWN = 12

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


def _table(title: str, rows: list[Any], headings: list[Any], values: Floats) -> _Table:
    cut = ["..."] * (len(headings) > _SHOWN)
    cells = [["", *map(_text, headings[:_SHOWN]), *cut]]
    for row, numbers in zip(rows[:_SHOWN], values, strict=False):
        cells.append([_text(row), *(f"{number:.4g}" for number in numbers[:_SHOWN]), *cut])
    return _Table(_text(title), cells + [["..."] * len(cells[0])] * (len(rows) > _SHOWN))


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
            dropped = sum(start.stop_reason == "screened" for start in starts)
            lines += [
                f"log-likelihood {record.log_likelihood:.4f}, {ending} after {best.n_iter} updates",
                *algorithms.described(fitted),
                f"{agreeing} of {len(starts)} starts ended within {_SAME_OPTIMUM} of it; "
                f"{dropped} were dropped early",
            ]
        if clock := fitted.schema.clock:
            lines.append(f"rows are taken in the order of {_text(repr(clock.key))}{_pace(clock)}")
        overview = {"start": fitted.startprob()}
        if fitted.spec.has_ends:
            overview["end"] = fitted.parameters["endprob"]
        with contextlib.suppress(ValueError):
            overview["long-run share"] = fitted.model.stationary_distribution()
        with contextlib.suppress(ValueError):
            overview["mean stay"] = fitted.model.expected_durations()
        values = np.column_stack(list(overview.values()))
        tables = [_table("States", labels, list(overview), values), *_chain_tables(fitted)]
        if start := fitted.start():
            tables.append(_table("Log odds of the first state", labels, start.terms_, start.coef_))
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


def _continuous_tables(labels: list[Any], moves: ContinuousTransitions) -> list[_Table]:
    rates, at = moves.intensities_, "their origin" if moves.origin is not None else "0"
    title = "Intensities, from row to column" + f", with the covariates at {at}" * bool(
        moves.terms_
    )
    tables = [_table(title, labels, labels, rates)]
    if moves.terms_:
        rows = [f"{labels[i]} to {labels[j]}" for i, j in np.argwhere(rates > 0)]
        with np.errstate(over="ignore"):
            ratios = np.exp(moves.coef_[rates > 0])
        tables.append(_table("Hazard ratios", rows, moves.terms_, ratios))
    return tables


def _chain_tables(fitted: Fitted) -> list[_Table]:
    labels, transitions = fitted.states.symbols, fitted.transitions()
    is_at_means = bool(fitted.record and transitions and transitions._covariates())
    is_continuous = isinstance(transitions, ContinuousTransitions)
    title = f"Transitions{' over one unit' * is_continuous}, from row to column"
    title += ", at the mean covariates" * is_at_means
    title += ", with the oldest state first" * (fitted.spec.settings.order > 1)
    pasts, transmat = histories(labels, fitted.transmat(), _SHOWN + 1)
    tables = [_table(title, pasts, labels, transmat)]
    if is_continuous:
        tables[:0] = _continuous_tables(labels, transitions)
    elif isinstance(transitions, LogisticTransitions):
        moves = [(i, j) for i in range(len(labels)) for j in range(len(labels)) if i != j]
        rows = [f"{labels[i]} to {labels[j]}" for i, j in moves]
        tables.append(
            _table(
                "Log odds against staying",
                rows,
                transitions.terms_,
                np.array([transitions.coef_[move] for move in moves]),
            )
        )
    elif transitions:
        for name, value in transitions._given().items():
            tables.append(_table(name, [""], list(range(value.size)), value.reshape(1, -1)))
    for state, label in enumerate(labels[:_SHOWN]):
        own = {
            name.split(".")[2]: value.ravel()
            for name, value in fitted.parameters.items()
            if name.startswith(f"durations.{state}.")
        }
        if own:
            headings: list[Any] = []
            for name, values in own.items():
                if (linked := name.removesuffix("_coef")) != name:
                    terms = fitted.terms(
                        fitted.described["transitions"]["durations"][state], linked
                    )
                    headings += [f"{linked}: {term}" for term in terms]
                else:
                    headings += [name] if len(values) == 1 else range(len(values))
            tables.append(
                _table(
                    f"Rows after the first of a stay in {label}",
                    [label],
                    headings,
                    np.concatenate(list(own.values()))[None],
                )
            )
    return tables


def _emission_tables(fitted: Fitted, part: Part, described: dict[str, Any]) -> list[_Table]:
    schema, labels, tables = fitted.schema, fitted.states.symbols, []
    columns = described["columns"]
    names = [schema.name(at) for at in columns]
    family = type(part.inner).__name__
    if part.custom:
        for name in (name for name in part.custom._names() if part.qualified(name) in fitted.shown):
            rows = ["all"] if part.custom._shares(name) else labels
            values = fitted.parameters[part.qualified(name)].reshape(len(rows), -1)
            headings = names if values.shape[1] == len(names) else list(range(values.shape[1]))
            tables.append(_table(f"{family} {part.qualified(name)}", rows, headings, values))
        return tables
    for name, values in part.own(fitted.parameters).items():
        if part.family._shares(name) and values.ndim == 2:
            tables.append(_table(f"{family} {part.qualified(name)}", names, names, values))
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
        places = (
            np.unravel_index(at, values.shape[1:]) for at in range(min(values[0].size, _SHOWN + 1))
        )
        headings = [
            ",".join(str(axis[at]) for axis, at in zip(axes, place, strict=True)) or "all"
            for place in places
        ]
        tables.append(
            _table(
                f"{family} {part.qualified(name)}",
                labels,
                headings,
                values.reshape(len(labels), -1),
            )
        )
    return tables
