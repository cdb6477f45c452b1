"""Stands in for `hmmlearn.hmm`: its five EM models, translated to the native ones.

The arguments, their order and the attributes are hmmlearn's. The migration page of the manual lists
where the behaviour differs.
"""

import contextlib
from dataclasses import KW_ONLY
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from .. import _checks as checks
from .._configured import constructor
from .._data import columns
from .._data.sequences import Sequences
from .._families import Categorical, CovarianceType, Family, Gaussian, Mixture, Multinomial, Poisson
from .._types import Array, Data, Floats, Parameters, Seed
from .._warnings import NotFittedError
from . import _covariances as covariances
from . import _priors as priors
from . import _statistics as statistics
from ._estimator import Estimator, Parameter, Width

if TYPE_CHECKING:
    from typing_extensions import Self

__all__ = [
    "COVARIANCE_TYPES",
    "GMMHMM",
    "CategoricalHMM",
    "GaussianHMM",
    "MultinomialHMM",
    "PoissonHMM",
]

COVARIANCE_TYPES = frozenset({"spherical", "diag", "full", "tied"})

_HOOKS = Estimator._init_all, Estimator._mstep_all

# Enough rows to start a mixture from.
_SAMPLE_ROWS = 4096


@constructor()
class GaussianHMM(Estimator):
    """Normal emissions, with `means_` (K, D) and `covars_`.

    `min_covar` is a floor on the variances, by default taken from each column's resolution.
    """

    n_components: int = 1
    covariance_type: CovarianceType = "diag"
    min_covar: float | None = None
    startprob_prior: ArrayLike = 1.0
    transmat_prior: ArrayLike = 1.0
    means_prior: ArrayLike = 0
    means_weight: ArrayLike = 0
    covars_prior: ArrayLike = 0
    covars_weight: ArrayLike = 1
    algorithm: str = "viterbi"
    random_state: Seed = None
    n_iter: int = 10
    tol: float = 1e-2
    verbose: bool = False
    params: str = "stmc"
    init_params: str = "stmc"
    implementation: str = "log"

    _emission = (Parameter("m", "means_", "means"), Parameter("c", "_covars_", "covars"))
    _draws_on = False
    _init, _do_mstep = _HOOKS

    @property
    def covars_(self) -> Floats:
        """The (K, D, D) covariances. Assign (K,), (K, D), (D, D) or (K, D, D), by their type."""
        if not hasattr(self, "_covars_"):
            raise NotFittedError("this GaussianHMM has no covars_: call fit, or set it")
        return covariances.expanded(
            self._covars_, self.covariance_type, self.n_components, self.n_features or 1
        )

    @covars_.setter
    def covars_(self, value: ArrayLike) -> None:
        self._covars_ = covariances.compact(value, self.covariance_type, self._states)

    def _family(self, values: Parameters) -> Family:
        return _gaussian(self, values)

    def _emission_priors(self, values: Parameters) -> Parameters:
        means = priors.means(self.means_prior, self.means_weight, values["means"].shape)
        return means | priors.gaussian_covars(
            self.covariance_type, self.covars_prior, self.covars_weight, values
        )

    def _emission_sums(self, X: Array, posteriors: Floats) -> Parameters:
        return statistics.gaussian_sums(X, posteriors, self.covariance_type)

    def _emission_updates(self, stats: Parameters, values: Parameters, prior: Parameters) -> None:
        kind, rows = self.covariance_type, stats["post"]
        if "m" in self.params:
            sums, counts = stats["obs"] + prior["means_sum"], rows[:, None] + prior["means"]
            values["means"] = statistics.ratio(sums, counts, values["means"])
        squares, floor = statistics.gaussian_squares(stats, values["means"], kind), self.min_covar
        values["covars"] = statistics.covariances(squares, rows, kind, values, prior, floor or 0)


