"""Saving, loading, pickling and copying whole models."""

import collections
import contextlib
import copy
import datetime
import decimal
import enum
import fractions
import json
import pickle
import struct
import subprocess
import sys
import time
import uuid
import zlib
import zoneinfo
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal, assert_equal

import hmmrs
from fixtures.make import FIRST, FOLDER, KINDS
from hmmrs import _hmmrs as engine

ROWS = pd.read_csv(FOLDER / "rows.csv")
SCORES = json.loads((FOLDER / "scores.json").read_text())
HEADER = 28
VERSIONS = [(name, 1) for name in FIRST] + [(name, 2) for name in KINDS]
GIVEN = {"startprob": [0.5, 0.5], "transmat": [[0.9, 0.1], [0.2, 0.8]]}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model"


def saved(name):
    return (FOLDER / f"{name}.hmm").read_bytes()


def framed(body, version=1, length=None):
    """Return a file with valid checksums, as the manual lays it out."""
    fields = struct.pack("<IQI", version, length or len(body), zlib.crc32(body))
    header = b"\x89HMMRS\r\n" + fields
    return header + struct.pack("<I", zlib.crc32(header)) + body


def loaded(content, path):
    # Some file systems flush a file that is overwritten, which is slow.
    path.unlink(missing_ok=True)
    path.write_bytes(content)
    return hmmrs.load(path)


def reloaded(model, path):
    model.save(path)
    return hmmrs.load(path)


def described(model):
    return {
        "settings": (repr(model), repr(model.emissions_), repr(model.durations_)),
        "bits": {name: (v.shape, v.tobytes()) for name, v in model.parameters_.items()},
        "labels": (model.states_, model.feature_names_in_),
        "fit": (model.history_, model.n_parameters_, [vars(run) for run in model.restarts_]),
        "results": (model.score(ROWS), model.predict(ROWS), str(model.summary())),
    }


@pytest.mark.parametrize("name", KINDS)
def test_released_files_still_give_their_scores(name):
    assert hmmrs.load(FOLDER / f"{name}.hmm").score(ROWS) == pytest.approx(SCORES[name], rel=1e-10)
    assert framed(saved(name)[HEADER:], 1 if name in FIRST else 2) == saved(name)


@pytest.mark.parametrize("name", KINDS)
def test_files_pickles_and_copies_hold_everything(name, path):
    template, columns = KINDS[name]
    model = copy.deepcopy(template).set_params(n_init=2, max_iter=3, tol=0).fit(ROWS[columns])
    model.reorder(np.roll(range(len(model.states_)), 1).tolist())
    twins = [reloaded(model, path), pickle.loads(pickle.dumps(model)), copy.deepcopy(model)]
    for twin in twins:
        assert_equal(described(twin), described(model))
    resumed = [each.set_params(warm_start=True).fit(ROWS[columns]) for each in (twins[0], model)]
    assert_equal(*map(described, resumed))


@pytest.mark.parametrize("name", KINDS)
def test_a_file_without_settings_opens_by_position(name, path):
    model = hmmrs.load(FOLDER / f"{name}.hmm")
    # This is what the Rust crate writes.
    states = {"labels": list(range(len(model.states_))), "sorted": False, "order": None}
    body = {"states": states, "schema": None, "fit": None, "settings": {}}
    engine.save({"model": body | {"model": model._ready().model}}, str(path))
    codes = ROWS.assign(word=ROWS.word.astype("category").cat.codes)[model.feature_names_in_]
    assert hmmrs.load(path).score(codes.to_numpy(float)) == pytest.approx(SCORES[name], rel=1e-10)


@pytest.mark.parametrize("name", KINDS)
def test_a_file_with_columns_but_no_settings_opens_by_name(name, path):
    hmmrs.load(FOLDER / f"{name}.hmm").save(path)
    engine.save({"model": engine.load(str(path))["model"] | {"settings": {}}}, str(path))
    model = hmmrs.load(path)
    assert model.score(ROWS) == pytest.approx(SCORES[name], rel=1e-10)
    assert_array_equal(model.predict(ROWS), hmmrs.load(FOLDER / f"{name}.hmm").predict(ROWS))


