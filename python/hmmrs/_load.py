"""Opens a file, whatever it holds."""

import os
from typing import Any

from . import _hmmrs as engine
from ._migration import from_version_1
from ._model.hmm import model_from
from ._model.stream import Stream
from ._model.streams import Streams
from ._storage.stored import UNREADABLE, Body
from ._storage.values import Codec


def load(path: str | os.PathLike[str]) -> Any:
    """Read what a `save` method or the Rust crate wrote. No code in the file is run.

    That is a model, one stream or many, a fleet, a classifier, a mixture, a `Discretizer` or a
    stream of one.

    Raises:
        ValueError: The file is truncated, corrupt, not a model, or from a newer hmmrs.
    """
    ((kind, body),) = engine.load(os.fspath(path)).items()
    try:
        return _restored(kind, body)
    except NotImplementedError as error:
        raise ValueError(f"the model file cannot be opened: {error}") from None
    except UNREADABLE as error:
        raise ValueError(
            f"the model file is corrupt: its settings cannot be read ({error})"
        ) from None


def _restored(kind: str, body: Body) -> Any:
    if kind == "model" and body["settings"].get("kind") == "mixture-of-models":
        from ._tools.mixture import HMMMixture

        return HMMMixture._from_body(body, Codec())
    if kind == "model":
        is_old = "version_1" in body["settings"]
        return model_from(from_version_1(body) if is_old else body, Codec())
    if kind == "stream":
        return Stream._from_body(body, Codec())
    if kind == "streams":
        return Streams._from_body(body, Codec())
    if kind == "fleet":
        from ._tools.fleet import Fleet

        return Fleet._from_body(body, Codec())
    if kind == "classifier":
        from ._tools.classifier import HMMClassifier

        return HMMClassifier._from_body(body, Codec())
    from .preprocessing import Discretizer, DiscretizerStream

    return (Discretizer if body["last"] is None else DiscretizerStream)._from_body(body, Codec())
