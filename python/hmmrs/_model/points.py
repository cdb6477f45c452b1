"""Warns of a state that has closed in on one value, or on a few."""

from collections.abc import Callable, Iterator

import numpy as np

from .._families import Gaussian, StudentT
from .._types import Array, ColumnSummary, Floats
from .._warnings import DataWarning, warn
from .fitted import Fitted

# The share of the widest state's variance under which another is taken for a point.
_POINT = 1e-5

# The chance of staying under which its rows are scattered. An idle sensor's come in longer runs.
_FLEETING = 0.85

# A column is taken to be positive if zero is so many standard deviations below every other state.
_POSITIVE = 1

# A reading is stuck if a state with so many times its variance has it within so many deviations.
_WIDER, _ORDINARY = 50, 3

# The directions that three stuck readings span.
_PLANE = 2


def warn_of_point_masses(
    fitted: Fitted, columns: list[ColumnSummary], has_code: Callable[[int], bool]
) -> None:
    """One repeated value is a fine fit, but seldom what a state should be.

    `has_code` says whether a column is already known to hold a code.
    """
    names, is_fleeting = fitted.states.symbols, np.zeros(fitted.states.size, bool)
    if fitted.described["transitions"]["kind"] == "Constant":
        is_fleeting = fitted.parameters["transmat"].diagonal() < _FLEETING
    for read, places, spreads in _bells(fitted):
        own = [columns[at] for at in read]
        variances = spreads.diagonal(axis1=1, axis2=2) if spreads.ndim == 3 else spreads
        is_point = (variances < _POINT * variances.max(axis=0)).all(axis=1)
        for state in np.flatnonzero(is_fleeting & is_point).tolist():
            warn(
                f"state {names[state]!r} has next to no spread, in rows that are scattered among "
                f"the others at {places[state].round(6)}. If those are stale prices or a code for "
                "a missing reading, make them NaN",
                DataWarning,
            )
        for state, at in _stuck(places, variances, own, ~is_fleeting)[:1]:
            warn(
                f"state {names[state]!r} has only the value {places[state, at]:g} in column "
                f"{fitted.schema.label(read[at])}, amid the readings of the other states. If a "
                "sensor was stuck there, make those values NaN, or it costs a real state",
                DataWarning,
            )
        for state in _flat(spreads, own, ~is_fleeting)[:1]:
            warn(
                f"state {names[state]!r} has no spread in some direction that the others have. If "
                "its rows repeat a few readings of a logger that was stuck, make them NaN",
                DataWarning,
            )
        least = np.array([column["range"][0] for column in own])
        for state, at in _lone_negatives(places, variances, least, ~is_fleeting)[:1]:
            if not has_code(read[at]):
                warn(
                    f"state {names[state]!r} has only the value {least[at]:g} in column "
                    f"{fitted.schema.label(read[at])}, which is positive in the other states. If "
                    "that is a code for a missing reading, make it NaN",
                    DataWarning,
                )


def _bells(fitted: Fitted) -> Iterator[tuple[list[int], Floats, Floats]]:
    """Yield the columns of each plain Gaussian or t part, its centres, and its (co)variances."""
    for part, read in zip(fitted.spec.parts, fitted.spec.columns(fitted.schema), strict=True):
        if not isinstance(family := part.family, Gaussian | StudentT) or family._is_linear:
            continue
        if family.covariance_type not in ("diag", "full"):
            continue
        places, own = (fitted.parameters[part.qualified(name)] for name in family._names()[:2])
        yield read, places, own**2 if own.ndim == 2 and isinstance(family, StudentT) else own


def _points(variances: Floats, columns: list[ColumnSummary]) -> Floats:
    """Return each column's variance under which a state has no spread."""
    floors = np.array([column["floor"] for column in columns])
    return np.asarray(np.maximum(2 * floors, _POINT * variances.max(axis=0)))


def _flat(spreads: Floats, columns: list[ColumnSummary], is_lasting: Array) -> list[int]:
    """List the lasting states whose full covariances are flat, other than along a column."""
    if spreads.ndim < 3:
        return []
    units = np.sqrt(_points(spreads.diagonal(axis1=1, axis2=2), columns))
    scaled = spreads / units / units[:, None]
    sizes, own = np.linalg.eigvalsh(scaled), scaled.diagonal(axis1=1, axis2=2)
    directions = (sizes < 1).sum(axis=1)
    # Columns may be collinear, or coarse, in every state.
    usual = max((sizes < _WIDER).sum(axis=1).min(), len(columns) - _PLANE - 1)
    is_flat = (directions > usual) & (directions > (own < 1).sum(axis=1))
    return list(map(int, np.flatnonzero(is_flat & is_lasting)))


def _stuck(
    places: Floats, variances: Floats, columns: list[ColumnSummary], is_lasting: Array
) -> list[Array]:
    """List where a lasting state holds one value that is an ordinary reading of another."""
    if not (_WIDER * variances < variances.max(axis=0)).any():
        return []
    points = _points(variances, columns)
    is_point = (variances < points) & is_lasting[:, None]
    # Zero, and either end of the range, are where an idle or a saturated sensor really rests.
    for level in (0, *np.transpose([column["range"] for column in columns])):
        is_point &= abs(places - level) > np.sqrt(points)

    def is_amid(state: int, at: int) -> bool:
        is_near = abs(places[:, at] - places[state, at]) < _ORDINARY * np.sqrt(variances[:, at])
        return bool((is_near & (variances[:, at] > _WIDER * variances[state, at])).any())

    return [found for found in np.argwhere(is_point) if is_amid(*found)]


def _lone_negatives(
    places: Floats, variances: Floats, least: Floats, is_lasting: Array
) -> list[Array]:
    """List where a lasting state holds only a column's least value, and that alone is negative."""
    # Such a state has the value as its mean. Few fits have one, and a fleet has many fits.
    is_least = abs(places - least) < -1e-6 * least
    if not is_least.any():
        return []
    is_positive = places > _POSITIVE * np.sqrt(variances)
    is_alone = (is_least | is_positive).all(axis=0) & ~is_least.all(axis=0)
    return list(np.argwhere(is_least & is_alone & is_lasting[:, None]))