@pytest.mark.parametrize(
    "labels",
    [
        ["\udc80", "a"],
        ["naïve \U0001f600", '"\\\x00\n'],
        [1, "1"],
        [False, True],
        [2**70, -1],
        [("a", 1), ("a", (2, None))],
        [b"\xff", b"a"],
        [datetime.date(2020, 1, 2), datetime.datetime(2020, 1, 2, 3, 4, 5, 6)],
    ],
    ids=ascii,
)
def test_labels_and_symbols_keep_their_types(labels, path):
    model = hmmrs.CategoricalHMM(
        **GIVEN, emissionprob=np.eye(2), symbols=labels, state_names=labels
    )
    twin = reloaded(model, path)
    for found in (twin.symbols, twin.state_names, twin.states_.tolist(), twin.symbols_.tolist()):
        assert repr(found) == repr(labels)


def test_options_survive_in_the_forms_that_users_give(path):
    model = hmmrs.GaussianHMM(
        np.int64(2),
        means=pd.Series([0, 3]),
        covars=np.ones(2, np.float32),
        topology=np.ones((2, 2), bool),
        state_names=pd.Index(["low", "high"]),
        fixed={"means"},
        pseudocount={"transmat": np.eye(2)},
        random_state=2**63,
    ).fit(ROWS[["x"]])
    twin = reloaded(model, path)
    assert_array_equal(twin.states_, ["low", "high"])
    assert_array_equal(twin.fit(ROWS[["x"]]).history_, model.history_)


@pytest.mark.parametrize(
    "names",
    [
        np.array(["a", "bc"]),
        np.fromiter([("a", 1), ("b", 2)], object),
        np.array(["2020-01-01", "2021-01-01"], "datetime64[ns]"),
    ],
    ids=lambda names: str(names.dtype),
)
def test_an_array_of_labels_keeps_its_shape_and_type(names, path):
    model = hmmrs.PoissonHMM(**GIVEN, rates=[1, 5], state_names=names)
    assert_array_equal(reloaded(model, path).state_names, names, strict=True)
    assert_array_equal(hmmrs.load(path).states_, model.states_)


def test_a_subclass_is_refused_as_its_code_would_be_lost(path):
    class Regimes(hmmrs.PoissonHMM):
        pass

    with pytest.raises(TypeError, match=r"cannot hold a Regimes.*pickle"):
        Regimes(**GIVEN, rates=[1, 5]).save(path)


def test_a_failed_save_leaves_the_old_file_and_nothing_else(path):
    path.write_bytes(saved("poisson"))
    names = list(enum.Enum("Level", "LOW HIGH"))
    with pytest.raises(TypeError, match="cannot hold a Level"):
        hmmrs.PoissonHMM(**GIVEN, rates=[1, 5], state_names=names).save(path)
    with pytest.raises(hmmrs.NotFittedError):
        hmmrs.PoissonHMM(2).save(path)
    with pytest.raises(FileNotFoundError):
        hmmrs.load(path).save(path.parent / "absent" / "model")
    assert list(path.parent.iterdir()) == [path]
    assert path.read_bytes() == saved("poisson")


