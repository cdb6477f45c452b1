"""The same fit as `HMM.fit`, on a Dask cluster.

The engine's EM driver runs in the client, and each E-step is one task for each partition. Whatever
holds rows is a future, which stays among the workers and which Dask recomputes if one of them dies.
"""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from . import _checks as checks
from . import _hmmrs as engine
from ._data import columns
from ._data.alphabet import symbol_counts
from ._data.columns import Coded
from ._data.groups import read_weights
from ._data.labels import Labels
from ._data.reading import read_sequences
from ._data.schema import Schema
from ._data.sequences import Sequences
from ._data.tables import read_table
from ._model.hmm import HMM
from ._model.training import Extent, Training
from ._resources import reporter, threads
from ._spec import matching
from ._spec.spec import Spec
from ._types import Batch, Call, Data, Floats, Indices, Key

__all__ = ["fit"]

Model = TypeVar("Model", bound=HMM)
Windows = list[tuple[int, int]]


def fit(
    model: Model,
    partitions: Any,
    client: Any = None,
    *,
    groups: Key | None = None,
    y: Key | None = None,
    sample_weight: Any = None,
    ended: Key | bool | None = None,
) -> Model:
    """Fit `model` to the partitions placed end to end, and return it. A failure changes nothing.

    Args:
        model: Any `HMM`. Its `n_jobs` is the threads of each task, and 1 by default.
        partitions: A list of delayed objects or futures, each any `X` of whole sequences, or a Dask
            DataFrame.
        client: A `dask.distributed.Client`. By default the current one, or else a local cluster on
            loopback that lasts for this call.
        groups: The column that holds the sequence of each row. No id may be in two partitions.
        y: The column that holds each row's state, or a set of states, where it is known.
        sample_weight: How many times each sequence counts, in the order of the partitions.
        ended: With `endprob`, whether the sequences ended, or the column that says so of each.
    """
    if not isinstance(model, HMM):
        raise TypeError(f"model is {model!r}: expected a model such as hmmrs.GaussianHMM(3)")
    for name, key in (("groups", groups), ("y", y), ("ended", ended)):
        if not isinstance(key, str | int | np.integer | None):
            raise TypeError(f"{name} must name a column, since the rows stay on the workers")
    try:
        import distributed  # noqa: F401
    except ImportError as error:
        raise ImportError("hmmrs.distributed needs Dask: pip install distributed") from error
    spec, previous = model._spec(), model._resumed()
    known = previous.schema if previous else None
    if previous:
        matching.check_unchanged(spec, previous.spec, previous.schema)
    reader = _Reader(spec, groups, known.label_name if y is None and known else y, ended, known)
    if groups is None and known and known.group_name in list(getattr(partitions, "columns", ())):
        reader = replace(reader, groups=known.group_name)
    sources = _sources(partitions, reader.groups)
    with _connected(client) as client, reporter(model.progress) as report:
        parts, outlines = _Partitions.read(client, sources, reader)
        schema, tallies = outlines[0].schema, []
        if spec.covariates or any(part.categorical for part in spec.parts):
            tallies = parts.gather(_tally, reader, schema)
        training = Training(
            spec,
            schema if previous else matching.with_codes(spec, schema, tallies),
            tallies,
            Extent.total([outline.extent for outline in outlines]),
            _labels(outlines) if reader.y is not None else None,
            previous,
            seed=checks.seed(model.random_state),
        )
        weights = _split_weights(sample_weight, outlines, parts, reader)
        call = Call(1 if model.n_jobs is None else threads(model.n_jobs))
        checked = parts.gather(_summary, reader, training, call, each=weights)
        summaries, rows = map(list, zip(*checked, strict=True))
        parts = replace(parts, futures=parts.submit(_encode, reader, training, each=weights))
        trainer = training.trainer(summaries)
        # As a future it reaches each worker once, rather than with every task.
        shared = client.submit(_Job, training, call, summaries, pure=False)
        subsamples = parts.submit(_subsample, each=_split_windows(trainer.windows(), rows))
        fit = trainer.finish(
            client.submit(_screen, shared, subsamples, pure=False).result(),
            lambda request: parts.gather(_expect, shared, request),
            Call(threads(model.n_jobs), report),
        )
        fitted = training.finished(fit, lambda final: sum(parts.gather(_score, shared, final)))
    return model._keep(fitted, trainer.columns)


