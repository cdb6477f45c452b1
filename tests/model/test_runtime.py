"""Threads, processes, interrupts and memory."""

import ctypes
import os
import platform
import signal
import subprocess
import sys
import textwrap
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal, assert_equal

import hmmrs
import oracle

FEW_STEPS = {"max_iter": 3, "tol": 0, "n_init": 2}
ENDLESS = {"max_iter": 10**9, "tol": 0, "n_init": 2, "accelerate": False}

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs fork and signals")


def series(rows, width=1):
    rng = np.random.default_rng(0)
    return oracle.regimes(rng, rows, np.outer([0, 2, 4], np.ones(width)))[0]


def run_script(script):
    prelude = "import numpy as np, hmmrs\nrng = np.random.default_rng(0)\n"
    command = [sys.executable, "-c", prelude + textwrap.dedent(script)]
    return subprocess.run(command, stdout=subprocess.PIPE, check=True, timeout=120).stdout


@pytest.mark.parametrize(
    ("states", "options", "rows", "lengths"),
    [
        (3, FEW_STEPS, 100_000, None),
        (3, FEW_STEPS | {"covariance_type": "full"}, 60_000, [1, 40_000, *[7] * 2857]),
        (3, FEW_STEPS | {"topology": "left-right"}, 40_000, [200] * 200),
        (3, FEW_STEPS | {"transmat": np.roll(np.eye(3), 1, axis=1)}, 40_000, None),
        (3, FEW_STEPS | {"topology": "linear"}, 60_000, [50_000, 9000, 1000]),
        (3, FEW_STEPS | {"durations": hmmrs.NegativeBinomial()}, 40_000, None),
        (20, FEW_STEPS, 8000, None),
        (3, {}, 2000, None),
    ],
    ids=[
        "one long",
        "ragged",
        "left-right",
        "periodic",
        "transfers",
        "durations",
        "many states",
        "search",
    ],
)
def test_the_thread_count_changes_no_bit(states, options, rows, lengths):
    X = oracle.with_gaps(np.random.default_rng(1), series(rows, 2), 0.05)
    X[rows // 2 : rows // 2 + rows // 10] = np.nan

    def results(n_jobs):
        model = hmmrs.GaussianHMM(states, n_jobs=n_jobs, **options).fit(X, lengths=lengths)
        queries = (model.score, model.decode, model.predict_proba, model.filter)
        return model.parameters_, model.history_, [query(X, lengths=lengths) for query in queries]

    assert_equal(results(2), results(1))


@pytest.mark.parametrize("container", ["array", "memmap"])
def test_float64_input_is_not_copied(container, tmp_path):
    X = series(200_000, 2)
    expected = hmmrs.GaussianHMM(3, **FEW_STEPS).fit(X).score(X)
    if container == "memmap":
        np.save(tmp_path / "rows.npy", X)
        X = np.load(tmp_path / "rows.npy", mmap_mode="r")
    tracemalloc.start()
    score = hmmrs.GaussianHMM(3, **FEW_STEPS).fit(X).score(X)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert score == expected
    assert peak < X.nbytes / 20


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory in Linux's units")
def test_training_and_scoring_hold_neither_a_copy_nor_a_lattice():
    growth = run_script("""
        from resource import RUSAGE_SELF, getrusage
        X = rng.normal(size=5_000_000)
        before = getrusage(RUSAGE_SELF).ru_maxrss
        hmmrs.GaussianHMM(8, n_init=1, max_iter=1, tol=0, n_jobs=2).fit(X).score(X)
        print(getrusage(RUSAGE_SELF).ru_maxrss - before)
    """)
    assert int(growth) < 30_000, "the data is 40 MB, and an N x K array 320 MB"


def unaligned(X):
    return np.frombuffer(b"\0" + X.tobytes(), offset=1).reshape(X.shape)


LAYOUTS = {
    "Fortran order": np.asfortranarray,
    "every other row": lambda X: X.repeat(2, axis=0)[::2],
    "every other column": lambda X: X.repeat(2, axis=1)[:, ::2],
    "negative strides": lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
    "unaligned": unaligned,
} | {
    dtype: lambda X, dtype=dtype: X.astype(dtype)
    for dtype in ("f2", "f4", ">f8", ">i4", "g", "i1", "i2", "i4", "i8", "u1", "u2", "u8", "O")
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    ("preset", "width"), [(hmmrs.GaussianHMM, 2), (hmmrs.PoissonHMM, 2), (hmmrs.CategoricalHMM, 1)]
)
def test_dtypes_and_strides_change_nothing(layout, preset, width):
    X = np.rint(series(200, width) + 5)
    expected, other = preset(2, **FEW_STEPS).fit(X), LAYOUTS[layout](X)
    model = preset(2, **FEW_STEPS).fit(other)
    assert_equal(model.parameters_, expected.parameters_)
    assert_array_equal(model.predict_proba(other), expected.predict_proba(X))


@posix_only
@pytest.mark.parametrize("dtype", ["f8", "f4", "i8"])
def test_lags_are_read_alike_from_rows_and_from_columns(dtype):
    X, lengths = np.rint(4 * series(6000, 3)), [1, 2, 997, *[50] * 100]
    model = hmmrs.HMM(2, hmmrs.Regression(lags=2), **FEW_STEPS)
    expected = model.fit(np.asfortranarray(X), lengths=lengths).parameters_
    assert_equal(model.fit(np.ascontiguousarray(X, dtype), lengths=lengths).parameters_, expected)


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_an_interrupt_stops_a_fit_and_leaves_the_model_as_it_was(n_jobs):
    X = series(50_000)
    model = hmmrs.GaussianHMM(3, n_jobs=n_jobs, **FEW_STEPS).fit(X)
    before = model.parameters_
    # The timer is a Python thread, so it fires only if the fit has released the GIL.
    threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        model.set_params(**ENDLESS).fit(X)
    assert_equal(model.parameters_, before)
    assert model.n_iter_ == 3


@posix_only
def test_an_interrupt_stops_every_fit_of_a_selection():
    pytest.importorskip("polars", reason="its signal handler makes waits harder to interrupt")
    threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        hmmrs.select(hmmrs.GaussianHMM(n_jobs=2, **ENDLESS), series(5000))


@posix_only
@pytest.mark.skipif((sys.platform, platform.machine()) != ("linux", "x86_64"), reason="sets MXCSR")
def test_a_thread_that_flushes_subnormals_decodes_the_same_path():
    chain = {"startprob": [0.5, 0.5], "transmat": [[0.95, 0.05], [0.05, 0.95]]}
    model = hmmrs.GaussianHMM(means=[0, 1], covars=[1, 1], **chain)
    X = model.sample(5000, random_state=0)[0]
    expected, libm, environment = model.predict(X), ctypes.CDLL("libm.so.6"), (ctypes.c_uint * 8)()

    def flushing():
        libm.fegetenv(environment)
        environment[7] |= 0x8040
        libm.fesetenv(environment)
        return model.predict(X)

    with ThreadPoolExecutor(1) as pool:
        assert_array_equal(pool.submit(flushing).result(), expected)


def test_a_forked_child_can_use_threads():
    output = run_script("""
        import multiprocessing
        X = rng.normal(size=100_000)
        def fit():
            return hmmrs.GaussianHMM(3, n_init=2, max_iter=3, tol=0, n_jobs=2).fit(X).score(X)
        expected = fit()
        with multiprocessing.get_context("fork").Pool(1) as pool:
            print(pool.apply_async(fit).get(60) == expected)
    """)
    assert output.strip() == b"True"


def test_python_threads_can_fit_and_share_a_model():
    X = series(30_000)
    shared = hmmrs.GaussianHMM(3, n_jobs=2, **FEW_STEPS).fit(X)

    def work(seed):
        model = hmmrs.GaussianHMM(3, n_jobs=2, random_state=seed, **FEW_STEPS).fit(X)
        return model.parameters_, shared.decode(X[seed:])

    with ThreadPoolExecutor(4) as pool:
        assert_equal(list(pool.map(work, range(4))), list(map(work, range(4))))


@pytest.mark.parametrize(
    ("model", "shape", "message"),
    [
        (hmmrs.GaussianHMM(10**6), (5, 1), "n_states.*4096"),
        (hmmrs.GaussianHMM(2), (2, 20_000), "20000 columns.*limit"),
        (hmmrs.GaussianHMM(50, "full"), (2, 16_000), "covars.*make it smaller"),
        (hmmrs.GaussianHMM(2, n_init=10**12), (5, 1), "n_init|starts"),
    ],
)
def test_sizes_past_the_limits_are_refused(model, shape, message):
    with pytest.raises(ValueError, match=message):
        model.fit(np.zeros(shape))


def test_a_result_too_large_for_memory_is_an_exception():
    model = hmmrs.GaussianHMM(3, **FEW_STEPS).fit(series(100))
    endless = np.broadcast_to(0.0, (2**45, 1))
    with pytest.raises(MemoryError):
        model.sample(2**50)
    for query in (model.predict_proba, model.predict, model.filter):
        with pytest.raises(MemoryError):
            query(endless)


@pytest.mark.skipif(sys.platform != "linux", reason="counts threads in /proc")
def test_no_more_threads_start_than_there_are_cores():
    started = run_script("""
        import os
        X = rng.normal(size=200_000)
        before = len(os.listdir("/proc/self/task"))
        hmmrs.GaussianHMM(3, n_init=2, max_iter=3, tol=0, n_jobs=1000, progress=False).fit(X)
        print(len(os.listdir("/proc/self/task")) - before)
    """)
    assert int(started) < os.cpu_count()


@pytest.mark.skipif(sys.platform != "linux", reason="counts threads in /proc")
def test_a_stream_keeps_to_its_models_threads():
    started = run_script("""
        import os
        X = rng.normal(size=200_000)
        before = len(os.listdir("/proc/self/task"))
        hmmrs.GaussianHMM(2, n_jobs=1).fit(X[:100]).stream().extend(X)
        print(len(os.listdir("/proc/self/task")) - before)
    """)
    assert int(started) == 0


@pytest.mark.parametrize(("value", "count"), [("3,2", 3), (" 5 ", 5), ("1, 4", 1), ("many", None)])
def test_omp_num_threads_is_read_as_openmp_reads_it(monkeypatch, value, count):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    cores = hmmrs._hmmrs.threads()
    monkeypatch.setenv("OMP_NUM_THREADS", value)
    assert hmmrs._hmmrs.threads() == (count or cores)


def test_a_daemon_thread_may_be_in_the_engine_as_python_exits():
    output = run_script("""
        import os, sys, threading, time
        os.dup2(1, 2)
        class Lingering:
            def __del__(self, sleep=time.sleep):
                sleep(0.3)
        sys.modules["lingering"] = Lingering()
        model = hmmrs.PoissonHMM(rates=[1, 2], startprob=[1, 0], transmat=[[0, 1], [1, 0]])
        endless = np.broadcast_to(1.0, (10**9, 1))
        threading.Thread(target=model.score, args=(endless,), daemon=True).start()
        time.sleep(0.02)
    """)
    assert output == b""


def test_a_thread_needs_no_more_stack_than_musl_gives():
    output = run_script("""
        import threading
        X = rng.normal(np.arange(400) // 20 % 2, 0.1, (3, 400)).T
        def work():
            for family in hmmrs.Gaussian(), hmmrs.Gaussian("full"), hmmrs.Regression(1):
                print(len(set(hmmrs.HMM(2, family, n_jobs=1).fit(X).predict(X))))
        threading.stack_size(128 * 1024)
        threading.Thread(target=work).start()
    """)
    assert output.split() == [b"2"] * 3


def test_threads_take_turns_at_a_shared_stream():
    X = series(4000)
    model = hmmrs.GaussianHMM(3, **FEW_STEPS).fit(X)
    stream = model.stream()

    def work(_):
        stream.extend(X)
        return stream.n_rows

    with ThreadPoolExecutor(4) as pool:
        assert all(rows % len(X) == 0 for rows in pool.map(work, range(12)))
    assert stream.log_likelihood == pytest.approx(model.score(np.tile(X, (12, 1))))


@posix_only
def test_a_signal_handler_cannot_wait_for_the_stream_that_it_interrupted():
    stream = hmmrs.GaussianHMM(20, **FEW_STEPS).fit(series(200)).stream(lag=5)
    previous = signal.signal(signal.SIGUSR1, lambda *_: stream.n_rows)
    rows = np.zeros((2_000_000, 1))
    threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGUSR1)).start()
    with pytest.raises(RuntimeError, match="middle of extend"):
        stream.extend(rows)
    signal.signal(signal.SIGUSR1, previous)
    assert stream.n_rows == 0


