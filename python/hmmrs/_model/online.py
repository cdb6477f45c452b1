"""`partial_fit`: learning from one batch after another."""

import math
from dataclasses import replace

import numpy as np

from .. import _hmmrs as engine
from .._data.sequences import Sequences
from .._spec.spec import Spec
from .._types import Call, ColumnSummary
from .._warnings import DataWarning, warn
from .fitted import Fitted
from .replay import replayed
from .suspects import warn_of_codes
from .training import Training, has_spare_state

# A batch may replace all that went before if it has so many rows for each parameter, and gains so
# many nats for each row.
_ROWS_EACH, _GAIN = 5, 0.1

# A first batch needs so many rows for each parameter, or in all.
_FIRST_ROWS_EACH, _FIRST_ROWS = 10, 1000

# Its fit has run away if the prior of online EM costs it so many nats.
_UNSTEADY = 1


def check_learnable(spec: Spec, forget: float) -> None:
    """Refuse a model whose statistics do not add up from batch to batch."""
    if forget > 1:
        raise ValueError(f"forget is {forget}: expected a share from 0 to 1")
    if spec.settings.durations is not None:
        raise ValueError(
            "partial_fit cannot learn durations: their statistics count ages, and the ages that "
            "are tracked change with the values. Use fit with warm_start=True"
        )
    if spec.settings.algorithm != "em":
        raise ValueError(
            f"partial_fit cannot use algorithm={spec.settings.algorithm!r}, since it keeps the "
            "statistics of EM: leave that out, or use fit with warm_start=True"
        )
    customs = (part.custom for part in spec.parts)
    if any(own and (own._names() or hasattr(own, "update")) for own in customs):
        raise ValueError(
            "partial_fit cannot learn a custom family, which is updated from all of its rows at "
            "once and has no statistics to keep. Use fit with warm_start=True"
        )
    if any(part.categorical and part.categorical.unknown == "rare" for part in spec.parts):
        raise ValueError(
            'partial_fit cannot learn unknown="rare", which rests on the symbols that occur once '
            'in all the data: list the symbols, and use unknown="missing"'
        )


def warn_of_small_start(fitted: Fitted, found: Sequences) -> None:
    """Warn if a first batch has too few rows to find the optimum that later ones will refine."""
    assert fitted.record is not None
    rows, count = found.table.rows, fitted.record.free_parameters
    is_hidden = fitted.states.size > 1 and not found.labels
    if is_hidden and rows < (enough := min(_FIRST_ROWS_EACH * count, _FIRST_ROWS)):
        warn(
            f"the first batch has {rows} rows for {count} parameters, and later batches may never "
            f"leave the optimum that it finds: gather at least {enough} rows before the first call",
            DataWarning,
        )


def remembers(fitted: Fitted | None) -> bool:
    """Say whether there has been a fit that kept its statistics."""
    return bool(fitted and fitted.record and fitted.record.memory_order)


def steadied(spec: Spec, fitted: Fitted, found: Sequences, call: Call) -> Fitted:
    """Return the fit of a first batch, with any coefficients that ran away brought back."""
    if not fitted.schema.covariates:
        return fitted
    again, _ = _updated(spec, _as_remembered(fitted), found, 1, call)
    assert again.record is not None
    return again if again.record.history[0] - again.record.history[-1] > _UNSTEADY else fitted


def learned(spec: Spec, previous: Fitted, found: Sequences, forget: float, call: Call) -> Fitted:
    """Return a fitted model after one more batch."""
    previous = _as_remembered(previous)
    fitted, columns = _updated(spec, previous, found, forget, call)
    warn_of_codes(fitted, columns, previous)
    return (
        _revived(fitted, found, call) or replayed(previous, fitted, found, forget, call) or fitted
    )


def _as_remembered(previous: Fitted) -> Fitted:
    assert previous.record is not None
    # The statistics number the states as they were before the fit sorted them.
    order = np.array(previous.record.memory_order or range(previous.states.size))
    order = order[previous.order or slice(None)].tolist()
    return replace(previous, order=None if order == sorted(order) else order)


def _updated(
    spec: Spec, previous: Fitted, found: Sequences, forget: float, call: Call
) -> tuple[Fitted, list[ColumnSummary]]:
    training = Training.on(spec, found, previous)
    grid, batch = training.lay_out(found)
    with grid.placing_errors():
        model, record = previous.as_fitted(), previous.record
        assert record is not None
        fit, columns = engine.learn(model, record, forget, training.options, batch, call)
    fitted = training.finished(fit, lambda model: training.unlabelled_score(model, batch, call))
    return fitted, columns


def _revived(fitted: Fitted, found: Sequences, call: Call) -> Fitted | None:
    """Return a fit to this batch alone, if that has a far better use for a spare state."""
    record, rows = fitted.record, found.table.rows
    if not (record and has_spare_state(fitted)) or rows < _ROWS_EACH * record.free_parameters:
        return None
    # A batch that the model had to move for is an accident, and no sign that it is stuck.
    if record.history[-1] - record.history[0] > record.free_parameters:
        return None
    rival, _ = Training.on(fitted.spec, found, fitted).run(found, call, None)
    assert rival.record is not None
    least = _GAIN * rows + record.free_parameters * math.log(rows) / 2
    return rival if rival.record.log_likelihood > record.log_likelihood + least else None
