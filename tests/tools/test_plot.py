import io
import subprocess
import sys

import matplotlib as mpl
import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib import dates, pyplot
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.text import Text
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import hmmrs
from hmmrs import plot

CHAIN = {"startprob": [0.5, 0.5], "transmat": [[0.95, 0.05], [0.1, 0.9]]}


@pytest.fixture
def ax():
    return Figure().add_subplot()


@pytest.fixture(scope="module")
def model():
    return hmmrs.GaussianHMM(**CHAIN, means=[10, 14], covars=[1, 2], state_names=["low", "high"])


@pytest.fixture(scope="module")
def x(model):
    return model.sample(200, 0)[0][:, 0]


def painted(ax):
    """Return the (rows, stretches, 3) colours behind a panel."""
    return np.asarray(ax.collections[0].get_array())


def render(ax):
    ax.figure.savefig(io.BytesIO(), format="png", dpi=30)
    return {text.get_text() for text in ax.figure.findobj(Text)}


@pytest.mark.parametrize(
    ("proba", "method"), [("smoothed", "predict_proba"), ("filtered", "filter")]
)
def test_states_shows_the_data_path_truth_and_probabilities(model, x, ax, proba, method):
    truth = ["high"] * 150 + [None] * 50
    assert plot.states(model, x, proba=proba, true=truth, ax=ax) is ax
    _, strip, heat = ax.figure.axes
    colors = {state: to_rgb(color) for state, color in plot.state_colors(model).items()}
    assert_array_equal(ax.lines[0].get_ydata(), x)
    assert 5 < ax.get_ylim()[0] < x.min()
    path = (
        model.states_[model.filter(x).argmax(axis=1)] if proba == "filtered" else model.predict(x)
    )
    shade = (1 - painted(ax)[0]) / (1 - np.array([colors[state] for state in path]))
    assert_allclose(shade, shade[0, 0])
    assert_allclose(painted(strip)[0, [0, -1]], [colors["high"], (1, 1, 1)])
    assert_allclose(1 - painted(heat)[0, :, 0], getattr(model, method)(x)[:, 0], atol=1e-12)


def test_long_data_is_pooled_without_losing_a_spike(model, ax):
    x = model.sample(100_000, 0)[0][:, 0]
    x[54_321] = 99
    plot.states(model, x, ax=ax)
    assert painted(ax).shape[1] <= 2000
    assert ax.collections[1].get_paths()[0].vertices[:, 1].max() == 99


DAYS = pd.date_range("2020-03-01", periods=200)


@pytest.mark.parametrize(
    "dated",
    [
        lambda x: (pd.Series(x, DAYS), None),
        lambda x: (pd.Series(x, DAYS.tz_localize("UTC").tz_convert("Europe/Paris")), None),
        lambda x: (pd.Series(x, DAYS.to_period()), None),
        lambda x: (pd.DataFrame({"day": DAYS, "x": x}), None),
        lambda x: (pd.DataFrame({"day": DAYS.tz_localize("UTC"), "x": x}), "day"),
        lambda x: (pl.DataFrame({"day": DAYS.to_numpy(), "x": x}), None),
        lambda x: (x, list(DAYS.date)),
        lambda x: (x, pd.Series(DAYS.to_period())),
    ],
)
def test_dates_become_the_axis(model, x, ax, dated):
    X, time = dated(x)
    plot.states(model, X, time=time, ax=ax)
    assert_allclose(ax.lines[0].get_xdata(), dates.date2num(DAYS), rtol=0, atol=1e-6)
    assert "May" in render(ax)


def test_sequences_are_drawn_end_to_end_or_one_at_a_time(model, x):
    frame = pd.DataFrame({"id": ["a", "b"] * 100, "x": x})
    for X, split, second in [(frame, {"groups": "id"}, "b"), ([x[::2], x[1::2]], {}, 1)]:
        whole = plot.states(model, X, **split, ax=Figure().add_subplot())
        assert_array_equal(whole.lines[0].get_ydata(), [*x[::2], np.nan, *x[1::2]])
        one = plot.states(model, X, **split, sequence=second, ax=Figure().add_subplot())
        assert_array_equal(one.lines[0].get_ydata(), x[1::2])
        assert_array_equal(painted(one), painted(whole)[:, 100:])


