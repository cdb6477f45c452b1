"""The package's own warnings and errors."""

import contextlib
import functools
import os
import sys
import warnings
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any


class HMMWarning(UserWarning):
    """The base of every warning that hmmrs gives."""


class ConvergenceWarning(HMMWarning):
    """A fit ended before it reached a maximum."""


class DataWarning(HMMWarning):
    """The data cannot support some part of the model."""


class BoundaryWarning(HMMWarning):
    """A parameter is at the edge of what it can be."""


class StateOrderWarning(HMMWarning):
    """State names were matched to states by sorting alone."""


class NotFittedError(ValueError, AttributeError):
    """The model has no values for some of its parameters.

    Once scikit-learn has been imported, its error of this name catches this one too.
    """

    def __new__(cls, *args: Any) -> "NotFittedError":
        """Make one that is also scikit-learn's, if any caller could be waiting for that."""
        theirs = getattr(sys.modules.get("sklearn.exceptions"), "NotFittedError", None)
        return super().__new__(_also(theirs) if theirs and cls is NotFittedError else cls, *args)


@functools.cache
def _also(theirs: type) -> Any:
    # This class has no name to be found by, so a pickle makes the error anew.
    methods = {"__reduce__": lambda error: (NotFittedError, error.args, vars(error))}
    return type("NotFittedError", (NotFittedError, theirs), methods)


_collected: ContextVar[list[tuple[str, type[HMMWarning]]]] = ContextVar("warnings")


@contextlib.contextmanager
def collecting() -> Iterator[list[tuple[str, type[HMMWarning]]]]:
    """Yield a list that takes this thread's warnings, which are then not given."""
    token = _collected.set([])
    try:
        yield _collected.get()
    finally:
        _collected.reset(token)


def warn(message: str, category: type[HMMWarning]) -> None:
    """Warn at the caller's own line, however deep in the package this is called."""
    if (collected := _collected.get(None)) is not None:
        return collected.append((message, category))
    package, frame, level = os.path.dirname(__file__), sys._getframe(), 1
    while frame.f_back and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
