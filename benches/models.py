"""Whole fits beside statsmodels and hmmlearn, and each family's EM step beside the Gaussian's.

python benches/models.py [regressions] [whole_fits] [compat] [families] [errors]
"""

import logging
import sys
import warnings
from functools import partial

import numpy as np
import pandas as pd
from hmmlearn import hmm
from statsmodels.tsa.regime_switching.markov_regression import MarkovRegression

import hmmrs
from hmmrs.compat import hmm as compat
from timing import print_heading, print_row, seconds
from workloads import NINE, Workload

CHAIN = {"startprob": [1 / 3] * 3, "transmat": 0.85 * np.eye(3) + 0.05}

FAMILIES = [
    hmmrs.Gaussian(means=[0, 2, 4], covars=1),
    hmmrs.Poisson(rates=[1, 4, 9]),
    hmmrs.Exponential(rates=[1, 0.3, 0.1]),
    hmmrs.Gamma(means=[1, 3, 6], sds=1, zero_prob=0.05),
    hmmrs.LogNormal(log_means=[0, 1, 2], log_sds=0.5),
    hmmrs.Weibull(shapes=2, scales=[1, 3, 6]),
    hmmrs.Beta(alphas=[2, 5, 9], betas=[9, 5, 2]),
    hmmrs.StudentT(locs=[0, 2, 4], scales=1, dfs=5),
    hmmrs.VonMises(means=[-2, 0, 2], concentrations=2),
    hmmrs.NegativeBinomial(means=[1, 4, 12], dispersions=0.3),
    hmmrs.Bernoulli(probs=[0.1, 0.5, 0.9]),
    hmmrs.Binomial(10, probs=[0.1, 0.5, 0.9]),
    hmmrs.Multinomial(10, probs=0.4 * np.eye(3) + 0.2),
]


def regressions():
    print_heading(
        "Switching regression, default fits",
        "Rows",
        "Transitions",
        "hmmrs ms",
        "statsmodels ms",
        "Ratio",
        "Gain in log-likelihood",
    )
    for rows in (250, 2500, 25_000):
        for varying in (False, True):
            frame = simulated_regression(rows, varying)
            # statsmodels ties the start to the transitions, which covariate transitions cannot.
            chain = (
                {"transitions": hmmrs.LogisticTransitions(["z"])}
                if varying
                else {"startprob": "stationary"}
            )
            ours = hmmrs.HMM(2, {"y": hmmrs.Regression(covariates=["x"])}, pseudocount=0, **chain)
            drivers = np.column_stack([np.ones(rows), frame.z]) if varying else None
            theirs = MarkovRegression(
                frame.y, 2, exog=frame.x, exog_tvtp=drivers, switching_variance=True
            )
            own = seconds(lambda ours=ours, frame=frame: ours.fit(frame))
            peer = seconds(lambda theirs=theirs: theirs.fit(return_params=True))
            gain = ours.log_likelihood_ - theirs.loglike(theirs.fit(return_params=True))
            print_row(
                rows,
                "covariate" if varying else "constant",
                f"{own * 1e3:.1f}",
                f"{peer * 1e3:.0f}",
                f"**{peer / own:.0f}x**",
                f"{gain:.3f}",
            )


def simulated_regression(rows, varying):
    future = pd.DataFrame(np.random.default_rng(0).normal(size=(rows, 2)), columns=["x", "z"])
    coef = [[[0, 0], [-3, varying]], [[-2.5, -varying], [0, 0]]]
    family = hmmrs.Regression(covariates=["x"], coef=[[0, 1], [2, -0.5]], covars=[0.5, 1.5])
    truth = hmmrs.HMM(
        2, {"y": family}, startprob=[0.5, 0.5], transitions=hmmrs.LogisticTransitions(["z"], coef)
    )
    return pd.DataFrame(truth.sample(rows, 1, future=future)[0], columns=["y", "x", "z"])


def whole_fits():
    print_heading(
        "GaussianHMM(3).fit(X) on one simulated sequence",
        *(
            "Rows",
            "hmmrs ms",
            "hmmlearn default ms",
            "Nats behind",
            "hmmlearn converged ms",
            "Nats behind",
        ),
    )
    for count in (1000, 10_000, 100_000, 300_000):
        rows, cells = Workload("diag", 3, 1, 1, count).data()[0], []
        ours = hmmrs.GaussianHMM(3)
        own = seconds(lambda ours=ours, rows=rows: ours.fit(rows))
        for options in ({}, {"n_iter": 1000, "implementation": "scaling"}):
            models = []

            def fit(options=options, models=models, rows=rows):
                models.append(hmm.GaussianHMM(3, random_state=0, **options).fit(rows))

            peer = seconds(fit)
            cells += [
                f"{peer * 1e3:.0f} (**{peer / own:.0f}x**)",
                f"{ours.score(rows) - models[0].score(rows):.1f}",
            ]
        print_row(count, f"{own * 1e3:.1f}", *cells)


def compat_layer():
    print_heading(
        "hmmrs.compat.hmm: a fit of 10 iterations, initialisation included",
        "Workload",
        "ms",
        "hmmlearn ms",
        "Ratio",
    )
    for workload in (
        Workload("diag", 3, 1, 1, 300),
        NINE[2],
        Workload("diag", 3, 1, 100, 1000),
        Workload("full", 4, 4, 50, 1000),
        Workload("symbols", 8, 20, 100, 1000),
    ):
        rows, lengths = workload.data()
        name, options = (
            ("CategoricalHMM", {})
            if workload.kind == "symbols"
            else ("GaussianHMM", {"covariance_type": workload.kind})
        )

        def fit(module, name=name, options=options, workload=workload, data=(rows, lengths)):
            getattr(module, name)(workload.states, tol=-np.inf, random_state=0, **options).fit(
                *data
            )

        own, peer = (
            seconds(lambda module=module, fit=fit: fit(module)) for module in (compat, hmm)
        )
        print_row(workload.name, f"{own * 1e3:.1f}", f"{peer * 1e3:.0f}", f"**{peer / own:.0f}x**")


def families():
    print_heading("EM step of 3 states on 200,000 rows", "Family", "ns a row", "Over the Gaussian")
    times = []
    for family in FAMILIES:
        model = hmmrs.HMM(3, family, max_iter=5, tol=0, accelerate=False, **CHAIN)
        rows = model.sample(200_000, 0)[0]
        times.append(seconds(lambda model=model, rows=rows: model.fit(rows)) / 5 / len(rows) * 1e9)
        print_row(type(family).__name__, f"{times[-1]:.0f}", f"{times[-1] / times[0]:.1f}x")


def standard_errors():
    print_heading("Standard errors of 5 Gaussian states on 5,000 rows", "Free parameters", "ms")
    levels = 2 * (np.arange(5000)[:, None] // 50 % 5)
    for columns in (8, 98):
        rows = np.random.default_rng(0).normal(levels, 1, (5000, columns))
        model = hmmrs.GaussianHMM(5, startprob="stationary").fit(rows)
        print_row(model.n_parameters_, f"{seconds(partial(model.standard_errors, rows)) * 1e3:.0f}")


if __name__ == "__main__":
    logging.getLogger("hmmlearn").setLevel(logging.ERROR)
    warnings.simplefilter("ignore")
    sections = {
        "regressions": regressions,
        "whole_fits": whole_fits,
        "compat": compat_layer,
        "families": families,
        "errors": standard_errors,
    }
    for section in sys.argv[1:] or sections:
        sections[section]()
