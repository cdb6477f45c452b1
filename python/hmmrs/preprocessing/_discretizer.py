"""Turns readings into the bins that they fall in."""

import math
import numbers
from collections.abc import Mapping, Sequence
from dataclasses import field
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from .. import _checks as checks
from .._configured import Configured, constructor, public
from .._data import columns
from .._data.alphabet import Alphabet
from .._data.columns import Coded
from .._data.output import HasOutput, as_tables
from .._data.paths import label_array
from .._data.reading import read_sequences
from .._data.schema import Schema
from .._data.sequences import Sequences
from .._data.tables import places_of, position
from .._storage.schemas import decode_schema, encode_schema
from .._storage.stored import Body, Stored
from .._storage.values import Codec
from .._types import Array, Data, Floats, Key
from .._warnings import DataWarning, NotFittedError, warn
from ._bins import Bins
from ._edges import choose_edges

if TYPE_CHECKING:
    from typing_extensions import Self

_MOST_BINS = 1 << 20


@constructor()
class Discretizer(HasOutput, Stored, Configured, kind="discretizer"):
    """Puts each column's readings in bins, numbered upward from 0.

    A reading on an edge goes in the bin above. The end bins are open, so nothing is out of range.
    A missing reading stays missing. With edges given, it works without `fit`.

    Args:
        bins: The number of bins, or the rising edges between them: n edges make n + 1 bins. A dict
            from columns to either reads only those columns.
        strategy: How `fit` places edges: "quantile" for equal shares of the rows, "uniform" for
            equal widths, or "kmeans" for the least variance within bins.
        labels: What to call the bins in place of 0, 1, 2 and so on, or a dict of that by column.
        hysteresis: How far, in the data's units, a reading must pass an edge to leave the bin of
            the reading before it, or a dict of that by column. The bin is remembered across gaps
            but not across sequences.
    """

    bins: ArrayLike | Mapping[Key, ArrayLike] = 5
    strategy: Literal["quantile", "uniform", "kmeans"] = "quantile"
    labels: Sequence[Any] | Mapping[Key, Sequence[Any]] | None = None
    hysteresis: float | Mapping[Key, float] = 0

    _fitted: tuple[Schema, list[Bins]] | None = field(default=None, init=False)
    _document = "discretizer"

    def fit(self, X: Data, y: Any = None, *, lengths: Any = None, groups: Any = None) -> "Self":
        """Place the edges. `y` is ignored. A column with too few distinct values warns."""
        found = self._read(X, lengths, groups, None)
        schema = self._schema(found)
        self._fitted = schema, self._place(schema, _readings(schema, found))
        return self

    def transform(self, X: Data, *, lengths: Any = None, groups: Any = None) -> Any:
        """Return the bins, lined up with the rows of `X`, and flat if it is.

        They are integers, or floats if any is NaN. Among text labels, a missing one is None.
        """
        found = self._read(X, lengths, groups, self._fitted[0] if self._fitted else None)
        return self._transform(found, X)

    def _transform(self, found: Sequences, X: Data) -> Any:
        schema, bins = self._ready(found)
        firsts = found.firsts
        results = [
            label_array(Coded(own.codes(values, firsts), own.labels))
            for own, values in zip(bins, _readings(schema, found), strict=True)
        ]
        if (library := self._output()) != "default":
            return as_tables(library, found, dict(zip(_names(schema), results, strict=True)))
        if found.table.width == 1 and _is_flat(X):
            return found.aligned(results[0])
        # NumPy would turn numbers beside text into text.
        kinds = {result.dtype.kind for result in results}
        is_mixed = len(kinds) > 1 and not kinds <= set("if")
        return found.aligned(np.stack(results, axis=1, dtype=object if is_mixed else None))

    def fit_transform(
        self, X: Data, y: Any = None, *, lengths: Any = None, groups: Any = None
    ) -> Any:
        """Place the edges, and return the bins of the same data."""
        found = self._read(X, lengths, groups, None)
        return self.fit(found)._transform(found, X)

    def get_feature_names_out(self, input_features: Sequence[str] | None = None) -> Array:
        """Return the names of the binned columns: "x0", "x1" and so on if they had none."""
        schema = self._ready()[0]
        if input_features is None:
            return np.array(_names(schema), object)
        given = list(map(str, checks.listed(input_features, "input_features")))
        if schema.names and set(schema.names) <= set(given):
            return np.array(schema.names, object)
        if schema.names or len(given) != schema.width:
            raise ValueError(f"input_features is {given[:30]}, which are not the fitted columns")
        return np.array(given, object)[schema.positions]

    def stream(self) -> "DiscretizerStream":
        """Start a live sequence, whose rows get the bins that `transform` would give them."""
        return DiscretizerStream(*self._ready())

    @property
    def edges_(self) -> Floats | list[Floats]:
        """The edges between the bins, or a list of them if there are several columns."""
        edges = [own.edges.copy() for own in self._ready()[1]]
        return edges[0] if len(edges) == 1 else edges

    @property
    def symbols_(self) -> list[Any]:
        """Every bin's label, for a model's `symbols=`, or a list of them for several columns."""
        labels = [list(own.labels) for own in self._ready()[1]]
        return labels[0] if len(labels) == 1 else labels

    def __sklearn_is_fitted__(self) -> bool:
        return self._fitted is not None or not any(map(_is_count, self._bins_given()))

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import InputTags, Tags, TargetTags, TransformerTags

        return Tags(
            estimator_type=None,
            target_tags=TargetTags(required=False),
            transformer_tags=TransformerTags(preserves_dtype=[]),
            input_tags=InputTags(one_d_array=True, three_d_array=True, allow_nan=True),
        )

    def _body(self, codec: Codec) -> Body:
        output = self._sklearn_output_config.get("transform")
        settings = codec.settings(self) | {"given": self._fitted is None, "output": output}
        return _encode(*self._ready(), codec) | {"last": None, "settings": settings}

    @classmethod
    def _attributes(cls, body: Body, codec: Codec) -> dict[str, Any]:
        settings, fitted = body["settings"], _decode(body, codec)
        arguments = codec.arguments(cls, settings.get("arguments", {}))
        restored = Discretizer(**arguments).set_output(transform=settings.get("output"))
        restored._fitted = None if settings.get("given") else fitted
        # Given edges are read again at each call, so they must be sound.
        restored._ready()
        return vars(restored)

    def _bins_given(self) -> list[Any]:
        return list(self.bins.values()) if isinstance(self.bins, Mapping) else [self.bins]

    def _read(self, X: Data, lengths: Any, groups: Any, known: Schema | None) -> Sequences:
        if isinstance(X, numbers.Number):
            raise TypeError("X is one number: bin readings one by one with stream().update(value)")
        return read_sequences(X, lengths, groups, known=known, picks=isinstance(self.bins, Mapping))

    def _ready(self, found: Sequences | None = None) -> tuple[Schema, list[Bins]]:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError("this Discretizer is not fitted: call fit, or give edges as bins")
        if self._fitted:
            return self._fitted
        schema = self._schema(found)
        return schema, self._place(schema, [np.empty(0)] * len(schema.positions))

    def _schema(self, found: Sequences | None) -> Schema:
        """Return the columns to read: of this data, or else those that the arguments imply."""
        keys = checks.keys(self.bins, "bins") if isinstance(self.bins, Mapping) else None
        if found is not None:
            checks.width(len(keys) if keys else found.data_width)
            kept = found.data_columns
            names, width = found.table.names and [found.table.names[at] for at in kept], len(kept)
        elif keys and any(isinstance(key, str) for key in keys):
            names, width = list(map(str, keys)), len(keys)
        else:
            names, width = None, 1 + max(map(int, keys or [0]))
        places = list(range(width))
        if keys is not None:
            named = places_of(names)
            places = [position(key, named, width, "bins") for key in keys]
        if not places:
            raise ValueError("there is no column to bin: check bins and groups")
        schema = Schema(
            places, names and [names[at] for at in places], width, [*range(len(places))]
        )
        return schema if found is None else schema.regrouped(found)

    def _place(self, schema: Schema, readings: list[Floats]) -> list[Bins]:
        checks.one_of(self.strategy, "strategy", ("quantile", "uniform", "kmeans"))
        placed = []
        for at, (bins, labels, margin, values) in enumerate(
            zip(
                _by_column(self.bins, "bins", schema, None),
                _by_column(self.labels, "labels", schema, None),
                _by_column(self.hysteresis, "hysteresis", schema, 0),
                readings,
                strict=True,
            )
        ):
            if _is_count(bins):
                edges = self._fit_edges(bins, values, f"column {schema.label(at)}", labels)
            else:
                edges = _given_edges(bins)
            names = _labels(labels, len(edges) + 1)
            placed.append(Bins(edges, names, checks.amount(margin, "hysteresis")))
        return placed

    def _fit_edges(self, bins: Any, values: Floats, column: str, labels: Any) -> Floats:
        count, observed = checks.whole(bins, "bins", 1), values[~np.isnan(values)]
        if count > _MOST_BINS:
            raise ValueError(f"bins is {count}: the limit is {_MOST_BINS}")
        if not len(observed):
            raise ValueError(f"every value of {column} is missing: drop it, or give its edges")
        edges = choose_edges(observed, count, self.strategy)
        if len(edges) + 1 < count:
            problem = f"{column} has distinct values for only {len(edges) + 1} of {count} bins"
            if labels is not None:
                raise ValueError(f"{problem}, so the labels do not fit: give edges, or fewer bins")
            warn(f"{problem}, so it gets no more: ask for fewer, or give edges", DataWarning)
        return edges


