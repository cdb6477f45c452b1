"""Transitions that depend on covariates."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from .. import _checks as checks
from .._configured import constructor
from .._types import Described, Key
from .base import TransitionModel

if TYPE_CHECKING:
    from typing_extensions import Self


@constructor()
class LogisticTransitions(TransitionModel, kind="Logistic"):
    """Log odds of moving against staying that are linear in `covariates`.

    `coef` is (K, K, 1 + C), in the covariates' own units, with the intercept first and a zero
    diagonal. `moves` lists the (i, j) that the covariates affect; the rest have only an intercept.
    Row t's covariates drive the move into row t. Categories and `levels` are as for `Regression`.
    `ridge` draws the slopes toward zero, and the effects of a category's levels toward their mean.
    """

    covariates: Sequence[Key]
    coef: ArrayLike | None = None
    moves: Sequence[tuple[int, int]] | None = None
    _: KW_ONLY
    levels: Mapping[Any, Sequence[Any]] | None = None
    ridge: float = 0

    _parameters = ("coef",)

    def _options(self) -> Described:
        if self.moves is None:
            return {"moves": None}
        if any(np.shape(move) != (2,) for move in self.moves):
            raise ValueError("moves must be a list of (from, to) pairs")
        pairs = [[checks.whole(state, "a state in moves") for state in move] for move in self.moves]
        return {"moves": pairs}

    def _renumbered(self, order: list[int]) -> "Self":
        if self.moves is None:
            return self
        return self._with(moves=[(order.index(i), order.index(j)) for i, j in self.moves])
