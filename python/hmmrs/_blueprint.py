"""Turns a model's arguments, and what is known of its data, into the engine's spec and options."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from . import _chain as chain
from . import _checks as checks
from ._alphabet import Alphabet, sorted_symbols
from ._constraints import constraints
from ._families import Categorical
from ._hmmrs import MAX_STATES
from ._layout import Layout, Part, Request, parts_of
from ._levels import stated_levels
from ._schema import Schema
from ._settings import Settings
from ._types import Key, Options, Parameters

# For each of the engine's columns that holds symbols, how often each was seen.
SymbolCounts = dict[int, dict[Any, int]]


def request_of(settings: Settings) -> Request:
    """Return the columns that a model asks for."""
    parts, covariates = parts_of(settings._emissions()), chain.covariates(settings)
    owners = [settings.transitions, *(part.family._innermost() for part in parts)]
    return Request(parts, covariates, stated_levels(owners))


def stated_states(settings: Settings) -> int | None:
    """Return the number of states, if the model's arguments show it."""
    if settings.n_states is not None:
        return checks.whole(settings.n_states, "n_states", 1)
    if settings.state_names is not None:
        return len(checks.listed(settings.state_names, "state_names"))
    shown = (part.family._states() for part in parts_of(settings._emissions()))
    return chain.stated_states(settings) or next(filter(None, shown), None)


def state_labels(settings: Settings, seen: list[Any] | None = None) -> Alphabet:
    """Return what paths call the states, given any labels `seen` in `y`."""
    count = stated_states(settings) or len(seen or ())
    if not count:
        raise ValueError("n_states is not set: pass it, or give values or labels that show it")
    if count > MAX_STATES:
        raise ValueError(f"n_states is {count}: use 1 to {MAX_STATES}")
    names: Any = settings.state_names
    if names is None:
        are_indices = all(type(label) is int and 0 <= label < count for label in seen or ())
        names = range(count) if are_indices else sorted_symbols(seen or ())
        if len(names) != count:
            raise ValueError(
                f"y has {len(names)} distinct labels for {count} states: "
                "list every state in state_names"
            )
    elif len(checks.listed(names, "state_names")) != count:
        raise ValueError(f"state_names must list one name for each of the {count} states")
    return Alphabet(names, name="state_names")


def innermost(emission: dict[str, Any]) -> dict[str, Any]:
    """Return the family in one emission of a spec, or the one inside its mixture."""
    family: dict[str, Any] = emission["family"].get("family", emission["family"])
    return family


def _alphabet(family: Categorical, counts: dict[Any, int]) -> Alphabet:
    unknown = checks.one_of(family.unknown, "unknown", ("raise", "missing", "rare"))
    table = family._given().get("emissionprob")
    if family.symbols is not None:
        return Alphabet(family.symbols, unknown)
    if table is not None and table.ndim:
        return Alphabet(range(table.shape[-1] - (unknown == "rare")), unknown)
    # With no symbol seen, encoding or fitting goes on to explain what is wrong with the column.
    return Alphabet(sorted_symbols(counts) or [0], unknown)


def with_alphabets(layout: Layout, parts: list[Part], counts: SymbolCounts) -> Layout:
    """Return a layout with an alphabet for each categorical column that has none yet."""
    alphabets = dict(layout.schema.alphabets)
    for part, (first, *_) in zip(parts, layout.columns, strict=True):
        if part.categorical and first not in alphabets:
            alphabets[first] = _alphabet(part.categorical, counts.get(first, {}))
    if not alphabets:
        return layout
    return replace(layout, schema=replace(layout.schema, alphabets=alphabets))


