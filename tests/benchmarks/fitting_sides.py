"""Fitting structural models. Both sides' parameters are scored by the same plain filter.

statsmodels takes its quickest way to the maximum: an approximate diffuse start, and no standard
errors or smoothing afterwards. With an exact diffuse start it is slower, and fails on CO2.
"""

from typing import NamedTuple

import numpy as np

YEAR, HARMONICS = 365.25 / 7, 3


class Record(NamedTuple):
    y: np.ndarray
    seasonal: bool


def carbon(steps):
    from statsmodels.datasets import co2

    return Record(co2.load_pandas().data["co2"].to_numpy()[:steps], True)


def drifting(steps, seed=0):
    slope, level, noise = np.random.default_rng(seed).standard_normal((3, steps))
    return Record((0.01 * slope.cumsum() + 0.3 * level).cumsum() + noise, False)


def _model(job, **options):
    from statsmodels.tsa.api import UnobservedComponents

    seasons = [{"period": YEAR, "harmonics": HARMONICS}] if job.seasonal else None
    return UnobservedComponents(job.y, "lltrend", freq_seasonal=seasons, **options)


def _scored(run, job):
    run.summarise = lambda params: [_model(job).loglike(params)]
    return run


def lenticulum_fit(job):
    from lenticulum.models import Season, StateSpace, Trend

    def run():
        model = StateSpace(Trend() + Season(YEAR, HARMONICS) if job.seasonal else Trend())
        *variances, noise = model.fit(job.y).params.values()
        return [noise, *variances]

    return _scored(run, job)


def statsmodels_fit(job):
    model = _model(job)
    return _scored(lambda: model.fit(disp=False, return_params=True, maxiter=500), job)


lenticulum_carbon = lenticulum_drifting = lenticulum_fit
statsmodels_carbon = statsmodels_drifting = statsmodels_fit
JOBS = {
    "fit, CO2": ("carbon", {"steps": 2284}),
    "fit, trend of 1e5": ("drifting", {"steps": 100_000}),
}
MAKERS = {"carbon": carbon, "drifting": drifting}
PEERS = {"carbon": ["statsmodels"], "drifting": ["statsmodels"]}
