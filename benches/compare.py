"""Times the public Python calls beside each peer, checks that the answers agree, and prints ratios.

    python benches/compare.py [nine] [ragged] [families] [random] [real] [--chart FILE]

`real` needs HMMRS_REFERENCE_DATA. A time is nanoseconds a row, input checks included. An EM step
is a whole `fit` from given values, divided by its steps. A ratio is against the fastest peer in
that cell.
"""

import argparse
import os
from pathlib import Path

import numpy as np
import pandas as pd

from peers import Hmmrs, peers_for
from timing import geometric_mean, print_heading, print_row, seconds
from workloads import FAMILIES, NINE, RAGGED, Workload, random_shapes

CALLS = ("EM step", "score", "predict", "predict_proba")
OUR_STEPS = 20


def real_workloads():
    folder = Path(os.environ["HMMRS_REFERENCE_DATA"])
    bases = "".join((folder / "thermotoga_petrophila.fa").read_text().splitlines()[1:])
    codes = np.unique(np.frombuffer(bases.encode(), "u1"), return_inverse=True)[1][:, None]
    air = pd.read_csv(folder / "air_quality.csv").drop(columns="time")
    air = ((air - air.mean()) / air.std()).to_numpy()
    return [
        Workload("symbols", 2, 4, 1, len(codes), staying=0.9995, real=codes, label="genome"),
        Workload("full", 3, 13, 1, len(air), real=air, label="air quality"),
    ]


def times(contender, steps):
    """Return the seconds of each call."""
    calls = [contender.em(steps), *(getattr(contender, name) for name in CALLS[1:])]
    return np.array([seconds(call) for call in calls]) / [steps, 1, 1, 1]


def check_agreement(ours, peer):
    """Single precision is held to what it can do: its sums drift on long sequences."""
    is_exact = peer.name.startswith("hmmlearn") or peer.name.endswith("64")
    np.testing.assert_allclose(
        peer.score(), ours.score(), rtol=1e-9 if is_exact else 2e-2, err_msg=peer.name
    )
    if is_exact:
        posteriors = np.asarray(peer.predict_proba()).reshape(-1, ours.workload.states)
        np.testing.assert_allclose(posteriors, ours.predict_proba(), atol=1e-5, err_msg=peer.name)
        # Paths of equal probability differ by how ties are broken.
        assert np.mean(np.ravel(peer.predict()) == ours.predict()) > 0.99, peer.name
    if peer.name.startswith("hmmlearn"):
        np.testing.assert_allclose(peer.em(1)(), ours.em(1)(), atol=1e-7, err_msg=peer.name)


def rounded(nanoseconds):
    return f"{nanoseconds:.1f}" if nanoseconds < 100 else f"{nanoseconds:,.0f}"


def compare(workload):
    """Print one row of the table and return its ratios."""
    rows, lengths = workload.data()
    ours = Hmmrs(workload, rows, lengths)
    turns, found = [], {}
    for peer in peers_for(workload, rows, lengths):
        # The machine's speed drifts, so hmmrs takes a turn before each peer.
        turns.append(times(ours, OUR_STEPS))
        try:
            found[peer.name] = times(peer, 2 if turns[0][0] > 5e-4 else OUR_STEPS)
        except (ValueError, RuntimeError) as error:
            print(f"({peer.name} fails on {workload.name}: {str(error)[:60]})")
            continue
        has_same_data = not np.isnan(rows).any() and (
            peer.name.startswith("hmmlearn") or not workload.ragged
        )
        if has_same_data and workload.kind != "ar":
            # The default pseudocount shows in the moves of a state that is hardly visited.
            check_agreement(Hmmrs(workload, rows, lengths, pseudocount=0), peer)
        elif workload.kind == "ar" and peer.name.endswith("64"):
            # It drops each first row, where hmmrs lets the state move once more.
            np.testing.assert_allclose(peer.score(), ours.score(), rtol=1e-4)
    own, names, table = np.median(turns, axis=0), list(found), np.array(list(found.values()))
    ratios, scale = table.min(axis=0) / own, 1e9 / len(rows)
    cells = (
        f"**{ratios[at]:.{0 if ratios[at] > 9.95 else 1}f}x** "
        f"({rounded(own[at] * scale)} / {rounded(table[best, at] * scale)} {names[best]})"
        for at, best in enumerate(table.argmin(axis=0))
    )
    print_row(workload.name, *cells)
    return ratios


def draw_chart(workloads, ratios, path):
    import matplotlib.pyplot as plt

    figure, axes = plt.subplots(
        1, len(CALLS), figsize=(10, 3.4), sharex=True, sharey=True, layout="constrained"
    )
    for axis, call, column in zip(axes, CALLS, ratios.T, strict=True):
        bars = axis.barh([workload.name for workload in workloads], column, color="#0072B2")
        axis.bar_label(bars, fmt="%.0fx", padding=2, fontsize=8)
        axis.set(title=call, xlim=(0, ratios.max() * 1.25), xticks=[])
        axis.spines[["top", "right", "bottom"]].set_visible(False)
    axes[0].invert_yaxis()
    figure.suptitle("Speed of hmmrs over the fastest peer")
    figure.savefig(path, dpi=110)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", default=["nine", "ragged"])
    parser.add_argument("--seed", type=int, default=0, help="of the random shapes")
    parser.add_argument("--chart", help="where to draw the first suite")
    arguments = parser.parse_args()
    suites = {
        "nine": lambda: NINE,
        "ragged": lambda: RAGGED,
        "families": lambda: FAMILIES,
        "random": lambda: list(random_shapes(arguments.seed)),
        "real": real_workloads,
    }
    for suite in arguments.suites:
        print_heading(f"{suite}: ratio (hmmrs / best peer, ns a row)", "Workload", *CALLS)
        workloads = suites[suite]()
        ratios = np.array([compare(workload) for workload in workloads])
        print_row("geometric mean", *(f"**{geometric_mean(column):.0f}x**" for column in ratios.T))
        mean, least = geometric_mean(ratios[:, 1:].flat), ratios[:, 1:].min()
        print(f"\nInference: geometric mean {mean:.1f}x, least {least:.1f}x")
        if arguments.chart and suite == arguments.suites[0]:
            draw_chart(workloads, ratios, arguments.chart)


if __name__ == "__main__":
    main()
