"""Filtered and predicted beliefs, against the dense joint of each prefix and enumeration."""

import itertools

import numpy as np
import pytest
from scipy.stats import norm

import lenticulum as ln
from support import oracle
from support.chains import assert_state, random_chain


@pytest.mark.parametrize("seed", range(8))
def test_each_step_is_the_posterior_of_its_prefix(seed):
    chain = random_chain(seed)
    result = ln.filtered(*chain.graph())
    for t in range(chain.steps):
        assert_state(result.filtered[t], chain.spec(t + 1, t + 1), t)
        assert_state(result.predicted[t], chain.spec(t + 1, t), t)
    evidence = oracle.solve(chain.spec(chain.steps, chain.steps)).log_evidence
    np.testing.assert_allclose(result.log_evidence, np.nan if evidence is None else evidence)


def walks(data, *, as_priors=False):
    g = ln.FactorGraph()
    x = g.variable("x", shape=data.shape)
    g.add(ln.Prior(ln.Normal(0, 4)), x[..., 0])
    g.add(ln.LinearGaussian(1, var=0.5), x[..., :-1], x[..., 1:])
    if as_priors:
        g.add(ln.Prior(ln.Normal(data, 2.0)), x)
    else:
        g.add(ln.LinearGaussian(1, var=2.0), x, y := g.variable("y", shape=data.shape))
        g.observe(y, data)
    return g, x


@pytest.mark.parametrize("as_priors", [False, True])
def test_many_chains_are_each_filtered_alone(as_priors):
    data = np.random.default_rng(0).normal(size=(2, 3, 7))
    g, x = walks(data, as_priors=as_priors)
    together, alone = ln.filtered(g, x), ln.filtered(*walks(data[1, 2]))
    np.testing.assert_allclose(together.filtered.mean[1, 2], alone.filtered.mean)
    np.testing.assert_allclose(together.predicted.var[1, 2], alone.predicted.var)
    np.testing.assert_allclose(together.predicted.var[..., 0], 4)
    assert together.log_evidence == pytest.approx(ln.infer(g).log_evidence)


def test_inputs_observed_states_likelihoods_and_factors_added_in_a_loop():
    g = ln.FactorGraph()
    x, u = g.variable("x", ln.Real(2), 5), g.variable("u", ln.Real(2), 4)
    g.observe(u, np.arange(8.0).reshape(4, 2))
    g.add(ln.Prior(ln.Gaussian([0, 1], 9.0)), u)
    for t in range(4):
        g.add(ln.LinearGaussian([[1, 0.5], [0, 0.9]], 0.1, var=t + 1), x[t + 1], u[t], x[t])
    g.add(ln.Prior(ln.GaussianBelief([1.0, 1.0], np.ones((2, 2)))), x[1:])
    g.observe(x[2], [np.nan, 3.0])
    result, post = ln.filtered(g, "x"), ln.infer(g)
    np.testing.assert_allclose(result.filtered[2:].mean[-1], post[x[-1]].mean)
    np.testing.assert_allclose(result.filtered[-1].cov, post[x[-1]].cov)
    assert result.log_evidence == pytest.approx(post.log_evidence)
    with pytest.raises(ln.ImproperBeliefError, match="later steps"):
        _ = result.filtered.mean


@pytest.mark.parametrize("emission", ["table", "switch"])
def test_a_hidden_markov_model_against_enumeration(emission):
    rng, data = np.random.default_rng(1), np.array([1, 0, np.nan, 1, 1])
    start, moves, emits = (rng.dirichlet(np.ones(n), m) for n, m in [(3, ()), (3, 3), (2, 3)])
    g = ln.FactorGraph()
    s = g.variable("s", ln.Discrete(3), 5)
    g.add(ln.Prior(ln.CategoricalBelief(start)), s[0])
    g.add(ln.Table(moves.T), s[1:], s[:-1])
    if emission == "table":
        g.add(ln.Conditional(emits), s, g.variable("y", ln.Discrete(2), 5))
    else:
        emits = norm.pdf([0, 1], np.arange(3)[:, None])
        g.add(ln.Switch([ln.Prior(ln.Normal(k, 1)) for k in range(3)]), s, g.variable("y", shape=5))
    g.observe("y", data)

    def weights(t, readings):
        total = np.zeros(3)
        for path in itertools.product(range(3), repeat=t + 1):
            seen = [emits[path[k], int(y)] for k, y in enumerate(data[:readings]) if y == y]
            total[path[-1]] += start[path[0]] * moves[path[:-1], path[1:]].prod() * np.prod(seen)
        return total

    result = ln.filtered(g, s)
    for t in range(1, 5):
        for belief, own in (result.filtered, weights(t, t + 1)), (result.predicted, weights(t, t)):
            np.testing.assert_allclose(belief.probs[t], own / own.sum())
    np.testing.assert_allclose(result.predicted.probs[0], start)
    assert result.log_evidence == pytest.approx(np.log(weights(4, 5).sum()))


def test_what_is_not_a_chain_is_refused():
    g, x = walks(np.zeros(5))
    g.add(ln.LinearGaussian(1, var=1), x[0], x[3])
    with pytest.raises(ValueError, match=r"not a chain in x: LinearGaussian\(x\[0\], x\[3\]\)"):
        ln.filtered(g, x)
    g, x = walks(np.zeros(5))
    g.add(ln.LinearGaussian(1, var=1), g.variable("bias"), x)
    with pytest.raises(ValueError, match="bias is unobserved"):
        ln.filtered(g, x)
    g, x = walks(np.zeros(5))
    g.add(ln.Probit(), x, g.variable("label", ln.Discrete(2), 5))
    with pytest.raises(ln.NoRuleError, match="Probit"):
        ln.filtered(g, x)


def test_exact_readings_that_disagree_name_their_step():
    g = ln.FactorGraph()
    x = g.variable("x", shape=3)
    g.add(ln.LinearGaussian(1, offset=0.1, var=0), x[:-1], x[1:])
    g.observe(x, [0.1, np.nan, 0.3])
    assert np.isnan(ln.filtered(g, x).log_evidence)
    g.observe(x[2], 0.4)
    with pytest.raises(ln.ContradictionError, match=r"x\[2\]"):
        ln.filtered(g, x)
