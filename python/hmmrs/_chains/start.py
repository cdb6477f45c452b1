"""A first state that depends on covariates."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._configured import constructor
from .._families import Columns, Component
from .._types import Described, Key, Parameters


@constructor()
class LogisticStart(Component, kind="Start"):
    """Log odds of each first state that are linear in the `covariates` of a sequence's first row.

    Pass it as `startprob=`. `coef` is (K, 1 + C), in the covariates' own units, with the intercept
    first. One state is the reference and has a row of zeros. That is the first, unless given values
    say otherwise. `levels` and `ridge` are as for `LogisticTransitions`.
    """

    covariates: Sequence[Key]
    coef: ArrayLike | None = None
    _: KW_ONLY
    levels: Mapping[Any, Sequence[Any]] | None = None
    ridge: float = 0

    _parameters = ("coef",)

    def _values(self) -> Parameters:
        """Return the given values, by the engine's names."""
        return {f"startprob_{name}": value for name, value in self._given().items()}

    def _described(self, columns: Columns) -> Described:
        """Return its fields of the engine's spec."""
        own, reference = self._spec(columns), 0
        if (coef := self._given().get("coef")) is not None and coef.ndim == 2:
            if coef.any(axis=1).all():
                raise ValueError(
                    "coef needs a row of zeros, for the first state or the cluster that the odds "
                    "are against: subtract the first row from every row"
                )
            reference = int(np.argmin(coef.any(axis=1)))
        links = {"covariates": {"startprob": own["covariates"]}, "slopes": own["slopes"]}
        family = {"kind": "Start", "links": links, "reference": reference}
        return {"start": {"name": "", "columns": [], "family": family}}
