"""Standard errors and confidence intervals, also at chosen values of the covariates."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .. import _checks as checks
from .. import _hmmrs as engine
from .._configured import public
from .._data.reading import read_sequences
from .._data.sequences import Sequences
from .._spec.spec import innermost
from .._types import Call, Data, Floats, Parameters
from .._warnings import BoundaryWarning, warn
from .fitted import Fitted

# The most reasons that one warning gives.
_REASONS = 10


@public
class Interval(tuple[Floats, Floats]):
    """The pair `(low, high)`, which also has the `estimate` between them."""

    estimate: Floats

    @classmethod
    def _of(cls, low: Floats, estimate: Floats, high: Floats) -> "Interval":
        found = cls((low, high))
        found.estimate = estimate
        return found

    @property
    def low(self) -> Floats:
        """The lower ends."""
        return self[0]

    @property
    def high(self) -> Floats:
        """The upper ends."""
        return self[1]


def _measure(fitted: Fitted, found: Sequences, call: Call) -> tuple[engine.Uncertainty, list[str]]:
    """Return what the data says of the values, and why any has no error."""
    uncertainty = fitted.uncertainty(found, call)
    errors, reasons = uncertainty.standard_errors()
    fitted.latest_errors.update(fitted.ordered(errors))
    return uncertainty, reasons


def _warn(what: str, reasons: list[str]) -> None:
    if reasons:
        more = f"; and {len(reasons) - _REASONS} more" * (len(reasons) > _REASONS)
        warn(f"some {what} are NaN: {'; '.join(reasons[:_REASONS])}{more}", BoundaryWarning)


def standard_errors(fitted: Fitted, found: Sequences, call: Call) -> Parameters:
    """Return the errors by parameter."""
    _warn("standard errors", _measure(fitted, found, call)[1])
    return {name: fitted.latest_errors[name].copy() for name in fitted.shown}


def intervals(
    fitted: Fitted, found: Sequences, call: Call, level: float, at: Data
) -> tuple[dict[str, Interval], list[str]]:
    """Return the intervals by parameter, or at some covariates, and the reasons for any NaN."""
    level = checks.share(level, "level")
    table = None if at is None else _covariates(fitted, at)
    uncertainty, reasons = _measure(fitted, found, call)
    if table is None:
        ends = uncertainty.intervals(level)
        sides = [fitted.ordered({name: ends[name][side] for name in ends}) for side in range(3)]
        ends = {name: np.stack([side[name] for side in sides]) for name in fitted.shown}
    else:
        order = fitted.order or list(range(fitted.states.size))
        ends = fitted.visible(uncertainty.intervals_at(call, level, table, order))
        if not fitted.spec.start:
            del ends["startprob"]
    return {name: Interval._of(*own) for name, own in ends.items()}, reasons


def warn_of_gaps(found: dict[str, Interval], reasons: list[str]) -> dict[str, Interval]:
    """Return some intervals, with a warning if any of them is NaN."""
    if any(np.isnan(own.low).any() for own in found.values()):
        _warn("intervals", reasons)
    return found


def _covariates(fitted: Fitted, at: Data) -> Floats:
    """Return the engine's rows for a table of covariates. Any that it lacks are at their means."""
    schema, wanted = fitted.schema, sorted(set(map(fitted.schema.index, fitted.spec.sloped)))
    if isinstance(at, Mapping):
        rows = max((len(own) for own in at.values() if np.ndim(own)), default=1)
        listed = (own if np.ndim(own) else [own] * rows for own in at.values())
        found = read_sequences({str(n): own for n, own in enumerate(listed)} or [0.0], width=0)
        keys: list[Any] | None = list(at)
    else:
        found = read_sequences(at, width=0, picks=True)
        keys = found.table.names if schema.names else None
    if keys is not None:
        places = {schema.index(key): place for place, key in enumerate(keys) if schema.has(key)}
        # Only beside every covariate can another column be told from a misspelt one.
        if not (wanted and set(wanted) <= places.keys()):
            _refuse_others(fitted, keys, wanted)
        elif isinstance(at, Mapping):
            _refuse_offsets(fitted, [index for index in places if index not in wanted])
    elif found.table.width == len(wanted):
        places = {index: place for place, index in enumerate(wanted)}
    else:
        _refuse_others(fitted, [] if wanted else [0], wanted)
        places = dict(enumerate(schema.locate(found)))
    table = np.tile(fitted.means, (found.table.rows, 1))
    given = schema.covariate_table(found, {n: places[n] for n in wanted if n in places}, "at")
    for index in wanted:
        terms = schema.terms([index])
        if index in places:
            table[:, terms] = given[:, terms]
        elif not fitted.record:
            raise ValueError(f"at needs column {schema.label(index)}: only a fit knows its mean")
        if len(faults := np.flatnonzero(~np.isfinite(table[:, terms]).all(axis=1))):
            raise ValueError(f"at has no value in row {faults[0]}, column {schema.label(index)}")
    return table


def _refuse_offsets(fitted: Fitted, others: list[int]) -> None:
    for own in map(innermost, fitted.described["emissions"]):
        if (offset := own.get("links", {}).get("offset")) in others:
            raise ValueError(
                f"at has the offset {fitted.schema.label(offset)}, but the results are for an "
                "offset of zero: leave it out, and scale them by the exposure"
            )


def _refuse_others(fitted: Fitted, keys: list[Any], wanted: list[int]) -> None:
    schema = fitted.schema
    for key in keys:
        if not (schema.has(key) and schema.index(key) in wanted):
            names = ", ".join(map(schema.label, wanted))
            remedy = f"choose from {names}" if wanted else "the model has none, so pass at={}"
            raise ValueError(f"at has column {key!r}, which is not a covariate: {remedy}")
