"""Python values as the JSON in a model file. Each is kept exactly, or refused."""

import dataclasses
import datetime
import functools
import importlib
import json
import sys
import types
import typing
from collections.abc import Callable, Mapping, Set
from typing import Any, NamedTuple

import numpy as np

from ._alphabet import Alphabet
from ._blueprint import Blueprint
from ._configured import Configured
from ._fitted import Report
from ._schema import Schema
from ._tables import is_frame
from ._types import Array, Parameters

# The records that notes may hold, beside the package's own models and families.
_RECORDS: dict[str, Any] = {kind.__name__: kind for kind in (Alphabet, Blueprint, Report, Schema)}


class _Tag(NamedTuple):
    """A type, which is imported only if a file holds it, and its way to simpler values and back."""

    module: str
    name: str
    split: Callable[[Any], Any]
    join: Callable[[Any, Any], Any] = lambda kind, body: kind(body)


def _from_parts(kind: Any, parts: list[Any]) -> Any:
    return kind(*parts)


def _split_time(value: Any) -> Any:
    if value.tzinfo is None or type(value.tzinfo) is datetime.timezone:
        return value.isoformat()
    return [value.replace(tzinfo=None), value.tzinfo, value.fold]


def _join_time(kind: Any, body: Any) -> Any:
    if isinstance(body, str):
        return kind.fromisoformat(body)
    return body[0].replace(tzinfo=body[1], fold=body[2])


def _join_timestamp(kind: Any, body: list[Any]) -> Any:
    return kind(body[0]) if body[1] is None else kind(body[0], tz="UTC").tz_convert(body[1])


_TAGS = {
    "float": _Tag("builtins", "float", repr),
    "tuple": _Tag("builtins", "tuple", list),
    "set": _Tag("builtins", "set", list),
    "frozenset": _Tag("builtins", "frozenset", list),
    "bytes": _Tag("builtins", "bytes", bytes.hex, lambda kind, body: kind.fromhex(body)),
    "decimal": _Tag("decimal", "Decimal", str),
    "fraction": _Tag("fractions", "Fraction", lambda v: [*v.as_integer_ratio()], _from_parts),
    "uuid": _Tag("uuid", "UUID", str),
    "date": _Tag("datetime", "date", datetime.date.isoformat, _join_time),
    "datetime": _Tag("datetime", "datetime", _split_time, _join_time),
    "time": _Tag("datetime", "time", _split_time, _join_time),
    "timedelta": _Tag(
        "datetime", "timedelta", lambda v: [v.days, v.seconds, v.microseconds], _from_parts
    ),
    "timezone": _Tag("datetime", "timezone", lambda v: v.utcoffset(None)),
    "zone": _Tag("zoneinfo", "ZoneInfo", lambda v: v.key),
    "datetime64": _Tag("numpy", "datetime64", str),
    "timedelta64": _Tag(
        "numpy",
        "timedelta64",
        lambda v: [int(v.astype(np.int64)), np.datetime_data(v.dtype)],
        _from_parts,
    ),
    "Timestamp": _Tag("pandas", "Timestamp", lambda v: [v.asm8, v.tz], _join_timestamp),
    "Timedelta": _Tag("pandas", "Timedelta", lambda v: v.asm8),
    "Period": _Tag(
        "pandas",
        "Period",
        lambda v: [v.ordinal, v.freqstr],
        lambda kind, body: kind(ordinal=body[0], freq=body[1]),
    ),
    "Interval": _Tag("pandas", "Interval", lambda v: [v.left, v.right, v.closed], _from_parts),
}


def dumps(value: Any) -> tuple[str, Parameters]:
    """Return a value as JSON, in which an object is one tag, and the floats in bulk beside it."""
    arrays: Parameters = {}
    return json.dumps(_encode(value, arrays), allow_nan=False), arrays


def loads(text: str, arrays: Parameters) -> Any:
    """Return the value that `dumps` was given."""
    return json.loads(text, object_hook=lambda tagged: _decode(tagged, arrays))


def _public_class(name: str) -> type[Configured] | None:
    import hmmrs

    kind = vars(hmmrs).get(name)
    return kind if isinstance(kind, type) and issubclass(kind, Configured) else None


