"""What `fit_each` and `walk_forward` share: data split into groups, and fits that may fail."""

import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

import numpy as np

from .. import _checks as checks
from .. import _hmmrs as engine
from .._data.reading import read_sequences
from .._data.sequences import Origin, Sequences
from .._data.tables import Table, as_frame, read_table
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


def shares(value: Any, name: str, items: Mapping[Any, Data]) -> dict[Any, Any]:
    """Return an argument for each item: its own, or else the one for all."""
    if value is None or np.isscalar(value):
        return dict.fromkeys(items, value)
    if len(value) != len(items) or (isinstance(value, Mapping) and value.keys() != items.keys()):
        raise ValueError(f"{name} must name a column, or have an entry for each item of X")
    own = [value[key] for key in items] if isinstance(value, Mapping) else value
    return dict(zip(items, own, strict=True))


def each_sequence(whole: Sequences, keys: list[Any] | None = None) -> list[Sequences]:
    """Return each sequence as data of its own, which knows where it came from.

    `keys` are those of any dict that held them.
    """
    parts, names = [], keys or whole.names()
    for at, (first, size) in enumerate(zip(whole.firsts, whole.sizes, strict=True)):
        parts.append(part := rows_of(whole, first, first + size))
        assert part.origin is not None
        if whole.table.lengths is not None:
            part.origin = Origin(part.origin.rows - first, after=f" of X[{names[at]!r}]")
        elif whole.ids is not None:
            part.origin = Origin(part.origin.rows, f"group {names[at]!r}, row ")
        part.ended = None if whole.ended is None else whole.ended[at : at + 1]
    return parts


def rows_of(found: Sequences, start: int, end: int) -> Sequences:
    """Return a run of one sequence's rows."""
    part = found.subset(rows := np.arange(start, end), None)
    rows, origin = rows if found.order is None else found.order[rows], found.origin
    part.origin = origin._replace(rows=origin.rows[rows]) if origin else Origin(rows)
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
            hint = ". Convert one from hmmrs.compat with to_native()" * hasattr(model, "to_native")
            raise TypeError(
                f"model is {model!r}: expected a model such as hmmrs.GaussianHMM(3){hint}"
            )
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

    def is_dict_of_series(self, X: Data) -> bool:
        """Say whether `X` is a dict, and not of columns that the model knows by name."""
        fitted = self.model._fitted
        names = [*self.spec.keys, fitted and fitted.schema.group_name]
        return isinstance(X, Mapping) and not any(isinstance(n, str) and n in X for n in names)

    def read(self, X: Data, lengths: Any = None, groups: Any = None, **more: Any) -> Sequences:
        """Read data to fit. If nothing else splits it, the groups of the model's last fit do."""
        schema = self.model._fitted and self.model._fitted.schema
        is_implied = False
        if lengths is groups is None and schema and (schema.group_name or schema.reserved):
            table = read_table(X, schema.width)
            groups = schema.groups_in(table) if table.lengths is None else None
            is_implied = groups is not None
        found = read_whole(X, lengths, groups, **more, **self.reading)
        if is_implied and found.count == 1:
            found.lengths = None
        return found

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
