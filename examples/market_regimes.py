"""Chooses the number of regimes in S&P 500 returns, then backtests them without looking ahead."""

import numpy as np
from arch.data import sp500

import hmmrs

returns = (100 * np.log(sp500.load()["Adj Close"]).diff()).dropna().rename("Return (%)")
before, tested = returns[:"2008"], returns["2009":]

# Everything that is chosen is chosen from the years before the test.
choice = hmmrs.select(hmmrs.GaussianHMM(order_by="covars"), before, n_states=range(2, 6))
print(choice)
model = choice.best.set_output(transform="pandas")
print(f"states chosen by BIC: {len(model.states_)}")
for state, days in enumerate(model.expected_durations()):
    print(f"state {state}: daily sd {model.covars_[state, 0] ** 0.5:.2f}%, lasts {days:.0f} days")

# Each month is judged by a model of the months before it, and each day by the days up to it.
schedule = {"time": "Date", "every": "1mo", "min_rows": len(before)}
walk = hmmrs.walk_forward(model, returns, **schedule)
kept_order = all((np.diff(fit.covars_[:, 0]) > 0).all() for fit in walk.models)
print(f"{len(walk.models)} monthly refits kept the states in order of risk: {kept_order}")

single = hmmrs.walk_forward(hmmrs.GaussianHMM(1), returns, **schedule)
gain = (walk.scores - single.scores).mean()
print(f"out of sample, regimes beat one state by {gain:.2f} nats a day")

# A day's probabilities are known at its close, so they can only be acted on the day after.
regime = walk.proba.shift().dropna().idxmax(axis=1)
for state, sd in tested.groupby(regime).std().items():
    print(f"days after an evening in state {state}: realised sd {sd:.2f}%")

ax = hmmrs.plot.states(model, tested[regime.index], path=regime, proba=None)
ax.set_title("The regime as it was known the evening before", loc="left")
ax.figure.savefig("market_regimes.png", dpi=150)
