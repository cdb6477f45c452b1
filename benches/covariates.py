"""Times the GLM-HMM beside dynamax, and the multivariate t beside the full Gaussian.

python benches/covariates.py [section ...]
"""

import sys
import time
import warnings
from functools import partial

import numpy as np

import hmmrs
from timing import in_turns, print_heading, print_row, seconds

COVARIATES = [1, 2, 3, 4]
CHAIN = {"startprob": np.full(3, 1 / 3), "transmat": 0.02 + 0.94 * np.eye(3)}


def glm_hmm(coef=None, **options):
    family = hmmrs.Bernoulli(covariates=COVARIATES, probs_coef=coef)
    return hmmrs.HMM(3, family, **options)


def dynamax_fit(X, sessions, coef, bits):
    """Return a function that takes so many compiled EM steps from `coef`, and gives our model."""
    import jax
    from dynamax.hidden_markov_model import LogisticRegressionHMM

    with jax.enable_x64(bits == 64):
        # Its default prior on the slopes is so wide that it does nothing.
        model, batch = (
            LogisticRegressionHMM(3, len(COVARIATES)),
            X.reshape(sessions, -1, X.shape[1]),
        )
        values = [*CHAIN.values(), coef[:, 1:], coef[:, 0], batch[..., 0], batch[..., 1:]]
        *values, choices, inputs = map(jax.numpy.asarray, values)
        first, props = model.initialize(jax.random.PRNGKey(0), "prior", *values)
        state = model.initialize_m_step_state(first, props)

    @jax.jit
    def em_step(params, state):
        statistics, _ = jax.vmap(model.e_step, (None, 0, 0))(params, choices, inputs)
        return model.m_step(params, props, statistics, state)

    def fit(steps):
        with jax.enable_x64(bits == 64):
            params, own = first, state
            for _ in range(steps):
                params, own = em_step(params, own)
            (start,), (moves,), (slopes, biases) = jax.tree.map(np.asarray, params)
        return glm_hmm(np.column_stack([biases, slopes]), startprob=start, transmat=moves)

    return fit


def glm(rows=200_000, sessions=200, steps=50):
    """A Bernoulli GLM-HMM with 3 states and 4 covariates, from one start."""
    rng = np.random.default_rng(0)
    coef = rng.normal(0, 1.5, (3, 5))
    X = glm_hmm(coef, **CHAIN).sample(rows, 0, future=rng.normal(size=(rows, 4)))[0]
    start, split = coef + rng.normal(0, 0.5, coef.shape), {"lengths": [rows // sessions] * sessions}
    own = glm_hmm(start, **CHAIN, max_iter=20, tol=0, accelerate=False)
    step = seconds(partial(own.fit, X, **split)) / 20
    whole = glm_hmm()
    took = seconds(partial(whole.fit, X, **split))
    title = f"A GLM-HMM of {rows:,} rows. Ours is a default fit, and dynamax takes {steps} steps"
    print_heading(title, "Library", "EM step ms", "Ratio", "Whole fit s", "Log-likelihood")
    print_row("hmmrs", f"{step * 1e3:.2f}", "", f"{took:.2f}", f"{whole.log_likelihood_:.2f}")
    for bits in (32, 64):
        fit = dynamax_fit(X, sessions, start, bits)
        fit(1)
        began = time.perf_counter()
        score, took = fit(steps).score(X, **split), time.perf_counter() - began
        cells = f"{took / steps * 1e3:.0f}", f"{took / steps / step:.0f}x", f"{took:.1f}"
        print_row(f"dynamax, {bits} bits", *cells, f"{score:.2f}")


def tails(steps=20):
    """An EM step with 3 states."""
    print_heading(
        "An EM step of the multivariate t",
        "Rows x columns",
        "Gaps",
        "ms",
        "Times a full Gaussian's",
    )
    for rows, width, gaps in [(5000, 20, 0), (5000, 20, 0.05), (200_000, 4, 0), (200_000, 4, 0.1)]:
        rng = np.random.default_rng(0)
        locs, scales = (
            rng.normal(size=(3, width)),
            [size * (np.eye(width) + 0.4) for size in (1, 2, 4)],
        )
        heavy = hmmrs.StudentT(covariance_type="full", locs=locs, scales=scales, dfs=[4, 6, 9])
        X = hmmrs.HMM(3, heavy, **CHAIN).sample(rows, 0)[0]
        X[rng.random(X.shape) < gaps] = np.nan
        families = heavy, hmmrs.Gaussian("full", means=locs, covars=scales)
        models = [
            hmmrs.HMM(3, each, **CHAIN, max_iter=steps, tol=0, accelerate=False)
            for each in families
        ]
        own, plain = in_turns([partial(model.fit, X) for model in models])
        print_row(
            f"{rows:,} x {width}", f"{gaps:.0%}", f"{own / steps * 1e3:.2f}", f"{own / plain:.2f}"
        )


SECTIONS = {each.__name__: each for each in (glm, tails)}

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for section in sys.argv[1:] or SECTIONS:
        SECTIONS[section]()
