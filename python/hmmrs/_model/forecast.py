"""What follows the end of a sequence."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .. import _checks as checks
from .. import _hmmrs as engine
from .._configured import public
from .._storage.values import Codec
from .._types import Call, Floats
from .bodies import decode_fitted, encode_fitted
from .fitted import Fitted


@public
class Forecast:
    """The distribution of the next rows. Row 0 of each result is one step ahead."""

    def __init__(self, forecast: engine.Forecast, fitted: Fitted, call: Call) -> None:
        self._forecast, self._fitted, self._call = forecast, fitted, call

    def __getstate__(self) -> dict[str, Any]:
        codec = Codec([])
        file = engine.to_bytes({"model": encode_fitted(self._fitted, codec)})
        return vars(self) | {"_fitted": (file, codec.objects)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        file, objects = state["_fitted"]
        fitted = decode_fitted(engine.from_bytes(file)["model"], Codec(objects))
        vars(self).update(state, _fitted=fitted)

    @cached_property
    def state_proba(self) -> Floats:
        """The (steps, K) probabilities of the states."""
        return self._forecast.states(self._call)

    def reached(self, state: Any) -> Floats:
        """Return, for each step, the chance of having been in `state` at that step or before.

        `state` is a label, or a list of labels to mean any of them.
        """
        return self._forecast.reached(self._call, self._fitted.states.indices(state, "reached"))

    @cached_property
    def mean(self) -> Floats:
        """The (steps, D) means of the numeric columns."""
        columns = self._fitted.schema.numeric("mean: use proba")
        means = self._forecast.mean(self._call)
        if customs := self._fitted.customs:
            customs.write_means(self.state_proba, means)
        return means[:, columns]

    def quantile(self, q: ArrayLike) -> Floats:
        """Return the (steps, D) quantiles of the numeric columns, with a first axis if `q` has one.

        They are exact, except that an autoregression's come from 20,000 seeded simulations after
        the first step.
        """
        columns, levels = self._fitted.schema.numeric("quantile: use proba"), checks.floats(q, "q")
        found = self._forecast.quantiles(self._call, levels.ravel().tolist())
        if customs := self._fitted.customs:
            customs.write_quantiles(self.state_proba, levels.ravel(), found)
        found = found[..., columns]
        return found.reshape(levels.shape + found.shape[1:])

    @cached_property
    def proba(self) -> Any:
        """The (steps, M) probabilities of the symbols, or a dict of them for several columns."""
        found, states = {}, self._forecast.states(self._call)
        for index, part in enumerate(self._fitted.spec.parts):
            if part.categorical and part.categorical._is_linear:
                found[part.key] = self._forecast.symbols(self._call, index)
            elif part.categorical:
                values = part.own(self._fitted.parameters)
                table = values["emissionprob"]
                if "weights" in values:
                    table = np.einsum("kc,kcm->km", values["weights"], table)
                found[part.key] = states @ table
        if not found:
            raise ValueError(
                "proba is for symbols, and this model emits none: use mean or quantile"
            )
        return found if len(found) > 1 else found.popitem()[1]
