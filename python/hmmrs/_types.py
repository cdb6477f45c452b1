"""Type aliases shared by the package."""

from collections.abc import Callable
from typing import Any, TypeAlias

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

# What the engine reads: blocks of columns, the lengths of the sequences, and their weights.
Batch: TypeAlias = tuple[list[Array], Indices | None, Floats | None]

# The threads to use, and a function that is told the EM steps so far.
Call: TypeAlias = tuple[int | None, Callable[[int], None] | None]

# The fields of the engine's `FitOptions`.
Options: TypeAlias = dict[str, Any]
