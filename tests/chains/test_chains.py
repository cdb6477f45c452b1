"""Every kind of chain against enumeration, and against a log-space recursion on long rows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp, softmax

from chain_oracle import CHAINS, marginals, rows_of, shares

pytestmark = pytest.mark.parametrize("chain", CHAINS.values(), ids=CHAINS)


@pytest.mark.parametrize("rows", [1, 2, 7])
def test_inference_equals_enumeration(chain, rows):
    frame, model = rows_of(rows), chain.model()
    paths, joints = chain.enumerated(frame)
    assert_allclose(model.score(frame), logsumexp(joints), rtol=1e-11)
    assert_allclose(model.predict_proba(frame), marginals(paths, joints), atol=1e-11)
    score, path = model.decode(frame)
    assert_allclose([score, chain.joint(path, frame)], joints.max(), rtol=1e-11)
    states = np.eye(3)[paths]
    counts = np.einsum("p,pni,pnj->ij", shares(joints), states[:, :-1], states[:, 1:])
    assert_allclose(model.transition_counts(frame), counts, atol=1e-11)


@pytest.mark.parametrize("ahead", [0, 1, 3])
def test_filtering_equals_enumeration_without_the_later_rows(chain, ahead):
    frame = rows_of(5)
    if ahead and chain.model().transitions is not None:
        with pytest.raises(ValueError, match="covariate"):
            chain.model().filter(frame, ahead=ahead)
        return
    for row, found in enumerate(chain.model().filter(frame, ahead=ahead)):
        known = frame.assign(x=frame.x.where(frame.index <= row - ahead))
        assert_allclose(found, marginals(*chain.enumerated(known))[row], atol=1e-11)


def test_a_long_sequence_equals_the_log_space_recursion(chain):
    frame, model = rows_of(900), chain.model()
    logs = chain.forward(frame)
    scores = np.diff(logsumexp(logs, axis=1), prepend=0)
    assert_allclose(model.filter(frame), softmax(logs, axis=1), atol=1e-9)
    assert_allclose(model.score_samples(frame), scores + 0 * frame.x, atol=1e-9)
    score, path = model.decode(frame)
    best = chain.forward(frame, np.max)[-1].max()
    assert_allclose([score, chain.joint(path, frame)], best, rtol=1e-11)


def test_wild_rows_do_not_underflow(chain):
    frame = rows_of(60)
    frame.loc[[10, 11, 40], "x"] = [900, -900, 2000]
    assert_allclose(chain.model().score(frame), logsumexp(chain.forward(frame)[-1]), rtol=1e-12)


def test_sequences_are_independent(chain):
    frames, model = [rows_of(rows, seed=rows) for rows in (1, 40, 3, 17, 2, 9)], chain.model()
    expected = [logsumexp(chain.forward(frame)[-1]) for frame in frames]
    assert_allclose(model.score_sequences(frames), expected, rtol=1e-11)
    for frame, posteriors in zip(frames, model.predict_proba(frames), strict=True):
        assert_allclose(posteriors, model.predict_proba(frame), atol=1e-12)


def test_appending_rows_leaves_earlier_filtered_rows_alone(chain):
    frame, model = rows_of(30_000), chain.model(n_jobs=2)
    whole = model.filter(frame)
    for rows in (1, 65, 4097):
        assert_allclose(model.filter(frame[:rows]), whole[:rows], atol=1e-11)


def test_threads_do_not_change_a_result(chain):
    frame = rows_of(20_000)
    assert_array_equal(*(chain.model(n_jobs=n).predict_proba(frame) for n in (1, 2)))


@pytest.mark.filterwarnings("ignore:.*separated")
def test_the_objective_never_falls(chain):
    model = chain.model(max_iter=30, tol=0, accelerate=False).fit(rows_of(300), lengths=[100] * 3)
    assert model.n_iter_ == 30
    assert np.diff(model.history_).min() > -1e-8


def test_sampled_paths_follow_the_chain(chain):
    frame, model = rows_of(3).assign(x=np.nan), chain.model()
    future = frame if model.transitions else None
    drawn = [model.sample(3, seed, future=future)[1] @ [9, 3, 1] for seed in range(1000)]
    found = np.bincount(drawn, minlength=27) / 1000
    assert_allclose(found, shares(chain.enumerated(frame)[1]), atol=0.045)


def test_reordering_permutes_the_results(chain):
    frame, order = rows_of(30), [2, 0, 1]
    found = chain.model().reorder(order).predict_proba(frame)
    assert_allclose(found, chain.model().predict_proba(frame)[:, order], atol=1e-12)
