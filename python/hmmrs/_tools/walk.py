"""Backtests: each row is judged by a model that was fitted to earlier rows only."""

import bisect
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from .._configured import public
from .._data.grid import Grid
from .._data.output import labelled
from .._data.reading import read_sequences
from .._data.sequences import Sequences
from .._model.algorithms import algorithm_options
from .._model.feed import Feed, as_matrix
from .._model.fitted import Fitted
from .._model.hmm import HMM
from .._model.ordering import renumbered
from .._resources import call_with
from .._spec.spec import Spec
from .._types import Call, Data, Floats
from .._warnings import DataWarning, warn
from .groups import (
    FAULTS,
    Fitter,
    Outcome,
    each_sequence,
    portable,
    rows_of,
    shares,
    some_of,
    warn_once,
)
from .meanings import Meanings, traits
from .schedule import Refit, Schedule, observed

# The refits in one leg. Each leg opens with a search from nothing, so legs can run side by side.
_LEG = 24

# A refit carries on the last one's search if no more than this share of its rows is new.
_MOSTLY_SEEN = 0.25


@public
@dataclass(frozen=True, repr=False)
class WalkForward:
    """What `walk_forward` found. Per-row results line up with the rows passed in.

    Attributes:
        proba: The (N, K) filtered probabilities, which are NaN before the first fit.
        scores: The (N,) log-likelihood of each row given the earlier ones, likewise.
        models: The fits, in order. With several groups, a dict that has such a list for each.
        windows: For each of them, `(start, end)`: it was fitted to the rows of its group from
            `start` up to `end`, counted in time order, and takes over at row `end`.
        errors: Why a refit or a stretch of rows failed, by the row at which it did, counted
            likewise. With several groups, a key is `(group, row)`.
    """

    proba: Any
    scores: Any
    models: Any
    windows: Any
    errors: dict[Any, str]

    def __repr__(self) -> str:
        each = self.models.values() if isinstance(self.models, dict) else [self.models]
        return f"<WalkForward: {sum(map(len, each))} fits, {len(self.errors)} errors>"


class _Stretch(NamedTuple):
    """What one model made of the rows that it served, up to any that it refused."""

    proba: Floats
    scores: Floats
    # Of the states, in the rows that came before.
    traits: Floats | None = None
    error: Exception | None = None


class _Leg(NamedTuple):
    """Consecutive refits, and the rows from the first one's start on."""

    found: Sequences
    refits: list[Refit]


@dataclass
class _Step:
    outcome: Outcome
    stretch: _Stretch | None = None

    @property
    def fitted(self) -> Fitted | None:
        return self.outcome.model._fitted if self.outcome.model else None

    def renumber(self, order: list[int]) -> None:
        if (model := self.outcome.model) is not None and order != sorted(order):
            # Any names stay in their places, since it is the states that have strayed.
            fitted = renumbered(replace(model._ready(), sorted=True), order)
            model._fitted = replace(fitted, sorted=model._ready().sorted)
            if self.stretch:
                self.stretch = self.stretch._replace(proba=self.stretch.proba[:, order])


def _step_through(fitted: Fitted, rows: Sequences, seen: int, call: Call) -> _Stretch:
    """Return the probabilities and the scores of all but the first `seen` rows.

    They go through a stream one at a time, since the last bits of a sweep depend on all its rows.
    """
    grid, feed, clock = Grid(rows), Feed.of(fitted), fitted.schema.clock
    if feed:
        matrix = feed.lay_out(fitted, grid, rows.intervals(clock) if clock else None)
    else:
        matrix = as_matrix(fitted.schema.encode(rows))
    stream = (fitted.marked(feed.marks) if feed else fitted.model).filtering_stream()
    split = seen if grid.places is None else grid.places[seen - 1] + 1
    with grid.placing_errors():
        matrix = fitted.customs.widened(matrix, 0) if fitted.customs else matrix
        before = stream.extend(matrix[:split], call)
        proba, scores = stream.step_through(matrix[split:], call)
    if grid.places is not None:
        proba, scores = proba[grid.places[seen:] - split], scores[grid.places[seen:] - split]
    if rows.labels:
        scores[~rows.labels.is_known()[seen:]] = np.nan
    return _Stretch(proba, scores, traits(fitted.schema, matrix[:split], before))


def _serve(fitted: Fitted, found: Sequences, refit: Refit, call: Call) -> _Stretch:
    """Filter the rows of a window and those after it, and keep the results of the latter."""

    def through(end: int) -> _Stretch:
        rows, seen = rows_of(found, refit.start, end), refit.row - refit.start
        # A label would give away the state of its row, unless labels are all that is modelled.
        rows.labels = None if fitted.spec.parts else rows.labels
        try:
            return _step_through(fitted, rows, seen, call)
        except FAULTS as error:
            return _Stretch(np.empty((0, fitted.states.size)), np.empty(0), error=error)

    if (whole := through(refit.end)).error is None:
        return whole
    ends = range(refit.row + 1, refit.end)
    good = bisect.bisect(ends, False, key=lambda end: through(end).error is not None)
    return through(refit.row + good)._replace(error=whole.error)


