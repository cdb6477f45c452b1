"""Models in the hands of Dask, of scikit-learn's routing, and of users' subclasses."""

import copy
import io
import pickle
import sys
import types
from dataclasses import is_dataclass

import dask
import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from dask.base import tokenize
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError, UnsetMetadataPassedError
from sklearn.model_selection import GroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline

import hmmrs
from hmmrs.compat import hmm
from hmmrs.preprocessing import Discretizer

X = np.random.default_rng(0).normal(np.tile([0] * 10 + [4] * 10, 6))[:, None]
GROUPS = np.repeat([0, 1, 2], 40)


def streamed(stream, rows):
    for row in rows.ravel():
        stream.update(row)
    return stream


# How to make each thing from data, and what to ask of it.
HOLDERS = {
    "preset": (lambda X: hmmrs.GaussianHMM(2).fit(X), lambda m: m.score(X)),
    "mixture": (
        lambda X: hmmrs.HMM(2, hmmrs.Mixture(hmmrs.Gaussian(means=X[:4].reshape(2, 2))), n_init=1),
        lambda m: m.emissions.family.means_,
    ),
    "classifier": (
        lambda X: hmmrs.HMMClassifier(hmmrs.GaussianHMM(1)).fit([X, X + 1], ["a", "b"]),
        lambda m: m.predict_log_proba([X]),
    ),
    "compat": (lambda X: hmm.GaussianHMM(2, random_state=0).fit(X), lambda m: m.score(X)),
    "monitor": (lambda X: hmm.GaussianHMM(2, random_state=0).fit(X).monitor_, lambda m: m.history),
    "family": (lambda X: hmmrs.Poisson(rates=X[:2] ** 2), lambda m: m.rates_),
    "discretizer": (lambda X: Discretizer(3).fit(X), lambda m: m.transform(X)),
    "stream": (
        lambda X: streamed(hmmrs.GaussianHMM(2).fit(X).stream(), X),
        lambda m: m.log_likelihood,
    ),
    "binning stream": (
        lambda X: streamed(Discretizer(3).fit(X).stream(), X),
        lambda m: m.update(3),
    ),
}


@pytest.mark.parametrize(("make", "ask"), HOLDERS.values(), ids=HOLDERS)
def test_dask_tells_fits_apart_and_hands_them_back_whole(make, ask):
    pair = make(X), make(2 * X + 5)
    assert tokenize(pair[0]) != tokenize(pair[1])
    calls = [dask.delayed(ask, pure=True)(each) for each in pair]
    *answers, returned = dask.compute(*calls, pair[0], scheduler="sync")
    assert_array_equal(answers, [ask(each) for each in pair])
    assert_array_equal(ask(returned), answers[0])


def test_no_model_or_part_is_taken_apart_as_a_dataclass():
    public = [getattr(hmmrs, name) for name in hmmrs.__all__]
    assert not [kind for kind in public if hasattr(kind, "get_params") and is_dataclass(kind)]


def test_using_a_fitted_model_leaves_its_token():
    model = hmmrs.GaussianHMM(2).fit(X, ["a", "b"] * 60)
    before = tokenize(model)
    model.predict(X)
    assert before == tokenize(model) == tokenize(copy.deepcopy(model))


def test_a_token_follows_the_values_and_not_the_object():
    model = hmmrs.PoissonHMM(rates=[1, 5], startprob=[1, 0], transmat=np.eye(2))
    before = tokenize(model)
    model.predict([1, 2])
    assert before == tokenize(model) == tokenize(copy.deepcopy(model))
    assert before != tokenize(model.set_params(rates=[1, 6]))


@pytest.mark.parametrize(
    "call",
    [
        hmmrs.GaussianHMM(2).score,
        hmm.GaussianHMM(2).score,
        Discretizer().transform,
        hmmrs.HMMClassifier(hmmrs.GaussianHMM(2)).predict,
    ],
)
def test_an_unfitted_error_is_both_ours_and_scikit_learns(call):
    with pytest.raises(NotFittedError) as caught:
        call(X)
    twin = pickle.loads(pickle.dumps(caught.value))
    assert isinstance(twin, hmmrs.NotFittedError)
    assert isinstance(twin, NotFittedError)
    assert str(twin) == str(caught.value) != ""


@pytest.fixture
def routed():
    with sklearn.config_context(enable_metadata_routing=True):
        yield


