"""A model's arguments as the options of the engine's fit. That resolves names and shapes."""

from collections.abc import Iterable, Mapping
from types import SimpleNamespace
from typing import Any

import numpy as np

from .. import _checks as checks
from .._types import Floats, Options, Parameters


def fit_options(settings: SimpleNamespace, given: Parameters) -> Options:
    """Return the options that do not depend on the data."""
    starts, tol, step = settings.n_init, settings.tol, settings.param_tol
    counts = settings.pseudocount
    by_name: Parameters = {}
    if isinstance(counts, Mapping):
        by_name = {
            _name(name, "pseudocount").removesuffix("_count"): checks.floats(value, "pseudocount")
            for name, value in counts.items()
        }
        counts = "auto"
    return _constraints(settings) | {
        "given": given,
        "pseudocount": None if checks.is_auto(counts) else checks.amount(counts, "pseudocount"),
        "pseudocounts": by_name,
        "stickiness": checks.amount(settings.stickiness, "stickiness"),
        "starts": None if checks.is_auto(starts) else checks.whole(starts, "n_init", 1),
        "max_iterations": checks.whole(settings.max_iter, "max_iter"),
        "tolerance": None if checks.is_auto(tol) else checks.amount(tol, "tol"),
        "parameter_tolerance": None if step is None else checks.amount(step, "param_tol"),
        "accelerate": bool(checks.one_of(settings.accelerate, "accelerate", (True, False))),
    }


def _constraints(settings: SimpleNamespace) -> Options:
    """Return the options that say which values a fit may move, and how far."""
    if settings.bounds is None and _is_blank(settings.fixed) and _is_blank(settings.tied):
        return {}
    fixed, masks = _whole_and_partial(settings.fixed, "fixed")
    tied, ties = _whole_and_partial(settings.tied, "tied")
    for name, mask in masks.items():
        # [1] is likelier to mean state 1 than every state.
        is_index = mask.shape == (1,) and not _is_boolean(settings.fixed[name])
        if is_index or not np.isin(mask, (0, 1)).all():
            raise ValueError(f"fixed[{name!r}] must be a mask of True and False")
    for name, ids in ties.items():
        is_whole = ((np.abs(ids) < 2**53) & (ids == np.floor(ids))).all()
        if not is_whole or _is_boolean(settings.tied[name]):
            raise ValueError(f"tied[{name!r}] must be True, or a whole number for each entry")
    tied += [name for name, ids in ties.items() if not ids.ndim]
    limits = _limits({} if settings.bounds is None else settings.bounds)
    return {
        "fixed": fixed,
        "masks": {name: mask.astype(bool) for name, mask in masks.items()},
        "tied": tied,
        "ties": {name: ids.astype(np.int64) for name, ids in ties.items() if ids.ndim},
        "lower": {name: low for name, (low, _) in limits.items()},
        "upper": {name: high for name, (_, high) in limits.items()},
    }


def _is_blank(names: Any) -> bool:
    return isinstance(names, tuple) and not names


def _is_boolean(entries: Any) -> bool:
    return np.asarray(entries).dtype.kind == "b"


def _name(name: Any, argument: str) -> str:
    if not isinstance(name, str):
        raise TypeError(f"{argument} takes names of parameters, not {name!r}")
    return str(name)


def _whole_and_partial(value: Any, argument: str) -> tuple[list[str], Parameters]:
    """Return the parameters that are named whole, and the arrays that go by entry."""
    if value is None:
        value = {}
    elif not isinstance(value, Mapping):
        names = [value] if isinstance(value, str) or not isinstance(value, Iterable) else value
        value = {_name(name, argument): True for name in names}
    whole, partial = [], {}
    for key, entries in value.items():
        name = _name(key, argument)
        if entries is True or entries is np.True_:
            whole.append(name)
        else:
            partial[name] = checks.floats(entries, f"{argument}[{name!r}]")
    return whole, partial


def _limits(bounds: Any) -> dict[str, tuple[Floats, Floats]]:
    if not isinstance(bounds, Mapping):
        raise TypeError(f"bounds is {bounds!r}: expected a dict from a name to (low, high)")
    found = {}
    for key, pair in bounds.items():
        name = _name(key, "bounds")
        place = f"bounds[{name!r}]"
        if len(pair := checks.listed(pair, place)) != 2:
            raise ValueError(f"{place} has {len(pair)} entries: expected (low, high)")
        found[name] = _limit(pair[0], -np.inf, place), _limit(pair[1], np.inf, place)
    return found


def _limit(value: Any, unlimited: float, place: str) -> Floats:
    """Return one side of a bound, in which None, alone or as an entry, is no limit."""
    entries = np.array(value, dtype=object)
    limit = checks.floats(np.where(np.equal(entries, np.array(None)), unlimited, entries), place)
    if np.isnan(limit).any():
        raise ValueError(f"{place} has NaN: write None for no limit")
    return limit
