"""One column's bins, and how readings move among them under hysteresis."""

from bisect import bisect_right
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .._data.paths import run_starts
from .._types import Array, Floats, Indices

# Up to this many edges, comparing with each is quicker than a binary search.
_FEW_EDGES = 32


@dataclass(frozen=True)
class Bins:
    """A reading stays in its last bin until it is more than `margin` outside it."""

    edges: Floats
    labels: list[Any]
    margin: float

    @cached_property
    def _bounds(self) -> list[float]:
        return [-np.inf, *self.edges.tolist(), np.inf]

    def after(self, previous: int | None, value: float) -> int:
        """Return the bin of one reading, given that of the last."""
        bounds, margin = self._bounds, self.margin
        if (
            previous is not None
            and bounds[previous] - margin <= value < bounds[previous + 1] + margin
        ):
            return previous
        return bisect_right(bounds, value) - 1

    def codes(self, values: Floats, firsts: Indices) -> Indices:
        """Return each reading's bin, or -1 if it is missing. Sequences begin at the `firsts`."""
        missing = np.isnan(values)
        if not missing.any():
            return self._observed_codes(values, firsts)
        codes, rows = np.full(len(values), -1), np.flatnonzero(~missing)
        if len(rows):
            starts = rows.searchsorted(firsts)
            codes[rows] = self._observed_codes(values[rows], starts[starts < len(rows)])
        return codes

    def _observed_codes(self, values: Floats, firsts: Indices) -> Indices:
        own = _bin(values, self.edges)
        if not self.margin:
            return own.astype(np.intp)
        # The bins that each reading would stay in.
        lowest, highest = (_bin(values, self.edges + by) for by in (self.margin, -self.margin))
        lowest[firsts] = highest[firsts] = own[firsts]
        # The bin can change only where that range does.
        rows = run_starts(lowest.astype(np.int64) << 32 | highest, firsts)
        own, lowest, highest = own[rows, None], lowest[rows, None], highest[rows, None]
        choices = np.arange((highest - lowest).max() + 1, dtype=own.dtype)
        previous = np.roll(lowest, 1) + choices
        moves = np.where((lowest <= previous) & (previous <= highest), previous, own) - lowest
        bins = lowest[:, 0].astype(np.intp) + _follow(moves)
        return np.repeat(bins, np.diff(rows, append=len(values)))


def _bin(values: Floats, edges: Floats) -> Array:
    if len(edges) > _FEW_EDGES:
        return edges.searchsorted(values, side="right").astype(np.int32)
    bins = np.zeros(len(values), np.int8)
    for edge in edges:
        bins += values >= edge
    return bins


def _follow(moves: Array) -> Array:
    """Return each step's choice, if `moves[t, j]` follows choice j and the first row is constant.

    Joining the steps in pairs halves the problem, so the work is linear with no loop over steps.
    """
    chosen = moves[:, 0].copy()
    if (count := len(moves)) > 1:
        chosen[1::2] = _follow(np.take_along_axis(moves[1::2], moves[: count - 1 : 2], axis=1))
        chosen[2::2] = np.take_along_axis(moves[2::2], chosen[1 : count - 1 : 2, None], 1)[:, 0]
    return chosen
