"""Many models, many streams and many batches give what one at a time does."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import hmmrs
from law_answers import assert_same
from law_rows import LENGTH, SEQUENCES
from law_table import law, law_of

# Fits to so few rows may warn, and what they say is no part of these laws.
pytestmark = pytest.mark.filterwarnings("ignore::hmmrs.HMMWarning")


def is_learnable(row):
    is_custom = row.name in ("CustomFamily", "Distribution")
    return not (is_custom or "durations" in row.chain or "algorithm" in row.options)


@law
def test_a_fleet_is_its_separate_fits(row):
    X, model = row.with_gaps(row.draw(8, 2, 80)), row.blank().set_params(n_init=1, max_iter=10)
    fleet = pickle.loads(pickle.dumps(hmmrs.fit_each(model, X, "id")))
    filtered = fleet.filter(X, groups="id")
    for name, rows in X.groupby("id"):
        alone = model._with().fit(rows, groups="id")
        assert_same(fleet[name].parameters_, alone.parameters_)
        assert_array_equal(filtered[rows.index], alone.filter(rows))
    assert [each["group"] for each in fleet.table] == [0, 1]


@law
def test_many_streams_are_single_ones(row):
    model, X = row.fitted, row.with_gaps(row.draw(9, 9, 12))
    # The streams take turns at random, and each keeps the order of its own rows.
    X = X.iloc[np.sort(np.random.default_rng(0).random((9, 12))).argsort(axis=None)]
    rows, streams = X[list(row.columns)], model.streams()
    first = streams.update(X["id"][:50], rows[:50])
    streams = pickle.loads(pickle.dumps(streams))
    found, paths = np.vstack([first, streams.update(X["id"][50:], rows[50:])]), streams.flush()
    for name in (0, 8):
        alone, is_own = model.stream(), (X["id"] == name).to_numpy()
        assert_allclose(found[is_own], alone.extend(rows[is_own]), rtol=1e-12)
        assert streams[name].log_likelihood == pytest.approx(alone.log_likelihood, rel=1e-12)
        assert_array_equal(paths[name], alone.flush())


@law_of(lambda row: not row.censored)
def test_a_walk_is_the_filter_of_earlier_fits(row):
    X, other = (row.sequence(seed, 200)[list(row.columns)] for seed in (1, 2))
    # Names keep a variational fit from dropping states.
    model = row.blank().set_params(max_iter=10, state_names=list("abc")[: row.n_states])
    found, changed = (
        hmmrs.walk_forward(model, each, window=150, every=25)
        for each in (X, pd.concat([X[:185], other[185:]]))
    )
    assert found.windows == [(0, 150), (25, 175)]
    assert_allclose(found.proba[175:], found.models[1].filter(X[25:])[150:], atol=1e-10)
    assert_allclose(found.scores[175:], found.models[1].score_samples(X[25:])[150:], atol=1e-10)
    assert_array_equal(changed.proba[:185], found.proba[:185])
    assert_array_equal(changed.scores[:185], found.scores[:185])


@law
def test_batches_teach_what_the_whole_does(row):
    model, X = row.blank(), row.with_gaps(row.draw(10, 2 * SEQUENCES))
    if not is_learnable(row):
        with pytest.raises(ValueError, match="partial_fit cannot"):
            model.partial_fit(row.data, groups="id")
        return
    first = model.partial_fit(row.data, groups="id").parameters_
    assert_same(first, row.fitted.parameters_)
    for _, batch in X.groupby(X["id"] // 8):
        model = pickle.loads(pickle.dumps(model)).partial_fit(batch, groups="id")
    whole = pd.concat([row.data, X.assign(id=X["id"] + SEQUENCES)])
    best = copy.deepcopy(row.fitted).set_params(warm_start=True).fit(whole).log_likelihood_
    # One pass is behind the maximum, but by less than AIC charges for the parameters.
    assert best - model.score(whole) < model.n_parameters_


@law_of(lambda row: row.name != "LogDensities")
def test_aligning_undoes_a_reordering(row):
    order = np.roll(np.arange(row.n_states), 1).tolist()
    moved = copy.deepcopy(row.fitted).reorder(order)
    assert_same(moved.align_to(row.fitted).parameters_, row.fitted.parameters_)


@law
def test_a_table_holds_the_array(row):
    X = row.data[: 2 * LENGTH].set_axis(np.arange(2 * LENGTH)[::-1])
    found = copy.deepcopy(row.fitted).set_output(transform="pandas").transform(X)
    pd.testing.assert_frame_equal(found, pd.DataFrame(row.fitted.filter(X), X.index))
