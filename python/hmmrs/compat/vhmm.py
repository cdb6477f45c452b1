"""Stands in for `hmmlearn.vhmm`: its two variational models, translated to the native fit.

The arguments, the attributes, the default priors and the lower bound are hmmlearn's, and so no
state is ever left out.
"""

import math
import numbers
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .. import _checks as checks
from .._configured import constructor
from .._data import columns
from .._data.sequences import Sequences
from .._families import Categorical, CovarianceType, Family, Gaussian
from .._model.algorithms import posterior
from .._model.training import Training
from .._resources import call_with
from .._types import Data, Floats, Options, Parameters, Seed
from .._warnings import NotFittedError
from . import _covariances as covariances
from ._estimator import Estimator, Parameter, Width, _Quiet
from ._hooks import SET_UP, STEPS, overrides
from .base import _seed
from .hmm import COVARIANCE_TYPES

if TYPE_CHECKING:
    from dataclasses import field

    from typing_extensions import Self

__all__ = ["VariationalCategoricalHMM", "VariationalGaussianHMM"]

# A Dirichlet draw can underflow to zero, which the engine would take to be structural.
_LEAST_COUNT = 1e-200

# hmmlearn's default for the diagonal of a Wishart's scale.
_SCALE = 1e-3

Shapes = dict[str, tuple[int, ...]]


class _Updated(NamedTuple):
    """Some updates, in the terms of a native model. Its parameters are the attributes."""

    parameters_: Parameters
    history_: Floats
    n_iter_: int
    n_parameters_: int


