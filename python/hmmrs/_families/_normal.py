"""Normal values, with constant or regressed means."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY
from typing import Any, Literal

from numpy.typing import ArrayLike

from .. import _checks as checks
from .._configured import constructor
from .._types import Described, Key
from ._base import Family
from ._linkable import Linkable

CovarianceType = Literal["diag", "full", "tied", "spherical"]


class _Covariant(Family):
    """The options that the Gaussian families share."""

    covariance_type: CovarianceType
    min_variance: float | Literal["auto"]

    def _options(self) -> Described:
        kinds = ("diag", "full", "tied", "spherical")
        floor = self.min_variance
        return {
            "covariance": checks.one_of(self.covariance_type, "covariance_type", kinds),
            "min_variance": None if floor == "auto" else checks.amount(floor, "min_variance"),
        }

    def _shares(self, name: str) -> bool:
        return name == "covars" and self.covariance_type == "tied"


@constructor()
class Gaussian(_Covariant, Linkable, kind="Gaussian"):
    """Normal values, with `means` (K, D) and variances `covars`.

    `covars` is (K, D) for `"diag"`, (K, D, D) for `"full"`, (D, D) for `"tied"` and (K,) for
    `"spherical"`. `min_variance="auto"` takes a floor from each column's resolution.
    """

    covariance_type: CovarianceType = "diag"
    _: KW_ONLY
    means: ArrayLike | None = None
    covars: ArrayLike | None = None
    min_variance: float | Literal["auto"] = "auto"
    means_coef: ArrayLike | None = None
    covars_coef: ArrayLike | None = None

    _parameters = ("means", "covars")

    def _width(self, state_axes: int = 1) -> int | None:
        return (
            None if self.means is None and self.means_coef is None else super()._width(state_axes)
        )


@constructor()
class Regression(_Covariant, kind="Regression"):
    """Normal values whose means are linear in `lags` earlier rows and in `covariates`.

    `coef` is (K, D, P): the intercept, then all D columns at lag 1, at lag 2 and so on, then the
    covariates, as `terms_` names them. `covars` is as for `Gaussian`.

    `centred=True` is Hamilton's form. The first entry of `coef` and the covariates then make a
    state's mean, and each lag enters less the mean of its own row, in that row's state.

    A text or categorical covariate has a term for each level but the first. Its levels are those in
    the data, sorted or in the order of its type, unless `levels` lists them by covariate. `ridge`
    draws the slopes toward zero.
    """

    lags: int = 0
    covariates: Sequence[Key] = ()
    _: KW_ONLY
    levels: Mapping[Any, Sequence[Any]] | None = None
    ridge: float = 0
    intercept: bool = True
    centred: bool = False
    covariance_type: CovarianceType = "diag"
    coef: ArrayLike | None = None
    covars: ArrayLike | None = None
    min_variance: float | Literal["auto"] = "auto"

    _parameters = ("coef", "covars")

    def _options(self) -> Described:
        return super()._options() | {
            "lags": checks.whole(self.lags, "lags"),
            "intercept": bool(checks.one_of(self.intercept, "intercept", (True, False))),
            "centred": bool(checks.one_of(self.centred, "centred", (True, False))),
        }

    def _width(self, state_axes: int = 1) -> int | None:
        coef = self._given().get("coef")
        if coef is None:
            return None
        return int(coef.shape[state_axes]) if coef.ndim == state_axes + 2 else 1
