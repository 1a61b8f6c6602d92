"""Each side's way to track a 4-state target live, reading the mean and covariance at every step."""

import numpy as np

from jobs import MANOEUVRES, READING, STEP

NOISE = MANOEUVRES[1]


def readings(steps):
    return np.random.default_rng(0).normal(size=(steps, 2)).cumsum(axis=0)


JOBS = {
    "stream, 1e4 updates": ("stream", {"steps": 10_000}),
    "stream by forgetting, 300": ("forgetting", {"steps": 300}),
    "stream in one call, T=1e5": ("filtering", {"steps": 100_000}),
}
MAKERS = {kind: readings for kind, _ in JOBS.values()}
PEERS = {kind: ["filterpy"] for kind in MAKERS}


def model():
    import lenticulum as ln

    start = ln.Gaussian(np.zeros(4), 1.0)
    return ln.LinearGaussian(STEP, cov=NOISE), ln.LinearGaussian(READING, var=1.0), start


def lenticulum_stream(job):
    import lenticulum as ln

    def run():
        stream = ln.Stream(*model())
        for y in job:
            stream.update(y)
            state = stream.state
            moments = state.mean, state.cov
        return moments

    return run


def lenticulum_forgetting(job):
    import lenticulum as ln

    def run():
        (step, reading, start), g, last = model(), ln.FactorGraph(), ()
        for t, value in enumerate(job):
            x, y = g.variable(f"x{t}", ln.Real(4)), g.variable(f"y{t}", ln.Real(2))
            g.add(step if last else ln.Prior(start), *last[:1], x)
            g.add(reading, x, y)
            g.observe(y, value)
            g.forget(*last)
            last, state = (x, y), ln.infer(g)[x]
            moments = state.mean, state.cov
        return moments

    return run


def lenticulum_filtering(job):
    import lenticulum as ln

    def run():
        (step, reading, start), g = model(), ln.FactorGraph()
        x, y = g.variable("x", ln.Real(4), len(job)), g.variable("y", ln.Real(2), len(job))
        g.add(ln.Prior(start), x[0])
        g.add(step, x[:-1], x[1:])
        g.add(reading, x, y)
        g.observe(y, job)
        states = ln.filtered(g, x).filtered
        return states.mean[-1], states.cov[-1]

    return run


def filterpy_stream(job):
    from filterpy.kalman import KalmanFilter

    def run():
        f = KalmanFilter(4, 2)
        f.x, f.F, f.H, f.Q = np.zeros(4), STEP, READING, NOISE
        f.update(job[0])
        for y in job[1:]:
            f.predict()
            f.update(y)
        return f.x, f.P

    return run


filterpy_forgetting = filterpy_filtering = filterpy_stream
