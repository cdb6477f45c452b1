"""What a row of the table is, and the data and models that follow from it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

import hmmrs
from family_oracle import holding
from link_oracle import covariates

SEQUENCES, LENGTH = 16, 40


@dataclass(frozen=True)
class Column:
    """What a column holds, and another unit and origin that it might be measured in."""

    kind: str
    scale: float = 1
    shift: float = 0
    most: int = 300

    def is_inflated(self, values):
        """Say which values of a continuous column have a probability of their own."""
        return (values == 0) | ((values == 1) & (self.kind == "share"))

    @property
    def is_discrete(self):
        return self.kind in ("count", "symbol")


COLUMNS = {
    "x": Column("real", 1e-6, 1e5),
    "z": Column("real", 1e5, -3e3),
    "size": Column("positive", 1e-7),
    "share": Column("share"),
    "angle": Column("angle", shift=2.5),
    "count": Column("count"),
    "tally": Column("count"),
    "hits": Column("count", most=12),
    "flag": Column("count", most=1),
    "mark": Column("count", most=1),
    "symbol": Column("symbol"),
    "log0": Column("real"),
    "log1": Column("real"),
    # Covariates
    "u": Column("real", 1e6, 2e4),
    "v": Column("real", 1e-5, -500),
    "site": Column("symbol"),
    # The step or the unit is part of the model, so times only change their origin.
    "t": Column("time", shift=1e6),
    "log_hours": Column("real", shift=7),
    "tries": Column("count"),
}


def keys(key):
    return list(key) if isinstance(key, tuple) else [key]


def innermost(part):
    return innermost(part.family) if isinstance(part, hmmrs.Mixture) else part


def edited(part, **changes):
    """Return a copy of a family or transitions, with functions applied to the arguments it has."""
    arguments = part.get_params(deep=False)
    if isinstance(part, hmmrs.Mixture):
        arguments["family"] = edited(part.family, **changes)
    for name in changes.keys() & arguments.keys():
        arguments[name] = changes[name](arguments[name])
    return type(part)(**arguments)


def unlisted(part):
    return edited(
        part, **dict.fromkeys(["levels", "symbols", "coef", "intensities"], lambda _: None)
    )


def renamed_parameters(named, new):
    """Rename the columns in a list of parameters' names, or in the keys of a dict."""

    def renamed(name):
        key, dot, own = name.rpartition(".")
        return ",".join(str(new.get(column, column)) for column in key.split(",")) + dot + own

    names = [renamed(name) for name in named]
    return dict(zip(names, named.values(), strict=True)) if isinstance(named, dict) else names


