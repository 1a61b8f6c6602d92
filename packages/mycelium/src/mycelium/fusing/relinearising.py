"""Gauss–Newton for factors that are linear only locally, with a search along each step."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from lenticulum_core import (
    Belief,
    GaussianBelief,
    GaussianSite,
    ImproperBeliefError,
    LinearisedFactor,
    Site,
)
from lenticulum_core.arrays import Array, all_of, any_of, diagonal, matvec
from mycelium.fusing.adaptive import AdaptivePlate

SHORTEST = 2.0**-12
_SUFFICIENT = 0.1  # of the gain that the linear model promises
_SMALL = 0.3  # deviations; sigma points settle near the mode and not on it, so this is not searched


class _Spot(NamedTuple):
    """A value of each factor's coordinates, and there the gradient of the log of all the rest."""

    point: Array
    pull: Array | None  # None where an exact row takes up an unknown part of it


class LinearisedPlate(AdaptivePlate):
    """Its sites are tangents at an anchor, which moves ``reach`` of the way to each new mean."""

    factor: LinearisedFactor
    reach = 1.0
    _anchor: _Spot | None = None
    _guessing = True

    def forget(self) -> None:
        """Take the next step whole."""
        self._anchor, self.reach = None, 1.0

    def propose(self, posteriors: Sequence[Belief], sites: Sequence[Site]) -> list[Site]:
        (posterior,), (site,) = posteriors, sites
        if not all_of(posterior.proper()):
            return self._ask(posteriors)  # which raises, naming the factor
        old, new = self._anchor, _spot(posterior, site)
        if old is not None and self.reach < 1:
            pull = (
                None
                if old.pull is None or new.pull is None
                else old.pull + self.reach * (new.pull - old.pull)
            )
            new = _Spot(old.point + self.reach * (new.point - old.point), pull)
        self._anchor, cov = new, posterior.moments()[1]
        if self._guessing:  # the spread is still that of the first guess, too wide for sigma points
            self._guessing, cov = False, 1e-2 * np.minimum(cov, 1.0) * np.eye(len(cov[0]))
        return self._ask([GaussianBelief.from_moments(new.point, cov, posterior.space)])

    def first_sites(self, beliefs: Sequence[Belief]) -> list[Site]:
        self._guessing = False
        return super().first_sites(beliefs)

    def log_term(self, posteriors: Sequence[Belief], sites: Sequence[Site]) -> float:
        """The evidence is that of the tangents. Only mixing sites loses their scale."""
        (site,), mean = sites, posteriors[0].moments()[0]
        if not (isinstance(site, GaussianSite) and site.quadratic):
            return 0.0
        return float((self._ask(posteriors)[0].log_value(mean) - site.log_value(mean)).sum())

    def refuse_fold(self, posterior: Belief, site: Site) -> None:
        """Raise where data meet a tangent that is flat, though the function is far from it."""
        (mean, cov), factor = posterior.moments(), self.factor
        std = np.sqrt(np.abs(diagonal(cov)))
        if not (
            isinstance(site, GaussianSite) and site.rows.size and all_of(site.variances)
        ) or all_of(std):
            return
        steps = np.moveaxis(std[..., None] * np.eye(mean.shape[-1]), -2, 0)
        with np.errstate(all="ignore"):
            bends = (
                factor.residual(mean + steps) + factor.residual(mean - steps)
            ) / 2 - factor.residual(mean)
        errors = (matvec(factor.noise.rows, bends) ** 2).sum(axis=0)
        if any_of(
            folded := (errors > 9 * (site.variances + matvec(site.rows**2, std**2))).any(axis=-1)
        ):
            raise ImproperBeliefError(
                f"{self._model.describe(self.plate, int(folded.argmax()))} is at or beyond a "
                "tangent point, where no line describes it. Use a Likelihood, or samples."
            )

    def line(self, posterior: Belief, site: Site) -> _Line | None:
        """The step that is on offer, unless there is no anchor yet."""
        if self._anchor is None or not all_of(posterior.proper()):
            return None
        return _Line(self.factor, self._anchor, _spot(posterior, site), posterior, site)


class _Line:
    """One plate's part in the log-density along a step. The rest is quadratic there."""

    def __init__(
        self, factor: LinearisedFactor, start: _Spot, end: _Spot, posterior: Belief, site: Site
    ) -> None:
        self._factor, self._start, self._step = factor, start.point, end.point - start.point
        self.small = all_of(self._step**2 <= _SMALL**2 * diagonal(posterior.moments()[1]))
        self.known = start.pull is not None and end.pull is not None
        if start.pull is not None and end.pull is not None and not self.small:
            self._slope = float(np.einsum("ni,ni", self._step, start.pull))
            self._bend = float(np.einsum("ni,ni", self._step, end.pull)) - self._slope
            self._base = self._own(0.0)
            self.promise = (
                self._slope
                + self._bend / 2
                + float((site.log_value(end.point) - site.log_value(start.point)).sum())
            )

    def defined(self, share: float) -> bool:
        with np.errstate(all="ignore"):
            return all_of(np.isfinite(self._factor.residual(self._start + share * self._step)))

    def gain(self, share: float) -> float:
        return share * (self._slope + share * self._bend / 2) + self._own(share) - self._base

    def _own(self, share: float) -> float:
        with np.errstate(over="ignore"):
            return float(self._factor.log_value([self._start + share * self._step]).sum())


def step_length(lines: Sequence[_Line | None]) -> float:
    """The longest of 1, ½, ¼, ... that stays in the functions' domains and gains enough."""
    known = [line for line in lines if line is not None]
    long = [line for line in known if not line.small] if all(line.known for line in known) else []

    def gain(share: float) -> float:
        if long:
            return sum(line.gain(share) for line in long)
        return 0.0 if all(line.defined(share) for line in known) else -np.inf

    if (share := searched(gain, sum(line.promise for line in long))) is not None:
        return share
    # Sigma points do not follow the gradient, so their step may gain nothing at any length.
    return 0.5 if all(line.defined(0.5) for line in known) else SHORTEST


def searched(
    gain: Callable[[float], float], promise: float, shortest: float = SHORTEST
) -> float | None:
    """The longest share of a step whose ``gain`` is a fair part of its ``promise``."""
    share = 1.0
    while share > shortest:
        if gain(share) >= _SUFFICIENT * share * promise:
            return share
        share /= 2
    return None


def _spot(posterior: Belief, site: Site) -> _Spot:
    """At a solution the gradients cancel, so that of the rest is minus that of the site."""
    assert isinstance(site, GaussianSite)
    mean = posterior.moments()[0]
    if not all_of(site.variances):
        return _Spot(mean, None)
    pull = matvec(site.rows.mT, (matvec(site.rows, mean) - site.targets) / site.variances)
    return _Spot(mean, pull - site.quadratic.about(mean).gradient if site.quadratic else pull)
