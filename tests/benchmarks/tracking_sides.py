"""Each side's way to do the jobs with mixtures, switches and nonlinear relations.

The trackers return positions and their variances. A filter and a smoother differ by right, so these
are not compared with each other but scored against the truth.
"""

import time
from math import cos, sin

import numpy as np

from jobs import (
    MANOEUVRES,
    OUTLIERS,
    READING,
    STAY,
    STEP,
    SWING_NOISE,
    TURN_NOISE,
    hand_of,
    swing,
    turn,
)


def lenticulum_mixture(job):
    import lenticulum as ln

    def run():
        reduced = ln.MixtureBelief(ln.Gaussian(job.means, job.covs), job.weights).reduce(20)
        return [reduced.mean]

    return run


def stonesoup_mixture(job):
    """It truncates, and so keeps neither moment."""
    from stonesoup.mixturereducer.gaussianmixture import GaussianMixtureReducer
    from stonesoup.types.state import WeightedGaussianState

    reducer = GaussianMixtureReducer(max_number_components=20)

    def run():
        start = time.perf_counter()
        states = [
            WeightedGaussianState(m[:, None], c, weight=w) for w, m, c in zip(*job, strict=True)
        ]
        run.extra_seconds = start - time.perf_counter()
        kept = reducer.reduce(states)
        return [np.average([s.mean.ravel() for s in kept], 0, [float(s.weight) for s in kept])]

    return run


def track(job, motion, reading):
    """The graph of a target whose first two coordinates are read. A Switch gets the regime s."""
    import lenticulum as ln

    g, steps = ln.FactorGraph(), len(job.y)
    x, y = g.variable("x", ln.Real(len(job.start)), steps), g.variable("y", ln.Real(2), steps)
    g.add(ln.Prior(ln.Gaussian(job.start, 1.0)), x[0])
    if isinstance(motion, ln.Switch):
        s = g.variable("s", ln.Discrete(2), steps - 1)
        g.add(ln.Prior(ln.BernoulliBelief(0.5)), s[0])
        g.add(ln.Conditional(STAY), s[:-1], s[1:])
    g.add(motion, *([s] if isinstance(motion, ln.Switch) else []), x[:-1], x[1:])
    if isinstance(reading, ln.Switch):
        s = g.variable("s", ln.Discrete(2), steps)
        g.add(ln.Prior(ln.BernoulliBelief(0.1)), s)
    g.add(reading, *([s] if isinstance(reading, ln.Switch) else []), x, y)
    g.observe(y, job.y)
    belief = ln.infer(g)[x]
    return belief.mean[:, :2], belief.var[:, :2]


def lenticulum_turning(job):
    import lenticulum as ln

    return lambda: track(
        job, ln.Function(turn, var=TURN_NOISE), ln.LinearGaussian(np.eye(2, 5), var=1)
    )


def lenticulum_swinging(job):
    import lenticulum as ln

    return lambda: track(
        job, ln.Function(swing, var=SWING_NOISE), ln.LinearGaussian(READING, var=0.09)
    )


def lenticulum_manoeuvres(job):
    import lenticulum as ln

    def run():
        motion = ln.Switch([ln.LinearGaussian(STEP, cov=cov) for cov in MANOEUVRES])
        return track(job, motion, ln.LinearGaussian(READING, var=1))

    return run


def lenticulum_outliers(job):
    import lenticulum as ln

    def run():
        reading = ln.Switch([ln.LinearGaussian(READING, var=var) for var in OUTLIERS])
        return track(job, ln.LinearGaussian(STEP, cov=MANOEUVRES[1]), reading)

    return run


def unscented(job, step, noise, var):
    """For one point at a time, ``step`` is quicker with scalars than with arrays."""
    from filterpy.kalman import MerweScaledSigmaPoints, UnscentedKalmanFilter

    def run():
        points = MerweScaledSigmaPoints(len(noise), 1.0, 2.0, 0.0)
        ukf = UnscentedKalmanFilter(
            len(noise), 2, 1.0, lambda x: x[:2], lambda x, dt: np.array(step(*x)), points
        )
        ukf.x, ukf.Q, ukf.R = job.start.copy(), np.diag(noise), var * np.eye(2)
        means, covs, _ = ukf.rts_smoother(*ukf.batch_filter(job.y))
        return means[:, :2], covs[:, [0, 1], [0, 1]]

    return run


