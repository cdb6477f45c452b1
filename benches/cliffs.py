"""Times work that is one step off the fastest path, beside the like work that is on it.

    HMMRS_REFERENCE_DATA=folder python benches/cliffs.py [section ...]

Each pair is timed in turns, and the ratio is how many times as long the first takes.
"""

import logging
import os
import sys
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
from hmmlearn import hmm

import hmmrs
from timing import in_turns, print_heading, print_row
from workloads import Workload

FOLDER = Path(os.environ["HMMRS_REFERENCE_DATA"])
STEPS = 10
CALLS = ("score", "predict", "predict_proba")


def em(model, X, **options):
    model = model._with(max_iter=STEPS, tol=0, accelerate=False)
    return lambda: model.fit(X, **options)


def calls(name, model, X, plain, plain_X, **options):
    """Yield the four main calls of a model, each with the same call of a plain one."""
    yield f"{name}: {STEPS} EM steps", em(model, X, **options), em(plain, plain_X, **options)
    for call in CALLS:
        yield (
            f"{name}: {call}",
            partial(getattr(model, call), X, **options),
            partial(getattr(plain, call), plain_X, **options),
        )


def left_right():
    """A left-right chain, beside a dense one."""
    for states, sequences, rows in ((4, 1, 1_000_000), (4, 200, 1000), (20, 1, 200_000)):
        rng, leaving = np.random.default_rng(0), states / rows
        means = rng.permutation(states) * 1.5
        path = np.sort(rng.integers(states, size=(sequences, rows)), axis=1)
        X = rng.normal(means[path.ravel()])
        moves = (1 - leaving) * np.eye(states) + leaving * np.eye(states, k=1)
        moves[-1, -1] = 1
        values = {"means": means, "covars": 1, "startprob": np.eye(states)[0]}
        model = hmmrs.GaussianHMM(transmat=moves, **values)
        plain = hmmrs.GaussianHMM(transmat=0.9 * np.eye(states) + 0.1 / states, **values)
        name = f"K={states}, {sequences} x {rows}"
        yield from calls(name, model, X, plain, X, lengths=[rows] * sequences)


def durations():
    """Four states with stays of about 20 rows, beside a plain chain."""
    stays = np.array([15.0, 18, 22, 25])
    family = hmmrs.Gaussian(means=[0, 2, 4, 6], covars=1)
    jumps, start = (1 - np.eye(4)) / 3, np.full(4, 0.25)
    plain = hmmrs.HMM(4, family, startprob=start, transmat=0.95 * np.eye(4) + 0.05 * jumps)
    kinds = {
        "Poisson": hmmrs.Poisson(rates=stays),
        "negative binomial": hmmrs.NegativeBinomial(means=stays, dispersions=[0.4, 0.3, 0.25, 0.2]),
    }
    for name, kind in kinds.items():
        model = hmmrs.HMM(4, family, startprob=start, transmat=jumps, durations=kind)
        X = model.sample(100_000, 0)[0]
        yield from calls(name, model, X, plain, X)
        fresh = hmmrs.HMM(4, hmmrs.Gaussian(), durations=type(kind)())
        yield (
            f"{name}: default fit of 3,000 rows",
            partial(fresh.fit, X[:3000]),
            partial(hmmrs.GaussianHMM(4).fit, X[:3000]),
        )
    # Its early states fall out of range, so it walks every age in the extended range.
    onward = np.eye(4, k=1) + np.diag([0, 0, 0, 1])
    timed = [*(hmmrs.Poisson(rates=stay) for stay in stays[:3]), None]
    model = hmmrs.HMM(4, family, startprob=np.eye(4)[0], transmat=onward, durations=timed)
    X = np.concatenate([model.sample(100, seed)[0] for seed in range(1000)])
    yield from calls("Poisson, left-right", model, X, plain, X, lengths=[100] * 1000)


