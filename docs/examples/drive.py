"""Smooth a car's GPS track with a turn-rate model, and bridge a gap in the fixes.

Usage: python drive.py DRIVE.csv PICTURE.png

The file, gzipped or not, is a log from the repository balzer82/Kalman (CC BY-SA 2.0).
"""

import sys
import time
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import lenticulum as ln

METRES_A_DEGREE = 111_200
DRIFT = [0.05, 0.05, 1.0, 1e-4, 0.05]  # variances a second
NOISE = [9.0, 9.0, 0.25, 1e-4]  # of east, north, speed and rate of turn
GAP = (60, 90)  # seconds without fixes


def step(state, dt):
    """The state is (east, north, speed, heading, rate of turn)."""
    east, north, speed, heading, rate = np.moveaxis(state, -1, 0)
    midway = heading + rate * dt / 2
    moved = east + speed * dt * np.cos(midway), north + speed * dt * np.sin(midway)
    return np.stack([*moved, speed, heading + rate * dt, rate], axis=-1)


def read(path):
    """Times and readings. The log repeats each fix until the next, so those rows become gaps."""
    log = pd.read_csv(path)
    north = (log.latitude - log.latitude[0]) * METRES_A_DEGREE
    east = (
        (log.longitude - log.longitude[0]) * METRES_A_DEGREE * np.cos(np.radians(log.latitude[0]))
    )
    readings = np.column_stack([east, north, log.speed / 3.6, np.radians(log.yawrate)])
    readings[(east.diff() == 0) & (north.diff() == 0), :3] = np.nan
    return (log.millis - log.millis[0]).to_numpy() / 1000, readings, np.radians(90 - log.course[0])


def smooth(seconds, readings, heading):
    g, dt = ln.FactorGraph(), np.diff(seconds)
    x, y = g.variable("x", ln.Real(5), len(seconds)), g.variable("y", ln.Real(4), len(seconds))
    g.add(ln.Prior(ln.Gaussian([0, 0, 0, heading, 0], var=[100, 100, 100, 1, 1])), x[0])
    g.add(ln.Function(step, var=np.outer(dt, DRIFT), data=(dt,)), x[:-1], x[1:])
    g.add(ln.LinearGaussian(np.eye(5)[[0, 1, 2, 4]], var=NOISE), x, y)
    g.observe(y, readings)
    return ln.infer(g)


def draw(path, seconds, readings, hidden, state):
    figure, (plan, course) = plt.subplots(1, 2, figsize=(13, 6), layout="constrained")
    plan.plot(*readings[~hidden, :2].T, ".", color="0.7", label="GPS fixes")
    plan.plot(*readings[hidden, :2].T, ".", color="tab:orange", label="fixes that were hidden")
    plan.plot(*state.mean[:, :2].T, linewidth=1, label="smoothed")
    plan.set(aspect="equal", xlabel="east, m", ylabel="north, m")
    plan.legend()
    course.plot(seconds, np.degrees(state.mean[:, 3]))
    course.set(xlabel="seconds", ylabel="heading, degrees from east")
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=100)


def main(log, picture):
    seconds, readings, heading = read(log)
    hidden, given = (seconds > GAP[0]) & (seconds < GAP[1]), readings.copy()
    given[hidden, :2] = np.nan
    began = time.perf_counter()
    post = smooth(seconds, given, heading)
    print(f"{len(seconds):,} steps in {time.perf_counter() - began:.1f} s: {post!r}")
    misses = np.hypot(*(post["x"].mean[hidden, :2] - readings[hidden, :2]).T)
    print(f"the hidden fixes are missed by {np.nanmean(misses):.1f} m on average")
    draw(picture, seconds, readings, hidden, post["x"])
    print(f"wrote {picture}")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*map(Path, sys.argv[1:]))
