"""Warns of what a finished fit should not keep quiet about."""

import numpy as np

from .. import _hmmrs as engine
from .._types import ColumnSummary
from .._warnings import BoundaryWarning, ConvergenceWarning, StateOrderWarning, warn
from .fitted import Fitted
from .runaways import warn_of_runaways
from .suspects import warn_of_data

# A share of stays that is worth a warning when a limit changes its shape.
_REAL_MASS = 1e-3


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
