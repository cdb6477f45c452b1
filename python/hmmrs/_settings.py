"""The arguments that every model takes."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY
from typing import Any, ClassVar, Literal

from numpy.typing import ArrayLike

from ._configured import Configured, constructor
from ._families import Family
from ._transitions import LogisticTransitions
from ._types import Seed

Emissions = Family | Mapping[Any, Family]


@constructor(eq=False, repr=False)
class Settings(Configured):
    """A model's constructor. `HMM` documents the arguments."""

    n_states: int | None = None
    emissions: Emissions | None = None
    _: KW_ONLY
    startprob: ArrayLike | Literal["stationary"] | None = None
    transmat: ArrayLike | None = None
    topology: ArrayLike | Literal["left-right", "linear"] | None = None
    transitions: LogisticTransitions | None = None
    durations: Family | Sequence[Family | None] | None = None
    duration_limit: int | None = None
    fixed: str | Sequence[str] | Mapping[str, ArrayLike] = ()
    tied: str | Sequence[str] | Mapping[str, ArrayLike] = ()
    bounds: Mapping[str, tuple[ArrayLike | None, ArrayLike | None]] | None = None
    pseudocount: float | Mapping[str, ArrayLike] | Literal["auto"] = "auto"
    stickiness: float = 0
    state_names: Sequence[Any] | None = None
    n_init: int | Literal["auto"] = "auto"
    max_iter: int = 2000
    tol: float | Literal["auto"] = "auto"
    param_tol: float | None = None
    accelerate: bool = True
    warm_start: bool = False
    random_state: Seed = 0
    n_jobs: int | None = None
    progress: bool | Literal["auto"] = "auto"

    # Whether a fit keeps to the textbook's steps, as one in hmmlearn does.
    _textbook: ClassVar[bool] = False

    def _emissions(self) -> Emissions | None:
        """Return the families. A preset builds its own from its arguments."""
        return self.emissions
