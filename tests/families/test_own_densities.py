"""`hmmrs.inference` on log-densities from the caller."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp

from chain_oracle import CHAINS, MOVES, START, densities_of, marginals, rows_of
from hmmrs.inference import forward_backward, viterbi

PLAIN = CHAINS["constant"]


@pytest.mark.parametrize("offset", [0, -1e6, 1e4])
def test_results_equal_enumeration_at_any_offset(offset):
    frame = rows_of(6)
    paths, joints = PLAIN.enumerated(frame)
    found = forward_backward(densities_of(frame) + offset, START, MOVES)
    assert_allclose(found.log_likelihood, logsumexp(joints) + 6 * offset, rtol=1e-12)
    assert_allclose(found.posteriors, marginals(paths, joints), atol=1e-9)
    assert_allclose(found.transition_counts, PLAIN.model().transition_counts(frame), atol=1e-8)
    score, path = viterbi(densities_of(frame) + offset, START, MOVES)
    assert_allclose(score, joints.max() + 6 * offset, rtol=1e-12)
    assert_array_equal(path, paths[joints.argmax()])


def test_sequences_may_be_listed_split_or_interleaved():
    logs = densities_of(rows_of(10))
    halves = [forward_backward(half, START, MOVES).posteriors for half in (logs[:5], logs[5:])]
    assert_allclose(forward_backward([logs[:5], logs[5:]], START, MOVES).posteriors, halves)
    split = forward_backward(logs, START, MOVES, lengths=[5, 5]).posteriors
    assert_allclose(split, np.vstack(halves))
    order = np.arange(10).reshape(2, 5).T.ravel()
    mixed = forward_backward(logs[order], START, MOVES, groups=order // 5).posteriors
    assert_allclose(mixed, split[order])


def test_minus_infinity_rules_a_state_out():
    logs = np.zeros((4, 3))
    logs[2, :2] = -np.inf
    assert_array_equal(forward_backward(logs, START, MOVES).posteriors[2], [0, 0, 1])
    assert viterbi(logs, START, MOVES)[1][2] == 2


@pytest.mark.parametrize("call", [forward_backward, viterbi])
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_a_bad_or_impossible_row_is_named(call, value):
    logs = np.zeros((6, 3))
    logs[4] = value
    with pytest.raises(ValueError, match="row 4"):
        call(logs, START, MOVES)


@pytest.mark.parametrize(
    ("shape", "transmat", "message"),
    [((3, 8), MOVES, "log.densities"), ((8, 3), MOVES.T, "transmat"), ((8, 3), [[1]], "transmat")],
)
def test_mismatched_arguments_are_named(shape, transmat, message):
    with pytest.raises(ValueError, match=message):
        forward_backward(np.zeros(shape), START, transmat)