@dataclass(frozen=True)
class _Reader:
    """How a partition becomes sequences."""

    spec: Spec
    groups: Key | None
    y: Key | None
    ended: Key | bool | None
    # The schema of the fit that this one continues.
    known: Schema | None

    def read(self, X: Data, weights: Floats | None = None) -> Sequences:
        width = None if self.known else self.spec.width()
        found = read_sequences(
            X,
            None,
            self.groups,
            width,
            y=self.y,
            ended=self.ended,
            known=self.known,
            clock=self.spec.clock,
            picks=self.spec.picks,
        )
        return replace(found, weights=weights)


@dataclass(frozen=True)
class _Outline:
    """What the client learns of a partition before it is encoded."""

    extent: Extent
    sequences: int
    schema: Schema
    labels: list[Any]
    is_grouped: bool


@dataclass(frozen=True)
class _Job:
    """What a worker needs to run the engine."""

    training: Training
    call: Call
    summaries: list[bytes]

    @cached_property
    def trainer(self) -> engine.Trainer:
        return self.training.trainer(self.summaries)

    def __reduce__(self) -> tuple[Any, ...]:
        # The engine's trainer cannot be pickled, so each process makes its own.
        return _Job, (self.training, self.call, self.summaries)


@dataclass(frozen=True)
class _Partitions:
    """A future for each partition, and its number in the caller's list."""

    client: Any
    numbers: list[int]
    futures: list[Any]

    @classmethod
    def read(
        cls, client: Any, sources: list[Any], reader: _Reader
    ) -> tuple["_Partitions", list[_Outline]]:
        """Load and check the partitions, and keep those that have rows."""
        every = cls(client, list(range(len(sources))), client.compute(sources))
        outlines = every.gather(_outline, reader)
        kept = [number for number in every.numbers if outlines[number] is not None]
        if not kept:
            raise ValueError("partitions is empty: pass at least one row")
        parts = cls(client, kept, [every.futures[number] for number in kept])
        outlines = [outlines[number] for number in kept]
        if all(outline.is_grouped for outline in outlines):
            client.submit(_refuse_shared_ids, kept, parts.submit(_ids, reader), pure=False).result()
        return parts, outlines

    def submit(
        self, task: Callable[..., Any], *shared: Any, each: Sequence[Any] | None = None
    ) -> list[Any]:
        """Start `task(partition, *shared)` for all of them, with their own item of `each` last."""
        arguments = [[value] * len(self.futures) for value in shared]
        if each is not None:
            arguments.append(list(each))
        key = f"hmmrs{task.__name__}"
        futures = self.client.map(
            _numbered, self.numbers, self.futures, *arguments, task=task, key=key, pure=False
        )
        return list(futures)

    def gather(
        self, task: Callable[..., Any], *shared: Any, each: Sequence[Any] | None = None
    ) -> list[Any]:
        """Return the results of `submit`, in order."""
        return list(self.client.gather(self.submit(task, *shared, each=each)))


def _sources(partitions: Any, groups: Key | None) -> list[Any]:
    """Return a delayed object or a future for each partition."""
    from dask import delayed, is_dask_collection
    from dask.delayed import Delayed
    from distributed import Future

    if is_dask_collection(partitions) and hasattr(partitions, "divisions"):
        if groups is None and partitions.npartitions > 1:
            raise ValueError(
                "a Dask DataFrame without groups is one sequence split over partitions: name the "
                "column of ids with groups=, or pass frame.to_delayed() if each is a sequence"
            )
        return list(partitions.to_delayed())
    if not isinstance(partitions, list | tuple):
        raise TypeError(
            f"partitions is a {type(partitions).__name__}: expected a list of delayed objects or "
            "futures, or a Dask DataFrame"
        )
    for number, part in enumerate(partitions):
        if not isinstance(part, Delayed | Future):
            raise TypeError(
                f"partition {number} is a {type(part).__name__}: expected a delayed object or a "
                "future, such as dask.delayed(load)(path)"
            )
    return [part if isinstance(part, Delayed) else delayed(part) for part in partitions]


@contextlib.contextmanager
def _connected(client: Any) -> Iterator[Any]:
    from distributed import Client, LocalCluster, default_client

    with contextlib.suppress(ValueError):
        client = client or default_client()
    if client is not None:
        yield client
        return
    # A scheduler serves HTTP even with no dashboard, and by default on every interface.
    scheduler = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(host="127.0.0.1", scheduler_kwargs=scheduler) as cluster,
        Client(cluster, set_as_default=False) as own,
    ):
        yield own


