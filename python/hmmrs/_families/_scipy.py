"""A family from one of SciPy's distributions."""

import functools
import itertools
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .. import _checks as checks
from .._configured import public
from .._types import Floats, Indices, Parameters
from ._custom import CustomFamily, Layout

if TYPE_CHECKING:
    from typing_extensions import Self

_STANDARD = {"loc": 0.0, "scale": 1.0}
_QUARTILES = np.array([0.25, 0.5, 0.75])

# The shapes that a start is chosen from, and the most rows and combinations that it tries.
_TRIED = {
    "real": np.sinh(np.linspace(-2.5, 2.5, 21)),
    "positive": np.geomspace(0.03, 3e4, 25),
    "probability": 1 / (1 + np.exp(np.linspace(-6, 6, 25))),
}
_START_ROWS, _START_SHAPES = 96, 81

# Quartiles come from so many nodes, which close in so often on all but this much of each tail.
_NODES, _ROUNDS, _TAIL = 128, 3, 1e-3


class _Law(NamedTuple):
    """A distribution, with what its parameters may be."""

    scipy: Any
    is_discrete: bool
    # Each shape's domain, or None if it must be whole, and a valid value.
    shapes: dict[str, str | None]
    valid: dict[str, float]


@functools.lru_cache(maxsize=256)
def _law(distribution: Any) -> _Law:
    """Find the domains by trial, since SciPy's only public sign of a bad shape is a NaN."""
    from scipy import stats

    law = getattr(stats, distribution, None) if isinstance(distribution, str) else distribution
    if not isinstance(law, stats.rv_continuous | stats.rv_discrete):
        raise TypeError(
            f"Distribution got {distribution!r}: expected one of SciPy's of one number, not "
            "frozen, such as scipy.stats.gumbel_r. For any other, subclass CustomFamily"
        )
    names = law.shapes.replace(",", " ").split() if law.shapes else []

    def allows(values: dict[str, float]) -> bool:
        with np.errstate(all="ignore"):
            return not np.isnan(law.support(**values)).any()

    trials = itertools.product((2.0, 0.5, 5.0, 1.0), repeat=len(names))
    valid = next(filter(allows, (dict(zip(names, own, strict=True)) for own in trials)), None)
    if valid is None:
        raise ValueError(f"no usual shapes are valid for {law.name}: subclass CustomFamily")

    def domain(name: str) -> str | None:
        if not any(allows(valid | {name: valid[name] * by}) for by in (0.99, 1.01)):
            return None
        if allows(valid | {name: -0.5}):
            return "real"
        return "positive" if any(allows(valid | {name: x}) for x in (1.5, 9)) else "probability"

    return _Law(law, isinstance(law, stats.rv_discrete), {n: domain(n) for n in names}, valid)


