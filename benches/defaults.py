"""How often the default fit finds the best sensible optimum, and its time beside hmmlearn's.

    HMMRS_REFERENCE_DATA=folder python benches/defaults.py [suite ...] [--seeds N] [--kind Gaussian]

The suites are tuned, checked, fresh, chains and short. The best known optimum is the best of every
default fit and of 300 starts run to the end (32 on long series). Both libraries are scored by plain
likelihood, and a fit counts if it is within 0.5 nats and has no spike. A spike is a state with
under a thousandth of a column's variance, unless it is a regime: five rows or more, in runs.
"""

import argparse
import logging
import os
import time
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from hmmlearn import hmm

import hmmrs
from timing import geometric_mean, print_heading, print_row

FOLDER = Path(os.environ["HMMRS_REFERENCE_DATA"])


def table(name, *columns):
    return pd.read_csv(FOLDER / f"{name}.csv")[list(columns)].dropna().to_numpy()


def codes(symbols):
    return np.unique(list(symbols), return_inverse=True)[1][:, None]


def bases(name):
    return "".join((FOLDER / f"{name}.fa").read_text().splitlines()[1:])


def words():
    return pd.read_csv(FOLDER / "ud_ewt_test.csv", keep_default_na=False).word


def binned(values, bins):
    return codes(np.searchsorted(np.quantile(values, np.arange(1, bins) / bins), values[:, 0]))


def tuned():
    """The series that the search was developed on."""
    yield "S&P 500 returns", "Gaussian", table("sp500_daily", "logret_pct")
    yield "geyser waiting", "Gaussian", table("geyser", "waiting")
    yield "fed funds", "Gaussian", table("fedfunds", "fedfunds")


def checked():
    """Series that it was checked on, and changed after."""
    yield "response times", "Gaussian", table("speed", "rt")
    yield "output gap, inflation", "Gaussian", table("fedfunds", "ogap", "inf")
    yield "elk log steps", "Gaussian", np.log(table("elk", "step") + 0.01)
    yield "office CO2", "Gaussian", table("occupancy", "CO2")[:2665]
    yield "earthquakes", "Poisson", table("earthquakes", "count")
    yield "phage genome", "Categorical", codes(bases("lambda_phage"))
    yield "letters", "Categorical", codes((FOLDER / "alice_letters.txt").read_text()[:20_000])
    yield "parts of speech", "Categorical", codes(table("ud_ewt_dev", "upos")[:10_000, 0])
    yield "casino rolls", "Categorical", codes(table("casino", "roll")[:, 0])
    yield "word lengths", "Categorical", codes(words()[:5000].str.len().clip(upper=12))

    yield "ozone sensor", "Gaussian", table("air_quality", "PT08.S5(O3)")[:3000]
    yield "office humidity", "Gaussian", table("occupancy", "Humidity")[3000:6000]
    yield "engine sensors", "Gaussian", table("cmapss_fd001_train", "s4", "s11")[:3000]
    yield "inflation", "Gaussian", table("fedfunds", "inf")
    yield "bacterial genome", "Categorical", codes(bases("thermotoga_petrophila")[:15_000])
    initials = words()[10_000:16_000].str[0].str.lower().replace("[^a-z]", "?", regex=True)
    yield "initials of words", "Categorical", codes(initials)
    yield "S&P 500 in 7 bins", "Categorical", binned(table("sp500_daily", "logret_pct"), 7)
    yield "geyser durations in 5 bins", "Categorical", binned(table("geyser", "duration"), 5)
    yield "benzene in 8 bins", "Categorical", binned(table("air_quality", "C6H6(GT)")[:4000], 8)
    phage = bases("lambda_phage")
    yield "pairs of bases", "Categorical", codes(phage[at : at + 2] for at in range(0, 10_000, 2))


def fresh():
    """Series that played no part in its design."""
    yield "air temperature", "Gaussian", table("air_quality", "T")[5000:8000]
    yield "nitrogen sensors", "Gaussian", table("air_quality", "NOx(GT)", "NO2(GT)")[:2000]
    yield "engine pressure", "Gaussian", table("cmapss_fd001_train", "s7")[5000:9000]
    yield "elk distance to water", "Gaussian", np.log(table("elk", "dist_water") + 10)
    endings = words()[17_000:22_000].str[-1].str.lower().replace("[^a-z]", "?", regex=True)
    yield "last letters of words", "Categorical", codes(endings)
    yield "another stretch of genome", "Categorical", codes(bases("thermotoga_petrophila")[-8000:])
    yield (
        "engine speed in 6 bins",
        "Categorical",
        binned(table("cmapss_fd001_train", "s9")[:3000], 6),
    )
    yield "humidity in 6 bins", "Categorical", binned(table("air_quality", "RH")[:3000], 6)
    yield "response times in 4 bins", "Categorical", binned(table("speed", "rt"), 4)
    yield "elk turns in 6 bins", "Categorical", binned(table("elk", "angle"), 6)


