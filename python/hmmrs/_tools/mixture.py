"""Clusters whole sequences."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from .. import _checks as checks
from .._chains import ClusterStart
from .._configured import Configured, constructor, copied
from .._data.sequences import Sequences
from .._data.tables import read_table
from .._hmmrs import MAX_STATES, Model
from .._model.bodies import decode_fitted, encode_fitted
from .._model.clusters import mean_start, named_after, one_cluster, share_errors, states_of
from .._model.fitted import SCORE, Fitted, Restart, read_only
from .._model.hmm import HMM
from .._model.summary import Summary, _table
from .._spec.joining import Joining, check_clusterable
from .._storage.stored import Body, Stored
from .._storage.values import Codec
from .._types import Array, Data, Floats, Indices, Key, Seed
from .._warnings import DataWarning, NotFittedError, warn
from .wholes import read_wholes, still_running

if TYPE_CHECKING:
    from typing_extensions import Self

# A cluster is empty if it is expected to hold fewer sequences than this.
_EMPTY = 0.5

# Two are twins if they score the average sequence within this many nats of each other.
_TWINS = 0.1

# The most rows of one sample. A sequence takes the memory of some tens of rows by itself.
_MOST_DRAWN = 2**30


@dataclass(frozen=True, eq=False)
class _Clusters:
    """The block-diagonal model, and the unfitted model of each block."""

    joint: Fitted
    templates: list[HMM]
    # With covariates, the mean of the training sequences' probabilities of the first state.
    start: Floats | None = None

    @classmethod
    def of(cls, joint: HMM, templates: list[HMM], found: Sequences | None = None) -> "_Clusters":
        """Take the values of the joined model, which may have been fitted to some data."""
        whole = named_after(joint._ready(), [template._spec() for template in templates])
        varies = whole.spec.start and whole.spec.start._covariates()
        return cls(whole, templates, mean_start(whole, found) if found and varies else None)

    @cached_property
    def each(self) -> list[Fitted]:
        specs = (template._spec() for template in self.templates)
        return [one_cluster(self.joint, cluster, spec) for cluster, spec in enumerate(specs)]

    def models(self) -> list[HMM]:
        """Return a new model for each cluster, so that nothing done to it reaches the mixture."""
        share_errors(self.joint, self.each)
        models: list[HMM] = copied(self.templates)
        for model, fitted in zip(models, self.each, strict=True):
            model._fitted = fitted
        return models

    def summed(self, by_state: Floats) -> Floats:
        """Add up a last axis of states within each cluster."""
        return np.add.reduceat(by_state, [own.start for own in states_of(self.joint)], axis=-1)

    def posteriors(self, joint: HMM, found: Sequences) -> Floats:
        """Return each sequence's probability of each cluster."""
        (_, by_row), grid = joint._ask(Model.posteriors, found, None, None, needs=SCORE)
        return self.summed((grid.passed(by_row) if grid else by_row)[found.firsts])


