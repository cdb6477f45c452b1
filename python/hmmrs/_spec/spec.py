"""The one description of a model: its constructor's arguments, and what they ask of the engine."""

from collections.abc import Mapping, Sequence
from types import SimpleNamespace
from typing import Any

from .. import _checks as checks
from .._chains import ContinuousTransitions
from .._data.alphabet import Alphabet, sorted_symbols
from .._data.labels import Labels
from .._data.levels import stated_levels
from .._data.schema import Schema, by_state
from .._families import Categorical, CustomFamily, LogDensities, Multinomial, require_family
from .._hmmrs import MAX_STATES
from .._types import Array, Described, Key, Parameters
from . import chain


class Part:
    """One family, with its key in the dict of emissions if there is one."""

    def __init__(self, family: Any, key: Any = None) -> None:
        place = "emissions" if key is None else f"emissions[{key!r}]"
        self.family, self.key = require_family(family, place), key
        # The family inside any mixture.
        self.inner = inner = self.family._innermost()
        self.categorical = inner if isinstance(inner, Categorical) else None
        self.custom = inner if isinstance(inner, CustomFamily) else None
        if self.custom and inner is not self.family:
            raise ValueError(
                f"a Mixture cannot hold a {type(inner).__name__}: write the mixture as one "
                "CustomFamily, or use more states"
            )
        # Whether it has a column for each state.
        self.is_by_state = isinstance(inner, LogDensities)
        self.learns_trials = isinstance(inner, Multinomial) and inner.n_trials is None
        # The columns that it names, and what its parameters' names begin with.
        self.keys: list[Key] = [] if key is None else checks.keys(key, "emissions")
        self.name = ",".join(map(str, self.keys))

    def qualified(self, parameter: str) -> str:
        """Return the model's name for one of the family's parameters."""
        return f"{self.name}.{parameter}" if self.name else parameter

    def own(self, parameters: Parameters) -> Parameters:
        """Return the family's share of a model's parameters."""
        return {name: parameters[self.qualified(name)] for name in self.family._names()}


def _parts(emissions: Any) -> list[Part]:
    if not isinstance(emissions, Mapping):
        return [Part(emissions)]
    if None in emissions:
        raise ValueError("emissions must map columns to families, and None is not a column")
    return [Part(family, key) for key, family in emissions.items()]


def innermost(emission: Described) -> Described:
    """Return the family in one emission of a spec, or the one inside its mixture."""
    family: Described = emission["family"].get("family", emission["family"])
    return family


