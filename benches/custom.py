"""Times emissions that are written in Python, beside the same code under hmmlearn.

python benches/custom.py
"""

import time

import numpy as np
from hmmlearn import _hmmc
from hmmlearn.base import BaseHMM

import hmmrs
from hmmrs.compat import base
from hmmrs.inference import forward_backward
from timing import in_turns, print_heading, print_row, seconds

STEPS = 10


class Normal(hmmrs.CustomFamily):
    """One column of normal values, which adds up the time that it takes."""

    spent = 0.0

    def __init__(self, means=None, variances=None):
        self.means, self.variances = means, variances

    def log_density(self, X):
        began = time.perf_counter()
        logs = -0.5 * ((X - self.means) ** 2 / self.variances + np.log(2 * np.pi * self.variances))
        Normal.spent += time.perf_counter() - began
        return logs

    def update(self, X, weights):
        began = time.perf_counter()
        self.maximise(self.sums(X, weights))
        Normal.spent += time.perf_counter() - began

    def sums(self, X, weights):
        return np.array([weights.sum(axis=0), X[:, 0] @ weights, X[:, 0] ** 2 @ weights])

    def maximise(self, sums):
        self.means = sums[1] / sums[0]
        self.variances = sums[2] / sums[0] - self.means**2


class Hooks:
    """The same family, by hmmlearn's hooks."""

    def _get_n_fit_scalars_per_param(self):
        return None

    def _compute_log_likelihood(self, X):
        return self.family.log_density(X)

    def _initialize_sufficient_statistics(self):
        return super()._initialize_sufficient_statistics() | {"sums": 0}

    def _accumulate_sufficient_statistics(self, stats, X, lattice, posteriors, *lattices):
        super()._accumulate_sufficient_statistics(stats, X, lattice, posteriors, *lattices)
        stats["sums"] += self.family.sums(X, posteriors)

    def _do_mstep(self, stats):
        super()._do_mstep(stats)
        self.family.maximise(stats["sums"])


def fits(states, rows, sequences):
    """Return the seconds of each way to fit, and the engine's share of the first."""
    start, means = np.full(states, 1 / states), 2.0 * np.arange(states)
    chain = {"startprob": start, "transmat": 0.8 * np.eye(states) + 0.2 / states}
    X = hmmrs.GaussianHMM(means=means, covars=1, **chain).sample(rows, 0)[0]
    lengths, spreads = [rows // sequences] * sequences, np.full(states, 2.0)
    options = {"max_iter": STEPS, "tol": 0, "accelerate": False, "pseudocount": 0}
    model = hmmrs.HMM(states, Normal(means + 0.5, spreads), **chain, **options)

    def hooked(parent, implementation="log"):
        kind = type("Own", (Hooks, parent), {})
        own = kind(states, n_iter=STEPS, tol=-np.inf, init_params="", implementation=implementation)
        own.family, own.startprob_ = Normal(means + 0.5, spreads), start
        own.transmat_ = chain["transmat"]
        return own.fit(X, lengths)

    def engine_share():
        Normal.spent, began = 0.0, time.perf_counter()
        model.fit(X, lengths=lengths)
        return 1 - Normal.spent / (time.perf_counter() - began)

    assert np.allclose(model.fit(X, lengths=lengths).emissions_.means, hooked(BaseHMM).family.means)
    share = np.median([engine_share() for _ in range(7)])
    calls = [lambda: model.fit(X, lengths=lengths), lambda: hooked(base.BaseHMM)]
    calls += [lambda: hooked(BaseHMM), lambda: hooked(BaseHMM, "scaling")]
    return in_turns(calls), share


def recursions(states, rows):
    """Return the seconds of forward-backward: with one matrix, with many, and in hmmlearn."""
    rng = np.random.default_rng(0)
    logs, start = rng.normal(size=(rows, states)), np.full(states, 1 / states)
    moves = rng.dirichlet(np.ones(states), (rows, states))

    def theirs():
        densities = np.exp(logs)
        _, forward, scales = _hmmc.forward_scaling(start, moves[0], densities)
        backward = _hmmc.backward_scaling(start, moves[0], densities, scales)
        return forward * backward, _hmmc.compute_scaling_xi_sum(
            forward, moves[0], backward, densities
        )

    calls = [lambda own=own: forward_backward(logs, start, own) for own in (moves[0], moves)]
    return [seconds(call, 0.1) for call in (*calls, theirs)]


if __name__ == "__main__":
    ways = "CustomFamily", "compat.base.BaseHMM", "hmmlearn", "hmmlearn, scaling"
    print_heading(f"{STEPS} updates: ms", "States, rows, sequences", *ways, "Engine's share")
    for shape in (
        (3, 1000, 1),
        (3, 10_000, 1),
        (3, 100_000, 1),
        (3, 100_000, 1000),
        (8, 50_000, 1),
    ):
        times, share = fits(*shape)
        print_row(", ".join(map(str, shape)), *(f"{t * 1e3:.3g}" for t in times), f"{share:.0%}")
    ways = "One matrix", "A matrix for each row", "hmmlearn's kernels, one matrix"
    print_heading("forward_backward: ms", "States, rows", *ways)
    for shape in ((3, 100), (3, 100_000), (8, 100_000)):
        print_row(", ".join(map(str, shape)), *(f"{t * 1e3:.3g}" for t in recursions(*shape)))
