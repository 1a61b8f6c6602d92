"""Run one side of one job in this process: worker.py SIDE JOB OUTPUT.npz"""

import gc
import re
import sys
import time
from pathlib import Path

import numpy as np

from catalogue import JOBS, MAKERS, SIDES

TINY = {
    "steps": 100,
    "side": 6,
    "series": 2,
    "name": "asia",
    "length": 60,
    "games": 40,
    "count": 30,
}
SECONDS, MOST_RUNS = 2.0, 300
LONG = 12.0  # a run of this many seconds is its own warm-up


def megabytes(field):
    """This process's resident memory, now (VmRSS) or at its peak (VmHWM). Linux only."""
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def reset_peak():
    """Start the peak again from the present memory, which is returned."""
    Path("/proc/self/clear_refs").write_text("5")
    return megabytes("VmRSS")


def main(side, name, output):
    kind, options = JOBS[name]
    prepare = SIDES[f"{side}_{kind}"]
    prepare(MAKERS[kind](**{key: TINY.get(key, value) for key, value in options.items()}))()
    job = MAKERS[kind](**options)

    before = reset_peak()
    run = prepare(job)
    began = time.perf_counter()
    answer = run()
    first = time.perf_counter() - began
    memory = megabytes("VmHWM") - before
    answer = run.summarise(answer) if hasattr(run, "summarise") else answer
    results = {
        f"result{i}": np.array(a, dtype=float).ravel()
        for i, a in enumerate(answer)
        if a is not None
    }
    del answer

    times = [first] if first > LONG else []
    deadline = time.perf_counter() + SECONDS * (not times)
    while not times or (len(times) < MOST_RUNS and time.perf_counter() < deadline):
        if not times or times[-1] > 0.05:
            gc.collect()
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start + getattr(run, "extra_seconds", 0.0))
    np.savez(output, seconds=np.median(times), memory=memory, **results)


if __name__ == "__main__":
    main(*sys.argv[1:])
