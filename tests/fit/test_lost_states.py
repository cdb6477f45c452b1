"""Every state is put to use: none is lost between batches, left as a twin, or stuck in a chain."""

import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import hmmrs
from hmmrs import HMM, CategoricalHMM, GaussianHMM

STATES = np.arange(900) // 30 % 3


def batch(levels, seed=0):
    return np.random.default_rng(seed).normal(np.take(levels, STATES))


@pytest.mark.parametrize("pseudocount", ["auto", 0])
@pytest.mark.parametrize("apart", [2.5, 8, 100])
@pytest.mark.parametrize("lacking", [[0, 1, 1], [0, 0, 2], [1, 1, 1]])
def test_a_warm_start_gets_back_the_states_that_a_batch_lacked(lacking, apart, pseudocount):
    whole = batch(apart * np.arange(3))
    model = GaussianHMM(3, warm_start=True, pseudocount=pseudocount).fit(whole)
    first = model.log_likelihood_
    model.fit(batch(apart * np.array(lacking), seed=1)).fit(whole)
    assert model.log_likelihood_ == pytest.approx(first, abs=0.1)
    assert_allclose(model.means_.ravel(), apart * np.arange(3), atol=0.3)


def test_a_state_that_a_batch_lacks_keeps_its_values():
    model = GaussianHMM(3, warm_start=True).fit(batch([0, 10, 20]))
    kept = model.means_[2], model.covars_[2], model.transmat_[2]
    model.fit(batch([0, 10, 10], seed=1))
    assert_array_equal([model.means_[2], model.covars_[2]], kept[:2])
    assert_allclose(model.transmat_[2], kept[2], atol=1e-6)


@pytest.mark.parametrize("options", [{}, {"max_iter": 5, "tol": 0}, {"durations": hmmrs.Poisson()}])
@pytest.mark.parametrize("seed", range(4))
def test_so_does_one_that_lay_on_the_only_way_between_two_others(options, seed):
    model = GaussianHMM(3, warm_start=True, durations=options.get("durations"))
    whole = batch([0, 5, 10], seed)
    path = model.fit(whole).predict(whole)
    model.set_params(**options).fit(batch([0, 5, 10], seed + 9)[STATES < 2])
    assert_allclose(model.means_.ravel(), [0, 5, 10], atol=0.3)
    assert np.mean(model.predict(whole) == path) > 0.99


def test_an_absent_state_is_not_spent_on_the_detail_of_a_batch():
    model = GaussianHMM(3, warm_start=True).fit(batch([0, 8, 30]))
    assert_allclose(model.fit(batch([-0.8, 0.8, 8], 1)).means_.ravel(), [0, 8, 30], atol=0.3)
    assert_allclose(sorted(model.fit(batch([-20, 0, 8], 2)).means_[:, 0]), [-20, 0, 8], atol=0.3)


def test_a_warm_start_follows_data_that_has_moved_and_keeps_the_order_of_states():
    model = GaussianHMM(3, warm_start=True).fit(batch([0, 5, 10])).reorder([2, 0, 1])
    assert_allclose(model.fit(batch([100, 105, 110])).means_.ravel(), [110, 100, 105], atol=0.3)


FLAT = {"startprob": np.full(3, 1 / 3), "transmat": np.full((3, 3), 1 / 3)}
ALIKE = {
    "all equal": lambda: GaussianHMM(means=[1] * 3, covars=[1] * 3, **FLAT),
    "nearly equal": lambda: GaussianHMM(means=[1, 1 + 1e-9, 1], covars=[1] * 3, **FLAT),
    "two equal": lambda: GaussianHMM(means=[0, 8, 8], covars=[1] * 3, **FLAT),
    "only means given": lambda: GaussianHMM(means=[0] * 3),
    "one start": lambda: GaussianHMM(means=[1] * 3, covars=[1] * 3, n_init=1, **FLAT),
    "one far away": lambda: GaussianHMM(means=[0, 5, 1000], covars=[1] * 3, **FLAT),
    "fixed variances": lambda: GaussianHMM(means=[1] * 3, covars=[1] * 3, fixed="covars", **FLAT),
    "Student's t": lambda: HMM(
        3, hmmrs.StudentT(locs=[0] * 3, scales=[1] * 3, dfs=[5] * 3), **FLAT
    ),
    "durations": lambda: GaussianHMM(means=[1] * 3, covars=[1] * 3, durations=hmmrs.Poisson()),
}


@pytest.mark.parametrize("name", ALIKE)
def test_starting_values_that_waste_a_state_are_left_behind(name):
    X = batch([0, 5, 10])
    path = ALIKE[name]().fit(X).predict(X)
    assert np.mean(path[STATES * 30 + 10] == path) > 0.98
    assert len(set(path)) == 3


