"""Each kind of chain, with the probability of a path written straight from its definition."""

import itertools
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special, stats

import hmmrs

START = np.array([0.5, 0.3, 0.2])
MOVES = np.array([[0.7, 0.2, 0.1], [0.15, 0.6, 0.25], [0.3, 0.1, 0.6]])
JUMPS = np.array([[0, 0.7, 0.3], [0.4, 0, 0.6], [0.8, 0.2, 0]])
MEANS = np.array([-1.0, 0.5, 2.0])
COEF = np.random.default_rng(0).normal([-1, 0, 0], 0.7, (3, 3, 3))
COEF[range(3), range(3)] = 0
STAY_TABLE = np.array([[0.1, 0.2, 0.7], [0.5, 0.1, 0.4], [0.3, 0.6, 0.1]])


def log(values):
    with np.errstate(divide="ignore"):
        return np.log(values)


def runs(path):
    return [(state, len(list(rows))) for state, rows in itertools.groupby(path)]


def rows_of(n, seed=0, gaps=True):
    """Return a table that every chain here reads."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(n, 3)), columns=["x", "u", "v"])
    frame["x"] += MEANS[rng.integers(3, size=n)].repeat(3)[:n]
    if gaps:
        frame.loc[2::7, "x"] = np.nan
    return frame


def densities_of(frame):
    return np.nan_to_num(stats.norm.logpdf(frame[["x"]].to_numpy(), MEANS))


class Chain:
    def model(self, **options):
        emissions = {"x": hmmrs.Gaussian(means=MEANS, covars=np.ones(3))}
        return hmmrs.HMM(3, emissions, startprob=START, **self.arguments | options)

    def enumerated(self, frame):
        """Return every path, and its log-probability jointly with the rows."""
        paths = np.array(list(itertools.product(range(3), repeat=len(frame))))
        emitted = densities_of(frame)[np.arange(len(frame)), paths].sum(axis=1)
        return paths, self.log_priors(paths, frame) + emitted

    def joint(self, path, frame):
        emitted = densities_of(frame)[np.arange(len(frame)), path].sum()
        return self.log_priors(np.array([path]), frame)[0] + emitted


@dataclass
class Markov(Chain):
    arguments: dict

    def matrices(self, frame):
        if "transmat" in self.arguments:
            return np.array([self.arguments["transmat"]] * len(frame))
        design = np.column_stack([np.ones(len(frame)), frame[["u", "v"]]])
        return special.softmax(np.einsum("ijc,nc->nij", COEF, design), axis=2)

    def log_priors(self, paths, frame):
        moves = log(self.matrices(frame))[np.arange(1, len(frame)), paths[:, :-1], paths[:, 1:]]
        return log(START)[paths[:, 0]] + moves.sum(axis=1)

    def forward(self, frame, combine=np.logaddexp.reduce):
        """Return the (N, K) logs of each state jointly with the rows so far."""
        logs = densities_of(frame)
        logs[0] += log(START)
        for row, moves in enumerate(log(self.matrices(frame))[1:], 1):
            logs[row] += combine(logs[row - 1][:, None] + moves, axis=0)
        return logs


@dataclass
class SemiMarkov(Chain):
    arguments: dict
    # For each state, SciPy's distribution of the rows after the first.
    laws: list

    def _stays(self, rows):
        """Return the (rows, K) logs of a stay having each length, and of at least that."""
        extra = np.arange(rows)
        exact = np.column_stack([law.logpmf(extra) for law in self.laws])
        return exact, np.column_stack([law.logsf(extra - 1) for law in self.laws])

    def log_priors(self, paths, frame):
        (exact, censored), jumps = self._stays(len(frame)), log(JUMPS)

        def log_prior(path):
            *ended, (last, rows) = stays = runs(path)
            moves = sum(jumps[a, b] for (a, _), (b, _) in itertools.pairwise(stays))
            return moves + sum(exact[n - 1, state] for state, n in ended) + censored[rows - 1, last]

        return log(START)[paths[:, 0]] + [log_prior(path) for path in paths.tolist()]

    def forward(self, frame, combine=np.logaddexp.reduce):
        """Return the same as `Markov.forward`, by combining over where the last stay began."""
        exact, censored = self._stays(len(frame))
        totals = np.vstack([np.zeros(3), densities_of(frame).cumsum(axis=0)])
        entered, logs = np.tile(log(START), (len(totals), 1)), []
        for end in range(1, len(totals)):
            by_length = (entered[:end] + totals[end] - totals[:end])[::-1]
            logs.append(combine(by_length + censored[:end], axis=0))
            left = combine(by_length + exact[:end], axis=0)
            entered[end] = combine(left[:, None] + log(JUMPS), axis=0)
        return np.array(logs)


def _tabled(row):
    return stats.rv_discrete(values=(range(len(row)), row))


CHAINS = {
    "constant": Markov({"transmat": MOVES}),
    "sparse": Markov({"transmat": [[0.7, 0.3, 0], [0, 0.6, 0.4], [0.5, 0, 0.5]]}),
    "logistic": Markov({"transitions": hmmrs.LogisticTransitions(["u", "v"], coef=COEF)}),
    "poisson-stays": SemiMarkov(
        {"transmat": JUMPS, "durations": hmmrs.Poisson(rates=[1.5, 0.7, 3])},
        [stats.poisson(rate) for rate in (1.5, 0.7, 3)],
    ),
    "negative-binomial-stays": SemiMarkov(
        {
            "transmat": JUMPS,
            "durations": hmmrs.NegativeBinomial(means=[2, 1, 4], dispersions=[0.5, 1, 0.25]),
        },
        [stats.nbinom(2, 0.5), stats.nbinom(1, 0.5), stats.nbinom(4, 0.5)],
    ),
    "tabled-stays": SemiMarkov(
        {"transmat": JUMPS, "durations": hmmrs.Categorical(emissionprob=STAY_TABLE)},
        [_tabled(row) for row in STAY_TABLE],
    ),
    "listed-stays": SemiMarkov(
        {
            "transmat": [JUMPS[0], [0.16, 0.6, 0.24], JUMPS[2]],
            "durations": [
                hmmrs.Poisson(rates=2),
                None,
                hmmrs.Categorical(emissionprob=STAY_TABLE[2]),
            ],
        },
        [stats.poisson(2), stats.geom(0.4, loc=-1), _tabled(STAY_TABLE[2])],
    ),
}


def shares(joints):
    return special.softmax(joints)


def marginals(paths, joints):
    """Return the (N, K) probabilities of the states."""
    return np.einsum("p,pnk->nk", shares(joints), np.eye(3)[paths])
