"""A fit on a real cluster of worker processes equals the fit on one machine."""

import os
import pickle
import signal
import sys

import dask
import dask.dataframe as dd
import distributed
import numpy as np
import pandas as pd
import psutil
import pytest
from numpy.testing import assert_allclose

import hmmrs

TRUTH = hmmrs.GaussianHMM(
    startprob=[0.5, 0.3, 0.2],
    transmat=[[0.9, 0.06, 0.04], [0.1, 0.8, 0.1], [0.05, 0.15, 0.8]],
    means=[[-2, 0], [0, 2], [3, -1]],
    covars=[[1, 0.5], [0.6, 1], [1.5, 1]],
)


@pytest.fixture(scope="module")
def client():
    scheduler = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", scheduler_kwargs=scheduler
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


def simulate(lengths):
    return [TRUTH.sample(length, random_state=seed)[0] for seed, length in enumerate(lengths)]


def delayed(*parts):
    return [dask.delayed(pickle.loads)(pickle.dumps(part)) for part in parts]


def table(sequences=12, rows=60):
    X, states = TRUTH.sample(sequences * rows, random_state=1)
    frame = pd.DataFrame({"id": np.repeat(np.arange(sequences), rows), "a": X[:, 0], "b": X[:, 1]})
    return frame, states