@constructor()
class GMMHMM(Estimator):
    """Mixtures of `n_mix` normals, with `weights_` (K, M), `means_` (K, M, D) and `covars_`.

    `covars_` is (K, M) if spherical, (K, M, D) if diag, (K, D, D) if tied and (K, M, D, D) if full.
    """

    n_components: int = 1
    n_mix: int = 1
    min_covar: float | None = None
    startprob_prior: ArrayLike = 1.0
    transmat_prior: ArrayLike = 1.0
    weights_prior: ArrayLike = 1.0
    means_prior: ArrayLike = 0.0
    means_weight: ArrayLike = 0.0
    covars_prior: ArrayLike | None = None
    covars_weight: ArrayLike | None = None
    algorithm: str = "viterbi"
    covariance_type: CovarianceType = "diag"
    random_state: Seed = None
    n_iter: int = 10
    tol: float = 1e-2
    verbose: bool = False
    params: str = "stmcw"
    init_params: str = "stmcw"
    implementation: str = "log"

    _emission = (
        Parameter("m", "means_", "means"),
        Parameter("c", "covars_", "covars"),
        Parameter("w", "weights_", "weights"),
    )
    _draws_on = False
    _init, _do_mstep = _HOOKS

    def _family(self, values: Parameters) -> Family:
        return Mixture(_gaussian(self, values), self.n_mix, weights=values.get("weights"))

    def _start(self, family: Family, kept: Parameters, found: Sequences) -> Parameters:
        # A mixture has many optima, and hmmlearn promises that neither the order of the sequences
        # nor where they are cut picks one. But a chain with zeros needs the order of the rows.
        if all(kept[name].all() for name in ("startprob", "transmat") if name in kept):
            # An error comes again below, placed in the data as it was passed.
            with contextlib.suppress(ValueError):
                return super()._start(family, kept, _unordered_sample(found))
        return super()._start(family, kept, found)

    def _emission_priors(self, values: Parameters) -> Parameters:
        return {
            "weights": priors.dirichlet(self.weights_prior, "weights_prior", values["weights"]),
            **priors.means(self.means_prior, self.means_weight, values["means"].shape),
            **priors.mixture_covars(
                self.covariance_type, self.covars_prior, self.covars_weight, values
            ),
        }

    def _initialize_sufficient_statistics(self) -> dict[str, Any]:
        stats = super()._initialize_sufficient_statistics()
        prior = priors.means(self.means_prior, self.means_weight, stats["m_n"].shape)
        return stats | {"m_n": prior["means_sum"]}

    def _emission_sums(self, X: Array, posteriors: Floats) -> Parameters:
        values = self._ready().parameters_
        return statistics.mixture_sums(X, posteriors, self.covariance_type, values)

    def _emission_updates(self, stats: Parameters, values: Parameters, prior: Parameters) -> None:
        kind, rows, floor = self.covariance_type, stats["post_mix_sum"], self.min_covar or 0
        values["weights"] = statistics.shares(rows + prior["weights"], values["weights"])
        if "m" in self.params:
            counts = rows[..., None] + prior["means"]
            values["means"] = statistics.ratio(stats["m_n"], counts, values["means"])
        values["covars"] = statistics.covariances(stats["c_n"], rows, kind, values, prior, floor)


