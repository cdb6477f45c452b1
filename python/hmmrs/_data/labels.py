"""What `y` says of each row's state: a label, a set of labels, nothing, or weights."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._types import Array, Floats, Indices
from . import columns
from .alphabet import Alphabet, symbol_counts
from .columns import Coded, Column


@dataclass(eq=False, repr=False)
class Labels:
    """`y` in the order of the sequences: codes of labels and sets, or (N, K) logs of weights."""

    column: Column
    # The names of the columns of weights, if they came in a table.
    names: list[str] | None = None

    def take(self, rows: Indices) -> "Labels":
        """Return some rows."""
        return replace(self, column=columns.take(self.column, rows))

    def seen(self) -> list[Any]:
        """Return the labels that are used, alone or in sets."""
        if not isinstance(self.column, Coded):
            return list(range(self.column.shape[1]))
        used = symbol_counts(self.column)
        labels = (each for value in used for each in _members(value))
        # If every label is fractional, one state lets encoding go on to refuse the first.
        return list(dict.fromkeys(labels)) or [0][: len(self.column.values)]

    def is_known(self) -> Array:
        """Return whether anything is said of each row."""
        column = self.column
        return column.codes >= 0 if isinstance(column, Coded) else np.any(column, axis=1)

    def are_weights(self, states: Alphabet) -> bool:
        """Say whether the engine needs a weight on each state, as one code a row will not do."""
        return not isinstance(self.column, Coded) or any(
            type(value) is frozenset and value not in states.codes for value in self.column.values
        )

    def encode(
        self, states: Alphabet, order: list[int] | None, weights: bool, place: Callable[[int], str]
    ) -> Array:
        """Return the engine's block, for a model that has `states[i]` as its state `order[i]`."""
        places = np.argsort(order) if order else slice(None)
        if not isinstance(self.column, Coded):
            return self._by_state(self.column, states)[:, places]
        if order:
            states = Alphabet([states.symbols[at] for at in np.argsort(order)], name=states.name)
        if not weights:
            return states.encode(self.column, lambda row, label: f"y has {label!r} in {place(row)}")
        codes, values = self.column
        # The last row is for the rows of which nothing is known.
        table = np.zeros((len(values) + 1, states.size), np.float32)
        for code in np.flatnonzero(columns.counts(self.column)).tolist():
            value = values[code]
            members = [value] if value in states.codes else _members(value)
            refused = [each for each in members if each not in states.codes]
            if refused or not members:
                remedy = states.remedy(refused[0]) if refused else "no state is left to be in"
                shown = set(value) if type(value) is frozenset else value
                row = int((codes == code).argmax())
                raise ValueError(f"y has {shown!r} in {place(row)}: {remedy}")
            table[code] = -np.inf
            table[code, [states.codes[each] for each in members]] = 0
        return table.take(codes, axis=0)

    def _by_state(self, logs: Floats, states: Alphabet) -> Floats:
        """Return the weights in the order of the states, by name if their columns have those."""
        if logs.shape[1] != states.size:
            raise ValueError(
                f"y has {logs.shape[1]} columns: expected one of labels, or a weight for each of "
                f"the {states.size} states"
            )
        labels = list(map(str, states.symbols))
        if not self.names or set(labels).isdisjoint(self.names):
            return logs
        if set(labels) != set(self.names):
            raise ValueError(f"y has the columns {self.names[:20]} for the states {labels[:20]}")
        return logs[:, [self.names.index(label) for label in labels]]


def _members(value: Any) -> list[Any]:
    return list(map(columns.plain, value)) if type(value) is frozenset else [value]
