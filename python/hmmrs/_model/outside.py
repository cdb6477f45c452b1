"""What the engine calls during a fit, for the densities and updates of custom families."""

import contextlib
import copy
import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._families import CustomFamily
from .._families._custom import KEY
from .._spec.spec import Spec
from .._types import Batch, Floats, Parameters
from .customs import Custom, Customs, NoDensityError, Observed, columns_of, log_densities
from .probing import no_value


class _Arrays:
    """Turns the engine's values into a copy of a family and back, where its state is arrays."""

    def __init__(self, custom: Custom, states: int) -> None:
        self.template = custom.family
        self._shapes = {
            each["name"]: (*[states] * each["by_state"], *each["shape"])
            for each in custom.described["parameters"]
        }
        ends = [0, *itertools.accumulate(int(np.prod(shape)) for shape in self._shapes.values())]
        self._slices = list(itertools.starmap(slice, itertools.pairwise(ends)))

    def family(self, values: Floats) -> CustomFamily:
        pairs = zip(self._shapes.items(), self._slices, strict=True)
        named = {name: values[own].reshape(shape)[()] for (name, shape), own in pairs}
        if not np.isfinite(values).all():
            lost = next(name for name, value in named.items() if not np.isfinite(value).all())
            raise NoDensityError(no_value(self.template, lost))
        return self.template._with(**named)

    def values(self, family: CustomFamily) -> Floats:
        found = [np.asarray(family._attributes()[name], np.float64) for name in self._shapes]
        for (name, shape), value in zip(self._shapes.items(), found, strict=True):
            if value.shape != shape:
                raise ValueError(
                    f"{type(family).__name__}.update gave {name} the shape {value.shape}, and "
                    f"before that {shape}: its shape must not depend on which rows it is given"
                )
        return np.concatenate(found, axis=None)

    def updated(self, values: Floats, X: Floats, weights: Floats) -> Floats:
        family = self.family(values)
        family.update(X, weights)  # type: ignore[operator]
        for name, value in vars(family).items():
            kept: Any = vars(self.template).get(name)
            if not (name in self._shapes or value is kept or np.array_equal(value, kept)):
                raise ValueError(
                    f"{type(family).__name__}.update changed {name}, which it left alone at first: "
                    "set every parameter in every update, or list them in its domains"
                )
        return self.values(family)


@dataclass
class _Copy:
    family: CustomFamily
    # The key of the copy that it is an update of, and how often it has been asked for.
    parent: int | None = None
    uses: int = 0


class _Copies:
    """The same where its state is anything else, and the engine's one value is a key."""

    def __init__(self, template: CustomFamily, resumed: CustomFamily | None, forgets: bool) -> None:
        self.template, self._forgets = copy.copy(template), forgets
        self._copies = {0: _Copy(vars(self.template).pop("_tried", self.template))}
        if resumed:
            self._copies[int(vars(resumed)[KEY])] = _Copy(resumed)
        self._keys = itertools.count(max(self._copies) + 1)

    def family(self, values: Floats) -> CustomFamily:
        own = self._copies[int(values[0])]
        own.uses += 1
        return own.family

    def values(self, family: CustomFamily, parent: int | None = None) -> Floats:
        self._copies[key := next(self._keys)] = _Copy(family, parent)
        return np.array([key], np.float64)

    def updated(self, values: Floats, X: Floats, weights: Floats) -> Floats:
        own = self._copies[key := int(values[0])]
        # A run can fall back by one update. It goes further back only to where it has paused.
        parent = self._copies.get(-1 if own.parent is None else own.parent)
        if self._forgets and parent and parent.parent in self._copies:
            earlier = self._copies[parent.parent]
            if earlier.uses == 1 and earlier.parent is not None:
                del self._copies[parent.parent]
        return self.values(own.family._start(X, weights), key)


class Outside:
    """The Python side of the engine's trait of this name, for one call."""

    def __init__(
        self, customs: Customs, resumed: Customs | None = None, is_monitored: bool = False
    ) -> None:
        self._customs, self._kept = customs, list[tuple[int, Observed]]()
        earlier = {each.at: each.family for each in resumed or () if KEY in each.family._names()}
        self._forms: dict[int, _Arrays | _Copies] = {
            each.at: _Copies(each.family, earlier.get(each.at), not is_monitored)
            if KEY in each.family._names()
            else _Arrays(each, customs.states)
            for each in customs
        }
        # The first values that gave no densities. They end only their own run.
        self._fault: tuple[int, Floats, NoDensityError] | None = None

    def start(self, part: int, rows: Floats, weights: Floats) -> Floats | None:
        """Return values that suit a guess at the states, if any of the rows is observed."""
        form, own = self._forms[part], Observed.of(rows)
        if not len(own.X):
            return None
        return form.values(form.template._start(own.X, own.among(weights)))

    def keep(self, part: int, rows: Floats) -> int:
        """Take the rows of many E-steps."""
        self._kept.append((part, Observed.of(rows)))
        return len(self._kept) - 1

    def log_densities(self, rows: int, values: Floats) -> Floats | None:
        """Return the densities of rows that were kept, if these values give any."""
        part, own = self._kept[rows]
        try:
            return log_densities(self._forms[part].family(values), own, self._customs.states)
        except NoDensityError as error:
            self._fault = self._fault or (part, values, error)
            return None

    def update(self, rows: int, values: Floats, weights: Floats) -> Floats:
        """Return the next values."""
        part, own = self._kept[rows]
        if not len(own.X):
            return values
        return self._forms[part].updated(values, own.X, own.among(weights))

    def keyed(self, spec: Spec, values: Parameters) -> dict[int, CustomFamily]:
        """Return the copies that the keys among a model's values name, by their places."""
        forms = ((at, form) for at, form in self._forms.items() if isinstance(form, _Copies))
        return {
            at: form.family(values[spec.parts[at].qualified(KEY)].ravel()) for at, form in forms
        }

    @contextlib.contextmanager
    def explaining(self, batch: Batch) -> Iterator[None]:
        """Run a fit. If no start survives, say which density was at fault, and where in `batch`."""
        try:
            # Poor starts divide by zero as a matter of course.
            with np.errstate(all="ignore"):
                yield
        except ValueError as error:
            if self._fault is None or "kind" not in vars(error):
                raise
            part, values, fault = self._fault
            columns = next(each.columns for each in self._customs if each.at == part)
            rows, family = Observed.of(columns_of(batch.blocks, columns)), self._forms[part].family
            try:
                with np.errstate(all="ignore"):
                    log_densities(family(values), rows, self._customs.states, batch.lengths)
            except NoDensityError as placed:
                fault = placed
            raise fault from None
