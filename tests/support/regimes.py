"""A small model with known values, for the tests of fleets, backtests and batches."""

import os
import signal
import threading

import numpy as np
import pytest

import hmmrs

CHAIN = {"startprob": [0.5, 0.5], "transmat": [[0.9, 0.1], [0.15, 0.85]]}
TRUTH = hmmrs.GaussianHMM(2, means=[0, 3], covars=[1, 2], **CHAIN)
ENDLESS = {"max_iter": 10**9, "tol": 0, "n_init": 2, "accelerate": False}


def series(rows, seed=0):
    return TRUTH.sample(rows, seed)[0][:, 0]


def spreads(rows, seed=0):
    """Return rows whose states differ only in spread, so that their means give no order."""
    moves = np.array([[0.97, 0.03], [0.05, 0.95]])
    return TRUTH._with(means=[0, 0], covars=[1, 16], transmat=moves).sample(rows, seed)[0][:, 0]


def assert_interrupted(work):
    if os.name != "posix":
        pytest.skip("needs signals")
    threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        work()
