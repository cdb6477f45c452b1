"""One sequence's E-step, in the form that hmmlearn's hooks take it."""

import functools
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from .. import _checks as checks
from .. import _hmmrs as engine
from .._resources import call_with
from .._types import Floats
from ..inference import _spec


def chain_of(startprob: Any, transmat: Any) -> engine.Model:
    """Return the engine's model of log-densities under these values."""
    start, moves = checks.floats(startprob, "startprob_"), checks.floats(transmat, "transmat_")
    return _chain(start.tobytes(), moves.tobytes(), moves.shape)


@functools.lru_cache(maxsize=1)
def _chain(start: bytes, moves: bytes, shape: tuple[int, ...]) -> engine.Model:
    """Make one for all the sequences of an E-step."""
    values = {"startprob": np.frombuffer(start), "transmat": np.frombuffer(moves).reshape(shape)}
    states = len(values["startprob"])
    return engine.Model(_spec(states, states), values)


class Smoothing:
    """The posteriors and expected moves of one sequence, and on demand its lattices."""

    def __init__(self, chain: engine.Model, logs: Floats, is_scaled: bool) -> None:
        self._chain, self._logs, self._is_scaled = chain, logs, is_scaled
        self.log_prob, self.posteriors, self.moves = engine.expect(chain, logs, call_with(None))

    @functools.cached_property
    def lattices(self) -> tuple[Floats, Floats]:
        """The forward and backward lattices, from the filtered and smoothed probabilities."""
        chain, logs, call = self._chain, self._logs, call_with(None)
        filtered, predicted = (chain.filter(logs, call, ahead) for ahead in (0, 1))
        scores, posteriors = chain.score_rows(logs, call)[:, None], chain.posteriors(logs, call)[1]
        ratios = np.divide(posteriors, predicted, np.zeros_like(logs), where=predicted > 0)
        backward = np.vstack([ratios[1:] @ chain.parameters()["transmat"].T, np.ones_like(logs[0])])
        if self._is_scaled:
            return filtered, backward * np.exp(-scores)
        so_far = scores.cumsum(axis=0)
        with np.errstate(divide="ignore"):
            return np.log(filtered) + so_far, np.log(backward) + (so_far[-1] - so_far)


class Lattice(NDArrayOperatorsMixin):
    """Acts as one of those arrays. Few hooks read them, so it is worked out on first use."""

    def __init__(self, smoothing: Smoothing, side: int) -> None:
        self.smoothing, self._side = smoothing, side

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        array = np.asarray(self.smoothing.lattices[self._side], dtype)
        return array.copy() if copy else array

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        def plain(values: Any) -> tuple[Any, ...]:
            return tuple(np.asarray(each) if isinstance(each, Lattice) else each for each in values)

        options |= {"out": plain(options["out"])} if "out" in options else {}
        return getattr(ufunc, method)(*plain(inputs), **options)

    def __getattr__(self, name: str) -> Any:
        if name[0] == "_":
            raise AttributeError(name)
        return getattr(np.asarray(self), name)

    def __getitem__(self, index: Any) -> Any:
        return np.asarray(self)[index]

    def __len__(self) -> int:
        return len(self.smoothing.posteriors)
