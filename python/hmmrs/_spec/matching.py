"""Matches a model's emissions and covariates to the columns of its data, and codes those."""

from collections import Counter
from dataclasses import replace
from typing import Any, NamedTuple

from .. import _checks as checks
from .._chains import ContinuousTransitions
from .._data.alphabet import Alphabet, sorted_symbols, symbol_counts
from .._data.clock import UNNAMED
from .._data.levels import Seen, read_levels, settled
from .._data.schema import Schema
from .._data.sequences import Sequences
from .._data.tables import places_of, position
from .._families import Categorical
from .spec import Spec


class Tally(NamedTuple):
    """How often each symbol and each level occurs in some data, by the engine's column."""

    symbols: dict[int, dict[Any, int]]
    levels: dict[int, Seen]


def schema_for(spec: Spec, found: Sequences) -> Schema:
    """Return the columns of this data that a model reads, without their symbols yet."""
    table, asked = found.table, set(map(str, spec.keys))
    if not spec.picks:
        checks.width(table.width)
    aside = {at for at in found.reserved if not (table.names and table.names[at] in asked)}
    # A position in the model counts every column that the call did not name.
    by_position = any(isinstance(key, int) for key in spec.keys)
    unread = aside.intersection(found.implied if by_position else ())
    reserved = aside - unread
    kept = [at for at in range(table.width) if at not in reserved]
    return _resolve(
        spec,
        table.names and [table.names[at] for at in kept],
        len(kept),
        tuple(map(kept.index, unread)),
        reserved=tuple(sorted(reserved)),
        group_name=found.group_name,
        group_column=found.group_column,
        label_name=found.label_name if spec.takes_as_data(found.labels) else None,
        ended_name=found.ended_name,
        title=table.title,
        unnamed=int(bool(spec.clock and table.names and table.names[0] == UNNAMED and spec.parts)),
    )


def assumed_schema(spec: Spec) -> Schema:
    """Return the columns and symbols that a model with given values implies."""
    width = spec.width() or 1 + len(spec.keys)
    if not any(isinstance(key, str) for key in spec.keys):
        return with_codes(spec, _resolve(spec, None, width, open_ended=spec.picks), [])
    unnamed = width - len(spec.keys)
    names = [f"#{at}" for at in range(unnamed)] + list(map(str, spec.keys))
    return with_codes(spec, _resolve(spec, names, width, unnamed=unnamed), [])


def _resolve(
    spec: Spec, names: list[str] | None, width: int, unread: tuple[int, ...] = (), **fields: Any
) -> Schema:
    places = places_of(names) if spec.keys else None
    asked = dict.fromkeys(position(key, places, width, "the model") for key in spec.keys)
    positions = (
        list(asked)
        if spec.picks
        else [at for at in range(width) if at not in unread or at in asked]
    )
    if names is None or len(positions) == width:
        positions.sort()
    names = [names[at] for at in positions] if names and positions else None
    schema = Schema(positions, names, width, [], clock=spec.clock, **fields)
    columns = spec.columns(schema)
    schema.emitted.extend(sorted(at for own in columns for at in own))
    if not all(columns):
        raise ValueError(
            "X has no column left to emit once groups, labels, times and covariates are set aside"
        )
    if len(set(schema.emitted)) < len(schema.emitted):
        raise ValueError("a column appears twice among the emissions: give each one family")
    driving = [key for each in spec.of_chain for key in each._covariates()]
    for part, own in zip(spec.parts, columns, strict=True):
        if part.categorical and len(own) > 1:
            raise ValueError(
                f"Categorical reads one column but got {len(own)}: give each column a family "
                "of its own in a dict, or combine them into one symbol"
            )
        for key in part.inner._covariates() + driving:
            if schema.index(key) in own:
                raise ValueError(
                    f"column {key!r} is emitted, so as a covariate it would predict itself: "
                    "use lags=, or a copy that is shifted down one row"
                )
    return schema


def _categoricals(spec: Spec, schema: Schema) -> dict[int, Categorical]:
    if not any(part.categorical for part in spec.parts):
        return {}
    parts = zip(spec.parts, spec.columns(schema), strict=True)
    return {own[0]: part.categorical for part, own in parts if part.categorical}


