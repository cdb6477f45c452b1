"""Types shared by the package."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias, TypedDict

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Floats: TypeAlias = NDArray[np.float64]
Indices: TypeAlias = NDArray[np.intp]

# Arrays, tables and lists of them: see the data page of the manual.
Data: TypeAlias = Any

# A column's name or position.
Key: TypeAlias = str | int

Seed: TypeAlias = "int | np.random.Generator | np.random.RandomState | None"

Parameters: TypeAlias = dict[str, Floats]

# The fields of the engine's `Spec`, or of one of its parts.
Described: TypeAlias = dict[str, Any]

# The fields of the engine's `FitOptions`.
Options: TypeAlias = dict[str, Any]


class ColumnSummary(TypedDict):
    """What one of the engine's columns held in a fit."""

    count: int
    range: tuple[float, float]
    # The least variance that means anything, given how finely the values are recorded.
    floor: float
    # A few values that lie far from all others.
    codes: list[float]
    # In an autoregression, the share of its rows that follow a gap too long to bridge.
    stranded: float


class Batch(NamedTuple):
    """Data as the engine reads it."""

    # Blocks of columns, side by side.
    blocks: list[Array]
    lengths: Indices | None = None
    weights: Floats | None = None


class Call(NamedTuple):
    """How one call of the engine runs."""

    threads: int | None = None
    # A function that is told the EM steps so far.
    report: Callable[[int], None] | None = None
    # What a fit asks for the densities and updates of custom families.
    outside: Any = None
