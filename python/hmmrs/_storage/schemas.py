"""A schema as a file has it."""

from typing import Any

from .._data.alphabet import Alphabet
from .._data.clock import Clock
from .._data.columns import plain
from .._data.schema import Schema
from .._data.spans import Span
from .values import Codec

# The fields that are stored as they are.
_PLAIN = ("width", "unnamed", "open_ended", "group_name", "group_column")


def encode_schema(schema: Schema, codec: Codec) -> dict[str, Any]:
    """Return the engine's `file::Schema`."""
    columns = []
    for at, position in enumerate(schema.positions):
        symbols, levels = schema.alphabets.get(at), schema.levels.get(at)
        columns.append(
            {
                "name": schema.names[at] if schema.names else None,
                "position": position,
                "symbols": symbols and codec.encode(symbols.symbols),
                "unknown": symbols.unknown if symbols else "raise",
                "levels": levels and codec.encode(levels.symbols),
            }
        )
    stored = {name: getattr(schema, name) for name in _PLAIN}
    if clock := schema.clock:
        stored["time"] = {
            "column": schema.time,
            "step": clock.step and {clock.step.kind: clock.step.size},
            "continuous": clock.is_continuous,
            "unit": clock.unit and {clock.unit.kind: clock.unit.size},
            "covariate": clock.is_covariate,
        }
    return stored | {
        "columns": columns,
        "reserved": schema.reserved,
        "label_name": schema.label_name,
        "ended_name": schema.ended_name,
    }


def _decode_span(stored: dict[str, Any] | None) -> Span | None:
    return next((Span(plain(size), kind) for kind, size in (stored or {}).items()), None)


def _decode_clock(time: dict[str, Any], columns: list[dict[str, Any]]) -> Clock:
    name, position = columns[time["column"]]["name"], columns[time["column"]]["position"]
    step, unit = _decode_span(time["step"]), _decode_span(time["unit"])
    key = position if name is None else name
    return Clock(key, step, time["continuous"], unit, time["covariate"])


def decode_schema(stored: dict[str, Any], emitted: list[int], codec: Codec) -> Schema:
    """Return the schema that `encode_schema` was given. The engine has checked its form."""
    columns, alphabets, levels = stored["columns"], {}, {}
    for at, column in enumerate(columns):
        if column["symbols"] is not None:
            alphabets[at] = Alphabet(codec.decode(column["symbols"]), column["unknown"])
        if column["levels"] is not None:
            levels[at] = Alphabet(codec.decode(column["levels"]), name="levels")
    return Schema(
        positions=[column["position"] for column in columns],
        names=[column["name"] for column in columns if column["name"] is not None] or None,
        emitted=emitted,
        alphabets=alphabets,
        levels=levels,
        reserved=tuple(stored["reserved"]),
        clock=_decode_clock(stored["time"], columns) if "time" in stored else None,
        label_name=stored.get("label_name"),
        ended_name=stored.get("ended_name"),
        **{name: stored[name] for name in _PLAIN},
    )
