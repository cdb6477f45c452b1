"""The steps of a fit on the Python side: from a spec and data to the engine, and back."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .. import _hmmrs as engine
from .._data.alphabet import Alphabet
from .._data.labels import Labels
from .._data.schema import Schema
from .._data.sequences import Sequences
from .._spec import matching
from .._spec.options import fit_options
from .._spec.spec import Spec
from .._types import Batch, Call
from .fitted import Fitted


class Whole(NamedTuple):
    """What fits to parts of some data share, so that their scores can be compared."""

    schema: Schema
    # The least variance that means anything in each column.
    floors: list[float]

    @classmethod
    def of(cls, spec: Spec, found: Sequences, call: Call) -> "Whole":
        """Find the symbols, the levels and the resolution of all of this data."""
        training = Training.on(spec, found)
        summary = training.summary(found, training.batch(found), call)
        return cls(training.schema, engine.floors(summary))


def _resumed_labels(spec: Spec, previous: Fitted) -> Alphabet:
    """Return what the states are called after a warm start, in their present order."""
    kept = previous.states
    if spec.stated_states() not in (None, kept.size):
        raise ValueError("warm_start cannot change n_states: fit once with warm_start=False")
    if spec.settings.state_names is None:
        return kept
    if previous.spec.settings.state_names is not None:
        before = previous.spec.state_labels().symbols
    else:
        before = [kept.symbols[at] for at in np.argsort(previous.order or range(kept.size))]
    named = spec.state_labels()
    return kept if named.symbols == before else named


class Training:
    """A fit that is ready to run. It holds no data, so it can be sent to workers."""

    def __init__(
        self,
        spec: Spec,
        schema: Schema,
        tallies: list[matching.Tally],
        longest: int,
        labels: Labels | None,
        previous: Fitted | None,
        **options: Any,
    ) -> None:
        self.spec, self.schema = spec, schema
        # Labels mean what paths say now, but the engine fits the states in the spec's order.
        self.order, self.was_sorted = (
            (previous.order, previous.sorted) if previous else (None, False)
        )
        if previous:
            self.states, resume = _resumed_labels(spec, previous), previous.as_fitted().parameters()
        else:
            self.states, resume = spec.state_labels(labels.seen() if labels else None), None
        count = self.states.size
        given = spec.given(count)
        self.described = spec.for_engine(schema, count, (resume or {}) | given, longest)
        self.options = fit_options(spec.settings, given) | options
        self.options["resume"] = resume
        self.options["labels"] = self.described["width"] if labels else None
        self.options["label_weights"] = bool(labels and labels.are_weights(self.states))
        # For each emission with a rare code, the codes of the symbols seen once.
        self.rare: dict[int, list[int]] = {}
        for index, emission in enumerate(self.described["emissions"]):
            own = schema.alphabets.get(at := emission["columns"][0])
            if own and own.unknown == "rare":
                once = (symbol for symbol, n in matching.total(tallies, at).items() if n == 1)
                self.rare[index] = [own.codes[symbol] for symbol in once if symbol in own.codes]

    @classmethod
    def on(
        cls,
        spec: Spec,
        found: Sequences,
        previous: Fitted | None = None,
        schema: Schema | None = None,
        **options: Any,
    ) -> "Training":
        """Set up a fit to data in memory, which continues `previous` or keeps to `schema`."""
        if previous:
            matching.check_unchanged(spec, previous.spec, previous.schema)
            schema = previous.schema.regrouped(found)
        is_new, schema = schema is None, schema or matching.schema_for(spec, found)
        tallies = [matching.tally(spec, schema, found, is_new)]
        if is_new:
            schema = matching.with_codes(spec, schema, tallies)
        return cls(spec, schema, tallies, found.longest, found.labels, previous, **options)

    def batch(self, found: Sequences) -> Batch:
        """Return data as the engine reads it."""
        if not found.labels:
            return self.schema.batch(found)
        are_weights = self.options["label_weights"]
        labels = found.labels.encode(self.states, self.order, are_weights, found.place)
        return self.schema.batch(found, labels)

    def unlabelled(self, batch: Batch) -> Batch:
        """Return a batch without its labels."""
        return batch if self.options["labels"] is None else batch._replace(blocks=batch.blocks[:-1])

    def summary(self, found: Sequences, batch: Batch, call: Call) -> bytes:
        """Have the engine check and summarise one partition."""
        with found.placing_errors():
            return engine.summarize(self.described, self.options, batch, call)

    def trainer(self, summaries: list[bytes]) -> engine.Trainer:
        """Return the engine's trainer, given the summary of each partition."""
        trials = [index for index, part in enumerate(self.spec.parts) if part.learns_trials]
        return engine.Trainer(
            self.described, self.options, summaries, rare=self.rare, trials=trials
        )

    def fitted(
        self, model: engine.Model, is_sorted: bool = False, record: engine.Record | None = None
    ) -> Fitted:
        """Return a model from the engine as the caller sees it."""
        model = model.reordered(self.order) if self.order else model
        is_sorted = is_sorted or self.was_sorted
        return Fitted(self.spec, self.schema, model, self.states, is_sorted, self.order, record)

    def finished(self, fit: engine.Fit, rescore: Callable[[engine.Model], float]) -> Fitted:
        """Return the result. `rescore` gives a model's likelihood of the data without labels."""
        differs = self.rare or self.options["labels"] is not None
        record = fit.record.rescored(rescore(fit.model)) if differs else fit.record
        return self.fitted(fit.model, fit.sorted, record)
