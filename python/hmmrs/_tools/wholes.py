"""Reads data for the tools that answer for whole sequences."""

from typing import Any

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
