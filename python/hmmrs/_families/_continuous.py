"""Continuous values that are not normal."""

from typing import Any, Literal

from numpy.typing import ArrayLike

from .. import _checks as checks
from .._configured import constructor
from .._types import Key, Parameters
from ._base import Family


@constructor(eq=False, repr=False, kw_only=True)
class Exponential(Family):
    """Waiting times, with `rates`: the reciprocals of the means."""

    rates: ArrayLike | None = None

    _parameters = ("rates",)


@constructor(eq=False, repr=False, kw_only=True)
class _Positive(Family):
    """A family of positive values. `zero_prob="fit"`, or values of it, allows exact zeros too."""

    zero_prob: ArrayLike | Literal["fit"] | None = None

    def _spec(self, columns: dict[Key, int], symbols: int) -> dict[str, Any]:
        return super()._spec(columns, symbols) | {"zero_inflated": self.zero_prob is not None}

    def _names(self) -> tuple[str, ...]:
        return self._parameters if self.zero_prob is None else (*self._parameters, "zero_prob")

    def _given(self) -> Parameters:
        if not isinstance(self.zero_prob, str):
            return super()._given()
        checks.one_of(self.zero_prob, "zero_prob", ("fit", None))
        return self._with(zero_prob=None)._given()


@constructor(eq=False, repr=False, kw_only=True)
class Gamma(_Positive):
    """Positive, skewed values, with `means` and `sds`. `zero_prob="fit"` allows zeros."""

    means: ArrayLike | None = None
    sds: ArrayLike | None = None

    _parameters = ("means", "sds")


@constructor(eq=False, repr=False, kw_only=True)
class LogNormal(_Positive):
    """Values whose logs have `log_means` and `log_sds`. `zero_prob="fit"` allows zeros."""

    log_means: ArrayLike | None = None
    log_sds: ArrayLike | None = None

    _parameters = ("log_means", "log_sds")


@constructor(eq=False, repr=False, kw_only=True)
class Weibull(_Positive):
    """Lifetimes, with `shapes` and `scales`. `zero_prob="fit"` allows zeros."""

    shapes: ArrayLike | None = None
    scales: ArrayLike | None = None

    _parameters = ("shapes", "scales")


@constructor(eq=False, repr=False, kw_only=True)
class Beta(_Positive):
    """Proportions, with `alphas` and `betas`. `zero_prob="fit"` allows zeros."""

    alphas: ArrayLike | None = None
    betas: ArrayLike | None = None

    _parameters = ("alphas", "betas")


@constructor(eq=False, repr=False, kw_only=True)
class StudentT(Family):
    """Heavy-tailed values, with `locs`, `scales` and degrees of freedom `dfs`."""

    locs: ArrayLike | None = None
    scales: ArrayLike | None = None
    dfs: ArrayLike | None = None

    _parameters = ("locs", "scales", "dfs")


@constructor(eq=False, repr=False, kw_only=True)
class VonMises(Family):
    """Angles in radians, with `means` and `concentrations`."""

    means: ArrayLike | None = None
    concentrations: ArrayLike | None = None

    _parameters = ("means", "concentrations")
