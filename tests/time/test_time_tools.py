"""Times and ends in selection, classification, clusters and plots."""

import dask
import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal

import hmmrs
from hmmrs import HMM, ContinuousTransitions, Gaussian, plot

matplotlib.use("Agg")

rng = np.random.default_rng(0)
STEPS = rng.choice([1, 1, 1, 2, 30], (8, 40))
ROWS = pd.DataFrame(
    {
        "id": np.repeat(range(8), 40),
        "t": STEPS.cumsum(axis=1).ravel(),
        "x": rng.normal(np.tile([0] * 10 + [4] * 10, 16)) + np.repeat([0, 3], 160),
        "kind": np.repeat(["low", "high"], 160),
        "failed": np.repeat([True, True, False, False] * 2, 40),
    }
)
FULL = pd.concat(
    part.set_index("t")
    .reindex(range(part.t.min(), part.t.max() + 1))
    .assign(**part.iloc[0][["id", "kind", "failed"]])
    for _, part in ROWS.groupby("id")
).reset_index()
# The order in which the sequences first appear is kept.
SHUFFLED = ROWS.sample(frac=1, random_state=0).sort_values("id", kind="stable")
GRID = {"time": "t", "step": 1}


def model_of(family=None, **options):
    return HMM(2, {"x": family or Gaussian()}, tol=1e-9, **options)


@pytest.mark.parametrize("ends", [{}, {"endprob": "fit"}], ids=["endless", "ends"])
def test_selection_equals_that_of_the_reindexed(ends):
    tables = []
    for rows, grid in [(SHUFFLED, GRID), (FULL, {})]:
        families = (Gaussian(), hmmrs.Regression(1))
        models = [model_of(family, **grid, **ends).set_params(n_states=1) for family in families]
        ended = {"ended": "failed"} if ends else {}
        tables.append(pd.DataFrame(hmmrs.select(models, rows, cv=2, groups="id", **ended).table))
    assert_allclose(*(table[["log_likelihood", "bic", "cv"]] for table in tables), rtol=1e-5)


def test_selection_refuses_to_compare_ends_with_none():
    with pytest.raises(ValueError, match="only some of the models have endprob"):
        hmmrs.select([model_of(), model_of(endprob="fit")], ROWS, groups="id")


def test_a_classifier_sorts_its_sequences(tmp_path):
    found = []
    for rows in (SHUFFLED, ROWS):
        classifier = hmmrs.HMMClassifier(model_of(**GRID, endprob="fit"))
        classifier.fit(rows, "kind", groups="id", ended="failed").save(tmp_path / "file")
        found.append(hmmrs.load(tmp_path / "file").predict_log_proba(rows, ended="failed"))
        assert classifier.score(rows, "kind") == 1
    assert_array_equal(*found)


@pytest.mark.parametrize(
    "options",
    [GRID | {"endprob": "fit"}, {"time": "t", "transitions": ContinuousTransitions()}],
    ids=["gaps and ends", "continuous"],
)
def test_a_cluster_fits_as_one_process_does(options):
    ended = {"ended": "failed"} if "endprob" in options else {}
    # One partition has no gap.
    rows = ROWS.assign(t=ROWS.t.where(ROWS.id > 1, ROWS.index))[::-1]
    parts = [dask.delayed(part) for part in (rows[:240], rows[240:])]
    scheduler = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(host="127.0.0.1", scheduler_kwargs=scheduler, n_workers=1) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        found = hmmrs.distributed.fit(model_of(**options), parts, client, groups="id", **ended)
    expected = model_of(**options).fit(rows, groups="id", **ended)
    assert found.log_likelihood_ == pytest.approx(expected.log_likelihood_)


@pytest.fixture(autouse=True)
def _closed_figures():
    yield
    plt.close("all")


def test_plots_are_drawn_on_the_times():
    model = model_of(**GRID, endprob="fit").fit(SHUFFLED, groups="id")
    own = ROWS[ROWS.id == 2]
    x, y = plot.states(model, SHUFFLED, sequence=2).lines[0].get_data()
    assert_array_equal([x[~np.isnan(x)], y[~np.isnan(y)]], [own.t, own.x])
    assert np.isnan(x).sum() == (STEPS[2, 1:] > 1).sum()
    median = plot.forecast(model, own, 3).lines[-2]
    assert_array_equal(median.get_xdata(), own.t.max() + np.arange(1, 4))
    median, truth = plot.time_to(model, SHUFFLED, sequence=2, true="t").lines
    assert_array_equal(median.get_data(), [own.t, model.time_to(own, q=0.5)])
    assert_array_equal(truth.get_ydata(), own.t)
    assert plot.residuals(model, SHUFFLED).lines
    assert plot.emissions(model, SHUFFLED).lines


def test_plots_of_continuous_time_and_higher_orders():
    rows = ROWS.assign(t=ROWS.t.to_numpy().astype("M8[D]"), state=ROWS.x > 3)
    model = HMM(2, {}, time="t", transitions=ContinuousTransitions()).fit(
        rows, "state", groups="id"
    )
    assert_allclose(plot.transitions(model).images[0].get_array(), model.intensities_.clip(0))
    assert len(plot.states(model, rows, sequence=0).figure.axes) == 2
    later = np.array([500, 600], "M8[D]")
    assert plot.forecast(model, rows, 2, future=later, sequence=0).get_xlim()[1] == 600
    model = model_of(order=2).fit(ROWS, groups="id")
    assert_allclose(plot.transitions(model).images[0].get_array(), model.transmat_.reshape(4, 2))


def test_selection_counts_lasting_through_unobserved_rows():
    families = (Gaussian(), hmmrs.Regression(1))
    models = [model_of(family, **GRID, endprob="fit").set_params(n_states=1) for family in families]
    chosen = hmmrs.select(models, ROWS, groups="id", ended="failed")
    plain = chosen.models[0]
    firsts = plain.score_samples(ROWS)[ROWS.index % 40 == 0].sum()
    assert chosen.table[0]["log_likelihood"] == pytest.approx(plain.log_likelihood_ - firsts)


def test_later_calls_read_the_column_of_ends(tmp_path):
    model_of(**GRID, endprob="fit").fit(ROWS, groups="id", ended="failed").save(tmp_path / "model")
    model = hmmrs.load(tmp_path / "model")
    assert model.score(ROWS) == pytest.approx(model.log_likelihood_)
    assert (
        model.score(ROWS, ended=True)
        == model.score(ROWS.drop(columns="failed"))
        != model.score(ROWS)
    )


def test_the_end_of_a_sequence_ends_a_stay():
    values = {"means": [0, 3], "covars": 1, "startprob": [1, 0], "endprob": [0.1, 0.05]}
    model = hmmrs.GaussianHMM(transmat=[[0.8, 0.2], [0, 1]], **values)
    assert_allclose(model.expected_durations(), [1 / (1 - 0.9 * 0.8), 20])
    assert "long-run" not in str(model.summary())
