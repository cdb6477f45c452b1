"""`HMMMixture`, which clusters whole sequences."""

import copy
import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.optimize import minimize
from scipy.special import logsumexp
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

import hmmrs
from hmmrs import HMM, CategoricalHMM, Gaussian, GaussianHMM, HMMMixture, Poisson, PoissonHMM


def chain(staying, means=(0, 3)):
    transmat = [[staying, 1 - staying], [1 - staying, staying]]
    return GaussianHMM(startprob=[0.5, 0.5], transmat=transmat, means=means, covars=[1, 1])


TRUTH = HMMMixture([chain(0.95), chain(0.3)], weights=[0.7, 0.3])
SEQUENCES, CLUSTERS = TRUTH.sample(40, 0, n_sequences=40)


@pytest.fixture(scope="module")
def fitted():
    return HMMMixture(GaussianHMM(2), 2).fit(SEQUENCES)


def people(count=120):
    """Return counts whose level rises with age and in the north, and each person's cluster."""
    rng = np.random.default_rng(1)
    age, site = rng.normal(50, 10, count), rng.choice(["east", "north"], count)
    is_high = rng.random(count) < stats.logistic.cdf(0.1 * (age - 55) + (site == "north"))
    table = pd.DataFrame({"id": np.arange(count), "age": age, "site": site, "high": is_high})
    table = table.loc[table.index.repeat(8)].reset_index(drop=True)
    return table.assign(n=rng.poisson(np.where(table.pop("high"), 30, 2))), is_high


def test_scores_and_clusters_agree_with_a_sum_over_every_path():
    three = GaussianHMM(
        startprob=[0.2, 0.8, 0], transmat=(1 + np.eye(3)) / 4, means=[-1, 1, 2], covars=[1, 2, 3]
    )
    models, x = [chain(0.9), three], np.array([0.3, np.nan, 2.5, -1])

    def total(model):
        start, moves = np.array(model.startprob), np.array(model.transmat)
        densities = stats.norm.pdf(x[:, None], model.means, np.sqrt(model.covars))
        densities[np.isnan(x)] = 1
        return sum(
            start[path[0]] * moves[path[:-1], path[1:]].prod() * densities[range(4), path].prod()
            for path in itertools.product(range(len(start)), repeat=4)
        )

    joint = np.array([0.4, 0.6]) * list(map(total, models))
    mixture = HMMMixture(models, weights=[0.4, 0.6])
    assert mixture.score(x) == pytest.approx(np.log(joint.sum()))
    assert_allclose(mixture.predict_proba(x), [joint / joint.sum()])
    assert mixture.n_parameters_ == 1 + 7 + 13
    assert mixture.aic(x) == pytest.approx(42 - 2 * np.log(joint.sum()))
    assert mixture.bic(x) == pytest.approx(21 * np.log(3) - 2 * np.log(joint.sum()))


def test_a_fit_finds_clusters_that_differ_only_in_their_transitions(fitted):
    assert_array_equal(fitted.predict(SEQUENCES), CLUSTERS)
    assert_allclose(fitted.weights_, np.bincount(CLUSTERS) / 40, atol=0.01)
    for found, true in zip(fitted.models_, TRUTH.model, strict=True):
        assert type(found) is GaussianHMM
        assert_allclose(found.transmat_, true.transmat, atol=0.08)
        assert_allclose(found.means_[:, 0], true.means, atol=0.2)
    assert fitted.converged_
    assert fitted.log_likelihood_ > TRUTH.score(SEQUENCES)


@pytest.mark.parametrize("seed", [1, 2])
def test_seeds_agree_on_the_clusters_and_their_order(fitted, seed):
    other = HMMMixture(GaussianHMM(2, random_state=seed), 2).fit(SEQUENCES)
    assert_allclose(other.joint_.transmat_, fitted.joint_.transmat_, atol=1e-3)


def test_threads_do_not_change_a_fit(fitted):
    alone = HMMMixture(GaussianHMM(2, n_jobs=1), 2).fit(SEQUENCES)
    assert_array_equal(alone.predict_proba(SEQUENCES), fitted.predict_proba(SEQUENCES))


