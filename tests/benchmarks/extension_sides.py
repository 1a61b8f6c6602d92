"""Each side's way to do the jobs of lenticulum-particles and lenticulum-distributions."""

import time

import numpy as np

LEVEL, PERSISTENCE, SHOCK = -1.02, 0.9702, 0.178  # of the log-variance of daily returns
SAMPLED_QUERIES = 1000


def averaged(run):
    """A random result is compared as its mean over seeds, which brings its error near 1e-3."""
    run.summarise = lambda answer: [np.mean([run(seed)[0] for seed in range(run.repeats)])]
    return run


def lenticulum_volatility(job):
    import lenticulum_particles as lp
    from lenticulum_core import Normal

    def transition(rng, x, t):
        return LEVEL * (1 - PERSISTENCE) + PERSISTENCE * x + SHOCK * rng.standard_normal(len(x))

    def log_likelihood(y, x, t):
        return -0.5 * (np.log(2 * np.pi) + x + y * y * np.exp(-x))

    def run(seed=0):
        model = lp.Model(Normal(LEVEL, SHOCK**2 / (1 - PERSISTENCE**2)), transition, log_likelihood)
        running = lp.ParticleFilter(model, job.count, rng=seed)
        return [sum(map(running.step, job.returns))]

    run.repeats = 3 if job.count > 1000 else 200
    return averaged(run)


def particles_volatility(job):
    import particles
    from particles import state_space_models as ssm

    def run(seed=0):
        np.random.seed(seed)  # noqa: NPY002  (its only source of randomness)
        model = ssm.Bootstrap(
            ssm=ssm.StochVol(mu=LEVEL, rho=PERSISTENCE, sigma=SHOCK), data=job.returns
        )
        smc = particles.SMC(fk=model, N=job.count, collect="off")
        smc.run()
        return [smc.logLt]

    run.repeats = 3 if job.count > 1000 else 200
    return averaged(run)


def lenticulum_cloud(job):
    import lenticulum_particles as lp
    from lenticulum_core import belief_logdensity

    return lambda: [np.exp(belief_logdensity(lp.kde(job[0]), job[1]))[:SAMPLED_QUERIES]]


def scipy_cloud(job):
    """The time for all the queries is extrapolated from the first thousand."""
    from scipy.stats import gaussian_kde

    def run():
        start, some = time.perf_counter(), job[1, :SAMPLED_QUERIES]
        densities = gaussian_kde(job[0].T)(some.T)
        run.extra_seconds = (time.perf_counter() - start) * (len(job[1]) / len(some) - 1)
        return [densities]

    return run


def lenticulum_noisy_walk(job):
    import lenticulum as ln
    import lenticulum_distributions as ld

    def run():
        g = ln.FactorGraph()
        x, y = g.variable("x", shape=len(job)), g.variable("y", shape=len(job))
        precisions = g.variable("precisions", ld.Positive(), 2)
        g.add(ln.Prior(ln.Normal(0, 100)), x[0])
        g.add(ln.Prior(ld.Gamma(shape=1, rate=1)), precisions)
        g.add(ld.GaussianPrecision(), x[:-1], x[1:], precisions[0])
        g.add(ld.GaussianPrecision(), x, y, precisions[1])
        g.observe(y, job)
        post = ln.infer(g)
        return post[x].mean, post[precisions].mean, post.log_evidence

    return run


def bayespy_noisy_walk(job, tol=1e-6):
    """With its default ``tol`` it stops about 2% short of the fixed point."""
    from bayespy import nodes
    from bayespy.inference import VB

    def run():
        drift, noise = nodes.Gamma(1, 1, plates=(1,)), nodes.Gamma(1, 1)
        x = nodes.GaussianMarkovChain([0.0], [[0.01]], [[1.0]], drift, n=len(job))
        y = nodes.GaussianARD(nodes.Dot([1.0], x), noise)
        y.observe(job)
        vb = VB(y, x, drift, noise)
        vb.update(x, drift, noise, repeat=5000, tol=tol, verbose=False)
        return (
            x.get_moments()[0],
            [drift.get_moments()[0][0], noise.get_moments()[0]],
            vb.compute_lowerbound(),
        )

    return run


lenticulum_short_walk = lenticulum_noisy_walk


def bayespy_settled_short_walk(job):
    return bayespy_noisy_walk(job, 1e-13)
