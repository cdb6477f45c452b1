"""Matches a model's emissions and covariates to the columns of its data."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from . import _checks as checks
from ._alphabet import Alphabet
from ._families import Categorical, Family, Multinomial, require_family
from ._hmmrs import MAX_FEATURES
from ._levels import Seen, read_levels, settled
from ._schema import Schema
from ._sequences import Sequences
from ._tables import position
from ._types import Key, Parameters


class Part(NamedTuple):
    """One family, with its key in the dict of emissions if there is one."""

    family: Family
    key: Any = None

    @property
    def keys(self) -> list[Key]:
        """The columns that it names."""
        return [] if self.key is None else checks.keys(self.key, "emissions")

    @property
    def name(self) -> str:
        """What its parameters' names begin with."""
        return ",".join(map(str, self.keys))

    def qualified(self, parameter: str) -> str:
        """Return the model's name for one of the family's parameters."""
        return f"{self.name}.{parameter}" if self.name else parameter

    def own(self, parameters: Parameters) -> Parameters:
        """Return the family's share of a model's parameters."""
        return {name: parameters[self.qualified(name)] for name in self.family._names()}

    @property
    def learns_trials(self) -> bool:
        """Whether it is a multinomial whose usual total comes from the data."""
        inner = self.family._innermost()
        return isinstance(inner, Multinomial) and inner.n_trials is None

    @property
    def categorical(self) -> Categorical | None:
        """The family, or the one inside it, if it emits symbols."""
        inner = self.family._innermost()
        return inner if isinstance(inner, Categorical) else None


def parts_of(emissions: Any) -> list[Part]:
    """Return the parts of one family, or of a dict from columns to families."""
    if isinstance(emissions, Family) or not isinstance(emissions, Mapping):
        return [Part(require_family(emissions, "emissions"))]
    if not emissions or None in emissions:
        raise ValueError("emissions must map at least one column to a family")
    return [
        Part(require_family(family, f"emissions[{key!r}]"), key)
        for key, family in emissions.items()
    ]


@dataclass(eq=False, repr=False)
class Layout:
    """A schema without its alphabets, and where each key and each part is in it."""

    schema: Schema
    index: dict[Key, int]
    columns: list[list[int]]

    def with_levels(self, parts: list[dict[int, Seen]]) -> "Layout":
        """Return this with the levels that were seen in each part of the data."""
        found = [
            (at, settled([part[at] for part in parts if at in part], self.schema.label(at)))
            for at in sorted(set().union(*parts))
        ]
        if not found:
            return self
        return replace(self, schema=replace(self.schema, levels=(*self.schema.levels, *found)))


class Request(NamedTuple):
    """The columns that a model asks for, before it has seen any."""

    parts: list[Part]
    covariates: list[Key]
    levels: dict[Key, Alphabet]

    @property
    def takes_the_rest(self) -> bool:
        """Whether one family emits every column that has no other use."""
        return self.parts[0].key is None

    @property
    def keys(self) -> list[Key]:
        """Every column that is asked for by name or position, once."""
        emitted = [key for part in self.parts for key in part.keys]
        return list(dict.fromkeys(emitted + self.inputs))

    @property
    def inputs(self) -> list[Key]:
        """The covariates of the emissions and of the transitions."""
        return [key for part in self.parts for key in part.family._covariates()] + self.covariates

    def width(self) -> int | None:
        """Return the number of columns, if the model shows it without data."""
        if not self.takes_the_rest:
            return max([len(self.keys), *(key + 1 for key in self.keys if isinstance(key, int))])
        emitted = self.parts[0].family._width()
        return None if emitted is None else emitted + len(self.keys)

    def on(self, found: Sequences) -> Layout:
        """Return the layout for this data."""
        table = found.table
        if table.width > MAX_FEATURES and self.takes_the_rest:
            raise ValueError(
                f"X has {table.width} columns but the limit is {MAX_FEATURES}: rows must be time"
            )
        asked = set(map(str, self.keys))
        aside = {at for at in found.reserved if not (table.names and table.names[at] in asked)}
        # A position in the model counts every column that the call did not name.
        by_position = any(isinstance(key, int) for key in self.keys)
        unread = aside.intersection(found.implied if by_position else ())
        reserved = aside - unread
        kept = [at for at in range(table.width) if at not in reserved]
        names = table.names and [table.names[at] for at in kept]
        layout = self._resolve(names, len(kept), tuple(map(kept.index, unread)))
        layout.schema.reserved = tuple(sorted(reserved))
        layout.schema.group_name, layout.schema.group_column = found.group_name, found.group_column
        return layout

    def seen_levels(self, layout: Layout, found: Sequences) -> dict[int, Seen]:
        """Count the levels of each covariate that is a category, unless they are listed."""
        unlisted = {layout.index[key] for key in self.inputs} - dict(layout.schema.levels).keys()
        if not unlisted:
            return {}
        places, parts = layout.schema.locate(found), zip(self.parts, layout.columns, strict=True)
        symbols = [own[0] for part, own in parts if part.categorical]
        seen = {at: read_levels(found, places[at], at in symbols) for at in unlisted}
        return {at: each for at, each in seen.items() if each}

    def assumed(self) -> Layout:
        """Return the layout that a model with given values implies."""
        width, keys = self.width() or 1 + len(self.keys), self.keys
        if not any(isinstance(key, str) for key in keys):
            layout = self._resolve(None, width)
            return replace(
                layout, schema=replace(layout.schema, open_ended=not self.takes_the_rest)
            )
        unnamed = width - len(keys)
        layout = self._resolve(
            [f"#{at}" for at in range(unnamed)] + [str(key) for key in keys], width
        )
        return replace(layout, schema=replace(layout.schema, unnamed=unnamed))

    def _resolve(self, names: list[str] | None, width: int, unread: tuple[int, ...] = ()) -> Layout:
        where = {key: position(key, names, width, "the model") for key in self.keys}
        positions = (
            [at for at in range(width) if at not in unread or at in where.values()]
            if self.takes_the_rest
            else list(dict.fromkeys(where.values()))
        )
        if names is None or len(positions) == width:
            positions.sort()
        order = {place: index for index, place in enumerate(positions)}
        index = {key: order[place] for key, place in where.items()}
        rest = sorted(set(order.values()) - set(index.values()))
        columns = [
            rest if part.key is None else [index[key] for key in part.keys] for part in self.parts
        ]
        emitted = sorted(at for own in columns for at in own)
        if not all(columns):
            raise ValueError(
                "X has no column left to emit once groups, labels and covariates are set aside"
            )
        if len(set(emitted)) < len(emitted):
            raise ValueError("a column appears twice among the emissions: give each one family")
        for part, own in zip(self.parts, columns, strict=True):
            if part.categorical and len(own) > 1:
                raise ValueError(
                    f"Categorical reads one column but got {len(own)}: give each column a family "
                    "of its own in a dict, or combine them into one symbol"
                )
            for key in part.family._covariates() + self.covariates:
                if index[key] in own:
                    raise ValueError(
                        f"column {key!r} is emitted, so as a covariate it would predict itself: "
                        "use lags=, or a copy that is shifted down one row"
                    )
        schema = Schema(positions, names and [names[place] for place in positions], width, emitted)
        schema.levels = tuple({index[key]: own for key, own in self.levels.items()}.items())
        return Layout(schema, index, columns)
