"""The n best paths, limited decoding and posterior draws, against enumeration."""

import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import hmmrs
from chain_oracle import CHAINS, START, densities_of, log, rows_of, runs, shares

every_chain = pytest.mark.parametrize("chain", CHAINS.values(), ids=CHAINS)
PLAIN = CHAINS["constant"]


@every_chain
@pytest.mark.parametrize("n", [1, 12, 1000])
def test_nbest_lists_the_possible_paths_in_order(chain, n):
    frame = rows_of(5)
    joints = chain.enumerated(frame)[1]
    scores, paths = zip(*chain.model().decode_nbest(frame, n), strict=True)
    assert_allclose(scores, np.sort(joints[np.isfinite(joints)])[::-1][:n], rtol=1e-11)
    assert len(set(map(tuple, paths))) == len(paths)
    assert_allclose([chain.joint(path, frame) for path in paths[:12]], scores[:12], rtol=1e-11)


def test_nbest_of_several_sequences_ranks_their_combinations():
    frames = [rows_of(3), rows_of(2, seed=1)]
    totals = np.add.outer(*(PLAIN.enumerated(frame)[1] for frame in frames))
    found = PLAIN.model().decode_nbest(frames, 20)
    assert_allclose([score for score, _ in found], np.sort(totals, axis=None)[::-1][:20])
    assert_allclose(sum(map(PLAIN.joint, found[-1][1], frames)), found[-1][0])


@pytest.mark.parametrize("name", ["constant", "sparse", "logistic"])
def test_nbest_of_a_long_sequence_equals_list_viterbi(name):
    chain, frame, n = CHAINS[name], rows_of(400), 40
    densities, best = densities_of(frame), np.full((n, 3), -np.inf)
    best[0] = log(START) + densities[0]
    for moves, density in zip(log(chain.matrices(frame))[1:], densities[1:], strict=True):
        best = -np.sort(-(best[:, :, None] + moves).reshape(-1, 3), axis=0)[:n] + density
    scores, paths = zip(*chain.model().decode_nbest(frame, n), strict=True)
    assert_allclose(scores, np.sort(best, axis=None)[::-1][:n], rtol=1e-12)
    assert_allclose([chain.joint(path, frame) for path in paths], scores, rtol=1e-12)
    assert len(set(map(tuple, paths))) == n


def obeys(stays, min_duration, max_duration, min_gap):
    ends = list(itertools.accumulate(rows for _, rows in stays))
    last_end = {}
    for (state, rows), end in zip(stays, ends, strict=True):
        is_cut = end in (ends[0], ends[-1])
        if rows > max_duration.get(state, rows):
            return False
        if rows < min_duration.get(state, 0) and not is_cut:
            return False
        if end - rows - last_end.get(state, -np.inf) < min_gap.get(state, 0):
            return False
        last_end[state] = end
    return True


@every_chain
def test_limited_decoding_is_the_best_path_that_obeys(chain):
    frame, model, rng = rows_of(7), chain.model(), np.random.default_rng(0)
    frame["x"] = [2, -1, 2, np.nan, 0.5, -2, 3]
    paths, joints = chain.enumerated(frame)
    ranked = [(joints[at], runs(paths[at].tolist())) for at in np.argsort(-joints)]

    def some(low, high):
        return {state: int(rng.integers(low, high)) for state in range(3) if rng.random() < 0.6}

    for _ in range(25):
        limits = {"min_duration": some(1, 4), "max_duration": some(3, 5), "min_gap": some(0, 6)}
        best = next(joint for joint, stays in ranked if obeys(stays, **limits))
        score, path = model.decode(frame, **limits)
        assert obeys(runs(path), **limits)
        assert_allclose([score, chain.joint(path, frame)], best, rtol=1e-11)


def test_limits_go_by_label_or_apply_to_every_state():
    frame, model = rows_of(300), PLAIN.model(state_names=["low", "mid", "high"])
    assert min(rows for _, rows in runs(model.decode(frame, min_duration=8)[1])[1:-1]) == 8
    path = model.decode(frame, max_duration={"high": 2})[1]
    assert max(rows for state, rows in runs(path) if state == "high") == 2


