"""Describes a model's start, transitions and durations to the engine."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _checks as checks
from ._families import Binomial, Categorical, Family, NegativeBinomial, Poisson, require_family
from ._transitions import LogisticTransitions
from ._types import Array, Key, Parameters

if TYPE_CHECKING:
    from ._settings import Settings

# The most stays that a Categorical duration tells apart, unless it is told.
_TABLED_STAYS = 200


def covariates(settings: "Settings") -> list[Key]:
    """Return the columns that the transitions read."""
    if settings.transitions is None:
        return []
    if not isinstance(settings.transitions, LogisticTransitions):
        raise TypeError(
            "transitions must be hmmrs.LogisticTransitions or None: give a matrix as transmat="
        )
    return checks.keys(settings.transitions.covariates, "covariates")


def stated_states(settings: "Settings") -> int | None:
    """Return the number of states, if something given about the chain shows it."""
    coef = getattr(settings.transitions, "coef", None)
    given: list[Any] = [settings.transmat, settings.startprob, settings.topology, coef]
    given.append(settings.durations)
    for value in given:
        if isinstance(value, Family):
            arrays = value._given().values()
            return next((len(array) for array in arrays if _is_per_state(value, array)), None)
        if (
            not isinstance(value, str)
            and hasattr(value, "__len__")
            and getattr(value, "ndim", 1) > 0
        ):
            return len(value)
    return None


def _is_per_state(family: Family, value: Array) -> bool:
    """Say whether a duration's parameter has an axis for the states, or is one for them all."""
    return value.ndim > (1 if isinstance(family, Categorical) else 0)


def is_stationary(settings: "Settings") -> bool:
    """Say whether the start is tied to the transitions."""
    start = settings.startprob
    return isinstance(start, str) and bool(checks.one_of(start, "startprob", ("stationary",)))


def duration_families(settings: "Settings", states: int) -> list[Family | None]:
    """Return each state's duration family."""
    durations = settings.durations
    if isinstance(durations, str) or not isinstance(durations, Sequence):
        return [_stay_family(durations)] * states
    if len(durations) != states:
        raise ValueError(
            f"durations has {len(durations)} entries for {states} states: give one for each"
        )
    return [None if family is None else _stay_family(family) for family in durations]


def _stay_family(value: Any) -> Family:
    family = require_family(value, "durations")
    if not isinstance(family, Poisson | NegativeBinomial | Binomial | Categorical):
        raise ValueError(
            f"durations cannot be {type(family).__name__}: use Poisson, NegativeBinomial, "
            "Binomial or Categorical"
        )
    if isinstance(family, Categorical) and family.unknown != "raise":
        raise ValueError("a Categorical duration has no unknown symbols: leave out unknown=")
    return family


def describe(
    settings: "Settings", states: int, index: dict[Key, int], longest: int, resumed: Parameters
) -> tuple[dict[str, Any], Parameters]:
    """Return the chain's part of the engine's spec, and its given values."""
    given: Parameters = {}
    if settings.startprob is not None and not is_stationary(settings):
        given["startprob"] = checks.floats(settings.startprob, "startprob")
    elif settings.startprob is None and isinstance(settings.topology, str):
        given["startprob"] = np.eye(1, states)[0]
    counts = settings.pseudocount
    if is_stationary(settings) and isinstance(counts, Mapping) and "startprob" in counts:
        raise ValueError("a stationary startprob follows transmat, so it takes no pseudocount")
    if settings.transmat is not None:
        given["transmat"] = checks.floats(settings.transmat, "transmat")
    allowed = _allowed(settings.topology, states)
    transitions: dict[str, Any] = {"kind": "Constant"}
    if settings.transitions is not None:
        transitions = _logistic(settings, settings.transitions, index, given)
    elif settings.durations is not None:
        transitions = _semi_markov(settings, states, longest, given, resumed)
    elif settings.duration_limit is not None:
        raise ValueError("duration_limit needs durations=")
    topology = None if allowed is None else np.argwhere(allowed).tolist()
    return {
        "transitions": transitions,
        "topology": topology,
        "stationary": is_stationary(settings),
    }, given


def _allowed(topology: Any, states: int) -> Array | None:
    if topology is None:
        return None
    if isinstance(topology, str):
        reach = (
            states
            if checks.one_of(topology, "topology", ("left-right", "linear")) == "left-right"
            else 1
        )
        return np.tril(np.triu(np.ones((states, states), bool)), reach)
    mask = checks.floats(topology, "topology")
    if mask.shape != (states, states) or not np.isin(mask, (0, 1)).all():
        raise ValueError(
            f"topology must be 'left-right', 'linear' or a {states} x {states} boolean mask"
        )
    return mask.astype(bool)


def _logistic(
    settings: "Settings", logistic: LogisticTransitions, index: dict[Key, int], given: Parameters
) -> dict[str, Any]:
    if settings.durations is not None:
        raise ValueError(
            "LogisticTransitions does not combine with durations: use one or the other"
        )
    if "transmat" in given:
        raise ValueError(
            "transmat does not combine with LogisticTransitions: give its coef, "
            "and any zeros as topology="
        )
    if logistic.coef is not None:
        given["transitions.coef"] = checks.floats(logistic.coef, "coef")
    moves = None
    if logistic.moves is not None:
        if any(np.shape(move) != (2,) for move in logistic.moves):
            raise ValueError("moves must be a list of (from, to) pairs")
        moves = [
            [checks.whole(state, "a state in moves") for state in move] for move in logistic.moves
        ]
    return {
        "kind": "Logistic",
        "covariates": [index[key] for key in covariates(settings)],
        "moves": moves,
    }


def _semi_markov(
    settings: "Settings", states: int, longest: int, given: Parameters, resumed: Parameters
) -> dict[str, Any]:
    limit = settings.duration_limit
    limit = None if limit is None else checks.whole(limit, "duration_limit", 1)
    specs: list[dict[str, Any] | None] = []
    for state, family in enumerate(duration_families(settings, states)):
        if family is None:
            specs.append(None)
            continue
        for name, value in family._given().items():
            if family is settings.durations and _is_per_state(family, value):
                if len(value) != states:
                    raise ValueError(
                        f"{name} of durations has {len(value)} entries for {states} states"
                    )
                value = np.array(value[state])
            given[f"durations.{state}.{name}"] = value
        table = (resumed | given).get(f"durations.{state}.emissionprob")
        size = _table_size(family, table) or limit or min(longest, _TABLED_STAYS)
        specs.append(family._spec({}, size))
    return {"kind": "SemiMarkov", "durations": specs, "limit": limit}


def _table_size(family: Family, table: Array | None) -> int:
    """Return how many stays a Categorical duration tells apart, or 0 if nothing shows it."""
    listed = getattr(family, "symbols", None)
    symbols = [] if listed is None else list(listed)
    if symbols != list(range(len(symbols))):
        raise ValueError(
            "a Categorical duration counts rows after the first, so its symbols must be 0, 1, "
            "2 and so on"
        )
    return len(symbols) if table is None else table.size
