"""The steps of a fit on the Python side: from arguments and data to the engine, and back."""

import copy
import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from . import _checks as checks
from . import _columns as columns
from . import _hmmrs as engine
from ._alphabet import symbol_counts
from ._blueprint import (
    Blueprint,
    SymbolCounts,
    innermost,
    request_of,
    state_labels,
    stated_states,
    with_alphabets,
)
from ._columns import Column
from ._fitted import Fitted, Report
from ._labels import Labels
from ._layout import Layout, Part, Request
from ._sequences import Sequences
from ._settings import Settings
from ._types import Batch, Options, Parameters

# The least probability of a rare symbol, so that a new one is never impossible.
_LEAST_RARE = 1e-9


def read_symbols(
    request: Request, layout: Layout, found: Sequences
) -> tuple[dict[int, Column], SymbolCounts]:
    """Return the categorical columns whose symbols must be counted, and those counts."""
    ready: dict[int, Column] = {}
    counts: SymbolCounts = {}
    for part, (first, *_) in zip(request.parts, layout.columns, strict=True):
        family = part.categorical
        is_unlisted = family and family.symbols is None and family.emissionprob is None
        if family and (
            family.unknown == "rare" or (is_unlisted and first not in layout.schema.alphabets)
        ):
            ready[first] = column = columns.coded(found.column(layout.schema.locate(found)[first]))
            counts[first] = symbol_counts(column)
    return ready, counts


def first_layout(request: Request, found: Sequences) -> Layout:
    """Return the layout of a new model, with the levels of its covariates."""
    layout = request.on(found)
    return layout.with_levels([request.seen_levels(layout, found)])


def shared_layout(request: Request, found: Sequences) -> Layout:
    """Return a layout with the symbols and levels of all of this data, for fits to parts of it."""
    layout = first_layout(request, found)
    return with_alphabets(layout, request.parts, read_symbols(request, layout, found)[1])


def _refuse_new_codes(request: Request, layout: Layout) -> None:
    """Refuse symbols or levels other than those that a warm start keeps."""
    levels = {at: own.symbols for at, own in layout.schema.levels}
    differs = any(
        own.symbols != levels.get(layout.index[key]) for key, own in request.levels.items()
    )
    for part, (first, *_) in zip(request.parts, layout.columns, strict=False):
        if (family := part.categorical) and (kept := layout.schema.alphabets.get(first)):
            listed = kept.symbols if family.symbols is None else list(family.symbols)
            differs |= (listed, family.unknown) != (kept.symbols, kept.unknown)
    if differs:
        raise ValueError(
            "warm_start cannot change symbols, unknown or levels: fit once with warm_start=False"
        )


def _with_trials(spec: dict[str, Any], parts: list[Part], means: list[float]) -> dict[str, Any]:
    """Give each multinomial that has no number of trials the mean total of its rows."""
    emissions = copy.deepcopy(spec["emissions"])
    for part, described in zip(parts, emissions, strict=True):
        if part.learns_trials:
            total = round(sum(means[at] for at in described["columns"]))
            innermost(described)["trials"] = min(max(total, 1), 2**32 - 1)
    return spec | {"emissions": emissions}


