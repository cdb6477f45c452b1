"""Labels and groups pair with rows by position, and never against a pandas index."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import hmmrs


@pytest.fixture
def frame():
    state = np.repeat([0, 1], 50)
    return pd.DataFrame({"x": np.random.default_rng(0).normal(10 * state), "state": state})


@pytest.mark.parametrize("argument", ["y", "groups"])
def test_an_index_in_another_order_is_refused(frame, argument):
    with pytest.raises(ValueError, match=rf"{argument}\.loc\[X\.index\]"):
        hmmrs.GaussianHMM(2).fit(frame[["x"]], **{argument: frame["state"][::-1]})


@pytest.mark.parametrize("shift", [0, 30])
def test_any_other_index_pairs_by_position(frame, shift):
    y = frame["state"].set_axis(frame.index + shift)
    model = hmmrs.GaussianHMM(2).fit(frame[["x"]], y)
    assert_allclose(model.means_[:, 0], frame.groupby("state")["x"].mean(), atol=0.01)


def test_a_grouped_table_points_to_groups(frame):
    with pytest.raises(TypeError, match="groups="):
        hmmrs.GaussianHMM(2).fit(frame.groupby("state"))
