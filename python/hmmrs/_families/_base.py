"""What every family has in common, and what it shares with a model of transitions."""

import copy
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, TypeAlias

from .. import _checks as checks
from .._configured import Configured, public
from .._types import Described, Floats, Key, Parameters

if TYPE_CHECKING:
    from typing_extensions import Self

# Gives the engine's columns for some covariates.
Columns: TypeAlias = Callable[[list[Key]], list[int]]


def slopes(ridge: float, covariates: list[Key], columns: Columns) -> Described:
    """Return the engine's `Slopes` for some covariates."""
    each = (columns([key]) for key in covariates)
    categories = sorted({(own[0], len(own)) for own in each if len(own) > 1})
    return {"ridge": checks.amount(ridge, "ridge"), "categories": categories}


class Component(Configured):
    """A part of a model with parameters. One named `x` is given as `x=`, and read as `x_`."""

    # The parameters, each with a first axis for the states.
    _parameters: ClassVar[tuple[str, ...]]
    _terms: list[str] | dict[str, list[str]] | None = None

    @property
    def terms_(self) -> Any:
        """The names of the last axis of the fitted coefficients. A level's is like "site=north".

        If several parameters have coefficients, it is a dict of such lists, by parameter.
        """
        if self._terms is None:
            raise AttributeError("terms_")
        return copy.deepcopy(self._terms)

    def _name_terms(self, terms: Callable[[str], list[str]]) -> None:
        """Set `terms_`, given a way to find those of a parameter."""
        linked = (name.removesuffix("_coef") for name in self._names() if name.endswith("coef"))
        found = {name: terms(name) for name in linked}
        self._terms = found if len(found) > 1 else next(iter(found.values()), None)

    def _options(self) -> Described:
        """Return the fields of the engine's variant, other than its columns and symbols."""
        return {}

    def _spec(self, columns: Columns, symbols: int = 0) -> Described:
        """Describe this to the engine, given a way to find the columns of covariates."""
        own = {"kind": self._kind, **self._options()}
        if self._is_linear:
            own["covariates"] = columns(self._sloped())
        if "ridge" in vars(self):
            own["slopes"] = slopes(vars(self)["ridge"], self._covariates(), columns)
        return own

    @property
    def _is_linear(self) -> bool:
        return "covariates" in vars(self)

    def _sloped(self) -> list[Key]:
        return checks.keys(vars(self)["covariates"], "covariates") if self._is_linear else []

    def _covariates(self) -> list[Key]:
        return list(dict.fromkeys([*self._sloped(), *self._measures().values()]))

    def _measures(self) -> dict[str, Key]:
        """Return those of the covariates that must be numbers, by the engine's field for each."""
        return {}

    def _names(self) -> tuple[str, ...]:
        return self._parameters

    def _given(self) -> Parameters:
        values = ((name, getattr(self, name)) for name in self._names())
        return {name: checks.floats(value, name) for name, value in values if value is not None}

    def _holding(self, values: Parameters) -> "Self":
        return self._with(**{name: values[name] for name in self._names()})

    def _states(self) -> int | None:
        """Return the number of states, if the given values show it."""
        shapes = (value.shape for name, value in self._given().items() if not self._shares(name))
        return next((shape[0] for shape in shapes if shape), None)

    def _shares(self, name: str) -> bool:
        return False

    def __getattr__(self, name: str) -> Floats:
        value = self._given().get(name[:-1]) if name.endswith("_") and name[0] != "_" else None
        if value is None:
            raise AttributeError(f"this {type(self).__name__} has no {name}")
        value.flags.writeable = False
        return value


@public
class Family(Component):
    """A distribution for what each state emits.

    A parameter `x` is given as `x=`, and read from a fitted family as `x_`. A parameter of each
    column has shape (K, D), or (K,) for one column. States are sorted by the mean of the first
    column, unless something else tells them apart.
    """

    def _innermost(self) -> "Family":
        return self

    def _width(self, state_axes: int = 1) -> int | None:
        """Return the number of columns, if the given values show it."""
        shape = next(
            (value.shape[state_axes:] for value in self._given().values() if value.ndim), None
        )
        return None if shape is None else shape[0] if shape else 1


def require_family(value: Any, name: str) -> Family:
    """Return `value`, if it is an instance of a family."""
    if not isinstance(value, Family):
        raise TypeError(f"{name} is {value!r}: expected a family, such as hmmrs.Gaussian()")
    if value._kind is None:
        raise TypeError(
            f"{name} is a {type(value).__name__}: to write a family in Python, subclass "
            "hmmrs.CustomFamily"
        )
    return value
