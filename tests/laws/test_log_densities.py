"""`log_densities` gives what the definitions do, for every model."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from law_oracle import _densities
from law_rows import innermost, keys
from law_table import law


@law
def test_log_densities_are_those_of_the_definitions(row):
    X = row.draw(3, 1, 12)
    if any(getattr(innermost(part), "centred", False) for part in row.emissions.values()):
        with pytest.raises(ValueError, match="earlier states"):
            row.truth.log_densities(X)
        return
    parts = (_densities(family, X, keys(key)) for key, family in row.emissions.items())
    assert_allclose(row.truth.log_densities(X), sum(parts, np.zeros(row.n_states)), atol=1e-9)
