"""Every route on random discrete graphs, against the sum over all assignments."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import lenticulum as ln
from lenticulum.tables import chain, planning
from support.enumeration import random_case

SCHEDULES = [
    ln.TreeSchedule(),
    ln.FloodingSchedule(),
    ln.SequentialSchedule(),
    ln.ResidualSchedule(),
]


def check(case, infer):
    """The result, if the evidence is possible."""
    if case.log_evidence == -np.inf:
        with pytest.raises(ln.ContradictionError):
            infer(case.graph)
        return None
    result = infer(case.graph)
    if isinstance(result, ln.Assignment):
        best = case.logs[tuple(result[v] for v in case.variables)]
        assert_allclose([best, result.log_density], case.logs.max(), atol=1e-9)
    else:
        assert_allclose(result.log_evidence, case.log_evidence, atol=1e-9)
        for axis, variable in enumerate(case.variables):
            assert_allclose(result[variable].probs, case.marginal(axis), rtol=1e-8, atol=1e-300)
    assert result.exact
    return result


@pytest.mark.parametrize("seed", range(120))
def test_elimination(seed):
    case = random_case(seed, tree=seed % 3 == 0, spread=1e4 if seed % 4 == 0 else 1.0)
    check(case, ln.most_probable)
    if post := check(case, ln.infer):
        last, first = len(case.variables) - 1, 0
        joint = post.joint(case.variables[last], case.variables[first])
        assert_allclose(joint.probs, case.marginal(last, first), atol=1e-9)
        draws, counts = post.sample(seed, 4000), np.zeros(case.logs.shape)
        np.add.at(counts, tuple(draws[v] for v in case.variables), 1 / 4000)
        assert not counts[case.logs == -np.inf].any()
        assert_allclose(counts, case.marginal(*range(last + 1)), atol=0.035)


@pytest.mark.parametrize("seed", range(40))
def test_elimination_that_peels_leaves_first(seed, monkeypatch):
    monkeypatch.setattr(planning, "_WORTH_PEELING", 0)
    case = random_case(seed, tree=seed % 2 == 0)
    check(case, ln.most_probable)
    check(case, ln.infer)


@pytest.mark.parametrize("damping", [0.0, 0.3])
@pytest.mark.parametrize("solve", [ln.infer, ln.propagate])
def test_sequential_sweeps_around_hubs_match_a_plain_loop(solve, damping):
    rng, count = np.random.default_rng(0), 60
    ends = np.c_[rng.integers(2, size=count), rng.integers(12, size=count)]  # some are one node
    tables, messages = rng.uniform(0.2, 1, (count, 3, 3)), np.ones((count, 2, 3))
    g = ln.FactorGraph()
    x = g.variable("x", ln.Discrete(3), 12)
    g.add(ln.Table(tables, batch_dims=1), x[ends[:, 0]], x[ends[:, 1]])
    for turn in [*range(count)] * 2:
        first, second = (
            messages[ends == ends[turn, c]].prod(0) / messages[turn, c] for c in (0, 1)
        )
        new, old = np.array([tables[turn] @ second, first @ tables[turn]]), messages[turn]
        new /= new.sum(axis=1, keepdims=True)
        if solve is ln.infer:  # the compiled engine damps probabilities, and the plain one logs
            messages[turn] = (1 - damping) * new + damping * old
        else:
            messages[turn] = new ** (1 - damping) * old**damping
    beliefs = np.array([messages[ends == node].prod(axis=0) for node in range(12)])
    post = solve(g, schedule=ln.SequentialSchedule(damping), max_sweeps=2, tol=0)
    assert_allclose(post[x].probs, beliefs / beliefs.sum(axis=1, keepdims=True), rtol=1e-9)


@pytest.mark.parametrize("seed", range(40))
def test_messages_on_trees_compiled_and_plain(seed):
    case = random_case(seed, tree=True, spread=1e4 if seed % 4 == 0 else 1.0)
    check(case, ln.propagate)
    for schedule in SCHEDULES:
        check(case, lambda g, s=schedule: ln.infer(g, schedule=s, tol=0, max_sweeps=50))
    check(case, lambda g: ln.most_probable(g, schedule=ln.TreeSchedule()))


@pytest.mark.parametrize("seed", range(30))
def test_compiled_and_plain_messages_reach_one_fixed_point_on_loops(seed):
    case = random_case(seed, zeros=0.1 * (seed % 2))
    if case.log_evidence == -np.inf:
        return
    plain = ln.propagate(case.graph, ln.FloodingSchedule(damping=0.3), tol=1e-9, max_sweeps=150)
    for schedule in (ln.FloodingSchedule(damping=0.3), ln.ResidualSchedule()) * plain.converged:
        fast = ln.infer(case.graph, schedule=schedule, tol=1e-9)
        assert_allclose(fast.log_evidence, plain.log_evidence, atol=1e-6)
        for variable in case.variables:
            assert_allclose(fast[variable].probs, plain[variable].probs, atol=1e-6)


def test_unobserved_descendants_are_dropped_only_where_tables_are_normalised(monkeypatch):
    """Each leaf joins two of 30 roots, so together they would make one clique of all."""
    rng, (first, second) = np.random.default_rng(0), np.triu_indices(30, 1)
    priors, tables = rng.dirichlet([1] * 3, 30), rng.dirichlet([1] * 2, (len(first), 3, 3))

    def network(factor):
        g = ln.FactorGraph()
        roots, leaves = (
            g.variable("r", ln.Discrete(3), 30),
            g.variable("l", ln.Discrete(2), len(first)),
        )
        g.add(ln.Conditional(priors, batch_dims=1), roots)
        g.add(factor(tables, batch_dims=1), roots[first], roots[second], leaves)
        g.observe(leaves[-1], 1)
        return g

    post = ln.infer(network(ln.Conditional), exact=True)
    expected = np.einsum("na,nb,nabc->nc", priors[first], priors[second], tables)
    assert_allclose(post["l"].probs[second < 28], expected[second < 28])
    assert_allclose(post.log_evidence, np.log(expected[-1, 1]))
    assert_allclose(post.sample(0, 5000)["l"].mean(axis=0), post["l"].p, atol=0.04)
    monkeypatch.setattr(planning, "_MOST_TRIES", 2)
    with pytest.raises(ln.TooLargeError, match=r"iB"):
        ln.infer(network(ln.Table), exact=True)
    loopy = ln.infer(network(ln.Table))
    assert (loopy.exact, loopy.converged, loopy.method) == (False, True, "ResidualSchedule")


@pytest.mark.parametrize("states", [1, 2, 5, 18])
@pytest.mark.parametrize("form", ["readings", "gaps", "log-likelihoods", "changing", "sharp"])
def test_the_chain_route_agrees_with_general_elimination(states, form, monkeypatch):
    rng, steps, g = np.random.default_rng(states), 301, ln.FactorGraph()
    s = g.variable("s", ln.Discrete(states), steps)
    step = rng.random((steps - 1,) * (form == "changing") + (states, states)) + 0.01
    g.add(
        ln.Table(np.triu(step), batch_dims=step.ndim - 2)
        if states == 2
        else ln.Table(step, batch_dims=step.ndim - 2),
        s[:-1],
        s[1:],
    )
    g.add(ln.Prior(ln.CategoricalBelief(rng.random(states))), s[0])
    if form in ("readings", "gaps"):
        y = g.variable("y", ln.Discrete(["a", "b", "c"]), steps)
        g.add(ln.Table(rng.random((states, 3))), s, y)
        g.observe(y, rng.choice(np.array(["a", "b", "c", None])[: 3 + (form == "gaps")], steps))
        g.observe(s[200], states - 1)
    else:
        logs = rng.normal(size=(steps - 5, states)) * (1e3 if form == "sharp" else 1)
        g.add(ln.Table(log=logs, batch_dims=1), s[5:])
    fast, best = ln.infer(g), ln.most_probable(g)
    if form != "sharp" and states != 2:
        assert isinstance(fast.answers._solution(1), chain.ChainSolution)
    monkeypatch.setattr(chain, "_SHORTEST", 10**9)
    general = ln.infer(g)
    for name in g:
        assert_allclose(fast[name].probs, general[name].probs, atol=1e-10)
    assert_allclose(fast.log_evidence, general.log_evidence)
    assert_allclose(best.log_density, ln.most_probable(g).log_density)


def test_the_default_route_finds_a_fixed_point_that_damped_flooding_circles():
    rng, g = np.random.default_rng(0), ln.FactorGraph()
    x, signs = g.variable("x", ln.Discrete(2), (10, 10)), np.array([-1, 1])
    g.add(ln.Table(log=rng.uniform(-0.5, 0.5, (10, 10, 1)) * signs, batch_dims=2), x)
    for a, b in [(x[1:], x[:-1]), (x[:, 1:], x[:, :-1])]:
        g.add(
            ln.Table(
                log=rng.uniform(-2, 2, (*a.shape, 1, 1)) * np.outer(signs, signs), batch_dims=2
            ),
            a,
            b,
        )
    with pytest.raises(ln.ConvergenceError):
        ln.infer(g, schedule=ln.FloodingSchedule(damping=0.5))
    post = ln.infer(g, max_memory=1, tol=1e-9)
    assert not post.exact
    post.answers.send(post.answers.wiring.live, 0.0)
    assert post.answers.moves().max() < 1e-8
