"""The choice between independent t columns and the multivariate t."""

from typing import Literal

from .. import _checks as checks
from .._types import Described
from ._base import Columns
from ._linkable import Linkable


class JointTails(Linkable):
    """A family that is the engine's multivariate t, unless its columns are independent."""

    covariance_type: Literal["diag", "full", "tied"]

    @property
    def _is_joint(self) -> bool:
        kinds = ("diag", "full", "tied")
        return bool(checks.one_of(self.covariance_type, "covariance_type", kinds) != "diag")

    def _spec(self, columns: Columns, symbols: int = 0) -> Described:
        independent = super()._spec(columns, symbols)
        if not self._is_joint:
            return independent
        if self._is_linear:
            raise ValueError(
                f"StudentT takes no covariates with covariance_type={self.covariance_type!r}, as "
                'they act on one column at a time: use "diag", or a Regression'
            )
        return {"kind": "MultivariateT", "covariance": self.covariance_type}

    def _shares(self, name: str) -> bool:
        return name == "scales" and self.covariance_type == "tied"

    def _width(self, state_axes: int = 1) -> int | None:
        # Only the locations have one entry for each column.
        is_shown = not self._is_joint or "locs" in self._given()
        return super()._width(state_axes) if is_shown else None
