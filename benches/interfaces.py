"""Times every public call, for every kind of model, and each way in.

    python benches/interfaces.py [rows ...]

The engine reads a NumPy array in place, so other containers are shown by what they add to that.
"""

import functools
import sys
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa

import hmmrs
from custom import Normal
from timing import print_heading, print_row, seconds
from workloads import Workload

CONTAINERS = {
    "list": lambda rows: rows.tolist(),
    "pandas": lambda rows: pd.DataFrame(rows).add_prefix("x"),
    "Polars": pl.DataFrame,
    "PyArrow": lambda rows: pa.table(
        {f"x{at}": np.array(column) for at, column in enumerate(rows.T)}
    ),
}


def briefly(model, **options):
    return model._with(max_iter=10, tol=0, accelerate=False, **options)


CALLS = {
    "fit, 10 steps": lambda model, X: briefly(model).fit(X),
    **{
        f"fit, 10 {name} steps": lambda model, X, name=name: briefly(model, algorithm=name).fit(X)
        for name in ("viterbi", "variational")
    },
    **{
        name: lambda model, X, name=name: getattr(model, name)(X)
        for name in (
            *("score", "score_sequences", "score_samples", "predict", "predict_proba", "filter"),
            *(
                "bic",
                "transition_counts",
                "residuals",
                "log_densities",
                "standard_errors",
                "intervals",
            ),
        )
    },
    "filter, ahead": lambda model, X: model.filter(X, 1),
    "decode, limits": lambda model, X: model.decode(X, min_duration=3),
    "decode_nbest": lambda model, X: model.decode_nbest(X, 3),
    "sample_paths": lambda model, X: model.sample_paths(X, 3),
    "reach_proba": lambda model, X: model.reach_proba(X, 0, 5),
    "time_to": lambda model, X: model.time_to(X, 1),
    "time_to, quantiles": lambda model, X: model.time_to(X, 1, [0.05, 0.95]),
    "forecast": lambda model, X: model.forecast(X, 5).state_proba,
    "stream.extend": lambda model, X: model.stream().extend(X),
    "streams.update": lambda model, X: model.streams().update(np.arange(len(X)) % 10_000, X),
    "fit_each, 10 steps": lambda model, X: hmmrs.fit_each(
        briefly(model), X, lengths=np.bincount(np.arange(len(X)) // 1000)
    ),
    "walk_forward, 10 steps": lambda model, X: hmmrs.walk_forward(
        briefly(model), X, window=len(X) // 2, every=len(X) // 10
    ),
    "partial_fit, first and second": lambda model, X: briefly(model).partial_fit(X).partial_fit(X),
    "align_to": lambda model, X: model._with().align_to(model),
    "transform, pandas": lambda model, X: model._with().set_output(transform="pandas").transform(X),
    "sample": lambda model, X: model.sample(len(X)),
}


def models(count):
    """Yield each kind of model with given values, and rows drawn from it."""
    for kind, width in (
        ("diag", 1),
        ("full", 3),
        ("symbols", 6),
        ("poisson", 1),
        ("gmm", 2),
        ("ar", 2),
    ):
        workload = Workload(kind, 3, width, 1, count)
        yield kind, workload.model(), workload.data()[0]
    chain = {"startprob": [0.5, 0.5], "transmat": [[0.9, 0.1], [0.1, 0.9]]}
    heavy = hmmrs.StudentT(
        covariance_type="full", locs=[[0, 0, 0], [2, 1, 0]], scales=[np.eye(3) + 1] * 2, dfs=[4, 8]
    )
    centred = hmmrs.Regression(2, centred=True, coef=[[0, 0.5, -0.2], [3, 0.3, 0.1]], covars=1)
    for kind, family in (("multivariate t", heavy), ("Hamilton", centred)):
        model = hmmrs.HMM(2, family, **chain)
        yield kind, model, model.sample(count, 0)[0]
    family = hmmrs.Gaussian(means=[0, 2], covars=1)
    stays = hmmrs.HMM(
        2,
        family,
        startprob=[0.5, 0.5],
        transmat=1 - np.eye(2),
        durations=hmmrs.Poisson(rates=[5, 9]),
    )
    yield "semi-Markov", stays, stays.sample(count, 0)[0]
    for kind, own in (
        ("CustomFamily", Normal(np.array([0.0, 2]), np.ones(2))),
        ("Distribution", hmmrs.Distribution("gumbel_r", loc=[0, 2], scale=1)),
        ("LogDensities", hmmrs.LogDensities()),
    ):
        rows = stays.sample(count, 0)[0]
        model = hmmrs.HMM(2, own, startprob=[0.5, 0.5], transmat=0.1 + 0.8 * np.eye(2))
        yield kind, model, stays.log_densities(rows) if kind == "LogDensities" else rows
    logistic = hmmrs.LogisticTransitions([1], [[[0, 0], [-2, 1]], [[-2, -1], [0, 0]]])
    driven = hmmrs.HMM(2, family, startprob=[0.5, 0.5], transitions=logistic)
    yield (
        "covariates",
        driven,
        driven.sample(count, 0, future=np.random.default_rng(0).normal(size=count))[0],
    )
    heat = np.random.default_rng(0).normal(size=count)
    lasting = stays._with(
        durations=hmmrs.Poisson(covariates=[1], rates_coef=[[1.6, 0.2], [2.2, -0.2]])
    )
    yield "stays on covariates", lasting, lasting.sample(count, 0, future=heat)[0]
    plain = hmmrs.HMM(2, family, startprob=[0.5, 0.5], transmat=[[0.9, 0.1], [0.2, 0.8]])
    started = plain._with(startprob=hmmrs.LogisticStart([1], [[0, 0], [0.5, 1]]))
    yield "start on covariates", started, started.sample(count, 0, future=heat)[0]
    rows, rng = plain.sample(count, 0)[0], np.random.default_rng(0)
    yield "ends", plain._with(endprob=[1e-6, 2e-6]), rows
    yield "order 2", plain._with(order=2, transmat=[plain.transmat, [[0.7, 0.3], [0.1, 0.9]]]), rows
    steps = rng.choice([1, 1000], count, p=[0.99, 0.01]).cumsum()
    yield "outages", plain._with(time=1, step=1), np.column_stack([rows, steps])
    rates = hmmrs.ContinuousTransitions([[0, 0.1], [0.2, 0]])
    times = rng.exponential(1, count).cumsum()
    continuous = plain._with(time=1, transmat=None, transitions=rates)
    yield "continuous", continuous, np.column_stack([rows, times])
    rng = np.random.default_rng(0)
    inputs = {1: rng.normal(size=count), "tries": rng.integers(5, 20, count)}
    for kind, family in {
        "GLM-HMM": hmmrs.Bernoulli(covariates=[1], probs_coef=[[-1, 1], [1, -1]]),
        "linked gamma": hmmrs.Gamma(covariates=[1], means_coef=[[0, 0.2], [1, 0.1]], sds=1),
        "logit symbols": hmmrs.Categorical(
            covariates=[1],
            emissionprob_coef=[[[0, 0], [-1, 1], [-2, 0]], [[0, 0], [1, 0], [2, 1]]],
        ),
        "ridge": hmmrs.Poisson(covariates=[1], rates_coef=[[0, 0.3], [2, 0.1]], ridge=1),
        "trials": hmmrs.Binomial("tries", probs=[0.2, 0.6]),
        "extra zeros": hmmrs.Poisson(rates=[2, 9], zero_prob=0.2),
        "ones": hmmrs.Beta(alphas=[2, 9], betas=4, one_prob=0.1),
    }.items():
        future = next((inputs[key] for key in family._covariates()), None)
        model = hmmrs.HMM(2, family, startprob=[0.5, 0.5], transmat=[[0.9, 0.1], [0.1, 0.9]])
        yield kind, model, model.sample(count, 0, future=future)[0]


def timed(call, model, X):
    """Return the seconds of a call, or NaN if the model refuses it."""
    try:
        return seconds(lambda: call(model, X), 0.03)
    except ValueError:
        return np.nan


def survey(count):
    cases = list(models(count))
    print_heading(f"{count:,} rows in NumPy: ms", "Call", *(kind for kind, _, _ in cases))
    for name, call in CALLS.items():
        times = [timed(call, model, rows) for _, model, rows in cases]
        print_row(name, *("" if np.isnan(time) else f"{time * 1e3:.3g}" for time in times))
    print_heading(
        f"{count:,} rows: ms that a container adds to score",
        "Container",
        *(kind for kind, _, _ in cases),
    )
    bare = [timed(CALLS["score"], model, rows) for _, model, rows in cases]
    for name, convert in CONTAINERS.items():
        times = [timed(CALLS["score"], model, convert(rows)) for _, model, rows in cases]
        print_row(name, *(f"{added * 1e3:.2g}" for added in np.subtract(times, bare)))


def splits(count):
    print_heading(f"{count:,} rows in 100-row sequences: ms to score", "Way in", "ms")
    model, words = (
        Workload("symbols", 3, 6, 1, 1).model(),
        np.array([f"word{at}" for at in range(6)]),
    )
    codes, ids = model.sample(count, 0)[0][:, 0], np.arange(count) // 100
    worded, mixed = model._with(symbols=words), np.arange(count) % (ids[-1] + 1)
    ways = {
        "array and lengths": (model, codes, {"lengths": np.bincount(ids)}),
        "list of arrays": (model, np.split(codes, ids[-1] + 1), {}),
        "list of Series": (model, list(map(pd.Series, np.split(codes, ids[-1] + 1))), {}),
        "pandas groups": (model, pd.DataFrame({"x": codes, "id": ids}), {"groups": "id"}),
        "pandas interleaved groups": (
            model,
            pd.DataFrame({"x": codes, "id": mixed}),
            {"groups": "id"},
        ),
        "pandas text groups": (
            model,
            pd.DataFrame({"x": codes, "id": ids.astype(str)}),
            {"groups": "id"},
        ),
        "Polars text groups": (
            model,
            pl.DataFrame({"x": codes, "id": ids.astype(str)}),
            {"groups": "id"},
        ),
        "pandas nullable": (model, pd.Series(codes, dtype="Int64").mask(ids % 9 == 0), {}),
        "pandas categorical": (worded, pd.Series(words[codes], dtype="category"), {}),
        "pandas text": (worded, pd.Series(words[codes]), {}),
        "Polars text": (worded, pl.Series(words[codes]), {}),
        "NumPy text": (worded, words[codes], {}),
        "list of words": (worded, words[codes].tolist(), {}),
    }
    print_scores(ways)


def print_scores(ways):
    for name, (each, X, options) in ways.items():
        time = seconds(functools.partial(each.score, X, **options), 0.1)
        print_row(name, f"{time * 1e3:.3g}")


def stamps(count):
    print_heading(f"{count:,} rows with time stamps: ms to score", "Way in", "ms")
    plain, rng = Workload("diag", 3, 1, 1, 1).model(), np.random.default_rng(0)
    minutes = pd.date_range("2024", periods=count, freq="min")
    frame = pd.DataFrame({"x": plain.sample(count, 0)[0][:, 0], "t": minutes})
    zoned = frame.assign(t=minutes.tz_localize("UTC").tz_convert("Europe/Berlin"))
    grid = plain._with(time="t", step="1min")

    def apart(steps):
        return frame.assign(t=steps.cumsum().astype("M8[m]").astype("M8[s]"))

    mixed = frame.assign(id=np.arange(count) // 100).sample(frac=1, random_state=0)
    ways = {
        "no times": (plain, frame[["x"]], {}),
        "sorted, no step": (plain._with(time="t"), frame, {}),
        "sorted": (grid, frame, {}),
        "in a time zone": (grid, zoned, {}),
        "as the index": (grid, zoned.set_index("t"), {}),
        "Polars": (grid, pl.from_pandas(zoned), {}),
        "floats": (grid._with(step=0.1), frame.assign(t=np.arange(count) / 10), {}),
        "ISO text": (grid, frame.assign(t=minutes.astype(str)), {}),
        "newest first": (grid, frame[::-1], {}),
        "shuffled": (grid, frame.sample(frac=1, random_state=0), {}),
        "shuffled groups": (grid, mixed, {"groups": "id"}),
        "a tenth absent": (grid, apart(rng.geometric(0.9, count)), {}),
        "long outages": (grid, apart(rng.choice([1, 10**4], count, p=[0.999, 0.001])), {}),
    }
    print_scores(ways)


def clusters(count):
    print_heading(f"{count:,} rows in 20-row sequences: ms for two clusters", "Call", "ms")
    plain = Workload("diag", 3, 1, 1, 1).model()
    restless = plain._with(transmat=np.full((3, 3), 1 / 3))
    mixture = hmmrs.HMMMixture([plain, restless], weights=[0.7, 0.3])
    X = np.array(mixture.sample(20, 0, n_sequences=count // 20)[0])
    calls = {
        "fit": lambda: hmmrs.HMMMixture(hmmrs.GaussianHMM(3), 2).fit(X),
        "sample": lambda: mixture.sample(20, n_sequences=len(X)),
        **{
            name: functools.partial(getattr(mixture, name), X)
            for name in ("score", "score_sequences", "predict", "predict_proba", "bic")
        },
    }
    for name, call in calls.items():
        print_row(name, f"{seconds(call, 0.1) * 1e3:.3g}")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for count in map(int, sys.argv[1:] or (100, 1_000_000)):
        survey(count)
        splits(count)
        stamps(count)
        clusters(count)
