"""Times default fits of `HMMMixture`, and counts those that find the best optimum.

    python benches/mixtures.py

The best is that of all the seeds and of a fit from the true values. With `HMMRS_REFERENCE_DATA`,
it also fits seqHMM's two clusters of biofam.csv.
"""

import os
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

from hmmrs import HMM, Categorical, Gaussian, HMMMixture
from timing import print_heading, print_row

SEEDS = 5

# The emissions, the clusters, the states of each, and the number and the length of the sequences.
CASES = [
    ("Gaussian", 2, 2, 12, 15),
    ("Gaussian", 3, 2, 60, 30),
    ("Gaussian", 4, 3, 100, 50),
    ("Gaussian", 3, 3, 30, 1000),
    ("Gaussian", 3, 3, 10_000, 100),
    ("symbols", 2, 2, 40, 30),
    ("symbols", 3, 3, 150, 50),
]


def simulated(kind, clusters, states, sequences, length):
    """Return blank emissions, a true mixture whose clusters overlap, and its sequences."""
    rng, models = np.random.default_rng(0), []
    centres = rng.normal(0, 2, (states, 2))
    for _ in range(clusters):
        moves = rng.dirichlet(np.ones(states), states) + rng.uniform(0, 6) * np.eye(states)
        if kind == "symbols":
            family = Categorical(emissionprob=rng.dirichlet(np.full(6, 0.5), states))
        else:
            family = Gaussian(means=rng.normal(centres, 0.5), covars=1)
        chain = {"startprob": 1 / states, "transmat": moves / moves.sum(axis=1, keepdims=True)}
        models.append(HMM(states, family, pseudocount=0, **chain))
    truth = HMMMixture(models, weights=rng.dirichlet(np.full(clusters, 3)))
    return type(family)(), truth, np.array(truth.sample(length, 0, n_sequences=sequences)[0])


def report(name, fit, known):
    scores, times = [], []
    for seed in range(SEEDS):
        began = time.perf_counter()
        scores.append(fit({"random_state": seed, "pseudocount": 0}).log_likelihood_)
        times.append(time.perf_counter() - began)
    found = sum(score > max(known, *scores) - 0.5 for score in scores)
    print_row(name, f"{np.median(times):.2g}", f"{found} of {SEEDS}", f"{min(scores) - known:+.1f}")


def on_simulated(kind, clusters, states, sequences, length):
    family, truth, X = simulated(kind, clusters, states, sequences, length)
    report(
        f"{kind}, {clusters} clusters of {states} states, {sequences:,} x {length:,}",
        lambda options: HMMMixture(HMM(states, family, **options), clusters).fit(X),
        truth.fit(X).log_likelihood_,
    )


def on_biofam(table):
    emissions = {channel: Categorical() for channel in ("married", "children", "left")}
    covariates = ["woman", "born_1936_45", "born_1946_57"]

    def fit(options):
        models = [HMM(states, emissions, **options) for states in (5, 4)]
        return HMMMixture(models, covariates=covariates).fit(table, groups="person")

    report("biofam.csv, 5 and 4 states, 2,000 x 16", fit, -12969.567482)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print_heading("Default fits", "Problem", "Seconds", "Find the best", "Worst, over the known")
    for case in CASES:
        on_simulated(*case)
    if folder := os.environ.get("HMMRS_REFERENCE_DATA"):
        on_biofam(pd.read_csv(Path(folder) / "biofam.csv"))