@constructor()
class HMMMixture(Stored, Configured, kind="mixture-of-models"):
    """Clusters of whole sequences, each with a hidden Markov model of its own.

    A fit sorts the clusters from the likeliest down, unless their models or given odds tell them
    apart. It takes `n_init`, `random_state`, `n_jobs` and the other options from `model`. With
    `weights` or `coef`, and models that have all their values given, it works without `fit`.

    Results have one entry for each sequence, in order of first appearance. `lengths`, `groups`,
    `sample_weight` and `ended` are as for `HMM.fit`, but to `predict` and `predict_proba` sequences
    are by default still running. `y` is for scikit-learn, and must be None.

    Args:
        model: What each cluster is a copy of. A list has one for each cluster, and these may differ
            in their number of states, their topology, their durations and their given values.
        n_clusters: The number of clusters, unless `model` is a list.
        covariates: Columns whose values in a sequence's first row give the log odds of its cluster.
        weights: (C,) probabilities of the clusters, without covariates.
        coef: (C, 1 + terms) log odds against the cluster whose row is zeros, by default the first.
        levels: As for `LogisticTransitions`.
        ridge: As for `LogisticTransitions`.
    """

    model: HMM | Sequence[HMM]
    n_clusters: int | None = None
    _: KW_ONLY
    covariates: Sequence[Key] = ()
    weights: ArrayLike | None = None
    coef: ArrayLike | None = None
    levels: Mapping[Any, Sequence[Any]] | None = None
    ridge: float = 0

    _document = "model"

    _fitted: _Clusters | None = field(default=None, init=False)

    def _listed(self) -> list[HMM]:
        models = list(self.model) if isinstance(self.model, list | tuple) else [self.model]
        if not (models and all(isinstance(model, HMM) for model in models)):
            raise TypeError(f"model is {self.model!r}: expected an HMM, or a list of them")
        return models  # type: ignore[return-value]

    def _templates(self) -> list[HMM]:
        """Return an unfitted copy of each cluster's model."""
        models = self._listed()
        if isinstance(self.model, HMM):
            if (count := checks.whole(self.n_clusters, "n_clusters", 1)) > MAX_STATES:
                raise ValueError(f"n_clusters is {count}: use 1 to {MAX_STATES}")
            models *= count
        elif self.n_clusters not in (None, len(models)):
            raise ValueError(f"n_clusters is {self.n_clusters!r} but model lists {len(models)}")
        return [copied(model) for model in models]

    def _start(self, count: int) -> ClusterStart:
        coef, has_covariates = self.coef, bool(checks.keys(self.covariates, "covariates"))
        if checks.amount(self.ridge, "ridge") and not has_covariates:
            raise ValueError("ridge acts on slopes, and there are none: give covariates too")
        if self.weights is not None:
            if has_covariates or coef is not None:
                raise ValueError(
                    "weights does not combine with covariates or coef: give coef alone"
                )
            weights = checks.floats(self.weights, "weights")
            if weights.shape != (count,) or not (
                weights.min() > 0 and abs(weights.sum() - 1) < 1e-5
            ):
                raise ValueError(f"weights must be {count} positive probabilities that sum to 1")
            coef = (np.log(weights) - np.log(weights[0]))[:, None]
        return ClusterStart(self.covariates, coef, levels=self.levels, ridge=self.ridge)

    def _joined(self, templates: list[HMM]) -> HMM:
        specs = [template._spec() for template in templates]
        for spec in specs:
            check_clusterable(spec)
        return HMM(**Joining(specs).arguments(self._start(len(specs))))

    def _ready(self) -> _Clusters:
        if self._fitted:
            return self._fitted
        if self.weights is None and self.coef is None:
            raise NotFittedError(
                "this HMMMixture is not fitted: call fit, or give weights or coef and the values "
                "of every model"
            )
        templates = self._templates()
        for template in templates:
            template._ready()
        return _Clusters.of(self._joined(templates), templates)

    def _model_of(self, clusters: _Clusters) -> HMM:
        joint = HMM(**copied(vars(clusters.joint.spec.settings)))
        joint.n_jobs, joint._fitted = self._listed()[0].n_jobs, clusters.joint
        return joint

    def _read(
        self, X: Data, y: Any, lengths: Any, groups: Any, ended: Any
    ) -> tuple[HMM, Sequences]:
        _refuse_labels(y)
        joint = self.joint_
        return joint, read_wholes(X, lengths, groups, ended, joint._ready().schema)

    def fit(
        self,
        X: Data,
        y: None = None,
        sample_weight: Any = None,
        *,
        lengths: Any = None,
        groups: Any = None,
        ended: Any = None,
    ) -> "Self":
        """Estimate the clusters. A failed or interrupted fit leaves the mixture as it was."""
        _refuse_labels(y)
        joint = self._joined(templates := self._templates())
        if self._fitted and joint.warm_start:
            if len(templates) != len(self._fitted.templates):
                raise ValueError("warm_start cannot change n_clusters: fit once without it")
            joint._fitted = self._fitted.joint
        reader = joint._fitted.schema if joint._fitted else joint._spec()
        found = read_wholes(X, lengths, groups, ended, reader, sample_weight)
        counted = np.ones(found.count, bool) if found.weights is None else found.weights > 0
        if 0 < counted.sum() < len(templates):
            raise ValueError(
                f"{len(templates)} clusters need as many sequences, but X has {counted.sum()}: "
                "pass a list of sequences, or split it with groups= or lengths="
            )
        clusters = _Clusters.of(joint._fit(found), templates, found)
        _warn_of_spare(clusters, joint, found if counted.all() else found.select(counted))
        self._fitted = clusters
        return self

    def fit_predict(
        self,
        X: Data,
        y: None = None,
        sample_weight: Any = None,
        *,
        lengths: Any = None,
        groups: Any = None,
        ended: Any = None,
    ) -> Indices:
        """Fit, and return the most probable cluster of each sequence, with its end as fitted."""
        self.fit(X, y, sample_weight, lengths=lengths, groups=groups, ended=ended)
        chances = self._ready().posteriors(*self._read(X, None, lengths, groups, ended))
        best: Indices = chances.argmax(axis=1)
        return best

    @property
    def joint_(self) -> HMM:
        """The mixture as one model, with the states of each cluster in turn.

        Its paths, forecasts, streams and residuals allow for not knowing the cluster.
        """
        return self._model_of(self._ready())

    @property
    def models_(self) -> list[HMM]:
        """The model of each cluster. Fitting one again does not change the mixture."""
        return self._ready().models()

    @property
    def state_clusters_(self) -> Indices:
        """The cluster of each state of `joint_`."""
        sizes = list(map(len, states_of(self._ready().joint)))
        return np.repeat(np.arange(len(sizes)), sizes)

    @property
    def weights_(self) -> Floats:
        """The (C,) probabilities of the clusters. With covariates, their mean in training."""
        clusters = self._ready()
        start = clusters.joint.startprob() if clusters.start is None else clusters.start
        return read_only(clusters.summed(start))

    @property
    def coef_(self) -> Floats:
        """The (C, 1 + terms) log odds of each cluster against one, with the intercept first."""
        return self._ready().joint.parameters["startprob_coef"]

    @property
    def terms_(self) -> list[str]:
        """The names of the last axis of `coef_`. A level's is like "site=north"."""
        joint = self._ready().joint
        return joint.terms(joint.described["start"], "startprob")

    @property
    def n_parameters_(self) -> int:
        """The number of free parameters."""
        return self.joint_.n_parameters_

    @property
    def log_likelihood_(self) -> float:
        """The log-likelihood of the training data."""
        return self.joint_.log_likelihood_

    @property
    def converged_(self) -> bool:
        """Whether the fit ended at a maximum."""
        return self.joint_.converged_

    @property
    def restarts_(self) -> list[Restart]:
        """How each start went, with the parameters of `joint_`."""
        return self.joint_.restarts_

    def predict_proba(
        self, X: Data, *, lengths: Any = None, groups: Any = None, ended: Any = None
    ) -> Floats:
        """Return the (sequences, C) probabilities of the clusters."""
        joint, found = self._read(X, None, lengths, groups, ended)
        return self._ready().posteriors(joint, still_running(found, joint._ready().spec))

    def predict(
        self, X: Data, *, lengths: Any = None, groups: Any = None, ended: Any = None
    ) -> Indices:
        """Return the most probable cluster of each sequence."""
        chances = self.predict_proba(X, lengths=lengths, groups=groups, ended=ended)
        best: Indices = chances.argmax(axis=1)
        return best

    def score_sequences(
        self, X: Data, *, lengths: Any = None, groups: Any = None, ended: Any = None
    ) -> Floats:
        """Return the log-likelihood of each sequence."""
        joint, found = self._read(X, None, lengths, groups, ended)
        return joint.score_sequences(found)

    def score(
        self,
        X: Data,
        y: None = None,
        sample_weight: Any = None,
        *,
        lengths: Any = None,
        groups: Any = None,
        ended: Any = None,
    ) -> float:
        """Return the total log-likelihood."""
        joint, found = self._read(X, y, lengths, groups, ended)
        return joint.score(found, sample_weight=sample_weight)

    def aic(
        self,
        X: Data,
        y: None = None,
        sample_weight: Any = None,
        *,
        lengths: Any = None,
        groups: Any = None,
        ended: Any = None,
    ) -> float:
        """Return Akaike's information criterion. Lower is better."""
        joint, found = self._read(X, y, lengths, groups, ended)
        return joint.aic(found, sample_weight=sample_weight)

    def bic(
        self,
        X: Data,
        y: None = None,
        sample_weight: Any = None,
        *,
        lengths: Any = None,
        groups: Any = None,
        ended: Any = None,
    ) -> float:
        """Return the Bayesian information criterion, counting observed rows. Lower is better."""
        joint, found = self._read(X, y, lengths, groups, ended)
        return joint.bic(found, sample_weight=sample_weight)

    def sample(
        self, n: int, random_state: Seed = None, *, n_sequences: int = 1, future: Data = None
    ) -> tuple[list[Array], Indices]:
        """Return a list of simulated sequences of `n` rows, and the cluster of each.

        `future` is as for `HMM.sample`, and is one table for all of them or a list of one each.
        """
        joint, random = self.joint_, np.random.default_rng(checks.seed(random_state))
        count = checks.whole(n_sequences, "n_sequences", 1)
        if count * checks.whole(n, "n", 1) > _MOST_DRAWN or count > _MOST_DRAWN // 64:
            raise ValueError(
                f"{count} sequences of {n} rows are past the limit: draw them in batches"
            )
        drawn = [joint.sample(n, random, future=own) for own in _futures(future, count)]
        firsts = [joint._ready().states.codes[path[0]] for _, path in drawn]
        return [rows for rows, _ in drawn], self.state_clusters_[firsts]

    def summary(self) -> Summary:
        """Return a description that prints well in a terminal and in a notebook."""
        models, name = self.models_, f"{type(self).__name__} of {len(self.weights_)} clusters"
        numbers = list(range(len(models)))
        overview = np.column_stack([self.weights_, np.bincount(self.state_clusters_)])
        tables = [_table("Clusters", numbers, ["weight", "states"], overview)]
        whole = Summary.of(self._ready().joint, name, self.n_parameters_)
        if len(self.terms_) > 1 or self._ready().joint.latest_errors:
            tables += [table for table in whole.tables if table.title == "Log odds of the cluster"]
        for cluster, model in enumerate(models):
            own = model.summary().tables
            tables += [replace(table, title=f"Cluster {cluster}: {table.title}") for table in own]
        return replace(whole, tables=tables)

    def _body(self, codec: Codec) -> Body:
        clusters = self._ready()
        body = encode_fitted(clusters.joint, codec)
        templates = codec.encode(copied(clusters.templates)) if self._fitted else None
        body["settings"] |= codec.settings(self) | {"models": templates}
        if clusters.start is not None:
            body["settings"]["start"] = clusters.start.tolist()
        return body

    @classmethod
    def _attributes(cls, body: Body, codec: Codec) -> dict[str, Any]:
        joint, settings = decode_fitted(body, codec), body["settings"]
        arguments = codec.arguments(cls, settings["arguments"])
        if settings["models"] is None:
            return arguments
        start = (
            np.array(settings["start"], float).reshape(joint.states.size)
            if "start" in settings
            else None
        )
        clusters = _Clusters(joint, codec.decode(settings["models"]), start)
        if len(clusters.each) != len(states_of(joint)):
            raise ValueError("they describe another model")
        return arguments | {"_fitted": clusters}

    def __sklearn_is_fitted__(self) -> bool:
        try:
            return bool(self._ready())
        except NotFittedError:
            return False

    def __sklearn_tags__(self) -> Any:
        tags = self._listed()[0].__sklearn_tags__()
        tags.transformer_tags = None
        return tags


