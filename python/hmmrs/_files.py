"""Saves and loads a whole model. The engine owns the file; this owns the notes inside it."""

import contextlib
import os
from typing import Any

from . import _checks as checks
from . import _hmmrs as engine
from . import _notes as notes
from ._alphabet import Alphabet
from ._blueprint import Blueprint
from ._fitted import Fitted, Report
from ._hmm import HMM
from ._types import Parameters

# The model, whether it was fitted, and all of its `Fitted` but the engine's part.
_CONTENTS = (HMM, bool, Blueprint, Alphabet, Report | None, list[int] | None)

# What notes of the wrong form can raise while they are decoded and tried.
_UNREADABLE = (
    ArithmeticError,
    AttributeError,
    LookupError,
    OSError,
    RecursionError,
    TypeError,
    ValueError,
)


def save(model: HMM, path: str | os.PathLike[str]) -> None:
    """Write a model that has values."""
    fitted = model._ready()
    was_fitted = model._fitted is not None
    text, arrays = notes.dumps(
        [model, was_fitted, fitted.blueprint, fitted.states, fitted.report, fitted.order]
    )
    try:
        _restored(fitted.model, text, arrays)
    except _UNREADABLE as error:
        raise TypeError(
            f"a model file cannot hold this model, as it would not load ({error}): use numbers, "
            "text, dates or tuples as labels, or pickle the model"
        ) from None
    fitted.model.save(os.fspath(path), text, arrays)


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model that `save` wrote, or that the Rust crate did. No code in the file is run.

    Raises:
        ValueError: The file is truncated, corrupt, not a model, or from a newer hmmrs.
    """
    values, text, arrays = engine.load(os.fspath(path))
    if not text:
        from ._adopt import adopted

        return adopted(values)
    try:
        return _restored(values, text, arrays)
    except _UNREADABLE as error:
        raise ValueError(f"the model file is corrupt: its notes cannot be read ({error})") from None


def _restored(values: engine.Model, text: str, arrays: Parameters) -> HMM:
    contents = notes.loads(text, arrays)
    if not all(notes.conforms(*pair) for pair in zip(contents, _CONTENTS, strict=True)):
        raise ValueError("they are not those of a model")
    model: HMM = contents[0]
    was_fitted, blueprint, states, report, order = contents[1:]
    fitted = Fitted(blueprint, values, states, report, order)
    setattr(model, "_fitted" if was_fitted else "_from_given", fitted)
    _check_agreement(fitted)
    _rehearse(model)
    return model


def _check_agreement(fitted: Fitted) -> None:
    """Refuse notes that describe another model than the engine's, which it has checked itself."""
    blueprint, model = fitted.blueprint, fitted.in_blueprint_order()
    values = model.parameters()
    schema, spec, report = blueprint.schema, blueprint.spec, fitted.report
    if engine.Model(blueprint.spec_text, values).spec() != model.spec():
        raise ValueError("they describe another model")
    # The arguments, columns and symbols must also lead to a model that takes these values.
    rebuilt = Blueprint.of(blueprint.settings, blueprint.layout(), blueprint.states, {}, 1, values)
    engine.Model(rebuilt.spec_text, values)
    emitted = [at for each in spec["emissions"] for at in each["columns"]]
    places = set(schema.positions)
    agreements = {
        "labels": fitted.states.size == spec["states"] and fitted.states.unknown == "raise",
        "symbols": rebuilt.schema.alphabets.keys() == schema.alphabets.keys()
        and all(0 <= at < spec["width"] for at in schema.alphabets),
        "columns": sorted(emitted) == schema.emitted
        and 0 <= schema.unnamed <= len(places) == len(schema.positions)
        and all(0 <= place < schema.width <= checks.MOST_SYMBOLS for place in places)
        and (schema.names is None or len(set(schema.names)) == len(schema.names) == len(places)),
        "starts": report is None
        or (
            {name: stack.shape for name, stack in report.parameters.items()}
            == {name: (len(report.stops), *value.shape) for name, value in values.items()}
        ),
    }
    for name, agrees in agreements.items():
        if not agrees:
            raise ValueError(f"its {name} do not match its values")


def _rehearse(model: HMM) -> None:
    """Read all that a model shows of its notes, so that a fault in them cannot surface later."""
    # Without a fit, options have not been checked yet, and a bad one is no fault of the file.
    passed = (AttributeError,) if model._ready().report else (AttributeError, TypeError, ValueError)
    for name in dir(type(model)):
        if name.endswith("_") and name[0] != "_":
            with contextlib.suppress(*passed):
                getattr(model, name)
