"""Stands in for `hmmlearn.base`: the monitor of a fit, and the base of a model with hooks."""

import contextlib
import copy
import logging
import string
import sys
from collections import deque
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from .. import _checks as checks
from .._configured import Configured
from .._data.reading import read_sequences
from .._data.sequences import Sequences
from .._data.tables import is_frame
from .._families import CustomFamily
from .._hmmrs import MAX_STATES, Model
from .._model.customs import checked
from .._model.hmm import HMM
from .._resources import call_with
from .._types import Array, Batch, Data, Floats, Indices, Seed
from .._warnings import NotFittedError
from ._hooks import overrides, refuse_hooks
from ._lattices import Lattice, Smoothing, chain_of
from ._statistics import shares

if TYPE_CHECKING:
    from typing_extensions import Self

__all__ = ["DECODER_ALGORITHMS", "BaseHMM", "ConvergenceMonitor"]

_log = logging.getLogger("hmmrs.compat")

DECODER_ALGORITHMS = frozenset({"viterbi", "map"})


class ConvergenceMonitor:
    """The record of a fit. A subclass that is assigned to `monitor_` decides when a fit stops.

    Attributes:
        tol: The gain in nats below which a fit has converged.
        n_iter: The most updates in a fit.
        verbose: Whether each report is printed to standard error.
        history: The objective before each update: the log-likelihood plus any log prior.
        iter: The number of updates so far.
    """

    _template = "{iter:>10d} {log_prob:>16.8f} {delta:>+16.8f}"

    def __init__(self, tol: float, n_iter: int, verbose: bool) -> None:
        self.tol, self.n_iter, self.verbose = tol, n_iter, verbose
        self.history: deque[float] = deque()
        self.iter = 0

    def __repr__(self) -> str:
        shown = ", ".join(f"{name}={value!r}" for name, value in vars(self).items())
        return f"{type(self).__name__}({shown})"

    def _reset(self) -> None:
        """Forget the last fit. A subclass may extend this, as in hmmlearn."""
        self.iter = 0
        self.history.clear()

    def report(self, log_prob: float) -> None:
        """Record the objective before one more update."""
        self.iter += 1
        if self.verbose:
            gain = log_prob - self.history[-1] if self.history else float("nan")
            print(
                self._template.format(iter=self.iter, log_prob=log_prob, delta=gain),
                file=sys.stderr,
            )
        self.history.append(log_prob)

    @property
    def converged(self) -> bool:
        """Whether the last gain was below `tol`, or the fit has used all of its updates."""
        has_levelled = len(self.history) > 1 and self.history[-1] - self.history[-2] < self.tol
        return has_levelled or self.iter == self.n_iter


