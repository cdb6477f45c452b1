"""hmmlearn's methods. Each makes a native model of the present attributes, and asks that."""

import logging
import math
import numbers
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .. import _checks as checks
from .._configured import Configured
from .._data.reading import read_sequences
from .._data.sequences import Sequences
from .._data.tables import is_frame
from .._families import Categorical, Family
from .._hmmrs import MAX_STATES, Model
from .._model.fitted import Fitted
from .._model.hmm import HMM
from .._types import Array, Data, Floats, Parameters, Seed
from .._warnings import NotFittedError
from ._hooks import refuse_hooks
from ._priors import dirichlet
from .base import DECODER_ALGORITHMS, ConvergenceMonitor

if TYPE_CHECKING:
    from typing_extensions import Self

_log = logging.getLogger("hmmrs.compat")

# How many guesses a start is chosen from. More would cost as much as the default ten updates.
_STARTS = 4


class Parameter(NamedTuple):
    """One parameter's letter in `params`, its attribute, and its native name."""

    letter: str
    attribute: str
    native: str


CHAIN = (Parameter("s", "startprob_", "startprob"), Parameter("t", "transmat_", "transmat"))


class Width:
    """`n_features`: the value that was assigned, or else what the emissions show."""

    def __get__(self, model: "Estimator | None", owner: type) -> int | None:
        if model is None:
            return None
        stated: int | None = vars(model).get("n_features")
        shape = np.shape(getattr(model, model._emission[0].attribute, ()))
        return shape[-1] if stated is None and len(shape) > 1 else stated

    def __set__(self, model: "Estimator", value: int | None) -> None:
        vars(model)["n_features"] = value


class _Quiet(HMM):
    """A native model that keeps quiet, since hmmlearn's fits routinely end at `n_iter`."""

    _textbook = True

    def _keep(self, fitted: Fitted, counts: list[int]) -> "Self":
        self._fitted = fitted
        return self


