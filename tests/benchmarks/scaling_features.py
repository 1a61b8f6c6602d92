"""The features one by one: beliefs, factors, streams, ready models, files and the command."""

import contextlib
import io
import pickle
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from scipy import stats

import lenticulum as ln
import lenticulum_distributions as ld
import lenticulum_particles as lp
from lenticulum import cli, models

CASES = {}
FOLDER = tempfile.TemporaryDirectory()
STEP = ln.LinearGaussian([[1, 1], [0, 1]], var=[0.1, 0.01])
READING = ln.LinearGaussian([[1, 0]], var=0.5)


def case(name, usual, *arguments, tiny=10):
    """Registers ``prepare(n, rng, *arguments)``, which makes the inputs and returns the job."""

    def register(prepare):
        CASES[name] = (lambda n: prepare(n, np.random.default_rng(0), *arguments), tiny, usual)
        return prepare

    return register


def walk(n, rng):
    return rng.normal(0, 0.3, n).cumsum() + rng.normal(size=n)


def level(n):
    g = ln.FactorGraph()
    x = g.variable("x", shape=n)
    g.add(ln.Prior(ln.Normal(0, 10)), x[0])
    g.add(ln.LinearGaussian(1, var=0.1), x[:-1], x[1:])
    return g, x


def track(n, rng):
    g = ln.FactorGraph()
    x, y = g.variable("x", ln.Real(2), n), g.variable("y", ln.Real(1), n)
    g.add(STEP, x[:-1], x[1:])
    g.add(READING, x, y)
    g.observe(y, walk(n, rng)[:, None])
    return g


def gaussians(rng, *shape):
    roots = rng.normal(size=(*shape, 3, 5))
    return ln.Gaussian(rng.normal(size=(*shape, 3)), roots @ roots.swapaxes(-1, -2))


def tables(rng, *shape):
    return ln.CategoricalBelief(rng.uniform(size=(*shape, 5)))


def mixtures(rng, *shape):
    return ln.MixtureBelief(ln.Normal(rng.normal(size=(*shape, 3)), var=0.5))


def verbs(a, b):
    product = ln.combine(a, b)
    ln.belief_logdensity(product, a.sample(0, 1)[0])
    return ln.project(product), ln.log_overlap(a, b), ln.belief_distance(a, product)


@case("beliefs, Gaussians singly", 20, gaussians, tiny=1)
@case("beliefs, tables singly", 20, tables, tiny=1)
@case("beliefs, mixtures singly", 10, mixtures, tiny=1)
def single_beliefs(n, rng, make):
    return lambda: [verbs(make(rng), make(rng)) for _ in range(n)]


@case("beliefs, a batch of Gaussians", 3_000, gaussians)
@case("beliefs, a batch of tables", 10_000, tables)
@case("beliefs, a batch of mixtures", 2_000, mixtures)
def batched_beliefs(n, rng, make):
    return lambda: verbs(make(rng, n), make(rng, n))


@case("beliefs, parts of Gaussians", 3_000)
def parts(n, rng):
    a = gaussians(rng, n)
    return lambda: (
        ln.marginalize(a, [0, 2]).cov,
        ln.condition(a, 1, 0.5).cov,
        ln.pushforward(np.ones((2, 3)), a).cov,
        ln.variable_entropy(ln.divide(a, ln.temper(a, 0.5))),
    )


@case("beliefs, samples reweighted", 200_000)
def reweighted(n, rng):
    cloud = rng.normal(size=(n, 3))
    return lambda: ln.project(ln.combine(ln.SampleBelief(cloud), gaussians(rng))).cov


@case("beliefs, a mixture reduced", 200)
def reduced(n, rng):
    return partial(ln.MixtureBelief(ln.Normal(rng.normal(0, 5, n), var=1)).reduce, 5)


@case("factors, a batch of messages", 3_000)
def messages(n, rng):
    y, z = gaussians(rng, n), gaussians(rng, n)
    return lambda: ln.Add().message("x", y=y, z=z).cov


@case("factors, one wide gate", 1_000)
def gate(n, rng):
    def run():
        g = ln.FactorGraph()
        bits = g.variable("bits", ln.Discrete(2), n)
        g.add(ln.Prior(ln.BernoulliBelief(rng.uniform(size=n))), bits)
        g.add(ln.Parity(), *bits)
        return ln.infer(g)[bits].p

    return run


@case("factors, Poisson", 500, lambda y: ln.Poisson(np.round(np.abs(y))))
@case("factors, StudentT", 300, lambda y: ln.StudentT(y, dof=4))
@case("factors, Likelihood", 300, lambda y: ln.Likelihood(lambda x, y: -np.hypot(1, y - x), y))
def likelihoods(n, rng, make):
    g, x = level(n)
    g.add(make(walk(n, rng)), x)
    return partial(ln.infer, g)


