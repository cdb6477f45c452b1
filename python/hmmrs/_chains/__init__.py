"""How the state may move, other than by one matrix. Each only describes one of the engine's."""

from .base import TransitionModel
from .continuous import ContinuousTransitions
from .logistic import LogisticTransitions

__all__ = ["ContinuousTransitions", "LogisticTransitions", "TransitionModel"]
