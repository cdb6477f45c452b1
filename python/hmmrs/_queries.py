"""The questions that a model with values answers."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from . import _checks as checks
from ._attributes import Attributes
from ._columns import READ_IN_PLACE
from ._fitted import Fitted
from ._forecast import Forecast, future_table
from ._hmmrs import Model
from ._labels import annotated
from ._resources import threads
from ._sequences import Sequences
from ._stream import Stream
from ._types import Array, Batch, Call, Data, Floats, Parameters, Seed
from ._warnings import BoundaryWarning, warn

T = TypeVar("T")

Limit = int | Mapping[Any, int] | None


def _aligned(found: Sequences | None, results: Array) -> Any:
    return results if found is None else found.aligned(results)


class Queries(Attributes):
    """Every method that takes `X` also takes `lengths` or `groups`, which split it into sequences.

    Without them, the column that was `groups` in the fit does so. Each also takes `y`, what is
    known of the states, as `fit` does. Scores are then joint with it, and the rest is given it.

    Per-row results line up with the rows passed in, and a list of sequences gives a list.
    """

    def _ask(
        self,
        query: Callable[..., T],
        X: Data,
        lengths: Any,
        groups: Any,
        *more: Any,
        y: Any = None,
        weights: Any = None,
    ) -> tuple[T, Sequences | None]:
        """Call a method of the engine's model on `X`, and return how `X` was read."""
        fitted = self._ready()
        schema, call = fitted.blueprint.schema, (threads(self.n_jobs), None)
        # A clean array skips the reader, whose cost would show in a call on a few rows.
        if (
            type(X) is np.ndarray
            and lengths is groups is y is weights is None
            and schema.takes_matrix
            and X.dtype in READ_IN_PLACE
            and (X.shape[1:] == (schema.width,) or (X.ndim == 1 and schema.width == 1))
            and X.flags.aligned
        ):
            return query(fitted.model, ([X], None, None), call, *more), None
        found = annotated(schema.read(X, lengths, groups), y, weights)
        model, labels = fitted.model, None
        if found.labels:
            are_weights = found.labels.are_weights(fitted.states)
            model = fitted.with_label_weights if are_weights else fitted.with_labels
            labels = found.labels.encode(fitted.states, None, are_weights, found.place)
        with found.placing_errors():
            return query(model, schema.batch(found, labels), call, *more), found

    def _read(self, X: Data, y: Any, sample_weight: Any, lengths: Any, groups: Any) -> Sequences:
        return annotated(self._ready().blueprint.schema.read(X, lengths, groups), y, sample_weight)

    def _rows(self, found: Sequences) -> Floats:
        """Return each row's score, in the order of the sequences."""
        scores = self._ask(Model.score_rows, found, None, None)[0]
        if found.labels and found.labels.are_weights(self._ready().states):
            # The engine takes equal weights for an observation, though they say nothing.
            is_blank = np.isnan(self._rows(replace(found, labels=None)))
            scores[is_blank & ~found.labels.is_known()] = np.nan
        return scores

    def _evidence(self, found: Sequences) -> tuple[float, float]:
        """Return the log-likelihood, and the weighted number of rows that it rests on."""
        return self.score(found), found.total(self._rows(found))[1]

    def score(
        self,
        X: Data,
        y: Any = None,
        sample_weight: Any = None,
        *,
        lengths: Any = None,
        groups: Any = None,
    ) -> float:
        """Return the total log-likelihood, which is -inf if a sequence is impossible."""
        return self._ask(Model.score, X, lengths, groups, y=y, weights=sample_weight)[0]

    def score_sequences(
        self, X: Data, y: Any = None, *, lengths: Any = None, groups: Any = None
    ) -> Floats:
        """Return the log-likelihood of each sequence, in order of first appearance."""
        return self._ask(Model.score_sequences, X, lengths, groups, y=y)[0]

    def score_samples(
        self, X: Data, y: Any = None, *, lengths: Any = None, groups: Any = None
    ) -> Any:
        """Return each row's log-likelihood given the earlier ones, or NaN if it is unobserved."""
        if y is not None:
            labelled = self._read(X, y, None, lengths, groups)
            return labelled.aligned(self._rows(labelled))
        scores, found = self._ask(Model.score_rows, X, lengths, groups)
        return _aligned(found, scores)

    def predict(self, X: Data, y: Any = None, *, lengths: Any = None, groups: Any = None) -> Any:
        """Return the most probable path of states (Viterbi's)."""
        (_, path), found = self._ask(Model.decode, X, lengths, groups, y=y)
        return _aligned(found, self._ready().states.decode(path))

    def decode(
        self,
        X: Data,
        *,
        y: Any = None,
        lengths: Any = None,
        groups: Any = None,
        min_duration: Limit = None,
        max_duration: Limit = None,
        min_gap: Limit = None,
    ) -> tuple[float, Any]:
        """Return the joint log-probability of the best path within the limits, and that path.

        Each limit is a dict from a state's label to a number of rows, or one number for all.
        `min_gap` is the fewest rows between two runs of a state. A run cut by the edge of a
        sequence is exempt from its minimum.
        """
        fitted, limits = self._ready(), None
        if not (min_duration is None and max_duration is None and min_gap is None):
            named = {"min_duration": min_duration, "max_duration": max_duration, "min_gap": min_gap}
            limits = tuple(_by_state(fitted, name, limit) for name, limit in named.items())
        (score, path), found = self._ask(Model.decode, X, lengths, groups, limits, y=y)
        return score, _aligned(found, fitted.states.decode(path))

    def decode_nbest(
        self, X: Data, n: int, *, y: Any = None, lengths: Any = None, groups: Any = None
    ) -> list[tuple[float, Any]]:
        """Return the `n` best `(log_prob, path)` over all of `X`, or as many as are possible."""
        (scores, paths), found = self._ask(
            Model.best_paths, X, lengths, groups, checks.whole(n, "n", 1), y=y
        )
        paths = self._ready().states.decode(paths)
        return [(score, _aligned(found, path)) for score, path in zip(scores, paths, strict=True)]

    def sample_paths(
        self,
        X: Data,
        n: int = 1,
        *,
        y: Any = None,
        lengths: Any = None,
        groups: Any = None,
        random_state: Seed = None,
    ) -> Any:
        """Return (n, N) paths drawn from the posterior."""
        paths, found = self._ask(
            Model.sample_paths,
            X,
            lengths,
            groups,
            checks.whole(n, "n", 1),
            checks.seed(random_state),
            y=y,
        )
        by_row = _aligned(found, self._ready().states.decode(paths).T)
        return (
            [part.T for part in by_row] if isinstance(by_row, list) else np.moveaxis(by_row, -1, 0)
        )

    def predict_proba(
        self, X: Data, y: Any = None, *, lengths: Any = None, groups: Any = None
    ) -> Any:
        """Return the (N, K) probabilities of the states, given the whole of each sequence."""
        (_, posteriors), found = self._ask(Model.posteriors, X, lengths, groups, y=y)
        return _aligned(found, posteriors)

    def filter(
        self, X: Data, ahead: int = 0, *, y: Any = None, lengths: Any = None, groups: Any = None
    ) -> Any:
        """Return the (N, K) probabilities at each row t given the rows up to t - `ahead`."""
        filtered, found = self._ask(
            Model.filter, X, lengths, groups, checks.whole(ahead, "ahead"), y=y
        )
        return _aligned(found, filtered)

    def reach_proba(
        self,
        X: Data,
        state: Any,
        steps: int,
        *,
        y: Any = None,
        lengths: Any = None,
        groups: Any = None,
    ) -> Any:
        """Return each row's chance of being in `state` within the next `steps` rows: an alarm.

        It uses no later row. `state` is a label, or a list of labels to mean any of them.
        """
        states, steps = (
            self._ready().states.indices(state, "reach_proba"),
            checks.whole(steps, "steps", 1),
        )
        chances, found = self._ask(Model.reach, X, lengths, groups, states, steps, y=y)
        return _aligned(found, chances)

    def aic(
        self,
        X: Data,
        y: Any = None,
        sample_weight: Any = None,
        *,
        lengths: Any = None,
        groups: Any = None,
    ) -> float:
        """Return Akaike's information criterion. Lower is better."""
        score = self.score(X, y, sample_weight, lengths=lengths, groups=groups)
        return 2 * self.n_parameters_ - 2 * score

    def bic(
        self,
        X: Data,
        y: Any = None,
        sample_weight: Any = None,
        *,
        lengths: Any = None,
        groups: Any = None,
    ) -> float:
        """Return the Bayesian information criterion, counting observed rows. Lower is better."""

        def measure(model: Model, batch: Batch, call: Call) -> tuple[float, float]:
            return model.score(batch, call), model.observed_rows(batch, call)

        if y is None and sample_weight is None:
            (score, rows), _ = self._ask(measure, X, lengths, groups)
        else:
            score, rows = self._evidence(self._read(X, y, sample_weight, lengths, groups))
        return self.n_parameters_ * math.log(max(rows, 1)) - 2 * score

    def residuals(self, X: Data, y: Any = None, *, lengths: Any = None, groups: Any = None) -> Any:
        """Return (N, D) one-step-ahead pseudo-residuals of the numeric columns.

        They are independent and standard normal if the model is right. A count takes the middle of
        its step in the distribution function, so it is only roughly normal.
        """
        columns = self._ready().blueprint.schema.numeric("residuals: use score_samples")
        residuals, found = self._ask(Model.residuals, X, lengths, groups, y=y)
        return _aligned(found, residuals[:, columns])

    def transition_counts(
        self, X: Data, y: Any = None, *, lengths: Any = None, groups: Any = None
    ) -> Floats:
        """Return the (K, K) expected number of moves from each state to each state."""
        return self._ask(Model.transition_counts, X, lengths, groups, y=y)[0]

    def transition_matrices(
        self, X: Data, y: Any = None, *, lengths: Any = None, groups: Any = None
    ) -> Any:
        """Return the (N, K, K) transition matrices of the moves into each row."""
        matrices, found = self._ask(Model.transition_matrices, X, lengths, groups, y=y)
        return _aligned(found, matrices)

    def standard_errors(
        self,
        X: Data,
        y: Any = None,
        sample_weight: Any = None,
        *,
        lengths: Any = None,
        groups: Any = None,
    ) -> Parameters:
        """Return each parameter's standard errors, from the observed information on `X`.

        A fixed value has 0. One at a boundary has NaN, and a `BoundaryWarning` gives the reason.
        """
        fitted, found = self._ready(), self._read(X, y, sample_weight, lengths, groups)
        model, blueprint, known = fitted.in_blueprint_order(), fitted.blueprint, found.labels
        are_weights = bool(known and known.are_weights(fitted.states))
        labels = (
            known.encode(fitted.states, fitted.order, are_weights, found.place) if known else None
        )
        options = blueprint.options(
            model.parameters(),
            labels=blueprint.spec["width"] if known else None,
            label_weights=are_weights,
        )
        with found.placing_errors():
            errors, reasons = model.standard_errors(
                blueprint.schema.batch(found, labels), (threads(self.n_jobs), None), options
            )
        if reasons:
            more = f"; and {len(reasons) - 10} more" * (len(reasons) > 10)
            warn(f"some standard errors are NaN: {'; '.join(reasons[:10])}{more}", BoundaryWarning)
        return fitted.ordered(errors)

    def forecast(
        self,
        X: Data,
        steps: int,
        *,
        y: Any = None,
        lengths: Any = None,
        groups: Any = None,
        future: Data = None,
    ) -> Any:
        """Return a `Forecast` of the `steps` rows after `X`, or a list with one for each sequence.

        A model with covariates needs their next `steps` rows as `future`.
        """
        fitted, steps = self._ready(), checks.whole(steps, "steps", 1)
        table = future_table(fitted, future, steps)

        def ask(model: Model, batch: Batch, call: Call) -> list[Any]:
            if table is None or model is fitted.model:
                return model.forecast(batch, call, steps, table)
            # The future's table has the columns of the labels too, though they are not read.
            unknown = np.zeros((steps, *batch[0][-1].shape[1:]))
            return model.forecast(batch, call, steps, np.column_stack([table, unknown]))

        ends, found = self._ask(ask, X, lengths, groups, y=y)
        forecasts = [Forecast(end, fitted, (threads(self.n_jobs), None)) for end in ends]
        return forecasts[0] if found is None or found.lengths is None else forecasts

    def sample(
        self, n: int, random_state: Seed = None, *, future: Data = None
    ) -> tuple[Array, Array]:
        """Return one simulated sequence of `n` rows, (n, D), and its states.

        A model with covariates needs `n` rows of them as `future`, and returns those columns too.
        """
        fitted, n = self._ready(), checks.whole(n, "n", 1)
        table, states = fitted.model.sample(
            n, future_table(fitted, future, n), checks.seed(random_state)
        )
        return fitted.blueprint.schema.decode(table), fitted.states.decode(states)

    def stream(self, lag: int | None = None) -> Stream:
        """Start a live sequence. Its decided states are exact, unless `lag` bounds their delay."""
        fitted = self._ready()
        return Stream(
            fitted, fitted.model.stream(None if lag is None else checks.whole(lag, "lag"))
        )

    def stationary_distribution(self) -> Floats:
        """Return the long-run share of rows in each state. It is an error if that is not unique."""
        return self._ready().model.stationary_distribution()

    def expected_durations(self) -> Floats:
        """Return the mean number of rows in a stay in each state, inf if it is never left."""
        return self._ready().model.expected_durations()


def _by_state(fitted: Fitted, name: str, limit: Limit) -> dict[int, int]:
    if limit is None:
        return {}
    by_label = limit if isinstance(limit, Mapping) else dict.fromkeys(fitted.states.symbols, limit)
    return {
        fitted.states.index(label, name): checks.whole(rows, name)
        for label, rows in by_label.items()
    }
