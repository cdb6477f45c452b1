"""Transitions in continuous time."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from .. import _checks as checks
from .._configured import constructor
from .._data.alphabet import Alphabet
from .._types import Described, Floats, Key, Parameters
from .base import TransitionModel

if TYPE_CHECKING:
    from typing_extensions import Self

# How far a given diagonal may be from minus its row's sum, as that of a printed matrix is.
_ROUNDING = 0.01


@constructor()
class ContinuousTransitions(TransitionModel, kind="Continuous"):
    """Moves that can happen at any instant, for rows at irregular times. It needs `time=`.

    Args:
        intensities: (K, K) rates of moving from row to column, per `unit`. The diagonal is zeros,
            or minus the rest of its row. Any other zero is structural.
        covariates: Columns whose values at one row scale the intensities until the next, by
            `exp(coef @ (x - origin))`.
        exact: Absorbing states, such as death, that are entered at the very time of their row.
        unit: The length of time that rates are per. By default, 1 for numbers and a day for dates.
        coef: (K, K, C) logs of hazard ratios, with no intercept.
        origin: The value of each term at which `intensities` hold. By default zeros, unless a fit
            finds a covariate so far from zero that they would overflow there.
        levels: As for `Regression`.
        ridge: As for `LogisticTransitions`.
    """

    intensities: ArrayLike | None = None
    covariates: Sequence[Key] = ()
    exact: Sequence[Any] = ()
    unit: Any = None
    _: KW_ONLY
    coef: ArrayLike | None = None
    origin: ArrayLike | None = None
    levels: Mapping[Any, Sequence[Any]] | None = None
    ridge: float = 0

    _parameters = ("intensities", "coef")

    @property
    def intensities_(self) -> Floats:
        """The (K, K) intensities, with rows that sum to 0."""
        found = _generator(self.__getattr__("intensities_"))
        found.flags.writeable = False
        return found

    def _names(self) -> tuple[str, ...]:
        if self.coef is not None and not self._covariates():
            raise ValueError("coef needs covariates=")
        return self._parameters if self._covariates() else self._parameters[:1]

    def _given(self) -> Parameters:
        given = super()._given()
        rates = given.get("intensities")
        if rates is not None and rates.ndim == 2 and len(rates) == rates.shape[1]:
            diagonal = rates.diagonal().copy()
            np.fill_diagonal(rates, 0)
            if diagonal.any() and not np.allclose(-diagonal, rates.sum(axis=1), _ROUNDING, 0):
                raise ValueError(
                    "intensities are rates, not probabilities: the diagonal must be zeros, or "
                    "make each row sum to 0"
                )
        return given

    def _holding(self, values: Parameters) -> "Self":
        return super()._holding(values | {"intensities": _generator(values["intensities"])})

    def _options(self) -> Described:
        origin = () if self.origin is None else self.origin
        return {"origin": checks.floats(origin, "origin").ravel().tolist()}

    def _listed(self) -> list[Any]:
        """Return the exact states as they were given, of which there may be just one."""
        if isinstance(self.exact, Iterable) and not isinstance(self.exact, str):
            return list(self.exact)
        return [] if self.exact is None else [self.exact]

    def _exact(self, states: Alphabet) -> list[int]:
        """Return their numbers. They go by label, or by number where the labels are text."""
        listed = self._listed()
        are_numbers = not any(isinstance(state, str) for state in listed)
        if are_numbers and all(isinstance(label, str) for label in states.symbols):
            states = Alphabet(range(states.size), name="states")
        return [states.index(state, "exact") for state in listed]


def _generator(rates: Floats) -> Floats:
    found: Floats = rates - np.diag(rates.sum(axis=1))
    return found
