"""Warns of what a finished fit should not keep quiet about."""

import numpy as np

from .. import _hmmrs as engine
from .._families import Gaussian, StudentT
from .._types import ColumnSummary
from .._warnings import BoundaryWarning, ConvergenceWarning, DataWarning, StateOrderWarning, warn
from .fitted import Fitted
from .runaways import warn_of_runaways
from .suspects import warn_of_data

# A share of stays that is worth a warning when a limit changes its shape.
_REAL_MASS = 1e-3

# The share of the widest state's variance under which another is taken for a point.
_POINT = 1e-5

# The chance of staying under which its rows are scattered. An idle sensor's come in longer runs.
_FLEETING = 0.85


def warn_of_fit(fitted: Fitted, columns: list[ColumnSummary], was_warm: bool) -> None:
    """Give any warnings. `columns` says what each of the engine's columns held."""
    settings = fitted.spec.settings
    stop = fitted.record and fitted.record.stop
    # With tol=0, a fixed number of updates is what was asked for.
    if stop == "max_iter" and (settings.tol or settings.param_tol):
        warn(
            f"the fit reached max_iter={settings.max_iter} before it converged: "
            "raise max_iter or tol",
            ConvergenceWarning,
        )
    if stop == "stalled":
        warn(
            "the fit stopped where no update raised the objective, and may not be at a maximum",
            ConvergenceWarning,
        )
    warn_of_data(fitted, columns)
    if (
        fitted.sorted
        and not was_warm
        and settings.state_names is not None
        and settings.order_by is None
        and fitted.states.size > 1
    ):
        warn(
            "state_names were matched to the states by their sort order alone (the mean of the "
            "first column, lowest first): check summary(), and use reorder() if they are wrong",
            StateOrderWarning,
        )
    if not was_warm and fitted.spec.goes_by_place(labels := fitted.states.symbols):
        warn(
            f"the labels of y were sorted, as {labels[:20]}, and taken in that order for the given "
            "transitions or topology: list them in state_names",
            StateOrderWarning,
        )
    warn_of_durations(fitted)
    warn_of_runaways(fitted, columns)
    _warn_of_point_masses(fitted)


def _warn_of_point_masses(fitted: Fitted) -> None:
    """One repeated value in short runs is a fine fit, but seldom what a state should be."""
    if fitted.described["transitions"]["kind"] != "Constant":
        return
    values = fitted.parameters
    is_fleeting = values["transmat"].diagonal() < _FLEETING
    for part in fitted.spec.parts if is_fleeting.any() else ():
        if not isinstance(family := part.family, Gaussian | StudentT) or family._is_linear:
            continue
        if family.covariance_type in ("diag", "full"):
            places, own = (values[part.qualified(name)] for name in family._names()[:2])
            if own.ndim == 3:
                own = own.diagonal(axis1=1, axis2=2)
            elif isinstance(family, StudentT):
                own = own**2
            for state in np.flatnonzero(is_fleeting & (own < _POINT * own.max(axis=0)).all(axis=1)):
                warn(
                    f"state {fitted.states.symbols[state]!r} has next to no spread, in rows that "
                    f"are scattered among the others at {places[state].round(6)}. If those are "
                    "stale prices or a code for a missing reading, make them NaN",
                    DataWarning,
                )


def warn_of_durations(fitted: Fitted) -> None:
    """Warn if a limit reshapes, or a table ends within, a real share of some state's stays."""
    if fitted.spec.settings.durations is None:
        return
    limit = fitted.spec.settings.duration_limit or engine.MAX_DURATION
    for label, tail in zip(fitted.states.symbols, fitted.model.untracked_stays(), strict=True):
        if tail > _REAL_MASS:
            warn(
                f"{tail:.1%} of the stays in state {label!r} outlast duration_limit={limit}, "
                "beyond which the chance of leaving is constant: raise the limit",
                BoundaryWarning,
            )
    given = fitted.spec.given(fitted.states.size)
    for name, table in fitted.as_fitted().parameters().items():
        is_table = name.startswith("durations.") and name.endswith("emissionprob")
        if is_table and name not in given and np.ravel(table)[-1] > _REAL_MASS:
            warn(
                f"{name} has mass at its longest stay, {table.size} rows: raise duration_limit",
                BoundaryWarning,
            )
