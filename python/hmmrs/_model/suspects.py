"""Warns of data that seldom means what a fit takes it to mean."""

from .._families import LogNormal
from .._spec.spec import innermost
from .._types import ColumnSummary
from .._warnings import DataWarning, warn
from .fitted import Fitted
from .points import warn_of_point_masses

# The most columns that one warning names.
_NAMED = 5

# The codes that are known by sight.
_NINES = {-99.9, -99.99, -999, -999.9, -999.99, -9999, -9999.9, -99999, -999999}

# A batch's far value is usual within so many standard deviations of the earlier rows.
_USUAL = 10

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
    warn_of_point_masses(fitted, columns, lambda at: bool(_codes(columns[at], (0, 0))))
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
