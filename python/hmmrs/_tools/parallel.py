"""Runs several fits at once. The engine releases the GIL, so threads are enough."""

import threading
from collections.abc import Callable, Sequence
from typing import TypeVar

from .. import _hmmrs as engine
from .._resources import threads, worker

T = TypeVar("T")
R = TypeVar("R")


def in_parallel(job: Callable[[T, int], R], items: Sequence[T], n_jobs: int | None) -> list[R]:
    """Return `job(item, threads)` for each item, sharing out the threads. Ctrl-C stops them all."""
    from concurrent.futures import ThreadPoolExecutor, wait

    total = threads(n_jobs) or engine.threads()
    workers = min(total, len(items), engine.threads())
    if workers <= 1:
        return [job(item, total) for item in items]
    cancelled = threading.Event()
    pool = ThreadPoolExecutor(
        workers, initializer=setattr, initargs=(worker, "cancelled", cancelled)
    )
    try:
        futures = [pool.submit(job, item, -(-total // workers)) for item in items]
        for future in futures:
            # Once Polars has set its signal handler, Ctrl-C no longer ends a wait with no timeout.
            while not future.done():
                wait([future], timeout=0.05)
            future.result()
        return [future.result() for future in futures]
    finally:
        cancelled.set()
        pool.shutdown(cancel_futures=True)
