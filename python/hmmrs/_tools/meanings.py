"""Keeps what each state means from one fit of a walk to the next."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from .. import _hmmrs as engine
from .._data.schema import Schema
from .._model.fitted import Fitted
from .._model.ordering import matching_order, renumbered
from .._types import Floats

# What the traits count for beside likeness to the last fit. A lasting difference in spread then
# decides, but not against states that are far apart in other ways, such as their symbols.
_TRAITS = 30.0


def _averages(values: Floats, proba: Floats) -> Floats:
    """Return each state's mean of each column, without its missing values."""
    is_known = np.isfinite(values)
    # BLAS would round by its number of threads.
    total = np.einsum("nk,nd->kd", proba, np.where(is_known, values, 0))
    found: Floats = total / np.einsum("nk,nd->kd", proba, is_known * 1.0)
    return found


def _standardised(values: Floats) -> Floats:
    every = np.ones((len(values), 1))
    centred = values - _averages(values, every)
    found: Floats = centred / np.sqrt(_averages(centred**2, every))
    return found


def traits(schema: Schema, matrix: Floats, proba: Floats) -> Floats:
    """Return each state's level, spread and slopes in each column, beside the other states'.

    They have no units, so a calm state is alike in a quiet year and in a crisis.
    """
    numeric = [at for at in schema.emitted if at not in schema.alphabets]
    with np.errstate(all="ignore"):
        rows, covariates = (_standardised(matrix[:, own]) for own in (numeric, schema.covariates))
        levels = _averages(rows, proba)
        # Spread is about the common centre, so that a state of a few extreme rows is a wild one.
        spreads = np.log(_averages(rows**2, proba)) / 2
        slopes = [_averages(rows * each[:, None], proba) for each in covariates.T]
        found = np.nan_to_num(np.arcsinh(np.hstack([levels, spreads, *slopes])), posinf=0, neginf=0)
    centred: Floats = np.tanh(found - found.mean(axis=0))
    return centred


def _is_only_started(fitted: Fitted) -> bool:
    """Say whether given values, which a fit may stray from, are all that tell the states apart."""
    settings, given = fitted.spec.settings, fitted.spec.given(fitted.states.size)
    chances = (own for name, own in given.items() if name.endswith(("prob", "probs", "transmat")))
    return bool(given) and not (
        any((settings.fixed, settings.tied, settings.bounds, settings.transitions))
        or settings.topology is not None
        or isinstance(settings.pseudocount, Mapping)
        or isinstance(settings.durations, list | tuple)
        or not all(np.all(own) for own in chances)
        or any(
            each.described["pinned"] or not hasattr(each.family, "sample")
            for each in fitted.customs or ()
        )
    )


def _given_ranks(fitted: Fitted) -> list[int] | None:
    """Return the order that ranks the states as given, if one number for each is all that does."""
    count, given = fitted.states.size, fitted.spec.given(fitted.states.size)
    names = (part.qualified(name) for part in fitted.spec.parts for name in part.family._given())
    varied = [name for name in names if np.ptp(given[name])]
    if len(varied) != 1 or len(np.unique(given[varied[0]])) != count:
        return None
    wanted, own = given[varied[0]], fitted.parameters[varied[0]]
    if not wanted.size == own.size == len(own) == count:
        return None
    return list(own.ravel().argsort(kind="stable")[wanted.ravel().argsort().argsort()].tolist())


def _as_given(fitted: Fitted) -> Fitted:
    """Return a fit with the given values in place of its own."""
    model = fitted.as_fitted()
    values = model.parameters() | fitted.spec.given(fitted.states.size)
    return replace(fitted, model=engine.Model(model.spec(), values), order=None)


class Meanings:
    """What the states of one series have meant so far.

    Matching each fit to the last alone would lose that wherever a window's states are alike.
    """

    def __init__(self, has_labels: bool) -> None:
        self._has_labels = has_labels
        self._last: Fitted | None = None
        self._traits: Floats | float = 0.0
        self._count = 0

    def order(self, fitted: Fitted, own: Floats | None) -> list[int]:
        """Return the order for the next fit, which has these traits, and remember it so."""
        order = list(range(fitted.states.size))
        if self._has_labels or fitted.spec.settings.order_by is not None:
            return order
        if not (fitted.sorted or _is_only_started(fitted)):
            return order
        if not fitted.sorted and (ranks := _given_ranks(fitted)):
            return ranks
        if self._last is not None:
            for custom in fitted.customs or ():
                custom.family._method(
                    "sample(self, states, rng)", "matching states without order_by"
                )
            gains = 0.0
            if own is not None and self._count:
                gains = _TRAITS / self._count * np.einsum("it,jt->ij", self._traits, own)
            order = matching_order(fitted, self._last, gains)
        elif not fitted.sorted:
            order = matching_order(fitted, _as_given(fitted))
        self._last = renumbered(fitted, order)
        if own is not None:
            self._traits, self._count = self._traits + own[order], self._count + 1
        return order
