"""Reads data for the tools that answer for whole sequences."""

from dataclasses import replace
from typing import Any

import numpy as np

from .._data.reading import read_sequences
from .._data.schema import Schema
from .._data.sequences import Sequences
from .._spec.spec import Spec
from .._types import Data


def read_wholes(
    X: Data, lengths: Any, groups: Any, ended: Any, reader: Spec | Schema, weights: Any = None
) -> Sequences:
    """Read `X` for a model that is to be fitted, or for the schema of one that has been."""
    is_text = isinstance(X, list | tuple) and all(isinstance(item, str) for item in X)
    if is_text and lengths is groups is None:
        X, lengths = "".join(X), list(map(len, X))
    # Here a list of plain lists can only be sequences.
    if isinstance(reader, Schema):
        return read_sequences(X, lengths, groups, 1, weights=weights, ended=ended, known=reader)
    clock, picks = reader.clock, reader.picks
    return read_sequences(
        X, lengths, groups, 1, weights=weights, ended=ended, clock=clock, picks=picks
    )


def still_running(found: Sequences, spec: Spec) -> Sequences:
    """Return sequences to predict for, which are censored unless they are known to have ended."""
    if found.ended is not None or not spec.has_ends:
        return found
    return replace(found, ended=np.zeros(found.count, bool))
