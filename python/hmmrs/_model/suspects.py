"""Warns of data that seldom means what a fit takes it to mean."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from .._families import Gaussian, LogNormal, StudentT
from .._spec.spec import innermost
from .._types import Array, ColumnSummary, Floats
from .._warnings import DataWarning, warn
from .fitted import Fitted

# The most columns that one warning names.
_NAMED = 5

# The codes that are known by sight.
_NINES = {-99.9, -99.99, -999, -999.9, -999.99, -9999, -9999.9, -99999, -999999}

# A batch's far value is usual within so many standard deviations of the earlier rows.
_USUAL = 10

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

# The share of an autoregression's rows with no recent value, past which its bias shows.
_STRANDED = 0.1

# Logs that differ by this much are of exposures that differ by a factor of 500 million.
_WIDEST_OFFSET = 20

# The laws whose offsets are in the data's own units.
_ADDITIVE = ("Gaussian", "StudentT", "VonMises")


def warn_of_data(fitted: Fitted, columns: list[ColumnSummary]) -> None:
    """Give any such warnings. `columns` says what each of the engine's columns held."""
    schema = fitted.schema
    if empty := [schema.label(at) for at in schema.emitted if not columns[at]["count"]]:
        warn(
            f"every value of column {', '.join(empty)} is missing, so its parameters mean nothing",
            DataWarning,
        )
    warn_of_codes(fitted, columns)
    _warn_of_point_masses(fitted, columns)
    _warn_of_long_gaps(fitted, columns)
    _warn_of_offsets(fitted, columns)
    _warn_of_no_ends(fitted, columns)


def _warn_of_no_ends(fitted: Fitted, columns: list[ColumnSummary]) -> None:
    # The marks of ends follow the model's own columns, and any steps, which are at least 1.
    marks = (own["range"] for own in columns[fitted.described["width"] :] if own["range"][0] < 1)
    if fitted.spec.has_ends and next(marks, (1, 1))[1] == 0:
        warn(
            "no sequence ended, so the data says nothing of endprob, nor of time_to the end: "
            "check ended=, which is True for the sequences that did end",
            DataWarning,
        )


def warn_of_codes(
    fitted: Fitted, columns: list[ColumnSummary], earlier: Fitted | None = None
) -> None:
    """Warn of values that may stand for a missing one, unless an `earlier` fit had their like."""
    schema = fitted.schema
    # Some families expect far values.
    parts = zip(fitted.spec.parts, fitted.spec.columns(schema), strict=True)
    spared = [own for part, own in parts if part.custom or isinstance(part.inner, LogNormal)]
    found = [
        f"column {schema.label(at)} has {', '.join(f'{code:g}' for code in codes)}"
        for at in (*schema.emitted, *schema.covariates)
        if (codes := _codes(columns[at], _usual(earlier, at)))
        and not any(at in own for own in spared)
    ]
    if found:
        warn(
            f"{'; '.join(found[:_NAMED])}, far from all its other values. Such a value can take a "
            "state for itself or bend a slope: if it is a code or a false reading, make it NaN",
            DataWarning,
        )


def _usual(fitted: Fitted | None, column: int) -> tuple[float, float]:
    if not (fitted and (record := fitted.record) and record.column_sds):
        return 0, 0
    mean, reach = record.column_means[column], _USUAL * record.column_sds[column]
    return mean - reach, mean + reach


def _codes(column: ColumnSummary, usual: tuple[float, float]) -> list[float]:
    least, most = column["range"]
    # Nines are a code even near the readings, unless those are all about as far below zero.
    nines = [least] if least in _NINES and most > 0 else []
    # Zero is what a machine that is off really reads.
    found = dict.fromkeys([*column["codes"], *nines])
    return [code for code in found if code and not usual[0] <= code <= usual[1]]


def _warn_of_point_masses(fitted: Fitted, columns: list[ColumnSummary]) -> None:
    """One repeated value is a fine fit, but seldom what a state should be."""
    names, is_fleeting = fitted.states.symbols, np.zeros(fitted.states.size, bool)
    if fitted.described["transitions"]["kind"] == "Constant":
        is_fleeting = fitted.parameters["transmat"].diagonal() < _FLEETING
    for read, places, spreads in _bells(fitted):
        variances = spreads.diagonal(axis1=1, axis2=2) if spreads.ndim == 3 else spreads
        is_point = (variances < _POINT * variances.max(axis=0)).all(axis=1)
        for state in np.flatnonzero(is_fleeting & is_point):
            warn(
                f"state {names[state]!r} has next to no spread, in rows that are scattered among "
                f"the others at {places[state].round(6)}. If those are stale prices or a code for "
                "a missing reading, make them NaN",
                DataWarning,
            )
        for state, at in _stuck(places, variances, [columns[at] for at in read], ~is_fleeting)[:1]:
            warn(
                f"state {names[state]!r} has only the value {places[state, at]:g} in column "
                f"{fitted.schema.label(read[at])}, amid the readings of the other states. If a "
                "sensor was stuck there, make those values NaN, or it costs a real state",
                DataWarning,
            )
        for state in _flat(spreads, [columns[at] for at in read], ~is_fleeting)[:1]:
            warn(
                f"state {names[state]!r} has no spread in some direction that the others have. If "
                "its rows repeat a few readings of a logger that was stuck, make them NaN",
                DataWarning,
            )
        least = np.array([columns[at]["range"][0] for at in read])
        for state, at in _lone_negatives(places, variances, least, ~is_fleeting)[:1]:
            if not _codes(columns[read[at]], (0, 0)):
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


def _flat(spreads: Floats, columns: list[ColumnSummary], is_lasting: Array) -> list[Any]:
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
    return list(np.flatnonzero(is_flat & is_lasting))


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


def _warn_of_long_gaps(fitted: Fitted, columns: list[ColumnSummary]) -> None:
    found = (at for at in fitted.schema.emitted if columns[at]["stranded"] > _STRANDED)
    if fitted.states.size > 1 and (at := next(found, None)) is not None:
        warn(
            f"{columns[at]['stranded']:.0%} of the values of column {fitted.schema.label(at)} "
            "follow a gap too long to bridge. If the states differ in level, that biases the "
            "coefficients of the lags: use a longer step, or a family without lags",
            DataWarning,
        )


def _warn_of_offsets(fitted: Fitted, columns: list[ColumnSummary]) -> None:
    for own in map(innermost, fitted.described["emissions"]):
        if (at := own.get("links", {}).get("offset")) is None or own["law"]["kind"] in _ADDITIVE:
            continue
        low, high = columns[at]["range"]
        if high - low > _WIDEST_OFFSET:
            warn(
                f"the offset {fitted.schema.label(at)} runs from {low:g} to {high:g}, but it is "
                "added to a log or to log odds: if it is an exposure, pass its log",
                DataWarning,
            )