def test_heat_maps_hold_the_parameters(ax):
    table = [[0.9999, 0.0001, 0], [0.2, 0.3, 0.5]]
    model = hmmrs.CategoricalHMM(**CHAIN, emissionprob=table, symbols=["a", "b", "c"])
    assert_allclose(plot.emissions(model, ax=ax).images[0].get_array(), table)
    assert [text.get_text() for text in ax.texts[:4]] == [">0.999", "<0.001", "0", "0.200"]
    moves = plot.transitions(model, ax=Figure().add_subplot())
    assert_allclose(moves.images[0].get_array(), CHAIN["transmat"])


@pytest.mark.parametrize(
    ("family", "density"),
    [
        (hmmrs.Gaussian(means=[0, 3], covars=[1, 4]), stats.norm(3, 2).pdf),
        (
            hmmrs.Gaussian("tied", means=[[0, 0], [3, 1]], covars=[[4, 1], [1, 1]]),
            stats.norm(3, 2).pdf,
        ),
        (hmmrs.Poisson(rates=[2, 9]), stats.poisson(9).pmf),
        (hmmrs.Beta(alphas=[0.5, 2], betas=[0.5, 5]), stats.beta(2, 5).pdf),
        (hmmrs.VonMises(means=[0, 2], concentrations=[1, 3]), stats.vonmises(3, 2).pdf),
        (
            hmmrs.Gamma(means=[1, 6], sds=[1, 3], zero_prob=[0.1, 0.2]),
            lambda x: 0.8 * stats.gamma(4, scale=1.5).pdf(x),
        ),
        (
            hmmrs.Mixture(hmmrs.Exponential(rates=[[1, 2], [1, 4]]), weights=[[0.5, 0.5]] * 2),
            lambda x: (np.exp(-x) + 4 * np.exp(-4 * x)) / 2,
        ),
    ],
)
def test_densities_match_scipy(family, density, ax):
    model = hmmrs.HMM(emissions=family, startprob=[1, 0], transmat=[[0.9, 0.1], [0, 1]])
    grid, curve = plot.emissions(model, ax=ax).lines[1].get_data()
    assert_allclose(curve, density(grid), rtol=1e-7, atol=1e-12)


def test_densities_over_data_are_weighted_by_the_states_shares(model, x, ax):
    grid, curve = plot.emissions(model, x, ax=ax).lines[0].get_data()
    assert_allclose(curve, model.predict_proba(x)[:, 0].mean() * stats.norm(10).pdf(grid))


def test_regressions_and_indicators_get_heat_maps(ax):
    coef, probs = [[[1, 0.5]], [[-2, 0.1]]], [[0.1, 0.2], [0.7, 0.9]]
    families = {
        "y": hmmrs.Regression(1, coef=coef, covars=[1, 1]),
        ("a", "b"): hmmrs.Bernoulli(probs=probs),
    }
    plot.emissions(hmmrs.HMM(emissions=families, **CHAIN), ax=ax)
    assert_allclose(
        [panel.images[0].get_array() for panel in ax.figure.axes], [np.squeeze(coef), probs]
    )
    assert "y, lag 1" in render(ax)


def test_convergence_has_every_start(x, ax):
    fitted = hmmrs.GaussianHMM(2, n_init=4).fit(x)
    plot.convergence(fitted, ax=ax)
    assert len(ax.collections[0].get_segments()) == len(fitted.restarts_) - 1
    assert_array_equal(ax.lines[-1].get_ydata(), fitted.history_)


