"""Continuous values that are not normal."""

from typing import Literal

from numpy.typing import ArrayLike

from .. import _checks as checks
from .._configured import constructor
from .._types import Described, Parameters
from ._base import Family
from ._joint import JointTails


@constructor(kw_only=True)
class Exponential(Family, kind="Exponential"):
    """Waiting times, with `rates`: the reciprocals of the means."""

    rates: ArrayLike | None = None

    _parameters = ("rates",)


@constructor(kw_only=True)
class _Positive(Family):
    """A family of positive values. `zero_prob="fit"`, or values of it, allows exact zeros too."""

    zero_prob: ArrayLike | Literal["fit"] | None = None

    def _options(self) -> Described:
        return {"zero_inflated": self.zero_prob is not None}

    def _names(self) -> tuple[str, ...]:
        return self._parameters if self.zero_prob is None else (*self._parameters, "zero_prob")

    def _given(self) -> Parameters:
        if not isinstance(self.zero_prob, str):
            return super()._given()
        checks.one_of(self.zero_prob, "zero_prob", ("fit", None))
        return self._with(zero_prob=None)._given()


@constructor(kw_only=True)
class Gamma(_Positive, kind="Gamma"):
    """Positive, skewed values, with `means` and `sds`. `zero_prob="fit"` allows zeros."""

    means: ArrayLike | None = None
    sds: ArrayLike | None = None

    _parameters = ("means", "sds")


@constructor(kw_only=True)
class LogNormal(_Positive, kind="LogNormal"):
    """Values whose logs have `log_means` and `log_sds`. `zero_prob="fit"` allows zeros."""

    log_means: ArrayLike | None = None
    log_sds: ArrayLike | None = None

    _parameters = ("log_means", "log_sds")


@constructor(kw_only=True)
class Weibull(_Positive, kind="Weibull"):
    """Lifetimes, with `shapes` and `scales`. `zero_prob="fit"` allows zeros."""

    shapes: ArrayLike | None = None
    scales: ArrayLike | None = None

    _parameters = ("shapes", "scales")


@constructor(kw_only=True)
class Beta(_Positive, kind="Beta"):
    """Proportions, with `alphas` and `betas`. `zero_prob="fit"` allows zeros."""

    alphas: ArrayLike | None = None
    betas: ArrayLike | None = None

    _parameters = ("alphas", "betas")


@constructor(kw_only=True)
class StudentT(JointTails, kind="StudentT"):
    """Heavy-tailed values, with `locs`, `scales` and degrees of freedom `dfs`.

    By default the columns are independent. `covariance_type="full"` is the multivariate t: `dfs` is
    (K,), and `scales` holds (K, D, D) scale matrices, in squared units. `"tied"` has one of (D, D).
    """

    covariance_type: Literal["diag", "full", "tied"] = "diag"
    locs: ArrayLike | None = None
    scales: ArrayLike | None = None
    dfs: ArrayLike | None = None

    _parameters = ("locs", "scales", "dfs")


@constructor(kw_only=True)
class VonMises(Family, kind="VonMises"):
    """Angles in radians, with `means` and `concentrations`."""

    means: ArrayLike | None = None
    concentrations: ArrayLike | None = None

    _parameters = ("means", "concentrations")
