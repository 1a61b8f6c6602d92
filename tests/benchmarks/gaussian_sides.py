"""Each side's way to do each Gaussian job.

A side takes a job's input and returns the function to time, which returns means, covariances
(or variances) and the log evidence, or None for what that side does not give. Ours builds its graph
inside the timed function. A peer's set-up is left outside wherever its interface allows.
"""

import time

import numpy as np

from jobs import spread_sample


def lenticulum_smoother(job):
    import lenticulum as ln

    (*shape, obs), state = job.y.shape, job.A.shape[-1]
    A, Q = (matrix[:-1] if matrix.ndim == 3 else matrix for matrix in (job.A, job.Q))
    every = (slice(None),) * (len(shape) - 1)

    def run():
        g = ln.FactorGraph()
        x = g.variable("x", ln.Real(state), shape=shape)
        y = g.variable("y", ln.Real(obs), shape=shape)
        first, before, after = (
            x[(*every, part) if every else part] for part in (0, slice(-1), slice(1, None))
        )
        g.add(ln.Prior(ln.Gaussian(np.zeros(state), np.eye(state))), first)
        g.add(ln.LinearGaussian(A, cov=Q), before, after)
        g.add(ln.LinearGaussian(job.H, cov=job.R), x, y)
        g.observe(y, job.y)
        post = ln.infer(g)
        belief = post[x]
        return belief.mean, belief.cov, post.log_evidence

    return run


def statsmodels_smoother(job):
    from statsmodels.tsa.statespace import kalman_smoother as ks

    state = job.A.shape[-1]
    matrices = dict(zip(["transition", "state_cov", "design", "obs_cov"], job[:4], strict=True))

    def prepared(y):
        model = ks.KalmanSmoother(y.shape[-1], state)
        model.bind(np.ascontiguousarray(y))
        for name, matrix in matrices.items():
            model[name] = np.asfortranarray(
                np.moveaxis(matrix, 0, -1) if matrix.ndim == 3 else matrix
            )
        model["selection"] = np.eye(state)
        model.initialize_known(np.zeros(state), np.eye(state))
        model.set_smoother_output(0, smoother_state=True, smoother_state_cov=True)
        return model

    models = [prepared(y) for y in job.y.reshape(-1, *job.y.shape[-2:])]

    def run():
        results = [model.smooth() for model in models]
        means = [r.smoothed_state.T for r in results]
        covs = [r.smoothed_state_cov.T for r in results]
        return means, covs, sum(r.llf_obs.sum() for r in results)

    return run


def dynamax_smoother(job):
    import jax

    jax.config.update("jax_enable_x64", True)
    from dynamax.linear_gaussian_ssm import inference

    state, obs = job.A.shape[-1], job.y.shape[-1]
    # It takes no NaN. A gap becomes a reading of 0 through a zero matrix, whose density is known.
    seen = ~np.isnan(job.y[:, 0])
    params = inference.make_lgssm_params(
        np.zeros(state), np.eye(state), job.A, job.Q, job.H * seen[:, None, None], job.R
    )
    at_gaps = -(~seen).sum() * (obs * np.log(2 * np.pi) + np.linalg.slogdet(job.R)[1]) / 2
    params, y = jax.device_put((params, np.nan_to_num(job.y)))

    @jax.jit
    def smooth(params, y):
        post = inference.lgssm_smoother(params, y)
        return post.smoothed_means, post.smoothed_covariances, post.marginal_loglik

    def run():
        means, covs, evidence = jax.block_until_ready(smooth(params, y))
        return means, covs, float(evidence) - at_gaps

    return run


def lenticulum_grid(job):
    import lenticulum as ln

    def run():
        g = ln.FactorGraph()
        x = g.variable("x", ln.Real(), shape=len(job.y))
        g.add(ln.Prior(ln.Normal(job.y, var=1.0)), x)
        g.add(ln.LinearGaussian(1.0, var=0.5), x[job.first], x[job.second])
        belief = ln.infer(g)[x]
        return belief.mean, belief.var[spread_sample(len(job.y))], None

    return run