def _encode(value: Any, arrays: Parameters) -> Any:
    if isinstance(value, np.generic) and value.dtype.kind in "biufSU":
        value = value.item()
    # Types must match exactly, as a subclass such as an enum would come back as its base.
    kind = type(value)
    if value is None or kind in (bool, int, str) or (kind is float and np.isfinite(value)):
        return value
    for name, tag in _TAGS.items():
        if kind.__name__ == tag.name and kind is getattr(sys.modules.get(tag.module), tag.name, 0):
            return {name: _encode(tag.split(value), arrays)}
    if isinstance(value, list | range | Set):
        is_plain = set(map(type, value)) <= {int, str, bool}
        return list(value) if is_plain else [_encode(item, arrays) for item in value]
    if isinstance(value, Mapping):
        return {
            "dict": [[_encode(key, arrays), _encode(item, arrays)] for key, item in value.items()]
        }
    if isinstance(value, np.ndarray) or is_frame(value):
        return _encode_array(value, arrays)
    if isinstance(value, np.random.Generator | np.random.RandomState):
        # A shared generator's later draws cannot be kept, and None stands for fresh ones.
        return None
    return _encode_record(value, arrays)


def _encode_array(value: Any, arrays: Parameters) -> Any:
    array = np.asarray(value)
    if array.dtype.kind == "f":
        arrays[str(len(arrays))] = array.astype(np.float64, copy=False)
        return {"floats": str(len(arrays) - 1)}
    if array.dtype.kind in "mM" and array.ndim == 1 and not isinstance(value, np.ndarray):
        # The items of a series have a type and a time zone that its array lacks.
        return _encode(list(value), arrays)
    code = "T" if array.dtype.kind == "T" else array.dtype.str
    return {"ndarray": [code, array.shape, _encode(array.ravel().tolist(), arrays)]}


def _encode_record(value: Any, arrays: Parameters) -> Any:
    name = type(value).__name__
    if isinstance(value, Alphabet):
        fields = {"symbols": value.symbols, "unknown": value.unknown, "name": value.name}
    elif _RECORDS.get(name) is type(value):
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    elif _public_class(name) is type(value):
        fields = value.get_params(deep=False)
    else:
        raise TypeError(
            f"a model file cannot hold a {name}, such as {value!r}: use numbers, text, "
            "dates or tuples, or pickle the model"
        )
    return {"record": [name, [[key, _encode(item, arrays)] for key, item in fields.items()]]}


def _decode(tagged: dict[str, Any], arrays: Parameters) -> Any:
    ((name, body),) = tagged.items()
    if name == "record":
        return _record(body[0], dict(body[1]))
    if name == "ndarray":
        return _array(*body)
    if name == "dict":
        return dict(body)
    if name == "floats":
        return arrays[body]
    tag = _TAGS[name]
    return tag.join(getattr(importlib.import_module(tag.module), tag.name), body)


def _array(code: str, shape: list[int], items: list[Any]) -> Array:
    dtype = np.dtype(code)
    # Text takes its width from the items, so that a file cannot claim a huge one.
    flat = np.fromiter(items, dtype) if dtype.kind in "biuOMm" else np.array(items, dtype.kind)
    return flat.reshape(shape)


def _record(name: str, fields: dict[str, Any]) -> Any:
    kind = _RECORDS.get(name) or _public_class(name)
    if kind is None:
        raise ValueError(f"it holds an unknown {name!r}")
    # A model's arguments are checked when they are used, but records are trusted from here on.
    for key, hint in _hints(kind).items() if name in _RECORDS else ():
        if key in fields and not conforms(fields[key], hint):
            raise ValueError(f"{key} of its {name} has the wrong type")
    return kind(**fields)


_hints: Callable[[Any], dict[str, Any]] = functools.cache(typing.get_type_hints)


def conforms(value: Any, hint: Any) -> bool:
    """Say whether a value is of an annotated type, as far as classes and containers show."""
    kind, parts = typing.get_origin(hint) or hint, typing.get_args(hint)
    if kind in (types.UnionType, typing.Union):
        return any(conforms(value, part) for part in parts)
    if kind is Any or not isinstance(kind, type):
        return True
    if kind is type(value) is dict and parts:
        return all(conforms(k, parts[0]) and conforms(v, parts[1]) for k, v in value.items())
    if kind is type(value) is list and parts:
        return all(conforms(item, parts[0]) for item in value)
    if kind is type(value) is tuple and parts:
        each = parts[:1] * len(value) if parts[-1] is ... else parts
        return len(each) == len(value) and all(map(conforms, value, each))
    return isinstance(value, (int, float) if kind is float else kind)
