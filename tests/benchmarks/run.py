"""`make bench`: time Lenticulum beside its peers, after checking that their answers agree.

`make bench ARGS=grid` runs only the jobs whose names hold one of the given words.
`ARGS=scaling` runs the survey of scaling.py instead.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import convergence
import scaling
from catalogue import JOBS, MAKERS, merged
from jobs import DATA

# dynamax adds 1e-9 to every solve, and pyAgrum and PGMax hold their numbers in float32.
# The rating peers are timed as their users run them, which stops short of the fixed point.
AGREEMENT = {
    "pgmax": 1e-3,
    "ttt_settled": 1e-5,
    "ttt": 0.2,
    "kickscore": 0.2,
    "stonesoup": 0.1,
    "particles": 2e-3,
    "bayespy": 0.03,
    "bayespy_settled": 1e-4,
    "scipy": 1e-3,
    **merged("AGREEMENT"),
}
DEFAULT_AGREEMENT = 1e-6
# Peers conflict with one another, so these get an environment each. dynamax is fastest on this jax.
ENVIRONMENTS = {
    "dynamax": ["dynamax==1.0.3", "jax==0.4.30"],
    "gtsam": ["gtsam==4.3.0"],
    **{side: ["pyagrum"] for side in ("lazy", "shenoy", "pyagrum")},
    **{side: ["filterpy"] for side in ("filterpy", "imm", "kalman")},
    "particles": ["particles==0.4", "numpy<2"],
    **{side: ["bayespy"] for side in ("bayespy", "bayespy_settled")},
    "stonesoup": ["stonesoup"],
    "pgmpy": ["pgmpy==1.1.2"],
    "hmmlearn": ["hmmlearn"],
    "ldpc": ["ldpc"],
    **{side: ["trueskillthroughtime", "numpy"] for side in ("ttt", "ttt_settled")},
    "kickscore": ["kickscore", "scipy"],
    "pgmax": ["jax==0.6.2", "numba", "scipy", "absl-py"],
    **merged("ENVIRONMENTS"),
}
PEERS = {
    "grid": ["gtsam", "splu"],
    "walk": ["gtsam"],
    "varied_walk": ["gtsam"],
    "reading": ["pyagrum"],
    "hmm": ["hmmlearn", "dynamax"],
    "viterbi": ["hmmlearn", "dynamax"],
    "mrf": ["pgmax"],
    "ldpc": ["ldpc"],
    "settled": ["ttt_settled"],
    "football": ["ttt", "kickscore"],
    "history": [],
    "mixture": ["stonesoup"],
    "swinging": ["filterpy"],
    "turning": ["filterpy"],
    "manoeuvres": ["imm", "kalman"],
    "outliers": ["imm", "kalman"],
    "volatility": ["particles"],
    "cloud": ["scipy"],
    "short_walk": ["bayespy_settled"],
    "noisy_walk": ["bayespy"],
    "reach": ["scipy"],
    **merged("PEERS"),
}
GAUSSIAN = """
import lenticulum as ln
g = ln.FactorGraph()
x = g.variable("x", ln.Real(2), shape=9)
g.add(ln.Prior(ln.Gaussian([0, 0], 1)), x)
g.add(ln.LinearGaussian(1, var=1), x[:-1], x[1:])
g.add(ln.LinearGaussian(1, var=1), x[0], x[8])
assert ln.infer(g)[x].var.min() > 0
"""
DISCRETE = """
import lenticulum as ln
g = ln.FactorGraph()
x = g.variable("x", ln.Discrete(2), shape=3)
g.add(ln.Table([[2, 1], [1, 3]]), x, x[[1, 2, 0]])
assert ln.infer(g)[x].p.min() > 0.5
"""


def peers_of(name):
    kind, options = JOBS[name]
    if kind == "network":  # pyAgrum's two engines; they cannot read child, and take 30 s on munin1
        return {"munin1": ["pgmpy"], "child": ["pgmpy"], "water": ["lazy", "pgmpy"]}.get(
            options["name"], ["lazy", "shenoy"]
        )
    if kind != "smoother":
        return PEERS[kind]
    plain = not (options.get("varying") or options.get("series"))
    return ["dynamax", "statsmodels"] if plain else ["statsmodels"]


def measure(side, name):
    command, uv, environment = [sys.executable], os.environ.get("UV", "uv"), dict(os.environ)
    if side in ENVIRONMENTS:
        needs = [word for package in ENVIRONMENTS[side] for word in ("--with", package)]
        command = [
            uv,
            "run",
            "--quiet",
            "--isolated",
            "--no-project",
            "--python",
            "3.11",
            *needs,
            "python",
        ]
    with tempfile.TemporaryDirectory() as folder:
        if side == "pgmax":  # its declared dependencies include TensorFlow, which it does not use
            install = [
                uv,
                "pip",
                "install",
                "--quiet",
                "--no-deps",
                "--target",
                folder,
                "pgmax==0.6.1",
            ]
            subprocess.run(install, check=True)
            environment["PYTHONPATH"] = folder
        output = Path(folder, "result.npz")
        command += [Path(__file__).with_name("worker.py"), side, name, output]
        subprocess.run(command, check=True, env=environment)
        with np.load(output) as result:
            return dict(result)


def disagreement(ours, theirs):
    """The largest difference in any result that both give, relative to that result's size."""
    shared = (ours.keys() & theirs.keys()) - {"seconds", "memory"}
    return np.max([np.abs(ours[k] - theirs[k]).max() / np.abs(theirs[k]).max() for k in shared])