@pytest.mark.parametrize("startprob", [None, "stationary"])
def test_no_optimiser_improves_on_a_fit(startprob):
    X = np.array(SEQUENCES)[:, :10]
    mixture = HMMMixture(GaussianHMM(2, startprob=startprob, pseudocount=0), 2).fit(X)

    def loss(shifts):
        models = []
        for model, own in zip(mixture.models_, shifts[1:].reshape(2, 2), strict=True):
            moves = model.transmat_ * np.exp(np.diag(own))
            start, moves = startprob or model.startprob_, moves / moves.sum(axis=1, keepdims=True)
            values = {"means": model.means_, "covars": model.covars_}
            models.append(GaussianHMM(startprob=start, transmat=moves, **values))
        logs = np.log(mixture.weights_) + np.array([0, shifts[0]])
        joint = np.transpose([model.score_sequences(X) for model in models]) + logs
        return -(logsumexp(joint, axis=1) - logsumexp(logs)).sum()

    assert -minimize(loss, np.zeros(5)).fun == pytest.approx(mixture.log_likelihood_, abs=1e-3)


def test_plain_clusters_give_the_coefficients_of_a_logistic_regression():
    table, is_high = people()
    mixture = HMMMixture(PoissonHMM(1), 2, covariates=["age", "site"]).fit(table, groups="id")
    assert mixture.terms_ == ["intercept", "age", "site=north"]
    firsts, second = table[::8], mixture.predict(table) == 1
    assert (second == is_high).all() or (second != is_high).all()
    design = np.column_stack([np.ones(120), firsts.age, firsts.site == "north"])
    best = minimize(lambda b: np.logaddexp(0, design @ b * (1 - 2 * second)).sum(), np.zeros(3))
    assert_allclose(mixture.coef_, [[0, 0, 0], best.x], rtol=1e-3)
    assert mixture.weights_[0] > mixture.weights_[1]
    assert "site=north" in str(mixture.summary())
    shrunk = clone(mixture).set_params(ridge=50).fit(table, groups="id")
    assert (np.abs(shrunk.coef_[1, 1:]) < 0.7 * np.abs(mixture.coef_[1, 1:])).all()
    # A cluster's own model has no use for the covariates.
    assert mixture.models_[0].score(table[["n", "id"]]) == mixture.models_[0].score(table)


def test_a_weight_of_two_is_a_repeated_sequence():
    mixture = HMMMixture(GaussianHMM(2), 2)
    weights = [2] * 10 + [1] * 29 + [0]
    weighted = clone(mixture).fit(SEQUENCES, sample_weight=weights)
    repeated = mixture.fit(SEQUENCES[:10] + SEQUENCES[:39])
    assert_allclose(weighted.weights_, repeated.weights_, atol=1e-4)
    assert weighted.bic(SEQUENCES, sample_weight=weights) == pytest.approx(
        repeated.bic(SEQUENCES[:10] + SEQUENCES[:39])
    )


def test_a_list_gives_each_cluster_its_own_number_of_states():
    flat = GaussianHMM(startprob=[1], transmat=[[1]], means=[1.5], covars=[3])
    X, clusters = HMMMixture([flat, chain(0.95)], weights=[0.3, 0.7]).sample(50, 0, n_sequences=20)
    mixture = HMMMixture([GaussianHMM(1), GaussianHMM(2)])
    assert_array_equal(mixture.fit_predict(X), clusters)
    assert mixture.state_clusters_.tolist() == [0, 1, 1]


def test_given_values_that_are_alike_are_only_where_each_cluster_starts():
    assert_array_equal(HMMMixture(chain(0.8), 2).fit_predict(SEQUENCES), CLUSTERS)


def test_given_values_that_differ_keep_their_clusters():
    mixture = HMMMixture([chain(0.4), chain(0.9)]).fit(SEQUENCES)
    assert_array_equal(mixture.predict(SEQUENCES), 1 - CLUSTERS)
    assert len(mixture.restarts_) == 1


def test_markov_chains_are_clustered_through_fixed_emissions():
    words = ["abababababab", "babababababa", "ababababab", "aaaaaabbbbbb", "bbbbbbbaaaaa"]
    model = CategoricalHMM(emissionprob=np.eye(2), symbols=["a", "b"], fixed="emissionprob")
    mixture = HMMMixture(model, 2).fit(words)
    assert mixture.predict(words).tolist() == [0, 0, 0, 1, 1]
    assert_allclose(mixture.models_[1].transmat_, [[9 / 10, 1 / 10], [1 / 12, 11 / 12]], atol=1e-3)


def test_ties_and_fixed_values_hold_within_each_cluster():
    X = [each * (1 + cluster) for each, cluster in zip(SEQUENCES, CLUSTERS, strict=True)]
    model = GaussianHMM(2, tied="covars", startprob=[0.4, 0.6], fixed="startprob")
    mixture = HMMMixture(model, 2).fit(X)
    for model, variance in zip(mixture.models_, [1, 4], strict=True):
        assert model.covars_[0] == model.covars_[1] == pytest.approx(variance, rel=0.15)
        assert model.startprob_.tolist() == [0.4, 0.6]