def gaps():
    """Full covariance with gaps, beside the same data filled in."""
    air = pd.read_csv(FOLDER / "air_quality.csv").drop(columns="time")
    air = ((air - air.mean()) / air.std()).to_numpy()
    workloads = {
        "air quality": Workload("full", 3, 13, 1, len(air), real=air),
        "6 columns, 10% at random": Workload("full", 4, 6, 20, 2000, missing=0.1),
        "20 columns, 10% at random": Workload("full", 4, 20, 10, 1000, missing=0.1),
    }
    for name, workload in workloads.items():
        X, lengths = workload.data()
        model = workload.model()
        yield from calls(name, model, X, model, np.nan_to_num(X), lengths=lengths)


def short_fits():
    """A default fit of daily returns with 3 states, beside hmmlearn's ten iterations."""
    returns = pd.read_csv(FOLDER / "sp500_daily.csv")[["logret_pct"]].dropna().to_numpy()
    for rows in (250, 1000, 2500, 5000):
        X = returns[-rows:]
        theirs = hmm.GaussianHMM(3, random_state=0, tol=-np.inf)
        yield f"{rows} rows", partial(hmmrs.GaussianHMM(3).fit, X), partial(theirs.fit, X)


def containers():
    """`score` of lists and wide tables, beside the same data as one array."""
    model, count = Workload("diag", 3, 1, 1, 1).model(), 200_000
    X = model.sample(count, 0)[0]
    yield "list of floats", partial(model.score, X.ravel().tolist()), partial(model.score, X)
    whole = partial(model.score, X, lengths=np.full(count // 20, 20))
    yield "arrays of 20 rows", partial(model.score, np.split(X, count // 20)), whole

    words = np.array([f"word{at}" for at in range(2000)], object)
    model = Workload("symbols", 12, len(words), 1, 1).model()
    codes = model.sample(count, 0)[0][:, 0]
    sentences = [each.tolist() for each in np.split(words[codes], count // 20)]
    yield (
        "sentences of 20 words",
        partial(model._with(symbols=words).score, sentences),
        partial(model.score, codes, lengths=np.full(count // 20, 20)),
    )

    model = Workload("diag", 3, 4, 1, 1).model()
    arrays = np.split(model.sample(count, 0)[0], count // 100)
    for library in (pd, pl):
        tables = [library.DataFrame(dict(zip("abcd", each.T, strict=True))) for each in arrays]
        name = f"{library.__name__} tables of 100 rows"
        yield name, partial(model.score, tables), partial(model.score, arrays)

    model = Workload("diag", 3, 2, 1, 1).model()._with(means=np.eye(3, 10_000), covars=1)
    X = model.sample(200, 0)[0]
    for table in (pd.DataFrame(X).add_prefix("x"), pl.DataFrame(X)):
        name = f"{type(table).__module__.split('.')[0]} table of 10,000 columns"
        yield name, partial(model.score, table), partial(model.score, X)


def by_row():
    """Calls that go a row at a time, beside `filter`."""
    for workload in (
        Workload("diag", 3, 1, 1, 500_000),
        Workload("full", 4, 3, 1, 200_000),
        Workload("poisson", 3, 1, 1, 500_000),
    ):
        model, X = workload.model(), workload.data()[0]
        plain = partial(model.filter, X)
        yield f"{workload.name}: extend", lambda m=model, X=X: m.stream().extend(X), plain
        yield f"{workload.name}: residuals", partial(model.residuals, X), plain


SECTIONS = (left_right, durations, gaps, short_fits, containers, by_row)

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    logging.getLogger("hmmlearn").setLevel(logging.ERROR)
    for section in SECTIONS:
        if section.__name__ in sys.argv[1:] or not sys.argv[1:]:
            print_heading(section.__doc__, "Work", "ms", "Beside, ms", "Ratio")
            for name, *pair in section():
                own, other = in_turns(pair)
                print_row(name, f"{own * 1e3:.3g}", f"{other * 1e3:.3g}", f"{own / other:.2f}")
