"""A long batch, which is swept, leaves a stream as its rows do a few at a time."""

import pickle
import signal

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import hmmrs
from chain_oracle import CHAINS, MEANS, MOVES, START, rows_of

ROWS = 9000
COEF = np.random.default_rng(0).normal(0, 0.4, (3, 1, 4))
LEFT_RIGHT = [[0.999, 0.001, 0], [0, 0.999, 0.001], [0, 0, 1]]
STICKY = 0.9997 * np.eye(3) + 0.0001


def model_of(family, transmat=MOVES, startprob=START):
    return hmmrs.HMM(3, {"x": family}, startprob=startprob, transmat=transmat)


def gaussian(scale=1):
    return hmmrs.Gaussian(means=MEANS * scale, covars=np.ones(3))


def cases():
    frame = rows_of(ROWS)
    yield from ((name, (chain.model(), frame)) for name, chain in CHAINS.items())
    lagged = hmmrs.Regression(2, ["u"], coef=COEF, covars=[1, 2, 0.5])
    yield "lags", (model_of(lagged), frame)
    yield "left-right", (model_of(gaussian(), LEFT_RIGHT, [1, 0, 0]), frame)
    yield "periodic", (model_of(gaussian(), np.roll(np.eye(3), 1, axis=1), [1, 0, 0]), frame)
    yield "slow to forget", (model_of(gaussian(0.3), STICKY), frame)
    yield "far apart", (model_of(gaussian(40)), frame.assign(x=frame.x * 40))
    cycle = CHAINS["sparse"].arguments["transmat"]
    yield "far apart and sparse", (model_of(gaussian(40), cycle), frame.assign(x=frame.x * 40))
    for name, gap in {"early gap": slice(290, 900), "late gap": slice(ROWS - 700, ROWS)}.items():
        hidden = frame.assign(x=frame.x.mask(frame.index.isin(frame.index[gap])))
        yield name, (model_of(gaussian(), STICKY), hidden)
    # Many paths tie, and each symbol rules out a state.
    table = (1 - np.eye(3)) / 2
    symbols = model_of(hmmrs.Categorical(emissionprob=table), 0.7 * np.eye(3) + 0.1, [1, 0, 0])
    yield "ties", (symbols, frame.assign(x=symbols.sample(ROWS, 0)[0][:, 0]))


CASES = dict(cases())


def stored_paths(stream, folder):
    """Return the end of its file, which holds the recent rows and the tree of best paths."""
    stream.save(folder / "stream.hmm")
    saved = (folder / "stream.hmm").read_bytes()
    return saved[saved.rindex(b"recent") :]


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize(("first", "lag"), [(0, None), (1, None), (301, None), (301, 6)])
def test_a_long_batch_equals_short_ones(name, first, lag, tmp_path):
    model, frame = CASES[name]
    whole, pieces = model.stream(lag), model.stream(lag)
    whole.extend(frame[:first])
    found = whole.extend(frame[first:])
    expected = np.vstack([pieces.extend(frame[at : at + 200]) for at in range(0, ROWS, 200)])
    assert_allclose(found, expected[first:], atol=1e-11)
    assert_allclose(found, model.filter(frame)[first:], atol=1e-10)
    assert_allclose(whole.log_likelihood, pieces.log_likelihood, rtol=1e-12)
    assert_allclose(whole.last_score, pieces.last_score, rtol=1e-11)
    assert stored_paths(whole, tmp_path) == stored_paths(pieces, tmp_path)
    if lag is None:
        assert_array_equal([*whole.decided(), *whole.flush()], model.predict(frame))


@pytest.mark.parametrize("name", ["constant", "lags", "poisson-stays"])
def test_batches_follow_each_other_and_a_flush(name):
    model, frame = CASES[name]
    whole, pieces = model.stream(), model.stream()
    for first in range(0, ROWS, 3000):
        whole.extend(frame[first : first + 3000])
        for at in range(first, first + 3000, 200):
            pieces.extend(frame[at : at + 200])
        take = hmmrs.Stream.flush if first == 3000 else hmmrs.Stream.decided
        assert_array_equal(take(whole), take(pieces))
    future = frame[:3][["u"]] if name == "lags" else None
    assert_allclose(
        whole.forecast(3, future=future).state_proba,
        model.forecast(frame, 3, future=future).state_proba,
        atol=1e-11,
    )


@pytest.mark.parametrize("first", [0, 5])
def test_a_state_too_unlikely_for_a_float_can_come_back(first):
    x = np.repeat([MEANS[0], MEANS[2]], [1000, 1001])
    frame = pd.DataFrame({"x": x})
    family = hmmrs.Gaussian(means=[MEANS[0], 30, MEANS[2]], covars=np.ones(3))
    stream = model_of(family, np.eye(3)).stream()
    stream.extend(frame[:first])
    assert stream.extend(frame[first:1000])[-1, 2] == 0
    stream.extend(frame[1000:])
    logs = np.log(START) + stats.norm.logpdf(x[:, None], [MEANS[0], 30, MEANS[2]]).sum(axis=0)
    assert_allclose(stream.log_likelihood, special.logsumexp(logs), rtol=1e-12)
    assert_array_equal(stream.flush(), np.full(len(x), logs.argmax()))


@pytest.mark.parametrize("row", [10, 30, 700, 2009])
@pytest.mark.parametrize("bad", [2, 7], ids=["impossible", "unknown"])
def test_a_refused_row_is_named_and_changes_nothing(row, bad):
    table = [[0.7, 0.3, 0], [0.2, 0.8, 0], [0.5, 0.5, 0]]
    model = hmmrs.CategoricalHMM(startprob=START, transmat=MOVES, emissionprob=table)
    X, stream = model.sample(2010, 0)[0], model.stream()
    stream.extend(X[:10])
    before, X[row] = pickle.dumps(stream), bad
    with pytest.raises(ValueError, match=rf"row {row}\b"):
        stream.extend(X[10:])
    assert pickle.dumps(stream) == before


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs an interval timer")
def test_an_interrupt_while_decoding_changes_nothing():
    states = 64
    model = hmmrs.GaussianHMM(
        means=np.arange(states),
        covars=1,
        startprob=np.full(states, 1 / states),
        transmat=0.5 * np.eye(states) + 0.5 / states,
    )
    X, stream = model.sample(100_000, 0)[0], model.stream(lag=3)
    stream.extend(X[:10])
    before = pickle.dumps(stream)
    handler = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.06)
        with pytest.raises(KeyboardInterrupt):
            stream.extend(X)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, handler)
    assert pickle.dumps(stream) == before


def test_a_batch_of_numbers_and_words_is_read_whole():
    rng = np.random.default_rng(0)
    rows = np.column_stack([rng.normal(size=(600, 2)), rng.choice([10, 20], 600)])
    emissions = {(0, 1): hmmrs.Gaussian(), 2: hmmrs.Categorical()}
    model = hmmrs.HMM(2, emissions).fit(rows)
    assert_allclose(model.stream().extend(rows), model.filter(rows), atol=1e-12)