@public
class DiscretizerStream(Stored):
    """Bins one sequence as its rows arrive. Make one with `Discretizer.stream()`.

    A row that is refused leaves it as it was. It can be saved or pickled and then resumed.
    """

    _document = "discretizer"

    def __init__(self, schema: Schema, bins: list[Bins]) -> None:
        self._schema, self._bins = schema, bins
        self._last: list[int | None] = [None] * len(bins)

    def update(self, row: Any) -> Any:
        """Return the bin of a value, or a list of bins for a list or dict. Missing gives None."""
        is_value = isinstance(row, str) or not hasattr(row, "__len__") or np.shape(row) == ()
        if hasattr(row, "_asdict") and self._schema.names:
            row = row._asdict()
        if hasattr(row, "items"):
            named = {str(name): value for name, value in row.items()}
            names = self._schema.names or list(named)
            if absent := [name for name in names if name not in named]:
                raise ValueError(f"the row has no {absent[0]!r}: give it, as None if it is missing")
            row, is_value = [named[name] for name in names], False
        labels: list[Any] = [None] * len(self._bins)
        if columns.is_missing(row):
            return None if len(labels) == 1 else labels
        for at, value in enumerate(self._numbers([row] if is_value else list(row))):
            if not math.isnan(value):
                self._last[at] = code = self._bins[at].after(self._last[at], value)
                labels[at] = self._bins[at].labels[code]
        return labels[0] if is_value else labels

    def _body(self, codec: Codec) -> Body:
        return _encode(self._schema, self._bins, codec) | {"last": self._last, "settings": {}}

    @classmethod
    def _attributes(cls, body: Body, codec: Codec) -> dict[str, Any]:
        return vars(DiscretizerStream(*_decode(body, codec))) | {"_last": body["last"]}

    def _numbers(self, values: list[Any]) -> list[float]:
        schema = self._schema
        if len(values) != len(schema.positions) or not schema.names:
            if len(values) != schema.width:
                raise ValueError(f"a row has {len(values)} values: expected {schema.width}")
            values = [values[place] for place in schema.positions]
        try:
            found = [each if type(each) is float else columns.as_number(each) for each in values]
        except columns.NotNumbersError as error:
            raise ValueError(f"the row holds {error}: expected numbers") from None
        if any(map(math.isinf, found)):
            raise ValueError("the row holds an infinite value: pass None if it is missing")
        return found


