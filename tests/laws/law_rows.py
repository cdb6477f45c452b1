"""What a row of the table is, and the data and models that follow from it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

import hmmrs
from family_oracle import holding

SEQUENCES, LENGTH = 16, 40


@dataclass(frozen=True)
class Column:
    """What a column holds, and another unit and origin that it might be measured in."""

    kind: str
    scale: float = 1
    shift: float = 0
    most: int = 300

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
    # Covariates
    "u": Column("real", 1e6, 2e4),
    "v": Column("real", 1e-5, -500),
    "site": Column("symbol"),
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
    return edited(part, **dict.fromkeys(["levels", "symbols", "coef"], lambda _: None))


def renamed_parameters(named, new):
    """Rename the columns in a list of parameters' names, or in the keys of a dict."""

    def renamed(name):
        key, dot, own = name.rpartition(".")
        return ",".join(str(new.get(column, column)) for column in key.split(",")) + dot + own

    names = [renamed(name) for name in named]
    return dict(zip(names, named.values(), strict=True)) if isinstance(named, dict) else names


def covariates(rng, rows):
    return {
        "u": rng.normal(size=rows),
        "v": rng.uniform(-2, 2, rows),
        "site": rng.choice(["east", "north", "west"], rows),
    }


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

    @cached_property
    def truth(self):
        return hmmrs.HMM(self.n_states, self.emissions, **self.chain | self.options, n_jobs=1)

    @property
    def n_states(self):
        return len(self.chain["startprob"])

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
        return [name for name in self.columns if name not in self.emitted]

    @cached_property
    def regressors(self):
        """The covariates that may have gaps, since no transition depends on them."""
        moving = getattr(self.chain.get("transitions"), "covariates", [])
        return [name for name in self.covariates if name not in moving]

    @cached_property
    def lags(self):
        return max(getattr(innermost(part), "lags", 0) for part in self.emissions.values())

    def blank(self, x=lambda values: values):
        """Return the model without its true values."""
        model = self.one_state().set_params(n_states=self.n_states, **self.options)
        if "transitions" in self.chain:
            model.set_params(transitions=unlisted(self.chain["transitions"]))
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
        model = self.blank()
        emissions = {
            tuple(change(keys(key))) if isinstance(key, tuple) else change([key])[0]: edited(
                part, covariates=change
            )
            for key, part in model.emissions.items()
        }
        transitions = model.transitions and edited(model.transitions, covariates=change)
        return model.set_params(emissions=emissions, transitions=transitions)

    def renamed(self, new):
        model = self.rewritten(lambda names: [new[name] for name in names])
        for option in ("fixed", "tied", "bounds"):
            if old := getattr(model, option):
                model.set_params(**{option: renamed_parameters(old, new)})
        return model

    def one_state(self):
        emissions = {key: unlisted(holding(part, {})) for key, part in self.emissions.items()}
        return hmmrs.HMM(1, emissions, n_jobs=1)

    def future(self, rows, seed=0):
        """Return the `future=` of a forecast or a sample."""
        drawn = covariates(np.random.default_rng([seed, rows]), rows)
        return {name: drawn[name] for name in self.covariates} or None

    def draw(self, seed, sequences=SEQUENCES, length=LENGTH, future=None):
        """Return a table of sequences from the true model, with their number in "id"."""
        seeds = np.random.default_rng(seed).integers(2**31, size=sequences).tolist()
        rows = [
            self.truth.sample(length, each, future=future or self.future(length, each))[0]
            for each in seeds
        ]
        frame = pd.DataFrame(np.vstack(rows), columns=list(self.columns))
        numbers = {name: float for name, column in self.columns.items() if column.kind != "symbol"}
        return frame.astype(numbers).assign(id=np.arange(sequences).repeat(length))

    def with_gaps(self, frame, seed=0):
        """Blank some values, but none at the end of a sequence."""
        rng, frame = np.random.default_rng(seed), frame.copy()
        is_early = frame.groupby("id").cumcount(ascending=False) >= 3
        for name in self.emitted + self.regressors:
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
