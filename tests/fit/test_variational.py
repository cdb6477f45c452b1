"""Variational Bayes: its bound against the exact evidence, and the states that it keeps."""

import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import hmmrs
from hmmrs import HMM, Categorical, Gaussian, Poisson

CHAIN = {"startprob": [0.5, 0.3, 0.2], "transmat": np.full((3, 3), 0.05) + 0.85 * np.eye(3)}
MEANS = [[-3, 0], [0, 3], [3, -1]]
TABLE = 0.04 + 0.76 * np.eye(3).repeat(2, axis=1) / 2
SLANT = np.array([[1, 0.5], [0.5, 1]])
# The true family, and the one to fit.
FAMILIES = {
    "diag": (Gaussian(means=MEANS, covars=1), Gaussian()),
    "spherical": (Gaussian(means=MEANS, covars=1), Gaussian("spherical")),
    "full": (Gaussian("tied", means=MEANS, covars=SLANT), Gaussian("full")),
    "tied": (Gaussian("tied", means=MEANS, covars=SLANT), Gaussian("tied")),
    "poisson": (Poisson(rates=[[1, 6], [6, 2], [15, 9]]), Poisson()),
    "symbols": (Categorical(emissionprob=TABLE), Categorical()),
    "mixed": (
        {
            0: Gaussian(means=[-2, 0, 2], covars=1),
            1: Poisson(rates=[2, 8, 4]),
            2: Categorical(emissionprob=TABLE),
        },
        {0: Gaussian(), 1: Poisson(), 2: Categorical()},
    ),
}


def draw(name, rows=1000, seed=0, gaps=0.0):
    X = HMM(3, FAMILIES[name][0], **CHAIN).sample(rows, seed)[0].astype(float)
    return np.where(np.random.default_rng(seed).random(X.shape) < gaps, np.nan, X)


def bayes(states, name="diag", **options):
    return HMM(states, FAMILIES[name][1], algorithm="variational", **options)


def dirichlet_evidence(counts, prior):
    def log_beta(alpha):
        return special.gammaln(alpha).sum() - special.gammaln(alpha.sum()).sum()

    return log_beta(counts + prior) - log_beta(np.full(len(counts), prior))


def gaussian_evidence(X, beta=2.0, dof=3.0, scale=1.5):
    """The product of each row's Student's t given the earlier ones, with a prior mean of 1."""
    width = X.shape[1]
    total, mean, scale = 0.0, np.ones(width), scale * np.eye(width)
    for row in X:
        free = dof - width + 1
        total += stats.multivariate_t(mean, scale * (beta + 1) / beta / free, free).logpdf(row)
        scale = scale + np.outer(row - mean, row - mean) * beta / (beta + 1)
        mean, beta, dof = (beta * mean + row) / (beta + 1), beta + 1, dof + 1
    return total


def poisson_evidence(counts, shape=3.0, rate=0.5):
    before = shape + counts.cumsum() - counts, rate + np.arange(len(counts))
    return stats.nbinom.logpmf(counts, before[0], before[1] / (before[1] + 1)).sum()


def observed(X):
    return [column[~np.isnan(column)] for column in X.T]


NORMAL = {"means": 2, "means_sum": 2, "covars": 3, "covars_sum": 1.5}
EVIDENCE = {
    "diag": (NORMAL, lambda X: sum(gaussian_evidence(each[:, None]) for each in observed(X))),
    "full": (
        NORMAL | {"covars_sum": [1.5 * np.eye(2)] * 3},
        lambda X: gaussian_evidence(X[~np.isnan(X).all(axis=1)]),
    ),
    "poisson": ({"rates": 0.5, "rates_sum": 3}, lambda X: sum(map(poisson_evidence, observed(X)))),
    "symbols": (
        {"emissionprob": 0.7},
        lambda X: dirichlet_evidence(np.bincount(observed(X)[0].astype(int), minlength=6), 0.7),
    ),
}


def path_evidence(path, states, prior):
    moves = np.zeros((states, states))
    np.add.at(moves, (path[:-1], path[1:]), 1)
    rows = [np.eye(states)[path[0]], *moves]
    return sum(dirichlet_evidence(row, prior) for row in rows)


@pytest.mark.parametrize("name", EVIDENCE)
def test_with_known_states_the_bound_is_the_evidence(name):
    prior, evidence = EVIDENCE[name]
    X, path = draw(name, 90, gaps=0 if name == "full" else 0.1), np.arange(90) // 7 % 3
    X[11] = np.nan
    model = bayes(3, name, pseudocount=prior).fit(X, path)
    expected = path_evidence(path, 3, 1 / 3) + sum(evidence(X[path == k]) for k in range(3))
    assert model.lower_bound_ == pytest.approx(expected, abs=1e-8)


