"""Restarts, stopping, monitors, warm starts and the order of states."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal

import hmmrs
import oracle

X, STATES = oracle.regimes(np.random.default_rng(0), 600, [0, 2.5, 5])
# Without regimes the likelihood is flat, so EM is slow.
FLAT = np.random.default_rng(0).standard_t(6, 400)
PLAIN = {"n_init": 1, "accelerate": False}


def test_restarts_show_how_every_start_went():
    model = hmmrs.GaussianHMM(3, n_init=5, pseudocount=0).fit(X)
    assert len(model.restarts_) == 5
    for restart in model.restarts_:
        assert restart.score == pytest.approx(hmmrs.GaussianHMM(**restart.parameters).score(X))
        assert restart.score == restart.history[-1] <= model.log_likelihood_ + 1e-6


def test_the_default_screens_many_starts_and_finishes_a_few():
    reasons = [restart.stop_reason for restart in hmmrs.GaussianHMM(3).fit(FLAT).restarts_]
    assert reasons.count("screened") > reasons.count("tol") > 0


def test_large_data_is_screened_on_a_subsample_and_finished_on_all_of_it():
    large, _ = oracle.regimes(np.random.default_rng(0), 300_000, [0, 2.5, 5])
    model = hmmrs.GaussianHMM(3).fit(large)
    assert {restart.on_subsample for restart in model.restarts_} == {True, False}
    assert model.log_likelihood_ == pytest.approx(model.score(large), rel=1e-12)
    assert_allclose(model.means_.ravel(), [0, 2.5, 5], atol=0.02)


def test_a_fit_is_repeatable_and_other_seeds_give_the_same_labels():
    first, again, other = (hmmrs.GaussianHMM(3, random_state=seed).fit(X) for seed in (0, 0, 1))
    assert_equal(again.parameters_, first.parameters_)
    assert other.restarts_[-1].history[0] != first.restarts_[-1].history[0]
    assert_array_equal(other.predict(X), first.predict(X))
    assert np.mean(first.predict(X) == STATES) > 0.97


@pytest.mark.parametrize("seed", range(5))
def test_the_search_finds_a_cycle_of_symbols_beside_a_lasting_background(seed):
    transmat = [[0.1, 0.898, 0, 0.002], [0, 0.1, 0.9, 0], [0.9, 0, 0.1, 0], [0.001, 0, 0, 0.999]]
    table = np.vstack([0.4 * np.eye(3, 5) + 0.12, [0.25, 0.25, 0.25, 0.125, 0.125]])
    truth = hmmrs.CategoricalHMM(startprob=[0.25] * 4, transmat=transmat, emissionprob=table)
    symbols = truth.sample(8000, random_state=1)[0]
    assert hmmrs.CategoricalHMM(4, random_state=seed).fit(symbols).score(symbols) > truth.score(
        symbols
    )


def test_acceleration_reaches_the_same_optimum_in_fewer_steps():
    values = {"means": [0, 0.1], "covars": [1, 2], "n_init": 1}
    fast, slow = (hmmrs.GaussianHMM(accelerate=on, **values).fit(FLAT) for on in (True, False))
    assert fast.history_[-1] == pytest.approx(slow.history_[-1], abs=1e-3)
    assert fast.n_iter_ < slow.n_iter_ / 2


def overlapping(kind):
    """Rows from two states that are hard to tell apart, and a family for them."""
    rng = np.random.default_rng(1)
    states = np.repeat(np.arange(300) % 2, rng.geometric(0.2, 300))[:, None]
    normal = rng.normal(0.5 * states, 1 + 0.2 * states, (len(states), 3))
    return {
        "correlated": (normal @ [[1, 10, 100], [0, 1, 10], [0, 0, 1]], hmmrs.Gaussian("full")),
        "binary": ((normal > 0.25).astype(int), hmmrs.Bernoulli()),
        "counts": (rng.poisson(3 + states, normal.shape), hmmrs.Poisson()),
        "symbols": (np.digitize(normal.mean(axis=1), [-0.3, 0.25, 0.8]), hmmrs.Categorical()),
    }[kind]


@pytest.mark.parametrize(
    ("kind", "pseudocount"),
    [
        *(
            (kind, count)
            for kind in ("correlated", "binary", "counts", "symbols")
            for count in (0, 3)
        ),
        ("counts", {"rates": 5, "rates_sum": 10}),
    ],
)
def test_acceleration_works_in_every_domain_and_under_priors(kind, pseudocount):
    rows, family = overlapping(kind)
    options = {"n_init": 1, "tol": 1e-9, "max_iter": 20_000, "pseudocount": pseudocount}
    fast, slow = (hmmrs.HMM(2, family, accelerate=on, **options).fit(rows) for on in (True, False))
    assert fast.history_[-1] == pytest.approx(slow.history_[-1], abs=1e-5)
    assert fast.n_iter_ < slow.n_iter_ / 4


def test_no_extrapolation_goes_below_a_floor():
    stuck = np.concatenate([X[:200].ravel(), np.full(60, 1.0), X[200:].ravel()])
    model = hmmrs.HMM(4, hmmrs.Gaussian(min_variance=1e-4)).fit(stuck)
    assert model.emissions_.covars_.min() == 1e-4
    assert min(restart.parameters["covars"].min() for restart in model.restarts_) == 1e-4


def test_a_search_on_symbols_goes_on_longer_where_few_runs_agree():
    plain, noise = np.digitize(X, [1.25, 3.75]), np.random.default_rng(0).integers(6, size=600)
    easy, hard = (hmmrs.CategoricalHMM(3).fit(rows) for rows in (plain, noise))
    assert 2 * len(easy.restarts_) < len(hard.restarts_)


def test_tol_stops_at_the_first_small_gain():
    model = hmmrs.GaussianHMM(3, tol=0.01, **PLAIN).fit(FLAT)
    gains = np.diff(model.history_)
    assert gains[-1] < 0.01 <= gains[:-1].min()
    assert (model.stop_reason_, model.converged_) == ("tol", True)


def test_param_tol_stops_at_the_first_small_move():
    model = hmmrs.GaussianHMM(3, tol=0, param_tol=1e-4, **PLAIN).fit(X)
    last, before, earlier = (
        np.concatenate([values.ravel() for values in fit.fit(X).parameters_.values()])
        for fit in (
            hmmrs.GaussianHMM(3, tol=0, max_iter=model.n_iter_ - back, **PLAIN) for back in range(3)
        )
    )
    assert abs(last - before).max() < 1e-4 <= abs(before - earlier).max()
    assert (model.stop_reason_, model.converged_) == ("param_tol", True)


@pytest.mark.parametrize("n_init", [1, "auto"])
def test_reaching_max_iter_warns_and_is_not_convergence(n_init):
    with pytest.warns(hmmrs.ConvergenceWarning, match="max_iter=3") as caught:
        model = hmmrs.GaussianHMM(3, max_iter=3, n_init=n_init).fit(FLAT)
    assert (model.stop_reason_, model.converged_, model.n_iter_) == ("max_iter", False, 3)
    assert caught[0].filename == __file__


def test_a_monitor_stops_a_run_and_rolls_back_to_its_best_step():
    seen = []

    def peaks_at_step_four(model):
        seen.append(model.parameters_)
        return -abs(len(seen) - 5)

    model = hmmrs.GaussianHMM(3, **PLAIN).fit(FLAT, monitor=peaks_at_step_four, patience=3)
    assert (len(seen), model.n_iter_) == (8, 4)
    assert (model.stop_reason_, model.converged_) == ("monitor", False)
    assert_equal(model.parameters_, seen[4])
    assert model.log_likelihood_ == pytest.approx(model.score(FLAT))


def test_a_monitor_picks_among_the_starts():
    scores = []

    def held_out(model):
        scores.append(model.score(FLAT[200:]))
        return scores[-1]

    model = hmmrs.GaussianHMM(4, n_init=4).fit(FLAT[:200], monitor=held_out)
    assert model.score(FLAT[200:]) == pytest.approx(max(scores), abs=1e-7)


def test_an_error_in_a_monitor_reaches_the_caller_and_changes_nothing():
    model = hmmrs.GaussianHMM(3).fit(X)
    before = model.parameters_
    with pytest.raises(ZeroDivisionError):
        model.fit(FLAT, monitor=lambda _: 1 / 0)
    assert_equal(model.parameters_, before)


@pytest.mark.parametrize(("progress", "is_shown"), [(True, True), (False, False), ("auto", False)])
def test_the_progress_bar(capsys, progress, is_shown):
    hmmrs.GaussianHMM(2, progress=progress).fit(X)
    assert ("EM steps" in capsys.readouterr().err) == is_shown


def test_warm_starts_continue_one_run():
    whole = hmmrs.GaussianHMM(3, tol=0, max_iter=6, **PLAIN).fit(X)
    parts = hmmrs.GaussianHMM(3, tol=0, max_iter=3, warm_start=True, **PLAIN).fit(X).fit(X)
    assert_allclose(parts.history_, whole.history_[3:])
    assert_allclose(parts.means_, whole.means_)


def test_a_warm_start_keeps_the_order_of_states_and_makes_one_start():
    model = hmmrs.GaussianHMM(3, warm_start=True).fit(X).reorder([2, 0, 1]).fit(X + 0.2)
    assert_allclose(model.means_.ravel(), [5.2, 0.2, 2.7], atol=0.2)
    assert len(model.restarts_) == 1


def test_a_warm_start_keeps_the_symbols_and_frees_fitted_zeros():
    model = hmmrs.CategoricalHMM(1, warm_start=True, pseudocount=0).fit("abcabc").fit("aab")
    assert_allclose(model.emissionprob_, [[2 / 3, 1 / 3, 0]], atol=1e-12)
    assert_allclose(model.fit("abcc").emissionprob_, [[0.25, 0.25, 0.5]])
    with pytest.raises(ValueError, match="'d'"):
        model.fit("abd")


@pytest.mark.parametrize("names", [None, ["low", "middle", "high"]])
def test_labels_in_a_warm_start_mean_what_paths_now_call_the_states(names):
    model = hmmrs.GaussianHMM(3, warm_start=True).fit(X).reorder([2, 0, 1])
    path = model.set_params(state_names=names).fit(X).predict(X)
    assert set(path) == set(names or range(3))
    assert np.mean(model.fit(X, path).predict(X) == path) > 0.99


def test_reorder_moves_every_parameter_and_no_score():
    model, order = hmmrs.GaussianHMM(3).fit(X), [2, 0, 1]
    score, posteriors, trans = model.score(X), model.predict_proba(X), model.transmat_
    model.reorder(order)
    assert model.score(X) == pytest.approx(score, rel=1e-13)
    assert_allclose(model.predict_proba(X), posteriors[:, order], atol=1e-12)
    assert_array_equal(model.transmat_, trans[np.ix_(order, order)])


def test_names_that_rest_on_the_sort_warn_and_reorder_corrects_them():
    with pytest.warns(hmmrs.StateOrderWarning):
        model = hmmrs.GaussianHMM(state_names=["high", "middle", "low"]).fit(X)
    assert model.predict([0.0])[0] == "high"
    assert model.reorder([2, 1, 0]).predict([0.0])[0] == "low"


def test_names_of_given_values_stay_with_them():
    model = hmmrs.GaussianHMM(means=[5, 0, 2], state_names=["high", "low", "middle"]).fit(X)
    assert model.predict([0.0])[0] == "low"
    model.reorder(["low", "middle", "high"])
    assert model.states_.tolist() == ["low", "middle", "high"]
    assert_allclose(model.means_.ravel(), [0, 2.5, 5], atol=0.2)


def test_states_can_be_named_after_a_fit(tmp_path):
    model = (
        hmmrs.GaussianHMM(3, warm_start=True).fit(X).reorder([2, 0, 1], names=["hi", "lo", "mid"])
    )
    model.fit(X).save(tmp_path / "model")
    for each in (model, hmmrs.load(tmp_path / "model"), model.reorder(["lo", "mid", "hi"])):
        assert each.predict([5.0])[0] == "hi"