@constructor()
class CategoricalHMM(Estimator):
    """One column of the symbols 0 to `n_features` - 1, with `emissionprob_` (K, n_features)."""

    n_components: int = 1
    startprob_prior: ArrayLike = 1.0
    transmat_prior: ArrayLike = 1.0
    _: KW_ONLY
    emissionprob_prior: ArrayLike = 1.0
    n_features: Width = Width()
    algorithm: str = "viterbi"
    random_state: Seed = None
    n_iter: int = 10
    tol: float = 1e-2
    verbose: bool = False
    params: str = "ste"
    init_params: str = "ste"
    implementation: str = "log"

    _emission = (Parameter("e", "emissionprob_", "emissionprob"),)
    _init, _do_mstep = _HOOKS

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the constructor's arguments, with `n_features` as it was given."""
        return super().get_params(deep) | {"n_features": vars(self)["n_features"]}

    def _family(self, values: Parameters) -> Family:
        stated = vars(self)["n_features"]
        symbols = None if stated is None else range(checks.whole(stated, "n_features", 1))
        return Categorical(emissionprob=values.get("emissionprob"), symbols=symbols)

    def _start(self, family: Family, kept: Parameters, found: Sequences) -> Parameters:
        if "emissionprob" in kept or vars(self)["n_features"] is not None:
            return super()._start(family, kept, found)
        seen = columns.coded(found.column(0)).values
        # Every number up to the largest takes a column, so a stray id must not size the table.
        if not all(type(symbol) is int and 0 <= symbol < checks.MOST_SYMBOLS for symbol in seen):
            raise ValueError(
                f"the symbols in X must be whole numbers from 0 to {checks.MOST_SYMBOLS - 1}: "
                "renumber them, or use hmmrs.CategoricalHMM, which takes any"
            )
        return super()._start(Categorical(symbols=range(max(seen, default=0) + 1)), kept, found)

    def _emission_priors(self, values: Parameters) -> Parameters:
        prior, table = self.emissionprob_prior, values["emissionprob"]
        return {"emissionprob": priors.dirichlet(prior, "emissionprob_prior", table)}

    def _check_and_set_n_features(self, X: Array) -> None:
        _require_counts(X)
        if vars(self)["n_features"] is None:
            self.n_features = max(int(X.max()) + 1, self.n_features or 0)
        if X.max() >= self.n_features:
            raise ValueError(f"X has the symbol {X.max()} but n_features is {self.n_features}")

    def _emission_sums(self, X: Array, posteriors: Floats) -> Parameters:
        return statistics.symbol_sums(X, posteriors, self.n_features or 1)

    def _emission_updates(self, stats: Parameters, values: Parameters, prior: Parameters) -> None:
        counts = stats["obs"] + prior["emissionprob"]
        values["emissionprob"] = statistics.shares(counts, values["emissionprob"])


@constructor()
class MultinomialHMM(Estimator):
    """Rows of counts, with `emissionprob_` (K, D).

    `n_trials` is the total of every row, or of each. With None, the totals are free to differ.
    """

    n_components: int = 1
    n_trials: ArrayLike | None = None
    startprob_prior: ArrayLike = 1.0
    transmat_prior: ArrayLike = 1.0
    algorithm: str = "viterbi"
    random_state: Seed = None
    n_iter: int = 10
    tol: float = 1e-2
    verbose: bool = False
    params: str = "ste"
    init_params: str = "ste"
    implementation: str = "log"

    _emission = (Parameter("e", "emissionprob_", "probs"),)
    _init, _do_mstep = _HOOKS
    # The total of every row in the last fit, if they had the same.
    _total = 0

    def fit(self, X: Data, lengths: Any = None) -> "Self":
        """Fit as the other models do, and note the rows' total for `sample`."""
        super().fit(X, lengths)
        self._total = _common(np.asarray(X, float).sum(axis=1))
        return self

    def _drawn(self, rows: int, random_state: Any, currstate: int | None) -> tuple[Array, Array]:
        if self._trials() is None:
            raise ValueError("sample needs the total of a row: set n_trials to one whole number")
        return _as_counts(super()._drawn(rows, random_state, currstate))

    def _trials(self) -> Any:
        if self.n_trials is None:
            return self._total or None
        totals = checks.floats(self.n_trials, "n_trials")
        return _common(totals) or None if totals.ndim else self.n_trials

    def _family(self, values: Parameters) -> Family:
        return Multinomial(self._trials(), probs=values.get("probs"))

    def _emission_priors(self, values: Parameters) -> Parameters:
        return {"probs": np.zeros(())}

    def _check_and_set_n_features(self, X: Array) -> None:
        super()._check_and_set_n_features(X)
        _require_counts(X)
        self._read(X, None)
        if self.n_trials is None and _common(totals := X.sum(axis=1)):
            self.n_trials = totals[0]

    def _emission_sums(self, X: Array, posteriors: Floats) -> Parameters:
        return statistics.count_sums(X, posteriors)

    def _emission_updates(self, stats: Parameters, values: Parameters, prior: Parameters) -> None:
        values["probs"] = statistics.shares(stats["obs"], values["probs"])

    def _read(self, X: Data, lengths: Any) -> Sequences:
        found = super()._read(X, lengths)
        if found.table.width == 1:
            raise ValueError(
                "X has one column, not rows of counts: for symbols, use CategoricalHMM"
            )
        if self.n_trials is not None:
            totals = np.asarray(X, float).sum(axis=1)
            trials = checks.floats(self.n_trials, "n_trials")
            if trials.shape not in ((), totals.shape):
                raise ValueError("n_trials must be one number, one for each row of X, or None")
            if (wrong := np.abs(totals - trials) > 0).any():
                raise ValueError(
                    f"row {wrong.argmax()} of X does not add up to n_trials: "
                    "correct it, or set n_trials=None"
                )
        return found


