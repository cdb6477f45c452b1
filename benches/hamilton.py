"""Times the default fit of Hamilton's model against statsmodels' `MarkovAutoregression`.

HMMRS_REFERENCE_DATA=folder python benches/hamilton.py [rows of a simulated series ...]
"""

import os
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from statsmodels.tsa import regime_switching
from statsmodels.tsa.regime_switching.markov_autoregression import MarkovAutoregression

import hmmrs
from timing import seconds


def compare(name, y, lags, switching, driver=None):
    ids = np.arange(2 * (1 + lags)).reshape(2, -1)
    ids[1, 1:] = ids[0, 1:]
    options = {"startprob": "stationary"}
    if driver is not None:
        options = {"transitions": hmmrs.LogisticTransitions([1])}
    family = hmmrs.Regression(lags, centred=True, covariance_type="tied")
    ours = hmmrs.HMM(
        2, {0: family}, tied=() if switching else {"coef": ids}, pseudocount=0, n_jobs=1, **options
    )
    X = y if driver is None else np.column_stack([y, driver])
    design = None if driver is None else np.column_stack([np.ones(len(y)), driver])
    theirs = MarkovAutoregression(y, 2, lags, switching_ar=switching, exog_tvtp=design)
    found = []
    own, other = seconds(lambda: ours.fit(X)), seconds(lambda: found.append(theirs.fit()), 0.1)
    print(
        f"{name}: hmmrs {1e3 * own:.1f} ms to {ours.log_likelihood_:.5f}, "
        f"statsmodels {1e3 * other:.0f} ms to {found[0].llf:.5f}, {other / own:.0f} times"
    )


def main():
    warnings.filterwarnings("ignore", module="statsmodels")
    growth = pd.read_csv(Path(os.environ["HMMRS_REFERENCE_DATA"]) / "gnp.csv")["growth"].to_numpy()
    compare("GNP, four shared lags", growth, 4, False)
    compare("GNP, two switching lags", growth, 2, True)
    driver = np.r_[0, growth[:-1]]
    compare("GNP, four shared lags and transitions on the last growth", growth, 4, False, driver)
    filardo = pd.read_csv(Path(regime_switching.__file__).parent / "tests/results/mar_filardo.csv")
    output, leading = filardo["dlip"].to_numpy()[1:], filardo["dmdlleading"].to_numpy()[:-1]
    compare("Filardo, four shared lags and covariate transitions", output, 4, False, leading)
    lags = [0.3, -0.1, -0.2, 0.1]
    family = hmmrs.Regression(4, centred=True, coef=[[-1, *lags], [1.2, *lags]], covars=0.6)
    truth = hmmrs.HMM(2, family, startprob="stationary", transmat=[[0.75, 0.25], [0.1, 0.9]])
    for rows in map(int, sys.argv[1:]):
        compare(f"{rows} rows, four shared lags", truth.sample(rows, 0)[0].ravel(), 4, False)


if __name__ == "__main__":
    main()
