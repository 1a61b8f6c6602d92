"""What importing and first solving do in a fresh process."""

import multiprocessing
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import lenticulum as ln

# numba probes each cache folder with a temporary file, which root may create anywhere.
READ_ONLY = """
import tempfile

def refuse(*args, **kwargs):
    raise PermissionError("read-only file system")

tempfile.TemporaryFile = refuse
from lenticulum.gaussian.kernels.peeling import peel
assert peel.stats.cache_path is None
import lenticulum as ln
g = ln.FactorGraph()
g.add(ln.Prior(ln.Normal(3, var=1)), g.variable("x"))
assert ln.infer(g)["x"].mean == 3
"""


@pytest.mark.parametrize("package", ["lenticulum_core", "mycelium", "lenticulum"])
def test_importing_loads_nothing_heavy(package):
    code = f"import sys, {package}; print(*{{name.split('.')[0] for name in sys.modules}})"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert package in loaded
    assert not {"numba", "networkx", "scipy", "matplotlib", "pandas", "arviz"} & set(loaded)


def test_it_solves_where_no_cache_can_be_written():
    assert subprocess.run([sys.executable, "-c", READ_ONLY], check=False).returncode == 0


def long_walk(seed):
    g = ln.FactorGraph()
    x = g.variable("x", shape=50_000)
    g.add(ln.Prior(ln.Normal(np.random.default_rng(seed).normal(size=50_000), var=1)), x)
    g.add(ln.LinearGaussian(1, var=1), x[:-1], x[1:])
    return ln.infer(g).log_evidence


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_the_second_thread_is_safe_under_threads_and_forks():
    expected = list(map(long_walk, range(6)))
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(long_walk, range(6))) == expected
    if "fork" in multiprocessing.get_all_start_methods():
        with multiprocessing.get_context("fork").Pool(1) as pool:
            assert pool.apply_async(long_walk, (0,)).get(timeout=60) == expected[0]