@pytest.mark.parametrize(
    ("limits", "message"),
    [
        ({"max_duration": 1, "min_gap": 5}, "limits"),
        ({"min_duration": 4, "max_duration": 3}, "max_duration"),
        ({"max_duration": 0}, "max_duration"),
        ({"min_duration": {7: 2}}, "min_duration names 7"),
        ({"min_gap": -1}, "min_gap"),
    ],
)
def test_limits_that_cannot_be_met_are_an_error(limits, message):
    with pytest.raises(ValueError, match=message):
        PLAIN.model().decode(rows_of(10), **limits)


def test_a_minimum_longer_than_the_rows_allows_only_the_two_edge_runs():
    assert len(runs(PLAIN.model().decode(rows_of(40), min_duration=10**9)[1])) <= 2


@every_chain
def test_drawn_paths_follow_the_posterior(chain):
    frame, draws = rows_of(4), 40_000
    expected = draws * shares(chain.enumerated(frame)[1])
    paths = chain.model().sample_paths(frame, draws, random_state=0)
    counts = np.bincount(paths @ [27, 9, 3, 1], minlength=81)
    assert not counts[expected == 0].any()
    common = expected > 5
    chi_square = ((counts - expected)[common] ** 2 / expected[common]).sum()
    assert stats.chi2.sf(chi_square, common.sum()) > 1e-4


def test_long_draws_read_each_rows_covariates():
    model, frame = CHAINS["logistic"].model(), rows_of(300)
    paths = model.sample_paths(frame, 4000, random_state=0)
    assert_allclose(np.eye(3)[paths].mean(axis=0), model.predict_proba(frame), atol=0.04)


def test_draws_pass_through_states_too_unlikely_for_a_float():
    # The last row rules out state 0, and the others put states 1 and 2 thousands of nats below it.
    table = [[1, 0], [1e-200, 1], [1e-200, 1]]
    moves = [[1, 0, 0], [0, 0.7, 0.3], [0, 0.3, 0.7]]
    model = hmmrs.CategoricalHMM(startprob=[0.6, 0.3, 0.1], transmat=moves, emissionprob=table)
    paths = model.sample_paths([0] * 7 + [1], 20_000, random_state=0)
    expected = [[0, 0.75, 0.25] @ np.linalg.matrix_power(moves, row) for row in range(8)]
    assert_allclose(np.eye(3)[paths].mean(axis=0), expected, atol=0.015)


def test_draws_are_seeded_and_line_up_with_interleaved_rows():
    frame = pd.DataFrame({"x": [-30, 30, -30, 30, 0.5, 0.5], "id": list("ababab")})
    first, again, other = (
        PLAIN.model().sample_paths(frame, 50, groups="id", random_state=seed) for seed in (1, 1, 2)
    )
    assert_array_equal(first[:, :4], [[0, 2, 0, 2]] * 50)
    assert_array_equal(first, again)
    assert not np.array_equal(first, other)


def test_limits_too_large_to_decode_are_refused():
    model = hmmrs.GaussianHMM(means=[0, 1], covars=1, startprob=[1, 0], transmat=[[0.5, 0.5]] * 2)
    with pytest.raises(ValueError, match="shorten the limits"):
        model.decode(np.zeros(400_000), max_duration=90_000)
    with pytest.raises(MemoryError, match="shorten the limits"):
        model.decode(np.zeros(200_000), max_duration=90_000)


@pytest.mark.parametrize("rows", [100, 3000])
def test_a_tie_in_a_left_right_chain_breaks_alike_however_it_is_cut(rows):
    moves = [[0.999, 0.001, 0], [0, 0.999, 0.001], [0, 0, 1]]
    model = hmmrs.GaussianHMM(means=[0, 5, 10], covars=1, startprob=[1, 0, 0], transmat=moves)
    X, stream = np.repeat([0, np.nan, 5, 10], rows), model.stream()
    for value in X:
        stream.update(value)
    path = stream.flush().tolist()
    assert model.predict(X).tolist() == path
    assert model.predict([X] * 9)[4].tolist() == path
