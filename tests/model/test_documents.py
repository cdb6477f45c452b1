"""Files and pickles of everything that can be saved, in version 2 of the format."""

import contextlib
import copy
import pickle
import pickletools
import struct
import threading
import zlib

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import hmmrs
from fixtures.make import FOLDER, SITES, documents, timed
from hmmrs.preprocessing import Discretizer

ROWS = pd.read_csv(FOLDER / "rows.csv")
TABLE = ROWS.assign(site=SITES)
ASK = {
    "fleet": lambda fleet: fleet.filter(TABLE),
    "streams": lambda streams: streams.update(SITES[30:], timed(ROWS)[30:]),
    "learner": lambda model: model.partial_fit(ROWS.x[50:]).means_,
    "model": lambda model: model.predict_proba(TABLE),
    "start": lambda model: model.predict_proba(ROWS, lengths=[8] * 10),
    "steps": lambda model: model.predict_proba(ROWS[::2]),
    "continuous": lambda model: model.predict_proba(ROWS[::2]),
    "stream": lambda stream: stream.extend(TABLE[30:]),
    "classifier": lambda classifier: classifier.predict_proba(ROWS["count"], lengths=[8] * 10),
    "mixture": lambda mixture: mixture.predict_proba(ROWS, lengths=[8] * 10),
    "discretizer": lambda bins: bins.transform(ROWS) == "middle",
    "distribution": lambda model: model.score_samples(ROWS),
    "log-densities": lambda model: model.predict_proba(ROWS),
    "variational": lambda model: [model.lower_bound_, *model.posterior_["count.rates_sum"].ravel()],
}


def reloaded(stored, folder):
    stored.save(folder / "file")
    return hmmrs.load(folder / "file")


@pytest.mark.parametrize("name", ASK)
def test_load_returns_the_kind_of_thing_that_was_saved(name, tmp_path):
    original = documents(ROWS)[name]
    twins = [reloaded(original, tmp_path), pickle.loads(pickle.dumps(original))]
    twins.append(copy.deepcopy(original))
    expected = ASK[name](original)
    for twin in twins:
        assert type(twin) is type(original)
        assert_array_equal(ASK[name](twin), expected)
    kept = hmmrs.load(FOLDER / "version-2" / f"{name}.hmm")
    assert_allclose(ASK[name](kept), expected, atol=1e-3)


@pytest.mark.parametrize("name", ["model", "stream", "discretizer"])
def test_a_pickle_holds_the_bytes_of_the_file(name, tmp_path):
    original = documents(ROWS)[name]
    original.save(tmp_path / "file")
    assert (tmp_path / "file").read_bytes() in pickle.dumps(original)


@pytest.mark.parametrize("name", ASK)
def test_nothing_stored_names_a_private_module(name):
    operations = pickletools.genops(pickle.dumps(documents(ROWS)[name], protocol=2))
    modules = [argument.split()[0] for code, argument, _ in operations if code.name == "GLOBAL"]
    assert {each for each in modules if "hmmrs" in each} <= {"hmmrs", "hmmrs.preprocessing"}


@pytest.mark.parametrize(
    "name", ["stream", "streams", "fleet", "learner", "classifier", "mixture", "discretizer"]
)
@pytest.mark.filterwarnings("ignore:the first batch")
def test_a_faulty_writer_is_found_out_on_loading_or_does_no_harm(name, tmp_path):
    good, rng = (FOLDER / "version-2" / f"{name}.hmm").read_bytes(), np.random.default_rng(0)
    outcomes = set()
    # A stream's state comes last.
    for trial, at in enumerate([*rng.integers(28, len(good), 300), *range(-200, 0)]):
        changed = bytearray(good)
        changed[at] ^= 1 << rng.integers(3)
        changed[20:24] = struct.pack("<I", zlib.crc32(changed[28:]))
        changed[24:28] = struct.pack("<I", zlib.crc32(changed[:24]))
        (path := tmp_path / str(trial)).write_bytes(changed)
        try:
            stored = hmmrs.load(path)
        except ValueError as error:
            outcomes.add("model file" in str(error) and "refused")
            continue
        outcomes.add("opened")
        # A changed name or argument is a valid one, which is refused as it always is.
        with contextlib.suppress(ValueError, TypeError):
            ASK[name](stored)
            getattr(stored, "flush", list)()
    assert outcomes == {"refused", "opened"}


def test_a_saved_stream_keeps_its_undecided_rows(tmp_path):
    model = documents(ROWS)["model"]
    stream = model.stream()
    stream.extend(TABLE[:33])
    early, stream = stream.decided(), reloaded(stream, tmp_path)
    stream.extend(TABLE[33:])
    assert_array_equal([*early, *stream.flush()], model.predict(TABLE))


