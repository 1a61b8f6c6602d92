"""The member of a family that is nearest to a belief, in KL(belief ‖ member)."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import optimize, stats

from lenticulum_core import (
    Belief,
    BernoulliBelief,
    CategoricalBelief,
    ConvergenceError,
    Gaussian,
    GaussianBelief,
    ImproperBeliefError,
    Normal,
    SampleBelief,
    differentiate,
    project,
)
from lenticulum_core.arrays import Array, all_of, diagonal, matvec
from lenticulum_distributions.families.exponential import (
    ExponentialBelief,
    Support,
    expected_statistics,
)
from lenticulum_distributions.scipy_stats import as_belief

_MOST_STEPS = 100


def fit(family: Any, belief: Belief) -> Belief:
    """For weighted samples, that is the one of greatest likelihood.

    ``family`` is ``Gaussian``, ``CategoricalBelief``, ``Gamma``, ``Beta``, ``Dirichlet``,
    ``Wishart``, or a continuous family of scipy such as ``stats.t``.
    """
    if family in (Gaussian, Normal, GaussianBelief, CategoricalBelief, BernoulliBelief):
        return project(belief)
    if isinstance(family, stats.rv_continuous):
        return _fit_scipy(family, belief)
    if not (isinstance(family, type) and issubclass(family, ExponentialBelief)):
        raise TypeError(f"cannot fit {family!r}; give a family such as Gamma or stats.t")
    own = belief.space
    space = (
        own
        if isinstance(own, Support) and own.family is family
        else family.space_for(own.dimension)
    )
    wanted, (mean, cov) = expected_statistics(belief, space), belief.moments()
    if not (all_of(diagonal(cov) > 0) and all_of(np.isfinite(wanted))):
        raise ImproperBeliefError(
            f"no {family.__name__} fits samples that do not vary or lie on the edge of {space}"
        )
    return space.belief(_newton(space, family.matching(mean, diagonal(cov), space), wanted))


def _newton(space: Support, natural: Array, wanted: Array) -> Array:
    """The expected statistics are the gradient of a convex function of the natural parameters."""
    last = np.array(np.inf)
    for _ in range(_MOST_STEPS):
        error = wanted - space.expected(natural)
        scales = np.abs(natural) + 1e-3 * np.abs(natural).min(axis=-1, keepdims=True)
        curvature = differentiate(space.expected, natural, 1e-2 * scales + 1e-9)
        units = np.sqrt(np.abs(diagonal(curvature)))
        step = (
            matvec(
                np.linalg.pinv(curvature / units[..., None] / units[..., None, :], 1e-13),
                error / units,
            )
            / units
        )
        while not all_of(safe := space.integrable(natural + 2 * step)):
            step = np.where(safe[..., None], step, step / 2)
        natural = natural + step
        gain = np.abs((step * error).sum(axis=-1))
        if all_of((gain < 1e-14) | ((last <= gain) & (gain < 1e-6))):  # or as near as rounding lets
            return natural
        last = gain
    raise ConvergenceError(f"the fit on {space} did not settle")


def _fit_scipy(family: Any, belief: Belief) -> Belief:
    if not isinstance(belief, SampleBelief) or belief.batch_shape or belief.space.dimension > 1:
        raise ValueError("a family of scipy is fitted to one set of scalar samples")
    values, weights = belief.points[belief.weights > 0, 0], belief.weights[belief.weights > 0]
    rough = family.fit(belief.spread(np.random.default_rng(0), min(len(values), 2000))[:, 0])

    def cost(parameters: Array) -> float:
        with np.errstate(all="ignore"):
            return float(
                np.nan_to_num(
                    -weights @ family.logpdf(values, *parameters), nan=1e300, posinf=1e300
                )
            )

    best = optimize.minimize(
        cost, rough, method="Nelder-Mead", options={"xatol": 1e-8, "fatol": 1e-12, "maxiter": 5000}
    )
    if not best.fun < 1e300:
        raise ConvergenceError(f"no {family.name} was found that allows all the samples")
    if not best.success and np.ptp(best.final_simplex[1]) > 1e-9:  # a flat ridge has settled
        raise ConvergenceError(f"the fit of a {family.name} did not settle")
    return as_belief(family(*best.x))