def test_the_joint_model_forecasts_and_streams_without_knowing_the_cluster(fitted):
    x = SEQUENCES[0][:5]
    chances = fitted.predict_proba([x])[0]
    means = [model.forecast(x, 3).mean for model in fitted.models_]
    assert_allclose(fitted.joint_.forecast(x, 3).mean, np.tensordot(chances, means, 1))
    live = fitted.joint_.stream()
    assert_allclose(
        np.bincount(fitted.state_clusters_, [live.update(row) for row in x][-1]), chances
    )
    residuals = np.concatenate(TRUTH.joint_.residuals(SEQUENCES))
    assert stats.kstest(residuals[:, 0], "norm").pvalue > 0.01


def test_clusters_that_the_data_has_no_use_for_are_named():
    with pytest.warns(hmmrs.DataWarning, match="clusters 0 and 1 are all but the same"):
        HMMMixture(PoissonHMM(1), 2).fit([[1, 2, 3]] * 6)
    with pytest.warns(hmmrs.DataWarning, match="cluster 1 holds no sequence"):
        HMMMixture([chain(0.9), chain(0.9, (90, 99))]).fit(SEQUENCES)


def test_bic_and_cross_validation_choose_the_number_of_clusters(fitted):
    one = HMMMixture(GaussianHMM(2), 1).fit(SEQUENCES)
    assert one.bic(SEQUENCES) == pytest.approx(GaussianHMM(2).fit(SEQUENCES).bic(SEQUENCES))
    assert fitted.bic(SEQUENCES) < one.bic(SEQUENCES)
    search = GridSearchCV(one, {"n_clusters": [1, 2]}, cv=2, refit=False, error_score="raise")
    assert search.fit(SEQUENCES).best_params_ == {"n_clusters": 2}


def test_a_warm_start_continues(fitted):
    warm = pickle.loads(pickle.dumps(fitted)).set_params(model__warm_start=True).fit(SEQUENCES)
    assert len(warm.restarts_) == 1
    assert_allclose(warm.weights_, fitted.weights_, atol=1e-4)


def test_the_mixture_and_its_models_can_be_saved(fitted, tmp_path):
    for stored in (TRUTH, fitted, fitted.joint_, fitted.models_[1]):
        stored.save(tmp_path / "file")
        for twin in (hmmrs.load(tmp_path / "file"), pickle.loads(pickle.dumps(stored))):
            assert type(twin) is type(stored)
            assert twin.score(SEQUENCES) == stored.score(SEQUENCES)
            assert str(twin.summary()) == str(stored.summary())


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"n_clusters": 41}, "41 clusters need as many sequences, but X has 40"),
        ({"n_clusters": 0}, "n_clusters"),
        ({"model": [GaussianHMM(2)] * 3}, "n_clusters is 2 but model lists 3"),
        ({"model": [GaussianHMM(2), PoissonHMM(2)]}, "differ in emissions"),
        ({"model": [GaussianHMM(2), GaussianHMM(2, tol=1)]}, "differ in tol"),
        ({"model": [GaussianHMM(2), chain(0.9)]}, "all or none must have"),
        ({"model": [chain(0.9), chain(0.9, [0, 1, 2])]}, "means has shape"),
        ({"model__order": 2}, "higher order"),
        ({"model__state_names": ["a", "b"]}, "state_names"),
        ({"model": HMM(2, Gaussian(), durations=Poisson(), fixed="durations.0.rates")}, "number"),
        ({"weights": [0.5, 0.6]}, "sum to 1"),
        ({"ridge": 1}, "ridge acts on slopes"),
    ],
)
def test_a_refused_fit_says_why_and_changes_nothing(fitted, changes, message):
    mixture = pickle.loads(pickle.dumps(fitted)).set_params(**changes)
    with pytest.raises(ValueError, match=message):
        mixture.fit(SEQUENCES)
    assert mixture.score(SEQUENCES) == fitted.score(SEQUENCES)