@pytest.mark.parametrize("lag", [None, 0, 2])
def test_a_stream_can_be_copied_after_any_row(lag):
    model = hmmrs.load(FOLDER / "semi-markov.hmm")
    whole, stream = model.stream(lag), model.stream(lag)
    whole.extend(ROWS.x)
    for value in ROWS.x:
        (stream := copy.copy(stream)).update(value)
    assert_array_equal(stream.flush(), whole.flush())


def test_a_discretizers_stream_remembers_its_last_bin(tmp_path):
    stream = Discretizer([0.0], labels=["low", "high"], hysteresis=1).stream()
    assert stream.update(2) == "high"
    assert reloaded(stream, tmp_path).update(-0.5) == "high"


def test_a_discretizer_keeps_its_kind_of_output(tmp_path):
    bins = Discretizer(3).set_output(transform="pandas").fit(ROWS[["y"]])
    assert reloaded(bins, tmp_path).transform(ROWS).equals(bins.transform(ROWS))


def test_a_discretizer_with_given_edges_still_takes_any_width(tmp_path):
    twin = reloaded(Discretizer([0.0]), tmp_path)
    assert_array_equal(twin.transform(np.array([[-1, 1, 2]])), [[0, 1, 1]])


@pytest.mark.parametrize("unfitted", [Discretizer(), hmmrs.HMMClassifier(hmmrs.PoissonHMM(2))])
def test_what_has_no_values_is_not_saved(unfitted, tmp_path):
    with pytest.raises(hmmrs.NotFittedError):
        unfitted.save(tmp_path / "file")
    assert repr(pickle.loads(pickle.dumps(unfitted))) == repr(unfitted)


class Guarded(hmmrs.PoissonHMM):
    def __init__(self, n_states=2, site="north", **options):
        super().__init__(n_states, **options)
        self.site, self.lock = site, threading.Lock()

    def __getstate__(self):
        return {name: value for name, value in vars(self).items() if name != "lock"}


class Extending(Guarded):
    def __getstate__(self):
        state = hmmrs.PoissonHMM.__getstate__(self)
        return state | {"lock": None, "site": state["site"]}


class Restoring(Extending):
    def __setstate__(self, state):
        vars(self).update(state)


@pytest.mark.parametrize("kind", [Guarded, Extending, Restoring])
def test_a_subclass_may_choose_its_own_state(kind):
    model = kind(site="south").fit(ROWS["count"])
    twin = pickle.loads(pickle.dumps(model))
    assert (twin.site, twin.score(ROWS["count"])) == ("south", model.score(ROWS["count"]))
    assert not twin.rates_.flags.writeable


@pytest.mark.filterwarnings("ignore::hmmrs.DataWarning")
@pytest.mark.parametrize("y", [None, [{0}, {0, 1}, {1}, None] * 20, np.tile(np.eye(2), (40, 1))])
def test_the_record_of_any_fit_can_be_saved(y, tmp_path):
    X = ROWS[["x"]].assign(empty=np.nan, constant=3.0)
    model = hmmrs.GaussianHMM(2, n_init=1).fit(X, y)
    twin = reloaded(model, tmp_path)
    assert twin.log_likelihood_ == model.log_likelihood_
    assert twin.score(X.assign(constant=4.0)) == model.score(X.assign(constant=4.0))


def test_a_pickle_keeps_what_a_file_cannot():
    model = hmmrs.PoissonHMM(2, rates=pd.Series([1, 9]), state_names=[1j, frozenset([2j])])
    model.set_params(random_state=np.random.default_rng(0)).fit(ROWS["count"])
    model.owner = [model]
    twin = pickle.loads(pickle.dumps(model))
    assert twin.owner[0] is twin
    assert twin.states_.tolist() == model.state_names
    assert twin.rates.equals(model.rates)
    assert twin.random_state.random() == model.random_state.random()


@pytest.mark.filterwarnings("ignore::hmmrs.BoundaryWarning")
def test_constraints_are_saved(tmp_path):
    model = hmmrs.GaussianHMM(
        means=[0, 3],
        fixed={"means": np.array([True, False])},
        tied=["covars"],
        bounds={"covars": (1.5, None)},
    ).fit(ROWS.x)
    twin = reloaded(model.reorder([1, 0]), tmp_path).set_params(warm_start=True).fit(ROWS.x)
    assert twin.means_[1, 0] == twin.standard_errors(ROWS.x)["means"][1, 0] == 0
    assert_allclose(twin.covars_, 1.5)
    assert twin.n_parameters_ == model.n_parameters_ == 5
