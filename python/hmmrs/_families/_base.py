"""What every family has in common."""

from typing import TYPE_CHECKING, Any, ClassVar

from .. import _checks as checks
from .._configured import Configured
from .._types import Floats, Key, Parameters

if TYPE_CHECKING:
    from typing_extensions import Self


class Family(Configured):
    """A distribution for what each state emits.

    A parameter `x` is given as `x=`, and read from a fitted family as `x_`. A parameter of each
    column has shape (K, D), or (K,) for one column. States are sorted by the mean of the first
    column, unless something else tells them apart.
    """

    # The parameters. The first has an axis for the states and then one for the columns.
    _parameters: ClassVar[tuple[str, ...]]

    def _spec(self, columns: dict[Key, int], symbols: int) -> dict[str, Any]:
        """Describe the family to the engine, given where each key's column is."""
        return {"kind": next(filter(_is_built_in, type(self).__mro__)).__name__}

    def _names(self) -> tuple[str, ...]:
        return self._parameters

    def _given(self) -> Parameters:
        values = ((name, getattr(self, name)) for name in self._names())
        return {name: checks.floats(value, name) for name, value in values if value is not None}

    def _holding(self, values: Parameters) -> "Self":
        return self._with(**{name: values[name] for name in self._names()})

    def _innermost(self) -> "Family":
        return self

    def _covariates(self) -> list[Key]:
        return []

    def _states(self) -> int | None:
        """Return the number of states, if the given values show it."""
        shapes = (value.shape for name, value in self._given().items() if not self._shares(name))
        return next((shape[0] for shape in shapes if shape), None)

    def _shares(self, name: str) -> bool:
        return False

    def _width(self, state_axes: int = 1) -> int | None:
        """Return the number of columns, if the given values show it."""
        shape = next(
            (value.shape[state_axes:] for value in self._given().values() if value.ndim), None
        )
        return None if shape is None else shape[0] if shape else 1

    def __getattr__(self, name: str) -> Floats:
        value = self._given().get(name[:-1]) if name.endswith("_") and name[0] != "_" else None
        if value is None:
            raise AttributeError(f"this {type(self).__name__} has no {name}")
        value.flags.writeable = False
        return value


def _is_built_in(kind: type) -> bool:
    return kind.__module__.startswith("hmmrs.")


def require_family(value: Any, name: str) -> Family:
    """Return `value`, if it is an instance of a family."""
    if not isinstance(value, Family):
        raise TypeError(f"{name} is {value!r}: expected a family, such as hmmrs.Gaussian()")
    if next(filter(_is_built_in, type(value).__mro__)) is Family:
        raise TypeError(
            f"{name} is a {type(value).__name__}, but a family cannot be written in Python: use a "
            "built-in one, or pass your own log-densities to hmmrs.inference"
        )
    return value
