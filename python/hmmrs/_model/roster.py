"""The ids of many streams, and the place of each in the engine."""

import itertools
from collections.abc import Iterable
from typing import Any

import numpy as np

from .. import _hmmrs as engine
from .._data import columns
from .._data.tables import read_column
from .._types import Indices


def _is_number(name: Any) -> bool:
    """Say whether an id is equal to a 64-bit integer, as 1.0 and True are."""
    return isinstance(name, int | float) and -(2**63) <= name < 2**63 and name == int(name)


class Roster:
    """Ids are told apart as a dict's keys are. A dropped id's place goes to the next new one."""

    def __init__(self, ids: Iterable[Any] = ()) -> None:
        self.places: dict[Any, int] = {}
        self._numbers, self._free = engine.Places(), list[int]()
        # The ids of the last call and their places, since a fleet often reports in one order.
        self._last: tuple[Any, Indices] | None = None
        for name in ids:
            self._add(name)

    def _add(self, name: Any) -> int:
        place = self.places[name] = self._free.pop() if self._free else len(self.places)
        if _is_number(name):
            self._numbers.insert(int(name), place)
        return place

    def remove(self, name: Any) -> int:
        """Forget an id, and return its place."""
        place, self._last = self.places.pop(name), None
        self._free.append(place)
        if _is_number(name := columns.plain(name)):
            self._numbers.remove(int(name))
        return place

    def name(self, place: int) -> Any:
        """Return the id that has a place, for a message."""
        return next(name for name, own in self.places.items() if own == place)

    def enrol(self, ids: Any, added: list[Any]) -> Indices:
        """Return the place of each id. New ones are given places, and listed in `added`."""
        mark: Any
        if isinstance(ids, list | tuple):
            ids = mark = list(ids)
        else:
            ids, mark = read_column(ids, "ids"), None
            if isinstance(ids, np.ndarray) and np.can_cast(ids.dtype, np.int64):
                places = self._numbers.find(ids.astype(np.int64, copy=False))
                for at in np.flatnonzero(places < 0).tolist():
                    places[at] = self._place(ids[at], added)
                return places
            if isinstance(ids, np.ndarray):
                mark = ids.tolist() if ids.dtype == object else (ids.dtype, ids.tobytes())
        if self._last is not None and mark is not None and _is_same(mark, self._last[0]):
            return self._last[1]
        if isinstance(mark, list):
            places = self._of_list(mark, added)
        else:
            codes, names = columns.coded(ids)
            # A value may be unused, and the last entry stands for a missing one.
            places = np.append(self._look_up(names), -1)[codes]
            for at in np.flatnonzero(places < 0).tolist():
                places[at] = self._place(None if codes[at] < 0 else names[codes[at]], added)
        self._last = mark, places
        return places

    def _look_up(self, names: list[Any]) -> Indices:
        try:
            found = map(self.places.get, names, itertools.repeat(-1))
            return np.fromiter(found, np.intp, len(names))
        except TypeError as error:
            raise TypeError(f"ids must be hashable: {error}") from None

    def _of_list(self, names: list[Any], added: list[Any]) -> Indices:
        places = self._look_up(names)
        for at in np.flatnonzero(places < 0).tolist():
            places[at] = self._place(names[at], added)
        return places

    def _place(self, name: Any, added: list[Any]) -> int:
        if (name := columns.plain(name)) in self.places:
            return self.places[name]
        if columns.is_missing(name):
            raise ValueError("ids has a missing value: give every row an id")
        added.append(name)
        return self._add(name)


def _is_same(ids: Any, others: Any) -> bool:
    try:
        return bool(ids == others)
    except (TypeError, ValueError):
        # pandas' NA and arrays have no truth value. Reading them says what is wrong.
        return False
