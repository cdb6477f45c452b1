"""Times variational Bayes and Viterbi training beside EM and hmmlearn, and counts the states kept.

python benches/algorithms.py
"""

import logging
import time

import numpy as np
from hmmlearn import vhmm

from timing import in_turns, print_heading, print_row
from workloads import Workload

STEPS = 20
SEEDS = 20
KINDS = {"diag": 2, "full": 3, "poisson": 2, "symbols": 8}


def update_times(kind, states, rows):
    """Return the seconds of an update by each of our algorithms, and by hmmlearn's variational."""
    workload = Workload(kind, states, KINDS[kind], 1, rows)
    X, options = workload.data()[0], {"max_iter": STEPS, "tol": 0, "accelerate": False}
    models = [
        workload.model(algorithm=name, **options) for name in ("em", "variational", "viterbi")
    ]
    times = in_turns([lambda model=model: model.fit(X) for model in models], 3)
    ours = [each / model.n_iter_ for each, model in zip(times, models, strict=True)]
    if kind == "poisson":
        return *ours, np.nan
    options = {"n_iter": 1, "random_state": 0}
    if kind == "symbols":
        peer = vhmm.VariationalCategoricalHMM(states, **options)
    else:
        peer = vhmm.VariationalGaussianHMM(states, kind, **options)
    # Its start is left out of the time, as it clusters the rows in every fit.
    X = X.reshape(rows, -1)
    peer.fit(X[:2000])
    peer.implementation = "scaling"
    start = time.perf_counter()
    for _ in range(3):
        peer._do_mstep(peer._do_estep(X, [rows])[0])
    return *ours, (time.perf_counter() - start) / 3


def main():
    logging.disable()
    columns = "EM, µs", "Variational / EM", "Viterbi / EM", "hmmlearn / variational"
    print_heading(f"One of {STEPS} updates", "Family", "States", "Rows", *columns)
    for kind in KINDS:
        for states, rows in ((3, 300), (10, 2000), (3, 100_000)):
            em, bayes, viterbi, peer = update_times(kind, states, rows)
            ratios = f"{bayes / em:.2f}", f"{viterbi / em:.2f}", f"{peer / bayes:.0f}"
            print_row(kind, states, f"{rows:,}", f"{em * 1e6:.0f}", *ratios)

    print_heading("From 10 states, on 1,000 rows of 3", "Family", "Seeds that end with 3", "ms")
    for kind, size in KINDS.items():
        truth = Workload(kind, 3, size, 1, 1000).model()
        blank = type(truth)(10, algorithm="variational")
        blank.set_params(**{"covariance_type": kind} if kind in ("diag", "full") else {})
        data = [truth.sample(1000, seed)[0] for seed in range(SEEDS)]
        start = time.perf_counter()
        kept = [len(blank.fit(X).states_) for X in data]
        each = (time.perf_counter() - start) / SEEDS
        print_row(kind, f"{kept.count(3)} of {SEEDS}", f"{each * 1e3:.0f}")


if __name__ == "__main__":
    main()
