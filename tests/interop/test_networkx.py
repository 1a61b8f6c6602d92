"""networkx graphs, coming back and coming in."""

import itertools

import networkx as nx
import numpy as np
import pytest
from numpy.testing import assert_allclose

import lenticulum as ln
from support.routes import ROUTES, numbers, walk

from_networkx = ln.FactorGraph.from_networkx


@pytest.mark.parametrize("route", ROUTES)
def test_a_round_trip_keeps_the_posterior_and_the_batches(route):
    build, options, method = ROUTES[route]
    g = build()
    back = from_networkx(g.to_networkx(complete=True).copy())
    before, after = ln.infer(g, **options), ln.infer(back, **options)
    assert (list(back), after.method, after.exact) == (list(g), method, before.exact)
    assert_allclose(numbers(after["x"]), numbers(before["x"]), atol=1e-9)
    assert_allclose(after.log_evidence, before.log_evidence)
    assert len(back.freeze().plates) == len(g.freeze().plates)


def test_an_export_can_be_edited():
    g = walk()
    network = g.to_networkx(complete=True)
    network.nodes["y", 0]["value"] = 4.0
    network.remove_nodes_from([*network["y", 5], ("y", 5)])
    g.observe(g["y"][[0, 5]], [4.0, np.nan])
    back = from_networkx(network)
    assert_allclose(ln.infer(back).log_evidence, ln.infer(g).log_evidence)
    assert_allclose(ln.infer(back)["x"].mean, ln.infer(g)["x"].mean)
    network.remove_node(("x", 1))
    with pytest.raises(ValueError, match="meets no variable"):
        from_networkx(network)
    with pytest.raises(ValueError, match="complete=True"):
        from_networkx(g.to_networkx())


def test_weights_become_one_batch_that_solves_the_laplacian():
    network = nx.relabel_nodes(nx.karate_club_graph(), lambda node: f"n{node * 7 % 34}")
    guesses = {"n3": 1.0, "n20": -2.0}
    nx.set_node_attributes(network, guesses, "guess")
    g = from_networkx(
        network,
        edges=lambda weight: ln.LinearGaussian(1, var=1 / weight),
        nodes=lambda guess, var=0.5: ln.Prior(ln.Normal(guess, var=var)),
    )
    assert len(g.freeze().plates) == 2
    precision = nx.laplacian_matrix(network).toarray() + np.diag(
        [2 * (n in guesses) for n in network]
    )
    expected = np.linalg.solve(precision, [2 * guesses.get(node, 0) for node in network])
    assert_allclose(ln.infer(g)["x"].mean, expected)


@pytest.mark.parametrize("shared", [True, False])
def test_tables_on_directed_edges_against_enumeration(shared):
    network, rng = nx.DiGraph([(2, 0), (0, 1), (1, 2), (3, 1)]), np.random.default_rng(0)
    tables = {
        edge: np.array([[3, 1], [2, 5]]) if shared else rng.random((2, 2)) for edge in network.edges
    }
    nx.set_edge_attributes(network, {edge: ln.Table(t) for edge, t in tables.items()}, "factor")
    network.nodes[3]["seen"] = "on"
    rule = ln.Table(tables[2, 0]) if shared else "factor"
    g = from_networkx(network, ln.Discrete(["off", "on"]), edges=rule, observed="seen", name="s")
    states = np.array([(*own, 1) for own in itertools.product((0, 1), repeat=3)])
    weights = np.prod([t[states[:, u], states[:, v]] for (u, v), t in tables.items()], axis=0)
    assert_allclose(ln.infer(g)["s"].probs[:, 1], (weights @ states / weights.sum())[list(network)])
    assert len(g.freeze().plates) == 1


def test_missing_attributes_are_named():
    network = nx.path_graph(3)
    with pytest.raises(ValueError, match=r"edge \(0, 1\) has no attribute 'wieght'"):
        from_networkx(network, edges=lambda wieght: ln.Equal())
    with pytest.raises(ValueError, match="no node has the attribute 'seen'"):
        from_networkx(network, observed="seen")
    with pytest.raises(TypeError, match="networkx graph"):
        from_networkx([(0, 1)], ln.Real())