def _labels(outlines: list[_Outline]) -> Labels:
    """Return a column with each label of any partition once."""
    labels = list(dict.fromkeys(label for outline in outlines for label in outline.labels))
    return Labels(Coded(np.arange(len(labels)), labels))


def _split_weights(
    sample_weight: Any, outlines: list[_Outline], parts: _Partitions, reader: _Reader
) -> Sequence[Floats | None]:
    if sample_weight is None:
        return [None] * len(outlines)
    ends, ids = np.cumsum([outline.sequences for outline in outlines]), None
    if hasattr(sample_weight, "loc") and all(outline.is_grouped for outline in outlines):
        values = [group for own in parts.gather(_ids, reader) for group in own]
        ids = Coded(np.arange(len(values)), values)
    return np.split(read_weights(sample_weight, int(ends[-1]), ids), ends[:-1])


def _split_windows(windows: Windows | None, rows: list[int]) -> list[Indices]:
    """Turn rows of the whole data into rows of each partition. No window crosses a sequence."""
    edges = np.cumsum([0, *rows])
    spans = np.column_stack([edges[:-1], edges[1:]]) if windows is None else np.array(windows)
    shares = np.split(spans, spans[:, 0].searchsorted(edges[1:-1]))
    return [share - first for share, first in zip(shares, edges, strict=False)]


# The rest runs on the workers.


def _numbered(number: int, *arguments: Any, task: Callable[..., Any]) -> Any:
    try:
        return task(*arguments)
    except (TypeError, ValueError) as error:
        error.args = (f"partition {number}: {error}",)
        raise


def _outline(X: Data, reader: _Reader) -> _Outline | None:
    if read_table(X, 0).rows == 0:
        return None
    found = reader.read(X)
    seen = [] if found.labels is None else list(symbol_counts(columns.coded(found.labels.column)))
    schema = (
        reader.known.regrouped(found) if reader.known else matching.schema_for(reader.spec, found)
    )
    return _Outline(Extent.of(reader.spec, found), found.count, schema, seen, found.ids is not None)


def _ids(X: Data, reader: _Reader) -> list[Any]:
    return reader.read(X).names()


def _refuse_shared_ids(numbers: list[int], ids: list[list[Any]]) -> None:
    owners: dict[Any, int] = {}
    for number, own in zip(numbers, ids, strict=True):
        if shared := owners.keys() & own:
            group = min(shared, key=repr)
            raise ValueError(
                f"group {group!r} is split over partitions {owners[group]} and {number}: keep each "
                "sequence in one partition, in time order, and give different ones different ids"
            )
        owners.update(dict.fromkeys(own, number))


def _tally(X: Data, reader: _Reader, schema: Schema) -> matching.Tally:
    return matching.tally(reader.spec, schema, reader.read(X), is_new=reader.known is None)


def _encode(X: Data, reader: _Reader, training: Training, weights: Floats | None) -> Batch:
    return training.lay_out(reader.read(X, weights))[1]


def _summary(
    X: Data, reader: _Reader, training: Training, call: Call, weights: Floats | None
) -> tuple[bytes, int]:
    """Return the summary, and the number of rows that the engine reads."""
    grid, batch = training.lay_out(reader.read(X, weights))
    return training.summary(grid, batch, call), len(batch.blocks[0])


def _aligned(batch: Batch) -> Batch:
    """Copy any array that a move between workers left at an address the engine cannot read."""

    def aligned(array: Any) -> Any:
        return array if array is None or array.flags.aligned else array.copy()

    blocks, lengths, weights = batch
    return Batch(list(map(aligned, blocks)), aligned(lengths), aligned(weights))


def _subsample(batch: Batch, windows: Indices) -> bytes | None:
    spans = list(map(tuple, windows.tolist()))
    return engine.subsample(_aligned(batch), spans) if spans else None


def _screen(job: _Job, subsamples: list[bytes | None]) -> bytes:
    return job.trainer.screen([subsample for subsample in subsamples if subsample], job.call)


def _expect(batch: Batch, job: _Job, request: bytes) -> bytes:
    return job.trainer.expect(request, _aligned(batch), job.call)


def _score(batch: Batch, job: _Job, model: engine.Model) -> float:
    return job.training.unlabelled_score(model, _aligned(batch), job.call)
