"""Finds when a simulated mouse attends to its task, with a GLM-HMM of its choices."""

import numpy as np
import pandas as pd

import hmmrs

SESSIONS, TRIALS = 40, 400
STRATEGIES = ["biased left", "engaged", "biased right"]
TERMS = ["contrast", "last_reward"]

# The log odds of choosing right in each strategy: a bias, and a weight on each term.
mouse = hmmrs.HMM(
    emissions={
        "right": hmmrs.Bernoulli(
            covariates=TERMS, probs_coef=[[-2, 0.5, 0.3], [0, 4, 0], [2, 0.5, 0.3]]
        )
    },
    startprob=[0.1, 0.8, 0.1],
    transmat=[[0.96, 0.035, 0.005], [0.01, 0.98, 0.01], [0.005, 0.035, 0.96]],
)
rng, sessions = np.random.default_rng(0), []
for session in range(SESSIONS):
    shown = pd.DataFrame(
        {"contrast": rng.uniform(-1, 1, TRIALS), "last_reward": rng.choice([-1, 1], TRIALS)}
    )
    rows, strategy = mouse.sample(TRIALS, session, future=shown)
    sessions.append(shown.assign(right=rows[:, 0], session=session, strategy=strategy))
trials = pd.concat(sessions, ignore_index=True)

# One state is ordinary logistic regression, so BIC says whether strategies are needed at all.
# A weak ridge keeps the slopes of a spare state, which has few trials, from running away.
blank = hmmrs.HMM(emissions={"right": hmmrs.Bernoulli(covariates=TERMS, ridge=0.25)})
choice = hmmrs.select(blank, trials, n_states=range(1, 5), groups="session")
print(choice)
model = choice.best.reorder([0, 1, 2], STRATEGIES)
print(f"strategies chosen by BIC: {len(model.states_)}")

family = model.emissions_["right"]
errors = model.standard_errors(trials)["right.probs_coef"]
for name, weights, own in zip(STRATEGIES, family.probs_coef_[:, 0], errors[:, 0], strict=True):
    terms = zip(family.terms_, weights, own, strict=True)
    described = (f"{term} {value:.2f} ± {error:.2f}" for term, value, error in terms)
    print(f"{name}:", ", ".join(described))

found = model.predict_proba(trials).argmax(axis=1)
print(f"trials given their true strategy: {np.mean(found == trials['strategy']):.0%}")

ax = hmmrs.plot.states(model, trials[trials["session"] == 0])
ax.set_title("The choices of one session, by strategy", loc="left")
ax.figure.savefig("glm_hmm.png", dpi=150)
