"""Times variational Bayes and Viterbi training beside EM and hmmlearn, and counts the states kept.

python benches/algorithms.py
"""

import logging
import time

import numpy as np
from hmmlearn import vhmm

import hmmrs
from timing import in_turns, print_heading, print_row
from workloads import Workload

STEPS = 20
SEEDS = 20
KINDS = {"diag": 2, "full": 3, "poisson": 2, "symbols": 8}
# Values that set three states well apart, in place of the workloads' random ones.
DISTINCT = {
    "diag": {"means": 3 * np.eye(3, 2)},
    "full": {"means": 2 * np.eye(3)},
    "poisson": {"rates": [[2, 8], [8, 3], [14, 12]]},
    "symbols": {"emissionprob": 0.05 + 0.3 * np.eye(3, 4).repeat(2, axis=1)},
}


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


def states_kept(truth, rows):
    """Return how often a variational fit finds three states, and how often BIC does."""
    shape = {"covariance_type": truth.covariance_type} if hasattr(truth, "covars") else {}
    blank = type(truth)(10, algorithm="variational", **shape)
    data = [truth.sample(rows, seed)[0] for seed in range(SEEDS)]
    kept = [len(blank.fit(X).states_) for X in data]
    picked = [len(hmmrs.select(type(truth)(**shape), X, [1, 2, 3, 4]).best.states_) for X in data]
    return kept.count(3), picked.count(3)


def main():
    logging.disable()
    columns = "EM, µs", "Variational / EM", "Viterbi / EM", "hmmlearn / variational"
    print_heading(f"One of {STEPS} updates", "Family", "States", "Rows", *columns)
    for kind in KINDS:
        for states, rows in ((3, 300), (10, 2000), (3, 100_000)):
            em, bayes, viterbi, peer = update_times(kind, states, rows)
            ratios = f"{bayes / em:.2f}", f"{viterbi / em:.2f}", f"{peer / bayes:.0f}"
            print_row(kind, states, f"{rows:,}", f"{em * 1e6:.0f}", *ratios)

    columns = "Rows", "Variational keeps 3", "BIC picks 3"
    print_heading(f"From 10 states, on data from 3: of {SEEDS} seeds", "Family", "States", *columns)
    for kind, size in KINDS.items():
        truth = Workload(kind, 3, size, 1, 1000).model()
        distinct = type(truth)(**truth.get_params(deep=False) | DISTINCT[kind])
        print_row(kind, "distinct", "1,000", *states_kept(distinct, 1000))
        if kind in ("full", "symbols"):
            for rows in (1000, 10_000):
                print_row(kind, "overlapping", f"{rows:,}", *states_kept(truth, rows))


if __name__ == "__main__":
    main()
