import subprocess
import sys

import numpy as np
import pytest
from joblib import Parallel, delayed, parallel_config
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.validation import check_is_fitted
from threadpoolctl import threadpool_info, threadpool_limits

import hmmrs
from hmmrs import _hmmrs as engine
from hmmrs._resources import threads
from hmmrs.preprocessing import Discretizer


def simulate(stay, count):
    source = hmmrs.GaussianHMM(
        startprob=[0.5, 0.5],
        transmat=[[stay, 1 - stay], [1 - stay, stay]],
        means=[0, 4],
        covars=[1, 1],
    )
    return [source.sample(60 + seed, seed)[0] for seed in range(count)]


@pytest.fixture(scope="module")
def sequences():
    return simulate(0.9, 9)


def run_python(code):
    command = [sys.executable, "-c", code]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


@pytest.mark.parametrize(
    "estimator",
    [
        hmmrs.GaussianHMM(2, "full", stickiness=1),
        hmmrs.GMMHMM(2, n_init=1),
        hmmrs.HMM(2, hmmrs.Regression(lags=1)),
        hmmrs.HMM(2, {0: hmmrs.Gaussian(means=np.array([0.0, 3.0]))}),
        Discretizer(3, labels=["a", "b", "c"], hysteresis=0.1),
    ],
    ids=repr,
)
def test_a_clone_has_the_arguments_but_not_the_fit(estimator, sequences):
    check_is_fitted(estimator.fit(sequences))
    copy = clone(estimator)
    assert repr(copy) == repr(estimator)
    with pytest.raises(NotFittedError):
        check_is_fitted(copy)


def test_set_params_reaches_nested_parts_without_changing_shared_ones():
    family = hmmrs.Mixture(hmmrs.Gaussian())
    model = hmmrs.HMM(2, {"x": family, 1: hmmrs.Gamma()})
    changes = {"emissions__x__family__covariance_type": "full", "emissions__1__zero_prob": "fit"}
    assert changes.items() <= model.set_params(**changes).get_params().items()
    assert family.family.covariance_type == "diag"
    with pytest.raises(ValueError, match="no parameter 'colour'"):
        model.set_params(n_states=5, emissions__x__colour=1)
    assert model.n_states == 2


def test_cross_val_score_gives_held_out_log_likelihoods(sequences):
    expected = [
        hmmrs.GaussianHMM(2)
        .fit([sequences[at] for at in fit])
        .score([sequences[at] for at in held])
        for fit, held in KFold(3).split(sequences)
    ]
    assert_allclose(cross_val_score(hmmrs.GaussianHMM(2), sequences, cv=3), expected)


def test_a_pipeline_equals_its_steps(sequences):
    symbols = Discretizer(4, hysteresis=0.2).fit_transform(sequences)
    model = hmmrs.CategoricalHMM(2).fit(symbols)
    pipeline = make_pipeline(Discretizer(4, hysteresis=0.2), hmmrs.CategoricalHMM(2)).fit(sequences)
    assert pipeline.score(sequences) == model.score(symbols)
    assert_array_equal(pipeline.predict(sequences)[3], model.predict(symbols[3]))
    assert "Discretizer" in pipeline._repr_html_()


def test_grid_search_finds_the_states_through_a_pipeline(sequences):
    pipeline = make_pipeline(Discretizer(4), hmmrs.CategoricalHMM())
    search = GridSearchCV(pipeline, {"categoricalhmm__n_states": [1, 2]}, cv=3, error_score="raise")
    assert search.fit(sequences).best_params_ == {"categoricalhmm__n_states": 2}


def test_grid_search_tunes_a_classifier():
    X, y = simulate(0.95, 6) + simulate(0.3, 6), ["slow"] * 6 + ["fast"] * 6
    classifier = hmmrs.HMMClassifier(hmmrs.GaussianHMM())
    search = GridSearchCV(classifier, {"model__n_states": [1, 2]}, cv=2, error_score="raise")
    assert search.fit(X, y).best_params_ == {"model__n_states": 2}
    assert search.best_score_ == 1


def test_joblib_workers_keep_to_their_share_and_give_the_same_scores(sequences):
    def default_threads():
        import hmmrs

        return hmmrs._hmmrs.threads()

    with parallel_config("loky", inner_max_num_threads=3):
        assert Parallel(2)(delayed(default_threads)() for _ in range(2)) == [3, 3]
        scores = cross_val_score(hmmrs.GaussianHMM(2), sequences, cv=2, n_jobs=2)
    assert_array_equal(scores, cross_val_score(hmmrs.GaussianHMM(2), sequences, cv=2))


def test_threadpoolctl_limits_the_default_and_restores_it():
    limit = engine.threads() + 2
    with threadpool_limits(limit):
        assert [threads(None), threads(-2), threads(1)] == [limit, limit - 1, 1]
        reported = {each["internal_api"]: each["num_threads"] for each in threadpool_info()}
        assert reported["hmmrs"] == limit
    assert threads(None) is None


@pytest.mark.skipif(sys.platform != "linux", reason="threads are counted in /proc")
def test_a_limit_of_one_starts_no_threads():
    code = """
import os, numpy, hmmrs, threadpoolctl
X = numpy.random.default_rng(0).normal(size=500_000)
model = hmmrs.GaussianHMM(startprob=[.5, .5], transmat=[[.5, .5]] * 2, means=[0, 1], covars=[1, 1])
for variable, limit in [("1", None), ("3", 1), ("3", None)]:
    os.environ["OMP_NUM_THREADS"] = variable
    before = len(os.listdir("/proc/self/task"))
    with threadpoolctl.threadpool_limits(limit, "hmmrs"):
        model.predict_proba(X)
    print(len(os.listdir("/proc/self/task")) - before)
"""
    by_variable, by_threadpoolctl, with_three = map(int, run_python(code).split())
    assert by_variable == by_threadpoolctl == 0
    assert min(engine.threads(), 3) - 1 <= with_three <= 3


def test_importing_and_fitting_load_no_heavy_library():
    code = """
import sys, hmmrs
symbols = hmmrs.preprocessing.Discretizer(2).fit_transform([1.0, 2.0, 3.0, 4.0])
hmmrs.metrics.segments(hmmrs.CategoricalHMM(1).fit(symbols).predict(symbols))
print(*{name.partition(".")[0] for name in sys.modules})
"""
    loaded = set(run_python(code).split())
    assert "numpy" in loaded
    assert not loaded & {"sklearn", "pandas", "matplotlib", "scipy", "polars", "narwhals", "tqdm"}
