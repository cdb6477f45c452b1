"""Checks on single arguments."""

import numbers
import os
from collections.abc import Hashable, Iterable, Mapping, Set, Sized
from typing import Any

import numpy as np

from ._hmmrs import MAX_FEATURES
from ._types import Floats, Key, Seed

_LARGEST_COUNT = 2**53

# The most symbols in a column, which no other list in a model can usefully exceed.
MOST_SYMBOLS = 2**24

# The built-in types come first, as a test against an abstract one is slow.
_WHOLE = (int, numbers.Integral)
_REAL = (int, float, numbers.Real)


def whole(value: Any, name: str, least: int = 0) -> int:
    """Return `value` as an int, if it is a whole number of at least `least`."""
    if isinstance(value, bool) or not isinstance(value, _WHOLE):
        raise TypeError(f"{name} is {value!r}: expected a whole number")
    if not least <= int(value) <= _LARGEST_COUNT:
        raise ValueError(f"{name} is {value}: expected {least} or more, up to 2**53")
    return int(value)


def amount(value: Any, name: str) -> float:
    """Return `value` as a float, if it is finite and not negative."""
    if not isinstance(value, _REAL):
        raise TypeError(f"{name} is {value!r}: expected a number")
    if not 0 <= float(value) < np.inf:
        raise ValueError(f"{name} is {value}: expected a finite number, zero or more")
    return float(value)


def one_of(value: Any, name: str, choices: tuple[Any, ...]) -> Any:
    """Return `value`, if it is among `choices`."""
    if not (isinstance(value, Hashable) and value in choices):
        raise ValueError(f"{name} is {value!r}: expected one of {', '.join(map(repr, choices))}")
    return value


def is_auto(value: Any) -> bool:
    """Say whether an argument that may be an array is "auto"."""
    return isinstance(value, str) and value == "auto"


def listed(value: Any, name: str) -> list[Any]:
    """Return `value` as a list, if it is several items in a definite order."""
    if isinstance(value, str | Set | Mapping) or not isinstance(value, Iterable):
        raise TypeError(f"{name} is {value!r}: expected a list")
    return list(not_too_long(value, name))


def not_too_long(value: Any, name: str) -> Any:
    """Return `value`, unless it has too many items to be listed, as a range may."""
    if isinstance(value, Sized) and len(value) > MOST_SYMBOLS:
        raise ValueError(f"{name} has {len(value)} entries but the limit is {MOST_SYMBOLS}")
    return value


def width(columns: int) -> int:
    """Return the number of columns to be read, if it is within the limit."""
    if columns > MAX_FEATURES:
        raise ValueError(
            f"X has {columns} columns but the limit is {MAX_FEATURES}: rows must be time"
        )
    return columns


def floats(value: Any, name: str) -> Floats:
    """Return a copy of `value` as an array of floats."""
    try:
        array = np.asarray(value)
        if array.dtype.kind in "cmM":
            raise TypeError("it is complex" if array.dtype.kind == "c" else "it holds times")
        return array.astype(np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be a regular array of numbers: {error}") from None


def seed(random_state: Seed) -> int:
    """Return the engine's seed. `None` gives a fresh one each time."""
    if isinstance(random_state, _WHOLE):
        if not 0 <= int(random_state) < 2**64:
            raise ValueError(f"random_state is {random_state}: expected 0 to 2**64 - 1")
        return int(random_state)
    if random_state is None:
        return int.from_bytes(os.urandom(8), "little")
    if not isinstance(random_state, np.random.Generator | np.random.RandomState):
        raise TypeError(f"random_state is {random_state!r}: expected an int, a Generator or None")
    return int.from_bytes(random_state.bytes(8), "little")


def keys(value: Any, name: str) -> list[Key]:
    """Return one column's name or position, or several, or `None`, as a list."""
    if value is None:
        return []
    several = not isinstance(value, str) and isinstance(value, Iterable)
    found = list(not_too_long(value, name)) if several else [value]
    return [
        str(key) if isinstance(key, str) else whole(key, f"a column in {name}") for key in found
    ]


def share(value: Any, name: str) -> float:
    """Return a number strictly between 0 and 1."""
    if not 0 < (found := amount(value, name)) < 1:
        raise ValueError(f"{name} is {value!r}: expected a share between 0 and 1, such as 0.9")
    return found