def test_the_bound_is_a_little_below_the_sum_over_all_paths():
    X, (prior, evidence) = np.array([[1.0, 0, 2, 14, np.nan, 17, 12, 1]]).T, EVIDENCE["poisson"]
    paths = map(np.array, itertools.product(range(2), repeat=len(X)))
    terms = [path_evidence(p, 2, 0.5) + evidence(X[p == 0]) + evidence(X[p == 1]) for p in paths]
    gap = special.logsumexp(terms) - bayes(2, "poisson", pseudocount=prior).fit(X).lower_bound_
    # The posterior covers only one of the two ways to number the states.
    assert np.log(2) < gap < np.log(2) + 1


def test_counts_have_the_same_bound_by_their_table_and_by_their_logs():
    X, options = draw("poisson", 20_000), {"tol": 0, "accelerate": False, "max_iter": 3}
    rates = np.array([[1, 6], [6, 2], [15, 9]])
    columns = {at: Poisson(rates=rates[:, at]) for at in range(2)}
    together, apart = (
        HMM(3, family, algorithm="variational", **options, **CHAIN).fit(X)
        for family in (Poisson(rates=rates), columns)
    )
    assert together.history_ == pytest.approx(apart.history_, rel=1e-12)


def test_gaps_in_correlated_columns_cost_the_bound_little():
    X = draw("full", 300)[:, :1] * [1, 0.5] + np.random.default_rng(1).normal(size=(300, 2))
    X[-30:, 1] = np.nan
    prior = NORMAL | {"covars_sum": [1.5 * np.eye(2)]}
    # The first column's marginal prior has one degree of freedom fewer.
    first = [gaussian_evidence(X[:rows, :1], dof=2) for rows in (300, 270)]
    gap = gaussian_evidence(X[:-30]) + first[0] - first[1]
    gap -= bayes(1, "full", pseudocount=prior).fit(X).lower_bound_
    # Each value with a tenth of its rows filled in is held a tenth too surely.
    assert 0 < gap < 0.3


@pytest.mark.parametrize("name", FAMILIES)
def test_plain_updates_never_lower_the_bound(name):
    X = draw(name, 400, gaps=0.15)
    model = bayes(5, name, n_init=1, tol=0, accelerate=False, max_iter=15).fit(X, lengths=[1, 399])
    # An update that lost would be halved, and the run would stall.
    assert (model.stop_reason_, model.n_iter_) == ("max_iter", 15)
    assert (np.diff(model.history_) > 0).all()


@pytest.mark.parametrize("name", FAMILIES)
def test_ten_states_end_as_the_three_that_there_are(name):
    for seed in range(2):
        X = draw(name, seed=seed, gaps=0.05 * seed)
        model = bayes(10, name, random_state=seed).fit(X)
        peer = HMM(3, FAMILIES[name][1]).fit(X)
        assert model.states_.tolist() == [0, 1, 2]
        assert model.converged_
        assert (np.diff(model.history_) > -1e-9).all()
        assert model.lower_bound_ == model.history_[-1] < model.log_likelihood_
        assert model.log_likelihood_ == pytest.approx(model.score(X))
        assert model.log_likelihood_ == pytest.approx(peer.log_likelihood_, abs=2)
        assert model.n_parameters_ == peer.n_parameters_


@pytest.mark.parametrize("name", ["diag", "full", "tied"])
def test_other_units_move_the_bound_by_their_jacobian(name):
    X, units = draw(name, 300), np.array([1e-4, 1e6])
    model, other = (bayes(5, name).fit(each) for each in (X, (X + 1000) * units))
    jacobian = len(X) * np.log(units).sum()
    assert other.lower_bound_ + jacobian == pytest.approx(model.lower_bound_, abs=1e-3)
    assert np.array_equal(other.predict((X + 1000) * units), model.predict(X))


def test_the_posterior_is_the_prior_of_the_next_fit():
    X, path = draw("mixed", 200), np.arange(200) // 9 % 3
    flat = {"0.means_sum": 0, "0.covars_sum": 1, "1.rates": 1, "1.rates_sum": 2}
    whole = bayes(3, "mixed", pseudocount=flat).fit(X, path, lengths=[100, 100])
    first = bayes(3, "mixed", pseudocount=flat).fit(X[:100], path[:100])
    second = bayes(3, "mixed", pseudocount=first.posterior_).fit(X[100:], path[100:])
    assert first.lower_bound_ + second.lower_bound_ == pytest.approx(whole.lower_bound_)
    for name, value in whole.posterior_.items():
        assert second.posterior_[name] == pytest.approx(value), name


