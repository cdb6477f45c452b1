"""Times the models of time beside R's msm, beside statsmodels, and beside a plain chain.

    HMMRS_REFERENCE_DATA=folder python benches/clocks.py [section ...]

The section `msm` needs `Rscript` on the path, with that package.
"""

import os
import subprocess
import sys
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import hmmrs
from timing import in_turns, print_heading, print_row, seconds

FOLDER = Path(os.environ["HMMRS_REFERENCE_DATA"])

MSM = """
suppressMessages(library(msm))
observed <- rbind(c(0,.25,0,.25), c(.166,0,.166,.166), c(0,.25,0,.25), 0)
hidden <- rbind(c(0,.148,0,.0171), c(0,0,.202,.081), c(0,0,0,.126), 0)
misread <- rbind(c(0,.1,0,0), c(.1,0,.1,0), c(0,.1,0,0), 0)
timed <- function(...) {
    took <- system.time(fit <- msm(state ~ years, PTNUM, cav, deathexact = 4, hessian = FALSE, ...))
    cat(took[["elapsed"]], fit$minus2loglik, "\\n")
}
for (turn in 1:2) {
    timed(qmatrix = observed)
    timed(qmatrix = observed, covariates = ~sex)
    timed(qmatrix = hidden, ematrix = misread)
}
"""


def msm():
    """Default fits of the heart transplant data. Neither side works out standard errors."""
    cav = pd.read_csv(FOLDER / "cav.csv")
    output = subprocess.check_output(["Rscript", "-"], input=MSM, text=True)
    theirs = np.array(output.split(), float).reshape(2, 3, 2).min(axis=0)
    onward = np.array([[0, 1, 0, 1], [0, 0, 1, 1], [0, 0, 0, 1], [0, 0, 0, 0]])
    back = np.diag([1, 1, 0], -1)
    misread = [[0.9, 0.1, 0, 0], [0.1, 0.8, 0.1, 0], [0, 0.1, 0.9, 0], [0, 0, 0, 1]]
    reading = {"state": hmmrs.Categorical(emissionprob=misread, symbols=[1, 2, 3, 4])}
    print_heading("Default fits of cav.csv", "Model", "ms", "-2 LL", "msm ms", "-2 LL", "Ratio")
    for (name, emissions, topology, covariates), (their_time, deviance) in zip(
        [
            ("Observed", {}, onward + back, []),
            ("Observed, on sex", {}, onward + back, ["sex"]),
            ("Misread", reading, onward, []),
        ],
        theirs,
        strict=True,
    ):
        model = hmmrs.HMM(
            emissions=emissions,
            transitions=hmmrs.ContinuousTransitions(covariates=covariates, exact=[4]),
            topology=topology,
            startprob=[1, 0, 0, 0],
            state_names=[1, 2, 3, 4],
            time="years",
        )
        time = seconds(partial(model.fit, cav, None if emissions else "state", groups="PTNUM"))
        cells = f"{time * 1e3:.1f}", f"{-2 * model.log_likelihood_:.3f}", f"{their_time * 1e3:.0f}"
        print_row(name, *cells, f"{deviance:.3f}", f"{their_time / time:.0f}x")


def steps(rows=1_000_000, count=10):
    """An EM step with four states, as a multiple of a plain chain's on the same rows."""
    rng = np.random.default_rng(0)
    x = rng.normal(2 * rng.integers(4, size=rows // 20).repeat(20))
    intervals, moves = rng.exponential(size=rows), np.full((4, 4), 0.02) + 0.92 * np.eye(4)

    def step(X, **options):
        values = {"means": [0, 2, 4, 6], "covars": 1, "startprob": [0.25] * 4}
        model = hmmrs.GaussianHMM(4, **values, tol=0, accelerate=False, **options)
        return [partial(model._with(max_iter=each).fit, X) for each in (1, 1 + count)]

    def continuous(jumps, **options):
        part = hmmrs.ContinuousTransitions(jumps / 3 * (1 - np.eye(4)), **options)
        return {"time": "t", "transitions": part}

    timed = {"x": x, "t": intervals.cumsum()}
    cases = {
        "Continuous time, 0.1 jumps an interval": step(timed, **continuous(0.1)),
        "The same with 1 jump": step(timed, **continuous(1)),
        "The same with 20 jumps": step(timed, **continuous(20)),
        "With 0.1 jumps and a covariate": step(
            timed | {"u": rng.normal(size=rows)}, **continuous(0.1, covariates=["u"])
        ),
        "Gaps of 20 steps on average": step(
            {"x": x, "t": np.ceil(20 * intervals).cumsum()}, time="t", step=1, transmat=moves
        ),
        "Second order": step(x, order=2, transmat=[moves] * 4),
        "Ends": step(x, transmat=moves, endprob=[1e-6] * 4),
    }
    print_heading(f"An EM step on {rows:,} rows", "Chain", "ms", "Times a plain chain's")
    for name, works in cases.items():
        own, plain = np.diff(in_turns(works + step(x, transmat=moves), 1))[::2] / count
        print_row(name, f"{own * 1e3:.1f}", f"{own / plain:.1f}")


SECTIONS = {each.__name__: each for each in (msm, steps)}

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for section in sys.argv[1:] or SECTIONS:
        SECTIONS[section]()
