"""The base of whatever a file can hold. Its pickle holds the same bytes."""

import os
from collections.abc import Collection
from typing import TYPE_CHECKING, Any, ClassVar, TypeAlias

from .. import _hmmrs as engine
from .._configured import KINDS, Configured, defaults
from .values import Codec

if TYPE_CHECKING:
    from typing_extensions import Self

# One of the maps that docs/files.md describes.
Body: TypeAlias = dict[str, Any]

# What settings of the wrong form can raise while they are decoded and tried.
UNREADABLE = (
    ArithmeticError,
    AttributeError,
    ImportError,
    LookupError,
    OSError,
    RecursionError,
    TypeError,
    ValueError,
)


class Stored:
    """Has a body in the engine's format, which holds some of its attributes."""

    # The key of that body in a file.
    _document: ClassVar[str]

    def _body(self, codec: Codec) -> Body:
        """Return this as a file has it."""
        raise NotImplementedError

    @classmethod
    def _attributes(cls, body: Body, codec: Codec) -> dict[str, Any]:
        """Return the attributes that a body holds. A fault in it must be raised here."""
        raise NotImplementedError

    def _held(self) -> Collection[str]:
        """Return the names of those attributes, or none to be pickled as they are."""
        if not isinstance(self, Configured):
            return vars(self).keys()
        # Without a fit, an estimator is only its public attributes.
        is_fitted = vars(self).get("_fitted") is not None
        return {"_fitted", *defaults(KINDS[str(self._kind)])} if is_fitted else ()

    @classmethod
    def _from_body(cls, body: Body, codec: Codec) -> "Self":
        restored = object.__new__(cls)
        vars(restored).update(cls._attributes(body, codec))
        return restored

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write this to exactly `path`, for `hmmrs.load`. If that fails, the old file stays."""
        body = self._body(Codec())
        try:
            self._attributes(body, Codec())
        except UNREADABLE as error:
            raise TypeError(
                f"a model file cannot hold this, as it would not load ({error}): use numbers, "
                "text, dates or tuples as labels, or pickle it"
            ) from None
        engine.save({self._document: body}, os.fspath(path))

    def __getstate__(self) -> dict[str, Any]:
        # A subclass that sets its own state expects the attributes themselves.
        is_ours = type(self).__setstate__ is Stored.__setstate__
        held, codec = self._held() if is_ours else (), Codec([])
        state = {name: value for name, value in vars(self).items() if name not in held}
        if held:
            state["_file"] = engine.to_bytes({self._document: self._body(codec)}), codec.objects
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if file := vars(self).pop("_file", None):
            body = engine.from_bytes(file[0])[self._document]
            vars(self).update(self._attributes(body, Codec(file[1])))