def _encode(schema: Schema, bins: list[Bins], codec: Codec) -> Body:
    stored = [
        {"edges": own.edges.tolist(), "labels": codec.encode(own.labels), "hysteresis": own.margin}
        for own in bins
    ]
    return {"schema": encode_schema(schema, codec), "bins": stored}


def _decode(body: Body, codec: Codec) -> tuple[Schema, list[Bins]]:
    bins = []
    for own in body["bins"]:
        labels = Alphabet(codec.decode(own["labels"]), name="labels").symbols
        bins.append(Bins(np.array(own["edges"], np.float64), labels, own["hysteresis"]))
    return decode_schema(body["schema"], list(range(len(bins))), codec), bins


def _names(schema: Schema) -> list[str]:
    return schema.names or [f"x{place}" for place in schema.positions]


def _is_count(bins: Any) -> bool:
    return isinstance(bins, str) or not hasattr(bins, "__len__")


def _is_flat(X: Data) -> bool:
    """Say whether data of one column was passed without an axis for it."""
    if isinstance(X, list | tuple):
        return not hasattr(X[0], "shape") or _is_flat(X[0])
    return len(getattr(X, "shape", ())) < 2


def _readings(schema: Schema, found: Sequences) -> list[Floats]:
    readings = []
    for at, place in enumerate(schema.locate(found)):
        try:
            values: Array = columns.as_numbers(found.column(place)).astype(np.float64, copy=False)
        except columns.NotNumbersError as error:
            raise ValueError(
                f"column {schema.label(at)} of X holds {error}, not numbers: drop it, "
                "pass it as groups=, or name the columns to read in a dict of bins"
            ) from None
        if (infinite := np.isinf(values)).any():
            raise ValueError(
                f"X is infinite in {found.place(int(infinite.argmax()))}, "
                f"column {schema.label(at)}: make it NaN if it is missing"
            )
        readings.append(values)
    return readings


def _by_column(setting: Any, name: str, schema: Schema, default: Any) -> list[Any]:
    """Return an argument's value for each column."""
    if not isinstance(setting, Mapping):
        return [setting] * len(schema.positions)
    values = [default] * len(schema.positions)
    for key, value in setting.items():
        if schema.names and str(key) in schema.names:
            values[schema.names.index(str(key))] = value
        elif key in schema.positions:
            values[schema.positions.index(key)] = value
        else:
            raise ValueError(f"{name} names column {key!r}, which is not among those binned")
    return values


def _given_edges(bins: Any) -> Floats:
    edges = checks.floats(bins, "bins")
    if edges.ndim != 1 or np.isnan(edges).any() or (edges[1:] <= edges[:-1]).any():
        raise ValueError(
            "bins must be a count or a flat list of strictly rising edges, or a dict of them"
        )
    # The end bins are open, whether or not that is spelled out.
    return edges[np.isfinite(edges)]


def _labels(labels: Any, count: int) -> list[Any]:
    if labels is None:
        return list(range(count))
    if isinstance(labels, str) or not hasattr(labels, "__len__") or len(labels) != count:
        raise ValueError(
            f"labels must list one label for each of the {count} bins "
            "(edges lie between bins, so n edges make n + 1)"
        )
    return Alphabet(labels, name="labels").symbols
