"""Graphs of awkward shapes, Gaussian and discrete, under every way of solving them.

A case is (prepare, tiny size, usual size), and ``prepare(size)`` returns the job to time.
"""

from functools import partial

import numpy as np

import lenticulum as ln


class Gaussians:
    space = ln.Real()

    def local(self, rng, *shape):
        return ln.Prior(ln.Normal(rng.normal(size=shape), var=rng.uniform(0.5, 2, shape)))

    def link(self, rng, *shape):
        return ln.LinearGaussian(0.8, var=rng.uniform(0.5, 2, shape))

    def sized(self, size):
        return ln.Real(size)

    def between(self, rng, first, second):
        return ln.LinearGaussian(rng.normal(size=(second, first)) / first, var=1.0)

    def start(self, rng, size):
        return ln.Prior(ln.Gaussian(rng.normal(size=size), 1.0))


class Tables:
    space = ln.Discrete(3)

    def local(self, rng, *shape):
        return ln.Table(rng.uniform(0.1, 1, (*shape, 3)), batch_dims=len(shape))

    def link(self, rng, *shape):
        return ln.Table(rng.uniform(0.1, 1, (*shape, 3, 3)), batch_dims=len(shape))

    def sized(self, size):
        return ln.Discrete(size + 1)

    def between(self, rng, first, second):
        return ln.Table(rng.uniform(0.1, 1, (first + 1, second + 1)))

    def start(self, rng, size):
        return ln.Table(rng.uniform(0.1, 1, size + 1))


def linked(ends):
    """The shape whose links are ``ends(n, rng)``, with a factor on every variable too."""

    def build(family, n, rng):
        g = ln.FactorGraph()
        x = g.variable("x", family.space, n)
        first, second = ends(n, rng)
        g.add(family.local(rng, n), x)
        g.add(family.link(rng, len(second)), x[first], x[second])
        return g

    return build


def star(n, rng):
    return np.zeros(n - 1, int), np.arange(1, n)


def deep_tree(n, rng):
    """Each node hangs from one of the five before it, and the numbers are shuffled."""
    children, names = np.arange(1, n), rng.permutation(n)
    return names[np.maximum(children - rng.integers(1, 6, n - 1), 0)], names[children]


def bushy_tree(n, rng):
    return rng.integers(np.arange(1, n)), np.arange(1, n)


def triangles(n, rng):
    corners = np.arange(n - n % 3).reshape(-1, 3)
    return corners.ravel(), np.roll(corners, 1, axis=1).ravel()


def wheel(n, rng):
    rim = np.arange(1, n)
    return np.r_[0 * rim, rim], np.r_[rim, np.roll(rim, 1)]


def two_hubs(n, rng):
    return np.repeat([0, 1], n - 2), np.tile(np.arange(2, n), 2)


def strip(n, rng):
    cells = np.arange(n - n % 4).reshape(-1, 4)
    return np.r_[cells[:-1].flat, cells[:, :-1].flat], np.r_[cells[1:].flat, cells[:, 1:].flat]


def parallel(n, rng):
    """All the links join one pair."""
    return np.zeros(n, int), np.ones(n, int)


def separate(family, n, rng):
    """A tree whose every variable and factor is a call of its own."""
    g = ln.FactorGraph()
    nodes = [g.variable(f"x{i}", family.space) for i in range(n)]
    for i, node in enumerate(nodes):
        g.add(family.local(rng), node)
        if i:
            g.add(family.link(rng), nodes[rng.integers(i)], node)
    return g


def small_arrays(family, n, rng):
    """Many arrays of four, each joined to an earlier one by a batch of its own."""
    g = ln.FactorGraph()
    arrays = [g.variable(f"x{i}", family.space, 4) for i in range(n // 4)]
    for i, array in enumerate(arrays):
        g.add(family.local(rng, 4), array)
        if i:
            g.add(family.link(rng, 4), arrays[rng.integers(i)], array)
    return g


def mixed_sizes(family, n, rng):
    g, sizes = ln.FactorGraph(), rng.integers(1, 7, n).tolist()
    nodes = [g.variable(f"x{i}", family.sized(size)) for i, size in enumerate(sizes)]
    g.add(family.start(rng, sizes[0]), nodes[0])
    for i in range(1, n):
        parent = rng.integers(i)
        g.add(family.between(rng, sizes[parent], sizes[i]), nodes[parent], nodes[i])
    return g


def wide_chain(family, n, rng):
    g = ln.FactorGraph()
    x = g.variable("x", family.sized(100), n)
    g.add(family.start(rng, 100), x)
    g.add(family.between(rng, 100, 100), x[:-1], x[1:])
    return g


def marginals(g):
    post = ln.infer(g)
    beliefs = (post[name] for name in g)
    return [b.probs if isinstance(b.space, ln.Discrete) else (b.mean, b.var) for b in beliefs]


def best(g):
    found = ln.most_probable(g)
    return [found[name] for name in g]


def samples(g):
    drawn = ln.infer(g).sample(np.random.default_rng(0), 5)
    return [drawn[name] for name in g]


def sweeps(schedule):
    return partial(ln.infer, schedule=schedule, max_sweeps=2)


def prepare(build, family, solve, n):
    return lambda: solve(build(family, n, np.random.default_rng(0)))


FAMILIES = {"Gaussian": Gaussians(), "discrete": Tables()}
EXACT = {"infer": marginals, "most_probable": best, "sample": samples}
SCHEDULES = {
    "flooding": sweeps(ln.FloodingSchedule()),
    "sequential": sweeps(ln.SequentialSchedule()),
    "residual": sweeps(ln.ResidualSchedule()),
    "TreeSchedule": sweeps(ln.TreeSchedule()),
}
# The usual sizes: for elimination, and under each schedule that the shape is tried with.
SHAPES = {
    "star": (linked(star), 100_000, dict.fromkeys(SCHEDULES, 2_000)),
    "deep tree": (linked(deep_tree), 20_000, {"flooding": 2_000, "TreeSchedule": 50}),
    "bushy tree": (linked(bushy_tree), 20_000, dict.fromkeys(SCHEDULES, 2_000)),
    "triangles": (linked(triangles), 20_000, {"sequential": 2_000}),
    "wheel": (linked(wheel), 10_000, {"residual": 1_000}),
    "two hubs": (linked(two_hubs), 10_000, {"sequential": 1_000}),
    "strip": (linked(strip), 5_000, {}),
    "parallel links": (linked(parallel), 10_000, {}),
    "separate variables": (separate, 500, {"flooding": 500}),
    "small arrays": (small_arrays, 500, {"flooding": 50}),
    "mixed sizes": (mixed_sizes, 500, {"flooding": 200}),
    "state of 100": (wide_chain, 40, {}),
}
CASES = {
    f"{shape}, {kind}, {way}": (
        partial(prepare, build, family, (EXACT | SCHEDULES)[way]),
        min(size, 8),
        size,
    )
    for shape, (build, usual, scheduled) in SHAPES.items()
    for kind, family in FAMILIES.items()
    for way, size in (dict.fromkeys(EXACT, usual) | scheduled).items()
}
# Gaussian messages run in numpy, where each factor at a hub takes a step of its own.
for name in ("star, Gaussian, sequential", "two hubs, Gaussian, sequential"):
    CASES[name] = (*CASES[name][:2], 15)