def test_what_is_missing_is_named():
    with pytest.raises(hmmrs.NotFittedError, match="give weights or coef"):
        HMMMixture(chain(0.9), 2).predict(SEQUENCES)
    with pytest.raises(ValueError, match="takes no y"):
        HMMMixture(GaussianHMM(2), 2).fit(SEQUENCES, CLUSTERS)
    table = people(20)[0]
    table.loc[8, "age"] = np.nan
    with pytest.raises(ValueError, match=r"sequence 1, row 0.*age"):
        HMMMixture(HMM(1, {"n": Poisson()}), 2, covariates=["age"]).fit(table, groups="id")


def test_to_a_prediction_sequences_are_still_running():
    lives = [chain(0.9).set_params(endprob=[chance] * 2) for chance in (0.5, 0.01)]
    mixture, rows = HMMMixture(lives, weights=[0.5, 0.5]), [np.zeros(3)]
    lasting = np.array([0.5, 0.99]) ** 2
    ending = lasting * [0.5, 0.01]
    assert_allclose(mixture.predict_proba(rows)[0], lasting / lasting.sum())
    assert_allclose(mixture.predict_proba(rows, ended=True)[0], ending / ending.sum())
    training = [np.resize([-1.0, 1.0], n) for n in (2, 2, 2, 40, 50, 60)]
    classifier = hmmrs.HMMClassifier(GaussianHMM(1, endprob="fit")).fit(training, list("aaabbb"))
    assert [classifier.predict(rows, ended=ended)[0] for ended in (None, True)] == ["b", "a"]


def test_a_cluster_is_reordered_only_as_a_copy(fitted):
    with pytest.raises(ValueError, match="deepcopy"):
        fitted.models_[0].reorder([1, 0])
    own = copy.deepcopy(fitted.models_[0]).reorder([1, 0], names=["high", "low"])
    assert_array_equal(own.means_, fitted.models_[0].means_[::-1])
    before = str(fitted.summary())
    fitted.models_[0].fit(SEQUENCES[0])
    assert str(fitted.summary()) == before


def test_the_names_of_states_reach_the_joint_model():
    model = GaussianHMM(state_names=["lo", "hi"], means=[0, 3], n_init=1, warm_start=True)
    mixture = HMMMixture(model, 2).fit(SEQUENCES).fit(SEQUENCES)
    for each in (mixture, pickle.loads(pickle.dumps(mixture))):
        assert each.joint_.states_.tolist() == ["0:lo", "0:hi", "1:lo", "1:hi"]
        assert each.models_[1].states_.tolist() == ["lo", "hi"]
    assert set(mixture.sample(2, 0, n_sequences=20)[1]) == {0, 1}


@pytest.mark.filterwarnings("ignore::hmmrs.BoundaryWarning")
def test_a_summary_shows_the_errors_of_the_joint_model(fitted):
    mixture = copy.deepcopy(fitted)
    errors = mixture.joint_.standard_errors(SEQUENCES)
    assert f"{mixture.models_[1].means_[1, 0]:.4g} ({errors['means'][3, 0]:.2g})" in str(
        mixture.summary()
    )


def test_with_covariates_the_weights_are_the_mean_over_the_sequences():
    (table, is_high), counts = people(), np.arange(120) % 3
    mixture = HMMMixture(HMM(1, {"n": Poisson()}), 2, covariates=["age", "site"])
    mixture.fit(table, sample_weight=counts, groups="id")
    high = np.argmax([model.emissions_["n"].rates_.item() for model in mixture.models_])
    for each in (mixture, pickle.loads(pickle.dumps(mixture))):
        assert each.weights_[high] == pytest.approx(np.average(is_high, weights=counts), abs=1e-4)


def test_each_sampled_sequence_may_have_its_own_future():
    mixture = HMMMixture([chain(0.9), chain(0.3)], covariates=["age"], coef=[[0, 0], [0, 1]])
    futures = [{"age": [age] * 3} for age in (50, -50, 50)]
    assert mixture.sample(3, 0, n_sequences=3, future=futures)[1].tolist() == [1, 0, 1]
    assert mixture.sample(3, 0, n_sequences=3, future=futures[1])[1].tolist() == [0, 0, 0]
    with pytest.raises(ValueError, match="3 tables but n_sequences is 2"):
        mixture.sample(3, n_sequences=2, future=futures)


def test_none_is_no_covariates():
    X = [np.array([0.0, 3, 3]), np.array([0.2, 0.1])]
    assert TRUTH.score(X) == HMMMixture(**TRUTH.get_params(False) | {"covariates": None}).score(X)


def test_select_says_how_to_compare_mixtures():
    with pytest.raises(ValueError, match="compare mixtures by their bic"):
        hmmrs.select(TRUTH, [0.0, 1])
