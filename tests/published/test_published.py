"""Results that others published, and the best optima known on real data."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import hmmrs
import oracle


@pytest.fixture(scope="module")
def quakes(reference):
    return reference("earthquakes")["count"]


def test_li_hangs_boxes():
    model = hmmrs.CategoricalHMM(
        startprob=[0.2, 0.4, 0.4],
        transmat=[[0.5, 0.2, 0.3], [0.3, 0.5, 0.2], [0.2, 0.3, 0.5]],
        emissionprob=[[0.5, 0.5], [0.4, 0.6], [0.7, 0.3]],
    )
    log_prob, path = model.decode([0, 1, 0])
    assert np.exp(model.score([0, 1, 0])) == pytest.approx(0.13022, abs=5e-6)
    assert (np.exp(log_prob), path.tolist()) == (pytest.approx(0.0147), [2, 2, 2])


def test_healthy_or_fever():
    model = hmmrs.CategoricalHMM(
        startprob=[0.6, 0.4],
        transmat=[[0.7, 0.3], [0.4, 0.6]],
        emissionprob=[[0.5, 0.4, 0.1], [0.1, 0.3, 0.6]],
    )
    log_prob, path = model.decode([0, 1, 2])
    assert (np.exp(log_prob), path.tolist()) == (pytest.approx(0.01512), [0, 0, 1])


def test_the_dishonest_casino(reference):
    casino = reference("casino")
    model = hmmrs.CategoricalHMM(
        startprob=[0.99, 0.01],
        transmat=[[0.95, 0.05], [0.1, 0.9]],
        emissionprob=[[1 / 6] * 6, [0.1] * 5 + [0.5]],
        symbols=range(1, 7),
        state_names=["F", "L"],
    )
    assert model.predict(casino["roll"]).tolist() == casino["viterbi"].tolist()


@pytest.mark.parametrize(
    ("states", "start", "loss", "free", "aic", "bic", "rates"),
    [
        (1, None, 391.9189, 1, None, None, [19.364]),
        (2, None, 341.87870, 5, 693.7574, 707.1216, [15.421, 26.018]),
        (2, "stationary", 342.31827, 4, 692.6365, 703.3278, [15.472, 26.125]),
        (3, None, 328.52748, 11, 679.055, 708.4561, [13.134, 19.713, 29.710]),
        (3, "stationary", 329.46028, 9, 676.9206, 700.976, [13.146, 19.721, 29.714]),
        (4, "stationary", 327.8316, 16, 687.6632, 730.4284, None),
    ],
)
def test_the_earthquake_table(quakes, states, start, loss, free, aic, bic, rates):
    model = hmmrs.PoissonHMM(states, startprob=start, pseudocount=0).fit(quakes)
    assert -model.log_likelihood_ == pytest.approx(loss, abs=1e-4)
    assert (model.n_parameters_, model.converged_) == (free, True)
    if aic:
        assert_allclose([model.aic(quakes), model.bic(quakes)], [aic, bic], atol=1e-3)
    if rates:
        assert_allclose(model.rates_.ravel(), rates, atol=2e-3)


def test_four_earthquake_states_beat_the_published_local_optimum(quakes):
    model = hmmrs.PoissonHMM(4, pseudocount=0).fit(quakes)
    log_b = stats.poisson.logpmf(quakes.to_numpy()[:, None], model.rates_.T)
    checked = oracle.log_likelihood(model.startprob_, model.transmat_, log_b)
    assert model.log_likelihood_ == pytest.approx(checked, rel=1e-12)
    assert checked == pytest.approx(-326.2850, abs=1e-3), "the published optimum is -326.6749"
    assert model.n_parameters_ == 19


@pytest.mark.parametrize(
    ("rates", "stay", "losses"),
    [
        ([10, 30], 0.9, [413.27542, 343.76023, 343.13618, 341.87871]),
        ([10, 20, 30], 0.8, [342.90781, 332.12143, 330.63689, 328.52748]),
    ],
)
def test_the_earthquake_em_traces(quakes, rates, stay, losses):
    states = len(rates)
    model = hmmrs.PoissonHMM(
        startprob=np.full(states, 1 / states),
        transmat=np.where(np.eye(states), stay, 0.1),
        rates=rates,
        max_iter=30,
        tol=0,
        accelerate=False,
        pseudocount=0,
    )
    assert_allclose(-model.fit(quakes).history_[[0, 1, 2, 30]], losses, atol=1e-5)


def test_bic_picks_three_stationary_earthquake_states(quakes):
    chosen = hmmrs.select(hmmrs.PoissonHMM(startprob="stationary"), quakes, range(1, 5))
    assert chosen.best.n_states == 3


def test_new_earthquake_counts_may_begin_in_either_state(quakes):
    model = hmmrs.PoissonHMM(2).fit(quakes)
    assert (model.predict([41])[0], model.predict([8])[0]) == (1, 0)


def test_statas_fed_funds_model(reference):
    funds = reference("fedfunds")
    rate = funds["fedfunds"]
    model = hmmrs.GaussianHMM(2, "tied", startprob="stationary", pseudocount=0).fit(rate)
    assert model.log_likelihood_ == pytest.approx(-508.63592, abs=1e-5)
    assert_allclose(model.transmat_[:, 0], [0.9820939, 0.0503587], atol=2e-5)
    assert_allclose(model.means_.ravel(), [3.70877, 9.556793], atol=5e-4)
    assert_allclose(np.sqrt(model.covars_), 2.107562, atol=1e-4)
    assert_allclose(model.filter(rate, ahead=1)[:, 0], funds["stata_predicted_0"], atol=5e-4)
    assert_allclose(model.filter(rate)[:, 0], funds["stata_filtered_0"], atol=5e-4)
    assert_allclose(model.predict_proba(rate)[:, 0], funds["stata_smoothed_0"], atol=5e-4)


@pytest.mark.parametrize(
    ("table", "column", "states", "start", "expected"),
    [
        ("speed", "rt", 2, None, -88.730584),
        ("geyser", "waiting", 2, "stationary", -1092.794),
        ("geyser", "waiting", 3, "stationary", -1051.138),
        ("geyser", "duration", 3, None, -195.171),
    ],
)
def test_gaussian_optima(reference, table, column, states, start, expected):
    model = hmmrs.GaussianHMM(states, startprob=start, pseudocount=0)
    assert model.fit(reference(table)[column]).log_likelihood_ == pytest.approx(expected, abs=1e-3)


def test_light_that_is_mostly_exactly_zero(reference):
    light = reference("occupancy").query("split == 'train'")["Light"]
    model = hmmrs.GaussianHMM(2, pseudocount=0).fit(light)
    assert model.log_likelihood_ == pytest.approx(-4330.430, abs=1e-3)


@pytest.mark.parametrize(
    ("table", "column", "states", "best"),
    [
        ("sp500_daily", "logret_pct", 2, -7131.654),
        ("sp500_daily", "logret_pct", 3, -6900.738),
        ("sp500_daily", "logret_pct", 4, -6852.485),
        ("geyser", "waiting", 2, -1092.399),
        ("geyser", "waiting", 3, -1050.326),
        ("geyser", "waiting", 4, -1037.763),
        ("fedfunds", "fedfunds", 2, -495.795),
        ("fedfunds", "fedfunds", 3, -410.104),
        ("fedfunds", "fedfunds", 4, -370.893),
    ],
)
def test_nearly_every_seed_finds_the_best_optimum(reference, table, column, states, best):
    X = reference(table)[column].dropna()
    seeds = 20 if len(X) < 1000 else 3
    models = (hmmrs.GaussianHMM(states, pseudocount=0, random_state=seed) for seed in range(seeds))
    assert sum(model.fit(X).log_likelihood_ > best - 0.5 for model in models) >= 0.95 * seeds


def test_nearly_every_seed_finds_the_best_of_many_optima_of_symbols(reference):
    rolls = reference("casino")["roll"]
    models = (hmmrs.CategoricalHMM(4, pseudocount=0, random_state=seed) for seed in range(20))
    assert sum(model.fit(rolls).log_likelihood_ > -495.72 - 0.5 for model in models) >= 18


def test_full_covariance_converges_on_sensors_with_gaps(reference):
    X = reference("air_quality", index_col="time", parse_dates=True)
    model = hmmrs.GaussianHMM(2, "full", n_init=1, tol=0.1).fit(X)
    assert model.converged_
    assert np.diff(model.history_).min() > 0
    log_b = oracle.gaussian_log_densities(X.to_numpy(), model.means_, model.covars_, "full")
    checked = oracle.log_likelihood(model.startprob_, model.transmat_, log_b)
    assert model.log_likelihood_ == pytest.approx(checked, rel=1e-10)


def test_supervised_tagging(reference):
    train, test = (reference(f"ud_ewt_{part}", keep_default_na=False) for part in ("dev", "test"))
    model = hmmrs.CategoricalHMM(unknown="rare").fit(train, y="upos", groups="sentence")
    assert np.mean(model.predict(test, groups="sentence") == test["upos"]) >= 0.86
