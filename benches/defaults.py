"""How often the default fit finds the best known optimum, and its time beside hmmlearn's default.

    HMMRS_REFERENCE_DATA=folder python benches/defaults.py [tuned] [checked] [fresh] [--seeds N]

The best known optimum is the best of every default fit and of 300 starts run to the end (32 on
long series). Both libraries are scored by plain maximum likelihood, and a fit counts if it is
within 0.5 nats.
"""

import argparse
import logging
import os
import time
import warnings
from pathlib import Path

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


def timed(model, rows):
    start = time.perf_counter()
    model.fit(rows)
    return time.perf_counter() - start, model.score(rows)


def measure(name, kind, rows, states, seeds):
    ours, theirs = getattr(hmmrs, f"{kind}HMM"), getattr(hmm, f"{kind}HMM")
    own = np.array([timed(ours(states, pseudocount=0, random_state=seed), rows) for seed in seeds])
    peer = np.array([timed(theirs(states, random_state=seed), rows) for seed in seeds[:5]])
    starts = 300 if len(rows) < 6000 else 32
    best = max(
        own[:, 1].max(), ours(states, pseudocount=0, n_init=starts).fit(rows).log_likelihood_
    )
    found = [np.mean(runs[:, 1] > best - 0.5) for runs in (own, peer)]
    times = [np.median(runs[:, 0]) * 1e3 for runs in (own, peer)]
    print_row(
        name,
        states,
        f"{best:.2f}",
        *(f"{share:.0%}" for share in found),
        *(f"{each:.1f}" for each in times),
    )
    return [*found, times[1] / times[0]]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", default=["tuned", "checked", "fresh"])
    parser.add_argument("--seeds", type=int, default=40)
    arguments = parser.parse_args()
    logging.getLogger("hmmlearn").setLevel(logging.ERROR)
    warnings.simplefilter("ignore")
    for suite in arguments.suites:
        print_heading(
            suite, "Data", "States", "Best", "hmmrs finds it", "hmmlearn", "hmmrs ms", "hmmlearn ms"
        )
        problems = {"tuned": tuned, "checked": checked, "fresh": fresh}[suite]()
        results = np.array(
            [
                measure(*problem, states, range(arguments.seeds))
                for problem in problems
                for states in (2, 3, 4)
            ]
        )
        print(
            f"\nFound: hmmrs {results[:, 0].mean():.1%}, hmmlearn {results[:, 1].mean():.1%}. "
            f"Speed over hmmlearn: {geometric_mean(results[:, 2]):.1f}x, "
            f"least {results[:, 2].min():.1f}x"
        )


if __name__ == "__main__":
    main()
