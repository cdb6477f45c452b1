"""Times fleets, backtests and many streams beside the loops that they replace.

    HMMRS_REFERENCE_DATA=folder python benches/fleets.py [section ...]

The section `walk` reads sp500_daily.csv from that folder.
"""

import itertools
import logging
import os
import sys
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import hmmrs
from timing import print_heading, print_row, seconds

MOVES = np.array([[0.95, 0.03, 0.02], [0.04, 0.92, 0.04], [0.03, 0.07, 0.9]])


def source(means, sds):
    covars = np.square(sds)
    return hmmrs.GaussianHMM(3, startprob=[1 / 3] * 3, transmat=MOVES, means=means, covars=covars)


SOURCES = {
    "Levels": source([-2, 0, 3], [1, 0.7, 1.2]),
    "Spreads": source([0.1, 0, -0.2], [0.5, 1.2, 3]),
}


def once(work):
    """Return the result and the seconds of a call that is too long to repeat."""
    start = time.perf_counter()
    return work(), time.perf_counter() - start


def each(count=500, rows=1000):
    """Default fits of many series, whose states differ in level or in spread."""
    from hmmlearn import hmm

    logging.disable(logging.WARNING)
    columns = "fit_each s", "Our loop s", "hmmlearn s", "Ratio", "Better", "Worse", "Mean gain"
    print_heading(f"{count} series of {rows:,} rows", "States", *columns)
    for name, truth in SOURCES.items():
        series = [truth.sample(rows, seed)[0] for seed in range(count)]
        fleet, own = once(partial(hmmrs.fit_each, hmmrs.GaussianHMM(3), series))
        _, loop = once(lambda series=series: [hmmrs.GaussianHMM(3).fit(X) for X in series])
        # On so few rows, threads only slow its k-means.
        with threadpool_limits(1, "openmp"):
            theirs, peer = once(
                lambda series=series: [hmm.GaussianHMM(3, random_state=0).fit(X) for X in series]
            )
        gains = np.array([fleet[at].score(X) - theirs[at].score(X) for at, X in enumerate(series)])
        times = (f"{each:.2f}" for each in (own, loop, peer, peer / own))
        print_row(name, *times, (gains > 0.01).sum(), (gains < -0.01).sum(), f"{gains.mean():.1f}")


def walk():
    """Monthly refits, beside a fresh default fit and a filter for each month."""
    table = pd.read_csv(Path(os.environ["HMMRS_REFERENCE_DATA"]) / "sp500_daily.csv")
    returns = table.iloc[:, -1].to_numpy()
    columns = "Fits", "walk_forward s", "Loop s", "Ratio", "Better", "Worse", "Worst"
    print_heading("Refits every 21 days", "States", "Window", *columns)
    for states, window in itertools.product((2, 3), (1000, None)):
        model = hmmrs.GaussianHMM(states)
        run = partial(hmmrs.walk_forward, model, returns, every=21, window=window, min_rows=1000)
        found, own = run(), seconds(run)

        def afresh(start, end, model=model):
            fitted = model._with().fit(returns[start:end])
            fitted.filter(returns[start : end + 21])
            return fitted.log_likelihood_

        fresh, loop = once(partial(list, itertools.starmap(afresh, found.windows)))
        gains = np.subtract([each.log_likelihood_ for each in found.models], fresh)
        times = f"{own:.2f}", f"{loop:.2f}", f"{loop / own:.1f}"
        quality = (gains > 0.01).sum(), (gains < -0.01).sum(), f"{gains.min():.2f}"
        print_row(states, window or "all", len(fresh), *times, *quality)


def streams(count=10_000):
    """One row for each of many devices, beside a filter that is written in NumPy."""
    model, rng = SOURCES["Levels"], np.random.default_rng(0)
    rows, means, variances = model.sample(count, 0)[0], model.means_[:, 0], model.covars_[:, 0]
    filtered, totals = np.tile(model.startprob_, (count, 1)), np.zeros(count)

    def by_hand(ids):
        logs = -0.5 * ((rows - means) ** 2 / variances + np.log(2 * np.pi * variances))
        peak = logs.max(axis=1, keepdims=True)
        joint = filtered[ids] @ MOVES * np.exp(logs - peak)
        total = joint.sum(axis=1, keepdims=True)
        filtered[ids] = joint / total
        totals[ids] += (np.log(total) + peak)[:, 0]

    print_heading(f"A tick of {count:,} devices", "Ids", "Streams", "ms", "NumPy ms", "Ratio")
    numbers, shuffled = np.arange(count), rng.permutation(count)
    names = [f"device {at}" for at in numbers]
    for kind, first, ids, places in (
        ("numbers", numbers, numbers, numbers),
        ("shuffled numbers", numbers, shuffled, shuffled),
        ("text", names, names, numbers),
    ):
        for options in ({"decode": False}, {}, {"lag": 10}):
            fleet = model.streams(**options)
            fleet.update(first, rows)
            own, peer = seconds(partial(fleet.update, ids, rows)), seconds(partial(by_hand, places))
            print_row(kind, options, f"{own * 1e3:.2f}", f"{peer * 1e3:.2f}", f"{peer / own:.1f}")
    singles = list(zip((model.stream() for _ in numbers), rows[:, 0].tolist(), strict=True))
    loop = seconds(lambda: [stream.update(value) for stream, value in singles])
    print_row("none", "single streams", f"{loop * 1e3:.2f}", "", "")


def online(batches=100, rows=1000):
    """One pass of `partial_fit`, beside a fit to all the batches at once."""
    print_heading(
        f"{batches} batches of {rows:,} rows",
        "States",
        "ms, first 5",
        "ms, each later",
        "Behind by",
    )
    chances = [[0.7, 0.2, 0.1, 0], [0.1, 0.3, 0.5, 0.1], [0.1, 0.1, 0.1, 0.7]]
    symbols = hmmrs.CategoricalHMM(3, startprob=[1 / 3] * 3, transmat=MOVES, emissionprob=chances)
    for name, truth in (SOURCES | {"Symbols": symbols}).items():
        data = [truth.sample(rows, seed)[0] for seed in range(batches)]
        model = type(truth)(3)
        _, first = once(partial(list, map(model.partial_fit, data[:5])))
        _, later = once(partial(list, map(model.partial_fit, data[5:])))
        behind = model.score(data) / model._with().fit(data).log_likelihood_ - 1
        print_row(name, f"{first * 1e3:.0f}", f"{later / (batches - 5) * 1e3:.2f}", f"{behind:.5%}")


SECTIONS = {each.__name__: each for each in (each, walk, streams, online)}

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for section in sys.argv[1:] or SECTIONS:
        SECTIONS[section]()
