"""The arguments of one block-diagonal model, from those of the model of each cluster."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from .._chains import ClusterStart, ContinuousTransitions, LogisticTransitions, durations
from .._families import Component
from .._types import Array
from . import chain
from .spec import Spec

# The arguments that hold arrays by the name of a parameter.
_BY_PARAMETER = ("fixed", "tied", "bounds", "pseudocount")


def check_clusterable(spec: Spec) -> None:
    """Refuse a model that cannot be one cluster of a mixture."""
    settings, parts = spec.settings, spec.parts
    is_told_apart = settings.topology is not None or any(part.family._given() for part in parts)
    reasons = {
        "no emissions, as nothing would be left to cluster by. For Markov chains, use "
        'CategoricalHMM with emissionprob=np.eye(K) and fixed="emissionprob"': not parts,
        "a custom family or LogDensities, whose states are not the engine's to copy": any(
            part.custom for part in parts
        ),
        'covariance_type="tied", which all the clusters would share: use "full", and name its '
        "matrices in tied=": any(
            any(map(each.family._shares, each.family._names())) for each in parts
        ),
        "covariates on its own start: give them to the mixture, as covariates=": spec.start,
        "a higher order, as most histories would span two clusters": settings.order != 1,
        f"algorithm={settings.algorithm!r}, as clusters are fitted by EM": settings.algorithm
        != "em",
        "order_by: call reorder on a copy of each of models_ instead": settings.order_by
        is not None,
        "state_names, unless a topology or given values say which state is which: name them with "
        "reorder on a copy of each of models_": settings.state_names is not None
        and not is_told_apart,
    }
    for reason, applies in reasons.items():
        if applies:
            raise ValueError(f"HMMMixture cannot take a model with {reason}")


def is_by_pair(name: str) -> bool:
    """Say whether a parameter's first two axes are states, rather than its first alone."""
    return name in ("transmat", "transitions", "intensities") or name.startswith("transitions.")


