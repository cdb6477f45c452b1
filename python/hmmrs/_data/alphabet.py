"""The symbols of a categorical column, or the labels of the states, and their codes."""

from collections.abc import Callable, Hashable, Iterable
from functools import cached_property
from typing import Any

import numpy as np

from .._types import Array
from . import columns
from .columns import Coded, Column

_UNKNOWN = -1.0


def sorted_symbols(values: Iterable[Any]) -> list[Any]:
    """Sort symbols, by type first if they cannot all be compared."""
    values = list(values)
    try:
        return sorted(values)
    except TypeError:
        return sorted(values, key=lambda value: (type(value).__name__, repr(value)))


def _is_fractional(value: Any) -> bool:
    return isinstance(value, float) and not value.is_integer()


class Alphabet:
    """Distinct symbols in order. `unknown` says what becomes of any other."""

    def __init__(
        self, symbols: Iterable[Any], unknown: str = "raise", name: str = "symbols"
    ) -> None:
        self.symbols = [columns.plain(symbol) for symbol in symbols]
        self.unknown = unknown
        self.name = name
        self.codes = {symbol: code for code, symbol in enumerate(self.symbols)}
        if len(self.codes) < len(self.symbols):
            raise ValueError(f"{name} has a repeated entry: list each once")
        kinds = set(map(type, self.symbols))
        if not kinds <= {str, int} and any(map(columns.is_missing, self.symbols)):
            raise ValueError(f"{name} includes a missing value: leave it out")
        # Whether each symbol is its own code.
        self.is_range = kinds == {int} and self.symbols == list(range(len(self.symbols)))

    @property
    def size(self) -> int:
        """The number of codes, with the one for rare symbols."""
        return len(self.symbols) + (self.unknown == "rare")

    @cached_property
    def array(self) -> Array:
        """The symbols as an array, with None for the rare code."""
        values = self.symbols + [None] * (self.unknown == "rare")
        kinds = set(map(type, values))
        array = np.array(values) if kinds in ({int}, {bool}, {str}) else np.fromiter(values, object)
        array.flags.writeable = False
        return array

    def decode(self, codes: Array) -> Array:
        """Return the symbols of whole codes."""
        return codes if self.is_range and self.unknown != "rare" else self.array[codes]

    def index(self, symbol: Any, purpose: str) -> int:
        """Return the code of one symbol, which must be known."""
        if symbol not in self.codes:
            raise ValueError(
                f"{purpose} names {symbol!r}, "
                f"which is not among the {self.name} {self.symbols[:20]}"
            )
        return self.codes[symbol]

    def indices(self, symbols: Any, purpose: str) -> list[int]:
        """Return the codes of one symbol or of several."""
        is_symbol = isinstance(symbols, Hashable) and symbols in self.codes
        is_several = isinstance(symbols, Iterable) and not (is_symbol or isinstance(symbols, str))
        return [self.index(symbol, purpose) for symbol in (symbols if is_several else [symbols])]

    def code(self, value: Any) -> float:
        """Return one value's code: NaN if it is missing, and negative if it is refused."""
        code = self.codes.get(value)
        if code is not None:
            return code
        if columns.is_missing(value):
            return np.nan
        if self.unknown == "raise" or _is_fractional(value):
            return _UNKNOWN
        return len(self.symbols) if self.unknown == "rare" else np.nan

    def encode(self, column: Column, where: Callable[[int, Any], str]) -> Array:
        """Return a column's codes. `where(row, value)` opens the message about a refused value."""
        column = columns.coded(column)
        table = [*map(self.code, column.values), np.nan]
        if table[:-1] == list(range(len(table) - 1)) and not np.count_nonzero(column.codes < 0):
            return columns.as_numbers(column.codes)
        codes: Array = np.array(table, np.float32).take(column.codes)
        if _UNKNOWN in table and (refused := codes == _UNKNOWN).any():
            row = int(refused.argmax())
            value = column.values[column.codes[row]]
            raise ValueError(f"{where(row, value)}: {self.remedy(value)}")
        return codes

    def remedy(self, value: Any) -> str:
        """Say why a value is refused, and what to do."""
        if self.name == "levels":
            return (
                f"it is not among the levels {self.symbols[:20]} that the model has terms for; "
                "correct it, or fit to data that has it"
            )
        if _is_fractional(value):
            return "a symbol cannot be fractional or infinite: bin such values, or use a Gaussian"
        hint = (
            'list the true ones in symbols=, or accept new ones with unknown="missing" or "rare"'
            if self.name == "symbols"
            else "correct it, or make it missing"
        )
        return f"it is an unknown symbol, not among the {self.name} {self.symbols[:20]}; {hint}"


def symbol_counts(column: Coded) -> dict[Any, int]:
    """Count the symbols that a column uses. Fractional numbers are left for encoding to refuse."""
    pairs = zip(column.values, columns.counts(column).tolist(), strict=True)
    return {value: count for value, count in pairs if count and not _is_fractional(value)}