@pytest.mark.parametrize("name", ["model", "model.v1.pkl", "modèle final"])
def test_the_path_is_used_as_given(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    hmmrs.load(FOLDER / "poisson.hmm").save(name)
    assert list(Path().iterdir()) == [Path(name)]


def test_each_kind_of_bad_file_is_named(path):
    good = saved("poisson")
    cases = [
        *((good[:length], "truncated") for length in (0, 5, HEADER - 1, HEADER, len(good) - 1)),
        (framed(good[HEADER:], length=2**63), "truncated"),
        (pickle.dumps(ROWS), "not an hmmrs model"),
        (framed(good[HEADER:], version=3), "newer"),
        (good + b"\0", "corrupt"),
        (good[:-1] + bytes([good[-1] ^ 1]), "corrupt"),
        # An array that claims four billion entries, and nesting without end.
        (framed(b"\x81\xaaparameters\xdd\xff\xff\xff\xff"), "corrupt"),
        (framed(b"\x81\xa1x" + b"\x91" * 100_000), "corrupt"),
    ]
    for content, message in cases:
        with pytest.raises(ValueError, match=message):
            loaded(content, path)


def mutated(content, rng):
    at, span = rng.integers(len(content)), int(rng.choice([1, 1, 2, 8, 100]))
    before, rest = content[:at], content[at:]
    return [
        before + bytes([rest[0] ^ 1 << rng.integers(8)]) + rest[1:],
        before + rng.bytes(span) + rest[span:],
        before + rng.bytes(span) + rest,
        before + rest[span:],
        before,
    ][rng.integers(5)]


@pytest.mark.parametrize("name", KINDS)
def test_every_mutation_is_refused(name, path):
    good, rng = saved(name), np.random.default_rng(0)
    for content in {mutated(good, rng) for _ in range(200)} - {good}:
        with pytest.raises(ValueError, match="model file"):
            loaded(content, path)


@pytest.mark.parametrize(("name", "version"), VERSIONS)
def test_a_faulty_writer_with_valid_checksums_causes_no_crash(name, version, path):
    hmmrs.load(FOLDER / f"{name}.hmm").save(path)
    body = (saved(name) if version == 1 else path.read_bytes())[HEADER:]
    rng, messages = np.random.default_rng(0), []
    for _ in range(100):
        try:
            loaded(framed(mutated(body, rng), version), path)
        except ValueError as error:
            messages.append(str(error))
    assert len(messages) > 50
    assert all("model file" in message for message in messages)


SAVING_FOREVER = """
import sys, numpy as np, hmmrs
table = np.full((1, 1000, 100), 2.0)
family = hmmrs.Mixture(hmmrs.Poisson(rates=table), 1000, weights=np.full((1, 1000), 1e-3))
model = hmmrs.HMM(1, family, startprob=[1], transmat=[[1]])
while True:
    model.save(sys.argv[1])
    print(flush=True)
"""


def test_a_process_killed_while_saving_leaves_a_whole_file(path):
    command = [sys.executable, "-c", SAVING_FOREVER, path]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            whole, deadline = path.read_bytes(), time.monotonic() + 30
            # A second file shows that a save is under way.
            while len(list(path.parent.iterdir())) == 1:
                assert time.monotonic() < deadline
        finally:
            process.kill()
    assert path.read_bytes() == whole
    assert hmmrs.load(path).emissions_.rates_.shape == (1, 1000, 100)


PARIS = zoneinfo.ZoneInfo("Europe/Paris")
REPEATED_HOUR = datetime.datetime(2021, 10, 31, 2, 30, tzinfo=PARIS, fold=1)


@pytest.mark.parametrize(
    "label",
    [
        frozenset({1, ("a", frozenset())}),
        decimal.Decimal("0.10"),
        fractions.Fraction(1, 3),
        uuid.UUID(int=7),
        -(10**40),
        float("inf"),
        REPEATED_HOUR,
        datetime.datetime(2021, 1, 1, tzinfo=datetime.timezone(datetime.timedelta(hours=2))),
        datetime.time(1, 2, tzinfo=PARIS),
        datetime.timedelta(-1, 2, 3),
        np.timedelta64(5, "ns"),
        np.datetime64("2021-05"),
        pd.Timestamp("2021-01-01 00:00:00.000000001"),
        pd.Timestamp("2021-01-01", tz=datetime.timezone.utc),
        pd.Timestamp(REPEATED_HOUR),
        pd.Timedelta(7, "ns"),
        pd.Period("2021Q2"),
        pd.Interval(0.5, 2.0, "left"),
    ],
    ids=lambda label: type(label).__name__,
)
def test_a_label_comes_back_exactly(label, path):
    labels = [label, "other"]
    model = hmmrs.CategoricalHMM(
        **GIVEN, emissionprob=np.eye(2), symbols=labels, state_names=labels
    )
    twin = reloaded(model, path)
    assert repr(twin.symbols) == repr(twin.predict(labels).tolist()) == repr(labels)


@pytest.mark.parametrize(
    "names",
    [
        pd.date_range("2021", periods=2, tz=PARIS),
        pd.Series(pd.to_timedelta([1, 2], "h")),
        pd.cut([1, 2], 2).categories,
        np.array([1, 2], "m8[s]"),
        np.array(["b", "a"], "T" if hasattr(np.dtypes, "StringDType") else "U"),
        {"b": 0, "a": 1}.keys(),
    ],
    ids=lambda names: type(names).__name__,
)
def test_a_container_of_symbols_comes_back_with_the_same_items(names, path):
    model = hmmrs.CategoricalHMM(**GIVEN, emissionprob=np.eye(2), symbols=names)
    assert repr(list(reloaded(model, path).symbols)) == repr(list(names))


@pytest.mark.parametrize(
    "label",
    [
        enum.IntEnum("Level", "LOW").LOW,
        enum.Enum("Mode", {"ON": "on"}, type=str).ON,
        collections.namedtuple("Pair", "a b")(1, 2),
        range(3),
        1j,
    ],
    ids=repr,
)
def test_a_label_that_would_not_come_back_is_refused(label, path):
    with pytest.raises(TypeError, match="cannot hold"):
        hmmrs.PoissonHMM(**GIVEN, rates=[1, 5], state_names=[label, "other"]).save(path)
    assert not path.exists()


def places_in(node):
    """Yield each container among some lists and dicts with each of its keys."""
    for key in node if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], list | dict):
            yield from places_in(node[key])