@constructor()
class PoissonHMM(Estimator):
    """Counts, with the rates `lambdas_` (K, D)."""

    n_components: int = 1
    startprob_prior: ArrayLike = 1.0
    transmat_prior: ArrayLike = 1.0
    lambdas_prior: ArrayLike = 0.0
    lambdas_weight: ArrayLike = 0.0
    algorithm: str = "viterbi"
    random_state: Seed = None
    n_iter: int = 10
    tol: float = 1e-2
    verbose: bool = False
    params: str = "stl"
    init_params: str = "stl"
    implementation: str = "log"

    _emission = (Parameter("l", "lambdas_", "rates"),)
    _init, _do_mstep = _HOOKS

    def _drawn(self, rows: int, random_state: Any, currstate: int | None) -> tuple[Array, Array]:
        return _as_counts(super()._drawn(rows, random_state, currstate))

    def _family(self, values: Parameters) -> Family:
        return Poisson(rates=values.get("rates"))

    def _emission_priors(self, values: Parameters) -> Parameters:
        return priors.rates(self.lambdas_prior, self.lambdas_weight, values["rates"].shape)

    def _emission_sums(self, X: Array, posteriors: Floats) -> Parameters:
        return statistics.count_sums(X, posteriors)

    def _emission_updates(self, stats: Parameters, values: Parameters, prior: Parameters) -> None:
        sums, counts = stats["obs"] + prior["rates_sum"], stats["post"][:, None] + prior["rates"]
        values["rates"] = statistics.ratio(sums, counts, values["rates"])


def _gaussian(model: GaussianHMM | GMMHMM, values: Parameters) -> Gaussian:
    floor, covars = model.min_covar, values.get("covars")
    return Gaussian(
        model.covariance_type,
        means=values.get("means"),
        covars=None if covars is None else covariances.mirrored(covars, model.covariance_type),
        min_variance="auto" if floor is None else checks.amount(floor, "min_covar"),
    )


def _unordered_sample(found: Sequences) -> Sequences:
    """Return rows that are chosen and ordered by their values alone, each as a sequence."""
    totals = np.zeros(found.table.rows)
    for at in range(found.table.width):
        totals += np.nan_to_num(columns.as_numbers(found.column(at)))
    rows = totals.argsort()[:: max(1, len(totals) // _SAMPLE_ROWS)]
    return found.subset(rows, np.ones(len(rows), np.intp))


def _require_counts(X: Array) -> None:
    if X.dtype.kind not in "iu" or X.min() < 0:
        raise ValueError("X must hold integers from 0 up")


def _common(totals: Floats) -> int:
    """Return the total that all complete rows share, or else 0."""
    distinct = np.unique(totals[np.isfinite(totals)])
    return int(distinct[0]) if len(distinct) == 1 else 0


def _as_counts(sample: tuple[Array, Array]) -> tuple[Array, Array]:
    rows, states = sample
    return rows.astype(np.int64), states
