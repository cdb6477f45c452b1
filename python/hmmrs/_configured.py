"""scikit-learn's conventions for constructor arguments."""

import copy
import dataclasses
import functools
import inspect
import reprlib
from collections.abc import Callable, KeysView, Mapping, ValuesView
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

import numpy as np

from ._sklearn import Requester, routing

if TYPE_CHECKING:
    from typing_extensions import Self, dataclass_transform
else:

    def dataclass_transform(**_):
        """Do nothing, as only a type checker reads this."""
        return lambda function: function


Class = TypeVar("Class", bound=type)

# The package's own classes, by the kind that the engine and its files know each as.
KINDS: dict[str, Any] = {}

ATOMS = frozenset({type(None), bool, int, float, str})

_BRIEF = reprlib.Repr()
_BRIEF.maxother = _BRIEF.maxstring = 200


def public(kind: Class) -> Class:
    """Have pickles name a class by its public package, so that its private module may move."""
    if kind.__module__.startswith("hmmrs."):
        kind.__module__ = kind.__module__.partition("._")[0]
    return kind


@dataclass_transform(eq_default=False, field_specifiers=(dataclasses.field,))
def constructor(*, kw_only: bool = False) -> Callable[[Class], Class]:
    """Write a constructor as `dataclass` does, but leave a class that is not taken for one.

    Dask and others rebuild a dataclass from its fields, which would drop what a fit learned.
    """

    def decorate(kind: Any) -> Any:
        # `dataclass` looks for inherited fields on the bases.
        bases = [base for base in kind.__mro__[1:] if "_declared" in vars(base)]
        for base in bases:
            base.__dataclass_fields__ = base._declared
        dataclasses.dataclass(eq=False, repr=False, kw_only=kw_only)(kind)
        kind._declared = kind.__dataclass_fields__
        for each in (kind, *bases):
            del each.__dataclass_fields__
        return public(kind)

    return decorate


class Configured:
    """An object whose constructor only stores its arguments."""

    # Its key in `KINDS`, or that of the class which it extends.
    _kind: ClassVar[str | None] = None
    # Whether it may hold more than its arguments.
    _is_copied_whole: ClassVar[bool] = False

    set_fit_request = Requester()
    set_partial_fit_request = Requester()
    set_transform_request = Requester()
    set_score_request = Requester()
    set_predict_request = Requester()
    set_predict_proba_request = Requester()
    set_predict_log_proba_request = Requester()

    def __init_subclass__(cls, kind: str | None = None, **options: Any) -> None:
        super().__init_subclass__(**options)
        if kind is not None:
            cls._kind = kind
            KINDS.setdefault(kind, cls)

    def get_metadata_routing(self) -> Any:
        """Return which of `lengths`, `groups` and the rest scikit-learn should pass on."""
        return routing(self)

    def __dask_tokenize__(self) -> Any:
        from dask.base import normalize_token

        return normalize_token((type(self), self.__getstate__()))

    def __getstate__(self) -> dict[str, Any]:
        return vars(self)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the constructor's arguments, and if `deep` their own as `outer__inner`."""
        kind: Any = type(self)
        params = {name: getattr(self, name) for name in defaults(kind)}
        return _with_nested(params) if deep else params

    def set_params(self, **params: Any) -> "Self":
        """Change constructor arguments. A nested object is replaced by a changed copy.

        A family in a dict is reached through its column, as in `emissions__step__zero_prob`.
        """
        for name, value in _changes(
            self.get_params(deep=False), params, type(self).__name__
        ).items():
            setattr(self, name, value)
        return self

    def _with(self, **changes: Any) -> "Self":
        """Return an unfitted copy with some arguments changed."""
        return type(self)(**self.get_params(deep=False)).set_params(**changes)

    def __repr__(self) -> str:
        shown = []
        kind: Any = type(self)
        for name, default in defaults(kind).items():
            value = getattr(self, name, default)
            if not _is_same(value, default):
                value = value.round(4).tolist() if _is_floats(value) else value
                shown.append(f"{name}={_BRIEF.repr(value)}")
        return f"{type(self).__name__}({', '.join(shown)})"


