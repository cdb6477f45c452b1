"""Models of one family, which take its arguments and show its attributes directly."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, field
from typing import Any, Literal

from numpy.typing import ArrayLike

from .._configured import constructor
from .._families import Categorical, CovarianceType, Family, Gaussian, Mixture, Poisson, Unknown
from .._types import Array, Floats
from .hmm import HMM


@constructor()
class _Preset(HMM):
    """A model that builds its own emissions."""

    emissions: None = field(default=None, init=False)


@constructor(kw_only=True)
class CategoricalHMM(_Preset, kind="categorical-model"):
    """An `HMM` of `Categorical` symbols. See those two for the arguments."""

    emissionprob: ArrayLike | None = None
    symbols: Sequence[Any] | None = None
    unknown: Unknown = "raise"

    def _emissions(self) -> Family:
        return Categorical(
            emissionprob=self.emissionprob, symbols=self.symbols, unknown=self.unknown
        )

    @property
    def emissionprob_(self) -> Floats:
        """The (K, M) probabilities of the symbols, with a last column if `unknown="rare"`."""
        return self._ready().parameters["emissionprob"]

    @property
    def symbols_(self) -> Array:
        """The symbols, in the order of the columns of `emissionprob_`."""
        (alphabet,) = self._ready().schema.alphabets.values()
        return alphabet.array[: len(alphabet.symbols)]


@constructor()
class GaussianHMM(_Preset, kind="gaussian-model"):
    """An `HMM` of `Gaussian` values. See those two for the arguments."""

    covariance_type: CovarianceType = "diag"
    _: KW_ONLY
    means: ArrayLike | None = None
    covars: ArrayLike | None = None
    min_variance: float | Literal["auto"] = "auto"

    def _emissions(self) -> Family:
        return _gaussian(self)

    @property
    def means_(self) -> Floats:
        """The (K, D) means."""
        return self._ready().parameters["means"]

    @property
    def covars_(self) -> Floats:
        """The variances: (K, D), (K, D, D), (D, D) or (K,), by `covariance_type`."""
        return self._ready().parameters["covars"]


@constructor()
class GMMHMM(_Preset, kind="gaussian-mixture-model"):
    """An `HMM` of a `Mixture` of `Gaussian` values. See those three for the arguments."""

    n_mix: int = 2
    covariance_type: CovarianceType = "diag"
    _: KW_ONLY
    weights: ArrayLike | None = None
    means: ArrayLike | None = None
    covars: ArrayLike | None = None
    min_variance: float | Literal["auto"] = "auto"

    def _emissions(self) -> Family:
        return Mixture(_gaussian(self), self.n_mix, weights=self.weights)

    @property
    def weights_(self) -> Floats:
        """The (K, n_mix) weights of the components."""
        return self._ready().parameters["weights"]

    @property
    def means_(self) -> Floats:
        """The (K, n_mix, D) means."""
        return self._ready().parameters["means"]

    @property
    def covars_(self) -> Floats:
        """The variances: (K, n_mix, D), (K, n_mix, D, D), (K, D, D) or (K, n_mix)."""
        return self._ready().parameters["covars"]


@constructor(kw_only=True)
class PoissonHMM(_Preset, kind="poisson-model"):
    """An `HMM` of `Poisson` counts. See those two for the arguments."""

    rates: ArrayLike | None = None

    def _emissions(self) -> Family:
        return Poisson(rates=self.rates)

    @property
    def rates_(self) -> Floats:
        """The (K, D) rates."""
        return self._ready().parameters["rates"]


def _gaussian(model: GaussianHMM | GMMHMM) -> Gaussian:
    return Gaussian(
        model.covariance_type,
        means=model.means,
        covars=model.covars,
        min_variance=model.min_variance,
    )