class Joining:
    """Joins what each cluster has into what the whole has."""

    def __init__(self, specs: list[Spec]) -> None:
        self._specs, self._labels = specs, [spec.state_labels() for spec in specs]
        self._sizes = [labels.size for labels in self._labels]
        self._firsts = np.cumsum([0, *self._sizes[:-1]]).tolist()

    def arguments(self, start: ClusterStart) -> dict[str, Any]:
        """Return the arguments of `HMM`, given the `start` that chooses among the clusters."""
        settings = [spec.settings for spec in self._specs]
        own = {name: [vars(each)[name] for each in settings] for name in vars(settings[0])}
        given = list(map(chain.given, settings, self._sizes))
        masks = map(chain.allowed, own["topology"], self._sizes)
        found = {
            "n_states": sum(self._sizes),
            "state_names": None,
            "emissions": self._emissions(own["emissions"]),
            "startprob": start._with(
                sizes=self._sizes,
                within=_shared("startprob", own["startprob"])
                if any(isinstance(each, str) for each in own["startprob"])
                else [each.get("startprob") for each in given],
            ),
            "transmat": self._values("transmat", own["transmat"], by_pair=True),
            "endprob": self._values("endprob", own["endprob"]),
            "topology": self._diagonal([True if mask is None else mask for mask in masks]),
            "transitions": self._transitions(own["transitions"]),
            "durations": self._durations(own["durations"]),
            **{name: self._by_parameter(name, own[name]) for name in _BY_PARAMETER},
        }
        return {name: _shared(name, own[name]) for name in own.keys() - found.keys()} | found

    def _values(self, name: str, values: list[Any], by_pair: bool = False) -> Any:
        """Join a parameter's values, of which one number may stand for all of a cluster's."""
        if any(value is None or isinstance(value, str) for value in values):
            return _shared(name, values)
        arrays = list(map(np.asarray, values))
        if not any(each.ndim for each in arrays) and all(each == arrays[0] for each in arrays):
            return values[0]
        # An axis of length one is optional.
        for axis in range(1 + by_pair):
            pairs = zip(arrays, self._sizes, strict=True)
            arrays = [
                np.expand_dims(own, axis)
                if size == 1 and own.shape[axis : axis + 1] != (1,)
                else own
                for own, size in pairs
            ]
        for own, size in zip(arrays, self._sizes, strict=True):
            if own.ndim and own.shape[: 1 + by_pair] != (size,) * (1 + by_pair):
                raise ValueError(f"{name} has shape {own.shape} in a model with {size} states")
        rest = max(
            (own.shape[1 + by_pair :] for own in arrays), key=lambda own: (np.prod(own), len(own))
        )
        try:
            shaped = [
                _shaped(own, (size,) * (1 + by_pair) + rest)
                for own, size in zip(arrays, self._sizes, strict=True)
            ]
        except ValueError:
            raise ValueError(f"{name} has other columns or symbols in some of the models") from None
        return self._diagonal(shaped) if by_pair else np.concatenate(shaped)

    def _diagonal(self, blocks: list[Any]) -> Array:
        shape = (sum(self._sizes),) * 2 + np.shape(blocks[0])[2:]
        found = np.zeros(shape, np.result_type(*blocks))
        for block, first, size in zip(blocks, self._firsts, self._sizes, strict=True):
            found[first : first + size, first : first + size] = block
        return found

    def _component(self, name: str, parts: list[Any], by_pair: bool = False, **joined: Any) -> Any:
        """Join families or models of the transitions, some of whose arguments are `joined`."""
        first = parts[0]
        if not isinstance(first, Component) or any(type(own) is not type(first) for own in parts):
            return _shared(name, parts)
        for key in first.get_params(deep=False).keys() - joined.keys():
            own = [getattr(each, key) for each in parts]
            is_value = key in first._names()
            joined[key] = self._values(key, own, by_pair) if is_value else self._component(key, own)
        return type(first)(**joined)

    def _emissions(self, values: list[Any]) -> Any:
        if not isinstance(values[0], Mapping):
            return self._component("emissions", values)
        return _by_key("emissions", values, lambda key, own: self._component(str(key), own))

    def _transitions(self, values: list[Any]) -> Any:
        named: dict[str, Any] = {}
        each = list(zip(values, self._firsts, self._labels, strict=True))
        if all(isinstance(own, ContinuousTransitions) for own in values):
            named["exact"] = [
                first + at for own, first, labels in each for at in own._exact(labels)
            ]
        elif all(isinstance(own, LogisticTransitions) and own.moves is not None for own in values):
            listed = ((first, own._options()["moves"]) for own, first, _ in each)
            named["moves"] = [(first + i, first + j) for first, moves in listed for i, j in moves]
        return self._component("transitions", values, by_pair=True, **named)

    def _durations(self, values: list[Any]) -> Any:
        if all(own is None for own in values):
            return None
        found = []
        for own, size in zip(values, self._sizes, strict=True):
            own = [None] * size if own is None else own
            given = durations.given(own, size)
            for state, family in enumerate(durations.families(own, size)):
                names = family._given() if family else ()
                held = {name: given[f"durations.{state}.{name}"] for name in names}
                found.append(family and family._with(**held))
        return found

    def _by_parameter(self, argument: str, values: list[Any]) -> Any:
        """Join one of the arguments that go by parameter. Each still holds within each cluster."""
        first = values[0]
        for name in first if isinstance(first, Mapping | list | tuple) else [first]:
            if re.match(r"durations\.\d", str(name)):
                raise ValueError(
                    f"{argument} names {name!r}, which in a mixture is a state of the first "
                    "cluster alone: leave out the number, and give an entry for each state"
                )
        if not isinstance(first, Mapping):
            return _shared(argument, values)
        has_coef = any("coef" in part.family._names() for part in self._specs[0].parts)

        def entries(name: str, own: Sequence[Any]) -> Any:
            # The engine has a start for each cluster, and spreads what has no axis of states.
            if name == "startprob" or np.shape(own[0])[:1] != (self._sizes[0],):
                return _shared(f"{argument}[{name!r}]", own)
            return self._values(
                name, list(own), is_by_pair(name) or (name == "coef" and not has_coef)
            )

        def limits(name: str, own: Sequence[Any]) -> Any:
            return tuple(entries(name, side) for side in zip(*own, strict=True))

        return _by_key(argument, values, limits if argument == "bounds" else entries)


def _shaped(value: Array, shape: tuple[int, ...]) -> Array:
    return np.broadcast_to(value, shape) if value.size == 1 else value.reshape(shape)


def _by_key(name: str, values: list[Any], join: Callable[[Any, list[Any]], Any]) -> dict[Any, Any]:
    keys = _shared(name, [list(own) if isinstance(own, Mapping) else None for own in values])
    return {key: join(key, [own[key] for own in values]) for key in keys}


def _is_same(a: Any, b: Any) -> bool:
    if isinstance(a, Mapping) and isinstance(b, Mapping):
        return a.keys() == b.keys() and all(_is_same(a[key], b[key]) for key in a)
    return a is b or np.array_equal(np.array(a, object), np.array(b, object))


def _shared(name: str, values: Sequence[Any]) -> Any:
    if not all(_is_same(values[0], value) for value in values):
        raise ValueError(
            f"the models differ in {name}. They may differ only in their number of states, their "
            "topology, their durations and given values, each of which all or none must have"
        )
    return values[0]