def filterpy_turning(job):
    def step(x, y, v, heading, rate):
        return (
            x + v * cos(heading),
            y + v * sin(heading),
            0.99 * v + 0.03,
            heading + rate,
            0.95 * rate,
        )

    return unscented(job, step, TURN_NOISE, 1)


def filterpy_swinging(job):
    def step(a, b, u, v):
        return a + 0.05 * u, b + 0.05 * v, 0.97 * u - 0.4 * sin(a), 0.97 * v - 0.4 * sin(b)

    return unscented(job, step, SWING_NOISE, 0.09)


def kalman(job, cov, var):
    from filterpy.kalman import KalmanFilter

    f = KalmanFilter(4, 2)
    f.x, f.F, f.H, f.Q, f.R = job.start.copy(), STEP, READING, cov, var * np.eye(2)
    return f


def filtered(make, job):
    def run():
        f, rows = make(), []
        for y in job.y:
            f.predict()
            f.update(y)
            rows.append([f.x[:2].copy(), f.P.diagonal()[:2].copy()])
        return np.moveaxis(rows, 1, 0)

    return run


def imm_manoeuvres(job):
    from filterpy.kalman import IMMEstimator

    return filtered(
        lambda: IMMEstimator([kalman(job, q, 1) for q in MANOEUVRES], [0.5, 0.5], STAY), job
    )


def imm_outliers(job):
    from filterpy.kalman import IMMEstimator

    chances = np.array([[0.9, 0.1]] * 2)
    return filtered(
        lambda: IMMEstimator(
            [kalman(job, MANOEUVRES[1], r) for r in OUTLIERS], chances[0], chances
        ),
        job,
    )


def smoothed(job, cov, var):
    """Kalman's filter and smoother, with the true average noise."""

    def run():
        f = kalman(job, cov, var)
        means, covs = f.rts_smoother(*f.batch_filter(job.y)[:2])[:2]
        return means[:, :2], covs[:, [0, 1], [0, 1]]

    return run


def kalman_manoeuvres(job):
    share = STAY[0, 1] / (STAY[0, 1] + STAY[1, 0])
    return smoothed(job, np.average(MANOEUVRES, 0, [1 - share, share]), 1)


def kalman_outliers(job):
    return smoothed(job, MANOEUVRES[1], np.average(OUTLIERS, weights=[0.9, 0.1]))


SAMPLED_QUERIES = 20


def lenticulum_reach(job):
    import lenticulum as ln

    def run():
        arm = ln.Relation(
            lambda q, hand: hand_of(q) - hand, {"q": ln.Real(2), "hand": ln.Real(2)}, var=0
        )
        angles = arm.message("q", hand=ln.DiracBelief(job)).components.mean
        assert angles.shape == (len(job), 2, 2)
        return [np.sort(angles[:SAMPLED_QUERIES, :, 1])]

    return run


def scipy_reach(job):
    """The time for all the queries is extrapolated from the first few."""
    from scipy.optimize import least_squares

    from lenticulum_core.nonlinear.search import start_pattern

    def run():
        start, elbows = time.perf_counter(), []
        for hand in job[:SAMPLED_QUERIES]:
            fits = [
                least_squares(lambda q, h=hand: hand_of(q) - h, np.pi * q, method="lm")
                for q in start_pattern(32, 2)
            ]
            found = [(fit.x[1] + np.pi) % (2 * np.pi) - np.pi for fit in fits if fit.cost < 1e-16]
            elbows.append([min(found), max(found)])
        run.extra_seconds = (time.perf_counter() - start) * (len(job) / SAMPLED_QUERIES - 1)
        return [elbows]

    return run