def lenticulum_walk(job):
    import lenticulum as ln

    def run():
        g = ln.FactorGraph()
        x, y = (g.variable(name, ln.Real(), shape=len(job.y)) for name in "xy")
        reading, link = ln.LinearGaussian(1.0, var=1.0), ln.LinearGaussian(1.0, var=0.5)
        for t in range(len(job.y)):
            g.add(reading, x[t], y[t])
            if t:
                g.add(link, x[t - 1], x[t])
        g.observe(y, job.y)
        return ln.infer(g)[x].mean, None, None

    return run


def lenticulum_varied_walk(job):
    import lenticulum as ln

    def run():
        g = ln.FactorGraph()
        x = g.variable("x", ln.Real(), shape=len(job.y))
        for t, reading in enumerate(job.y.tolist()):
            g.add(ln.Prior(ln.Gaussian(reading, 1.0 + t % 3)), x[t])
            if t:
                g.add(ln.LinearGaussian(1.0, var=0.5 + t % 5), x[t - 1], x[t])
        return ln.infer(g)[x].mean, None, None

    return run


class Extrapolated:
    """A side that computes a sample of the variances, and is charged for all of them."""

    def __init__(self, solve, size):
        self.solve, self.size, self.extra_seconds = solve, size, 0.0

    def __call__(self):
        means, variance_at = self.solve()
        sample = spread_sample(self.size)
        start = time.perf_counter()
        variances = [variance_at(int(index)) for index in sample]
        self.extra_seconds = (time.perf_counter() - start) * (self.size / len(sample) - 1)
        return means, variances, None


def splu_grid(job):
    from scipy import sparse
    from scipy.sparse.linalg import splu

    size, edges = len(job.y), np.arange(len(job.first))
    links = sparse.coo_array(
        (np.repeat([1.0, -1.0], len(edges)), (np.tile(edges, 2), np.r_[job.first, job.second]))
    )
    precision = (links.T @ links / 0.5 + sparse.eye_array(size)).tocsc()

    def solve():
        factors = splu(precision, permc_spec="MMD_AT_PLUS_A", options={"SymmetricMode": True})
        return factors.solve(job.y), lambda i: factors.solve(np.eye(1, size, i)[0])[i]

    return Extrapolated(solve, size)


def _gtsam_graph(job):
    import gtsam

    graph, one, zero = gtsam.GaussianFactorGraph(), np.eye(1), np.zeros(1)
    unit, link = (gtsam.noiseModel.Isotropic.Variance(1, var) for var in (1.0, 0.5))
    minus = -one
    for key, reading in enumerate(job.y[:, None]):
        graph.add(key, one, reading, unit)
    for first, second in zip(job.first.tolist(), job.second.tolist(), strict=True):
        graph.add(first, minus, second, one, zero, link)
    return graph


def gtsam_grid(job):
    graph = _gtsam_graph(job)

    def solve():
        tree = graph.eliminateMultifrontal()
        return tree.optimize().vector(), lambda key: tree.marginalCovariance(key)[0, 0]

    return Extrapolated(solve, len(job.y))


def gtsam_walk(job):
    return lambda: (_gtsam_graph(job).optimize().vector(), None, None)


def gtsam_varied_walk(job):
    import gtsam

    one, minus, zero = np.eye(1), -np.eye(1), np.zeros(1)
    noise = gtsam.noiseModel.Isotropic.Variance

    def run():
        graph = gtsam.GaussianFactorGraph()
        for t, reading in enumerate(job.y[:, None]):
            graph.add(t, one, reading, noise(1, 1.0 + t % 3))
            if t:
                graph.add(t - 1, minus, t, one, zero, noise(1, 0.5 + t % 5))
        return graph.optimize().vector(), None, None

    return run
