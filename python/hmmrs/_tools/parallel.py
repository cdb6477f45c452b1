"""Runs several fits at once: on threads, since the engine releases the GIL, or on Dask."""

import threading
import time
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from .. import _hmmrs as engine
from .._resources import threads, worker

T = TypeVar("T")
R = TypeVar("R")

# Once Polars has set its signal handler, Ctrl-C no longer ends a wait that has no timeout.
_POLL = 0.05


def _unheard(_: int) -> None:
    """Take a report, and do nothing."""


def in_parallel(
    job: Callable[[T, int], R],
    items: Sequence[T],
    n_jobs: int | None,
    report: Callable[[int], None] = _unheard,
) -> list[R]:
    """Return `job(item, threads)` for each item, sharing out the threads. Ctrl-C stops them all.

    `report` is told how many of them are done.
    """
    from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait

    total = threads(n_jobs) or engine.threads()
    workers, results = min(total, len(items), engine.threads()), []
    if workers <= 1:
        for item in items:
            results.append(job(item, total))
            report(len(results))
        return results
    cancelled = threading.Event()
    pool = ThreadPoolExecutor(
        workers, initializer=setattr, initargs=(worker, "cancelled", cancelled)
    )
    try:
        futures = [pool.submit(job, item, -(-total // workers)) for item in items]
        while len(results) < len(futures):
            # Waking for each result would take the GIL from the workers.
            wait(futures[len(results) : len(results) + 64 * workers], _POLL, FIRST_EXCEPTION)
            while len(results) < len(futures) and futures[len(results)].done():
                results.append(futures[len(results)].result())
            report(len(results))
        return results
    finally:
        cancelled.set()
        pool.shutdown(cancel_futures=True)


def on_cluster(
    job: Callable[[T, int], R], items: Sequence[T], client: Any, report: Callable[[int], None]
) -> list[R]:
    """Return the same from a Dask client, with one thread for each task."""
    from distributed import Client

    if not isinstance(client, Client):
        raise TypeError(f"client is {client!r}: expected a dask.distributed.Client")
    # Dask would look inside a list or a tuple for tasks of its own.
    futures = client.map(_Task.run, [_Task(job, item) for item in items], pure=False)
    try:
        while (done := sum(future.done() for future in futures)) < len(futures):
            report(done)
            time.sleep(_POLL)
        report(done)
        return list(client.gather(futures))
    finally:
        client.cancel(futures)


class _Task:
    def __init__(self, job: Callable[[Any, int], Any], item: Any) -> None:
        self._job, self._item = job, item

    def run(self) -> Any:
        return self._job(self._item, 1)
