"""Whatever is documented as using the rows up to t keeps its bits when later rows change."""

import numpy as np
import pandas as pd
import pytest

from law_answers import CAUSAL, answers, assert_same
from law_table import law


def first(rows, found):
    return {name: values[:rows] for name, values in found.items()}


@law
# A long sequence is cut into segments by its length and values, which moves the last bits.
@pytest.mark.parametrize(("length", "tolerance"), [(200, 0), (3000, 1e-11)])
def test_later_rows_change_nothing_earlier(row, length, tolerance):
    X, other = row.sequence(1, length), row.sequence(2, length)
    # The cut falls on a gap, which later rows could otherwise help to fill.
    cut = length // 2 + 1
    X.loc[cut - 2, row.emitted] = np.nan
    X.loc[cut - 1, row.emitted[0]] = np.nan
    expected = first(cut, answers(row, row.fitted, X, CAUSAL))
    blank = other.assign(**{name: other[name].mask(other.index >= 0) for name in row.emitted})
    # So does a long gap, across which the segments of a short sequence are joined another way.
    for later, allowed in ((other, tolerance), (blank, 1e-11)):
        changed = pd.concat([X[:cut], later[cut:]])
        assert_same(first(cut, answers(row, row.fitted, changed, CAUSAL)), expected, allowed)
    assert_same(answers(row, row.fitted, X[:cut], CAUSAL), expected, 1e-11)


@law
def test_later_labels_change_nothing_earlier(row):
    X = row.sequence(1, 200)
    labels = pd.Series(row.fitted.predict(X), dtype=float).where(X.index % 5 == 0)
    found, expected = (
        first(101, answers(row, row.fitted, X, CAUSAL, y=y))
        for y in (labels, labels.where(X.index <= 100))
    )
    assert_same(found, expected, 1e-11)


@law
def test_other_sequences_change_nothing(row):
    X = row.data
    is_own = (X["id"] == 5).to_numpy()
    together, alone = (answers(row, row.fitted, each, CAUSAL) for each in (X, X[is_own]))
    together = {name: values[is_own] for name, values in together.items()}
    for found in (together, alone):
        # An inflated zero's residual is drawn by its place in the table.
        if "residuals" in found:
            found["residuals"][row.is_inflated(X[is_own])] = 0
    assert_same(together, alone, 1e-11)
