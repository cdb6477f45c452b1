"""What `fit_each` and `walk_forward` share: data split into groups, and fits that may fail."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

import numpy as np

from .. import _checks as checks
from .. import _hmmrs as engine
from .._data.reading import read_sequences
from .._data.sequences import Sequences
from .._data.tables import Table, as_frame
from .._model.hmm import HMM
from .._resources import reporter
from .._types import Data
from .._warnings import HMMWarning, collecting, warn
from .parallel import in_parallel, on_cluster

T = TypeVar("T")
R = TypeVar("R")

# What the data of one group can raise.
FAULTS = (ValueError, TypeError, ArithmeticError, MemoryError)

# The most groups that a message names.
_NAMED = 5


def read_whole(X: Data, lengths: Any, groups: Any, **more: Any) -> Sequences:
    """Read all the groups. If their times have a fault, each is left to read its own."""
    try:
        return read_sequences(X, lengths, groups, **more)
    except ValueError:
        return read_sequences(X, lengths, groups, timed=False, **more)


def each_sequence(whole: Sequences) -> list[Sequences]:
    """Return each sequence as data of its own, which knows where its groups came from."""
    parts = []
    for at, (first, size) in enumerate(zip(whole.firsts, whole.sizes, strict=True)):
        parts.append(part := rows_of(whole, first, first + size))
        part.ended = None if whole.ended is None else whole.ended[at : at + 1]
    return parts


def rows_of(found: Sequences, start: int, end: int) -> Sequences:
    """Return a run of one sequence's rows."""
    part = found.subset(np.arange(start, end), None)
    part.group_name, part.group_column = found.group_name, found.group_column
    part.label_name, part.ended_name = found.label_name, found.ended_name
    # The container says in which order the levels of a category are.
    if found.times is not None or as_frame(found.table.source) is not None:
        part.table.source = found.table.source
    return part


def portable(found: Sequences) -> Sequences:
    """Return data that refers to no other rows, so that it can be sent to a worker."""
    table, frame = found.table, as_frame(found.table.source)
    own = [table.column(at) for at in range(table.width)]
    alone = Table(
        table.rows, table.width, own.__getitem__, table.names, table.matrix, table.lengths
    )
    alone.source = None if frame is None else frame.head(0).to_native()
    return replace(found, table=alone)


class Outcome(NamedTuple):
    """How one fit went: its model, or else why it failed."""

    model: HMM | None
    error: Exception | None
    warnings: list[tuple[str, type[HMMWarning]]]


class Fitter:
    """Fits copies of one model, all from one seed."""

    def __init__(self, model: HMM) -> None:
        if not isinstance(model, HMM):
            raise TypeError(f"model is {model!r}: expected a model such as hmmrs.GaussianHMM(3)")
        self.model, self.spec, self._seed = model, model._spec(), checks.seed(model.random_state)
        previous = model._resumed()
        # How `read_sequences` reads data for it.
        self.reading: dict[str, Any] = {
            "known": previous.schema if previous else None,
            "width": None if previous else self.spec.width(),
            "clock": self.spec.clock,
            "picks": self.spec.picks,
            "method": "fit",
        }

    def fit(
        self, found: Sequences, threads: int, earlier: tuple[engine.Record, int] | None = None
    ) -> Outcome:
        """Fit a copy to some data, which with `earlier` is mostly that of another fit."""
        copy = object.__new__(type(self.model))
        vars(copy).update(vars(self.model), n_jobs=threads, progress=False, random_state=self._seed)
        try:
            with collecting() as warnings:
                copy._fit(read_sequences(found, **self.reading), self.spec, earlier=earlier)
        except FAULTS as error:
            return Outcome(None, error.with_traceback(None), [])
        vars(copy).update(vars(self.model), _fitted=copy._fitted)
        return Outcome(copy, None, warnings)

    def run(
        self, job: Callable[[T, int], R], items: Sequence[T], fits: Iterable[int], client: Any
    ) -> list[R]:
        """Return `job(item, threads)` for each item, with a bar that counts the `fits` of each."""
        totals = [0, *itertools.accumulate(fits)]
        with reporter(self.model.progress, "fits", totals[-1]) as report:
            if client is not None:
                return on_cluster(job, items, client, lambda done: report(totals[done]))
            return in_parallel(job, items, self.model.n_jobs, lambda done: report(totals[done]))


def some_of(names: list[Any]) -> str:
    """List the first few of some names."""
    more = f" and {len(names) - _NAMED} more" * (len(names) > _NAMED)
    return ", ".join(map(repr, names[:_NAMED])) + more


def warn_once(outcomes: Iterable[tuple[Any, Outcome]], what: str) -> None:
    """Give each kind of warning once, with the names of the fits that it is about."""
    kinds: dict[tuple[str, type[HMMWarning]], tuple[str, list[Any]]] = {}
    for name, outcome in outcomes:
        for message, category in outcome.warnings:
            # Messages of one kind differ only in their figures.
            kind = message.translate(str.maketrans("", "", "0123456789")), category
            kinds.setdefault(kind, (message, []))[1].append(name)
    for (_, category), (message, names) in kinds.items():
        warn(f"{message} ({what} {some_of(names)})", category)