@case("factors, Function", 2_000, ln.Function(lambda x: x + np.sin(x) / 2, var=1))
def readings(n, rng, factor):
    g, x = level(n)
    g.add(factor, x, g.variable("y", shape=n))
    g.observe("y", walk(n, rng))
    return partial(ln.infer, g)


@case("factors, Switch", 1_000, tiny=4)
def outliers(n, rng):
    g, x = level(n)
    wild, y = g.variable("wild", ln.Discrete(2), n), g.variable("y", shape=n)
    g.add(ln.Prior(ln.BernoulliBelief(0.1)), wild)
    g.add(ln.Switch([ln.LinearGaussian(1, var=1), ln.LinearGaussian(1, var=100)]), wild, x, y)
    g.observe(y, walk(n, rng) + rng.normal(0, 10, n) * (rng.random(n) < 0.1))
    return partial(ln.infer, g)


@case("factors, Relation solved", 100, tiny=1)
def relation(n, rng):
    circle = ln.Relation(lambda x, y: x**2 + y**2 - 1, {"x": ln.Real(), "y": ln.Real()}, var=0)
    return partial(
        circle.message, "y", x=ln.DiracBelief(rng.uniform(-0.9, 0.9, n), space=ln.Real())
    )


@case("regression, Probit", 2_000, ln.Probit())
@case("regression, Logistic", 1_000, ln.Logistic())
def classification(n, rng, link):
    g, inputs = ln.FactorGraph(), rng.normal(size=(n, 8))
    w, f = g.variable("w", ln.Real(8)), g.variable("f", shape=n)
    g.add(ln.Prior(ln.Gaussian(np.zeros(8), 4)), w)
    g.add(ln.Dot(inputs), w, f)
    g.add(link, f, g.variable("label", ln.Discrete(2), n))
    g.observe("label", (inputs[:, 0] > rng.normal(size=n)).astype(int))
    return partial(ln.infer, g)


@case("regression, centred", 20_000, 0.0)
@case("regression, far from zero", 20_000, 1.7e9)
def regression(n, rng, offset):
    g, inputs = ln.FactorGraph(), np.c_[np.ones(n), offset + rng.normal(0, 100, (n, 3))]
    fitted = g.variable("fitted", shape=n)
    g.add(ln.Dot(inputs), g.variable("w", ln.Real(4)), fitted)
    g.add(ln.LinearGaussian(1, var=1), fitted, g.variable("y", shape=n))
    g.observe("y", rng.normal(size=n))
    return lambda: ln.infer(g)[fitted].var


@case("streaming, Stream", 500)
def stream(n, rng):
    def run():
        live = ln.Stream(STEP, READING, lag=3)
        for value in walk(n, rng):
            live.update(value)

    return run


@case("streaming, a graph that forgets", 40)
def forgetting(n, rng):
    def run():
        g, last = ln.FactorGraph(), None
        for t, value in enumerate(walk(n, rng)):
            x, y = g.variable(f"x{t}", ln.Real(2)), g.variable(f"y{t}", ln.Real(1))
            g.add(READING, x, y)
            g.observe(y, value)
            if last:
                g.add(STEP, last[0], x)
                g.forget(*last)
            last = x, y
            ln.infer(g)[x]

    return run


@case("chain, filtered", 20_000, lambda g: ln.filtered(g, "x").filtered[2:].cov)
@case("chain, joints", 20_000, lambda g: ln.infer(g).joint(g["x"][:-1], g["x"][1:]).cov)
@case("chain, forgetting most", 5_000, lambda g: g.forget(g["x"][:-1], g["y"][:-1]))
@case("chain, pickled with its result", 20_000, lambda g: pickle.dumps((g, ln.infer(g))))
@case("chain, to_networkx", 500, ln.FactorGraph.to_networkx)
def chain(n, rng, use):
    return lambda: use(track(n, rng))


@case("poses, a ring", 300)
def ring(n, rng):
    g, turn = ln.FactorGraph(), [1, 0, 2 * np.pi / n]
    pose = g.variable("pose", ln.SE2(), n)
    g.observe(pose[0], [0, 0, 0])
    steps = ln.RelativePose(turn + rng.normal(0, 1e-3, (n, 3)), var=1e-6)
    g.add(steps, pose, pose[np.roll(np.arange(n), -1)])
    return partial(ln.infer, g)


SEASONAL = models.StateSpace(models.Trend(0.01, 1e-4) + models.Season(12, var=1e-3), 1.0)
WEEKLY = models.StateSpace(models.Trend(0.01, 1e-7) + models.Season(52, var=1e-4), 0.1)


def moving_average(*weights):
    size = len(weights) + 1
    start = ln.Gaussian(np.zeros(size), 1)
    shocks = models.Matrices(np.eye(size, k=-1), np.eye(size)[0], [1, *weights], start=start)
    return models.StateSpace(shocks, 0.0).smooth


