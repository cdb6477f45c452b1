"""How time and memory scale with states, threads, rows and instruction sets.

    python benches/scaling.py [section ...] [--peak GFLOPS]

`--peak` is one core's figure from `cargo bench -- peak`.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import timeit
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

import hmmrs
from hmmrs import _hmmrs as engine
from peers import Hmmrs
from timing import in_turns, print_heading, print_row, seconds
from workloads import NINE, Workload

TEXTBOOK = {"tol": 0, "accelerate": False}


def em_step(workload, data, steps=10, **options):
    return seconds(Hmmrs(workload, *data, **options).em(steps), 1) / steps


def microseconds(work, number=5000):
    return np.median(timeit.repeat(work, number=number, repeat=7)) / number * 1e6


def in_child(function, *arguments, **environment):
    """Return what one of this file's functions prints in a fresh process."""
    command = [sys.executable, "-c", f"import scaling; scaling.{function.__name__}(*{arguments!r})"]
    options = {"cwd": Path(__file__).parent, "env": os.environ | environment, "text": True}
    return subprocess.check_output(command, **options).strip()


def dense(peak):
    print_heading("Dense EM step, at 6K² operations a row", "Workload", "GFLOP/s", "Of the peak")
    for workload in (
        *NINE[-2:],
        Workload("symbols", 64, 100, 1, 64_000),
        Workload("symbols", 256, 100, 1, 8000),
    ):
        data = workload.data()
        rate = 6 * workload.states**2 * len(data[0]) / em_step(workload, data, 20) / 1e9
        print_row(
            workload.name, f"{rate:.0f}", f"{rate / peak / engine.threads():.0%}" if peak else ""
        )


def threads(_):
    """The ceiling is what two separate one-thread jobs gain at once, as the cores share a cache."""
    print_heading("Two threads against one", "Work", "Speed-up", "Ceiling", "Serial share")
    long, (rows, _) = NINE[1], NINE[1].data()
    jobs = {
        "EM on one long sequence": lambda n: long.model(max_iter=20, n_jobs=n, **TEXTBOOK).fit(
            rows
        ),
        "predict on it": lambda n: long.model(n_jobs=n).predict(rows),
        "64 restarts on 5,000 rows": lambda n: hmmrs.GaussianHMM(3, n_init=64, n_jobs=n).fit(
            rows[:5000]
        ),
        "default fit of the long sequence": lambda n: hmmrs.GaussianHMM(3, n_jobs=n).fit(rows),
    }
    with ThreadPoolExecutor(2) as pool:
        for name, job in jobs.items():
            one, two, pair = in_turns(
                [partial(job, 1), partial(job, 2), lambda job=job: list(pool.map(job, (1, 1)))], 7
            )
            gain, ceiling = one / two, 2 * one / pair
            print_row(name, f"{gain:.2f}x", f"{ceiling:.2f}x", f"{ceiling / gain - 1:.1%}")


def tiny(_):
    print_heading("Small calls", "Call", "µs")
    model = Workload("diag", 4, 1, 1, 20).model()
    rows, stream = model.sample(20, 0)[0], model.stream()
    for name in ("score", "predict", "predict_proba"):
        print_row(
            f"{name} on 20 rows, 4 states",
            f"{microseconds(lambda name=name: getattr(model, name)(rows)):.1f}",
        )
    values = iter(model.sample(200_000, 0)[0].ravel().tolist())
    print_row(
        "stream.update, 4 states",
        f"{microseconds(lambda: stream.update(next(values)), 20_000):.2f}",
    )
    with tempfile.TemporaryDirectory() as folder:
        hmmrs.GaussianHMM(4).fit(model.sample(1000, 0)[0]).save(path := Path(folder, "model"))
        print_row(
            "load of a default 4-state fit", f"{microseconds(lambda: hmmrs.load(path), 100):.0f}"
        )


