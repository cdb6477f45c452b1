"""Which column of `LogDensities` belongs to which state."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import hmmrs
from hmmrs import HMM, LogDensities
from hmmrs.inference import forward_backward

CHAIN = {"startprob": [0.5, 0.3, 0.2], "transmat": np.eye(3) * 0.7 + 0.1}
CODES = np.tile(np.repeat([0, 1, 2], 5), 4)
LOGS = np.log(np.eye(3) * 0.97 + 0.01)[CODES]
NAMES = ["run", "sit", "walk"]
TABLE, LABELS = pd.DataFrame(LOGS, columns=NAMES), np.array(NAMES)[CODES]
TURNED = ["walk", "run", "sit"]


@pytest.mark.parametrize(
    "make",
    [
        lambda: HMM(emissions=LogDensities(), state_names=TURNED).fit(TABLE, LABELS),
        lambda: HMM(3, LogDensities()).fit(TABLE[TURNED], LABELS),
        lambda: HMM(3, {tuple(TURNED): LogDensities()}).fit(TABLE, LABELS),
        lambda: HMM(3, LogDensities()).fit(LOGS, LABELS),
        lambda: HMM(3, LogDensities(), warm_start=True).fit(LOGS, LABELS).fit(TABLE[TURNED]),
        lambda: HMM(3, LogDensities(), state_names=TURNED).fit(TABLE),
        lambda: HMM(3, LogDensities(), state_names=TURNED, **CHAIN),
    ],
)
def test_columns_named_after_the_states_are_matched_to_them(make):
    for model in (make(), pickle.loads(pickle.dumps(make()))):
        for table in (TABLE, TABLE[TURNED], TABLE[NAMES[::-1]]):
            assert_array_equal(model.predict(table), LABELS)
            stream, expected = model.stream(), model.filter(TABLE)
            assert_allclose([stream.update(row) for row in table.to_dict("records")], expected)
            assert_allclose(model.streams().update([0] * len(table), table), expected)


def test_numbers_are_names_too():
    table = pd.DataFrame(LOGS)[[2, 0, 1]]
    assert_array_equal(HMM(3, LogDensities()).fit(table, CODES).predict(table), CODES)
    assert_array_equal(HMM(3, LogDensities(), **CHAIN).predict(table), CODES)


def test_new_labels_leave_each_state_its_column():
    model = HMM(3, LogDensities(), warm_start=True).fit(TABLE[TURNED], LABELS)
    model = pickle.loads(pickle.dumps(model.reorder([0, 1, 2], names=[0, 1, 2])))
    assert_array_equal(model.fit(TABLE).predict(TABLE), CODES)


def test_other_names_are_taken_in_order_and_a_mix_is_refused():
    model = HMM(3, LogDensities(), state_names=NAMES, **CHAIN)
    assert_array_equal(model.predict(TABLE.set_axis(list("zyx"), axis=1)), LABELS)
    for ask in (model.predict, model.fit):
        with pytest.raises(ValueError, match="name all of them after the states, or none"):
            ask(TABLE.rename(columns={"sit": "Sit"}))


def test_a_given_chain_needs_no_fit(tmp_path):
    def model():
        return HMM(3, LogDensities(), **CHAIN)

    expected = forward_backward(LOGS, **CHAIN)
    assert model().score(LOGS) == pytest.approx(expected.log_likelihood)
    last = expected.posteriors[-1]
    assert_allclose(model().stream().extend(LOGS)[-1], last)
    assert_allclose(model().streams().update([0] * 60, LOGS)[-1], last)
    assert_allclose(model().forecast(LOGS, 1).state_proba[0], last @ CHAIN["transmat"])
    assert "3 states" in str(model().summary())
    model().save(tmp_path / "model")
    assert_array_equal(hmmrs.load(tmp_path / "model").predict(LOGS.tolist()), CODES)