def tally(spec: Spec, schema: Schema, found: Sequences, is_new: bool) -> Tally:
    """Count what a fit needs: rare symbols, and for a new schema whatever is not listed."""
    families, counted = _categoricals(spec, schema), Tally({}, {})
    if not families and not (is_new and spec.covariates):
        return counted
    places = schema.locate(found)
    for at, family in families.items():
        is_unlisted = family.symbols is None and not family._given()
        if family.unknown == "rare" or (is_new and is_unlisted):
            counted.symbols[at] = symbol_counts(found.coded(places[at]))
    measures = (key for each in spec.components for key in each._measures().values())
    listed = set(map(schema.index, [*spec.levels, *measures]))
    for at in set(map(schema.index, spec.covariates)) - listed if is_new else ():
        if seen := read_levels(found, places[at], at in families):
            counted.levels[at] = seen
    return counted


def total(tallies: list[Tally], at: int) -> dict[Any, int]:
    """Return the counts of one column's symbols over all the parts of the data."""
    counts: Counter[Any] = Counter()
    for each in tallies:
        counts.update(each.symbols.get(at, {}))
    return counts


def with_codes(spec: Spec, schema: Schema, tallies: list[Tally]) -> Schema:
    """Return a new schema with the symbols and levels that are listed, or else were counted."""
    if not (families := _categoricals(spec, schema)) and not spec.covariates:
        return schema
    levels = {schema.index(key): own for key, own in spec.levels.items()}
    for at in sorted({at for each in tallies for at in each.levels}):
        seen = [each.levels[at] for each in tallies if at in each.levels]
        levels[at] = settled(seen, schema.label(at))
    alphabets = {at: _alphabet(family, total(tallies, at)) for at, family in families.items()}
    return replace(schema, alphabets=alphabets, levels=dict(sorted(levels.items())))


def _alphabet(family: Categorical, counts: dict[Any, int]) -> Alphabet:
    unknown = checks.one_of(family.unknown, "unknown", ("raise", "missing", "rare"))
    if family.symbols is not None:
        checks.not_too_long(family.symbols, "symbols")
        return Alphabet(family.symbols, unknown)
    if (size := family._listed()) is not None:
        return Alphabet(range(size - (unknown == "rare")), unknown)
    # With no symbol seen, encoding or fitting goes on to explain what is wrong with the column.
    return Alphabet(sorted_symbols(counts) or [0], unknown)


def _exact(spec: Spec) -> list[Any]:
    moves = spec.transitions
    return moves._listed() if isinstance(moves, ContinuousTransitions) else []


def check_unchanged(spec: Spec, before: Spec, schema: Schema) -> None:
    """Refuse a warm start whose columns or codes are not those of the fit that it continues."""

    def roles(each: Spec) -> tuple[dict[str, list[int]], list[int]]:
        columns = zip(each.parts, each.columns(schema), strict=True)
        return {part.name: own for part, own in columns}, list(map(schema.index, each.covariates))

    if not all(map(schema.has, spec.keys)) or roles(spec) != roles(before):
        raise ValueError(
            "warm_start cannot change the columns that are emitted, or the covariates: "
            "fit once with warm_start=False"
        )
    if spec.clock != before.clock or _exact(spec) != _exact(before):
        raise ValueError(
            "warm_start cannot change time, step, unit or exact: fit once with warm_start=False"
        )
    families = _categoricals(spec, schema)
    differs = families.keys() != schema.alphabets.keys()
    for key, own in spec.levels.items():
        kept = schema.levels.get(schema.index(key))
        differs |= kept is None or own.symbols != kept.symbols
    for at, family in families.items():
        if kept := schema.alphabets.get(at):
            listed = kept.symbols if family.symbols is None else list(family.symbols)
            differs |= (listed, family.unknown) != (kept.symbols, kept.unknown)
    if differs:
        raise ValueError(
            "warm_start cannot change symbols, unknown or levels: fit once with warm_start=False"
        )
