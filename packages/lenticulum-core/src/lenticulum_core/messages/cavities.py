"""Taking a site out of a belief, wholly or in part, as expectation propagation does."""

from __future__ import annotations

import numpy as np

from lenticulum_core.arrays import Array, all_of, log_sum_exp
from lenticulum_core.beliefs.base import Belief
from lenticulum_core.beliefs.categorical import CategoricalBelief
from lenticulum_core.beliefs.gaussian import GaussianBelief
from lenticulum_core.dense import batch_last, invert
from lenticulum_core.errors import NoRuleError
from lenticulum_core.sites.base import Site
from lenticulum_core.sites.gaussian import GaussianSite
from lenticulum_core.sites.quadratic import Quadratic
from lenticulum_core.sites.table import TableSite

# A scalar cavity keeps this share of its site. Where the site is all that is known, or dwarfs the
# rest, the cavity is then very wide instead of being a rounding error of either sign.
_LEFT_IN = 2.0**-36


def cavity_of(posterior: Belief, site: Site, power: Array | float = 1.0) -> Belief:
    """posterior / site ** power, with a power for each element. It may be improper."""
    if isinstance(posterior, CategoricalBelief) and isinstance(site, TableSite):
        removed = np.expand_dims(power, -1) * np.where(site.logs > -np.inf, site.logs, 0.0)
        return posterior.proportional(posterior.log_table() - removed, posterior.space)
    if not (isinstance(posterior, GaussianBelief) and isinstance(site, GaussianSite)):
        raise NoRuleError(f"cannot take a {type(site).__name__} out of {posterior!r}")
    if site.dimension == 1 and all_of(posterior.proper()):
        mean, var, slope, kept = _scalar_parts(posterior, site, power)
        if all_of(kept > 0):
            var = var / kept
            mean = mean - var * slope
            return posterior.from_moments(mean[..., None], var[..., None, None], posterior.space)
        power = power * (1 - _LEFT_IN)
    elif len(posterior.batch_shape) == 1 and all_of(posterior.proper()):
        mean, cov = posterior.moments()
        precision, _, definite = invert(batch_last(cov, posterior.batch_shape[0]))
        if all_of(definite):
            removed = Quadratic(mean, np.zeros(()), *site.derivatives(mean)).times(-power)
            left = removed.replace(precision=removed.precision + np.moveaxis(precision, -1, 0))
            return posterior.from_site(
                GaussianSite.flat(site.dimension).replace(quadratic=left), posterior.space
            )
    return posterior.without(site.raised(power))


def log_rejoined(posterior: Belief, site: Site, power: Array | float = 1.0) -> Array:
    """log ∫ cavity · site ** power, for the cavity that :func:`cavity_of` gives."""
    if isinstance(site, TableSite):
        logs = cavity_of(posterior, site, power).log_table()
        return log_sum_exp(logs + np.expand_dims(power, -1) * site.logs)
    assert isinstance(site, GaussianSite)
    if site.dimension == 1 and all_of(posterior.proper()):
        # cavity · site ** power is that integral times the posterior: compare them at the mean.
        mean, var, slope, kept = _scalar_parts(posterior, site, power)
        if all_of(kept > 0):
            level = power * site.log_value(mean[..., None])
            return np.asarray(level + (np.log(kept) - slope**2 * var / kept) / 2)
    cavity = cavity_of(posterior, site, power).site()
    assert isinstance(cavity, GaussianSite)
    return cavity.multiply(site.raised(power)).log_integral()


def _scalar_parts(
    posterior: Belief, site: GaussianSite, power: Array | float
) -> tuple[Array, Array, Array, Array]:
    """The mean and variance, the slope there of what goes, and the share of precision left."""
    mean, cov = posterior.moments()
    gradient, precision = site.derivatives(mean)
    var, removed = cov[..., 0, 0], power * (1 - _LEFT_IN)
    return mean[..., 0], var, removed * gradient[..., 0], 1 - removed * var * precision[..., 0, 0]
