"""Building graphs: indexing, gathering, snapshots, refusals and export."""

import pickle

import networkx as nx
import numpy as np
import pytest
from numpy.testing import assert_allclose

import lenticulum as ln


@pytest.fixture
def chain():
    g = ln.FactorGraph()
    x, y = g.variable("x", ln.Real(2), 4), g.variable("y", ln.Real(2), 4)
    g.add(ln.LinearGaussian(1, var=1), x[:-1], x[1:])
    g.add(ln.LinearGaussian(1, var=1), x=x, y=y)
    g.observe(y, np.arange(8.0).reshape(4, 2))
    return g, x, y


@pytest.mark.parametrize(
    "index",
    [
        1,
        -1,
        np.s_[::-1],
        np.s_[1:, ::2],
        np.s_[..., 0],
        [2, 2, 0],
        np.eye(3, 4) > 0,
        np.s_[:0],
        None,
    ],
)
def test_handles_index_like_arrays(index):
    g, values = ln.FactorGraph(), np.arange(12.0).reshape(3, 4)
    x, flat = g.variable("x", shape=(3, 4)), g.variable("flat", shape=12)
    g.add(ln.Prior(ln.Normal(values, var=1)), x)
    g.add(ln.Prior(ln.Normal(values.ravel(), var=1)), flat)
    post = ln.infer(g)
    assert_allclose(post[x[index]].mean, values[index], strict=True)
    assert_allclose(post[flat[::-1][2:9:3]].mean, [9.0, 6.0, 3.0])


def test_a_loop_gives_what_a_batch_gives():
    rng = np.random.default_rng(0)
    maps, roots = rng.normal(size=(2, 5, 2, 2))
    covs, offsets, means = roots @ roots.mT, rng.normal(size=(5, 2)), rng.normal(size=(6, 2))
    batch, loop = ln.FactorGraph(), ln.FactorGraph()
    x = batch.variable("x", ln.Real(2), 6)
    batch.add(ln.LinearGaussian(maps, offset=offsets, cov=covs), x[:-1], x[1:])
    batch.add(ln.Prior(ln.Gaussian(means, 2.0)), x)
    each = [loop.variable(f"x{t}", ln.Real(2)) for t in range(6)]
    for t in range(6):
        loop.add(ln.Prior(ln.Gaussian(means[t], 2.0)), each[t])
    for t in range(5):
        loop.add(ln.LinearGaussian(maps[t], offset=offsets[t], cov=covs[t]), *each[t : t + 2])
    assert len(loop.freeze().plates) == 2
    one, many = ln.infer(batch), ln.infer(loop)
    assert_allclose([many[v].cov for v in each], one[x].cov)
    assert_allclose(many.log_evidence, one.log_evidence)


def test_a_batch_of_factors_on_one_element_is_not_mistaken_for_a_single_factor():
    g = ln.FactorGraph()
    x = g.variable("x")
    g.add(ln.Prior(ln.Normal(0, var=1)), x)
    g.add(ln.Prior(ln.Normal([1, 2, 5], var=1)), x)
    assert_allclose(ln.infer(g)[x].mean, 2)


def test_a_long_loop_of_reused_and_new_factors_with_inference_along_the_way():
    g, readings = ln.FactorGraph(), [0.0] * 300 + list(range(500))
    x, zero = g.variable("x"), ln.Prior(ln.Normal(0.0, var=1.0))
    for count, reading in enumerate(readings, start=1):
        g.add(ln.Prior(ln.Normal(reading, var=1.0)) if count > 300 else zero, x)
        if count in (10, 301, 800):
            assert_allclose(ln.infer(g)[x].mean, np.mean(readings[:count]))
            assert_allclose(ln.infer(g)[x].var, 1 / count)


def test_repeated_indices_accumulate():
    g = ln.FactorGraph()
    x = g.variable("x", shape=2)
    g.add(ln.Prior(ln.Normal([1, 3, 5], var=1)), x[[0, 0, 1]])
    assert_allclose([ln.infer(g)[x].mean, ln.infer(g)[x].var], [[2, 5], [0.5, 1]])


