"""Families whose log-densities are worked out in Python."""

import copy
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np

from .. import _checks as checks
from .._configured import defaults, public
from .._types import Described, Floats, Parameters
from ._base import Family

if TYPE_CHECKING:
    from typing_extensions import Self

DOMAINS = ("real", "location", "scale", "positive", "probability")

# The one parameter of a family whose state is more than arrays. It names a copy of the family.
KEY = "_key"


class Layout(NamedTuple):
    """What the engine is told of a family's parameters."""

    # The engine's `CustomParameter`s.
    parameters: list[Described]
    updates: bool = False
    pinned: bool = True

    @classmethod
    def of(
        cls, values: Parameters, domains: Mapping[str, str], by_state: list[str], updates: bool
    ) -> "Layout":
        """Lay out parameters that are like these values."""
        found = []
        for name, value in values.items():
            one = value[0] if name in by_state else value
            own = {"name": name, "shape": list(one.shape), "neutral": one.ravel().tolist()}
            found.append(
                own | {"by_state": name in by_state, "domain": domains.get(name, "unknown")}
            )
        return cls(found, updates, not by_state)


@public
class CustomFamily(Family):
    """The base of a family that you write. Each model works on copies of it.

    A subclass defines `log_density`, and any of these methods that it needs.

    - `update(X, weights)`, to be fitted. It sets its attributes to the values that maximise
      `(weights * log_density(X)).sum()`, for (N, K) weights. Starts come from it too, so its
      attributes may be unset or None at first.
    - `sample(states, rng)` gives an (N, D) draw for an array of N states, with a NumPy generator.
    - `cdf(X)` gives (N, K) or (N, K, D) probabilities, for residuals and forecast quantiles.
    - `mean()` gives the (K,) or (K, D) means, for forecast means and the order of the states.

    Attributes:
        domains: A dict from each parameter to "real", "location", "scale", "positive" or
            "probability". It allows acceleration, standard errors, `fixed`, `tied` and `bounds`,
            and a fit from given values without `update`. Each entry must be free to move by itself.
        discrete: Whether it emits whole numbers.
        n_parameters: The number of free parameters, if that is not how many floats `update` sets.
        n_features: The number of columns, for a model that streams or samples without a fit.
    """

    domains: Mapping[str, str] | None = None
    discrete: bool = False
    n_parameters: int | None = None
    n_features: int | None = None

    _kind: ClassVar[str | None] = "Custom"
    _is_copied_whole = True
    # What a fit found by trying `update`.
    _layout: Layout | None = None

    def log_density(self, X: Floats) -> Any:
        """Return the (N, K) log-density of each row in each state, where -inf rules it out.

        `X` is (N, D) floats, without the rows in which nothing is observed. They may be any of the
        data's rows, so each must be scored by itself.
        """
        raise NotImplementedError(f"{type(self).__name__} needs a method log_density(self, X)")

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the constructor's arguments that are kept as attributes of the same name."""
        kind: Any = type(self)
        return {name: vars(self)[name] for name in defaults(kind) if name in vars(self)}

    def __sklearn_clone__(self) -> "Self":
        return copy.deepcopy(self)

    def _with(self, **changes: Any) -> "Self":
        twin = copy.copy(self)
        vars(twin).update(changes)
        return twin

    def _title(self) -> str:
        return type(self).__name__

    def _attributes(self) -> dict[str, Any]:
        return vars(self)

    def _domains(self) -> dict[str, str]:
        if not isinstance(domains := {} if self.domains is None else self.domains, Mapping):
            raise TypeError(f"domains is {domains!r}: expected a dict by the parameters' names")
        return {
            name: checks.one_of(own, f"domains[{name!r}]", DOMAINS) for name, own in domains.items()
        }

    def _names(self) -> tuple[str, ...]:
        if self._layout is None:
            return tuple(self._domains())
        return tuple(each["name"] for each in self._layout.parameters)

    def _given(self) -> Parameters:
        values = ((name, self._attributes().get(name)) for name in self._names())
        found = {name: checks.floats(value, name) for name, value in values if value is not None}
        return {name: value for name, value in found.items() if value.size}

    def _holding(self, values: Parameters) -> "Self":
        return copy.deepcopy(self._with(**{name: values[name][()] for name in self._names()}))

    def _shares(self, name: str) -> bool:
        known = self._layout.parameters if self._layout else []
        return any(each["name"] == name and not each["by_state"] for each in known)

    def _width(self, state_axes: int = 1) -> int | None:
        return None if self.n_features is None else checks.whole(self.n_features, "n_features", 1)

    def _laid_out(self, states: int, width: int) -> Layout:
        """Return its layout. Until a fit has tried it, nothing shows that its states can move."""
        return self._layout or Layout.of(self._given(), self._domains(), [], False)

    def _start(self, X: Floats, weights: Floats) -> "Self":
        """Return a copy that suits a guess at the states."""
        twin = copy.deepcopy(self)
        if hasattr(twin, "update"):
            twin.update(X, weights)  # type: ignore[operator]
        return twin

    def _method(self, signature: str, purpose: str) -> Any:
        if not hasattr(self, name := signature.partition("(")[0]):
            raise ValueError(f"for {purpose}, {type(self).__name__} needs a method {signature}")
        return getattr(self, name)

    def _tails(self, X: Floats, states: int) -> tuple[Floats, Floats]:
        """Return the (N, K, D) probabilities at or below each value, and above it."""
        cdf = self._method("cdf(self, X)", "residuals and quantiles")
        below = shaped(cdf(X), (len(X), states, X.shape[1]), f"{type(self).__name__}.cdf")
        return below, 1 - below


def shaped(value: Any, shape: tuple[int, ...], source: str) -> Floats:
    """Return what a method gave as floats of this shape. A last axis of one may be left out."""
    is_ready = type(value) is np.ndarray and value.dtype == np.float64
    if value is None:
        raise ValueError(f"{source} returned None: expected an array of shape {shape}")
    array: Floats = value if is_ready else checks.floats(value, f"what {source} returns")
    if shape not in (array.shape, (*array.shape, 1)):
        raise ValueError(f"{source} returned shape {array.shape}: expected {shape}")
    return array.reshape(shape)


@public
class LogDensities(CustomFamily, kind="log-densities"):
    """K columns that are each state's log-density already.

    Columns that are named after the states are matched to them, and others are taken in order.
    A classifier's log-probabilities serve, less the logs of its classes' shares. -inf rules a state
    out, and a row of NaN is missing.
    """

    def log_density(self, X: Floats) -> Floats:
        """Return the rows themselves."""
        return X

    def _laid_out(self, states: int, width: int) -> Layout:
        if width != states:
            raise ValueError(f"got {width} columns of log-densities for {states} states")
        return Layout([])

    def _method(self, signature: str, purpose: str) -> Any:
        raise ValueError(f"log-densities are not a distribution of values, so give no {purpose}")