def test_a_model_that_dropped_states_is_like_any_other(tmp_path):
    X = draw("diag")
    given = Gaussian(means=np.linspace([-4, -2], [4, 4], 6))
    model = HMM(emissions=given, algorithm="variational").fit(X).reorder([2, 0, 1])
    counts = model.posterior_
    assert counts["means_sum"] / counts["means_count"] == pytest.approx(model.emissions_.means_)
    assert counts["transmat"].sum() == pytest.approx(999 + 9 / 6)
    assert "3 of 6 states kept" in str(model.summary())
    with pytest.warns(hmmrs.BoundaryWarning, match="startprob"):
        assert model.standard_errors(X)["means"].max() < 0.1
    assert all(start.parameters["transmat"].shape == (3, 3) for start in model.restarts_)
    model.save(tmp_path / "model.hmm")
    for copy in (hmmrs.load(tmp_path / "model.hmm"), pickle.loads(pickle.dumps(model))):
        assert (copy.lower_bound_, copy.score(X)) == (model.lower_bound_, model.score(X))
        assert np.array_equal(copy.posterior_["covars_sum"], counts["covars_sum"])
    means = model.emissions_.means_
    for seed, algorithm in enumerate(["variational", "em", "viterbi"], 1):
        model.set_params(warm_start=True, algorithm=algorithm).fit(draw("diag", seed=seed))
        assert model.emissions_.means_ == pytest.approx(means, abs=0.4)
    assert not hasattr(model, "posterior_")


def test_a_linear_chain_keeps_as_many_states_as_there_are_segments(tmp_path):
    X = np.repeat([0, 4, 1], 100) + np.random.default_rng(0).normal(size=300)
    model = bayes(6, topology="linear").fit(X)
    assert model.emissions_.means_.ravel() == pytest.approx([0, 4, 1], abs=0.3)
    assert np.count_nonzero(model.transmat_) == 5
    model.save(tmp_path / "model.hmm")
    assert hmmrs.load(tmp_path / "model.hmm").score(X) == model.score(X)


def test_states_that_the_caller_tells_apart_are_kept():
    X = draw("diag", 300)
    assert len(bayes(4, topology=np.ones((4, 4), bool)).fit(X).states_) == 4
    family = Gaussian(means=[*MEANS, [50, 50]])
    model = HMM(4, family, fixed="means", algorithm="variational").fit(X)
    assert model.emissions_.means_[3].tolist() == [50, 50]
    assert "means_count" not in model.posterior_


def test_large_data_has_the_same_bits_on_any_threads():
    X = draw("diag", 80_000)
    one, two = (bayes(5, n_jobs=threads).fit(X) for threads in (1, 2))
    assert len(one.states_) == 3
    assert one.lower_bound_ == two.lower_bound_


def test_select_a_monitor_and_a_constant_column_work():
    X = draw("diag", 400)
    assert len(hmmrs.select(bayes(2), X, [2, 5]).best.states_) == 3
    watched = bayes(3).fit(X[:200], monitor=lambda model: model.score(X[200:]))
    assert np.isfinite(watched.lower_bound_)
    table = pd.DataFrame(X).assign(stuck=7.1).rename(columns=str)
    assert len(bayes(5).fit(table).states_) == 3


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"emissions": hmmrs.StudentT()}, "family of column 0"),
        ({"emissions": hmmrs.Regression(1)}, "conjugate"),
        ({"durations": Poisson()}, "durations"),
        ({"startprob": "stationary"}, "stationary"),
        ({"startprob": hmmrs.LogisticStart([1], ridge=1)}, "covariates"),
        ({"endprob": "fit"}, "endprob"),
        ({"order": 2}, "order"),
        ({"tied": "covars"}, "tied or bounded"),
        ({"bounds": {"means": (0, 1)}}, "tied or bounded"),
        ({"pseudocount": 0}, "proper prior"),
        ({"pseudocount": {"covars_sum": -1}}, "proper prior"),
        ({"emissions": Gaussian("full"), "pseudocount": {"covars": 1}}, "degrees of freedom"),
        ({"emissions": Gaussian("full"), "pseudocount": {"covars_sum": 1}}, "positive definite"),
        (CHAIN | {"fixed": {"transmat": np.eye(3, dtype=bool)}}, "only some"),
    ],
)
def test_what_has_no_conjugate_posterior_is_refused(options, reason):
    with pytest.raises(ValueError, match=reason):
        bayes(3).set_params(**options).fit(draw("diag", 100))


def test_a_dozen_rows_of_noise_are_seldom_several_states():
    noise = np.random.default_rng(0).normal(size=(30, 12))
    kept = [len(hmmrs.GaussianHMM(4, algorithm="variational").fit(x).states_) for x in noise]
    assert kept.count(1) >= 26


def test_a_carried_posterior_keeps_the_states_that_new_data_lacks():
    rng = np.random.default_rng(0)
    first = hmmrs.GaussianHMM(3, algorithm="variational")
    first.fit(rng.normal(np.tile(np.repeat([0, 5, 10], 30), 5)))
    second = first._with(pseudocount=first.posterior_).fit(rng.normal(size=100))
    np.testing.assert_allclose(second.means_, first.means_, atol=0.2)
