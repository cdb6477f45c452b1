"""Explicit durations: a count family for how long each state is stayed in."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import _checks as checks
from .._families import (
    Binomial,
    Categorical,
    Columns,
    Family,
    NegativeBinomial,
    Poisson,
    require_family,
)
from .._types import Array, Described, Parameters

# The most stays that a Categorical duration tells apart, unless it is told.
_TABLED_STAYS = 200


def stated_states(family: Family) -> int | None:
    """Return the number of states, if the values of one family for them all show it."""
    values = family._given().items()
    return next((len(each) for name, each in values if _is_per_state(name, each)), None)


def _is_per_state(name: str, value: Array) -> bool:
    """Say whether a duration's parameter has an axis for the states, or is one for them all."""
    return value.ndim > (name == "emissionprob" or name.endswith("_coef"))


def families(durations: Any, states: int) -> list[Family | None]:
    """Return each state's duration family."""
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
    if family._is_linear and (isinstance(family, Categorical) or "trials" in family._measures()):
        raise ValueError(
            "durations with covariates need Poisson, NegativeBinomial, or Binomial with one number "
            "of trials"
        )
    if isinstance(family, Categorical) and family.unknown != "raise":
        raise ValueError("a Categorical duration has no unknown symbols: leave out unknown=")
    return family


def given(durations: Any, states: int) -> Parameters:
    """Return the given values, each under the name of its state."""
    found: Parameters = {}
    for state, family in enumerate(families(durations, states)):
        for name, value in family._given().items() if family else ():
            if isinstance(durations, Family) and _is_per_state(name, value):
                if len(value) != states:
                    raise ValueError(
                        f"{name} of durations has {len(value)} entries for {states} states"
                    )
                value = np.array(value[state])
            found[f"durations.{state}.{name}"] = value
    return found


def describe(
    durations: Any, limit: Any, columns: Columns, states: int, values: Parameters, longest: int
) -> Described:
    """Return the engine's transitions. Any table among `values` has the size to use."""
    limit = None if limit is None else checks.whole(limit, "duration_limit", 1)

    def one(state: int, family: Family) -> Described:
        size = _table_size(family, values.get(f"durations.{state}.emissionprob"))
        return family._spec(columns, size or limit or min(longest, _TABLED_STAYS))

    specs = [own and one(state, own) for state, own in enumerate(families(durations, states))]
    return {"kind": "SemiMarkov", "durations": specs, "limit": limit}


def holding(durations: Any, values: Parameters, order: Sequence[int]) -> Any:
    """Return the families with these values, in the form that they were given."""

    def one(family: Family, states: Sequence[int]) -> Family:
        rows = {
            name: np.concatenate([values[f"durations.{state}.{name}"] for state in states])
            for name in family._names()
        }
        return family._holding(rows)

    if isinstance(durations, Family):
        return one(durations, range(len(order)))
    return [durations[old] and one(durations[old], [new]) for new, old in enumerate(order)]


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