@pytest.mark.parametrize("criterion", ["bic", "cv"])
def test_selection_rings_the_best(x, ax, criterion):
    result = hmmrs.select(hmmrs.GaussianHMM(), x, [1, 2], criterion, cv=2)
    plot.selection(result, ax=ax)
    assert_array_equal(ax.lines[0].get_ydata(), [row[criterion] for row in result.table])
    assert_array_equal(ax.lines[-1].get_xdata(), [2])


def test_residual_checks_match_their_definitions(model, x, ax):
    plot.residuals(model, x, lengths=[120, 80], lags=3, ax=ax)
    _, quantiles, correlations = ax.figure.axes
    values = model.residuals(x, lengths=[120, 80])[:, 0]
    expected = stats.norm.ppf((np.arange(200) + 0.5) / 200), np.sort(values)
    assert_allclose(quantiles.lines[-1].get_data(), expected)
    parts = np.split(values - values.mean(), [120])
    sums = np.array([sum(p[lag:] @ p[: len(p) - lag] for p in parts) for lag in range(4)])
    assert_allclose(correlations.containers[0].datavalues, sums[1:] / sums[0])


def test_the_fan_is_the_forecasts_quantiles(model, x, ax):
    plot.forecast(model, x, 5, levels=[0.9], ax=ax)
    low, median, high = model.forecast(x, 5).quantile([0.05, 0.5, 0.95])[..., 0]
    assert_allclose(ax.lines[1].get_data(), [np.arange(200, 205), median])
    drawn = np.unique(ax.collections[0].get_paths()[0].vertices[:, 1])
    assert_allclose(drawn, np.unique([low, high]))


@pytest.mark.parametrize("name", ["states", "transitions", "emissions", "residuals", "forecast"])
def test_names_are_plain_text(name, x):
    # As formulas, these would not parse.
    states, column, symbol = ["_$\\low$", "$high^$"], "$\\cost$", "$\\up$"
    families = {
        column: hmmrs.Gaussian(means=[10, 14], covars=[1, 1]),
        "move": hmmrs.Categorical(emissionprob=[[1], [1]], symbols=[symbol]),
    }
    model = hmmrs.HMM(emissions=families, state_names=states, **CHAIN)
    X = pd.DataFrame({column: x, "move": symbol}).rename_axis("$\\step$")
    arguments = {"transitions": (), "forecast": (X, 1)}.get(name, (X,))
    mpl.use("agg")
    ax = getattr(plot, name)(model, *arguments)
    pyplot.close(ax.figure)
    assert render(ax) & {states[0], f"Residual: {column}"}


@pytest.mark.parametrize("X", [[12.0], [np.nan, np.nan], [np.nan, 12, np.nan], [12.0] * 5])
def test_tiny_and_empty_data_are_drawn(model, X):
    for draw in (plot.states, plot.emissions, lambda *a, ax: plot.forecast(*a, 2, ax=ax)):
        assert "high" in render(draw(model, X, ax=Figure().add_axes((0.1, 0.1, 0.8, 0.8))))


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda model, x: plot.states(x, model), "fitted hmmrs model"),
        (lambda model, x: plot.states(hmmrs.GaussianHMM(2), x), "not fitted"),
        (lambda model, x: plot.states(model, x, proba="both"), "proba"),
        (lambda model, x: plot.states(model, x, true=[0]), "true has 1 values"),
        (lambda model, x: plot.states(model, x, time=-np.arange(200)), "backward"),
        (lambda model, x: plot.states(model, x, columns="y"), "cannot draw column"),
        (lambda model, x: plot.states(model, x, sequence=1), "sequence is 1"),
        (lambda model, x: plot.forecast(model, [x, x], 3), "sequence="),
        (lambda model, x: plot.forecast(model, x, 3, levels=[95]), "levels"),
        (lambda model, x: plot.convergence(model), "call fit"),
        (lambda model, x: plot.selection(model), "hmmrs.select"),
    ],
)
def test_a_refused_plot_says_why_and_opens_no_figure(model, x, draw, message):
    before = pyplot.get_fignums()
    with pytest.raises((ValueError, TypeError), match=message):
        draw(model, x)
    assert pyplot.get_fignums() == before