class _Variational(Estimator):
    """What the two models share. Each name `x` has the attributes `x_prior_` and `x_posterior_`."""

    # The names that each letter of `init_params` stands for.
    _letters: ClassVar[dict[str, tuple[str, ...]]]

    def _shapes(self, found: Sequences) -> Shapes:
        """Return the shape of each name."""
        return {"startprob": (self._states,), "transmat": (self._states, self._states)}

    def _first_emissions(self, found: Sequences, shapes: Shapes, letters: str) -> Parameters:
        """Return the priors and posteriors to start from, for some letters of the emissions."""
        raise NotImplementedError

    def _counts(self, held: Parameters, side: str) -> Parameters:
        """Return the "prior" or the "posterior" as native counts and sums."""
        names = (name for names in self._letters.values() for name in names)
        return {name: held[f"{name}_{side}_"] for name in names if name.endswith(("prob", "mat"))}

    def _posteriors(self, counts: Parameters) -> Parameters:
        """Return the attributes that hold a native posterior."""
        return {
            f"{name}_posterior_": value
            for name, value in counts.items()
            if not name.endswith(("_count", "_sum"))
        }

    def _omitted(self, found: Sequences) -> float:
        """Return the constant that hmmlearn leaves out of the bound."""
        return 0.0

    def fit(self, X: Data, lengths: Any = None) -> "Self":
        """Initialise what `init_params` names or is unset, and update what `params` names."""
        checks.one_of(self.implementation, "implementation", ("log", "scaling"))
        if hooks := [name for name in (*SET_UP, *STEPS) if overrides(self, name)]:
            raise TypeError(
                f"{type(self).__name__} defines {hooks[0]}, but a variational fit runs in the "
                "engine and calls no hooks: assign its priors and posteriors, with init_params"
            )
        found = self._read(X, lengths)
        omitted, held = self._omitted(found), self._initial_attributes(found)
        prior = self._counts(held, "prior")

        def update(held: Parameters, steps: int, tol: float = 0) -> _Updated:
            means, strengths = _means_and_strengths(self._counts(held, "posterior"))
            model = self._native(
                means, fixed=self._fixed, pseudocount=prior, max_iter=steps, tol=tol
            ).set_params(accelerate=False, algorithm="variational")
            options: Options = {"strengths": strengths, "wishart": True, "drop_states": False}
            training = Training.on(model._spec(), found, textbook=True, **options)
            model._fitted = training.run(found, call_with(None), None)[0]
            held = held | self._posteriors(posterior(model._fitted))
            return _Updated(held, model.history_ + omitted, model.n_iter_, model.n_parameters_)

        held = self._iterate(held, update)[0]
        for name, value in held.items():
            setattr(self, name, value if value.ndim else float(value))
        self._store(_means_and_strengths(self._counts(held, "posterior"))[0])
        self._columns = found.table.names
        return self

    def _initial_attributes(self, found: Sequences) -> Parameters:
        shapes = self._shapes(found)
        attributes = {
            letter: [f"{name}_{side}_" for name in names for side in ("prior", "posterior")]
            for letter, names in self._letters.items()
        }
        new = "".join(
            letter
            for letter, own in attributes.items()
            if letter in self.init_params or not all(hasattr(self, name) for name in own)
        )
        random = self._random()
        held: Parameters = {}
        if "s" in new:
            held |= self._dirichlet("startprob", shapes, found.count, random)
        if "t" in new:
            held |= self._dirichlet("transmat", shapes, found.table.rows / self._states, random)
        if letters := new.lstrip("st"):
            held |= self._first_emissions(found, shapes, letters)
        for name in (name for own in attributes.values() for name in own):
            value = checks.floats(held[name] if name in held else getattr(self, name), name)
            if value.shape != (shape := shapes[name.partition("_")[0]]):
                raise ValueError(f"{name} has shape {value.shape} but this model needs {shape}")
            held[name] = value
        return held

    def _random(self) -> Any:
        """Return the generator that hmmlearn would draw from."""
        if isinstance(self.random_state, numbers.Integral):
            return np.random.RandomState(checks.whole(self.random_state, "random_state") % 2**32)
        if isinstance(self.random_state, np.random.RandomState | np.random.Generator):
            return self.random_state
        return np.random.default_rng(_seed(self.random_state))

    def _prior(self, name: str, default: ArrayLike, shapes: Shapes) -> Floats:
        """Return the constructor's prior for a name, in its full shape."""
        given = getattr(self, f"{name}_prior")
        value = checks.floats(default if given is None else given, f"{name}_prior")
        try:
            return np.broadcast_to(value, shapes[name]).copy()
        except ValueError:
            raise ValueError(
                f"{name}_prior has shape {value.shape} but this model needs {shapes[name]}"
            ) from None

    def _dirichlet(self, name: str, shapes: Shapes, rows: float, random: Any) -> Parameters:
        """Return a prior, and a posterior that shares out so many rows at random."""
        *states, size = shapes[name]
        prior = self._prior(name, 1 / size, shapes)
        if not (prior > 0).all():
            raise ValueError(f"{name}_prior must be positive")
        counts = prior[0] if name == "emissionprob" else np.full(size, 1 / size)
        drawn = random.dirichlet(counts, size=states or None) * rows
        return {f"{name}_prior_": prior, f"{name}_posterior_": np.maximum(drawn, _LEAST_COUNT)}


def _means_and_strengths(counts: Parameters) -> tuple[Parameters, Parameters]:
    """Return each parameter's posterior mean, and the observations that it rests on."""
    means, strengths = {}, {}
    for key, value in counts.items():
        if key.endswith("_sum"):
            continue
        name = key.removesuffix("_count")
        if not (value > 0).all():
            raise ValueError(f"the posterior counts of {name} must be positive")
        if name == key:
            strengths[name] = value.sum(axis=-1, keepdims=True) * np.ones_like(value)
        else:
            strengths[name], value = value, counts[f"{name}_sum"]
        means[name] = value / strengths[name]
    return means, strengths


