"""What every model of transitions has in common."""

from typing import TYPE_CHECKING

from .._families import Component

if TYPE_CHECKING:
    from typing_extensions import Self


class TransitionModel(Component):
    """What `transitions=` takes. The model knows its parameter `x` as "transitions.x"."""

    def _renumbered(self, order: list[int]) -> "Self":
        """Return this with any options that name states changed, so that `order[i]` is i."""
        return self