class BaseHMM(Configured):
    """A model whose emissions a subclass writes, with hmmlearn's hooks.

    They are `_init`, `_check`, `_compute_log_likelihood` or `_compute_likelihood`,
    `_initialize_sufficient_statistics`, `_accumulate_sufficient_statistics`, `_do_mstep`,
    `_generate_sample_from_state` and `_get_n_fit_scalars_per_param`. Each is called when and as
    hmmlearn calls it, a sequence at a time, and the engine runs the recursions between them.
    """

    startprob_: Floats
    transmat_: Floats
    # Whether its hooks were fitted to integers.
    _is_whole = False

    def __init__(
        self,
        n_components: int = 1,
        startprob_prior: ArrayLike = 1.0,
        transmat_prior: ArrayLike = 1.0,
        algorithm: str = "viterbi",
        random_state: Seed = None,
        n_iter: int = 10,
        tol: float = 1e-2,
        verbose: bool = False,
        params: str = string.ascii_letters,
        init_params: str = string.ascii_letters,
        implementation: str = "log",
    ) -> None:
        self.n_components, self.algorithm, self.random_state = n_components, algorithm, random_state
        self.startprob_prior, self.transmat_prior = startprob_prior, transmat_prior
        self.n_iter, self.tol, self.verbose = n_iter, tol, verbose
        self.params, self.init_params, self.implementation = params, init_params, implementation
        self.__post_init__()

    def __post_init__(self) -> None:
        self.monitor_ = ConvergenceMonitor(self.tol, self.n_iter, self.verbose)

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        refuse_hooks(cls, (name for base in cls.__mro__ for name in vars(base)))

    def __setattr__(self, name: str, value: Any) -> None:
        refuse_hooks(type(self), [name])
        super().__setattr__(name, value)
        if name in ("tol", "n_iter", "verbose") and "monitor_" in vars(self):
            setattr(self.monitor_, name, value)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "startprob_") and hasattr(self, "transmat_")

    def __sklearn_tags__(self) -> Any:
        return HMM().__sklearn_tags__()

    def fit(self, X: Data, lengths: Any = None) -> "Self":
        """Initialise what `init_params` names or is unset, and update what `params` names by EM."""
        with self._restoring():
            X, lengths = self._set_up(X, lengths)
            self.monitor_._reset()
            for _ in range(checks.whole(self.n_iter, "n_iter")):
                stats, log_prob = self._do_estep(X, lengths)
                objective = self._compute_lower_bound(log_prob)
                self._do_mstep(stats)
                self.monitor_.report(objective)
                if self.monitor_.converged:
                    break
        return self

    def score(self, X: Data, lengths: Any = None) -> float:
        """Return the total log-likelihood."""
        return self._score(X, lengths, compute_posteriors=False)[0]

    def score_samples(self, X: Data, lengths: Any = None) -> tuple[float, Floats]:
        """Return the total log-likelihood, and the (N, K) probabilities of the states."""
        return self._score(X, lengths, compute_posteriors=True)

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
        name = "_decode_" + checks.one_of(algorithm or self.algorithm, "algorithm", choices)
        if not overrides(self, name):
            found: tuple[float, Array] = getattr(self, name)(X, lengths)
            return found
        self._checked()
        each = map(getattr(self, name), _split(*self._matrix(X, lengths)))
        scores, paths = zip(*each, strict=True)
        return sum(scores), np.concatenate(paths)

    def predict(self, X: Data, lengths: Any = None) -> Array:
        """Return the path of `decode`."""
        return self.decode(X, lengths)[1]

    def sample(
        self, n_samples: int = 1, random_state: Seed = None, currstate: int | None = None
    ) -> tuple[Array, Array]:
        """Return one simulated sequence and its states, of which the first is any `currstate`."""
        self._checked()
        rng = _legacy(self.random_state if random_state is None else random_state)
        chain = chain_of(self._first(currstate), self.transmat_)
        states = chain.sample(checks.whole(n_samples, "n_samples", 1), None, _seed(rng))[1]
        rows = [self._generate_sample_from_state(each, random_state=rng) for each in states]
        return np.atleast_2d(np.array(rows)), states

    def aic(self, X: Data, lengths: Any = None) -> float:
        """Return Akaike's information criterion. Lower is better."""
        return 2 * self._count_parameters() - 2 * self.score(X, lengths)

    def bic(self, X: Data, lengths: Any = None) -> float:
        """Return the Bayesian information criterion. Lower is better."""
        penalty = float(np.log(max(self._count_rows(X, lengths), 1)))
        return self._count_parameters() * penalty - 2 * self.score(X, lengths)

    def get_stationary_distribution(self) -> Floats:
        """Return the long-run share of rows in each state. It needs only `transmat_`."""
        even = np.full(self._states, 1 / self._states)
        return chain_of(even, self._value("transmat_")).stationary_distribution()

    def to_native(self) -> HMM:
        """Return an `hmmrs.HMM` with the present values, for filtering, forecasts and the rest."""
        self._checked()
        start, moves = self._value("startprob_"), self._value("transmat_")
        return HMM(self._states, _Hooked(copy.deepcopy(self)), startprob=start, transmat=moves)

    def _init(self, X: Array, lengths: Any = None) -> None:
        """Set starting values. Here they are random ones for the chain."""
        self._check_and_set_n_features(X)
        rng, counts = _legacy(self.random_state), np.full(self._states, 1 / self._states)
        if self._needs_init("s", "startprob_"):
            self.startprob_ = rng.dirichlet(counts)
        if self._needs_init("t", "transmat_"):
            self.transmat_ = rng.dirichlet(counts, self._states)
        self._warn_of_size(X)

    def _needs_init(self, code: str, name: str) -> bool:
        if code in self.init_params and hasattr(self, name):
            _log.warning(
                "%s will be overwritten: to start from it, take %r out of init_params", name, code
            )
        return code in self.init_params or not hasattr(self, name)

    def _check_and_set_n_features(self, X: Array) -> None:
        if (known := getattr(self, "n_features", None)) not in (None, X.shape[1]):
            raise ValueError(f"X has {X.shape[1]} columns but the model expects {known}")
        self.n_features: Any = X.shape[1]

    def _get_n_fit_scalars_per_param(self) -> dict[str, int] | None:
        """Return the number of free values under each letter of `params`."""
        return None

    def _check(self) -> None:
        """Refuse values that are not valid. Here they are the chain's."""
        for name, axes in (("startprob_", 1), ("transmat_", 2)):
            setattr(self, name, value := np.asarray(getattr(self, name), np.float64))
            if value.shape != (expected := (self._states,) * axes):
                raise ValueError(f"{name} has shape {value.shape}: expected {expected}")
            self._check_sum_1(name)

    def _check_sum_1(self, name: str) -> None:
        if not np.allclose(totals := np.sum(getattr(self, name), axis=-1), 1):
            raise ValueError(f"{name} must sum to 1 along its last axis, but has {totals}")

    def _compute_log_likelihood(self, X: Array) -> Floats:
        """Return the (N, K) log-density of each row in each state."""
        if not overrides(self, "_compute_likelihood"):
            raise NotImplementedError(f"{type(self).__name__} needs _compute_log_likelihood")
        with np.errstate(divide="ignore"):
            return np.log(self._compute_likelihood(X))

    def _compute_likelihood(self, X: Array) -> Floats:
        """Return the (N, K) density of each row in each state."""
        with np.errstate(under="ignore"):
            return np.exp(self._compute_log_likelihood(X))

    def _generate_sample_from_state(self, state: int, random_state: Any) -> Any:
        """Return one row. Here it has no columns."""
        return ()

    def _initialize_sufficient_statistics(self) -> dict[str, Any]:
        """Return the statistics of no data."""
        states = self._states
        return {"nobs": 0, "start": np.zeros(states), "trans": np.zeros((states, states))}

    def _accumulate_sufficient_statistics(
        self,
        stats: dict[str, Any],
        X: Array,
        lattice: Floats,
        posteriors: Floats,
        fwdlattice: Any,
        bwdlattice: Any,
    ) -> None:
        """Add one sequence's statistics. Here they are the chain's."""
        stats["nobs"] += 1
        if "s" in self.params:
            stats["start"] += posteriors[0]
        if "t" not in self.params:
            return
        if isinstance(fwdlattice, Lattice):
            stats["trans"] += fwdlattice.smoothing.moves
        else:
            with np.errstate(divide="ignore"):
                logs = lattice if self.implementation == "log" else np.log(lattice)
            stats["trans"] += Smoothing(self._chain(), logs, False).moves

    def _do_mstep(self, stats: dict[str, Any]) -> None:
        """Set new values from the statistics. Here they are the chain's."""
        if "s" in self.params:
            counts = np.subtract(self.startprob_prior, 1) + stats["start"]
            self.startprob_ = shares(counts, self.startprob_)
        if "t" in self.params:
            counts = np.subtract(self.transmat_prior, 1) + stats["trans"]
            self.transmat_ = shares(counts, self.transmat_)

    def _do_estep(self, X: Array, lengths: Any) -> tuple[dict[str, Any], float]:
        smooth = self._fit_log if self.implementation == "log" else self._fit_scaling
        stats, total = self._initialize_sufficient_statistics(), 0.0
        self._estep_begin()
        for at, rows in enumerate(_split(X, lengths)):
            with _in_sequence(at):
                lattice, log_prob, *rest = smooth(rows)
            self._accumulate_sufficient_statistics(stats, rows, lattice, *rest)
            total += log_prob
        return stats, total

    def _estep_begin(self) -> None:
        """Do whatever must come before each E-step."""

    def _compute_lower_bound(self, curr_logprob: float) -> float:
        return curr_logprob

    def _fit_log(self, X: Array) -> tuple[Any, ...]:
        return self._smoothed(logs := self._logs(X), logs, False)

    def _fit_scaling(self, X: Array) -> tuple[Any, ...]:
        with np.errstate(under="ignore"):
            return self._smoothed(logs := self._logs(X), np.exp(logs), True)

    def _smoothed(self, logs: Floats, lattice: Floats, is_scaled: bool) -> tuple[Any, ...]:
        found = Smoothing(self._chain(), logs, is_scaled)
        return lattice, found.log_prob, found.posteriors, Lattice(found, 0), Lattice(found, 1)

    def _score(
        self, X: Data, lengths: Any = None, *, compute_posteriors: bool
    ) -> tuple[float, Floats]:
        if compute_posteriors:
            found: tuple[float, Floats] = self._ask(Model.posteriors, X, lengths)
            return found
        return self._ask(Model.score, X, lengths), np.empty((0, self._states))

    def _decode_viterbi(self, X: Data, lengths: Any = None) -> Any:
        return self._ask(Model.decode, X, lengths)

    def _decode_map(self, X: Data, lengths: Any = None) -> Any:
        posteriors = self.predict_proba(X, lengths)
        return float(posteriors.max(axis=1).sum()), posteriors.argmax(axis=1)

    def _ask(self, query: Any, X: Data, lengths: Any) -> Any:
        """Call a method of the engine's model, on the densities that the hooks give."""
        self._checked()
        (X, lengths), logs = self._matrix(X, lengths), []
        for at, rows in enumerate(_split(X, lengths)):
            with _in_sequence(at):
                logs.append(self._logs(rows))
        whole = logs[0] if len(logs) == 1 else np.concatenate(logs)
        return query(self._chain(), Batch([whole], lengths), call_with(None))

    def _logs(self, X: Array) -> Floats:
        source = f"{type(self).__name__}._compute_log_likelihood"
        shape = len(X), self.n_components
        return checked(self._compute_log_likelihood(X), shape, source, lambda row: (0, row))

    def _chain(self) -> Model:
        return chain_of(self.startprob_, self.transmat_)

    def _checked(self) -> None:
        self._value("startprob_")
        self._value("transmat_")
        self._check()

    def _set_up(self, X: Data, lengths: Any) -> tuple[Array, Indices]:
        checks.one_of(self.implementation, "implementation", ("log", "scaling"))
        X, lengths = self._matrix(X, lengths)
        self._init(X, lengths)
        self._checked()
        self._is_whole = X.dtype.kind in "iu"
        return X, lengths

    @contextlib.contextmanager
    def _restoring(self) -> Iterator[None]:
        """Put the attributes back if a fit fails, even the arrays that it changed in place."""
        before, record = dict(vars(self)), (copy.copy(self.monitor_.history), self.monitor_.iter)
        arrays = {name: own.copy() for name, own in before.items() if type(own) is np.ndarray}
        try:
            yield
        except BaseException:
            vars(self).clear()
            vars(self).update(before | arrays)
            self.monitor_.history, self.monitor_.iter = record
            raise

    def _warn_of_size(self, X: Array) -> None:
        counts = self._get_n_fit_scalars_per_param() or {}
        if X.size < (free := sum(counts.get(letter, 0) for letter in self.params)):
            _log.warning("%d values give a degenerate solution for %d parameters", X.size, free)

    def _count_parameters(self) -> int:
        if (counts := self._get_n_fit_scalars_per_param()) is None:
            raise NotImplementedError(f"{type(self).__name__} needs _get_n_fit_scalars_per_param")
        return sum(counts.values())

    def _count_rows(self, X: Data, lengths: Any) -> int:
        return len(self._matrix(X, lengths)[0])

    def _first(self, currstate: int | None) -> Floats:
        """Return the probabilities of a sample's first state."""
        if currstate is None:
            return self._value("startprob_")
        if checks.whole(currstate, "currstate") >= self.n_components:
            raise ValueError(f"currstate is {currstate}: use 0 to {self.n_components - 1}")
        return np.eye(1, self.n_components, currstate).ravel()

    @property
    def _states(self) -> int:
        if checks.whole(self.n_components, "n_components", 1) > MAX_STATES:
            raise ValueError(f"n_components is {self.n_components}: use 1 to {MAX_STATES}")
        return int(self.n_components)

    def _value(self, attribute: str) -> Floats:
        name = attribute.lstrip("_")
        if not hasattr(self, attribute):
            raise NotFittedError(f"this {type(self).__name__} has no {name}: call fit, or set it")
        return checks.floats(getattr(self, attribute), name)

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

    def _matrix(self, X: Data, lengths: Any) -> tuple[Array, Indices]:
        """Return `X` as hooks expect it, with its own type of number, and the lengths."""
        found = self._read(X, lengths)
        rows = np.asarray(X).reshape(found.table.rows, -1)
        rows = rows if rows.dtype.kind in "biuf" else checks.floats(rows, "X")
        if np.ma.is_masked(X) or not np.isfinite(rows).all():
            raise ValueError(
                "X has a missing or infinite value, which hmmlearn's hooks are never given: for "
                "gaps, write the emissions as an hmmrs.CustomFamily"
            )
        return rows, found.sizes


