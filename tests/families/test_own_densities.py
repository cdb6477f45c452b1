"""`hmmrs.inference` on log-densities from the caller."""

import itertools
import re
from pathlib import Path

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
@pytest.mark.parametrize("value", [[np.nan, 0, 0], np.inf, -np.inf])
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


def matrices(rows, states=3):
    found = np.random.default_rng(0).dirichlet(np.ones(states), (rows, states))
    found[2::3, 0] = np.eye(states)[-1]
    return found


@pytest.mark.parametrize("spread", [1, 900], ids=["scaled", "extended"])
def test_a_matrix_for_each_row_equals_enumeration(spread):
    logs, moves = spread * densities_of(rows_of(6)), matrices(6)
    moves[0] = np.nan
    paths = np.array(list(itertools.product(range(3), repeat=6)))
    steps = np.arange(1, 6), paths[:, :-1], paths[:, 1:]
    with np.errstate(divide="ignore"):
        joints = np.log(START[paths[:, 0]] * moves[steps].prod(1)) + logs[range(6), paths].sum(1)
    counts = np.zeros((6, 3, 3))
    np.add.at(counts, steps, np.exp(joints - logsumexp(joints))[:, None])
    found = forward_backward(logs, START, moves)
    assert_allclose(found.log_likelihood, logsumexp(joints), rtol=1e-12)
    assert_allclose(found.posteriors, marginals(paths, joints), atol=1e-9)
    assert_allclose(found.transition_counts, counts, atol=1e-9)
    score, path = viterbi(logs, START, moves)
    assert score == pytest.approx(joints.max())
    assert_array_equal(path, paths[joints.argmax()])


@pytest.mark.parametrize("states", [1, 3, 11])
@pytest.mark.parametrize("lengths", [[30_000], [1, 40, 3000] * 7])
def test_equal_matrices_give_what_one_does_on_long_data(states, lengths):
    rng = np.random.default_rng(0)
    logs, start = rng.normal(size=(sum(lengths), states)), np.full(states, 1 / states)
    one = matrices(1, states)
    plain = forward_backward(logs, start, one[0], lengths=lengths)
    each = one.repeat(len(logs), axis=0)
    score, posteriors, counts = found = forward_backward(logs, start, each, lengths=lengths)
    assert score == pytest.approx(plain.log_likelihood)
    assert_allclose(posteriors, plain.posteriors, atol=1e-9)
    assert_allclose(counts.sum(axis=0), plain.transition_counts)
    is_later = np.isin(np.arange(len(logs)), np.cumsum([0, *lengths]), invert=True)
    assert_allclose(counts.sum(axis=1), posteriors * is_later[:, None], atol=1e-9)
    assert_allclose(found.start_counts, posteriors[~is_later].sum(axis=0))
    paths = (viterbi(logs, start, own, lengths=lengths)[1] for own in (each, one[0]))
    assert_array_equal(*paths)


def test_matrices_line_up_with_the_rows_as_they_were_passed():
    logs, moves = densities_of(rows_of(10)), matrices(10)
    split = forward_backward(logs, START, moves, lengths=[5, 5]).transition_counts
    order = np.arange(10).reshape(2, 5).T.ravel()
    mixed = forward_backward(logs[order], START, moves[order], groups=order // 5)
    assert_allclose(mixed.transition_counts, split[order])
    listed = forward_backward([logs[:5], logs[5:]], START, [moves[:5], moves[5:]])
    assert_allclose(np.vstack(listed.transition_counts), split)
    moves[7] = moves[7].T
    with pytest.raises(ValueError, match="transmat into sequence 1, row 2"):
        viterbi(logs, START, moves, lengths=[5, 5])
    with pytest.raises(ValueError, match=r"expected \(3, 3\), or \(10, 3, 3\)"):
        viterbi(logs, START, moves[1:])


@pytest.mark.parametrize("shape", [(3, 3), (7, 3, 3)])
def test_the_manuals_autograd_function_passes_gradcheck(shape):
    torch = pytest.importorskip("torch")
    page = (Path(__file__).parents[2] / "docs" / "own-densities.md").read_text(encoding="utf-8")
    exec(re.search(r"^```py\n(.*?)^```", page, re.M | re.S)[1], names := {})
    torch.manual_seed(0)
    inputs = [
        torch.randn(own, dtype=torch.double, requires_grad=True) for own in [(7, 3), 3, shape]
    ]

    def score(logs, start, moves):
        return names["LogLikelihood"].apply(
            logs, start.log_softmax(-1), moves.log_softmax(-1), [4, 3]
        )

    assert torch.autograd.gradcheck(score, inputs)


@pytest.mark.parametrize("form", [np.array, lambda logs: dict(zip("abc", logs.T, strict=True))])
def test_a_row_of_nan_is_missing(form):
    logs, zeros = densities_of(rows_of(6)), densities_of(rows_of(6))
    logs[[0, 4]], zeros[[0, 4]] = np.nan, 0
    for ask in (forward_backward, viterbi):
        found, expected = ask(form(logs), START, MOVES), ask(zeros, START, MOVES)
        assert found[0] == expected[0]
        assert_array_equal(found[1], expected[1])
    assert np.isnan(logs[4]).all()
