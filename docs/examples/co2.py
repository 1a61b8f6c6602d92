"""Split the Mauna Loa CO2 record into trend and season, fill its gaps and forecast it.

Usage: python co2.py PICTURE.png

The weekly record (Keeling and Whorf, 1958 to 2001) comes with statsmodels.
"""

import sys
import time
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from scipy.linalg import block_diag
from statsmodels.datasets import co2

import lenticulum as ln

WEEKS_A_YEAR = 365.25 / 7
HARMONICS = 3
FORECAST_WEEKS = 260


def model():
    """The state is (level, slope), then a rotating pair for each harmonic of the year."""
    angles = 2 * np.pi * np.arange(1, HARMONICS + 1) / WEEKS_A_YEAR
    turns = [[[np.cos(a), np.sin(a)], [-np.sin(a), np.cos(a)]] for a in angles]
    step = block_diag([[1, 1], [0, 1]], *turns)
    drift = np.array([4e-3, 5e-8] + [1e-4] * 2 * HARMONICS)
    season = np.array([0, 0] + [1, 0] * HARMONICS)
    level = np.eye(len(step))[0]
    return step, drift, level, season


def decompose(readings):
    step, drift, level, season = model()
    g = ln.FactorGraph()
    state = g.variable("state", ln.Real(len(step)), shape=len(readings))
    seasonal = g.variable("season", ln.Real(), shape=len(readings))
    ppm = g.variable("ppm", ln.Real(), shape=len(readings))
    # No prior anywhere: the start is flat.
    g.add(ln.LinearGaussian(step, var=drift), state[:-1], state[1:])
    g.add(ln.Dot(season), state, seasonal)
    g.add(ln.Dot(level + season, var=0.09), state, ppm)
    g.observe(ppm, readings)
    post = ln.infer(g)
    return ln.marginalize(post[state], 0), post[seasonal], post[ppm], post


def band(axis, years, belief, label, colour):
    axis.plot(years, belief.mean, color=colour, linewidth=1, label=label)
    low, high = belief.mean - 2 * belief.std, belief.mean + 2 * belief.std
    axis.fill_between(years, low, high, color=colour, alpha=0.25, linewidth=0)


def draw(path, years, readings, trend, season, ppm):
    figure, axes = plt.subplot_mosaic("AA;BB;CD", figsize=(11, 9), layout="constrained")
    views = {
        "A": ("Trend", years[0], years[-1]),
        "C": ("The gap of 1964, filled", 1963.2, 1965.4),
        "D": ("Forecast", 1999, years[-1]),
    }
    for key, (title, start, stop) in views.items():
        shown, axis = (years >= start) & (years <= stop), axes[key]
        band(axis, years[shown], trend[shown], "trend ± 2 sd", "C0")
        if key != "A":
            band(axis, years[shown], ppm[shown], "reading or prediction ± 2 sd", "C1")
        axis.plot(years[shown], readings[shown], ".", color="0.25", markersize=2, label="readings")
        axis.set(title=title, ylabel="CO₂ (ppm)")
        axis.locator_params(axis="x", integer=True)
    band(axes["B"], years, season, "season", "C2")
    axes["B"].set(title="Season", ylabel="ppm", xlim=axes["A"].get_xlim())
    axes["A"].legend(loc="upper left")
    axes["D"].legend(loc="upper left")
    figure.suptitle("Weekly CO₂ at Mauna Loa")
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=110)


def main(path):
    record = co2.load_pandas().data["co2"]
    readings = np.concatenate([record.to_numpy(), np.full(FORECAST_WEEKS, np.nan)])
    start = record.index[0]
    years = start.year + start.day_of_year / 365.25 + np.arange(len(readings)) / WEEKS_A_YEAR

    times = []
    for _ in range(2):
        began = time.perf_counter()
        trend, season, ppm, post = decompose(readings)
        times.append(time.perf_counter() - began)

    print(f"{len(record):,} weeks, {record.isna().sum()} missing; exact: {post.exact}")
    print(f"log evidence {post.log_evidence:.3f}")
    print(f"forecast for {years[-1]:.1f}: {ppm.mean[-1]:.1f} ± {ppm.std[-1]:.1f} ppm")
    print(f"solved in {times[1] * 1e3:.1f} ms ({times[0]:.1f} s at first, preparing the kernels)")
    draw(path, years, readings, trend, season, ppm)
    print(f"wrote {path}")


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "co2.png"))
