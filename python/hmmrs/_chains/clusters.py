"""A start that first chooses a cluster of states."""

from collections.abc import Sequence
from dataclasses import KW_ONLY

from numpy.typing import ArrayLike

from .. import _checks as checks
from .._configured import constructor
from .._families import Columns
from .._types import Described, Parameters
from .start import LogisticStart


@constructor()
class ClusterStart(LogisticStart, kind="ClusterStart"):
    """The start of an `HMMMixture`'s `joint_`, in which a sequence never leaves its first cluster.

    `sizes` has the number of states in each cluster. `coef` has a row of log odds for each, and
    `covariates` may be empty. `within` has each one's probabilities of its first state or None, or
    is "stationary".
    """

    _: KW_ONLY
    sizes: Sequence[int] = ()
    within: Sequence[ArrayLike | None] | str = ()

    def _sizes(self) -> list[int]:
        return [checks.whole(size, "a size", 1) for size in checks.listed(self.sizes, "sizes")]

    def _states(self) -> int:
        return sum(self._sizes())

    def _values(self) -> Parameters:
        within = () if isinstance(self.within, str) else self.within
        return super()._values() | {
            f"clusters.{at}.startprob": checks.floats(own, "startprob")
            for at, own in enumerate(within)
            if own is not None
        }

    def _described(self, columns: Columns) -> Described:
        found = super()._described(columns)
        found["start"]["family"]["clusters"] = self._sizes()
        if isinstance(self.within, str):
            found["stationary"] = bool(checks.one_of(self.within, "within", ("stationary",)))
        return found
