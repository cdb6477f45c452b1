"""A model for each group."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from .._configured import public
from .._data.output import labelled
from .._data.reading import read_sequences
from .._data.sequences import Origin, Sequences
from .._model.hmm import HMM, model_from
from .._storage.stored import Body, Stored
from .._storage.values import Codec
from .._types import Array, Data
from .._warnings import DataWarning, warn
from .groups import (
    FAULTS,
    Fitter,
    Outcome,
    each_sequence,
    portable,
    read_whole,
    shares,
    some_of,
    warn_once,
)


def _items(X: Data, lengths: Any, groups: Any) -> dict[Any, Data] | None:
    """Return the data of each group, if `X` is a list or a dict of them."""
    if lengths is not None or groups is not None:
        return None
    if isinstance(X, Mapping):
        return dict(X)
    is_list = isinstance(X, list | tuple) and len(X) > 0 and hasattr(X[0], "__len__")
    return dict(enumerate(X)) if is_list else None


def _groups(whole: Sequences) -> dict[Any, Sequences]:
    if whole.lengths is None and whole.ids is None:
        raise ValueError(
            "X is one sequence: pass groups= or lengths=, or a list or a dict of sequences. For a "
            "table with a column for each, that is dict(X.items())"
        )
    return dict(zip(whole.names(), each_sequence(whole), strict=True))


def fit_each(
    model: HMM,
    X: Data,
    groups: Any = None,
    *,
    lengths: Any = None,
    y: Any = None,
    ended: Any = None,
    client: Any = None,
) -> "Fleet":
    """Fit a copy of `model` to each group, on all cores. Each is what its own `fit` would give.

    A group that cannot be fitted is left out, with a warning and an entry in `errors`. If none can
    be, the first reason is raised.

    Args:
        model: Any `HMM`, which is not changed. Its `n_jobs` and `progress` apply to the whole call.
        X: A table or array with `groups` or `lengths`, or a list or a dict with each group's data.
        groups: The group of each row, or the name of a column of them. By default, any column
            that was `groups` when `model` was fitted.
        lengths: The number of rows in each group.
        y: What is known of the states, as for `fit`. With a list or a dict, an entry for each item.
        ended: With `endprob`, which sequences did end, likewise.
        client: A `dask.distributed.Client`, to run the fits on its workers.
    """
    fitter, parts, outcomes = Fitter(model), dict[Any, Sequences](), dict[Any, Outcome]()
    is_columns = isinstance(X, Mapping) and not fitter.is_dict_of_series(X)
    if is_columns or (items := _items(X, lengths, groups)) is None:
        items = parts = _groups(fitter.read(X, lengths, groups, y=y, ended=ended))
    else:
        labels, ends = shares(y, "y", items), shares(ended, "ended", items)
        for name, item in items.items():
            try:
                parts[name] = part = fitter.read(item, y=labels[name], ended=ends[name])
                part.origin = Origin(np.arange(part.table.rows), after=f" of X[{name!r}]")
            except FAULTS as error:
                outcomes[name] = Outcome(None, error, [])
    if not items:
        raise ValueError("X is empty: pass at least one group")
    work = [part if client is None else portable(part) for part in parts.values()]
    outcomes |= zip(parts, fitter.run(fitter.fit, work, [1] * len(work), client), strict=True)

    models = {name: fit for name in items if (fit := outcomes[name].model) is not None}
    errors = {name: why for name in items if (why := outcomes[name].error) is not None}
    if not models:
        raise next(iter(errors.values()))
    warn_once(outcomes.items(), "groups")
    if errors:
        warn(
            f"{len(errors)} of {len(items)} groups could not be fitted ({some_of(list(errors))}): "
            f"see errors. The first reason is that {next(iter(errors.values()))}",
            DataWarning,
        )
    return Fleet(models, {name: str(error) for name, error in errors.items()})


@public
class Fleet(Stored, Mapping[Any, HMM]):
    """A mapping from each group to its own fitted model, which `fit_each` returns.

    Its methods take `X` as `fit_each` does, and put each group to its model. Results line up with
    the rows passed in, and a list or a dict gives one of the same. The rows of a group that failed
    have NaN, and a state of -1, or None if the states have names.

    Attributes:
        errors: For each group that could not be fitted, the reason.
    """

    _document = "fleet"

    def __init__(self, models: Mapping[Any, HMM], errors: Mapping[Any, str] | None = None) -> None:
        if not models:
            raise ValueError("a fleet needs at least one model")
        self._models: dict[Any, HMM] = dict(models)
        self.errors: dict[Any, str] = dict(errors or {})

    def __getitem__(self, group: Any) -> HMM:
        if group in self.errors:
            raise KeyError(f"group {group!r} could not be fitted: {self.errors[group]}")
        return self._models[group]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._models)

    def __len__(self) -> int:
        return len(self._models)

    def __repr__(self) -> str:
        return f"<Fleet: {len(self)} models, {len(self.errors)} errors>"

    @property
    def _first(self) -> HMM:
        return next(iter(self._models.values()))

    def _body(self, codec: Codec) -> Body:
        models = [(codec.encode(name), model._body(codec)) for name, model in self.items()]
        errors = [(codec.encode(name), reason) for name, reason in self.errors.items()]
        return {"models": models, "errors": errors}

    @classmethod
    def _attributes(cls, body: Body, codec: Codec) -> dict[str, Any]:
        models = {codec.decode(name): model_from(own, codec) for name, own in body["models"]}
        return vars(Fleet(models, {codec.decode(name): why for name, why in body["errors"]}))

    def _held(self) -> tuple[str, ...]:
        # Each model pickles itself, and so keeps its class.
        return ()

    def _ask(
        self, query: Callable[[HMM, Sequences], Any], X: Data, lengths: Any, groups: Any
    ) -> tuple[Sequences | None, dict[Any, tuple[Sequences | None, Any]]]:
        """Return any whole table, and each group's data and result, which is None if it failed."""
        whole, answers = None, {}
        if (items := _items(X, lengths, groups)) is None:
            whole = read_whole(X, lengths, groups, known=self._first._ready().schema)
            items = dict(_groups(whole))
        if unknown := [name for name in items if name not in self and name not in self.errors]:
            raise ValueError(f"the fleet has no model for {some_of(unknown)}: leave those rows out")
        for name, item in items.items():
            model, found = self._models.get(name), None
            try:
                schema = (model or self._first)._ready().schema
                found = item if whole and not model else read_sequences(item, known=schema)
                answers[name] = found, model and query(model, found)
            except FAULTS as error:
                if model is not None:
                    error.args = (f"in group {name!r}, {error}",)
                    raise
                answers[name] = None, None
        return whole, answers

    def _by_row(
        self, method: str, X: Data, lengths: Any, groups: Any, names: Any, blank: Any, *more: Any
    ) -> Any:
        def query(model: HMM, found: Sequences) -> Array:
            own, first = model._ready().states, self._first._ready().states
            # Labels mean the same in any group, but numbers out of different counts do not.
            must_match = not isinstance(names, str) or (method == "predict" and own.is_range)
            if must_match and own.symbols != first.symbols:
                raise ValueError(
                    "the states are not those of the other groups: give state_names to fit the "
                    "same ones in all, or ask each group's own model"
                )
            # As one array in the order of its table, whatever that was.
            result = getattr(model, method)(found, *more)
            return result if found.table.lengths is None else np.concatenate(result)

        whole, answers = self._ask(query, X, lengths, groups)
        library = self._first._sklearn_output_config.get("transform", "default")
        shape = () if isinstance(names, str) else (len(names),)
        results = {
            name: np.full((found.table.rows if found else 0, *shape), blank) if own is None else own
            for name, (found, own) in answers.items()
        }
        if whole is not None:
            return labelled(library, whole, np.concatenate(list(results.values())), names)
        each = {
            name: labelled(library, found, _in_sequences(found, results[name]), names)
            for name, (found, _) in answers.items()
        }
        return each if isinstance(X, Mapping) else list(each.values())

    def predict(self, X: Data, *, lengths: Any = None, groups: Any = None) -> Any:
        """Return the most probable path of states of each group."""
        blank = -1 if self._first._ready().states.is_range else None
        return self._by_row("predict", X, lengths, groups, "state", blank)

    def predict_proba(self, X: Data, *, lengths: Any = None, groups: Any = None) -> Any:
        """Return the (N, K) probabilities of the states, given the whole of each group."""
        states = self._first._ready().states.symbols
        return self._by_row("predict_proba", X, lengths, groups, states, np.nan)

    def filter(self, X: Data, ahead: int = 0, *, lengths: Any = None, groups: Any = None) -> Any:
        """Return the (N, K) probabilities at each row t given its group's up to t - `ahead`."""
        states = self._first._ready().states.symbols
        return self._by_row("filter", X, lengths, groups, states, np.nan, ahead)

    def score_samples(self, X: Data, *, lengths: Any = None, groups: Any = None) -> Any:
        """Return each row's log-likelihood given the earlier ones of its group."""
        return self._by_row("score_samples", X, lengths, groups, "score", np.nan)

    def score(self, X: Data, *, lengths: Any = None, groups: Any = None) -> dict[Any, float]:
        """Return the log-likelihood of each group in `X`."""
        _, answers = self._ask(lambda model, found: model.score(found), X, lengths, groups)
        return {name: np.nan if own is None else own for name, (_, own) in answers.items()}

    @property
    def table(self) -> list[dict[str, Any]]:
        """A dict for each group, which `pandas.DataFrame` reads.

        It has `group`, `log_likelihood`, `converged`, and every entry of every parameter, under a
        name like `means[1, 0]`. A symbol stands for its own place, since groups may differ in them.
        """
        return [{"group": name} | _figures(model) for name, model in self.items()]


def _in_sequences(found: Sequences | None, results: Array) -> Array:
    return results if found is None or found.order is None else results[found.order]


def _figures(model: HMM) -> dict[str, Any]:
    fitted, row = model._ready(), dict[str, Any]()
    if fitted.record:
        row = {"log_likelihood": model.log_likelihood_, "converged": model.converged_}
    symbols = {
        part.qualified("emissionprob"): fitted.schema.alphabets[own[0]].array.tolist()
        for part, own in zip(fitted.spec.parts, fitted.spec.columns(fitted.schema), strict=True)
        if part.categorical
    }
    for name, values in fitted.shown.items():
        for place, value in zip(np.ndindex(values.shape), values.ravel().tolist(), strict=True):
            index = [*place[:-1], symbols[name][place[-1]]] if name in symbols else list(place)
            row[f"{name}{index or ''}"] = value
    return row
