"""The levels of covariates that are categories, each of which but the first gets an indicator."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from .. import _checks as checks
from .._hmmrs import MAX_FEATURES
from .._types import Array, Key
from . import columns
from .alphabet import Alphabet, sorted_symbols
from .columns import Coded, Column
from .sequences import Sequences
from .tables import categories

# With more levels than this, a column may be ids or misread numbers rather than a category.
_FEW = 20

_NUMERAL = re.compile(r"\s*[-+]?[\d,]*\.?\d+(e[-+]?\d+)?\s*", re.IGNORECASE)


class Seen(NamedTuple):
    """The levels in a column."""

    counts: dict[Any, int]
    # The categories in the order of the column's type, or None if it is only text.
    order: list[Any] | None


def level(value: Any) -> Any:
    """Return a value as a level. One such as an interval goes by its text, which files can hold."""
    value = columns.plain(value)
    return (
        value if isinstance(value, str | int | float) or columns.is_missing(value) else str(value)
    )


def as_levels(column: Column) -> Coded:
    """Return a column as codes of levels."""
    codes, values = columns.coded(column)
    return Coded(codes, list(map(level, values)))


def stated_levels(owners: Iterable[Any]) -> dict[Key, Alphabet]:
    """Return the levels that some parts list for their covariates."""
    found: dict[Key, Alphabet] = {}
    for owner in owners:
        if (stated := getattr(owner, "levels", None)) is None:
            continue
        if not isinstance(stated, Mapping):
            raise TypeError(f"levels is {stated!r}: expected a dict from covariate to its levels")
        for key, values in stated.items():
            own = Alphabet(map(level, checks.listed(values, "levels")), name="levels")
            if key not in owner._covariates() or not own.size:
                raise ValueError(f"levels has {key!r}: expected a covariate, with some levels")
            if found.setdefault(key, own).symbols != own.symbols:
                raise ValueError(f"levels of {key!r} differ between parts: list them alike")
    return found


def read_levels(found: Sequences, position: int, is_symbols: bool) -> Seen | None:
    """Count a covariate's levels, unless it holds numbers. Booleans are their own indicator."""
    column = found.table.column(position)
    order = categories(found.table, position) if isinstance(column, Coded) else None
    if order is None and not is_symbols:
        kind = "O" if isinstance(column, Coded) else column.dtype.kind
        values = column.values if isinstance(column, Coded) else column
        if kind not in "OUST" or not any(isinstance(value, str | bytes) for value in values):
            return None
    coded = as_levels(column)
    pairs = zip(coded.values, columns.counts(coded).tolist(), strict=True)
    counts = {value: count for value, count in pairs if count}
    if set(map(type, counts)) <= {bool}:
        return None
    return Seen(counts, [] if order is None and is_symbols else order and list(map(level, order)))


def settled(parts: list[Seen], label: str) -> Alphabet:
    """Return the levels of the column `label`, from those in each part of the data."""
    counts: Counter[Any] = Counter()
    for part in parts:
        counts.update(part.counts)
    order = parts[0].order
    if order is None:
        _refuse_misread(counts, label)
    if len(counts) > MAX_FEATURES or len(counts) > max(_FEW, counts.total() // 2):
        raise ValueError(
            f"covariate {label} has {len(counts)} levels in {counts.total()} rows, too many for a "
            "term each: merge them, or convert it to numbers"
        )
    listed = [value for value in order or () if value in counts]
    return Alphabet(listed if len(listed) == len(counts) else sorted_symbols(counts), name="levels")


def _refuse_misread(levels: Iterable[Any], label: str) -> None:
    """Refuse measurements that a stray word has turned into text."""
    texts = list(map(str, levels))
    odd = [text for text in texts if not _NUMERAL.fullmatch(text)]
    is_many = len(texts) - len(odd) > _FEW
    if is_many and (odd := odd or [text for text in texts if "." in text]):
        raise ValueError(
            f"covariate {label} holds numbers as text, with such as {odd[0]!r}: convert it (pandas "
            "has to_numeric), or give it a categorical type if these are its levels"
        )


def indicators(codes: Array, levels: int) -> Array:
    """Return a column for each level but the first. A missing level is missing in all of them."""
    found = (np.arange(1, levels)[:, None] == codes).view(np.uint8).T
    is_missing = np.isnan(codes)
    return np.where(is_missing[:, None], np.float32("nan"), found) if is_missing.any() else found
