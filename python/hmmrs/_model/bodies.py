"""A fitted value as a file has it."""

from dataclasses import replace
from typing import Any

from .. import _hmmrs as engine
from .._configured import KINDS
from .._data.alphabet import Alphabet
from .._data.schema import Schema
from .._spec.spec import Spec, innermost
from .._storage.schemas import decode_schema, encode_schema
from .._storage.stored import Body
from .._storage.values import Codec
from .._types import Described
from .fitted import Fitted


def encode_fitted(fitted: Fitted, codec: Codec) -> Body:
    """Return the engine's `ModelFile`."""
    labels = codec.encode(fitted.states.symbols)
    title = {"series": fitted.schema.title} if fitted.schema.title else {}
    return {
        "model": fitted.model,
        "states": {"labels": labels, "sorted": fitted.sorted, "order": fitted.order},
        "schema": encode_schema(fitted.schema, codec),
        "fit": fitted.record,
        "settings": {"fitted_with": codec.encode_each(vars(fitted.spec.settings))} | title,
    }


def decode_fitted(body: Body, codec: Codec) -> Fitted:
    """Return what `encode_fitted` was given, or a model that the Rust crate saved."""
    model, states, described = body["model"], body["states"], body["model"].spec()
    labels = Alphabet(codec.decode(states["labels"]), name="state_names")
    emitted = sorted(at for part in described["emissions"] for at in part["columns"])
    stored = body["schema"]
    schema = decode_schema(stored, emitted, codec) if stored else _by_position(described, emitted)
    if "fitted_with" not in body["settings"]:
        return _with_given_values(model, schema, labels, codec)
    if title := body["settings"].get("series"):
        schema = replace(schema, title=str(title))
    spec = Spec(codec.arguments(KINDS["model"], body["settings"]["fitted_with"]))
    fitted = Fitted(spec, schema, model, labels, states["sorted"], states["order"], body["fit"])
    # The engine has checked all but the settings, which must lead to a model with these values.
    original = fitted.as_fitted()
    values = original.parameters()
    implied = spec.for_engine(schema, labels, values, earlier=original.spec())
    engine.Model(implied, values)
    if _shape(implied) != _shape(described) or (spec.clock is None) != (schema.clock is None):
        raise ValueError("they describe another model")
    return fitted


def is_only_values(body: Body, fitted: Fitted) -> bool:
    """Say whether a model from the Rust crate knows nothing that given values could not say."""
    stated = fitted.spec.for_engine(fitted.schema, fitted.states, fitted.parameters)
    learned = [value for key, value in fitted.described.items() if key not in stated]
    return not (body["schema"] or any(learned))


def _shape(spec: Described) -> list[Any]:
    parts = [(part["columns"], innermost(part)["kind"]) for part in spec["emissions"]]
    return [spec["transitions"]["kind"], spec["width"], *parts]


def _by_position(spec: Described, emitted: list[int]) -> Schema:
    """Return the schema in which each column is its position, and each symbol its code."""
    families = {part["columns"][0]: innermost(part) for part in spec["emissions"]}
    counts = {at: own.get("law", own).get("symbols") for at, own in families.items()}
    alphabets = {at: Alphabet(range(count)) for at, count in counts.items() if count}
    width, is_picked = spec["width"], len(counts) > 1 or len(emitted) < spec["width"]
    return Schema(list(range(width)), None, width, emitted, alphabets, open_ended=is_picked)


def _with_given_values(
    model: engine.Model, schema: Schema, labels: Alphabet, codec: Codec
) -> Fitted:
    from .._spec.reverse import arguments_of

    described = model.spec()
    arguments = arguments_of(described, model.parameters(), schema, labels)
    spec = Spec(codec.arguments(KINDS["model"], {}) | arguments)
    # Here parameters are named after their columns.
    for own, part in zip(described["emissions"], spec.parts, strict=True):
        own["name"] = part.name
    return Fitted(spec, schema, engine.Model(described, spec.given(labels.size)), labels)