def test_a_flat_table_of_symbols_is_left_behind():
    rng = np.random.default_rng(0)
    symbols = np.where(rng.random(900) < 0.8, STATES, rng.integers(3, size=900))
    model = CategoricalHMM(emissionprob=np.full((3, 3), 1 / 3), **FLAT).fit(symbols)
    assert np.mean(model.predict(symbols) == STATES) > 0.95


def test_equal_components_are_told_apart():
    X = batch([0, 20, 40]) + 6 * np.random.default_rng(1).integers(2, size=900)
    means = np.repeat([3.0, 23, 43], 2).reshape(3, 2, 1)
    model = hmmrs.GMMHMM(3, 2, means=means, covars=9, weights=0.5, **FLAT).fit(X)
    assert_allclose(np.sort(model.means_.ravel()), [0, 6, 20, 26, 40, 46], atol=0.4)


def test_textbook_steps_keep_equal_states_equal():
    model = ALIKE["all equal"]().set_params(tol=0, accelerate=False, max_iter=5)
    assert np.ptp(model.fit(batch([0, 5, 10])).means_) < 1e-12


def test_more_starts_than_one_are_rivals_of_the_given_values():
    X, poor = batch([0, 4, 20]), {"means": [2, 19, 21], "covars": [4, 1, 1], **FLAT}
    best = GaussianHMM(3).fit(X).log_likelihood_
    assert GaussianHMM(**poor).fit(X).log_likelihood_ < best - 100
    assert GaussianHMM(**poor, n_init=8).fit(X).log_likelihood_ == pytest.approx(best, abs=0.1)


@pytest.mark.parametrize("topology", ["linear", "left-right"])
@pytest.mark.parametrize(("states", "sequences"), [(8, 1), (12, 1), (6, 5)])
@pytest.mark.parametrize("seed", range(3))
def test_a_chain_of_steps_fits_at_least_as_well_as_the_truth(topology, states, sequences, seed):
    rng = np.random.default_rng(seed)
    means = np.cumsum(rng.choice([-1, 1], states) * rng.uniform(2, 4, states))
    sojourns = rng.integers(10, 200, (sequences, states))
    X = [rng.normal(np.repeat(means, rows)) for rows in sojourns]
    leaving = np.append(1 / sojourns.mean(axis=0)[:-1], 0)
    transmat = np.diag(1 - leaving) + np.diag(leaving[:-1], 1)
    truth = GaussianHMM(means=means, covars=1, transmat=transmat, startprob=np.eye(states)[0])
    assert GaussianHMM(states, topology=topology).fit(X).log_likelihood_ > truth.score(X)


def test_a_cycle_of_states_is_put_in_its_order():
    cycle = np.eye(5, dtype=bool) | np.roll(np.eye(5, dtype=bool), 1, axis=1)
    levels = np.array([0, 9, 3, 12, 6])
    X = np.random.default_rng(0).normal(levels[np.arange(1500) // 20 % 5])
    found = GaussianHMM(topology=cycle).fit(X).means_.ravel()
    assert_allclose(np.roll(found, -found.argmin()), levels, atol=0.3)


def test_engines_that_wear_out_give_one_optimum_from_each_seed(reference):
    frame = reference("cmapss_fd001_train").drop(columns=["cycle", "set1", "set2", "s6"])
    models = (GaussianHMM(8, topology="left-right", random_state=seed) for seed in range(3))
    scores = [model.fit(frame, groups="unit").log_likelihood_ for model in models]
    assert np.ptp(scores) < 1
    assert (
        min(scores)
        > GaussianHMM(8, topology="left-right", n_init=8).fit(frame, groups="unit").log_likelihood_
        - 1
    )


@pytest.mark.parametrize(
    ("model", "X", "message"),
    [
        (GaussianHMM(2), np.ones((1, 300)), "only 1 rows"),
        (GaussianHMM(4), [1.0, 2.0, 3.0] + [np.nan] * 50, "only 3 rows"),
        (hmmrs.GMMHMM(2, 20), np.arange(30.0), "n_mix is 40"),
        (GaussianHMM(5, topology="linear"), np.arange(60.0).reshape(20, 3, 1), "reach state 3"),
    ],
)
def test_states_that_no_row_can_be_in_are_refused(model, X, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X)


@pytest.mark.skipif(sys.platform != "linux", reason="it reads Linux's measure of memory")
@pytest.mark.parametrize(
    ("work", "megabytes"),
    [
        ("hmmrs.CategoricalHMM(8, n_jobs=1).fit(rng.zipf(1.1, 50_000) % 10_000)", 400),
        ("pytest.raises(ValueError, hmmrs.GaussianHMM(4, 'full').fit, np.ones((5, 16_000)))", 100),
    ],
)
def test_a_search_holds_little_memory(work, megabytes):
    peak = "resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024"
    code = "import resource, numpy as np, pytest, hmmrs; rng = np.random.default_rng(0)\n"
    code += f"before = {peak}\n{work}\nprint({peak} - before)"
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert int(run.stdout) < megabytes
