"""Forgetting changes neither the other variables' posterior nor the evidence."""

import pickle

import numpy as np
import pytest
from scipy.stats import norm

import lenticulum as ln
from lenticulum_distributions import Gamma
from support import enumeration, oracle

WALK, READ = ln.LinearGaussian(1, var=0.5), ln.LinearGaussian(1, var=2.0)


def forget_some(g, variables, seed):
    """In two calls. Returns the numbers of the variables that remain."""
    order = np.random.default_rng(seed).permutation(len(variables))
    first, second, kept = np.array_split(order, 3)
    for part in first, second:
        g.forget(*(variables[v] for v in part))
    return kept


@pytest.mark.parametrize("seed", range(14))
def test_gaussian_graphs_against_the_dense_joint(seed):
    spec = oracle.random_spec(seed, tree=seed % 2)
    truth, (g, xs) = oracle.solve(spec), spec.build()
    kept = forget_some(g, xs, seed)
    post = ln.infer(g, exact=True)
    for v in kept:
        columns = np.array(spec.columns(v))
        assert ln.isproper(post[xs[v]]) == (not truth.free[columns].any())
        if ln.isproper(post[xs[v]]):
            oracle.assert_moments(post[xs[v]], truth, columns)
    if truth.log_evidence is None:
        with pytest.raises(ln.ImproperBeliefError):
            _ = post.log_evidence
    else:
        assert post.log_evidence == pytest.approx(truth.log_evidence)


@pytest.mark.parametrize("seed", range(30))
def test_discrete_graphs_against_enumeration(seed):
    case = enumeration.random_case(seed, zeros=0.05)
    if case.log_evidence == -np.inf:
        with pytest.raises(ln.ContradictionError):  # noqa: PT012
            forget_some(case.graph, case.variables, seed)
            _ = ln.infer(case.graph).log_evidence
        return
    kept = forget_some(case.graph, case.variables, seed)
    post = ln.infer(case.graph, exact=True)
    assert post.log_evidence == pytest.approx(case.log_evidence)
    for v in kept:
        np.testing.assert_allclose(post[case.variables[v]].probs, case.marginal(v), atol=1e-12)


def walks(data):
    g = ln.FactorGraph()
    x, y = g.variable("x", shape=data.shape), g.variable("y", shape=data.shape)
    g.add(WALK, x[..., :-1], x[..., 1:])
    g.add(READ, x, y)
    g.observe(y, data)
    return g, x, y


def assert_same(belief, other):
    np.testing.assert_allclose(belief.mean, other.mean, rtol=1e-9)
    np.testing.assert_allclose(belief.var, other.var, rtol=1e-9)


def test_long_prefixes_of_many_chains():
    data = np.random.default_rng(0).normal(size=(3, 2000))
    data[:, 5::7] = np.nan
    g, x, y = walks(data)
    before = ln.infer(g)
    g.forget(x[:, :-4], y[:, :-4])
    after = ln.infer(g)
    assert repr(g) == "<FactorGraph of 24 variables and 24 factors>"
    assert_same(after[x[:, -4:]], before[x[:, -4:]])
    assert after.log_evidence == pytest.approx(before.log_evidence, rel=1e-12)
    filtered = ln.filtered(g, x[:, -4:])
    assert_same(filtered.predicted, ln.filtered(*walks(data)[:2]).predicted[:, -4:])
    assert filtered.log_evidence == pytest.approx(before.log_evidence, rel=1e-12)
    assert ("x", 2, 1999) in g.to_networkx()