def test_results_are_snapshots_and_arrays_are_copied(chain):
    g, x, y = chain
    data = np.array([[0, 1], [np.nan, np.nan], [2, 3], [4, 5]])
    g.observe(y, data)
    post, reference = ln.infer(g), ln.infer(g)[y].mean
    data[:] = 9
    assert_allclose(ln.infer(g)[y].mean, reference)
    g.observe(y[0], [7, 7])
    late = g.variable("late", ln.Real(2))
    g.add(ln.Equal(), x[0], late)
    assert_allclose(post["y"].mean, reference)
    assert ln.infer(g)[late].mean[0] > 4
    with pytest.raises(ValueError, match="declared after"):
        post[late]


@pytest.mark.parametrize(
    ("act", "error", "cause"),
    [
        (lambda g, x, y: g.observe(y, np.full((4, 2), np.inf)), ValueError, "infinite"),
        (lambda g, x, y: g.observe(y, np.zeros((2, 4))), ValueError, r"\(4, 2\) is needed"),
        (lambda g, x, y: g.observe(y[[0, 0]], np.eye(2)), ValueError, "two different"),
        (lambda g, x, y: g.add(ln.LinearGaussian(np.eye(3), var=1), x, y), ValueError, "x, y.*map"),
        (lambda g, x, y: g.add(ln.LinearGaussian(1, cov=[1, 2]), x, y), ValueError, "var="),
        (lambda g, x, y: g.add(ln.Equal(), x[:2], y), ValueError, "must broadcast"),
        (lambda g, x, y: g.add(ln.Equal(), x[:, None], y), ValueError, "equally many axes"),
        (lambda g, x, y: g.add(ln.Equal(), x), TypeError, "each channel"),
        (
            lambda g, x, y: g.add(ln.Equal(), x, ln.FactorGraph().variable("z")),
            ValueError,
            "another",
        ),
        (lambda g, x, y: g.add(ln.Gaussian(0, 1), x), TypeError, "Prior"),
        (lambda g, x, y: g.add(ln.Prior(ln.Gaussian(0, 1)), x), ValueError, r"Real\(1\)"),
        (lambda g, x, y: x[np.array([0, -1])], ValueError, "missing group"),
        (lambda g, x, y: x[4], IndexError, "x in Real"),
        (lambda g, x, y: g.variable("x"), ValueError, "already"),
        (lambda g, x, y: g.variable("z", shape=10**12), ValueError, "elements"),
    ],
)
def test_a_refusal_leaves_the_graph_as_it_was(chain, act, error, cause):
    g, x, y = chain
    before, description = ln.infer(g), repr(g)
    with pytest.raises(error, match=cause):
        act(g, x, y)
    assert repr(g) == description
    assert ln.infer(g).log_evidence == before.log_evidence


@pytest.mark.parametrize("schedule", [None, ln.TreeSchedule(), ln.SequentialSchedule()])
def test_empty_things(schedule):
    g = ln.FactorGraph()
    assert ln.infer(g, schedule=schedule).log_evidence == 0
    x = g.variable("x", ln.Real(2), 0)
    g.add(ln.LinearGaussian(1, var=1), x[:-1], x[1:])
    assert ln.infer(g, schedule=schedule)[x].cov.shape == (0, 2, 2)
    lone = g.variable("lone")
    with pytest.raises(ln.ImproperBeliefError, match="lone has no mean"):
        ln.infer(g, schedule=schedule)[lone].mean  # noqa: B018


def test_counting_numbers(chain):
    g, x, _ = chain
    assert ln.counting_number(g, x).tolist() == [-1, -2, -2, -1]
    assert ln.counting_number(g, "y").tolist() == [0, 0, 0, 0]


def test_export_to_networkx(chain):
    graph = chain[0].to_networkx()
    assert nx.is_tree(graph)
    assert len(graph) == 8 + 7
    assert graph.nodes["y", 2] == {
        "kind": "variable",
        "bipartite": 0,
        "label": "y[2]",
        "observed": True,
    }
    assert {(v, c) for _, v, c in graph.edges((0, 1), "channel")} == {
        (("x", 1), "x"),
        (("x", 2), "y"),
    }


def test_graphs_and_results_pickle(chain):
    g, x, _ = chain
    post = ln.infer(g)
    assert_allclose(ln.infer(pickle.loads(pickle.dumps(g)))["x"].mean, post[x].mean)
    assert_allclose(pickle.loads(pickle.dumps(post))["x"].mean, post[x].mean)
