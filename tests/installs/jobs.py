"""Small jobs with known answers, for a fresh install: ``python jobs.py NAME ...``.

Each job imports only the packages that it is there to check. ``solvers`` reaches every family of
compiled kernels, because those are what a change of Python or of numba can break.
"""

import json
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import numpy as np
from numpy.testing import assert_allclose


def core():
    from lenticulum_core import SE2, Normal, combine, mix

    assert_allclose(combine(Normal(0, var=1), Normal(2, var=1)).mean, 1)
    assert_allclose(mix([Normal(-1, var=1), Normal(1, var=1)], [1, 1]).var, 2)
    assert_allclose(SE2().act([1, 0, np.pi / 2], [1, 0]), [1, 1])


def graph():
    import mycelium
    from lenticulum_core import Normal, Prior

    g = mycelium.FactorGraph()
    x = g.variable("x")
    g.add(Prior(Normal(0, var=1)), x)
    g.add(Prior(Normal(2, var=1)), x)
    assert_allclose(mycelium.infer(g)[x].mean, 1)
    assert g.to_networkx().number_of_edges() == 2


def main():
    """The README's random walk, against the normal equations."""
    import lenticulum as ln

    data = np.array([1.0, 1.4, np.nan, 2.1, 2.0])
    g = walk(data)
    steps = np.diff(np.eye(5), axis=0)
    cov = np.linalg.inv(steps.T @ steps / 0.1 + np.diag(np.isfinite(data)))
    post = ln.infer(g)
    assert post.exact
    assert_allclose(post["level"].mean, cov @ np.nan_to_num(data))
    assert_allclose(post["level"].var, np.diag(cov))


def walk(data):
    import lenticulum as ln

    g = ln.FactorGraph()
    level, reading = g.variable("level", shape=len(data)), g.variable("reading", shape=len(data))
    g.add(ln.LinearGaussian(1, var=0.1), level[:-1], level[1:])
    g.add(ln.LinearGaussian(1, var=1.0), level, reading)
    g.observe(reading, data)
    return g


def command():
    """The installed script, which is run for its help because a solve would compile."""
    script = Path(sys.executable).with_name("lenticulum")
    assert "infer" in subprocess.check_output([script, "--help"], text=True)


def cholesky():
    """A complete graph has a front as wide as itself."""
    import lenticulum as ln

    n, g = 150, ln.FactorGraph()
    x, (first, second) = g.variable("x", shape=n), np.triu_indices(n, 1)
    g.add(ln.Prior(ln.Normal(np.arange(n), var=1)), x)
    g.add(ln.LinearGaussian(1, var=1), x[first], x[second])
    assert_allclose(ln.infer(g)[x].mean, np.linalg.solve((n + 1) * np.eye(n) - 1, np.arange(n)))
    assert any(installed_folder().rglob("information.*.nbi")), "another route was taken"


def tables():
    """A chain by its own pass and by a schedule, and then a ring by a junction tree."""
    import lenticulum as ln

    link, g = np.array([[3.0, 1], [2, 4]]), ln.FactorGraph()
    s = g.variable("s", ln.Discrete(2), shape=100)
    g.add(ln.Table(link), s[:-1], s[1:])
    paths = np.linalg.matrix_power(link, 99)
    for schedule in (None, ln.TreeSchedule()):
        assert_allclose(ln.infer(g, schedule=schedule).log_evidence, np.log(paths.sum()))
    g.add(ln.Table(link), s[-1], s[0])
    assert_allclose(ln.infer(g).log_evidence, np.log(np.trace(paths @ link)))


def likelihoods():
    import lenticulum as ln

    g = ln.FactorGraph()
    x = g.variable("x")
    g.add(ln.Prior(ln.Normal(0, var=1)), x)
    g.add(ln.Sign(), x)
    assert_allclose(ln.infer(g)[x].mean, np.sqrt(2 / np.pi), rtol=1e-5)


def switching():
    """Two equal regimes, so that merging them loses nothing."""
    import lenticulum as ln

    g, step = ln.FactorGraph(), ln.LinearGaussian(1, var=1)
    x, y = g.variable("x", shape=40), g.variable("y", shape=40)
    s = g.variable("s", ln.Discrete(2), shape=39)
    g.add(ln.Prior(ln.Normal(3, var=1)), x[0])
    g.add(ln.Conditional([[0.9, 0.1], [0.1, 0.9]]), s[:-1], s[1:])
    g.add(ln.Switch([step, step]), s, x[:-1], x[1:])
    g.add(step, x, y)
    g.observe(y, np.full(40, 3.0))
    post = ln.infer(g)
    assert post.method == "merging"
    assert_allclose(post[x].mean, 3)


