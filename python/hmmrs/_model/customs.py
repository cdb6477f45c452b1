"""Serves the engine with the densities of custom families, and asks them what only they know."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from .. import _checks as checks
from .. import _hmmrs as engine
from .._families import CustomFamily
from .._families._custom import KEY, shaped
from .._spec.spec import Spec
from .._types import Array, Batch, Call, Described, Floats, Indices, Parameters


class Observed(NamedTuple):
    """The rows of some columns in which anything is observed."""

    X: Floats
    # Which of all the rows they are, unless they are all.
    places: Indices | None
    total: int

    @classmethod
    def of(cls, rows: Array) -> "Observed":
        """Pick them out, as an array that user code cannot change."""
        X, places = np.ascontiguousarray(rows, np.float64).view(), None
        if np.isnan(X.max()) and (is_blank := np.isnan(X).all(axis=1)).any():
            places = np.flatnonzero(~is_blank)
            X = X[places]
        X.flags.writeable = False
        return cls(X, places, len(rows))

    def among(self, values: Floats) -> Floats:
        """Return those of the values for all rows that belong to these."""
        return values if self.places is None else values[self.places]

    def spread(self, values: Floats) -> Floats:
        """Return values for these rows as ones for all, with zeros elsewhere."""
        if self.places is None:
            return values
        whole = np.zeros((self.total, *values.shape[1:]))
        whole[self.places] = values
        return whole


class NoDensityError(ValueError):
    """A log-density is NaN or +inf."""


def checked(logs: Any, shape: tuple[int, int], source: str, place: Callable[[int], Any]) -> Floats:
    """Return what `source` gave as (N, K) log-densities. `place` gives a row's sequence and row."""
    found = shaped(logs, shape, source)
    if not found.max() < np.inf:
        at, state = np.argwhere(~(found < np.inf))[0]
        sequence, row = place(int(at))
        error = NoDensityError(
            f"{source} returned {found[at, state]} in sequence {sequence}, row {row}, for state "
            f"{state}: expected a finite number, or -inf to rule the state out"
        )
        vars(error).update(kind="outside_support", sequence=sequence, row=row)
        raise error
    return found


def log_densities(
    family: CustomFamily, rows: Observed, states: int, lengths: Array | None = None, seen: int = 0
) -> Floats:
    """Return a family's log-densities of all the rows, which follow so many that were `seen`."""
    if not len(rows.X):
        return np.zeros((rows.total, states))

    def place(at: int) -> tuple[int, int]:
        row = at if rows.places is None else int(rows.places[at])
        firsts = np.zeros(1, int) if lengths is None else lengths.cumsum() - lengths
        sequence = int(firsts.searchsorted(row, side="right")) - 1
        return sequence, seen + row - int(firsts[sequence])

    source, shape = f"{family._title()}.log_density", (len(rows.X), states)
    return rows.spread(checked(family.log_density(rows.X), shape, source, place))


def columns_of(blocks: list[Array], columns: list[int]) -> Array:
    """Return some of the engine's columns side by side."""
    matrices = [block.reshape(len(block), -1) for block in blocks]
    if columns == list(range(matrices[0].shape[1])):
        return matrices[0]
    every = [column for matrix in matrices for column in matrix.T]
    return np.column_stack([every[at] for at in columns])


class Custom(NamedTuple):
    """One custom family of a model."""

    family: CustomFamily
    # Its place among the emissions, and what the engine's spec has there.
    at: int
    columns: list[int]
    described: Described

    def draw(self, states: Indices, rng: np.random.Generator) -> Floats:
        """Return a row for each of these states."""
        drawn = self.family._method("sample(self, states, rng)", "samples")(states, rng)
        return shaped(
            drawn, (len(states), len(self.columns)), f"{type(self.family).__name__}.sample"
        )


