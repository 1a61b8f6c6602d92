"""Separate graphs in threads, in other processes, and on a Dask cluster."""

import multiprocessing
import os
import re
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lenticulum as ln
from support.routes import ROUTES, numbers, walk


def solved(route):
    build, options, _ = ROUTES[route]
    return numbers(ln.infer(build(), **options)["x"])


@pytest.fixture
def restless_threads():
    usual = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(usual)


def test_every_route_gives_the_same_numbers_in_threads(restless_threads):
    expected = {route: solved(route) for route in ROUTES}
    routes = [route for route in ROUTES for _ in range(2)]
    with ThreadPoolExecutor(4) as pool:
        for route, found in zip(routes, pool.map(solved, routes), strict=True):
            assert_array_equal(found, expected[route])


def test_threads_that_ask_for_a_new_space_get_the_same_one(restless_threads):
    with ThreadPoolExecutor(4) as pool:
        spaces = pool.map(lambda _: list(map(ln.Real, range(1000, 30_000))), range(4))
    assert all(len(set(same)) == 1 for same in zip(*spaces, strict=True))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_results_and_errors_come_back_from_a_fork():
    g, impossible = walk(), walk()
    expected = ln.infer(g)["x"].mean
    impossible.add(ln.Equal(), impossible["y"][0], impossible["y"][1])
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        assert_array_equal(pool.submit(ln.infer, g).result(60)[g["x"]].mean, expected)
        with pytest.raises(ln.ContradictionError, match=r"y\[0\]"):
            pool.submit(ln.infer, impossible).result(60)
        theirs, ours = pool.submit(walk).result(60), walk()
    with pytest.raises(ValueError, match="another graph"):
        ln.infer(theirs)[ours["x"]]


def kalman_filter(readings):
    mean, var = 0.0, 100 - 0.5
    for reading in readings:
        gain = (var + 0.5) / (var + 0.5 + 2)
        mean, var = mean + gain * (reading - mean), (1 - gain) * (var + 0.5)
    return mean, var


def test_the_dask_how_to_on_a_cluster_of_spawned_workers():
    page = (Path(__file__).parents[2] / "docs/parallel.md").read_text("utf-8")
    found = {"__name__": "__main__"}
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], found)
    expected = np.array([kalman_filter(readings) for readings in found["series"]])
    assert_allclose([(level.mean, level.var) for level in found["levels"]], expected)
    assert_allclose(found["post"][found["g"]["level"]].mean[-1], expected[0, 0])