@dataclass(eq=False, repr=False)
class Training:
    """A fit that is ready to run. It holds no data, so it can be sent to workers."""

    blueprint: Blueprint
    options: Options
    previous: Fitted | None
    # For each of the engine's columns with a rare code, the codes of the symbols seen once.
    singles: dict[int, list[int]]
    is_labelled: bool
    # Whether labels reach the engine as a weight on each state.
    label_weights: bool

    @classmethod
    def of(
        cls,
        settings: Settings,
        previous: Fitted | None,
        layout: Layout,
        counts: SymbolCounts,
        longest: int,
        labels: Labels | None = None,
        patience: int | None = None,
    ) -> "Training":
        """Set up a fit of a snapshot of a model, which continues from any `previous` one."""
        resume = previous.in_blueprint_order().parameters() if previous else None
        if previous:
            _refuse_new_codes(request_of(settings), layout)
        if previous is None:
            states = state_labels(settings, labels.seen() if labels else None)
        elif stated_states(settings) in (None, previous.states.size):
            states = previous.blueprint.states
            named = states if settings.state_names is None else state_labels(settings)
            if named.symbols != states.symbols:
                # New names are for the states in their present order.
                states, previous = named, replace(previous, states=named)
        else:
            raise ValueError("warm_start cannot change n_states: fit once with warm_start=False")
        blueprint = Blueprint.of(settings, layout, states, counts, longest, resume)
        label_weights = bool(labels and labels.are_weights(previous.states if previous else states))
        options = blueprint.options(
            resume,
            seed=checks.seed(settings.random_state),
            patience=checks.whole(5 if patience is None else patience, "patience", 1),
            labels=None if labels is None else blueprint.spec["width"],
            label_weights=label_weights,
        )
        rare = {
            at: alphabet.codes
            for at, alphabet in blueprint.schema.alphabets.items()
            if alphabet.unknown == "rare"
        }
        singles = {
            at: [codes[s] for s, count in counts[at].items() if count == 1 and s in codes]
            for at, codes in rare.items()
        }
        return cls(blueprint, options, previous, singles, labels is not None, label_weights)

    def batch(self, found: Sequences, ready: dict[int, Column]) -> Batch:
        """Return data as the engine reads it."""
        states, order, labels = self.blueprint.states, None, None
        if self.previous and self.previous.order:
            # Labels mean what paths say now, and the engine fits in the blueprint's order.
            states, order = self.previous.states, self.previous.order
        if found.labels:
            labels = found.labels.encode(states, order, self.label_weights, found.place)
        return self.blueprint.schema.batch(found, labels, ready)

    def unlabelled(self, batch: Batch) -> Batch:
        """Return a batch without its labels."""
        blocks, lengths, weights = batch
        return blocks[: len(blocks) - self.is_labelled], lengths, weights

    def trainer(self, surveys: list[bytes]) -> engine.Trainer:
        """Return the engine's trainer, given the survey of each partition."""
        return engine.Trainer(self.blueprint.spec_text, self.options, surveys)

    def fitted(self, model: engine.Model, means: list[float]) -> Fitted:
        """Return a model from the engine as the caller sees it, without a report."""
        blueprint, parts = self.blueprint, self.blueprint.parts
        if any(part.learns_trials for part in parts):
            blueprint = replace(blueprint, spec=_with_trials(blueprint.spec, parts, means))
        if self.singles or blueprint is not self.blueprint:
            # The engine's own spec has what it keeps of the training data.
            spec = _with_trials(json.loads(model.spec()), parts, means)
            model = engine.Model(json.dumps(spec), self._with_rare(model.parameters()))
        fitted = Fitted(blueprint, model, blueprint.states)
        if self.previous and self.previous.order:
            return replace(fitted.reordered(self.previous.order), states=self.previous.states)
        return fitted

    def _with_rare(self, values: Parameters) -> Parameters:
        """Count the symbols seen once a second time, for all those that have not been seen."""
        fixed = self.options["fixed"]
        for part, described in zip(
            self.blueprint.parts, self.blueprint.spec["emissions"], strict=True
        ):
            singles, name = (
                self.singles.get(described["columns"][0]),
                part.qualified("emissionprob"),
            )
            if singles is not None and name not in fixed:
                values[name][..., -1] += values[name][..., singles].sum(axis=-1) + _LEAST_RARE
                values[name] /= values[name].sum(axis=-1, keepdims=True)
        return values

    def finished(
        self, outcome: dict[str, Any], means: list[float], rescore: Callable[[engine.Model], float]
    ) -> Fitted:
        """Return the result. `rescore` gives a model's likelihood of the data without labels."""
        fitted = self.fitted(outcome.pop("model"), means)
        differs = self.singles or self.is_labelled
        score = rescore(fitted.model) if differs else outcome["log_likelihoods"][outcome["best"]]
        if self.previous and self.previous.report:
            outcome["sorted"] = self.previous.report.sorted
        return replace(fitted, report=Report(**outcome, log_likelihood=score, means=means))
