"""The general model."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, SupportsFloat

import numpy as np

from . import _checks as checks
from . import _hmmrs as engine
from ._advice import advise
from ._alphabet import Alphabet
from ._blueprint import request_of
from ._fitted import Fitted
from ._labels import annotated
from ._layout import Layout
from ._queries import Queries
from ._resources import reporter, threads
from ._schema import Schema
from ._sequences import Sequences, read_sequences
from ._training import Training, first_layout, read_symbols
from ._types import Data

if TYPE_CHECKING:
    from typing_extensions import Self

    from ._summary import Summary


class HMM(Queries):
    """A hidden Markov model, built from parts.

    Given values are where `fit` starts, and their zeros are structural. With all of them given, the
    model works without `fit`.

    Args:
        n_states: The number of states, unless given values or `y` show it.
        emissions: One family for all columns, or a dict from a column (a name, a position or a
            tuple of them) to a family.
        startprob: (K,) probabilities, or "stationary" to tie them to the transitions.
        transmat: (K, K) probabilities, from row to column.
        topology: "left-right" (any later state) or "linear" (stay or next), which start in state 0
            unless told; or a (K, K) boolean mask of the allowed moves.
        transitions: `LogisticTransitions`, for moves that depend on covariates.
        durations: A count family, or a list with a family or None for each state. A stay then
            lasts 1 plus a draw from it, and `transmat` picks another state.
        duration_limit: The stay beyond which the chance of leaving is constant. By default it
            follows the fitted durations.
        fixed: Names of given parameters that `fit` leaves alone, like "means" or "step.means";
            or a dict from a name to a mask of the entries to leave alone.
        tied: Names of parameters that have one value for all states; or a dict from a name to
            whole numbers in its shape, where entries with one number share a value.
        bounds: A dict from a name to `(low, high)`: each a number, an array or None.
        pseudocount: The Dirichlet count on each allowed probability, or a dict of counts by
            parameter. 0 is maximum likelihood. "auto" is 1e-8, and 1/K on the start.
        stickiness: A further count on staying in each state.
        state_names: Labels that paths use in place of 0..K-1.
        n_init: How many starts to run to the end. "auto" screens many and finishes the best.
        max_iter: The most updates in one run.
        tol: Stop when the objective gains less than this many nats. "auto" is 1e-8 for each
            observed value, and at least 1e-6.
        param_tol: Stop when no parameter moves by as much as this.
        accelerate: Extrapolate between EM steps, keeping only what raises the objective.
        warm_start: Continue from the last fit, with its order of states and its symbols.
        random_state: The seed of the starts.
        n_jobs: The number of threads. None is every core. It never changes a result.
        progress: Whether to show a bar. "auto" does on long fits in a terminal or notebook.
    """

    def fit(
        self,
        X: Data,
        y: Any = None,
        sample_weight: Any = None,
        monitor: "Callable[[Self], float] | None" = None,
        patience: int | None = None,
        *,
        lengths: Any = None,
        groups: Any = None,
    ) -> "Self":
        """Estimate the parameters. A failed or interrupted fit leaves the model as it was.

        Args:
            X: The observations. Rows are time, and NaN is a missing value.
            y: What is known of each row's state: a label, a set of labels or a missing value; the
                name of a column of those; or (N, K) weights that multiply the densities.
            sample_weight: How many times each sequence counts.
            monitor: A function of the model after each update, higher being better. It stops a run,
                takes it back to its best step, and picks among the starts.
            patience: How many updates `monitor` may go without a new best. By default 5.
            lengths: The number of rows in each sequence.
            groups: The sequence of each row, or the name of a column of them. Later calls use such
                a column too, unless they are told another split.
        """
        if monitor is not None and not callable(monitor):
            raise TypeError(f"monitor is {monitor!r}: expected a function of the model")
        if monitor is None and patience is not None:
            raise ValueError("patience counts the calls of monitor=: pass one, or leave it out")
        # Only nested lists are ambiguous without the model's width.
        width = None if isinstance(X, np.ndarray) else self._expected_width()
        found = read_sequences(X, lengths, groups, width, self._resumed_schema())
        return self._fit(annotated(found, y, sample_weight, "fit"), monitor, patience)

    def _fit(
        self,
        found: Sequences,
        monitor: "Callable[[Self], float] | None" = None,
        patience: int | None = None,
        layout: Layout | None = None,
        floors: list[float] | None = None,
    ) -> "Self":
        """Fit to data that has been read, with the columns and symbols of any `layout`."""
        settings, previous = self._snapshot(), self._resumed()
        request = request_of(settings)
        layout = layout or (previous.layout(found) if previous else first_layout(request, found))
        ready, counts = read_symbols(request, layout, found)
        training = Training.of(
            settings, previous, layout, counts, found.longest, found.labels, patience
        )
        training.options["floors"] = floors
        batch = training.batch(found, ready)

        def watch(model: engine.Model) -> float:
            value = monitor and monitor(self._holding(training.fitted(model, trainer.means)))
            if not isinstance(value, SupportsFloat):
                raise TypeError(f"monitor returned {value!r}: expected a number")
            return float(value)

        with reporter(self.progress) as report, found.placing_errors():
            call = (threads(self.n_jobs), report)
            trainer = training.trainer(
                [engine.survey(training.blueprint.spec_text, training.options, batch, call)]
            )
            outcome = trainer.fit(batch, call, None if monitor is None else watch)
            fitted = training.finished(
                outcome, trainer.means, lambda model: model.score(training.unlabelled(batch), call)
            )
        return self._adopt(fitted, trainer.counts)

    def _floors(self, found: Sequences, layout: Layout) -> list[float]:
        """Return the resolution of each column of some data, for fits to parts of it."""
        settings = self._with(random_state=0)
        ready, counts = read_symbols(request_of(settings), layout, found)
        training = Training.of(settings, None, layout, counts, found.longest, found.labels)
        batch, call = training.batch(found, ready), (threads(self.n_jobs), None)
        with found.placing_errors():
            return engine.floors(
                engine.survey(training.blueprint.spec_text, training.options, batch, call)
            )

    def _expected_width(self) -> int | None:
        schema = self._resumed_schema()
        return schema.width if schema else request_of(self).width()

    def _resumed_schema(self) -> Schema | None:
        previous = self._resumed()
        return previous.blueprint.schema if previous else None

    def _resumed(self) -> Fitted | None:
        return self._fitted if checks.one_of(self.warm_start, "warm_start", (True, False)) else None

    def _adopt(self, fitted: Fitted, counts: list[int]) -> "Self":
        # Warnings come first, so that one that is raised as an error changes nothing.
        advise(fitted, counts, was_warm=self._resumed() is not None)
        self._fitted = fitted
        return self

    def reorder(self, order: Sequence[Any], names: Sequence[Any] | None = None) -> "Self":
        """Renumber the states in place, so that state `order[i]` becomes state i.

        Labels from `y`, and names of given values, move with their states. Names that rested on
        the sort order stay where they are, so this is how to correct them. `names` gives the states
        new labels, in their new order.
        """
        fitted, order = self._ready(), checks.listed(order, "order")
        by_label = all(state in fitted.states.codes for state in order) and not all(
            type(state) is int for state in order
        )
        places = [
            fitted.states.codes[state] if by_label else checks.whole(state, "a state in order")
            for state in order
        ]
        fitted = fitted.reordered(places)
        if names is not None:
            labels = Alphabet(checks.listed(names, "names"), name="state_names")
            if labels.size != len(places):
                raise ValueError(f"names must list one name for each of the {len(places)} states")
            # These names were chosen, so from now on they move with their states.
            report = fitted.report and replace(fitted.report, sorted=False)
            fitted = replace(fitted, states=labels, report=report)
        self._fitted = fitted
        return self

    def summary(self) -> "Summary":
        """Return a description of the model that prints well in a terminal and in a notebook."""
        from ._summary import Summary

        return Summary.of(self)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to exactly `path`, for `hmmrs.load`. A failure leaves an old file."""
        from ._files import save

        save(self, path)
