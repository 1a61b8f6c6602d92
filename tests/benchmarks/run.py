"""`make bench`: time Lenticulum beside its peers, after checking that their answers agree.

`make bench ARGS=grid` runs only the jobs whose names hold one of the given words.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from jobs import JOBS

AGREEMENT = 1e-6  # dynamax adds 1e-9 to every solve
# Peers conflict with one another, so these get an environment each. dynamax is fastest on this jax.
ENVIRONMENTS = {"dynamax": ["dynamax==1.0.3", "jax==0.4.30"], "gtsam": ["gtsam==4.3.0"]}
FIRST_SOLVE = """
import lenticulum as ln
g = ln.FactorGraph()
x = g.variable("x", ln.Real(2), shape=9)
g.add(ln.Prior(ln.Gaussian([0, 0], 1)), x)
g.add(ln.LinearGaussian(1, var=1), x[:-1], x[1:])
{more}
assert ln.infer(g)[x].var.min() > 0
"""
LOOP = "g.add(ln.LinearGaussian(1, var=1), x[0], x[8])"


def peers_of(name):
    kind, options = JOBS[name]
    if kind != "smoother":
        return ["gtsam", "splu"] if kind == "grid" else ["gtsam"]
    plain = not (options.get("varying") or options.get("series"))
    return ["dynamax", "statsmodels"] if plain else ["statsmodels"]


def measure(side, name):
    command = [sys.executable]
    if side in ENVIRONMENTS:
        needs = [word for package in ENVIRONMENTS[side] for word in ("--with", package)]
        command = [os.environ.get("UV", "uv"), "run", "--quiet", "--isolated", "--no-project"]
        command += ["--python", "3.11", *needs, "python"]
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "result.npz")
        subprocess.run(
            [*command, Path(__file__).with_name("worker.py"), side, name, output], check=True
        )
        with np.load(output) as result:
            return dict(result)


def disagreement(ours, theirs):
    """The largest difference in any result that both give, relative to that result's size."""
    shared = {"means", "covs", "evidence"} & ours.keys() & theirs.keys()
    return np.max([np.abs(ours[k] - theirs[k]).max() / np.abs(theirs[k]).max() for k in shared])


def compare(name):
    ours = measure("lenticulum", name)
    print(f"{name:28}{'lenticulum':13}{ours['seconds']:10.4g}{ours['memory']:9.0f}", flush=True)
    for peer in peers_of(name):
        theirs = measure(peer, name)
        error = disagreement(ours, theirs)
        if not error < AGREEMENT:
            sys.exit(f"{name}: {peer} disagrees by {error:.2g}")
        figures = f"{theirs['seconds']:10.4g}{theirs['memory']:9.0f}"
        ratio = theirs["seconds"] / ours["seconds"]
        print(f"{'':28}{peer:13}{figures}{ratio:8.1f}x{error:11.0e}", flush=True)


def start_up():
    """Whole processes, the interpreter's own start included."""

    def seconds(code, cache, runs=1):
        times = []
        for _ in range(runs):
            start = time.perf_counter()
            environment = {**os.environ, "NUMBA_CACHE_DIR": cache}
            subprocess.run([sys.executable, "-c", code], check=True, env=environment)
            times.append(time.perf_counter() - start)
        return np.median(times)

    for graph, more in [("chain", ""), ("loop", LOOP)]:
        with tempfile.TemporaryDirectory() as cache:
            code = FIRST_SOLVE.format(more=more)
            print(f"{f'first solve ever, {graph}':41}{seconds(code, cache):10.3g}")
            print(f"{f'first solve of a later process, {graph}':41}{seconds(code, cache, 5):10.3g}")
    print(f"{'import':41}{seconds('import lenticulum', '', 5):10.3g}")


if __name__ == "__main__":
    words = sys.argv[1:] or [""]
    print(f"{'job':28}{'side':13}{'seconds':>10}{'peak MB':>9}{'ratio':>9}{'differ by':>11}")
    for name in JOBS:
        if any(word in name for word in words):
            compare(name)
    if any(word in "start-up" for word in words):
        start_up()
