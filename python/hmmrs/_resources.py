"""How many threads a call uses, and its progress bar."""

import contextlib
import numbers
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

from . import _checks as checks
from . import _hmmrs as engine
from ._types import Call

# How long a fit runs before "auto" shows a bar, in seconds.
_PATIENCE = 2.0

# What threadpoolctl has limited the default number of threads to.
_limit: int | None = None

# Made once, since making one would show in a call on a few rows.
_DEFAULT = Call()

# A thread that works for another can be told to stop through its `cancelled` event.
worker = threading.local()


def threads(n_jobs: int | None) -> int | None:
    """Return the engine's thread count. Negative counts are joblib's: -1 is every core."""
    if n_jobs is None:
        return _limit
    if not isinstance(n_jobs, numbers.Integral) or n_jobs == 0:
        raise ValueError(
            f"n_jobs is {n_jobs!r}: expected a positive count, -1 or None for every core"
        )
    return (
        min(int(n_jobs), 1024)
        if n_jobs > 0
        else max(1, (_limit or engine.threads()) + 1 + int(n_jobs))
    )


def call_with(n_jobs: int | None) -> Call:
    """Return a call on these threads."""
    return _DEFAULT if n_jobs is None and _limit is None else Call(threads(n_jobs))


def _register_with_threadpoolctl() -> None:
    from threadpoolctl import LibController, register

    class Controller(LibController):  # type: ignore[misc]
        user_api = internal_api = "hmmrs"
        filename_prefixes = ("_hmmrs",)

        def get_num_threads(self) -> int:
            return _limit or engine.threads()

        def set_num_threads(self, num_threads: int) -> None:
            global _limit
            _limit = None if num_threads == engine.threads() else max(1, num_threads)

        def get_version(self) -> str:
            return engine.__version__

    register(Controller)


with contextlib.suppress(ImportError):
    _register_with_threadpoolctl()


def _is_interactive() -> bool:
    return "ipykernel" in sys.modules or bool(getattr(sys.stderr, "isatty", bool)())


def _can_show() -> bool:
    """Say whether there is a standard error, which a windowed or detached program may lack."""
    return sys.stderr is not None and not getattr(sys.stderr, "closed", False)


@contextlib.contextmanager
def reporter(
    progress: Any, unit: str = "EM steps", total: int | None = None
) -> Iterator[Callable[[int], None]]:
    """Yield the function that a long call tells how many units of its work are done."""
    cancelled = getattr(worker, "cancelled", None)
    automatic = checks.one_of(progress, "progress", ("auto", True, False)) == "auto"
    shown_from = time.monotonic() + _PATIENCE * automatic
    bar: Any = None

    def report(steps: int) -> None:
        nonlocal bar
        if cancelled is not None and cancelled.is_set():
            raise KeyboardInterrupt
        is_due = bar is None and progress and time.monotonic() >= shown_from and _can_show()
        if is_due and (not automatic or (cancelled is None and _is_interactive())):
            from tqdm.auto import tqdm

            bar = tqdm(
                desc="hmmrs", unit=f" {unit}", total=total, initial=steps, leave=not automatic
            )
        if bar is not None:
            bar.update(steps - bar.n)

    try:
        report(0)
        yield report
    finally:
        if bar is not None:
            bar.close()
