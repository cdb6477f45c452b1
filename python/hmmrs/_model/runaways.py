"""Warns of parameters that have no finite best value."""

from collections.abc import Iterator

import numpy as np

from .._spec.spec import innermost
from .._types import ColumnSummary, Described, Floats
from .._warnings import BoundaryWarning, warn
from .fitted import Fitted

# A slope is taken to be running away once a typical step of its covariate adds this much to a log
# or to log odds. That is a factor of 3,000.
_RUNAWAY = 8

# The coefficients that are in the data's own units, or in those of its logs.
_UNLINKED = {"Gaussian": "means", "LogNormal": "log_means", "StudentT": "locs", "VonMises": "means"}

# A rate has no effect on the rows once this many jumps fall within their shortest interval.
_UNSEEN_JUMPS = 8

# A rate is at most 1e150, so its product with a factor of this log is finite.
_LARGEST_LOG = 345

# Lags that sum to this much pull a series toward its mean too weakly to show where that is.
_UNIT_ROOT = 0.99


def warn_of_runaways(fitted: Fitted, columns: list[ColumnSummary]) -> None:
    """Give any such warnings. `columns` says what each of the engine's columns held."""
    _warn_of_separation(fitted)
    _warn_of_fast_rates(fitted, columns)
    _warn_of_unit_roots(fitted, columns)


def _linked(fitted: Fitted, part: int | None) -> Iterator[tuple[str, list[int], list[int]]]:
    """Yield each name of coefficients of logs or log odds, its columns, and its part's columns."""
    if part is None:
        own = fitted.described["transitions"]
        if own["kind"] in ("Logistic", "Continuous"):
            yield "transitions.coef", own["covariates"], own["covariates"]
        stays = {at: each["links"] for at, each in enumerate(_durations(fitted)) if "links" in each}
        every = sorted(
            {at for own in stays.values() for each in own["covariates"].values() for at in each}
        )
        for state, links in stays.items():
            for name, columns in links["covariates"].items():
                yield f"durations.{state}.{name}_coef", columns, every
    elif part == len(fitted.spec.parts):
        columns = fitted.described["start"]["family"]["links"]["covariates"]["startprob"]
        yield "startprob_coef", columns, columns
    elif "links" in (own := innermost(fitted.described["emissions"][part])):
        covariates = dict(sorted(own["links"]["covariates"].items()))
        every = list(dict.fromkeys(at for columns in covariates.values() for at in columns))
        for name, columns in covariates.items():
            if _UNLINKED.get(own["law"]["kind"]) != name:
                yield fitted.spec.parts[part].qualified(f"{name}_coef"), columns, every


def _durations(fitted: Fitted) -> list[Described]:
    return [each or {} for each in fitted.as_fitted().spec()["transitions"].get("durations", ())]


def _warn_of_separation(fitted: Fitted) -> None:
    """Warn if a fit has taken some slope so far that the data must be separated."""
    if not (designs := [own for own in fitted.described.get("learned", ()) if "steps" in own]):
        return
    given = fitted.spec.given(fitted.states.size)
    for learned in designs:
        for name, columns, every in _linked(fitted, learned["part"]):
            steps = dict(zip(every, learned["steps"], strict=True))
            values = fitted.as_fitted().parameters()[name]
            # A slope that is still as it was given is not the fit's doing.
            moved = np.where(values == _shaped(given.get(name), values), 0, values)
            largest = np.abs(moved).reshape(-1, moved.shape[-1]).max(axis=0)[-len(columns) :]
            pairs = zip(columns, largest, strict=True)
            if far := [
                fitted.schema.label(at) for at, size in pairs if size * steps[at] > _RUNAWAY
            ]:
                warn(
                    f"{name} has a slope on {', '.join(far[:5])} that runs toward infinity, as the "
                    "rows of some state are separated by it, or nearly. Its size and its error "
                    "mean little: pass ridge=1, or drop or merge the term",
                    BoundaryWarning,
                )


def _warn_of_fast_rates(fitted: Fitted, columns: list[ColumnSummary]) -> None:
    if (interval := fitted.schema.interval) is None or not columns[interval]["count"]:
        return
    rates, moves = fitted.parameters["transitions.intensities"], fitted.described["transitions"]
    given = fitted.spec.given(fitted.states.size).get("transitions.intensities", ())
    if np.array_equal(fitted.as_fitted().parameters()["transitions.intensities"], given):
        return
    if covariates := moves["covariates"]:
        typical = fitted.means[covariates] - (moves.get("origin") or 0)
        factors = np.minimum(fitted.parameters["transitions.coef"] @ typical, _LARGEST_LOG)
        rates = rates * np.exp(factors)
    leaving = rates.sum(axis=1)
    fastest = -np.linalg.eigvals(rates - np.diag(leaving)).real.min()
    if fastest * columns[interval]["range"][0] > _UNSEEN_JUMPS:
        warn(
            f"the intensities out of state {fitted.states.symbols[leaving.argmax()]!r} run toward "
            "infinity, as no two rows are close enough to show a stay in it. Their size and its "
            "expected duration mean little: use fewer states, or a discrete chain",
            BoundaryWarning,
        )


def _warn_of_unit_roots(fitted: Fitted, columns: list[ColumnSummary]) -> None:
    for part, described in zip(fitted.spec.parts, fitted.described["emissions"], strict=False):
        if not (family := innermost(described)).get("centred"):
            continue
        coef, own = fitted.parameters[part.qualified("coef")], described["columns"]
        lags, slopes = np.split(coef[..., 1:], [family["lags"] * len(own)], axis=-1)
        means = coef[..., 0] + slopes @ fitted.means[family["covariates"]]
        low, high = np.transpose([columns[at]["range"] for at in own])
        totals = lags.reshape(*means.shape, -1, len(own)).sum(axis=2)
        is_outside = (means < low) | (means > high)
        if is_outside.any() and np.linalg.eigvals(totals).real.max() > _UNIT_ROOT:
            warn(
                f"{part.qualified('coef')} has a mean of {means[is_outside][0]:.6g}, outside the "
                "data, because the lags sum to about 1 and the series returns to no level. Fit "
                "its changes instead, or use centred=False",
                BoundaryWarning,
            )


def _shaped(given: Floats | None, like: Floats) -> Floats:
    return np.resize(np.nan if given is None else given, like.shape)
