"""Python's values as a file's: MessagePack's own types, and maps of one tag for the rest."""

import datetime
import importlib
import inspect
import sys
from collections.abc import Callable, Mapping, Set
from typing import Any, NamedTuple

import numpy as np

from .._configured import KINDS, Configured, defaults
from .._data.tables import is_frame
from .._types import Array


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
    "integer": _Tag("builtins", "int", str),
    "dict": _Tag("builtins", "dict", lambda v: list(map(list, v.items()))),
    "tuple": _Tag("builtins", "tuple", list),
    "set": _Tag("builtins", "set", list),
    "frozenset": _Tag("builtins", "frozenset", list),
    "text": _Tag(
        "builtins",
        "str",
        lambda v: v.encode(errors="surrogatepass"),
        lambda kind, body: kind(body, errors="surrogatepass"),
    ),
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
    "timestamp": _Tag("pandas", "Timestamp", lambda v: [v.asm8, v.tz], _join_timestamp),
    "timespan": _Tag("pandas", "Timedelta", lambda v: v.asm8),
    "period": _Tag(
        "pandas",
        "Period",
        lambda v: [v.ordinal, v.freqstr],
        lambda kind, body: kind(ordinal=body[0], freq=body[1]),
    ),
    "interval": _Tag("pandas", "Interval", lambda v: [v.left, v.right, v.closed], _from_parts),
}


_CONTAINERS = frozenset({list, dict})

# What a pickle holds in the bytes of the format, since it comes back as exactly what it was.
_EXACT = frozenset({int, str, list, dict})


def _are_plain(items: Any) -> bool:
    """Say whether MessagePack holds each of these as it is."""
    kinds = set(map(type, items))
    if kinds == {int}:
        return bool(min(items) >= -(2**63) and max(items) < 2**63)
    return all(map(str.isascii, items)) if kinds == {str} else kinds <= {float, bool}


def _is_plain(value: Any) -> bool:
    kind = type(value)
    if kind is str:
        return bool(value.isascii() or value.encode(errors="replace").decode() == value)
    return (
        -(2**63) <= value < 2**63 if kind is int else value is None or kind in (bool, float, bytes)
    )


def _is_own(value: Any) -> bool:
    """Say whether this is of one of the package's own classes, rather than a subclass."""
    return isinstance(value, Configured) and KINDS.get(value._kind or "") is type(value)


def _is_exact(value: Any) -> bool:
    kind: Any = type(value)
    if kind is np.ndarray:
        return bool(value.dtype == np.float64)
    if kind is tuple:
        return all(map(_is_plain, value))
    return kind in _EXACT or (_is_own(value) and vars(value).keys() <= defaults(kind).keys())


def from_tag(name: str, body: Any) -> Any:
    """Return the value of a tag, given its decoded body."""
    if name == "floats":
        return np.frombuffer(body[1], "<f8").astype(np.float64).reshape(body[0])
    if name == "ndarray":
        return _array(*body)
    tag = _TAGS[name]
    module = sys.modules.get(tag.module) or importlib.import_module(tag.module)
    return tag.join(getattr(module, tag.name), body)


def _array(code: str, shape: list[int], items: list[Any]) -> Array:
    dtype = np.dtype(code)
    # Text takes its width from the items, so that a file cannot claim a huge one.
    flat = np.fromiter(items, dtype) if dtype.kind in "biuOMm" else np.array(items, dtype.kind)
    return flat.reshape(shape)


class Codec:
    """Encodes and decodes values. Each is kept exactly, or refused.

    For a pickle, what would be refused or changed is instead left to pickle, in `objects`.
    """

    def __init__(self, objects: list[Any] | None = None) -> None:
        self.objects = objects

    def encode(self, value: Any) -> Any:
        """Return a value as the engine stores it."""
        if _is_plain(value):
            return value
        if self.objects is not None and not _is_exact(value):
            self.objects.append(value)
            return {"object": len(self.objects) - 1}
        if isinstance(value, np.generic) and value.dtype.kind in "biufSU":
            return self.encode(value.item())
        # Types must match exactly, as a subclass such as an enum would come back as its base.
        kind = type(value)
        for name, tag in _TAGS.items():
            if kind.__name__ == tag.name and kind is getattr(
                sys.modules.get(tag.module), tag.name, None
            ):
                return {name: self.encode(tag.split(value))}
        if hasattr(value, "freqstr") and not hasattr(value, "__len__"):
            # An offset of pandas, which as a step means what its text does.
            return value.freqstr
        if isinstance(value, list | range | Set):
            return list(value if _are_plain(value) else map(self.encode, value))
        if isinstance(value, Mapping):
            return self.encode(dict(value))
        if isinstance(value, np.ndarray) or is_frame(value):
            return self._encode_array(value)
        if isinstance(value, np.random.Generator | np.random.RandomState):
            # A shared generator's later draws cannot be kept, and None stands for fresh ones.
            return None
        return {"part": self.settings(value)}

    def _encode_array(self, value: Any) -> Any:
        array = np.asarray(value)
        if array.dtype.kind == "f":
            return {"floats": [list(array.shape), array.astype("<f8", copy=False).tobytes()]}
        if array.dtype.kind in "mM" and array.ndim == 1 and not isinstance(value, np.ndarray):
            # The items of a series have a type and a time zone that its array lacks.
            return self.encode(list(value))
        code = "T" if array.dtype.kind == "T" else array.dtype.str
        return {"ndarray": [code, list(array.shape), self.encode(array.ravel().tolist())]}

    def settings(self, source: Any) -> dict[str, Any]:
        """Return the kind of a model or part, and its constructor's arguments."""
        if self.objects is None and not _is_own(source):
            raise TypeError(
                f"a model file cannot hold a {type(source).__name__}, since it holds no code and "
                "that class is your own: pickle the model"
            )
        known = defaults(KINDS[source._kind])
        own = {name: value for name, value in vars(source).items() if name in known}
        return {"kind": source._kind, "arguments": self.encode_each(own)}

    def encode_each(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """Return arguments by name."""
        return {name: self.encode(value) for name, value in arguments.items()}

    def decode(self, value: Any) -> Any:
        """Return the value that `encode` was given."""
        if type(value) is list:
            return value if _CONTAINERS.isdisjoint(map(type, value)) else [*map(self.decode, value)]
        if type(value) is not dict:
            return value
        ((name, body),) = value.items()
        if name == "object":
            return (self.objects or [])[body]
        if name == "part":
            kind = KINDS[body["kind"]]
            return kind(**self.arguments(kind, body["arguments"]))
        return from_tag(name, self.decode(body))

    def arguments(self, kind: Any, stored: dict[str, Any]) -> dict[str, Any]:
        """Return the arguments for a class, with the default of any that is newer than the file."""
        known = defaults(KINDS[kind._kind])
        if unknown := stored.keys() - known.keys():
            raise ValueError(f"a {kind.__name__} takes no {min(unknown)}")
        added = {
            name: getattr(kind, name)
            for name in known.keys() - stored.keys()
            if hasattr(kind, name)
        }
        required = (name for name, default in known.items() if default is inspect.Parameter.empty)
        if lacking := set(required) - stored.keys():
            raise ValueError(f"a {kind.__name__} needs its {min(lacking)}")
        return added | {
            name: self.decode(value) if type(value) in _CONTAINERS else value
            for name, value in stored.items()
        }