@dataclass(eq=False, repr=False)
class Blueprint:
    """A model as the engine sees it."""

    settings: Settings
    schema: Schema
    states: Alphabet
    spec: dict[str, Any]
    given: Parameters

    @classmethod
    def of(
        cls,
        settings: Settings,
        layout: Layout,
        states: Alphabet,
        counts: SymbolCounts,
        longest: int = 1,
        resumed: Parameters | None = None,
    ) -> "Blueprint":
        """Make one from a snapshot of a model's arguments. Alphabets in the layout are kept."""
        parts = parts_of(settings._emissions())
        schema = with_alphabets(layout, parts, counts).schema
        spec, given = chain.describe(settings, states.size, layout.index, longest, resumed or {})
        emissions = []
        for part, columns in zip(parts, layout.columns, strict=True):
            family = part.family._spec(
                layout.index, schema.alphabets[columns[0]].size if part.categorical else 0
            )
            emissions.append({"name": part.name, "columns": columns, "family": family})
            given |= {part.qualified(name): value for name, value in part.family._given().items()}
        for owner in (spec["transitions"], *map(innermost, emissions)):
            if "covariates" in owner:
                owner["covariates"] = schema.terms(owner["covariates"])
        width = len(schema.positions) + len(schema.indicated)
        is_plain = not (schema.names or schema.levels) and width == schema.width
        names = [] if is_plain else [str(schema.name(at)) for at in range(width)]
        spec |= {
            "states": states.size,
            "width": width,
            "emissions": emissions,
            "column_names": names,
        }
        return cls(settings, schema, states, spec, given)

    @cached_property
    def parts(self) -> list[Part]:
        """The emissions."""
        return parts_of(self.settings._emissions())

    def terms(self, described: dict[str, Any]) -> list[str]:
        """Name the last axis of `coef`, for an emission of the spec or for its transitions."""
        spec = innermost(described) if "family" in described else described
        names = [self.schema.name(at) for at in described.get("columns", ())]
        lags = [f"{name}[t-{lag + 1}]" for lag in range(spec.get("lags", 0)) for name in names]
        covariates = [str(self.schema.name(at)) for at in spec["covariates"]]
        return [*["intercept"] * spec.get("intercept", True), *lags, *covariates]

    def levels(self, covariates: list[Key]) -> dict[Key, list[Any]] | None:
        """Return the levels of those covariates that are categories, if there are any."""
        levels = dict(self.schema.levels)
        places = {key: self._index(key) for key in covariates}
        return {key: list(levels[at].symbols) for key, at in places.items() if at in levels} or None

    def _index(self, key: Key) -> int:
        names = self.schema.names or []
        return names.index(str(key)) if str(key) in names else self.schema.positions.index(int(key))

    def _expanded(self, name: Any) -> list[str]:
        """Return the engine's names for one that a user gave, such as a bare "means" in a dict."""
        if not isinstance(name, str):
            raise TypeError(f"fixed and pseudocount take names of parameters, not {name!r}")
        matches = [part.qualified(name) for part in self.parts if name in part.family._names()]
        if self.settings.transitions is not None and (
            name == "transitions" or (name == "coef" and not matches)
        ):
            return ["transitions.coef"]
        if self.settings.durations is not None and name.split(".")[0] == "durations":
            for state, family in enumerate(
                chain.duration_families(self.settings, self.states.size)
            ):
                own = family._names() if family else ()
                matches += [
                    f"durations.{state}.{each}"
                    for each in own
                    if name in ("durations", f"durations.{each}")
                ]
        return matches or [name]

    def options(self, resume: Parameters | None = None, **more: Any) -> Options:
        """Return the engine's options for a fit."""
        settings = self.settings
        limits = constraints(settings)
        counts = settings.pseudocount
        by_name: Parameters = {}
        if isinstance(counts, Mapping):
            for name, value in counts.items():
                by_name |= dict.fromkeys(self._expanded(name), checks.floats(value, "pseudocount"))
            counts = "auto"
        options = {
            "given": self.given,
            "resume": resume,
            "pseudocounts": by_name,
            "fixed": [each for name in limits["fixed"] for each in self._expanded(name)],
            "pseudocount": None if _is_auto(counts) else checks.amount(counts, "pseudocount"),
            "stickiness": checks.amount(settings.stickiness, "stickiness"),
            "starts": None
            if _is_auto(settings.n_init)
            else checks.whole(settings.n_init, "n_init", 1),
            "max_iterations": checks.whole(settings.max_iter, "max_iter"),
            "tolerance": None if _is_auto(settings.tol) else checks.amount(settings.tol, "tol"),
            "parameter_tolerance": None
            if settings.param_tol is None
            else checks.amount(settings.param_tol, "param_tol"),
            "accelerate": bool(checks.one_of(settings.accelerate, "accelerate", (True, False))),
            "textbook": settings._textbook,
        }
        return limits | options | more

    def layout(self) -> Layout:
        """Return the layout that this was made from, with its alphabets, for a warm start."""
        index = {key: self._index(key) for key in request_of(self.settings).keys}
        return Layout(self.schema, index, [part["columns"] for part in self.spec["emissions"]])

    @cached_property
    def spec_text(self) -> str:
        """The spec as the engine reads it."""
        return json.dumps(self.spec)


def _is_auto(value: Any) -> bool:
    return isinstance(value, str) and value == "auto"