class Spec:
    """A model's arguments, copied so that they never change. It knows nothing of any data."""

    def __init__(self, arguments: dict[str, Any]) -> None:
        # The arguments of `HMM`, which documents them.
        self.settings = settings = SimpleNamespace(**arguments)
        self.parts, self.transitions = _parts(settings.emissions), chain.transitions(settings)
        self.start, self.of_chain = chain.start(settings), chain.components(settings)
        # Everything that may have covariates.
        self.components = [*(part.inner for part in self.parts), *self.of_chain]
        self.covariates = [key for owner in self.components for key in owner._covariates()]
        # Those with a slope, which an offset and a number of trials lack.
        self.sloped = [key for owner in self.components for key in owner._sloped()]
        self.levels = stated_levels(self.components)
        self.clock = chain.clock(settings, self.covariates)
        self.has_customs = any(part.custom for part in self.parts)
        self.has_ends = settings.endprob is not None
        # Every column that is asked for by name or position, once.
        emitted = [key for part in self.parts for key in part.keys]
        times = [self.clock.key] if self.clock else []
        self.keys = list(dict.fromkeys(emitted + self.covariates + times))
        # Whether it reads only those, rather than having one family emit all the rest.
        self.picks = isinstance(settings.emissions, Mapping)

    def check_scored(self, labels: Labels | None, ended: Array | None) -> None:
        """Refuse a fit or a score of ends that the model lacks, or of nothing at all."""
        if ended is not None and not self.has_ends:
            raise ValueError('ended= needs a model of how sequences end: give it endprob="fit"')
        if not (self.parts or labels or self.has_ends):
            raise ValueError("a model with no emissions scores only its states: pass them as y=")

    def takes_as_data(self, labels: Labels | None) -> bool:
        """Say whether labels are observations: all that there are, or just the exact entries."""
        if labels is None or not self.parts:
            return True
        moves = self.transitions
        exact = moves._listed() if isinstance(moves, ContinuousTransitions) else []
        return bool(exact) and all(label in exact for label in labels.seen())

    def width(self) -> int | None:
        """Return the number of columns, if the model shows it without data."""
        if self.picks:
            return max([len(self.keys), *(key + 1 for key in self.keys if isinstance(key, int))])
        (part,) = self.parts
        emitted = self.stated_states() if part.is_by_state else part.family._width()
        return None if emitted is None else emitted + len(self.keys)

    def columns(self, schema: Schema) -> list[list[int]]:
        """Return the engine's columns that each part emits."""
        if self.picks:
            return [list(map(schema.index, part.keys)) for part in self.parts]
        named = set(map(schema.index, self.keys))
        return [[at for at in range(len(schema.positions)) if at not in named]]

    def stated_states(self) -> int | None:
        """Return the number of states, if the arguments show it."""
        if self.settings.n_states is not None:
            return checks.whole(self.settings.n_states, "n_states", 1)
        if self.settings.state_names is not None:
            return len(checks.listed(self.settings.state_names, "state_names"))
        shown = (part.family._states() for part in self.parts)
        return chain.stated_states(self.settings) or next(filter(None, shown), None)

    def state_labels(self, seen: list[Any] | None = None) -> Alphabet:
        """Return what paths call the states, given any labels `seen` in `y`."""
        count = self.stated_states() or len(seen or ())
        if not count:
            raise ValueError("n_states is not set: pass it, or give values or labels that show it")
        if count > MAX_STATES:
            raise ValueError(f"n_states is {count}: use 1 to {MAX_STATES}")
        names: Any = self.settings.state_names
        if names is None:
            are_indices = all(type(label) is int and 0 <= label < count for label in seen or ())
            names = range(count) if are_indices else sorted_symbols(seen or ())
            if len(names) != count:
                raise ValueError(
                    f"y has {len(names)} distinct labels for {count} states: "
                    "list every state in state_names"
                )
            if isinstance(self.transitions, ContinuousTransitions) and self.goes_by_place(names):
                raise ValueError(
                    f"nothing says which of the labels {names[:20]} each row of the intensities or "
                    "the topology is for: list them in that order as state_names"
                )
        elif len(checks.listed(names, "state_names")) != count:
            raise ValueError(f"state_names must list one name for each of the {count} states")
        return Alphabet(names, name="state_names")

    def goes_by_place(self, labels: Sequence[Any]) -> bool:
        """Say whether moves were given for states that only the sorting of text puts in order."""
        moves = self.settings.transmat, self.settings.topology
        is_given = any(own is not None for own in moves) or bool(
            self.transitions and self.transitions._given()
        )
        is_text = any(isinstance(label, str) for label in labels)
        return is_given and is_text and self.settings.state_names is None

    def given(self, states: int) -> Parameters:
        """Return the given values, by the engine's names."""
        found = chain.given(self.settings, states)
        for part in self.parts:
            found |= {part.qualified(name): value for name, value in part.family._given().items()}
        return found

    def for_engine(
        self,
        schema: Schema,
        labels: Alphabet,
        values: Parameters,
        longest: int = 1,
        earlier: Described | None = None,
    ) -> Described:
        """Return the engine's spec. `values` and the `longest` sequence size a table of stays.

        The `earlier` spec that the values belong to settles what they rest on: the origin of the
        covariates, the exact states and each state's column of log-densities, since the labels may
        have changed.
        """

        def terms(keys: list[Key]) -> list[int]:
            return schema.terms(list(map(schema.index, keys)))

        emissions: list[Described] = []
        width, states = schema.engine_width, labels.size
        for part, own in zip(self.parts, self.columns(schema), strict=True):
            family = part.family._spec(
                terms, schema.alphabets[own[0]].size if part.categorical else 0
            )
            if part.custom:
                # Its densities are further columns.
                layout = part.custom._laid_out(states, len(own))._asdict()
                family = {
                    "kind": "Custom",
                    "densities": width,
                    "discrete": bool(part.custom.discrete),
                }
                family, width = family | layout, width + states
            if part.is_by_state and earlier:
                own = earlier["emissions"][len(emissions)]["columns"]
            elif part.is_by_state and all(map(schema.is_named, own)):
                own = by_state(own, [str(schema.name(at)) for at in own], labels)
            emissions.append({"name": part.name, "columns": own, "family": family})
        described = chain.describe(self.settings, terms, states, values, longest)
        if isinstance(moves := self.transitions, ContinuousTransitions):
            own, before = described["transitions"], (earlier or {}).get("transitions")
            own["interval"] = schema.interval
            own["exact"] = before["exact"] if before else moves._exact(labels)
            own["origin"] = before.get("origin", []) if before else own["origin"]
        if self.start and earlier:
            described["start"]["family"]["reference"] = earlier["start"]["family"]["reference"]
        named = schema.engine_width
        is_plain = not (schema.names or schema.levels or schema.clock) and named == schema.width
        return described | {
            "states": states,
            "width": width,
            "emissions": emissions,
            "column_names": [] if is_plain else [str(schema.name(at)) for at in range(named)],
        }