def thirds(frame):
    return [frame[frame["id"] // 4 == third] for third in range(3)]


def assert_same_fit(found, expected):
    for name, value in expected.parameters_.items():
        assert_allclose(found.parameters_[name], value, rtol=1e-9, atol=1e-9, err_msg=name)
    assert_allclose(found.log_likelihood_, expected.log_likelihood_, rtol=1e-12)
    assert (found.n_iter_, found.stop_reason_) == (expected.n_iter_, expected.stop_reason_)
    assert found.states_.tolist() == expected.states_.tolist()


@pytest.mark.parametrize(("algorithm", "states"), [("viterbi", 3), ("variational", 5)])
def test_other_algorithms_equal_the_local_fit(client, algorithm, states):
    sequences = simulate([200, 90, 300])
    model, local = (hmmrs.GaussianHMM(states, algorithm=algorithm) for _ in range(2))
    hmmrs.distributed.fit(model, delayed(sequences[0], sequences[1:]), client)
    assert_allclose(model.means_, local.fit(sequences).means_, atol=1e-6)
    assert_allclose(model.history_[-1], local.history_[-1])
    assert_allclose(model.log_likelihood_, local.log_likelihood_)


def test_densities_from_python_work_if_they_have_nothing_to_fit(client):
    logs = [TRUTH.log_densities(each) for each in simulate([200, 90, 300])]
    model, local = (hmmrs.HMM(3, hmmrs.LogDensities()) for _ in range(2))
    hmmrs.distributed.fit(model, delayed(logs[0], logs[1:]), client)
    assert_same_fit(model, local.fit(logs))
    with pytest.raises(ValueError, match="cannot be fitted in parts"):
        hmmrs.distributed.fit(hmmrs.HMM(3, hmmrs.Distribution("norm")), delayed(*logs), client)


@pytest.mark.parametrize(
    "lengths",
    [[200, 90, 1, 300, 150], [20_000, 700, 9_000, 40, 15_000]],
    ids=["screened whole", "screened on windows"],
)
def test_default_fit_equals_the_local_one(client, lengths):
    sequences = simulate(lengths)
    model = hmmrs.GaussianHMM(3, "full")
    parts = delayed(sequences[0], sequences[1:3], [], sequences[3], sequences[4:])
    assert hmmrs.distributed.fit(model, parts, client) is model
    assert_same_fit(model, hmmrs.GaussianHMM(3, "full").fit(sequences))


def test_fit_survives_a_killed_worker(client, monkeypatch):
    sequences = simulate([3000] * 6)
    options = {"n_init": 2, "max_iter": 12, "tol": 0}
    gather, calls, killed = client.gather, [], []

    def gather_and_kill(futures, *args, **kwargs):
        calls.append(None)
        if len(calls) == 8:
            held = client.has_what().items()
            victim = next(w for w, keys in held if any("hmmrs_encode" in str(k) for k in keys))
            killed.append(client.run(os.getpid, workers=[victim])[victim])
            os.kill(killed[0], signal.SIGTERM if os.name == "nt" else signal.SIGKILL)
        return gather(futures, *args, **kwargs)

    monkeypatch.setattr(client, "gather", gather_and_kill)
    model = hmmrs.distributed.fit(hmmrs.GaussianHMM(3, **options), delayed(*sequences), client)
    assert len(calls) > 12
    client.wait_for_workers(2)
    assert killed[0] not in client.run(os.getpid).values()
    assert_same_fit(model, hmmrs.GaussianHMM(3, **options).fit(sequences))


def test_rows_never_reach_the_client(client, monkeypatch):
    gather, sizes = client.gather, []

    def measuring(futures, *args, **kwargs):
        results = gather(futures, *args, **kwargs)
        sizes.append(len(pickle.dumps(results)))
        return results

    monkeypatch.setattr(client, "gather", measuring)
    parts = [client.submit(lambda s: TRUTH.sample(10**6, s)[0], seed) for seed in range(2)]
    model = hmmrs.distributed.fit(hmmrs.GaussianHMM(3, max_iter=3, tol=0), parts, client)
    assert_allclose(model.means_, TRUTH.means_, atol=0.2)
    assert 0 < sum(sizes) < 0.03 * 2 * 10**6 * 2 * 8


def test_dask_frame_with_symbols_that_only_some_partitions_have(client):
    frame, states = table()
    frame["word"] = np.array(["low", "mid", "top"])[states]
    frame.loc[[5, 700], "word"] = ["once", "alone"]
    frame.loc[::17, "a"] = np.nan

    def model():
        emissions = {"a": hmmrs.Gaussian(), "word": hmmrs.Categorical(unknown="rare")}
        return hmmrs.HMM(3, emissions, n_init=2)

    parts = dd.from_pandas(frame, chunksize=240)
    found = hmmrs.distributed.fit(model(), parts, client, groups="id")
    assert found.emissions_["word"].symbols_ == ["alone", "low", "mid", "once", "top"]
    assert_same_fit(found, model().fit(frame, groups="id"))


def test_labels_weights_and_reordered_columns(client):
    frame, states = table()
    frame["state"] = np.where(frame.index % 7 == 0, np.array(["x", "y", "z"])[states], None)
    frame.loc[(frame["id"] < 4) & (frame["state"] == "z"), "state"] = None
    first, second, third = thirds(frame)
    arguments = {"groups": "id", "y": "state", "sample_weight": np.arange(12) % 3}
    parts = delayed(first, second[["b", "state", "a", "id"]], third)
    found = hmmrs.distributed.fit(hmmrs.GaussianHMM(), parts, client, **arguments)
    assert_same_fit(found, hmmrs.GaussianHMM().fit(frame, **arguments))


def test_partition_whose_weights_are_all_zero(client):
    sequences, weights = simulate([150] * 3), [1, 0, 2]
    found, expected = (hmmrs.GaussianHMM(3, n_init=1) for _ in range(2))
    hmmrs.distributed.fit(found, delayed(*sequences), client, sample_weight=weights)
    assert_same_fit(found, expected.fit(sequences, sample_weight=weights))


def test_warm_start_continues_a_local_fit(client):
    sequences = simulate([200] * 3)
    found, expected = (
        hmmrs.GaussianHMM(3, warm_start=True).fit(sequences[0]).reorder([2, 0, 1]) for _ in range(2)
    )
    hmmrs.distributed.fit(found, client.compute(delayed(*sequences)), client)
    assert_same_fit(found, expected.fit(sequences))


def test_split_sequence_is_an_error(client):
    parts = dd.from_pandas(table()[0], chunksize=250)
    with pytest.raises(ValueError, match="group 4 is split over partitions 0 and 1"):
        hmmrs.distributed.fit(hmmrs.GaussianHMM(2), parts, client, groups="id")
    with pytest.raises(ValueError, match="one sequence split over partitions"):
        hmmrs.distributed.fit(hmmrs.GaussianHMM(2), parts, client)


def test_bad_value_is_placed_and_changes_nothing(client):
    frame, _ = table()
    model = hmmrs.GaussianHMM(2).fit(frame, groups="id")
    before = model.means_
    frame.loc[303, "b"] = np.inf
    with pytest.raises(ValueError, match=r"partition 1: .*group 5, row 63"):
        hmmrs.distributed.fit(model, delayed(*thirds(frame)), client, groups="id")
    assert model.means_ is before


@pytest.mark.parametrize(
    ("parts", "options", "error", "message"),
    [
        ([], {}, ValueError, "partitions is empty"),
        (delayed(np.empty((0, 2))), {}, ValueError, "partitions is empty"),
        (delayed(np.eye(2), np.eye(3)), {}, ValueError, "partition 1: X has 3 columns"),
        (delayed(np.eye(2)), {"sample_weight": [1, 2]}, ValueError, "each of the 1 sequences"),
        (delayed(np.eye(2)), {"groups": [0, 1]}, TypeError, "groups must name a column"),
        (np.eye(2), {}, TypeError, "expected a list of delayed objects"),
        ([np.eye(2)], {}, TypeError, "partition 0 is a ndarray"),
    ],
)
def test_bad_arguments(client, parts, options, error, message):
    with pytest.raises(error, match=message):
        hmmrs.distributed.fit(hmmrs.GaussianHMM(2), parts, client, **options)


def test_without_a_client_a_loopback_cluster_lasts_for_the_call(monkeypatch):
    def listening():
        processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
        sockets = (each for process in processes for each in process.net_connections())
        return {each.laddr for each in sockets if each.status == psutil.CONN_LISTEN}

    before, during, gather = listening(), set(), distributed.Client.gather

    def watching(*args, **kwargs):
        during.update(listening() - before)
        return gather(*args, **kwargs)

    monkeypatch.setattr(distributed.Client, "gather", watching)
    monkeypatch.setattr(distributed.deploy.local, "CPU_COUNT", 1)
    sequences = simulate([100, 100])
    found = hmmrs.distributed.fit(hmmrs.GaussianHMM(2, n_init=1), delayed(*sequences))
    assert_same_fit(found, hmmrs.GaussianHMM(2, n_init=1).fit(sequences))
    assert {address.ip for address in during} == {"127.0.0.1"}
    assert not during & listening()


def test_missing_dask_gives_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(ImportError, match=r"pip install distributed"):
        hmmrs.distributed.fit(hmmrs.GaussianHMM(2), [])


def test_levels_and_sets_of_labels_are_gathered_from_every_partition(client):
    frame, states = table()
    frame["site"] = np.where(frame.index % 2, "m", np.where(frame["id"] < 8, "z", "a"))
    frame["state"] = [{k, (k + 1) % 3} if row > 500 else k for row, k in enumerate(states)]
    local, remote = (hmmrs.HMM(3, hmmrs.Regression(covariates=["site"])) for _ in range(2))
    hmmrs.distributed.fit(remote, delayed(*thirds(frame)), client, groups="id", y="state")
    assert remote.emissions_.terms_ == ["intercept", "site=m", "site=z"]
    assert_same_fit(remote, local.fit(frame, "state", groups="id"))
    # Neither a query nor a warm start needs to be told the groups again.
    assert len(remote.score_sequences(frame)) == 12
    hmmrs.distributed.fit(remote.set_params(warm_start=True), delayed(*thirds(frame)), client)
    assert_same_fit(remote, local.set_params(warm_start=True).fit(frame, groups="id"))


def test_weights_indexed_by_the_groups_in_another_order_are_refused(client):
    parts, weights = delayed(*thirds(table()[0])), pd.Series(np.arange(1, 13))[::-1]
    with pytest.raises(ValueError, match="sample_weight has the groups"):
        hmmrs.distributed.fit(TRUTH, parts, client, groups="id", sample_weight=weights)


def test_masks_ties_and_bounds_hold_on_a_cluster(client):
    sequences = simulate([200] * 4)
    options = {
        "means": TRUTH.means,
        "fixed": {"means": np.eye(3, 2, dtype=bool)},
        "tied": ["covars"],
        "bounds": {"covars": (1.2, None)},
    }
    here = hmmrs.GaussianHMM(**options).fit(sequences)
    there = hmmrs.distributed.fit(hmmrs.GaussianHMM(**options), delayed(*sequences), client)
    assert there.means_.diagonal().tolist() == [-2, 2]
    assert_allclose(there.covars_, 1.2)
    assert_allclose(there.means_, here.means_, atol=1e-6)
    assert there.n_parameters_ == here.n_parameters_


def panel():
    rows = {"x": np.random.default_rng(0).normal(np.arange(900) // 10 % 2 * 3.0)}
    return pd.DataFrame(rows | {"id": np.arange(900) % 3, "t": np.arange(900)[::-1]})


def test_a_fleet_on_workers_is_the_local_one(client):
    model, table = hmmrs.GaussianHMM(2, time="t"), panel()
    table.loc[4, "x"] = np.inf
    with pytest.warns(hmmrs.DataWarning, match="1 of 3"):
        far, near = (hmmrs.fit_each(model, table, "id", client=each) for each in (client, None))
    assert (far.table, far.errors) == (near.table, near.errors)


def test_a_walk_on_workers_is_the_local_one(client):
    options = {"every": 6, "window": 120, "time": "t", "groups": "id"}
    far, near = (
        hmmrs.walk_forward(hmmrs.GaussianHMM(2), panel(), **options, client=each)
        for each in (client, None)
    )
    assert far.windows == near.windows
    np.testing.assert_array_equal(far.proba, near.proba)