class _Walker:
    """Runs legs. It holds no data, so it can be sent to workers."""

    def __init__(self, fitter: Fitter) -> None:
        self._fitter = fitter

    def __call__(self, leg: _Leg, threads: int) -> list[_Step]:
        steps: list[_Step] = []
        last, seen, call = None, 0, call_with(threads)
        has_customs = self._fitter.spec.has_customs
        for turn, (start, row, _) in enumerate(leg.refits):
            # The optima of a custom family may be objects that only their own fit knew.
            is_familiar = row - seen <= _MOSTLY_SEEN * (row - start) and not has_customs
            earlier = (last.record, turn) if last and last.record and is_familiar else None
            step = _Step(self._fitter.fit(rows_of(leg.found, start, row), threads, earlier))
            if fitted := step.fitted:
                last, seen = fitted, row
                step.stretch = _serve(fitted, leg.found, leg.refits[turn], call)
            steps.append(step)
        return steps


def _legs(found: Sequences, refits: list[Refit], is_sent: bool) -> list[_Leg]:
    legs = []
    for first in range(0, len(refits), _LEG):
        own = refits[first : first + _LEG]
        if not is_sent:
            legs.append(_Leg(found, own))
            continue
        start = min(refit.start for refit in own)
        shifted = [Refit(*(row - start for row in refit)) for refit in own]
        legs.append(_Leg(portable(rows_of(found, start, own[-1].end)), shifted))
    return legs


def _joined(
    found: Sequences, refits: list[Refit], legs: list[list[_Step]], call: Call
) -> list[_Step]:
    """Give each fit's states their meanings so far. Where a refit failed, the last stays on."""
    steps, last = [step for leg in legs for step in leg], None
    meanings = Meanings(found.labels is not None)
    for step, refit in zip(steps, refits, strict=True):
        if step.fitted:
            step.renumber(meanings.order(step.fitted, step.stretch and step.stretch.traits))
            last = step.fitted
        elif last:
            step.stretch = _serve(last, found, refit, call)
    return steps


def _with_time(model: HMM, time: Any) -> HMM:
    if time is None or not isinstance(model, HMM) or model.time == time:
        return model
    if model.time is not None:
        raise ValueError(f"time is {time!r} but the model has time={model.time!r}: give only one")
    return model._with(time=time).set_output(**model._sklearn_output_config)


def _check_walkable(spec: Spec) -> None:
    if spec.has_ends:
        raise ValueError(
            "walk_forward fits each series before its end, so endprob has no end to learn from: "
            "leave it out"
        )
    options = algorithm_options(spec)
    if options["algorithm"] == "variational" and options["drop_states"]:
        raise ValueError(
            "walk_forward needs the same states in every fit, but a variational one may drop some: "
            "give state_names, which keeps them all"
        )