def snapshot(source: Configured, kind: type) -> dict[str, Any]:
    """Return the arguments that `kind` takes, as copies that later changes cannot reach."""
    values = {name: getattr(source, name, None) for name in _stored(kind)}
    for name, value in values.items():
        if type(value) not in ATOMS and name != "random_state":
            values[name] = copied(value)
    return values


def copied(value: Any) -> Any:
    """Return a deep copy, by the quickest way for what most arguments are."""
    if type(value) is np.ndarray and value.dtype != object:
        return value.copy()
    if type(value) in (dict, MappingProxyType):
        return {key: copied(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)([item if type(item) in ATOMS else copied(item) for item in value])
    if isinstance(value, KeysView | ValuesView):
        return list(value)
    if not isinstance(value, Configured) or value._is_copied_whole:
        return copy.deepcopy(value)
    twin = object.__new__(type(value))
    vars(twin).update(snapshot(value, type(value)))
    return twin


def _constructors(kind: type) -> list[list[inspect.Parameter]]:
    """Return the arguments of a class's constructor, and then of those that it builds on."""
    own = (vars(base)["__init__"] for base in kind.__mro__[:-1] if "__init__" in vars(base))
    return [list(inspect.signature(each).parameters.values())[1:] for each in own]


@functools.cache
def defaults(kind: type) -> dict[str, Any]:
    """Return the default of each argument, with those that `**options` would pass on."""
    found: dict[str, Any] = {}
    for arguments in _constructors(kind):
        found |= {each.name: found.get(each.name, each.default) for each in _named(arguments)}
        if not any(each.kind is each.VAR_KEYWORD for each in arguments):
            break
    return found


@functools.cache
def _stored(kind: type) -> tuple[str, ...]:
    """Return the arguments, with those that a subclass settles for its base."""
    return tuple({each.name: 0 for own in _constructors(kind) for each in _named(own)})


def _named(arguments: list[inspect.Parameter]) -> list[inspect.Parameter]:
    return [each for each in arguments if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]


def _is_same(value: Any, default: Any) -> bool:
    return value is default or (type(value) is type(default) in ATOMS and value == default)


def _children(value: Any) -> Mapping[Any, Any]:
    """Return what `outer__inner` can reach within an argument."""
    if isinstance(value, Configured):
        return value.get_params(deep=False)
    is_dict_of_parts = isinstance(value, Mapping) and all(
        isinstance(item, Configured) for item in value.values()
    )
    return value if is_dict_of_parts else {}


def _with_nested(params: Mapping[Any, Any]) -> dict[str, Any]:
    found = {str(name): value for name, value in params.items()}
    for name, value in params.items():
        found |= {f"{name}__{key}": item for key, item in _with_nested(_children(value)).items()}
    return found


def _changes(current: Mapping[Any, Any], params: dict[str, Any], owner: str) -> dict[Any, Any]:
    """Return the new values of those `current` arguments that `params` change, at any depth."""
    names = {str(name): name for name in current}
    changed: dict[Any, Any] = {}
    # A whole object is replaced before anything inside it is changed.
    for key in sorted(params, key=lambda key: key.count("__")):
        outer, _, inner = (key, "", "") if key in names else key.partition("__")
        if outer not in names:
            raise ValueError(f"{owner} has no parameter {key!r}")
        name, value = names[outer], params[key]
        if inner:
            parent = changed.get(name, current[name])
            within = _changes(_children(parent), {inner: value}, f"{owner}'s {outer}")
            value = (
                parent._with(**within) if isinstance(parent, Configured) else {**parent, **within}
            )
        changed[name] = value
    return changed


def _is_floats(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind == "f"
