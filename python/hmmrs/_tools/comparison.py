"""Finds the values that several models all score, so that they are compared like with like."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from .. import _families as families
from .._data import columns
from .._data.alphabet import symbol_counts
from .._data.sequences import Sequences
from .._families import Family
from .._hmmrs import Model
from .._model.fitted import Fitted
from .._model.hmm import HMM
from .._spec.matching import schema_for
from .._spec.spec import innermost
from .._types import Array, Batch, Call

_DISCRETE = (
    families.Bernoulli,
    families.Binomial,
    families.Categorical,
    families.NegativeBinomial,
    families.Poisson,
)


def refuse_unlike(models: Sequence[HMM], found: Sequences) -> None:
    """Refuse models whose likelihoods are of different columns, or in different units."""
    specs = [model._spec() for model in models]
    if len({spec.clock and spec.clock.key for spec in specs}) > 1:
        raise ValueError("the models differ in time=: give them all the same column of times")
    if len({spec.has_ends for spec in specs}) > 1:
        raise ValueError(
            "only some of the models have endprob, and so score the lengths of the sequences: "
            "these cannot be compared, so give it to all or to none"
        )
    first, *others = (_measures(model, found) for model in models)
    names = found.table.names or range(found.table.width)
    for number, other in enumerate(others, 1):
        if other.keys() != first.keys():
            own, theirs = ([names[at] for at in sorted(each)][:20] for each in (first, other))
            raise ValueError(
                f"model 0 emits the columns {own} but model {number} emits {theirs}: likelihoods "
                "of different columns cannot be compared, so give every model the same ones"
            )
        for at in first:
            if other[at] != first[at]:
                raise ValueError(
                    f"model 0 gives column {names[at]!r} {first[at]} but model {number} gives it "
                    f"{other[at]}: these are in different units, and cannot be compared"
                )


def _measures(model: HMM, found: Sequences) -> dict[int, str]:
    """Return what a model's likelihood measures, for each column of the table that it emits."""
    spec = model._spec()
    schema = schema_for(spec, found)
    places = schema.locate(found)
    return {
        places[at]: _measure(part.inner, found, [places[at] for at in own], places[at])
        for part, own in zip(spec.parts, spec.columns(schema), strict=True)
        for at in own
    }


def _measure(family: Family, found: Sequences, places: list[int], place: int) -> str:
    if isinstance(family, families.Multinomial):
        return f"probabilities given the total of columns {sorted(places)}"
    if isinstance(family, families.Categorical) and family.unknown != "raise":
        seen = symbol_counts(columns.coded(found.table.column(place)))
        if family.symbols is not None and (others := set(seen).difference(family.symbols)):
            return f"probabilities that pass over the symbols {sorted(map(str, others))[:20]}"
    if isinstance(family, _DISCRETE) or getattr(family, "discrete", False):
        return "probabilities"
    inflated = {name.partition("_prob")[0] for name in family._names()}
    masses = [(value, name) for value, name in enumerate(["zero", "one"]) if name in inflated]
    column = found.table.column(place)
    if seen_at := [name for value, name in masses if value in columns.as_numbers(column)]:
        return f"a probability at {' and '.join(seen_at)} and a density elsewhere"
    return "a density"


def common_rows(models: Sequence[HMM], found: Sequences, call: Call) -> Array | None:
    """Return the rows of which all these fitted models score the same values, or None for all."""
    first = _scored(models[0]._ready(), found, call)
    is_common = np.ones(found.table.rows, bool)
    for model in models[1:]:
        for place, scored in _scored(model._ready(), found, call).items():
            is_common &= scored == first[place]
    if is_common.all():
        return None
    if not any((scored & is_common).any() for scored in first.values()):
        raise ValueError("no row is scored by every model: their lags or covariates leave none")
    return is_common


def _scored(fitted: Fitted, found: Sequences, call: Call) -> dict[int, Array]:
    """Return which values count in a model's score, for each column of the table that it emits."""
    places = fitted.schema.locate(found)
    scored, grid = fitted.ask(partial(_scored_in, fitted), replace(found, labels=None), call)
    return {places[at]: grid.passed(rows) for at, rows in scored.items()}


def _scored_in(fitted: Fitted, model: Model, batch: Batch, call: Call) -> dict[int, Array]:
    """Return the same by the engine's rows and columns."""
    schema = fitted.schema
    values = [column for block in batch.blocks for column in np.atleast_2d(block.T)]
    blank, every = np.full(len(values[0]), np.nan, np.float32), np.ones(len(values[0]), bool)
    sizes = np.array([len(blank)]) if batch.lengths is None else batch.lengths
    scored: dict[int, Array] = {}
    for part, emission in zip(fitted.spec.parts, fitted.described["emissions"], strict=True):
        family, own = innermost(emission), emission["columns"]
        covariates = schema.terms(list(map(schema.index, part.inner._covariates())))
        lags, rows = family.get("lags", 0), every
        if lags or covariates:
            # Other parts are blanked, since they could score a row that this one passes over.
            others = set(schema.emitted).difference(own, covariates)
            blocks = [blank if at in others else column for at, column in enumerate(values)]
            rows = ~np.isnan(model.score_rows(Batch(blocks, batch.lengths), call))
            # One that emits a covariate cannot be, and would hide the leading rows.
            rows &= _count_so_far(sizes, every) > lags
            for at in covariates:
                rows &= _count_so_far(sizes, ~np.isnan(values[at])) > 0
        scored |= {at: rows & ~np.isnan(values[at]) for at in own}
    return scored


def _count_so_far(sizes: Array, flags: Array) -> Array:
    """Return how many rows of its sequence, up to and including each row, are flagged."""
    total = flags.cumsum()
    counts: Array = total - np.repeat((total - flags)[sizes.cumsum() - sizes], sizes)
    return counts
