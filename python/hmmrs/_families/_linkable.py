"""What a family of independent columns may have besides its law: covariates, and inflation."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Literal

from numpy.typing import ArrayLike

from .. import _checks as checks
from .._configured import constructor
from .._types import Described, Key, Parameters
from ._base import Columns, Family, slopes


@constructor(kw_only=True)
class Linkable(Family):
    """A family whose parameters may depend on `covariates`, each through its usual link.

    A list of covariates is for the first parameter, and a dict gives lists by name. Parameter `x`
    is then `x_coef`, with a last axis for the intercept and the slopes, which `terms_` names.
    `offset` is a column that is added to the first parameter's predictor, and `ridge` draws the
    slopes toward zero. Categories and `levels` are as for `Regression`.
    """

    covariates: Sequence[Key] | Mapping[str, Sequence[Key]] = ()
    offset: Key | None = None
    ridge: float = 0
    levels: Mapping[Any, Sequence[Any]] | None = None

    # The chances of values that it may inflate.
    _inflatable: ClassVar[tuple[str, ...]] = ()

    def _linked(self) -> dict[str, list[Key]]:
        """Return the covariates of each parameter that has coefficients."""
        if not isinstance(self.covariates, Mapping):
            is_blank = type(self.covariates) is tuple and not self.covariates
            own = [] if is_blank else checks.keys(self.covariates, "covariates")
            return {self._parameters[0]: own} if own else {}
        allowed = self._parameters + self._inflatable
        return {
            checks.one_of(name, "a key of covariates", allowed): checks.keys(own, "covariates")
            for name, own in self.covariates.items()
        }

    def _measures(self) -> dict[str, Key]:
        if self.offset is None:
            return {}
        if len(found := checks.keys(self.offset, "offset")) != 1:
            raise ValueError(f"offset is {self.offset!r}: expected one column's name or position")
        return {"offset": found[0]}

    def _inflated(self) -> tuple[str, ...]:
        """Return the names of the inflated chances that it has."""
        return tuple(
            name
            for name in self._inflatable
            if getattr(self, name) is not None or name in self._linked()
        )

    @property
    def _is_linear(self) -> bool:
        return bool(self._linked() or self._measures())

    def _sloped(self) -> list[Key]:
        return [key for own in self._linked().values() for key in own]

    def _names(self) -> tuple[str, ...]:
        inflated = self._inflated()
        if not self._is_linear:
            return self._parameters + inflated
        # The log odds of a zero and of a one are both against the rest, so neither is plain.
        linked = {*self._linked(), *(inflated if len(inflated) > 1 else ())}
        return tuple(name + "_coef" * (name in linked) for name in self._parameters + inflated)

    def _given(self) -> Parameters:
        names, found = self._names(), {}
        for plain in self._parameters + self._inflatable:
            for name in (plain, f"{plain}_coef"):
                if (value := getattr(self, name)) is None:
                    continue
                if name in self._inflatable and isinstance(value, str):
                    checks.one_of(value, name, ("fit", None))
                elif name in names:
                    found[name] = checks.floats(value, name)
                elif name == plain:
                    raise ValueError(f"{name} has coefficients here: give {name}_coef instead")
                else:
                    raise ValueError(f"{name} is given, but covariates has none for {plain}")
        return found

    def _spec(self, columns: Columns, symbols: int = 0) -> Described:
        law, linked = self._law(symbols), self._linked()
        keys = self._sloped()
        if checks.amount(self.ridge, "ridge") and not keys:
            raise ValueError("ridge acts on slopes, and there are none: give covariates too")
        if not self._is_linear:
            return law
        links: Described = {name: columns([key]) for name, key in self._measures().items()}
        for name, own in links.items():
            if len(own) != 1:
                raise ValueError(f"the column of the {name} must hold numbers, not categories")
            links[name] = own[0]
        links["covariates"] = {name: columns(own) for name, own in linked.items()}
        links["slopes"] = slopes(self.ridge, keys, columns)
        return {"kind": "Linked", "law": law, "links": links}

    def _law(self, symbols: int) -> Described:
        """Describe this to the engine as it would be without covariates."""
        return {"kind": self._kind, **self._options()}

    def _width(self, state_axes: int = 1) -> int | None:
        for name, value in self._given().items():
            if value.ndim:
                shape = value.shape[state_axes : -1 if name.endswith("_coef") else None]
                return shape[0] if shape else 1
        return None


@constructor(kw_only=True)
class Inflatable(Linkable):
    """A family in which `zero_prob="fit"`, or values of it, gives zero a chance of its own."""

    zero_prob: ArrayLike | Literal["fit"] | None = None
    zero_prob_coef: ArrayLike | None = None

    _inflatable: ClassVar[tuple[str, ...]] = ("zero_prob",)
