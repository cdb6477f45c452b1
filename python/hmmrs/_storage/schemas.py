"""A schema as a file has it."""

from typing import Any

from .._data.alphabet import Alphabet
from .._data.schema import Schema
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
    plain = {name: getattr(schema, name) for name in _PLAIN}
    return plain | {"columns": columns, "reserved": schema.reserved}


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
        names=None if columns[0]["name"] is None else [column["name"] for column in columns],
        emitted=emitted,
        alphabets=alphabets,
        levels=levels,
        reserved=tuple(stored["reserved"]),
        **{name: stored[name] for name in _PLAIN},
    )
