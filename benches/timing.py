"""One way to time a call, and to print a table."""

import time

import numpy as np


def seconds(work, budget=0.3):
    """Return the median time of warm calls: at least three, and as many as fit in `budget`."""
    start = time.perf_counter()
    work()
    # One call is enough of anything this slow, and its warm-up is lost in it.
    if (first := time.perf_counter() - start) > 10 * budget:
        start = time.perf_counter()
        work()
        return min(first, time.perf_counter() - start)
    times = []
    while sum(times) < budget or len(times) < 3:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return float(np.median(times))


def in_turns(works, turns=2):
    """Return the median time of each of several calls. They take turns, as the machine drifts."""
    return np.median([[seconds(work, 0.05) for work in works] for _ in range(turns)], axis=0)


def geometric_mean(ratios):
    return float(np.exp(np.mean(np.log(list(ratios)))))


def print_row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_heading(title, *columns):
    print(f"\n{title}\n")
    print_row(*columns)
    print_row(*["---"] * len(columns))
