"""Gaussian beliefs: proper or not, with directions of zero variance or none."""

from __future__ import annotations

from collections.abc import Mapping
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from lenticulum_core.arrays import (
    LOG_TWO_PI,
    ROUNDING,
    Array,
    Integers,
    Mask,
    all_of,
    diagonal,
    identity,
    matvec,
    subscript,
)
from lenticulum_core.batching import lazy
from lenticulum_core.beliefs.base import Belief
from lenticulum_core.display import are_few, rounded
from lenticulum_core.errors import ImproperBeliefError, NoRuleError
from lenticulum_core.sites.elimination import Conditionals
from lenticulum_core.sites.gaussian import GaussianSite
from lenticulum_core.sites.noise import decorrelate, mixed
from lenticulum_core.sites.quadratic import Quadratic
from lenticulum_core.spaces import Real, Space

_ZERO = np.zeros(())


class GaussianBelief(Belief):
    """exp(eta·x − ½ xᵀ·precision·x), normalised if it can be. The precision may have any sign.

    A belief keeps the form that it was made in, either moments or a site, and converts on demand:
    no single form holds both a variance of zero and a precision of zero.
    """

    event_ndims: ClassVar[Mapping[str, int]] = {"_mean": 1, "_cov": 2, "_site": 0}
    _mean: Array | None = None
    _cov: Array | None = None
    _site: GaussianSite | None = None
    _explanation: str | None = None

    def __init__(self, eta: ArrayLike, precision: ArrayLike) -> None:
        self._site = GaussianSite.from_canonical(eta, precision)
        self.space = Real(self._site.dimension)
        self.batch_shape  # noqa: B018  (raises here if the batch axes disagree)

    @classmethod
    def from_moments(cls, mean: Array, cov: Array, space: Space) -> GaussianBelief:
        """From a trusted mean (..., d) and covariance (..., d, d), which are not copied."""
        belief = object.__new__(cls)
        belief._mean, belief._cov, belief.space = mean, cov, space
        return belief

    @classmethod
    def from_site(cls, site: GaussianSite, space: Space) -> GaussianBelief:
        """The belief proportional to a site."""
        if site.rows.shape[-2] > site.dimension:
            site = site.compress()
        quadratic = site.quadratic and site.quadratic.replace(level=_ZERO)
        belief = object.__new__(cls)
        belief._site, belief.space = site.replace(quadratic=quadratic, log_scale=_ZERO), space
        return belief

    @classmethod
    def from_natural(cls, eta: Array, precision: Array, space: Space) -> GaussianBelief:
        """From trusted canonical parameters (..., d) and (..., d, d), which are not copied."""
        quadratic = Quadratic(np.zeros(space.dimension), _ZERO, eta, precision)
        return cls.from_site(GaussianSite.flat(space.dimension).replace(quadratic=quadratic), space)

    def explained(self, explanation: str) -> GaussianBelief:
        """The same belief, with its own words for the error of having no mean."""
        return self.replace(_explanation=explanation)

    @property
    def eta(self) -> Array:
        """precision · mean: (*batch, *event)."""
        return self.space.unpack(self._full(self._natural[0], 1))

    @property
    def precision(self) -> Array:
        """(*batch, d, d), or (*batch) on ``Real()``."""
        precision = self._full(self._natural[1], 2)
        return precision if self.space.event_shape else precision[..., 0, 0][()]

    def __repr__(self) -> str:
        if self.batch_shape or self.space.dimension > 4:
            return super().__repr__()
        if not self.proper():
            return f"<improper {super().__repr__()[1:]}"
        if self.space.event_shape:
            return f"Gaussian({rounded(self.mean)}, {rounded(self.cov)})"
        return f"Normal({rounded(self.mean)}, var={rounded(self.var)})"

    def _shown(self) -> Mapping[str, object]:
        if not are_few(np.broadcast_to(0, (*self.batch_shape, self.space.dimension))):
            return {}
        if all_of(self.proper()):
            return {"mean": self.mean, "var": self.var}
        soft = all_of(self.unscaled_site().variances > 0)
        return {"eta": self.eta, "precision": self.precision} if soft else {}

    def grows(self) -> Mask:
        """Which elements of the batch rise without bound in some direction."""
        return ~self.proper() if all_of(self.proper()) else self._conditionals.divergent

    def unscaled_site(self) -> GaussianSite:
        """The cheapest site proportional to this belief."""
        return self._site or self.site()

    def site(self) -> GaussianSite:
        return self._normalised

    def proper(self) -> Mask:
        if self._moments is not None:
            return np.ones(self.batch_shape, dtype=bool)
        return self._conditionals.proper()

    def moments(self) -> tuple[Array, Array]:
        if self._moments is not None:
            return self._moments
        improper = ~self.proper()
        raise ImproperBeliefError(
            self._explanation
            or f"the Gaussian{subscript(improper)} is improper: its precision is not positive "
            "in every direction, so it has no mean or covariance. Combine it with a prior first.",
            improper,
        )

    def log_density(self, points: Array) -> Array:
        if (self.site().variances == 0).any():
            raise NoRuleError(
                "a Gaussian with a direction of zero variance has no density. "
                "Marginalize it to coordinates that vary freely."
            )
        return self.log_weight(points)

    def log_weight(self, points: Array) -> Array:
        return self.site().log_value(points)

    def entropy(self) -> Array:
        """On the support, where some directions have zero variance."""
        self.moments()
        site = self.site()
        soft = site.variances > 0
        logs = soft * (1 + LOG_TWO_PI + np.log(np.where(soft, site.variances, 1.0)))
        # The rows have determinant ±1, so the hard ones measure how the support is stretched.
        hard_rows = site.rows * ~soft[..., None]
        gram = hard_rows @ hard_rows.mT + soft[..., None] * np.eye(site.dimension)
        return self._full((logs.sum(axis=-1) + np.linalg.slogdet(gram)[1]) / 2, 0)

    def draw(self, rng: np.random.Generator, count: int) -> Array:
        mean, _ = self.moments()
        noise = rng.standard_normal((count, *self.batch_shape, self.space.dimension))
        return mean + matvec(self.root(), noise)

    def root(self) -> Array:
        """A matrix R with R·Rᵀ = cov."""
        if self._cov is None:
            return self._conditionals.moments()[1]
        mixing, variances = self.independent
        root: Array = np.linalg.inv(mixing) * np.sqrt(variances)[..., None, :]
        return root

    def marginalize(self, keep: Integers, space: Space) -> Belief:
        if self._mean is None or self._cov is None:
            return self.from_site(self.unscaled_site().marginal(keep), space)
        return self.from_moments(self._mean[..., keep], self._cov[..., keep[:, None], keep], space)

    def condition(self, given: Integers, values: Array, rest: Integers, space: Space) -> Belief:
        clamp = GaussianSite.point(values).place(given, self.space.dimension)
        return self.from_site(self.unscaled_site().multiply(clamp).marginal(rest), space)

    def temper(self, exponent: float) -> Belief:
        if self._cov is not None and exponent > 0:
            return self.replace(_cov=self._cov / exponent)
        return self.from_site(self.unscaled_site().power(exponent), self.space)

    def without(self, site: GaussianSite) -> GaussianBelief:
        """This belief divided by a site."""
        mine = self.unscaled_site()
        origin = self._moments[0] if self._moments else mine.centre()
        # Subtracting about one origin lets equal terms cancel exactly.
        reciprocal = site.canonical(origin).power(-1)
        return self.from_site(mine.canonical(origin).multiply(reciprocal), self.space)

    def expected_log(self, site: GaussianSite) -> Array:
        mean, cov = self.moments()
        quadratic = site.canonical(mean).quadratic
        assert quadratic is not None
        spread: Array = (quadratic.precision * cov).sum(axis=(-1, -2))
        return site.log_scale + quadratic.level - spread / 2

    @lazy
    def plain(self) -> tuple[Array, Array] | None:
        """``(eta, precision)`` if working with them loses no accuracy, else None."""
        site = self._site
        if site is None:
            assert self._mean is not None
            assert self._cov is not None
            precision = _safe_inverse(self._cov)
            return None if precision is None else (matvec(precision, self._mean), precision)
        if site.quadratic is not None:
            bare = site.rows.shape[-2] == 0 and not site.quadratic.origin.any()
            return (site.quadratic.gradient, site.quadratic.precision) if bare else None
        scalar = site.dimension == 1 and (site.variances > 1e-150).all()
        return self._natural if scalar else None

    @lazy
    def _natural(self) -> tuple[Array, Array]:
        site = self.unscaled_site()
        if (site.variances == 0).any():
            raise ImproperBeliefError(
                "a Gaussian with a direction of zero variance has infinite precision. "
                "Use its mean and cov."
            )
        quadratic = site.canonical(np.zeros(site.dimension)).quadratic
        assert quadratic is not None
        return quadratic.gradient, quadratic.precision

    @lazy
    def _conditionals(self) -> Conditionals:
        return self.unscaled_site().eliminate(np.arange(self.space.dimension))[0]

    @lazy
    def _moments(self) -> tuple[Array, Array] | None:
        return (self._mean, self._cov) if self._site is None else self._solve()  # type: ignore[return-value]

    def _solve(self) -> tuple[Array, Array] | None:
        if (moments := self._plain_moments()) is not None:
            return moments
        if not self._conditionals.proper().all():
            return None
        mean, root = self._conditionals.moments()
        return mean, root @ root.mT

    def _plain_moments(self) -> tuple[Array, Array] | None:
        if self.plain is None or (cov := _safe_inverse(self.plain[1])) is None:
            return None
        return matvec(cov, self.plain[0]), cov

    @lazy
    def independent(self) -> tuple[Array, Array]:
        """``(mixing, variances)``: mixing · x has independent coordinates with those variances."""
        mean, cov = self.moments()
        # A spread below the last digits of its mean is rounding, and so are its correlations.
        resolved = diagonal(cov) >= (ROUNDING * mean) ** 2
        if not all_of(resolved):
            kept = resolved[..., :, None] & resolved[..., None, :] | (identity(cov.shape[-1]) > 0)
            cov = np.where(kept, cov, 0.0)
        return decorrelate(cov)

    @lazy
    def _normalised(self) -> GaussianSite:
        if self._site is None or self._plain_moments() is not None:
            mixing, variances = self.independent
            return GaussianSite(mixing, mixed(mixing, self.moments()[0], variances), variances)
        proper, solved = self._conditionals.proper(), GaussianSite(*self._conditionals.rows)
        if proper.all():
            return solved
        # Likelihoods keep the scale that they came with.
        return (
            solved.only(proper).multiply(self._site.only(~proper)) if proper.any() else self._site
        )


def _safe_inverse(matrix: Array) -> Array | None:
    """The inverse of a batch of matrices, if all are positive definite and well conditioned."""
    if not (diagonal(matrix) > 1e-150).all():
        return None
    if matrix.shape[-1] == 1:
        return 1 / matrix
    try:
        root = np.linalg.inv(np.linalg.cholesky(matrix).mT)
    except np.linalg.LinAlgError:
        return None
    inverse: Array = root @ root.mT
    return inverse if (diagonal(inverse) * diagonal(matrix) < 1e3).all() else None
