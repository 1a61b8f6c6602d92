"""Plain message passing."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import lenticulum as ln
from mycelium.convergence import Progress
from support import oracle


@pytest.mark.parametrize("seed", range(40))
def test_trees_agree_with_the_oracle_bethe_included(seed):
    spec = oracle.random_spec(seed, tree=True)
    units = 10 ** np.random.default_rng(seed).uniform(-9, 9, sum(spec.dims)) if seed % 2 else None
    g, xs = spec.build(units)
    post = ln.infer(g, schedule=ln.TreeSchedule(), exact=True)
    oracle.assert_agrees(post, xs, spec, oracle.solve(spec), units)


def test_terms_by_factor_sum_to_the_total():
    g = ln.FactorGraph()
    x, y = g.variable("x", shape=(2, 3)), g.variable("y", shape=(2, 3))
    prior = g.add(ln.Prior(ln.Gaussian(0, 1)), x[0, 0])
    g.add(ln.Equal(), x[0, 0], x[1, 0])
    steps = g.add(ln.LinearGaussian(1, var=1), x[:, :-1], x[:, 1:])
    g.add(ln.LinearGaussian(1, var=1), x, y)
    g.observe(y, np.arange(6.0).reshape(2, 3))
    post = ln.propagate(g)
    terms = ln.bethe_free_energy(post, by_factor=True)
    assert (terms[prior].shape, terms[steps].shape) == ((), (2, 2))
    assert_allclose(sum(t.sum() for t in terms.values()), ln.bethe_free_energy(ln.infer(g)))


def test_a_star_with_many_leaves():
    g = ln.FactorGraph()
    hub, leaves = g.variable("hub"), g.variable("leaves", shape=20_001)
    g.add(ln.LinearGaussian(1, var=1), hub, leaves)
    g.add(ln.Prior(ln.Normal(np.linspace(0, 2, 20_001), var=1)), leaves)
    post = ln.propagate(g)
    assert_allclose([post[hub].mean, post[hub].var], [1, 2 / 20_001])
    assert_allclose(post[leaves].var, ln.infer(g)[leaves].var)


def test_tol_bounds_the_distance_to_the_fixed_point_and_not_the_step():
    g = ln.FactorGraph()
    x = g.variable("x", shape=4)
    g.add(ln.Prior(ln.Normal([1e3, 0, 0, 0], var=1)), x)
    g.add(ln.LinearGaussian(1, var=0.01), x, x[[1, 2, 3, 0]])
    post = ln.infer(g, schedule=ln.FloodingSchedule(damping=0.3), tol=1e-2)
    assert (np.abs(post[x].mean - ln.infer(g)[x].mean) < 1e-2 * post[x].std).all()
    stopped = ln.infer(g, schedule=ln.FloodingSchedule(), max_sweeps=5, tol=0)
    assert (stopped.sweeps, stopped.converged) == (5, False)


def test_small_steps_that_barely_shrink_are_not_convergence():
    progress = Progress(tol=1e-3, max_sweeps=None)
    for sweep in range(50):
        progress.record(1e-4 * 0.999**sweep)
    assert not progress.converged


def test_samples_pass_through_a_tree_and_mark_it_approximate():
    g = ln.FactorGraph()
    x, y = g.variable("x", shape=2), g.variable("y")
    g.add(ln.Prior(ln.SampleBelief(np.random.default_rng(0).normal(size=50_000))), x[0])
    g.add(ln.LinearGaussian(1, var=1), x[0], x[1])
    g.add(ln.LinearGaussian(1, var=1), x[1], y)
    g.observe(y, 3)
    post = ln.infer(g)
    assert isinstance(post[x], ln.SampleBelief)
    assert not post.exact
    assert_allclose([post[x].mean, post[x].var], [[1, 2], [2 / 3, 2 / 3]], atol=0.03)
    assert_allclose(post.log_evidence, stats.norm.logpdf(3, 0, 3**0.5), atol=0.03)
    assert ln.infer(g).log_evidence == post.log_evidence
    with pytest.raises(ln.NoRuleError, match="exact=True"):
        ln.infer(g, exact=True)


def test_a_missing_rule_names_the_variable():
    g = ln.FactorGraph()
    x = g.variable("x", shape=3)
    g.add(ln.Prior(ln.SampleBelief([0, 1])), x[[0, 1, 2, 1]])
    with pytest.raises(ln.NoRuleError, match=r"at x\[1\].*project"):
        ln.infer(g, schedule=ln.TreeSchedule())


def test_samples_that_would_collapse_along_a_chain_are_projected_instead():
    g = ln.FactorGraph()
    x = g.variable("x", shape=60)
    g.add(ln.Prior(ln.SampleBelief(np.random.default_rng(0).normal(size=1000))), x[0])
    g.add(ln.LinearGaussian(1, var=1), x[:-1], x[1:])
    g.add(ln.Prior(ln.Gaussian(0, 1)), x)
    assert_allclose(ln.infer(g)[x[-1]].var, (5**0.5 - 1) / 2)
    with pytest.raises(ln.ConvergenceError, match="collapsed"):
        ln.infer(g, schedule=ln.TreeSchedule())


def test_two_sample_priors_meet_in_a_reading_of_their_sum():
    g = ln.FactorGraph()
    x, z = g.variable("x", shape=2), g.variable("z")
    draws = np.random.default_rng(0).normal(size=(2, 20_000))
    g.add(ln.Prior(ln.SampleBelief(draws, space=ln.Real())), x)
    g.add(ln.LinearGaussian(1, 1, var=1), *x, z)
    g.observe(z, 1.5)
    assert_allclose([ln.infer(g)[x].mean, ln.infer(g)[x].var], [[0.5] * 2, [2 / 3] * 2], atol=0.03)
