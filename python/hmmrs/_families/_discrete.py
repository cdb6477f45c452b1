"""Symbols and counts."""

from collections.abc import Sequence
from dataclasses import KW_ONLY
from typing import Any, Literal

from numpy.typing import ArrayLike

from .. import _checks as checks
from .._configured import constructor
from .._types import Described, Key, Parameters
from ._base import Family
from ._linkable import Inflatable, Linkable

Unknown = Literal["raise", "missing", "rare"]


@constructor()
class Categorical(Linkable, kind="Categorical"):
    """One column of symbols: numbers, text or anything hashable.

    `emissionprob` is (K, M), with columns in the order of `symbols`. Without `symbols` they are
    sorted from the data, or 0..M-1 beside a given table. `unknown` says what a new symbol is: an
    error, a missing value, or `"rare"`: a last column learned from the symbols seen once.

    With `covariates`, `emissionprob_coef` is (K, M, 1 + C): the log odds of each symbol against the
    first, whose own are zero.
    """

    _: KW_ONLY
    emissionprob: ArrayLike | None = None
    symbols: Sequence[Any] | None = None
    unknown: Unknown = "raise"
    emissionprob_coef: ArrayLike | None = None

    _parameters = ("emissionprob",)

    @property
    def symbols_(self) -> Sequence[Any] | None:
        """The symbols, in the order of the columns of `emissionprob_`."""
        return self.symbols

    def _law(self, symbols: int) -> Described:
        if self.unknown == "rare" and self._is_linear:
            raise ValueError(
                'unknown="rare" has no log odds to learn from covariates: use unknown="missing"'
            )
        return {"kind": self._kind, "symbols": symbols}

    def _given(self) -> Parameters:
        checks.not_too_long(self.symbols, "symbols")
        return super()._given()

    def _listed(self) -> int | None:
        """Return the number of codes, if the given values show it."""
        for name, value in self._given().items():
            if value.ndim > (axis := int(name.endswith("_coef"))):
                return int(value.shape[-1 - axis])
        return None

    def _width(self, state_axes: int = 1) -> int | None:
        return 1


@constructor(kw_only=True)
class _Count(Inflatable):
    """A family of counts. `zero_prob="fit"`, or values of it, adds zeros to those of its law."""

    def _options(self) -> Described:
        return {"kind": f"ZeroInflated{self._kind}"} if self._inflated() else {}


@constructor(kw_only=True)
class Poisson(_Count, kind="Poisson"):
    """Counts, with `rates`. `zero_prob="fit"` adds a chance of extra zeros."""

    rates: ArrayLike | None = None
    rates_coef: ArrayLike | None = None

    _parameters = ("rates",)


@constructor(kw_only=True)
class NegativeBinomial(_Count, kind="NegativeBinomial"):
    """Counts with `means`, whose variance is `means + dispersions * means**2`.

    `zero_prob="fit"` adds a chance of extra zeros.
    """

    means: ArrayLike | None = None
    dispersions: ArrayLike | None = None
    means_coef: ArrayLike | None = None
    dispersions_coef: ArrayLike | None = None

    _parameters = ("means", "dispersions")


def _trials(n_trials: int) -> int:
    if checks.whole(n_trials, "n_trials", 1) >= 2**32:
        raise ValueError(f"n_trials is {n_trials}: the limit is 2**32 - 1")
    return int(n_trials)


@constructor(kw_only=True)
class Bernoulli(Linkable, kind="Bernoulli"):
    """Zeros and ones, with the `probs` of a one."""

    probs: ArrayLike | None = None
    probs_coef: ArrayLike | None = None

    _parameters = ("probs",)

    def _options(self) -> Described:
        return {"kind": "Binomial", "trials": 1}


@constructor()
class Binomial(Linkable, kind="Binomial"):
    """Successes in `n_trials`, with `probs`. A name for `n_trials` is a column of them."""

    n_trials: int | str
    _: KW_ONLY
    probs: ArrayLike | None = None
    probs_coef: ArrayLike | None = None

    _parameters = ("probs",)

    def _options(self) -> Described:
        return {"trials": 1 if isinstance(self.n_trials, str) else _trials(self.n_trials)}

    def _measures(self) -> dict[str, Key]:
        own = {"trials": str(self.n_trials)} if isinstance(self.n_trials, str) else {}
        return super()._measures() | own


@constructor()
class Multinomial(Family, kind="Multinomial"):
    """Rows of counts given their total, with `probs` (K, D) that sum to one in each state.

    Totals may differ between rows. `n_trials` is the total of sampled and forecast rows: by default
    the mean total of the training rows, or 1 before a fit.
    """

    n_trials: int | None = None
    _: KW_ONLY
    probs: ArrayLike | None = None

    _parameters = ("probs",)

    def _options(self) -> Described:
        return {"trials": _trials(1 if self.n_trials is None else self.n_trials)}