def test_without_matplotlib_the_message_has_the_command():
    code = "import sys, hmmrs; sys.modules['matplotlib'] = None; hmmrs.plot"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "pip install matplotlib" in result.stderr.splitlines()[-1]


def test_filtered_shading_never_changes_with_later_rows():
    model = hmmrs.GaussianHMM(means=[0, 2], covars=[1, 1], **CHAIN)
    pair = [np.array([0.3, 1.2, 1.4, *[later] * 5]) for later in (0, 3)]
    assert model.predict(pair[0])[2] != model.predict(pair[1])[2]

    def first_colors(X):
        figure = plot.states(model, X, proba="filtered", ax=Figure().add_subplot()).figure
        return np.vstack([painted(ax)[:, :3] for ax in figure.axes])

    assert_array_equal(*map(first_colors, pair))


@pytest.mark.parametrize("draw", ["transitions", "emissions", "states"])
def test_names_stay_plain_when_matplotlib_remakes_or_shares_ticks(draw):
    names = ["$a_$", r"$\oops$"]
    model = hmmrs.CategoricalHMM(symbols=names).fit(names * 3, names * 3)
    figure = Figure()
    other, ax = figure.subplots(1, 2, sharex=True, sharey=True)
    getattr(plot, draw)(model, *[names] * (draw == "states"), ax=ax)
    ax.twinx()
    for panel in figure.axes:
        panel.spines["left"].set_position(("outward", 5))
    figure.draw_without_rendering()
    assert {label.get_text() for label in other.get_yticklabels()} == {*names}


def test_plots_take_the_groups_of_the_fit_and_known_states(x, ax):
    frame = pd.DataFrame({"id": ["a", "b"] * 100, "x": x})
    model = hmmrs.GaussianHMM(2).fit(frame, groups="id")
    known = [1, None, None, None] * 50
    heat = plot.states(model, frame, y=known, sequence="a", ax=ax).figure.axes[-1]
    color = np.array(to_rgb(plot.state_colors(model)[1]))
    expected = model.predict_proba(x[::2], known[::2])[:, 1:]
    assert_allclose(painted(heat)[1], 1 - expected * (1 - color), atol=1e-12)


def test_each_level_of_a_covariate_has_its_name(x, ax):
    frame = pd.DataFrame({"x": x, "site": ["n", "s", "w", "n"] * 50})
    model = hmmrs.HMM(1, {"x": hmmrs.Regression(covariates=["site"])}).fit(frame)
    assert {"site=s", "site=w"} <= render(plot.emissions(model, frame, ax=ax))


def test_a_covariate_is_drawn_with_its_intervals(x):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": np.ravel(x), "$u$": rng.normal(size=len(x))})
    table["site"] = rng.choice(["a", "$b"], len(x))
    moves = hmmrs.LogisticTransitions(["$u$", "site"], ridge=1)
    model = hmmrs.HMM(2, {"x": hmmrs.Gaussian()}, transitions=moves).fit(table)
    leaving, _, shares = plot.covariate(model, table, "$u$", at={"site": "a"}).figure.axes
    grid, drawn = leaving.lines[0].get_data()
    expected = model.intervals(table, at={"$u$": grid, "site": "a"}, level=0.95)["transmat"]
    assert_allclose(drawn, expected.estimate[:, 0, 1])
    assert_allclose(
        leaving.collections[0].get_paths()[0].vertices[:, 1].max(), expected.high[:, 0, 1].max()
    )
    assert not shares.xaxis.label.get_parse_math()
    ax = plot.covariate(model, table, "site")
    render(ax)
    assert [tick.get_text() for tick in ax.get_xticklabels()] == ["$b", "a"]
    with pytest.raises(ValueError, match="choose from the covariates"):
        plot.covariate(model, table, "x")
