"""What differs in a fit by Viterbi training or variational Bayes, and in what it leaves."""

from collections.abc import Mapping

import numpy as np

from .. import _checks as checks
from .._spec.spec import Spec
from .._types import Options, Parameters
from .fitted import Fitted

# The parameters whose posterior is a Dirichlet.
_CHANCES = ("startprob", "transmat", "emissionprob")


def algorithm_options(spec: Spec) -> Options:
    """Return the options that say what a fit maximises."""
    settings = spec.settings
    algorithm = checks.one_of(settings.algorithm, "algorithm", ("em", "viterbi", "variational"))
    # Names and a mask of moves are of every state, so each state is wanted.
    is_listed = settings.state_names is not None or not isinstance(settings.topology, str | None)
    # So is a prior that differs by state, such as the posterior of an earlier fit.
    counts = settings.pseudocount.values() if isinstance(settings.pseudocount, Mapping) else ()
    is_listed = is_listed or any(np.ndim(own) and np.ptp(own, axis=0).any() for own in counts)
    return {"algorithm": algorithm, "drop_states": not is_listed}


def lower_bound(fitted: Fitted) -> float:
    """Return the lower bound on the evidence."""
    if not (fitted.record and fitted.record.strengths()):
        raise AttributeError('lower_bound_ exists only after a fit with algorithm="variational"')
    return float(fitted.record.history[-1])


def posterior(fitted: Fitted) -> Parameters:
    """Return the posterior as counts and sums, which is the form that `pseudocount` takes."""
    record = fitted.record
    if not (record and (strengths := record.strengths())):
        raise AttributeError('posterior_ exists only after a fit with algorithm="variational"')
    # The model's own values may since have been adjusted for rare symbols.
    means = fitted.ordered(record.restarts()[record.best]["parameters"])
    found: Parameters = {}
    for name, counts in fitted.ordered(strengths).items():
        if not np.any(counts):
            continue
        if name.rpartition(".")[2] in _CHANCES:
            found[name] = counts * means[name]
        else:
            found |= {f"{name}_count": counts, f"{name}_sum": counts * means[name]}
    return found


def described(fitted: Fitted) -> list[str]:
    """Return a summary's lines on a fit that was not by EM."""
    algorithm, record = fitted.spec.settings.algorithm, fitted.record
    if record and algorithm == "viterbi":
        return ["Viterbi training: starts are scored jointly with their best paths"]
    if not (record and record.strengths()):
        return []
    most = fitted.spec.stated_states() or fitted.states.size
    return [
        f"variational Bayes: lower bound {lower_bound(fitted):.4f}, with {fitted.states.size} of "
        f"{most} states kept; values are posterior means, and starts are scored by their bounds"
    ]