def score(name, result):
    """A tracker's error, and the share of true coordinates within its 95% intervals."""
    kind, options = JOBS[name]
    errors = result["result0"] - MAKERS[kind](**options).truth.ravel()
    return np.sqrt(np.mean(errors**2)), np.mean(errors**2 < 1.96**2 * result["result1"])


def compare_trackers(name):
    """Different estimators cannot agree, so ours must be no more than 1% worse than any."""
    results = {side: measure(side, name) for side in ["lenticulum", *peers_of(name)]}
    for side, result in results.items():
        figures = f"{result['seconds']:10.4g}{result['memory']:9.0f}"
        ratio, (error, covered) = (
            result["seconds"] / results["lenticulum"]["seconds"],
            score(name, result),
        )
        print(f"{name:28}{side:13}{figures}{ratio:8.1f}x  error {error:.3f}, {covered:.1%} covered")
    errors = [score(name, result)[0] for result in results.values()]
    return errors[0] < 1.01 * min(errors)


def compare(name):
    if name.startswith("track"):
        return compare_trackers(name)
    ours = measure("lenticulum", name)
    print(f"{name:28}{'lenticulum':13}{ours['seconds']:10.4g}{ours['memory']:9.0f}", flush=True)
    agreed = True
    for peer in peers_of(name):
        theirs = measure(peer, name)
        error = disagreement(ours, theirs)
        if not error < AGREEMENT.get(JOBS[name][0], AGREEMENT.get(peer, DEFAULT_AGREEMENT)):
            print(f"{'':28}{peer:13}DISAGREES by {error:.2g}")
            agreed = False
            continue
        figures = f"{theirs['seconds']:10.4g}{theirs['memory']:9.0f}"
        ratio = theirs["seconds"] / ours["seconds"]
        print(f"{'':28}{peer:13}{figures}{ratio:8.1f}x{error:11.0e}", flush=True)
    return agreed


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

    for graph, code in [("Gaussian", GAUSSIAN), ("discrete", DISCRETE)]:
        with tempfile.TemporaryDirectory() as cache:
            print(f"{f'first solve ever, {graph}':41}{seconds(code, cache):10.3g}")
            print(f"{f'first solve in a later process, {graph}':41}{seconds(code, cache, 5):10.3g}")
    print(f"{'import':41}{seconds('import lenticulum', '', 5):10.3g}")


if __name__ == "__main__":
    words, agreed = sys.argv[1:] or [""], True
    if words[0] == "scaling":
        sys.exit(0 if scaling.report(words[1:]) else "some cases fail or grow too fast")
    print(f"{'job':28}{'side':13}{'seconds':>10}{'peak MB':>9}{'ratio':>9}{'differ by':>11}")
    for name in JOBS:
        if not any(word in name for word in words):
            continue
        if (
            "name" in JOBS[name][1] or JOBS[name][0] in ("football", "volatility")
        ) and not DATA.is_dir():
            print(f"{name:28}skipped: ../shared/data is not there")
        else:
            agreed &= compare(name)
    if any(word in "start-up" for word in words):
        start_up()
    if any(word in "convergence" for word in words):
        convergence.report()
    sys.exit(0 if agreed else "some answers disagree")
