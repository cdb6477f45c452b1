"""The steps of a fit on the Python side: from a spec and data to the engine, and back."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, NamedTuple

import numpy as np

from .. import _hmmrs as engine
from .._data.alphabet import Alphabet
from .._data.grid import Grid, prefers_jumps
from .._data.labels import Labels
from .._data.schema import Schema
from .._data.sequences import Sequences
from .._spec import matching
from .._spec.options import fit_options
from .._spec.spec import Spec
from .._types import Batch, Call, ColumnSummary
from .algorithms import algorithm_options
from .customs import Customs
from .exact import check_exact
from .fitted import Fitted
from .marks import Marks, cross_gaps, steps_of
from .ordering import sorted_by_setting
from .outside import Outside
from .probing import probed, with_families


class Whole(NamedTuple):
    """What fits to parts of some data share, so that their scores can be compared."""

    schema: Schema
    # The least variance that means anything in each column.
    floors: list[float]

    @classmethod
    def of(cls, spec: Spec, found: Sequences, call: Call) -> "Whole":
        """Find the symbols, the levels and the resolution of all of this data."""
        training = Training.on(spec, found)
        summary = training.summary(*training.lay_out(found), call)
        return cls(training.schema, engine.floors(summary))


class Extent(NamedTuple):
    """The size of some data."""

    rows: int
    # The absent steps, and the steps in the longest sequence.
    blanks: float
    longest: int

    @classmethod
    def of(cls, spec: Spec, found: Sequences) -> "Extent":
        """Measure data in memory."""
        rows = found.table.rows
        if (steps := steps_of(spec, found)) is None:
            return cls(rows, 0, found.longest)
        sizes = np.add.reduceat(steps, found.firsts)
        return cls(rows, sizes.sum() - rows, int(sizes.max()))

    @classmethod
    def total(cls, parts: list["Extent"]) -> "Extent":
        """Add up the partitions of some data."""
        rows, blanks, longest = zip(*parts, strict=True)
        return cls(sum(rows), sum(blanks), max(longest))


def has_spare_state(fitted: Fitted) -> bool:
    """Say whether a state may be put to other use. One with a name keeps its meaning."""
    return bool(fitted.record and fitted.record.has_spare_state and fitted.states.is_range)


def _resumed_labels(spec: Spec, previous: Fitted) -> Alphabet:
    """Return what the states are called after a warm start, in their present order."""
    kept = previous.states
    if spec.stated_states() not in (None, kept.size, previous.spec.stated_states()):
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
        extent: Extent,
        labels: Labels | None,
        previous: Fitted | None,
        found: Sequences | None = None,
        **options: Any,
    ) -> None:
        self.schema = schema
        # Labels mean what paths say now, but the engine fits the states in the spec's order.
        self.order, self.was_sorted = (
            (previous.order, previous.sorted) if previous else (None, False)
        )
        if labels and spec.settings.order_by is not None:
            raise ValueError("y says which state is which, so order_by cannot: leave one out")
        resume = earlier = None
        if previous:
            self.states, before = _resumed_labels(spec, previous), previous.as_fitted()
            resume, earlier = before.parameters(), before.spec()
        else:
            self.states = spec.state_labels(labels.seen() if labels else None)
        self.spec = spec = probed(spec, schema, found, self.states.size)
        # Given values are of the states that there were, and what is left has the same zeros.
        has_fewer = previous and previous.has_dropped_states
        given = resume if resume and has_fewer else spec.given(self.states.size)
        options = algorithm_options(spec) | options
        is_em = options["algorithm"] == "em"
        values = (resume or {}) | given
        self.described = spec.for_engine(schema, self.states, values, extent.longest, earlier)
        jumps = prefers_jumps(*extent[:2], is_fit=True) and engine.gap_rules(self.described)[0]
        weights = labels.are_weights(self.states) if labels else None
        self.marks = Marks(jumps and is_em, spec.has_ends, weights)
        self.options = fit_options(spec.settings, given) | options | {"resume": resume}
        if previous and has_spare_state(previous):
            self.options["has_spare_state"] = True
        self.options |= self.marks.options(self.described["width"])
        self.customs = Customs(spec, self.described) if spec.has_customs else None
        self._resumed = previous.customs if previous else None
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
        extent = Extent.of(spec, found)
        return cls(spec, schema, tallies, extent, found.labels, previous, found, **options)

    def lay_out(self, found: Sequences) -> tuple[Grid, Batch]:
        """Return one partition as the engine reads it."""
        self.spec.check_scored(found.labels, found.ended)
        grid = Grid(found)
        steps = steps_of(self.spec, found)
        if steps is not None and (self.marks.gaps or steps.max() > 1):
            reach = engine.gap_rules(self.described)[1] if self.marks.gaps else None
            cross_gaps(self.spec, grid, steps, reach)
        batch = self.marks.batch(self.schema, grid, self.states, self.order)
        check_exact(self.described, self.schema, grid, batch)
        with grid.placing_errors():
            return grid, self.customs.supplied(batch, stand_in=True) if self.customs else batch

    def summary(self, grid: Grid, batch: Batch, call: Call) -> bytes:
        """Have the engine check and summarise one partition."""
        with grid.placing_errors():
            return engine.summarize(self.described, self.options, batch, call)

    def unlabelled_score(self, model: engine.Model, batch: Batch, call: Call) -> float:
        """Return the log-likelihood of one partition without its labels."""
        if self.marks.weights is not None:
            batch = batch._replace(blocks=batch.blocks[:-1])
        if self.customs:
            customs = Customs(self.spec, self.described, model.parameters())
            batch = customs.supplied(customs.unsupplied(batch))
        return self.marks._replace(weights=None).on(model).score(batch, call)

    def trainer(self, summaries: list[bytes]) -> engine.Trainer:
        """Return the engine's trainer, given the summary of each partition."""
        trials = [index for index, part in enumerate(self.spec.parts) if part.learns_trials]
        return engine.Trainer(
            self.described, self.options, summaries, rare=self.rare, trials=trials
        )

    def run(
        self,
        found: Sequences,
        call: Call,
        monitor: Callable[[Fitted], float] | None,
        earlier: tuple[engine.Record, int] | None = None,
    ) -> tuple[Fitted, list[ColumnSummary]]:
        """Fit to data in memory. Return the result, and what each column held.

        `earlier` is a fit to mostly the same rows, whose search goes on for one more numbered turn.
        """
        grid, batch = self.lay_out(found)
        trainer = self.trainer([self.summary(grid, batch, call)])
        outside = self.customs and Outside(self.customs, self._resumed, monitor is not None)

        def settled(model: engine.Model) -> engine.Model:
            if outside:
                self.spec = with_families(self.spec, outside.keyed(self.spec, model.parameters()))
            return model

        watch = (lambda model: monitor(self.fitted(settled(model)))) if monitor else None
        with grid.placing_errors(), outside.explaining(batch) if outside else nullcontext():
            own = call._replace(outside=outside)
            fit = trainer.refit(batch, own, *earlier) if earlier else trainer.fit(batch, own, watch)
        settled(fit.model)
        fitted = self.finished(fit, lambda model: self.unlabelled_score(model, batch, call))
        is_open = fit.sorted and self.spec.settings.order_by is None
        order = is_open and fitted.customs and fitted.customs.order_by_mean()
        return fitted.reordered(order) if order else fitted, trainer.columns

    def fitted(
        self, model: engine.Model, is_sorted: bool = False, record: engine.Record | None = None
    ) -> Fitted:
        """Return a model from the engine as the caller sees it."""
        model = model.reordered(self.order) if self.order else model
        is_sorted = is_sorted or self.was_sorted
        states = self.states
        if self.options["algorithm"] == "variational" and states.is_range:
            states = Alphabet(range(model.spec()["states"]), name=states.name)
        fitted = Fitted(self.spec, self.schema, model, states, is_sorted, self.order, record)
        return sorted_by_setting(fitted)

    def finished(self, fit: engine.Fit, rescore: Callable[[engine.Model], float]) -> Fitted:
        """Return the result. `rescore` gives a model's likelihood of the data without labels."""
        are_data = not self.spec.parts or self.schema.label_name is not None
        has_labels = self.marks.weights is not None and not are_data
        differs = bool(self.rare) or has_labels or self.options["algorithm"] != "em"
        record = fit.record.rescored(rescore(fit.model)) if differs else fit.record
        return self.fitted(fit.model, fit.sorted, record)