def chains():
    """Left-right models: each problem has its own number of states."""
    engines = pd.read_csv(FOLDER / "cmapss_fd001_train.csv")
    sensors = engines.drop(columns=["unit", "cycle", "set1", "set2", "s6"]).to_numpy()
    lives = engines.groupby("unit").size().to_numpy()
    for topology in ("left-right", "linear"):
        for states in (3, 5, 8):
            yield Problem(f"engines, {topology}", "Gaussian", sensors, states, lives, topology)
    for name, rows in [
        ("fed funds", table("fedfunds", "fedfunds")),
        ("a day of office CO2", table("occupancy", "CO2")[:1440]),
        ("two years of returns", table("sp500_daily", "logret_pct")[2000:2500]),
    ]:
        for states in (4, 8):
            yield Problem(f"{name}, linear", "Gaussian", rows, states, None, "linear")
    for seed in range(6):
        rng = np.random.default_rng(seed)
        means = np.cumsum(rng.choice([-1, 1], 8) * rng.uniform(2, 4, 8))
        rows = rng.normal(np.repeat(means, rng.integers(50, 500, 8)))[:, None]
        yield Problem(f"simulated steps {seed}", "Gaussian", rows, 8, None, "linear")


def short():
    """Windows of real series, on which the likelihood's highest points are spikes."""
    series = {
        "S&P 500": table("sp500_daily", "logret_pct"),
        "geyser waiting": table("geyser", "waiting"),
        "response times": table("speed", "rt"),
        "air temperature": table("air_quality", "T"),
    }
    for name, rows in series.items():
        for length in (60, 250):
            for first in range(0, len(rows) - length, max(length, len(rows) // 20)):
                window = rows[first : first + length]
                yield Problem(f"{name}, {length} rows from {first}", "Gaussian", window, 3)


class Problem(NamedTuple):
    name: str
    kind: str
    rows: np.ndarray
    states: int
    lengths: np.ndarray | None = None
    topology: str | None = None

    def ours(self, **options):
        kind = getattr(hmmrs, f"{self.kind}HMM")
        return kind(self.states, topology=self.topology, pseudocount=0, **options)

    def theirs(self, seed):
        model = getattr(hmm, f"{self.kind}HMM")(self.states, random_state=seed)
        if self.topology:
            reach = 1 if self.topology == "linear" else self.states
            moves = np.tril(np.triu(np.ones((self.states, self.states))), reach)
            model.init_params, model.startprob_ = "mc", np.eye(self.states)[0]
            model.transmat_ = moves / moves.sum(axis=1, keepdims=True)
        return model

    def trial(self, model):
        """Return the seconds of a fit, its score, and whether it has a spike."""
        start = time.perf_counter()
        try:
            model.fit(self.rows, lengths=self.lengths)
            seconds, score = (
                time.perf_counter() - start,
                model.score(self.rows, lengths=self.lengths),
            )
        except ValueError:  # hmmlearn can end with a state that has no values.
            return time.perf_counter() - start, -np.inf, False
        if self.kind != "Gaussian":
            return seconds, score, False
        covars = model.covars_
        variances = covars if covars.ndim == 2 else covars.diagonal(axis1=1, axis2=2)
        is_narrow = (variances < 1e-3 * self.rows.var(axis=0)).any(axis=1)
        rows = model.predict_proba(self.rows, lengths=self.lengths).sum(axis=0)
        is_regime = (rows >= 5) & (model.transmat_.diagonal() > 0.5)
        return seconds, score, (is_narrow & ~is_regime).any()


def with_states(series):
    return lambda: (Problem(*each, states) for each in series() for states in (2, 3, 4))


SUITES = {each.__name__: with_states(each) for each in (tuned, checked, fresh)}
SUITES |= {"chains": chains, "short": short}


def measure(problem, seeds):
    own = np.array([problem.trial(problem.ours(random_state=seed)) for seed in seeds])
    peer = np.array([problem.trial(problem.theirs(seed)) for seed in seeds[:5]])
    many = problem.trial(problem.ours(n_init=300 if len(problem.rows) < 6000 else 32))
    best = max((score for _, score, is_spike in [*own, many] if not is_spike), default=np.nan)
    found = [np.mean((runs[:, 1] > best - 0.5) & (runs[:, 2] == 0)) for runs in (own, peer)]
    times = [np.median(runs[:, 0]) * 1e3 for runs in (own, peer)]
    print_row(
        problem.name,
        problem.states,
        f"{best:.2f}",
        *(f"{share:.0%}" for share in found),
        *(f"{runs[:, 2].sum():.0f}" for runs in (own, peer)),
        *(f"{each:.1f}" for each in times),
    )
    return [*found, own[:, 2].mean(), peer[:, 2].mean(), times[1] / times[0]]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", default=list(SUITES))
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--kind", choices=["Gaussian", "Poisson", "Categorical"])
    arguments = parser.parse_args()
    logging.getLogger("hmmlearn").setLevel(logging.ERROR)
    warnings.simplefilter("ignore")
    for suite in arguments.suites:
        columns = ["hmmrs finds it", "hmmlearn", "hmmrs spikes", "hmmlearn", "hmmrs ms", "hmmlearn"]
        print_heading(suite, "Data", "States", "Best", *columns)
        problems = [each for each in SUITES[suite]() if arguments.kind in (None, each.kind)]
        results = np.array([measure(problem, range(arguments.seeds)) for problem in problems])
        for label, kinds in (("Numbers", ("Gaussian", "Poisson")), ("Symbols", ("Categorical",))):
            if len(own := results[[each.kind in kinds for each in problems]]):
                print(
                    f"\n{label}, {len(own)} problems. "
                    "Found: hmmrs {:.1%}, hmmlearn {:.1%}. ".format(*own[:, :2].mean(axis=0))
                    + "Spikes: hmmrs {:.1%}, hmmlearn {:.1%}. ".format(*own[:, 2:4].mean(axis=0))
                    + f"Speed over hmmlearn: {geometric_mean(own[:, 4]):.1f}x, "
                    f"least {own[:, 4].min():.1f}x"
                )


if __name__ == "__main__":
    main()
