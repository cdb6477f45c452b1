"""The arguments of questions that name states, as the engine takes them."""

from collections.abc import Mapping
from typing import Any

from numpy.typing import ArrayLike

from .. import _checks as checks
from .._data.alphabet import Alphabet
from .fitted import Fitted

Limit = int | Mapping[Any, int] | None


def run_limits(states: Alphabet, *limits: Limit) -> dict[str, dict[int, int]]:
    """Return the limits of `decode`, each by the number of its state."""
    found: dict[str, dict[int, int]] = {}
    for name, limit in zip(("min_duration", "max_duration", "min_gap"), limits, strict=True):
        if not isinstance(limit, Mapping):
            limit = {} if limit is None else dict.fromkeys(states.symbols, limit)
        found[name] = {
            states.index(label, name): checks.whole(rows, name) for label, rows in limit.items()
        }
    return found


def time_question(
    fitted: Fitted, state: Any, q: ArrayLike | None
) -> tuple[list[int] | None, list[float] | None, bool]:
    """Return the states and the levels of `time_to`, and whether it has one answer a row."""
    if fitted.ageing:
        raise ValueError(
            "time_to holds the covariates where they are, but the time is one of them: use "
            "forecast(future=times).reached(state), with times as far apart as the data's"
        )
    targets = None if state is None else fitted.states.indices(state, "time_to")
    if q is None:
        return targets, None, True
    if (levels := checks.floats(q, "q")).ndim > 1 or not levels.size:
        raise ValueError("q must be a level between 0 and 1, or a flat list of them")
    return targets, levels.ravel().tolist(), not levels.ndim