@dataclass(eq=False)
class Row:
    """One model.

    Attributes:
        emissions: Families with their true values, by column.
        chain: The true values of the chain.
        options: Keywords of both the true model and the one that is fitted.
        given: The values that a fit is told, as a function of what converts x to the unit in use.
        units: Replacements for entries of `COLUMNS`.
        refuses: The reason for each question that the model must refuse.
        exempt: The reason for each law that does not apply.
        may_lack: Whether the covariates of emissions have gaps.
    """

    name: str
    emissions: dict
    chain: dict = field(
        default_factory=lambda: {"startprob": [0.6, 0.4], "transmat": [[0.85, 0.15], [0.2, 0.8]]}
    )
    options: dict = field(default_factory=dict)
    given: Callable = lambda x: {}
    units: dict = field(default_factory=dict)
    refuses: dict = field(default_factory=dict)
    exempt: dict = field(default_factory=dict)
    may_lack: bool = True

    @cached_property
    def truth(self):
        return hmmrs.HMM(self.n_states, self.emissions, **self.chain | self.options, n_jobs=1)

    @property
    def n_states(self):
        return len(self.chain.get("transmat", self.chain["startprob"]))

    @cached_property
    def columns(self):
        return {name: (COLUMNS | self.units)[name] for name in self.truth.feature_names_in_}

    @cached_property
    def emitted(self):
        return [name for key in self.emissions for name in keys(key)]

    @cached_property
    def numeric(self):
        return [name for name in self.emitted if self.columns[name].kind != "symbol"]

    @cached_property
    def covariates(self):
        return [name for name in self.columns if name not in [*self.emitted, "t"]]

    @cached_property
    def regressors(self):
        """The covariates that may have gaps, since the chain does not depend on them."""
        own = [name for part in self.chain.values() for name in getattr(part, "covariates", [])]
        return [name for name in self.covariates if name not in own]

    @cached_property
    def initial(self):
        """The covariates that only a first row needs."""
        return getattr(self.chain["startprob"], "covariates", [])

    @cached_property
    def lags(self):
        return max(getattr(innermost(part), "lags", 0) for part in self.emissions.values())

    @cached_property
    def measure(self):
        """What any model needs if its scores are to be compared with this one's."""
        own = {name: self.options[name] for name in ("time", "step") if name in self.options}
        return own | ({"endprob": "fit"} if self.censored else {})

    @cached_property
    def censored(self):
        """The keywords under which a score leaves out the ends, as other questions do."""
        return {"ended": False} if "endprob" in self.chain else {}

    @cached_property
    def is_continuous(self):
        return isinstance(self.chain.get("transitions"), hmmrs.ContinuousTransitions)

    def is_inflated(self, X):
        return np.transpose([self.columns[name].is_inflated(X[name]) for name in self.numeric])

    def blank(self, x=lambda values: values):
        """Return the model without its true values."""
        model = self.one_state().set_params(n_states=self.n_states, **self.options)
        if "transitions" in self.chain:
            model.set_params(transitions=unlisted(self.chain["transitions"]))
        if isinstance(start := self.chain["startprob"], hmmrs.LogisticStart):
            model.set_params(startprob=unlisted(start))
        if "durations" in self.chain:
            stays = self.chain["durations"]
            is_listed = isinstance(stays, list)
            blanks = [each and holding(each, {}) for each in (stays if is_listed else [stays])]
            model.set_params(durations=blanks if is_listed else blanks[0])
        return model.set_params(**self.given(x))

    def from_truth(self, **options):
        """Return a model whose fit starts from the true values, and so needs no search."""
        return hmmrs.HMM(**self.truth.get_params(deep=False) | options)

    def rewritten(self, change):
        """Return the blank model, with a function applied to each list of columns or covariates."""

        def listed(own):
            return (
                {key: change(each) for key, each in own.items()}
                if isinstance(own, dict)
                else change(own)
            )

        def single(own):
            return change([own])[0] if isinstance(own, str) else own

        model = self.blank()
        emissions = {
            tuple(change(keys(key))) if isinstance(key, tuple) else change([key])[0]: edited(
                part, covariates=listed, offset=single, n_trials=single
            )
            for key, part in model.emissions.items()
        }
        for name in ("transitions", "startprob", "durations"):
            if getattr(part := getattr(model, name), "covariates", None):
                model.set_params(**{name: edited(part, covariates=change)})
        return model.set_params(emissions=emissions, time=model.time and change([model.time])[0])

    def renamed(self, new):
        model = self.rewritten(lambda names: [new[name] for name in names])
        for option in ("fixed", "tied", "bounds"):
            if old := getattr(model, option):
                model.set_params(**{option: renamed_parameters(old, new)})
        return model

    def one_state(self):
        emissions = {key: unlisted(holding(part, {})) for key, part in self.emissions.items()}
        return hmmrs.HMM(1, emissions, n_jobs=1, **self.measure)

    def inputs(self, rows, seed=0):
        """Return the `future=` of a sample."""
        drawn = covariates(np.random.default_rng([seed, rows]), rows)
        times = {"t": self._times(rows)} if "t" in self.columns else {}
        return {name: drawn[name] for name in self.covariates} | times or None

    def future(self, rows, seed=0):
        """Return that of a forecast, which comes after the start."""
        own = (self.inputs(rows, seed) or {}).items()
        return {name: values for name, values in own if name not in self.initial} or None

    def _times(self, rows):
        """Return times after 0. They are the same in every draw, so that draws can be spliced."""
        gaps = np.random.default_rng(0).uniform(0.2, 2, rows) if self.is_continuous else 1.0
        return np.cumsum(gaps * np.ones(rows))

    def _sample(self, length, seed, future):
        """Return exactly so many rows, which on a grid have outages long enough to be jumped."""
        model = self.truth._with(endprob=None) if self.censored else self.truth
        future = self.inputs(length, seed) if self.initial else future
        if future or "step" not in self.options:
            return model.sample(length, seed, future=future or self.future(length, seed))[0]
        steps = np.resize([1] * 12 + [2, 1, 1, 150, 1, 3, 1, 1], length).cumsum()
        return model.sample(steps[-1], seed)[0][steps - 1]

    def draw(self, seed, sequences=SEQUENCES, length=LENGTH, future=None):
        """Return a table of sequences from the true model, with their number in "id"."""
        seeds = np.random.default_rng(seed).integers(2**31, size=sequences).tolist()
        frame = self._table([self._sample(length, each, future) for each in seeds])
        if "t" in frame and not future:
            # Times rise through the whole table, up to 0, where those of a future begin.
            frame["t"] -= frame["t"].max() + 1e4 * (sequences - 1 - frame["id"])
        return frame

    def lives(self, seed):
        """Return the same, but with each sequence as long as the true model makes it."""
        if not self.censored:
            return self.draw(seed)
        seeds = np.random.default_rng(seed).integers(2**31, size=2 * SEQUENCES).tolist()
        return self._table([self.truth.sample(10**4, each)[0] for each in seeds])

    def _table(self, rows):
        frame = pd.DataFrame(np.vstack(rows), columns=list(self.columns))
        numbers = {name: float for name, column in self.columns.items() if column.kind != "symbol"}
        return frame.astype(numbers).assign(id=np.arange(len(rows)).repeat([*map(len, rows)]))

    def with_gaps(self, frame, seed=0):
        """Blank some values, but none at the end of a sequence."""
        rng, frame = np.random.default_rng(seed), frame.copy()
        is_early = frame.groupby("id").cumcount(ascending=False) >= 3
        for name in self.emitted + self.regressors * self.may_lack:
            frame[name] = frame[name].mask(is_early & (rng.random(len(frame)) < 0.06))
        return frame

    @cached_property
    def data(self):
        return self.with_gaps(self.draw(0))

    @cached_property
    def fitted(self):
        """The default fit to `data`. Laws share it, so they must not change it."""
        return self.blank().fit(self.data, groups="id")

    def sequence(self, seed, length):
        return self.with_gaps(self.draw(seed, 1, length), seed)


class ScoredRow(Row):
    """A model of log-densities, which are drawn as those of a Gaussian's rows."""

    def draw(self, seed, sequences=SEQUENCES, length=LENGTH, future=None):
        source = Row(self.name, {"x": hmmrs.Gaussian(means=[-1, 1], covars=1)}, self.chain)
        frame = source.draw(seed, sequences, length)
        logs = source.truth.log_densities(frame[["x"]])
        return pd.DataFrame(logs, columns=self.emitted).assign(id=frame["id"])

    def with_gaps(self, frame, seed=0):
        gappy = super().with_gaps(frame, seed)
        gappy.loc[gappy[self.emitted].isna().any(axis=1), self.emitted] = np.nan
        return gappy
