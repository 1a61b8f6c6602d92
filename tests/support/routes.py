"""A small graph for each route through ``infer``. Each has a variable "x"."""

import numpy as np

import lenticulum as ln
import lenticulum_distributions as ld


def walk(size=6, seed=0):
    g = ln.FactorGraph()
    x, y = g.variable("x", shape=size), g.variable("y", shape=size)
    g.add(ln.Prior(ln.Normal(0, var=4)), x[0])
    g.add(ln.LinearGaussian(1, var=0.3), x[:-1], x[1:])
    g.add(ln.LinearGaussian(1, var=np.linspace(0.5, 1, size)), x, y)
    data = np.random.default_rng(seed).normal(size=size)
    data[2] = np.nan
    g.observe(y, data)
    return g


def ring(closed=True):
    g, rng = ln.FactorGraph(), np.random.default_rng(1)
    x = g.variable("x", ln.Discrete(["off", "on"]), shape=5)
    g.add(ln.Table(rng.random((5, 2)), batch_dims=1), x)
    for i in range(4 + closed):
        g.add(ln.Table(1 + rng.random((2, 2))), x[i], x[(i + 1) % 5])
    seen = g.variable("seen", ln.Discrete([1, "two"]), shape=2)
    g.add(ln.Conditional([[0.9, 0.1], [0.3, 0.7]]), x[:2], seen)
    g.observe(seen, [1, "two"])
    return g


def outliers(size):
    g = ln.FactorGraph()
    x, y = g.variable("x", shape=size), g.variable("y", shape=size)
    wild = g.variable("wild", ln.Discrete(2), shape=size)
    g.add(ln.Prior(ln.Normal(0, var=4)), x[0])
    g.add(ln.LinearGaussian(1, var=0.1), x[:-1], x[1:])
    g.add(ln.Prior(ln.BernoulliBelief(0.1)), wild)
    g.add(ln.Switch([ln.LinearGaussian(1, var=0.2), ln.LinearGaussian(1, var=100)]), wild, x, y)
    g.observe(y, np.where(np.arange(size) == 2, 9.0, 0.1))
    return g


def regimes():
    g = ln.FactorGraph()
    x, y = g.variable("x", shape=14), g.variable("y", shape=14)
    s = g.variable("s", ln.Discrete(2), shape=14)
    g.add(ln.Prior(ln.Normal(0, var=1)), x[0])
    g.add(ln.Conditional([[0.9, 0.1], [0.2, 0.8]]), s[:-1], s[1:])
    g.add(ln.Switch([ln.LinearGaussian(1, var=v) for v in (0.1, 4)]), s[1:], x[:-1], x[1:])
    g.add(ln.LinearGaussian(1, var=0.5), x, y)
    g.observe(y, np.where(np.arange(14) < 7, 0.0, 4.0))
    return g


def poses():
    g = ln.FactorGraph()
    x = g.variable("x", ln.SE2(), shape=4)
    g.add(ln.PosePrior([0, 0, 0], var=0.01), x[0])
    g.add(ln.RelativePose([5, 0, 1.5], var=[0.04, 0.01, 0.001]), x, x[[1, 2, 3, 0]])
    return g


def with_factor(factor):
    g = walk()
    g.add(factor, g["x"][3])
    return g


def curved():
    g = walk()
    g.add(ln.Function(np.tanh, var=0.1), g["x"][1], g.variable("z"))
    g.observe("z", 0.3)
    return g


def conjugate():
    g = walk()
    precision = g.variable("precision", ld.Positive())
    g.add(ln.Prior(ld.Gamma(shape=2, rate=1)), precision)
    g.add(ld.GaussianPrecision(), g["x"][:-1], g["x"][1:], precision)
    return g


def forgetful():
    g = walk()
    g.forget(g["y"][:2])
    g.add(ln.LinearGaussian(2, var=1), g["x"][0], old := g.variable("old"))
    g.add(ln.LinearGaussian(1, var=1), old, g["x"][4])
    g.forget(old)
    return g


PARTICLES = ln.SampleBelief(np.random.default_rng(2).normal(size=300))

# name: (the graph, infer's options, the method that it should report)
ROUTES = {
    "gaussian": (walk, {}, "elimination"),
    "tables": (ring, {}, "elimination"),
    "table chain": (lambda: ring(closed=False), {}, "elimination"),
    "tree": (walk, {"schedule": ln.TreeSchedule()}, "TreeSchedule"),
    "flooding": (ring, {"schedule": ln.FloodingSchedule()}, "FloodingSchedule"),
    "residual": (ring, {"schedule": ln.ResidualSchedule()}, "ResidualSchedule"),
    "sequential": (walk, {"schedule": ln.SequentialSchedule()}, "SequentialSchedule"),
    "enumeration": (lambda: outliers(3), {}, "enumeration"),
    "merging": (regimes, {}, "merging"),
    "descent": (poses, {}, "descent"),
    "expectation": (lambda: with_factor(ln.Sign(+1)), {}, "elimination"),
    "particles": (lambda: with_factor(ln.Prior(PARTICLES)), {}, "TreeSchedule"),
    "linearised": (curved, {}, "elimination"),
    "conjugate": (conjugate, {}, "elimination"),
    "forgetful": (forgetful, {}, "elimination"),
}


def numbers(belief):
    """What two beliefs must agree in."""
    if isinstance(belief.space, ln.Discrete):
        return belief.probs
    return np.concatenate([belief.mean.ravel(), belief.cov.ravel()])
