"""The general model."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, field
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, Literal, SupportsFloat, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from .. import _checks as checks
from .. import _hmmrs as engine
from .._chains import ContinuousTransitions, LogisticStart, TransitionModel
from .._configured import KINDS, Configured, constructor, copied, snapshot
from .._data.columns import READ_IN_PLACE
from .._data.grid import Grid
from .._data.output import HasOutput, labelled
from .._data.reading import read_sequences
from .._data.sequences import Sequences
from .._families import Family
from .._hmmrs import Model
from .._resources import call_with, reporter, threads
from .._spec.spec import Spec
from .._storage.stored import Body, Stored
from .._storage.values import Codec
from .._types import Array, Batch, Call, ColumnSummary, Data, Floats, Parameters, Seed
from .._warnings import NotFittedError
from .algorithms import lower_bound, posterior
from .bodies import decode_fitted, encode_fitted, is_only_values
from .diagnostics import warn_of_durations, warn_of_fit
from .fitted import CONVERGED, PLAIN, SCORE, Fitted, Restart, read_only
from .forecast import Forecast
from .future import Future
from .intervals import Interval, intervals, standard_errors, warn_of_gaps
from .marks import Needs
from .online import check_learnable, learned, remembers, steadied, warn_of_small_start
from .ordering import check_unsorted, matching_order, renumbered, sorted_by_setting
from .probing import with_families
from .questions import Limit, run_limits, time_question
from .stream import Stream
from .streams import Streams
from .training import Training, Whole

if TYPE_CHECKING:
    from typing_extensions import Self

    from .summary import Summary

T = TypeVar("T")

Emissions = Family | Mapping[Any, Family]


@constructor()
class HMM(HasOutput, Stored, Configured, kind="model"):
    """A hidden Markov model, built from parts.

    Given values are where `fit` starts, and their zeros are structural. With all of them given, the
    model works without `fit`.

    Every method that takes `X` also takes `lengths` or `groups`, which split it into sequences.
    Without them, the column that was `groups` in the fit does so. Each also takes `y`, what is
    known of the states, as `fit` does. Scores are then joint with it, and the rest is given it.
    Per-row results line up with the rows passed in, and a list of sequences gives a list. Fitted
    arrays are read-only, since an edit would not reach the engine.

    Args:
        n_states: The number of states, unless given values or `y` show it.
        emissions: One family for all columns, or a dict from a column (a name, a position or a
            tuple of them) to a family. An empty dict emits nothing, and models `y` alone.
        time: The column or index level of the rows' times, which put each sequence in order.
        step: The spacing of those times: a number, text like "1min" or a timedelta. An absent step
            is then a gap.
        startprob: (K,) probabilities, "stationary" to tie them to the transitions, or
            `LogisticStart` for a start that depends on covariates.
        transmat: (K, K) probabilities, from row to column, with one more axis for each `order`.
        endprob: "fit", or each state's chance that the sequence ends after a row.
        order: How many of the last states the next depends on.
        topology: "left-right" (any later state) or "linear" (stay or next), which start in state 0
            unless told; or a (K, K) boolean mask of the allowed moves.
        transitions: `LogisticTransitions`, for moves that depend on covariates, or
            `ContinuousTransitions`, for rows at irregular times.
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
        algorithm: "em", "viterbi" (training on the best path) or "variational" (Bayes, which drops
            the states that the data does not need).
        order_by: A parameter, like "covars", that sorts the states from lowest to highest, by its
            first entry for each. `state_names` are then those of the sorted states.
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

    n_states: int | None = None
    emissions: Emissions | None = None
    _: KW_ONLY
    time: str | int | None = None
    step: Any = None
    startprob: ArrayLike | Literal["stationary"] | LogisticStart | None = None
    transmat: ArrayLike | None = None
    endprob: ArrayLike | Literal["fit"] | None = None
    order: int = 1
    topology: ArrayLike | Literal["left-right", "linear"] | None = None
    transitions: TransitionModel | None = None
    durations: Family | Sequence[Family | None] | None = None
    duration_limit: int | None = None
    fixed: str | Sequence[str] | Mapping[str, ArrayLike] = ()
    tied: str | Sequence[str] | Mapping[str, ArrayLike] = ()
    bounds: Mapping[str, tuple[ArrayLike | None, ArrayLike | None]] | None = None
    pseudocount: float | Mapping[str, ArrayLike] | Literal["auto"] = "auto"
    stickiness: float = 0
    state_names: Sequence[Any] | None = None
    algorithm: Literal["em", "viterbi", "variational"] = "em"
    order_by: str | None = None
    n_init: int | Literal["auto"] = "auto"
    max_iter: int = 2000
    tol: float | Literal["auto"] = "auto"
    param_tol: float | None = None
    accelerate: bool = True
    warm_start: bool = False
    random_state: Seed = 0
    n_jobs: int | None = None
    progress: bool | Literal["auto"] = "auto"

    # Whether a fit keeps to the textbook's steps, as one in hmmlearn does.
    _textbook: ClassVar[bool] = False

    _document = "model"

    # From the last fit or file, and else from the constructor's values once they are needed.
    _fitted: Fitted | None = field(default=None, init=False)
    _from_given: Fitted | None = field(default=None, init=False)

    def __setattr__(self, name: str, value: Any) -> None:
        if name[0] != "_":
            if name[-1] == "_":
                raise AttributeError(
                    f"{name} cannot be assigned: pass {name[:-1]}= to the constructor"
                )
            if self._from_given is not None:
                del self.__dict__["_from_given"]
        self.__dict__[name] = value

    def _emissions(self) -> Emissions | None:
        """Return the families. A preset builds its own from its arguments."""
        return self.emissions

    def _spec(self) -> Spec:
        """Return the arguments as they are now."""
        arguments = snapshot(self, HMM)
        if (emissions := self._emissions()) is not self.emissions:
            arguments["emissions"] = copied(emissions)
        return Spec(arguments)

    def _ready(self) -> Fitted:
        fitted = self._fitted or self._from_given
        if fitted is None:
            fitted = sorted_by_setting(Fitted.from_given(self._spec(), type(self).__name__))
            warn_of_durations(fitted)
            self._from_given = fitted
        return fitted

    def _record(self) -> engine.Record:
        if self._fitted is None or self._fitted.record is None:
            raise NotFittedError(f"this {type(self).__name__} has not been fitted: call fit first")
        return self._fitted.record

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
        ended: Any = None,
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
            ended: With `endprob`, which sequences did end: True (the default), False, one flag for
                each, or a column. The others are censored. Scores take it too.
        """
        if monitor is not None and not callable(monitor):
            raise TypeError(f"monitor is {monitor!r}: expected a function of the model")
        if monitor is None and patience is not None:
            raise ValueError("patience counts the calls of monitor=: pass one, or leave it out")
        spec = self._spec()
        found = _read_to_fit(spec, self._resumed(), X, y, sample_weight, lengths, groups, ended)
        return self._fit(found, spec, monitor=monitor, patience=patience)

    def partial_fit(
        self,
        X: Data,
        y: Any = None,
        sample_weight: Any = None,
        *,
        forget: float = 0,
        lengths: Any = None,
        groups: Any = None,
        ended: Any = None,
    ) -> "Self":
        """Learn from one more batch of sequences, keeping only statistics of the earlier ones.

        The first batch, unless `fit` came before, gets a whole fit, and settles the columns and
        the symbols, so it should be large. `forget` is the share of the old statistics to drop.
        The other arguments are as for `fit`.
        """
        spec, previous = self._spec(), self._fitted
        check_learnable(spec, forget := checks.amount(forget, "forget"))
        found = _read_to_fit(spec, previous, X, y, sample_weight, lengths, groups, ended)
        if not (previous and remembers(previous)):
            starter = self._with(warm_start=True)
            starter._fitted = previous
            previous = starter._fit(found, spec)._ready()
            if remembers(previous):
                warn_of_small_start(previous, found)
                self._fitted = steadied(spec, previous, found, Call(threads(self.n_jobs)))
                return self
        with reporter(self.progress) as report:
            self._fitted = learned(
                spec, previous, found, forget, Call(threads(self.n_jobs), report)
            )
        return self

    def _fit(
        self,
        found: Sequences,
        spec: Spec | None = None,
        whole: Whole | None = None,
        monitor: "Callable[[Self], float] | None" = None,
        patience: int | None = None,
        earlier: tuple[engine.Record, int] | None = None,
    ) -> "Self":
        """Fit to data that has been read, which may be a part of some `whole`."""
        training = Training.on(
            spec or self._spec(),
            found,
            self._resumed(),
            whole.schema if whole else None,
            floors=whole.floors if whole else None,
            seed=checks.seed(self.random_state),
            patience=checks.whole(5 if patience is None else patience, "patience", 1),
            textbook=self._textbook,
        )

        def watch(fitted: Fitted) -> float:
            candidate = self._with()
            candidate._fitted = fitted
            value = monitor and monitor(candidate)
            if not isinstance(value, SupportsFloat):
                raise TypeError(f"monitor returned {value!r}: expected a number")
            return float(value)

        with reporter(self.progress) as report:
            call = Call(threads(self.n_jobs), report)
            result = training.run(found, call, monitor and watch, earlier)
        return self._keep(*result)

    def _resumed(self) -> Fitted | None:
        return self._fitted if checks.one_of(self.warm_start, "warm_start", (True, False)) else None

    def _keep(self, fitted: Fitted, columns: list[ColumnSummary]) -> "Self":
        # Warnings come first, so that one that is raised as an error changes nothing.
        warn_of_fit(fitted, columns, was_warm=self._resumed() is not None)
        self._fitted = fitted
        return self

    def reorder(self, order: Sequence[Any], names: Sequence[Any] | None = None) -> "Self":
        """Renumber the states in place, so that state `order[i]` becomes state i.

        Labels from `y`, and names of given values, move with their states. Names that rested on
        the sort order stay where they are, so this is how to correct them. `names` gives the states
        new labels, in their new order.
        """
        fitted = self._ready().reordered(checks.listed(order, "order"))
        check_unsorted(self.order_by, self._ready(), fitted)
        self._fitted = fitted if names is None else fitted.renamed(checks.listed(names, "names"))
        return self

    def align_to(self, other: "HMM") -> "Self":
        """Renumber the states in place, so that each emits most like that state of `other`."""
        if not isinstance(other, HMM):
            raise TypeError(f"other is {other!r}: expected a model with values")
        fitted = renumbered(self._ready(), matching_order(self._ready(), other._ready()))
        check_unsorted(self.order_by, self._ready(), fitted)
        self._fitted = fitted
        return self

    def __sklearn_is_fitted__(self) -> bool:
        try:
            return bool(self._ready())
        except NotFittedError:
            return False

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import InputTags, Tags, TargetTags, TransformerTags

        inputs = InputTags(
            one_d_array=True, three_d_array=True, allow_nan=True, categorical=True, string=True
        )
        return Tags(
            estimator_type="density_estimator",
            target_tags=TargetTags(required=False),
            transformer_tags=TransformerTags(),
            input_tags=inputs,
        )

    @property
    def startprob_(self) -> Floats:
        """The (K,) probabilities of the first state. With covariates, at their training means."""
        return self._ready().startprob()

    @property
    def start_(self) -> Any:
        """The fitted `LogisticStart`, if there is one."""
        return self._ready().start()

    @property
    def transmat_(self) -> Floats:
        """The (K, K) transitions, from row to column. With covariates, at their training means.

        With a higher `order` there is an axis for each past state, oldest first. In continuous time
        they are over one unit.
        """
        return self._ready().transmat()

    @property
    def endprob_(self) -> Floats:
        """Each state's chance that the sequence ends after a row."""
        if not self._ready().spec.has_ends:
            raise AttributeError('endprob_ exists only for a model with endprob="fit", or values')
        return self._ready().parameters["endprob"]

    @property
    def intensities_(self) -> Floats:
        """The (K, K) rates of `ContinuousTransitions`, with rows that sum to 0."""
        if not isinstance(moves := self.transitions_, ContinuousTransitions):
            raise AttributeError("intensities_ exists only for a model with ContinuousTransitions")
        return moves.intensities_

    @property
    def emissions_(self) -> Any:
        """The fitted family, or the dict of them."""
        return self._ready().emissions()

    @property
    def transitions_(self) -> Any:
        """The fitted model of the transitions, if there is one."""
        return self._ready().transitions()

    @property
    def durations_(self) -> Any:
        """The fitted duration family, or the list of them, if there are any."""
        return self._ready().durations()

    @property
    def parameters_(self) -> Parameters:
        """Every parameter by name, as `fixed` and `standard_errors` name them."""
        return self._ready().shown

    @property
    def states_(self) -> Array:
        """The labels that paths use, in the order of the states."""
        return self._ready().states.array

    @property
    def feature_names_in_(self) -> Array:
        """The names of the columns that the model reads, if it was given names."""
        schema = self._ready().schema
        if not schema.names or schema.unnamed:
            raise AttributeError(
                "feature_names_in_ exists only for a model that reads named columns"
            )
        return np.array(schema.names, dtype=object)

    @property
    def n_features_in_(self) -> int:
        """The number of columns that the model reads."""
        return len(self._ready().schema.positions)

    @property
    def n_parameters_(self) -> int:
        """The number of free parameters: not fixed ones, nor structural zeros."""
        if (count := self._ready().free_parameters()) is None:
            raise ValueError("a custom family's parameters cannot be counted: give it n_parameters")
        return count

    @property
    def log_likelihood_(self) -> float:
        """The log-likelihood of the training data under the final parameters."""
        return self._record().log_likelihood

    @property
    def lower_bound_(self) -> float:
        """A variational fit's lower bound on the log evidence."""
        return lower_bound(self._ready())

    @property
    def posterior_(self) -> Parameters:
        """A variational fit's posterior, as the counts and sums that `pseudocount` takes."""
        return posterior(self._ready())

    @property
    def stop_reason_(self) -> str:
        """Why the fit ended: "tol", "param_tol", "max_iter", "monitor" or "stalled"."""
        return self._record().stop

    @property
    def converged_(self) -> bool:
        """Whether the fit ended at a maximum, by `tol` or `param_tol`."""
        return self.stop_reason_ in CONVERGED

    @property
    def history_(self) -> Floats:
        """The objective at the start and after each update: log-likelihood plus log prior."""
        return read_only(self._record().history)

    @property
    def n_iter_(self) -> int:
        """The number of updates of the parameters."""
        return len(self.history_) - 1

    @property
    def restarts_(self) -> list[Restart]:
        """How each start went, in the order that they were made."""
        record = self._record()
        return self._ready().restarts(record)

    def _ask(
        self,
        query: Callable[..., T],
        X: Data,
        lengths: Any,
        groups: Any,
        *more: Any,
        y: Any = None,
        weights: Any = None,
        ended: Any = None,
        needs: Needs = PLAIN,
    ) -> tuple[T, Grid | None]:
        """Call a method of the engine's model on `X`, and return how `X` was read."""
        fitted = self._ready()
        schema, call = fitted.schema, call_with(self.n_jobs)
        # A clean array skips the reader, whose cost would show in a call on a few rows.
        if (
            type(X) is np.ndarray
            and lengths is groups is y is weights is ended is None
            and schema.takes_matrix
            and not fitted.spec.has_customs
            and not (fitted.spec.has_ends and needs.is_score)
            and X.dtype in READ_IN_PLACE
            and (X.shape[1:] == (schema.width,) or (X.ndim == 1 and schema.width == 1))
            and X.flags.aligned
        ):
            return query(fitted.model, X, call, *more), None
        found = self._read(X, y, weights, lengths, groups, ended)
        return self._ready().ask(query, found, call, *more, needs=needs)

    def _shown(self, X: Data, grid: Grid | None, results: Array, names: Any = None) -> Any:
        """Line per-row results up with `X`. A table has these `names`, or those of the states."""
        # The package's own callers pass data that they have read, and expect arrays.
        if not self._sklearn_output_config or isinstance(X, Sequences):
            return results if grid is None else grid.aligned(results)
        found, results = (grid.found, grid.passed(results)) if grid else (None, results)
        return labelled(self._output(), found, results, names or self._ready().states.symbols)

    def _read(
        self, X: Data, y: Any, weights: Any, lengths: Any, groups: Any, ended: Any = None
    ) -> Sequences:
        spec, known = self._ready().spec, self._ready().schema
        found = read_sequences(X, lengths, groups, y=y, weights=weights, ended=ended, known=known)
        # Without a fit, only the data shows how many columns a custom family reads.
        if spec.has_customs and not self._fitted and spec.width() is None:
            own = spec.parts[0].family._with(n_features=max(found.data_width - len(spec.keys), 1))
            self._from_given = Fitted.from_given(with_families(spec, {0: own}), type(self).__name__)
        return found

    def _rows(self, found: Sequences, needs: Needs = SCORE) -> Floats:
        """Return each row's score, in the order of the sequences."""
        return self._ready().row_scores(found, call_with(self.n_jobs), needs)

    def _evidence(self, found: Sequences) -> tuple[float, float]:
        """Return the log-likelihood, and the weighted number of rows that it rests on."""
        return self.score(found), found.total(self._rows(found, PLAIN))[1]

    def score(
        self,
        X: Data,
        y: Any = None,
        sample_weight: Any = None,
        *,
        lengths: Any = None,
        groups: Any = None,
        ended: Any = None,
    ) -> float:
        """Return the total log-likelihood, which is -inf if a sequence is impossible."""
        return self._ask(
            Model.score, X, lengths, groups, y=y, weights=sample_weight, ended=ended, needs=SCORE
        )[0]

    def score_sequences(
        self, X: Data, y: Any = None, *, lengths: Any = None, groups: Any = None, ended: Any = None
    ) -> Floats:
        """Return the log-likelihood of each sequence, in order of first appearance."""
        return self._ask(Model.score_sequences, X, lengths, groups, y=y, ended=ended, needs=SCORE)[
            0
        ]

    def score_samples(
        self, X: Data, y: Any = None, *, lengths: Any = None, groups: Any = None
    ) -> Any:
        """Return each row's log-likelihood given the earlier ones, or NaN if it is unobserved."""
        if y is not None or self._ready().schema.label_name:
            read = self._read(X, y, None, lengths, groups)
            return self._shown(X, Grid(read), self._rows(read, PLAIN), "score")
        scores, found = self._ask(Model.score_rows, X, lengths, groups)
        return self._shown(X, found, scores, "score")

    def predict(self, X: Data, y: Any = None, *, lengths: Any = None, groups: Any = None) -> Any:
        """Return the most probable path of states (Viterbi's)."""
        (_, path), found = self._ask(Model.decode, X, lengths, groups, y=y)
        return self._shown(X, found, self._ready().states.decode(path), "state")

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
        fitted, limits, needs = self._ready(), None, PLAIN
        if not (min_duration is None and max_duration is None and min_gap is None):
            limits = run_limits(fitted.states, min_duration, max_duration, min_gap)
            needs = Needs(every_step="limits on runs")
        (score, path), found = self._ask(Model.decode, X, lengths, groups, limits, y=y, needs=needs)
        return score, self._shown(X, found, fitted.states.decode(path), "state")

    def decode_nbest(
        self, X: Data, n: int, *, y: Any = None, lengths: Any = None, groups: Any = None
    ) -> list[tuple[float, Any]]:
        """Return the `n` best `(log_prob, path)` over all of `X`, or as many as are possible."""
        n, needs = checks.whole(n, "n", 1), Needs(every_step="decode_nbest")
        (scores, paths), found = self._ask(
            Model.best_paths, X, lengths, groups, n, y=y, needs=needs
        )
        paths = self._ready().states.decode(paths)
        shown = (self._shown(X, found, path, "state") for path in paths)
        return list(zip(scores, shown, strict=True))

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
        n, seed = checks.whole(n, "n", 1), checks.seed(random_state)
        paths, found = self._ask(Model.sample_paths, X, lengths, groups, n, seed, y=y)
        return _aligned_each(found, self._ready().states.decode(paths))

    def predict_proba(
        self, X: Data, y: Any = None, *, lengths: Any = None, groups: Any = None
    ) -> Any:
        """Return the (N, K) probabilities of the states, given the whole of each sequence."""
        (_, posteriors), found = self._ask(Model.posteriors, X, lengths, groups, y=y)
        return self._shown(X, found, posteriors)

    def filter(
        self, X: Data, ahead: int = 0, *, y: Any = None, lengths: Any = None, groups: Any = None
    ) -> Any:
        """Return the (N, K) probabilities at each row t given the rows up to t - `ahead`."""
        needs = Needs(ahead=ahead) if (ahead := checks.whole(ahead, "ahead")) else PLAIN
        filtered, found = self._ask(Model.filter, X, lengths, groups, ahead, y=y, needs=needs)
        return self._shown(X, found, filtered)

    def transform(self, X: Data, *, lengths: Any = None, groups: Any = None) -> Any:
        """Return `filter(X)`, for pipelines. scikit-learn's own `transform_output` applies."""
        found = self._read(X, None, None, lengths, groups)
        filtered, grid = self._ask(Model.filter, found, None, None, 0)
        filtered = grid.passed(filtered) if grid else filtered
        return labelled(self._output(), found, filtered, self._ready().states.symbols)

    def fit_transform(
        self, X: Data, y: Any = None, *, lengths: Any = None, groups: Any = None
    ) -> Any:
        """Fit, and return `transform(X)`. `y` is a pipeline's target, so the fit never sees it."""
        return self.fit(X, lengths=lengths, groups=groups).transform(
            X, lengths=lengths, groups=groups
        )

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Return the names of the columns of `transform`, which are those of the states."""
        return np.array(list(map(str, self._ready().states.symbols)), object)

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
        states = self._ready().states.indices(state, "reach_proba")
        steps = checks.whole(steps, "steps", 1)
        chances, found = self._ask(Model.reach, X, lengths, groups, states, steps, y=y)
        return self._shown(X, found, chances, "reach_proba")

    def time_to(
        self,
        X: Data,
        state: Any = None,
        q: ArrayLike | None = None,
        *,
        y: Any = None,
        lengths: Any = None,
        groups: Any = None,
    ) -> Any:
        """Return each row's mean time until the end, or until `state`, from the rows so far.

        It counts rows, steps or units of continuous time, and is inf if that may never happen.
        `state` is a label, or a list of labels to mean any of them. With `q` these are quantiles,
        on a first axis if `q` has one.
        """
        states, levels, is_one = time_question(self._ready(), state, q)
        times, found = self._ask(Model.time_to, X, lengths, groups, states, levels, y=y)
        return self._shown(X, found, times[0], "time_to") if is_one else _aligned_each(found, times)

    def aic(
        self,
        X: Data,
        y: Any = None,
        sample_weight: Any = None,
        *,
        lengths: Any = None,
        groups: Any = None,
        ended: Any = None,
    ) -> float:
        """Return Akaike's information criterion. Lower is better."""
        score = self.score(X, y, sample_weight, lengths=lengths, groups=groups, ended=ended)
        return 2 * self.n_parameters_ - 2 * score

    def bic(
        self,
        X: Data,
        y: Any = None,
        sample_weight: Any = None,
        *,
        lengths: Any = None,
        groups: Any = None,
        ended: Any = None,
    ) -> float:
        """Return the Bayesian information criterion, counting observed rows. Lower is better."""

        def measure(model: Model, batch: Batch, call: Call) -> tuple[float, float]:
            return model.score(batch, call), model.observed_rows(batch, call)

        spec = self._ready().spec
        if y is sample_weight is ended is None and spec.parts and not spec.has_ends:
            (score, rows), _ = self._ask(measure, X, lengths, groups)
        else:
            score, rows = self._evidence(self._read(X, y, sample_weight, lengths, groups, ended))
        return self.n_parameters_ * math.log(max(rows, 1)) - 2 * score

    def residuals(self, X: Data, y: Any = None, *, lengths: Any = None, groups: Any = None) -> Any:
        """Return (N, D) one-step-ahead pseudo-residuals of the numeric columns.

        They are independent and standard normal if the model is right. A count takes the middle of
        its step in the distribution function, so it is only roughly normal.
        """
        self._ready().schema.numeric("residuals: use score_samples")

        def query(model: Model, batch: Batch, call: Call) -> Floats:
            customs = self._ready().customs
            return (
                customs.residuals(model, batch, call) if customs else model.residuals(batch, call)
            )

        residuals, found = self._ask(query, X, lengths, groups, y=y)
        columns = self._ready().schema.numeric("residuals")
        is_whole = columns == list(range(residuals.shape[1]))
        names = self._sklearn_output_config and list(map(self._ready().schema.name, columns))
        return self._shown(X, found, residuals if is_whole else residuals[:, columns], names)

    def log_densities(
        self, X: Data, y: Any = None, *, lengths: Any = None, groups: Any = None
    ) -> Any:
        """Return the (N, K) log-density of each row in each state, or zeros if it is unobserved."""
        logs, found = self._ask(engine.log_densities, X, lengths, groups, y=y)
        return self._shown(X, found, logs)

    def transition_counts(
        self, X: Data, y: Any = None, *, lengths: Any = None, groups: Any = None
    ) -> Floats:
        """Return the (K, K) expected number of moves from each state to each state."""
        return self._ask(Model.transition_counts, X, lengths, groups, y=y)[0]

    def transition_matrices(
        self, X: Data, y: Any = None, *, lengths: Any = None, groups: Any = None
    ) -> Any:
        """Return the (N, K, K) transition matrices of the moves into each row."""
        query, needs = Model.transition_matrices, Needs(gaps=False)
        matrices, found = self._ask(query, X, lengths, groups, y=y, needs=needs)
        return _aligned(found, matrices)

    def standard_errors(
        self,
        X: Data,
        y: Any = None,
        sample_weight: Any = None,
        *,
        lengths: Any = None,
        groups: Any = None,
        ended: Any = None,
    ) -> Parameters:
        """Return each parameter's standard errors, from the observed information on `X`.

        A fixed value has 0. One at a boundary has NaN, and a `BoundaryWarning` gives the reason.
        """
        found = self._read(X, y, sample_weight, lengths, groups, ended)
        return standard_errors(self._ready(), found, call_with(self.n_jobs))

    def intervals(
        self,
        X: Data,
        level: float = 0.95,
        *,
        at: Data = None,
        y: Any = None,
        sample_weight: Any = None,
        lengths: Any = None,
        groups: Any = None,
        ended: Any = None,
    ) -> dict[str, Interval]:
        """Return each parameter's confidence intervals as `(low, high)`, inside its range.

        `at` is a table or a dict of covariates, and those that it lacks are at their training
        means. The results then have a first axis for its rows, and are of the parameters that hold
        there, such as "transmat" or "rates", and of "stationary_distribution" and
        "expected_durations". A model without covariates takes `at={}`.
        """
        found = self._read(X, y, sample_weight, lengths, groups, ended)
        return warn_of_gaps(*intervals(self._ready(), found, call_with(self.n_jobs), level, at))

    def forecast(
        self,
        X: Data,
        steps: int | None = None,
        *,
        y: Any = None,
        lengths: Any = None,
        groups: Any = None,
        future: Data = None,
    ) -> Any:
        """Return a `Forecast` of the `steps` rows after `X`, or a list with one for each sequence.

        `future` has the covariates of those rows, and in continuous time their times, which are
        otherwise one unit apart. It is one table for all sequences, or has rows for each.
        """
        fitted, call = self._ready(), call_with(self.n_jobs)
        if future is None and not fitted.schema.clock:
            steps = Future(fitted, None, steps).steps
            ends, grid = self._ask(Model.forecast, X, lengths, groups, steps, None, y=y)
        else:
            found = self._read(X, y, None, lengths, groups)
            ask = partial(Future(fitted, future, steps, found).forecasts, found)
            ends, grid = self._ready().ask(ask, found, call)
        forecasts = [Forecast(end, self._ready(), call) for end in ends]
        return forecasts[0] if grid is None or grid.lengths is None else forecasts

    def sample(
        self, n: int, random_state: Seed = None, *, future: Data = None
    ) -> tuple[Array, Array]:
        """Return one simulated sequence of `n` rows, (n, D), and its states.

        A model with covariates needs `n` rows of them as `future`, and returns those columns too.
        So it does its times, which `future` may give. With `endprob` it may end in fewer rows.
        """
        fitted, seed = self._ready(), checks.seed(random_state)
        rows = Future(fitted, future, checks.whole(n, "n", 1))
        table, states = fitted.model.sample(rows.steps, rows.table(fitted.described["width"]), seed)
        if fitted.customs:
            fitted.customs.draw(table, states, seed)
        return fitted.schema.decode(table, rows.times(len(table))), fitted.states.decode(states)

    def stream(self, lag: int | None = None, *, decode: bool = True) -> Stream:
        """Start a live sequence. Its decided states are exact, unless `lag` bounds their delay.

        With `decode=False` it only filters, in constant memory.
        """
        return Stream._begun(self._ready(), lag, decode, self.n_jobs)

    def streams(self, lag: int | None = None, *, decode: bool = True) -> Streams:
        """Start any number of live sequences, by id, each of which is like a `stream`."""
        return Streams(self.stream(lag, decode=decode))

    def stationary_distribution(self) -> Floats:
        """Return the long-run share of rows in each state. It is an error if that is not unique."""
        return self._ready().model.stationary_distribution()

    def expected_durations(self) -> Floats:
        """Return the mean rows, or units of time, of a stay in each state: inf if it never ends."""
        return self._ready().model.expected_durations()

    def summary(self) -> "Summary":
        """Return a description of the model that prints well in a terminal and in a notebook."""
        from .summary import Summary

        return Summary.of(self._ready(), type(self).__name__, self._ready().free_parameters())

    def _body(self, codec: Codec) -> Body:
        body = encode_fitted(self._ready(), codec)
        body["settings"] |= codec.settings(self) | {"given": self._fitted is None}
        if output := self._sklearn_output_config:
            body["settings"]["output"] = output["transform"]
        return body

    @classmethod
    def _attributes(cls, body: Body, codec: Codec) -> dict[str, Any]:
        fitted, settings = decode_fitted(body, codec), body["settings"]
        if "arguments" in settings:
            arguments, is_given = codec.arguments(cls, settings["arguments"]), settings["given"]
        else:
            arguments, is_given = copied(vars(fitted.spec.settings)), is_only_values(body, fitted)
        if "output" in settings:
            arguments |= vars(HasOutput().set_output(transform=settings["output"]))
        return arguments | {"_from_given" if is_given else "_fitted": fitted}

    def __getstate__(self) -> dict[str, Any]:
        # What is made from given values on first use adds nothing to them.
        return {
            name: value for name, value in super().__getstate__().items() if name != "_from_given"
        }


def model_from(body: Body, codec: Codec) -> HMM:
    """Return a file's model, of the class that saved it."""
    kind: type = KINDS[body["settings"].get("kind", "model")]
    if not issubclass(kind, HMM):
        raise TypeError(f"a {kind.__name__} is not a model")
    return kind._from_body(body, codec)


def _read_to_fit(
    spec: Spec,
    previous: Fitted | None,
    X: Data,
    y: Any,
    weights: Any,
    lengths: Any,
    groups: Any,
    ended: Any,
) -> Sequences:
    # Only nested lists are ambiguous without the model's width.
    width = None if previous or isinstance(X, np.ndarray) else spec.width()
    return read_sequences(
        X,
        lengths,
        groups,
        width,
        y=y,
        weights=weights,
        ended=ended,
        known=previous.schema if previous else None,
        clock=spec.clock,
        picks=spec.picks,
        method="fit",
    )


def _aligned(found: Grid | None, results: Array) -> Any:
    return results if found is None else found.aligned(results)


def _aligned_each(found: Grid | None, results: Array) -> Any:
    """Align results whose rows are on the last of two axes."""
    by_row = _aligned(found, results.T)
    return [part.T for part in by_row] if isinstance(by_row, list) else np.moveaxis(by_row, -1, 0)
