"""Numbers the states: by a parameter, or to match another model's."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from .. import _hmmrs as engine
from .._data.schema import Schema
from .._types import Floats
from .assignment import assign
from .customs import Observed, log_densities
from .fitted import Fitted

# What the chance of staying counts for beside the emissions, and then the present numbering.
_SOJOURNS, _NUMBERING = 1e-3, 1e-7

# The rows that each state of a custom family draws, and the most that one of them adds.
_DRAWS, _MOST_NATS = 128, 1e6

# Parameters that have no one entry for each state.
_OF_CHAINS = ("durations.", "transitions.", "startprob_coef")

_UNMATCHED = "a custom family can be matched only to another custom family, of the same columns"


def renumbered(fitted: Fitted, order: list[int]) -> Fitted:
    """Return `Fitted.reordered`, which is nothing to do if the states are in that order."""
    return fitted if order == sorted(order) else fitted.reordered(order)


def check_unsorted(order_by: str | None, before: Fitted, after: Fitted) -> None:
    """Refuse a new order that `order_by` would undo, and that the states' names would not fit."""
    same = list(range(before.states.size))
    if order_by is not None and (before.order or same) != (after.order or same):
        raise ValueError(
            f"order_by={order_by!r} keeps the states sorted, so they cannot take another order: "
            "call set_params(order_by=None) first"
        )


def sorted_by_setting(fitted: Fitted) -> Fitted:
    """Return a model with its states in the order of its `order_by`, if it has one."""
    if (name := fitted.spec.settings.order_by) is None:
        return fitted
    if not isinstance(name, str):
        raise TypeError(f"order_by is {name!r}: expected the name of a parameter, like 'covars'")
    order = np.argsort(_sort_keys(fitted, name), kind="stable").tolist()
    # Any names stay in their places, since they are of the sorted states.
    return renumbered(replace(fitted, sorted=True), order)


def _sort_keys(fitted: Fitted, name: str) -> Floats:
    """Return each state's first entry of a parameter, which a mixture averages."""
    parameters, states = fitted.shown, fitted.states.size
    if name == "transmat" and name in parameters:
        # Durations leave the diagonal empty, and a longer stay is what a greater chance means.
        has_durations = fitted.spec.settings.durations is not None
        return fitted.model.expected_durations() if has_durations else _staying(fitted)
    for part in fitted.spec.parts:
        own = part.own(fitted.parameters)
        stem = next((each for each in own if name in (each, part.qualified(each))), None)
        if stem is None or part.qualified(stem) not in parameters:
            continue
        values, is_shared = own[stem], part.inner._shares(stem)
        if is_shared and part.inner is part.family:
            raise ValueError(f"order_by is {name!r}, but all the states share one: choose another")
        if part.inner is part.family or stem == "weights" or is_shared:
            return values.reshape(states, -1)[:, 0]
        firsts = values.reshape(*own["weights"].shape, -1)[..., 0]
        averaged: Floats = (firsts * own["weights"]).sum(axis=1)
        return averaged
    if name in ("startprob", "endprob") and name in parameters:
        return parameters[name]
    choices = [each for each in parameters if not each.startswith(_OF_CHAINS)]
    raise ValueError(f"order_by is {name!r}: expected one of {', '.join(map(repr, choices))}")


def _staying(fitted: Fitted) -> Floats:
    """Return each state's chance of staying, once it has lasted as long as the chain remembers."""
    matrix = fitted.transmat()
    return matrix[(np.arange(fitted.states.size),) * matrix.ndim]


def matching_order(fitted: Fitted, other: Fitted, gains: Floats | float = 0.0) -> list[int]:
    """Return the state of `fitted` that is most like each of the `other`'s, one to one.

    `gains` is what else speaks for each pair, with a row for each of the `other`'s.
    """
    if (count := fitted.states.size) != other.states.size:
        raise ValueError(f"the other model has {other.states.size} states, but this has {count}")
    if bool(fitted.customs) != bool(other.customs):
        raise ValueError(_UNMATCHED)
    apart = _divergences(other, fitted) + _divergences(fitted, other).T
    # The log keeps one state that has no counterpart from upsetting the others.
    costs = np.log1p(apart) - gains
    if len(set(order := costs.argmin(axis=1).tolist())) == count and _is_clear(costs):
        return list(order)
    costs += _SOJOURNS * np.abs(_staying(other)[:, None] - _staying(fitted))
    costs -= _NUMBERING * np.eye(count)
    return list(assign(np.round(costs / _NUMBERING)).tolist())


def _is_clear(costs: Floats) -> bool:
    """Say whether each row's least cost would stay so whatever the sojourns add."""
    return len(costs) == 1 or bool(np.diff(np.sort(costs)[:, :2]).min() > 2 * _SOJOURNS)


def _divergences(own: Fitted, other: Fitted) -> Floats:
    # Without a fit, covariates are taken to be of about unit size.
    typical = own.record.column_means if own.record else [1.0] * own.described["width"]
    spreads = (own.record and own.record.column_sds) or [abs(mean) or 1.0 for mean in typical]
    columns = [
        {"column": column, "codes": codes, "typical": typical[at], "spread": spreads[at]}
        for at, (column, codes) in enumerate(_counterparts(own.schema, other.schema))
    ]
    # The engine reads custom families' densities from further columns, where zeros say nothing.
    unread = {"column": other.described["width"], "codes": [], "typical": 0.0, "spread": 0.0}
    columns += [unread] * (own.described["width"] - len(columns))
    found = engine.divergences(own.model, other.model, columns)
    if own.customs:
        found += _custom_divergences(own, other, [each["column"] for each in columns])
    return found


def _custom_divergences(own: Fitted, other: Fitted, places: list[Any]) -> Floats:
    """Return what custom families add, by the engine's measure. `places` are in the `other`."""
    states = np.arange(own.states.size).repeat(_DRAWS)
    theirs = {tuple(each.columns): each.family for each in other.customs or ()}
    total = np.zeros((own.states.size,) * 2)
    for custom in own.customs or ():
        if (rival := theirs.get(tuple(places[at] for at in custom.columns))) is None:
            raise ValueError(_UNMATCHED)
        rows = Observed.of(custom.draw(states, np.random.default_rng(0)))
        logs, rivals = (log_densities(each, rows, len(total)) for each in (custom.family, rival))
        apart = np.fmin(abs(logs[np.arange(len(states)), states, None] - rivals), _MOST_NATS)
        total += apart.reshape(len(total), _DRAWS, -1).mean(axis=1)
    return total


def _counterparts(own: Schema, other: Schema) -> list[tuple[int, list[float]]]:
    """Return where the other model reads each of the engine's columns, and its symbols' codes."""
    by_name = own.names and other.names and not (own.unnamed or other.unnamed)
    keys, theirs = (
        [each.name(at) if by_name else at for at in range(each.engine_width)]
        for each in (own, other)
    )
    places = {key: at for at, key in enumerate(theirs)}
    emitted = [places.get(keys[at], -1) for at in own.emitted]
    if sorted(emitted) != other.emitted or any(
        (at in own.alphabets) != (place in other.alphabets)
        for at, place in zip(own.emitted, emitted, strict=True)
    ):
        raise ValueError(
            "the models emit different columns, so their states cannot be matched: "
            f"{[own.name(at) for at in own.emitted]} and {[other.name(at) for at in other.emitted]}"
        )
    found = []
    for at, key in enumerate(keys):
        place, codes = places.get(key, len(theirs)), list[float]()
        if symbols := own.alphabets.get(at):
            codes = [other.alphabets[place].codes.get(each, math.nan) for each in symbols.array]
        found.append((place, codes))
    return found
