"""Finds a custom family's parameters before a fit, by seeing what its `update` changes.

Arrays of floats become the engine's own parameters, so that it can count, sort and report them.
Any other state is kept in copies of the family, of which the engine holds a key.
"""

import contextlib
import copy
import pickle
from collections.abc import Mapping
from typing import Any

import numpy as np

from .._data.schema import Schema
from .._data.sequences import Sequences
from .._families import CustomFamily, Family
from .._families._custom import KEY, Layout
from .._spec.options import fit_options
from .._spec.spec import Part, Spec
from .._types import Floats, Parameters
from .customs import NoDensityError, Observed, columns_of, log_densities

_ROWS = 512


def with_families(spec: Spec, families: Mapping[int, Family]) -> Spec:
    """Return a spec with other families at some places among its emissions."""
    own = {part.key: families.get(at, part.family) for at, part in enumerate(spec.parts)}
    return Spec(vars(spec.settings) | {"emissions": own.get(None, own)})


def probed(spec: Spec, schema: Schema, found: Sequences | None, states: int) -> Spec:
    """Return a spec whose custom families know their parameters."""
    if not spec.has_customs:
        return spec
    families = {}
    for at, (part, columns) in enumerate(zip(spec.parts, spec.columns(schema), strict=True)):
        family = part.custom
        if not family or not (hasattr(family, "update") or family._domains()):
            continue
        if found is None:
            raise ValueError(
                f"{type(family).__name__} is fitted to all of its rows at once, so it cannot be "
                "fitted in parts: use fit"
            )
        if hasattr(family, "update") or family.domains:
            rows = Observed.of(columns_of(schema.encode(found), columns))
            with np.errstate(all="ignore"):
                families[at] = _probed(family, rows, found, states, _is_constrained(spec, part))
    return with_families(spec, families) if families else spec


def _is_constrained(spec: Spec, part: Part) -> set[str]:
    """Return the names, within a part, that `fixed`, `tied` or `bounds` has."""
    options = fit_options(spec.settings, {})
    kinds = ("fixed", "masks", "tied", "ties", "lower")
    names = {name for kind in kinds for name in options.get(kind, ())}
    return {name.removeprefix(part.qualified("")) for name in names}


def _probed(
    family: CustomFamily, rows: Observed, found: Sequences, states: int, constrained: set[str]
) -> CustomFamily:
    name, domains = type(family).__name__, family._domains()
    if not len(rows.X):
        raise ValueError(f"every value that {name} emits is missing: there is nothing to fit it to")
    if is_lost := [each for each in domains if vars(family).get(each) is None]:
        family._method("update(self, X, weights)", f"a fit with no given {is_lost[0]}")
    picked = np.linspace(0, len(rows.X) - 1, min(len(rows.X), _ROWS)).astype(np.intp)
    X = Observed.of(rows.X[picked]).X
    places = picked if rows.places is None else rows.places[picked]
    few = Observed(X, places, rows.total)

    def logs(own: CustomFamily) -> Floats:
        return log_densities(own, few, states, found.lengths)[places]

    # Two sizes of data show whether a shape follows the number of rows.
    (tried, changed), (other, more) = (
        _tried(family, own, states) for own in (X, np.vstack([X, X[:1]]))
    )
    names = list(domains) or [each for each in vars(tried) if each in changed | more]
    if strays := sorted((changed | more) - set(names)) if domains else []:
        raise ValueError(f"{name}.update sets {strays[0]}, which is not among its domains: add it")
    values, others = _floats(tried, names, bool(domains)), _floats(other, names, bool(domains))
    if values is None or others is None or any(values[n].shape != others[n].shape for n in names):
        if domains:
            raise ValueError(f"{name} has domains, so each must be an array of a constant shape")
        return _keyed(family, tried, logs)
    for each, value in values.items():
        if not np.isfinite(value).all():
            raise NoDensityError(no_value(family, each))
    updates = hasattr(family, "update") and not constrained.intersection(names)
    if names and not (updates or domains):
        raise ValueError(
            f"fixed, tied or bounds names a parameter of {name}, whose update knows nothing of "
            "that: give it a dict of domains, or keep to the constraint in its update"
        )
    by_state = _by_state(tried, values, logs, states)
    return family._with(_layout=Layout.of(values, domains, by_state, updates and bool(names)))


def no_value(family: CustomFamily, name: str) -> str:
    """Say that an update has broken down."""
    return (
        f"{type(family).__name__}.update set {name} to NaN or infinity: it must cope with a state "
        "of little weight, and with any NaN in a row that is partly missing"
    )


def _tried(family: CustomFamily, X: Floats, states: int) -> tuple[CustomFamily, set[str]]:
    """Return a copy that was updated on bands of the first column, and which attributes changed."""
    twin = copy.deepcopy(family)
    if not hasattr(twin, "update"):
        return twin, set()
    bands = X[:, 0].argsort().argsort() * states // len(X)
    before = {name: _fingerprint(value) for name, value in vars(twin).items()}
    weights = (bands[:, None] == np.arange(states)) + 0.1 / states
    twin.update(X.copy(), weights)  # type: ignore[operator]
    return twin, {n for n, value in vars(twin).items() if before.get(n) != _fingerprint(value)}


def _fingerprint(value: Any) -> Any:
    """Return what is equal for as long as a value is unchanged, and never if that is unknown."""
    try:
        return pickle.dumps(value)
    except (pickle.PicklingError, AttributeError, TypeError):
        return id(value) if copy.deepcopy(value) is value else object()


def _floats(family: CustomFamily, names: list[str], is_declared: bool) -> Parameters | None:
    """Return these attributes as arrays, if arrays can stand in for them."""

    def is_floats(value: Any) -> bool:
        if isinstance(value, list | tuple):
            return all(map(is_floats, value))
        is_array = type(value) is np.ndarray and value.dtype.kind == "f"
        return is_array or isinstance(value, float | np.floating)

    own: Mapping[str, Any] = vars(family)
    if all(name in own and (is_declared or is_floats(own[name])) for name in names):
        with contextlib.suppress(ValueError):
            found = {name: np.array(own[name], np.float64) for name in names}
            return found if all(value.size for value in found.values()) else None
    return None


def _by_state(family: CustomFamily, values: Parameters, logs: Any, states: int) -> list[str]:
    """Return the parameters whose first axis is the states, as the densities move along with it."""
    expected = np.roll(logs(family), 1, axis=1)
    alike = [name for name, value in values.items() if value.shape[:1] == (states,)]
    # A shared parameter can have that length by chance.
    for shared in (None, *alike):
        names = [name for name in alike if name != shared]
        rolled = family._with(**{name: np.roll(values[name], 1, axis=0) for name in names})
        with contextlib.suppress(NoDensityError):
            if np.allclose(logs(rolled), expected, rtol=1e-9, atol=1e-9):
                return names
    return []


def _keyed(family: CustomFamily, tried: CustomFamily, logs: Any) -> CustomFamily:
    """Return a family that is known by a key. If it has densities already, a fit starts there."""
    logs(tried)
    layout = Layout.of({KEY: np.zeros(())}, {KEY: "key"}, [], True)
    # Before its first update, a family may fail in any way.
    with contextlib.suppress(Exception):
        logs(copy.deepcopy(family))
        return family._with(_layout=layout, **{KEY: 0.0})
    return family._with(_layout=layout, _tried=tried, **{KEY: None})
