"""One cluster of a block-diagonal model, as a model by itself."""

from dataclasses import replace
from typing import Any

import numpy as np

from .. import _hmmrs as engine
from .._data.schema import Schema
from .._data.sequences import Sequences
from .._spec.joining import is_by_pair
from .._spec.spec import Spec, innermost
from .._types import Floats, Parameters
from .feed import as_matrix
from .fitted import Fitted


class _Cluster(Fitted):
    """The values of one cluster, whose states the whole has numbered."""

    def reordered(self, wanted: list[Any]) -> Fitted:
        raise ValueError(
            "a mixture numbers the states of its clusters, and would not follow a new order: "
            "reorder copy.deepcopy(model), which is a model of its own"
        )


def states_of(joint: Fitted) -> list[range]:
    """Return the states of each cluster."""
    found = [range(0)]
    for size in joint.described["start"]["family"]["clusters"]:
        found.append(range(found[-1].stop, found[-1].stop + size))
    return found[1:]


def one_cluster(joint: Fitted, cluster: int, spec: Spec) -> Fitted:
    """Return the model of a cluster, which was joined from this `spec`."""
    states, whole = states_of(joint)[cluster], joint.described
    # The covariates that only choose among the clusters are no longer read.
    index = joint.schema.index
    unread = set(map(index, joint.spec.keys)) - set(map(index, spec.keys))
    places = [at for at in range(len(joint.schema.positions)) if at not in unread]
    schema, labels = _narrowed(joint.schema, places), spec.state_labels()
    values, moves = _own_values(joint.parameters, cluster, states), whole["transitions"]
    exact = [state - states.start for state in moves.get("exact", ()) if state in states]
    described = spec.for_engine(
        schema, labels, values, earlier={"transitions": moves | {"exact": exact}}
    )
    columns = {schema.name(at): at for at in range(schema.engine_width)}

    def renumbered(ranges: Any) -> list[tuple[int, float, float]]:
        named = ((joint.schema.name(at), low, high) for at, low, high in ranges)
        return [(columns[name], low, high) for name, low, high in named if name in columns]

    described["constants"] = renumbered(whole.get("constants", ()))
    if spec.settings.durations is not None:
        described["transitions"]["ranges"] = renumbered(moves.get("ranges", ()))
    for part, own, fitted in zip(
        spec.parts, described["emissions"], whole["emissions"], strict=True
    ):
        if part.learns_trials:
            innermost(own)["trials"] = innermost(fitted)["trials"]
    described["learned"] = [
        own for own in whole.get("learned", ()) if own["part"] != len(spec.parts)
    ]
    return _Cluster(spec, schema, engine.Model(described, values), labels)


def share_errors(joint: Fitted, clusters: list[Fitted]) -> None:
    """Give each cluster its part of the standard errors that were last asked of the whole."""
    for cluster, (own, states) in enumerate(zip(clusters, states_of(joint), strict=True)):
        own.latest_errors.update(_own_values(joint.latest_errors, cluster, states))


def named_after(joint: Fitted, specs: list[Spec]) -> Fitted:
    """Return the whole with labels like "0:calm", if the states of any cluster have names."""
    if all(spec.settings.state_names is None for spec in specs):
        return joint
    each = enumerate(spec.state_labels().symbols for spec in specs)
    return joint.renamed([f"{cluster}:{label}" for cluster, labels in each for label in labels])


def mean_start(joint: Fitted, found: Sequences) -> Floats:
    """Return the probabilities of the first state, averaged over some weighted sequences."""
    firsts = found.firsts
    rows = as_matrix([block[firsts] for block in joint.schema.encode(found)])
    weights = np.ones(found.count) if found.weights is None else found.weights
    chances = list(map(joint.model.start_probabilities, rows[weights > 0].tolist()))
    mean: Floats = np.average(chances, axis=0, weights=weights[weights > 0])
    return mean


def _narrowed(schema: Schema, places: list[int]) -> Schema:
    """Return a schema that reads only the columns at some places, from the same tables."""
    new = {at: place for place, at in enumerate(places)}
    return replace(
        schema,
        positions=[schema.positions[at] for at in places],
        names=schema.names and [schema.names[at] for at in places],
        emitted=[new[at] for at in schema.emitted],
        alphabets={new[at]: own for at, own in schema.alphabets.items()},
        levels={new[at]: own for at, own in schema.levels.items() if at in new},
    )


def _own_values(values: Parameters, cluster: int, states: range) -> Parameters:
    found: Parameters = {}
    own = slice(states.start, states.stop)
    for name, value in values.items():
        match name.split("."):
            case ["clusters", number, "startprob"]:
                found |= {"startprob": value} if int(number) == cluster else {}
            case ["durations", state, stem]:
                renamed = f"durations.{int(state) - states.start}.{stem}"
                found |= {renamed: value} if int(state) in states else {}
            case ["startprob_coef"]:
                pass
            case _:
                found[name] = value[own, own] if is_by_pair(name) else value[own]
    return found