def streaming():
    import lenticulum as ln

    data = [1.0, 1.4, np.nan, 2.1, 2.0]
    stream = ln.Stream(ln.LinearGaussian(1, var=0.1), ln.LinearGaussian(1, var=1))
    for value in data:
        stream.update(value)
    assert_allclose(stream.state.mean, ln.infer(walk(data))["level"].mean[-1])


def process():
    from lenticulum.models import GaussianProcess, Matern

    times, y = np.array([0, 0.5, 2]), np.array([1.0, -1, 2])
    cov = np.exp(-abs(times[:, None] - times))
    fit = GaussianProcess(Matern(0.5, length=1), mean=0).condition(times, y, var=1)
    assert_allclose(fit.at().mean, cov @ np.linalg.solve(cov + np.eye(3), y))


def poses():
    import lenticulum as ln

    g = ln.FactorGraph()
    pose = g.variable("pose", ln.SE2(), shape=4)
    g.observe(pose[0], [0, 0, 0])
    g.add(ln.RelativePose([5, 0, np.pi / 2], var=0.01), pose, pose[[1, 2, 3, 0]])
    assert_allclose(ln.infer(g)[pose].mean[2, :2], [5, 5], atol=1e-6)


def evidence():
    """The variance of readings about a flat mean is learned as the unbiased one."""
    import lenticulum as ln

    data = np.array([1.0, 2, 4, 9])

    def build(noise):
        g = ln.FactorGraph()
        g.add(ln.LinearGaussian(1, var=noise), g.variable("mean"), g.variable("y", shape=4))
        g.observe("y", data)
        return g

    assert_allclose(ln.learn(build, {"noise": 1.0}).params["noise"], data.var(ddof=1), rtol=1e-2)


def solvers():
    gaussian = (main, cholesky, streaming, process, evidence)
    for job in (*gaussian, tables, likelihoods, switching, poses):
        job()
    for kernels in installed_folder().rglob("kernels"):
        assert any(kernels.rglob("*.nbi")), f"no job compiles anything in {kernels}"


def installed_folder():
    """numba leaves an .nbi file under it for each kernel that has run."""
    return Path(metadata.distribution("lenticulum").locate_file("lenticulum"))


def distributions():
    from scipy import stats

    import lenticulum_distributions as ld
    from lenticulum_core import combine

    assert_allclose(combine(ld.Beta(2, 3), ld.Beta(4, 1)).mean, 5 / 8)
    assert_allclose(ld.as_belief(stats.laplace(1, 2)).var, 8)
    assert_allclose(ld.as_belief(stats.Normal(mu=2, sigma=3)).var, 9)


def particles():
    import lenticulum_particles as lp
    from lenticulum_core import Normal

    model = lp.Model(Normal(0, var=1), lambda rng, x, t: x, lambda y, x, t: -((y - x) ** 2) / 2)
    assert_allclose(lp.run_filter(model, [3.0, 0.0], 20_000, rng=0).mean[-1], 1, atol=0.05)


def learn():
    import lenticulum as ln

    x, noise = np.random.default_rng(0).normal(size=(2, 500))
    line = ln.LearnedRelation.fit(x=x, y=2 * x + noise / 10, components=1)
    assert_allclose(line.message("y", x=ln.DiracBelief(1)).mean, 2, atol=0.05)


def plot():
    from matplotlib.image import imread

    import lenticulum as ln
    from lenticulum.plot import draw_belief, draw_graph, draw_map

    Path("map.g2o").write_text(
        "VERTEX_SE2 0 0 0 0\nVERTEX_SE2 1 1 1 0\nEDGE_SE2 0 1 1 1 0 1 0 0 1 0 1\n"
    )
    g, vector = ln.read("map.g2o"), ln.Gaussian([0, 1], 1)
    beliefs = [ln.Normal(0, var=1), ln.Normal([0, 1, 3], var=1), ln.BernoulliBelief(0.3), vector]
    beliefs.append(ln.SampleBelief(vector.sample(0, 50)))
    for axes in (draw_map(g), draw_graph(g), *map(draw_belief, beliefs)):
        axes.figure.savefig("figure.png", dpi=40)
        assert imread("figure.png").std() > 0


def check_origins():
    """Our packages came from where we pointed: an index may hold a stranger's of the same name."""
    for installed in metadata.distributions():
        assert installed.name != "mycelium", "the PyPI package mycelium is not ours"
        if installed.name.startswith("lenticulum"):
            origin = json.loads(installed.read_text("direct_url.json") or "{}")
            assert origin.get("url", "").startswith("file:"), f"{installed.name} is from an index"


if __name__ == "__main__":
    check_origins()
    for name in sys.argv[1:]:
        globals()[name]()