class _Hooked(CustomFamily):
    """A model's hooks as a native family."""

    def __init__(self, model: BaseHMM) -> None:
        self.model = model

    def log_density(self, X: Floats) -> Floats:
        # A native model reads every column as floats, but hooks may index by symbols.
        whole = X.astype(np.int64) if self.model._is_whole else X
        return self.model._compute_log_likelihood(whole)

    def sample(self, states: Indices, rng: np.random.Generator) -> Any:
        legacy = _legacy(rng)
        return [self.model._generate_sample_from_state(each, legacy) for each in states]


def _split(X: Array, lengths: Any) -> list[Array]:
    ends = [len(X)] if lengths is None else np.cumsum(lengths).tolist()
    return [X[start:end] for start, end in zip([0, *ends], ends, strict=False)]


@contextlib.contextmanager
def _in_sequence(at: int) -> Iterator[None]:
    """Have an error about one sequence by itself name its place among them all."""
    try:
        yield
    except ValueError as error:
        if vars(error).get("sequence") == 0:
            error.args = (str(error).replace("sequence 0", f"sequence {at}", 1),)
            vars(error)["sequence"] = at
        raise


def _legacy(random_state: Any) -> Any:
    """Return the `RandomState` that hooks expect. As in hmmlearn, None follows `np.random.seed`."""
    if random_state is None or random_state is np.random:
        return np.random
    if isinstance(random_state, np.random.Generator):
        return np.random.RandomState(random_state.bit_generator)
    is_ready = isinstance(random_state, np.random.RandomState)
    return random_state if is_ready else np.random.RandomState(random_state)


def _seed(random_state: Any) -> int:
    """Return the engine's seed. As in hmmlearn, None follows `np.random.seed`."""
    if random_state in (None, np.random):
        return int.from_bytes(np.random.bytes(8), "little")  # noqa: NPY002
    return checks.seed(random_state)
