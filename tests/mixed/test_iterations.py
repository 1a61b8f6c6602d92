"""Iterations that creep, and ones that resume after the graph has changed."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize

import lenticulum as ln
import lenticulum_distributions as ld


def test_a_climb_that_runs_out_of_rounds_says_so():
    g = ln.FactorGraph()  # the top is so flat that each round gains almost nothing
    g.add(ln.Prior(ln.mix([ln.Normal(-1, 1), ln.Normal(1, 1)], [0.5, 0.500001])), g.variable("x"))
    with pytest.raises(ln.ConvergenceError, match="still rising") as raised:
        ln.most_probable(g, start={"x": 0.5})
    assert not raised.value.posterior.converged
    assert not ln.most_probable(g, max_sweeps=5).converged


def test_resuming_after_forgetting():
    g, counts = ln.FactorGraph(), np.random.default_rng(0).poisson(np.arange(1, 31))
    origin, x = g.variable("origin"), g.variable("x", shape=30)
    g.add(ln.Prior(ln.Normal(0, var=1)), origin)
    g.add(ln.LinearGaussian(1, var=0.1), origin, x[0])
    g.add(ln.LinearGaussian(1, var=0.1), x[:-1], x[1:])
    g.add(ln.Poisson(counts), x)
    before = ln.infer(g)
    g.forget(origin, x[:10])
    steps = []
    post = ln.infer(g, start=before, callback=lambda sweep: steps.append(sweep.step))
    assert steps[0] < 1e-4
    assert_allclose(post[x[10:]].mean, before[x[10:]].mean, atol=1e-5)


def test_a_message_to_a_precision_settles_under_vague_priors():
    def gap(precision):
        var = 1 / (1e-6 + precision)
        return 1e-6 + (var + (3e-6 * var) ** 2) / 2 - (1e-6 + 0.5) / precision

    prior = ld.Gamma(shape=1e-6, rate=1e-6)
    given = {"x": ln.Normal(0, var=1e6), "y": ln.DiracBelief(3.0), "precision": prior}
    belief = ln.combine(prior, ld.GaussianPrecision().message("precision", **given))
    assert_allclose(belief.mean, optimize.brentq(gap, 0.1, 10), rtol=1e-6)
