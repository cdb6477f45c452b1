"""Opens what releases up to 0.1.1 stored: their pickles, and the notes in files of version 1.

Both name private classes that no longer exist. This module answers to the names of the modules
that held them, with stand-ins that turn into today's objects as they are read.
"""

import importlib
import itertools
import sys
from types import SimpleNamespace
from typing import Any

from . import _hmmrs as engine
from ._configured import KINDS
from ._data import alphabet, schema
from ._model import fitted
from ._model.stream import Stream
from ._storage.stored import Body
from ._storage.values import Codec, from_tag

_MODULES = (
    "alphabet blueprint classifier fitted hmm layout presets schema select stream summary "
    "transitions"
)

# The classes that only moved, and a module that has each now.
_MOVED = {
    **dict.fromkeys(("HMM", "CategoricalHMM", "GaussianHMM", "GMMHMM", "PoissonHMM"), "hmmrs"),
    **dict.fromkeys(("HMMClassifier", "LogisticTransitions", "Restart", "Selection"), "hmmrs"),
    **dict.fromkeys(("Summary", "_Table"), "hmmrs._model.summary"),
}

for _name in _MODULES.split():
    sys.modules[f"hmmrs._{_name}"] = sys.modules[__name__]


def __getattr__(name: str) -> Any:
    if name not in _MOVED:
        raise AttributeError(f"hmmrs no longer has {name!r}")
    return getattr(importlib.import_module(_MOVED[name]), name)


class _StandIn:
    """Becomes what `convert` makes of the fields of the old class of its name."""

    @staticmethod
    def convert(old: dict[str, Any]) -> Any:
        raise NotImplementedError

    def __setstate__(self, old: dict[str, Any]) -> None:
        new = self.convert(old)
        vars(self).update(vars(new))
        self.__class__ = type(new)


class Alphabet(_StandIn):
    @staticmethod
    def convert(old: dict[str, Any]) -> alphabet.Alphabet:
        return alphabet.Alphabet(old["symbols"], old["unknown"], old["name"])


class Schema(_StandIn):
    @staticmethod
    def convert(old: dict[str, Any]) -> schema.Schema:
        kept = ("positions", "names", "width", "emitted", "alphabets", "unnamed", "open_ended")
        return schema.Schema(**{name: old[name] for name in kept})


class Fitted(_StandIn):
    @staticmethod
    def convert(old: dict[str, Any]) -> fitted.Fitted:
        blueprint, report = old["blueprint"], old["report"]
        return fitted.Fitted(
            blueprint.settings._spec(),
            blueprint.schema,
            old["model"],
            old["states"],
            bool(report and report.sorted),
            old["order"],
            report and _record(report),
        )


class Blueprint:
    """Its fields, which `Fitted` reads."""


class Report:
    """Its fields, which `Fitted` reads."""


class Part(tuple[Any, ...]):
    """One that a blueprint had cached, which is not needed."""

    def __new__(cls, *_: Any) -> "Part":
        return super().__new__(cls)


def _resume(value: fitted.Fitted, state: bytes) -> Stream:
    return Stream(value, value.model.resume_version_1(state))


def _record(report: Any) -> engine.Record:
    """Return a report, whose lists and first axes ran over the starts, as a record."""
    ends = [0, *itertools.accumulate(report.history_lengths)]
    starts = [
        {
            "parameters": [
                {"name": name, "shape": stack.shape[1:], "values": stack[at].ravel().tolist()}
                for name, stack in report.parameters.items()
            ],
            "log_likelihood": report.log_likelihoods[at],
            "history": report.histories[ends[at] : ends[at + 1]].tolist(),
            "stop": stop,
            "on_subsample": report.on_subsample[at],
        }
        for at, stop in enumerate(report.stops)
    ]
    kept = {name: getattr(report, name) for name in ("log_likelihood", "free_parameters", "best")}
    return engine.Record(kept | {"column_means": report.means, "starts": starts})


def _from_notes(name: str, fields: dict[str, Any]) -> Any:
    """Return one of the records in notes, which went by the name of its class."""
    if name in ("Alphabet", "Schema"):
        return globals()[name].convert(fields)
    if name in ("Blueprint", "Report"):
        return SimpleNamespace(**fields)
    return {kind.__name__: kind for kind in KINDS.values()}[name](**fields)


def from_version_1(body: Body) -> Body:
    """Return a model's body as today's release would have written it, checked as any other."""
    import json

    text, arrays = body["settings"]["version_1"]

    def decode(tagged: dict[str, Any]) -> Any:
        ((tag, inner),) = tagged.items()
        if tag == "record":
            return _from_notes(inner[0], dict(inner[1]))
        if tag in ("float", "bytes"):
            return float(inner) if tag == "float" else bytes.fromhex(inner)
        return from_tag(tag, arrays[inner] if tag == "floats" else inner)

    model, was_fitted, *rest = json.loads(text, object_hook=decode)
    old = dict(zip(("blueprint", "states", "report", "order"), rest, strict=True))
    value = Fitted.convert(old | {"model": body["model"]})
    setattr(model, "_fitted" if was_fitted else "_from_given", value)
    checked: Body = engine.from_bytes(engine.to_bytes({"model": model._body(Codec())}))["model"]
    return checked