def walk_forward(
    model: HMM,
    X: Data,
    *,
    every: Any,
    window: Any = None,
    min_rows: int | None = None,
    time: Any = None,
    groups: Any = None,
    lengths: Any = None,
    y: Any = None,
    client: Any = None,
) -> WalkForward:
    """Refit a model as time goes on, and judge each row by the last fit before it.

    No result depends on a later row. A state keeps its meaning from one fit to the next: by the
    model's `order_by`, labels or constraints, or else by matching it to the earlier fits'. If a
    refit fails, or its window has too few observed rows, the last fit stays on.

    Args:
        model: Any `HMM`, which is not changed. Its `n_jobs` and `progress` apply to the whole call.
        X: One series, or several that are each walked by themselves: a table with `groups` or
            `lengths`, or a list or a dict with each one's data, which gives results of that form.
        every: How often to refit: a whole number of rows, or a length of time such as "1mo". Such
            periods follow the calendar, and a refit comes before the first row of each.
        window: What each fit is given: the last so many rows, or a length of time. None is all.
        min_rows: The observed rows that a fit needs. By default it waits for a full window, of
            which half must be observed, or for 100 rows if the window grows.
        time: The column or index level of the times, if the model does not have `time` itself.
        groups: The series of each row, or the name of a column of them. By default, any column
            that was `groups` when `model` was fitted.
        lengths: The number of rows in each series.
        y: What is known of the states. Only the fits see it, and only for their own rows.
        client: A `dask.distributed.Client`, to run the fits on its workers.
    """
    fitter = Fitter(model := _with_time(model, time))
    _check_walkable(fitter.spec)
    schedule = Schedule(window, every, min_rows, fitter.spec.clock is not None)
    keys = None
    if lengths is groups is None and fitter.is_dict_of_series(X):
        keys, y = list(X), [*shares(y, "y", X).values()] if isinstance(y, Mapping) else y
        X = [np.asarray(each) if isinstance(each, list | tuple) else each for each in X.values()]
    whole = fitter.read(X, lengths, groups, y=y)
    is_one = whole.lengths is None
    parts, errors = each_sequence(whole, keys), dict[tuple[Any, int], Exception]()
    names, plans, orders = keys or whole.names(), list[list[Refit]](), list[Any]()
    for at, name in enumerate(names):
        try:
            # Only a group that reads its own times can still be out of order.
            part = read_sequences(parts[at], **fitter.reading)
            parts[at] = part if part.order is None else rows_of(part, 0, part.table.rows)
            plan, lapses = schedule.refits(part, observed(fitter.spec, part))
            errors |= {(name, row): error for row, error in lapses.items()}
            plans.append(plan)
        except FAULTS as error:
            errors[name, 0] = error
            plans.append([])
        orders.append(slice(None) if errors.get((name, 0)) or part.order is None else part.order)

    legs = [_legs(*each, client is not None) for each in zip(parts, plans, strict=True)]
    # Later legs have more rows, so starting with them leaves no core idle at the end.
    work = [leg for own in legs for leg in own][::-1]
    done = fitter.run(_Walker(fitter), work, [len(leg.refits) for leg in work], client)
    call = call_with(model.n_jobs)
    walks = [
        _joined(part, plan, [done.pop() for _ in own], call)
        for part, plan, own in zip(parts, plans, legs, strict=True)
    ]
    result = _gathered(model, whole, list(zip(names, plans, walks, orders, strict=True)), errors)
    if keys:
        proba, scores = (dict(zip(keys, own, strict=True)) for own in (result.proba, result.scores))
        return replace(result, proba=proba, scores=scores)
    return _alone(result) if is_one else result


def _gathered(
    model: HMM,
    whole: Sequences,
    walks: list[tuple[Any, list[Refit], list[_Step], Any]],
    errors: dict[tuple[Any, int], Exception],
) -> WalkForward:
    """Return the results of all the groups, each of which has its rows in some order."""
    fits = [step.fitted for _, _, steps, _ in walks for step in steps if step.fitted]
    outcomes = {}
    for name, refits, steps, _ in walks:
        for refit, step in zip(refits, steps, strict=True):
            outcomes[name, refit.row] = step.outcome
            if step.stretch and step.stretch.error:
                errors[name, refit.row + len(step.stretch.scores)] = step.stretch.error
            if step.outcome.error:
                errors[name, refit.row] = step.outcome.error
    if not fits:
        # A fit that failed says more than a series that was too short for one.
        failed = (outcome.error for outcome in outcomes.values() if outcome.error)
        raise next(failed, None) or next(iter(errors.values()))
    states = fits[0].states.symbols
    if any(fitted.states.symbols != states for fitted in fits):
        raise ValueError("the windows of y have different labels: list them all in state_names")

    proba, scores = (
        np.full((whole.table.rows, len(states)), np.nan),
        np.full(whole.table.rows, np.nan),
    )
    models, windows = {}, {}
    for first, size, (name, refits, steps, order) in zip(
        whole.firsts, whole.sizes, walks, strict=True
    ):
        places = np.arange(first, first + size)[order]
        for refit, step in zip(refits, steps, strict=True):
            if step.stretch:
                served = places[refit.row : refit.row + len(step.stretch.scores)]
                proba[served], scores[served] = step.stretch[:2]
        models[name] = [step.outcome.model for step in steps if step.fitted]
        windows[name] = [own[:2] for own, step in zip(refits, steps, strict=True) if step.fitted]

    def place(key: tuple[Any, int]) -> Any:
        return key[1] if whole.lengths is None else key

    warn_once(((place(key), outcome) for key, outcome in outcomes.items()), "the fits at")
    if errors:
        warn(
            f"the walk failed at {some_of(list(map(place, errors)))}: see errors. "
            f"The first reason is that {next(iter(errors.values()))}",
            DataWarning,
        )
    library = model._sklearn_output_config.get("transform", "default")
    by_row = labelled(library, whole, proba, states), labelled(library, whole, scores, "score")
    reasons = {place(key): str(error) for key, error in errors.items()}
    return WalkForward(*by_row, models, windows, reasons)


def _alone(result: WalkForward) -> WalkForward:
    (models,), (windows,) = result.models.values(), result.windows.values()
    return replace(result, models=models, windows=windows)
