"""Transitions that depend on covariates."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY
from typing import Any

from numpy.typing import ArrayLike

from . import _checks as checks
from ._configured import Configured, constructor
from ._types import Floats, Key


class Linear:
    """A part whose `coef` has a last axis of terms."""

    _terms: list[str] | None = None

    @property
    def terms_(self) -> list[str]:
        """The names of the last axis of `coef_`. A level's term is like "site=north"."""
        if self._terms is None:
            raise AttributeError("terms_ belongs to a model's emissions_ or transitions_")
        return list(self._terms)


@constructor(eq=False, repr=False)
class LogisticTransitions(Configured, Linear):
    """Log odds of moving against staying that are linear in `covariates`.

    `coef` is (K, K, 1 + C), in the covariates' own units, with the intercept first and a zero
    diagonal. `moves` lists the (i, j) that the covariates affect; the rest have only an intercept.
    Row t's covariates drive the move into row t. Categories and `levels` are as for `Regression`.
    """

    covariates: Sequence[Key]
    coef: ArrayLike | None = None
    moves: Sequence[tuple[int, int]] | None = None
    _: KW_ONLY
    levels: Mapping[Any, Sequence[Any]] | None = None

    @property
    def coef_(self) -> Floats:
        """The coefficients, (K, K, 1 + C)."""
        if self.coef is None:
            raise AttributeError("these transitions have no coef_: read the model's transitions_")
        coef = checks.floats(self.coef, "coef")
        coef.flags.writeable = False
        return coef
