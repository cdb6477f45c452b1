"""Mixtures of another family."""

from dataclasses import KW_ONLY
from typing import TYPE_CHECKING, Any

from numpy.typing import ArrayLike

from .. import _checks as checks
from .._configured import constructor
from .._types import Described, Key, Parameters
from ._base import Columns, Family, require_family

if TYPE_CHECKING:
    from typing_extensions import Self


@constructor()
class Mixture(Family, kind="Mixture"):
    """A mixture of `n_mix` distributions of one family in each state.

    `weights` is (K, n_mix). The family's parameters gain that second axis, and a tied covariance is
    (K, D, D), shared within a state.
    """

    family: Family
    n_mix: int = 2
    _: KW_ONLY
    weights: ArrayLike | None = None

    _parameters = ("weights",)

    @property
    def _inner(self) -> Family:
        return require_family(self.family, "Mixture's family")

    @property
    def terms_(self) -> Any:
        """The names of the last axis of a regression's `coef_`."""
        return self._inner.terms_

    def _spec(self, columns: Columns, symbols: int = 0) -> Described:
        inner, count = self._inner._spec(columns, symbols), checks.whole(self.n_mix, "n_mix", 1)
        return {"kind": self._kind, "family": inner, "components": count}

    def _names(self) -> tuple[str, ...]:
        return (*self._inner._names(), "weights")

    def _given(self) -> Parameters:
        own = {} if self.weights is None else {"weights": checks.floats(self.weights, "weights")}
        return self._inner._given() | own

    def _holding(self, values: Parameters) -> "Self":
        return self._with(family=self._inner._holding(values), weights=values["weights"])

    def _innermost(self) -> Family:
        return self._inner._innermost()

    def _covariates(self) -> list[Key]:
        return self._inner._covariates()

    def _width(self, state_axes: int = 1) -> int | None:
        return self._inner._width(state_axes + 1)
