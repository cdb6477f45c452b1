"""Predicts the remaining life of engines from their sensors. The engines are simulated.

`fit` takes any table with a unit, a cycle and sensors, such as NASA's C-MAPSS.
"""

import numpy as np
import pandas as pd

import hmmrs

# Engines wear out at several paces, each of which is a chain of stages.
PACES, STAGES = 3, 50
# So far ahead, one engine looks like another.
HORIZON = 125


def fit(engines, sensors):
    """Return a model of some `engines` that ran until they failed, and what makes its input."""

    def drift(table):
        early = table[table["cycle"] <= 30].groupby("unit")[sensors].mean()
        return table[sensors] - early.loc[table["unit"]].to_numpy()

    def health(table):
        return table[["unit", "cycle"]].assign(health=drift(table) @ weights)

    life = engines.groupby("unit")["cycle"].transform("max")
    left = np.minimum(life - engines["cycle"], HORIZON)
    weights = np.linalg.lstsq(drift(engines), left - HORIZON, rcond=None)[0]
    stage = pd.qcut(life, PACES, labels=False) * STAGES + (engines["cycle"] - 1) * STAGES // life
    onward = np.kron(np.eye(PACES), np.eye(STAGES) + np.eye(STAGES, k=1))
    model = hmmrs.GaussianHMM(PACES * STAGES, time="cycle", topology=onward, endprob="fit")
    return model.fit(health(engines), stage, groups="unit"), health


def report(model, X, true):
    """Print how well the remaining life is predicted at the last row of each engine."""
    last = ~X["unit"].duplicated(keep="last").to_numpy()
    mean, (low, high) = model.time_to(X), model.time_to(X, q=[0.05, 0.95])
    error = (np.minimum(mean, HORIZON) - true)[last]
    print(f"RMSE at the last row: {np.sqrt(np.mean(error**2)):.1f} cycles")
    print(f"the 90% band covers {((low <= true) & (true <= high))[last].mean():.0%} of engines")


def simulate(units, rng):
    tables = []
    for unit in range(units):
        cycle = np.arange(1, 130 + int(rng.gamma(3, 25)))
        wear = 4 * np.exp(5 * (cycle / cycle[-1] - 1))
        readings = rng.normal(wear[:, None] * [1, -0.8, 0.5, 0.6] + rng.normal(size=4), 0.5)
        table = pd.DataFrame(readings, columns=SENSORS)
        tables.append(table.assign(unit=unit, cycle=cycle, left=cycle[-1] - cycle))
    return pd.concat(tables, ignore_index=True)


SENSORS = ["temperature", "pressure", "speed", "vibration"]

if __name__ == "__main__":
    rng = np.random.default_rng(0)
    model, health = fit(simulate(100, rng), SENSORS)

    fleet = simulate(100, rng)
    running = fleet[fleet["left"] >= rng.integers(5, 95, 100)[fleet["unit"]]]
    report(model, health(running), running["left"].to_numpy())

    engine = fleet[fleet["unit"] == 0]
    ax = hmmrs.plot.time_to(model, health(engine), true=engine["left"])
    ax.set_ylabel("Remaining life (cycles)")
    ax.figure.savefig("equipment_failure.png", dpi=150)