class Customs:
    """The custom families of a model. Their densities are columns that follow the data's own."""

    def __init__(self, spec: Spec, described: Described, values: Parameters | None = None) -> None:
        self.states, self.each = described["states"], []
        for at, (part, own) in enumerate(zip(spec.parts, described["emissions"], strict=True)):
            if family := part.custom:
                held = family if values is None else family._holding(part.own(values))
                self.each.append(Custom(held, at, own["columns"], own["family"]))
        self.first: int = self.each[0].described["densities"]

    def __iter__(self) -> Iterator[Custom]:
        return iter(self.each)

    def supplied(self, batch: Batch, stand_in: bool = False, seen: int = 0) -> Batch:
        """Return the data with its densities. For a fit, zeros `stand_in` for those that change."""
        blocks, added = batch.blocks, list[Array]()
        for family, _, columns, described in self:
            if stand_in and described["parameters"]:
                added.append(np.zeros((len(blocks[0]), self.states), np.uint8))
            else:
                rows = Observed.of(columns_of(blocks, columns))
                added.append(log_densities(family, rows, self.states, batch.lengths, seen))
        own = self._own_blocks(batch)
        return batch._replace(blocks=[*blocks[:own], *added, *blocks[own:]])

    def unsupplied(self, batch: Batch) -> Batch:
        """Return the data that `supplied` was given."""
        blocks, own = batch.blocks, self._own_blocks(batch)
        return batch._replace(blocks=blocks[:own] + blocks[own + len(self.each) :])

    def _own_blocks(self, batch: Batch) -> int:
        widths = np.cumsum([block[0].size for block in batch.blocks])
        return int(widths.searchsorted(self.first)) + 1

    def widened(self, table: Floats, seen: int) -> Floats:
        """Return rows of a stream with their densities."""
        batch = Batch([table[:, : self.first], table[:, self.first :]])
        return np.hstack(self.supplied(batch, seen=seen).blocks)

    def streaming(self, stream: engine.Stream, marks: int) -> Any:
        """Return a stand-in for a stream, whose rows have so many `marks` and no densities."""
        return SuppliedStream(stream, self, marks)

    def uncounted(self) -> int | None:
        """Return what to add to the engine's count of free parameters, if that is known."""
        total = 0
        for family, _, _, described in self:
            if family.n_parameters is not None:
                total += checks.whole(family.n_parameters, "n_parameters")
                total -= sum(value.size for value in family._given().values())
                continue
            names = family._names()
            is_opaque = KEY in names or (hasattr(family, "update") and not names)
            if is_opaque and (family._layout is None or described["parameters"]):
                return None
        return total

    def scored(self, model: engine.Model) -> engine.Model:
        """Return the model with the gradient in each parameter, as standard errors need."""
        described = model.spec()
        for family, at, _, _ in self:
            if hasattr(family, "update") and not family._domains():
                raise ValueError(
                    "standard errors need to know that each value can move by itself, and how far: "
                    f"give {type(family).__name__} a dict of domains"
                )
            described["emissions"][at]["family"]["updates"] = False
        return engine.Model(described, model.parameters())

    def residuals(self, model: engine.Model, batch: Batch, call: Call) -> Floats:
        """Ask the engine, with further columns for each state's probabilities below and above."""
        described, blocks = model.spec(), list(batch.blocks)
        for family, at, columns, _ in self:
            rows = Observed.of(columns_of(blocks, columns))
            tails = np.array(self._tails(family, rows.X))
            if family.discrete:
                tails = (tails + self._tails(family, rows.X - 1)) / 2
            tails = np.where(np.isnan(rows.X[:, None]), 0, tails)
            blocks.append(rows.spread(tails.transpose(1, 3, 0, 2)).reshape(rows.total, -1))
            described["emissions"][at]["family"]["tails"] = described["width"]
            described["width"] += blocks[-1].shape[1]
        model = engine.Model(described, model.parameters())
        return model.residuals(batch._replace(blocks=blocks), call)

    def _tails(self, family: CustomFamily, X: Floats) -> tuple[Floats, Floats]:
        below, above = family._tails(X, self.states)
        if (is_wrong := ~((abs(below - 0.5) <= 0.5 + 1e-9) | np.isnan(X[:, None]))).any():
            row, state, column = np.argwhere(is_wrong)[0]
            raise ValueError(
                f"{type(family).__name__}.cdf returned {below[row, state, column]} at "
                f"{X[row, column]}, for state {state}: expected a probability"
            )
        return below.clip(0, 1), above.clip(0, 1)

    def draw(self, table: Floats, states: Indices, seed: int) -> None:
        """Fill in their columns of a sample."""
        rng = np.random.default_rng(seed)
        for custom in self:
            table[:, custom.columns] = custom.draw(states, rng)

    def means(self, custom: Custom) -> Floats:
        """Return the (K, D) means of one of them."""
        means = custom.family._method("mean(self)", "means")()
        source = f"{type(custom.family).__name__}.mean"
        return shaped(means, (self.states, len(custom.columns)), source)

    def order_by_mean(self) -> list[int] | None:
        """Return a better order of the states, if the first family has means that give one."""
        if (first := self.each[0]).at or not hasattr(first.family, "mean"):
            return None
        with np.errstate(all="ignore"):
            means = self.means(first)[:, 0]
        is_better = not np.isnan(means).any() and (means[1:] < means[:-1]).any()
        return means.argsort(kind="stable").tolist() if is_better else None

    def write_means(self, chances: Floats, out: Floats) -> None:
        """Fill in their columns of a forecast's means, from each step's `chances` of states."""
        shares = (chances / chances.sum(axis=1, keepdims=True))[..., None]
        for custom in self:
            out[:, custom.columns] = (shares * np.where(shares, self.means(custom), 0)).sum(axis=1)

    def write_quantiles(self, chances: Floats, levels: Floats, out: Floats) -> None:
        """Fill in their columns of a forecast's (levels, steps, columns) quantiles."""
        shares = np.tile(chances / chances.sum(axis=1, keepdims=True), (len(levels), 1))
        wanted = levels.repeat(len(chances))[:, None]
        for family, _, columns, _ in self:

            def reaches(X: Floats, family: CustomFamily = family) -> Array:
                below: Floats = np.einsum("nk,nkd->nd", shares, self._tails(family, X)[0])
                return below >= wanted - 1e-12 * family.discrete

            found = _first_reaching(reaches, (len(wanted), len(columns)), family.discrete)
            out[..., columns] = found.reshape(len(levels), len(chances), -1)


