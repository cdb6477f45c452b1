"""Over random models, data and options, a fit gives a usable model."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import hmmrs
import oracle


def pick(rng, *choices):
    return choices[rng.integers(len(choices))]


def random_rows(rng, rows, preset):
    width = 1 if preset is hmmrs.CategoricalHMM else pick(rng, 1, 1, 2, 5)
    levels = rng.normal(0, pick(rng, 0, 1, 30), (3, width))
    X, _ = oracle.regimes(rng, rows, levels, pick(rng, 0, 1, 1, 1), stay=pick(rng, 1, 5, 50))
    X[rng.integers(rows)] *= pick(rng, 1, 1, 1000)
    if preset is hmmrs.GaussianHMM:
        X = X.round(pick(rng, 0, 1, 12)) * pick(rng, 1, 1, 1e-8, 1e8) + pick(rng, 0, 0, 1e6)
    else:
        X = abs(X).round()
    return np.vstack([X[:1], oracle.with_gaps(rng, X[1:], pick(rng, 0, 0, 0.2, 0.9))])


def random_options(rng, states):
    mask = np.eye(states, dtype=bool) | (rng.random((states, states)) < 0.5)
    chains = [{}, {}, {"startprob": "stationary"}]
    chains += [{"topology": topology} for topology in ("linear", "left-right", mask)]
    chains += [{"transmat": oracle.random_chain(rng, states, "sparse")[1], "fixed": ["transmat"]}]
    return pick(rng, *chains) | {
        "pseudocount": pick(rng, "auto", 0, 1),
        "stickiness": pick(rng, 0, 0, 10),
        "n_init": pick(rng, "auto", 1, 3),
        "max_iter": pick(rng, 0, 1, 30, 100),
        "accelerate": pick(rng, True, True, False),
        "param_tol": pick(rng, None, 1e-3),
    }


@pytest.mark.filterwarnings("ignore:the fit reached max_iter")
@pytest.mark.filterwarnings("ignore:.*far from all its other values")
@pytest.mark.parametrize("seed", range(120))
def test_a_fit_is_usable(seed):
    rng = np.random.default_rng(seed)
    preset = pick(rng, hmmrs.GaussianHMM, hmmrs.GaussianHMM, hmmrs.PoissonHMM, hmmrs.CategoricalHMM)
    states = pick(rng, 1, 2, 3, 5, 10)
    lengths = rng.integers(1, pick(rng, 2, 10, 100), pick(rng, 1, 2, 11))
    X, options = random_rows(rng, lengths.sum(), preset), random_options(rng, states)
    if preset is hmmrs.GaussianHMM:
        options["covariance_type"] = pick(rng, *oracle.COVARIANCE_TYPES)
    weights = pick(rng, np.ones(len(lengths)), rng.uniform(0.1, 5, len(lengths)))
    model = preset(states, random_state=seed, **options)
    named = str(options.get("topology"))
    reach = {"linear": states, "left-right": min(states, 2)}.get(named, 1)
    if states > min(len(X), np.isfinite(X).sum()) or lengths.max() < reach:
        with pytest.raises(ValueError, match="use fewer states"):
            model.fit(X, lengths=lengths, sample_weight=weights)
        return
    model.fit(X, lengths=lengths, sample_weight=weights)

    scores = model.score_sequences(X, lengths=lengths)
    assert np.isfinite(scores).all()
    assert_allclose(weights @ scores, model.log_likelihood_, rtol=1e-8, atol=1e-8)
    assert np.all(np.diff(model.history_) >= -1e-10 * (1 + abs(model.history_[1:])))
    assert_allclose(model.predict_proba(X, lengths=lengths).sum(axis=1), 1)
    assert model.decode(X, lengths=lengths)[0] <= scores.sum() + 1e-8 * (1 + abs(scores.sum()))
    assert np.isfinite(model.sample(5, random_state=0)[0]).all()

    # The fitted values pass the checks on given ones.
    kept = {name: getattr(model, name, None) for name in ("covariance_type", "symbols_")}
    kept = {name.rstrip("_"): value for name, value in kept.items() if value is not None}
    assert_allclose(preset(**model.parameters_, **kept).score_sequences(X, lengths=lengths), scores)