@public
class Distribution(CustomFamily, kind="distribution"):
    """One of SciPy's distributions of one number, for each column.

    A fit estimates the shapes, `loc` and `scale`. But where `loc` or `scale` would move an end of
    the support, as a gamma's `loc` does, it keeps SciPy's default unless it is given. A parameter
    that must be whole, such as a binomial's `n`, is given and never moves.

    Args:
        distribution: Such as `scipy.stats.gumbel_r`, or its name.
        values: Each parameter's (K,) or (K, D) values, by SciPy's names. They may be keywords.
    """

    def __init__(
        self, distribution: Any, values: dict[str, Any] | None = None, **named: ArrayLike | None
    ) -> None:
        from scipy import stats

        # A model file can hold a name, which brings no code with it.
        name = getattr(distribution, "name", None)
        is_named = isinstance(name, str) and getattr(stats, name, None) is distribution
        self.distribution = name if is_named else distribution
        self.values: dict[str, Any] = {
            k: v for k, v in ((values or {}) | named).items() if v is not None
        }
        law, known = _law(self.distribution), self._arguments()
        if unknown := self.values.keys() - known:
            raise TypeError(f"{law.scipy.name} has no parameter {min(unknown)}: it has {known}")
        for shape, domain in law.shapes.items():
            if domain is None and shape not in self.values:
                raise TypeError(f"{shape} of {law.scipy.name} is whole, so is not fitted: give it")

    def __repr__(self) -> str:
        values = (f", {name}={np.round(value, 4).tolist()}" for name, value in self.values.items())
        return f"Distribution({_law(self.distribution).scipy.name}{''.join(values)})"

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the distribution, and each parameter's given value or None."""
        return {"distribution": self.distribution} | dict.fromkeys(self._arguments()) | self.values

    def set_params(self, **params: Any) -> "Self":
        """Change the distribution or its given values."""
        vars(self).update(vars(self._with(**params)))
        return self

    @property
    def discrete(self) -> bool:  # type: ignore[override]
        """Whether it emits whole numbers."""
        return _law(self.distribution).is_discrete

    def log_density(self, X: Floats) -> Floats:
        """Return the (N, K) log-densities. A missing value adds nothing."""
        logs = self._call("logpmf" if self.discrete else "logpdf", X)
        return logs[..., 0] if X.shape[1] == 1 else np.where(np.isnan(X[:, None]), 0, logs).sum(2)

    def cdf(self, X: Floats) -> Floats:
        """Return the (N, K, D) probabilities at or below each value."""
        return self._call("cdf", X)

    def mean(self) -> Floats:
        """Return the (K, D) means."""
        return _evaluated(_law(self.distribution).scipy.mean, **self._tables())

    def sample(self, states: Indices, rng: np.random.Generator) -> Floats:
        """Return an (N, D) draw for these states."""
        values = {name: own[states] for name, own in self._tables().items()}
        shape = next(iter(values.values())).shape
        whole = (name for name, own in _law(self.distribution).shapes.items() if own is None)
        values |= {name: values[name].astype(np.int64) for name in whole}
        return np.asarray(_law(self.distribution).scipy.rvs(**values, size=shape, random_state=rng))

    def _call(self, method: str, X: Floats) -> Floats:
        # With the rows on the last axis, NumPy's inner loops are long.
        values = {name: own[..., None] for name, own in self._tables().items()}
        found = _evaluated(getattr(_law(self.distribution).scipy, method), X.T, **values)
        return found.transpose(2, 0, 1)

    def _tails(self, X: Floats, states: int) -> tuple[Floats, Floats]:
        return self.cdf(X), self._call("sf", X)

    def _tables(self) -> Parameters:
        """Return each value that is held as (K, D)."""
        arrays = (checks.floats(value, name) for name, value in self.values.items())
        columns = (array.reshape(len(array) if array.ndim else 1, -1) for array in arrays)
        return dict(zip(self.values, np.broadcast_arrays(*columns), strict=True))

    def _title(self) -> str:
        return f"Distribution({_law(self.distribution).scipy.name})"

    def _arguments(self) -> list[str]:
        law = _law(self.distribution)
        return ["loc", *["scale"] * (not law.is_discrete), *law.shapes]

    def _with(self, **changes: Any) -> "Self":
        return type(self)(changes.pop("distribution", self.distribution), self.values, **changes)

    def _attributes(self) -> dict[str, Any]:
        return self.values

    def _domains(self) -> dict[str, str]:
        law, found = _law(self.distribution), {}
        ends = [end for end in (law.scipy.a, law.scipy.b) if np.isfinite(end)]
        if not law.is_discrete:
            if not ends or "loc" in self.values:
                found["loc"] = "location"
            # SciPy's von Mises repeats for ever, so any other scale would not integrate to 1.
            if law.scipy.name != "vonmises" and (not any(ends) or "scale" in self.values):
                found["scale"] = "positive" if ends else "scale"
        return found | {name: domain for name, domain in law.shapes.items() if domain}

    def _width(self, state_axes: int = 1) -> int | None:
        return next((own.shape[1] for own in self._tables().values()), None)

    def _laid_out(self, states: int, width: int) -> Layout:
        law, domains, tables = _law(self.distribution), self._domains(), self._tables()
        constants = [own for name, own in tables.items() if name not in domains]
        if not domains and not any(own.shape == (states, width) for own in constants):
            raise ValueError(f"{self!r} has nothing to fit: give its values for each state")
        valid = _STANDARD | law.valid
        values = {name: np.full((states, width), valid[name]) for name in domains}
        layout = Layout.of(values, domains, list(domains), False)
        return layout._replace(pinned=any((own != own[0]).any() for own in constants))

    def _start(self, X: Floats, weights: Floats) -> "Self":
        domains, shape = self._domains(), (weights.shape[1], X.shape[1])
        held = {n: np.broadcast_to(v, shape) for n, v in self._tables().items() if n not in domains}
        values = {name: np.empty(shape) for name in domains}
        for column, x in enumerate(X.T):
            order = x.argsort()[: np.count_nonzero(~np.isnan(x))]
            for state, own in enumerate(weights[order].T):
                constants = tuple((name, table[state, column]) for name, table in held.items())
                known = self.distribution, tuple(domains), constants, x[order], own
                try:
                    found = _guess(*known, _START_SHAPES)
                except (ArithmeticError, RuntimeError):
                    # Some of SciPy's routines give up on extreme shapes.
                    found = _guess(*known, 0)
                for name, table in values.items():
                    table[state, column] = found[name]
        return self._with(**values)