def _refuse_labels(y: Any) -> None:
    if y is not None:
        raise ValueError(
            "HMMMixture takes no y: pass lengths= or groups= by name, or for known classes use "
            "HMMClassifier"
        )


def _futures(future: Data, count: int) -> Iterable[Data]:
    """Return the `future` of each of so many sequences."""
    lengths = (
        read_table(future, 0).lengths if isinstance(future, list | tuple | np.ndarray) else None
    )
    if lengths is None or len(lengths) == 1:
        return itertools.repeat(future, count)
    if len(lengths) != count:
        raise ValueError(
            f"future has {len(lengths)} tables but n_sequences is {count}: pass one table for all "
            "the sequences, or one for each"
        )
    return list(future)


def _warn_of_spare(clusters: _Clusters, joint: HMM, found: Sequences) -> None:
    """Warn of clusters that hold no sequence, or that the data cannot tell apart."""
    is_empty = clusters.posteriors(joint, found).sum(axis=0) < _EMPTY
    faults = [f"cluster {cluster} holds no sequence" for cluster in np.flatnonzero(is_empty)]
    scores = {
        cluster: np.maximum(model.score_sequences(found), -1e100)
        for cluster, model in enumerate(clusters.models())
        if not is_empty[cluster]
    }
    for a, b in itertools.combinations(scores, 2):
        if np.abs(scores[a] - scores[b]).mean() < _TWINS:
            faults.append(f"clusters {a} and {b} are all but the same")
    if faults:
        warn(f"{', and '.join(faults[:5])}: use fewer clusters", DataWarning)
