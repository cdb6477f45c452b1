"""A model's start, topology, transitions and ends, as the engine's spec has them."""

from collections.abc import Mapping, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from .. import _checks as checks
from .._chains import ContinuousTransitions, LogisticStart, TransitionModel, durations
from .._data.clock import Clock
from .._data.spans import read_span
from .._families import Columns, Component, Family
from .._types import Array, Described, Key, Parameters


def transitions(settings: SimpleNamespace) -> TransitionModel | None:
    """Return any model of the transitions."""
    if not isinstance(settings.transitions, TransitionModel | None):
        raise TypeError(
            "transitions must be hmmrs.LogisticTransitions, hmmrs.ContinuousTransitions or None: "
            "give a matrix as transmat="
        )
    return settings.transitions


def start(settings: SimpleNamespace) -> LogisticStart | None:
    """Return any model of the start."""
    return settings.startprob if isinstance(settings.startprob, LogisticStart) else None


def components(settings: SimpleNamespace) -> list[Component]:
    """Return the parts of the chain that may read columns."""
    stays = settings.durations
    stays = stays if isinstance(stays, Sequence) else [stays]
    found = [start(settings), transitions(settings), *stays]
    return [each for each in found if isinstance(each, Component)]


def clock(settings: SimpleNamespace, covariates: list[Key]) -> Clock | None:
    """Return how the model tells the time, if it does."""
    time, step, moves = settings.time, settings.step, settings.transitions
    is_continuous = isinstance(moves, ContinuousTransitions)
    if time is None:
        if is_continuous or step is not None:
            asker = "ContinuousTransitions" if is_continuous else "step"
            raise ValueError(f"{asker} needs time=, the column or index level of the times")
        return None
    if not isinstance(time, str | int | np.integer):
        raise TypeError(
            f"time is a {type(time).__name__}: expected the name or position of a column of X, or "
            "the name of an index level"
        )
    if is_continuous and step is not None:
        raise ValueError("step does not combine with ContinuousTransitions, which needs no grid")
    (key,) = checks.keys(time, "time")
    unit = moves.unit if is_continuous else None
    return Clock(
        key,
        None if step is None else read_span(step, "step"),
        is_continuous,
        None if unit is None else read_span(unit, "unit"),
        key in covariates,
    )


def stated_states(settings: SimpleNamespace) -> int | None:
    """Return the number of states, if something given about the chain shows it."""
    for name in ("transmat", "startprob", "endprob", "topology", "durations"):
        value = getattr(settings, name)
        is_sized = hasattr(value, "__len__") and getattr(value, "ndim", 1) > 0
        if is_sized and not isinstance(value, str):
            return len(value)
    shown = [each._states() for each in (start(settings), transitions(settings)) if each]
    if isinstance(settings.durations, Family):
        shown.append(durations.stated_states(settings.durations))
    return next(filter(None, shown), None)


def _is_stationary(settings: SimpleNamespace) -> bool:
    start = settings.startprob
    return isinstance(start, str) and bool(checks.one_of(start, "startprob", ("stationary",)))


def given(settings: SimpleNamespace, states: int) -> Parameters:
    """Return the chain's given values."""
    found: Parameters = {}
    if first := start(settings):
        found |= first._values()
    elif settings.startprob is not None and not _is_stationary(settings):
        found["startprob"] = checks.floats(settings.startprob, "startprob")
    elif settings.startprob is None and isinstance(settings.topology, str):
        found["startprob"] = np.eye(1, states)[0]
    if settings.transmat is not None:
        found["transmat"] = checks.floats(settings.transmat, "transmat")
    if isinstance(settings.endprob, str | bool):
        checks.one_of(settings.endprob, "endprob", ("fit",))
    elif settings.endprob is not None:
        found["endprob"] = checks.floats(settings.endprob, "endprob")
    if moves := transitions(settings):
        found |= {f"transitions.{name}": value for name, value in moves._given().items()}
    elif settings.durations is not None:
        found |= durations.given(settings.durations, states)
    return found


def describe(
    settings: SimpleNamespace, columns: Columns, states: int, values: Parameters, longest: int
) -> Described:
    """Return the chain's fields of the engine's spec."""
    is_stationary, counts = _is_stationary(settings), settings.pseudocount
    if is_stationary and isinstance(counts, Mapping) and "startprob" in counts:
        raise ValueError("a stationary startprob follows transmat, so it takes no pseudocount")
    if settings.durations is None and settings.duration_limit is not None:
        raise ValueError("duration_limit needs durations=")
    kind: Described = {"kind": "Constant"}
    moves, order = transitions(settings), checks.whole(settings.order, "order", 1)
    if order > 1:
        if moves or settings.durations is not None:
            other = type(moves).__name__ if moves else "durations"
            raise ValueError(f"order={order} does not combine with {other}: use one or the other")
        kind = {"kind": "HigherOrder", "order": order}
    elif moves:
        name = type(moves).__name__
        if isinstance(moves, ContinuousTransitions) and settings.endprob is not None:
            raise ValueError(
                f"endprob is a chance for each row, so it does not combine with {name}: add an "
                "absorbing state for the end, and list it in exact="
            )
        if settings.durations is not None:
            raise ValueError(f"{name} does not combine with durations: use one or the other")
        if settings.transmat is not None:
            raise ValueError(
                f"transmat does not combine with {name}: give its {moves._names()[0]}, "
                "and any zeros as topology="
            )
        kind = moves._spec(columns)
    elif settings.durations is not None:
        limit = settings.duration_limit
        kind = durations.describe(settings.durations, limit, columns, states, values, longest)
    mask = allowed(settings.topology, states)
    topology = None if mask is None else np.argwhere(mask).tolist()
    found = {"transitions": kind, "topology": topology, "stationary": is_stationary}
    if first := start(settings):
        found |= first._described(columns)
    return found if settings.endprob is None else found | {"ends": True}


def allowed(topology: Any, states: int) -> Array | None:
    """Return the mask of the moves that a topology allows, if there is one."""
    if topology is None:
        return None
    if isinstance(topology, str):
        is_linear = checks.one_of(topology, "topology", ("left-right", "linear")) == "linear"
        return np.tril(np.triu(np.ones((states, states), bool)), 1 if is_linear else states)
    mask = checks.floats(topology, "topology")
    if mask.shape != (states, states) or not np.isin(mask, (0, 1)).all():
        raise ValueError(
            f"topology must be 'left-right', 'linear' or a {states} x {states} boolean mask"
        )
    return mask.astype(bool)