@constructor()
class VariationalCategoricalHMM(_Variational):
    """One column of the symbols 0 to `n_features` - 1, with a Dirichlet over each state's."""

    n_components: int = 1
    startprob_prior: Any = None
    transmat_prior: Any = None
    emissionprob_prior: ArrayLike | None = None
    n_features: Width = Width()
    algorithm: str = "viterbi"
    random_state: Seed = None
    n_iter: int = 100
    tol: float = 1e-6
    verbose: bool = False
    params: str = "ste"
    init_params: str = "ste"
    implementation: str = "log"

    _emission = (Parameter("e", "emissionprob_", "emissionprob"),)
    _letters: ClassVar = {"s": ("startprob",), "t": ("transmat",), "e": ("emissionprob",)}

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the constructor's arguments, with `n_features` as it was given."""
        return super().get_params(deep) | {"n_features": vars(self)["n_features"]}

    def _family(self, values: Parameters) -> Family:
        return Categorical(emissionprob=values.get("emissionprob"))

    def _shapes(self, found: Sequences) -> Shapes:
        symbols = vars(self)["n_features"] if "e" in self.init_params else self.n_features
        if symbols is None:
            seen = columns.coded(found.column(0)).values
            if not all(type(each) is int and 0 <= each < checks.MOST_SYMBOLS for each in seen):
                raise ValueError(
                    f"the symbols in X must be whole numbers from 0 to {checks.MOST_SYMBOLS - 1}: "
                    "renumber them, or use hmmrs.CategoricalHMM, which takes any"
                )
            symbols = max(seen, default=0) + 1
        if checks.whole(symbols, "n_features", 1) > checks.MOST_SYMBOLS:
            raise ValueError(f"n_features is {symbols}: use 1 to {checks.MOST_SYMBOLS}")
        return super()._shapes(found) | {"emissionprob": (self._states, symbols)}

    def _first_emissions(self, found: Sequences, shapes: Shapes, letters: str) -> Parameters:
        rows = found.table.rows / self._states
        return self._dirichlet("emissionprob", shapes, rows, self._random())


