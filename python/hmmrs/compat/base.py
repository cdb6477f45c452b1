"""Stands in for the parts of `hmmlearn.base` that users of its models import."""

import sys
from collections import deque

__all__ = ["DECODER_ALGORITHMS", "ConvergenceMonitor"]

DECODER_ALGORITHMS = frozenset({"viterbi", "map"})


class ConvergenceMonitor:
    """The record of a fit. A subclass that is assigned to `monitor_` decides when a fit stops.

    Attributes:
        tol: The gain in nats below which a fit has converged.
        n_iter: The most updates in a fit.
        verbose: Whether each report is printed to standard error.
        history: The objective before each update: the log-likelihood plus any log prior.
        iter: The number of updates so far.
    """

    def __init__(self, tol: float, n_iter: int, verbose: bool) -> None:
        self.tol, self.n_iter, self.verbose = tol, n_iter, verbose
        self.history: deque[float] = deque()
        self.iter = 0

    def __repr__(self) -> str:
        shown = ", ".join(f"{name}={value!r}" for name, value in vars(self).items())
        return f"{type(self).__name__}({shown})"

    def _reset(self) -> None:
        """Forget the last fit. A subclass may extend this, as in hmmlearn."""
        self.iter = 0
        self.history.clear()

    def report(self, log_prob: float) -> None:
        """Record the objective before one more update."""
        self.iter += 1
        if self.verbose:
            gain = log_prob - self.history[-1] if self.history else float("nan")
            print(f"{self.iter:10d} {log_prob:16.8f} {gain:+16.8f}", file=sys.stderr)
        self.history.append(log_prob)

    @property
    def converged(self) -> bool:
        """Whether the last gain was below `tol`, or the fit has used all of its updates."""
        has_levelled = len(self.history) > 1 and self.history[-1] - self.history[-2] < self.tol
        return has_levelled or self.iter == self.n_iter