@pytest.mark.usefixtures("routed")
def test_cross_validation_routes_groups_to_fit_and_score():
    model = hmmrs.GaussianHMM(2).set_fit_request(groups=True).set_score_request(groups=True)
    expected = [
        hmmrs.GaussianHMM(2).fit(X[fit], groups=GROUPS[fit]).score(X[held])
        for fit, held in GroupKFold(3).split(X, groups=GROUPS)
    ]
    found = cross_val_score(model, X, cv=GroupKFold(3), params={"groups": GROUPS})
    assert_allclose(found, expected)


@pytest.mark.usefixtures("routed")
def test_a_pipeline_routes_lengths_and_weights_through_a_clone():
    split, bins = {"lengths": [50, 70]}, Discretizer(4, hysteresis=0.5)
    symbols = clone(bins).fit_transform(X, **split)
    expected = hmmrs.CategoricalHMM(2).fit(symbols, sample_weight=[1, 3], **split)
    bins.set_fit_request(lengths=True).set_transform_request(lengths=True)
    model = hmmrs.CategoricalHMM(2).set_fit_request(lengths=True, sample_weight="counts")
    pipeline = clone(make_pipeline(bins, model.set_predict_request(lengths=True)))
    pipeline.fit(X, counts=[1, 3], **split)
    assert_array_equal(pipeline[-1].transmat_, expected.transmat_)
    assert_array_equal(pipeline.predict(X, **split), expected.predict(symbols, **split))


@pytest.mark.usefixtures("routed")
def test_routing_refuses_what_was_not_asked_for():
    with pytest.raises(UnsetMetadataPassedError):
        make_pipeline(hmm.GaussianHMM(2)).fit(X, lengths=[50, 70])
    with pytest.raises(TypeError, match="colour"):
        hmmrs.GaussianHMM(2).set_fit_request(colour=True)
    assert not hasattr(hmmrs.Gaussian(), "set_fit_request")


def test_a_discretizer_gives_the_table_that_is_asked_for():
    frame = pd.DataFrame({"a": [1, np.nan, 3], "b": [3.0, 2, 1]}, [7, 8, 9])
    bins = Discretizer([2], labels={"a": ["low", "high"]})
    table = clone(bins.set_output(transform="pandas")).fit_transform(frame)
    expected = pd.DataFrame({"a": ["low", None, "high"], "b": [1, 1, 0]}, frame.index)
    pd.testing.assert_frame_equal(table, expected)
    tables = bins.set_output(transform="polars").fit_transform([frame, frame[:1]])
    assert [table.rows() for table in tables] == [
        [("low", 1), (None, 1), ("high", 0)],
        [("low", 1)],
    ]
    assert bins.get_feature_names_out().tolist() == ["a", "b"]
    with sklearn.config_context(transform_output="polars"):
        table = Discretizer([2]).transform(X)
    assert (type(table), table.columns) == (pl.DataFrame, ["x0"])


def test_a_subclass_keeps_its_own_arguments_and_those_it_settles():
    class Regimes(hmmrs.GaussianHMM):
        def __init__(self, count=2, tag=None):
            super().__init__(count, n_init=2)
            self.count, self.tag = count, tag

    model = clone(Regimes(3, "kept")).fit(X)
    assert repr(model) == "Regimes(count=3, tag='kept')"
    assert (len(model.states_), len(model.restarts_)) == (3, 2)


def test_a_subclass_of_a_family_is_that_family_whatever_its_name():
    gamma = type("Gamma", (hmmrs.Gaussian,), {})
    assert hmmrs.HMM(2, gamma()).fit(X).score(X) == hmmrs.GaussianHMM(2).fit(X).score(X)


@pytest.mark.parametrize("family", [hmmrs.Family(), type("Own", (hmmrs.Family,), {})()], ids=repr)
def test_a_family_written_on_the_wrong_base_is_refused(family):
    for emissions in (family, {0: family}, hmmrs.Mixture(family)):
        with pytest.raises(TypeError, match=r"subclass hmmrs.CustomFamily"):
            hmmrs.HMM(2, emissions).fit(X)


def closed():
    with io.StringIO() as stream:
        return stream


@pytest.mark.parametrize("progress", ["auto", True])
@pytest.mark.parametrize("stderr", [None, closed(), types.SimpleNamespace(write=len, flush=int)])
def test_a_fit_needs_nothing_of_standard_error(stderr, progress, monkeypatch):
    monkeypatch.setattr("hmmrs._resources._PATIENCE", 0)
    monkeypatch.setattr(sys, "stderr", stderr)
    assert hmmrs.GaussianHMM(2, progress=progress).fit(X).converged_