def banded(_):
    print_heading(
        "1,024 states, three moves from each", "Call", "Banded µs a row", "Dense", "Ratio"
    )
    band = sum(
        np.roll(np.eye(1024), shift, axis=1) * share for shift, share in enumerate((0.6, 0.3, 0.1))
    )
    values = {
        "startprob": np.full(1024, 1 / 1024),
        "means": np.sin(np.arange(1024)) * 3,
        "covars": 1,
    }
    # Moves too unlikely to matter make the same model dense.
    models = [
        hmmrs.GaussianHMM(transmat=moves, max_iter=5, **values, **TEXTBOOK)
        for moves in (band, band + 1e-30)
    ]
    rows, lengths = models[0].sample(16_000, 0)[0], [500] * 32
    for name, steps in (("fit", 5), ("score", 1), ("predict", 1)):
        calls = [getattr(model._with(), name) for model in models]
        sparse, full = (
            seconds(lambda call=call: call(rows, lengths=lengths)) / steps / len(rows) * 1e6
            for call in calls
        )
        print_row(
            "EM step" if name == "fit" else name,
            f"{sparse:.1f}",
            f"{full:.0f}",
            f"{full / sparse:.0f}x",
        )


def peak_megabytes():
    """Linux only. Unlike `ru_maxrss`, this is not inherited from the parent process."""
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def print_training_memory(topology):
    rows = np.empty(30_000_000)
    for start in range(0, len(rows), 100_000):
        rows[start : start + 100_000] = (
            Workload("diag", 8, 1, 1, 1).model().sample(100_000, start)[0][:, 0]
        )
    before = peak_megabytes()
    given = (
        {"means": np.arange(8.0) - 4, "n_init": 1, "max_iter": 1} if topology else {"max_iter": 20}
    )
    hmmrs.GaussianHMM(8, topology=topology, tol=0, **given).fit(rows)
    print(round(peak_megabytes() - before))


def print_stream_memory():
    model = Workload("diag", 4, 1, 1, 1).model()
    stream, values, marks = model.stream(), model.sample(1000, 0)[0].ravel().tolist(), []
    for _ in range(10_000):
        for value in values:
            stream.update(value)
        stream.decided()
        marks.append(peak_megabytes())
    print(round(marks[-1] - marks[100], 1))


def memory(_):
    print_heading("Peak memory beyond the data", "Work", "MB")
    print_row("fit of 30 million rows, 8 states", in_child(print_training_memory, None))
    print_row("the same, left-right", in_child(print_training_memory, "linear"))
    print_row("10 million stream updates", in_child(print_stream_memory))


def growth(_):
    calls = ("EM step", "score", "predict", "predict_proba")
    print_heading("Time for ten times as much", "More", *calls)
    pairs = {
        **{
            f"rows, from {rows:,}": [Workload("diag", 3, 1, 1, n) for n in (rows, 10 * rows)]
            for rows in (100_000, 1_000_000, 5_000_000)
        },
        "sequences": [Workload("symbols", 8, 20, count, 100) for count in (3000, 30_000)],
        "columns": [Workload("diag", 4, width, 20, 1000) for width in (20, 200)],
    }
    for name, workloads in pairs.items():
        contenders = [Hmmrs(workload, *workload.data()) for workload in workloads]
        times = np.array(
            [
                [
                    seconds(call, 1)
                    for call in (each.em(5), each.score, each.predict, each.predict_proba)
                ]
                for each in contenders
            ]
        )
        print_row(name, *(f"{ratio:.1f}x" for ratio in times[1] / times[0]))


def print_em_steps():
    for workload in (NINE[0], NINE[3], NINE[7]):
        data = workload.data()
        print(f"{em_step(workload, data) / len(data[0]) * 1e9:.3g}")


def instruction_sets(_):
    print_heading(
        "EM step by instruction set, ns a row", "Set", *(NINE[at].name for at in (0, 3, 7))
    )
    for name in engine.instruction_sets():
        print_row(name, *in_child(print_em_steps, HMMRS_SIMD=name).split())


def main():
    sections = {
        each.__name__: each
        for each in (dense, threads, tiny, banded, memory, growth, instruction_sets)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", default=list(sections))
    parser.add_argument("--peak", type=float)
    arguments = parser.parse_args()
    for name in arguments.sections:
        sections[name](arguments.peak)


if __name__ == "__main__":
    main()
