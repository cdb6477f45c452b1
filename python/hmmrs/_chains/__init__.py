"""How the state may start and move, other than by given chances. Each only describes one of the engine's."""

from .base import TransitionModel
from .continuous import ContinuousTransitions
from .logistic import LogisticTransitions
from .start import LogisticStart

__all__ = ["ContinuousTransitions", "LogisticStart", "LogisticTransitions", "TransitionModel"]