def test_a_fixed_lag_smoother_with_late_readings_stays_small():
    data, lag = np.random.default_rng(1).normal(size=60), 3
    g, xs, ys, sizes = ln.FactorGraph(), [], [], []
    for t in range(len(data)):
        xs.append(g.variable(f"x{t % 5}"))
        ys.append(g.variable(f"y{t % 5}"))
        g.add(READ, xs[t], ys[t])
        if t:
            g.add(WALK, xs[t - 1], xs[t])
            g.observe(ys[t - 1], data[t - 1])
        if t > lag:
            g.forget(xs[t - lag - 1], ys[t - lag - 1])
        sizes.append(len(pickle.dumps(g)))
    g.observe(ys[-1], data[-1])
    whole, x, _ = walks(data)
    post, truth = ln.infer(g), ln.infer(whole)
    assert_same(post[xs[-4]], truth[x[-4]])
    assert post.log_evidence == pytest.approx(truth.log_evidence)
    assert sizes[-1] < sizes[20] + 50


def test_readings_of_one_parameter_become_one_factor():
    g = ln.FactorGraph()
    mean = g.variable("mean")
    for value in range(20):
        g.add(READ, mean, y := g.variable("y"))
        g.observe(y, value)
        g.forget(y)
    assert repr(g) == "<FactorGraph of 1 variables and 1 factors>"
    assert_same(ln.infer(g)[mean], ln.Normal(9.5, 0.1))


def test_handles_results_and_names():
    g, x, y = walks(np.arange(4.0))
    before = ln.infer(g)
    g.forget(x[0])
    after = ln.infer(g)
    for use in (lambda: after[x], lambda: g.add(WALK, x[0], x[1]), lambda: g.forget(x[0])):
        with pytest.raises(ValueError, match=r"x\[0\] has been forgotten"):
            use()
    with pytest.raises(ValueError, match="can no longer change"):
        g.observe(y[0], 5.0)
    g.observe(y, [0.0, 1.0, 2.0, 7.0])
    g.forget(x[1:], "y")
    assert ln.infer(g).log_evidence == pytest.approx(
        ln.infer(walks(np.array([0, 1, 2, 7.0]))[0]).log_evidence
    )
    again = g.variable("x", shape=4)
    with pytest.raises(ValueError, match="declared after"):
        _ = before[again]
    assert_same(after[x[1:]], before[x][1:])


def test_a_contradiction_leaves_the_graph_as_it_was():
    g = ln.FactorGraph()
    x = g.variable("x", shape=3)
    g.add(ln.LinearGaussian(1, var=0), x[:-1], x[1:])
    g.observe(x, [1, np.nan, 2])
    with pytest.raises(ln.ContradictionError, match=r"cannot forget x\[1\]"):
        g.forget(x[1])
    g.observe(x[2], 1)
    assert ln.infer(g)[x[1]].mean == 1


def test_a_factor_without_a_fixed_site_is_projected():
    g = ln.FactorGraph()
    x, label = g.variable("x", shape=2), g.variable("label", ln.Discrete(2))
    g.add(ln.Prior(ln.Normal(1, 3)), x[0])
    g.add(WALK, x[0], x[1])
    g.add(ln.Probit(), x[0], label)
    g.observe(label, 1)
    g.forget(x[0], label)
    post, pull = ln.infer(g), norm.pdf(0.5) / norm.cdf(0.5)
    assert not post.exact
    assert post[x[1]].mean == pytest.approx(1 + 1.5 * pull)
    assert post.log_evidence == pytest.approx(norm.logcdf(0.5))
    with pytest.raises(ln.NoRuleError):
        ln.infer(g, exact=True)


def test_conjugate_sites():
    prior = Gamma(shape=2, rate=3)
    g = ln.FactorGraph()
    rate, other = (g.variable(name, prior.space) for name in ("rate", "other"))
    for variable in rate, other:
        g.add(ln.Prior(prior), variable)
    g.add(ln.Prior(Gamma(shape=1, rate=1)), rate)
    g.forget(rate)
    assert ln.infer(g).log_evidence == pytest.approx(np.log(9 / 16))


def test_too_many_neighbours_are_refused():
    g = ln.FactorGraph()
    hub = g.variable("hub")
    g.add(WALK, hub, g.variable("spokes", shape=2000))
    with pytest.raises(ln.TooLargeError, match="forgetting hub would join 2,000"):
        g.forget(hub)