class Estimator(Configured):
    """What the five models share. A subclass declares its constructor's arguments."""

    # The parameters of the emissions. The last axis of the first runs over the features.
    _emission: ClassVar[tuple[Parameter, ...]]
    # Whether hmmlearn's fit turns a seed into a generator, so that later samples and fits differ.
    _draws_on: ClassVar[bool] = True

    if TYPE_CHECKING:
        _declared: ClassVar[dict[str, Any]]
        n_components: int
        startprob_prior: ArrayLike
        transmat_prior: ArrayLike
        algorithm: str
        random_state: Seed
        n_iter: int
        tol: float
        verbose: bool
        params: str
        init_params: str
        implementation: str
        startprob_: Floats
        transmat_: Floats

    n_features = Width()
    # From the last fit, since only then can a structural zero be told from a fitted one.
    _free_parameters: int | None = None
    _columns: list[str] | None = None
    _generator: np.random.Generator | None = None

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        bases = (base for base in cls.__mro__ if base is not Estimator)
        refuse_hooks(cls, (name for base in bases for name in vars(base)))

    def _family(self, values: Parameters) -> Family:
        """Return the native family, holding those of its values that are in `values`."""
        raise NotImplementedError

    def _emission_priors(self, values: Parameters) -> Parameters:
        """Return the native pseudocounts for emissions shaped like those in `values`."""
        raise NotImplementedError

    def _start(self, family: Family, kept: Parameters, found: Sequences) -> Parameters:
        """Return starting values that include those `kept`, which `family` already holds."""
        # With no updates, a native fit returns the likeliest of its starts.
        model = self._native(kept, fixed=list(kept), n_init=_STARTS, max_iter=0)
        model.emissions, model.random_state = family, _seed(self._generator or self.random_state)
        return model._fit(found).parameters_

    def __post_init__(self) -> None:
        self.monitor_ = ConvergenceMonitor(self.tol, self.n_iter, self.verbose)

    def __setattr__(self, name: str, value: Any) -> None:
        refuse_hooks(type(self), [name])
        super().__setattr__(name, value)
        if name == "random_state":
            self._generator = None
        if name in ("tol", "n_iter", "verbose") and "monitor_" in vars(self):
            setattr(self.monitor_, name, value)

    def __sklearn_is_fitted__(self) -> bool:
        return all(hasattr(self, each.attribute) for each in self._parameters)

    def __sklearn_tags__(self) -> Any:
        return HMM().__sklearn_tags__()

    def fit(self, X: Data, lengths: Any = None) -> "Self":
        """Initialise what `init_params` names or is unset, and update what `params` names by EM."""
        checks.one_of(self.implementation, "implementation", ("log", "scaling"))
        found = self._read(X, lengths)
        values = self._initial_values(found)
        counts = self._pseudocounts(values)

        def update(values: Parameters, steps: int, tol: float = 0) -> HMM:
            options = {"max_iter": steps, "tol": tol, "accelerate": False, "pseudocount": counts}
            return self._native(values, fixed=self._fixed, **options)._fit(found)

        fitted, free_parameters = self._iterate(values, update)
        self._store(fitted)
        self._free_parameters, self._columns = free_parameters, found.table.names
        if (
            self._draws_on
            and self._generator is None
            and isinstance(self.random_state, int | np.integer)
        ):
            self._generator = np.random.default_rng(_seed(self.random_state))
        return self

    def _pseudocounts(self, values: Parameters) -> Parameters | int:
        """Return the priors as native counts. Every default is flat, so those need no work."""
        fields = self._declared
        names = (name for name in fields if name.endswith(("_prior", "_weight")))
        if all(getattr(self, name) is fields[name].default for name in names):
            return 0
        return {
            "startprob": dirichlet(self.startprob_prior, "startprob_prior", values["startprob"]),
            "transmat": dirichlet(self.transmat_prior, "transmat_prior", values["transmat"]),
        } | self._emission_priors(values)

    def _initial_values(self, found: Sequences) -> Parameters:
        for letter, attribute, _ in self._parameters:
            if letter in self.init_params and hasattr(self, attribute):
                _log.warning(
                    "%s will be overwritten: to start from it, take %r out of init_params",
                    attribute.lstrip("_"),
                    letter,
                )
        kept = {
            native: checks.floats(getattr(self, attribute), attribute)
            for letter, attribute, native in self._parameters
            if letter not in self.init_params and hasattr(self, attribute)
        }
        if len(kept) == len(self._parameters):
            return self._native(kept).parameters_
        return self._start(self._family(kept), kept, found)

    def _iterate(self, values: Parameters, update: Callable[..., HMM]) -> tuple[Parameters, int]:
        """Return the values after EM and how many were free. Its record goes to the monitor."""
        monitor = self.monitor_
        limit = min(checks.whole(n_iter, "n_iter") for n_iter in (self.n_iter, monitor.n_iter))
        if not isinstance(monitor.tol, numbers.Real) or math.isnan(monitor.tol):
            raise TypeError(f"tol is {monitor.tol!r}: expected a number")
        # The plain monitor's rule is the engine's, so it need not be asked after every update.
        is_plain = type(monitor) is ConvergenceMonitor and not monitor.verbose
        steps = limit if is_plain else min(limit, 1)
        model = update(values, steps, min(max(monitor.tol, 0), sys.float_info.max))
        free_parameters = model.n_parameters_
        monitor._reset()
        while True:
            for objective in model.history_[: max(model.n_iter_, min(limit, 1))].tolist():
                monitor.report(objective)
            if monitor.iter >= limit or monitor.converged:
                return model.parameters_, free_parameters
            # The monitor sees a gain one update after the engine does, so it asks for one more.
            model = update(model.parameters_, 1)

    def score(self, X: Data, lengths: Any = None) -> float:
        """Return the total log-likelihood."""
        return self._ready().score(self._query(X, lengths))

    def score_samples(self, X: Data, lengths: Any = None) -> tuple[float, Floats]:
        """Return the total log-likelihood, and the (N, K) probabilities of the states."""
        return self._ready()._ask(Model.posteriors, self._query(X, lengths), None, None)[0]

    def predict_proba(self, X: Data, lengths: Any = None) -> Floats:
        """Return the (N, K) probabilities of the states, given the whole of each sequence."""
        return self.score_samples(X, lengths)[1]

    def decode(
        self, X: Data, lengths: Any = None, algorithm: str | None = None
    ) -> tuple[float, Array]:
        """Return a number and a path, by `algorithm` or else the model's own.

        "viterbi" gives the best path and its joint log-probability. "map" gives the likeliest state
        of each row, and the sum of their probabilities.
        """
        choices = tuple(sorted(DECODER_ALGORITHMS))
        if checks.one_of(algorithm or self.algorithm, "algorithm", choices) == "viterbi":
            return self._ready().decode(self._query(X, lengths))
        posteriors = self.predict_proba(X, lengths)
        return float(posteriors.max(axis=1).sum()), posteriors.argmax(axis=1)

    def predict(self, X: Data, lengths: Any = None) -> Array:
        """Return the path of `decode`."""
        return self.decode(X, lengths)[1]

    def sample(
        self, n_samples: int = 1, random_state: Seed = None, currstate: int | None = None
    ) -> tuple[Array, Array]:
        """Return one simulated sequence and its states, of which the first is any `currstate`."""
        model = self._ready()
        if currstate is not None:
            if checks.whole(currstate, "currstate") >= self.n_components:
                raise ValueError(f"currstate is {currstate}: use 0 to {self.n_components - 1}")
            model.startprob = np.eye(1, self.n_components, currstate)[0]
        seed = _seed(
            (self._generator or self.random_state) if random_state is None else random_state
        )
        return model.sample(checks.whole(n_samples, "n_samples", 1), seed)

    def aic(self, X: Data, lengths: Any = None) -> float:
        """Return Akaike's information criterion. Lower is better."""
        return 2 * self._count_parameters() - 2 * self.score(X, lengths)

    def bic(self, X: Data, lengths: Any = None) -> float:
        """Return the Bayesian information criterion. Lower is better."""
        found = self._query(X, lengths)
        rows = self._ready()._ask(Model.observed_rows, found, None, None)[0]
        return self._count_parameters() * math.log(max(rows, 1)) - 2 * self.score(X, lengths)

    def get_stationary_distribution(self) -> Floats:
        """Return the long-run share of rows in each state. It needs only `transmat_`."""
        states = self._states
        chain = HMM(
            states,
            Categorical(emissionprob=np.ones((states, 1))),
            startprob=np.full(states, 1 / states),
            transmat=self._value("transmat_"),
        )
        return chain.stationary_distribution()

    def to_native(self) -> HMM:
        """Return an `hmmrs.HMM` with the present values, for filtering, forecasts and the rest."""
        return HMM(**self._ready().get_params(deep=False))

    def _compute_log_likelihood(self, X: Data) -> Floats:
        """Return the (N, K) log-density of each row in each state."""
        found = self._query(X, None)
        rows = found.subset(np.arange(found.table.rows), np.ones(found.table.rows, np.intp))
        values = {each.native: self._value(each.attribute) for each in self._emission}
        # A sequence of one row that must start in a state has that state's density.
        stays = np.eye(self._states)
        models = (self._native(values | {"startprob": start, "transmat": stays}) for start in stays)
        return np.column_stack([model.score_sequences(rows) for model in models])

    def _compute_likelihood(self, X: Data) -> Floats:
        """Return the (N, K) density of each row in each state."""
        return np.exp(self._compute_log_likelihood(X))

    @property
    def _states(self) -> int:
        if checks.whole(self.n_components, "n_components", 1) > MAX_STATES:
            raise ValueError(f"n_components is {self.n_components}: use 1 to {MAX_STATES}")
        return int(self.n_components)

    @property
    def _parameters(self) -> tuple[Parameter, ...]:
        return CHAIN + self._emission

    @property
    def _fixed(self) -> list[str]:
        return [each.native for each in self._parameters if each.letter not in self.params]

    def _value(self, attribute: str) -> Floats:
        name = attribute.lstrip("_")
        if not hasattr(self, attribute):
            raise NotFittedError(f"this {type(self).__name__} has no {name}: call fit, or set it")
        return checks.floats(getattr(self, attribute), name)

    def _store(self, values: Parameters) -> None:
        for each in self._parameters:
            setattr(self, each.attribute, np.array(values[each.native]))

    def _native(self, values: Parameters, **options: Any) -> HMM:
        return _Quiet(
            self._states,
            self._family(values),
            startprob=values.get("startprob"),
            transmat=values.get("transmat"),
            progress=False,
            **options,
        )

    def _ready(self) -> HMM:
        """Return a new native model, since the attributes may have been edited in place."""
        return self._native({each.native: self._value(each.attribute) for each in self._parameters})

    def _count_parameters(self) -> int:
        if self._free_parameters is not None:
            return self._free_parameters
        return self._ready().set_params(fixed=self._fixed).n_parameters_

    def _read(self, X: Data, lengths: Any) -> Sequences:
        """Read `X` as rows, even where a native model would see a list of sequences."""
        if not is_frame(X):
            remedy = "join the sequences with np.concatenate, and pass lengths"
            try:
                X = np.asanyarray(X)
            except ValueError:
                raise ValueError(f"X is ragged: {remedy}") from None
            if X.ndim > 2:
                raise ValueError(f"X has {X.ndim} dimensions: {remedy}")
        # hmmlearn flattens its lengths, so one number or a column of them will do.
        found = read_sequences(X, None if lengths is None else np.ravel(lengths))
        checks.width(found.table.width)
        return found

    def _query(self, X: Data, lengths: Any) -> Sequences:
        found = self._read(X, lengths)
        if self._columns and found.table.names not in (None, self._columns):
            raise ValueError(
                f"X has the columns {found.table.names} but the model was fitted on "
                f"{self._columns}: select those, in that order"
            )
        return found


def _seed(random_state: Any) -> int:
    """Return the engine's seed. As in hmmlearn, None follows `np.random.seed`."""
    if random_state in (None, np.random):
        return int.from_bytes(np.random.bytes(8), "little")  # noqa: NPY002
    return checks.seed(random_state)
