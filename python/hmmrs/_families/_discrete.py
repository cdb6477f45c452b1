"""Symbols and counts."""

from collections.abc import Sequence
from dataclasses import KW_ONLY
from typing import Any, Literal

from numpy.typing import ArrayLike

from .. import _checks as checks
from .._configured import constructor
from .._types import Described, Parameters
from ._base import Columns, Family

Unknown = Literal["raise", "missing", "rare"]


@constructor()
class Categorical(Family, kind="Categorical"):
    """One column of symbols: numbers, text or anything hashable.

    `emissionprob` is (K, M), with columns in the order of `symbols`. Without `symbols` they are
    sorted from the data, or 0..M-1 beside a given table. `unknown` says what a new symbol is: an
    error, a missing value, or `"rare"`: a last column learned from the symbols seen once.
    """

    _: KW_ONLY
    emissionprob: ArrayLike | None = None
    symbols: Sequence[Any] | None = None
    unknown: Unknown = "raise"

    _parameters = ("emissionprob",)

    @property
    def symbols_(self) -> Sequence[Any] | None:
        """The symbols, in the order of the columns of `emissionprob_`."""
        return self.symbols

    def _spec(self, columns: Columns, symbols: int = 0) -> Described:
        return {"kind": self._kind, "symbols": symbols}

    def _given(self) -> Parameters:
        checks.not_too_long(self.symbols, "symbols")
        return super()._given()

    def _width(self, state_axes: int = 1) -> int | None:
        return 1


@constructor(kw_only=True)
class Poisson(Family, kind="Poisson"):
    """Counts, with `rates`."""

    rates: ArrayLike | None = None

    _parameters = ("rates",)


@constructor(kw_only=True)
class NegativeBinomial(Family, kind="NegativeBinomial"):
    """Counts with `means`, whose variance is `means + dispersions * means**2`."""

    means: ArrayLike | None = None
    dispersions: ArrayLike | None = None

    _parameters = ("means", "dispersions")


def _trials(n_trials: int) -> int:
    if checks.whole(n_trials, "n_trials", 1) >= 2**32:
        raise ValueError(f"n_trials is {n_trials}: the limit is 2**32 - 1")
    return int(n_trials)


@constructor(kw_only=True)
class Bernoulli(Family, kind="Bernoulli"):
    """Zeros and ones, with the `probs` of a one."""

    probs: ArrayLike | None = None

    _parameters = ("probs",)

    def _options(self) -> Described:
        return {"kind": "Binomial", "trials": 1}


@constructor()
class Binomial(Family, kind="Binomial"):
    """Successes in `n_trials`, with `probs`."""

    n_trials: int
    _: KW_ONLY
    probs: ArrayLike | None = None

    _parameters = ("probs",)

    def _options(self) -> Described:
        return {"trials": _trials(self.n_trials)}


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
