"""Continuous values that are not normal."""

from dataclasses import KW_ONLY
from typing import Literal

from numpy.typing import ArrayLike

from .._configured import constructor
from .._types import Described
from ._joint import JointTails
from ._linkable import Inflatable, Linkable


@constructor(kw_only=True)
class Exponential(Linkable, kind="Exponential"):
    """Waiting times, with `rates`: the reciprocals of the means."""

    rates: ArrayLike | None = None
    rates_coef: ArrayLike | None = None

    _parameters = ("rates",)


@constructor(kw_only=True)
class _Positive(Inflatable):
    """A family of positive values. `zero_prob="fit"`, or values of it, allows exact zeros too."""

    def _options(self) -> Described:
        return {"zero_inflated": "zero_prob" in self._inflated()}


@constructor(kw_only=True)
class Gamma(_Positive, kind="Gamma"):
    """Positive, skewed values, with `means` and `sds`. `zero_prob="fit"` allows zeros."""

    means: ArrayLike | None = None
    sds: ArrayLike | None = None
    means_coef: ArrayLike | None = None
    sds_coef: ArrayLike | None = None

    _parameters = ("means", "sds")


@constructor(kw_only=True)
class LogNormal(_Positive, kind="LogNormal"):
    """Values whose logs have `log_means` and `log_sds`. `zero_prob="fit"` allows zeros."""

    log_means: ArrayLike | None = None
    log_sds: ArrayLike | None = None
    log_means_coef: ArrayLike | None = None
    log_sds_coef: ArrayLike | None = None

    _parameters = ("log_means", "log_sds")


@constructor(kw_only=True)
class Weibull(_Positive, kind="Weibull"):
    """Lifetimes, with `shapes` and `scales`. `zero_prob="fit"` allows zeros."""

    shapes: ArrayLike | None = None
    scales: ArrayLike | None = None
    shapes_coef: ArrayLike | None = None
    scales_coef: ArrayLike | None = None

    _parameters = ("scales", "shapes")


@constructor(kw_only=True)
class Beta(_Positive, kind="Beta"):
    """Proportions, with `alphas` and `betas`. `zero_prob="fit"` allows zeros; `one_prob`, ones."""

    alphas: ArrayLike | None = None
    betas: ArrayLike | None = None
    alphas_coef: ArrayLike | None = None
    betas_coef: ArrayLike | None = None
    one_prob: ArrayLike | Literal["fit"] | None = None
    one_prob_coef: ArrayLike | None = None

    _parameters = ("alphas", "betas")
    _inflatable = ("zero_prob", "one_prob")

    def _options(self) -> Described:
        kind = "OneInflatedBeta" if "one_prob" in self._inflated() else "Beta"
        return super()._options() | {"kind": kind}


@constructor()
class StudentT(JointTails, kind="StudentT"):
    """Heavy-tailed values, with `locs`, `scales` and degrees of freedom `dfs`.

    By default the columns are independent. `covariance_type="full"` is the multivariate t: `dfs` is
    (K,), and `scales` holds (K, D, D) scale matrices, in squared units. `"tied"` has one of (D, D).
    """

    covariance_type: Literal["diag", "full", "tied"] = "diag"
    _: KW_ONLY
    locs: ArrayLike | None = None
    scales: ArrayLike | None = None
    dfs: ArrayLike | None = None
    locs_coef: ArrayLike | None = None
    scales_coef: ArrayLike | None = None
    dfs_coef: ArrayLike | None = None

    _parameters = ("locs", "scales", "dfs")


@constructor(kw_only=True)
class VonMises(Linkable, kind="VonMises"):
    """Angles in radians, with `means` and `concentrations`."""

    means: ArrayLike | None = None
    concentrations: ArrayLike | None = None
    means_coef: ArrayLike | None = None
    concentrations_coef: ArrayLike | None = None

    _parameters = ("means", "concentrations")