@constructor()
class VariationalGaussianHMM(_Variational):
    """Normal emissions, with a normal-Wishart over each state's mean and precision."""

    n_components: int = 1
    covariance_type: CovarianceType = "full"
    startprob_prior: Any = None
    transmat_prior: Any = None
    means_prior: ArrayLike | None = None
    beta_prior: ArrayLike | None = None
    dof_prior: ArrayLike | None = None
    scale_prior: ArrayLike | None = None
    algorithm: str = "viterbi"
    random_state: Seed = None
    n_iter: int = 100
    tol: float = 1e-6
    verbose: bool = False
    params: str = "stmc"
    init_params: str = "stmc"
    implementation: str = "log"

    if TYPE_CHECKING:
        means_posterior_: Floats = field(init=False)

    _emission = (Parameter("m", "means_", "means"), Parameter("c", "_covars_", "covars"))
    _letters: ClassVar = {
        "s": ("startprob",),
        "t": ("transmat",),
        "m": ("means", "beta"),
        "c": ("dof", "scale"),
    }

    @property
    def means_(self) -> Floats:
        """The (K, D) posterior means."""
        return self.means_posterior_

    @means_.setter
    def means_(self, value: Floats) -> None:
        self.means_posterior_ = value

    @property
    def covars_(self) -> Floats:
        """The (K, D, D) inverses of the posterior mean precisions."""
        if not hasattr(self, "_covars_"):
            raise NotFittedError("this VariationalGaussianHMM has no covars_: call fit, or set it")
        return covariances.expanded(
            self._covars_, self.covariance_type, self.n_components, self.n_features or 1
        )

    @covars_.setter
    def covars_(self, value: ArrayLike) -> None:
        self._covars_ = covariances.compact(value, self.covariance_type, self._states)

    def _family(self, values: Parameters) -> Family:
        means, covars = values.get("means"), values.get("covars")
        return Gaussian(self.covariance_type, means=means, covars=covars, min_variance=0)

    def _shapes(self, found: Sequences) -> Shapes:
        kind = checks.one_of(self.covariance_type, "covariance_type", (*sorted(COVARIANCE_TYPES),))
        states, width = self._states, found.table.width
        scale = {"full": (states, width, width), "tied": (width, width), "diag": (states, width)}
        return super()._shapes(found) | {
            "means": (states, width),
            "beta": (states,),
            "dof": () if kind == "tied" else (states,),
            "scale": scale.get(kind, (states,)),
        }

    def _omitted(self, found: Sequences) -> float:
        if np.isnan(rows := _numbers(found)).any():
            raise ValueError(
                "X has missing values, which hmmlearn's posterior has no room for: use "
                'hmmrs.GaussianHMM(algorithm="variational")'
            )
        return rows.size * math.log(math.tau) / 2

    def _first_emissions(self, found: Sequences, shapes: Shapes, letters: str) -> Parameters:
        rows, (states, width) = _numbers(found), shapes["means"]
        centres, sizes = _clusters(rows, states, _seed(self.random_state))
        sizes = np.maximum(sizes, width)
        held: Parameters = {}
        if "m" in letters:
            held["means_prior_"] = self._prior("means", np.nanmean(rows, axis=0), shapes)
            held["beta_prior_"] = self._prior("beta", 1, shapes)
            held |= {"means_posterior_": centres, "beta_posterior_": sizes}
        if "c" in letters:
            whole = np.cov(rows.T, ddof=len(rows) > 1) + _SCALE * np.eye(width)
            own = {"diag": whole.diagonal(), "spherical": whole.mean()}
            unit = 1 if self.covariance_type in own else np.eye(width)
            dof = sizes if shapes["dof"] else np.array(sizes.sum())
            scale = np.broadcast_to(own.get(self.covariance_type, whole), shapes["scale"])
            held["dof_prior_"] = self._prior("dof", width, shapes)
            held["scale_prior_"] = self._prior("scale", _SCALE * unit, shapes)
            held |= {"dof_posterior_": dof, "scale_posterior_": _by_state(dof, scale) * scale}
        return held

    def _pooled(self, means: Floats) -> int:
        """Return how many of a row's values the native count of a variance takes in."""
        return means.shape[1] if self.covariance_type == "spherical" else 1

    def _counts(self, held: Parameters, side: str) -> Parameters:
        means, beta, dof, scale = (
            held[f"{name}_{side}_"] for name in ("means", "beta", "dof", "scale")
        )
        weights, pooled = _by_state(beta, means), self._pooled(means)
        return super()._counts(held, side) | {
            "means_count": weights,
            "means_sum": weights * means,
            "covars_count": _by_state(dof, scale) * pooled,
            "covars_sum": scale * pooled,
        }

    def _posteriors(self, counts: Parameters) -> Parameters:
        means = counts["means_sum"] / counts["means_count"]
        dof = counts["covars_count"] / self._pooled(means)
        firsts = dof.flat[0] if self.covariance_type == "tied" else dof.reshape(len(dof), -1)[:, 0]
        return super()._posteriors(counts) | {
            "means_posterior_": means,
            "beta_posterior_": counts["means_count"][:, 0],
            "dof_posterior_": np.array(firsts),
            "scale_posterior_": counts["covars_sum"] / self._pooled(means),
        }


def _numbers(found: Sequences) -> Floats:
    return np.column_stack(
        [columns.as_numbers(found.column(at)) for at in range(found.table.width)]
    )


def _clusters(rows: Floats, count: int, seed: int) -> tuple[Floats, Floats]:
    """Return the centres and sizes from k-means, which is Viterbi training with all else equal."""
    even = np.full((count, count), 1 / count)
    model = _Quiet(
        count,
        Gaussian("spherical", covars=rows.var(axis=0).mean() or 1),
        startprob=even[0],
        transmat=even,
        fixed=["startprob", "transmat", "covars"],
        algorithm="viterbi",
        n_init=10,
        random_state=seed,
        progress=False,
    ).fit(rows)
    sizes = np.bincount(model.predict(rows), minlength=count)
    return model.parameters_["means"], sizes.astype(float)


def _by_state(counts: Floats, like: Floats) -> Floats:
    """Return one count, or one for each state, in the shape of an array."""
    found: Floats = (np.ones_like(like).T * counts).T
    return found
