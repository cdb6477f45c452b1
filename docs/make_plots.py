"""Draws the pictures in docs/images. Run it from any folder: python docs/make_plots.py."""

import re
from pathlib import Path

import numpy as np
from arch.data import sp500
from matplotlib import pyplot
from PIL import Image

import hmmrs
from hmmrs import plot

IMAGES = Path(__file__).parent / "images"


def save(ax, name, dpi=120):
    path = IMAGES / f"{name}.png"
    ax.figure.savefig(path, dpi=dpi)
    pyplot.close(ax.figure)
    # A palette makes the file about a third of the size.
    Image.open(path).convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE).save(
        path, optimize=True
    )


def draw_market():
    returns = 100 * np.log(sp500.load()["Adj Close"]).diff().dropna()
    returns = returns.rename("Daily return (%)")
    model = hmmrs.GaussianHMM(3).fit(returns)
    model.reorder(model.covars_[:, 0].argsort(), names=["Calm", "Unsettled", "Crisis"])

    ax = pyplot.figure(figsize=(11, 3.9), layout="constrained").add_subplot()
    plot.states(model, returns, ax=ax)
    ax.set_title("Three regimes in the S&P 500", loc="left", fontweight="bold")
    save(ax, "states", dpi=150)
    save(plot.transitions(model), "transitions")
    save(plot.emissions(model, returns), "emissions")
    save(plot.convergence(hmmrs.GaussianHMM(4).fit(returns)), "convergence")
    save(plot.selection(hmmrs.select(hmmrs.GaussianHMM(), returns, range(2, 7))), "selection")
    save(plot.residuals(model, returns), "residuals")
    save(plot.forecast(model, returns[:"2018-02-09"], 40), "forecast")
    table = returns.to_frame().assign(last_week=returns.shift().rolling(5).sum()).dropna()
    moves = hmmrs.LogisticTransitions(["last_week"])
    driven = hmmrs.HMM(2, {returns.name: hmmrs.Gaussian()}, transitions=moves).fit(table)
    save(plot.covariate(driven, table, "last_week"), "covariate")


def draw_casino():
    casino = hmmrs.CategoricalHMM(
        state_names=["Fair", "Loaded"],
        symbols=[1, 2, 3, 4, 5, 6],
        startprob=[0.5, 0.5],
        transmat=[[0.97, 0.03], [0.05, 0.95]],
        emissionprob=[[1 / 6] * 6, [0.08] * 5 + [0.6]],
    )
    rolls, dice = casino.sample(400, random_state=1)
    save(plot.states(casino, rolls, true=dice, proba="filtered"), "states_symbols")
    save(plot.emissions(casino), "emissions_symbols")


def draw_tutorial():
    """Run the tutorial's own code, and save the last figure wherever the page shows a picture."""
    page, names = (IMAGES.parent / "tutorial.md").read_text(encoding="utf-8"), {}
    steps = re.findall(r"^```python\n(.*?)^```|\(images/(\w+)\.png\)", page, re.M | re.S)
    # What follows the last picture only prints, and saves a file that is not wanted here.
    while not steps[-1][1]:
        steps.pop()
    for code, picture in steps:
        exec(code, names)
        if picture:
            save(pyplot.gca(), picture)


if __name__ == "__main__":
    IMAGES.mkdir(exist_ok=True)
    draw_market()
    draw_casino()
    draw_tutorial()
