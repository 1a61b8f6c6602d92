"""Ctrl-C ends a long run, and leaves the graph and the second thread fit for use."""

import signal
import subprocess
import sys
import threading
import time

import pytest

from lenticulum_core.threads import checkpoint, in_pieces, together

# Left alone, each of these stays in one kernel for minutes. Data then make the same graph easy.
GAUSSIAN = """
def build(n):
    g = ln.FactorGraph()
    x, y = g.variable("x", ln.Real(n), 2), g.variable("y", ln.Real(n))
    g.add(ln.Prior(ln.Gaussian(np.zeros(n), 1)), x)
    dense = ln.LinearGaussian(np.random.default_rng(0).normal(size=(n, n)), var=1)
    g.add(dense, x[np.arange(200) % 2], y)
    g.observe(y, np.ones(n))
    return g

def check(g):
    g.observe(g["x"], np.ones((2, large)))
    assert (ln.infer(g)["x"].mean == 1).all()

small, large = 2, 1500
"""
DISCRETE = """
def build(n):
    g = ln.FactorGraph()
    x, (first, second) = g.variable("x", ln.Discrete(50), 5), np.triu_indices(5, 1)
    g.add(ln.Table(1 + np.eye(50) / n), x[np.tile(first, n)], x[np.tile(second, n)])
    if n == 1:
        g.observe(x[:2], [0, 0])
    return g

def check(g):
    g.observe(g["x"][1:], [0, 0, 0, 0])
    assert abs(ln.infer(g)["x"].probs[0, 0] - 1 / (1 + 49 * (1 + 1 / large) ** (-4 * large))) < 1e-9

small, large = 1, 1000
"""
PROGRAM = """
import signal, threading
import numpy as np
import lenticulum as ln
from lenticulum_core.threads import together
signal.signal(signal.SIGINT, signal.default_int_handler)  # background jobs start without it
{model}
ln.infer(build(small))
g = build(large)
try:
    print("running", flush=True)
    together(lambda: ln.infer(g), lambda: ln.infer(g))
except KeyboardInterrupt:
    print("interrupted", flush=True)
threads = threading.active_count()
assert together(lambda: 1, lambda: 2) == (1, 2) and threading.active_count() == threads
check(g)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no SIGINT for one process")
@pytest.mark.parametrize("model", [GAUSSIAN, DISCRETE], ids=["Gaussian", "discrete"])
def test_ctrl_c_ends_kernels_on_both_threads(model):
    command = [sys.executable, "-c", PROGRAM.format(model=model)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as child:
        try:
            assert child.stdout.readline() == "running\n"
            time.sleep(0.7)
            child.send_signal(signal.SIGINT)
            assert child.wait(timeout=30) == 0
            assert child.stdout.read() == "interrupted\n"
        finally:
            child.kill()


def test_a_failure_ends_the_other_job_and_spares_the_next():
    started, ended = threading.Event(), []

    def endless():
        try:
            started.set()
            deadline = time.monotonic() + 30
            while time.monotonic() < deadline:
                checkpoint()
        except BaseException:
            ended.append(True)
            raise

    with pytest.raises(ZeroDivisionError):
        together(lambda: started.wait() / 0, endless)
    assert ended
    seen = []
    in_pieces(seen.append, 3, 10**9)
    assert sorted(piece.start for piece in seen) == [0, 1, 2]