def damage(tree, rng):
    """Change or remove one entry."""
    places = list(places_in(tree))
    (node, key), (other, at) = (places[pick] for pick in rng.integers(len(places), size=2))
    values = [None, -1, 0, 1, 7, 2**40, 0.5, "", "x", True, [], [9], copy.deepcopy(other[at])]
    if rng.random() < 0.2:
        del node[key]
    else:
        node[key] = values[rng.integers(len(values))]


def damaged_models(name, version, path, count):
    """Yield the models that load from files with valid checksums, but one entry changed."""
    rng, good = np.random.default_rng(0), FOLDER / f"{name}.hmm"
    if version == 2:
        hmmrs.load(good).save(good := path)
    for _ in range(count):
        body = engine.load(str(good))["model"]
        if version == 1:
            damage(notes := json.loads(body["settings"]["version_1"][0]), rng)
            body["settings"]["version_1"][0] = json.dumps(notes)
        else:
            damage([body[key] for key in ("states", "schema", "settings")], rng)
        try:
            # The engine checks what it writes as it does what it reads.
            contents = engine.from_bytes(engine.to_bytes({"model": body}))
        except (TypeError, ValueError):
            continue
        with mock.patch.object(engine, "load", return_value=contents):
            try:
                yield hmmrs.load(path)
            except ValueError as error:
                assert "corrupt" in str(error)  # noqa: PT017


@pytest.mark.parametrize(("name", "version"), VERSIONS)
def test_damaged_contents_fail_on_loading_or_not_at_all(name, version, path):
    score = hmmrs.load(FOLDER / f"{name}.hmm").score(ROWS[:20])
    for model in damaged_models(name, version, path, 100):
        assert model.emissions_ is not None
        assert np.isfinite(model.transmat_).all()
        assert "States" in str(model.summary()).title()
        pickle.loads(pickle.dumps(model))
        # A changed name or argument is a valid one, which is refused as it is in any model.
        with contextlib.suppress(ValueError):
            assert np.isfinite(model.set_params(n_jobs=1).score(ROWS[:20]) - score)
            model.predict(ROWS[:20])
            model.stream().update(ROWS.iloc[0])
            model.sample(3)
