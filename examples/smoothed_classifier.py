"""Smooths a classifier's probabilities over time, and measures the gain on recordings it never saw.

The classifier sees one row at a time, and the chain knows that an activity lasts.
"""

import numpy as np
from sklearn.ensemble import RandomForestClassifier

import hmmrs

ACTIVITIES = ["rest", "run", "walk"]
LENGTH = 400

# Simulated recordings of two noisy sensors.
wearer = hmmrs.GaussianHMM(
    startprob=[0.6, 0.1, 0.3],
    transmat=[[0.98, 0.002, 0.018], [0.01, 0.93, 0.06], [0.03, 0.015, 0.955]],
    means=[[0, 0], [2.2, 0.6], [1, 1]],
    covars=[[1, 1], [1.5, 2], [1, 1.2]],
    state_names=ACTIVITIES,
)
X, y = map(np.concatenate, zip(*(wearer.sample(LENGTH, seed) for seed in range(20)), strict=True))
recording = np.arange(len(y)) // LENGTH
train, test = recording < 12, recording >= 12

forest = RandomForestClassifier(30, min_samples_leaf=30, random_state=0).fit(X[train], y[train])
shares = np.array([np.mean(y[train] == activity) for activity in forest.classes_])


def log_densities(proba):
    """By Bayes' rule, P(row | class) is in proportion to P(class | row) / P(class)."""
    # The floor keeps one overconfident row from ruling a state out.
    return np.log(np.maximum(proba, 1e-3) / shares)


# With every row labelled, the fit only counts the moves between activities.
model = hmmrs.HMM(emissions=hmmrs.LogDensities(), state_names=list(forest.classes_))
model.fit(log_densities(forest.predict_proba(X[train])), y[train], groups=recording[train])

logs, groups = log_densities(forest.predict_proba(X[test])), recording[test]
answers = {
    "the classifier alone": forest.predict(X[test]),
    "filtered, with no later row": model.states_[model.filter(logs, groups=groups).argmax(axis=1)],
    "smoothed": model.states_[model.predict_proba(logs, groups=groups).argmax(axis=1)],
}
for name, path in answers.items():
    switches = np.count_nonzero(path[1:] != path[:-1])
    print(f"{name}: accuracy {np.mean(path == y[test]):.3f}, {switches} changes of activity")

ax = hmmrs.plot.states(model, logs[:LENGTH])
ax.figure.savefig("smoothed_classifier.png", dpi=150)
