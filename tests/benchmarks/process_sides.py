"""Gaussian process regression at uneven times. We give means, variances and the evidence.

tinygp has variances in linear time only at the data, and celerite2 nowhere; otherwise they give
means alone. celerite2's Matern32Term is an approximation, which ``eps`` makes close.
"""

from typing import NamedTuple

import numpy as np

LENGTH, VARIANCE, NOISE = 10.0, 2.0, 0.25


class Series(NamedTuple):
    nu: float
    times: np.ndarray
    y: np.ndarray
    new: np.ndarray | None


def series(nu, steps, new=False, seed=0):
    """Times fall at random, one to the unit, so that some are a millionth apart."""
    rng = np.random.default_rng(seed)
    times, others = np.sort(rng.uniform(0, steps, (2, steps)))
    y = 2 * np.sin(times / LENGTH) + np.sqrt(NOISE) * rng.standard_normal(steps)
    return Series(nu, times, y, others if new else None)


JOBS = {
    "process 1/2, 1e6": ("process", {"nu": 0.5, "steps": 10**6}),
    "process 3/2, 1e3": ("process", {"nu": 1.5, "steps": 10**3}),
    "process 3/2, 1e6": ("process", {"nu": 1.5, "steps": 10**6}),
    "process 3/2, 1e6 new times": ("process", {"nu": 1.5, "steps": 10**6, "new": True}),
    "process 5/2, 1e6": ("smooth_process", {"nu": 2.5, "steps": 10**6}),
}
MAKERS = {"process": series, "smooth_process": series}
PEERS = {"process": ["celerite", "tinygp"], "smooth_process": ["tinygp"]}
ENVIRONMENTS = {"celerite": ["celerite2"], "tinygp": ["tinygp"]}


def lenticulum_process(job):
    from lenticulum.models import GaussianProcess, Matern

    def run():
        process = GaussianProcess(Matern(job.nu, LENGTH, VARIANCE))
        fit = process.condition(job.times, job.y, var=NOISE)
        belief = fit.at(job.new)
        return belief.mean, belief.var, fit.log_evidence

    return run


def celerite_process(job):
    import celerite2
    from celerite2 import terms

    def run():
        if job.nu == 0.5:
            term = terms.RealTerm(a=VARIANCE, c=1 / LENGTH)
        else:
            term = terms.Matern32Term(sigma=np.sqrt(VARIANCE), rho=LENGTH, eps=1e-5)
        process = celerite2.GaussianProcess(term, t=job.times, diag=NOISE)
        return (process.predict(job.y, t=job.new),)

    return run


def tinygp_process(job):
    import jax

    jax.config.update("jax_enable_x64", True)
    import tinygp
    from tinygp.kernels import quasisep

    family = {0.5: quasisep.Exp, 1.5: quasisep.Matern32, 2.5: quasisep.Matern52}[job.nu]

    @jax.jit
    def predict(times, y, new):
        kernel = family(scale=LENGTH, sigma=np.sqrt(VARIANCE))
        process = tinygp.GaussianProcess(kernel, times, diag=NOISE, assume_sorted=True)
        return process.predict(y, return_var=True) if new is None else [process.predict(y, new)]

    return lambda: [np.asarray(part) for part in predict(job.times, job.y, job.new)]


lenticulum_smooth_process, tinygp_smooth_process = lenticulum_process, tinygp_process