@case("series, smooth", 1_000, SEASONAL.smooth, tiny=30)
@case("series, filter", 1_000, SEASONAL.filter, tiny=30)
@case("series, forecast", 1_000, partial(SEASONAL.forecast, steps=24), tiny=30)
@case("series, sample", 1_000, partial(SEASONAL.sample, rng=0, n=5), tiny=30)
@case("series, a season of 52", 200, WEEKLY.smooth, tiny=60)
@case("series, fit", 1_000, models.StateSpace(models.Level()).fit, tiny=30)
@case("series, moving average", 2_000, moving_average(0.5))
@case("series, non-invertible moving average", 2_000, moving_average(2.0))
@case("series, half-invertible moving average", 50, moving_average(2.5, 1.0))
def series(n, rng, method):
    return partial(method, walk(n, rng))


@case("series, uncentred inputs", 500)
def uncentred(n, rng):
    model = models.StateSpace(
        models.Trend(0.1, 1e-4) + models.Season(4, var=0.01) + models.Regression(), 1.0
    )
    return partial(model.smooth, walk(n, rng), inputs=1.7e9 + rng.normal(0, 100, n))


@case("process, Matérn", 10_000, models.Matern(2.5, 3.0))
@case("process, with a period", 300, models.Matern(1.5, 3.0) + models.Periodic(7))
def process(n, rng, kernel):
    times, y = rng.uniform(0, n / 10, n), rng.normal(size=n)
    return lambda: models.GaussianProcess(kernel).condition(times, y, var=0.1).at(times + 0.5).std


@case("ratings, games", 3_000)
def games(n, rng):
    players = 3 + n // 30
    first = rng.integers(players, size=n)
    second = (first + rng.integers(1, players, n)) % players
    return partial(models.rate, first, second, rng.choice([-1, 1], n), time=rng.uniform(0, 999, n))


@case("ratings, races", 1_000)
def races(n, rng):
    return partial(
        models.rate_ranked, [rng.choice(5 + n // 5, 4, False).tolist() for _ in range(n)]
    )


@case("extensions, unknown noise", 1_000)
def unknown_noise(n, rng):
    g, x = level(n)
    precision = g.variable("precision", ld.Positive())
    g.add(ln.Prior(ld.Gamma(shape=1, rate=1)), precision)
    g.add(ld.GaussianPrecision(), x, g.variable("y", shape=n), precision)
    g.observe("y", walk(n, rng))
    return partial(ln.infer, g)


@case("extensions, a fitted distribution", 50_000)
def fitted(n, rng):
    return lambda: ld.fit(ld.Gamma, ld.draw(stats.lognorm(0.3), n, rng=0))


@case("extensions, particle filter", 5_000, tiny=200)
def particles(n, rng):
    model = lp.Model(
        initial=ln.Normal(0, var=1),
        transition=lambda rng, x, t: x + 0.3 * rng.standard_normal(x.shape),
        log_likelihood=lambda y, x, t: -((y - x) ** 2) / 2,
    )
    return partial(lp.run_filter, model, walk(50, rng), n, rng=0)


@case("extensions, kernel density", 5_000)
def density(n, rng):
    points = rng.normal(size=(n, 2))
    return lambda: ln.belief_logdensity(lp.kde(ln.SampleBelief(points)), points)


def network(n, rng):
    g = ln.FactorGraph()
    nodes = [g.variable(f"v{i}", ln.Discrete(["a", "b", "c"])) for i in range(n)]
    g.add(ln.Conditional([0.2, 0.3, 0.5]), nodes[0])
    for i in range(1, n):
        g.add(ln.Conditional(rng.dirichlet([1, 1, 1], 3)), nodes[rng.integers(i)], nodes[i])
    return g


def command(path):
    with contextlib.redirect_stdout(io.StringIO()):
        assert not cli.main(["infer", str(path)])


@case("files, write BIF", 500, "bif", None)
@case("files, write UAI", 500, "uai", None)
@case("files, read BIF", 500, "bif", ln.read)
@case("files, read UAI", 500, "uai", ln.read)
@case("command, BIF", 500, "bif", command)
@case("command, UAI", 500, "uai", command)
def files(n, rng, suffix, use):
    g, path = network(n, rng), Path(FOLDER.name, f"network.{suffix}")
    ln.write(g, path)
    return partial(use, path) if use else partial(ln.write, g, path)


@case("files, read g2o", 1_000, ln.read)
@case("command, g2o", 300, command)
def maps(n, rng, use):
    path = Path(FOLDER.name, "map.g2o")
    lines = [f"VERTEX_SE2 {i} {i} 0 0" for i in range(n)]
    for gap in (1, 5):
        for i, (x, y, angle) in enumerate(rng.normal([gap, 0, 0], 0.001, (n - gap, 3))):
            lines.append(f"EDGE_SE2 {i} {i + gap} {x} {y} {angle} 1e6 0 0 1e6 0 1e6")
    path.write_text("\n".join(lines))
    return partial(use, path)