@pytest.mark.skipif(sys.platform != "linux", reason="caps the address space")
def test_results_past_a_memory_cap_are_exceptions():
    output = run_script("""
        import resource
        def uniform(states):
            chain = {"startprob": np.full(states, 1 / states)}
            chain["transmat"] = np.tile(chain["startprob"], (states, 1))
            return hmmrs.PoissonHMM(rates=np.arange(states) + 1, n_jobs=1, **chain)
        small, large, X = uniform(2), uniform(1000), np.ones(40)
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + 2**29,) * 2)
        for call in [
            lambda: small.decode_nbest(X, 10**8),
            lambda: small.sample(10**9),
            lambda: small.sample_paths(X, 10**8),
            lambda: small.forecast(X, 10**9),
            lambda: small.forecast(X, 5 * 10**7).state_proba,
            lambda: small.forecast(X, 10**6).quantile(np.full(1000, 0.5)),
            lambda: large.forecast(np.ones(10**5), 1, lengths=[1] * 10**5),
            lambda: large.transition_matrices(np.ones(1000)),
            lambda: large.decode(np.ones(1000), min_gap=50),
        ]:
            try:
                call()
            except (MemoryError, ValueError) as error:
                print(type(error).__name__)
    """)
    assert output.split() == [b"MemoryError"] * 8 + [b"ValueError"]


def test_a_selection_starts_no_more_threads_than_cores(monkeypatch):
    seen, fit = set(), hmmrs.PoissonHMM.fit

    def noted(model, X):
        seen.add(threading.get_ident())
        return fit(model, X)

    monkeypatch.setattr(hmmrs.PoissonHMM, "fit", noted)
    models = [hmmrs.PoissonHMM(1, n_jobs=500)] * 300
    hmmrs.select(models, np.arange(50) % 7)
    assert 1 <= len(seen) <= hmmrs._hmmrs.threads()


@pytest.mark.skipif(sys.platform != "linux", reason="memory is measured in /proc")
def test_paths_that_fit_in_memory_once_are_not_copied():
    output = run_script("""
        import resource
        model = hmmrs.PoissonHMM(rates=[1], startprob=[1], transmat=[[1]], n_jobs=1)
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + 3 * 2**26,) * 2)
        paths = model.sample_paths(np.ones(2**12), 2**12)
        print(paths.nbytes, paths.dtype)
    """)
    assert output.split() == [b"%d" % 2**27, b"int64"]
