"""Replaces each label by the commonest one near it."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from .. import _checks as checks
from .._data.columns import Coded
from .._data.paths import label_array, read_path
from .._types import Array, Data, Indices

# For each row, a label in its window: how often it is there, and the last row where it is.
_Candidates = Iterator[tuple[Array, Array]]


def mode_filter(
    x: Data, window: int, *, causal: bool = True, lengths: Any = None, groups: Any = None
) -> Any:
    """Return the commonest label among each row and the `window - 1` before it.

    With `causal=False` the window is centred, and so looks `(window - 1) // 2` rows ahead. Windows
    stop at the edges of a sequence. A tie goes to the row's own label, and else to the one seen
    latest. A missing row has no vote, and stays missing.
    """
    window = checks.whole(window, "window", 1)
    checks.one_of(causal, "causal", (True, False))
    found, (codes, labels) = read_path(x, "x", lengths, groups)
    sizes, rows = found.sizes, np.arange(len(codes))
    ahead = 0 if causal else (window - 1) // 2
    behind, ahead = min(window - 1 - ahead, found.longest - 1), min(ahead, found.longest - 1)
    firsts = np.repeat(found.firsts, sizes)
    starts = np.maximum(rows - behind, firsts)
    ends = np.minimum(rows + ahead + 1, firsts + np.repeat(sizes, sizes))
    # Either way is one pass over the rows for each candidate, so the one with fewer is quicker.
    if len(labels) <= behind + ahead:
        candidates = _each_label(codes, len(labels), starts, ends)
    else:
        candidates = _each_offset(codes, firsts, behind, ahead)
    # One number ranks the candidates: by count, then by being the row's own, then by lateness.
    best, shift = np.zeros(len(codes), np.int64), len(codes).bit_length()
    for counts, latest in candidates:
        votes = 2 * counts + (codes.take(latest) == codes)
        np.maximum(best, np.left_shift(votes, shift, dtype=np.int64) | latest, out=best)
    modes = np.where(codes < 0, -1, codes.take(best & ((1 << shift) - 1)))
    return found.aligned(label_array(Coded(modes, labels)))


def _each_label(codes: Array, count: int, starts: Indices, ends: Indices) -> _Candidates:
    totals = np.zeros(len(codes) + 1, np.intp)
    for label in range(count):
        is_label = codes == label
        np.cumsum(is_label, out=totals[1:])
        seen = totals.take(ends)
        yield seen - totals.take(starts), np.flatnonzero(is_label).take(seen - 1)


def _each_offset(codes: Array, sequences: Indices, behind: int, ahead: int) -> _Candidates:
    """Offer the label at each place in the window, with its count from the window's start to there.

    That is too low except at a label's last place, which is the only one that matters.
    """
    size, rows = len(codes), np.arange(len(codes))
    codes = np.pad(codes, (behind, ahead), constant_values=-1)
    sequences = np.pad(sequences, (behind, ahead), constant_values=-1)
    own_sequences, counts = sequences[behind : behind + size], np.zeros(len(codes), np.int32)
    for place in range(behind + ahead + 1):
        earlier = slice(len(codes) - place)
        counts[place:] += (codes[place:] == codes[earlier]) & (
            sequences[place:] == sequences[earlier]
        )
        at = slice(place, place + size)
        can_vote = (codes[at] >= 0) & (sequences[at] == own_sequences)
        yield counts[at] * can_vote, (rows + (place - behind)) * can_vote
