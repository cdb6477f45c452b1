"""Classifies whole sequences."""

import numbers
from typing import TYPE_CHECKING, Any

import numpy as np

from .._configured import Configured, constructor
from .._data import columns
from .._data.alphabet import Alphabet, sorted_symbols, symbol_counts
from .._data.columns import Coded, Column
from .._data.copies import set_aside_copy
from .._data.groups import check_order
from .._data.schema import Schema
from .._data.sequences import Sequences
from .._model.hmm import HMM, model_from
from .._model.training import Whole
from .._resources import call_with
from .._storage.stored import Body, Stored
from .._storage.values import Codec
from .._types import Array, Data, Floats
from .._warnings import NotFittedError
from .parallel import in_parallel
from .wholes import read_wholes, still_running

if TYPE_CHECKING:
    from typing_extensions import Self


def _by_sequence(found: Sequences, column: Column) -> Coded:
    """Return the one value that a column has in each sequence."""
    codes, values = columns.coded(found.arranged(column))
    firsts = codes[found.firsts]
    if (differs := codes != found.by_row(firsts)).any():
        raise ValueError(
            f"the column of labels changes at {found.place(int(differs.argmax()))}: "
            "give each sequence one label"
        )
    return Coded(firsts, values)


def _read_labels(labels: Any, found: Sequences) -> Coded:
    """Return each sequence's label."""
    table = found.table
    if isinstance(labels, numbers.Integral) or (isinstance(labels, str) and table.names):
        coded = _by_sequence(found, table.column(found.set_aside(labels, "labels")))
    elif columns.length(column := table.read_beside(labels, "labels")) == table.rows > found.count:
        set_aside_copy(found, column, labels)
        coded = _by_sequence(found, column)
    else:
        check_order(labels, found.ids, "labels")
        coded = columns.coded(column)
    if len(coded.codes) != found.count or coded.codes.min() < 0:
        raise ValueError(
            f"labels must have one value for each of the {found.count} sequences, with none missing"
        )
    return coded


@constructor()
class HMMClassifier(Stored, Configured, kind="classifier"):
    """One copy of `model` for each class of sequence, weighed by Bayes' rule.

    Attributes:
        classes_: The labels, sorted.
        models_: The fitted model of each label, as a dict.
        class_prior_: The share of training sequences in each class.
    """

    model: HMM

    _document = "classifier"

    def _read(
        self, sequences: Data, lengths: Any, groups: Any, ended: Any, known: Schema | None = None
    ) -> Sequences:
        return read_wholes(sequences, lengths, groups, ended, known or self.model._spec())

    def _schema(self) -> Schema:
        if not hasattr(self, "models_"):
            raise NotFittedError("this HMMClassifier is not fitted: call fit first")
        return next(iter(self.models_.values()))._ready().schema

    def fit(
        self,
        sequences: Data,
        labels: Any,
        *,
        lengths: Any = None,
        groups: Any = None,
        ended: Any = None,
    ) -> "Self":
        """Fit a model to each class. `labels` has one entry per sequence, or is a column.

        `ended` is as for `HMM.fit`. To the other methods, sequences are by default still running.
        """
        found = self._read(sequences, lengths, groups, ended)
        coded = _read_labels(labels, found)
        classes = Alphabet(sorted_symbols(symbol_counts(coded)), name="classes")
        codes = classes.encode(coded, lambda at, label: f"labels[{at}] is {label!r}").astype(
            np.intp
        )
        # Every class knows every symbol, so that any of them can score any sequence.
        whole = Whole.of(self.model._spec(), found, call_with(self.model.n_jobs))

        def fit_class(code: int, threads: int) -> HMM:
            model = self.model._with(n_jobs=threads)._fit(found.select(codes == code), whole=whole)
            return model.set_params(n_jobs=self.model.n_jobs)

        models = in_parallel(fit_class, range(classes.size), self.model.n_jobs)
        self.classes_, self.models_ = classes.array, dict(zip(classes.symbols, models, strict=True))
        self.class_prior_ = np.bincount(codes) / len(codes)
        return self

    def predict_log_proba(
        self, sequences: Data, *, lengths: Any = None, groups: Any = None, ended: Any = None
    ) -> Floats:
        """Return the (sequences, classes) log-probabilities."""
        found = self._read(sequences, lengths, groups, ended, self._schema())
        found = still_running(found, next(iter(self.models_.values()))._ready().spec)
        joint = np.column_stack(
            [model.score_sequences(found) for model in self.models_.values()]
        ) + np.log(self.class_prior_)
        total: Floats = np.logaddexp.reduce(joint, axis=1, keepdims=True)
        if np.isneginf(total).any():
            raise ValueError(
                f"sequence {total.argmin()} is impossible in every class: "
                "fit with a pseudocount above 0"
            )
        return joint - total

    def predict_proba(
        self, sequences: Data, *, lengths: Any = None, groups: Any = None, ended: Any = None
    ) -> Floats:
        """Return the (sequences, classes) probabilities."""
        return np.exp(
            self.predict_log_proba(sequences, lengths=lengths, groups=groups, ended=ended)
        )

    def predict(
        self, sequences: Data, *, lengths: Any = None, groups: Any = None, ended: Any = None
    ) -> Array:
        """Return the most probable class of each sequence."""
        best: Array = self.predict_log_proba(
            sequences, lengths=lengths, groups=groups, ended=ended
        ).argmax(axis=1)
        return self.classes_[best]

    def score(
        self,
        sequences: Data,
        labels: Any,
        *,
        lengths: Any = None,
        groups: Any = None,
        ended: Any = None,
    ) -> float:
        """Return the share of sequences that are classified correctly."""
        found = self._read(sequences, lengths, groups, ended, self._schema())
        codes, values = _read_labels(labels, found)
        predicted = self.predict(found)
        return float(np.mean(np.fromiter(values, object)[codes] == predicted))

    def _body(self, codec: Codec) -> Body:
        self._schema()
        classes = [
            {"label": codec.encode(label), "prior": float(prior), "model": model._body(codec)}
            for (label, model), prior in zip(self.models_.items(), self.class_prior_, strict=True)
        ]
        return {"classes": classes, "settings": codec.settings(self)}

    @classmethod
    def _attributes(cls, body: Body, codec: Codec) -> dict[str, Any]:
        classes = Alphabet(
            [codec.decode(each["label"]) for each in body["classes"]], name="classes"
        )
        models = [model_from(each["model"], codec) for each in body["classes"]]
        # A file from the Rust crate has no arguments.
        arguments = codec.arguments(cls, body["settings"].get("arguments", {}))
        if not isinstance(template := arguments.get("model") or models[0]._with(), HMM):
            raise TypeError(f"its model is {template!r}")
        return {
            "model": template,
            "classes_": classes.array,
            "models_": dict(zip(classes.symbols, models, strict=True)),
            "class_prior_": np.array([each["prior"] for each in body["classes"]]),
        }

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags

        tags = self.model.__sklearn_tags__()
        tags.estimator_type, tags.classifier_tags, tags.target_tags.required = (
            "classifier",
            ClassifierTags(),
            True,
        )
        return tags
