"""The five models' base. Each method makes a native model of the present attributes, and asks that.

A subclass that overrides a hook takes the way of `BaseHMM` instead, wherever that hook has a say.
"""

import math
import numbers
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np

from .. import _checks as checks
from .._data.sequences import Sequences
from .._families import Family
from .._hmmrs import Model
from .._model.fitted import Fitted
from .._model.hmm import HMM
from .._types import Array, ColumnSummary, Data, Floats, Parameters, Seed
from ._hooks import DENSITIES, QUERIES, SET_UP, STEPS, overrides
from ._priors import dirichlet
from .base import BaseHMM, ConvergenceMonitor, _seed

if TYPE_CHECKING:
    from typing_extensions import Self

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

    def _keep(self, fitted: Fitted, columns: list[ColumnSummary]) -> "Self":
        self._fitted = fitted
        return self


class Estimator(BaseHMM):
    """What the five models share. A subclass declares its constructor's arguments."""

    # The parameters of the emissions. The last axis of the first runs over the features.
    _emission: ClassVar[tuple[Parameter, ...]]
    # Whether hmmlearn's fit turns a seed into a generator, so that later samples and fits differ.
    _draws_on: ClassVar[bool] = True

    if TYPE_CHECKING:
        _declared: ClassVar[dict[str, Any]]

    n_features = Width()
    # From the last fit, since only then can a structural zero be told from a fitted one.
    _free_parameters: int | None = None
    _columns: list[str] | None = None
    _generator: np.random.Generator | None = None

    def _family(self, values: Parameters) -> Family:
        """Return the native family, holding those of its values that are in `values`."""
        raise NotImplementedError

    def _emission_priors(self, values: Parameters) -> Parameters:
        """Return the native pseudocounts for emissions shaped like those in `values`."""
        raise NotImplementedError

    def _emission_sums(self, X: Array, posteriors: Floats) -> Parameters:
        """Return the emissions' entries in hmmlearn's dict of statistics."""
        raise NotImplementedError

    def _emission_updates(self, stats: Parameters, values: Parameters, prior: Parameters) -> None:
        """Set those `values` that are not `_fixed` from that dict."""
        raise NotImplementedError

    def _start(self, family: Family, kept: Parameters, found: Sequences) -> Parameters:
        """Return starting values that include those `kept`, which `family` already holds."""
        # With no updates, a native fit returns the likeliest of its starts.
        model = self._native(kept, fixed=list(kept), n_init=_STARTS, max_iter=0)
        model.emissions, model.random_state = family, _seed(self._generator or self.random_state)
        return model._fit(found).parameters_

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if name == "random_state":
            self._generator = None

    def __sklearn_is_fitted__(self) -> bool:
        return all(hasattr(self, each.attribute) for each in self._parameters)

    def fit(self, X: Data, lengths: Any = None) -> "Self":
        """Initialise what `init_params` names or is unset, and update what `params` names by EM."""
        if overrides(self, *STEPS):
            return super().fit(X, lengths)
        checks.one_of(self.implementation, "implementation", ("log", "scaling"))
        found = self._read(X, lengths)
        if not overrides(self, *SET_UP):
            return self._fit_from(self._initial_values(found), found)
        with self._restoring():
            self._set_up(X, lengths)
            return self._fit_from(self._ready().parameters_, found)

    def _fit_from(self, values: Parameters, found: Sequences) -> "Self":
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
        kept = {
            native: checks.floats(getattr(self, attribute), attribute)
            for letter, attribute, native in self._parameters
            if not self._needs_init(letter, attribute.lstrip("_"))
        }
        if len(kept) == len(self._parameters):
            return self._native(kept).parameters_
        return self._start(self._family(kept), kept, found)

    def _iterate(self, values: Parameters, update: Callable[..., Any]) -> tuple[Parameters, int]:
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

    def sample(
        self, n_samples: int = 1, random_state: Seed = None, currstate: int | None = None
    ) -> tuple[Array, Array]:
        """Return one simulated sequence and its states, of which the first is any `currstate`."""
        if overrides(self, "_generate_sample_from_state"):
            return super().sample(n_samples, random_state, currstate)
        if overrides(self, "_check"):
            self._checked()
        rng = (self._generator or self.random_state) if random_state is None else random_state
        return self._drawn(checks.whole(n_samples, "n_samples", 1), rng, currstate)

    def to_native(self) -> HMM:
        """Return an `hmmrs.HMM` with the present values, for filtering, forecasts and the rest."""
        if overrides(self, *DENSITIES, "_generate_sample_from_state"):
            return super().to_native()
        return HMM(**self._ready().get_params(deep=False))

    def _drawn(self, rows: int, random_state: Any, currstate: int | None) -> tuple[Array, Array]:
        model = self._ready()
        model.startprob = self._first(currstate)
        return model.sample(rows, _seed(random_state))

    def _generate_sample_from_state(self, state: int, random_state: Any = None) -> Any:
        return self._drawn(1, random_state, state)[0][0]

    def _ask(self, query: Any, X: Data, lengths: Any) -> Any:
        if overrides(self, *QUERIES):
            return super()._ask(query, X, lengths)
        return self._ready()._ask(query, self._query(X, lengths), None, None)[0]

    def _check(self) -> None:
        super()._check()
        self._ready()._ready()

    def _compute_log_likelihood(self, X: Data) -> Floats:
        """Return the (N, K) log-density of each row in each state."""
        if overrides(self, "_compute_likelihood") and not overrides(self, DENSITIES[0]):
            return super()._compute_log_likelihood(X)
        return self._own_logs(X)

    def _compute_likelihood(self, X: Data) -> Floats:
        """Return the (N, K) density of each row in each state."""
        is_own = overrides(self, "_compute_log_likelihood")
        return super()._compute_likelihood(X) if is_own else np.exp(self._own_logs(X))

    def _own_logs(self, X: Data) -> Floats:
        even = np.full((self._states, self._states), 1 / self._states)
        model = self._native(
            self._values(self._emission) | {"startprob": even[0], "transmat": even}
        )
        logs: Floats = model.log_densities(BaseHMM._read(self, X, None))
        return logs

    def _initialize_sufficient_statistics(self) -> dict[str, Any]:
        row, weightless = np.zeros((1, self.n_features or 1), int), np.zeros((1, self._states))
        return super()._initialize_sufficient_statistics() | self._emission_sums(row, weightless)

    def _accumulate_sufficient_statistics(
        self,
        stats: dict[str, Any],
        X: Array,
        lattice: Floats,
        posteriors: Floats,
        fwdlattice: Any,
        bwdlattice: Any,
    ) -> None:
        lattices = fwdlattice, bwdlattice
        super()._accumulate_sufficient_statistics(stats, X, lattice, posteriors, *lattices)
        for name, sums in self._emission_sums(X, posteriors).items():
            if name in stats:
                stats[name] += sums

    def _init_all(self, X: Array, lengths: Any = None) -> None:
        """Be the `_init` of each model, whose `super()` then leaves out the emissions."""
        self._check_and_set_n_features(np.asarray(X))
        self._store(self._initial_values(self._read(X, lengths)))
        self._warn_of_size(np.asarray(X))
        self._free_parameters = None

    def _mstep_all(self, stats: dict[str, Any]) -> None:
        """Be its `_do_mstep`, likewise."""
        super()._do_mstep(stats)
        parameters = self._ready().parameters_
        values = {each.native: parameters[each.native] for each in self._emission}
        self._emission_updates(stats, values, self._emission_priors(values))
        for letter, attribute, native in self._emission:
            if letter in self.params:
                setattr(self, attribute, values[native])

    def _get_n_fit_scalars_per_param(self) -> dict[str, int]:
        states, values = self._states, self._ready().parameters_
        found = {"s": states - 1, "t": states * (states - 1)}
        for letter, _, native in self._emission:
            size, last = values[native].size, values[native].shape[-1]
            if native in ("emissionprob", "probs", "weights"):
                size -= size // last
            elif native == "covars" and vars(self)["covariance_type"] in ("full", "tied"):
                size = size // last * (last + 1) // 2
            found[letter] = size
        return found

    def _count_rows(self, X: Data, lengths: Any) -> int:
        if overrides(self, *DENSITIES):
            return super()._count_rows(X, lengths)
        return self._ready()._ask(Model.observed_rows, self._query(X, lengths), None, None)[0]

    @property
    def _parameters(self) -> tuple[Parameter, ...]:
        return CHAIN + self._emission

    @property
    def _fixed(self) -> list[str]:
        return [each.native for each in self._parameters if each.letter not in self.params]

    def _values(self, parameters: tuple[Parameter, ...]) -> Parameters:
        return {each.native: self._value(each.attribute) for each in parameters}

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
        return self._native(self._values(self._parameters))

    def _count_parameters(self) -> int:
        if overrides(self, "_get_n_fit_scalars_per_param"):
            return super()._count_parameters()
        if self._free_parameters is not None:
            return self._free_parameters
        return self._ready().set_params(fixed=self._fixed).n_parameters_

    def _query(self, X: Data, lengths: Any) -> Sequences:
        found = self._read(X, lengths)
        if self._columns and found.table.names not in (None, self._columns):
            raise ValueError(
                f"X has the columns {found.table.names} but the model was fitted on "
                f"{self._columns}: select those, in that order"
            )
        return found