def _first_reaching(
    reaches: Callable[[Floats], Array], shape: tuple[int, int], is_whole: bool
) -> Floats:
    """Return the least values that reach some levels, by bisection in a bracket that widens."""
    low, high = np.full(shape, -1.0), np.full(shape, 1.0)
    for _ in range(500):
        too_high, too_low = reaches(low), ~reaches(high)
        if not (too_high.any() or too_low.any()):
            break
        low[too_high] *= 4
        high[too_low] *= 4
    for _ in range(200):
        middle = np.floor((low + high) / 2) if is_whole else (low + high) / 2
        if not ((low < middle) & (middle < high)).any():
            break
        is_reached = reaches(middle)
        low, high = np.where(is_reached, low, middle), np.where(is_reached, middle, high)
    return high


class SuppliedStream:
    """The engine's stream, for rows that lack their densities."""

    def __init__(self, inner: engine.Stream, customs: Customs, marks: int) -> None:
        self.inner, self._customs, self._width = inner, customs, customs.first + marks

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("inner"), name)

    def update_value(self, value: float) -> Floats:
        """Add a row of one value."""
        return self.update_row([value])

    def update_row(self, row: list[float]) -> Floats:
        """Add a row."""
        if len(row) != self._width:
            raise ValueError(f"a row has {len(row)} values but the model reads {self._width}")
        table = self._customs.widened(np.array([row], np.float64), self.inner.rows)
        return self.inner.update_row(table[0].tolist())

    def extend(self, table: Floats, call: Call) -> Floats:
        """Add rows."""
        return self.inner.extend(self._customs.widened(table, self.inner.rows), call)