def _evaluated(method: Any, *points: Floats, **values: Floats) -> Floats:
    """Call SciPy. Where extreme shapes overflow it, give NaN, from which a fit steps back."""
    try:
        return np.asarray(method(*points, **values))
    except OverflowError:
        return np.full(np.broadcast(*points, *values.values()).shape, np.nan)


@functools.lru_cache(maxsize=64)
def _candidates(
    distribution: Any, constants: tuple[tuple[str, float], ...], most: int
) -> tuple[Parameters, Floats]:
    """Return a valid shape and a grid of about `most` more, as columns, with their quartiles."""
    law = _law(distribution)
    tried = {name: _TRIED[domain] for name, domain in law.shapes.items() if domain}
    count = max(round(most ** (1 / max(len(tried), 1))), 1)
    # With several shapes, the largest of each are left out.
    thinned = (own[: 18 if len(tried) > 1 else None] for own in tried.values())
    axes = [own[:: -(-len(own) // count)] for own in thinned]
    rows = np.array([[law.valid[name] for name in tried], *itertools.product(*axes)])[
        : None if most else 1
    ]
    grid = {name: column[:, None] for name, column in zip(tried, rows.T, strict=True)}
    grid |= {name: np.full((len(rows), 1), value) for name, value in constants}
    quartiles = np.zeros(3) if law.is_discrete else _quartiles(law.scipy, grid, len(rows))
    return grid, np.broadcast_to(quartiles, (len(rows), 3))


def _quartiles(scipy: Any, grid: Parameters, count: int) -> Floats:
    """Return rough quartiles from the density, since some of SciPy's own take minutes to find."""
    low, high = scipy.support(**grid)

    def points(at: Floats) -> Floats:
        """Map the real line onto the support, with every order of magnitude alike."""
        from_low = low + np.where(np.isinf(high), np.exp(at), (high - low) / (1 + np.exp(-at)))
        from_high = np.where(np.isinf(high), np.sinh(at), high - np.exp(-at))
        return np.where(np.isinf(low), from_high, from_low)

    ends = np.tile([-30.0, 30.0], (count, 1))
    for _ in range(_ROUNDS):
        edges = np.linspace(ends[:, 0], ends[:, 1], _NODES + 1, axis=1)
        middles = points((edges[:, 1:] + edges[:, :-1]) / 2)
        logs = scipy.logpdf(middles, **grid) + np.log(np.diff(points(edges)))
        logs = np.where(logs < np.inf, logs, -np.inf)
        below = np.exp(logs - logs.max(axis=1, keepdims=True)).cumsum(axis=1)
        shares = np.pad(below / below[:, -1:], ((0, 0), (1, 0)))
        levels = [_TAIL, *_QUARTILES, 1 - _TAIL]
        found = np.array([np.interp(levels, *each) for each in zip(shares, edges, strict=True)])
        ends = found[:, [0, -1]] + np.diff(edges[:, :2]) * [-1, 1]
    return points(found[:, 1:-1])


def _guess(
    distribution: Any,
    names: tuple[str, ...],
    constants: tuple[tuple[str, float], ...],
    x: Floats,
    weights: Floats,
    most: int,
) -> dict[str, float]:
    """Return the likeliest of a grid of shapes, each moved to the quartiles of sorted values."""
    law, (grid, standard) = _law(distribution), _candidates(distribution, constants, most)
    if not weights.sum():
        return _STANDARD | law.valid
    shares = weights.cumsum() / weights.sum()
    low, middle, high = x[shares.searchsorted(_QUARTILES)]
    spread = high - low or np.average(abs(x - middle), weights=weights) or 1
    grid, scale = dict(grid), spread / (standard[:, 2:] - standard[:, :1])
    if "loc" in names:
        # Some densities are zero or infinite at their centre, which must then not be a row.
        grid["loc"] = middle + spread / 1000 - (scale if "scale" in names else 1) * standard[:, 1:2]
    elif middle:
        scale = abs(middle / standard[:, 1:2])
    if "scale" in names:
        grid["scale"] = scale
    typical = x[shares.searchsorted((np.arange(_START_ROWS) + 0.5) / _START_ROWS)]
    density = law.scipy.logpmf if law.is_discrete else law.scipy.logpdf
    logs = density(np.append(typical, x[[0, -1]]), **grid)
    # A start that rules out the furthest rows could leave them with no state.
    merits = logs[:, :-2].sum(axis=1) - 1e6 * np.isinf(logs[:, -2:]).sum(axis=1)
    best = np.where(merits < np.inf, merits, -np.inf).argmax()
    return {name: grid[name][best, 0] for name in names}
