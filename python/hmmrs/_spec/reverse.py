"""The constructor's arguments for a model that the Rust crate saved, which came with none."""

import re
from typing import Any

from .._configured import KINDS, defaults
from .._data.alphabet import Alphabet
from .._data.schema import Schema
from .._families import Component
from .._types import Described, Key, Parameters

# The fields of the engine's variants that have other names as arguments.
_RENAMED = {"covariance": "covariance_type", "components": "n_mix", "trials": "n_trials"}


def _keys(schema: Schema, columns: list[int]) -> list[Key]:
    """Return the columns that the engine's come from, each once."""
    sources = [*range(len(schema.positions)), *(at for at, _ in schema.indicated)]
    return list(dict.fromkeys(schema.name(sources[at]) for at in columns))


def _component(
    spec: Described,
    values: Parameters,
    prefix: str,
    schema: Schema,
    symbols: Alphabet | None = None,
) -> Any:
    links, spec = spec.get("links"), spec.get("law", spec)
    name = re.sub("^(Zero|One)Inflated", "", spec["kind"])
    kind = KINDS.get("StudentT" if name == "MultivariateT" else name, object)
    if not issubclass(kind, Component):
        raise NotImplementedError(f"it has {spec['kind']} in it, which only the Rust crate reads")
    options = {_RENAMED.get(name, name): value for name, value in spec.items()}
    has_zeros = spec.get("zero_inflated") or spec["kind"].startswith("ZeroInflated")
    options["zero_prob"] = "fit" if has_zeros else None
    options["one_prob"] = "fit" if spec["kind"].startswith("OneInflated") else None
    options["ridge"] = (links or spec).get("slopes", {}).get("ridge", 0)
    if links:
        options["covariates"] = {
            name: _keys(schema, own) for name, own in links["covariates"].items()
        }
        options["levels"] = schema.levels_of(
            [key for own in options["covariates"].values() for key in own]
        )
        measures = {"offset": links["offset"], "n_trials": links["trials"]}
        options |= {name: schema.name(at) for name, at in measures.items() if at is not None}
        if links["trials"] is not None and not schema.names:
            raise NotImplementedError(
                "its trials are in a column with no name, which only the Rust crate reads"
            )
    options["symbols"] = None
    if symbols:
        options |= {
            "symbols": None if symbols.is_range else symbols.symbols,
            "unknown": symbols.unknown,
        }
    if spec.get("min_variance") is None:
        options["min_variance"] = "auto"
    if "family" in spec:
        options["family"] = _component(spec["family"], values, prefix, schema, symbols)
    if "covariates" in spec:
        options["covariates"] = _keys(schema, spec["covariates"])
        options["levels"] = schema.levels_of(options["covariates"])
    found = kind(**{name: value for name, value in options.items() if name in defaults(kind)})
    return found._holding({name: values[prefix + name] for name in found._names()})


def _start(spec: Described, values: Parameters, schema: Schema) -> Any:
    if "start" not in spec:
        return "stationary" if spec["stationary"] else values["startprob"]
    links = spec["start"]["family"]["links"]
    if "clusters" in spec["start"]["family"]:
        raise NotImplementedError("only the Rust crate reads the mixtures of chains that it saves")
    own = {
        "kind": "Start",
        "covariates": links["covariates"]["startprob"],
        "slopes": links["slopes"],
    }
    return _component(own, values, "startprob_", schema)


def arguments_of(
    spec: Described, values: Parameters, schema: Schema, labels: Alphabet
) -> dict[str, Any]:
    """Return the arguments of an `HMM` whose given values are those of the engine's model."""
    emissions = {}
    for part in spec["emissions"]:
        own, prefix = part["columns"], part["name"] and part["name"] + "."
        family = _component(part["family"], values, prefix, schema, schema.alphabets.get(own[0]))
        emissions[tuple(_keys(schema, own))] = family
    is_whole = [part["columns"] for part in spec["emissions"]] == [list(range(schema.width))]
    states, chain = range(spec["states"]), spec["transitions"]
    moves = None if spec["topology"] is None else set(map(tuple, spec["topology"]))
    durations = [
        each and _component(each, values, f"durations.{state}.", schema)
        for state, each in enumerate(chain.get("durations", ()))
    ]
    is_modelled = chain["kind"] not in ("Constant", "SemiMarkov", "HigherOrder")
    clock = schema.clock
    if (chain["kind"] == "Continuous") != (schema.interval is not None):
        raise NotImplementedError("in continuous time, its schema must name a column of times")
    if clock and clock.is_continuous:
        exact = [labels.symbols[state] for state in chain["exact"]]
        chain = chain | {"exact": exact, "unit": clock.unit and clock.unit.argument}
    return {
        "n_states": len(states),
        "emissions": family if is_whole else emissions,
        "startprob": _start(spec, values, schema),
        "transmat": values.get("transmat"),
        "endprob": values.get("endprob"),
        "order": chain.get("order", 1),
        "time": clock and clock.key,
        "step": clock and clock.step and clock.step.argument,
        "topology": None if moves is None else [[(i, j) in moves for j in states] for i in states],
        "transitions": _component(chain, values, "transitions.", schema) if is_modelled else None,
        "durations": durations or None,
        "duration_limit": chain.get("limit"),
        "state_names": None if labels.is_range else labels.symbols,
    }
